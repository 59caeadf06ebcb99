// The page around firstsight.js: dropped photos, and the camera.

import { load } from "./firstsight.js";

const byId = (id) => document.getElementById(id);
const video = document.querySelector("video");
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const number = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });

function element(tag, text = "") {
  return Object.assign(document.createElement(tag), { textContent: text });
}

// The answer, and then the lines that go under it.
function inWords(row) {
  if (row.labels) {
    return [row.labels.join(", ") || "no tags", ...row.labels.map((tag) => `${tag}: ${percent(row.probabilities[tag])}`)];
  }
  if (row.top) return [row.label, ...row.top.map((one) => `${one.label}: ${percent(one.confidence)}`)];
  if (row.interval) return [`${number(row.value)} ${row.unit ?? ""}`, `90% interval: ${row.interval.map(number).join(" to ")}`];
  return [row.label, `The score is ${row.score.toFixed(2)}, and the threshold ${row.threshold.toFixed(2)}.`];
}

function show(caption, row, name = "") {
  const [answer, ...lines] = inWords(row);
  if (row.unfamiliar) lines.push("It is unlike anything the model was trained on.");
  caption.replaceChildren(element("b", answer), ...[...lines, name].map((line) => element("small", line)));
}

async function answerFiles(model, files) {
  for (const file of files) {
    const [figure, image, caption] = ["figure", "img", "figcaption"].map((tag) => element(tag));
    Object.assign(image, { src: URL.createObjectURL(file), alt: "" });
    figure.append(image, caption);
    try {
      show(caption, await model.predict(file), file.name);
    } catch {
      caption.textContent = `This browser cannot read ${file.name} as an image.`;
    }
    byId("answers").prepend(figure);
  }
}

async function toggleCamera(model) {
  const wasOn = video.srcObject;
  wasOn?.getTracks().forEach((track) => track.stop());
  video.srcObject = wasOn ? null : await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } });
  byId("live").hidden = Boolean(wasOn);
  byId("camera").textContent = wasOn ? "Use the camera" : "Stop the camera";
  for (const stream = video.srcObject; stream && stream === video.srcObject; ) {
    try {
      show(byId("live").lastChild, await model.predict(video));
    } catch (error) {
      if (error.name !== "InvalidStateError") throw error; // no frame yet, whatever readyState says
    }
    await new Promise((resume) => setTimeout(resume, 50)); // so that the page can be used meanwhile
  }
}

addEventListener("dragover", (event) => event.preventDefault());
const loading = load();
addEventListener("drop", async (event) => {
  event.preventDefault();
  const files = [...event.dataTransfer.files];
  answerFiles(await loading, files);
});
try {
  const model = await loading;
  byId("status").textContent = `Model ${model.identifier} is ready.`;
  byId("choose").disabled = byId("camera").disabled = false;
  byId("choose").onclick = () => byId("files").click();
  byId("files").onchange = ({ target }) => {
    answerFiles(model, [...target.files]);
    target.value = "";
  };
  byId("camera").onclick = () =>
    toggleCamera(model).catch(() => {
      byId("status").textContent = "The camera cannot be used. It needs your permission, and a page on HTTPS.";
    });
} catch (error) {
  byId("status").textContent = `The model cannot be loaded. ${error.message}`;
}
