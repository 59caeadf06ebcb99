// How each kind of answer reads, and why it was given. `model` is what /health said of its model.
import { element, inReadingOrder, percent } from "../common.js";

const FEWEST_TAGS_SHOWN = 5;
const note = (text) => element("p", { className: "note" }, inReadingOrder(text));
const decisionFor = (name, model) => model.decision?.[model.classes.map(String).indexOf(String(name))];

function bar(name, figure, value, isChosen) {
  return element("div", { className: isChosen ? "guess chosen" : "guess" },
    element("span", {}, name), element("span", {}, ...[figure].flat()), element("progress", { value }));
}

function marked(row, place) {
  row.classList.add("marked");
  row.style.setProperty("--mark", percent(place, 1));
  return row;
}

// The tags that it has, and then the likeliest others.
export function rankedTags({ labels, probabilities }) {
  const has = (tag) => labels.map(String).includes(tag);
  const tags = Object.keys(probabilities).sort((a, b) => has(b) - has(a) || probabilities[b] - probabilities[a]);
  return tags.slice(0, Math.max(FEWEST_TAGS_SHOWN, labels.length));
}

function tagRows(answer, model) {
  const { labels, probabilities } = answer;
  const row = (tag, place) => {
    const isGiven = place < labels.length, threshold = 1 / (1 + Math.exp(decisionFor(tag, model)));
    const figure = [percent(probabilities[tag], 1), threshold && element("small", {}, ` needs ${percent(threshold, 1)}`)];
    const drawn = bar(isGiven ? `✓ ${tag}` : tag, figure.filter(Boolean), probabilities[tag], isGiven);
    return threshold ? marked(drawn, threshold) : drawn;
  };
  return [...labels.length ? [] : [element("p", { className: "verdict" }, "None of the tags")], ...rankedTags(answer).map(row)];
}

// The threshold is at the middle of the bar.
function defectRows({ label, score, threshold }) {
  const figure = [`score ${score.toPrecision(3)}`, element("small", {}, ` threshold ${threshold.toPrecision(3)}`)];
  const row = bar(String(label), figure, Math.min(1, score / (2 * threshold)), true);
  row.classList.add(label === "defect" ? "defect" : "sound");
  return [marked(row, 0.5)];
}

// As many decimals as the interval's width makes worth reading.
function numberRows({ value, interval: [low, high], unit = "" }) {
  const size = 5 * (high - low) || Math.abs(value) || 100, digits = Math.min(12, Math.max(0, 2 - Math.floor(Math.log10(size))));
  const written = (number) => {
    const text = number.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
    return /^[$£¥₹]$/.test(unit) ? unit + text : text + (/^[%°]?$/.test(unit) ? unit : ` ${unit}`);
  };
  return [element("p", { className: "figure" }, element("b", {}, written(value))), note(`90% interval: ${written(low)} to ${written(high)}`)];
}

function classRows({ top, value }, model) {
  const [answer] = top, others = top.slice(1).sort((a, b) => b.confidence - a.confidence), [likeliest] = others;
  const rows = [answer, ...others].map(({ label, confidence }, place) => bar(String(label), percent(confidence, 1), confidence, !place));
  if (likeliest?.confidence > answer.confidence) {
    const times = Math.exp(decisionFor(answer.label, model) - decisionFor(likeliest.label, model));
    const howMuch = times ? `: its chance counts ${times.toLocaleString("en", { maximumSignificantDigits: 3 })} times as much` : "";
    rows.push(note(`“${likeliest.label}” is likelier, but the model was set to favour “${answer.label}”${howMuch}.`));
  }
  return value === undefined ? rows : [...rows, note(`Expected grade: ${value.toFixed(2)}`)];
}

export function answerRows(answer, model) {
  if (answer.labels) return tagRows(answer, model);
  if ("score" in answer) return defectRows(answer);
  return answer.interval ? numberRows(answer) : classRows(answer, model);
}

export function mapLegend(answer, tag) {
  if ("score" in answer) return "Yellow marks what is least like the good photos.";
  if (answer.interval) return "Yellow marks what raises the number most.";
  return `Yellow marks the strongest evidence for ${tag ?? answer.label}.`;
}
