// Which model the server has, and whether it still answers. It may be started again with another.
import { pauseUntilFocus, request, ServerGone } from "../common.js";

const SLOW_MILLISECONDS = 3000, STALLED_MILLISECONDS = 15000;
export let health = null;
let uploads = new AbortController(), tell = null;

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

// The file is read first, since a browser reports a file that has gone as a network failure.
export async function upload(path, file) {
  const content = await file.arrayBuffer().catch(() => Promise.reject(new Error("The file has been moved, changed or deleted. Choose it again.")));
  const body = new FormData();
  body.append("file", new Blob([content]), file.name);
  return request(path, { method: "POST", body, signal: uploads.signal });
}
