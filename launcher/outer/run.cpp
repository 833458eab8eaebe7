#include "launcher/outer/run.hpp"

#include <fcntl.h>

#include <thread>

#include "launcher/network/collector.hpp"
#include "launcher/outer/child.hpp"
#include "launcher/outer/hooks.hpp"
#include "launcher/outer/launch_line.hpp"
#include "launcher/processes.hpp"
#include "launcher/say.hpp"
#include "launcher/wrapper/election.hpp"
#include "launcher/wrapper/program.hpp"
#include "launcher/wrapper/wrapper.hpp"
#include "merge/merge.hpp"

namespace jobmeter {
namespace {

namespace fs = std::filesystem;

// For the next record to be finished, and for all of them.
constexpr Nanoseconds record_patience = 5 * second, longest_wait = 120 * second;

// jobmeter's path as a hook can take it: its own, or a link that every node should see.
class HookPath {
public:
    explicit HookPath(const RunRequest& request) : path_(own_executable()) {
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

std::string job_name(const Command& command, LauncherKind kind, const Environment& environment) {
    if (const auto id = environment.find("SLURM_JOB_ID"); id != environment.end()) return id->second;
    // After a launcher, the first word that names a program. It is only a name, so a wrong guess does no harm.
    for (size_t at = 1; at < command.size() && kind != LauncherKind::none; ++at) {
        const auto program = find_program(command[at], "openmpi", environment);
        if (program && access(program->c_str(), X_OK) == 0 && fs::is_regular_file(*program))
            return fs::path(*program).filename();
    }
    return fs::path(command[0]).filename();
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

RunFolder::Census wait_for_records(const RunFolder& folder) {
    const Nanoseconds began = clock_ns();
    Nanoseconds changed_at = began;
    RunFolder::Census census = folder.census();
    while (census.being_written > 0 && clock_ns() < std::min(changed_at + record_patience, began + longest_wait)) {
        // Soon at first, as this wait is part of every launch; a large folder is not listed all the time.
        std::this_thread::sleep_for(std::chrono::nanoseconds(std::max(millisecond, (clock_ns() - began) / 8)));
        if (std::exchange(census, folder.census()) != census) changed_at = clock_ns();
    }
    return census;
}

void report(const RunFolder& folder, const JobFile& job, const RunFolder::Census& census, bool was_warned,
            bool is_quiet) {
    if (census == RunFolder::Census{} && (job.exit_status != 0 || was_warned)) {
        // The launcher or a refusal has said why, and the same command may be tried again.
        folder.release();
        rmdir(folder.path().c_str());
        return say("no rank was measured");
    }
    const std::string summary = merge::write_reports({folder.path()}, {.progress = isatty(STDERR_FILENO) == 1});
    if (is_quiet) return;
    print_on_stderr("\n" + summary);
    say(fmt::format("reports are in {}", folder.path().string()));
    if (census.being_written > 0) say("some records were not finished; if they come later, run: jobmeter merge FOLDER");
}

}  // namespace

void run_job(RunRequest request) {
    const Environment environment = own_environment();
    const auto program = find_program(request.command[0], "", environment);
    if (!program) {
        say(program_not_found(request.command[0]));
        _exit(not_found_status);
    }
    const LauncherKind kind = launcher_at(*program);
    Settings& settings = request.settings;
    const RunFolder folder = settings.folder.empty()
                                 ? RunFolder::create_named(job_name(request.command, kind, environment))
                                 : RunFolder(settings.folder);
    settings.run = random_hex(16);
    settings.folder = fs::absolute(folder.path());
    JobFile job{.run = settings.run, .is_outer = true, .command = request.command};
    folder.claim(job);

    std::optional<Collector> collector;
    std::optional<HookPath> hook_path;
    LaunchLine line;
    try {
        if (request.no_shared_fs) {
            settings.collector = collector.emplace(folder, settings.run).whereabouts();
            setenv(secret_variable, collector->secret().c_str(), 1);
        }
        Command wrapper{own_executable(), "exec", "--settings=" + to_word(settings), "--"};
        line = wrap_launch_line(kind, request.command, wrapper);
        wrapper[0] = hook_path.emplace(request).get();
        install_hooks(wrapper);
        setenv(settings_variable, to_word(settings).c_str(), 1);
        if (!line.obstacle.empty()) {
            const Error unwrapped(fmt::format("the ranks of this {} line cannot be measured, because {}",
                                              request.command[0], line.obstacle),
                                  "put 'jobmeter exec --' before the program, in the same line");
            const bool has_inner_form =
                std::any_of(request.command.begin(), request.command.end(),
                            [](const std::string& word) { return fs::path(word).filename() == "jobmeter"; });
            if (!has_inner_form && settings.is_binding()) throw Error(unwrapped);
            if (!has_inner_form) say(unwrapped);
        }
    } catch (const Error&) {
        folder.release();
        throw;
    }

    Child child([&] {
        if (kind == LauncherKind::none) wrap_provisionally(settings, request.command);
        exec_program(*program, line.command);
    });
    leave_streams_to_the_job();
    if (collector) collector->start();
    const int wait_status = child.wait();
    hook_path.reset();
    job.exit_status = exit_status_from(wait_status);
    // Nothing from here on changes how the job ended.
    try {
        folder.rewrite(job);
    } catch (const Error&) {
        // The merge fails for the same cause, and says so.
    }
    try {
        end_stopped_leader(settings.run);
        const RunFolder::Census census = wait_for_records(folder);
        for (const int number : {SIGPIPE, SIGXFSZ, SIGTTOU, SIGUSR1, SIGUSR2}) signal(number, SIG_IGN);
        child.stop_catching_signals();
        report(folder, job, census, !line.obstacle.empty(), request.is_quiet);
    } catch (const Error& error) {
        say(error);
    } catch (const std::exception& failure) {
        say(Error(fmt::format("the merge failed ({})", failure.what()), "try again with: jobmeter merge FOLDER"));
    }
    end_like(wait_status);
}

}  // namespace jobmeter
