// Tags. A screenful is asked about one of them, and the photos that are picked out have it.
import { showAlert } from "./alerts.js";
import { area } from "./grid.js";
import { post } from "./outbox.js";
import { save, settle } from "./saving.js";
import { askAbout, classNames, inTurn, NO, YES } from "./server.js";
import { carryOn, isOpen, load, photosOf, update, view } from "./viewing.js";

// Only photos that have been on the screen get an answer, and only for this tag.
export function answerQuestion() {
  const from = view, { grid } = view, open = photosOf(view).filter(isOpen), unseen = grid.firstUnseen(open);
  if (unseen) return grid.reveal(grid.ids.indexOf(unseen.id), "start");
  const answerOf = ({ id, guess }) => {
    const label = grid.selected.has(id) ? YES : NO;
    return { label, how: from.how === "chosen" && guess === label ? "confirmed" : from.how };
  };
  const asked = open.filter((photo) => grid.isDrawn(photo) && (from.name === "review" || answerOf(photo).label !== photo.label));
  const saving = asked.length ? save(from, asked, answerOf) : null;
  area.ariaBusy = true;
  inTurn(async () => {
    await saving?.();
    await (from.name === "next" ? load("next") : from.again());
    await update();
  }).then(() => (area.ariaBusy = false));
}

export function switchTo(tag, isSure = false) {
  if (!isSure && view.grid.hasNewPicks) {
    return showAlert("picks", `Your picks for “${view.tag}” are not saved yet. Enter saves them.`, { [`Drop them, and go to “${tag}”`]: () => switchTo(tag, true), Stay: () => area.focus() });
  }
  const addition = !classNames().includes(tag) && post("add", { names: [tag] });
  inTurn(async () => {
    if (addition) await settle(addition);
    askAbout(tag);
    await update();
    await view.again();
  });
}

// Among all photos, a tag's key gives it to the selection, or takes it off if all of them have it.
export function toggleTag(photos, tag) {
  const label = photos.every(({ tags }) => tags[tag] === YES) ? NO : YES;
  const saving = save(view, photos, () => ({ label, how: "chosen" }), { tag, typed: tag });
  inTurn(async () => (await saving(), await carryOn()));
}
