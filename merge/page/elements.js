// Builds the page's elements. Text becomes text nodes here and nowhere else, so no name is ever markup.
/** @typedef {Node | string | null | false} Child */

/**
 * @template {Element} T
 * @param {T} element @param {Record<string, string | number>} attributes @param {Child[]} children
 */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, visible(String(value)));
  for (const child of children) {
    if (child) element.append(typeof child === "string" ? visible(child) : child);
  }
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Record<string, string | number>} attributes @param {Child[]} children
 */
function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Record<string, string | number>} attributes @param {Child[]} children */
function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {Element} element @param {Child[]} children */
function refill(element, ...children) {
  element.textContent = "";
  filled(element, {}, children);
}

/** @param {string} id @param {string} title @param {Child[]} children */
function section(id, title, ...children) {
  return html("section", {id}, html("h2", {}, title), ...children);
}

/** @param {Child[]} sentences */
function note(...sentences) {
  return html("p", {class: "note"}, sentences.filter(Boolean).join(" "));
}

/** @param {string} colour */
function swatch(colour) {
  return html("span", {class: `swatch ${colour}`});
}

/** @param {string[][]} entries Each a colour and what it stands for. */
function legend(entries) {
  return html("ul", {class: "legend"}, ...entries.map(([colour, text]) => html("li", {}, swatch(colour), text)));
}

/** @param {Child} label @param {Record<string, string | number>} attributes @param {() => void} act */
function button(label, attributes, act) {
  const element = html("button", {type: "button", ...attributes}, label);
  element.addEventListener("click", act);
  return element;
}

/**
 * A part of a bar.
 * @param {string} colour @param {number} share
 */
function segment(colour, share) {
  const element = html("span", {class: colour});
  element.style.width = `${100 * Math.min(share, 1)}%`;
  return element;
}

/**
 * A figure, with a remark in small print.
 * @param {Child} text @param {Child} remark
 */
function annotated(text, remark) {
  return html("span", {}, text, remark && " ", remark && html("small", {class: "aside"}, remark));
}

/**
 * On paper nothing scrolls, so there a wide table becomes several, which all begin with its first column.
 * @template Column
 * @param {Column[]} columns @param {(columns: Column[]) => Element} draw
 */
function tablesOf(columns, draw) {
  const mostOnPaper = 8, [first, ...rest] = columns;
  const count = printing ? Math.max(1, Math.ceil(rest.length / mostOnPaper)) : 1, each = Math.ceil(rest.length / count);
  return Array.from({length: count}, (_, index) => draw([first, ...rest.slice(index * each, (index + 1) * each)]));
}

/** @param {{heading: string, cells: Child[]}[]} columns */
function plainTable(columns) {
  /** @param {Child} cell */
  const copy = cell => cell instanceof Node ? cell.cloneNode(true) : cell;
  const frame = html("div", {class: "scroller"});
  const draw = () => refill(frame, ...tablesOf(columns, ([first, ...rest]) => html("table", {},
    html("thead", {}, html("tr", {}, ...[first, ...rest].map(column => html("th", {scope: "col"}, column.heading)))),
    html("tbody", {}, ...first.cells.map((name, row) => html("tr", {}, html("th", {scope: "row"}, copy(name)),
      ...rest.map(column => html("td", {}, copy(column.cells[row])))))))));
  onNewMedium.push(draw);
  draw();
  return frame;
}
