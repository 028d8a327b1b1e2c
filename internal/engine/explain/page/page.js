"use strict";
// The page is whole without this script, which shows one launch and one pass at a time. It treats all text as text.
const byId = (id) => document.getElementById(id);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

const tokens = new RegExp([
  String.raw`(?<comment>/\*[^]*?\*/|//.*)`,
  String.raw`(?<keyword>#[a-z]+|\b(?:for|if|else|while|return|continue|break|static|inline|const|restrict|typedef|extern|sizeof)\b)`,
  String.raw`(?<type>\b(?:void|float|double|long|int|char|unsigned|\w+_t)\b)`,
  String.raw`(?<number>\b\d[\w.]*)`,
].join("|"), "g");

function highlight(pre) {
  if (pre.firstElementChild) return;
  const text = pre.textContent, parts = document.createDocumentFragment();
  let done = 0;
  for (const match of text.matchAll(tokens)) {
    const kind = Object.keys(match.groups).find((name) => match.groups[name]);
    parts.append(text.slice(done, match.index), element("span", kind, match[0]));
    done = match.index + match[0].length;
  }
  pre.replaceChildren(parts, text.slice(done));
}

function pick(section, ...chosen) {
  all(".picked", byId(section)).forEach((old) => old.classList.remove("picked"));
  chosen.forEach((one) => one.classList.add("picked"));
}

function showLaunch(number) {
  const about = byId("about-" + number), row = byId("row-" + number);
  if (!about) return;
  const source = byId("source-" + about.dataset.kernel), list = row.closest(".scroll");
  all("pre", source).forEach(highlight);
  pick("kernels", about, row, source);
  byId("detail").scrollTop = 0;
  if (row.offsetTop < list.scrollTop + row.offsetHeight || row.offsetTop + row.offsetHeight > list.scrollTop + list.clientHeight) {
    list.scrollTop = row.offsetTop - list.clientHeight / 2;
  }
}

function follow(hash) {
  const [, number] = /^#launch-(\d+)$/.exec(hash) ?? [];
  if (!number) return;
  showLaunch(number);
  byId("kernels").scrollIntoView();
}

function arrange() {
  const wanted = byId("filter").value.toLowerCase(), slowest = byId("slowest").checked;
  const rows = all("#launches tr").sort((a, b) => (slowest && b.dataset.time - a.dataset.time) || a.dataset.number - b.dataset.number);
  for (const row of rows) {
    row.hidden = ![1, 2, 3].map((n) => row.cells[n].textContent).join(" ").toLowerCase().includes(wanted);
    byId("launches").append(row);
  }
}

// A pass that changed nothing has no text of its own.
const linesOf = (pass) => byId("ir-" + pass)?.textContent.trimEnd().split("\n") ?? linesOf(pass - 1);

// Tensors of one name are numbered afresh in each listing, so the numbers do not count as a change.
const essence = (line) => line.replace(/#\d+/g, "");

// compare walks both listings. Where they differ, it drops the earlier line unless the later one is surplus.
function compare(before, after) {
  const tally = (lines) => lines.reduce((counts, line) => counts.set(line, (counts.get(line) ?? 0) + 1), new Map());
  const old = before.map(essence), now = after.map(essence), oldLeft = tally(old), nowLeft = tally(now), rows = [];
  const take = (counts, line) => counts.set(line, counts.get(line) - 1);
  for (let i = 0, j = 0; i < old.length || j < now.length;) {
    if (old[i] === now[j]) {
      take(oldLeft, old[i++]);
      take(nowLeft, now[j]);
      rows.push(["", "  " + after[j++]]);
    } else if (j === now.length || (i < old.length && (oldLeft.get(old[i]) > (nowLeft.get(old[i]) ?? 0) || oldLeft.get(now[j]) >= nowLeft.get(now[j])))) {
      take(oldLeft, old[i]);
      rows.push(["removed", "- " + before[i++]]);
    } else {
      take(nowLeft, now[j]);
      rows.push(["added", "+ " + after[j++]]);
    }
  }
  return rows;
}

function showPass(button) {
  const pass = Number(button.dataset.pass), lines = document.createDocumentFragment();
  for (const [kind, line] of compare(linesOf(Math.max(0, pass - 1)), linesOf(pass))) lines.append(element("div", kind, line));
  byId("changes").replaceChildren(lines);
  pick("passes", button);
}

document.body.classList.add("scripted");
document.addEventListener("click", ({ target }) => {
  const row = target.closest("#launches tr"), pass = target.closest("[data-pass]"), link = target.closest("a");
  if (row) showLaunch(row.dataset.number);
  else if (pass) showPass(pass);
  else if (target.matches("#changes div")) target.classList.toggle("open", !target.matches(".open") || !getSelection().isCollapsed);
  else if (link) follow(link.getAttribute("href"));
});
addEventListener("hashchange", () => follow(location.hash));
byId("filter").addEventListener("input", arrange);
byId("slowest").addEventListener("change", arrange);
showLaunch(all("#launches tr").reduce((a, b) => (b.dataset.time - a.dataset.time > 0 ? b : a)).dataset.number);
showPass(all("[data-pass]")[0]);
follow(location.hash);
