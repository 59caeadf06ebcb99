// A firstsight model in the browser.
//
//   import { load } from "./firstsight.js";
//   const model = await load();
//   const answer = await model.predict(file);  // or an <img>, a <video>, a canvas or ImageData
//
// An answer has the fields of a row of `firstsight predict --json`.

import * as ort from "./onnxruntime.js";

const HERE = new URL(".", import.meta.url);
const LARGEST_CANVAS = 16e6; // pixels, which is the limit on iPhones

export async function load(folder = HERE) {
  const at = (name) => new URL(name, new URL(folder, location.href));
  ort.env.wasm.wasmPaths = { wasm: at("onnxruntime.wasm").href };
  const facts = await (await fetched(at("model.json"))).json();
  const content = await (await fetched(at("model.onnx"))).arrayBuffer();
  await checkHash(content, facts.sha256);
  const session = await ort.InferenceSession.create(content);
  let last = Promise.resolve(); // a session takes one image at a time

  async function predict(source, { top = 3 } = {}) {
    const image = await toTensor(source, facts.decodeSide);
    const running = last.then(() => session.run({ image }));
    last = running.catch(() => {});
    const outputs = await running;
    const values = Object.fromEntries(Object.entries(outputs).map(([name, { data }]) => [name, [...data]]));
    const row = ROWS[facts.target](values, facts, top);
    return values.unknown?.[0] > 1 ? { ...row, unfamiliar: true } : row;
  }

  return { predict, identifier: facts.model, target: facts.target, classes: facts.classes };
}

const ROWS = {
  classes({ answer, probabilities }, { classes }, top) {
    const best = ranked(probabilities, answer)
      .slice(0, top)
      .map((place) => ({ label: classes[place], confidence: probabilities[place] }));
    return { ...best[0], top: best };
  },
  grades: (values, facts, top) => ({ ...ROWS.classes(values, facts, top), value: values.value[0] }),
  tags: ({ answer, probabilities }, { classes }) => ({
    labels: ranked(probabilities, answer).filter((place) => answer[place]).map((place) => classes[place]),
    probabilities: Object.fromEntries(classes.map((tag, place) => [tag, probabilities[place]])),
  }),
  defects: ({ answer, score }, { classes, threshold }) => ({
    label: classes[answer.indexOf(1)],
    score: score[0],
    threshold,
  }),
  numbers: ({ value, interval }, { unit }) => ({ value: value[0], interval, ...(unit && { unit }) }),
};

// The answer comes first, as a recall target may have chosen one that is less likely.
function ranked(probabilities, answer) {
  return [...probabilities.keys()].sort((a, b) => answer[b] - answer[a] || probabilities[b] - probabilities[a]);
}

async function fetched(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`Cannot fetch ${url}: the server answered ${response.status}.`);
  return response;
}

async function checkHash(content, expected) {
  if (!crypto.subtle) return; // browsers offer it only over HTTPS and on this machine
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", content));
  if ([...digest].map((byte) => byte.toString(16).padStart(2, "0")).join("") !== expected) {
    throw new Error("model.onnx is damaged, or belongs to another model than model.json.");
  }
}

// The graph does the resizing. A large picture is only halved first, as a JPEG's decoder would.
async function toTensor(source, decodeSide) {
  const bitmap = await createImageBitmap(source);
  let picture = bitmap;
  const canHalve = ({ width, height }) => Math.min(width, height) >= 2 * decodeSide || width * height > LARGEST_CANVAS;
  while (canHalve(picture)) picture = onWhite(picture, 1 / 2);
  const { width, height } = picture;
  const { data } = onWhite(picture, 1).getContext("2d").getImageData(0, 0, width, height);
  bitmap.close();
  const rgb = new Uint8Array(3 * width * height);
  for (let from = 0, to = 0; to < rgb.length; from += 4, to += 3) {
    rgb[to] = data[from];
    rgb[to + 1] = data[from + 1];
    rgb[to + 2] = data[from + 2];
  }
  return new ort.Tensor("uint8", rgb, [1, height, width, 3]);
}

function onWhite(picture, scale) {
  const canvas = new OffscreenCanvas(Math.ceil(scale * picture.width), Math.ceil(scale * picture.height));
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.fillStyle = "white";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(picture, 0, 0, canvas.width, canvas.height);
  return canvas;
}
