// Problems, across the top of the page. Each kind has one line, which stays until it is dealt with.
import { element, find } from "../common.js";

const lines = new Map();

export function clearAlert(kind) {
  lines.get(kind)?.remove();
  lines.delete(kind);
}

// `actions` maps a button's text to what it does.
export function showAlert(kind, text, actions = {}) {
  if (lines.get(kind)?.firstChild.textContent === text) return;
  clearAlert(kind);
  const buttons = Object.entries(actions).map(([name, act]) => element("button", { onclick: () => (clearAlert(kind), act?.()) }, name));
  lines.set(kind, element("p", {}, text, ...buttons));
  find("#alerts").append(lines.get(kind));
}
