// Each region's FLOP/s against its memory bandwidth.
/** @typedef {{index: number, bytes: Figure, flops: Figure, share: number}} Point */

/** @returns {Point[]} */
function intensityPoints() {
  const total = sizeOf(figureOf(job.inclusive, "time_s"));
  return report.regions.map(({exclusive}, index) => ({index,
    bytes: figureOf(exclusive, "memory_bandwidth_bytes_per_s"), flops: figureOf(exclusive, "flops_per_s"),
    share: sizeOf(figureOf(exclusive, "time_s")) / total}))
    .filter(point => sizeOf(point.bytes) > 0 && sizeOf(point.flops) > 0 && point.share >= 0.005)
    .filter(point => !regionName(point.index).startsWith("MPI_"))
    .sort((a, b) => b.share - a.share).slice(0, 40);
}

/**
 * The powers of ten around these.
 * @param {Figure[]} figures
 */
function decadesAround(figures) {
  const powers = figures.map(figure => Math.log10(sizeOf(figure)));
  return [Math.floor(Math.min(...powers) - 0.15), Math.ceil(Math.max(...powers) + 0.15)];
}

/** @param {Point[]} points @param {number} width */
function drawScatter(points, width) {
  const left = 92, right = width - 30, top = 10, bottom = 270;
  const [xLow, xHigh] = decadesAround(points.map(point => point.bytes));
  const [yLow, yHigh] = decadesAround(points.map(point => point.flops));
  /** @param {number} power */
  const x = power => left + (right - left) * (power - xLow) / (xHigh - xLow);
  /** @param {number} power */
  const y = power => bottom - (bottom - top) * (power - yLow) / (yHigh - yLow);
  const picture = canvas(width, bottom + 24, "FLOP/s against memory bandwidth");
  for (let power = xLow; power <= xHigh; power += Math.ceil(64 / (x(1) - x(0)))) {
    picture.append(svg("path", {d: `M${x(power)} ${top}V${bottom}`, class: "grid"}),
      label(x(power), bottom + 17, tickText(10 ** power, "B/s"), "middle"));
  }
  for (let power = yLow; power <= yHigh; power += Math.ceil(20 / (y(0) - y(1)))) {
    picture.append(svg("path", {d: `M${left} ${y(power)}H${right}`, class: "grid"}),
      label(left - 6, y(power) + 4, tickText(10 ** power, "FLOP/s"), "end"));
  }
  for (const intensity of [-2, -1, 0, 1, 2]) {
    const from = Math.max(xLow, yLow - intensity), to = Math.min(xHigh, yHigh - intensity);
    if (from >= to) continue;
    picture.append(
      svg("path", {d: `M${x(from)} ${y(from + intensity)}L${x(to)} ${y(to + intensity)}`, class: "grid estimated"}),
      label(x(from) + 5, y(from + intensity) - 5, String(10 ** intensity), "faint"));
  }
  /** @type {number[][]} */
  const labelled = [];
  for (const {index, bytes, flops, share} of points) {
    const cx = x(Math.log10(sizeOf(bytes))), cy = y(Math.log10(sizeOf(flops))), r = 4 + 10 * Math.sqrt(share);
    const hollow = Array.isArray(bytes) || Array.isArray(flops), onLeft = cx > (left + right) / 2;
    picture.append(svg("circle", {cx, cy, r, class: `${regionColour(index)}${hollow ? " hollow" : ""}`},
      svg("title", {}, `${regionPath(index)}: ${metricText(flops, "flops_per_s")} at ` +
        metricText(bytes, "memory_bandwidth_bytes_per_s"))));
    if (labelled.some(([otherX, otherY]) => Math.abs(otherX - cx) < 150 && Math.abs(otherY - cy) < 14)) continue;
    labelled.push([cx, cy]);
    picture.append(label(cx + (onLeft ? -r - 4 : r + 4), cy + 4, fitted(regionName(index), 140),
      `strong inert${onLeft ? " end" : ""}`));
  }
  return picture;
}

function intensitySection() {
  const points = intensityPoints();
  return points.length > 0 && section("intensity", "Arithmetic against memory traffic",
    chart(width => drawScatter(points, width)),
    note("All ranks together, without nested regions and MPI calls.",
      "A larger dot took longer, and a hollow one is estimated.",
      "The diagonals are FLOPs per byte. No roof is drawn, since the machine's peaks were not measured."));
}
