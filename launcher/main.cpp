// The command line of `jobmeter`.
#include <CLI/CLI.hpp>
#include <algorithm>

#include "launcher/doctor/doctor.hpp"
#include "launcher/outer/run.hpp"
#include "launcher/say.hpp"
#include "launcher/wrapper/wrapper.hpp"
#include "merge/merge.hpp"

namespace jobmeter {
namespace {

constexpr int failed_status = 1, usage_status = 2;

struct Arguments {
    RunRequest run;  // its settings and command serve `exec` too
    std::string settings_word;
    std::vector<std::string> folders;
    DoctorRequest doctor;
    std::string load;
};

void add_measuring_options(CLI::App& command, Arguments& arguments) {
    Settings& settings = arguments.run.settings;
    command.add_option("-o,--output", settings.folder, "The run's folder [default: a new one, named after the job]")
        ->type_name("FOLDER");
    command.add_option("--require", settings.required, "Refuse to start unless these can be measured")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->transform(CLI::IsMember(requirable(), CLI::ignore_case))
        ->type_name("LIST");
    command.add_flag("--mpi", settings.mpi, "Make MPI calls regions, with no rebuild");
    command.add_flag("--likwid", settings.likwid, "Make LIKWID's markers regions, with no rebuild");
    // The command's own options are not jobmeter's, with or without "--".
    command.prefix_command();
}

void describe_commands(CLI::App& app, Arguments& arguments) {
    app.set_version_flag("--version", "jobmeter " JOBMETER_VERSION);
    app.require_subcommand(1);
    app.footer(
        "Examples:\n"
        "  jobmeter doctor\n"
        "  jobmeter run -o out -- mpirun -np 8 ./app\n"
        "  jobmeter merge out");

    CLI::App& run = *app.add_subcommand("run", "Measure a launch line or a serial program, and print a summary");
    add_measuring_options(run, arguments);
    run.add_flag("--no-shared-fs", arguments.run.no_shared_fs, "Collect the nodes' records over the network");
    run.footer(
        "The command follows the options, after \"--\". Examples:\n"
        "  jobmeter run -o out -- mpirun -np 8 ./app input.dat\n"
        "  jobmeter run --require energy,memory -- srun -n 256 ./app\n"
        "  jobmeter run -- ./serial-program");

    CLI::App& exec = *app.add_subcommand("exec", "Measure one rank, under any launcher");
    add_measuring_options(exec, arguments);
    exec.add_option("--settings", arguments.settings_word)->group("");
    exec.footer(
        "The program follows the options, after \"--\". The last node to finish writes the reports. Example:\n"
        "  flux run -n 8 jobmeter exec -o out -- ./app && jobmeter merge out");

    CLI::App& merge = *app.add_subcommand("merge", "Write the reports from a run's records, and print the summary");
    merge.add_option("FOLDER", arguments.folders, "Folders of one run; the reports go into the first")->required();
    merge.footer(
        "Examples:\n"
        "  jobmeter merge out\n"
        "  jobmeter merge out copied-from-node2 copied-from-node3");

    CLI::App& doctor =
        *app.add_subcommand("doctor", "Tell what this node lets you measure, and what to do about the rest");
    doctor.add_flag("--json", arguments.doctor.json, "As JSON");
    doctor.add_flag("--validate", arguments.doctor.validate, "Also run a known load, and compare the counters with it");
    doctor.add_option("--load", arguments.load)->group("");
    doctor.footer(
        "Run it where the job will run. Examples:\n"
        "  srun -n 1 jobmeter doctor\n"
        "  jobmeter doctor --validate");
}

Settings settings_for_rank(const Arguments& arguments) {
    if (!arguments.settings_word.empty()) return settings_from_word(arguments.settings_word);
    // Under `jobmeter run`, a script's own `jobmeter exec` joins that run.
    const char* outer = getenv(settings_variable);
    const Settings& own = arguments.run.settings;
    if (!outer) return own;
    Settings joined = settings_from_word(outer);
    joined.mpi |= own.mpi;
    joined.likwid |= own.likwid;
    return own.folder.empty() || std::filesystem::absolute(own.folder) == joined.folder ? joined : own;
}

int dispatch(int argc, char** argv) {
    // The launch line is passed on word for word, so the parser never sees what follows "--".
    char** const end = argv + argc;
    char** const dashes = std::find(argv + 1, end, std::string_view("--"));
    Arguments arguments;
    CLI::App app("Energy, memory traffic, uncore frequency and top-down for the regions of an MPI job.", "jobmeter");
    describe_commands(app, arguments);
    try {
        app.parse(static_cast<int>(dashes - argv), argv);
    } catch (const CLI::ParseError& error) {
        if (error.get_exit_code() == 0) return app.exit(error);
        say(Error(error.what(), "see jobmeter --help"));
        return usage_status;
    }

    const CLI::App& chosen = *app.get_subcommands().front();
    if (chosen.get_name() == "doctor")
        return arguments.load.empty() ? run_doctor(arguments.doctor) : run_known_load(arguments.load);
    if (chosen.get_name() == "merge") {
        if (dashes != end) arguments.folders.insert(arguments.folders.end(), dashes + 1, end);
        fmt::print("{}", merge::write_reports({arguments.folders.begin(), arguments.folders.end()},
                                              {.progress = isatty(STDERR_FILENO) == 1}));
        return 0;
    }

    Command& command = arguments.run.command = chosen.remaining();
    if (!command.empty() && command[0].starts_with('-')) {
        say(Error(fmt::format("{} is not an option of jobmeter {}", command[0], chosen.get_name()),
                  fmt::format("see jobmeter {} --help", chosen.get_name())));
        return usage_status;
    }
    if (dashes != end) command.insert(command.end(), command.empty() ? dashes + 1 : dashes, end);
    if (command.empty()) {
        say(Error("there is no command to measure", fmt::format("give one: jobmeter {} -- ./app", chosen.get_name())));
        return usage_status;
    }
    if (chosen.get_name() == "run") run_job(std::move(arguments.run));
    wrap_rank(settings_for_rank(arguments), command);
}

}  // namespace
}  // namespace jobmeter

int main(int argc, char** argv) {
    try {
        return jobmeter::dispatch(argc, argv);
    } catch (const jobmeter::Error& error) {
        jobmeter::say(error);
    } catch (const std::exception& failure) {
        jobmeter::say(failure.what());
    }
    return jobmeter::failed_status;
}
