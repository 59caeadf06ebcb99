// What each view shows. One is `{ name, grid, hint, how }`, where `how` is what a key's label counts as.
import { counted } from "../common.js";
import { ContactSheet } from "./contact_sheet.js";
import { Screenful, screenfulSize } from "./screenful.js";
import { ask, classNames, hasTags, NO, status, YES } from "./server.js";

const BLIND_COUNT = 20;
const HOW_TO_ASSIGN = "Press a class's number or type its name. To label several at once, select them first.";
const HOW_TO_CONFIRM = "Pick out the wrong ones and give them their class. Then Enter confirms the rest.";
const HOW_TO_ANSWER = "Tick those that do. Enter saves yes for them, and no for the others here.";
const HOW_TO_TAG = "A tag's number or name gives it to the selection, or takes it off.";
const NEVER_LEARNED = "Your labels for these measure the accuracy, and are never learned from.";

function byClass(photos, key) {
  // With a model to start from, its doubts are what one came to see.
  const order = status.has_model && key === "guess" ? -1 : 1;
  const sorted = photos.toSorted((a, b) => order * (b.confidence - a.confidence));
  // Another tab may just have made a class that this one has not heard of.
  const names = new Set([...(order < 0 ? sorted.map((photo) => photo[key]) : []), ...classNames(), ...sorted.map((photo) => photo[key])]);
  return [...names].filter(Boolean).map((name) => ({ name, photos: sorted.filter((photo) => photo[key] === name) }));
}

function question(name, how, title, photos, whenEmpty) {
  const { tag } = status;
  if (!tag) return { name, how, hint: [], grid: new Screenful([], "Type the name of your first tag."), isQuestion: true };
  const chance = ({ guess, confidence }) => (guess === YES ? confidence : 1 - confidence);
  const sorted = photos.toSorted((a, b) => chance(b) - chance(a)), open = sorted.filter(({ label }) => !label);
  const grid = new Screenful([
    { title: `Tagged ${tag}`, photos: sorted.filter(({ label }) => label === YES) },
    { title: `Probably ${tag}`, photos: open.filter(({ guess }) => guess === YES) },
    { title: "Probably not", photos: open.filter(({ guess }) => guess === NO) },
    { title: how === "blind" ? "A random sample" : "No guess yet", photos: open.filter(({ guess }) => !guess) },
    { title: `Tagged not ${tag}`, photos: sorted.filter(({ label }) => label === NO) },
  ], whenEmpty);
  grid.preselect(photos.filter(({ label, guess }) => (label || guess) === YES).map(({ id }) => id));
  return { name, how, grid, isQuestion: true, hint: photos.length ? [`${title} Which show “${tag}”?`, HOW_TO_ANSWER] : [] };
}

function guessed(name, title, photos, pickedOut, whenEmpty) {
  if (hasTags()) return question(name, "chosen", name === "next" ? "" : title, photos, whenEmpty);
  const open = photos.filter(({ label }) => !label);
  const groups = [
    { title: "Picked out", photos: pickedOut.map((photo) => ({ ...photo, guess: null })) },
    { title: "No guess yet", photos: open.filter(({ guess }) => !guess) },
    ...byClass(open, "guess"),
    { title: "Already labelled", photos: photos.filter(({ label }) => label) },
  ];
  const hint = photos.some(({ guess }) => guess) ? [title, HOW_TO_CONFIRM] : [title, HOW_TO_ASSIGN];
  return { name, grid: new Screenful(groups, whenEmpty), hint: photos.length + pickedOut.length ? hint : [], how: "chosen" };
}

function blind(photos) {
  const whenEmpty = "No more photos are held in reserve for measuring.";
  if (hasTags()) return question("next", "blind", "No guesses here.", photos, whenEmpty);
  return { name: "next", grid: new Screenful([{ title: "A random sample", photos }], whenEmpty), how: "blind", hint: ["No guesses here.", NEVER_LEARNED] };
}

function alarms(photos) {
  const { count, scored, good } = status.alarms, areAlarms = photos.some((photo) => photo.is_alarm);
  const isScoring = scored + status.unreadable < status.photos;
  const whenEmpty = isScoring ? "No alarm is waiting yet. Not every photo has been scored." : "Every photo has a label or was skipped. Train learns from your reviews.";
  const grid = new Screenful(byClass(photos, "guess"), whenEmpty), key = classNames().indexOf(good) + 1;
  const noAlarms = count ? `No alarm is left${status.skipped ? ", except any that you skipped" : ""}` : "No photo raised an alarm";
  const title = areAlarms ? `The worst alarms${isScoring ? " so far" : ""}.` : `${noAlarms}. These came nearest to one.`;
  const advice = areAlarms ? `Pick out the false alarms and press ${key} for “${good}”. Then Enter confirms the rest as defects. Yellow marks what is least like the good photos.` : HOW_TO_CONFIRM;
  return { name: "next", grid, hint: photos.length ? [title, advice] : [], how: "chosen" };
}

// An all-clear is worth only as much as was checked.
function coverage({ labelled, checked, tested, other_tags }) {
  const rest = labelled - checked - tested, cause = status.progress ? "features are still being computed" : "no model that has not learned them can judge them";
  return [
    `Checked ${checked.toLocaleString("en")} of ${counted(labelled, "label")}${hasTags() ? ` for “${status.tag}”` : ""}.`,
    tested && `To keep the test fair, no model is asked about ${counted(tested, "test photo")}.`,
    rest && `Not checked: ${rest.toLocaleString("en")}, as ${cause}.`,
    other_tags.length ? `The model has doubts about other tags, such as ${other_tags.join(", ")}.` : hasTags() && "Each tag has its own review.",
  ].filter(Boolean).join(" ");
}

const screen = (view, details) => ask("screen", { view, count: screenfulSize(), ...details });

export const views = {
  async next(pickedOut) {
    const whenEmpty = hasTags() ? `Every photo has an answer for “${status.tag}”, or was skipped. Choose another tag, or train.`
      : "Every photo has a label or was skipped. Review the doubtful ones, or train.";
    if (Array.isArray(pickedOut) && pickedOut.length) return guessed("next", "These were wrong.", [], pickedOut, whenEmpty);
    const { photos, is_blind } = await screen("next");
    if (status.alarms) return alarms(photos);
    const title = status.has_model && photos.some(({ guess }) => guess) ? "The least sure photos." : "The most useful photos to label now.";
    return is_blind ? blind(photos) : guessed("next", title, photos, [], whenEmpty);
  },
  async blind() {
    return blind((await screen("blind", { count: BLIND_COUNT })).photos);
  },
  async like(id) {
    const [{ name }] = await ask("describe", { ids: [Number(id)] }), { photos } = await screen("like", { photo: Number(id) });
    return guessed("like", `Like ${name}.`, photos, [], "No unlabelled photo is left.");
  },
  async search(phrase) {
    return guessed("search", `“${phrase}”.`, (await screen("search", { phrase })).photos, [], "No photo matches.");
  },
  async review() {
    const found = await screen("review"), { photos, conflicts, disputed, total } = found;
    const whenEmpty = found.labelled ? `${coverage(found)}${found.checked ? " None of those checked looks doubtful." : ""}` : "There are no labels to review yet.";
    const shown = [...disputed, ...conflicts.flat(), ...photos];
    const title = `${shown.length} of ${counted(total, "doubtful label")}.`;
    if (hasTags()) return question("review", "reviewed", `${title} ${coverage(found)}`, shown, whenEmpty);
    const grid = new Screenful([
      { title: "Rows of the table disagree", photos: disputed },
      ...conflicts.map((copies) => ({ title: "Copies with different labels", photos: copies })),
      { title: "Unlabelled now", photos: photos.filter(({ label }) => !label) },
      ...byClass(photos, "label"),
    ], whenEmpty);
    return { name: "review", grid, hint: total ? [title, `Change the wrong ones. Then Enter keeps the rest as they are. ${coverage(found)}`] : [], how: "reviewed" };
  },
  async all(className = "") {
    const ids = await ask("browse", { name: className });
    return { name: "all", grid: new ContactSheet(ids), hint: [`${counted(ids.length, "photo")}.`, hasTags() ? HOW_TO_TAG : HOW_TO_ASSIGN], how: "chosen" };
  },
};
