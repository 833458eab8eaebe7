// What all charts share: their width, their axes' numbers, and the readout beside the pointer.
const narrowestChart = 280, chartOnPaper = 720;

/** @type {(() => void)[]} */
const charts = [];

/**
 * Drawn at the width that it gets, so that its text keeps its size. In less than it needs, it is scaled down.
 * @param {(width: number) => Element} draw
 */
function chart(draw) {
  const frame = html("div", {class: "chart"});
  let drawnWidth = 0;
  charts.push(() => {
    const width = printing ? chartOnPaper : Math.max(frame.clientWidth, narrowestChart);
    if (width === drawnWidth) return;
    hideReadout();
    refill(frame, draw(drawnWidth = width));
  });
  return frame;
}

function drawCharts() {
  for (const draw of charts) draw();
}

/** @param {number} width @param {number} height @param {string} description */
function canvas(width, height, description) {
  return svg("svg", {width, height, viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": description});
}

/** @param {number} x @param {number} y @param {string} text @param {string} classes */
function label(x, y, text, classes = "") {
  return svg("text", {x, y, class: classes}, text);
}

const characterWidth = 7;

/**
 * Keeps the end, where paths and hosts differ.
 * @param {string} text @param {number} pixels
 */
function fitted(text, pixels) {
  const characters = [...visible(text)], room = Math.max(2, Math.floor(pixels / characterWidth));
  return characters.length > room ? `…${characters.slice(1 - room).join("")}` : text;
}

/** @param {number} value @param {number} low @param {number} high */
function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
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
 * The multiples of the step in this range. They are counted first, so no step can make the list endless.
 * @param {number} low @param {number} high @param {number} step
 */
function ticksIn(low, high, step) {
  const first = Math.ceil(low / step - 1e-9), count = Math.floor(high / step + 1e-9) - first + 1;
  return Array.from({length: count > 0 ? Math.min(count, 100) : 0}, (_, index) => (first + index) * step + 0);
}

/**
 * "2 GHz" for "2.00 GHz".
 * @param {number} value @param {string} unit
 */
function tickText(value, unit) {
  return withPrefix(value, unit).replace(/\.0+(?= |$)|(\.\d*[1-9])0+(?= |$)/, "$1");
}

const readout = html("div", {id: "readout", role: "status", hidden: ""});

function hideReadout() {
  readout.hidden = true;
}

/**
 * Beside this point of the window, on the side that has room.
 * @param {number} x @param {number} y @param {Child[]} lines The first is the heading.
 */
function showReadout(x, y, [heading, ...lines]) {
  refill(readout, html("strong", {}, heading), ...lines.map(line => line && html("div", {}, line)));
  readout.hidden = false;
  readout.style.left = readout.style.top = "0";
  const gap = 14, {clientWidth, clientHeight} = document.documentElement;
  /** @param {number} at @param {number} size @param {number} room */
  const place = (at, size, room) => clamp(at + gap + size > room ? at - gap - size : at + gap, 0, room - size);
  const left = place(x, readout.offsetWidth, clientWidth), top = place(y, readout.offsetHeight, clientHeight);
  readout.style.left = `${left + window.scrollX}px`;
  readout.style.top = `${top + window.scrollY}px`;
}

/**
 * In the picture's own units, which are not pixels where it is scaled down.
 * @param {SVGElement} picture @param {MouseEvent} event
 */
function pointIn(picture, event) {
  const box = picture.getBoundingClientRect(), scale = Number(picture.getAttribute("width")) / box.width;
  return [(event.clientX - box.left) * scale, (event.clientY - box.top) * scale];
}

/**
 * A chart's items are numbered from 0.
 * @typedef {object} Items
 * @property {(x: number, y: number) => ?number} at
 * @property {(item: ?number, event: KeyboardEvent) => ?number} afterKey Null for a key that is not the chart's.
 * @property {(item: number) => {x: number, y: number, outline: string}} placeOf
 * @property {(item: number) => Child[]} describe
 */

/**
 * Gives a chart its readout, for the pointer and for the keyboard.
 * @param {SVGElement} picture @param {Items} items
 */
function readable(picture, items) {
  const cursor = svg("path", {class: "cursor"});
  /** @type {?number} */
  let current = null;
  const forget = () => {
    cursor.removeAttribute("d");
    hideReadout();
  };
  /** @param {?number} item @param {MouseEvent} [pointer] */
  const show = (item, pointer) => {
    if (item === null) return forget();
    const {x, y, outline} = items.placeOf(current = item);
    const box = picture.getBoundingClientRect(), scale = box.width / Number(picture.getAttribute("width"));
    cursor.setAttribute("d", outline);
    showReadout(pointer ? pointer.clientX : box.left + x * scale, pointer ? pointer.clientY : box.top + y * scale,
      items.describe(item));
  };
  for (const kind of /** @type {const} */ (["pointerdown", "pointermove"])) {
    picture.addEventListener(kind, event => {
      const [x, y] = pointIn(picture, event);
      show(items.at(x, y), event);
    });
  }
  // A finger that lifts leaves too, and would take the readout away unread.
  picture.addEventListener("pointerleave", event => event.pointerType !== "touch" && forget());
  picture.addEventListener("blur", forget);
  picture.addEventListener("keydown", event => {
    if (event.key === "Escape") return forget();
    const next = event.ctrlKey || event.altKey || event.metaKey ? null : items.afterKey(current, event);
    if (next === null) return;
    event.preventDefault();
    show(next);
  });
  filled(picture, {tabindex: 0}, [cursor]);
  return forget;
}

/**
 * Where the arrow keys, Home and End lead in a row of so many items.
 * @param {number} item @param {KeyboardEvent} event @param {number} count
 */
function alongRow(item, {key, shiftKey}, count) {
  const stride = shiftKey ? 10 : 1;
  const next = new Map([["ArrowLeft", item - stride], ["ArrowRight", item + stride], ["Home", 0], ["End", count]])
    .get(key);
  return next === undefined ? null : clamp(next, 0, count - 1);
}
