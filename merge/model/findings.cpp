#include "merge/model/findings.hpp"

#include <algorithm>

#include "common/output/terminal.hpp"
#include "merge/base/wording.hpp"
#include "merge/model/device_remarks.hpp"
#include "merge/model/placement.hpp"

namespace jobmeter::merge {
namespace {

// docs/findings.md gives the reason for each.
constexpr struct {
    double time_share = 0.03, seconds = 0.02;
    double mpi_share = 1.0 / 3;
    double few_ranks = 0.25, others_idle = 0.5;
    double imbalance = 0.2, imbalance_cost = 0.03, turns = 1.5;
    double user_time_known = 0.8, in_kernel = 0.5;
} thresholds;

constexpr Verdict starved{
    starved_verdict, "Give each rank and thread a CPU of its own: check the binding, OMP_NUM_THREADS and other work."};
constexpr Verdict waiting_in_mpi{
    "waiting in MPI",
    "Look at the work before the call on the ranks that wait least, then at overlapping communication with work."};
constexpr Verdict starting_mpi{waiting_in_mpi.name,
                               "Starting and ending MPI takes a fixed time: measure a longer run."};
constexpr Verdict serial{"serial", "Share this work among the ranks, or let the others go on meanwhile."};
constexpr Verdict imbalanced{"imbalance", "Spread the work more evenly, or check the slowest rank's node."};
constexpr Verdict threads_imbalanced{"thread imbalance",
                                     "Spread the work more evenly over the threads, as a dynamic schedule does."};
constexpr Verdict not_in_user_mode{
    "in the kernel or waiting",
    "Look at files, the network, page faults, locks and sleeps; strace -c counts the calls."};

std::string in_seconds(double nanoseconds) { return rounded(nanoseconds / 1e9) + " s"; }

double thread_excess_ns(const Region& region) {
    return region.conduct.longest_thread_ns - region.conduct.mean_thread_ns;
}

// Of the regions that are nested in each.
std::vector<double> thread_excess_of_children(const Model& model) {
    std::vector<double> sums(model.regions.size());
    for (size_t i = 1; i < sums.size(); ++i) sums[model.tree.regions[i].parent] += thread_excess_ns(model.regions[i]);
    return sums;
}

class Judge {
public:
    explicit Judge(const Model& model)
        : model_(model),
          hardware_(model.run),
          childrens_excess_ns_(thread_excess_of_children(model)),
          job_ns_(1e9 * model.job().inclusive[Quantity::time].value()) {
        for (const Region& region : model.regions) {
            for (const auto& [world, crowd] : region.conduct.crowds) idle_ns_[world] += crowd.idle_ns;
        }
    }

    // The job has a row for itself and one for what no region covers. A region has one.
    std::vector<Finding> findings() {
        const bool has_regions = model_.regions.size() > 1;
        const bool is_held_up = add(0, true, starved_ranks(model_)) || add(0, true, slow_nodes(model_));
        if (!is_held_up) add(0, true, idle_allocation(model_));
        for (Finding& finding : findings_) finding.is_of_placement = true;
        const bool is_judged = is_held_up || add(0, true, nested_mpi(0));
        for (size_t i = has_regions || !is_judged ? 0 : 1; i < model_.regions.size(); ++i) judge(i);
        std::ranges::stable_sort(findings_, std::greater{}, &Finding::time_share);
        return std::move(findings_);
    }

private:
    // Causes come before the waiting that they bring about, and top-down is last: it knows only user mode.
    void judge(size_t i) {
        const Region& region = model_.regions[i];
        if (add(i, false, starvation(region))) return;
        if (i && is_mpi_call(model_.tree.regions[i].name)) return void(add(i, false, as_mpi_call(i)));
        if (add(i, false, few_ranks(region), true) || add(i, false, uneven_ranks(region.exclusive))) return;
        if (i && (add(i, true, uneven_threads(i)) || add(i, true, nested_mpi(i)))) return;
        auto found = little_user_mode(region.conduct);
        if (!found) found = spinning(model_.job(), region);
        if (!found) found = power_capped(hardware_, region);
        if (!found) found = bound_by_hardware(hardware_, model_.job(), region);
        if (found) found->evidence += throttling_remark(region);
        add(i, false, std::move(found));
    }

    // Returns whether there is a judgement, on a region that matters. `holds_up_all`: however small its share is.
    bool add(size_t i, bool with_nested, std::optional<Judgement> judgement, bool holds_up_all = false) {
        const Region& region = model_.regions[i];
        const Sums& sums = with_nested ? region.inclusive : region.exclusive;
        const auto share = solid(sums[Quantity::time_share]);
        if (!judgement || !share || !solid(sums[Quantity::time])) return false;
        if (!holds_up_all && (*share < thresholds.time_share ||
                              *share * model_.rank_seconds < thresholds.seconds * static_cast<double>(region.ranks)))
            return false;
        findings_.push_back({i, with_nested || model_.regions.size() == 1, judgement->verdict->name, *share,
                             std::move(judgement->evidence),
                             judgement->advice + std::string{judgement->verdict->advice}});
        return true;
    }

    std::string rank_name(RankId id) const {
        const auto entry =
            std::ranges::lower_bound(model_.run.ranks, id, {}, [](const RunRank& one) { return one.rank->id; });
        return fmt::format("rank {}{}{}", id.rank,
                           model_.run.worlds.size() > 1 ? fmt::format(" of world {}", id.world) : "",
                           model_.nodes > 1 ? fmt::format(" ({})", model_.run.records[entry->record].host) : "");
    }

    std::string rank_name(const Sums& sums, Quantity rank, Quantity world) const {
        return rank_name({static_cast<unsigned>(sums[world].count()), static_cast<unsigned>(sums[rank].count())});
    }

    static std::optional<Judgement> starvation(const Region& region) {
        const Conduct& conduct = region.conduct;
        if (!is_starved(conduct.waited_ns, conduct.ran_ns, std::max(conduct.time_ns, conduct.share_ns))) return {};
        return Judgement{&starved, fmt::format("its threads waited {} for a CPU, on the mean rank",
                                               in_seconds(conduct.waited_ns / to_double(region.ranks)))};
    }

    Judgement as_mpi_call(size_t i) const {
        const Sums& sums = model_.regions[i].exclusive;
        const auto least = solid(sums, "time_min_s"), most = solid(sums, "time_max_s");
        std::string evidence = fmt::format("{} s a rank", rounded(sums[Quantity::time].value()));
        if (least && most && *least < *most) {
            evidence = fmt::format("from {} s on {} to {} s on {}", rounded(*least),
                                   rank_name(sums, Quantity::time_min_rank, Quantity::time_min_world), rounded(*most),
                                   rank_name(sums, Quantity::time_max_rank, Quantity::time_max_world));
        }
        const std::string& name = model_.tree.regions[i].name;
        const bool once = name.starts_with("MPI_Init") || name == "MPI_Finalize";
        evidence += ", in " + counted(model_.regions[i].calls.count(), "call");
        if (const std::string callers = callers_phrase(model_, i); !callers.empty() && !once) evidence += " " + callers;
        return {once ? &starting_mpi : &waiting_in_mpi, evidence};
    }

    std::optional<Judgement> nested_mpi(size_t i) const {
        const auto share = solid(model_.regions[i].inclusive[Quantity::mpi_share]);
        if (!share || *share < thresholds.mpi_share) return {};
        return Judgement{&waiting_in_mpi, fmt::format("{} of {} is spent in MPI calls", whole_percent(*share),
                                                      i ? "it" : "the ranks' time")};
    }

    // In each launch: whether the others idle longer than the ranks in the region do, by much of its length.
    std::optional<Judgement> few_ranks(const Region& region) const {
        double serial_ns = 0, all_ns = 0;
        std::string who;
        for (const auto& [world, crowd] : region.conduct.crowds) {
            all_ns += crowd.longest_ns;
            const size_t launched = model_.job().conduct.crowds.at(world).ranks;
            const double ranks = to_double(launched), working = crowd.sum_ns / crowd.longest_ns;
            if (launched < 2 || !(working <= std::max(thresholds.few_ranks * ranks, 1.0) * 1.05)) continue;
            const double workers_idle_ns = crowd.idle_elsewhere / crowd.sum_ns;
            const double others_idle_ns =
                (idle_ns_.at(world) - crowd.idle_ns - working * workers_idle_ns) / (ranks - working);
            if (others_idle_ns - workers_idle_ns < thresholds.others_idle * crowd.longest_ns) continue;
            serial_ns += crowd.longest_ns;
            who = fmt::format("{:.0f} of {} ranks", working, launched);
        }
        if (serial_ns < std::max({all_ns / 2, thresholds.imbalance_cost * job_ns_, 1e9 * thresholds.seconds}))
            return {};
        return Judgement{&serial, fmt::format("{} worked for {} while the rest waited", who, in_seconds(serial_ns))};
    }

    std::optional<Judgement> uneven_ranks(const Sums& sums) const {
        const auto excess = solid(sums, "imbalance");
        const double mean_s = sums[Quantity::time].value();
        if (!excess || *excess < thresholds.imbalance || *excess * mean_s * 1e9 < thresholds.imbalance_cost * job_ns_)
            return {};
        return Judgement{&imbalanced, fmt::format("{} took {} s, {} over the mean of {} s",
                                                  rank_name(sums, Quantity::time_max_rank, Quantity::time_max_world),
                                                  rounded(sums[Quantity::time_max].value()), whole_percent(*excess),
                                                  rounded(mean_s))};
    }

    // What nested regions explain is theirs.
    std::optional<Judgement> uneven_threads(size_t i) const {
        const Region& region = model_.regions[i];
        const auto excess = solid(region.inclusive[Quantity::thread_imbalance]);
        const double own_ns = thread_excess_ns(region) - childrens_excess_ns_[i];
        const double covered_ns = region.inclusive[Quantity::time_share].value() * 1e9 * model_.rank_seconds;
        const bool took_turns = covered_ns > thresholds.turns * region.conduct.longest_thread_ns;
        if (!excess || took_turns || own_ns < thresholds.imbalance * region.conduct.mean_thread_ns ||
            own_ns < thresholds.imbalance_cost * 1e9 * model_.rank_seconds)
            return {};
        const double longest_s = region.inclusive[Quantity::time].value();
        return Judgement{
            &threads_imbalanced,
            fmt::format("the longest of {} threads took {} s, {} over their mean of {} s", region.conduct.threads,
                        rounded(longest_s), whole_percent(*excess), rounded(longest_s / (1 + *excess)))};
    }

    static std::optional<Judgement> little_user_mode(const Conduct& conduct) {
        if (conduct.user_known_ns <= thresholds.user_time_known * conduct.time_ns) return {};
        const auto share_of = [&](double share, std::string_view whole) {
            return Judgement{&not_in_user_mode,
                             fmt::format("{}{} of its {} is in user mode", conduct.user_is_bound ? "at most " : "",
                                         whole_percent(share), whole)};
        };
        const double of_time = conduct.user_ns / conduct.user_known_ns;
        if (of_time < little_user_time) return share_of(of_time, "time");
        const bool covers_it = conduct.timed_user_ns > thresholds.user_time_known * conduct.user_ns;
        if (!covers_it || conduct.timed_user_ns >= thresholds.in_kernel * conduct.on_cpu_ns) return {};
        return share_of(conduct.timed_user_ns / conduct.on_cpu_ns, "CPU time");
    }

    const Model& model_;
    Hardware hardware_;
    std::vector<double> childrens_excess_ns_;
    double job_ns_;
    std::map<unsigned, double> idle_ns_;  // of each world's ranks
    std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> find_limits(const Model& model) { return Judge{model}.findings(); }

std::vector<std::string_view> caveats(const Model& model) {
    const Sums& job = model.job().inclusive;
    std::vector<std::string_view> notes;
    if (model.run.ranks.size() > 1 && (job[Quantity::cycles].known() || job[main_energy].known())) {
        const bool apart = std::ranges::any_of(model.tree.regions, is_mpi_call, &RecordRegion::name);
        notes.emplace_back(apart ? "A rank that spins in MPI draws power and looks like useful work to the counters."
                                 : "A rank that spins in MPI draws power and looks like useful work to the counters; "
                                   "--mpi sets that time apart.");
    }
    const auto is_integrated = [&](Quantity quantity) {
        return job[quantity].known() && std::ranges::any_of(model.run.records, [&](const Record& record) {
                   const Counter* counter = record.counter(kind_of(quantity).name);
                   return counter && counter->description.is_level;
               });
    };
    if (is_integrated(main_energy)) {
        notes.emplace_back(
            "Energy is integrated from the firmware's readings of each socket's power, which lag behind the load. "
            "It leaves out the rest of the node.");
    } else if (job[main_energy].known() && !devices_count(model)) {
        notes.emplace_back("Energy is RAPL's, of processors and memory: it is not the energy at the wall socket.");
    }
    if (is_integrated(socket_energies[1])) {
        notes.emplace_back(
            "DRAM has no meter. It gets what the socket draws beyond its cores and I/O, which includes "
            "the regulators' losses, so only its sum with the package is measured.");
    }
    std::ranges::copy(device_caveats(model), std::back_inserter(notes));
    return notes;
}

}  // namespace jobmeter::merge
