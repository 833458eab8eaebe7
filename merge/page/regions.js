// The tree of regions, which can be sorted, folded and searched.
/** @type {number[][]} */
const childrenOf = report.regions.map(() => []);
report.regions.forEach((region, index) => index && childrenOf[region.parent].push(index));

/**
 * @template Item
 * @param {Item[]} list @param {Item} item
 */
function toggle(list, item) {
  list.includes(item) ? list.splice(list.indexOf(item), 1) : list.push(item);
}

class RegionTable {
  /** @param {string} id @param {Column[]} columns @param {string} sortedBy */
  constructor(id, columns, sortedBy) {
    this.id = id;
    /** @type {Column[]} */
    this.columns = [{title: "Region", key: row => row.name, cell: () => null}, ...columns];
    /** Of the table that is being drawn. */
    this.drawn = this.columns;
    this.view = view.tables[id] = view.tables[id] || {sortedBy, descending: true, slots: "tma_backend_bound",
      exclusive: false, search: "", toggled: [], unabridged: [], detailed: []};
    this.element = html("div", {class: "scroller"});
    onNewMedium.push(() => this.draw());
    this.draw();
  }

  /**
   * Small subtrees start folded.
   * @param {number} index
   */
  isFolded(index) {
    const isSmall = sizeOf(figureOf(report.regions[index].inclusive, "time_share")) < 0.05;
    return (report.regions.length > 30 && isSmall) !== this.view.toggled.includes(index);
  }

  /** @param {number} index @param {boolean} exclusive @returns {Row} */
  row(index, exclusive = this.view.exclusive) {
    const region = report.regions[index];
    return {index, name: index || exclusive ? regionName(index) : "(job)",
      figures: exclusive ? region.exclusive : region.inclusive,
      errors: exclusive ? region.exclusiveErrors : region.inclusiveErrors,
      hosts: exclusive ? region.exclusiveHosts : region.inclusiveHosts,
      finding: report.findings.find(one => one.region === index && (index || one.withNested !== exclusive))};
  }

  /**
   * Missing figures come last either way.
   * @param {number[]} indices
   */
  sorted(indices) {
    const {sortedBy, slots, descending} = this.view;
    const {key} = this.columns.find(column => column.title === sortedBy) || this.columns[0];
    return indices.map(index => this.row(index)).sort((one, other) => {
      const a = key(one, slots), b = key(other, slots);
      if (a === null || b === null) return Number(a === null) - Number(b === null);
      const order = typeof a === "string" || typeof b === "string" ? Number(a > b) - Number(a < b)
        : sizeOf(a) - sizeOf(b);
      return descending ? -order : order;
    });
  }

  /** The control that made the change keeps the focus through the redrawing. */
  changed() {
    const focused = document.activeElement ? document.activeElement.id : "";
    rememberView();
    this.draw();
    const successor = focused && document.getElementById(focused);
    if (successor) successor.focus({preventScroll: true});
  }

  /** @param {string} id @param {Child} text @param {Record<string, string>} attributes @param {() => unknown} change */
  control(id, text, attributes, change) {
    return button(text, {id: `${this.id}-${id}`, ...attributes}, () => {
      change();
      this.changed();
    });
  }

  /** @param {Row} row @param {number} depth @param {boolean} foldable */
  lines(row, depth, foldable) {
    const id = row.index ? String(row.index) : row.name, open = !this.isFolded(row.index);
    const isDetailed = this.view.detailed.includes(id);
    const name = html("div", {class: "name"},
      foldable ? this.control(`fold-${id}`, open ? "▾" : "▸",
        {class: "fold", "aria-expanded": String(open), "aria-label": `Regions in ${row.name}`},
        () => toggle(this.view.toggled, row.index)) : html("span", {class: "fold"}),
      swatch(row.index || row.figures === job.exclusive ? regionColour(row.index) : ""),
      this.control(`details-${id}`, row.name,
        {title: row.index ? regionPath(row.index) : row.name, "aria-expanded": String(isDetailed)},
        () => toggle(this.view.detailed, id)));
    name.style.paddingLeft = `${Math.min(depth, 8)}em`;
    const line = html("tr", {}, html("th", {scope: "row"}, name),
      ...this.drawn.slice(1).map(column => html("td", {}, column.cell(row))));
    if (!isDetailed || this.drawn[1] !== this.columns[1]) return [line];
    const callers = report.regions[row.index].callers;
    return [line, ...callers ? [this.wideLine(`These calls were ${callers}.`)] : [], this.wideLine(allFigures(row))];
  }

  /** @param {Child} content */
  wideLine(content) {
    return html("tr", {class: "wide"}, html("td", {colspan: this.drawn.length}, content));
  }

  /**
   * The first of these rows, and a way to the rest.
   * @param {number} parent @param {Row[]} rows @param {(row: Row) => HTMLElement[]} linesOf
   */
  abridged(parent, rows, linesOf) {
    const most = parent > 0 ? 6 : 15;
    if (rows.length <= most + 2 || this.view.unabridged.includes(parent)) return rows.flatMap(linesOf);
    const rest = `${grouped(rows.length - most)} more${parent > 0 ? ` in ${regionName(parent)}` : ""}`;
    return [...rows.slice(0, most).flatMap(linesOf), this.wideLine(printing ? `And ${rest}; report.csv has all.`
      : this.control(`more-${parent}`, `Show ${rest}`, {class: "more"}, () => this.view.unabridged.push(parent)))];
  }

  /** @param {number} parent @param {number} depth @returns {HTMLElement[]} */
  subtree(parent, depth) {
    return this.abridged(parent, this.sorted(childrenOf[parent]), row => [
      ...this.lines(row, depth, childrenOf[row.index].length > 0),
      ...this.isFolded(row.index) ? [] : this.subtree(row.index, depth + 1)]);
  }

  matches() {
    const found = report.regions.map((_, index) => index)
      .filter(index => index && regionName(index).toLowerCase().includes(this.view.search.toLowerCase()));
    if (!found.length) return [this.wideLine("No region has that in its name.")];
    return this.abridged(-1, this.sorted(found), row => this.lines({...row, name: regionPath(row.index)}, 0, false));
  }

  /** Says by which slots top-down is sorted, and offers the others. */
  slotChoice() {
    const kinds = slotKinds.filter(([, , metric]) =>
      report.regions.some(region => figureOf(region.inclusive, metric) !== null));
    const choice = html("select", {id: `${this.id}-slots`, "aria-label": "Sort top-down by", autocomplete: "off"},
      ...kinds.map(([, words, metric]) => html("option", {value: metric}, `by ${words}`)));
    choice.value = this.view.slots;
    choice.addEventListener("change", () => {
      this.view.slots = choice.value;
      this.changed();
    });
    return html("div", {}, choice);
  }

  /** @param {Column} column */
  heading(column) {
    const index = this.columns.indexOf(column), sorts = column.title === this.view.sortedBy;
    return html("th", {scope: "col", "aria-sort": !sorts ? "none" : this.view.descending ? "descending" : "ascending"},
      this.control(`sort-${index}`, column.title, {}, () => {
        this.view.descending = sorts ? !this.view.descending : index > 0;
        this.view.sortedBy = column.title;
      }), sorts && Boolean(column.isTopDown) && this.slotChoice());
  }

  draw() {
    refill(this.element, ...tablesOf(this.columns, columns => {
      this.drawn = columns;
      return html("table", {}, html("thead", {}, html("tr", {}, ...columns.map(column => this.heading(column)))),
        html("tbody", {}, ...this.view.search ? this.matches() : this.subtree(0, 0),
          ...report.regionCount ? this.lines(this.row(0, true), 0, false) : []),
        html("tfoot", {}, ...this.lines(this.row(0, false), 0, false),
          ...report.allMpi ? this.lines({index: 0, name: "(all MPI)", errors: {}, ...report.allMpi}, 0, false) : []));
    }));
  }

  /** The browser must not restore these by itself, which it does without a word to the table. */
  controls() {
    const exclusive = html("input", {type: "checkbox", id: `${this.id}-exclusive`, autocomplete: "off"});
    const search = html("input", {type: "search", id: `${this.id}-search`, autocomplete: "off",
      placeholder: "Find a region", "aria-label": "Find a region"});
    exclusive.checked = this.view.exclusive;
    search.value = this.view.search;
    for (const input of [exclusive, search]) {
      input.addEventListener("input", () => {
        this.view.exclusive = exclusive.checked;
        this.view.search = search.value;
        this.changed();
      });
    }
    return [report.regions.length > 11 && search,
      report.regions.some(region => region.parent) && html("label", {}, exclusive, "Without nested regions")];
  }
}

function regionsSection() {
  const columns = regionColumns(), held = report.regions.length - 1;
  const energy = columns.find(({title}) => report.columns.some(one => one.sorts && one.label === title));
  const table = new RegionTable("regions", columns, energy ? energy.title : "Time");
  return section("regions", "Regions",
    html("div", {class: "controls"}, ...table.controls(), legend(slotsOf(job.inclusive))), table.element,
    note(held ? "Times are means over the ranks that entered a region, and shares are of all ranks' time. " +
      "Energy and traffic are sums."
      : "The program marked no regions; --functions and --mpi make regions without a rebuild.",
    "Select a name for all its figures.",
    held < report.regionCount &&
      `The page holds the ${grouped(held)} longest of ${grouped(report.regionCount)} regions; report.csv has all.`));
}

/** A table of their own, as they would lie beyond the edge of the other. */
function eventsSection() {
  const isEvent = (/** @type {Shown} */ shown) => metricNamed(shown.metric).isEvent;
  const events = columnsOf(report.extraColumns.filter(isEvent));
  const others = columnsOf(report.extraColumns.filter(shown => !isEvent(shown)));
  const columns = [...events, ...others];
  if (!columns.length) return null;
  const table = new RegionTable("events", [plainColumn("Time", "time_s"), ...columns], columns[0].title);
  return section("events", !others.length ? "Events" : events.length ? "Events and other counters" : "Other counters",
    html("div", {class: "controls"}, ...table.controls()), table.element);
}
