import { counted, element, find, pause, percent, request, ServerGone } from "./common.js";

const IMAGE_NAME = /\.(jpe?g|jfif|png|webp|gif|bmp|tiff?|avif|hei[cf]|p[pgb]m|jp2)$/i;
const drop = find("#drop"), input = find("#drop input");
let queue = Promise.resolve(), asked = 0, answered = 0;

function upload(path, file) {
  const body = new FormData();
  body.append("file", file);
  return request(path, { method: "POST", body });
}

function show(picture, blob) {
  URL.revokeObjectURL(picture.src);
  picture.src = URL.createObjectURL(blob);
}

function guessRow({ label, confidence }) {
  return element("div", { className: "guess" },
    element("span", {}, String(label)),
    element("span", {}, percent(confidence, 1)),
    element("progress", { value: confidence }));
}

const problem = (error) => element("p", { className: "problem" }, error.message);

function heatMapButton(file, picture) {
  const button = element("button", {}, "Show where the evidence lies");
  button.onclick = async () => {
    button.disabled = true;
    try {
      show(picture, await (await upload("/picture?heatmap=true", file)).blob());
      button.replaceWith(element("p", { className: "note" }, "Yellow marks the strongest evidence for the top guess."));
    } catch (error) {
      button.replaceWith(problem(error));
    }
  };
  return button;
}

async function classify(file, name, card) {
  const picture = element("img", { alt: "" });
  card.replaceChildren(picture, element("p", { className: "note" }, name));
  show(picture, file);
  try {
    const [answer] = (await (await upload("/predict?top=5", file)).json()).predictions;
    if (answer.unfamiliar) card.append(element("p", { className: "unfamiliar" }, "Unlike anything it was trained on"));
    card.append(...answer.top.map(guessRow), heatMapButton(file, picture));
    // Most browsers cannot draw HEIC or TIFF.
    await picture.decode().catch(async () => show(picture, await (await upload("/picture", file)).blob()));
  } catch (error) {
    picture.decode().catch(() => picture.remove());
    card.append(problem(error));
    if (error instanceof ServerGone) card.append(element("button", { className: "retry", onclick: retry }, "Try again"));
  }
}

function enqueue(job) {
  asked++;
  showProgress();
  queue = queue.then(job).then(() => {
    answered++;
    showProgress();
  });
}

function showProgress() {
  const isBusy = answered < asked;
  Object.assign(find("#progress"), { hidden: !isBusy, max: asked, value: answered });
  find("#count").textContent = isBusy ? `${answered} of ${counted(asked, "photo")}` : counted(find("#results").children.length, "photo");
  if (!isBusy) asked = answered = 0;
}

function add(file, name = file.name) {
  const card = element("article", { className: "panel" });
  card.again = () => classify(file, name, card);
  enqueue(() => (find("#results").prepend(card), card.again()));
}

function retry() {
  for (const button of document.querySelectorAll(".retry")) {
    enqueue(button.parentElement.again);
    button.remove();
  }
}

async function addEntry(entry, isInFolder) {
  if (entry.isDirectory) {
    const reader = entry.createReader(), read = () => new Promise((...ends) => reader.readEntries(...ends));
    for (let some = await read(); some.length; some = await read()) {
      for (const inner of some.filter(({ name }) => !name.startsWith("."))) await addEntry(inner, true);
    }
  } else if (!isInFolder || IMAGE_NAME.test(entry.name)) {
    add(await new Promise((...ends) => entry.file(...ends)), entry.fullPath.slice(1));
  }
}

input.onchange = () => {
  for (const file of input.files) add(file);
  input.value = "";
};
document.ondragover = (event) => {
  event.preventDefault();
  drop.classList.add("over");
};
document.ondragleave = () => drop.classList.remove("over");
document.ondrop = (event) => {
  event.preventDefault();
  drop.classList.remove("over");
  for (const item of [...event.dataTransfer.items].filter(({ kind }) => kind === "file")) {
    const entry = item.webkitGetAsEntry();
    if (entry?.isDirectory) addEntry(entry, false);
    else add(item.getAsFile());
  }
};

// The server may be stopped, and started again with another model.
for (;;) {
  try {
    const classes = (await (await request("/health")).json()).classes ?? [];
    const more = classes.length > 8 ? ` and ${classes.length - 8} more` : "";
    find("#classes").textContent = classes.length ? `This model knows ${classes.slice(0, 8).join(", ")}${more}.` : "No model is loaded.";
  } catch (error) {
    find("#classes").textContent = error.message;
  }
  await pause(2);
}
