// The controls and the pages. Only one page of cards exists at a time, which keeps the list quick.

const PAGE_SIZE = 25;
const byId = (id) => document.getElementById(id);
const pagers = document.querySelectorAll(".pager");
const counted = (count) => count.toLocaleString("en");

const controls = [...byId("controls").querySelectorAll("input, select")];
const defaultOf = (control) => control.options?.[0].value ?? "";

let query = {};
let found = [];
let page = 1;

function runQuery(wantedPage) {
  // Only a difference has gains and losses, and only in a score that can be better.
  const canGain = byId("measure").value.includes("-") && signOf(columns.get(byId("column").value));
  for (const option of [...byId("order").options].slice(2)) {
    option.disabled = !canGain;
    if (option.disabled && option.selected) byId("order").selectedIndex = 0;
  }
  query = Object.fromEntries(controls.map((control) => [control.id, control.value]));
  byId("measure").disabled = byId("order").disabled = !query.column;
  byId("by").disabled = !(query.kind || query.type);
  found = findSamples(query);
  showPage(wantedPage);
}

function statusText(start, count) {
  const verb = { gains: "gains on", losses: "loses to" }[query.order];
  const system = data.systems[parseInt(query.measure)].key;
  const where = verb ? ` where ${system} ${verb} ${data.systems[0].key}` : "";
  if (!count) return `No sample matches${where}.`;
  return `${counted(start + 1)}–${counted(start + count)} of ${counted(found.length)}${where}`;
}

function showPage(wanted) {
  const pages = Math.max(1, Math.ceil(found.length / PAGE_SIZE));
  page = Math.min(Math.max(1, Math.trunc(wanted) || page), pages);
  const start = (page - 1) * PAGE_SIZE;
  const shown = found.slice(start, start + PAGE_SIZE);
  byId("list").replaceChildren(...shown.map((sample) => sampleCard(sample, query)));
  byId("status").textContent = statusText(start, shown.length);
  for (const pager of pagers) {
    const [previous, next] = pager.querySelectorAll("button");
    pager.hidden = pages === 1;
    pager.querySelector(".pages").textContent = counted(pages);
    Object.assign(pager.querySelector("input"), { value: page, max: pages });
    // Not `disabled`, which would take the keyboard's focus away.
    previous.ariaDisabled = page === 1;
    next.ariaDisabled = page === pages;
  }
  byId("clear").ariaDisabled = !settings();
  updateLinks();
}

// The address holds a section and then the settings, as in "#samples&search=oslo&page=2". Each
// view is a step in the browser's history, so Back returns to the one before.

function settings(changes = {}) {
  const values = { ...query, page, ...changes };
  const changed = controls.filter((control) => values[control.id] !== defaultOf(control));
  const pairs = changed.map(({ id }) => [id, values[id]]);
  const text = String(new URLSearchParams(values.page > 1 ? [...pairs, ["page", values.page]] : pairs));
  return text && `&${text}`;
}

/** Every link keeps the filters. A shortcut also keeps the score, if it has gains and losses. */
function updateLinks() {
  for (const link of document.querySelectorAll("header nav a")) {
    link.hash = link.hash.split("&")[0] + settings();
  }
  const column = [query.column, "cider", ...columns.keys()].find((key) => signOf(columns.get(key)));
  for (const link of document.querySelectorAll("#shortcuts a")) {
    link.hash = `samples${settings({ ...link.dataset, column, page: 1 })}`;
  }
}

let isTyping = false;

/** All the letters of one search make one step. */
function remember(address, typing = false) {
  if (address === location.hash) return;
  if (typing && isTyping) history.replaceState("seen", "", address);
  else history.pushState("seen", "", address);
  isTyping = typing;
}

/** Shows the view of an address, and gives its section. */
function showAddress(address) {
  const given = new URLSearchParams(address.slice(1));
  for (const control of controls) {
    control.value = given.get(control.id) ?? defaultOf(control);
    if (control.selectedIndex < 0) control.selectedIndex = 0; // It was another report's address.
  }
  isTyping = false;
  runQuery(Number(given.get("page")) || 1);
  return byId([...given.keys()][0]);
}

function moveTo(top, focused = top.querySelector("h2")) {
  top.scrollIntoView();
  focused?.focus({ preventScroll: true });
}

function arrive() {
  const section = showAddress(location.hash);
  // In a view that was seen before, the browser itself returns to the place.
  if (section && !history.state) moveTo(section);
  history.replaceState("seen", "");
}

for (const link of document.querySelectorAll("header nav a, #shortcuts a")) {
  link.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return; // It opens elsewhere.
    event.preventDefault();
    const address = link.hash;
    remember(address);
    const section = showAddress(address);
    if (link.dataset.order) moveTo(byId("shortcuts"), byId("status"));
    else moveTo(section);
  });
}

function turnPage(wanted, pager) {
  const before = page;
  showPage(wanted);
  if (page === before) return;
  remember(`#samples${settings()}`);
  if (pager !== pagers[0]) moveTo(byId("list-head"), byId("status"));
}

for (const pager of pagers) {
  const number = pager.querySelector("input");
  number.addEventListener("change", () => turnPage(number.valueAsNumber, pager));
  for (const button of pager.querySelectorAll("button")) {
    button.addEventListener("click", () => turnPage(page + Number(button.dataset.step), pager));
  }
}
byId("controls").addEventListener("input", ({ target }) => {
  runQuery(1);
  remember(`#samples${settings()}`, target.id === "search" && target.value !== "");
});
byId("search").addEventListener("change", () => (isTyping = false));
byId("clear").addEventListener("click", () => {
  if (!settings()) return;
  remember("#samples");
  showAddress("#samples");
});
addEventListener("popstate", arrive);

if (byId("legend")) byId("legend").open = matchMedia("(min-width: 44rem)").matches;
arrive();
