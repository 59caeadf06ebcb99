// All that the user can do.
import { counted, find } from "../common.js";
import { clearAlert, showAlert } from "./alerts.js";
import { editClass, showLarge, viewer } from "./dialogs.js";
import { area } from "./grid.js";
import { ask, inTurn, isLastInTurn, refreshStatus, status } from "./server.js";
import { showSidebar } from "./sidebar.js";
import { views } from "./views.js";

export let view = null;
const undoSteps = [];  // for each change, how to take it back
let reportTab = null;

const photosOf = ({ grid }) => [...grid.photos.values()];
const isOpen = (photo) => !photo.isDone && !photo.isSaving;
export const isUntouched = () => !view.grid.selected.size && !view.grid.cursor && photosOf(view).every(isOpen);

// What Enter would save: the guesses, or in the review the labels, that are not picked out.
export function toConfirm() {
  const key = view.name === "review" ? "label" : "guess";
  return view.name === "all" ? [] : photosOf(view).filter((photo) => photo[key] && isOpen(photo) && !view.grid.selected.has(photo.id));
}

export async function update() {
  await refreshStatus();
  showSidebar(commands);
  if (status.run?.state === "done") reportTab?.location.replace("/report");
  if (status.run?.state === "failed") reportTab?.close();
  if (status.run?.state !== "running") reportTab = null;
}

async function present(next) {
  view = next;
  const [title = "", advice = ""] = view.hint;
  find("#hint").replaceChildren(Object.assign(document.createElement("b"), { textContent: title }), advice);
  for (const tab of document.querySelectorAll("nav button")) tab.ariaCurrent = tab.dataset.view === view.name;
  find("#filter").hidden = view.name !== "all";
  await view.grid.show();
}

async function load(name, ...details) {
  area.ariaBusy = true;
  try {
    await present({ ...await views[name](...details), again: () => load(name, ...details) });
  } finally {
    area.ariaBusy = false;
  }
}

function report({ undo, saved, conflicts }, takeBack = () => view.again()) {
  clearAlert("failure");
  if (undo) undoSteps.push(async () => (warnOf((await ask("undo", { name: undo })).conflicts), await update(), await takeBack()));
  find("#saved").textContent = `Saved ${counted(saved, "label")} in ${status.table.split(/[\\/]/).pop()}`;
  warnOf(conflicts);
}

function warnOf(conflicts) {
  if (!conflicts.length) return;
  const [{ name, label }] = conflicts;
  showAlert("conflict", `${counted(conflicts.length, "photo")} had been changed elsewhere, and stayed so: ${name} is now ${label || "unlabelled"}.`, { Dismiss: null });
}

// Whether it was saved. `from` is the view that the photos were in.
async function save(from, photos, labelOf, how) {
  const before = photos.map((photo) => ({ ...photo, isDone: photo.isDone, isSaving: false }));
  const labels = photos.map((photo) => ({ id: photo.id, label: labelOf(photo), was: photo.label, how }));
  try {
    const outcome = await ask("labels", { labels, with_near_copies: find("#together").checked });
    photos.forEach((photo, index) => Object.assign(photo, { label: labels[index].label, isDone: true }));
    for (const { id, label } of outcome.conflicts) photos.find((photo) => photo.id === id).label = label;
    report(outcome, async () => {
      photos.forEach((photo, index) => Object.assign(photo, before[index]));
      if (from.name === "all") await from.grid.reload();
      await present(from);
      from.grid.moveTo(from.grid.ids.indexOf(photos[0].id));
    });
  } catch (error) {
    const retry = () => inTurn(async () => (await save(from, photos, labelOf, how), await carryOn()));
    showAlert("unsaved", `Not saved. ${error.message}`, { "Try again": retry, Dismiss: null });
    return false;
  } finally {
    for (const photo of photos) photo.isSaving = false;
    from.grid.paint();
  }
  return true;
}

// After a change: the next screenful if this one is finished.
async function carryOn() {
  if (!isLastInTurn()) return;
  await update();
  if (view.name === "all") await view.grid.reload();
  else if (view.grid.ids.length && photosOf(view).every((photo) => photo.isDone)) await (view.name === "next" ? load("next") : view.again());
  else view.grid.paint();
}

// The cursor moves on at once, so that keys can come faster than the server answers.
async function takeTargets() {
  const { grid } = view, photos = await grid.targets();
  for (const photo of photos) photo.isSaving = true;
  grid.clearSelection();
  const isNext = (id, place) => place > grid.cursor && (view.name === "all" || isOpen(grid.photos.get(id)));
  const next = grid.ids.findIndex(isNext);
  grid.moveTo(next >= 0 || view.name === "all" ? Math.max(next, grid.cursor) : grid.ids.findIndex((id) => isOpen(grid.photos.get(id))));
  return photos;
}

const isLoading = () => area.ariaBusy === "true";

export const commands = {
  open: (name, ...details) => (area.focus(), inTurn(() => load(name, ...details))),

  async assign(label) {
    area.focus();
    if (isLoading() || !view.grid.ids.length) return;
    const from = view, photos = await takeTargets();
    inTurn(async () => await save(from, photos, () => label, from.how) && carryOn());
  },

  confirm() {
    const from = view, { grid } = view, photos = toConfirm();
    if (isLoading() || view.name === "all") return;
    const unseen = grid.firstUnseen(photos);
    if (unseen) return grid.reveal(grid.ids.indexOf(unseen.id), "start");
    const isReview = view.name === "review", drawn = photos.filter((photo) => grid.isDrawn(photo));
    const pickedOut = photosOf(view).filter((photo) => !isReview && isOpen(photo) && grid.selected.has(photo.id));
    if (!drawn.length && !pickedOut.length && photosOf(view).every(isOpen) && grid.ids.length) return;
    area.ariaBusy = true;
    inTurn(async () => {
      const [labelOf, how] = isReview ? [({ label }) => label, "reviewed"] : [({ guess }) => guess, "confirmed"];
      if (drawn.length && !await save(from, drawn, labelOf, how)) return;
      await (from.name === "next" || pickedOut.length ? load("next", from.how === "blind" ? [] : pickedOut) : from.again());
      await update();
    }).then(() => (area.ariaBusy = false));
  },

  async skip() {
    if (view.name === "all") return commands.assign("");
    if (isLoading() || !view.grid.ids.length || view.name === "review") return;
    const from = view, photos = await takeTargets();
    const mark = async (isSkipped) => {
      await ask("skip", { ids: photos.map(({ id }) => id), is_skipped: isSkipped });
      for (const photo of photos) Object.assign(photo, { isDone: isSkipped || Boolean(photo.label), isSkipped, isSaving: false });
    };
    inTurn(async () => {
      await mark(true);
      undoSteps.push(async () => (await mark(false), await update(), await present(from)));
      await carryOn();
    });
  },

  unskip: () => inTurn(async () => (await ask("skip", { is_skipped: false }), await update(), await load("next"))),
  undo: () => inTurn(async () => {
    if (!undoSteps.length) return;
    await undoSteps.at(-1)();
    undoSteps.pop();
    find("#saved").textContent = "Undone";
  }),
  undoOutsideEdit: (token) => inTurn(async () => (warnOf((await ask("undo", { name: token })).conflicts), await update(), await view.again())),
  like: () => view.grid.current && commands.open("like", view.grid.current),
  enlarge: () => (viewer.open ? viewer.close() : showLarge(view.grid.current, view.grid.selected.has(view.grid.current?.id))),
  help: () => find("#help").showModal(),

  addClasses: (names) => inTurn(async () => {
    for (const name of names) await ask("add", { name });
    await update();
    if (status.reads_phrases && isUntouched()) await view.again();
  }),
  edit: (name) => editClass(name, (new_name) => inTurn(async () => {
    report(await ask("rename", { name, new_name }));
    await update();
    await (view.name === "all" ? load("all") : view.again());
  })),

  // The tab is opened now, since a browser allows that only during a click.
  train() {
    const tab = window.open();
    tab?.document.body.append("Training. The report will appear here.");
    inTurn(async () => {
      try {
        await ask("train");
      } catch (error) {
        tab?.close();
        throw error;
      }
      reportTab = tab;
      await update();
    });
  },
};
