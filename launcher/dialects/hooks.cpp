#include "launcher/dialects/hooks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "common/os/text.hpp"
#include "launcher/process/program.hpp"

namespace jobmeter {
namespace {

namespace fs = std::filesystem;

constexpr const char* hook_variables[] = {"OMPI_MCA_orte_fork_agent", "PRTE_MCA_odls_base_exec_agent"};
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
    // A script would not survive, so `nice` runs the program, and an option that changes nothing holds the settings.
    Command words = with_starter(installation, fails_without ? "/bin/false" : "/usr/bin/nice",
                                 {"--inhibit-rpath", settings_option + to_word(settings)});
    if (words.empty()) return wrapper_itself(installation, settings);
    words.insert(words.end(), {"-n0", "--"});
    return words;
}

void install_hooks(const Command& words) {
    remove_hooks();
    for (const char* variable : hook_variables) {
        const char* users = getenv(variable);
        const std::string value = fmt::format("{} {}", fmt::join(words, " "), users ? users : "");
        setenv(variable, std::string(trim(value)).c_str(), 1);
    }
}

void remove_hooks() {
    for (const char* variable : hook_variables) {
        const char* set = getenv(variable);
        const std::vector<std::string_view> words = split(set ? set : "", ' ');
        const auto is_ours = [](std::string_view word) { return word.starts_with("--settings=run="); };
        const auto last = std::find(std::ranges::find_if(words, is_ours), words.end(), "--");
        if (last == words.end()) continue;
        const std::string users = fmt::format("{}", fmt::join(last + 1, words.end(), " "));
        if (users.empty()) {
            unsetenv(variable);
        } else {
            setenv(variable, users.c_str(), 1);
        }
    }
}

bool survives_in_hook(std::string_view path) {
    return path.find_first_of(" \t\n\"'$`\\!:;&|<>()*?") == std::string_view::npos;
}

}  // namespace jobmeter
