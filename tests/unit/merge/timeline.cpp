#include "tests/unit/merge/timeline.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <deque>

#include "agent/profiler/rank_samples.hpp"
#include "agent/sampling/sampler.hpp"
#include "tests/unit/support/fake_arm.hpp"
#include "tests/unit/support/simulated_agent.hpp"

namespace jobmeter::merge::testing {
namespace {

constexpr Nanoseconds energy_step = jobmeter::second / 1024;
constexpr Activity at_rest{20, 2, 5e7};
constexpr double markers_share = 0.002;  // of their time may go to reading the core counters

using Amounts = std::array<double, Timeline::counters.size()>;
using CoreCounts = std::array<double, Pace::counts>;

Amounts rates_of(const Activity& activity) { return {activity.watts, activity.dram_watts, activity.bytes_per_s}; }

struct SimulatedRank {
    struct Visit {
        unsigned region;
        Nanoseconds began;
        CoreCounts counts;
    };

    SharedTables tables;
    size_t at = 0;
    std::vector<Visit> open;
    CoreCounts counts{};
    bool is_child = false;
    double credit = 128;  // of visits that the markers may measure
    Nanoseconds next_sample = 0;
    RankSamples samples;
};

// The kernel of one socket, whose counters follow the plan.
class Simulation : public FakeKernel {
public:
    Simulation(const Plan& plan, unsigned seed)
        : FakeKernel("GenuineIntel", 6, 0x6a), plan_(plan), random_(seed), ranks_(plan.ranks.size()) {
        add_power_pmu();
        add_pmu("uncore_imc_0");
        count = [this](const Event& event) -> std::uint64_t {
            if (event.pmu != "power") return static_cast<std::uint64_t>(totals_[2] / 64);
            return static_cast<std::uint64_t>(std::ldexp(stepped_[event.attr.config == 3], 14)) << 18;
        };
        for (auto& truth : truth_) truth.resize(plan.parents.size());
        if (plan.meter_period_s > 0) become_grace();
    }

    Timeline run() {
        const Socket socket = own_socket(*this);
        SocketCounters counters(*this, open_socket(*this, socket), [](Action) { return Refusal(); });
        if (counters.has_poller()) poll_ = [&] { return counters.poll(); };
        ReadWatch watch;
        TickScale ticks(*this, false);
        Session session(*this, socket, ticks, [this] { return std::llround(reads_ * plan_.read_s * 1e9); });
        if (plan_.functions) session.expect_samples();
        double stall_s = plan_.stall_s;
        const auto look = [&] {
            session.look();
            if (start_ && time >= moment(plan_.stalls_at))
                run_until(time + std::llround(std::exchange(stall_s, 0) * 1e9));
        };
        const auto sample = [&] {
            session.add(counters.advance(counters.read(watch, look)), false);
            if (time - sent_at_ > jobmeter::second / 2) send_samples(session, time - RankSamples::delay);
        };
        while (!counters.choose_routes(watch)) run_until(time + shortest_interval);
        run_until(time + shortest_interval);
        sample();

        start_ = time;
        Nanoseconds end = 0;
        for (size_t rank = 0; rank < ranks_.size(); ++rank) {
            start_rank(session, rank);
            end = std::max(end, moment(plan_.ranks[rank].back().until) + 50 * millisecond);
        }
        for (std::minstd_rand intervals(random_()); time < end; sample())
            run_until(time + sampling_interval(session.elapsed(), session.quiet_time(), 0, intervals));

        send_samples(session, time + sample_period);
        const message::Start start{.run = "run", .host = "host", .id = "1", .sockets = 1, .measured_sockets = {0}};
        Timeline timeline{record::parse_record(write_record(session, counters, {start}, 1, true))};
        for (size_t counter = 0; counter < truth_.size(); ++counter) {
            for (const record::RecordRegion& region : timeline.record.regions)
                timeline.truth[counter].push_back(truth_[counter][region.name.empty() ? 0 : std::stoul(region.name)]);
        }
        timeline.truth_of_functions = truth_of_functions_;
        return timeline;
    }

private:
    void become_grace() {
        FakeKernel grace(grace_midr);
        files = grace.files;
        time += std::llround(between(random_, 0, 1e9));
        metered_at_ = time;
        metered_ = rates_of(at_rest);
        add_acpi_meter(*this, 0, "Grace Power Socket 0", [this] { return metered_[0] + metered_[1]; });
        add_acpi_meter(*this, 1, "CPU Power Socket 0", [this] { return metered_[0] - 1; });
        add_acpi_meter(*this, 2, "SysIO Power Socket 0", [] { return 1; });
    }

    // The meters show their mean since they last moved, and their last digit never rests.
    void run_meters() {
        if (const double length = in_seconds(time - metered_at_); length >= plan_.meter_period_s) {
            for (size_t i = 0; i < metered_.size(); ++i)
                metered_[i] = (totals_[i] - totals_metered_[i]) / length + between(random_, 0, 0.05);
            totals_metered_ = totals_;
            metered_at_ = time;
        }
        if (time >= poll_at_) poll_at_ = time + poll_();
    }

    Nanoseconds moment(double seconds) const { return start_ + std::llround(seconds * 1e9); }
    static marker::Id path_of(unsigned region) { return region ? marker::first_path + region - 1 : marker::root_path; }
    size_t events() const { return plan_.cores == Cores::counted ? Pace::counts : Pace::misses; }

    void hold_up() {
        if (plan_.held_up_s > 0) run_until(time + std::llround(between(random_, 0, plan_.held_up_s * 1e9)));
    }

    ssize_t read(int fd, void* buffer, size_t size) override {
        const auto rank = rank_of_group_.find(fd);
        if (rank == rank_of_group_.end()) {
            hold_up();
            const ssize_t length = FakeKernel::read(fd, buffer, size);
            hold_up();
            return length;
        }
        ++reads_;
        std::vector<std::uint64_t> words{events(), std::uint64_t(time - start_), std::uint64_t(time - start_)};
        for (size_t event = 0; event < events(); ++event) words.push_back(std::llround(rank->second->counts[event]));
        std::memcpy(buffer, words.data(), words.size() * sizeof words[0]);
        return static_cast<ssize_t>(words.size() * sizeof words[0]);
    }

    // Regions are named by their numbers.
    void start_rank(Session& session, size_t index) {
        marker::Tables& tables = *ranks_[index].tables;
        for (unsigned region = 1; region < plan_.parents.size(); ++region) {
            tables.names[region].offset.set(8 * region);
            tables.names[region].length.set(std::to_string(region).copy(tables.name_bytes + 8 * region, 8));
            tables.paths[path_of(region)].name.set(region);
            tables.paths[path_of(region)].parent.set(path_of(plan_.parents[region]));
            const marker::Id page = path_of(region) / marker::paths_per_page;
            tables.threads[0].pages[page].set(page + 1);
        }
        tables.path_count.set(plan_.parents.size() - 1);

        jobmeter::CorePlan core;
        std::vector<Fd> group, memory;
        const bool is_child = ranks_[index].is_child = plan_.in_pairs && index % 2;
        if (plan_.cores != Cores::uncounted && !is_child) {
            core.units = {{"none", 0, {{"cycles", "instructions", "flops_1", "cache_misses"}}}};
            core.units[0].groups[0].resize(events());
            while (group.size() < events()) group.push_back(open_event({}, 0, -1, -1).fd);
            rank_of_group_[group[0].get()] = &ranks_[index];
        }
        const int slot = static_cast<int>(index) - is_child;
        if (!is_child)
            session.handle(message::RankStarted{slot, {"world"}, slot, time, {0}, true, core}, std::move(group));
        memory.push_back(ranks_[index].tables.descriptor());
        session.handle(message::ProcessStarted{slot, 1 + is_child}, std::move(memory));
        go_to(ranks_[index], plan_.ranks[index][0].region);
    }

    void sample_until(Nanoseconds end) {
        for (size_t index = 0; plan_.functions && start_ && index < ranks_.size(); ++index) {
            SimulatedRank& rank = ranks_[index];
            if (!rank.next_sample) rank.next_sample = time + std::llround(between(random_, 0, sample_period));
            const Stretch& stretch = stretch_of(index);
            const int slot = static_cast<int>(index);
            for (; rank.next_sample < end; rank.next_sample += sample_period) {
                if (stretch.function)
                    rank.samples.add({rank.next_sample, slot, 1, path_of(stretch.region), stretch.function}, 1);
            }
        }
    }

    // As the profiler does.
    void send_samples(Session& session, Nanoseconds until) {
        sent_at_ = time;
        std::vector<FunctionName> names;
        while (names.size() <= plan_.functions) names.push_back({fmt::format("f{}", names.size()), "app"});
        std::vector<FunctionSample> samples;
        for (SimulatedRank& rank : ranks_) rank.samples.take(until, samples);
        for (const std::string& packet : encode_packets({until - sample_period / 2}, names, samples))
            session.add_samples(decode_packet(packet).value());
    }

    void end_visit(SimulatedRank& rank) {
        const SimulatedRank::Visit visit = rank.open.back();
        rank.open.pop_back();
        const Nanoseconds length = time - visit.began;
        rank.credit = std::min(128.0, rank.credit + in_seconds(length) * markers_share / (2 * plan_.read_s));
        if (plan_.cores == Cores::uncounted || rank.is_child || rank.credit < between(random_, 1, 2)) return;
        rank.credit -= 1;
        marker::CoreSums& sums = rank.tables->core[path_of(visit.region)];
        rank.tables->core_sequence.add(2);
        sums.visits.add(1);
        for (auto* sum : {&sums.window, &sums.covered, &sums.values[0], &sums.values[1]}) sum->add(length);
        for (size_t event = 0; event < events(); ++event)
            sums.values[2 + event].add(std::llround(rank.counts[event] - visit.counts[event]));
    }

    // As the markers would: leaves regions until one holds this one, and enters the rest.
    void go_to(SimulatedRank& rank, unsigned region) {
        const auto page = [&](unsigned of) -> auto& {
            return rank.tables->pages[path_of(of) / marker::paths_per_page];
        };
        const auto place = [](unsigned of) { return path_of(of) % marker::paths_per_page; };
        const auto innermost = [&] { return rank.open.empty() ? 0 : rank.open.back().region; };
        std::deque<unsigned> path;
        for (unsigned at = region; at; at = plan_.parents[at]) path.push_front(at);
        if (innermost()) page(innermost()).time[place(innermost())].stop(time);
        if (innermost()) rank.tables->threads[0].left_at.set(time);
        if (region && innermost() == region) end_visit(rank);
        while (!rank.open.empty() && !std::ranges::count(path, innermost())) end_visit(rank);
        while (rank.open.size() < path.size()) {
            rank.open.push_back({path[rank.open.size()], time, rank.counts});
            page(innermost()).calls[place(innermost())].add(1);
        }
        if (region) page(region).time[place(region)].start(time);
        rank.tables->threads[0].current.set(path_of(region));
    }

    const Stretch& stretch_of(size_t rank) const {
        static const Stretch idle{0, {}, 1e6};
        return start_ && ranks_[rank].at < plan_.ranks[rank].size() ? plan_.ranks[rank][ranks_[rank].at] : idle;
    }

    void run_until(Nanoseconds end) {
        while (time < end) {
            Nanoseconds next = std::min(end, (time / energy_step + 1) * energy_step);
            double demand = 1;
            for (size_t rank = 0; rank < ranks_.size(); ++rank) {
                while (moment(stretch_of(rank).until) <= time) {
                    ++ranks_[rank].at;
                    if (!stretch_of(rank).goes_on) go_to(ranks_[rank], stretch_of(rank).region);
                }
                next = std::min(next, moment(stretch_of(rank).until));
                demand += stretch_of(rank).activity.bytes_per_s;
            }
            sample_until(next);
            advance(in_seconds(next - time), std::min(1.0, plan_.most_bytes_per_s / demand));
            time = next;
            if (time % energy_step == 0) stepped_ = totals_;
            if (poll_) run_meters();
        }
    }

    void advance(double length, double served) {
        const double drifted = length * (1 + plan_.drift / 2 * std::sin(1.7 * seconds()));
        Amounts resting = rates_of(at_rest);
        resting[2] += plan_.other_bytes_per_s;
        for (size_t rank = 0; rank < ranks_.size(); ++rank) {
            const Stretch& stretch = stretch_of(rank);
            Amounts rates = rates_of(stretch.activity);
            rates[2] *= served;
            for (size_t i = 0; i < rates.size(); ++i) {
                const double amount = (rates[i] + resting[i] / static_cast<double>(ranks_.size())) * drifted;
                totals_[i] += amount;
                const bool is_parents = ranks_[rank].is_child && stretch.region == 0;
                if (start_) truth_[i][is_parents ? stretch_of(rank - 1).region : stretch.region] += amount;
                if (stretch.function) truth_of_functions_[{stretch.region, stretch.function}][i] += amount;
            }
            CoreCounts& counts = ranks_[rank - ranks_[rank].is_child].counts;
            for (size_t i = 0; i < Pace::counts; ++i) counts[i] += stretch.activity.pace.per_s[i] * length;
        }
    }

    const Plan& plan_;
    std::mt19937 random_;
    std::deque<SimulatedRank> ranks_;
    std::map<int, SimulatedRank*> rank_of_group_;
    Nanoseconds start_ = 0, sent_at_ = 0;
    double reads_ = 0;
    Amounts totals_{}, stepped_{}, metered_{}, totals_metered_{};
    std::function<Nanoseconds()> poll_;
    Nanoseconds metered_at_ = 0, poll_at_ = 0;
    std::array<std::vector<double>, Timeline::counters.size()> truth_;  // by the plan's region
    decltype(Timeline::truth_of_functions) truth_of_functions_;
};

}  // namespace

Timeline simulate(const Plan& plan, unsigned seed) { return Simulation{plan, seed}.run(); }

}  // namespace jobmeter::merge::testing
