// Progress, accuracy, the classes and the real run.
import { counted, element, find, percent } from "../common.js";
import { classNames, status } from "./server.js";
import { swatch } from "./tiles.js";

const TRENDS = {
  rising: "More labels still help",
  level: "More labels no longer help much",
  unclear: "It is not yet clear if more labels help",
};
const figure = (value, rest) => [element("b", {}, value), ` ${rest}`];
let drawnClasses = "";

function showProgress({ classes, photos, progress, skipped, unreadable, unreadable_examples }, unskip) {
  const labelled = classes.reduce((sum, { count }) => sum + count, 0);
  find("#labelled").replaceChildren(...figure(labelled.toLocaleString("en"), `of ${photos.toLocaleString("en")}`));
  Object.assign(find("#labelled-bar"), { value: labelled, max: photos });
  find("#loading").textContent = progress ? `${progress.task}: ${percent(progress.done / Math.max(1, progress.total))}. You can label meanwhile.` : "";
  const note = find("#left-out"), text = (unreadable ? `${counted(unreadable, "file")} cannot be read. ` : "") + (skipped ? `${skipped} skipped. ` : "");
  note.title = unreadable_examples.join("\n");
  if (note.firstChild?.textContent !== text) note.replaceChildren(text, skipped ? element("button", { onclick: unskip }, "Bring back") : "");
}

function showAccuracy(estimate) {
  find("#accuracy").replaceChildren(...estimate ? figure(percent(estimate.accuracy), `likely ${estimate.interval.map((end) => percent(end)).join(" to ")}`) : []);
  find("#trend").textContent = estimate
    ? `On ${counted(estimate.count, "test photo")}. With half the labels it scored ${percent(estimate.accuracy_at_half)}. ${TRENDS[estimate.trend]}.`
    : "It is measured on random photos that you label with no guess shown. They come up as you go.";
}

function showClasses(classes, { assign, edit }) {
  if (drawnClasses === (drawnClasses = JSON.stringify(classes))) return;
  find("#class-list").replaceChildren(...classes.map(({ name, count }) => element("li", {},
    element("button", { className: "assign", onclick: () => assign(name) }, swatch(name), element("span", {}, name), element("small", {}, count.toLocaleString("en"))),
    element("button", { className: "edit", onclick: () => edit(name), ariaLabel: `Rename or merge ${name}`, title: "Rename or merge" }, "⋯"))));
  const filter = find("#filter"), chosen = filter.value;
  filter.replaceChildren(new Option("Every class", ""), ...classNames().map((name) => new Option(name, name, false, name === chosen)));
}

function showRun(run) {
  const texts = { running: `Training… ${run?.said}`, failed: `Training failed. ${run?.said}`, done: `Saved in ${run?.output}` };
  Object.assign(find("#run"), { textContent: texts[run?.state] ?? "", className: run?.state === "failed" ? "note problem" : "note" });
  find("#report").hidden = run?.state !== "done";
  find("[data-command=train]").disabled = run?.state === "running";
}

export function showSidebar(commands) {
  find("#folder").textContent = status.folder;
  find("#search input").placeholder = status.reads_phrases ? "Describe a photo" : "Search file names";
  showProgress(status, commands.unskip);
  showAccuracy(status.estimate);
  showClasses(status.classes, commands);
  showRun(status.run);
}
