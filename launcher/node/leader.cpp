#include "launcher/node/leader.hpp"
#include "launcher/dialects/batch_controls.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <csignal>

#include "common/output/say.hpp"
#include "common/protocol/tables.hpp"
#include "common/record/job_lock.hpp"
#include "launcher/dialects/job_file.hpp"
#include "launcher/node/attendance.hpp"
#include "launcher/node/doors.hpp"
#include "launcher/node/election.hpp"
#include "launcher/node/node_ranks.hpp"
#include "launcher/options/events.hpp"
#include "launcher/store/last_report.hpp"
#include "launcher/store/sender.hpp"

namespace jobmeter {
namespace {

// For a rank of the node that has not come yet. A script goes on meanwhile, and is to be measured.
constexpr Nanoseconds straggler_patience = 2 * second, scripts_straggler_patience = 100 * millisecond;
constexpr Nanoseconds handshake_patience = 60 * second;

// The kernel uses the TSC as its own clock only where it is steady and the same on every CPU.
bool kernel_trusts_tsc(Kernel& kernel) {
    return kernel.read_text("/sys/devices/system/clocksource/clocksource0/current_clocksource") ==
           marker::tsc_clocksource;
}

Fd new_tables(marker::Id wants_trails) {
    Fd memory(memfd_create("jobmeter", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    const bool ready = ftruncate(memory.get(), sizeof(marker::Tables)) == 0 &&
                       (!wants_trails || pwrite(memory.get(), &wants_trails, sizeof wants_trails,
                                                offsetof(marker::Tables, wants_trails)) > 0) &&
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
    const JobFile job = new_job_file(task.run(), false, task.command, task.settings.labels, own_environment());
    for (int attempt = 1;; ++attempt) {
        const std::string name = "jobmeter-" + task.run() + (attempt == 1 ? "" : fmt::format("-{}", attempt));
        Roster roster(RunFolder(std::filesystem::absolute(chosen.empty() ? name : chosen.native())), job, task.launch,
                      task.first.world.size);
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
            const AgentRequest request{settings.mesh, resolve_events(kernel_, parse_events(settings.events)).of_sockets,
                                       settings.held};
            stage_ = Stage::opening_folder;
            if (!settings.is_outer()) folder_ = roster_.emplace(enter_roster(task)).folder();
            std::unique_ptr<RecordStore> store = open_store();
            if (task.first.world.provisional) store = store_in_background(std::move(store));
            stage_ = Stage::measuring;
            std::optional<ProfilerProcess> profiler;  // it starts while the agents do
            if (settings.has("functions")) profiler.emplace(ticks_from_tsc_);
            ranks_.emplace(kernel_, agents_.emplace(std::move(store), task.run(), ticks_from_tsc_, request));
            if (profiler) agents_->add_profiler(std::move(*profiler));
            // Until they have answered, all devices count as missing.
            agents_->devices().await_readings(unmet_requirement(settings, agents_->devices().missing()).has_value());
        } catch (const Error& error) {
            problem_ = error;
        }
    }

    void serve() {
        [[maybe_unused]] const int left_the_jobs_directory = chdir("/");
        attendance_ = Attendance(clock_ns());
        record::JobLock lock = agents_ && writes_to_folder_ ? record::JobLock(folder_.records()) : record::JobLock();
        do {
            while (!is_over()) wait_and_handle();
        } while (go_on_with_script());
        doors_.close();
        const DeadlineOnStderr deadline(ranks_ ? ranks_->take_stderr() : Fd());
        if (agents_) {
            ranks_->note_the_rest();
            make_good_removed_records();
            agents_->finish(ranks_->started() > 0);
        }
        lock = {};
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
        writes_to_folder_ = true;
        return store_in_folder(folder_, contents_);
    }

    // A job may clean its working directory, run folder and all. Only this node's records can be written again.
    void make_good_removed_records() {
        if (!ranks_->script()) return;
        agents_->wait_for_store();
        contents_.restore();
        if (contents_.was_cleaned && ranks_->script()->has_launched_elsewhere())
            ranks_->note({{"records_removed", ""}});
    }

    bool go_on_with_script() {
        if (must_end_ || !doors_.are_open() || !ranks_ || !ranks_->resume_script()) return false;
        attendance_ = Attendance(clock_ns());
        attendance_.note(ranks_->script()->identity(), clock_ns());
        return true;
    }

    Nanoseconds stay_until() const {
        return attendance_.stay_until(ranks_ && ranks_->script() ? scripts_straggler_patience : straggler_patience);
    }

    bool is_over() const {
        return must_end_ || (clients_.empty() && !(ranks_ && ranks_->any_live()) && clock_ns() >= stay_until());
    }

    void wait_and_handle() {
        std::vector<pollfd> watched;
        const Nanoseconds deadline = ranks_ && ranks_->any_live() ? ranks_->next_update()
                                     : !clients_.empty()          ? clients_.front().deadline
                                                                  : stay_until();
        if (agents_) agents_->watch(watched);
        if (ranks_) ranks_->watch(watched);
        doors_.watch(watched);
        for (const Client& client : clients_) watched.push_back({client.channel.fd(), POLLIN, 0});
        const Nanoseconds due = std::max(deadline, clock_ns());
        poll(watched.data(), watched.size(), milliseconds_until(due));
        std::set<int> readable;
        for (const pollfd& entry : watched) {
            if (entry.revents) readable.insert(entry.fd);
        }

        // Ends come first, while no descriptor in `readable` can have been reused.
        if (ranks_) ranks_->update(readable, clock_ns() - due);
        for (size_t agent = 0; agents_ && agent < agents_->size(); ++agent) {
            if (watched[agent].revents) agents_->hear(agent);
        }
        if (agents_ && watched[agents_->size()].revents) agents_->devices().hear();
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
        attendance_.note(client.arrival->identity, clock_ns());
        if (ranks_) ranks_->pause_script(client.pid);
        const std::string& token = client.arrival->token;
        return client.channel.send(agents_ ? agents_->devices().welcome(token) : message::Welcome{token});
    }

    std::optional<Error> obstacle_to(const Identity& identity, const CorePlan& plan) {
        if (problem_) return problem_;
        if (!task_.takes_repeats() && ranks_->has_started(identity)) return folder_.already_holds_a_run();
        std::vector<Missing> missing = agents_->missing();
        for (const Missing& entry : missing) {
            const Control* control = find_control(entry.counter);
            if (!task_.settings.held.contains(control)) continue;
            return Error(
                fmt::format("the {} cannot be held on {}: {}", control->title, host_name(), entry.reason),
                batch_remedy(own_environment(), *control, task_.settings.held.at(control), entry.cause) + entry.remedy);
        }
        missing.insert(missing.end(), plan.unavailable.begin(), plan.unavailable.end());
        std::ranges::copy(agents_->devices().missing(), std::back_inserter(missing));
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
        arrival.command = std::move(ready.command);
        arrival.links_markers = ready.links_markers;
        arrival.nvidia_allowed = std::move(ready.nvidia_allowed);
        arrival.sensors = take_last(ready.has_sensors);
        arrival.stderr_copy = take_last(ready.has_stderr);
        arrival.cpu_clock = take_last(ready.has_cpu_clock);
        arrival.core_counters = std::move(fds);
        ranks_->start(std::move(arrival));
        ranks_->note(ready.notes);
        if (std::ranges::count(ready.notes, "mpi_option", &message::Note::kind)) ranks_->name_callers();
        return {.measured = true, .complaint = std::exchange(advice_, "")};
    }

    void grant_tables(const Client& client, const message::MarkerHello& hello) {
        const std::string token = ranks_ && hello.token.empty() ? ranks_->token_of_ancestor(client.pid) : hello.token;
        if (!ranks_ || token.empty() || ranks_->is_in_successor(token, client.pid)) return;
        const Fd tables = hello.layout == marker::layout_version ? new_tables(agents_->has_profiler()) : Fd();
        if (!tables) {
            return agents_->tell(
                0, message::Note{"tables_unreadable", hello.layout == marker::layout_version
                                                          ? "the leader could not make them: raise ulimit -f and -Hn"
                                                          : "the program uses the libjobmeter of another release"});
        }
        const auto adopted = ranks_->adopt(token, client.pid);
        if (adopted) attendance_.note(*adopted, clock_ns());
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
    std::optional<Agents> agents_;
    std::optional<NodeRanks> ranks_;
    std::optional<Error> problem_;
    Stage stage_ = Stage::checking_events;
    bool has_complained_ = false, is_too_late_ = false, writes_to_folder_ = false;
    bool must_end_ = false;  // with its container, although ranks still run
    std::string advice_;
    std::list<Client> clients_;
    Attendance attendance_{0};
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
