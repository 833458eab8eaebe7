// The roofline: each region's FLOP/s against its FLOPs per byte, under the processors' peaks.
/** @typedef {{index: number, bytes: Figure, flops: Figure, intensity: Figure, share: number}} Point */
/** @typedef {{words: string, flops: number, classes: string}} Ceiling */
/** @typedef {{left: number, top: number, right: number, bottom: number}} Box */

/** The longest first. Those with next to no arithmetic would only stretch the axes. @returns {Point[]} */
function rooflinePoints() {
  const points = report.regions.map(({exclusive}, index) => ({index,
    bytes: figureOf(exclusive, "memory_bandwidth_bytes_per_s"), flops: figureOf(exclusive, "flops_per_s"),
    intensity: figureOf(exclusive, "flops_per_byte"), share: sizeOf(figureOf(exclusive, "time_share"))}))
    .filter(point => sizeOf(point.intensity) > 0 && sizeOf(point.flops) > 0 && point.share >= 0.005)
    .filter(point => !regionName(point.index).startsWith("MPI_"));
  const most = Math.max(...points.map(point => sizeOf(point.flops)));
  return points.filter(point => sizeOf(point.flops) > 1e-4 * most).sort((a, b) => b.share - a.share).slice(0, 40);
}

/** The highest first. The last is the job's own. @returns {Ceiling[]} */
function ceilings() {
  if (!report.roofs) return [];
  const {cores, usedCores, flopsPerCycle, hertz} = report.roofs, ofCore = flopsPerCycle * hertz;
  return [{words: "single precision", flops: 2 * cores * ofCore, classes: "roof estimated"},
    {words: "double precision", flops: cores * ofCore, classes: "roof"},
    ...usedCores < cores ? [{words: counted(usedCores, "busy thread"), flops: usedCores * ofCore,
      classes: "roof own"}] : []];
}

/**
 * A logarithmic axis of whole decades around these values.
 * @param {number[]} values @param {number} from @param {number} to In pixels, of its low and high end.
 */
function decadeAxis(values, from, to) {
  const powers = values.map(Math.log10);
  const low = Math.floor(Math.min(...powers) - 0.1), high = Math.ceil(Math.max(...powers) + 0.2);
  const perDecade = (to - from) / (high - low);
  return {least: 10 ** low, perDecade,
    at: (/** @type {number} */ value) => from + perDecade * (Math.log10(value) - low),
    ticks: (/** @type {number} */ pixels) =>
      ticksIn(low, high, Math.ceil(pixels / Math.abs(perDecade))).map(power => 10 ** power)};
}

/** Keeps texts apart, and inside the plot. */
class Labeller {
  /** @param {Box} plot */
  constructor(plot) {
    this.plot = plot;
    /** @type {Box[]} */
    this.taken = [];
  }

  /**
   * At the first of these places that is free, or nowhere.
   * @param {string} text @param {(width: number) => number[][]} places Where its baseline would start.
   * @param {string} classes
   */
  place(text, places, classes) {
    const width = 0.92 * characterWidth * text.length, {plot} = this;
    const box = places(width).map(([x, y]) => ({left: x, right: x + width, top: y - 10, bottom: y + 2}))
      .find(own => own.left >= plot.left && own.right <= plot.right && own.top >= 0 && own.bottom <= plot.bottom &&
        this.taken.every(other => own.right < other.left || other.right < own.left || own.bottom < other.top ||
          other.bottom < own.top));
    if (box) this.taken.push(box);
    return box ? label(box.left, box.bottom - 2, text, `haloed ${classes}`) : null;
  }
}

/**
 * @param {Roofs} roofs @param {ReturnType<decadeAxis>} x @param {ReturnType<decadeAxis>} y @param {Labeller} labeller
 */
function drawRoofs({bytesPerSecond}, x, y, labeller) {
  /** @param {number} flops Where the memory's roof has this height, or the plot begins. */
  const slopeAt = flops => x.at(Math.max(flops / bytesPerSecond, x.least));
  const all = ceilings(), lowest = Math.max(y.least, x.least * bytesPerSecond), {right} = labeller.plot;
  const from = [slopeAt(lowest), y.at(lowest)], to = [slopeAt(all[0].flops), y.at(all[0].flops)];
  const turn = Math.atan2(y.perDecade, x.perDecade);
  for (let along = 20; along < 130; along += 20) {
    const atX = from[0] + along * Math.cos(turn), atY = from[1] + along * Math.sin(turn);
    labeller.taken.push({left: atX - 16, right: atX + 4, top: atY - 16, bottom: atY});
  }
  return [svg("path", {d: `M${from}L${to}`, class: "roof"}),
    filled(label(10, -5, `memory: ${withPrefix(bytesPerSecond, "B/s")}`, "haloed"),
      {transform: `translate(${from}) rotate(${turn * 180 / Math.PI})`}, []),
    ...all.flatMap(({words, flops, classes}, index) => {
      const level = y.at(flops), rate = withPrefix(flops, "FLOP/s");
      /** @param {number} width On its line, or where that is too short, in the empty space before it. */
      const places = width => [
        ...index && right - width < slopeAt(flops) ? [[slopeAt(flops) - width - 8, level - 1]] : [],
        ...(index ? [13, -4] : [-4]).map(offset => [right - width - 2, level + offset])];
      return [svg("path", {d: `M${slopeAt(flops)} ${level}H${right}`, class: classes}),
        labeller.place(`${words}: ${rate}`, places, "") || labeller.place(rate, places, "")];
    })];
}

/** @param {Point} point */
function describePoint({index, flops, bytes, intensity, share}) {
  const roof = report.roofs && Math.min(ceilings().slice(-1)[0].flops, report.roofs.bytesPerSecond * sizeOf(intensity));
  return [regionPath(index), `${metricText(flops, "flops_per_s")} at ${metricText(intensity, "flops_per_byte")}`,
    `${metricText(bytes, "memory_bandwidth_bytes_per_s")} of memory traffic`, `${percent(share)} of the time`,
    roof ? `${percent(sizeOf(flops) / roof)} of the job's roof in double precision` : null];
}

/** @param {Point[]} points @param {number} width */
function drawRoofline(points, width) {
  const plot = {left: 88, right: width - 16, top: 12, bottom: clamp(0.6 * width, 280, 380)}, {roofs} = report;
  const peaks = ceilings().map(ceiling => ceiling.flops);
  const ridges = roofs ? peaks.flatMap(flops => [0.1, 1].map(part => part * flops / roofs.bytesPerSecond)) : [];
  const x = decadeAxis([...points.map(point => sizeOf(point.intensity)), ...ridges], plot.left, plot.right);
  const y = decadeAxis([...points.map(point => sizeOf(point.flops)), ...peaks], plot.bottom, plot.top);
  const dots = points.map(point => ({cx: x.at(sizeOf(point.intensity)), cy: y.at(sizeOf(point.flops)),
    r: 4 + 8 * Math.sqrt(point.share)}));
  const labeller = new Labeller(plot);
  labeller.taken.push(...dots.map(({cx, cy, r}) => ({left: cx - r, right: cx + r, top: cy - r, bottom: cy + r})));
  const roofParts = roofs ? drawRoofs(roofs, x, y, labeller) : [];
  const picture = filled(canvas(width, plot.bottom + 40, "The roofline. The arrow keys step through it."), {}, [
    ...x.ticks(48).flatMap(value => [svg("path", {d: `M${x.at(value)} ${plot.top}V${plot.bottom}`, class: "grid"}),
      label(x.at(value), plot.bottom + 16, value < 1 ? String(Number(value.toPrecision(1))) : tickText(value, ""),
        "middle")]),
    ...y.ticks(20).flatMap(value => [svg("path", {d: `M${plot.left} ${y.at(value)}H${plot.right}`, class: "grid"}),
      label(plot.left - 6, y.at(value) + 4, tickText(value, "FLOP/s"), "end")]),
    label((plot.left + plot.right) / 2, plot.bottom + 34, "FLOPs per byte of traffic", "middle strong"),
    ...roofParts,
    ...points.map(({index, intensity, flops}, at) => svg("circle",
      {...dots[at], class: regionColour(index) + (Array.isArray(intensity) || Array.isArray(flops) ? " hollow" : "")})),
    ...dots.map(({cx, cy, r}, at) => labeller.place(fitted(regionName(points[at].index), 150), text => [
      [cx + r + 4, cy + 4], [cx - r - 4 - text, cy + 4], [cx - text / 2, cy + r + 13], [cx - text / 2, cy - r - 5]],
    "strong"))]);
  readable(picture, {
    at(atX, atY) {
      const distances = dots.map(({cx, cy}) => Math.hypot(cx - atX, cy - atY)), least = Math.min(...distances);
      return least < 24 ? distances.indexOf(least) : null;
    },
    afterKey: (item, event) => alongRow(item === null ? -1 : item, event, dots.length),
    placeOf(item) {
      const {cx, cy} = dots[item], r = dots[item].r + 2;
      return {x: cx, y: cy, outline: `M${cx - r} ${cy}a${r} ${r} 0 0 0 ${2 * r} 0a${r} ${r} 0 0 0 ${-2 * r} 0`};
    },
    describe: item => describePoint(points[item])});
  return picture;
}

/** @param {Roofs} roofs */
function roofsText({sockets, cores, flopsPerCycle, hertz, isMeasured}) {
  return `The roofs are the peaks on paper of ${counted(sockets, "socket")}: all channels with the usual memory, and ` +
    `${counted(cores, "core")} × ${Number(flopsPerCycle.toFixed(1))} FLOPs a cycle × ${withPrefix(hertz, "Hz")}, ` +
    `${isMeasured ? "the job's mean clock" : "the nominal clock"}.`;
}

function rooflineSection() {
  const points = rooflinePoints(), coloured = points.filter(({index}) => regionColour(index) !== "other");
  return points.length > 0 && section("roofline", report.roofs ? "Roofline" : "Arithmetic against its intensity",
    chart(width => drawRoofline(points, width)),
    points.length > 1 && legend([...coloured.map(({index}) => [regionColour(index), regionPath(index)]),
      ...coloured.length < points.length ? [["other", "other regions"]] : []]),
    note("All ranks together, without nested regions, MPI calls and regions with next to no arithmetic.",
      "A larger dot took longer, and a hollow one is estimated.",
      report.roofs ? roofsText(report.roofs) : "No roof is drawn, since this processor's peaks are not known."));
}
