// What each view shows. One is `{ name, grid, hint, how }`, where `how` is what a key's label counts as.
import { counted } from "../common.js";
import { ContactSheet } from "./contact_sheet.js";
import { Screenful, screenfulSize } from "./screenful.js";
import { ask, classNames, status } from "./server.js";

const BLIND_COUNT = 20;
const HOW_TO_ASSIGN = "Press a class's number or type its name. To label several at once, select them first.";
const HOW_TO_CONFIRM = "Pick out the wrong ones and give them their class. Then Enter confirms the rest.";

function byClass(photos, key) {
  const bySureness = photos.toSorted((a, b) => b.confidence - a.confidence);
  return classNames().map((name) => ({ name, photos: bySureness.filter((photo) => photo[key] === name) }));
}

function guessed(name, title, photos, pickedOut, whenEmpty) {
  const groups = [
    { title: "Picked out", photos: pickedOut.map((photo) => ({ ...photo, guess: null })) },
    { title: "No guess yet", photos: photos.filter(({ guess }) => !guess) },
    ...byClass(photos, "guess"),
  ];
  const hint = photos.some(({ guess }) => guess) ? [title, HOW_TO_CONFIRM] : [title, HOW_TO_ASSIGN];
  return { name, grid: new Screenful(groups, whenEmpty), hint: photos.length + pickedOut.length ? hint : [], how: "chosen" };
}

function blind(photos) {
  const grid = new Screenful([{ title: "A random sample", photos }], "No more photos are held in reserve for measuring.");
  return { name: "next", grid, how: "blind", hint: ["No guesses here.", "Your labels for these measure the accuracy, and are never learned from."] };
}

const screen = (view, details) => ask("screen", { view, count: screenfulSize(), ...details });

export const views = {
  async next(pickedOut = []) {
    const whenEmpty = "Every photo has a label or was skipped. Review the doubtful ones, or train.";
    if (pickedOut.length) return guessed("next", "These were wrong.", [], pickedOut, whenEmpty);
    const { photos, is_blind } = await screen("next");
    return is_blind ? blind(photos) : guessed("next", "The most useful photos to label now.", photos, [], whenEmpty);
  },
  async blind() {
    return blind((await screen("blind", { count: BLIND_COUNT })).photos);
  },
  async like(photo) {
    return guessed("like", `Like ${photo.name}.`, (await screen("like", { photo: photo.id })).photos, [], "No unlabelled photo is left.");
  },
  async search(phrase) {
    return guessed("search", `“${phrase}”.`, (await screen("search", { phrase })).photos, [], "No unlabelled photo matches.");
  },
  async review() {
    const { photos, conflicts, total } = await screen("review");
    const groups = [...conflicts.map((copies) => ({ title: "Copies with different labels", photos: copies })), ...byClass(photos, "label")];
    const grid = new Screenful(groups, status.progress ? "Nothing yet. Features are still being computed." : "No label looks doubtful.");
    const hint = [`${grid.ids.length} of ${counted(total, "doubtful label")}.`, "Change the wrong ones. Then Enter keeps the rest as they are."];
    return { name: "review", grid, hint: total ? hint : [], how: "reviewed" };
  },
  async all(className = "") {
    const ids = await ask("browse", { name: className });
    return { name: "all", grid: new ContactSheet(ids), hint: [`${counted(ids.length, "photo")}.`, HOW_TO_ASSIGN], how: "chosen" };
  },
};
