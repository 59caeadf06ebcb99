// The type-ahead, the class editor and the large view.
import { counted, element, find } from "../common.js";
import { classNames, hasTags, mapUrl, photoUrl, status } from "./server.js";
import { inWords } from "./tiles.js";

const MOST_MATCHES = 8;

// Classes that the text begins come first. The last choice is a new class of that very name.
function matches(text) {
  const typed = text.trim().toLowerCase(), rank = (name) => (name.toLowerCase() === typed ? -1 : name.toLowerCase().indexOf(typed));
  const known = classNames().filter((name) => name.toLowerCase().includes(typed)).sort((a, b) => rank(a) - rank(b)).slice(0, MOST_MATCHES);
  const isNew = typed && !known.some((name) => name.toLowerCase() === typed);
  return [...known.map((name) => [name, name]), ...isNew ? [[text.trim(), `New ${hasTags() ? "tag" : "class"} “${text.trim()}”`]] : []];
}

export function chooseClass(firstLetters, use) {
  const dialog = find("#chooser"), input = dialog.querySelector("input");
  let place = 0;
  const finish = (choice) => choice && (dialog.close(), use(choice[0]));
  const draw = () => {
    dialog.querySelector("ul").replaceChildren(...matches(input.value).map((choice, index) =>
      element("li", { id: `match-${index}`, role: "option", ariaSelected: index === place, onclick: () => finish(choice) }, choice[1])));
    input.setAttribute("aria-activedescendant", `match-${place}`);
  };
  input.oninput = () => ((place = 0), draw());
  input.onkeydown = (event) => {
    const choices = matches(input.value), step = { ArrowDown: 1, ArrowUp: choices.length - 1 }[event.key];
    if (event.isComposing || (!step && event.key !== "Enter")) return;
    event.preventDefault();
    event.stopPropagation();
    if (step) (place = (place + step) % choices.length), draw();
    else finish(choices[place]);
  };
  input.value = firstLetters;
  draw();
  dialog.showModal();
}

// `use` gets the new name, which is empty if the class is to go.
export function editClass(name, use) {
  const dialog = find("#editor"), input = dialog.querySelector("input");
  dialog.querySelector("h2").textContent = `Rename or merge “${name}”`;
  dialog.querySelector("datalist").replaceChildren(...classNames().filter((other) => other !== name).map((other) => new Option(other)));
  input.value = dialog.returnValue = "";
  dialog.onclose = () => ({ rename: () => use(input.value), remove: () => askToRemove(name, use) })[dialog.returnValue]?.();
  dialog.showModal();
}

function askToRemove(name, use) {
  const dialog = find("#removal"), count = status.classes.find((known) => known.name === name)?.count;
  if (!count && !hasTags()) return use("");
  dialog.querySelector("h2").textContent = `Remove “${name}”?`;
  dialog.querySelector("p").textContent = `It comes off ${counted(count, "photo")}${hasTags() ? ", and every answer of no goes too" : ""}. The photos stay.`;
  dialog.returnValue = "";
  dialog.onclose = () => dialog.returnValue && use("");
  dialog.showModal();
}

export const viewer = find("#viewer");
viewer.onclick = () => viewer.close();

export function showLarge(photo, isSelected) {
  if (!photo) return;
  viewer.querySelector("img").src = photoUrl(photo.id, true);
  Object.assign(viewer.querySelector(".map"), { hidden: !status.alarms }, status.alarms && { src: mapUrl(photo.id, true) });
  viewer.querySelector("p").textContent = inWords(photo) + (isSelected ? ", picked out" : "");
  if (!viewer.open) viewer.showModal();
}
