// The files in what was dropped. Inside a folder, only those that the server says it can read.
import { checkHealth, health } from "./server.js";

const promised = (call) => new Promise((resolve, reject) => call(resolve, reject));

async function search(folder, found) {
  const reader = folder.createReader(), entries = [], read = () => promised(reader.readEntries.bind(reader));
  for (let some = await read(); some.length; some = await read()) entries.push(...some);
  entries.sort((a, b) => a.name.localeCompare(b.name, undefined, { numeric: true }));
  for (const entry of entries.filter(({ name }) => !name.startsWith("."))) {
    const name = entry.fullPath.slice(1), suffix = name.slice(name.lastIndexOf(".")).toLowerCase();
    try {
      if (entry.isDirectory) await search(entry, found);
      else if (!health || health.suffixes.includes(suffix)) found.photos.push({ file: await promised(entry.file.bind(entry)), name });
      else if (health.unsupported.includes(suffix)) found.skipped.push(name);
    } catch {
      found.skipped.push(name);
    }
  }
}

export async function filesIn({ items }) {
  // The items are good only until the first wait.
  const dropped = [...items].filter(({ kind }) => kind === "file").map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  const found = { photos: [], skipped: [] };
  if (!health) await checkHealth().catch(() => {});  // then each card will say so
  for (const [entry, file] of dropped) {
    if (entry?.isDirectory) await search(entry, found);
    else found.photos.push({ file, name: file.name });
  }
  return found;
}
