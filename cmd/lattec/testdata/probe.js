// Uses the page of lattec explain as a reader would, and leaves what it saw in an attribute.
const errors = [];
addEventListener("error", (event) => errors.push(event.message));
addEventListener("load", () => {
  const find = (selector) => [...document.querySelectorAll(selector)];
  const shown = (selector) => find(selector).filter((one) => one.getClientRects().length > 0);
  const texts = (list) => list.map((one) => one.textContent.trim());
  const middle = (one) => one.getBoundingClientRect().top + one.getBoundingClientRect().height / 2;
  const rows = find("#graph tbody tr"), filter = find("#filter")[0];

  rows[4].querySelector(".chip").click();
  const picked = texts(shown("article h3")).join();
  filter.value = "SECOND";
  filter.dispatchEvent(new Event("input"));
  find("[data-pass]").find((pass) => pass.textContent.startsWith("inline")).click();

  document.body.dataset.probe = JSON.stringify({
    errors, picked, title: document.title,
    layers: texts(find("#graph .name")), idle: texts(find("#graph .idle .name")), fused: texts(find("#graph .fused .name")),
    edges: find("#graph path").length,
    misaligned: find("#graph circle").filter((dot, i) => Math.abs(middle(dot) - middle(rows[i])) > 1).length,
    overflows: document.documentElement.scrollWidth > innerWidth,
    sources: shown(".source").length, highlighted: shown(".source .keyword").length > 0,
    filtered: shown("#launches tr").filter((row) => !row.textContent.includes("setup")).map((row) => row.dataset.number),
    points: shown("#roofline circle").length, blocks: shown("#memory .plot rect").length,
    changed: shown("#changes .removed").length > 0,
  });
});
