// The sockets' rates over time, with the regions underneath.
/** @param {Shown} shown */
const panelOf = shown => shown.label + (metricNamed(shown.metric).kind === "sum" ? " per second" : "");
const timelinePanels = [...new Set(report.lines.map(panelOf))].map(title => {
  const all = report.lines.filter(shown => panelOf(shown) === title);
  const lines = all.map(({metric, phrase}, index) => [metric, ["accent", "warm"][index] || `hue${index}`, phrase]);
  const {unit, kind} = metricNamed(all[0].metric);
  return {title, unit: kind === "sum" ? `${unit}/s` : unit, keyed: all.length > 1,
    lines: lines.filter(([metric]) => (report.timeline.series[metric] || []).some(figure => figure !== null))};
}).filter(panel => panel.lines.length);

const stepCount = report.timeline.lanes[0].regions.length;

/**
 * The last step ends with the job.
 * @param {number} step
 */
function startOfStep(step) {
  return step >= stepCount ? report.timeline.end : step * report.timeline.step;
}

/**
 * With as many digits as tell times apart that differ by so much.
 * @param {number} seconds @param {number} resolution
 */
function timeText(seconds, resolution) {
  const digits = clamp(Math.ceil(-Math.log10(resolution) - 1e-9), 0, 9);
  return `${seconds.toLocaleString("en-US", {minimumFractionDigits: digits, maximumFractionDigits: digits})} s`;
}

/** @param {number} first @param {number} end */
function stepsText(first, end) {
  return [first, end].map(step => timeText(startOfStep(step), report.timeline.step)).join(" to ");
}

/** @typedef {{first: number, end: number, x: (step: number) => number}} Stretch The steps that are drawn, and where. */

/**
 * Level within each step, and broken where a figure is missing.
 * @param {Figure[]} figures @param {Stretch} stretch @param {(value: number) => number} y
 */
function staircase(figures, {first, end, x}, y) {
  let line = "", area = "";
  for (let step = first; step < end; ++step) {
    if (figures[step] === null) continue;
    const starts = step === first || figures[step - 1] === null, ends = step + 1 === end || figures[step + 1] === null;
    const tread = `${x(step)} ${y(sizeOf(figures[step])).toFixed(1)}H${x(step + 1)}`;
    line += (starts ? "M" : "L") + tread;
    area += `${starts ? `M${x(step)} ${y(0)}` : ""}L${tread}${ends ? `V${y(0)}Z` : ""}`;
  }
  return {line, area};
}

/** @param {typeof timelinePanels[0]} panel @param {Stretch} stretch @param {number} top */
function timelinePanel(panel, stretch, top) {
  const {first, end, x} = stretch, height = 72, series = panel.lines.map(([metric]) => report.timeline.series[metric]);
  const highest = 1.04 * (Math.max(...series.flatMap(figures => figures.slice(first, end)).map(sizeOf)) || 1);
  /** @param {number} value */
  const y = value => top + 20 + height * (1 - value / highest);
  const title = label(x(end) < 480 ? 0 : x(first), top + 11, panel.title, "title");
  const group = svg("g", {}, title);
  for (const value of ticksIn(0, highest, roundStep(highest / 4.2))) {
    group.append(svg("path", {d: `M${x(first)} ${y(value)}H${x(end)}`, class: "grid"}),
      label(x(first) - 6, y(value) + 4, value ? tickText(value, panel.unit) : "0", "end"));
  }
  panel.lines.forEach(([, colour, words], index) => {
    const {line, area} = staircase(series[index], stretch, y), estimated = series[index].some(Array.isArray);
    group.append(svg("path", {d: area, class: `area ${colour}`}),
      svg("path", {d: line, class: `line ${colour}${estimated ? " estimated" : ""}`}));
    if (panel.keyed) title.append(svg("tspan", {dx: 12, class: `keyed ${colour}`}, words));
    if (estimated) title.append(svg("tspan", {dx: 6, class: "keyed other"}, "(estimated)"));
  });
  return group;
}

/** @param {Lane} lane @param {Stretch} stretch @param {number} y @param {number} height */
function timelineLane(lane, {first, end, x}, y, height) {
  const group = svg("g", {class: "lane"},
    label(x(first) - 6, y + height - 4, fitted(lane.name.replace(" socket ", ":"), x(first) - 4), "end"));
  for (let from = first, step = first + 1; step <= end; ++step) {
    const region = lane.regions[from];
    if (step < end && lane.regions[step] === region) continue;
    if (region !== null) {
      const colour = regionColour(region), shade = colour === "other" ? 1 - 0.15 * (Math.abs(region) % 3) : 1;
      group.append(svg("rect",
        {x: x(from), y, width: x(step) - x(from), height: height - 1, class: colour, "fill-opacity": shade}));
    }
    from = step;
  }
  return group;
}

/** @param {number} step @param {Lane | undefined} lane The one at the pointer. */
function describeStep(step, lane) {
  const figures = timelinePanels.flatMap(({title, lines, unit, keyed}) => lines.map(([metric, , words]) =>
    `${keyed ? `${title}, ${words}` : title}: ` +
      spelt(report.timeline.series[metric][step], value => withPrefix(value, unit))));
  const regions = [...new Set((lane ? [lane] : report.timeline.lanes).map(one => one.regions[step]))]
    .flatMap(region => region === null ? [] : [regionPath(region)]);
  return [stepsText(step, step + 1), ...figures, regions.length > 0 &&
    `In ${regions.slice(0, 3).join(", ")}${regions.length > 3 ? " and others" : ""}${lane ? ` on ${lane.name}` : ""}`];
}

/**
 * Where ranks failed, but for those that only followed others or outlived their crash.
 * @param {(seconds: number) => number} xAt @param {number} left @param {number} right @param {number} bottom
 * @param {number} textY
 */
function failureMarks(xAt, left, right, bottom, textY) {
  return report.failures.filter(failure => failure.isCause).flatMap(({at, rank, ranks}, index) => {
    const x = xAt(Math.min(at, report.timeline.end)), onLeft = x > right - 110;
    return x < left || x > right ? [] : [svg("path", {d: `M${x} 18V${bottom}`, class: "line alarm"}),
      !index && label(onLeft ? x - 5 : Math.max(x + 5, left + 140), textY,
        `${ranks > 1 ? counted(ranks, "rank") : `rank ${rank}`} ended`, `haloed keyed alarm${onLeft ? " end" : ""}`)];
  });
}

/** @param {number} width @param {Zoom} zoom */
function drawTimeline(width, zoom) {
  const {lanes} = report.timeline;
  const left = width < 600 ? 76 : 96, right = width - 2, panelHeight = 108, laneHeight = lanes.length > 8 ? 13 : 18;
  const lanesTop = timelinePanels.length * panelHeight + 20, bottom = lanesTop + lanes.length * laneHeight;
  const seconds = () => startOfStep(zoom.end) - startOfStep(zoom.first);
  /** @param {number} time */
  const xAt = time => Math.round(10 * (left + (right - left) * (time - startOfStep(zoom.first)) / seconds())) / 10;
  /** @param {number} step */
  const x = step => xAt(startOfStep(step));
  /** @param {number} at */
  const stepAt = at => clamp(Math.floor((startOfStep(zoom.first) + seconds() * (at - left) / (right - left)) /
    report.timeline.step), zoom.first, zoom.end - 1);
  const content = svg("g"), picture = filled(canvas(width, bottom + 22,
    "The job over time. The arrow keys step through it, + and - zoom, and 0 shows all."), {}, [content]);
  /** @type {Lane | undefined} */
  let lane;
  const forget = readable(picture, {
    at(atX, atY) {
      lane = lanes[Math.floor((atY - lanesTop) / laneHeight)];
      return atX < left ? null : stepAt(atX);
    },
    afterKey(step, event) {
      lane = undefined;
      return zoom.afterKey(step, event);
    },
    placeOf(step) {
      const middle = (x(step) + x(step + 1)) / 2;
      return {x: middle, y: lanesTop / 2, outline: `M${middle} 18V${bottom}`};
    },
    describe: step => describeStep(step, lane)});
  zoom.follow(picture, stepAt, bottom, () => {
    const stretch = {first: zoom.first, end: zoom.end, x}, tick = roundStep(seconds() * 80 / (right - left));
    forget();
    refill(content, ...timelinePanels.map((panel, index) => timelinePanel(panel, stretch, index * panelHeight)),
      label(right < 480 ? 0 : left, lanesTop - 9, "Regions, by socket", "title"),
      ...lanes.map((one, index) => timelineLane(one, stretch, lanesTop + index * laneHeight, laneHeight)),
      ...ticksIn(startOfStep(zoom.first), startOfStep(zoom.end), tick).filter(time => xAt(time) < right - 22)
        .flatMap(time => [svg("path", {d: `M${xAt(time)} ${bottom}v4`, class: "tick"}),
          label(xAt(time), bottom + 17, timeText(time, tick), "middle")]),
      ...failureMarks(xAt, left, right, bottom, lanesTop - 9));
  });
  return picture;
}

function timelineSection() {
  if (stepCount < 2 || !(timelinePanels.length || report.regionCount)) return null;
  const {lanes, step} = report.timeline;
  const seen = new Set(lanes.flatMap(lane => lane.regions));
  const keys = [...colouredRegions, 0].filter(index => seen.has(index))
    .map(index => [regionColour(index), regionPath(index)]);
  if ([...seen].some(index => index && !colouredRegions.includes(index))) keys.push(["other", "other regions"]);
  const zoom = new Zoom();
  return section("timeline", "Over time", zoom.controls, chart(width => drawTimeline(width, zoom)), legend(keys),
    note(`Steps of ${withPrefix(step, "s")}, each coloured by the region in which a socket's ranks spent most of it.`,
      timelinePanels.length > 0 && report.sockets > 1 &&
        "Rates are sums over the sockets, and the frequency is the mean of those with ranks.",
      report.nodes > 1 && "Nodes are aligned by their clocks in a script, and otherwise by their first ranks.",
      lanes.length < report.sockets &&
        `Regions are drawn for ${lanes.length} of ${grouped(report.sockets)} sockets; timeline.csv has all.`));
}
