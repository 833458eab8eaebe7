// Which steps of the timeline are drawn, and the ways to choose them: buttons, keys, a drag and a pinch.
class Zoom {
  constructor() {
    this.first = 0;
    this.end = stepCount;
    this.draw = () => {};
    this.status = html("span", {class: "note", role: "status"});
    /** @type {[string, () => void, () => boolean][]} Each with what it does, and when it would do nothing. */
    const actions = [["Zoom in", () => this.scale(0.5), () => this.length <= Math.min(4, stepCount)],
      ["Zoom out", () => this.scale(2), () => this.length === stepCount],
      ["Earlier", () => this.shift(-this.length / 2), () => this.first === 0],
      ["Later", () => this.shift(this.length / 2), () => this.end === stepCount],
      ["Whole run", () => this.show(0, stepCount), () => this.length === stepCount]];
    this.buttons = actions.map(([text, act, isIdle]) => ({element: button(text, {class: "framed"}, act), isIdle}));
    this.controls = html("div", {class: "controls zoom"}, ...this.buttons.map(one => one.element), this.status);
    const [first, length] = view.zoom || [0, stepCount];
    this.show(first, length);
  }

  get length() {
    return this.end - this.first;
  }

  /** @param {number} first @param {number} length */
  show(first, length) {
    const steps = Math.min(Math.max(Math.round(length), 4), stepCount);
    this.first = clamp(Math.round(first), 0, stepCount - steps);
    this.end = this.first + steps;
    view.zoom = [this.first, steps];
    rememberView();
    // A button that is truly disabled would lose the focus.
    for (const {element, isIdle} of this.buttons) element.setAttribute("aria-disabled", String(isIdle()));
    refill(this.status, steps < stepCount ? `${stepsText(this.first, this.end)} are shown`
      : html("span", {class: "on-screen"}, "Drag across the chart to zoom, or use the arrow keys, + and −."));
    this.draw();
  }

  /** @param {number} steps */
  shift(steps) {
    this.show(this.first + steps, this.length);
  }

  /** @param {number} factor @param {number} fixed The place, in steps, that stays where it is. */
  scale(factor, fixed = this.first + this.length / 2) {
    const length = clamp((factor < 1 ? Math.floor : Math.ceil)(this.length * factor), 4, stepCount);
    this.show(fixed - (fixed - this.first) * length / this.length, length);
  }

  /**
   * The step that is read after this key, which is then in sight. Null for a key that means nothing here.
   * @param {?number} before @param {KeyboardEvent} event
   */
  afterKey(before, event) {
    const isInSight = before !== null && before >= this.first && before < this.end;
    const factor = new Map([["+", 0.5], ["=", 0.5], ["-", 2], ["0", stepCount]]).get(event.key);
    if (factor) {
      const step = isInSight ? before : Math.floor((this.first + this.end) / 2);
      this.scale(factor, step + 0.5);
      return clamp(step, this.first, this.end - 1);
    }
    const step = isInSight || !event.key.startsWith("Arrow") ? alongRow(before || 0, event, stepCount) : this.first;
    if (step === null || /Up|Down/.test(event.key)) return null;
    if (step < this.first || step >= this.end) this.shift(step - clamp(step, this.first, this.end - 1));
    return step;
  }

  /**
   * From now on, this is the chart.
   * @param {SVGElement} picture @param {(x: number) => number} stepAt @param {number} bottom @param {() => void} draw
   */
  follow(picture, stepAt, bottom, draw) {
    const band = svg("path", {class: "area accent inert"});
    /** @type {?number} */
    let start = null;
    /** @param {MouseEvent} event */
    const xOf = event => pointIn(picture, event)[0];
    const endDrag = () => {
      start = null;
      band.removeAttribute("d");
    };
    picture.addEventListener("pointerdown", event => {
      if (event.button) return;
      start = xOf(event);
      picture.setPointerCapture(event.pointerId);
    });
    picture.addEventListener("pointermove", event =>
      start !== null && band.setAttribute("d", `M${start} 18H${xOf(event)}V${bottom}H${start}Z`));
    picture.addEventListener("pointerup", event => {
      if (start !== null && Math.abs(xOf(event) - start) > 6) {
        const first = stepAt(Math.min(start, xOf(event)));
        this.show(first, stepAt(Math.max(start, xOf(event))) + 1 - first);
      }
      endDrag();
    });
    picture.addEventListener("pointercancel", endDrag);
    picture.addEventListener("dblclick", () => this.show(0, stepCount));
    // The wheel alone scrolls the page. A pinch on a touchpad comes as the wheel with Ctrl.
    picture.addEventListener("wheel", event => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      this.scale(Math.exp(clamp(event.deltaY / 100, -0.4, 0.4)), stepAt(xOf(event)) + 0.5);
    }, {passive: false});
    picture.append(band);
    (this.draw = draw)();
  }
}
