// The command line of `jobmeter`.
#include <CLI/CLI.hpp>
#include <algorithm>

#include "common/os/threads.hpp"
#include "common/output/say.hpp"
#include "launcher/commands/doctor/doctor.hpp"
#include "launcher/commands/mesh/survey.hpp"
#include "launcher/commands/monitoring.hpp"
#include "launcher/commands/own_job.hpp"
#include "launcher/commands/run.hpp"
#include "launcher/commands/sweep/sweep.hpp"
#include "launcher/dialects/hooks.hpp"
#include "launcher/dialects/inheritance.hpp"
#include "launcher/options/control_text.hpp"
#include "launcher/options/events.hpp"
#include "launcher/options/labels.hpp"
#include "launcher/process/installation.hpp"
#include "launcher/process/program.hpp"
#include "launcher/rank/wrapper.hpp"
#include "launcher/store/run_folder.hpp"
#include "merge/merge.hpp"

namespace jobmeter {
namespace {

constexpr int failed_status = 1, usage_status = 2;

[[noreturn]] void run_unmeasured_for(const Error& error, const Command& command) {
    say(Error(fmt::format("{}, so this rank runs unmeasured", error.what()), error.remedy()));
    run_unmeasured(command);
}

// Settings that this release cannot read must not cost the job.
[[noreturn]] void wrap_rank_by_word(const std::string& word, const Command& command) try {
    wrap_rank(settings_from_word(word), command);
} catch (const Error& error) {
    run_unmeasured_for(error, command);
}

// Under `jobmeter run`, a script's own `jobmeter exec` joins that run.
[[noreturn]] void wrap_rank_in_any_outer_run(const RunRequest& rank) try {
    const Settings& own = rank.settings;
    const char* word = getenv(settings_variable);
    if (!word) wrap_rank(own, rank.command);
    const Settings outer = settings_from_word(word);
    Kernel kernel;
    std::error_code ignored;
    const bool is_apart = is_from_another_job(kernel, outer.origin, own_environment()) ||
                          RunFolder(outer.folder).shows_the_end_of(outer.run) ||
                          (!own.folder.empty() && !std::filesystem::equivalent(own.folder, outer.folder, ignored));
    if (is_apart) wrap_rank(own, rank.command);
    wrap_rank_in_run(outer, own, rank.command);
} catch (const Error& error) {
    if (rank.settings.is_binding()) throw;
    run_unmeasured_for(error, rank.command);
}

class CommandLine {
public:
    CommandLine() {
        app_.set_version_flag("--version", "jobmeter " JOBMETER_VERSION);
        app_.require_subcommand(1);
        app_.footer("Examples:\n  jobmeter doctor\n  jobmeter run -o out -- mpirun -np 8 ./app\n  jobmeter merge out");
        add_measuring_commands();
        add_study_commands();
        add_report_commands();
        add_monitoring_commands();
        add_node_commands();
    }

    int obey(int argc, char** argv) {
        // The launch line is passed on word for word, so the parser never sees what follows "--".
        char** const dashes = std::find(argv + 1, argv + argc, std::string_view("--"));
        after_dashes_.assign(dashes, argv + argc);
        try {
            app_.parse(static_cast<int>(dashes - argv), argv);
        } catch (const CLI::ParseError& error) {
            if (error.get_exit_code() == 0) return app_.exit(error);
            say(Error(error.what(), "see jobmeter --help"));
            return usage_status;
        }
        chosen_ = app_.get_subcommands().front();
        return actions_.at(chosen_)();
    }

private:
    CLI::App& add(const char* name, const std::string& purpose, const std::string& examples,
                  std::function<int()> action) {
        CLI::App* command = app_.add_subcommand(name, purpose)->footer(examples);
        actions_[command] = std::move(action);
        return *command;
    }

    CLI::App& with_measuring_options(CLI::App& command) {
        Settings& settings = job_.settings;
        command.add_option("-o,--output", settings.folder, "The folder [default: a new one, named after the job]")
            ->type_name("FOLDER");
        command.add_option("--label", label_texts_, "Keep this in the report, to compare runs by; repeatable")
            ->allow_extra_args(false)
            ->type_name("KEY=VALUE");
        command.add_option("--require", settings.required, "Refuse to start unless these can be measured")
            ->delimiter(',')
            ->allow_extra_args(false)
            ->transform(CLI::IsMember(requirable(), CLI::ignore_case))
            ->type_name("LIST");
        for (const RegionOption& option : region_options) {
            const auto turn_on = [&settings, &option] { settings.regions.insert(&option); };
            command.add_flag_callback(fmt::format("--{}", option.name), turn_on, std::string{option.help});
        }
        command.add_option("--event", settings.events, "Count one more event, in perf's syntax; repeatable")
            ->allow_extra_args(false)
            ->type_name("PMU/TERMS/");
        command.add_flag("--mesh", settings.mesh, "Count the traffic on the mesh");
        if (command.get_name() != "exec")
            command.add_flag("--no-shared-fs", job_.no_shared_fs, "Collect the nodes' records over the network");
        if (command.get_name() != "sweep") {
            for (const Control& control : controls)
                command.add_option(option_of(control), held_texts_[&control], control.help)
                    ->type_name(control.value_name);
        }
        // The command's own options are not jobmeter's, with or without "--".
        return *command.prefix_command();
    }

    // Throws Error for what the parser cannot judge.
    RunRequest job() {
        const std::string& name = chosen_->get_name();
        Command& command = job_.command = chosen_->remaining();
        if (!command.empty() && command[0].starts_with('-')) {
            throw Error(fmt::format("{} is not an option of jobmeter {}", command[0], name),
                        fmt::format("see jobmeter {} --help", name));
        }
        command.insert(command.end(), after_dashes_.begin() + (command.empty() && !after_dashes_.empty()),
                       after_dashes_.end());
        if (command.empty())
            throw Error("there is no command to measure", fmt::format("give one: jobmeter {} -- ./app", name));
        parse_events(job_.settings.events);
        job_.settings.labels = parse_labels(label_texts_);
        for (const auto& [control, text] : held_texts_) {
            if (!text.empty()) job_.settings.held[control] = parse_range(*control, text);
        }
        return job_;
    }

    void add_measuring_commands() {
        const auto run = [this]() -> int {
            const RunRequest request = job();
            if (!request.is_own_job && is_below_a_launcher(request.command)) wrap_rank_in_any_outer_run(request);
            run_job(request);
        };
        with_measuring_options(
            add("run", "Measure a launch line or a serial program, and print a summary",
                "The command follows the options, after \"--\". Examples:\n"
                "  jobmeter run -o out -- mpirun -np 8 ./app input.dat\n"
                "  jobmeter run --mpi --require energy,memory -- srun -n 256 ./app\n"
                "  jobmeter run --event uncore_imc/event=0x04,umask=0x03,name=read_cas/ -- ./serial-program",
                run))
            .add_flag("--own-job", job_.is_own_job)
            ->group("");

        const auto exec = [this]() -> int {
            const RunRequest rank = job();
            if (settings_word_.empty()) wrap_rank_in_any_outer_run(rank);
            wrap_rank_by_word(settings_word_, rank.command);
        };
        with_measuring_options(
            add("exec", "Measure one rank, under any launcher",
                "The program follows the options, after \"--\". The last node to finish writes the reports. Example:\n"
                "  flux run -n 8 jobmeter exec -o out -- ./app && jobmeter merge out",
                exec))
            .add_option("--settings", settings_word_)
            ->group("");
    }

    void add_terms(CLI::App& command) {
        command.add_option("--baseline", baseline_texts_, "Advise against the runs with this label; repeatable")
            ->allow_extra_args(false)
            ->type_name("KEY=VALUE");
        command.add_option("--max-slowdown", max_slowdown_percent_, "In per cent of the baseline's time [default: 5]")
            ->check(CLI::NonNegativeNumber);
        command.add_option("--rest-of-node", rest_of_node_w_, "Watts that a node takes beside what is measured")
            ->check(CLI::NonNegativeNumber);
    }

    merge::StudyTerms terms() const {
        return {parse_labels(baseline_texts_, "--baseline"), max_slowdown_percent_ / 100, rest_of_node_w_};
    }

    void add_study_commands() {
        const auto sweep_job = [this] {
            sweep_.terms = terms();
            sweep_.has_bound = chosen_->count("--max-slowdown") > 0;
            return run_sweep(sweep_, job());
        };
        CLI::App& sweep = with_measuring_options(
            add("sweep", "Repeat a job with each combination of settings, and find the one of least energy",
                fmt::format("The same command with the same -o resumes it. Examples:\n"
                            "  jobmeter sweep -o sweep {} {} -- mpirun -np 8 ./app\n"
                            "  jobmeter sweep -o scaling --repeat 5 --vary np=1,2,4 -- mpirun -np {{np}} ./app",
                            option_of(controls[0]), controls[0].example_series),
                sweep_job));
        for (const Control& control : controls) {
            const auto keep = [this, &control](const std::string& text) { sweep_.series[&control] = text; };
            const std::string help = fmt::format("Try each {} of a range or a list, and the default", control.title);
            sweep.add_option_function<std::string>(option_of(control), keep, help)->type_name("FIRST:LAST:STEP");
        }
        sweep.add_option("--vary", sweep_.varied, "Put each value in place of {NAME} in the command; repeatable")
            ->allow_extra_args(false)
            ->type_name("NAME=LIST");
        sweep.add_option("--repeat", sweep_.repeats, "Runs of each combination [default: 3]")
            ->check(CLI::Range(1, 1000));
        add_terms(sweep);

        const auto compare_runs = [this] {
            fmt::print("{}", merge::compare({paths_.begin(), paths_.end()}, comparison_folder_, terms(),
                                            isatty(STDERR_FILENO) == 1));
            std::fflush(stdout);
            say(fmt::format("compare.html and compare.csv are in {}", comparison_folder_));
            return 0;
        };
        CLI::App& compare = add("compare", "Group runs by their labels, and show their means with intervals",
                                "Examples:\n  jobmeter compare -o comparison runs/*\n"
                                "  jobmeter compare --baseline case=old --max-slowdown 3 runs",
                                compare_runs);
        compare.add_option("RUNS", paths_, "Run folders, their report.json, or folders that hold runs")->required();
        compare.add_option("-o,--output", comparison_folder_, "For compare.html and compare.csv [default: .]")
            ->type_name("FOLDER");
        add_terms(compare);
        compare.get_option("--max-slowdown")->needs("--baseline");
    }

    void add_report_commands() {
        const auto merge = [this] {
            const merge::Options options{.progress = isatty(STDERR_FILENO) == 1, .output = merge_output_};
            fmt::print("{}", merge::write_reports({paths_.begin(), paths_.end()}, options));
            return 0;
        };
        CLI::App& merging =
            add("merge", "Write the reports from a run's records, and print the summary",
                "Examples:\n  jobmeter merge out\n  jobmeter merge out copied-from-node2 copied-from-node3", merge);
        merging.add_option("FOLDER", paths_, "Folders of one run")->required();
        merging.add_option("-o,--output", merge_output_, "For the reports [default: the first folder]")
            ->type_name("FOLDER");

        CLI::App& diff = add("diff", "Show two runs side by side, region by region",
                             "Example:\n  jobmeter diff before after", [this] {
                                 fmt::print("{}", merge::diff(paths_[0], paths_[1], as_json_));
                                 return 0;
                             });
        diff.add_option("RUNS", paths_, "Two run folders, their report.json, or two folders of repeated runs")
            ->required()
            ->expected(2);
        diff.add_flag("--json", as_json_, "As JSON");
    }

    void add_monitoring_commands() {
        CLI::App& watch = add("watch", "Show a running job's regions, present power and findings so far",
                              "It only reads the folder, and ends with the job. Example:\n  jobmeter watch out",
                              [this] { return run_watch(watch_); });
        watch.add_option("FOLDER", watch_.folder, "The run's folder")->required();
        watch.add_flag("--once", watch_.once, "Look once");
        watch.add_flag("--json", watch_.json, "As report.json");
        watch.add_option("--interval", watch_.interval_s, "Seconds between two looks [default: 2]")
            ->check(CLI::Range(0.1, 86400.0));

        CLI::App& exporting = add("export", "Write a run for a monitoring system",
                                  "The options after --format are for ClusterCockpit. Examples:\n"
                                  "  jobmeter export --format prometheus out > job.prom\n"
                                  "  jobmeter export --format clustercockpit --subcluster main -o archived out",
                                  [this] { return run_export(export_); });
        exporting.add_option("FOLDER", export_.folder, "The run's folder")->required();
        exporting.add_option("--format", export_.format)
            ->required()
            ->check(CLI::IsMember({"prometheus", "clustercockpit"}));
        exporting.add_option("-o,--output", export_.output, "For meta.json and data.json")->type_name("FOLDER");
        for (const ArchiveOption& row : archive_options) {
            CLI::Option* option = exporting.add_option(row.option, export_.facts[row.key], row.help);
            const std::vector<std::string_view> choices = split(row.choices, ' ');
            if (!choices.empty())
                option->check(CLI::IsMember(std::vector<std::string>(choices.begin(), choices.end())));
        }
    }

    void add_node_commands() {
        CLI::App& doctor =
            add("doctor", "Tell what this node lets you measure, and what to do about the rest",
                "Run it where the job will run. Examples:\n  srun -n 1 jobmeter doctor\n  jobmeter doctor --validate",
                [this] {
                    return load_.empty() ? run_doctor({as_json_, validate_, capture_}) : run_known_load(load_);
                });
        doctor.add_flag("--json", as_json_, "As JSON");
        doctor.add_flag("--validate", validate_, "Also run a known load, and compare the counters with it");
        doctor.add_option("--capture", capture_, "Validate, and save all that was read, for a report of a fault")
            ->type_name("FILE");
        doctor.add_option("--load", load_)->group("");

        CLI::App& mesh =
            add("mesh", "Draw each socket's die, with the CPU at each CHA",
                "Run it on an idle node. Examples:\n  jobmeter mesh\n  jobmeter mesh --svg > dies.svg", [this] {
                    fmt::print("{}", (as_json_ ? draw_as_json : as_svg_ ? draw_as_svg : draw_as_text)(survey_dies()));
                    return 0;
                });
        mesh.add_flag("--svg", as_svg_, "As SVG")->excludes(mesh.add_flag("--json", as_json_, "As JSON"));

        add("restore", "Undo the hardware settings that killed jobs left on this node",
            "Example, in an epilog:\n  jobmeter restore", []() -> int {
                exec_program(installed(agent_file), {"jobmeter-agent", restore_argument});
            });
    }

    CLI::App app_{"Energy, memory traffic, uncore frequency and top-down for the regions of an MPI job.", "jobmeter"};
    std::map<const CLI::App*, std::function<int()>> actions_;
    const CLI::App* chosen_ = nullptr;
    Command after_dashes_;  // with the dashes
    RunRequest job_;
    WatchRequest watch_;
    ExportRequest export_;
    std::string merge_output_, capture_;
    SweepRequest sweep_;
    std::vector<std::string> baseline_texts_;
    double max_slowdown_percent_ = 5, rest_of_node_w_ = 0;
    std::string comparison_folder_ = ".";
    std::map<const Control*, std::string> held_texts_;
    std::string settings_word_, load_;
    std::vector<std::string> label_texts_, paths_;
    bool as_json_ = false, as_svg_ = false, validate_ = false;
};

}  // namespace
}  // namespace jobmeter

// NOLINTNEXTLINE(bugprone-exception-escape): say() throws only for a wrong format string, and its own is fixed
int main(int argc, char** argv) {
    jobmeter::reveal_what_the_starter_hid();
    jobmeter::make_threads_small(jobmeter::Heaps::one_under_a_limit);
    try {
        return jobmeter::CommandLine().obey(argc, argv);
    } catch (const jobmeter::AlreadySaid&) {
        return jobmeter::failed_status;
    } catch (const jobmeter::Error& error) {
        jobmeter::say(error);
    } catch (const std::exception& failure) {
        jobmeter::say(failure.what());
    }
    return jobmeter::failed_status;
}
