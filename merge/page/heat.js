// Heat maps of how ranks, sockets and nodes differ from the usual one.
/** @param {HeatRow} row */
function rowTitle(row) {
  return row.region === null ? row.label || metricLabel(row.metric) : regionPath(row.region);
}

/**
 * As a share of the centre.
 * @param {HeatRow} row @param {{value: Figure, centre?: number}} cell
 */
function excessOf(row, {value, centre = row.centre}) {
  return value === null || sizeOf(value) === centre ? 0 : sizeOf(value) / centre - 1;
}

/**
 * "12% above"
 * @param {number} excess
 */
function excessText(excess) {
  if (excess >= 9) return "far above";
  return `${percent(Math.abs(excess))} ${excess < 0 ? "below" : "above"}`;
}

/** @param {HeatRow} row */
function farthestIn(row) {
  return excessOf(row, row.high) + 1e-5 >= -excessOf(row, row.low) ? row.high : row.low;
}

/**
 * The difference that gets the full colour. Among very many, even the extremes may lie within a few per cent.
 * @param {Heat} heat
 */
function fullHeat(heat) {
  return roundStep(clamp(Math.max(...heat.rows.map(row => Math.abs(excessOf(row, farthestIn(row))))), 0.05, 0.5));
}

/** @param {Heat} heat @param {number} width */
function heatLayout(heat, width) {
  const namesAll = heat.count <= 8, isNarrow = width < (namesAll ? 420 : 700);
  const longestTitle = Math.max(...heat.rows.map(row => visible(rowTitle(row)).length));
  const longestName = Math.max(...heat.rows.map(row => farthestIn(row).who.length + " 100% above".length));
  const left = isNarrow ? 0 : Math.min(characterWidth * longestTitle + 12, 250, (namesAll ? 0.36 : 0.22) * width);
  const right = width - (namesAll || isNarrow ? 0 : Math.min(characterWidth * longestName + 10, 0.32 * width));
  // In a narrow map, a row's texts stand above it.
  const above = !isNarrow ? 0 : namesAll ? 17 : 31;
  return {namesAll, isNarrow, left, right, top: 20, above, cellHeight: 20, rowHeight: above + (isNarrow ? 25 : 22),
    cellWidth: Math.min(130, (right - left) / heat.columns.length)};
}

/** @param {Heat} heat @param {ReturnType<heatLayout>} layout */
function heatHeadings(heat, {namesAll, left, right, cellWidth}) {
  const labelWidth = Math.min(170, characterWidth * Math.max(...heat.columns.map(name => name.length)) + 14);
  const spacing = namesAll ? 1 : Math.ceil(labelWidth / cellWidth), room = spacing * cellWidth;
  return heat.columns.map((name, index) => {
    const x = left + index * cellWidth;
    if (index % spacing || x + room > right + 1) return null;
    const text = fitted(labelWidth > room ? name.replace(" socket ", ":").replace("rank ", "") : name, room);
    return spacing > 1 ? svg("g", {}, svg("path", {d: `M${x} 3v15`, class: "tick"}), label(x + 4, 13, text))
      : label(x + room / 2, 13, text, "middle");
  });
}

/** @param {HeatRow} row @param {number} y @param {number} full @param {ReturnType<heatLayout>} layout */
function heatRow(row, y, full, {namesAll, isNarrow, left, right, above, cellHeight, cellWidth}) {
  const width = cellWidth - (cellWidth > 12 ? 2 : 0), farthest = farthestIn(row);
  const group = svg("g", {}, isNarrow ? label(0, y - above + 12, fitted(rowTitle(row), right), "strong")
    : label(left - 8, y + 14, fitted(rowTitle(row), left - 8), "end strong"));
  row.cells.forEach(({value, centre}, column) => {
    if (value === null) return;
    const x = left + column * cellWidth, excess = excessOf(row, {value, centre});
    const text = metricText(value, row.metric);
    const cell = {x, y, width, height: cellHeight}, opacity = 0.85 * Math.min(1, Math.abs(excess) / full);
    filled(group, {}, [svg("rect", {...cell, class: "blank"}),
      svg("rect", {...cell, class: excess < 0 ? "below" : "above", "fill-opacity": opacity.toFixed(2)}),
      cellWidth > characterWidth * text.length + 4 && label(x + width / 2, y + 14, text, "middle strong")]);
  });
  const excess = excessOf(row, farthest), column = row.cells.findIndex(cell => cell.who === farthest.who);
  if (namesAll || Math.abs(excess) < 0.0005) return group;
  const text = `${farthest.who}, ${excessText(excess)}`, classes = `farthest${Math.abs(excess) > 0.1 ? " strong" : ""}`;
  const x = left + cellWidth * row.cells.length, middle = left + column * cellWidth + width / 2;
  // A column of a pixel or two would be overlooked.
  return filled(group, {}, [column >= 0 && cellWidth < 6 && svg("rect", {x: middle - 3, y, width: 6, height: cellHeight,
    class: excess < 0 ? "below" : "above", "fill-opacity": Math.min(1, Math.abs(excess) / full).toFixed(2)}),
  isNarrow ? label(0, y - 5, text, classes) : label(x + 8, y + 14, text, classes),
  column >= 0 && svg("path", {d: `M${middle - 3} ${y}h6l-3 4Z`, class: "pointer"})]);
}

/** @param {Heat} heat @param {number} width @param {string} centre What the rows' centres are. */
function drawHeat(heat, width, centre) {
  const layout = heatLayout(heat, width), {left, top, above, rowHeight, cellHeight, cellWidth} = layout;
  const columns = heat.columns.length, full = fullHeat(heat);
  const picture = filled(canvas(width, top + heat.rows.length * rowHeight,
    `A heat map of differences from the ${centre}. The arrow keys step through it.`), {},
  [...heatHeadings(heat, layout),
    ...heat.rows.map((row, index) => heatRow(row, top + index * rowHeight + above, full, layout))]);
  readable(picture, {
    at(x, y) {
      const column = Math.floor((x - left) / cellWidth), row = Math.floor((y - top) / rowHeight);
      return column >= 0 && column < columns && row >= 0 && row < heat.rows.length ? row * columns + column : null;
    },
    afterKey(item, event) {
      if (item === null) return event.key.startsWith("Arrow") ? 0 : null;
      const row = Math.floor(item / columns), column = alongRow(item % columns, event, columns);
      if (column !== null) return row * columns + column;
      const down = Number(event.key === "ArrowDown") - Number(event.key === "ArrowUp");
      return down ? clamp(row + down, 0, heat.rows.length - 1) * columns + item % columns : null;
    },
    placeOf(item) {
      const x = left + item % columns * cellWidth, y = top + Math.floor(item / columns) * rowHeight + above;
      return {x: x + cellWidth / 2, y: y + cellHeight / 2, outline: `M${x} ${y}h${cellWidth}v${cellHeight}H${x}Z`};
    },
    describe(item) {
      const row = heat.rows[Math.floor(item / columns)], cell = row.cells[item % columns];
      const {value, who, centre: usual = row.centre} = cell;
      return [who || heat.columns[item % columns], `${rowTitle(row)}: ${metricText(value, row.metric)}`,
        value !== null && `${excessText(excessOf(row, cell))} the ${centre} of ${metricText(usual, row.metric)}`];
    }});
  return picture;
}

/** @param {string} noun @param {Heat} heat @param {string} centre */
function heatMap(noun, heat, centre) {
  const each = Math.ceil(heat.count / heat.columns.length), full = `${Math.round(100 * fullHeat(heat))}%`;
  return [chart(width => drawHeat(heat, width, centre)),
    legend([["below", `${full} below the ${centre}`], ["blank", `at the ${centre}`], ["above", `${full} above`]]),
    heat.count > 8 && note(each > 1 && `A column stands for up to ${grouped(each)} of the ` +
      `${counted(heat.count, noun)}, and shows the one that is farthest from the ${centre}.`,
    "Each row marks and names its farthest.")];
}

/** Small ones leave room for another section beside them. */
function heatSections() {
  /** @param {string} noun @param {string} title @param {Heat} heat @param {Child} remark */
  const part = (noun, title, heat, remark = null) =>
    heat.count > 1 && heat.rows.length > 0 && section(`${noun}s`, title, ...heatMap(noun, heat, "mean"), remark);
  const byLaunch = report.worlds > 1 && note("Each rank is compared with the mean of its own launch.");
  const parts = [part("rank", "Time on each rank, without nested regions", report.rankHeat, byLaunch),
    part("socket", "Sockets", report.socketHeat)];
  const small = Math.max(report.ranks, report.sockets) <= 8;
  return parts.some(Boolean) && html("div", {class: small ? "stacked half" : "stacked"}, ...parts);
}
