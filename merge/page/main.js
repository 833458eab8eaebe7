// Puts the page together.
document.title = visible(`jobmeter: ${report.command}`);
const nodes = nodesSection(), nodesComeFirst = report.nodeHeat.outliers > 0;
filled(document.body, {}, [pageHead(),
  html("main", {}, findingsSection(), stepsSection(), regionsSection(), eventsSection(), nodesComeFirst && nodes,
    devicesSection(), timelineSection(), rooflineSection(), heatSections(), !nodesComeFirst && nodes, meshSection(),
    missingSection(), warningsSection()),
  pageFoot(), readout]);
drawCharts();
drawCharts();  // once more, in case they brought a scroll bar
onNewMedium.push(drawCharts);
window.addEventListener("resize", drawCharts);
window.addEventListener("beforeprint", () => setMedium(true));
window.addEventListener("afterprint", () => setMedium(false));
// A link within the page leads to another entry of the history, which is to hold the same.
window.addEventListener("popstate", rememberView);
