#include "launcher/node/agents.hpp"

#include <fmt/format.h>
#include <sys/wait.h>

#include <csignal>

#include "common/os/error.hpp"
#include "common/os/kernel.hpp"
#include "common/record/record.hpp"
#include "launcher/dialects/allocation.hpp"
#include "launcher/process/installation.hpp"

namespace jobmeter {
namespace {

// Both leave an agent the time to give up reads that block.
constexpr Nanoseconds start_patience = 15 * second, answer_patience = 10 * second;

bool is_stopped(pid_t child) {
    siginfo_t info{};
    return waitid(P_PID, child, &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 && info.si_pid == child;
}

}  // namespace

Agents::Agents(std::unique_ptr<RecordStore> store, const std::string& run, bool ticks_from_tsc,
               const AgentRequest& request)
    : arguments_(to_arguments(request)), store_(std::move(store)) {
    message::Start start{.version = protocol_version,
                         .run = run,
                         .host = host_name(),
                         .id = random_hex(12),
                         .sockets = placement_.socket_count(),
                         .ticks_from_tsc = ticks_from_tsc};
    CpuSet everywhere;
    size_t cores = 0;
    for (const SocketCpus& place : placement_.sockets()) {
        const std::string label = record::device_label(record::socket_kind, std::to_string(place.socket));
        agents_.push_back({.place = &place, .record = {.device = label, .id = start.id}, .bound_to = place.cpus});
        start.measured_sockets.push_back(place.socket);
        everywhere.insert(place.cpus.begin(), place.cpus.end());
        cores += place.cores.size();
    }
    const std::uint64_t bytes_per_cpu = sysconf(_SC_PHYS_PAGES) / sysconf(_SC_NPROCESSORS_ONLN) * sysconf(_SC_PAGESIZE);
    start.allocation =
        allocation_of(own_environment(), {start.host, everywhere.size(), cores, bytes_per_cpu * everywhere.size()});
    placement_.bind(getpid(), everywhere);  // off the CPU of the rank that forked this process
    try {
        for (Agent& agent : agents_) store_->create(agent.record);
        start_all(start);
    } catch (const Error&) {
        finish(false);
        throw;
    }
}

void Agents::spawn(Agent& agent, const std::string& program, const message::Start& start) {
    Command command{program};
    command.insert(command.end(), arguments_.begin(), arguments_.end());
    auto [near_end, far_end] = socket_pair();
    agent.pid = fork();
    if (agent.pid < 0)
        throw Error(fmt::format("cannot start an agent on {} ({})", start.host, error_text(errno)), "raise ulimit -u");
    if (agent.pid == 0) {
        // An agent takes the socket on which it finds itself, so one that cannot be bound must not start.
        if (placement_.bind(getpid(), agent.place->cpus) && dup2(far_end.get(), STDIN_FILENO) == STDIN_FILENO) {
            char* const no_environment[] = {nullptr};
            execve(program.c_str(), as_argv(command).data(), no_environment);
        }
        _exit(1);
    }
    agent.channel = Channel(std::move(near_end));
    message::Start own = start;
    own.socket = agent.place->socket;
    own.job_cpus = static_cast<int>(agent.place->cpus.size());
    const int files[] = {agent.record.files[0].get(), agent.record.files[1].get()};
    agent.channel.send(own, files);
}

// The site's own copy comes first, as only that may have capabilities.
void Agents::start_all(const message::Start& start) {
    const std::string own = installed(agent_file);
    std::string passed_over;
    for (const std::string& program : {std::string(JOBMETER_NODE_AGENT), own}) {
        if (access(program.c_str(), X_OK) != 0) continue;
        for (Agent& agent : agents_) spawn(agent, program, start);
        // While the agents choose their routes, so that the search for devices delays no job.
        if (passed_over.empty()) devices_.start(start);
        const Nanoseconds deadline = clock_ns() + start_patience;
        std::string fault;
        missing_.clear();
        for (Agent& agent : agents_) {
            const auto ready = agent.channel.expect<message::AgentReady>(deadline - clock_ns());
            if (!ready || ready->version != protocol_version) {
                fault =
                    ready ? fmt::format("is release {}, not {}", ready->version, protocol_version) : "does not start";
            } else {
                missing_.insert(missing_.end(), ready->missing.begin(), ready->missing.end());
            }
        }
        if (fault.empty()) {
            if (!passed_over.empty()) tell(0, message::Note{"node_agent_passed_over", passed_over});
            return;
        }
        for (Agent& agent : agents_) give_up(agent);
        passed_over = fmt::format("{} {}", program, fault);
    }
    throw Error(passed_over.empty() ? fmt::format("the agent {} is missing on {}", own, start.host)
                                    : fmt::format("on {}, the agent {}", start.host, passed_over),
                "see that ulimit -u and -v leave room, or install jobmeter again; an agent with capabilities does not "
                "start where they are forbidden");
}

void Agents::give_up(Agent& agent) {
    // Only while it is a child, or its pid may have become another's.
    if (siginfo_t info{}; agent.pid > 0 && waitid(P_PID, agent.pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0)
        kill(agent.pid, SIGKILL);
    agent.pid = -1;
    agent.channel = {};
}

void Agents::add_profiler(ProfilerProcess profiler) {
    profiler_ = std::move(profiler);
    for (size_t agent = 0; agent < agents_.size(); ++agent)
        tell(agent, message::Samples{}, std::array{profiler_->connect_agent().get()});
}

void Agents::sample(const message::RankStarted& started, int local_size) {
    if (!profiler_) return;
    message::SampleRank rank{started.slot, started.pid, started.world.provisional, local_size, started.cpus};
    for (const SocketCpus& place : placement_.sockets()) rank.job_cpus.insert(place.cpus.begin(), place.cpus.end());
    if (const auto note = profiler_->sample(rank)) tell(0, *note);
}

void Agents::collect_samples() {
    if (const auto note = profiler_ ? profiler_->send_samples() : std::nullopt) tell(0, *note);
}

size_t Agents::home_for(const CpuSet& cpus, int rank) const {
    size_t home = 0, most = 0;
    for (size_t turn = 0; turn < agents_.size(); ++turn) {
        const size_t index = (rank + turn) % agents_.size();  // so that unbound ranks are spread
        const size_t count = agents_[index].channel ? 1 + intersection(cpus, agents_[index].place->cpus).size() : 0;
        if (count > most) std::tie(home, most) = std::pair(index, count);
    }
    return home;
}

void Agents::tell(size_t agent, const Message& message, std::span<const int> fds) {
    if (agents_[agent].channel && !agents_[agent].channel.send(message, fds)) give_up(agents_[agent]);
}

void Agents::tell_all(const Message& message, std::span<const int> fds) {
    for (size_t agent = 0; agent < agents_.size(); ++agent) tell(agent, message, fds);
    devices_.tell(message, fds);
    if (const auto note = profiler_ ? profiler_->overhear(message, fds) : std::nullopt) tell(0, *note);
}

template <class Condition>
void Agents::wait_for(size_t index, Nanoseconds deadline, Condition condition) {
    Agent& agent = agents_[index];
    while (agent.channel && !condition(agent)) {
        if (agent.channel.wait_until(std::min(deadline, clock_ns() + 50 * millisecond))) {
            hear(index);
        } else if (clock_ns() >= deadline || is_stopped(agent.pid)) {
            give_up(agent);
        }
    }
}

void Agents::resume() {
    for (Agent& agent : agents_) agent.has_resumed = false;
    tell_all(message::Resume{});
    const Nanoseconds deadline = clock_ns() + answer_patience;
    for (size_t index = 0; index < agents_.size(); ++index) {
        wait_for(index, deadline, [](const Agent& agent) { return agent.has_resumed; });
    }
}

void Agents::keep_clear_of(const CpuSet& rank_cpus) {
    for (Agent& agent : agents_) {
        const CpuSet quiet = agent.place->quietest(rank_cpus);
        if (agent.channel && quiet != agent.bound_to && placement_.bind(agent.pid, quiet)) agent.bound_to = quiet;
    }
}

void Agents::watch(std::vector<pollfd>& watched) const {
    for (const Agent& agent : agents_) watched.push_back({agent.channel.fd(), POLLIN, 0});
    watched.push_back({devices_.fd(), POLLIN, 0});
}

void Agents::hear(size_t index) {
    Agent& agent = agents_[index];
    if (!agent.channel.wait_until(0)) return;
    const std::optional<Received> received = agent.channel.receive();
    if (!received) return give_up(agent);
    agent.has_resumed |= std::holds_alternative<message::Resumed>(received->message);
    if (const auto* saved = std::get_if<message::Saved>(&received->message)) {
        agent.record.newest = saved->file;
        agent.record.has_last = saved->last;
        if (!saved->last && saved->file >= 0) store_->saved(agent.record);
    }
}

void Agents::tell_to_close(size_t agent, const Message& message, std::vector<int> fds) {
    const Fd& spare = agents_[agent].record.spare = memory_for_record();
    if (spare) fds.push_back(spare.get());
    tell(agent, message, fds);
}

void Agents::settle_records(bool keep) {
    const Nanoseconds deadline = clock_ns() + answer_patience;
    for (size_t index = 0; index < agents_.size(); ++index) {
        wait_for(index, deadline, [](const Agent& agent) { return agent.record.has_last; });
        store_->settle(agents_[index].record, keep);
    }
}

void Agents::begin_next_records() {
    collect_samples();
    const std::string id = random_hex(12);
    std::vector<RecordPair> next, next_of_devices;
    try {
        // Before the last ones are settled, so that the outer process never takes the run for over.
        for (const Agent& agent : agents_)
            store_->create(next.emplace_back(RecordPair{.device = agent.record.device, .id = id}));
        next_of_devices = devices_.create_records(id);
    } catch (const Error&) {
        for (RecordPair& pair : next) store_->settle(pair, false);
        return;
    }
    for (size_t index = 0; index < agents_.size(); ++index)
        tell_to_close(index, message::NextRecord{id}, {next[index].files[0].get(), next[index].files[1].get()});
    settle_records(true);
    devices_.begin_next_records(std::move(next_of_devices), id);
    for (size_t index = 0; index < agents_.size(); ++index) agents_[index].record = std::move(next[index]);
}

void Agents::finish(bool any_rank_started) {
    collect_samples();
    for (size_t index = 0; index < agents_.size(); ++index) tell_to_close(index, message::Finish{}, {});
    settle_records(any_rank_started);
    devices_.finish(any_rank_started);
    wait_for_store();
}

}  // namespace jobmeter
