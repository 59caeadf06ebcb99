// The contents list the sections that this report has.
const link = (heading) => Object.assign(document.createElement("a"), { href: `#${heading.parentElement.id}`, textContent: heading.textContent });
document.querySelector("#contents").append(...[...document.querySelectorAll("section > h2")].map(link));

// A link opens what it points into, and a photo opens larger.
const viewer = document.body.appendChild(document.createElement("dialog"));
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
