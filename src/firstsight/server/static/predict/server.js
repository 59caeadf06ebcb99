// Which model the server has, and whether it still answers. It may be started again with another.
import { pauseUntilFocus, request, ServerGone } from "../common.js";

const SLOW_MILLISECONDS = 3000, STALLED_MILLISECONDS = 15000;
export let health = null;
let uploads = new AbortController(), lastUpload = Promise.resolve(), tell = null;

// The server answers this however busy it is. If it does not, the uploads in hand are given up.
export async function checkHealth() {
  const slow = setTimeout(() => tell(new Error("The server is slow to answer.")), SLOW_MILLISECONDS);
  const stalled = setTimeout(() => (uploads.abort(), tell(new ServerGone())), STALLED_MILLISECONDS);
  try {
    health = await (await request("/health")).json();
    if (uploads.signal.aborted) uploads = new AbortController();
    tell();
  } catch (error) {
    tell(error);
    throw error;
  } finally {
    clearTimeout(slow);
    clearTimeout(stalled);
  }
}

export async function watchServer(onNews) {
  tell = onNews;
  for (;;) {
    await checkHealth().catch(() => {});  // it has been told
    await pauseUntilFocus(2);
  }
}

const megabytes = (bytes) => `${Math.round(bytes / 1e6).toLocaleString("en")} MB`;
export const isTooLarge = (file) => file.size > health?.largest_file;

// The file is read first, since a browser reports a file that has gone as a network failure.
async function send(path, file) {
  if (!health) await checkHealth();
  if (isTooLarge(file)) throw new Error(`This file has ${megabytes(file.size)}, and the server takes up to ${megabytes(health.largest_file)}. Use firstsight predict for it.`);
  const content = await file.arrayBuffer().catch(() => Promise.reject(new Error("The file has been moved, changed or deleted. Choose it again.")));
  const body = new FormData();
  body.append("file", new Blob([content]), file.name);
  return request(path, { method: "POST", body, signal: uploads.signal });
}

// One at a time. A browser has only a few connections, and the health check must find one free.
export function upload(path, file) {
  const answer = lastUpload.then(() => send(path, file));
  lastUpload = answer.catch(() => {});
  return answer;
}

export const pictureFrom = async (path, file) => URL.createObjectURL(await (await upload(path, file)).blob());
