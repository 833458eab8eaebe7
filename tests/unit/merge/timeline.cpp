#include "tests/unit/merge/timeline.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <random>

#include "agent/sampling/split_sums.hpp"

namespace jobmeter::merge::testing {
namespace {

constexpr unsigned simulated_ranks = 8;
constexpr double energy_update_s = 1.0 / 1024, start_up_s = 0.1;
constexpr double saturated_bandwidth = 0.5;  // of the highest demand

using Amounts = std::array<double, Timeline::counters.size()>;

struct Visit {
    size_t column;
    double until;
};

class Simulation {
public:
    Simulation(const Workload& workload, unsigned seed)
        : workload_(workload),
          random_(seed),
          first_column_(first_region_column + workload.under_one_parent),
          waiting_column_(first_column_ + workload.regions),
          rates_(waiting_column_ + 1, {0.4, 0.01}),
          calls_(rates_.size()) {
        for (size_t column = first_column_; column < waiting_column_; ++column) {
            rates_[column] = {between(0.5, 1), column % 2 ? between(0.02, 0.3) : between(0.5, 1)};
        }
        rates_[waiting_column_][0] = 0.6;
        for (auto& truth : timeline_.truth) truth.resize(rates_.size() - 1);
    }

    Timeline run() {
        const double end = plan_visits();
        std::array<size_t, simulated_ranks> at{};
        double next_sample = between(0.005, 0.015), next_update = energy_update_s, sampled = 0;
        for (double now = 0; now < end;) {
            double next = std::min({next_sample, next_update, end});
            std::array<size_t, simulated_ranks> columns{};
            for (unsigned rank = 0; rank < simulated_ranks; ++rank) {
                while (visits_[rank][at[rank]].until <= now) ++at[rank];
                columns[rank] = visits_[rank][at[rank]].column;
                next = std::min(next, visits_[rank][at[rank]].until);
            }
            advance(columns, now, next - now);
            now = next;
            if (now == next_update) {
                steps_[0] += std::exchange(unseen_energy_, 0);
                next_update += energy_update_s;
            }
            if (now == next_sample || now == end) {
                sample(now - std::exchange(sampled, now));
                next_sample += between(0.005, 0.015);
            }
        }
        fill_record(end);
        return std::move(timeline_);
    }

private:
    // Not a standard distribution, whose numbers differ between libraries.
    double between(double low, double high) { return low + (high - low) * static_cast<double>(random_()) / 0x1p32; }

    void visit(unsigned rank, size_t column, double until) {
        visits_[rank].push_back({column, until});
        ++calls_[column];
    }

    double plan_visits() {
        std::vector<double> lengths(workload_.regions);
        for (double& length : lengths) length = workload_.region_ms / 1000 * between(0.8, 1.2);
        std::vector<size_t> order(workload_.regions);
        std::iota(order.begin(), order.end(), 0);
        double now = start_up_s;
        for (auto& visits : visits_) visits.push_back({outside_column, now});
        while (now < workload_.seconds) {
            for (size_t i = 1; workload_.shuffled && i < order.size(); ++i)
                std::swap(order[i], order[random_() % (i + 1)]);
            for (const size_t region : order) {
                const double length = lengths[region] * between(0.95, 1.05),
                             all_done = now + length * (1 + workload_.imbalance);
                for (unsigned rank = 0; rank < simulated_ranks; ++rank) {
                    const size_t ahead = workload_.side_by_side ? rank % 2 : 0;
                    const double done = now + length * (1 + workload_.imbalance * rank / (simulated_ranks - 1));
                    visit(rank, first_column_ + (region + ahead) % workload_.regions, done);
                    if (done < all_done) visit(rank, waiting_column_, all_done);
                }
                now = all_done;
            }
        }
        for (auto& visits : visits_) visits.push_back({outside_column, now + start_up_s});
        return now + start_up_s;
    }

    void advance(const std::array<size_t, simulated_ranks>& columns, double now, double seconds) {
        const double each = seconds / simulated_ranks * (1 + workload_.drift / 2 * std::sin(1.7 * now));
        double demand = 0;
        for (const size_t column : columns) demand += rates_[column][1] / simulated_ranks;
        const double served = workload_.saturates ? std::min(1.0, saturated_bandwidth / demand) : 1;
        for (unsigned rank = 0; rank < simulated_ranks; ++rank) {
            const size_t column = columns[rank];
            const Amounts amounts{1e9 * rates_[column][0] * each, 1e9 * rates_[column][1] * each * served};
            unseen_energy_ += amounts[0];
            steps_[1] += amounts[1];
            for (size_t i = 0; i < amounts.size(); ++i) timeline_.truth[i][Split::region_of(column)] += amounts[i];
            spent_[column][rank] += seconds;
        }
    }

    void sample(double length) {
        std::vector<SplitSums::Part> parts;
        for (const auto& [column, by_rank] : std::exchange(spent_, {})) {
            const double seconds = std::accumulate(by_rank.begin(), by_rank.end(), 0.0) / simulated_ranks;
            parts.push_back({column, seconds, std::max(0.0, seconds - std::ranges::min(by_rank))});
        }
        sums_.add(parts, steps_);
        for (size_t i = 0; i < steps_.size(); ++i) {
            if (length >= 0.004) peaks_[i] = std::max(peaks_[i], steps_[i] / length);
            totals_[i] += std::exchange(steps_[i], 0);
        }
    }

    void fill_record(double end) {
        Record& record = timeline_.record;
        record.time_ns = static_cast<uint64_t>(end * 1e9);
        record.regions.resize(rates_.size() - 1);
        for (size_t region = 2; workload_.under_one_parent && region < record.regions.size(); ++region) {
            record.regions[region].parent = 1;
        }
        if (workload_.under_one_parent) calls_[first_region_column] = simulated_ranks;
        std::vector<SplitSums::Column> columns = sums_.columns();
        columns.resize(rates_.size());
        Split& split = record.split;
        split.samples = static_cast<double>(sums_.samples());
        split.calls = calls_;
        for (const SplitSums::Column& column : columns) {
            split.seconds.push_back(column.seconds);
            split.own.push_back(column.own);
            split.apart.push_back(column.apart);
            split.thread_seconds.push_back(column.seconds * simulated_ranks);
        }
        for (const SplitSums::Pair& pair : sums_.pairs()) {
            split.mixed.push_back({static_cast<unsigned>(pair.first), static_cast<unsigned>(pair.second), pair.mixed});
        }
        for (size_t i = 0; i < totals_.size(); ++i) {
            Counter counter{
                .count = static_cast<Count>(totals_[i]), .peak_per_s = peaks_[i], .squares = sums_.squares()[i]};
            for (const SplitSums::Column& column : columns)
                counter.shares.push_back(column.shares.empty() ? 0 : column.shares[i]);
            const CounterKind& kind = kind_of(Timeline::counters[i]);
            counter.description = record::Description::of(kind);
            record.counters.emplace(kind.name, counter);
        }
    }

    Workload workload_;
    std::mt19937 random_;
    size_t first_column_, waiting_column_;
    std::vector<Amounts> rates_;  // by column, of the whole socket
    std::vector<double> calls_;
    std::array<std::vector<Visit>, simulated_ranks> visits_;
    std::map<size_t, std::array<double, simulated_ranks>> spent_;  // in this sample, by column and rank
    double unseen_energy_ = 0;
    Amounts steps_{}, totals_{}, peaks_{};
    SplitSums sums_;
    Timeline timeline_;
};

}  // namespace

Timeline simulate(const Workload& workload, unsigned seed) { return Simulation{workload, seed}.run(); }

}  // namespace jobmeter::merge::testing
