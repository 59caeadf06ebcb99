// The heat maps of one answer: the button, the menu of tags and the legend.
import { element } from "../common.js";
import { mapLegend, rankedTags } from "./answers.js";
import { checkHealth, pictureFrom } from "./server.js";

export class Evidence {
  #button = element("button");
  #note = element("p");
  #maps = new Map();  // by tag
  #turn = 0;  // only the last thing that was asked for is shown
  #tags; #file; #answer; #model; #draw;

  // `draw` gets a map's address, or nothing to show the photo again.
  constructor(file, answer, model, draw) {
    [this.#file, this.#answer, this.#model, this.#draw] = [file, answer, model, draw];
    this.#tags = answer.labels && element("select", { ariaLabel: "Tag to show the evidence for" }, ...rankedTags(answer).map((tag) => new Option(tag, tag)));
    this.node = element("div", { className: "map" }, this.#button, this.#tags, this.#note);
    this.hide();
  }

  hide() {
    this.#turn++;
    this.#set(false, null, "");
  }

  discard() {
    this.hide();
    for (const url of this.#maps.values()) URL.revokeObjectURL(url);
  }

  #set(isOn, map, text, className = "note") {
    this.#draw(map);
    this.#button.textContent = isOn ? "Hide the evidence" : "Show where the evidence lies";
    this.#button.onclick = () => (isOn ? this.hide() : this.#show());
    Object.assign(this.#note, { textContent: text, className });
    if (this.#tags) this.#tags.onchange = isOn ? () => this.#show() : null;
  }

  async #show() {
    const turn = ++this.#turn, tag = this.#tags?.value;
    this.#set(true, null, "Waiting for the map…");
    try {
      const query = new URLSearchParams({ heatmap: true, of_model: this.#model, ...tag && { label: tag } });
      if (!this.#maps.has(tag)) this.#maps.set(tag, await pictureFrom(`/picture?${query}`, this.#file));
      if (turn === this.#turn) this.#set(true, this.#maps.get(tag), mapLegend(this.#answer, tag));
    } catch (error) {
      if (turn === this.#turn) this.#set(false, null, error.message, "note problem");
      if (error.status) checkHealth().catch(() => {});  // the model may have changed
    }
  }
}
