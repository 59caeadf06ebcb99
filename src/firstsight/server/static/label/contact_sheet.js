// Any number of photos in one scrolling grid. Only those near the screen exist in the page.
import { element } from "../common.js";
import { area, GAP, Grid, setTileSide, USUAL_SIDE } from "./grid.js";
import { ask } from "./server.js";
import { newTile } from "./tiles.js";

const SPARE_ROWS = 3, IDS_IN_REQUEST = 5000;

export class ContactSheet extends Grid {
  #sheet = element("div", { className: "sheet" });
  #isFilling = false;

  constructor(ids) {
    super();
    this.ids = ids;
  }

  show() {
    const scrolled = this.#sheet.isConnected ? area.scrollTop : 0;
    area.replaceChildren(this.#sheet);
    const width = this.#sheet.clientWidth - 12;  // a scroll bar may be about to appear
    this.columns = Math.max(1, Math.floor(width / (USUAL_SIDE + GAP)));
    this.step = Math.floor(width / this.columns);
    setTileSide(this.step - GAP);
    this.#sheet.style.height = `${Math.ceil(this.ids.length / this.columns) * this.step}px`;
    area.scrollTop = scrolled;
    area.onscroll = () => this.#fill();
    this.#sheet.replaceChildren();
    this.tiles.clear();
    return this.#fill();
  }

  // Labels or guesses have changed on the server.
  async reload() {
    await this.#describe([...this.tiles.keys()], new Map());
    this.paint();
  }

  #placesInView() {
    const row = (offset) => Math.floor(offset / this.step);
    const first = Math.max(0, row(area.scrollTop) - SPARE_ROWS) * this.columns;
    const end = Math.min(this.ids.length, (row(area.scrollTop + area.clientHeight) + SPARE_ROWS) * this.columns);
    return Array.from({ length: Math.max(0, end - first) }, (_, index) => first + index);
  }

  async #describe(ids, known = this.photos) {
    const missing = ids.filter((id) => !known.has(id)), found = [];
    for (let start = 0; start < missing.length; start += IDS_IN_REQUEST) {
      found.push(...await ask("describe", { ids: missing.slice(start, start + IDS_IN_REQUEST) }));
    }
    for (const photo of found) known.set(photo.id, photo);
    if (known !== this.photos) this.photos = new Map([...[...this.photos].filter(([id]) => this.tiles.has(id)), ...known]);
  }

  // One request at a time, so that a long drag asks only for the places where it lingers.
  async #fill() {
    if (this.#isFilling) return;
    this.#isFilling = true;
    try {
      const wanted = () => this.#placesInView().map((place) => this.ids[place]);
      while (this.#sheet.isConnected && wanted().some((id) => !this.photos.has(id))) await this.#describe(wanted());
      if (this.#sheet.isConnected) this.#layOut(this.#placesInView());
    } catch {
      // The line at the top of the page already says that the server is gone.
    } finally {
      this.#isFilling = false;
    }
  }

  #layOut(places) {
    const old = this.tiles;
    this.tiles = new Map(places.map((place) => {
      const id = this.ids[place], tile = old.get(id) ?? this.#sheet.appendChild(newTile(this.photos.get(id)));
      tile.style.left = `${(place % this.columns) * this.step}px`;
      tile.style.top = `${Math.floor(place / this.columns) * this.step}px`;
      return [id, tile];
    }));
    for (const [id, tile] of old) if (!this.tiles.has(id)) tile.remove();
    this.paint();
  }

  reveal(place) {
    const top = Math.floor(place / this.columns) * this.step;
    area.scrollTop = Math.max(top + this.step + GAP - area.clientHeight, Math.min(area.scrollTop, top));
  }

  neighbour(direction) {
    return this.cursor + direction * this.columns;
  }

  async targets() {
    const ids = this.targetIds;
    await this.#describe(ids);
    return ids.map((id) => this.photos.get(id));
  }
}
