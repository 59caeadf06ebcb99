import { counted, element, find, pause, percent, postJson, request, ServerGone } from "./common.js";
import { presets } from "./presets.js";

const COLOURS = [[37, 99, 168], [224, 122, 31], [47, 143, 91], [190, 58, 94], [124, 92, 196]];
const MOST_POINTS = 500, PATIENCE_MILLISECONDS = 400, TIMEOUT_MILLISECONDS = 5000;
const USUAL_SETTINGS = { k: 1, metric: "l2", penalty: "l2", reg: -2, delta: 0 };
const KEY_STEP = 0.05, REACH = 0.04, TOUCH_REACH = 0.08;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const canvas = find("canvas");
const form = find("form");
const backdrop = document.createElement("canvas");
let points = [], dragged = null, cross = [0, 0], nextPoint = 0, asking = false, stale = false;

function settings() {
  const { classifier, k, metric, penalty, reg, delta } = Object.fromEntries(new FormData(form));
  const power = (exponent) => Number((10 ** exponent).toPrecision(2));
  return { classifier, metric, penalty, k: Number(k), reg: power(reg), delta: power(delta) };
}

function draw() {
  const pen = canvas.getContext("2d"), side = canvas.width;
  pen.clearRect(0, 0, side, side);
  pen.globalAlpha = canvas.classList.contains("waiting") ? 0.3 : 1;
  if (points.length) pen.drawImage(backdrop, 0, 0, side, side);
  pen.globalAlpha = 1;
  pen.lineWidth = 3;
  pen.strokeStyle = "#fff";
  for (const [x, y, label] of points) {
    pen.beginPath();
    pen.arc(((x + 1) * side) / 2, ((1 - y) * side) / 2, 11, 0, 2 * Math.PI);
    pen.fillStyle = `rgb(${COLOURS[label]})`;
    pen.fill();
    pen.stroke();
  }
  if (canvas.matches(":focus-visible")) drawCross(pen, ((cross[0] + 1) * side) / 2, ((1 - cross[1]) * side) / 2);
}

function drawCross(pen, x, y) {
  pen.fillStyle = getComputedStyle(canvas).color;
  pen.fillRect(x - 26, y - 2, 52, 4);
  pen.fillRect(x - 2, y - 26, 4, 52);
}

function paint({ side, labels, strengths }) {
  const image = new ImageData(side, side), classes = atob(labels), depths = atob(strengths);
  for (let cell = 0; cell < side * side; cell++) {
    image.data.set(COLOURS[classes.charCodeAt(cell)], 4 * cell);
    image.data[4 * cell + 3] = 30 + 0.27 * depths.charCodeAt(cell);
  }
  backdrop.width = backdrop.height = side;
  backdrop.getContext("2d").putImageData(image, 0, 0);
}

async function askServer() {
  if (!points.length) return "Click to add points.";
  const answer = await postJson("/playground/regions", { points, ...settings() }, { signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS) });
  paint(answer);
  const objective = answer.objective === null ? "" : `, objective ${answer.objective.toFixed(3)}`;
  return `${percent(answer.accuracy)} of the points right${objective}${answer.converged ? "" : " (stopped early)"}`;
}

function say(text, isWaiting) {
  find("#status").textContent = text;
  canvas.classList.toggle("waiting", isWaiting);
  draw();
}

function showLimits({ k }) {
  const isCut = k > points.length && points.length;
  find("#k-limit").textContent = isCut ? `(but there are only ${points.length})` : `(at most ${form.elements.k.max})`;
  const isFull = points.length === MOST_POINTS;
  find("#points").textContent = `${counted(points.length, "point")}${isFull ? ", which is the limit" : `, of at most ${MOST_POINTS}`}.`;
}

// One request at a time. Changes made meanwhile go out together in the next.
async function refresh() {
  const chosen = settings();
  for (const output of form.querySelectorAll("output")) output.value = chosen[output.dataset.setting];
  for (const group of form.querySelectorAll("[data-for]")) group.hidden = !group.dataset.for.includes(chosen.classifier);
  showLimits(chosen);
  draw();
  stale = true;
  if (asking) return;
  canvas.ariaBusy = asking = true;
  while (stale) {
    stale = false;
    const impatience = setTimeout(() => say("Waiting for the server…", true), PATIENCE_MILLISECONDS);
    try {
      say(await askServer().finally(() => clearTimeout(impatience)), false);
    } catch (error) {
      say(error.message, true);
      stale ||= error instanceof ServerGone;
      await pause(1);
    }
  }
  canvas.ariaBusy = asking = false;
}

const inside = (value) => Math.max(-1, Math.min(1, value));
const pointNear = ([x, y], reach = REACH) => points.findLast(([a, b]) => Math.hypot(a - x, b - y) < reach);
const pointAt = (event) => pointNear(place(event), event.pointerType === "touch" ? TOUCH_REACH : REACH);

function place(event) {
  const box = canvas.getBoundingClientRect();
  return [inside((2 * (event.clientX - box.left)) / box.width - 1), inside(1 - (2 * (event.clientY - box.top)) / box.height)];
}

function addPoint(at) {
  if (points.length === MOST_POINTS) return null;
  points.push([...at, Number(form.elements.label.value)]);
  return points.at(-1);
}

function removePoint(doomed) {
  points = points.filter((point) => point !== doomed);
}

// Whether the key was one of ours.
function useKey({ key, shiftKey }) {
  const point = pointNear(cross);
  if (ARROWS[key]) {
    cross = cross.map((value, axis) => inside(value + KEY_STEP * ARROWS[key][axis]));
    if (shiftKey) point?.splice(0, 2, ...cross);
  } else if (key === "Enter" || key === " ") addPoint(cross);
  else if (key === "Backspace" || key === "Delete") removePoint(point);
  else if (key.toLowerCase() === "n" && points.length) cross = points[(nextPoint++) % points.length].slice(0, 2);
  else if (COLOURS[key - 1]) form.elements.label.value = key - 1;
  else return false;
  return true;
}

canvas.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || !useKey(event)) return;
  event.preventDefault();
  refresh();
};
canvas.onfocus = canvas.onblur = draw;
canvas.onpointerdown = (event) => {
  if (event.button !== 0 || event.ctrlKey) return;  // Ctrl with a click is a Mac's right-click
  dragged = pointAt(event) ?? addPoint(place(event));
  canvas.setPointerCapture(event.pointerId);
  refresh();
};
canvas.onpointermove = (event) => {
  if (!dragged) return;
  dragged.splice(0, 2, ...place(event));
  refresh();
};
canvas.onpointerup = canvas.onpointercancel = () => (dragged = null);
canvas.ondblclick = (event) => {
  removePoint(pointAt(event));
  refresh();
};
form.oninput = refresh;
// After Back, a browser may fill in the form again without an input event.
addEventListener("pageshow", () => setTimeout(refresh));

function usePreset(preset) {
  points = structuredClone(preset.points);
  for (const [name, value] of Object.entries(preset.settings ? { ...USUAL_SETTINGS, ...preset.settings } : {})) form.elements[name].value = value;
  find("#lesson").textContent = preset.lesson;
  refresh();
}

COLOURS.forEach((colour, value) => {
  const label = document.createElement("label");
  const radio = { type: "radio", name: "label", value, checked: value === 0, ariaLabel: `Class ${value + 1}` };
  label.append(element("input", radio), "●");
  label.style.color = `rgb(${colour})`;
  find("#palette").append(label);
});
for (const [name, preset] of Object.entries(presets)) {
  const button = { type: "button", textContent: name, onclick: () => usePreset(preset) };
  find("#presets").append(element("button", button));
}
usePreset(presets.Clusters);

// The upload page opens this one in a new tab, and keeps its answers in its own.
find("#back").onclick = (event) => {
  if (!opener || opener.closed) return;
  event.preventDefault();
  close();
  setTimeout(() => location.assign("/"), 300);  // if the browser keeps the tab open
};
// With no model, the front page is this one.
find("#back").hidden = !await request("/health").then(async (answer) => (await answer.json()).model, () => null);
