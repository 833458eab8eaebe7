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
 * Level within each step, and broken where a figure is missing.
 * @param {Figure[]} figures @param {(step: number) => number} x @param {(value: number) => number} y
 */
function staircase(figures, x, y) {
  let line = "", area = "";
  figures.forEach((figure, step) => {
    if (figure === null) return;
    const starts = !step || figures[step - 1] === null, ends = step + 1 === stepCount || figures[step + 1] === null;
    const tread = `${x(step)} ${y(sizeOf(figure)).toFixed(1)}H${x(step + 1)}`;
    line += (starts ? "M" : "L") + tread;
    area += `${starts ? `M${x(step)} ${y(0)}` : ""}L${tread}${ends ? `V${y(0)}Z` : ""}`;
  });
  return {line, area};
}

/** @param {typeof timelinePanels[0]} panel @param {(step: number) => number} x @param {number} top */
function timelinePanel(panel, x, top) {
  const height = 72, series = panel.lines.map(([metric]) => report.timeline.series[metric]);
  const peak = Math.max(...series.flat().map(sizeOf)) || 1, tick = roundStep(peak / 4);
  /** @param {number} value */
  const y = value => top + 20 + height * (1 - value / (1.04 * peak));
  const title = label(x(0), top + 11, panel.title, "title");
  const group = svg("g", {}, title);
  for (let value = 0; value <= 1.04 * peak; value += tick) {
    group.append(svg("path", {d: `M${x(0)} ${y(value)}H${x(stepCount)}`, class: "grid"}),
      label(x(0) - 6, y(value) + 4, value ? tickText(value, panel.unit) : "0", "end"));
  }
  panel.lines.forEach(([, colour, words], index) => {
    const {line, area} = staircase(series[index], x, y), estimated = series[index].some(Array.isArray);
    group.append(svg("path", {d: area, class: `area ${colour}`}),
      svg("path", {d: line, class: `line ${colour}${estimated ? " estimated" : ""}`}));
    if (panel.keyed) title.append(svg("tspan", {dx: 12, class: `keyed ${colour}`}, words));
    if (estimated) title.append(svg("tspan", {dx: 6, class: "keyed other"}, "(estimated)"));
  });
  return group;
}

/** @param {Lane} lane @param {(step: number) => number} x @param {number} y @param {number} height */
function timelineLane(lane, x, y, height) {
  const group = svg("g", {class: "lane"}, 
    label(x(0) - 6, y + height - 4, fitted(lane.name.replace(" socket ", ":"), x(0) - 6), "end"));
  for (let first = 0, step = 1; step <= stepCount; ++step) {
    const region = lane.regions[first];
    if (step < stepCount && lane.regions[step] === region) continue;
    if (region !== null) {
      const colour = regionColour(region), shade = colour === "other" ? 1 - 0.15 * (Math.abs(region) % 3) : 1;
      group.append(svg("rect",
        {x: x(first), y, width: x(step) - x(first), height: height - 1, class: colour, "fill-opacity": shade},
        svg("title", {}, `${regionPath(region)} on ${lane.name}`)));
    }
    first = step;
  }
  return group;
}

/** @param {number} step */
function describeStep(step) {
  const figures = timelinePanels.flatMap(({lines, unit}) => lines.map(([metric, , words]) =>
    `${words} ${spelt(report.timeline.series[metric][step], value => withPrefix(value, unit))}`));
  const regions = [...new Set(report.timeline.lanes.map(lane => lane.regions[step]))]
    .flatMap(region => region === null ? [] : [regionPath(region)]);
  return [`At ${withPrefix(startOfStep(step), "s")}`, ...figures, regions.slice(0, 3).join(", ")].join(" · ");
}

/** @param {number} width @param {HTMLElement} readout */
function drawTimeline(width, readout) {
  const {lanes, end} = report.timeline;
  const left = width < 600 ? 66 : 90, panelHeight = 108, laneHeight = lanes.length > 8 ? 13 : 18;
  const lanesTop = timelinePanels.length * panelHeight + 20, bottom = lanesTop + lanes.length * laneHeight;
  /** @param {number} seconds */
  const xAt = seconds => Math.round(10 * (left + (width - left - 2) * seconds / end)) / 10;
  /** @param {number} step */
  const x = step => xAt(startOfStep(step));
  const cursor = svg("path", {class: "cursor"});
  const picture = filled(canvas(width, bottom + 22, "The job over time. The arrow keys step through it."),
    {tabindex: 0}, [
      ...timelinePanels.map((panel, index) => timelinePanel(panel, x, index * panelHeight)),
      label(left, lanesTop - 9, "Regions, by socket", "title"),
      ...lanes.map((lane, index) => timelineLane(lane, x, lanesTop + index * laneHeight, laneHeight)), cursor]);
  const tick = roundStep(end * 80 / (width - left));
  for (let count = 0; xAt(count * tick) < width - 22; ++count) {
    picture.append(svg("path", {d: `M${xAt(count * tick)} ${bottom}v4`, class: "cursor"}),
      label(xAt(count * tick), bottom + 17, tickText(count * tick, "s"), "middle"));
  }
  let current = -1;
  /** @param {number} step */
  const moveTo = step => {
    current = Math.max(0, Math.min(stepCount - 1, step));
    cursor.setAttribute("d", `M${(x(current) + x(current + 1)) / 2} 18V${bottom}`);
    refill(readout, describeStep(current));
  };
  picture.addEventListener("pointermove", event => {
    const share = (event.clientX - picture.getBoundingClientRect().left - left) / (width - left - 2);
    moveTo(Math.floor(share * end / report.timeline.step));
  });
  picture.addEventListener("keydown", event => {
    if (event.key === "ArrowLeft" || event.key === "ArrowRight") moveTo(current + (event.key === "ArrowLeft" ? -1 : 1));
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
  const readout = html("p", {class: "readout", "aria-live": "polite"});
  return section("timeline", "Over time", chart(width => drawTimeline(width, readout)), legend(keys), readout,
    note(`Steps of ${withPrefix(step, "s")}, each coloured by the region in which a socket's ranks spent most of it.`,
      timelinePanels.length > 0 && report.sockets > 1 &&
        "Rates are sums over the sockets, and the frequency is the mean of those with ranks.",
      report.nodes > 1 && "Each node's time starts with its first rank.",
      lanes.length < report.sockets &&
        `Regions are drawn for ${lanes.length} of ${grouped(report.sockets)} sockets; timeline.csv has all.`));
}
