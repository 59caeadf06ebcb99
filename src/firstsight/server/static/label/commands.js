// All that the user can do.
import { counted, find } from "../common.js";
import { clearAlert } from "./alerts.js";
import { editClass, showLarge, viewer } from "./dialogs.js";
import { area } from "./grid.js";
import { deliver, post } from "./outbox.js";
import { onUndo, save, say, settle, undo, undoOnServer } from "./saving.js";
import { ask, classNames, hasTags, inTurn, status } from "./server.js";
import { answerQuestion, switchTo, toggleTag } from "./tagging.js";
import { carryOn, isLoading, isOpen, isUntouched, load, photosOf, present, update, view } from "./viewing.js";

let reportTab = null;

document.addEventListener("status", () => {
  if (status.run?.state === "done") reportTab?.location.replace("/report");
  if (status.run?.state === "failed") reportTab?.close();
  if (status.run?.state !== "running") reportTab = null;
});

// What Enter would save: the guesses, or in the review the labels, that are not picked out.
export function toConfirm() {
  const key = view.name === "review" ? "label" : "guess";
  const stands = (photo) => photo[key] && isOpen(photo) && !photo.isRejected && !view.grid.selected.has(photo.id);
  return view.name === "all" ? [] : photosOf(view).filter(stands);
}

// Whether Enter has anything to save, or another screenful to go on to.
export function canConfirm() {
  const photos = photosOf(view);
  if (view.name === "all" || !photos.length) return view.opened === "blind";
  if (view.isQuestion || toConfirm().length || !photos.every(isOpen)) return true;
  return view.name !== "review" && view.grid.selected.size > 0;
}

// The cursor moves on at once, so that keys can come faster than the server answers.
async function takeTargets() {
  const { grid } = view, photos = view.isQuestion ? [grid.current] : await grid.targets();
  for (const photo of photos) photo.isSaving = true;
  if (!view.isQuestion) grid.clearSelection();
  const isNext = (id, place) => place > grid.cursor && (view.name === "all" || isOpen(grid.photos.get(id)));
  const next = grid.ids.findIndex(isNext);
  grid.moveTo(next >= 0 || view.name === "all" ? Math.max(next, grid.cursor) : grid.ids.findIndex((id) => isOpen(grid.photos.get(id))));
  return photos;
}

async function giveLabel(label) {
  const from = view, saving = save(from, await takeTargets(), () => ({ label, how: from.how }), { typed: label });
  inTurn(async () => (await saving(), await carryOn()));
}

function confirmGuesses() {
  const from = view, { grid } = view, photos = toConfirm(), unseen = grid.firstUnseen(photos);
  if (unseen) return grid.reveal(grid.ids.indexOf(unseen.id), "start");
  const isReview = view.name === "review", drawn = photos.filter((photo) => grid.isDrawn(photo));
  const pickedOut = photosOf(view).filter((photo) => !isReview && isOpen(photo) && grid.selected.has(photo.id));
  if (!drawn.length && !pickedOut.length && photosOf(view).every(isOpen) && grid.ids.length) return;
  const answerOf = ({ label, guess }) => (isReview ? { label, how: "reviewed" } : { label: guess, how: "confirmed" });
  const saving = drawn.length ? save(from, drawn, answerOf) : null;
  area.ariaBusy = true;
  inTurn(async () => {
    await saving?.();
    await (from.name === "next" || pickedOut.length ? load("next", from.how === "blind" ? [] : pickedOut) : from.again());
    await update();
  }).then(() => (area.ariaBusy = false));
}

function rename(name, new_name) {
  const change = post("rename", { name, new_name }), verb = classNames().includes(new_name) ? "Merged" : "Renamed";
  inTurn(async () => {
    const labels = counted((await settle(change)).saved, "label");
    say(new_name ? `${verb} “${name}” to “${new_name}”: ${labels}` : `Removed “${name}” and its ${labels}. Undo brings them back.`);
    await update();
    await (view.name === "all" ? load("all") : view.again());
  });
}

export const commands = {
  open: (name, detail) => (area.focus(), inTurn(() => load(name, detail))),

  async assign(name) {
    area.focus();
    if (isLoading()) return;
    if (hasTags() && view.name !== "all") return switchTo(name);
    if (view.grid.ids.length) await (hasTags() ? toggleTag(await view.grid.targets(), name) : giveLabel(name));
  },

  confirm() {
    if (isLoading() || !canConfirm()) return;
    clearAlert("picks");
    (view.isQuestion ? answerQuestion : confirmGuesses)();
  },

  async skip() {
    if (isLoading() || !view.grid.ids.length || view.name === "review" || (hasTags() && !view.tag)) return;
    if (view.name === "all") return giveLabel("");
    const from = view, photos = await takeTargets();
    const mark = async (isSkipped) => {
      for (const photo of photos) Object.assign(photo, { isDone: isSkipped || Boolean(photo.label), isSkipped, isSaving: false });
      await ask("skip", { ids: photos.map(({ id }) => id), is_skipped: isSkipped, tag: from.tag });
    };
    inTurn(async () => {
      await mark(true);
      onUndo(async () => (await mark(false), await update(), await present(from), say("Undone")));
      await carryOn();
    });
  },

  unskip: () => inTurn(async () => (await ask("skip", { is_skipped: false }), await update(), await load("next"))),
  undo: () => inTurn(undo),
  // `side` is "undo" or "undo_merge". A person who has just saved again means that save.
  undoOutsideEdit: (side) => inTurn(async () => {
    await update();
    if (status.outside_edit?.[side]) await undoOnServer(status.outside_edit[side]);
    await view.again();
  }),
  accept: (token) => inTurn(() => deliver(post("accept", { name: token }))),
  like: () => view.grid.current && commands.open("like", String(view.grid.current.id)),
  enlarge: () => (viewer.open ? viewer.close() : showLarge(view.grid.current, view.grid.selected.has(view.grid.current?.id))),
  help: () => find("#help").showModal(),
  edit: (name) => editClass(name, (newName) => rename(name, newName)),

  addClasses(names) {
    const change = post("add", { names });
    inTurn(async () => {
      await settle(change);
      await update();
      if (view.tag !== status.tag || (status.reads_phrases && isUntouched())) await view.again();
    });
  },

  chooseTarget: (target) => inTurn(async () => {
    await deliver(post("target", { target })).finally(update);
    await load("next");
    area.focus();
  }),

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
      await update();
      reportTab = tab;
    });
  },
};
