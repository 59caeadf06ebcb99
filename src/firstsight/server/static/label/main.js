// Wires the page to its commands, and keeps up with the server.
import { counted, find, pauseUntilFocus, ServerGone } from "../common.js";
import { clearAlert, showAlert } from "./alerts.js";
import { canConfirm, commands, toConfirm } from "./commands.js";
import { showLarge, viewer } from "./dialogs.js";
import { area } from "./grid.js";
import { onKey } from "./keys.js";
import { leftOver } from "./outbox.js";
import { settle } from "./saving.js";
import { askAbout, classNames, inTurn, isIdle, status } from "./server.js";
import { showSidebar } from "./sidebar.js";
import { addressed, isOpen, isUntouched, photosOf, update, view } from "./viewing.js";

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
document.addEventListener("status", () => showSidebar(commands));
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
find("#target").onchange = ({ target }) => commands.chooseTarget(target.value);
area.onclick = onTile((id, { shiftKey }) => view.grid.click(id, shiftKey));
area.ondblclick = onTile(commands.enlarge);
onresize = () => view?.grid.show();
onhashchange = () => view && openAddressed();

function confirmText() {
  if (view.isQuestion) {
    const open = photosOf(view).filter(isOpen), yes = open.filter(({ id }) => view.grid.selected.has(id)).length;
    return open.length ? `Save ${yes} yes, ${open.length - yes} no` : "Next";
  }
  const count = toConfirm().length;
  return count ? `${view.name === "review" ? "Keep" : "Confirm"} ${count}` : "Next";
}

area.addEventListener("paint", () => {
  const { current, selected } = view.grid;
  find("#confirm-text").textContent = confirmText();
  find("[data-command=confirm]").disabled = !canConfirm();
  if (viewer.open) showLarge(current, selected.has(current?.id));
});

function showOutsideEdit(edit) {
  if (!edit) return clearAlert("outside");
  const { changed, restored } = edit, actions = { OK: () => commands.accept(edit.undo) };
  let text = `${counted(changed, "label")} changed in ${status.table}, outside this page.`;
  if (changed) actions["Undo that"] = () => commands.undoOutsideEdit("undo");
  if (restored) {
    text += ` It was saved from an older copy, so firstsight put back the ${counted(restored, "label")} made here since.`;
    actions["Take the file as it was saved"] = () => commands.undoOutsideEdit("undo_merge");
  }
  showAlert("outside", text, actions);
}

async function openAddressed() {
  const { name, detail, tag } = addressed();
  askAbout(tag);
  if (tag !== status.tag) await update();
  await commands.open(name, detail);
  if (!view) await commands.open("next");  // the address may name a photo that is not ready
}

const SWAP_MILLISECONDS = 6000;
let before = null;

// Whether the screenful rests on something that has since changed.
function isStale() {
  const hasFinished = before.progress && !status.progress;
  if (view.name === "review" && hasFinished) return true;
  if (view.name === "all") return false;
  if (status.alarms && !view.grid.ids.length && status.alarms.count > before.alarms.count) return true;
  if (view.tag !== status.tag || before.target !== status.target) return true;
  if (before.classes.some(({ name }) => !classNames().includes(name))) return true;
  // The first screen is random. It gives way to a chosen one only early on, unless guesses are promised.
  const gotFeatures = status.has_features && !before.has_features;
  return status.has_model ? gotFeatures || hasFinished : gotFeatures && performance.now() < SWAP_MILLISECONDS;
}

async function keepUp() {
  await update();
  if (!before) for (const change of leftOver()) inTurn(async () => (await settle(change), await update()));
  before ??= status;
  if (isIdle()) showOutsideEdit(status.outside_edit);
  if (status.failure) showAlert("features", `There are no guesses, but you can still label. ${status.failure}`);
  const mayRenew = view && isIdle() && isStale() && isUntouched() && !find("dialog[open]");
  before = status;
  if (!view) await openAddressed();
  else if (mayRenew) await inTurn(view.again);
}

for (;;) {
  try {
    await keepUp();
  } catch (error) {
    showAlert("connection", error instanceof ServerGone ? `${error.message} Your saved labels are safe, and this page will carry on when it is back.` : error.message);
  }
  await pauseUntilFocus(status?.progress && !status.has_features ? 0.5 : 2);
}
