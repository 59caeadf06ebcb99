// The view that is on the screen. The address names it, so that a reload comes back to it.
import { element, find } from "../common.js";
import { area } from "./grid.js";
import { askAbout, isLastInTurn, refreshStatus, status } from "./server.js";
import { views } from "./views.js";

export let view = null;

export const photosOf = ({ grid }) => [...grid.photos.values()];
export const isOpen = (photo) => !photo.isDone && !photo.isSaving;
export const isUntouched = () => !view.grid.isTouched && photosOf(view).every(isOpen);
export const isLoading = () => area.ariaBusy === "true";

export async function update() {
  await refreshStatus();
  document.dispatchEvent(new Event("status"));
}

// As in #review, #search=bottle or #next&tag=beach.
export function addressed() {
  const parts = new URLSearchParams(location.hash.slice(1)), [name, detail] = [...parts][0] ?? [];
  return { name: Object.hasOwn(views, name) ? name : "next", detail, tag: parts.get("tag") ?? "" };
}

function address({ opened, detail, tag }) {
  const text = typeof detail === "string" && detail ? `=${encodeURIComponent(detail)}` : "";
  return `#${opened}${text}${tag ? `&tag=${encodeURIComponent(tag)}` : ""}`;
}

export async function present(next) {
  view = next;
  askAbout(view.tag);
  if (view.tag !== status.tag) await update();
  history.replaceState(history.state, "", address(view));
  const [title = "", advice = ""] = view.hint;
  find("#hint").replaceChildren(element("b", {}, title), advice);
  for (const tab of document.querySelectorAll("nav button")) tab.ariaCurrent = tab.dataset.view === view.name;
  Object.assign(find("#filter"), { hidden: view.name !== "all", value: view.name === "all" ? view.detail ?? "" : "" });
  area.classList.toggle("asking", Boolean(view.isQuestion));
  await view.grid.show();
}

export async function load(opened, detail) {
  area.ariaBusy = true;
  try {
    const { tag } = status, again = () => load(opened, Array.isArray(detail) ? undefined : detail);
    await present({ ...await views[opened](detail), opened, detail, tag, again });
  } finally {
    area.ariaBusy = false;
  }
}

// After a change: the next screenful if this one is finished.
export async function carryOn() {
  if (!isLastInTurn()) return;
  await update();
  if (view.name === "all") await view.grid.reload();
  else if (view.grid.ids.length && photosOf(view).every((photo) => photo.isDone)) await (view.name === "next" ? load("next") : view.again());
  else view.grid.paint();
}
