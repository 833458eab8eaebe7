// The report's data, as merge/output/page*.cpp writes it, and its figures as text.
"use strict";

/**
 * @typedef {number | [number] | null} Figure Null if missing, and in a list if estimated.
 * @typedef {{name: string, unit: string, kind: string, formula: string, isEvent: boolean}} Metric
 * @typedef {{metric: string, label: string, phrase: string, asShare: boolean, sorts: boolean,
 *            ifPositive: boolean}} Shown What the table in merge/base/metrics.cpp says of a metric in one view.
 * @typedef {{name: string, parent: number, calls: ?number, ranks: number, threads: ?number, inclusive: Figure[],
 *            exclusive: Figure[], inclusiveErrors: Errors, exclusiveErrors: Errors, callers: string,
 *            inclusiveHosts: Hosts, exclusiveHosts: Hosts}} Region
 *            The first is the job. Figures are in the order of the metrics.
 * @typedef {Record<number, number | undefined>} Errors By the index of a metric that is split among regions.
 * @typedef {Record<string, string | undefined>} Hosts By the name of a metric that is a rank's number.
 * @typedef {{isCause: boolean, at: number, ranks: number, rank: number, message: string}} Failure
 * @typedef {{region: number, withNested: boolean, verdict: string, timeShare: number, evidence: string,
 *            advice: string}} Finding
 * @typedef {{heading: string, metric?: string, cells: string[]}} TextColumn
 * @typedef {{name: string, regions: (?number)[]}} Lane
 * @typedef {{step: number, end: number, series: Record<string, Figure[]>, lanes: Lane[]}} Timeline
 * @typedef {{value: Figure, who: string, centre?: number}} HeatCell The centre of its launch, in place of the row's.
 * @typedef {{metric: string, region: ?number, label: string, centre: number, low: HeatCell, high: HeatCell,
 *            cells: HeatCell[], outliers?: number}} HeatRow The centre is the median of nodes, or else the mean.
 * @typedef {{count: number, columns: string[], rows: HeatRow[]}} Heat
 * @typedef {{host: string, ranks: number, figures: Figure[], isOutlier: boolean[]}} ListedNode By row of the map.
 * @typedef {{sockets: number, bytesPerSecond: number, cores: number, usedCores: number, flopsPerCycle: number,
 *            hertz: number, isMeasured: boolean}} Roofs
 * @typedef {{cha: number, row: ?number, column: ?number} & Record<string, ?number>} Cha
 * @typedef {{rows: number, columns: number, memory_controllers: number[][]}} Layout
 * @typedef {{layout: ?Layout, why_no_layout: ?{reason: string}, mirrored_columns: ?string, chas: Cha[]}} Mesh
 * @typedef {{name: string, estimated: boolean, mesh: Mesh}} Die
 * @typedef {{version: string, command: string, ranks: number, nodes: number, sockets: number, processors: string,
 *            exitStatus: ?number, complete: boolean, running: boolean, worlds: number, agentShare: number,
 *            started: ?string, user: string, batchId: string, account: string, labels: string[],
 *            requests: {subject: string, phrases: string[]}[], failureCount: number, failures: Failure[],
 *            markerShare: number, mpiShare: Figure, regionCount: number, metrics: Metric[], regions: Region[],
 *            findings: Finding[], tiles: Shown[], tileDetails: Shown[], columns: Shown[], extraColumns: Shown[],
 *            lines: Shown[], lackOfEnergy: ?string, caveats: string[], missingCount: number,
 *            missing: {what: string, hosts: string, reason: string, remedy: string, minor: boolean}[],
 *            warningCount: number, warnings: string[], dieCount: number, dies: Die[], timeline: Timeline,
 *            stepColumns: TextColumn[], stepNote: string, gpus: string,
 *            deviceColumns: TextColumn[], deviceNote: string, energyScope: string,
 *            placement: string, allMpi: ?{calls: number, figures: Figure[], hosts: Hosts}, roofs: ?Roofs,
 *            rankHeat: Heat, socketHeat: Heat, nodeHeat: Heat & {outliers: number, listed: ListedNode[]}}} PageData
 */

const reportText = String(/** @type {HTMLElement} */ (document.getElementById("data")).textContent);
/** @type {PageData} */
const report = JSON.parse(reportText);
const job = report.regions[0];
const metricIndex = new Map(report.metrics.map((metric, index) => [metric.name, index]));

/** @param {Figure[]} figures @param {string} metric @returns {Figure} */
function figureOf(figures, metric) {
  const index = metricIndex.get(metric);
  return index === undefined ? null : figures[index];
}

/**
 * Zero if missing, so only for sizes and order.
 * @param {Figure} figure
 */
function sizeOf(figure) {
  return Array.isArray(figure) ? figure[0] : figure || 0;
}

/** @param {Figure} figure @param {(value: number) => string} spell */
function spelt(figure, spell) {
  return figure === null ? "–" : (Array.isArray(figure) ? "~" : "") + spell(sizeOf(figure));
}

/** @param {number} value */
function threeDigits(value) {
  return value === 0 ? "0" : value >= 999.5 ? grouped(Math.round(value)) : value.toPrecision(3);
}

/** @param {number} count */
function grouped(count) {
  return count.toLocaleString("en-US");
}

/** @param {number} count @param {string} noun */
function counted(count, noun) {
  return `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * "12.3 kJ"
 * @param {number} value @param {string} unit
 */
function withPrefix(value, unit) {
  if (unit === "%") return percent(value);
  const prefixes = ["n", "µ", "m", "", "k", "M", "G", "T", "P", "E"];
  const [lowest, highest] = [["s", "J", "W"].includes(unit) ? -3 : 0, unit === "s" ? 0 : 6];
  const power = value > 0 ? Math.max(lowest, Math.min(highest, Math.floor(Math.log10(value / 0.9995) / 3))) : 0;
  return `${threeDigits(value / 1000 ** power)} ${prefixes[power + 3]}${unit}`.trim();
}

/** @param {number} share */
function percent(share) {
  return `${(100 * share).toFixed(share > 0 && share < 0.0995 ? 1 : 0)}%`;
}

/** @param {string} text */
function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** @param {string} name */
function metricNamed(name) {
  return report.metrics[Number(metricIndex.get(name))];
}

/** @param {Figure} figure @param {string} name */
function metricText(figure, name) {
  const {kind, unit} = metricNamed(name);
  if (kind === "index") return spelt(figure, String);
  if (unit === "%") return spelt(figure, percent);
  if (kind === "ratio" && !unit) return spelt(figure, value => value.toFixed(2));
  if (kind === "sum" && !unit && sizeOf(figure) < 1e6) return spelt(figure, value => grouped(Math.round(value)));
  return spelt(figure, value => withPrefix(value, unit));
}

/**
 * "±4%", for a figure that was split among regions.
 * @param {Figure} figure @param {number | undefined} error
 */
function errorText(figure, error) {
  if (!error || !sizeOf(figure)) return "";
  const share = error / sizeOf(figure);
  return share >= 9.995 ? "±>999%" : `±${Math.max(1, Math.round(100 * share))}%`;
}

/**
 * Shows the characters that would hide, or reorder the text around them.
 * @param {string} text
 */
function visible(text) {
  return text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, character => {
    const code = character.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code.padStart(4, "0")}` : `\\x${code.padStart(2, "0")}`;
  });
}

/**
 * The job stands for what no region covers.
 * @param {number} index
 */
function regionName(index) {
  if (index < 0) return "(other regions)";
  return index ? report.regions[index].name || '""' : report.regionCount ? "(unmarked)" : "(job)";
}

/**
 * The innermost few names.
 * @param {number} index
 */
function regionPath(index) {
  const names = [regionName(index)];
  for (let above = index > 0 ? report.regions[index].parent : 0; above; above = report.regions[above].parent) {
    if (names.length === 4) return `… / ${names.join(" / ")}`;
    names.unshift(regionName(above));
  }
  return names.join(" / ");
}

/** The regions with most time of their own, which have the same colour everywhere. */
const colouredRegions = report.regions
  .map((region, index) => ({index, share: sizeOf(figureOf(region.exclusive, "time_share"))}))
  .slice(1).sort((a, b) => b.share - a.share).slice(0, 8).map(entry => entry.index);

/**
 * A class of the style sheet.
 * @param {number} index
 */
function regionColour(index) {
  return !index ? "unmarked" : colouredRegions.includes(index) ? `hue${colouredRegions.indexOf(index)}` : "other";
}
