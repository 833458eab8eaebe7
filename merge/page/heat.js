// Heat maps of how ranks, and sockets, differ from their mean.
const fullHeat = 0.5;

/**
 * @param {Heat} heat @param {number} width
 * @param {(row: HeatRow) => string} titleOf @param {(row: HeatRow) => string} metricOf
 */
function drawHeat(heat, width, titleOf, metricOf) {
  const longestTitle = Math.max(...heat.rows.map(row => visible(titleOf(row)).length));
  const left = Math.min(7 * longestTitle + 10, 250, 0.36 * width), top = 20, rowHeight = 22;
  const cellWidth = Math.min(130, (width - left) / heat.columns.length), margin = cellWidth > 12 ? 2 : 0;
  const picture = canvas(width, top + heat.rows.length * rowHeight, "A heat map of differences from the mean");
  const labelWidth = Math.min(170, 7 * Math.max(...heat.columns.map(name => name.length)) + 10);
  const spacing = heat.columns.length <= 8 ? 1 : Math.ceil(labelWidth / cellWidth);
  heat.columns.forEach((name, index) => {
    const x = left + index * cellWidth, room = spacing * cellWidth;
    if (index % spacing || x + room > width + 1) return;
    const text = fitted(labelWidth > room ? name.replace(" socket ", ":").replace("rank ", "") : name, room);
    picture.append(spacing > 1 ? label(x, 13, text) : label(x + room / 2, 13, text, "middle"));
  });
  heat.rows.forEach((row, index) => {
    const y = top + index * rowHeight, metric = metricOf(row);
    picture.append(filled(label(left - 8, y + 14, fitted(titleOf(row), left - 8), "end strong"), {},
      [svg("title", {}, titleOf(row))]));
    row.cells.forEach(({value, who}, column) => {
      if (value === null) return;
      const x = left + column * cellWidth, excess = row.mean > 0 ? sizeOf(value) / row.mean - 1 : 0;
      const text = metricText(value, metric), side = excess < 0 ? "below" : "above";
      const cell = {x, y, width: cellWidth - margin, height: rowHeight - 2};
      picture.append(svg("rect", {...cell, class: "blank"}),
        svg("rect", {...cell, class: side, "fill-opacity": (0.8 * Math.min(1, Math.abs(excess) / fullHeat)).toFixed(2)},
          svg("title", {}, `${who}: ${text}, ${percent(Math.abs(excess))} ${side} the mean`)));
      const fits = cellWidth > 7 * text.length + 8;
      if (fits) picture.append(label(x + cell.width / 2, y + 14, text, "middle strong inert"));
    });
  });
  return picture;
}

/**
 * @param {string} noun @param {string} title @param {Heat} heat
 * @param {(row: HeatRow) => string} titleOf @param {(row: HeatRow) => string} metricOf
 */
function heatSection(noun, title, heat, titleOf, metricOf) {
  const each = Math.ceil(heat.count / heat.columns.length);
  return heat.count > 1 && heat.rows.length > 0 && section(`${noun}s`, title,
    chart(width => drawHeat(heat, width, titleOf, metricOf)),
    legend([["below", `${percent(fullHeat)} below the row's mean`], ["blank", "at the mean"],
      ["above", `${percent(fullHeat)} above`]]),
    each > 1 && note(`A column stands for up to ${grouped(each)} of the ${counted(heat.count, noun)},`,
      "and shows the one that is farthest from the mean."));
}

function ranksSection() {
  return heatSection("rank", "Time on each rank, without nested regions", report.rankHeat, row => regionPath(row.of),
    () => "time_s");
}

function socketsSection() {
  const titles = Object.fromEntries(report.heatRows.map(shown => [shown.metric, shown.label]));
  /** @param {HeatRow} row */
  const metricOf = row => report.metrics[row.of].name;
  return heatSection("socket", "Sockets", report.socketHeat, row => titles[metricOf(row)], metricOf);
}

/** Small ones leave room for another section beside them. */
function heatSections() {
  const parts = [ranksSection(), socketsSection()], small = Math.max(report.ranks, report.sockets) <= 8;
  return parts.some(Boolean) && html("div", {class: small ? "stacked half" : "stacked"}, ...parts);
}
