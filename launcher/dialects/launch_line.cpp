#include "launcher/dialects/launch_line.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "common/os/text.hpp"
#include "launcher/dialects/hooks.hpp"
#include "launcher/dialects/program_place.hpp"
#include "launcher/process/program.hpp"

namespace jobmeter {
namespace {

constexpr std::pair<std::string_view, LauncherKind> launcher_names[] = {
    {"orterun", LauncherKind::open_mpi},
    {"prterun", LauncherKind::open_mpi},
    {"mpirun.openmpi", LauncherKind::open_mpi},
    {"mpiexec.openmpi", LauncherKind::open_mpi},
    {"mpiexec.hydra", LauncherKind::hydra},
    {"mpirun.mpich", LauncherKind::hydra},
    {"mpiexec.mpich", LauncherKind::hydra},
    {"srun", LauncherKind::slurm},
    {"mpirun", LauncherKind::other},
    {"mpiexec", LauncherKind::other},
    {"mpirun_rsh", LauncherKind::other},
    {"prun", LauncherKind::other},
    {"aprun", LauncherKind::other},
    {"jsrun", LauncherKind::other},
    {"flux", LauncherKind::other},
    {"ssh", LauncherKind::remote_shell},
    {"rsh", LauncherKind::remote_shell},
    {"sbatch", LauncherKind::remote_shell},
    {"qsub", LauncherKind::remote_shell},
    {"bsub", LauncherKind::remote_shell},
};

// A program that starts the command behind its own options.
struct Prefix {
    std::string_view name;
    std::string_view options_with_a_word;  // whose value may be the name of a program too, as in `salloc -J test`

    bool has_value_after(std::string_view word) const {
        return name == "salloc" ? is_srun_option_before_value(word) : lists(options_with_a_word, word);
    }

    void apply(const std::string& word, Environment& environment) const {
        if (name != "env") return;
        if (lists("-i - --ignore-environment", word)) environment.clear();
        for (const auto& [variable, value] : parse_environment(word)) environment[variable] = value;
    }
};

// clang-format off
constexpr Prefix prefixes[] = {
    {"env", "-u --unset -C --chdir -a --argv0"}, {"time", "-f --format -o --output"}, {"timeout", "-s --signal"},
    {"ionice", "-c --class"}, {"chrt"}, {"nice"}, {"nohup"}, {"setsid"}, {"stdbuf"}, {"prlimit"}, {"numactl"},
    {"taskset"}, {"salloc"}};
// clang-format on

const Prefix* prefix_named(const std::filesystem::path& program) {
    const Prefix* found = std::ranges::find(prefixes, program.filename().native(), &Prefix::name);
    return found == std::end(prefixes) ? nullptr : found;
}

// Of a program with its arguments. Older releases crash beyond it.
constexpr size_t hydras_most_words = 998;

LauncherKind kind_named(std::string_view name) {
    for (const auto& [known, kind] : launcher_names) {
        if (name == known) return kind;
    }
    return LauncherKind::none;
}

// The value of Intel MPI's -path or -gpath among these options, or else `otherwise`.
std::string path_option(std::span<const std::string> options, const std::string& name, std::string otherwise) {
    for (size_t at = 0; at < options.size(); ++at) {
        const std::string_view word = std::string_view(options[at]).substr(options[at].starts_with("--"));
        if (word == name && at + 1 < options.size()) otherwise = options[at + 1];
        if (word.starts_with(name + "=")) otherwise = word.substr(name.size() + 1);
    }
    return otherwise;
}

// srun looks in its own PATH, which --export may keep from the ranks.
std::string as_srun_finds(const std::string& program, const Environment& environment) {
    const auto found = find_program(program, "", environment);
    return found && found->starts_with('/') ? *found : program;
}

LaunchLine insert_wrapper(Launcher launcher, const Command& command, const Command& wrapper,
                          const Environment& environment) {
    const bool is_srun = launcher.kind == LauncherKind::slurm;
    if (is_srun && (environment.contains("SLURM_BCAST") || environment.contains("SLURM_CONTAINER")))
        return {command, "SLURM_BCAST or SLURM_CONTAINER is set"};
    Command wrapped(command.begin(), command.begin() + launcher.position + 1);
    std::string common_folder;
    const bool may_move = may_move_the_program(command);
    for (std::span<const std::string> rest = std::span(command).subspan(wrapped.size()); !rest.empty();) {
        const ProgramPlace place = place_of_program(launcher.kind, rest, environment, may_move);
        if (!place.obstacle.empty()) return {command, place.obstacle};
        auto word = rest.begin() + place.position;
        const auto colon = std::find(word, rest.end(), ":"), end = colon + (colon != rest.end());
        const size_t words = colon - word;
        if (!is_srun && words <= hydras_most_words && words + wrapper.size() >= hydras_most_words)
            return {command, "hydra takes no more arguments"};
        // Slurm names a new job after the first word. A name on the line comes later, and wins. In a job that has a
        // name, this would change what the ranks and %x get for it.
        if (is_srun && words > 0 && !environment.contains("SLURM_JOB_NAME"))
            wrapped.push_back("--job-name=" + std::filesystem::path(*word).filename().native());
        wrapped.insert(wrapped.end(), rest.begin(), word);
        if (words > 0) {
            wrapped.insert(wrapped.end(), wrapper.begin(), wrapper.end());
            // The launcher now looks for the wrapper, where it would have looked for the program.
            common_folder = path_option(rest.first(place.position), "-gpath", common_folder);
            const std::filesystem::path folder = path_option(rest.first(place.position), "-path", common_folder);
            wrapped.push_back(is_srun ? as_srun_finds(*word, environment) : (folder / *word).native());
            ++word;
        }
        wrapped.insert(wrapped.end(), word, end);
        rest = {end, rest.end()};
    }
    return {wrapped, ""};
}

}  // namespace

LauncherKind launcher_at(const std::filesystem::path& program) {
    std::error_code error;
    const std::filesystem::path real = std::filesystem::canonical(program, error);
    LauncherKind kind = kind_named(real.filename().native());
    if (kind == LauncherKind::none) kind = kind_named(program.filename().native());
    if (kind != LauncherKind::other || (real.filename() != "mpirun" && real.filename() != "mpiexec")) return kind;
    // Open MPI 5's mpirun is a program of its own, and Intel MPI's is a script.
    const auto has_beside = [&](const char* name) { return std::filesystem::exists(real.parent_path() / name, error); };
    return has_beside("ompi_info") ? LauncherKind::open_mpi : has_beside("mpiexec.hydra") ? LauncherKind::hydra : kind;
}

bool is_launcher_name(std::string_view name) {
    return kind_named(name) != LauncherKind::none && !is_remote_shell_name(name);
}

bool is_remote_shell_name(std::string_view name) { return kind_named(name) == LauncherKind::remote_shell; }

Launcher find_launcher(const Command& command, Environment environment) {
    const Prefix* prefix = nullptr;
    for (size_t at = 0; at < command.size() && (at == 0 || prefix); ++at) {
        const auto program = find_program(command[at], "", environment);
        if (program && is_program(*program)) {
            prefix = prefix_named(*program);
            if (!prefix) return {launcher_at(*program), at};
        } else if (prefix) {
            prefix->apply(command[at], environment);
            at += prefix->has_value_after(command[at]);
        }
    }
    return {};
}

Environment environment_of_launcher(Launcher launcher, const Command& command, Environment environment) {
    const Prefix* prefix = nullptr;
    for (size_t at = 0; at < launcher.position; ++at) {
        if (const Prefix* next = command[at].find('=') == std::string::npos ? prefix_named(command[at]) : nullptr) {
            prefix = next;
        } else if (prefix) {
            prefix->apply(command[at], environment);
            at += prefix->has_value_after(command[at]);
        }
    }
    return environment;
}

LaunchLine wrap_launch_line(Launcher launcher, const Command& command, const Command& wrapper,
                            const Environment& environment) {
    switch (launcher.kind) {
    case LauncherKind::hydra:
    case LauncherKind::slurm: return insert_wrapper(launcher, command, wrapper, environment);
    case LauncherKind::remote_shell: return {command, "they would start elsewhere"};
    case LauncherKind::other: return {command, "its options are not known"};
    case LauncherKind::open_mpi:
        if (const std::string hook = hook_replaced_by(command); !hook.empty())
            return {command, fmt::format("it sets {}, jobmeter's way in", hook)};
        return {command, ""};
    default: return {command, ""};
    }
}

}  // namespace jobmeter
