#include "merge/model/failures.hpp"

#include <algorithm>
#include <map>

#include "common/os/signals.hpp"
#include "common/os/text.hpp"
#include "merge/base/wording.hpp"
#include "merge/model/placement.hpp"

namespace jobmeter::merge {
namespace {

constexpr struct {
    double unordered_s = 0.25;  // nodes' clocks differ, and so does the time that a process takes to die
    double one_stop_s = 1;      // in which one signal to the whole job ends its ranks
    double chain_s = 1;         // in which a crash is taken for the cause of another rank's failure
    double launcher_s = 40;     // Slurm waits 32 s between SIGTERM and SIGKILL
} failure_limits;

constexpr int status_of_no_signal = 128;

struct SignalWords {
    unsigned number;
    std::string_view name, meaning;
};
constexpr SignalWords signal_words[] = {{SIGHUP, "SIGHUP"},
                                        {SIGINT, "SIGINT"},
                                        {SIGQUIT, "SIGQUIT"},
                                        {SIGILL, "SIGILL", "illegal instruction"},
                                        {SIGTRAP, "SIGTRAP"},
                                        {SIGABRT, "SIGABRT", "abort"},
                                        {SIGBUS, "SIGBUS", "bus error"},
                                        {SIGFPE, "SIGFPE", "arithmetic exception"},
                                        {SIGKILL, "SIGKILL"},
                                        {SIGUSR1, "SIGUSR1"},
                                        {SIGSEGV, "SIGSEGV", "segmentation fault"},
                                        {SIGUSR2, "SIGUSR2"},
                                        {SIGPIPE, "SIGPIPE", "broken pipe"},
                                        {SIGALRM, "SIGALRM"},
                                        {SIGTERM, "SIGTERM"},
                                        {SIGXCPU, "SIGXCPU", "limit of CPU time"},
                                        {SIGXFSZ, "SIGXFSZ", "limit of a file's size"},
                                        {SIGSYS, "SIGSYS", "forbidden system call"}};

const SignalWords* words_of_signal(unsigned signal) {
    const auto* found = std::ranges::find(signal_words, signal, &SignalWords::number);
    return found == std::end(signal_words) ? nullptr : found;
}

// The signal for which shells and launchers give this status, or 0.
unsigned signal_behind(std::optional<int> status) {
    const int signal = status.value_or(0) - status_of_no_signal;
    return signal > 0 && words_of_signal(signal) ? signal : 0;
}

// Whether the signal ended only one of the rank's processes, and the rank then ended in another way.
bool has_outlived(unsigned signal, std::optional<int> exit_status) {
    return signal && exit_status && *exit_status - status_of_no_signal != static_cast<int>(signal);
}

// A rank that is not known to have ended well.
struct Casualty : Death {
    // How much its end looks like a cause, and not like an effect.
    enum Suspicion { stopped, unknown, exited, faulted };

    unsigned any_signal() const { return signal ? signal : signal_behind(exit_status); }
    Suspicion suspicion() const {
        if (any_signal()) return is_stop_signal(static_cast<int>(any_signal())) ? stopped : faulted;
        return exit_status ? exited : unknown;
    }

    const std::string* host = nullptr;
    double clock_s = 0, lived_on_s = 0;  // after the signal, where that ended only one of its processes
    std::optional<int> exit_status;
    unsigned signal = 0;
};

// One clock for all hosts. Each host has one offset, so that the order of its ranks is exact.
class WallClock {
public:
    explicit WallClock(const Run& run) {
        for (const Record& record : run.records) {
            is_common_ = is_common_ && record.start_unix_ns;
            const double since_first = to_seconds(record.start_unix_ns.value_or(0)) -
                                       to_seconds(run.records.front().start_unix_ns.value_or(0));
            offsets_.try_emplace(record.host, since_first - to_seconds(record.start_ns));
        }
    }

    bool is_common() const { return is_common_; }
    double seconds(const Record& record, uint64_t own_ns) const {
        return offsets_.at(record.host) + to_seconds(own_ns);
    }

private:
    std::map<std::string_view, double> offsets_;
    bool is_common_ = true;
};

// Older records have no start of a rank, and no ending.
uint64_t start_of_rank(const Record& record, const Rank& rank) { return std::max(rank.start_ns, record.start_ns); }
uint64_t end_of_rank(const Record& record, const Rank& rank) {
    return rank.ending ? rank.ending->at_ns : start_of_rank(record, rank) + rank.time_ns;
}

class Inquest {
public:
    // Of the ranks of one launch.
    Inquest(const Model& model, const WallClock& clock, size_t first, size_t end)
        : model_(model), run_(model.run), clock_(clock) {
        for (size_t index = first; index < end; ++index) add(index);
        std::ranges::stable_sort(casualties_, {}, &Casualty::clock_s);
    }

    // Takes the crashes that did not end the launch from those that failures() tells of.
    std::vector<Failure> take_outlived_crashes() {
        const auto found = std::ranges::find_if(
            casualties_, [](const Casualty& one) { return !has_outlived(one.signal, one.exit_status); });
        const auto first_death = found == casualties_.end() ? std::nullopt : std::optional{*found};
        const auto is_taken = [&](const Casualty& one) { return is_beside_the_point(one, first_death); };
        std::map<std::pair<unsigned, std::optional<int>>, std::vector<Death>> groups;
        for (const Casualty& one : casualties_) {
            if (is_taken(one)) groups[{one.signal, one.exit_status}].push_back({one.rank, one.at_s, one.region});
        }
        std::erase_if(casualties_, is_taken);
        std::vector<Failure> told;
        for (auto& [end, deaths] : groups) {
            std::ranges::stable_sort(deaths, {}, &Death::at_s);
            Failure& group =
                told.emplace_back(Failure{Failure::Order::outlived, end.second, end.first, std::move(deaths)});
            group.message = facts_of(group) + sequel_of(group);
        }
        return told;
    }

    std::vector<Failure> failures() {
        pass_over_quiet_ends();
        if (casualties_.empty()) return {};
        lead_ = casualties_.front();
        for (const Casualty& other : casualties_) {
            if (is_near(other, casualties_.front()) && is_likelier_cause(other, lead_)) lead_ = other;
        }
        has_unseen_end_ |= run_.lost_ranks || last_seen_s_ < lead_.clock_s;
        const bool is_alone =
            std::ranges::count_if(casualties_, [&](const Casualty& one) { return is_early(one); }) == 1;
        const auto early_order = is_alone && !has_unseen_end_ ? Failure::Order::first : Failure::Order::among_first;

        std::map<std::tuple<Failure::Order, bool, unsigned, std::optional<int>>, Failure> groups;
        for (const Casualty& one : casualties_) {
            const Failure::Order order = is_early(one) ? early_order : Failure::Order::later;
            const bool is_like_lead = one.signal == lead_.signal && one.exit_status == lead_.exit_status;
            Failure& group = groups
                                 .try_emplace({order, !is_like_lead, one.signal, one.exit_status},
                                              Failure{order, one.exit_status, one.signal})
                                 .first->second;
            const double earliest = order == Failure::Order::later ? lead_.at_s : 0;
            group.deaths.push_back(
                {one.rank, std::max(lead_.at_s + one.clock_s - lead_.clock_s, earliest), one.region});
        }
        std::vector<Failure> told;
        for (auto& [key, group] : groups) {
            group.message = sentence(group, &group == &groups.begin()->second);
            told.push_back(std::move(group));
        }
        return told;
    }

private:
    const std::string& host_of(const Death& death) const { return run_.records[run_.ranks[death.rank].record].host; }

    void add(size_t index) {
        const RunRank& entry = run_.ranks[index];
        const Rank& rank = *entry.rank;
        const Record& record = run_.records[entry.record];
        const uint64_t start_ns = start_of_rank(record, rank), end_ns = std::max(end_of_rank(record, rank), start_ns);
        const double clock_s = clock_.seconds(record, end_ns);
        if (!rank.ended) {
            last_seen_s_ = std::min(last_seen_s_, clock_s);
            return;
        }
        const record::Ending ending = rank.ending.value_or(record::Ending{});
        const size_t region = model_.tree.places[entry.record][ending.region].region;
        // A script may fail after its launches have all ended well.
        const bool may_have_failed = run_.job.exit_status.value_or(0) != 0 && (region || !run_.has_script);
        if (!ending.signal && (rank.exit_status ? *rank.exit_status == 0 : !may_have_failed)) return;
        const double at_s = to_seconds(Count{run_.offsets_ns[entry.record]} + (start_ns - record.start_ns) +
                                       std::min(end_ns - start_ns, rank.time_ns));
        const double lived_on_s = to_seconds(rank.time_ns) - to_seconds(end_ns - start_ns);
        casualties_.push_back(
            {{index, at_s, region}, &record.host, clock_s, lived_on_s, rank.exit_status, ending.signal});
    }

    // A script that hides its program's crash and ends is still why the launcher stops the other ranks.
    static bool is_beside_the_point(const Casualty& crash, const std::optional<Casualty>& first_death) {
        if (!has_outlived(crash.signal, crash.exit_status)) return false;
        if (!first_death) return crash.exit_status == 0;
        const double later_s = first_death->clock_s - crash.clock_s;
        if (later_s < failure_limits.chain_s) return false;
        const bool was_stopped = is_stop_signal(static_cast<int>(signal_behind(crash.exit_status)));
        return crash.lived_on_s > later_s || was_stopped ||
               (crash.exit_status == 0 && first_death->suspicion() >= Casualty::exited);
    }

    // Ranks that left all their regions long before another failed have most likely done their work.
    void pass_over_quiet_ends() {
        const auto failed =
            std::ranges::find_if(casualties_, [](const Casualty& one) { return one.suspicion() >= Casualty::exited; });
        if (failed == casualties_.end()) return;
        const double until_s = failed->clock_s - failure_limits.unordered_s;
        has_unseen_end_ = std::erase_if(casualties_, [&](const Casualty& one) {
                              return one.suspicion() == Casualty::unknown && !one.region && one.clock_s < until_s;
                          }) > 0;
    }

    bool is_near(const Casualty& one, const Casualty& other, double within_s = failure_limits.unordered_s) const {
        return std::abs(one.clock_s - other.clock_s) <= within_s || (!clock_.is_common() && *one.host != *other.host);
    }

    // Launchers try SIGTERM first, so a SIGKILL that may have come before it was hardly theirs.
    static bool is_likelier_cause(const Casualty& later, const Casualty& earlier) {
        const bool may_be_earlier = *later.host != *earlier.host || later.clock_s <= earlier.clock_s;
        return later.suspicion() > earlier.suspicion() ||
               (later.any_signal() == SIGKILL && earlier.any_signal() == SIGTERM && may_be_earlier);
    }

    // Whether it may have failed before the lead, or with it.
    bool is_early(const Casualty& one) const {
        const bool is_stopped = one.suspicion() == Casualty::stopped, shares_host = *one.host == *lead_.host;
        if (is_stopped && one.any_signal() == lead_.any_signal()) return is_near(one, lead_, failure_limits.one_stop_s);
        if (!is_near(one, lead_)) return false;
        if (one.suspicion() == lead_.suspicion()) return !is_stopped || !shares_host || one.clock_s <= lead_.clock_s;
        // A launcher's SIGTERM that seems to precede a crash on another node shows only that the clocks differ.
        if (!shares_host && is_stopped && one.any_signal() != SIGKILL) return false;
        return one.clock_s < lead_.clock_s || (!shares_host && !is_stopped);
    }

    std::string names(const std::vector<Death>& deaths) const {
        std::vector<const RunRank*> ranks;
        std::set<std::string_view> hosts;
        for (const Death& death : deaths) {
            ranks.push_back(&run_.ranks[death.rank]);
            hosts.insert(host_of(death));
        }
        return fmt::format("{} on {}", ranks_text(model_, ranks), listed(hosts, 3));
    }

    static std::string deed(const Failure& failure) {
        const bool is_one = failure.deaths.size() == 1;
        if (failure.signal) {
            const SignalWords* words = words_of_signal(failure.signal);
            const bool is_own = !has_outlived(failure.signal, failure.exit_status);
            return fmt::format("{} by {}{}",
                               !is_own  ? "had a process killed"
                               : is_one ? "was killed"
                                        : "were killed",
                               signal_name(failure.signal),
                               words && !words->meaning.empty() ? fmt::format(" ({})", words->meaning) : "");
        }
        if (!failure.exit_status) return "ended";
        const unsigned behind = signal_behind(failure.exit_status);
        return fmt::format("ended with status {}{}", *failure.exit_status,
                           behind ? fmt::format(" (a shell's status for {})", signal_name(behind)) : "");
    }

    static std::string moment(const std::vector<Death>& deaths) {
        const std::string from = rounded(deaths.front().at_s), until = rounded(deaths.back().at_s);
        return from == until ? fmt::format("at {} s", from) : fmt::format("between {} and {} s", from, until);
    }

    // The region in which most of them were.
    std::string place(const std::vector<Death>& deaths) const {
        constexpr size_t longest_path = 100;
        std::map<size_t, size_t> counts;
        for (const Death& death : deaths) counts[death.region] += death.region != 0;
        const auto [region, count] = *std::ranges::max_element(counts, {}, [](const auto& one) { return one.second; });
        if (!count) return "";
        const std::string path = for_terminal(fmt::to_string(fmt::join(model_.path(region), "/")));
        return fmt::format(", {}in \"{}\"", count < deaths.size() ? fmt::format("{} of them ", count) : "",
                           shortened(path, longest_path));
    }

    std::string facts_of(const Failure& failure) const {
        const std::vector<Death>& deaths = failure.deaths;
        return fmt::format("{} {} {}{}", names(deaths), deed(failure), moment(deaths), place(deaths));
    }

    static std::string sequel_of(const Failure& outlived) {
        return fmt::format("; the {} went on, and ended with status {}", outlived.deaths.size() > 1 ? "ranks" : "rank",
                           *outlived.exit_status);
    }

    // What is known of the first failure beside its own facts.
    std::string remarks_on_lead(const Failure& failure) const {
        std::string text;
        const std::vector<Death>& deaths = failure.deaths;
        const bool is_unknown = lead_.suspicion() == Casualty::unknown;
        const bool is_sent_to_all = lead_.suspicion() == Casualty::stopped && lead_.any_signal() != SIGKILL;
        if (has_outlived(failure.signal, failure.exit_status)) {
            text += sequel_of(failure);
        } else if (failure.order == Failure::Order::first && casualties_.size() > 1) {
            text += fmt::format("; it was the first {}to {}", run_.worlds.size() > 1 ? "of its launch " : "",
                                is_unknown ? "end" : "fail");
        }
        if (deaths.size() > 1 && !is_sent_to_all && deaths[0].at_s < deaths[1].at_s && clock_.is_common()) {
            text += fmt::format("; the earliest was {}, by {} ms{}", names({deaths[0]}),
                                rounded(1e3 * (deaths[1].at_s - deaths[0].at_s)),
                                model_.nodes > 1 ? " on the nodes' clocks" : "");
        }
        if (has_unseen_end_) text += "; a rank whose end is not known may have failed earlier";
        if (is_unknown) {
            text += "; how is not known, since a kernel before 6.15 may tell only the launcher";
            if (const unsigned behind = signal_behind(run_.job.exit_status))
                text += fmt::format(", whose status {} stands for {}", *run_.job.exit_status, signal_name(behind));
        }
        if (lead_.any_signal() == SIGKILL) text += "; one sender of SIGKILL is the kernel, when memory runs out";
        return text;
    }

    std::string sentence(const Failure& failure, bool has_lead) const {
        const std::vector<Death>& deaths = failure.deaths;
        const std::string facts = facts_of(failure);
        if (failure.order != Failure::Order::later)
            return has_lead ? facts + remarks_on_lead(failure) : "at about the same time, " + facts;
        const unsigned signal = failure.signal ? failure.signal : signal_behind(failure.exit_status);
        const bool is_by_launcher = (signal == SIGTERM || signal == SIGKILL) &&
                                    deaths.back().at_s - lead_.at_s < failure_limits.launcher_s &&
                                    (lead_.suspicion() != Casualty::stopped || lead_.any_signal() == SIGKILL);
        return "then " + facts + (is_by_launcher ? ", probably by the launcher" : "");
    }

    const Model& model_;
    const Run& run_;
    const WallClock& clock_;
    std::vector<Casualty> casualties_;
    Casualty lead_;                  // the likeliest cause
    double last_seen_s_ = HUGE_VAL;  // the earliest end of a record in which a rank still ran
    bool has_unseen_end_ = false;
};

}  // namespace

std::string signal_name(unsigned signal) {
    const SignalWords* words = words_of_signal(signal);
    return words ? std::string{words->name} : fmt::format("signal {}", signal);
}

std::vector<Failure> find_failures(const Model& model) {
    const std::vector<RunRank>& ranks = model.run.ranks;
    const WallClock clock{model.run};
    const auto world_of = [](const RunRank& entry) { return entry.rank->id.world; };
    std::multimap<double, std::vector<Failure>> launches;  // by time, which the worlds' numbers do not follow
    std::vector<Failure> outlived;
    for (size_t first = 0; first < ranks.size();) {
        const size_t end = std::ranges::upper_bound(ranks, world_of(ranks[first]), {}, world_of) - ranks.begin();
        Inquest inquest{model, clock, first, end};
        std::ranges::move(inquest.take_outlived_crashes(), std::back_inserter(outlived));
        if (std::vector<Failure> own = inquest.failures(); !own.empty()) {
            const double at_s = own.front().deaths.front().at_s;
            launches.emplace(at_s, std::move(own));
        }
        first = end;
    }
    std::vector<Failure> failures;
    for (auto& [at_s, own] : launches) std::ranges::move(own, std::back_inserter(failures));
    std::ranges::stable_sort(outlived, {}, [](const Failure& one) { return one.deaths.front().at_s; });
    for (Failure& one : outlived) {
        if (!failures.empty()) one.message.insert(0, "also, ");
        failures.push_back(std::move(one));
    }
    return failures;
}

}  // namespace jobmeter::merge
