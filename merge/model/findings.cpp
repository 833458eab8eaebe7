#include "merge/model/findings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "common/output/terminal.hpp"
#include "merge/base/wording.hpp"
#include "merge/model/model.hpp"

namespace jobmeter::merge {
namespace {

// docs/findings.md gives the reason for each.
constexpr struct {
    double time_share = 0.03, seconds = 0.02;
    double mpi_share = 1.0 / 3;
    double imbalance = 0.2, imbalance_cost = 0.03;
    double power_limited = 0.2;
    double backend = 0.4, frontend = 0.25, bad_speculation = 0.2;
    double bytes_per_cycle = 0.4;
    double retiring = 0.5, flops_per_cycle = 0.5;
} thresholds;

struct Verdict {
    std::string_view name, advice;
};

constexpr Verdict waiting_in_mpi{
    "waiting in MPI",
    "Look at the work before the call on the ranks that wait least, then at overlapping communication with work."};
constexpr Verdict starting_mpi{waiting_in_mpi.name,
                               "Starting and ending MPI takes a fixed time: measure a longer run."};
constexpr Verdict imbalanced{"imbalance", "Spread the work more evenly, or check the slowest rank's node."};
constexpr Verdict power_limited_clocks{"power-limited",
                                       "Check the node's power cap: clocks, and so times, depend on it."};
constexpr Verdict memory_bound_slots{"memory-bound",
                                     "Move fewer bytes: block for the caches, fuse loops or use smaller types."};
constexpr Verdict latency_bound_slots{"latency-bound",
                                      "Make accesses contiguous or independent, so that more are under way at once."};
constexpr Verdict core_bound_slots{
    "core-bound", "Do fewer or cheaper operations: vectorise, and shorten chains that depend on each other."};
constexpr Verdict backend_bound_slots{"back-end-bound",
                                      "Telling the cause needs top-down level 2 and a well resolved memory traffic."};
constexpr Verdict frontend_bound_slots{"front-end-bound",
                                       "Shrink or straighten the hot code, as profile-guided optimisation does."};
constexpr Verdict bad_speculation_slots{"bad speculation",
                                        "Make branches predictable, or replace them with arithmetic."};

struct Judgement {
    const Verdict* verdict;
    std::string evidence;
};

// Nothing is concluded from a figure that is missing or estimated.
std::optional<double> solid(const Figure& figure) {
    return figure.known() && !figure.estimated() ? std::optional{figure.value()} : std::nullopt;
}

std::optional<double> solid(const Sums& sums, std::string_view metric) { return solid(metric_named(metric).of(sums)); }

std::string whole_percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

// Judges a region without those nested in it.
class OwnCode {
public:
    OwnCode(const Model& model, const Region& region)
        : model_(model), sums_(region.exclusive), sockets_(region.sockets) {}

    std::optional<Judgement> as_mpi_call(std::string_view name, Count calls) const {
        const auto least = solid(sums_, "time_min_s"), most = solid(sums_, "time_max_s");
        std::string evidence = fmt::format("{} s a rank", rounded(sums_[Quantity::time].value()));
        if (least && most && *least < *most) {
            evidence = fmt::format("from {} s on {} to {} s on {}", rounded(*least),
                                   rank_name(Quantity::time_min_rank, Quantity::time_min_world), rounded(*most),
                                   rank_name(Quantity::time_max_rank, Quantity::time_max_world));
        }
        const bool once = name.starts_with("MPI_Init") || name == "MPI_Finalize";
        return Judgement{once ? &starting_mpi : &waiting_in_mpi,
                         fmt::format("{}, in {}", evidence, counted(calls, "call"))};
    }

    std::optional<Judgement> as_work() const {
        if (auto found = uneven_ranks()) return found;
        if (auto found = throttling()) return found;
        return top_down();
    }

private:
    std::string rank_name(Quantity rank, Quantity world) const {
        const RankId id{static_cast<unsigned>(sums_[world].count()), static_cast<unsigned>(sums_[rank].count())};
        const auto entry =
            std::ranges::lower_bound(model_.run.ranks, id, {}, [](const RunRank& one) { return one.rank->id; });
        return fmt::format("rank {}{}{}", id.rank, sums_[world].known() ? fmt::format(" of world {}", id.world) : "",
                           model_.nodes > 1 ? fmt::format(" ({})", model_.run.records[entry->record].host) : "");
    }

    std::optional<Judgement> uneven_ranks() const {
        const auto excess = solid(sums_, "imbalance");
        const double mean_s = sums_[Quantity::time].value(), job_s = model_.job().inclusive[Quantity::time].value();
        if (!excess || *excess < thresholds.imbalance || *excess * mean_s < thresholds.imbalance_cost * job_s)
            return {};
        return Judgement{&imbalanced, fmt::format("{} took {} s, {} over the mean of {} s",
                                                  rank_name(Quantity::time_max_rank, Quantity::time_max_world),
                                                  rounded(sums_[Quantity::time_max].value()), whole_percent(*excess),
                                                  rounded(mean_s))};
    }

    std::optional<Judgement> throttling() const {
        const auto share = solid(ratio(sums_[Quantity::power_limited], sums_[Quantity::socket_seconds], too_large));
        if (!share || *share < thresholds.power_limited) return {};
        return Judgement{&power_limited_clocks,
                         fmt::format("the sockets were throttled for {} of it", whole_percent(std::min(*share, 1.0)))};
    }

    std::optional<Judgement> top_down() const {
        const auto retiring = solid(sums_, "tma_retiring"), wasted = solid(sums_, "tma_bad_speculation"),
                   unfed = solid(sums_, "tma_frontend_bound"), stalled = solid(sums_, "tma_backend_bound");
        if (!retiring || !wasted || !unfed || !stalled) return {};
        const auto beyond = [](double share, double threshold) { return share >= threshold ? share : 0; };
        const double backend = beyond(*stalled, thresholds.backend), frontend = beyond(*unfed, thresholds.frontend),
                     speculation = beyond(*wasted, thresholds.bad_speculation),
                     largest = std::max({backend, frontend, speculation});
        if (largest == 0) return arithmetic(*retiring);
        if (largest == backend) return back_end(backend);
        if (largest == frontend)
            return Judgement{&frontend_bound_slots, whole_percent(frontend) + " of slots get no operation"};
        return Judgement{&bad_speculation_slots,
                         whole_percent(speculation) + " of slots go to work that is thrown away"};
    }

    // A loop that spins retires as well as any, so only FLOPs show that the work is real.
    std::optional<Judgement> arithmetic(double retiring) const {
        const auto per_cycle = solid(ratio(sums_[Quantity::flops], sums_[Quantity::cycles], too_large));
        if (retiring < thresholds.retiring || !per_cycle || *per_cycle < thresholds.flops_per_cycle) return {};
        return Judgement{&core_bound_slots, fmt::format("{} of slots retire, at {} FLOPs a cycle",
                                                        whole_percent(retiring), rounded(*per_cycle))};
    }

    Judgement back_end(double stalled) const {
        const auto on_memory = solid(sums_, "tma_memory_bound"), on_core = solid(sums_, "tma_core_bound");
        const bool level2 = on_memory && on_core;
        if (level2 && *on_core > *on_memory)
            return {&core_bound_slots, whole_percent(*on_core) + " of slots wait for execution units"};
        std::string evidence = level2 ? whole_percent(*on_memory) + " of slots wait for loads and stores"
                                      : whole_percent(stalled) + " of slots stall in the back end";

        const Figure bytes = sums_[Quantity::memory] + sums_[Quantity::hbm_read] + sums_[Quantity::hbm_write];
        const auto per_cycle = solid(ratio(bytes, sums_[Quantity::cycles], too_large));
        const auto per_second = solid(ratio(bytes, sums_[Quantity::time], too_large));
        if (!per_cycle || !per_second || sums_.ranks_took_turns || !sockets_) return {&backend_bound_slots, evidence};
        evidence += fmt::format(", at {} GB/s per socket ({} bytes a core cycle)",
                                rounded(*per_second / 1e9 / static_cast<double>(sockets_)), rounded(*per_cycle));
        if (*per_cycle >= thresholds.bytes_per_cycle) return {&memory_bound_slots, evidence};
        return {level2 ? &latency_bound_slots : &backend_bound_slots, evidence};
    }

    const Model& model_;
    const Sums& sums_;
    size_t sockets_;
};

// Summed over ranks.
Figure rank_seconds_of(const Region& region, const Sums& sums) {
    return static_cast<double>(region.ranks) * sums[Quantity::time];
}

// For each region, the ranks' time in the MPI calls nested in it.
std::vector<Figure> nested_mpi_seconds(const Model& model) {
    std::vector<Figure> seconds(model.regions.size());
    for (size_t i = seconds.size() - 1; i > 0; --i) {
        const Region& region = model.regions[i];
        const RecordRegion& node = model.tree.regions[i];
        seconds[node.parent] += is_mpi_call(node.name) ? rank_seconds_of(region, region.inclusive) : seconds[i];
    }
    return seconds;
}

}  // namespace

std::vector<Finding> find_limits(const Model& model) {
    const std::vector<Figure> mpi_seconds = nested_mpi_seconds(model);
    std::vector<Finding> findings;
    for (size_t i = 0; i < model.regions.size() && model.rank_seconds > 0; ++i) {
        const Region& region = model.regions[i];
        // The job's own times are the sockets', which include the stretches before a rank's start and after its end.
        const auto seconds_on_ranks = [&](bool with_nested) {
            if (i) return rank_seconds_of(region, with_nested ? region.inclusive : region.exclusive);
            return Figure::real(model.rank_seconds - (with_nested ? 0 : model.marked_seconds))
                .estimated_if(region.inclusive[Quantity::time].estimated());
        };
        const auto add = [&](bool with_nested, std::optional<Judgement> judgement) {
            const auto seconds = solid(seconds_on_ranks(with_nested));
            if (!judgement || !seconds || *seconds < thresholds.time_share * model.rank_seconds ||
                *seconds < thresholds.seconds * static_cast<double>(region.ranks))
                return;
            findings.push_back({i, with_nested || model.regions.size() == 1, judgement->verdict->name,
                                std::min(*seconds / model.rank_seconds, 1.0), std::move(judgement->evidence),
                                judgement->verdict->advice});
        };
        const OwnCode own{model, region};
        if (i && is_mpi_call(model.tree.regions[i].name)) {
            add(false, own.as_mpi_call(model.tree.regions[i].name, region.calls.count()));
            continue;
        }
        // The job has a row for itself and one for what no region covers. A region has one, where imbalance
        // comes before the waiting that it causes.
        const size_t before = findings.size();
        const auto in_mpi = solid(ratio(mpi_seconds[i], seconds_on_ranks(true), too_large));
        auto work = own.as_work();
        const bool uneven = work && work->verdict == &imbalanced;
        if (!i || uneven || in_mpi.value_or(0) < thresholds.mpi_share) add(false, std::move(work));
        if (in_mpi.value_or(0) >= thresholds.mpi_share && (!i || findings.size() == before)) {
            add(true, Judgement{&waiting_in_mpi, whole_percent(std::min(*in_mpi, 1.0)) +
                                                     (i ? " of it is spent in MPI calls"
                                                        : " of the ranks' time is spent in MPI calls")});
        }
    }
    std::ranges::stable_sort(findings, std::greater{}, &Finding::time_share);
    return findings;
}

Figure mpi_share(const Model& model) {
    return ratio(nested_mpi_seconds(model).front(), Figure::real(model.rank_seconds), too_large);
}

std::vector<std::string_view> caveats(const Model& model) {
    const Sums& job = model.job().inclusive;
    std::vector<std::string_view> notes;
    if (model.run.ranks.size() > 1 && (job[Quantity::cycles].known() || job[Quantity::package_energy].known())) {
        const bool apart = std::ranges::any_of(model.tree.regions, is_mpi_call, &RecordRegion::name);
        notes.emplace_back(apart ? "A rank that spins in MPI draws power and looks like useful work to the counters."
                                 : "A rank that spins in MPI draws power and looks like useful work to the counters; "
                                   "--mpi sets that time apart.");
    }
    if (job[Quantity::package_energy].known()) {
        notes.emplace_back("Energy is RAPL's, of processors and memory: it is not the energy at the wall socket.");
    }
    return notes;
}

}  // namespace jobmeter::merge
