#include "launcher/node/leader.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "common/output/say.hpp"
#include "common/protocol/tables.hpp"
#include "launcher/node/doors.hpp"
#include "launcher/node/election.hpp"
#include "launcher/node/node_ranks.hpp"
#include "launcher/options/events.hpp"
#include "launcher/store/last_report.hpp"
#include "launcher/store/sender.hpp"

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

// Not open before Linux 6.5.
Fd pidfd_of_peer(const Channel& channel) {
    constexpr int so_peerpidfd = 77;
    int pidfd = -1;
    socklen_t size = sizeof pidfd;
    getsockopt(channel.fd(), SOL_SOCKET, so_peerpidfd, &pidfd, &size);
    return Fd(pidfd);
}

// Without -o, the first of "jobmeter-ID", "jobmeter-ID-2" and so on that holds no other run. Throws Error.
Roster enter_roster(const LeaderTask& task) {
    const std::filesystem::path& chosen = task.settings.folder;
    for (int attempt = 1;; ++attempt) {
        const std::string name = "jobmeter-" + task.run() + (attempt == 1 ? "" : fmt::format("-{}", attempt));
        Roster roster(RunFolder(std::filesystem::absolute(chosen.empty() ? name : chosen.native())),
                      {.run = task.run(), .command = task.command}, task.launch, task.first.world.size);
        if (roster.enter(task.takes_repeats())) return roster;
        if (!chosen.empty()) throw roster.folder().already_holds_a_run();
    }
}

class Leader {
public:
    Leader(Doors& doors, const LeaderTask& task)
        : task_(task), folder_(task.settings.folder), doors_(doors), ticks_from_tsc_(kernel_trusts_tsc(kernel_)) {
        try {
            const Settings& settings = task.settings;
            // A later job has inherited the settings, on a node where its wrapper could not tell.
            is_too_late_ = !settings.origin.empty() && folder_.shows_the_end_of(settings.run);
            if (is_too_late_) return;
            request_ = {settings.mesh, resolve_events(kernel_, parse_events(settings.events)).of_sockets,
                        settings.held};
            stage_ = Stage::opening_folder;
            if (!settings.is_outer()) folder_ = roster_.emplace(enter_roster(task)).folder();
            std::unique_ptr<RecordStore> store = open_store();
            stage_ = Stage::measuring;
            agents_ = std::make_unique<Agents>(std::move(store), task.run(), ticks_from_tsc_, request_);
            ranks_.emplace(kernel_, *agents_, script_);
        } catch (const Error& error) {
            problem_ = error;
        }
    }

    void serve() {
        [[maybe_unused]] const int left_the_jobs_directory = chdir("/");
        last_arrival_ = clock_ns();
        do {
            while (!is_over()) wait_and_handle();
        } while (go_on_with_script());
        doors_.close();
        const DeadlineOnStderr deadline(ranks_ ? ranks_->take_stderr() : Fd());
        if (agents_) {
            ranks_->note_spawned_ranks();
            make_good_removed_records();
            agents_->finish(ranks_->started() > 0);
        }
        if (roster_) report_if_last(*roster_, ranks_ ? ranks_->started() : 0);
    }

private:
    // At which a problem came.
    enum class Stage { checking_events, opening_folder, measuring };

    struct Client {
        Channel channel;
        pid_t pid;  // 0 in a PID namespace that is out of sight
        Nanoseconds deadline;
        std::optional<Arrival> arrival;
    };

    struct Attendance {
        int expected = 0;  // 0: unknown
        int came = 0;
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
        return store_in_folder(folder_, contents_);
    }

    // A job may clean its working directory, run folder and all. Only this node's records can be written again.
    void make_good_removed_records() {
        if (!script_) return;
        contents_.restore();
        if (contents_.was_cleaned && script_->has_launched_elsewhere()) ranks_->note({{"records_removed", ""}});
    }

    // A script whose ranks have ended may launch more, so it is watched again, in records of their own.
    bool go_on_with_script() {
        if (!script_ || script_->has_ended() || !doors_.are_open()) return false;
        std::unique_ptr<Agents> next;
        try {
            // Before the last ones are settled, so that the outer process never takes the run for over.
            next = std::make_unique<Agents>(open_store(), task_.run(), ticks_from_tsc_, request_);
        } catch (const Error&) {
            return false;
        }
        ranks_->note_spawned_ranks();
        agents_->finish(true);
        ranks_.emplace(kernel_, *next, script_);
        agents_ = std::move(next);
        while (waitpid(-1, nullptr, WNOHANG) > 0) continue;
        worlds_.clear();
        note_arrival(script_->identity());
        script_->ranks_ended();
        ranks_->start({script_->identity(), script_->pid(), script_->token(),
                       CorePlan::without_counters("it is a script", "none", Cause::unsupported)});
        return true;
    }

    bool is_over() const {
        if (must_end_) return true;
        if (!clients_.empty() || (ranks_ && ranks_->any_live())) return false;
        const auto is_complete = [](const auto& world) {
            // Several launches may have one id.
            return world.second.expected > 0 && world.second.came % world.second.expected == 0;
        };
        return (!worlds_.empty() && std::all_of(worlds_.begin(), worlds_.end(), is_complete)) ||
               clock_ns() >= last_arrival_ + straggler_patience;
    }

    void wait_and_handle() {
        std::vector<pollfd> watched;
        Nanoseconds deadline =
            ranks_ && ranks_->any_live() ? ranks_->next_update() : last_arrival_ + straggler_patience;
        if (!clients_.empty() && !(ranks_ && ranks_->any_live())) deadline = clients_.front().deadline;
        if (agents_) agents_->watch(watched);
        if (ranks_) ranks_->watch(watched);
        doors_.watch(watched);
        for (const Client& client : clients_) watched.push_back({client.channel.fd(), POLLIN, 0});
        poll(watched.data(), watched.size(), milliseconds_until(deadline));
        std::set<int> readable;
        for (const pollfd& entry : watched) {
            if (entry.revents) readable.insert(entry.fd);
        }

        // Ends come first, while no descriptor in `readable` can have been reused.
        if (ranks_) ranks_->update(readable);
        for (size_t agent = 0; agents_ && agent < agents_->size(); ++agent) {
            if (watched[agent].revents) agents_->hear(agent);
        }
        for (auto client = clients_.begin(); client != clients_.end();) {
            const bool stays = readable.contains(client->channel.fd()) ? hear(*client) : clock_ns() < client->deadline;
            client = stays ? std::next(client) : clients_.erase(client);
        }
        for (Channel& channel : doors_.accept(readable)) {
            const pid_t pid = channel.peer_of_same_user().value_or(0);
            clients_.push_back({std::move(channel), pid, clock_ns() + handshake_patience});
        }
    }

    // Returns whether more is to come from this client.
    bool hear(Client& client) {
        std::optional<Received> received = client.channel.receive();
        if (!received) return false;
        if (const auto* hello = std::get_if<message::Hello>(&received->message))
            return welcome(client, *hello, std::move(received->fds));
        must_end_ |= std::holds_alternative<message::Finish>(received->message);
        if (const auto* hello = std::get_if<message::MarkerHello>(&received->message)) grant_tables(client, *hello);
        if (auto* ready = std::get_if<message::Ready>(&received->message); ready && client.arrival) {
            client.channel.send(admit(std::move(*client.arrival), std::move(*ready), std::move(received->fds)));
        }
        return false;
    }

    void note_arrival(const Identity& identity) {
        Attendance& world = worlds_[identity.world.id];
        ++world.came;
        world.expected = identity.local_size;
        last_arrival_ = clock_ns();
    }

    bool welcome(Client& client, const message::Hello& hello, std::vector<Fd> fds) {
        // Its end could not be noticed.
        if (hello.version != protocol_version || (client.pid == 0 && fds.empty())) return false;
        fds.resize(1);
        client.arrival = Arrival{.identity = {hello.world, hello.rank, hello.local_size},
                                 .pid = client.pid,
                                 .token = random_hex(16),
                                 .pidfd = std::move(fds[0]),
                                 .cpus = hello.cpus,
                                 .has_hook = task_.settings.is_outer()};
        note_arrival(client.arrival->identity);
        if (ranks_) ranks_->retire_script(client.pid);
        return client.channel.send(message::Welcome{client.arrival->token});
    }

    std::optional<Error> obstacle_to(const Identity& identity, const CorePlan& plan) const {
        if (problem_) return problem_;
        if (!task_.takes_repeats() && ranks_->has_started(identity)) return folder_.already_holds_a_run();
        std::vector<Missing> missing = agents_->missing();
        for (const Missing& entry : missing) {
            const Control* control = find_control(entry.counter);
            if (!control) continue;
            return Error(fmt::format("the {} cannot be held on {}: {}", control->title, host_name(), entry.reason),
                         entry.remedy);
        }
        missing.insert(missing.end(), plan.unavailable.begin(), plan.unavailable.end());
        const auto unmet = unmet_requirement(task_.settings, missing);
        if (!unmet) return std::nullopt;
        return Error(
            fmt::format("{} is required but cannot be measured on {}: {}", unmet->counter, host_name(), unmet->reason),
            unmet->remedy);
    }

    message::Go admit(Arrival arrival, message::Ready ready, std::vector<Fd> fds) {
        if (is_too_late_) return {};
        if (const auto obstacle = obstacle_to(arrival.identity, ready.plan)) {
            message::Go go{.refused = task_.settings.is_binding() || stage_ == Stage::checking_events};
            // Once for the node; and what every node would say, once for the job.
            if (has_complained_ || (stage_ == Stage::opening_folder && !go.refused && arrival.identity.rank != 0))
                return go;
            has_complained_ = true;
            const char* outcome = go.refused ? "the job is refused" : "the job runs unmeasured";
            const char* if_script =
                go.refused && arrival.identity.world.provisional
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
        arrival.plan = std::move(ready.plan);
        arrival.stderr_copy = take_last(ready.has_stderr);
        arrival.cpu_clock = take_last(ready.has_cpu_clock);
        arrival.core_counters = std::move(fds);
        ranks_->start(std::move(arrival));
        ranks_->note(ready.notes);
        return {.measured = true, .complaint = std::exchange(advice_, "")};
    }

    void grant_tables(const Client& client, const message::MarkerHello& hello) {
        const std::string token = ranks_ && hello.token.empty() ? ranks_->token_of_ancestor(client.pid) : hello.token;
        if (!ranks_ || token.empty() || (script_ && token == script_->token() && script_->is_in_successor(client.pid)))
            return;
        const Fd tables = hello.layout == marker::layout_version ? new_tables() : Fd();
        if (!tables) {
            return agents_->tell(
                0, message::Note{"tables_unreadable", hello.layout == marker::layout_version
                                                          ? "the leader could not make them: raise ulimit -f and -Hn"
                                                          : "the program uses the libjobmeter of another release"});
        }
        const auto adopted = ranks_->adopt(token, client.pid);
        if (adopted) note_arrival(*adopted);
        ProcessWatch process(kernel_, client.pid, client.pid > 0 ? Fd() : pidfd_of_peer(client.channel));
        const std::vector<int> fds =
            ranks_->admit_process(adopted ? adopted->label() : token, std::move(process), tables);
        const char answer = ticks_from_tsc_ ? marker::ticks_from_tsc : marker::ticks_from_clock;
        if (!fds.empty()) client.channel.send_bytes({&answer, 1}, fds);
    }

    Kernel kernel_;
    const LeaderTask& task_;
    RunFolder folder_;
    std::optional<Roster> roster_;
    FolderContents contents_;
    Doors& doors_;
    bool ticks_from_tsc_;
    AgentRequest request_;
    std::optional<Script> script_;
    std::unique_ptr<Agents> agents_;
    std::optional<NodeRanks> ranks_;
    std::optional<Error> problem_;
    Stage stage_ = Stage::checking_events;
    bool has_complained_ = false, is_too_late_ = false;
    bool must_end_ = false;  // with its container, although ranks still run
    std::string advice_;
    std::list<Client> clients_;
    std::map<std::string, Attendance> worlds_;
    Nanoseconds last_arrival_ = 0;
};

}  // namespace

std::string LeaderTask::address() const {
    if (settings.is_outer()) return leader_address(settings.run);
    // Where nothing else tells two jobs apart, their working directories may.
    std::error_code ignored;
    const std::string which = launch.empty() ? std::filesystem::current_path(ignored).native() : launch;
    return leader_address(fmt::format("{} {} {}", run(), first.id_may_repeat ? which : "", settings.folder.native()));
}

void lead_node(Fd listener, const LeaderTask& task) {
    if (Doors doors(std::move(listener), task.address()); doors.are_open()) Leader(doors, task).serve();
}

}  // namespace jobmeter
