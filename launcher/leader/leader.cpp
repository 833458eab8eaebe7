#include "launcher/leader/leader.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "agent/marker/handshake.hpp"
#include "launcher/events.hpp"
#include "launcher/leader/last_report.hpp"
#include "launcher/leader/node_ranks.hpp"
#include "launcher/network/sender.hpp"
#include "launcher/say.hpp"

namespace jobmeter {
namespace {

// For a rank of the node that has not come yet, from when the last one came. A later one elects another leader.
constexpr Nanoseconds straggler_patience = 2 * second;
constexpr Nanoseconds handshake_patience = 60 * second;

// The kernel uses the TSC as its own clock only where it is steady and the same on every CPU.
bool kernel_trusts_tsc(Kernel& kernel) {
    return kernel.read_text("/sys/devices/system/clocksource/clocksource0/current_clocksource") == "tsc";
}

Fd new_tables() {
    Fd memory(memfd_create("jobmeter", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    const bool ready = ftruncate(memory.get(), sizeof(marker::Tables)) == 0 &&
                       fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0;
    return ready ? std::move(memory) : Fd();
}

class Leader {
public:
    Leader(Fd listener, const LeaderTask& task)
        : task_(task),
          folder_(std::filesystem::absolute(task.settings.folder)),
          listener_(std::move(listener)),
          ticks_from_tsc_(kernel_trusts_tsc(kernel_)) {
        try {
            const Settings& settings = task.settings;
            request_ = {settings.mesh, resolve_events(kernel_, parse_events(settings.events)).of_sockets,
                        settings.uncore};
            stage_ = Stage::opening_folder;
            if (!settings.is_outer()) claim_folder();
            std::unique_ptr<RecordStore> store = open_store();
            stage_ = Stage::measuring;
            agents_ = std::make_unique<Agents>(std::move(store), task.run(), ticks_from_tsc_, request_);
            ranks_.emplace(kernel_, *agents_, script_);
        } catch (const Error& error) {
            problem_ = error;
        }
        [[maybe_unused]] const int left_the_jobs_directory = chdir("/");
        last_arrival_ = clock_ns();
    }

    void serve() {
        do {
            while (!is_over()) wait_and_handle();
        } while (go_on_with_script());
        listener_.reset();
        if (!agents_) return;
        const DeadlineOnStderr deadline(ranks_->take_stderr());
        agents_->finish(ranks_->any_started());
        if (task_.settings.is_outer()) return;
        if (ranks_->any_started()) {
            report_if_last(folder_);
        } else if (folder_.census() == RunFolder::Census{}) {
            folder_.release();
        }
    }

private:
    // At which a problem came.
    enum class Stage { checking_events, opening_folder, measuring };

    struct Visitor {
        Channel channel;
        pid_t pid;
        Nanoseconds deadline;
        std::optional<Identity> identity;
        std::string token;
        bool is_repeat = false;  // of a rank that came before
    };

    struct Attendance {
        int expected = 0;  // 0: unknown
        std::set<int> came;
    };

    std::unique_ptr<RecordStore> open_store() {
        if (!task_.settings.collector.empty()) {
            try {
                return store_over_network(task_.settings);
            } catch (const Error& error) {
                advice_ = describe(Error(fmt::format("{}, so the records of {} stay in its own {}", error.what(),
                                                     host_name(), folder_.path().string()),
                                         error.remedy()));
            }
        }
        folder_.create();
        return store_in_folder(folder_);
    }

    // Job ids can repeat, and some launchers give none: a rank that is on record here shows an earlier run too.
    void claim_folder() {
        const bool was_here = folder_.has_recorded(host_name(), task_.first.world.id, task_.first.rank);
        folder_.claim({.run = was_here ? random_hex(8) : task_.run(), .command = task_.command});
    }

    // A script whose ranks have ended may launch more, so it is watched again, in records of their own.
    bool go_on_with_script() {
        if (!script_ || script_->has_ended() || !listener_) return false;
        std::unique_ptr<Agents> next;
        try {
            // Before the last ones are settled, so that the outer process never takes the run for over.
            next = std::make_unique<Agents>(open_store(), task_.run(), ticks_from_tsc_, request_);
        } catch (const Error&) {
            return false;
        }
        agents_->finish(true);
        ranks_.emplace(kernel_, *next, script_);
        agents_ = std::move(next);
        while (waitpid(-1, nullptr, WNOHANG) > 0) continue;
        worlds_.clear();
        note_arrival(script_->identity());
        script_->overlook_running_launchers();
        ranks_->start({script_->identity(), script_->pid(), script_->token(),
                       CorePlan::without_counters("it is a script", "none")});
        return true;
    }

    bool is_over() const {
        if (!visitors_.empty() || (ranks_ && ranks_->any_live())) return false;
        const auto is_complete = [](const auto& world) {
            return world.second.expected > 0 && std::ssize(world.second.came) >= world.second.expected;
        };
        return (!worlds_.empty() && std::all_of(worlds_.begin(), worlds_.end(), is_complete)) ||
               clock_ns() >= last_arrival_ + straggler_patience;
    }

    void wait_and_handle() {
        std::vector<pollfd> watched{{listener_.get(), POLLIN, 0}};
        Nanoseconds deadline =
            ranks_ && ranks_->any_live() ? ranks_->next_update() : last_arrival_ + straggler_patience;
        if (!visitors_.empty() && !(ranks_ && ranks_->any_live())) deadline = visitors_.front().deadline;
        if (agents_) agents_->watch(watched);
        if (ranks_) ranks_->watch(watched);
        for (const Visitor& visitor : visitors_) watched.push_back({visitor.channel.fd(), POLLIN, 0});
        poll(watched.data(), watched.size(), milliseconds_until(deadline));
        std::set<int> readable;
        for (const pollfd& entry : watched) {
            if (entry.revents) readable.insert(entry.fd);
        }

        // Ends come first, while no descriptor in `readable` can have been reused.
        if (ranks_) ranks_->update(readable);
        for (size_t agent = 0; agents_ && agent < agents_->size(); ++agent) {
            if (watched[1 + agent].revents) agents_->hear(agent);
        }
        for (auto visitor = visitors_.begin(); visitor != visitors_.end();) {
            const bool stays =
                readable.contains(visitor->channel.fd()) ? hear(*visitor) : clock_ns() < visitor->deadline;
            visitor = stays ? std::next(visitor) : visitors_.erase(visitor);
        }
        if (watched[0].revents) accept_visitor();
    }

    void accept_visitor() {
        Channel channel(Fd(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)));
        if (!channel && errno == EMFILE) listener_.reset();  // those who wait must not wait in vain
        // Any user can connect to an abstract socket. A peer without a pid is in a PID namespace out of sight.
        if (const auto pid = channel.peer_of_same_user(); pid > 0) {
            visitors_.push_back({std::move(channel), *pid, clock_ns() + handshake_patience});
        }
    }

    // Returns whether more is to come from this visitor.
    bool hear(Visitor& visitor) {
        std::optional<Received> received = visitor.channel.receive();
        if (!received) return false;
        if (const auto* hello = std::get_if<message::Hello>(&received->message)) return welcome(visitor, *hello);
        if (const auto* hello = std::get_if<message::MarkerHello>(&received->message)) grant_tables(visitor, *hello);
        if (auto* ready = std::get_if<message::Ready>(&received->message); ready && visitor.identity) {
            visitor.channel.send(admit(visitor, std::move(*ready), std::move(received->fds)));
        }
        return false;
    }

    void note_arrival(const Identity& identity) {
        Attendance& world = worlds_[identity.world.id];
        world.expected = identity.local_size;
        world.came.insert(identity.rank);
        last_arrival_ = clock_ns();
    }

    bool welcome(Visitor& visitor, const message::Hello& hello) {
        if (hello.version != protocol_version) return false;
        visitor.identity = Identity{hello.world, hello.rank, hello.local_size};
        visitor.token = random_hex(16);
        visitor.is_repeat = !task_.settings.is_outer() && worlds_[hello.world.id].came.contains(hello.rank);
        note_arrival(*visitor.identity);
        if (ranks_) ranks_->retire_script();
        return visitor.channel.send(message::Welcome{visitor.token});
    }

    std::optional<Error> obstacle_to(const Visitor& visitor, const CorePlan& plan) const {
        if (problem_) return problem_;
        if (visitor.is_repeat) return folder_.already_holds_a_run();
        std::vector<Missing> missing = agents_->missing();
        for (const Missing& entry : missing) {
            if (entry.counter != held_frequency) continue;
            return Error(fmt::format("the uncore frequency cannot be held on {}: {}", host_name(), entry.reason),
                         entry.remedy);
        }
        missing.insert(missing.end(), plan.unavailable.begin(), plan.unavailable.end());
        const auto unmet = unmet_requirement(task_.settings, missing);
        if (!unmet) return std::nullopt;
        return Error(
            fmt::format("{} is required but cannot be measured on {}: {}", unmet->counter, host_name(), unmet->reason),
            unmet->remedy);
    }

    message::Go admit(const Visitor& visitor, message::Ready ready, std::vector<Fd> fds) {
        if (const auto obstacle = obstacle_to(visitor, ready.plan)) {
            message::Go go{.refused = task_.settings.is_binding() || stage_ == Stage::checking_events};
            // Once for the node; and what every node would say, once for the job.
            if (has_complained_ || (stage_ == Stage::opening_folder && !go.refused && visitor.identity->rank != 0))
                return go;
            has_complained_ = true;
            const char* outcome = go.refused ? "the job is refused" : "the job runs unmeasured";
            const char* if_script =
                go.refused && visitor.identity->world.provisional
                    ? "; if this command only launches ranks elsewhere, put jobmeter before its launch line"
                    : "";
            go.complaint =
                describe(Error(fmt::format("{}, so {}", obstacle->what(), outcome), obstacle->remedy() + if_script));
            return go;
        }
        const auto take_last = [&](bool is_there) {
            Fd last = is_there && !fds.empty() ? std::move(fds.back()) : Fd();
            if (last) fds.pop_back();
            return last;
        };
        Arrival arrival{*visitor.identity, visitor.pid, visitor.token, std::move(ready.plan)};
        arrival.stderr_copy = take_last(ready.has_stderr);
        arrival.cpu_clock = take_last(ready.has_cpu_clock);
        arrival.core_counters = std::move(fds);
        ranks_->start(std::move(arrival));
        return {.measured = true, .complaint = std::exchange(advice_, "")};
    }

    void grant_tables(const Visitor& visitor, const message::MarkerHello& hello) {
        if (!ranks_) return;
        const Fd tables = hello.layout == marker::layout_version ? new_tables() : Fd();
        if (!tables) {
            return agents_->tell(
                0, message::Note{"tables_unreadable", hello.layout == marker::layout_version
                                                          ? "the leader could not make them: raise ulimit -f and -Hn"
                                                          : "the program uses the libjobmeter of another release"});
        }
        const auto adopted = ranks_->adopt(hello.token, visitor.pid);
        if (adopted) note_arrival(*adopted);
        const std::vector<int> fds =
            ranks_->admit_process(adopted ? adopted->label() : hello.token, visitor.pid, tables);
        const char answer = ticks_from_tsc_ ? marker::ticks_from_tsc : marker::ticks_from_clock;
        if (!fds.empty()) visitor.channel.send_bytes({&answer, 1}, fds);
    }

    Kernel kernel_;
    const LeaderTask& task_;
    RunFolder folder_;
    Fd listener_;
    bool ticks_from_tsc_;
    AgentRequest request_;
    std::optional<Script> script_;
    std::unique_ptr<Agents> agents_;
    std::optional<NodeRanks> ranks_;
    std::optional<Error> problem_;
    Stage stage_ = Stage::checking_events;
    bool has_complained_ = false;
    std::string advice_;
    std::list<Visitor> visitors_;
    std::map<std::string, Attendance> worlds_;
    Nanoseconds last_arrival_ = 0;
};

}  // namespace

void lead_node(Fd listener, const LeaderTask& task) { Leader(std::move(listener), task).serve(); }

}  // namespace jobmeter
