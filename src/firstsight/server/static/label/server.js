// The server's state, and requests to it.
import { postJson, request } from "../common.js";
import { clearAlert, showAlert } from "./alerts.js";

const PATIENCE_MILLISECONDS = 2500;
export const YES = "1", NO = "0";
export let status = null, prefixes = null;
let askedTag = "", isReloading = false;

export const photoUrl = (id, isLarge) => `${prefixes.showing}/photo/${id}${isLarge ? "?large=true" : ""}`;
export const mapUrl = (id, isLarge) => `${prefixes.showing}/map/${id}${isLarge ? "?large=true" : ""}`;
export const classNames = () => status.classes.map(({ name }) => name);
export const hasTags = () => status.target === "tags";
export const askAbout = (tag) => (askedTag = tag);

export async function refreshStatus() {
  const slow = setTimeout(() => showAlert("connection", "The server is slow to answer."), 2 * PATIENCE_MILLISECONDS);
  const tag = askedTag;
  try {
    const answer = await (await request(`/status?${new URLSearchParams({ tag })}`)).json();
    if (tag === askedTag || !status) status = answer;
    clearAlert("connection");
  } finally {
    clearTimeout(slow);
  }
  // Photos are shown by their numbers, which mean others once the server has listed other files.
  isReloading = (prefixes ??= status.prefixes).showing !== status.prefixes.showing || prefixes.changing !== status.prefixes.changing;
  if (isReloading) location.reload();
}

export function warnIfSlow(answer) {
  const slow = setTimeout(() => showAlert("slow", "Waiting for the server…"), PATIENCE_MILLISECONDS);
  return answer.finally(() => (clearTimeout(slow), clearAlert("slow")));
}

export const ask = (route, body) => warnIfSlow(postJson(`${prefixes.showing}/${route}`, { tag: status.tag, ...body }));

// Jobs run in the order of the keys that asked for them, however fast those come.
let queue = Promise.resolve(), waiting = 0;

export const isLastInTurn = () => waiting === 1;
export const isIdle = () => !waiting;

export function inTurn(job) {
  waiting++;
  queue = queue.then(job).catch((error) => showAlert("failure", error.message, { Dismiss: null })).finally(() => waiting--);
  return queue;
}

addEventListener("beforeunload", (event) => waiting && !isReloading && event.preventDefault());
