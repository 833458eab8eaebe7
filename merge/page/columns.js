// The columns of the tables of regions, and all figures of one region.
/**
 * @typedef {{index: number, name: string, figures: Figure[], errors: Errors, hosts: Hosts, finding?: Finding,
 *            calls?: number}} Row
 * @typedef {{title: string, key: (row: Row, slots: string) => Figure | string, cell: (row: Row) => Child,
 *            isTopDown?: boolean}} Column Top-down is sorted by one kind of slots.
 */

const slotKinds = [["retiring", "retiring", "tma_retiring"], ["speculation", "bad speculation", "tma_bad_speculation"],
  ["frontend", "front end", "tma_frontend_bound"], ["memory", "back end: memory", "tma_memory_bound"],
  ["backend", "back end: core", "tma_core_bound"], ["backend", "back end", "tma_backend_bound"],
  ["other", "other thread", "tma_smt_contention"]];

/**
 * Level 2 replaces the back end where it is known.
 * @param {Figure[]} figures
 */
function slotsOf(figures) {
  const level2 = figureOf(figures, "tma_memory_bound") !== null && figureOf(figures, "tma_core_bound") !== null;
  const leftOut = level2 ? ["tma_backend_bound"] : ["tma_memory_bound", "tma_core_bound"];
  return slotKinds.filter(([, , metric]) => !leftOut.includes(metric) && figureOf(figures, metric) !== null);
}

/** @param {Row} row */
function topDownBar({figures}) {
  if (figureOf(figures, "tma_retiring") === null) return "–";
  const slots = slotsOf(figures);
  const text = slots.map(([, words, metric]) => `${words} ${metricText(figureOf(figures, metric), metric)}`).join(", ");
  const parts = slots.map(([colour, , metric]) => {
    const share = sizeOf(figureOf(figures, metric));
    return filled(segment(colour, share), {}, [share >= 0.15 && (100 * share).toFixed(0)]);
  });
  return html("span", {class: "with-bar", title: text, role: "img", "aria-label": text}, text.includes("~") && "~",
    html("span", {class: "stack"}, ...parts));
}

/**
 * With its error, if it has one; and a rank with its world and its host.
 * @param {Row} row @param {string} metric
 */
function figureText({figures, errors, hosts}, metric) {
  const figure = figureOf(figures, metric), error = errorText(figure, errors[Number(metricIndex.get(metric))]);
  const isRank = metricNamed(metric).kind === "index" && metric.endsWith("_rank");
  const world = isRank && report.worlds > 1 ? figureOf(figures, metric.replace(/rank$/, "world")) : null;
  const whose = [world !== null && `of world ${world}`, isRank && hosts[metric] && `on ${hosts[metric]}`];
  return annotated(metricText(figure, metric),
    error ? html("span", {title: "The truth is this near 95 times in 100"}, error) : whose.filter(Boolean).join(" "));
}

/** @param {string} title @param {string} metric @returns {Column} */
function plainColumn(title, metric) {
  return {title, key: row => figureOf(row.figures, metric), cell: row => figureText(row, metric)};
}

/**
 * With its share of the job's as a bar.
 * @param {string} title @param {string} metric @returns {Column}
 */
function barColumn(title, metric) {
  const plain = plainColumn(title, metric), whole = sizeOf(figureOf(job.inclusive, metric));
  return {...plain, cell: row => {
    const share = sizeOf(figureOf(row.figures, metric)) / whole;
    return html("span", {class: "with-bar"}, plain.cell(row), whole > 0 &&
      html("span", {class: "bar", title: `${percent(share)} of the job's`}, segment("accent", share)));
  }};
}

/** @param {string} title @param {"calls" | "ranks" | "threads"} name @returns {Column} */
function countColumn(title, name) {
  /** @param {Row} row */
  const key = row => (name === "calls" && row.calls) || report.regions[row.index][name];
  return {title, key, cell: row => key(row) !== null && grouped(Number(key(row)))};
}

/**
 * Those with a figure in any region.
 * @param {Shown[]} list @returns {Column[]}
 */
function columnsOf(list) {
  /** @param {string} metric */
  const known = metric => report.regions.some(region => figureOf(region.inclusive, metric) !== null);
  return list.filter(({metric}) => known(metric) && (report.regionCount || metric !== "time_share"))
    .map(({metric, label: title, asShare}) => metric === "tma_backend_bound"
      ? {title, key: (row, slots) => figureOf(row.figures, slots), cell: topDownBar, isTopDown: true}
      : (asShare ? barColumn : plainColumn)(title, metric));
}

function regionColumns() {
  const columns = columnsOf(report.columns);
  if (report.regionCount) {
    if (report.regions.some(region => Number(region.threads) > 1)) columns.unshift(countColumn("Threads", "threads"));
    if (report.regions.some(region => region.ranks < report.ranks)) columns.unshift(countColumn("Ranks", "ranks"));
    columns.unshift(countColumn("Calls", "calls"));
  }
  if (report.findings.length) {
    columns.push({title: "Finding", key: row => row.finding ? row.finding.verdict : null,
      cell: row => row.finding ? verdictBadge(row.finding.verdict) : null});
  }
  return columns;
}

/** @param {Row} row */
function allFigures(row) {
  const known = report.metrics.filter(({name}, index) =>
    row.figures[index] !== null && (report.worlds > 1 || !name.endsWith("_world")));
  return html("div", {class: "figures"}, ...[...new Set(known.map(groupOf))].map(group =>
    html("div", {}, html("h3", {}, group), html("dl", {}, ...known.filter(metric => groupOf(metric) === group)
      .map(({name, formula}) => html("div", {title: `${name}: ${formula}`},
        html("dt", {}, metricLabel(name)), html("dd", {}, figureText(row, name))))))));
}
