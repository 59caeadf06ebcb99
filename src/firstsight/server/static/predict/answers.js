// How each kind of answer reads: one class, some tags, or a defect's score.
import { element, percent } from "../common.js";

const FEWEST_TAGS_SHOWN = 5;

function bar(name, figure, value, isChosen) {
  return element("div", { className: isChosen ? "guess chosen" : "guess" },
    element("span", {}, name), element("span", {}, figure), element("progress", { value }));
}

// The tags that it has, and then the likeliest others.
export function rankedTags({ labels, probabilities }) {
  const has = (tag) => labels.map(String).includes(tag);
  const tags = Object.keys(probabilities).sort((a, b) => has(b) - has(a) || probabilities[b] - probabilities[a]);
  return tags.slice(0, Math.max(FEWEST_TAGS_SHOWN, labels.length));
}

function tagRows(answer) {
  const { labels, probabilities } = answer;
  const row = (tag, place) => bar(place < labels.length ? `✓ ${tag}` : tag, percent(probabilities[tag], 1), probabilities[tag], place < labels.length);
  return [...labels.length ? [] : [element("p", { className: "verdict" }, "None of the tags")], ...rankedTags(answer).map(row)];
}

// The threshold is at the middle of the bar.
function defectRows({ label, score, threshold }) {
  const figure = `score ${score.toPrecision(3)}, limit ${threshold.toPrecision(3)}`;
  const row = bar(String(label), figure, Math.min(1, score / (2 * threshold)), true);
  row.classList.add("score", label === "defect" ? "defect" : "sound");
  return [row];
}

export function answerRows(answer) {
  if (answer.labels) return tagRows(answer);
  if ("score" in answer) return defectRows(answer);
  return answer.top.map(({ label, confidence }, place) => bar(String(label), percent(confidence, 1), confidence, !place));
}

export function mapLegend(answer, tag) {
  if ("score" in answer) return "Yellow marks what is least like the good photos.";
  return `Yellow marks the strongest evidence for ${tag ?? "the top guess"}.`;
}
