// The head of the page, the findings, the steps, and what was not measured.
/** @param {Child[]} facts */
function factLine(...facts) {
  return facts.some(Boolean) && html("p", {class: "facts"}, facts.filter(Boolean).join(" · "));
}

function pageHead() {
  const {started, user, batchId, account, exitStatus} = report;
  const cautions = [report.running ? "The job was still running when this report was made."
    : !report.complete && "This run is incomplete.",
  Boolean(exitStatus) && !report.failures.some(failure => failure.isCause) &&
    `The job failed with exit status ${exitStatus}.`,
  report.warningCount > 0 && html("a", {href: "#warnings"}, `${counted(report.warningCount, "warning")} below`)];
  return html("header", {},
    html("p", {class: "brand"}, "jobmeter report"),
    html("h1", {title: report.command}, report.command || "(the command is not known)"),
    factLine(`${counted(report.ranks, "rank")} on ${counted(report.nodes, "node")}`, counted(report.sockets, "socket"),
      report.processors, report.gpus, report.placement, exitStatus !== null && `exit status ${exitStatus}`),
    factLine(started && `Started ${started.replace("T", " ").replace("Z", " UTC")}`, user && `user ${user}`,
      batchId && `batch job ${batchId}`, account && `account ${account}`),
    factLine(...report.requests.map(({subject, phrases}) =>
      phrases.length > 0 && `${capitalised(subject)}: ${phrases.join(", ")}`)),
    report.labels.length > 0 &&
      html("ul", {class: "labels", "aria-label": "Labels"}, ...report.labels.map(text => html("li", {}, text))),
    failureNotice(),
    cautions.some(Boolean) &&
      html("p", {class: "caution"}, ...cautions.map(caution => caution && html("span", {}, caution))),
    report.lackOfEnergy !== null && html("p", {class: "caution", id: "no-energy"},
      html("span", {}, "Energy was not measured:"), ` ${report.lackOfEnergy}. `,
      report.missingCount > 0 && html("a", {href: "#missing"}, "See the remedy")),
    outlierNotice(),
    tileRows(headlineTiles()),
    report.energyScope && note(`The total energy covers ${report.energyScope}.`));
}

function failureNotice() {
  const shown = report.failures.slice(0, 6);
  return shown.length > 0 && html("div", {class: "caution failure", id: "failures"},
    ...shown.map(({message}, index) => html("p", {}, index ? `${capitalised(message)}.`
      : html("strong", {}, capitalised(message.replace(/; [^"]*$/, ""))), !index && `${remarksIn(message)}.`)),
    noteOfTheRest(shown.length, report.failureCount));
}

/**
 * What follows a failure's own facts, of which a region's quoted name is the last.
 * @param {string} message
 */
function remarksIn(message) {
  return (message.match(/; [^"]*$/) || [""])[0];
}

/**
 * Rows of about equal length, where the window is wide.
 * @param {HTMLElement[]} tiles
 */
function tileRows(tiles) {
  const list = html("dl", {class: "tiles"}, ...tiles), mostAcross = 7;
  list.style.setProperty("--across", String(Math.ceil(tiles.length / Math.ceil(tiles.length / mostAcross)) || 1));
  return list;
}

function headlineTiles() {
  /** @param {string} metric */
  const ofJob = metric => figureOf(job.inclusive, metric) === null ? ""
    : metricText(figureOf(job.inclusive, metric), metric);
  /** @param {Shown} shown */
  const phraseOf = ({metric, phrase, ifPositive}) =>
    ofJob(metric) && (!ifPositive || sizeOf(figureOf(job.inclusive, metric)) > 0)
      ? phrase.replace("{}", ofJob(metric)) : "";
  /** @param {string} title */
  const detailOf = title => report.tileDetails.filter(shown => shown.label === title).map(phraseOf).find(Boolean) || "";
  const tiles = report.tiles.map(shown => [shown.label, phraseOf(shown), detailOf(shown.label)]);
  const events = report.metrics.filter(({name, isEvent}) => isEvent && ofJob(name)).slice(0, 4)
    .map(({name}) => [name, ofJob(name), "in all"]);
  return [
    ["Time", ofJob("time_s"), detailOf("Time")],
    ["CPU time", ofJob("cpu_time_s"),
      ofJob("cpu_wait_s") ? `of all ranks, and ${ofJob("cpu_wait_s")} of waiting for one` : "of all ranks"],
    ["In MPI", report.mpiShare === null ? "" : spelt(report.mpiShare, percent), "of the ranks' time"],
    ...tiles,
    ["IPC", sizeOf(figureOf(job.inclusive, "flops")) > 0 ? "" : ofJob("ipc"), ""], // else it is beside the FLOPs
    ...events,
  ].filter(([, value]) => value).map(([title, value, detail]) =>
    html("div", {}, html("dt", {}, title), html("dd", {class: "value"}, value), html("dd", {}, detail)));
}

/** @param {string} verdict */
function verdictBadge(verdict) {
  /** @type {Record<string, string>} */
  const colours = {"memory-bound": "memory", "latency-bound": "memory", "back-end-bound": "backend",
    "core-bound": "retiring", "front-end-bound": "frontend", "bad speculation": "speculation",
    "waiting in MPI": "other", "in the kernel or waiting": "other", "spinning": "other",
    "waiting for a GPU": "other"};
  return html("span", {class: `verdict ${colours[verdict] || "alarm"}`}, verdict);
}

/** @param {Finding} finding */
function findingItem(finding) {
  const wholeJob = !finding.region && finding.withNested;
  const ownCode = finding.region && !finding.withNested && report.regions.some(one => one.parent === finding.region);
  const share = `${percent(finding.timeShare)} of the time${ownCode ? ", in its own code" : ""}`;
  return html("li", {},
    html("div", {}, verdictBadge(finding.verdict)),
    html("div", {}, html("strong", {}, wholeJob ? "(job)" : regionPath(finding.region)),
      !wholeJob && html("p", {class: "note"}, share)),
    html("div", {}, html("p", {}, `${capitalised(finding.evidence)}.`),
      report.findings.find(one => one.advice === finding.advice) === finding && note(finding.advice)));
}

function findingsSection() {
  const items = report.findings.map(findingItem), first = items.splice(0, 6);
  return section("findings", "Findings",
    first.length ? html("ul", {class: "findings"}, ...first)
      : html("p", {}, "None: no large region crosses a threshold, or its figures are missing or estimated."),
    items.length > 0 &&
      html("details", {}, html("summary", {}, `${items.length} more`), html("ul", {class: "findings"}, ...items)),
    note(...report.caveats));
}

/** @param {string} id @param {string} title @param {TextColumn[]} columns @param {string} remark */
function tableSection(id, title, columns, remark) {
  const headed = columns.map(({heading, metric, cells}) =>
    ({heading: metric ? metricLabel(metric) : capitalised(heading), cells}));
  return columns.length > 0 && section(id, title, plainTable(headed), remark && note(remark));
}

function stepsSection() {
  return tableSection("steps", "Steps", report.stepColumns, report.stepNote);
}

function devicesSection() {
  return tableSection("devices", "GPUs and node meters", report.deviceColumns, report.deviceNote);
}

/** @param {number} shown @param {number} all */
function noteOfTheRest(shown, all) {
  return all > shown && note(`And ${grouped(all - shown)} more; report.json has all.`);
}

function missingSection() {
  /** @param {boolean} minor */
  const items = minor => report.missing.filter(cause => cause.minor === minor).map(cause => html("li", {},
    html("strong", {}, cause.what + (cause.hosts && ` on ${cause.hosts}`)), `: ${cause.reason}`,
    cause.remedy && note(`Remedy: ${cause.remedy}`)));
  const minor = items(true);
  return report.missingCount > 0 && section("missing", "Not measured", html("ul", {class: "messages"}, ...items(false)),
    minor.length > 0 && html("details", {},
      html("summary", {}, "Missing only outside regions, in some regions' own code or on single ranks"),
      html("ul", {class: "messages"}, ...minor)),
    noteOfTheRest(report.missing.length, report.missingCount));
}

function warningsSection() {
  return report.warningCount > 0 && section("warnings", "Warnings",
    html("ul", {class: "messages"}, ...report.warnings.map(warning => html("li", {}, warning))),
    noteOfTheRest(report.warnings.length, report.warningCount));
}

function pageFoot() {
  /** @param {number} share */
  const cost = share => `${(100 * share).toFixed(2)}%`;
  return html("footer", {}, note("~ marks a figure that may be off by more than 10%, and – one that is missing.",
    `jobmeter ${report.version} took ${cost(report.agentShare)} of a core on each socket, and its markers`,
    `${cost(report.markerShare)} of the ranks' time. report.json and the CSV files have every digit.`));
}
