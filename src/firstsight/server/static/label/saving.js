// Making a change, saying what came of it, and taking it back.
import { counted, find, inReadingOrder } from "../common.js";
import { clearAlert, showAlert } from "./alerts.js";
import { deliver, post } from "./outbox.js";
import { classNames, hasTags, inTurn, prefixes, status } from "./server.js";
import { present, update, view } from "./viewing.js";

const undoSteps = [];  // for each change since the page was loaded, how to take it back

export const say = (text) => (find("#saved").textContent = inReadingOrder(text));
export const onUndo = (takeBack) => undoSteps.push(takeBack);

export function warnOf({ conflicts, gone }) {
  if (gone) showAlert("gone", `Not saved: the labels of ${counted(gone, "photo")} that the folder no longer holds.`, { Dismiss: null });
  if (!conflicts.length) return;
  const [{ name, label }] = conflicts, now = hasTags() ? `${name} is one` : `${name} is now ${label || "unlabelled"}`;
  showAlert("conflict", `Not changed: ${counted(conflicts.length, "photo")} whose label or class had been changed elsewhere. ${now}.`, { Dismiss: null });
}

// This tab's own steps in the journal, which outlast a reload.
const ownSteps = () => JSON.parse(sessionStorage.getItem(`steps${prefixes.changing}`) ?? "[]");

function keepOwnSteps(tokens) {
  try {
    sessionStorage.setItem(`steps${prefixes.changing}`, JSON.stringify(tokens));
  } catch {
    // With no room there, undoing after a reload asks first.
  }
}

export async function undoOnServer(token) {
  keepOwnSteps(ownSteps().filter((own) => own !== token));
  const outcome = await deliver(post("undo", { name: token }));
  warnOf(outcome);
  say(`Undone: ${outcome.undone}`);
  await update();
}

// Beyond this tab's own steps it goes on back through the journal, but asks first.
export async function undo() {
  if (undoSteps.length) return undoSteps.pop()();
  const takeBack = async (token) => (await undoOnServer(token), await view.again());
  if (ownSteps().length) return takeBack(ownSteps().at(-1));
  await update();
  if (!status.undo) return say("Nothing to undo");
  const { token, words } = status.undo;
  showAlert("undo", `This tab has nothing to undo. The last change, made earlier or in another tab, was ${words}.`, { "Undo it": () => inTurn(() => takeBack(token)), "Keep it": null });
}

export async function settle(change, takeBack = () => view.again()) {
  const outcome = await deliver(change);
  clearAlert("failure");
  if (outcome.undo) {
    clearAlert("undo");
    keepOwnSteps([...ownSteps(), outcome.undo]);
    onUndo(async () => (await undoOnServer(outcome.undo), await takeBack()));
  }
  warnOf(outcome);
  return outcome;
}

// The photos are spoken for at once. What it returns saves them, and is to be called in turn.
// `answerOf` gives a photo's `{ label, how }`, and `from` is the view that they are in.
// Only a name that a person has `typed` may make a class: one on the screen may have been renamed.
export function save(from, photos, answerOf, { tag = from.tag, typed = "" } = {}) {
  const answers = photos.map(answerOf), known = (photo) => (tag ? photo.tags[tag] ?? "" : photo.label);
  const labels = photos.map((photo, index) => ({ name: photo.name, was: photo.pending ?? known(photo), ...answers[index] }));
  const change = post("labels", { labels, tag, is_new: Boolean(typed) && !classNames().includes(typed), with_near_copies: find("#together").checked });
  photos.forEach((photo, index) => Object.assign(photo, { isSaving: true, pending: tag ? undefined : answers[index].label }));
  from.grid.paint();

  return async () => {
    const before = photos.map((photo) => ({ ...photo, isDone: photo.isDone, isSaving: false, pending: undefined }));
    photos.forEach((photo, index) => (labels[index].was = known(photo)));
    try {
      const { saved, conflicts } = await settle(change, () => restore(from, photos, before));
      photos.forEach((photo, index) => {
        const { label } = answers[index], conflict = conflicts.find(({ id }) => id === photo.id);
        if (conflict) return Object.assign(photo, conflict, { isDone: Boolean(conflict.label) });
        Object.assign(photo, { isDone: true }, tag && { tags: { ...photo.tags, [tag]: label } }, tag === from.tag && { label });
      });
      say(`Saved ${counted(saved, "label")} in ${status.table.split(/[\\/]/).pop()}`);
    } catch (error) {
      // A person has said that this guess or label is wrong, so Enter must not confirm it.
      photos.forEach((photo, index) => (photo.isRejected = answers[index].label !== (photo.label || photo.guess)));
      throw error;
    } finally {
      for (const photo of photos) Object.assign(photo, { isSaving: false, pending: undefined });
      from.grid.paint();
    }
  };
}

async function restore(from, photos, before) {
  photos.forEach((photo, index) => Object.assign(photo, before[index]));
  await present(from);
  if (from.name === "all") await from.grid.reload();
  from.grid.moveTo(from.grid.ids.indexOf(photos[0].id));
}
