// The upload page: which files to ask about, in what order, and how far that has come.
import { counted, find } from "./common.js";
import { Card } from "./predict/card.js";
import { filesIn } from "./predict/dropped.js";
import { health, watchServer } from "./predict/server.js";

const NAMES_SHOWN = 8;
const drop = find("#drop"), input = find("#drop input"), cards = [], leftOut = [];
let queue = Promise.resolve();

function someOf(names) {
  const more = names.length > NAMES_SHOWN ? ` and ${names.length - NAMES_SHOWN} more` : "";
  return names.slice(0, NAMES_SHOWN).join(", ") + more;
}

function showCount() {
  const count = (state) => cards.filter((card) => card.state === state).length;
  const [waiting, failed] = [count("waiting"), count("failed")];
  Object.assign(find("#progress"), { max: cards.length, value: cards.length - waiting, className: waiting ? "" : "idle" });
  const parts = [counted(count("answered"), "photo"), failed && `${failed} failed`, waiting && `${waiting} waiting`];
  find("#count").textContent = parts.filter(Boolean).join(", ");
}

function enqueue(some) {
  for (const card of some) {
    card.wait();
    queue = queue.then(() => card.classify()).then(showCount);
  }
  showCount();
}

// Each card has its place from the start, so that none moves as the answers come.
function add(files) {
  const askAgain = (isWanted) => enqueue(cards.filter(isWanted));
  const added = files.map(({ file, name }) => new Card(file, name, askAgain)), batch = new DocumentFragment();
  for (const card of added) cards.push(card), batch.append(card.node);
  find("#results").prepend(batch);
  enqueue(added);
}

function showModel(error) {
  const classes = health?.classes ?? [];
  const text = health?.kind === "defects" ? "This model finds defects." : `This model knows ${health?.kind === "tags" ? "the tags " : ""}${someOf(classes)}.`;
  Object.assign(find("#classes"), { textContent: error?.message ?? (health.kind || classes.length ? text : "No model is loaded."), className: error ? "note problem" : "note" });
  if (error) return;
  input.accept = ["image/*", ...health.suffixes].join();
  find("#results").style.setProperty("--rows", health.kind === "defects" ? 2 : Math.min(5, classes.length));
  for (const card of cards) card.checkModel();
}

input.onchange = () => {
  add([...input.files].map((file) => ({ file, name: file.name })));
  input.value = "";
};
document.ondragover = (event) => {
  event.preventDefault();
  drop.classList.add("over");
};
document.ondragleave = () => drop.classList.remove("over");
document.ondrop = async (event) => {
  event.preventDefault();
  drop.classList.remove("over");
  const { photos, skipped } = await filesIn(event.dataTransfer);
  leftOut.push(...skipped);
  find("#left-out").textContent = leftOut.length ? `Left out, as firstsight cannot read them: ${someOf(leftOut)}.` : "";
  add(photos);
};

watchServer(showModel);
