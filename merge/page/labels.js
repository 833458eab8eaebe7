// What people call a metric. Most labels follow from the name, so a new metric needs no line here.
/** @type {Map<string, string>} */
const ownLabels = new Map(Object.entries({
  time_share: "Share of the time", time_min_s: "Shortest time", time_min_rank: "Fastest rank",
  time_min_world: "World of the fastest rank", time_max_s: "Longest time", time_max_rank: "Slowest rank",
  time_max_world: "World of the slowest rank", mpi_share: "Share in MPI", cpu_wait_s: "Waiting for a CPU",
  max_rss_bytes: "Peak memory", io_read_bytes: "Read by system calls", io_write_bytes: "Written by system calls",
  gpu_memory_bytes: "Peak GPU memory", node_rest_energy_j: "Energy of the rest of the node",
  memory_bytes: "Memory traffic", ipc: "Instructions a cycle", flops: "Floating-point operations",
  flops_per_s: "Arithmetic rate", flops_per_byte: "Arithmetic intensity", tma_frontend_bound: "Front-end bound",
  tma_backend_bound: "Back-end bound"}));

/** @param {string} name */
function metricLabel(name) {
  if (metricNamed(name).isEvent) return name;
  const words = name.replace(/^tma_|_(bytes_per_s|bytes|hz|j|w)$/g, "").replace(/(_?time)?_s$/, "_time")
    .replace(/_/g, " ").replace(/\b(cpu|gpu|dram|hbm|smt)\b/g, word => word.toUpperCase())
    .replace(/ (read|write)$/, " $1s");
  return ownLabels.get(name) || capitalised(words.trim());
}

/** @type {[string, (metric: Metric) => boolean][]} A metric belongs to the first that takes it. */
const metricGroups = [
  ["Events", metric => metric.isEvent],
  ["GPUs", metric => metric.name.startsWith("gpu_")],
  ["Top-down, of all slots", metric => metric.name.startsWith("tma_")],
  ["Time", metric => metric.unit === "s" || metric.kind === "index" || /share$|imbalance$/.test(metric.name)],
  ["Energy and power", metric => ["J", "W"].includes(metric.unit)],
  ["Memory and I/O", metric => metric.unit.startsWith("B")],
  ["Cores and clocks", () => true]];

/** @param {Metric} metric */
function groupOf(metric) {
  return metricGroups.filter(([, takes]) => takes(metric))[0][0];
}
