#include "launcher/commands/run.hpp"

#include <fcntl.h>

#include <thread>

#include "common/output/say.hpp"
#include "common/record/job_lock.hpp"
#include "launcher/dialects/hooks.hpp"
#include "launcher/dialects/inheritance.hpp"
#include "launcher/dialects/job_file.hpp"
#include "launcher/dialects/launch_line.hpp"
#include "launcher/dialects/strays.hpp"
#include "launcher/node/election.hpp"
#include "launcher/process/child.hpp"
#include "launcher/process/installation.hpp"
#include "launcher/process/processes.hpp"
#include "launcher/process/program.hpp"
#include "launcher/rank/wrapper.hpp"
#include "launcher/store/collector.hpp"
#include "merge/merge.hpp"

namespace jobmeter {
namespace {

namespace fs = std::filesystem;

// For the next record to be finished, and for all of them.
constexpr Nanoseconds next_record_patience = 5 * second, longest_wait = 120 * second;
// For records that come unannounced, as the job has removed the files by which they are expected.
constexpr Nanoseconds surprise_patience = second;

// The installation's path as a hook can take it: its own, or a link that every node should see.
class HookPath {
public:
    explicit HookPath(const RunRequest& request) : path_(request.settings.installation) {
        if (survives_in_hook(path_.native())) return;
        const char* home = getenv("HOME");
        for (const fs::path& folder :
             {request.no_shared_fs ? fs::path() : request.settings.folder, fs::path(home ? home : "")}) {
            const fs::path link = folder / (".jobmeter-" + request.settings.run);
            if (folder.empty() || !survives_in_hook(link.native()) || symlink(path_.c_str(), link.c_str()) != 0)
                continue;
            path_ = link;
            is_link_ = true;
            return;
        }
        throw Error(
            fmt::format("Open MPI cannot start {}, whose path has spaces or special characters", path_.string()),
            "move the installation, or give -o a path without them");
    }
    ~HookPath() {
        if (is_link_) unlink(path_.c_str());
    }

    const fs::path& get() const { return path_; }

private:
    fs::path path_;
    bool is_link_ = false;
};

std::string job_name(const Command& command, Launcher launcher, const Environment& environment) {
    if (const auto id = environment.find("SLURM_JOB_ID"); id != environment.end()) return id->second;
    // After a launcher, the first word that names a program. It is only a name, so a wrong guess does no harm.
    for (size_t at = launcher.position + 1; at < command.size() && launcher.kind != LauncherKind::none; ++at) {
        const auto program = find_program(command[at], "openmpi", environment);
        if (program && is_program(*program)) return fs::path(*program).filename();
    }
    return fs::path(command[launcher.position]).filename();
}

// So that the other ends of the job's pipes see it when the job closes them.
void leave_streams_to_the_job() {
    const Fd nothing(open("/dev/null", O_RDWR | O_CLOEXEC));
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO}) {
        if (fcntl(stream, F_GETFD) == 0) dup2(nothing.get(), stream);
    }
}

// A leader that was stopped would keep its agents running for ever. They save what they have once it is gone.
void end_stopped_leader(const std::string& run) {
    Kernel kernel;
    const auto leader = connect_to_leader(leader_address(run)).peer_of_same_user();
    const ProcessStatus status = leader ? status_of(kernel, *leader).value_or(ProcessStatus{}) : ProcessStatus{};
    if (status.state == 'T' && status.name == leader_name) kill(*leader, SIGKILL);
}

RunFolder::Census wait_for_records(const RunFolder& folder, bool was_removed) {
    const Nanoseconds began = clock_ns();
    Nanoseconds changed_at = began;
    RunFolder::Census census = folder.census();
    const auto patience = [&] {
        return census.being_written > 0 || (was_removed && census.settled == 0) ? next_record_patience
               : was_removed                                                    ? surprise_patience
                                                                                : 0;
    };
    while (clock_ns() < std::min(changed_at + patience(), began + longest_wait)) {
        // Soon at first, as this wait is part of every launch; a large folder is not listed all the time.
        std::this_thread::sleep_for(std::chrono::nanoseconds(std::max(millisecond, (clock_ns() - began) / 8)));
        if (std::exchange(census, folder.census()) != census) changed_at = clock_ns();
    }
    return census;
}

RunFolder open_folder(const RunRequest& request, Launcher launcher, const Environment& environment) {
    const fs::path& chosen = request.settings.folder;
    return chosen.empty() ? RunFolder::create_named(job_name(request.command, launcher, environment))
                          : RunFolder(chosen);
}

class OuterRun {
public:
    // Throws Error, with the folder left free.
    OuterRun(RunRequest request, Launcher launcher, const Environment& environment)
        : request_(std::move(request)),
          launcher_(launcher),
          folder_is_new_(!fs::exists(request_.settings.folder)),
          folder_(open_folder(request_, launcher, environment)),
          job_(new_job_file(random_hex(16), true, request_.command, request_.settings.labels, environment)) {
        request_.settings.run = job_.run;
        if (!folder_.claim(job_)) throw folder_.already_holds_a_run();
        // The job may replace its working directory.
        shown_folder_ = folder_.path();
        folder_ = RunFolder(request_.settings.folder = fs::absolute(shown_folder_));
        try {
            prepare_launch();
        } catch (const Error&) {
            release_folder();
            throw;
        }
    }

    // Returns the job's wait status. Nothing after the job's start may throw, or the job would die with this process.
    int run(const std::string& program) {
        Child child([&] {
            if (launcher_.kind == LauncherKind::none) wrap_provisionally(request_.settings, request_.command);
            exec_program(program, line_.command);
        });
        leave_streams_to_the_job();
        if (collector_) collector_->start();
        record::JobLock lock(folder_.records());
        Kernel kernel;
        LauncherWatch watch(kernel, child.pid());
        const bool hides_spawns = launcher_.kind == LauncherKind::hydra || launcher_.kind == LauncherKind::slurm;
        const int wait_status = hides_spawns ? child.wait([&] { watch.look(); }) : child.wait();
        job_.spawns = watch.spawns().size();
        if (launcher_.kind == LauncherKind::none) job_.largest_process_bytes = child.largest_process_bytes();
        hook_path_.reset();
        try {
            const bool was_removed = folder_.was_removed();
            end_stopped_leader(job_.run);
            lock.outlast_job_file();
            // The script's leader may yet have to learn that the folder was removed.
            if (!was_removed) save_exit_status(exit_status_from(wait_status));
            const RunFolder::Census census = wait_for_records(folder_, was_removed);
            job_.records_removed = collector_ && collector_->has_lost_records();
            if (was_removed || job_.records_removed) save_exit_status(exit_status_from(wait_status));
            lock.release();
            for (const int number : {SIGPIPE, SIGXFSZ, SIGTTOU, SIGUSR1, SIGUSR2}) signal(number, SIG_IGN);
            child.stop_catching_signals();
            report(census);
        } catch (const Error& error) {
            say(error);
        } catch (const std::exception& failure) {
            say(Error(fmt::format("the merge failed ({})", failure.what()), "try again with: jobmeter merge FOLDER"));
        }
        return wait_status;
    }

private:
    void prepare_launch() {
        Settings& settings = request_.settings;
        if (request_.no_shared_fs) {
            settings.collector = collector_.emplace(folder_, settings.run).whereabouts();
            setenv(secret_variable, collector_->secret().c_str(), 1);
        }
        const fs::path& installation = hook_path_.emplace(request_).get();
        const Environment environment = environment_of_launcher(launcher_, request_.command, own_environment());
        line_ =
            wrap_launch_line(launcher_, request_.command, words_for_launch_line(installation, settings), environment);
        Settings inherited = settings;
        Kernel kernel;
        inherited.origin = describe_origin(kernel, getpid(), environment);
        // A script's hooks may reach a later job, which must run whatever has become of jobmeter.
        const bool is_open_mpi = launcher_.kind == LauncherKind::open_mpi;
        const Command words = words_for_hook(installation, inherited, is_open_mpi && settings.is_binding());
        Command behind_prefix{"/usr/bin/env"};  // a prefix such as `env -i` would drop or replace them
        for (const auto& [variable, value] : hooks_with(words, environment)) {
            setenv(variable.c_str(), value.c_str(), 1);
            behind_prefix.push_back(variable + "=" + value);
        }
        if (is_open_mpi && launcher_.position > 0)
            line_.command.insert(line_.command.begin() + launcher_.position, behind_prefix.begin(),
                                 behind_prefix.end());
        setenv(settings_variable, to_word(inherited).c_str(), 1);

        const auto is_jobmeter = [](const std::string& word) { return fs::path(word).filename() == "jobmeter"; };
        if (line_.obstacle.empty() || std::any_of(line_.command.begin(), line_.command.end(), is_jobmeter)) return;
        const Error unwrapped(fmt::format("the ranks of this {} line cannot be measured, because {}",
                                          request_.command[launcher_.position], line_.obstacle),
                              launcher_.kind == LauncherKind::remote_shell
                                  ? "put 'jobmeter run --' before the launch line itself"
                                  : "put 'jobmeter exec --' before each program that it starts");
        if (settings.is_binding()) throw Error(unwrapped);
        say(unwrapped);
    }

    void release_folder() const {
        folder_.release();
        if (folder_is_new_) rmdir(folder_.path().c_str());
    }

    void save_exit_status(int status) {
        job_.exit_status = status;
        try {
            folder_.rewrite(job_);
        } catch (const Error& error) {
            folder_error_ = error;  // with any record, the merge fails for the same cause, and says so
        }
    }

    void report(const RunFolder::Census& census) const {
        if (census == RunFolder::Census{}) {
            // The same command may be tried again after a launch that failed. Other nodes may hold this one's records.
            if (job_.exit_status != 0 || !line_.obstacle.empty()) release_folder();
            if (request_.is_own_job) return;  // its wrapper has said why
            if (job_.exit_status == refused_status || !line_.obstacle.empty()) return say("no rank was measured");
            if (folder_error_) throw Error(*folder_error_);
            if (job_.exit_status != 0)
                return say(fmt::format("no rank was measured, and the launch ended with status {}", *job_.exit_status));
            throw Error("no rank was measured, or none on a node that shares the run's folder",
                        "if ranks ran, see that jobmeter is at the same path on every node, or put 'jobmeter exec --' "
                        "before the program; without a shared folder, use --no-shared-fs, or copy the nodes' folders "
                        "together and run: jobmeter merge FOLDER...");
        }
        const std::string summary =
            merge::write_reports({folder_.path()}, {.progress = isatty(STDERR_FILENO) == 1, .job_has_ended = true});
        if (request_.is_quiet || request_.is_own_job) return;
        print_on_stderr("\n" + summary);
        say(fmt::format("reports are in {}", shown_folder_.string()));
        if (census.being_written > 0)
            say("some records were not finished; if they come later, run: jobmeter merge FOLDER");
    }

    RunRequest request_;
    Launcher launcher_;
    bool folder_is_new_;
    RunFolder folder_;
    fs::path shown_folder_;
    JobFile job_;
    std::optional<Collector> collector_;
    std::optional<HookPath> hook_path_;
    LaunchLine line_;
    std::optional<Error> folder_error_;
};

}  // namespace

bool is_below_a_launcher(const Command& command) {
    Kernel kernel;
    const Environment environment = own_environment();
    const auto identity = identify_rank(kernel, getpid(), environment);
    if (!identity || find_launcher(command, environment).kind != LauncherKind::none) return false;
    // Slurm also starts interactive shells, and single scripts that launch ranks.
    if (identity->world.launcher == "slurm" && (identity->world.size == 1 || environment.contains("SLURM_PTY_PORT")))
        return false;
    return !has_only_inherited_its_rank(kernel, getpid());
}

void run_job(RunRequest request) {
    const Environment environment = own_environment();
    const Launcher launcher = find_launcher(request.command, environment);
    const auto program = find_program(request.command[0], "", environment);
    if (!program) {
        say(program_not_found(request.command[0]));
        _exit(not_found_status);
    }
    try {
        request.settings.installation = installation();
    } catch (const Error& error) {
        if (request.settings.is_binding()) throw;
        say(Error(fmt::format("{}, so the job runs unmeasured", error.what()), error.remedy()));
        exec_program(*program, request.command);
    }
    OuterRun outer(std::move(request), launcher, environment);
    end_like(outer.run(*program));
}

}  // namespace jobmeter
