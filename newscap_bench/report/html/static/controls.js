// The controls and the pages. Only one page of cards exists at a time, which keeps the list quick.

const PAGE_SIZE = 25;
const byId = (id) => document.getElementById(id);
const pagers = document.querySelectorAll(".pager");
const counted = (count) => count.toLocaleString("en");

let found = [];
let page = 1;

function runQuery() {
  const column = byId("column").value;
  const [system, baseline] = byId("measure").value.split("-").map(Number);
  byId("measure").disabled = byId("direction").disabled = !column;
  found = findSamples({
    search: byId("search").value,
    subset: byId("subset").value,
    column,
    system,
    baseline,
    direction: Number(byId("direction").value),
  });
  showPage(1);
}

function showPage(wanted) {
  const pages = Math.max(1, Math.ceil(found.length / PAGE_SIZE));
  page = Math.min(Math.max(1, Math.trunc(wanted) || page), pages);
  const start = (page - 1) * PAGE_SIZE;
  const shown = found.slice(start, start + PAGE_SIZE);
  byId("list").replaceChildren(...shown.map((sample) => sampleCard(sample, byId("column").value)));
  byId("status").textContent = shown.length
    ? `${counted(start + 1)}–${counted(start + shown.length)} of ${counted(found.length)}`
    : "No sample matches.";
  for (const pager of pagers) {
    const [previous, next] = pager.querySelectorAll("button");
    pager.hidden = pages === 1;
    pager.querySelector(".pages").textContent = counted(pages);
    Object.assign(pager.querySelector("input"), { value: page, max: pages });
    // Not `disabled`, which would take the keyboard's focus away.
    previous.ariaDisabled = page === 1;
    next.ariaDisabled = page === pages;
  }
}

function turnPage(wanted, pager) {
  const before = page;
  showPage(wanted);
  if (page !== before && pager !== pagers[0]) {
    byId("list-head").scrollIntoView();
    byId("status").focus({ preventScroll: true });
  }
}

byId("controls").addEventListener("input", runQuery);
for (const pager of pagers) {
  const number = pager.querySelector("input");
  number.addEventListener("change", () => turnPage(number.valueAsNumber, pager));
  for (const button of pager.querySelectorAll("button")) {
    button.addEventListener("click", () => turnPage(page + Number(button.dataset.step), pager));
  }
}
runQuery();
