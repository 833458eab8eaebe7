// Adds up what the records hold into the figures of each socket, of each region and of the job.
#include <algorithm>
#include <utility>

#include "merge/input/progress.hpp"
#include "merge/model/functions.hpp"
#include "merge/model/model.hpp"
#include "merge/model/nested_counts.hpp"
#include "merge/model/socket_figures.hpp"
#include "merge/model/tally.hpp"
#include "merge/model/visit_quality.hpp"

namespace jobmeter::merge {
namespace {

const Absent never_entered{
    "no rank that was measured entered the region itself", "look at the regions nested in it", {}, Cause::lost};

constexpr double peak_tolerance = 1.05;

// What one record's ranks lack. Noting each of millions of nulls by its text would take longer than the merge.
class RankAbsences {
public:
    explicit RankAbsences(const std::vector<const Metric*>& metrics) : metrics_(metrics), absences_(metrics.size()) {}

    void look_at(const Sums& sums, Scope scope) {
        for (size_t i = 0; i < metrics_.size(); ++i) {
            if (const Absent* absent = metrics_[i]->of(sums).why_absent()) absences_[i].emplace(absent, scope);
        }
    }

    void add_to(Unavailable& unavailable, const std::string& host) const {
        for (size_t i = 0; i < metrics_.size(); ++i) {
            for (const auto& [absent, scope] : absences_[i]) unavailable.note(*metrics_[i], *absent, scope, &host);
        }
    }

private:
    const std::vector<const Metric*>& metrics_;
    std::vector<std::set<std::pair<const Absent*, Scope>>> absences_;
};

struct Contribution {
    std::vector<RegionTallies> regions;  // by the record's region
    RankAbsences absences;
};

// The rates that a region's sockets together were seen to reach.
struct Ceiling {
    ByQuantity<double, built_in_counters.back()> per_second;
    std::optional<size_t> last_socket;
    size_t sockets_with_ranks = 0;
};

class RegionAdder {
public:
    explicit RegionAdder(Model& model)
        : model_(model),
          run_(model.run),
          quantities_(run_.quantities),
          socket_figures_(run_, model.mirrored),
          tallies_(model.tree.regions.size()),
          ceilings_(tallies_.size()) {
        for (const Metric& metric : model.metrics) {
            if (metric.kind == MetricKind::rate && std::ranges::count(quantities_.counters, metric.quantity))
                counters_with_rates_.insert(metric.quantity);
        }
    }

    void add_up(Workers& workers) {
        choose_rank_metrics();
        add_sockets();
        add_devices(model_, tallies_[0].inclusive);
        workers.in_order(
            "adding up", run_.records.size(), [&](size_t record) { return contribution_of(record); },
            [&](size_t record, const Contribution& contribution) { add(record, contribution); });
        add_devices_to_regions(model_, tallies_, workers);
        for (size_t region = 0; region < tallies_.size(); ++region) model_.regions.push_back(finish(region));
        set_shares();
        mark_crossed_ranges();
        for (size_t region = 0; region < tallies_.size(); ++region) {
            model_.unavailable.note_all(model_.metrics, model_.regions[region].inclusive,
                                        region ? Scope::regions : Scope::run);
            model_.unavailable.note_all(model_.metrics, model_.regions[region].exclusive, Scope::details);
        }
    }

private:
    void choose_rank_metrics() {
        Sums any_rank;
        for (size_t record = 0; record < run_.records.size(); ++record) {
            std::set<std::pair<std::optional<unsigned>, bool>> seen;  // ranks alike in these have the same metrics
            for (const Rank& rank : run_.records[record].ranks) {
                if (!seen.emplace(rank.core_plan, rank.core.empty()).second) continue;
                const Sums sums = model_.rank_figures.whole_run(record, rank).sums;
                for (const Quantity quantity : quantities_.of_ranks) any_rank[quantity] += sums[quantity];
                for (const Quantity quantity : usage_quantities) any_rank[quantity] += sums[quantity];
            }
        }
        any_rank[Quantity::time] = Figure::real(0);
        for (const Metric& metric : model_.metrics) {
            if (metric.of(any_rank).exists()) model_.rank_metrics.push_back(&metric);
        }
    }

    void add_sockets() {
        const std::string* previous_host = nullptr;
        for (const RunSocket& socket : run_.sockets) {
            const std::string& host = run_.first_record(socket).host;
            const Sums& sums = model_.sockets.emplace_back(socket_figures_.total(socket));
            model_.unavailable.note_all(model_.metrics, sums, Scope::run, &host);
            model_.nodes += !previous_host || *previous_host != host;
            previous_host = &host;
            longest_s_ = std::max(longest_s_, sums[Quantity::time].value());
            for (const Quantity quantity : quantities_.of_sockets) {
                if (counts_for_job(socket, quantity)) tallies_[0].inclusive[quantity].add_with_error(sums[quantity], 0);
            }
        }
    }

    void add_rank_part(Tallies& tallies, const Rank& rank, const RankRegion& part) const {
        tallies.times.add(rank.id, part.time_ns);
        if (run_.rounds.size() > 1) tallies.times_by_round[run_.round_of[rank.id.world]].add(rank.id, part.time_ns);
        tallies.add_rank(quantities_, part.sums, part.time_ns);
    }

    Contribution contribution_of(size_t index) const {
        const Record& record = run_.records[index];
        Contribution contribution{std::vector<RegionTallies>(record.regions.size()), RankAbsences{model_.rank_metrics}};
        socket_figures_.add_parts(index, contribution.regions);
        add_socket_to_totals(model_, index, contribution.regions);
        std::vector<RankRegion> parts;
        for (const Rank& rank : record.ranks) {
            model_.rank_figures.inclusive(index, rank, parts);
            const size_t marked = parts.size();
            append_functions(run_, record, rank, parts);
            for (const RankRegion& part : parts) {
                RegionTallies& region = contribution.regions[part.region];
                region.calls += Figure::whole(part.calls);
                add_rank_part(region.inclusive, rank, part);
                contribution.absences.look_at(part.sums, part.region ? Scope::details : Scope::run);
            }
            const bool has_cycles = parts.front().sums[Quantity::cycles].known();
            parts.resize(marked);
            model_.rank_figures.make_exclusive(record, rank, parts);
            take_out_functions(run_, record, rank, parts);
            add_conduct(record, rank, parts, has_cycles,
                        [&](unsigned region) -> Conduct& { return contribution.regions[region].conduct; });
            for (const RankRegion& part : parts) add_rank_part(contribution.regions[part.region].exclusive, rank, part);
        }
        return contribution;
    }

    void add(size_t record, const Contribution& contribution) {
        contribution.absences.add_to(model_.unavailable, run_.records[record].host);
        const size_t socket = run_.socket_of[record];
        for (size_t i = 0; i < contribution.regions.size(); ++i) {
            const auto [region, present] = model_.tree.places[record][i];
            const RegionTallies& part = contribution.regions[i];
            tallies_[region].exclusive += part.exclusive;
            if (!present) continue;
            tallies_[region].inclusive += part.inclusive;
            tallies_[region].calls += part.calls;
            tallies_[region].conduct += part.conduct;
            Ceiling& ceiling = ceilings_[region];
            if (std::exchange(ceiling.last_socket, socket) == socket) continue;
            ceiling.sockets_with_ranks += !run_.sockets[socket].members.empty();
            for (const Quantity counter : counters_with_rates_)
                ceiling.per_second[counter] += socket_figures_.peak(run_.sockets[socket], counter);
        }
    }

    // Times add up over launches that follow one another, and are means over ranks that run side by side.
    void set_times(Sums& sums, const Tallies& tallies) const {
        if (!tallies.times.ranks) {
            sums[Quantity::time] = Figure::missing(never_entered);
            return;
        }
        RankTimes longest;  // of the rounds
        const auto add_round = [&](const Round& round, const RankTimes& times) {
            // Where launches begin while others still run, it is not known how many were in the region at once.
            const bool doubtful =
                run_.uneven || ((round.is_staggered || round.most_at_once < round.ranks) && times.has_several_worlds);
            const auto seconds = [&](double time_ns) { return Figure::real(time_ns / 1e9).estimated_if(doubtful); };
            const double turns = std::max(1.0, to_double(times.ranks) / to_double(round.most_at_once));
            sums[Quantity::time] += seconds(turns * to_double(times.sum_ns) / to_double(times.ranks));
            sums[Quantity::time_min] += seconds(turns * to_double(times.min_ns));
            sums[Quantity::time_max] += seconds(turns * to_double(times.max_ns));
            if (!longest.ranks || times.max_ns > longest.max_ns) longest = times;
        };
        if (run_.rounds.size() == 1) add_round(run_.rounds[0], tallies.times);
        for (const auto& [round, times] : tallies.times_by_round) add_round(run_.rounds[round], times);
        sums[Quantity::time_min_rank] = Figure::whole(longest.fastest.rank);
        sums[Quantity::time_max_rank] = Figure::whole(longest.slowest.rank);
        if (run_.worlds.size() == 1) return;
        sums[Quantity::time_min_world] = Figure::whole(longest.fastest.world);
        sums[Quantity::time_max_world] = Figure::whole(longest.slowest.world);
    }

    void set_job_times(Region& job) const {
        const bool doubtful = run_.uneven || run_.lost_ranks || run_.has_separate_launches;
        const Figure seconds = Figure::real(seconds_of(run_, run_.sockets));
        job.inclusive[Quantity::time] = seconds.estimated_if(doubtful);
        job.exclusive[Quantity::time] =
            (tallies_.size() == 1 ? seconds : unmarked_seconds(run_, longest_s_)).estimated_if(doubtful);
        Count suspended_ns = 0;
        for (const RunSocket& socket : run_.sockets) {
            Count of_socket = 0;
            for (const size_t record : socket.records) of_socket += run_.records[record].suspended_ns;
            suspended_ns = std::max(suspended_ns, of_socket);
        }
        job.inclusive[Quantity::suspended] = Figure::real(to_seconds(suspended_ns));
    }

    // A region's share is its own and its children's, so none can exceed its parent's.
    void set_shares() {
        std::vector<double> inclusive_ns(tallies_.size());
        for (size_t i = tallies_.size(); i-- > 0;) {
            inclusive_ns[i] += tallies_[i].conduct.share_ns;
            if (i) inclusive_ns[model_.tree.regions[i].parent] += inclusive_ns[i];
        }
        const auto share = [&](double part_ns) {
            return Figure::real(inclusive_ns[0] > 0 ? part_ns / inclusive_ns[0] : 0)
                .estimated_if(run_.uneven || run_.lost_ranks);
        };
        for (size_t i = 0; i < tallies_.size(); ++i) {
            Region& region = model_.regions[i];
            const Conduct& conduct = region.conduct;
            region.inclusive[Quantity::time_share] = i ? share(inclusive_ns[i]) : Figure::real(1);
            region.exclusive[Quantity::time_share] = share(conduct.share_ns);
            if (!region.threads().exists()) continue;
            const double excess =
                conduct.mean_thread_ns > 0 ? conduct.longest_thread_ns / conduct.mean_thread_ns - 1 : 0;
            region.inclusive[Quantity::thread_imbalance] = Figure::real(excess).estimated_if(run_.uneven);
        }
    }

    void mark_all(Sums& sums) const {
        for (const Quantity quantity : quantities_.additive) sums[quantity] = sums[quantity].estimated_if(true);
        for (const Quantity quantity : {Quantity::time, Quantity::time_min, Quantity::time_max, Quantity::time_share})
            sums[quantity] = sums[quantity].estimated_if(true);
    }

    // The region of a range that another thread ended is too long and lacks later calls. Its parent has the rest.
    void mark_crossed_ranges() {
        std::set<std::string_view> names;
        for (const Record& record : run_.records) {
            for (const Note& note : record.notes) {
                if (note.kind == "range_crossed_threads") names.insert(note.name);
            }
        }
        for (size_t i = 1; i < model_.regions.size(); ++i) {
            if (!names.contains(model_.tree.regions[i].name)) continue;
            model_.regions[i].calls = {};
            mark_all(model_.regions[i].inclusive);
            mark_all(model_.regions[i].exclusive);
            mark_all(model_.regions[model_.tree.regions[i].parent].exclusive);
        }
    }

    void check_rates(Sums& sums, const Ceiling& ceiling) const {
        for (const Quantity counter : counters_with_rates_) {
            const double most = peak_tolerance * ceiling.per_second[counter] * sums[Quantity::time].value();
            if (sums[counter].value() > most) sums.ranks_took_turns = true;
        }
    }

    Region finish(size_t index) const {
        const RegionTallies& tallies = tallies_[index];
        Region region{tallies.calls, tallies.inclusive.times.ranks, totals(run_, tallies.inclusive),
                      totals(run_, tallies.exclusive)};
        set_device_totals(model_, tallies.inclusive, region.inclusive);
        set_device_totals(model_, tallies.exclusive, region.exclusive);
        region.sockets = ceilings_[index].sockets_with_ranks;
        region.conduct = tallies.conduct;
        if (model_.tree.regions[index].library) {  // samples tell neither
            region.calls = {};
            region.conduct.lacks_threads = true;
        }
        if (index == 0) {
            set_job_times(region);
        } else {
            set_times(region.inclusive, tallies.inclusive);
            set_times(region.exclusive, tallies.exclusive);
            // The region was too short to appear in any sample.
            if (region.inclusive[Quantity::socket_seconds].value() == 0) {
                for (const Quantity quantity : quantities_.counters) {
                    region.inclusive[quantity] = region.inclusive[quantity].estimated_if(true);
                }
                region.inclusive[Quantity::total_energy] = region.inclusive[Quantity::total_energy].estimated_if(true);
            }
            region.inclusive.ranks_took_turns = region.exclusive.ranks_took_turns =
                took_turns(region.conduct.covered_ns, region.conduct.longest_thread_ns);
            check_rates(region.inclusive, ceilings_[index]);
            keep_within(model_.regions[model_.tree.regions[index].parent].inclusive, region.inclusive,
                        quantities_.of_cores);
        }
        check_rates(region.exclusive, ceilings_[index]);
        if (index > 0) region.inclusive_errors = {quantities_, tallies.inclusive};
        region.exclusive_errors = {quantities_, tallies.exclusive};
        for (const Metric& metric : model_.metrics) {
            if (metric.kind != MetricKind::sum || !metric.of(region.inclusive).why_absent()) continue;
            if (is_of_many_meters(metric.quantity)) continue;
            const Tally& tally = tallies.inclusive[metric.quantity];
            const bool of_ranks = std::ranges::count(quantities_.of_ranks, metric.quantity) > 0;
            if (tally.so_far().known()) region.partial.push_back({&metric, tally.so_far(), tally.parts(), of_ranks});
        }
        return region;
    }

    Model& model_;
    const Run& run_;
    const Quantities& quantities_;
    SocketFigures socket_figures_;
    std::vector<RegionTallies> tallies_;
    std::vector<Ceiling> ceilings_;
    std::set<Quantity> counters_with_rates_;
    double longest_s_ = 0;
};

}  // namespace

Sums totals(const Run& run, const Tallies& tallies) {
    Sums sums;
    for (const Quantity quantity : run.quantities.of_sockets)
        sums[quantity] = tallies[quantity].total(run.lost_sockets.get());
    for (const Quantity quantity : run.quantities.of_ranks)
        sums[quantity] = tallies[quantity].total(run.lost_ranks.get());
    // Keys that every report has, even where no rank or no socket with ranks gave anything.
    const Figure unknown = Figure::missing(run.lost_ranks ? *run.lost_ranks : never_entered);
    for (const Quantity quantity : quantities_from<Quantity::cycles, Quantity::backend_bound>()) {
        if (!sums[quantity].exists()) sums[quantity] = unknown;
    }
    for (const Quantity quantity : run.quantities.of_cores) {
        if (is_event(quantity) && !sums[quantity].exists()) sums[quantity] = unknown;
    }
    for (const Quantity quantity : only_with_ranks) {
        if (!sums[quantity].exists()) sums[quantity] = unknown;
    }
    for (const Quantity quantity : run.quantities.additive) sums[quantity] = sums[quantity].estimated_if(run.uneven);
    return sums;
}

void add_up_regions(Model& model, Workers& workers) { RegionAdder{model}.add_up(workers); }

}  // namespace jobmeter::merge
