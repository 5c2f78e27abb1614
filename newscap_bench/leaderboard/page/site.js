"use strict";

// The page is complete without this script, which only adds the controls.

const collator = new Intl.Collator("en", { numeric: true });

function sortRows(table, heading) {
  const opposite = { ascending: "descending", descending: "ascending" };
  const order = opposite[heading.getAttribute("aria-sort")] ?? heading.dataset.first;
  const sign = order === "ascending" ? 1 : -1;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", order);

  const body = table.tBodies[0];
  const cell = (row) => row.cells[heading.cellIndex].dataset;
  // In either order, rows without the score come last, and upper bounds after them.
  const tier = (row) => (row.classList.contains("bound") ? 2 : cell(row).value === "" ? 1 : 0);
  const compare = (a, b) => ("text" in a ? collator.compare(a.text, b.text) : a.value - b.value);
  body.append(...[...body.rows].sort((a, b) => tier(a) - tier(b) || sign * compare(cell(a), cell(b))));
}

for (const heading of document.querySelectorAll("th[data-first]")) {
  const button = document.createElement("button");
  button.type = "button";
  button.append(...heading.childNodes);
  button.addEventListener("click", () => sortRows(heading.closest("table"), heading));
  heading.append(button);
}

for (const chart of document.querySelectorAll(".chart")) {
  const buttons = chart.querySelectorAll(".choices button");
  for (const chosen of buttons) {
    chosen.addEventListener("click", () => {
      for (const button of buttons) button.setAttribute("aria-pressed", button === chosen);
      for (const panel of chart.querySelectorAll("[data-column]")) {
        panel.hidden = panel.dataset.column !== chosen.value;
      }
      chart.querySelector(".shown").textContent = chosen.textContent;
    });
  }
  chart.querySelector(".choices").hidden = false;
}
