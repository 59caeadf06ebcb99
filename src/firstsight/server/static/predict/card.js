// One photo on the upload page: its picture, its answer and its heat maps.
import { element, ServerGone } from "../common.js";
import { answerRows, mapLegend, rankedTags } from "./answers.js";
import { checkHealth, health, upload } from "./server.js";

const BUSY = 429;
const problem = (text) => element("p", { className: "problem" }, text);
const pictureFrom = async (path, file) => URL.createObjectURL(await (await upload(path, file)).blob());

export class Card {
  state = "waiting";  // then "answered" or "failed"
  mayRetry = false;
  isOutdated = false;
  #picture = element("img", { alt: "" });
  #body = element("div");
  #maps = new Map();  // by tag
  #mapControls = element("div", { className: "map" });
  #file; #askAgain; #photo; #model;

  // `askAgain` takes a test, and puts each card that passes it back in the queue.
  constructor(file, name, askAgain) {
    [this.#file, this.#askAgain] = [file, askAgain];
    this.node = element("article", { className: "panel" }, this.#picture, element("p", { className: "note name", title: name }, name), this.#body);
  }

  wait() {
    Object.assign(this, { state: "waiting", mayRetry: false, isOutdated: false });
    this.#body.replaceChildren(element("p", { className: "note" }, "Waiting…"));
  }

  async classify() {
    for (const url of this.#maps.values()) URL.revokeObjectURL(url);
    this.#maps.clear();
    this.#picture.src = this.#photo ??= URL.createObjectURL(this.#file);
    try {
      const { model, predictions: [answer] } = await (await upload("/predict?top=5", this.#file)).json();
      const stranger = answer.unfamiliar ? [element("p", { className: "unfamiliar" }, "Unlike anything it was trained on")] : [];
      this.#body.replaceChildren(...stranger, ...answerRows(answer), this.#mapControls);
      this.#offerMap(answer);
      [this.state, this.#model] = ["answered", model];
    } catch (error) {
      [this.state, this.mayRetry] = ["failed", error instanceof ServerGone || error.status === BUSY || error.status >= 500];
      const retry = element("button", { onclick: () => this.#askAgain((card) => card.mayRetry) }, "Try again");
      this.#body.replaceChildren(problem(error.message), this.mayRetry ? retry : "");
    }
    await this.#picture.decode().catch(() => this.#convertPicture());
  }

  // A map from the new model would not be the evidence for the old one's answer.
  checkModel() {
    if (this.state !== "answered" || this.isOutdated || this.#model === health.model) return;
    this.isOutdated = true;
    const again = element("button", { onclick: () => this.#askAgain((card) => card.isOutdated) }, "Ask the new model");
    this.#mapControls.replaceChildren(again, element("p", { className: "note" }, "This answer is from a model that the server no longer has."));
    this.#picture.src = this.#photo;
  }

  // Most browsers cannot draw HEIC or TIFF.
  async #convertPicture() {
    const converted = this.state === "answered" && await pictureFrom("/picture", this.#file).catch(() => null);
    if (converted) this.#picture.src = this.#photo = converted;
    else this.#picture.removeAttribute("src");
  }

  #offerMap(answer) {
    const button = element("button"), note = element("p");
    const tags = answer.labels && element("select", { ariaLabel: "Tag to show the evidence for" }, ...rankedTags(answer).map((tag) => new Option(tag, tag)));
    const set = (isOn, text, className = "note") => {
      Object.assign(button, { textContent: isOn ? "Hide the evidence" : "Show where the evidence lies", onclick: isOn ? hide : show, disabled: false });
      Object.assign(note, { textContent: text, className });
      if (tags) tags.onchange = isOn ? show : null;
    };
    const hide = () => ((this.#picture.src = this.#photo), set(false, ""));
    const show = async () => {
      button.disabled = true;
      const tag = tags?.value;
      try {
        const map = await this.#map(tag);
        if (this.isOutdated || this.state !== "answered") return;
        this.#picture.src = map;
        set(true, mapLegend(answer, tag));
      } catch (error) {
        this.#picture.src = this.#photo;
        set(false, error.message, "note problem");
      }
    };
    set(false, "");
    this.#mapControls.replaceChildren(button, tags ?? "", note);
  }

  async #map(tag) {
    if (!this.#maps.has(tag)) {
      const map = await pictureFrom(`/picture?${new URLSearchParams({ heatmap: true, ...tag && { label: tag } })}`, this.#file);
      await checkHealth();  // which model drew it
      this.#maps.set(tag, map);
    }
    return this.#maps.get(tag);
  }
}
