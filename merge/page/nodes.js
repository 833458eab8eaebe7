// The nodes side by side, and those that stand out.
/** @param {HeatRow} row */
function nodeRowTitle(row) {
  return row.region === null ? rowTitle(row) : `Time in ${rowTitle(row)}`;
}

/** For the head of the page. */
function outlierNotice() {
  const {rows, listed, outliers} = report.nodeHeat, named = listed.slice(0, Math.min(outliers, 3));
  /** @param {ListedNode} node */
  const reasons = ({figures, isOutlier}) => {
    const all = rows.map((row, index) => ({row, excess: excessOf(row, {value: figures[index]})}))
      .filter((_, index) => isOutlier[index]);
    return [...all.slice(0, 1), ...all.slice(1).filter(({row}) => row.region === null).slice(0, 1)]
      .map(({row, excess}) => `${nodeRowTitle(row).replace(/^.(?=[a-z])/, first => first.toLowerCase())} is ` +
        `${excessText(excess)} the median`).join(", and its ");
  };
  return outliers > 0 && html("div", {class: "caution", id: "outliers"},
    ...named.map((node, index) => html("p", {}, html("span", {}, `${node.host} stands out:`), ` its ${reasons(node)}. `,
      index + 1 === named.length && html("a", {href: "#nodes"},
        outliers > named.length ? `See ${grouped(outliers - named.length)} more` : "See the nodes"))));
}

function spreadTable() {
  const {rows, count} = report.nodeHeat;
  /** @param {"low" | "high"} end */
  const extremes = end => rows.map(row => annotated(metricText(row[end].value, row.metric), `on ${row[end].who}`));
  /** @param {HeatRow} row @returns {Figure} */
  const median = row => Array.isArray(row.low.value) && Array.isArray(row.high.value) ? [row.centre] : row.centre;
  return filled(plainTable([{heading: "Spread", cells: rows.map(nodeRowTitle)},
    {heading: "Lowest", cells: extremes("low")},
    {heading: "Median", cells: rows.map(row => metricText(median(row), row.metric))},
    {heading: "Highest", cells: extremes("high")},
    ...count > 2 ? [{heading: "Outliers", cells: rows.map(row => row.outliers ? grouped(row.outliers) : "none")}]
      : []]),
  {class: "scroller spread"}, []);
}

function nodeTable() {
  const {rows, listed} = report.nodeHeat;
  /** @param {ListedNode} node @param {number} index */
  const cell = ({figures, isOutlier}, index) => {
    const text = metricText(figures[index], rows[index].metric);
    return !isOutlier[index] ? text
      : annotated(html("strong", {}, text), excessText(excessOf(rows[index], {value: figures[index]})));
  };
  const columns = rows.map((row, index) =>
    ({heading: nodeRowTitle(row), cells: listed.map(node => cell(node, index)), isOfRegion: row.region !== null,
      hasOutlier: listed.some(node => node.isOutlier[index])}));
  return plainTable([{heading: "Node", cells: listed.map(node => node.host)},
    {heading: "Ranks", cells: listed.map(node => grouped(node.ranks))},
    ...columns.filter(column => !column.isOfRegion),
    ...columns.filter(column => column.isOfRegion && column.hasOutlier).slice(0, 2)]);
}

function nodesSection() {
  const {count, rows, listed, outliers} = report.nodeHeat;
  if (count < 2 || !rows.length) return null;
  // The map of a few nodes has room for their figures.
  const isSmall = count <= 4, map = heatMap("node", report.nodeHeat, "median");
  return section("nodes", "Nodes",
    listed.length > 0 && (!isSmall || outliers > 0) && nodeTable(),
    listed.length < count && note(outliers > listed.length
      ? `These are ${listed.length} of the ${grouped(outliers)} nodes that stand out.`
      : outliers ? `None of the other ${grouped(count - outliers)} nodes is an outlier in these figures.`
        : `None of the ${grouped(count)} nodes is an outlier in these figures.`),
    html("div", {class: isSmall ? "beside" : ""}, html("div", {class: "map"}, ...map), spreadTable()),
    note("A node's time in a region is the mean over its ranks, without nested regions.",
      count > 2 && "An outlier is further from the median than both 10% and five median deviations.",
      count > 2 && report.stepColumns.length > 0 && "A node that ran other steps than most is not judged."));
}
