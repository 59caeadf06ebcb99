// How a photo and a class look.
import { counted, element, inReadingOrder, percent } from "../common.js";
import { classNames, hasTags, mapUrl, photoUrl, status, YES } from "./server.js";

// Steps of the golden angle keep neighbouring classes' colours far apart.
export function coloured(node, name) {
  node.style.setProperty("--hue", (255 + 137.5 * classNames().indexOf(name)) % 360);
  return node;
}

export function swatch(name) {
  const place = classNames().indexOf(name);
  return coloured(element("kbd", { className: "swatch" }, place >= 0 && place < 10 ? String((place + 1) % 10) : ""), name);
}

const tagsOf = ({ tags }) => Object.keys(tags).filter((tag) => tags[tag] === YES).join(", ");

function opinionOf({ guess, confidence, score }) {
  if (score !== undefined) return `score ${score.toFixed(2)}, where the threshold is ${status.alarms.threshold.toFixed(2)}`;
  if (!guess) return "";
  const guessed = hasTags() ? `${guess === YES ? "" : "not "}${status.tag}` : guess;
  return confidence === null ? `the run had it as ${guessed}` : `looks like ${guessed} (${percent(confidence)})`;
}

export function inWords(photo) {
  const { name, label, disputed } = photo;
  const given = hasTags() ? tagsOf(photo) : label;
  const parts = [given && `labelled ${given}`, disputed.length && `the table says ${disputed.join(" and ")}`, opinionOf(photo)];
  return inReadingOrder([name, ...parts].filter(Boolean).join(", "));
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

// A detector's photo, with its map and score beside it.
export function newMappedTile(photo) {
  const tile = newTile(photo);
  tile.classList.add("mapped");
  if (photo.score === undefined) return tile;
  tile.append(element("img", { className: "map", src: mapUrl(photo.id), alt: "", draggable: false }), element("span", { className: "score" }, photo.score.toFixed(2)));
  return tile;
}

// The caption's text, and the class whose colour it takes. `heading` is the one that its group names.
function captionOf(photo, heading) {
  const { label, guess, pending, disputed } = photo;
  if (pending) return [`${pending}…`];
  if (photo.isSkipped) return ["skipped"];
  if (hasTags()) return [tagsOf(photo)];
  if (label && (photo.isDone || label !== heading)) return [`✓ ${label}`, label];
  if (disputed.length) return [`${disputed.join(" or ")}?`];
  return [photo.isRejected ? "not saved" : guess && guess !== heading ? `${guess}?` : ""];
}

export function paintTile(tile, photo, heading) {
  const caption = tile.querySelector(".caption"), [text, given] = captionOf(photo, heading);
  Object.assign(caption, { textContent: text, hidden: !text });
  coloured(caption, given).classList.toggle("given", Boolean(given));
  tile.classList.toggle("saving", Boolean(photo.isSaving));
  tile.title = tile.ariaLabel = inWords(photo);
}
