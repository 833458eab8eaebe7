#include "launcher/commands/sweep/sweep.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <random>

#include "common/output/say.hpp"
#include "common/output/staged_file.hpp"
#include "common/protocol/json.hpp"
#include "launcher/commands/own_job.hpp"
#include "launcher/commands/sweep/input.hpp"
#include "launcher/commands/sweep/output.hpp"
#include "launcher/options/control_text.hpp"
#include "launcher/process/child.hpp"
#include "launcher/process/processes.hpp"
#include "launcher/store/run_folder.hpp"
#include "merge/merge.hpp"

namespace jobmeter {
namespace {

namespace fs = std::filesystem;

struct PlannedRun {
    Setting setting;
    fs::path folder;
};

void replace_file(const fs::path& path, const std::string& text) {
    StagedFile file(path);
    file.write(text);
    file.close();
    file.replace_target();
}

// A run that was cut short is kept, and does not count.
void set_aside(const fs::path& folder) {
    for (int number = 1; fs::exists(folder); ++number) {
        const fs::path aside = fmt::format("{}.unfinished-{}", folder.string(), number);
        if (!fs::exists(aside)) fs::rename(folder, aside);
    }
}

bool is_name_of_a_run(std::string_view name) {
    const size_t dash = name.rfind('-');
    const std::string_view setting = name.substr(0, dash);
    return parse_integer<unsigned>(name.substr(dash + 1)) && (setting == "default" || setting.ends_with("GHz"));
}

// Empty where the file is damaged.
std::optional<Json> saved_plan(const fs::path& file) {
    try {
        Json plan = read_json(file);
        return plan.contains("format") ? std::optional(std::move(plan)) : std::nullopt;
    } catch (const std::exception&) {
        return std::nullopt;
    }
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
    const fs::path file = folder / "sweep.json";
    const std::vector<std::string> names = Kernel().list(folder);
    // A crash may have left the hidden file in which the plan was being written.
    const bool is_new = std::all_of(names.begin(), names.end(),
                                    [](const std::string& name) { return name.starts_with(".sweep.json."); });
    const bool is_damaged = fs::exists(file) && !saved_plan(file);
    if (is_damaged) {
        say(fmt::format("{} is damaged, so nothing tells what the earlier runs measured; they are set aside",
                        file.string()));
        for (const std::string& name : names) {
            if (is_name_of_a_run(name)) set_aside(folder / name);
        }
        set_aside(file);
    }
    if (is_new || is_damaged) replace_file(file, dump_encoded(plan) + '\n');
    if (saved_plan(file).value_or(Json()) != Json::parse(dump_encoded(plan))) {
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

// Empty for a run that failed or is not complete. Throws for a file that is not a whole report.
std::optional<Json> read_report(const fs::path& folder) {
    Json report = read_json(folder / "report.json");
    const Json& job = report.at("job");
    if (!job.at("complete").get<bool>() || job.at("exit_status") != 0) return std::nullopt;
    const auto is_named = [](const Json& region) { return !region.at("path").empty(); };
    const Json& regions = report.at("regions");
    if (!job.at("ranks").is_number() || report.at("sockets").empty() || !regions.is_array() ||
        !std::all_of(regions.begin(), regions.end(), is_named)) {
        throw std::runtime_error("not a report");
    }
    SweepRuns().add(default_setting, report);
    return report;
}

// A damaged report is written again from the run's records; without those, the run is made again.
std::optional<Json> finished_report(const fs::path& folder) {
    if (std::error_code ignored; !fs::exists(folder / "report.json", ignored)) return std::nullopt;
    try {
        return read_report(folder);
    } catch (const std::exception&) {
        say(fmt::format("the report in {} is damaged, and is made again", folder.string()));
    }
    try {
        merge::write_reports({folder});
        return read_report(folder);
    } catch (const std::exception&) {
        return std::nullopt;
    }
}

// Returns the exit status. Some launchers give 0 for a job that a signal has ended.
int run_once(const PlannedRun& run, RunRequest job, SweepInput& input) {
    input.rewind(run.folder.parent_path());
    job.settings.folder = run.folder;
    job.is_quiet = true;
    if (run.setting != default_setting) job.settings.held[&swept_control] = {run.setting, run.setting};
    Child child([&] {
        input.connect();
        try {
            run_job(job);
        } catch (const Error& error) {
            say(error);
        }
    });
    int status = 0;
    try {
        input.feed_during([&] { status = exit_status_from(child.wait()); });
    } catch (const Error&) {
        set_aside(run.folder);
        throw;
    }
    child.stop_catching_signals();
    if (status != 0 || child.interruption() == 0) return status;
    set_aside(run.folder);
    return 128 + child.interruption();
}

}  // namespace

int run_sweep(const SweepRequest& request, const RunRequest& job) {
    const std::vector<Setting> settings = parse_series(swept_control, request.frequencies);
    SweepInput input;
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
        const int status = run_once(run, job, input);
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
