// The contents list the sections that this report has.
const link = (heading) => Object.assign(document.createElement("a"), { href: `#${heading.parentElement.id}`, textContent: heading.textContent });
document.querySelector("#contents").append(...[...document.querySelectorAll("section > h2")].map(link));

// A photo opens larger, by a click or by the keyboard.
const viewer = document.body.appendChild(document.createElement("dialog"));
for (const photo of document.querySelectorAll("figure img")) Object.assign(photo, { tabIndex: 0, role: "button" });
addEventListener("keydown", (event) => {
  if (!["Enter", " "].includes(event.key) || !(viewer.open || event.target.matches("figure img"))) return;
  event.preventDefault();
  event.target.click();
});

// A link opens what it points into.
addEventListener("click", ({ target }) => {
  if (viewer.open) return viewer.close();
  if (target.matches("figure img")) {
    viewer.replaceChildren(target.closest("figure").cloneNode(true));
    return viewer.showModal();
  }
  let details = target.hash && document.querySelector(target.hash)?.closest("details");
  for (; details; details = details.parentElement.closest("details")) details.open = true;
});

// Printing opens everything.
let closed = [];
addEventListener("beforeprint", () => {
  closed = [...document.querySelectorAll("details:not([open])")];
  for (const details of closed) details.open = true;
});
addEventListener("afterprint", () => closed.forEach((details) => (details.open = false)));
