// Changes wait here, in order, until the server has them on its disk. They outlast a reload.
import { counted, postJson } from "../common.js";
import { clearAlert, showAlert } from "./alerts.js";
import { prefixes, warnIfSlow } from "./server.js";

const RETRY_MILLISECONDS = 2000, REFUSED = 422;
const waiting = new Set();
let obstacle = null, stopWaiting = null;

const storageKey = () => `changes${prefixes.changing}`;

function store() {
  try {
    sessionStorage.setItem(storageKey(), JSON.stringify([...waiting]));
  } catch {
    // With no room there they still wait, for as long as the page stays open.
  }
  if (!obstacle || !waiting.size) return clearAlert("unsaved");
  const count = [...waiting].reduce((sum, { body }) => sum + (body.labels?.length ?? 1), 0);
  const discard = () => (waiting.clear(), stopWaiting());
  showAlert("unsaved", `Not saved. ${obstacle} Waiting, in order: ${counted(count, "change")}.`, { "Try again": () => stopWaiting(), Discard: discard });
}

// Call it when the key is pressed, and `deliver` when the change's turn comes.
export function post(route, body) {
  const change = { route, body };
  waiting.add(change);
  store();
  return change;
}

// Tries until it is saved. It fails only if the server refuses the change itself, or a person discards it.
export async function deliver(change) {
  try {
    while (waiting.has(change)) {
      try {
        return await warnIfSlow(postJson(`${prefixes.changing}/${change.route}`, change.body));
      } catch (error) {
        if (error.status === REFUSED) throw error;
        obstacle = error.message;
        store();
        await new Promise((resume) => setTimeout((stopWaiting = resume), RETRY_MILLISECONDS));
      }
    }
    throw new Error("The changes that were waiting are discarded.");
  } finally {
    obstacle = null;
    waiting.delete(change);
    store();
  }
}

export const leftOver = () => JSON.parse(sessionStorage.getItem(storageKey()) ?? "[]").map(({ route, body }) => post(route, body));
