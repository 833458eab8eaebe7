// Each socket's die, with the traffic that entered each of its CHAs.
const meshWays = [{name: "up", dx: 0, dy: -1}, {name: "down", dx: 0, dy: 1}, {name: "left", dx: -1, dy: 0},
  {name: "right", dx: 1, dy: 0}];

/** @param {Die} die @param {Cha} cha @param {typeof meshWays[0]} way @returns {Figure} */
function inbound(die, cha, way) {
  const bytes = cha[`mesh_${way.name}_bytes`];
  return bytes !== null && (die.estimated || (way.dx && !die.mesh.mirrored_columns)) ? [bytes] : bytes;
}

/** @param {Figure} bytes */
function bytesText(bytes) {
  return spelt(bytes, value => withPrefix(value, "B"));
}

/** @param {Die} die @param {Layout} layout @param {number} busiest */
function drawDie(die, layout, busiest) {
  const pitch = 76, half = 19;
  const picture = canvas(layout.columns * pitch, layout.rows * pitch, `The die of ${die.name}`);
  for (let row = 0; row < layout.rows; ++row) {
    for (let column = 0; column < layout.columns; ++column) {
      const x = (column + 0.5) * pitch, y = (row + 0.5) * pitch;
      const cha = die.mesh.chas.find(one => one.row === row && one.column === column);
      const controller = layout.memory_controllers.some(place => place[0] === row && place[1] === column);
      picture.append(svg("rect", {x: x - half, y: y - half, width: 2 * half, height: 2 * half, rx: 5,
        class: cha ? "tile" : controller ? "tile controller" : "tile off"}),
      label(x, y + 4, cha ? String(cha.cha) : controller ? "IMC" : "off", cha ? "middle strong" : "middle"));
      for (const way of cha ? meshWays : []) {
        const bytes = inbound(die, /** @type {Cha} */ (cha), way), share = sizeOf(bytes) / busiest;
        if (!(share >= 0.005)) continue;
        // Drawn as if it travelled right, beside the opposite lane, and then turned.
        const shaft = 0.5 + 4.5 * share, head = shaft + 3, tip = -half - 2, tail = half + 2 - pitch;
        const outline = `M${tail} ${-shaft}H${tip - 9}V${-head}L${tip} 0L${tip - 9} ${head}V${shaft}H${tail}Z`;
        const turn = Math.atan2(way.dy, way.dx) * 180 / Math.PI;
        picture.append(svg("path", {d: outline, transform: `translate(${x} ${y}) rotate(${turn}) translate(0 8)`,
          class: `arrow accent${Array.isArray(bytes) ? " hollow" : ""}`},
        svg("title", {}, `${bytesText(bytes)} travelling ${way.name}`)));
      }
    }
  }
  return picture;
}

/** @param {Die} die */
function chaTable(die) {
  const headings = ["CHA", ...meshWays.map(way => way.name)].map(title => html("th", {scope: "col"}, title));
  return html("table", {}, html("thead", {}, html("tr", {}, ...headings)),
    html("tbody", {}, ...die.mesh.chas.map(cha => html("tr", {}, html("th", {scope: "row"}, String(cha.cha)),
      ...meshWays.map(way => html("td", {}, bytesText(inbound(die, cha, way))))))));
}

function meshSection() {
  const busiest = Math.max(0, ...report.dies.flatMap(die =>
    die.mesh.chas.flatMap(cha => meshWays.map(way => sizeOf(inbound(die, cha, way))))));
  const figures = report.dies.map(die => {
    const {layout, why_no_layout: why, mirrored_columns: mirrored} = die.mesh;
    return html("figure", {}, html("figcaption", {}, die.name),
      layout ? drawDie(die, layout, busiest) : note(`No map: ${why ? why.reason : "the layout is not known"}.`),
      !mirrored && note("Left and right are as counted, and swapped in every second column."),
      html("details", {class: "long"}, html("summary", {}, "Bytes into each CHA"), chaTable(die)));
  });
  return report.dieCount > 0 && section("mesh", "Mesh traffic", html("div", {class: "dies"}, ...figures),
    report.dies.some(die => die.mesh.layout) &&
      note(`An arrow is the data that entered a CHA's tile; the widest is ${bytesText(busiest)}, and a hollow one is`,
        "estimated. Memory controllers (IMC) and tiles that are off pass traffic on, but do not count it."),
    noteOfTheRest(report.dies.length, report.dieCount));
}
