#include "launcher/rank/wrapper.hpp"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <thread>

#include "common/output/say.hpp"
#include "common/protocol/tables.hpp"
#include "launcher/dialects/hooks.hpp"
#include "launcher/dialects/inheritance.hpp"
#include "launcher/dialects/strays.hpp"
#include "launcher/node/election.hpp"
#include "launcher/node/leader.hpp"
#include "launcher/options/events.hpp"
#include "launcher/process/installation.hpp"
#include "launcher/process/processes.hpp"
#include "launcher/process/program.hpp"
#include "launcher/rank/core_counters.hpp"
#include "launcher/rank/preload.hpp"
#include "launcher/rank/waiting_parent.hpp"
#include "launcher/sensors/nvidia.hpp"
#include "launcher/sensors/reader.hpp"
#include "launcher/store/wire.hpp"

namespace jobmeter {
namespace {

// The leader answers once it has made its files and started its agents, which a busy file system can delay.
constexpr Nanoseconds leader_patience = 30 * second;
constexpr std::chrono::milliseconds complaint_patience(300);

// The leader needs more, and descriptors in flight count against the sender's limit. The job gets its own back.
class MoreOpenFiles {
public:
    MoreOpenFiles() {
        getrlimit(RLIMIT_NOFILE, &jobs_own_);
        const rlimit most{jobs_own_.rlim_max, jobs_own_.rlim_max};
        setrlimit(RLIMIT_NOFILE, &most);
    }
    ~MoreOpenFiles() { setrlimit(RLIMIT_NOFILE, &jobs_own_); }

private:
    rlimit jobs_own_{};
};

Error no_answer() {
    return {fmt::format("the leader on {} does not answer", host_name()),
            "check that the run folder's file system responds, and that ulimit -u and -v leave room"};
}

// Not for long if the leader has been stopped.
template <class Kind>
std::optional<Kind> await(Kernel& kernel, const Channel& leader, Nanoseconds deadline) {
    for (int stopped = 0; !leader.wait_until(std::min(deadline, clock_ns() + 50 * millisecond));) {
        const auto status = status_of(kernel, leader.peer_of_same_user().value_or(0));
        stopped = status && status->state == 'T' ? stopped + 1 : 0;
        if (stopped == 2 || clock_ns() >= deadline) throw no_answer();
    }
    return leader.expect<Kind>(0);
}

std::pair<Channel, message::Welcome> join_node(Kernel& kernel, const std::string& address, const LeaderTask& task) {
    const message::Hello hello{protocol_version, task.first.world, task.first.rank, task.first.local_size,
                               kernel.affinity(0)};
    const Fd pidfd = kernel.open_process(getpid());
    const Nanoseconds deadline = clock_ns() + leader_patience;
    // A leader that is just leaving closes the connection, and then there is a new election.
    for (int leaders_gone = 0; leaders_gone < 20 && clock_ns() < deadline;) {
        Channel leader = connect_or_elect(address, [&](Fd listener) { lead_node(std::move(listener), task); });
        if (leader && !leader.peer_of_same_user()) {
            throw Error("another user's process holds the address of this job's leader", "run the job again");
        }
        if (leader && leader.send(hello, pidfd ? std::vector{pidfd.get()} : std::vector<int>{})) {
            if (auto welcome = await<message::Welcome>(kernel, leader, deadline)) return {std::move(leader), *welcome};
        }
        leaders_gone += bool(leader);
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    throw no_answer();
}

// Where one is not valid here, the leader refuses the job and says why.
std::vector<UserEvent> core_events_of(Kernel& kernel, const Settings& settings) {
    try {
        return resolve_events(kernel, parse_events(settings.events)).of_cores;
    } catch (const Error&) {
        return {};
    }
}

// So that the report can say where these options yielded nothing.
std::vector<message::Note> notes_on_preload(const Settings& settings, const std::optional<Error>& obstacle) {
    const std::string cause = obstacle ? fmt::format("{}; {}", obstacle->what(), obstacle->remedy()) : "";
    std::vector<message::Note> notes;
    notes.reserve(settings.regions.size());
    for (const RegionOption* option : settings.regions)
        notes.push_back({option->note_kind(), option->is_preloaded ? cause : ""});
    return notes;
}

// The program itself, or one that it is given by a path, as a container's starter is.
bool any_program(const std::string& program, const Command& command, bool (*holds)(const std::string&)) {
    constexpr size_t most_words = 32;
    const auto is_one = [&](const std::string& path) { return path.find('/') != std::string::npos && holds(path); };
    return is_one(program) ||
           std::any_of(command.begin() + 1, command.begin() + std::min(command.size(), most_words), is_one);
}

bool links_markers(const std::string& path) { return is_linked_with(path, "libjobmeter.so"); }

// The first rank speaks for its world. Open MPI's hook wraps spawned ranks too, so there nothing is in doubt.
std::vector<message::Note> notes_on_spawns(const LeaderTask& task, const std::string& program) {
    const World& world = task.first.world;
    if (task.first.rank != 0 || (task.settings.is_outer() && world.launcher == "openmpi")) return {};
    const Environment environment = own_environment();
    if (task.settings.is_outer() && was_spawned_by_pmi(environment)) return {{"was_spawned", world.id}};
    const auto can_spawn = [](const std::string& path) { return names_a_spawn(dynamic_names_of(path)); };
    if (!serves_spawns(task.first, environment) || !any_program(program, task.command, can_spawn)) return {};
    return {{"can_spawn", world.id}};
}

message::Go have_measured(Kernel& kernel, const LeaderTask& task, const std::string& program,
                          const std::optional<Error>& preload_obstacle) {
    require_supported_kernel(kernel.read_text("/proc/sys/kernel/osrelease").value_or(""));
    // A launcher waits while the leader keeps a rank's stderr open: in the inner form for the report, and where its
    // daemon is the task of a Slurm step for the last record. Slurm itself does not.
    const World& world = task.first.world;
    const bool is_daemons_step = !world.provisional && world.launcher != "slurm" && is_in_cgroup_of_step(kernel);
    const bool lends_stderr = (!task.settings.is_outer() || is_daemons_step) && fcntl(STDERR_FILENO, F_GETFD) >= 0;
    const MoreOpenFiles more_open_files;
    const std::string address = task.address();
    const auto [leader, welcome] = join_node(kernel, address, task);
    const std::vector<int> gpus = welcome.has_nvidia ? allowed_nvidia_devices(kernel) : std::vector<int>{};
    const Fd sensors = start_reader_if_confined(address, welcome.nvidia_read, gpus);

    // Only now, or the leader and its agents would inherit them.
    const CoreCounters core = open_core_counters(kernel, core_events_of(kernel, task.settings), task.first.world.size);
    const Fd cpu_clock = open_cpu_clock(kernel);
    std::vector<int> fds = numbers_of(core.fds);
    if (cpu_clock) fds.push_back(cpu_clock.get());
    if (lends_stderr) fds.push_back(STDERR_FILENO);
    if (sensors) fds.push_back(sensors.get());
    std::vector<message::Note> notes = notes_on_preload(task.settings, preload_obstacle);
    std::ranges::copy(notes_on_spawns(task, program), std::back_inserter(notes));
    const bool sent = leader.send(message::Ready{core.plan, bool(cpu_clock), lends_stderr, notes,
                                                 any_program(program, task.command, links_markers),
                                                 command_to_tell(task.first, task.command), gpus, bool(sensors)},
                                  fds);
    const auto go = sent ? await<message::Go>(kernel, leader, clock_ns() + leader_patience) : std::nullopt;
    if (!go) throw no_answer();
    print_on_stderr(go->complaint);
    const std::string label = task.first.world.provisional ? "" : task.first.label();
    setenv(marker::rank_variable, fmt::format("{}:{}:{}", address, welcome.token, label).c_str(), 1);
    return *go;
}

bool is_already_wrapped(const Environment& environment, const Settings& settings,
                        const std::optional<Identity>& identity) {
    const auto wrapped = environment.find(marker::rank_variable);
    if (wrapped == environment.end()) return false;
    return identity ? wrapped->second.ends_with(":" + identity->label()) : settings.is_outer();
}

// For the options of a second wrapper, which come too late.
void pass_over(const Settings& settings, int rank) {
    const bool asks_for_more = !settings.folder.empty() || settings.is_binding() || settings.mesh ||
                               !settings.events.empty() || settings.has("functions") || !settings.labels.empty();
    if (asks_for_more && rank == 0) {
        say(Error(fmt::format("this rank is already measured, so the options of its 'jobmeter exec' {}",
                              settings.is_binding() ? "cannot be met, and the job is refused" : "have no effect"),
                  "give them to 'jobmeter run'"));
    }
    if (settings.is_binding()) _exit(refused_status);
}

// Ends the process where the job is refused.
void prepare_rank(Kernel& kernel, const LeaderTask& task, const std::string& program, bool is_measured_already) {
    const bool speaks = task.first.rank == 0;
    try {
        // `jobmeter run` does that itself for its own command.
        if (!is_measured_already && !(task.settings.is_outer() && task.first.world.provisional))
            stay_if_the_leader_needs_it(kernel, task);
        const std::optional<Error> obstacle = obstacle_to_preload(task.settings, program);
        const message::Go go =
            is_measured_already ? message::Go{.measured = true} : have_measured(kernel, task, program, obstacle);
        // The launcher kills all ranks at the first failure, so the one that gives the reason must end first.
        if (go.refused && go.complaint.empty()) std::this_thread::sleep_for(complaint_patience);
        if (go.refused) _exit(refused_status);
        if (go.measured && !obstacle) preload_libraries(task.settings);
        // The report says it too, but only of the first wrapper's options, and the inner form prints no summary.
        if (go.measured && obstacle && speaks && (is_measured_already || !task.settings.is_outer())) {
            const RegionOption* option = *std::ranges::find(task.settings.regions, true, &RegionOption::is_preloaded);
            say(Error(fmt::format("{}, so --{} gives no regions", obstacle->what(), option->name), obstacle->remedy()));
        }
    } catch (const std::exception& failure) {
        const auto* error = dynamic_cast<const Error*>(&failure);
        const bool refuses = task.settings.is_binding();
        if (refuses || speaks) {
            say(Error(fmt::format("{}, so the job {}", failure.what(), refuses ? "is refused" : "runs unmeasured"),
                      error ? error->remedy() : "report this as a fault of jobmeter"));
        }
        if (refuses) _exit(refused_status);
    }
}

std::string program_or_exit(const Command& command, const Identity& identity) {
    const auto program = find_program(command[0], identity.world.launcher, own_environment());
    if (program && is_program(*program)) return *program;
    say(program ? cannot_run(*program, EACCES) : program_not_found(command[0]));
    _exit(status_without_program(identity, program ? EACCES : ENOENT));
}

// With the user's own environment again.
[[noreturn]] void become_rank(const std::string& program, Command command, const Identity& identity) {
    remove_hooks();
    unsetenv(settings_variable);
    unsetenv(secret_variable);
    if (std::error_code ignored; identity.world.launcher == "slurm")  // as srun does
        command[0] = std::filesystem::absolute(program == "./" + command[0] ? command[0] : program, ignored);
    exec_program(program, command);
}

}  // namespace

void wrap_rank(const Settings& settings, const Command& command) {
    Kernel kernel;
    const Environment environment = own_environment();
    if (is_from_another_job(kernel, settings.origin, environment)) run_unmeasured(command);
    suggest_installation(settings.installation);
    const std::optional<Identity> identity = identify_rank(kernel, getpid(), environment);
    LeaderTask task{settings, identity ? *identity : lone_process(), command};
    if (!settings.is_outer()) task.launch = unique_name_of(kernel, launch_daemon_of(kernel, getpid(), environment));
    const bool is_wrapped = is_already_wrapped(environment, settings, identity);
    if (is_wrapped && !settings.is_outer()) pass_over(settings, task.first.rank);
    if (settings.is_outer() && !settings.labels.empty() && task.first.rank == 0)
        say(Error("a --label inside 'jobmeter run' has no effect", "give it to the outermost 'jobmeter run'"));
    const std::string program = program_or_exit(command, task.first);
    prepare_rank(kernel, task, program, is_wrapped);
    if (!identity) exec_program(program, command);
    become_rank(program, command, *identity);
}

void wrap_rank_in_run(Settings run, const Settings& own, const Command& command) {
    const bool is_refused = !own.held.empty() && own.held != run.held;
    const bool counts_more = (own.has("functions") && !run.has("functions")) || (own.mesh && !run.mesh) ||
                             (!own.events.empty() && own.events != run.events);
    Kernel kernel;
    if (is_refused ||
        (counts_more && identify_rank(kernel, getpid(), own_environment()).value_or(Identity{}).rank == 0)) {
        say(Error(
            fmt::format("a 'jobmeter exec' inside 'jobmeter run' cannot change what the agents count or hold, so {}",
                        is_refused ? "the job is refused" : "those options have no effect"),
            "give --event, --functions, --mesh and any limit to hold to 'jobmeter run'"));
    }
    if (is_refused) _exit(refused_status);
    std::ranges::copy_if(own.regions, std::inserter(run.regions, run.regions.end()), &RegionOption::is_preloaded);
    run.labels = own.labels;
    run.required.insert(run.required.end(), own.required.begin(), own.required.end());
    wrap_rank(run, command);
}

void run_unmeasured(const Command& command) {
    Kernel kernel;
    const Identity identity = identify_rank(kernel, getpid(), own_environment()).value_or(Identity{});
    become_rank(program_or_exit(command, identity), command, identity);
}

void wrap_provisionally(const Settings& settings, const Command& command) {
    Kernel kernel;
    const LeaderTask task{settings, lone_process(), command};
    const std::string program = program_or_exit(command, task.first);
    prepare_rank(kernel, task, program, false);
    exec_program(program, command);
}

}  // namespace jobmeter
