#include "launcher/dialects/hooks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "common/os/kernel.hpp"
#include "launcher/dialects/starter.h"
#include "launcher/process/program.hpp"

namespace jobmeter {
namespace {

namespace fs = std::filesystem;

struct Hook {
    const char *variable, *parameter;
    const char *users_file, *sites_file;  // under HOME, and under the installation's etc
};

constexpr Hook hooks[] = {
    {"OMPI_MCA_orte_fork_agent", "orte_fork_agent", ".openmpi/mca-params.conf", "openmpi-mca-params.conf"},
    {"PRTE_MCA_odls_base_exec_agent", "odls_base_exec_agent", ".prte/mca-params.conf", "prte-mca-params.conf"}};
constexpr const char* settings_option = "--settings=";

Command wrapper_itself(const fs::path& installation, const Settings& settings) {
    return {installation / "bin/jobmeter", "exec", settings_option + to_word(settings), "--"};
}

// Has glibc's loader try the starter before it runs `otherwise`. Empty on a system that has no such loader.
Command with_starter(const fs::path& installation, const std::string& otherwise, const Command& options) {
    const std::string loader = interpreter_of(otherwise).value_or("");
    const fs::path starter = installation / "lib/jobmeter/libjobmeter-starter.so";
    if (!fs::path(loader).filename().native().starts_with("ld-linux") || !survives_in_hook(starter.native())) return {};
    Command words{loader, "--audit", starter};
    words.insert(words.end(), options.begin(), options.end());
    words.push_back(otherwise);
    return words;
}

// What follows jobmeter's own words, or the whole value.
std::string users_part(std::string_view value) {
    const size_t settings = value.find(" --settings=run=");
    const size_t end = settings == std::string_view::npos ? settings : value.find(" --", settings + 1);
    if (end == std::string_view::npos) return std::string(value);
    return std::string(trim(value.substr(end + 3)));
}

// A variable overrides these files, so it has to take over what they say.
std::string from_parameter_files(const Hook& hook, const Environment& environment) {
    std::error_code ignored;
    const fs::path mpirun = fs::canonical(find_program("mpirun", "", environment).value_or(""), ignored);
    const fs::path prefix = mpirun.parent_path().parent_path();
    for (const fs::path& file : {fs::path(value_of(environment, "HOME")) / hook.users_file,
                                 (prefix == "/usr" ? "/etc/openmpi" : prefix / "etc") / hook.sites_file}) {
        const std::string text = file.is_absolute() ? Kernel().read_text(file).value_or("") : "";
        std::optional<std::string> value;
        for (const std::string_view line : split(text, '\n')) {
            const size_t equals = line.find('=');
            if (equals != std::string_view::npos && trim(line.substr(0, equals)) == hook.parameter)
                value = trim(line.substr(equals + 1));
        }
        if (value) return *value;
    }
    return "";
}

// For bash, as one word with no space and nothing that a remote shell expands within Open MPI's double quotes.
std::string as_hook_word(std::string_view script) {
    std::string escaped;
    for (const unsigned char letter : script)
        escaped += std::isalpha(letter) ? std::string(1, letter) : fmt::format("\\{:03o}", letter);
    return fmt::format(".\t<(printf\t'{}')", escaped);
}

}  // namespace

Command words_for_launch_line(const fs::path& installation, const Settings& settings) {
    Command wrapper = wrapper_itself(installation, settings), words = with_starter(installation, "/bin/sh", {});
    if (words.empty()) return wrapper;
    // srun also looks in the working directory.
    constexpr const char* run_program =
        R"(shift 3; command -v "$1" >/dev/null || { p=./$1; shift; set -- "$p" "$@"; }; exec "$@")";
    words.insert(words.end(), {"-c", settings.is_binding() ? "exit 125" : run_program});
    words.insert(words.end(), wrapper.begin(), wrapper.end());
    return words;
}

Command words_for_hook(const fs::path& installation, const Settings& settings, bool fails_without) {
    // An option of the loader that changes nothing holds the settings.
    Command words = with_starter(installation, fails_without ? "/bin/false" : "/bin/bash",
                                 {"--inhibit-rpath", settings_option + to_word(settings)});
    if (words.empty()) return wrapper_itself(installation, settings);
    // Open MPI also looks in the folders of --path, and in the working directory.
    constexpr std::string_view run_program =
        R"(p=$(PATH=${OMPI_exec_path:+$OMPI_exec_path:}$PATH:. type -P "$1"); exec -a "$1" "${p:-$1}" "${@:2}")";
    words.insert(words.end(), {"-pc", as_hook_word(run_program), "--"});
    return words;
}

Environment hooks_with(const Command& words, const Environment& environment) {
    Environment variables;
    for (const Hook& hook : hooks) {
        const std::string users = environment.contains(hook.variable) ? users_part(value_of(environment, hook.variable))
                                                                      : from_parameter_files(hook, environment);
        variables[hook.variable] = trim(fmt::format("{} {}", fmt::join(words, " "), users));
    }
    return variables;
}

std::string hook_replaced_by(const Command& command) {
    for (const Hook& hook : hooks) {
        if (std::ranges::count(command, hook.parameter)) return hook.parameter;
    }
    // Open MPI 5 has it among the values of --runtime-options too.
    const auto names_agent = [](const std::string& word) { return word.find("exec-agent=") != std::string::npos; };
    return std::ranges::any_of(command, names_agent) ? "exec-agent" : "";
}

void remove_hooks() {
    for (const Hook& hook : hooks) {
        const char* set = getenv(hook.variable);
        if (!set || !*set) continue;
        if (const std::string users = users_part(set); users.empty()) {
            unsetenv(hook.variable);
        } else {
            setenv(hook.variable, users.c_str(), 1);
        }
    }
}

void reveal_what_the_starter_hid() {
    constexpr std::string_view mark = JOBMETER_HIDDEN;
    for (char** entry = environ; *entry; ++entry) {
        if (std::string_view(*entry).starts_with(mark)) *entry += mark.size();
    }
}

bool survives_in_hook(std::string_view path) {
    return path.find_first_of(" \t\n\"'$`\\!:;&|<>()*?") == std::string_view::npos;
}

}  // namespace jobmeter
