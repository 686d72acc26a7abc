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

function svgElement(name, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.append(...children);
  return element;
}

// The figure as it is laid out now, under the page's and the section's headings, in plain SVG.
function standalone(figure) {
  const MARGIN = 16, LINE = 20;
  const ruler = document.createElement("canvas").getContext("2d");
  const { fontFamily, color } = getComputedStyle(document.body);
  const parts = [];
  let right = 0, y = MARGIN;
  const write = (words, x, size, weight) => {
    ruler.font = `${weight} ${size}px ${fontFamily}`;
    const end = x + ruler.measureText(words).width;
    const style = { "font-size": size, "font-weight": weight, fill: color };
    parts.push(svgElement("text", { x, y: y + 14, ...style }, words));
    right = Math.max(right, end);
    return end;
  };
  const section = figure.closest("section");
  const title = `${document.title}: ${section.querySelector("h2").textContent}`;
  write(title, MARGIN, 16, "bold");
  for (const note of [document, section].map((parent) => parent.querySelector("p.note"))) {
    y += LINE;
    write(note?.textContent ?? "", MARGIN, 12, "normal");
  }
  y += LINE + 8;
  let x = MARGIN, tallest = 0;
  for (const picture of figure.querySelectorAll("svg")) {
    const { width, height } = picture.getBoundingClientRect();
    const copy = picture.cloneNode(true);
    const size = { x, y, width, height, "font-size": parseFloat(getComputedStyle(picture).fontSize) };
    for (const [key, value] of Object.entries(size)) copy.setAttribute(key, value);
    for (const shape of copy.querySelectorAll("[data-tip]")) {
      shape.append(svgElement("title", {}, shape.dataset.tip));
      delete shape.dataset.tip;
    }
    parts.push(copy);
    x += width;
    tallest = Math.max(tallest, height);
  }
  right = Math.max(right, x);
  y += tallest + 8;
  x = MARGIN;
  for (const key of figure.querySelectorAll(".keys span")) {
    const fill = getComputedStyle(key.firstElementChild).backgroundColor;
    parts.push(svgElement("rect", { x, y: y + 4, width: 11, height: 11, rx: 2, fill }));
    x = write(key.textContent, x + 16, 14, "normal") + 16;
  }
  const [width, height] = [right + MARGIN, y + LINE + MARGIN].map(Math.ceil);
  const frame = { width, height, viewBox: `0 0 ${width} ${height}`, "font-family": fontFamily };
  const paper = svgElement("rect", { width, height, fill: "white" });
  return svgElement("svg", frame, svgElement("title", {}, title), paper, ...parts);
}

for (const button of document.querySelectorAll("figure .save")) {
  button.addEventListener("click", () => {
    const text = new XMLSerializer().serializeToString(standalone(button.parentElement));
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([text], { type: "image/svg+xml" }));
    link.download = `${button.closest("section").id}.svg`;
    link.click();
  });
}
