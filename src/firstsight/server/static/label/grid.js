// The cursor and the selection among some photos. Subclasses lay the photos out.
import { find } from "../common.js";
import { paintTile } from "./tiles.js";

export const area = find("#photos");
export const GAP = 6, USUAL_SIDE = 124;
export const setTileSide = (pixels) => area.style.setProperty("--tile", `${pixels}px`);

export class Grid {
  ids = [];
  photos = new Map();
  tiles = new Map();
  selected = new Set();
  cursor = 0;
  anchor = 0;
  isTouched = false;

  get current() {
    return this.photos.get(this.ids[this.cursor]);
  }

  // What a command applies to.
  get targetIds() {
    return this.selected.size ? [...this.selected] : this.ids.slice(this.cursor, this.cursor + 1);
  }

  moveTo(place, selectsRange = false) {
    this.isTouched = true;
    this.cursor = Math.max(0, Math.min(this.ids.length - 1, place));
    if (selectsRange) {
      const [first, last] = [this.anchor, this.cursor].sort((a, b) => a - b);
      this.selected = new Set([...this.selectedAtAnchor ?? [], ...this.ids.slice(first, last + 1)]);
    } else {
      this.anchor = this.cursor;
      this.selectedAtAnchor = [...this.selected];
    }
    this.reveal(this.cursor);
    this.paint();
  }

  toggle(ids) {
    this.isTouched = true;
    const areSelected = ids.every((id) => this.selected.has(id));
    for (const id of ids) this.selected[areSelected ? "delete" : "add"](id);
    this.selectedAtAnchor = [...this.selected];
    this.paint();
  }

  clearSelection() {
    this.toggle([...this.selected]);
  }

  click(id, selectsRange) {
    this.moveTo(this.ids.indexOf(id), selectsRange);
    if (!selectsRange) this.toggle([id]);
  }

  paint() {
    for (const [id, tile] of this.tiles) {
      paintTile(tile, this.photos.get(id), tile.heading);
      tile.ariaSelected = this.selected.has(id);
      tile.classList.toggle("cursor", id === this.ids[this.cursor]);
    }
    area.setAttribute("aria-activedescendant", this.current ? `photo-${this.current.id}` : "");
    area.dispatchEvent(new Event("paint"));
  }
}
