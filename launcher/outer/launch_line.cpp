#include "launcher/outer/launch_line.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "agent/base/text.hpp"
#include "launcher/outer/launcher_options.hpp"
#include "launcher/wrapper/program.hpp"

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
    {"aprun", LauncherKind::other},
    {"jsrun", LauncherKind::other},
    {"flux", LauncherKind::other},
    {"ssh", LauncherKind::remote_shell},
    {"rsh", LauncherKind::remote_shell},
    {"sbatch", LauncherKind::remote_shell},
    {"qsub", LauncherKind::remote_shell},
    {"bsub", LauncherKind::remote_shell},
};

LauncherKind kind_named(std::string_view name) {
    for (const auto& [known, kind] : launcher_names) {
        if (name == known) return kind;
    }
    return LauncherKind::none;
}

bool lists(std::string_view words, std::string_view word) {
    const std::vector<std::string_view> listed = split(words, ' ');
    return std::find(listed.begin(), listed.end(), word) != listed.end();
}

// These return how many words an option takes, itself included; or nothing, for one that rules out the wrapper.

// One or two dashes, and the first value may follow an '='.
std::optional<size_t> hydra_option_words(std::string_view word) {
    word.remove_prefix(word.starts_with("--") ? 2 : 1);
    const size_t equals = word.find('='), attached = equals != std::string_view::npos;
    const std::string_view name = word.substr(0, equals);
    if (lists(hydra_options.with_name_and_value, name)) return 3 - attached;
    if (lists(hydra_options.with_value, name)) return 2 - attached;
    if (lists(hydra_options.without_value, name) && !attached) return 1;
    return std::nullopt;
}

// As getopt_long reads them: abbreviations, bundles, and optional values that must be attached.
std::optional<size_t> srun_option_words(std::string_view word) {
    if (!word.starts_with("--")) {
        for (size_t at = 1; at < word.size(); ++at) {
            if (srun_letters.with_value.find(word[at]) != std::string_view::npos) return at + 1 < word.size() ? 1 : 2;
            if (srun_letters.with_optional_value.find(word[at]) != std::string_view::npos) return 1;
            if (srun_letters.without_value.find(word[at]) == std::string_view::npos) return std::nullopt;
        }
        return 1;
    }
    const size_t equals = word.find('=');
    const std::string_view name = word.substr(2, equals == std::string_view::npos ? equals : equals - 2);
    const std::pair<std::string_view, std::optional<size_t>> classes[] = {
        {srun_options.with_value, equals == std::string_view::npos ? 2 : 1},
        {srun_options.without_value, 1},
        {srun_options.unsafe, std::nullopt}};
    std::vector<std::optional<size_t>> abbreviated;
    for (const auto& [names, words] : classes) {
        for (const std::string_view known : split(names, ' ')) {
            if (known == name) return words;
            if (known.starts_with(name)) abbreviated.push_back(words);
        }
    }
    return abbreviated.size() == 1 ? abbreviated[0] : std::nullopt;
}

LaunchLine insert_wrapper(Launcher launcher, const Command& command, const Command& wrapper) {
    const bool is_hydra = launcher.kind == LauncherKind::hydra;
    if (!is_hydra && std::count(command.begin(), command.end(), ":")) return {command, "it is a heterogeneous step"};
    Command wrapped(command.begin(), command.begin() + launcher.position + 1);
    for (size_t at = wrapped.size(); at < command.size();) {
        const std::string& word = command[at];
        const bool ends_options = !is_hydra && word == "--";
        if (word.size() > 1 && word[0] == '-' && !ends_options) {
            auto words = is_hydra ? hydra_option_words(word) : srun_option_words(word);
            if (!words) return {command, fmt::format("of its option {}", word.substr(0, word.find('=')))};
            // "-genv A=1" is short for "-genv A 1".
            if (*words == 3 && at + 1 < command.size() && command[at + 1].find('=') != std::string::npos) words = 2;
            if (*words == 2 && is_hydra && std::count(word.begin(), word.end(), '=') > 1) words = 1;
            for (const size_t end = std::min(at + *words, command.size()); at < end; ++at)
                wrapped.push_back(command[at]);
            continue;
        }
        if (ends_options) wrapped.push_back(command[at++]);
        if (at < command.size() && command[at] != ":") wrapped.insert(wrapped.end(), wrapper.begin(), wrapper.end());
        while (at < command.size()) {
            wrapped.push_back(command[at++]);
            if (wrapped.back() == ":") break;
        }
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

bool is_launcher_name(std::string_view name) { return kind_named(name) != LauncherKind::none; }

bool is_launch_daemon(std::string_view name) {
    return kind_named(name) != LauncherKind::none ||
           lists("orted prted hydra_pmi_proxy hydra_bstrap_pr slurmstepd palsd flux-shell", name);
}

Launcher find_launcher(const Command& command, const Environment& environment) {
    constexpr std::string_view prefixes = "env time nice nohup setsid stdbuf timeout prlimit numactl taskset salloc";
    const bool has_prefix = lists(prefixes, std::filesystem::path(command[0]).filename().native());
    for (size_t at = 0; at < command.size() && (at == 0 || has_prefix); ++at) {
        // The first word that names a program, and is no prefix itself.
        const auto program = find_program(command[at], "", environment);
        if (!program || !is_program(*program) || lists(prefixes, std::filesystem::path(*program).filename().native()))
            continue;
        return {launcher_at(*program), at};
    }
    return {};
}

LaunchLine wrap_launch_line(Launcher launcher, const Command& command, const Command& wrapper) {
    switch (launcher.kind) {
    case LauncherKind::hydra:
    case LauncherKind::slurm: return insert_wrapper(launcher, command, wrapper);
    case LauncherKind::remote_shell: return {command, "they would start elsewhere"};
    case LauncherKind::other: return {command, "its options are not known"};
    default: return {command, ""};
    }
}

}  // namespace jobmeter
