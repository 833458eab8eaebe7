// What wrappers, marking processes, the leader and its agents say to each other on a node.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "common/os/clock.hpp"
#include "common/os/cpu_set.hpp"
#include "common/record/allocation.hpp"
#include "common/record/missing.hpp"

namespace jobmeter {

// Both ends must be of one release and one protocol.
constexpr const char* protocol_version = JOBMETER_VERSION "/6";

struct World {
    std::string id, launcher;
    int size = 0;  // 0: unknown
    bool provisional = false;

    bool operator==(const World&) const = default;
};

// The core counters of a rank: see docs/records.md.
struct CorePlan {
    struct Unit {
        std::string method;
        int width = 0;
        std::vector<std::vector<std::string>> groups;

        bool operator==(const Unit&) const = default;
    };

    std::vector<Unit> units;
    bool smt = false, exclude_kernel = true;
    std::uint64_t nominal_hz = 0;
    std::vector<Missing> unavailable;

    static CorePlan without_counters(const std::string& reason, const std::string& remedy, Cause cause);

    // The descriptors travel in the same order: each group's leader, then its members.
    std::vector<size_t> group_sizes() const;
    bool operator==(const CorePlan&) const = default;
};

namespace message {

// For the record: from a wrapper to the leader, and from the leader to an agent.
struct Note {
    std::string kind, name;
};

// Wrapper and leader.

struct Hello {  // with a pidfd of the rank where the kernel has them, for a leader that cannot see its pid
    std::string version;
    World world;
    int rank = 0, local_size = 0;
    CpuSet cpus;
};
struct Welcome {
    std::string token;
    bool has_nvidia = false;
    std::vector<int> nvidia_read;  // the N of each /dev/nvidiaN that the node's sensors can reach so far
};
struct Ready {  // with the core counters, then its CPU clock, stderr and sensors, if it has them
    CorePlan plan;
    bool has_cpu_clock = false, has_stderr = false;
    std::vector<Note> notes;
    bool links_markers = false;
    std::vector<std::string> command;  // only rank 0 tells it
    std::vector<int> nvidia_allowed;   // to this rank
    bool has_sensors = false;          // a connection to a reader for those GPUs
};
struct Go {
    bool measured = false, refused = false;
    std::string complaint;  // for the user; only one rank of the node gets it
};

// A marking process to the leader. The library spells this one out itself.

struct MarkerHello {
    std::string token;  // empty where the environment was cleaned
    int layout = 0;
};

// Leader to agent.

struct Start {  // with the two record files
    std::string version, run, host, id;
    int socket = 0, sockets = 0, job_cpus = 0;
    std::vector<int> measured_sockets;
    bool ticks_from_tsc = false;
    record::Allocation allocation;
};
struct Resume {};  // a rank is about to start, and none runs; acknowledged once the counters are read
// A script's next step begins where the last one ends. With its two record files, and then as Finish.
struct NextRecord {
    std::string id;
};
struct RankStarted {
    int slot = 0;
    World world;
    int rank = 0;
    Nanoseconds at = 0;
    CpuSet cpus;
    bool at_home = false;  // this agent records it, and gets its core counters
    CorePlan plan;
    std::vector<std::string> command;
    int pid = 0;  // 0 where it is hidden
};
struct Usage {  // see record::Usage and record::CpuWait. -1 is unknown
    Nanoseconds cpu_wait = -1, kernel_time = 0, at = 0, ran = 0;
    std::int64_t max_rss = -1, io_read = -1, io_write = -1;
    int threads = 0, busy_threads = 0, busy_cpus = 0;
    bool rough_memory = false, rough_io = false;

    bool operator==(const Usage&) const = default;
};
struct RankSeen {
    int slot = 0;
    CpuSet cpus;  // empty: as before
    Nanoseconds cpu_time = -1, cpu_time_at = 0;
    Usage usage;
};
struct RanksSeen {
    static constexpr size_t most = 150;  // without their CPUs
    std::vector<RankSeen> ranks;
};
struct RankEnded {
    int slot = 0;
    Nanoseconds at = 0;
    int exit_status = -1, signal = 0;  // -1: unknown
};
struct ProcessStarted {        // with its tables
    int slot = 0, number = 0;  // by the leader's count, as a pid may be hidden or used again
    int pid = 0;               // 0 where it is hidden
};
struct ProcessEnded {
    int slot = 0, number = 0;
    Nanoseconds at = 0;
    int exit_status = -1, signal = 0;
};
struct CallerNamed {  // the function at a marker::CallSite
    std::uint64_t inode = 0, address = 0;
    std::string function;
};
struct Suspended {};  // all ranks of the node are stopped
// The time since Suspended is not the job's; or else since the agent was itself stopped, if it was.
struct Continued {};
struct Finish {};  // with memory for a copy of the last record

struct Samples {};  // with the socket on which the profiler sends them

// Leader to profiler, which also hears of processes and of ranks' ends. It gets each agent's socket by Samples, and
// answers these two with Sampled.

struct SampleRank {
    int slot = 0, pid = 0;
    bool is_script = false;
    int local_size = 0;
    CpuSet cpus, job_cpus;
};
struct SendSamples {};  // all that are left
struct Sampled {
    std::string obstacle;        // with its remedy; empty where all went well
    bool only_its_cpus = false;  // for lack of descriptors
};

// Agent to leader.

struct AgentReady {
    std::string version;
    std::vector<Missing> missing;
};
struct Resumed {};
struct Saved {
    int file = 0;  // which of the two holds the newest record; -1 for neither
    bool last = false;
};

}  // namespace message

using Message =
    std::variant<message::Hello, message::Welcome, message::Ready, message::Go, message::MarkerHello, message::Start,
                 message::Resume, message::NextRecord, message::RankStarted, message::RankSeen, message::RankEnded,
                 message::ProcessStarted, message::ProcessEnded, message::Note, message::Finish, message::AgentReady,
                 message::Resumed, message::Saved, message::RanksSeen, message::Suspended, message::Continued,
                 message::CallerNamed, message::Samples, message::SampleRank, message::SendSamples, message::Sampled>;

std::string encode(const Message& message);

// Empty for anything that is not a whole, well-typed message.
std::optional<Message> decode(std::string_view text);

}  // namespace jobmeter
