// The files in what was dropped. Inside a folder, those that `firstsight predict` would take.
import { checkHealth, health, upload } from "./server.js";

const promised = (call) => new Promise((resolve, reject) => call(resolve, reject));
const isClutter = ({ name }) => /^(\.|~\$)/.test(name) || health.clutter.includes(name.toLowerCase());

async function sortFile(entry, name, found) {
  const suffix = entry.name.match(/\.[^.]+$/)?.[0].toLowerCase();
  if (health.unsupported.includes(suffix)) return found.skipped.push(name);
  if (health.not_images.includes(suffix)) return;
  const file = await promised(entry.file.bind(entry));
  if (health.suffixes.includes(suffix) || await (await upload("/is-image", file)).json()) found.photos.push({ file, name });
}

async function search(folder, found) {
  const reader = folder.createReader(), entries = [], read = () => promised(reader.readEntries.bind(reader));
  for (let some = await read(); some.length; some = await read()) entries.push(...some);
  entries.sort((a, b) => a.name.localeCompare(b.name, undefined, { numeric: true }));
  for (const entry of entries.filter((entry) => !isClutter(entry))) {
    const name = entry.fullPath.slice(1);
    await (entry.isDirectory ? search(entry, found) : sortFile(entry, name, found)).catch(() => found.skipped.push(name));
  }
}

export async function filesIn({ items }) {
  // The items are good only until the first wait.
  const dropped = [...items].filter(({ kind }) => kind === "file").map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  const found = { photos: [], skipped: [] };
  if (!health) await checkHealth().catch(() => {});  // then each card will say so
  for (const [entry, file] of dropped) {
    if (entry?.isDirectory) await search(entry, found).catch(() => found.skipped.push(entry.name));
    else found.photos.push({ file, name: file.name });
  }
  return found;
}
