// How a photo and a class look.
import { counted, element, percent } from "../common.js";
import { classNames, photoUrl } from "./server.js";

// Steps of the golden angle keep neighbouring classes' colours far apart.
export function coloured(node, name) {
  node.style.setProperty("--hue", (212 + 137.5 * classNames().indexOf(name)) % 360);
  return node;
}

export function swatch(name) {
  const place = classNames().indexOf(name);
  return coloured(element("kbd", { className: "swatch" }, place >= 0 && place < 10 ? String((place + 1) % 10) : ""), name);
}

export function inWords({ name, label, guess, confidence }) {
  return [name, label && `labelled ${label}`, guess && `looks like ${guess} (${percent(confidence)})`].filter(Boolean).join(", ");
}

export function newTile(photo) {
  const tile = element("div", { className: "tile", id: `photo-${photo.id}`, role: "option" });
  tile.dataset.id = photo.id;
  const picture = element("img", { src: photoUrl(photo.id), alt: photo.name, draggable: false });
  picture.onerror = () => picture.after(element("p", { className: "missing" }, `Cannot show ${photo.name}`));
  tile.append(picture, element("span", { className: "caption" }));
  if (photo.near_copies) {
    tile.append(element("span", { className: "copies", title: counted(photo.near_copies, "more near-identical photo") }, `+${photo.near_copies}`));
  }
  return tile;
}

// `heading` is the class that the tile's group already names.
export function paintTile(tile, photo, heading) {
  const caption = tile.querySelector(".caption");
  const showsLabel = photo.label && (photo.isDone || photo.label !== heading);
  const showsGuess = photo.guess && photo.guess !== heading;
  caption.textContent = showsLabel ? `✓ ${photo.label}` : photo.isSkipped ? "skipped" : showsGuess ? `${photo.guess}?` : "";
  caption.hidden = !caption.textContent;
  coloured(caption, photo.label).classList.toggle("given", Boolean(showsLabel));
  tile.classList.toggle("saving", Boolean(photo.isSaving));
  tile.title = tile.ariaLabel = inWords(photo);
}
