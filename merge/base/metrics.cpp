#include "merge/base/metrics.hpp"

#include <algorithm>
#include <stdexcept>

namespace jobmeter::merge {

const Absent impossible_shares{
    "a top-down share came out far outside 0 to 1, so the counts do not fit this core's formula",
    "measure a longer stretch; if it stays, report it with the output of `jobmeter doctor`"};

namespace {

using namespace view;
using Q = Quantity;
using K = MetricKind;

const Absent no_time{"no time was spent there", "mark a longer stretch of the program", {}, Cause::unsampled};
const Absent no_cycles{"the cores did no work there", "mark a longer stretch of the program"};
const Absent no_traffic{"no memory traffic fell there", "mark a longer stretch of the program"};

// Rounding in the hardware and groups that take turns move a share by a little. More is an error, which clamping
// would hide.
constexpr double share_noise = 0.02, share_limit = 0.1;

Figure share_of_slots(const Figure& part, const Sums& sums) {
    const Figure share = ratio(part, sums[Q::slots], no_cycles);
    if (!share.known()) return share;
    const double clamped = std::clamp(share.value(), 0.0, 1.0), excess = std::abs(share.value() - clamped);
    if (excess > share_limit || shares_are_impossible(sums)) return Figure::missing(impossible_shares);
    return Figure::real(clamped).estimated_if(share.estimated() || excess > share_noise);
}

Figure share(const Sums& sums, Q part) { return share_of_slots(sums[part], sums); }

template <Q sibling>
Figure share_without(const Sums& sums, Q parent) {
    return share_of_slots(sums[parent] - sums[sibling], sums);
}

template <Q below, const Absent& if_zero>
Figure divided_by(const Sums& sums, Q above) {
    return ratio(sums[above], sums[below], if_zero);
}

template <Q above>
Figure dividing(const Sums& sums, Q below) {
    return ratio(sums[above], sums[below], no_cycles);
}

Figure imbalance(const Sums& sums, Q longest) {
    const Figure excess = sums[longest] - sums[Q::time];
    return excess.known() && excess.value() <= 0 ? Figure::real(0) : ratio(excess, sums[Q::time], no_time);
}

Figure mean_of_sockets(const Sums& sums, Q seconds) {
    return sums[seconds] * ratio(sums[Q::time], sums[Q::socket_seconds], no_time);
}

Figure mean_of_gpus(const Sums& sums, Q seconds) {
    return sums[seconds] * ratio(sums[Q::time], sums[Q::gpu_seconds], no_time);
}

// Where a metric is shown that the table lacks.
constexpr unsigned own_columns = extra_table | page_extra | diff_extra;
constexpr int last_place = 100;

constexpr auto per_second = divided_by<Q::time, no_time>;
constexpr std::nullptr_t as_is = nullptr;
constexpr Display plain, giga{Display::giga}, percent{Display::percent};

// A row is: name, unit, kind, topic and formula; then its quantity, how it follows from that, and its display; and then
// where it is shown. The order of the rows is that of the files' columns.
// clang-format off
constexpr Metric metric_table[] = {
    {"time_s", "s", K::time, "time", "mean over ranks; of the job, the longest socket's", Q::time, as_is, plain,
     {{headline, "Time"}, {main_table | diff_main | over_nodes, "time"}, {page_table, "Time"}}},
    {"time_share", "", K::share, "", "part of all ranks' time", Q::time_share, as_is, percent,
     {{main_table | diff_main | as_share, "share"}, {page_table | as_share, "Share"}}},
    {"time_min_s", "s", K::time, "", "shortest time of a rank", Q::time_min, as_is, plain,
     {{main_table | if_room | if_ranks, "min"}, {page_table | if_room | if_ranks, "Shortest"}}},
    {"time_min_rank", "", K::index, "", "the rank of time_min_s", Q::time_min_rank},
    {"time_min_world", "", K::index, "", "the world of time_min_rank", Q::time_min_world},
    {"time_max_s", "s", K::time, "", "longest time of a rank", Q::time_max, as_is, plain,
     {{main_table | if_room | if_ranks, "max"}, {page_table | if_room | if_ranks, "Longest"}}},
    {"time_max_rank", "", K::index, "", "the rank of time_max_s", Q::time_max_rank, as_is, {Display::plain, "rank"},
     {{main_table | if_room | if_ranks, "slowest"}, {page_table | if_ranks, "Slowest rank"}}},
    {"time_max_world", "", K::index, "", "the world of time_max_rank", Q::time_max_world},
    {"imbalance", "", K::ratio, "", "time_max_s / time_s - 1", Q::time_max, imbalance, percent,
     {{main_table | if_ranks, "imbal."}, {page_table | if_ranks, "Imbalance"}}},
    {"thread_imbalance", "", K::ratio, "", "longest thread / mean thread - 1", Q::thread_imbalance, as_is, percent,
     {{main_table | if_positive, "thr.imb."}, {page_table | if_positive, "Thread imbalance"}}},
    {"mpi_share", "", K::share, "", "time in MPI calls / time", Q::mpi_share, as_is, percent},
    {"cpu_time_s", "s", K::sum, "CPU time", "user and system time of ranks, threads and children", Q::cpu_time, as_is,
     plain, {{headline, "Time", "CPU time {}"}}},
    {"cpu_wait_s", "s", K::sum, "", "time that threads were runnable and not running", Q::cpu_wait, as_is, plain,
     {{headline, "Usage", "waited {} for a CPU", 3}, {diff_extra, "CPU wait"}}},
    {"max_rss_bytes", "B", K::sum, "", "peak resident memory, summed over ranks that run at once", Q::max_rss, as_is,
     {Display::mega}, {{headline, "Usage", "peak memory {}", 2}, {page_tile, "Peak memory"}, {diff_extra, "peak"}}},
    {"io_read_bytes", "B", K::sum, "", "bytes read by system calls", Q::io_read, as_is, {Display::mega},
     {{headline, "Usage", "read {}", 2}, {tile_detail, "Written", "{} read"}, {diff_extra, "read"}}},
    {"io_write_bytes", "B", K::sum, "", "bytes written by system calls", Q::io_write, as_is, {Display::mega},
     {{headline, "Usage", "wrote {}", 2}, {page_tile, "Written"}, {diff_extra, "written"}}},
    {"suspended_s", "s", K::time, "", "time in which the job was stopped, which is in no other figure", Q::suspended,
     as_is, plain, {{headline | if_positive, "Time", "suspended for another {}"},
                    {tile_detail | if_positive, "Time", "suspended for another {}"}}},

    {"total_energy_j", "J", K::sum, "", "the widest sum of meters that do not contain one another", Q::total_energy,
     as_is, plain,
     {{headline, "Energy", "total {}"}, {main_table | diff_main | over_nodes, "total"},
      {main_table | as_share, "share"}, {page_tile | page_table | as_share, "Total energy"}}},
    {"total_power_w", "W", K::rate, "", "total_energy_j / time_s", Q::total_energy, per_second, plain,
     {{tile_detail, "Total energy", "{} on average"}}},

    {"module_energy_j", "J", K::sum, "module energy", "count x scale", Q::module_energy, as_is, plain,
     {{headline, "Energy", "CPU-GPU modules {}"}, {extra_table | diff_extra, "modules"}, {page_extra, "Module energy"},
      {device_table, "energy", "", 1}}},
    {"module_power_w", "W", K::rate, "", "module_energy_j / time_s", Q::module_energy, per_second, plain,
     {{over_time, "Power", "modules", 1}, {device_table, "power", "", 1}}},
    {"gpu_energy_j", "J", K::sum, "GPU energy", "count x scale, of the GPUs that the job used", Q::gpu_energy, as_is,
     plain, {{headline, "Energy", "GPU {}"}, {main_table | diff_main | over_nodes, "GPU"}, {sweep_energy, "GPUs", "", 1},
             {page_tile | page_table, "GPU energy"}, {device_table, "energy"}}},
    {"gpu_power_w", "W", K::rate, "", "gpu_energy_j / time_s", Q::gpu_energy, per_second, plain,
     {{headline, "GPU", "{} on average", 2}, {tile_detail, "GPU energy", "{} on average"},
      {over_time, "Power", "GPUs", 1}, {device_table, "power"}}},
    {"gpu_utilization", "", K::share, "GPU utilization", "seconds with a kernel / seconds of the GPUs", Q::gpu_busy,
     divided_by<Q::gpu_seconds, no_time>, percent,
     {{headline, "GPU", "busy for {} of the time", 2}, {main_table | diff_extra, "GPU busy"},
      {page_tile | page_table, "GPU busy"}, {over_time, "GPU utilization", "GPUs busy", 1},
      {device_table, "busy", "", 2}}},
    {"gpu_frequency_hz", "Hz", K::ratio, "GPU frequency", "GPU clocks / seconds of the GPUs", Q::gpu_clock,
     divided_by<Q::gpu_seconds, no_time>, giga,
     {{headline, "GPU", "at {}", 2}, {tile_detail, "GPU busy", "at {}"}, {diff_extra, "GPU clock"},
      {over_time, "GPU frequency", "GPUs at", 1}, {device_table, "clock", "", 2}}},
    {"gpu_memory_bytes", "B", K::sum, "GPU memory", "sum of each GPU's highest use of its memory", Q::gpu_memory, as_is,
     giga, {{headline, "GPU", "peak memory {}", 2}, {device_table, "memory", "", 2}}},
    {"gpu_throttled_s", "s", K::time, "GPU throttling", "time_s x throttled seconds / seconds of the GPUs",
     Q::gpu_throttled, mean_of_gpus, plain,
     {{headline | if_positive, "GPU", "throttled for {}", 2}, {device_table, "throttled", "", 2}}},

    {"node_energy_j", "J", K::sum, "node energy", "count x scale", Q::node_energy, as_is, plain,
     {{headline, "Node", "{}", 3}, {device_table, "energy"}}},
    {"node_power_w", "W", K::rate, "", "node_energy_j / time_s", Q::node_energy, per_second, plain,
     {{headline, "Node", "{} on average", 3}, {over_time, "Power", "nodes", 1}, {device_table, "power"}}},
    {"node_cpu_energy_j", "J", K::sum, "", "count x scale", Q::node_cpu_energy, as_is, plain,
     {{headline, "Node", "CPUs {}", 3}}},
    {"node_memory_energy_j", "J", K::sum, "", "count x scale", Q::node_memory_energy, as_is, plain,
     {{headline, "Node", "memory {}", 3}}},
    {"node_gpu_energy_j", "J", K::sum, "", "count x scale", Q::node_gpu_energy, as_is, plain,
     {{headline, "Node", "accelerators {}", 3}}},
    {"node_rest_energy_j", "J", K::sum, "", "node_energy_j - the parts that have meters", Q::node_rest_energy, as_is,
     plain, {{headline, "Node", "the rest {}", 3}, {page_tile, "Rest of the node", "{}", 1}, {diff_extra, "rest of node"}}},

    {"package_energy_j", "J", K::sum, "package energy", "count x scale", Q::package_energy, as_is, plain,
     {{headline, "Energy", "package {}"}, {main_table | diff_main | over_nodes | sweep_energy, "package"},
      {main_table | as_share, "share"}, {page_tile | page_table | as_share, "Package energy"}}},
    {"package_power_w", "W", K::rate, "", "package_energy_j / time_s", Q::package_energy, per_second,
     {.low = 1, .high = 700},
     {{main_table | over_nodes, "power"}, {tile_detail, "Package energy", "{} on average"},
      {over_time, "Power", "package"}, {page_table | socket_heat, "Package power"}, {doctor_line, "Package energy"},
      {check_flops, "package power of a socket"}}},
    {"dram_energy_j", "J", K::sum, "DRAM energy", "count x scale", Q::dram_energy, as_is, plain,
     {{headline, "Energy", "DRAM {}", 1}, {main_table | diff_extra | sweep_energy, "DRAM"},
      {page_tile | page_table, "DRAM energy"}}},
    {"dram_power_w", "W", K::rate, "", "dram_energy_j / time_s", Q::dram_energy, per_second, {.low = 0.1, .high = 200},
     {{tile_detail, "DRAM energy", "{} on average"}, {over_time, "Power", "DRAM"},
      {socket_heat | over_nodes, "DRAM power"}, {doctor_line, "DRAM energy"}, {check_reads, "DRAM power of a socket"}}},
    {"core_energy_j", "J", K::sum, "core energy", "count x scale", Q::core_energy, as_is, plain,
     {{headline, "Energy", "of which cores {}"}, {doctor_line, "Core energy"}}},
    {"power_limited_s", "s", K::time, "power-limited time", "time_s x limited seconds / seconds of the sockets",
     Q::power_limited, mean_of_sockets, plain,
     {{headline | if_positive | quiet_if_denied, "Time", "power-limited for {}"},
      {tile_detail | if_positive, "Time", "throttled for {}"}, {doctor_line, "Power-limited time"}}},

    {"memory_read_bytes", "B", K::sum, "memory reads", "count x scale", Q::memory_read, as_is, plain,
     {{doctor_bytes, "read"}}},
    {"memory_write_bytes", "B", K::sum, "memory writes", "count x scale", Q::memory_write, as_is, plain,
     {{doctor_bytes, "write"}}},
    {"memory_bytes", "B", K::sum, "memory bandwidth", "reads + writes", Q::memory, as_is, plain,
     {{headline, "Work", "memory {}"}, {tile_detail, "Memory bandwidth", "{} in all"}, {doctor_bytes, "both"}}},
    {"memory_bandwidth_bytes_per_s", "B/s", K::rate, "", "memory_bytes / time_s", Q::memory, per_second, giga,
     {{main_table | diff_main | over_nodes, "memory"}, {page_tile | page_table, "Memory bandwidth"},
      {over_time | socket_heat, "Memory bandwidth", "memory"}, {doctor_line, "Memory traffic"}}},
    {"hbm_read_bytes", "B", K::sum, "HBM traffic", "count x scale", Q::hbm_read, as_is, {Display::mega},
     {{headline, "Work", "HBM read {}"}, {doctor_line, "HBM reads"}, {doctor_bytes, "read"}}},
    {"hbm_write_bytes", "B", K::sum, "HBM traffic", "count x scale", Q::hbm_write, as_is, plain,
     {{headline, "Work", "HBM written {}"}, {doctor_bytes, "write"}}},
    {"mesh_up_bytes", "B", K::sum, "mesh traffic", "bytes x links crossed upwards", Q::mesh_up, as_is, giga,
     {{extra_table, "mesh_up"}, {page_extra, "Mesh up"}, {diff_extra, "mesh up", "", 1}}},
    {"mesh_down_bytes", "B", K::sum, "mesh traffic", "bytes x links crossed downwards", Q::mesh_down, as_is, giga,
     {{extra_table, "mesh_down"}, {page_extra, "Mesh down"}, {diff_extra, "mesh down", "", 1}}},
    {"mesh_left_bytes", "B", K::sum, "mesh traffic", "bytes x links crossed leftwards", Q::mesh_left, as_is, giga,
     {{extra_table, "mesh_left"}, {page_extra, "Mesh left"}, {diff_extra, "mesh left", "", 1}}},
    {"mesh_right_bytes", "B", K::sum, "mesh traffic", "bytes x links crossed rightwards", Q::mesh_right, as_is, giga,
     {{extra_table, "mesh_right"}, {page_extra, "Mesh right"}, {diff_extra, "mesh right", "", 1}}},
    {"uncore_frequency_hz", "Hz", K::ratio, "uncore frequency", "uncore clocks / seconds of the sockets with ranks",
     Q::uncore_clock, divided_by<Q::uncore_seconds, no_time>, {Display::giga, "", 0.4, 5.5},
     {{main_table | diff_extra | over_nodes, "uncore"}, {page_tile | page_table, "Uncore frequency"},
      {over_time, "Uncore frequency", "uncore"}, {socket_heat | doctor_line, "Uncore frequency"},
      {check_reads, "uncore frequency"}}},

    {"cycles", "", K::sum, "cycles", "unhalted core cycles", Q::cycles},
    {"instructions", "", K::sum, "instructions", "instructions retired", Q::instructions},
    {"ipc", "", K::ratio, "", "instructions / cycles", Q::cycles, dividing<Q::instructions>, plain,
     {{headline, "Work", "IPC {}", 1}, {main_table | if_room, "IPC"}, {page_table, "IPC"},
      {tile_detail, "Arithmetic", "IPC {}"}, {doctor_line, "Cycles", "{} instructions a cycle"}}},
    {"core_frequency_hz", "Hz", K::ratio, "core frequency", "nominal_hz x cycles / ref_cycles", Q::unhalted_seconds,
     dividing<Q::cycles>, {Display::giga, "", 0.4, 6.5},
     {{headline, "Work", "cores at {}", 1}, {tile_detail, "Uncore frequency", "cores at {}"},
      {doctor_line, "Core frequency"}, {check_flops, "core frequency"}}},
    {"flops", "", K::sum, "FLOPs", "sum of N x flops_N", Q::flops},
    {"flops_per_s", "1/s", K::rate, "", "flops / time_s", Q::flops, per_second, {Display::giga, "FLOP/s"},
     {{headline | if_positive, "Work"}, {page_tile | if_positive, "Arithmetic"}, {doctor_line, "FLOPs", "{}", 1}}},
    {"flops_per_byte", "1/B", K::ratio, "", "flops / memory_bytes", Q::flops, divided_by<Q::memory, no_traffic>,
     {Display::plain, "FLOP/B"}},

    {"tma_retiring", "", K::share, "top-down", "retiring slots / slots", Q::retiring, share, percent,
     {{main_table | diff_slots, "ret"}, {doctor_line, "Top-down", "{} retiring"}}},
    {"tma_bad_speculation", "", K::share, "top-down", "wasted slots / slots", Q::bad_speculation, share, percent,
     {{main_table | diff_slots, "spec"}}},
    {"tma_frontend_bound", "", K::share, "top-down", "slots left unfed / slots", Q::frontend_bound, share, percent,
     {{main_table | diff_slots, "front"}}},
    {"tma_backend_bound", "", K::share, "top-down", "slots stalled / slots", Q::backend_bound, share, percent,
     {{main_table | diff_slots, "back"}, {page_table, "Top-down"}}},
    {"tma_smt_contention", "", K::share, "", "slots of the sibling / slots", Q::smt_contention, share, percent,
     {{main_table, "SMT"}}},
    {"tma_heavy_operations", "", K::share, "", "slots of heavy operations / slots", Q::heavy_operations, share,
     percent},
    {"tma_light_operations", "", K::share, "", "tma_retiring - tma_heavy_operations", Q::retiring,
     share_without<Q::heavy_operations>, percent},
    {"tma_branch_mispredicts", "", K::share, "", "slots lost to wrong branches / slots", Q::branch_mispredicts, share,
     percent},
    {"tma_machine_clears", "", K::share, "", "tma_bad_speculation - tma_branch_mispredicts", Q::bad_speculation,
     share_without<Q::branch_mispredicts>, percent},
    {"tma_fetch_latency", "", K::share, "", "slots waiting for a fetch / slots", Q::fetch_latency, share, percent},
    {"tma_fetch_bandwidth", "", K::share, "", "tma_frontend_bound - tma_fetch_latency", Q::frontend_bound,
     share_without<Q::fetch_latency>, percent},
    {"tma_memory_bound", "", K::share, "top-down level 2", "slots waiting for memory / slots", Q::memory_bound, share,
     percent, {{doctor_line, "Top-down level 2", "{} memory-bound"}}},
    {"tma_core_bound", "", K::share, "", "tma_backend_bound - tma_memory_bound", Q::backend_bound,
     share_without<Q::memory_bound>, percent},
};
// clang-format on

}  // namespace

std::span<const Metric> built_in_metrics() { return metric_table; }

std::vector<Metric> metrics_of_run(const Quantities& quantities) {
    std::vector<Metric> metrics{std::begin(metric_table), std::end(metric_table)};
    std::erase_if(metrics, [&](const Metric& metric) {
        return is_of_devices(metric.quantity) && !std::ranges::count(quantities.of_devices, metric.quantity);
    });
    for (Metric& metric : metrics) {
        if (std::ranges::count(quantities.unshown, metric.quantity)) std::ranges::fill(metric.showings, Showing{});
    }
    for (size_t i = 0; i < quantities.further.size(); ++i) {
        const auto& [name, unit, metric] = quantities.further[i];
        const std::string_view formula = name.starts_with(record::event_prefix) ? event_formula : "count x scale";
        Metric& added = metrics.emplace_back(Metric{metric, unit, K::sum, metric, formula, event_quantity(i)});
        if (std::ranges::count(quantities.counters, added.quantity))
            added.showings[0] = {own_columns | over_nodes | over_time | socket_heat, metric, metric, last_place};
    }
    return metrics;
}

double Metric::scaled(double value) const {
    if (display.scale == Display::percent) return 100 * value;
    return value / (display.scale == Display::giga ? 1e9 : display.scale == Display::mega ? 1e6 : 1);
}

std::string Metric::scaled_unit() const {
    constexpr const char* prefixes[] = {"", "M", "G", "%"};
    return prefixes[display.scale] + std::string{spoken_unit()};
}

bool Metric::has(view::View one) const {
    return std::ranges::any_of(showings, [&](const Showing& showing) { return showing.views & one; });
}

std::vector<Shown> shown_in(std::span<const Metric> metrics, unsigned views) {
    std::vector<Shown> shown;
    for (const Metric& metric : metrics) {
        for (const Showing& showing : metric.showings) {
            if (showing.views & views) shown.push_back({showing, &metric});
        }
        if ((views & own_columns) && !metric.showings[0].views && !find_metric(metric_table, metric.name))
            shown.push_back({{own_columns, metric.name, "{}", last_place}, &metric});
    }
    std::ranges::stable_sort(shown, {}, &Shown::place);
    return shown;
}

std::span<const Quantity> parts_of(Quantity counter) {
    static constexpr Q of_memory[] = {Q::memory_read, Q::memory_write};
    return counter == Q::memory ? of_memory : std::span<const Q>{};
}

const Metric* find_metric(std::span<const Metric> metrics, std::string_view name) {
    const auto found = std::ranges::find(metrics, name, &Metric::name);
    return found == metrics.end() ? nullptr : &*found;
}

const Metric& metric_named(std::string_view name) {
    if (const Metric* found = find_metric(metric_table, name)) return *found;
    throw std::logic_error("no metric is called " + std::string{name});
}

bool names_a_metric_or_column(std::string_view name) {
    constexpr std::string_view columns[] = {"region", "calls", "ranks",  "depth",   "estimated", "rank",
                                            "host",   "world", "socket", "start_s", "kind",      "threads"};
    if (name.ends_with(error_suffix) && find_metric(metric_table, name.substr(0, name.size() - error_suffix.size())))
        return true;
    return name.starts_with(exclusive_prefix) || std::ranges::count(columns, name) > 0 ||
           find_metric(metric_table, name) || find_metric(metric_table, std::string{name} + "_per_s");
}

std::string_view name_of(MetricKind kind) {
    constexpr std::string_view names[] = {"sum", "time", "rate", "ratio", "share", "index"};
    return names[static_cast<size_t>(kind)];
}

Figure hbm_bytes(const Sums& sums) { return sums[Q::hbm_read] + sums[Q::hbm_write]; }
Figure watts_of_a_socket(const Sums& sums) { return divided_by<Q::socket_seconds, no_time>(sums, Q::package_energy); }
Figure share_throttled(const Sums& sums) { return divided_by<Q::socket_seconds, no_time>(sums, Q::power_limited); }

bool shares_are_impossible(const Sums& sums) {
    const double slots = sums[Q::slots].value();
    return std::ranges::any_of(level1_quantities, [&](Q part) {
        const double value = sums[part].value();
        return value < -share_limit * slots || value > (1 + share_limit) * slots;
    });
}

}  // namespace jobmeter::merge
