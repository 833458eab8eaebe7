#include "launcher/commands/sweep/sweep.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include "common/output/say.hpp"
#include "common/output/staged_file.hpp"
#include "common/protocol/json.hpp"
#include "launcher/commands/own_job.hpp"
#include "launcher/commands/sweep/input.hpp"
#include "launcher/process/child.hpp"
#include "launcher/process/processes.hpp"
#include "launcher/store/run_folder.hpp"
#include "merge/merge.hpp"

namespace jobmeter {
namespace {

namespace fs = std::filesystem;

void replace_file(const fs::path& path, const std::string& text) {
    StagedFile file(path);
    file.write(text);
    file.close();
    file.replace_target();
}

// A run that was cut short is kept, and does not count.
void set_aside(const fs::path& folder) {
    for (int number = 1; fs::exists(folder); ++number) {
        const fs::path aside = fmt::format("{}{}{}", folder.string(), merge::unfinished_mark, number);
        if (!fs::exists(aside)) fs::rename(folder, aside);
    }
}

bool is_name_of_a_run(std::string_view name) {
    const size_t dash = name.rfind('-');
    const std::string_view setting = name.substr(0, dash);
    return parse_integer<unsigned>(name.substr(dash + 1)) && name.find(merge::unfinished_mark) == std::string::npos &&
           (setting == merge::default_setting || setting.ends_with("GHz") || setting.find('=') != std::string::npos);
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

// Only runs of one command can be compared. Controls, values and repeats may be added to a sweep.
Json what_is_swept(const RunRequest& job, const record::Labels& varied) {
    Settings measuring = job.settings;
    measuring.folder.clear();
    Json plan{{"format", "jobmeter-sweep"}, {"version", 1}, {"command", job.command}, {"settings", to_word(measuring)}};
    for (const auto& [key, value] : job.settings.labels) plan["labels"][key] = value;
    for (const auto& [key, value] : varied) plan["varied"].push_back(key);
    return plan;
}

Fd claim_sweep(const fs::path& folder, const Json& plan) {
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

// Empty unless the run has succeeded. A damaged report is written again from the run's records.
std::optional<std::string> shape_if_finished(const fs::path& folder) {
    if (std::error_code ignored; !fs::exists(folder / "report.json", ignored)) return std::nullopt;
    try {
        return merge::shape_if_succeeded(folder);
    } catch (const Error&) {
        say(fmt::format("the report in {} is damaged, and is made again", folder.string()));
    }
    try {
        merge::write_reports({folder});
        return merge::shape_if_succeeded(folder);
    } catch (const std::exception&) {
        return std::nullopt;
    }
}

void feed_during(std::span<SweepInput> inputs, const std::function<void()>& wait_for_run) {
    if (inputs.empty()) return wait_for_run();
    inputs.front().feed_during([&] { feed_during(inputs.subspan(1), wait_for_run); });
}

// Returns the exit status. Some launchers give 0 for a job that a signal has ended.
int run_once(const RunRequest& job, const record::Labels& variables, std::span<SweepInput> inputs) {
    const fs::path& folder = job.settings.folder;
    for (SweepInput& input : inputs) input.rewind(folder.parent_path());
    Child child([&] {
        for (SweepInput& input : inputs) input.connect();
        for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
        try {
            run_job(job);
        } catch (const Error& error) {
            say(error);
        }
    });
    int status = 0;
    try {
        feed_during(inputs, [&] { status = exit_status_from(child.wait()); });
    } catch (const Error&) {
        set_aside(folder);
        throw;
    }
    child.stop_catching_signals();
    if (status != 0 || child.interruption() == 0) return status;
    set_aside(folder);
    return 128 + child.interruption();
}

class Sweep {
public:
    Sweep(const SweepRequest& request, const RunRequest& job)
        : job_(job),
          plan_(request, job),
          inputs_(SweepInput::all_inherited(
              fmt::format("{} {}", fmt::join(job.command, " "), fmt::join(request.varied, " ")))),
          folder_(job.settings.folder.empty() ? RunFolder::create_named("sweep").path() : job.settings.folder),
          lock_(claim_sweep(folder_, what_is_swept(job, plan_.combinations().front().varied))),
          finished_(plan_.combinations().size()) {}

    int run() {
        const size_t earlier = take_earlier_runs();
        std::mt19937 random(std::random_device{}());
        const std::vector<PlannedRun> left = plan_.runs_left(finished_, random);
        announce(earlier, left.size());
        const Nanoseconds began = clock_ns();
        for (size_t done = 0; done < left.size(); ++done) {
            const double seconds_left = done ? in_seconds(clock_ns() - began) / done * (left.size() - done) : 0;
            say(fmt::format("run {} of {}: {}{}", earlier + done + 1, earlier + left.size(),
                            folder_of(left[done]).filename().string(),
                            done ? fmt::format("; about {:.0f} s left", seconds_left) : ""));
            const int status = make(left[done]);
            if (status == 0 && take(left[done])) continue;
            say(Error(status ? fmt::format("the sweep stops, as this run ended with status {}", status)
                             : "the sweep stops, as this run's report is not complete",
                      fmt::format("to go on, give the same command with: -o {}", folder_.string())));
            return status ? status : 1;
        }
        conclude();
        return 0;
    }

private:
    fs::path folder_of(const PlannedRun& run) const {
        return folder_ / fmt::format("{}-{}", plan_.combinations()[run.combination].name, run.number);
    }

    // False unless it has succeeded. Throws Error if it differs from a run that only a control should set it apart
    // from.
    bool take(const PlannedRun& run) {
        const std::optional<std::string> shape = shape_if_finished(folder_of(run));
        if (!shape) return false;
        const std::string& usual =
            shapes_.try_emplace(plan_.combinations()[run.combination].varied, *shape).first->second;
        if (*shape != usual) {
            throw Error(fmt::format("the run {}, with {}, cannot be compared with one of {}", folder_of(run).string(),
                                    *shape, usual),
                        "start a new sweep with another -o, or remove the odd runs' folders");
        }
        finished_[run.combination].insert(run.number);
        return true;
    }

    // A baseline may have more runs than the others.
    size_t take_earlier_runs() {
        size_t count = 0;
        for (size_t place = 0; place < finished_.size(); ++place) {
            const bool is_baseline = !plan_.terms().baseline.empty() && plan_.combinations()[place].baseline == place;
            for (PlannedRun run{place, 1}; run.number <= plan_.repeats() || (is_baseline && fs::exists(folder_of(run)));
                 ++run.number)
                count += take(run);
        }
        return count;
    }

    void announce(size_t earlier, size_t left) const {
        const size_t combinations = finished_.size(), planned = combinations * plan_.repeats(), all = earlier + left;
        std::string text = fmt::format("the sweep has {} run{}", all, all == 1 ? "" : "s");
        if (combinations > 1) text += fmt::format(": {} of each of {} combinations", plan_.repeats(), combinations);
        if (all > planned) text += fmt::format(", and {} more of the baseline, beside what was added", all - planned);
        if (earlier > 0) text += fmt::format("; {} done, {} to go", earlier, left);
        say(text);
        for (const std::string& name : plan_.variables())
            say(fmt::format("the command has no {{{0}}}, so the job gets {0} as a variable of its environment", name));
    }

    int make(const PlannedRun& run) {
        const Combination& combination = plan_.combinations()[run.combination];
        RunRequest job = job_;
        job.command = fill_in(job.command, combination.varied);
        job.settings.folder = folder_of(run);
        job.settings.labels = combination.labels;
        job.settings.held = combination.held;
        job.is_quiet = true;
        record::Labels variables;
        for (const std::string& name : plan_.variables()) variables[name] = combination.varied.at(name);
        set_aside(job.settings.folder);
        return run_once(job, variables, inputs_);
    }

    // With the plan's labels, as a run's own lack the controls that were added later.
    void conclude() const {
        std::vector<merge::LabelledRun> runs;
        for (size_t place = 0; place < finished_.size(); ++place) {
            for (const unsigned number : finished_[place])
                runs.push_back({folder_of({place, number}), plan_.combinations()[place].labels});
        }
        fmt::print("{}", merge::conclude_sweep(runs, folder_, plan_.terms()));
        std::fflush(stdout);
        say(fmt::format("the runs, compare.html, compare.csv, sweep.csv and sweep.svg are in {}", folder_.string()));
    }

    const RunRequest& job_;
    SweepPlan plan_;
    std::vector<SweepInput> inputs_;  // before any file is opened
    fs::path folder_;
    Fd lock_;
    std::vector<std::set<unsigned>> finished_;  // by combination
    std::map<record::Labels, std::string> shapes_;
};

}  // namespace

int run_sweep(const SweepRequest& request, const RunRequest& job) { return Sweep(request, job).run(); }

}  // namespace jobmeter
