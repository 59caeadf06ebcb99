// A screenful of photos, in a box for each class.
import { element } from "../common.js";
import { area, GAP, Grid, setTileSide, USUAL_SIDE } from "./grid.js";
import { status } from "./server.js";
import { coloured, newMappedTile, newTile, swatch } from "./tiles.js";

const LARGEST_SIDE = 204, SMALLEST_SIDE = 92;

export function screenfulSize() {
  const step = USUAL_SIDE + GAP, room = Math.floor((area.clientWidth - 46) / step) * Math.floor(area.clientHeight / step);
  return Math.max(6, Math.min(96, Math.round(0.9 * room)));
}

export class Screenful extends Grid {
  #seen = new Set();
  #preselected = new Set();
  #watcher = new IntersectionObserver((entries) => {
    for (const { target } of entries.filter(({ intersectionRatio }) => intersectionRatio > 0.5)) this.#seen.add(target);
  }, { root: area, threshold: 0.6 });

  // Each group has `photos`, and either a class as its `name` or else a `title`.
  constructor(groups, whenEmpty) {
    super();
    this.boxes = groups.filter(({ photos }) => photos.length).map((group) => this.#box(group));
    if (!this.boxes.length) this.boxes = [element("p", { className: "empty" }, whenEmpty)];
  }

  preselect(ids) {
    [this.#preselected, this.selected, this.selectedAtAnchor] = [new Set(ids), new Set(ids), ids];
  }

  get hasNewPicks() {
    return this.ids.some((id) => this.selected.has(id) !== this.#preselected.has(id) && !this.photos.get(id).isDone);
  }

  show() {
    area.onscroll = null;
    area.replaceChildren(...this.boxes);
    area.scrollTop = 0;
    // The pictures are as large as they can be with all of them in view.
    for (let side = LARGEST_SIDE; side >= SMALLEST_SIDE; side -= 8) {
      setTileSide(side);
      if (area.scrollHeight <= area.clientHeight) break;
    }
    this.paint();
  }

  #box({ name, title, photos }) {
    const ids = photos.map(({ id }) => id), row = element("div", { className: "tiles" });
    for (const photo of photos) {
      const tile = Object.assign((status.alarms ? newMappedTile : newTile)(photo), { heading: name });
      this.ids.push(photo.id);
      this.photos.set(photo.id, photo);
      this.tiles.set(photo.id, row.appendChild(tile));
      this.#watcher.observe(tile);
    }
    const heading = element("h3", { onclick: () => this.toggle(ids) }, name && swatch(name), title ?? name, element("small", {}, photos.length));
    return coloured(element("section", { className: name ? "group" : "group plain", role: "group", ariaLabel: title ?? name }, heading, row), name);
  }

  // A guess is confirmed only if its picture has been on the screen.
  firstUnseen(photos) {
    const isSeen = (tile) => this.#seen.has(tile) && tile.firstChild.complete;
    return photos.find(({ id }) => !isSeen(this.tiles.get(id)));
  }

  isDrawn({ id }) {
    return this.tiles.get(id).firstChild.naturalWidth > 0;
  }

  reveal(place, block = "nearest") {
    this.tiles.get(this.ids[place])?.scrollIntoView({ block });
  }

  // The nearest tile in the row above (-1) or below (1).
  neighbour(direction) {
    const boxes = this.ids.map((id) => this.tiles.get(id).getBoundingClientRect()), from = boxes[this.cursor];
    const distances = boxes.map(({ x, y }) => ((y - from.y) * direction > from.height / 2 ? 3 * Math.abs(y - from.y) + Math.abs(x - from.x) : Infinity));
    const least = Math.min(...distances);
    return least < Infinity ? distances.indexOf(least) : this.cursor;
  }

  async targets() {
    return this.targetIds.map((id) => this.photos.get(id));
  }
}
