// Wires the page to its commands, and keeps up with the server.
import { counted, find, pause, ServerGone } from "../common.js";
import { showAlert } from "./alerts.js";
import { commands, isUntouched, toConfirm, update, view } from "./commands.js";
import { showLarge, viewer } from "./dialogs.js";
import { area } from "./grid.js";
import { onKey } from "./keys.js";
import { status } from "./server.js";

function onSubmit(selector, use) {
  find(selector).onsubmit = (event) => {
    event.preventDefault();
    const input = event.target.querySelector("input");
    if (input.value.trim()) use(input.value.trim());
    input.value = "";
    area.focus();
  };
}

function onTile(use) {
  return (event) => {
    const tile = event.target.closest(".tile");
    if (tile) use(Number(tile.dataset.id), event);
  };
}

document.onkeydown = onKey;
for (const button of document.querySelectorAll("[data-view]")) button.onclick = () => commands.open(button.dataset.view);
for (const button of document.querySelectorAll("[data-command]")) {
  button.onclick = () => {
    area.focus();
    commands[button.dataset.command]();
  };
}
onSubmit("#search", (phrase) => commands.open("search", phrase));
onSubmit("#add-class", (text) => commands.addClasses(text.split(",").filter((name) => name.trim())));
find("#filter").onchange = ({ target }) => commands.open("all", target.value);
area.onclick = onTile((id, { shiftKey }) => view.grid.click(id, shiftKey));
area.ondblclick = onTile(commands.enlarge);
onresize = () => view?.grid.show();

area.addEventListener("paint", () => {
  const count = toConfirm().length, { current, selected } = view.grid;
  find("#confirm-text").textContent = count ? `${view.name === "review" ? "Keep" : "Confirm"} ${count}` : "Next";
  find("[data-command=confirm]").disabled = view.name === "all";
  if (viewer.open) showLarge(current, selected.has(current?.id));
});

const SWAP_MILLISECONDS = 6000;
let hadFeatures = false, hadProgress = false, knownEdit;

async function keepUp() {
  await update();
  const edit = status.outside_edit;
  if (view && edit && edit.undo !== knownEdit) {
    const text = `${counted(edit.saved, "label")} changed in ${status.table}, outside this page.`;
    showAlert("outside", text, { Keep: null, "Put mine back": () => commands.undoOutsideEdit(edit.undo) });
  }
  knownEdit = edit?.undo;
  if (status.failure) showAlert("features", `There are no guesses, but you can still label. ${status.failure}`);
  // The first screen is random. It gives way to a chosen one only before work on it has begun.
  const hasNews = status.has_features && !hadFeatures && performance.now() < SWAP_MILLISECONDS && !find("dialog[open]");
  if (!view || (hasNews && isUntouched())) await commands.open(location.hash === "#review" ? "review" : "next");
  else if (view.name === "review" && !view.grid.ids.length && hadProgress) await commands.open("review");
  [hadFeatures, hadProgress] = [status.has_features, Boolean(status.progress)];
}

for (;;) {
  try {
    await keepUp();
  } catch (error) {
    showAlert("connection", error instanceof ServerGone ? `${error.message} Your saved labels are safe, and this page will carry on when it is back.` : error.message);
  }
  await pause(status?.progress && !hadFeatures ? 0.5 : 2);
}
