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

/** @param {number} x @param {number} y @param {string} text @param {string} classes */
function label(x, y, text, classes = "") {
  return svg("text", {x, y, class: classes}, text);
}

/**
 * Keeps the end, where paths and hosts differ.
 * @param {string} text @param {number} pixels
 */
function fitted(text, pixels) {
  const characters = [...visible(text)], room = Math.floor(pixels / 7);
  return characters.length > room ? `…${characters.slice(1 - room).join("")}` : text;
}

/** @type {(() => void)[]} */
const charts = [];

/**
 * Drawn at the width that it gets, so that its text keeps its size.
 * @param {(width: number) => Element} draw
 */
function chart(draw) {
  const frame = html("div", {class: "chart"});
  let drawnWidth = 0;
  charts.push(() => {
    if (frame.clientWidth !== drawnWidth) refill(frame, draw(drawnWidth = frame.clientWidth));
  });
  return frame;
}

/** @param {number} width @param {number} height @param {string} description */
function canvas(width, height, description) {
  return svg("svg", {width, height, viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": description});
}

/**
 * 1, 2 or 5 times a power of ten.
 * @param {number} least
 */
function roundStep(least) {
  const decade = 10 ** Math.floor(Math.log10(least));
  return decade * ([1, 2, 5].find(factor => factor * decade >= least) || 10);
}

/**
 * "2 GHz" for "2.00 GHz".
 * @param {number} value @param {string} unit
 */
function tickText(value, unit) {
  return withPrefix(value, unit).replace(/\.0+(?= |$)|(\.\d*[1-9])0+(?= |$)/, "$1");
}
