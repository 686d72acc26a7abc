"use strict";

for (const head of document.querySelectorAll("th")) {
  head.addEventListener("click", () => {
    const body = head.closest("table").tBodies[0];
    const numeric = head.classList.contains("number");
    const was = head.getAttribute("aria-sort");
    const descending = was ? was === "ascending" : numeric;
    for (const other of head.parentElement.cells) other.removeAttribute("aria-sort");
    head.setAttribute("aria-sort", descending ? "descending" : "ascending");
    const words = new Intl.Collator(undefined, { numeric: true });
    const compare = (a, b) =>
      numeric ? a.dataset.value - b.dataset.value : words.compare(a.textContent, b.textContent);
    const cell = (row) => row.cells[head.cellIndex];
    const sign = descending ? -1 : 1;
    body.append(...[...body.rows].sort((a, b) => sign * compare(cell(a), cell(b))));
  });
}

for (const zoom of document.querySelectorAll(".zoom")) {
  const pane = zoom.querySelector(".pane");
  zoom.querySelector("input").addEventListener("input", (event) => {
    const middle = (pane.scrollLeft + pane.clientWidth / 2) / pane.scrollWidth;
    pane.firstElementChild.style.width = `${100 * 2 ** event.target.value}%`;
    pane.scrollLeft = middle * pane.scrollWidth - pane.clientWidth / 2;
  });
}

// A browser shows a shape's <title> only after a pause, so each becomes a tip that shows at once.
for (const title of document.querySelectorAll("svg title")) {
  title.parentElement.dataset.tip = title.textContent;
  title.remove();
}
const tip = document.getElementById("tip");
document.addEventListener("mousemove", (event) => {
  const words = event.target.dataset?.tip;
  tip.hidden = !words;
  if (!words) return;
  tip.textContent = words;
  tip.style.left = "0";
  tip.style.left = `${Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20)}px`;
  tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4)}px`;
});
