// Notices when all ranks of a node are stopped. Ctrl-Z stops only the ranks, which the leader can see. A batch system
// stops or freezes the leader too, which must then tell afterwards whether the ranks were stopped along with it.
#pragma once

#include <functional>
#include <span>

#include "common/os/kernel.hpp"
#include "common/protocol/messages.hpp"

namespace jobmeter {

// Whether this process got SIGCONT since the last call, and not from a launcher's daemon, which stops whole jobs and
// sends that signal even to a cgroup that it thaws. The signal must be blocked.
bool was_continued_by_another(Kernel& kernel);

class SuspensionWatch {
public:
    struct Ranks {
        std::span<const pid_t> pids;  // not empty
        const message::RankSeen& first;
        // Whether they can have had their CPU time since its last reading without running for this long.
        std::function<bool(Nanoseconds)> have_rested;
        Nanoseconds age;
    };
    // Of the leader itself, since the last look.
    struct Delay {
        Nanoseconds length = 0;
        bool may_be_alone = false;  // unlike in a frozen cgroup, which holds the ranks as well
    };

    static constexpr Nanoseconds shortest_interval = 100 * millisecond;  // between two looks that it asks for

    explicit SuspensionWatch(Kernel& kernel) : kernel_(kernel) {}

    // Returns what the agents must be told.
    std::vector<Message> look(const Ranks& ranks, Delay delay);
    Nanoseconds due() const { return due_; }
    bool is_suspended() const { return is_suspended_; }

private:
    enum class Stopped { no, perhaps, yes };

    // The first rank's main thread. A job is suspended as a whole or not at all, so one thread can tell.
    struct Witness {
        pid_t pid = 0;
        Nanoseconds seen_at = 0, moved_at = 0;
        std::int64_t sleeps = -1;  // how often it gave up its CPU; -1 if that is not known
        double sleeps_per_ns = 0;  // since the look before, or over the shortest interval if that is longer
        bool is_asleep = false;
    };

    Witness next_witness(pid_t pid) const;
    Stopped judge(const Witness& after, Nanoseconds delay) const;

    Kernel& kernel_;
    Witness witness_;
    Nanoseconds cpu_time_ = 0, cpu_time_at_ = 0;  // of the first rank
    bool is_busy_ = false, is_suspended_ = false;
    Nanoseconds due_ = 0;
};

}  // namespace jobmeter
