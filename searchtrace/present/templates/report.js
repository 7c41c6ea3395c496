const table = document.getElementById("runs-table");
const collator = new Intl.Collator("en", { numeric: true });
for (const heading of table.tHead.rows[0].cells) {
  heading.addEventListener("click", () => {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    const numeric = heading.classList.contains("number");
    const keyed = Array.from(table.tBodies[0].rows, (row) => [row.cells[heading.cellIndex].textContent, row]);
    keyed.sort(([a], [b]) => {
      if (!a || !b) return !a - !b; // Unknown goes last, either way.
      return sign * (numeric ? a.replace(/[,[\]]/g, "") - b.replace(/[,[\]]/g, "") : collator.compare(a, b));
    });
    for (const other of table.tHead.rows[0].cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const body = table.tBodies[0];
    body.replaceChildren();
    for (const [, row] of keyed) body.append(row);
  });
}
