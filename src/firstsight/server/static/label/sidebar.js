// Progress, accuracy, the classes and the real run.
import { counted, element, find, percent } from "../common.js";
import { classNames, hasTags, status, YES } from "./server.js";
import { swatch } from "./tiles.js";

const figure = (value, rest) => [element("b", {}, value), ` ${rest}`];
let drawnClasses = "";

function showProgress({ labelled, tag, photos, progress, skipped, unreadable, unreadable_examples }, unskip) {
  find("#labelled-heading").textContent = tag ? `Answered for ${tag}` : "Labelled";
  find("#labelled").replaceChildren(...figure(labelled.toLocaleString("en"), `of ${photos.toLocaleString("en")}`));
  Object.assign(find("#labelled-bar"), { value: labelled, max: photos });
  find("#loading").textContent = progress ? `${progress.task}: ${percent(progress.done / Math.max(1, progress.total))}. You can label meanwhile.` : "";
  const note = find("#left-out"), text = (unreadable ? `${counted(unreadable, "file")} cannot be read. ` : "") + (skipped ? `${skipped} skipped. ` : "");
  note.title = unreadable_examples.join("\n");
  if (note.firstChild?.textContent !== text) note.replaceChildren(text, skipped ? element("button", { onclick: unskip }, "Bring back") : "");
}

function whyUnmeasured({ can_measure, labelled, tested, has_features, tag }) {
  if (tested && !has_features) return "It is measured once the features are computed.";
  if (tested) return `${counted(tested, "test photo")} can measure it, once the model has ${tag ? "a yes and a no" : "two classes"} to learn from. Give some under Label.`;
  if (can_measure) return "It is measured on random photos that you label with no guess shown. They come up as you go.";
  return `${labelled ? "Too few photos lack a label" : "There are too few photos"} to hold some back here. Train measures it.`;
}

function showAccuracy({ estimate, can_measure }) {
  find("#accuracy").replaceChildren(...estimate ? figure(percent(estimate.accuracy), `likely ${estimate.interval.map((end) => percent(end)).join(" to ")}`) : []);
  find("[data-view=blind]").hidden = !can_measure;
  find("#measured").textContent = estimate ? `On ${counted(estimate.count, "test photo")}.` : whyUnmeasured(status);
}

function showAlarms({ alarms }) {
  find("#alarm-section").hidden = !alarms;
  find("#accuracy-section").hidden = Boolean(alarms);
  if (!alarms) return;
  const { count, scored, reviewed, missed, good } = alarms;
  find("#alarm-count").replaceChildren(...figure(count.toLocaleString("en"), `in ${counted(scored, "photo")}`));
  find("#alarms-reviewed").textContent = `${reviewed} reviewed, and ${alarms.false} found to be false.${missed ? ` You found ${counted(missed, "defect")} with no alarm.` : ""}`;
  find("#defect-kinds").textContent = `Every class but “${good}” is a kind of defect.`;
}

function whyNoAdvice({ labels_before_advice: wanted, progress, tag }) {
  if (wanted === null) return "";
  if (wanted) return `Advice on when to stop comes after ${counted(wanted, "more label")}.`;
  return `Advice on when to stop comes once ${progress ? "every photo's features are computed" : `there are ${tag ? "both a yes and a no" : "two classes"} to learn from`}.`;
}

function showAdvice({ advice, tag }) {
  if (!advice) return find("#advice").replaceChildren(whyNoAdvice(status));
  const { gain, is_enough, rare } = advice, points = (100 * gain).toFixed(1);
  const wanting = tag ? (rare.includes(YES) ? [tag] : []) : rare;
  const caveat = is_enough && wanting.length ? ` But ${wanting.slice(0, 3).join(", ")}${wanting.length > 3 ? " and others" : ""} had under 5 photos to learn from.` : "";
  find("#advice").replaceChildren(element("b", {}, is_enough ? "You can stop." : "Keep going."), ` 100 more labels should add about ${points} points.${caveat}`);
}

function shareOf(name) {
  const found = status.shares?.classes.find((one) => (hasTags() ? one.name === YES && name === status.tag : one.name === name));
  if (!found) return null;
  const digits = found.share < 0.1 ? 1 : 0, [low, high] = found.interval.map((end) => percent(end, digits));
  return element("small", { className: "share" }, `${percent(found.share, digits)}${low === high ? "" : `, likely ${low} to ${high}`}`);
}

function showClasses({ classes, tag, shares, estimate }, { assign, edit }) {
  if (drawnClasses === (drawnClasses = JSON.stringify([classes, tag, shares]))) return;
  find("#class-list").replaceChildren(...classes.map(({ name, count }) => element("li", {},
    element("button", { className: "assign", onclick: () => assign(name), ariaCurrent: name === tag },
      swatch(name), element("span", {}, name, shareOf(name)), element("small", {}, count.toLocaleString("en"))),
    element("button", { className: "edit", onclick: () => edit(name), ariaLabel: `Rename or merge ${name}`, title: "Rename or merge" }, "⋯"))));
  const once = shares?.has_near_copies ? " Near copies count once." : "";
  const guessed = estimate ? " and the guesses" : "";
  find("#shares").textContent = shares ? `Shares of the whole pile, from ${counted(shares.sample, "random photo")}${guessed}.${once}` : "";
  const filter = find("#filter"), chosen = filter.value;
  filter.replaceChildren(new Option("Every photo", ""), ...classNames().map((name) => new Option(name, name, false, name === chosen)));
}

function showTarget({ target, can_choose_target }) {
  Object.assign(find("#target"), { hidden: !can_choose_target }).elements.target.value = target;
  document.body.dataset.target = target;
  const placeholder = hasTags() ? "Add tags: beach, sunset" : "Add classes: cat, dog";
  Object.assign(find("#add-class input"), { placeholder, ariaLabel: `Add ${target}, with commas between` });
}

function showRun(run) {
  const texts = { running: `Training… ${run?.said}`, failed: `Training failed. ${run?.said}`, done: `Saved in ${run?.output}` };
  Object.assign(find("#run"), { textContent: texts[run?.state] ?? "", className: run?.state === "failed" ? "note problem" : "note" });
  find("#report").hidden = run?.state !== "done";
  find("[data-command=train]").disabled = run?.state === "running";
}

export function showSidebar(commands) {
  find("#folder").textContent = status.folder;
  find("#search input").placeholder = status.reads_phrases ? "Describe a photo, or name it" : "Search file names";
  showProgress(status, commands.unskip);
  showAccuracy(status);
  showAlarms(status);
  showAdvice(status);
  showTarget(status);
  showClasses(status, commands);
  showRun(status.run);
}
