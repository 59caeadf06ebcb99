// A cell of the matrix opens its pair's photos, and printing opens everything.
addEventListener("click", ({ target }) => {
  const pair = target.hash && document.querySelector(target.hash);
  if (pair) pair.open = true;
});
let closed = [];
addEventListener("beforeprint", () => {
  closed = [...document.querySelectorAll("details:not([open])")];
  for (const details of closed) details.open = true;
});
addEventListener("afterprint", () => closed.forEach((details) => (details.open = false)));
