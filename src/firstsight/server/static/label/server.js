// The server's state, and requests to it.
import { postJson, request } from "../common.js";
import { clearAlert, showAlert } from "./alerts.js";

const PATIENCE_MILLISECONDS = 2500;
export let status = null;
let prefix = null;

export const photoUrl = (id, isLarge) => `${prefix}/photo/${id}${isLarge ? "?large=true" : ""}`;
export const classNames = () => status.classes.map(({ name }) => name);

export async function refreshStatus() {
  const slow = setTimeout(() => showAlert("connection", "The server is slow to answer."), 2 * PATIENCE_MILLISECONDS);
  try {
    status = await (await request("/status")).json();
    clearAlert("connection");
  } finally {
    clearTimeout(slow);
  }
  // Photos go by their numbers, which mean others once the server has listed other files.
  if ((prefix ??= status.prefix) !== status.prefix) location.reload();
}

export async function ask(route, body) {
  const slow = setTimeout(() => showAlert("slow", "Waiting for the server…"), PATIENCE_MILLISECONDS);
  try {
    return await postJson(`${prefix}/${route}`, body);
  } finally {
    clearTimeout(slow);
    clearAlert("slow");
  }
}

// Jobs run in the order of the keys that asked for them, however fast those come.
let queue = Promise.resolve(), waiting = 0;

export const isLastInTurn = () => waiting === 1;

export function inTurn(job) {
  waiting++;
  queue = queue.then(job).catch((error) => showAlert("failure", error.message, { Dismiss: null })).finally(() => waiting--);
  return queue;
}

addEventListener("beforeunload", (event) => waiting && event.preventDefault());
