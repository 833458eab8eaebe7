#include "launcher/sweep/sweep.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/ioctl.h>

#include <random>

#include "agent/protocol/json.hpp"
#include "launcher/frequency.hpp"
#include "launcher/outer/child.hpp"
#include "launcher/own_job.hpp"
#include "launcher/processes.hpp"
#include "launcher/run_folder.hpp"
#include "launcher/say.hpp"
#include "launcher/sweep/output.hpp"
#include "merge/output/staged_file.hpp"

namespace jobmeter {
namespace {

namespace fs = std::filesystem;

struct PlannedRun {
    Setting setting;
    fs::path folder;
};

void replace_file(const fs::path& path, const std::string& text) {
    merge::StagedFile file(path);
    file.write(text);
    file.close();
    file.replace_target();
}

// Only runs of one command can be compared. Frequencies and repeats may be added to a sweep.
Fd claim_sweep(const fs::path& folder, const RunRequest& job) {
    Settings measuring = job.settings;
    measuring.folder.clear();
    const Json plan{
        {"format", "jobmeter-sweep"}, {"version", 1}, {"command", job.command}, {"settings", to_word(measuring)}};
    std::error_code error;
    fs::create_directories(folder, error);
    Fd lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!lock)
        throw Error(fmt::format("cannot write to the folder {} ({})", folder.string(), error.message()),
                    "choose another with -o");
    if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        throw Error(fmt::format("a sweep is running in {}", folder.string()),
                    "wait for its end, or choose another folder with -o");
    }
    if (fs::is_empty(folder)) replace_file(folder / "sweep.json", dump_encoded(plan) + '\n');
    if (!fs::exists(folder / "sweep.json") || read_json(folder / "sweep.json") != Json::parse(dump_encoded(plan))) {
        throw Error(fmt::format("the folder {} holds something else than a sweep of this command and these options",
                                folder.string()),
                    "choose another with -o");
    }
    return lock;
}

// Each round has every setting once, so that a drift of the machine favours none.
std::vector<PlannedRun> plan_runs(const SweepRequest& request, std::vector<Setting> settings, const fs::path& folder) {
    settings.push_back(default_setting);
    std::mt19937 random(std::random_device{}());
    std::vector<PlannedRun> runs;
    for (unsigned round = 1; round <= request.repeats; ++round) {
        std::shuffle(settings.begin(), settings.end(), random);
        for (const Setting setting : settings)
            runs.push_back({setting, folder / fmt::format("{}-{}", setting_text(setting), round)});
    }
    // A frequency that is not allowed is refused before any time is spent.
    if (runs[0].setting == default_setting) std::swap(runs[0], runs[1]);
    return runs;
}

// A run that was cut short is kept, and does not count.
void set_aside(const fs::path& folder) {
    for (int number = 1; fs::exists(folder); ++number) {
        const fs::path aside = fmt::format("{}.unfinished-{}", folder.string(), number);
        if (!fs::exists(aside)) fs::rename(folder, aside);
    }
}

std::optional<Json> finished_report(const fs::path& folder) {
    if (!fs::exists(folder / "report.json")) return std::nullopt;
    Json report = read_json(folder / "report.json");
    return report.at("job").at("complete") == true && report["job"].at("exit_status") == 0
               ? std::optional(std::move(report))
               : std::nullopt;
}

// Every run must get the same input. Returns where a file's starts, or -1.
off_t prepare_input() {
    const off_t start = lseek(STDIN_FILENO, 0, SEEK_CUR);
    if (start >= 0 || isatty(STDIN_FILENO)) return start;
    if (int waiting = 0; ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 && waiting > 0) {
        throw Error("the input comes through a pipe, so only the first run would get it",
                    "save it to a file, and redirect that");
    }
    const Fd nothing(open("/dev/null", O_RDONLY));
    dup2(nothing.get(), STDIN_FILENO);
    return -1;
}

// Returns the exit status. Some launchers give 0 for a job that a signal has ended.
int run_once(const PlannedRun& run, RunRequest job) {
    job.settings.folder = run.folder;
    job.is_quiet = true;
    if (run.setting != default_setting) job.settings.uncore = UncoreRatios{run.setting, run.setting};
    Child child([&] {
        try {
            run_job(job);
        } catch (const Error& error) {
            say(error);
        }
    });
    const int status = exit_status_from(child.wait());
    child.stop_catching_signals();
    if (status != 0 || child.interruption() == 0) return status;
    set_aside(run.folder);
    return 128 + child.interruption();
}

}  // namespace

int run_sweep(const SweepRequest& request, const RunRequest& job) {
    const std::vector<Setting> settings = parse_uncore_sweep(request.frequencies);
    const off_t input_start = prepare_input();
    const fs::path folder = job.settings.folder.empty() ? RunFolder::create_named("sweep").path() : job.settings.folder;
    const Fd lock = claim_sweep(folder, job);
    const std::vector<PlannedRun> planned = plan_runs(request, settings, folder);

    SweepRuns runs;
    std::vector<PlannedRun> left;
    for (const PlannedRun& run : planned) {
        if (const auto report = finished_report(run.folder)) {
            runs.add(run.setting, *report);
        } else {
            left.push_back(run);
        }
    }
    const Nanoseconds began = clock_ns();
    for (size_t done = 0; done < left.size(); ++done) {
        const PlannedRun& run = left[done];
        const double seconds_left = done ? in_seconds(clock_ns() - began) / done * (left.size() - done) : 0;
        say(fmt::format("run {} of {}, at {}{}", planned.size() - left.size() + done + 1, planned.size(),
                        setting_text(run.setting), done ? fmt::format("; about {:.0f} s left", seconds_left) : ""));
        set_aside(run.folder);
        if (input_start >= 0) lseek(STDIN_FILENO, input_start, SEEK_SET);
        const int status = run_once(run, job);
        const auto report = status == 0 ? finished_report(run.folder) : std::nullopt;
        if (!report) {
            say(Error(status ? fmt::format("the sweep stops, as this run ended with status {}", status)
                             : "the sweep stops, as this run's report is not complete",
                      fmt::format("to go on, give the same command with: -o {}", folder.string())));
            return status ? status : 1;
        }
        runs.add(run.setting, *report);
    }

    const SweepTerms terms{request.max_slowdown_percent / 100, request.rest_of_node_w};
    const SweepAnalysis analysis = runs.analyse(terms);
    replace_file(folder / "sweep.csv", sweep_csv(analysis));
    replace_file(folder / "sweep.svg", sweep_svg(analysis));
    fmt::print("{}", sweep_table(analysis, terms));
    std::fflush(stdout);
    say(fmt::format("the runs, sweep.csv and sweep.svg are in {}", folder.string()));
    return 0;
}

}  // namespace jobmeter
