// Users' text reaches a page only as text nodes, so it stays text.

export const find = (selector) => document.querySelector(selector);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

export const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
// A mark after each Arabic or Hebrew name keeps the figure that follows it in its place.
export const inReadingOrder = (text) => text.replace(/[\u0590-\u08ff\ufb1d-\ufefc](?![\u0590-\u08ff\ufb1d-\ufefc]| [\u0590-\u08ff\ufb1d-\ufefc])/g, "$&\u200e");
export const pause = (seconds) => new Promise((resume) => setTimeout(resume, 1000 * seconds));

// The pause between looks at the server. It ends early when a person comes back to the window.
export function pauseUntilFocus(seconds) {
  return new Promise((resume) => {
    const end = () => (clearTimeout(timer), removeEventListener("focus", end), resume());
    const timer = setTimeout(end, 1000 * seconds);
    addEventListener("focus", end);
  });
}

export class ServerGone extends Error {
  message = "The server is not answering. Is firstsight still running?";
}

// The response if all went well, and else an error whose message names the cause.
export async function request(path, options = {}) {
  const response = await fetch(path, options).catch(() => Promise.reject(new ServerGone()));
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({ detail: `The server failed (${response.status}).` }));
  throw Object.assign(new Error(refusal.predictions?.[0].error ?? refusal.detail), { status: response.status });
}

export async function postJson(path, body = {}, options = {}) {
  const headers = { "Content-Type": "application/json" };
  return (await request(path, { method: "POST", headers, body: JSON.stringify(body), ...options })).json();
}
