"use strict";
const collator = new Intl.Collator(undefined, { numeric: true });

function sortBy(heading) {
  const table = heading.closest("table");
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const numeric = heading.classList.contains("number");
  const keyed = [...table.tBodies[0].rows].map((row) => {
    const cell = row.cells[heading.cellIndex];
    return { row, key: numeric ? parseFloat(cell.dataset.value) : cell.textContent.trim() };
  });
  // Cells with no figure stay last in both directions.
  keyed.sort((a, b) =>
    numeric ? isNaN(a.key) - isNaN(b.key) || sign * (a.key - b.key) || 0 : sign * collator.compare(a.key, b.key),
  );
  table.tBodies[0].append(...keyed.map((item) => item.row));
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
}

for (const heading of document.querySelectorAll("thead th")) {
  heading.addEventListener("click", () => sortBy(heading));
}
