// Clicks on a header cycle through ascending, descending and original row order.
for (const table of document.querySelectorAll("table")) {
  const body = table.tBodies[0];
  const original = [...body.rows];
  const headers = [...table.tHead.rows[0].cells];
  headers.forEach((header, column) => {
    if (!header.querySelector("button")) return;
    header.addEventListener("click", () => {
      const previous = header.getAttribute("aria-sort");
      const order = { null: "ascending", ascending: "descending" }[previous];
      for (const other of headers) other.removeAttribute("aria-sort");
      if (order) header.setAttribute("aria-sort", order);
      body.classList.toggle("sorted", Boolean(order));
      body.append(...(order ? sortRows(original, column, order === "ascending" ? 1 : -1) : original));
    });
  });
}

// In a numeric column, cells without a value sort last in both directions.
function sortRows(rows, column, sign) {
  return [...rows].sort((first, second) => {
    const [a, b] = [first.cells[column], second.cells[column]];
    const presenceOrder = ("value" in b.dataset) - ("value" in a.dataset);
    if (presenceOrder) return presenceOrder;
    if ("value" in a.dataset) return sign * (a.dataset.value - b.dataset.value);
    return sign * a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
  });
}
