#include "launcher/outer/hooks.hpp"

#include <fmt/format.h>

#include <cstdlib>

#include "agent/base/text.hpp"

namespace jobmeter {
namespace {

constexpr const char* hook_variables[] = {"OMPI_MCA_orte_fork_agent", "PRTE_MCA_odls_base_exec_agent"};

}  // namespace

void install_hooks(const Command& wrapper) {
    remove_hooks();
    for (const char* variable : hook_variables) {
        const char* users = getenv(variable);
        const std::string value = fmt::format("{} {}", fmt::join(wrapper, " "), users ? users : "");
        setenv(variable, std::string(trim(value)).c_str(), 1);
    }
}

void remove_hooks() {
    for (const char* variable : hook_variables) {
        const char* set = getenv(variable);
        const std::vector<std::string_view> words = split(set ? set : "", ' ');
        if (words.size() < 4 || words[1] != "exec" || !words[2].starts_with("--settings=")) continue;
        const std::string users = fmt::format("{}", fmt::join(words.begin() + 4, words.end(), " "));
        if (users.empty()) {
            unsetenv(variable);
        } else {
            setenv(variable, users.c_str(), 1);
        }
    }
}

bool survives_in_hook(std::string_view path) {
    return path.find_first_of(" \t\n\"'$`\\!;&|<>()*?") == std::string_view::npos;
}

}  // namespace jobmeter
