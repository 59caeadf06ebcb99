// A cell of the matrix opens its pair's photos, and printing opens everything.
addEventListener("click", ({ target }) => {
  let details = target.hash && document.querySelector(target.hash);
  for (; details; details = details.parentElement.closest("details")) details.open = true;
});
let closed = [];
addEventListener("beforeprint", () => {
  closed = [...document.querySelectorAll("details:not([open])")];
  for (const details of closed) details.open = true;
});
addEventListener("afterprint", () => closed.forEach((details) => (details.open = false)));
