// Problems, across the top of the page. Each kind has one line, which stays until it is dealt with.
import { element, find } from "../common.js";

const lines = new Map();

export function clearAlert(kind) {
  lines.get(kind)?.remove();
  lines.delete(kind);
}

// `actions` maps a button's text to what it does.
export function showAlert(kind, text, actions = {}) {
  if (lines.get(kind)?.firstChild.textContent !== text) {
    clearAlert(kind);
    lines.set(kind, element("p", {}, text, ...Object.keys(actions).map((name) => element("button", {}, name))));
    find("#alerts").append(lines.get(kind));
  }
  // The same words may now be about something else.
  for (const button of lines.get(kind).children) button.onclick = () => (clearAlert(kind), actions[button.textContent]?.());
}
