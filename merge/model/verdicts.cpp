#include "merge/model/verdicts.hpp"

#include <algorithm>

#include "common/hardware/part_peaks.hpp"
#include "common/output/terminal.hpp"
#include "merge/base/wording.hpp"

namespace jobmeter::merge {
namespace {

// docs/findings.md gives the reason for each.
constexpr struct {
    double throttled = 0.2, lowered_limit = 0.98, at_limit = 0.95;
    double backend = 0.4, frontend = 0.25, bad_speculation = 0.2;
    double near_peak_flops = 0.6, near_peak_of_either_precision = 0.8, beyond_double = 1.05;
    double near_peak_traffic = 0.55, further_core_gb = 7, bytes_per_cycle_without_peaks = 1;
    double retiring = 0.5, flops_per_cycle = 0.5;
    double polling_retiring = 0.4, numerical_flops_per_cycle = 0.05;
    double paused_retiring = 0.1, paused_on_memory = 0.1, paused_bytes_per_cycle = 0.02;
} limits;

constexpr Verdict spinning_cores{
    "spinning", "Find what the threads wait for: a lock, a barrier, or another rank, which --mpi would show."};
constexpr Verdict capped{"power-limited", "Check the node's power cap: clocks, and so times, depend on it."};
constexpr Verdict memory_bound{"memory-bound",
                               "Move fewer bytes: block for the caches, fuse loops or use smaller types."};
constexpr Verdict latency_bound{"latency-bound",
                                "Make accesses contiguous or independent, so that more are under way at once."};
constexpr Verdict core_bound{
    "core-bound", "Do fewer or cheaper operations: vectorise, and shorten chains that depend on each other."};
constexpr Verdict near_peak{core_bound.name, "The cores have little more to give: only fewer operations would help."};
constexpr Verdict backend_bound{"back-end-bound",
                                "Telling the cause needs top-down level 2 and a well resolved memory traffic."};
constexpr Verdict backend_or_peak{
    backend_bound.name, "In double precision the cores are near their peak. In single precision, look at the caches."};
constexpr Verdict frontend_bound{"front-end-bound",
                                 "Shrink or straighten the hot code, as profile-guided optimisation does."};
constexpr Verdict bad_speculation{"bad speculation", "Make branches predictable, or replace them with arithmetic."};

std::optional<double> per(const Sums& sums, const Figure& amount, Quantity below) {
    return solid(ratio(amount, sums[below], too_large));
}

struct PeakShare {
    double least = 0, most = 0;
    bool is_single = false;  // mostly, as far as is known
};

struct Traffic {
    bool is_near_peak;
    std::string evidence;
};

class Pipeline {
public:
    Pipeline(const Hardware& hardware, const Region& job, const Region& region)
        : hardware_(hardware), job_(job), region_(region), sums_(region.exclusive) {
        const double socket_ns = 1e9 * sums_[Quantity::time].value() * static_cast<double>(region.sockets);
        const Conduct& conduct = region.conduct;
        if (sums_[Quantity::cycles].known() && socket_ns > 0 && conduct.user_known_ns > 0)
            threads_ = conduct.user_ns / conduct.user_known_ns * conduct.time_ns / socket_ns;
    }

    std::optional<Judgement> judge() const {
        const PeakShare peak = share_of_peak_flops();
        if (peak.least >= limits.near_peak_flops || peak.most >= limits.near_peak_of_either_precision)
            return Judgement{&near_peak, arithmetic()};
        const auto retiring = solid(sums_, "tma_retiring"), wasted = solid(sums_, "tma_bad_speculation"),
                   unfed = solid(sums_, "tma_frontend_bound"), stalled = solid(sums_, "tma_backend_bound");
        if (!retiring || !wasted || !unfed || !stalled) {
            const auto moved = traffic(sums_, region_.sockets, 0);
            if (job_.inclusive[Quantity::slots].known() || !hardware_.peaks || !moved || !moved->is_near_peak)
                return {};
            return Judgement{&memory_bound, "data moves " + moved->evidence};
        }
        const auto beyond = [](double share, double threshold) { return share >= threshold ? share : 0; };
        const double backend = beyond(*stalled, limits.backend), frontend = beyond(*unfed, limits.frontend),
                     speculation = beyond(*wasted, limits.bad_speculation),
                     largest = std::max({backend, frontend, speculation});
        if (largest == 0) {
            // A loop that spins retires as well as any, so only FLOPs show that the work is real.
            if (*retiring < limits.retiring || flops_per_cycle() < limits.flops_per_cycle) return {};
            return Judgement{&core_bound, whole_percent(*retiring) + " of slots retire, at " + arithmetic()};
        }
        if (largest == backend) return back_end(backend);
        if (largest == frontend)
            return Judgement{&frontend_bound, whole_percent(frontend) + " of slots get no operation"};
        return Judgement{&bad_speculation, whole_percent(speculation) + " of slots go to work that is thrown away"};
    }

private:
    // Of a whole core. Each of its hardware threads counts all its cycles, and only its own FLOPs.
    double flops_per_cycle() const {
        const double per_core = hardware_.cores > 0 ? std::clamp(threads_ / hardware_.cores, 1.0, 2.0) : 1;
        return per(sums_, sums_[Quantity::flops], Quantity::cycles).value_or(0) * per_core;
    }

    // Single precision has twice the peak, and most events do not say which it was.
    PeakShare share_of_peak_flops() const {
        if (!hardware_.peaks) return {};
        const double as_double = flops_per_cycle() / hardware_.peaks->flops;
        const double single = per(sums_, sums_[Quantity::single_flops], Quantity::flops).value_or(0);
        const double most = as_double * (1 - single / 2);
        return {as_double / 2, most > limits.beyond_double ? as_double / 2 : most,
                single > 0.5 || most > limits.beyond_double};
    }

    std::string arithmetic() const {
        std::string rate = rounded(flops_per_cycle()) + " FLOPs a cycle";
        if (!hardware_.peaks) return rate;
        const PeakShare peak = share_of_peak_flops();
        return fmt::format("{}, {} of the {}-precision peak", rate,
                           whole_percent(peak.least * (peak.is_single ? 1 : 2)), peak.is_single ? "single" : "double");
    }

    // With `threads` busy on each socket, or 0 to hold the traffic against the socket alone.
    std::optional<Traffic> traffic(const Sums& sums, size_t sockets, double threads) const {
        const Figure bytes = sums[main_traffic] + hbm_bytes(sums);
        const auto per_second = per(sums, bytes, Quantity::time);
        if (!per_second || sums.ranks_took_turns || !sockets) return {};
        const double giga = 1e9 * static_cast<double>(sockets), all_gb = *per_second / giga;
        std::string evidence = fmt::format("at {} GB/s per socket", rounded(all_gb));
        if (!hardware_.peaks)
            return Traffic{per(sums, bytes, Quantity::cycles) >= limits.bytes_per_cycle_without_peaks, evidence};

        const PeakRates& peaks = *hardware_.peaks;
        const double hbm_gb = per(sums, hbm_bytes(sums), Quantity::time).value_or(0) / giga;
        const double of_ddr = (all_gb - hbm_gb) / peaks.socket_gb,
                     of_hbm = peaks.hbm_gb > 0 ? hbm_gb / peaks.hbm_gb : 0;
        const double of_socket = std::max(of_ddr, of_hbm), of_nodes = of_socket / hardware_.numa_share;
        evidence +=
            fmt::format(", {} of {}", whole_percent(of_socket),
                        of_hbm > of_ddr ? "its HBM's peak" : fmt::format("its peak of {:.4g}", peaks.socket_gb));
        const double cores = std::clamp(threads, 1.0, std::max(hardware_.cores, 1.0));
        const double of_cores = threads > 0 ? all_gb / (peaks.core_gb + (cores - 1) * limits.further_core_gb) : 0;
        const double most = std::max(of_nodes, of_cores);
        if (most > of_socket && of_socket < limits.near_peak_traffic) {
            evidence +=
                fmt::format(" and {} {} can move", most < 1 ? whole_percent(most) + " of what" : "about all that",
                            of_cores > of_nodes ? counted(std::lround(cores), "core") : "the NUMA nodes in use");
        }
        return Traffic{most >= limits.near_peak_traffic, evidence};
    }

    Judgement back_end(double stalled) const {
        const auto on_memory = solid(sums_, "tma_memory_bound"), on_core = solid(sums_, "tma_core_bound");
        const bool level2 = on_memory && on_core;
        if (level2 && *on_core > *on_memory) {
            return {&core_bound, whole_percent(*on_core) + " of slots wait for execution units" +
                                     (flops_per_cycle() >= limits.flops_per_cycle ? ", at " + arithmetic() : "")};
        }
        const std::string slots = level2 ? whole_percent(*on_memory) + " of slots wait for loads and stores"
                                         : whole_percent(stalled) + " of slots stall in the back end";
        const auto own = traffic(sums_, region_.sockets, threads_);
        if (!own) return {&backend_bound, slots};
        if (own->is_near_peak) return {&memory_bound, slots + ", " + own->evidence};
        // Ranks in other regions may take the rest of the bandwidth.
        const auto all = traffic(job_.inclusive, job_.sockets, 0);
        if (level2 && hardware_.peaks && region_.ranks < job_.ranks && all && all->is_near_peak)
            return {&memory_bound, slots + ", while the whole job runs " + all->evidence};
        // In double precision these FLOPs would fill the arithmetic units, which also shows as waiting for loads.
        if (share_of_peak_flops().most >= limits.near_peak_flops)
            return {&backend_or_peak, slots + ", at " + arithmetic()};
        return {level2 ? &latency_bound : &backend_bound, slots + ", " + own->evidence};
    }

    const Hardware& hardware_;
    const Region &job_, &region_;
    const Sums& sums_;
    double threads_ = 0;  // that are busy on each of its sockets
};

}  // namespace

Hardware::Hardware(const Run& run) {
    const auto sockets = static_cast<double>(
        std::ranges::count_if(run.sockets, [](const RunSocket& socket) { return !socket.members.empty(); }));
    constexpr std::array rates{&PeakRates::socket_gb, &PeakRates::core_gb, &PeakRates::flops, &PeakRates::hbm_gb};
    if (sockets > 0) peaks.emplace();
    for (const RunSocket& socket : run.sockets) {
        if (socket.members.empty()) continue;
        bool smt = false;
        unsigned nodes_used = 0;
        for (const size_t index : socket.records) {
            smt |= std::ranges::any_of(run.records[index].core_plans, &CorePlan::smt);
            if (!run.is_scripts[index]) nodes_used = std::max(nodes_used, run.records[index].machine.numa_nodes_used);
        }
        const Machine& machine = run.first_record(socket).machine;
        cores += machine.cpus / (smt ? 2.0 : 1.0);
        numa_share += nodes_used && nodes_used < machine.numa_nodes ? 1.0 * nodes_used / machine.numa_nodes : 1;
        const double limit = machine.setting("power_limit_w").value_or(0),
                     usual = machine.setting("default_power_limit_w").value_or(0);
        if (limit > 0 && limit < limits.lowered_limit * usual && limit > limit_w)
            std::tie(limit_w, default_limit_w) = std::pair{limit, usual};
        const auto own = peaks_of(machine.model.value_or(""), machine.processor);
        if (!own) peaks.reset();
        if (!peaks) continue;
        for (const auto rate : rates) (*peaks).*rate += (*own).*rate;
    }
    // Divided only now, or the mean of a thousand equal sockets would not be their own figure.
    cores /= std::max(sockets, 1.0);
    numa_share /= std::max(sockets, 1.0);
    if (!peaks) return;
    for (const auto rate : rates) (*peaks).*rate /= sockets;
}

// PAUSE holds the core for up to 160 cycles, in microcode, with nothing to wait for in memory.
std::optional<Judgement> spinning(const Region& job, const Region& region) {
    const Sums& sums = region.exclusive;
    const auto flops = per(sums, sums[Quantity::flops], Quantity::cycles), retiring = solid(sums, "tma_retiring"),
               stalled = solid(sums, "tma_backend_bound"), wasted = solid(sums, "tma_bad_speculation");
    if (!flops || !retiring || !stalled || !wasted) return {};
    if (*flops >= no_flops_per_cycle || *stalled < limits.backend || *wasted > predictable) return {};
    // A poll between the pauses retires more. Where no count tells it from integer work, the rest of the job must.
    const auto heavy = solid(sums, "tma_heavy_operations");
    const bool is_numerical =
        per(job.inclusive, job.inclusive[Quantity::flops], Quantity::cycles) >= limits.numerical_flops_per_cycle;
    const bool polls = heavy ? *heavy >= *retiring / 2 : is_numerical && *retiring < limits.polling_retiring;
    if (*retiring > limits.paused_retiring && !polls) return {};
    const auto on_memory = solid(sums, "tma_memory_bound");
    const auto bytes = per(sums, sums[main_traffic] + hbm_bytes(sums), Quantity::cycles);
    if (on_memory ? *on_memory > limits.paused_on_memory : bytes.value_or(1) > limits.paused_bytes_per_cycle) return {};
    return Judgement{&spinning_cores, fmt::format("{} of slots stall, with no FLOPs and {}", whole_percent(*stalled),
                                                  on_memory ? "hardly any loads to wait for" : "hardly any traffic")};
}

std::optional<Judgement> power_capped(const Hardware& hardware, const Region& region) {
    const Sums& sums = region.exclusive;
    // Few sites let users read the throttled time, but a socket that draws all that it may is held back too.
    const auto throttled = solid(share_throttled(sums)), watts = solid(watts_of_a_socket(sums));
    if (hardware.limit_w <= 0 ||
        !(throttled ? throttled >= limits.throttled : watts >= limits.at_limit * hardware.limit_w))
        return {};
    return Judgement{&capped, fmt::format("a socket may draw {} W, where its default is {} W",
                                          rounded(hardware.limit_w), rounded(hardware.default_limit_w))};
}

std::optional<Judgement> bound_by_hardware(const Hardware& hardware, const Region& job, const Region& region) {
    return Pipeline{hardware, job, region}.judge();
}

std::string throttling_remark(const Region& region) {
    const double share = std::min(solid(share_throttled(region.exclusive)).value_or(0), 1.0);
    return share < limits.throttled ? ""
                                    : "; a power limit throttled the sockets for " + whole_percent(share) + " of it";
}

}  // namespace jobmeter::merge
