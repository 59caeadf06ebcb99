// One photo on the upload page: its picture and its answer.
import { element, ServerGone } from "../common.js";
import { answerRows } from "./answers.js";
import { Evidence } from "./evidence.js";
import { checkHealth, health, isTooLarge, pictureFrom, upload } from "./server.js";

const NO_MODEL = 404, TOO_SLOW = 408, BUSY = 429;
const note = (text) => element("p", { className: "note" }, text);

export class Card {
  state = "waiting";  // then "answered" or "failed"
  mayRetry = false;
  #picture = element("img", { alt: "" });
  #rows = element("div");
  #controls = element("div");
  #file; #askAgain; #photo; #model; #evidence;
  #serversModel;  // the one that the controls were drawn for

  // `askAgain` takes a test, and puts each card that passes it back in the queue.
  constructor(file, name, askAgain) {
    [this.#file, this.#askAgain] = [file, askAgain];
    const body = element("div", {}, this.#rows, this.#controls);
    this.node = element("article", { className: "panel" }, this.#picture, element("p", { className: "note name", title: name }, name), body);
  }

  get isOutdated() {
    return this.state === "answered" && this.#model !== health.model;
  }

  // An answer stays until there is another.
  wait() {
    Object.assign(this, { state: "waiting", mayRetry: false });
    this.#controls.replaceChildren(note("Waiting…"));
  }

  async classify() {
    if (!isTooLarge(this.#file)) this.#picture.src = this.#photo ??= URL.createObjectURL(this.#file);
    try {
      const { model, predictions: [answer] } = await (await upload("/predict?top=5", this.#file)).json();
      if (model !== health.model) await checkHealth();
      this.#showAnswer(answer, model);
    } catch (error) {
      this.#showFailure(error);
    }
    await this.#picture.decode().catch(() => this.#convertPicture());
  }

  // A map from another model would not be the evidence for this answer.
  checkModel() {
    if (this.state === "answered" && this.#serversModel !== health.model) this.#showControls();
  }

  #showAnswer(answer, model) {
    const stranger = answer.unfamiliar ? [element("p", { className: "unfamiliar" }, "Unlike anything it was trained on")] : [];
    this.#rows.replaceChildren(...stranger, ...answerRows(answer, model === health.model ? health : {}));
    this.#evidence?.discard();
    this.#evidence = new Evidence(this.#file, answer, model, (map) => (this.#picture.src = map ?? this.#photo));
    [this.state, this.#model] = ["answered", model];
    this.#showControls();
  }

  #showFailure(error) {
    const problem = element("p", { className: "problem" }, error.message);
    if (this.#model) {
      this.state = "answered";
      this.#showControls();
      return this.#controls.append(problem);
    }
    this.state = "failed";
    this.mayRetry = error instanceof ServerGone || [NO_MODEL, TOO_SLOW, BUSY].includes(error.status) || error.status >= 500;
    const retry = element("button", { onclick: () => this.#askAgain((card) => card.mayRetry) }, "Try again");
    this.#controls.replaceChildren(problem, this.mayRetry ? retry : "");
  }

  #showControls() {
    this.#serversModel = health.model;
    if (!this.isOutdated) return this.#controls.replaceChildren(this.#evidence.node);
    this.#evidence.hide();
    const again = element("button", { onclick: () => this.#askAgain((card) => card.isOutdated) }, "Ask the new model");
    this.#controls.replaceChildren(health.model ? again : "", note("This answer is from a model that the server no longer has."));
  }

  // Most browsers cannot draw HEIC or TIFF.
  async #convertPicture() {
    const converted = this.state === "answered" && await pictureFrom("/picture", this.#file).catch(() => null);
    if (this.#picture.src === this.#photo) {  // and not a map, which may have come meanwhile
      if (converted) this.#picture.src = converted;
      else this.#picture.removeAttribute("src");
    }
    this.#photo = converted || this.#photo;
  }
}
