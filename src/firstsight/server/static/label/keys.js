// Letters begin a class's name, so commands are on the other keys.
import { find } from "../common.js";
import { commands } from "./commands.js";
import { chooseClass, viewer } from "./dialogs.js";
import { area } from "./grid.js";
import { classNames } from "./server.js";
import { view } from "./viewing.js";

function actionFor({ key, shiftKey, ctrlKey, metaKey, altKey, repeat }) {
  const { grid } = view, move = (place) => () => grid.ids.length && grid.moveTo(place(), shiftKey);
  // AltGr, which types many letters, arrives as Ctrl and Alt.
  if ((ctrlKey && !altKey) || metaKey) return { z: commands.undo, a: () => grid.toggle(grid.ids) }[key.toLowerCase()];
  if (/^\d$/.test(key)) {
    const name = classNames()[(Number(key) + 9) % 10];
    return () => (name ? commands.assign(name) : chooseClass(key, commands.assign));
  }
  if (/^(\p{L}|#)$/u.test(key)) return () => chooseClass(key.replace("#", ""), commands.assign);
  return {
    ArrowLeft: move(() => grid.cursor - 1),
    ArrowRight: move(() => grid.cursor + 1),
    ArrowUp: move(() => grid.neighbour(-1)),
    ArrowDown: move(() => grid.neighbour(1)),
    Home: move(() => 0),
    End: move(() => Infinity),
    " ": () => grid.current && grid.toggle([grid.current.id]),
    Enter: () => repeat || (viewer.open ? viewer.close() : commands.confirm()),
    Escape: () => (viewer.open ? viewer.close() : grid.clearSelection()),
    Backspace: commands.skip,
    Delete: commands.skip,
    "=": commands.like,
    ".": commands.enlarge,
    "/": () => find("#search input").focus(),
    "?": commands.help,
  }[key];
}

export function onKey(event) {
  const { target, key } = event;
  if (!view || find("dialog[open]:not(#viewer)")) return;
  const isOnControl = target.matches("input, select, button, a");
  if (isOnControl && key === "Escape") return area.focus();
  if (target.matches("input:not([type=checkbox], [type=radio]), select") || (isOnControl && [" ", "Enter"].includes(key))) return;
  const action = actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
}
