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

function modelInWords({ model, kind, classes }) {
  if (!model) return "No model is loaded.";
  if (kind === "defects") return "This model finds defects.";
  if (kind === "numbers") return "This model gives a number for each photo.";
  return `This model knows ${kind === "classes" ? "" : `the ${kind} `}${someOf(classes)}.`;
}

function showModel(error) {
  Object.assign(find("#classes"), { textContent: error?.message ?? modelInWords(health), className: error ? "note problem" : "note" });
  if (error) return;
  input.accept = ["image/*", ...health.suffixes].join();
  if (health.model) find("#results").style.setProperty("--rows", Math.min(5, Math.max(2, health.classes?.length ?? 0)));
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
  find("#left-out").textContent = leftOut.length ? `Left out, as they cannot be read here: ${someOf(leftOut)}.` : "";
  add(photos);
};

watchServer(showModel);
