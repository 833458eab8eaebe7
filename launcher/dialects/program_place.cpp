#include "launcher/dialects/program_place.hpp"

#include <algorithm>
#include <set>

#include "common/os/text.hpp"
#include "launcher/dialects/launcher_options.hpp"
#include "launcher/process/program.hpp"

namespace jobmeter {
namespace {

// How many of the following words an option takes as its values.
struct Arity {
    size_t least = 0, most = 0;
    bool is_unsafe = false;  // it rules out the wrapper
};

constexpr Arity unsafe_option{.is_unsafe = true};

constexpr Arity exactly(size_t values) { return {values, values}; }

// One or two dashes, and the first value may follow an '='.
Arity hydra_arity(std::string_view word, std::string_view next) {
    word.remove_prefix(word.starts_with("--") ? 2 : 1);
    const size_t attached = std::min<size_t>(std::count(word.begin(), word.end(), '='), 2);
    const std::string_view name = word.substr(0, word.find('='));
    if (lists(hydra_options.unsafe, name)) return unsafe_option;
    // "-genv A=1" is short for "-genv A 1".
    if (lists(hydra_options.with_name_and_value, name))
        return exactly(attached ? 2 - attached : next.find('=') == std::string_view::npos ? 2 : 1);
    if (lists(hydra_options.with_value, name)) return exactly(attached ? 0 : 1);
    if (lists(hydra_options.without_value, name) && !attached) return exactly(0);
    return {0, attached ? 1U : 2U};
}

// As getopt_long reads them: abbreviations, bundles, and optional values that must be attached.
Arity srun_arity(std::string_view word) {
    constexpr Arity unknown{0, 1};
    if (!word.starts_with("--")) {
        for (size_t at = 1; at < word.size(); ++at) {
            if (srun_letters.with_value.find(word[at]) != std::string_view::npos) return exactly(at + 1 == word.size());
            if (srun_letters.with_optional_value.find(word[at]) != std::string_view::npos) return exactly(0);
            if (srun_letters.without_value.find(word[at]) == std::string_view::npos) return unknown;
        }
        return exactly(0);
    }
    const size_t equals = word.find('=');
    const bool has_value = equals != std::string_view::npos;
    const std::string_view name = word.substr(2, has_value ? equals - 2 : equals);
    // Sites' plug-ins add more of these, such as --container-image.
    if (name.starts_with("container") || name == "image") return unsafe_option;
    const std::pair<std::string_view, Arity> classes[] = {{srun_options.with_value, exactly(!has_value)},
                                                          {srun_options.without_value, exactly(0)},
                                                          {srun_options.unsafe, unsafe_option}};
    std::vector<Arity> abbreviated;
    for (const auto& [names, arity] : classes) {
        for (const std::string_view known : split(names, ' ')) {
            if (known == name) return arity;
            if (known.starts_with(name)) abbreviated.push_back(arity);
        }
    }
    if (std::ranges::any_of(abbreviated, &Arity::is_unsafe)) return unsafe_option;
    return abbreviated.size() == 1 ? abbreviated[0] : has_value ? exactly(0) : unknown;
}

bool is_option(std::string_view word) { return word.size() > 1 && word[0] == '-'; }

// What a reading of the line has had to assume.
enum class Guess { nothing, no_values, values };

enum class Likeness { no_program, maybe_elsewhere, program };

// `may_move`: the ranks get another working directory or PATH, so what is found here says little.
Likeness likeness_of(const std::string& word, const Environment& environment, bool may_move) {
    const auto found = find_program(word, "slurm", environment);
    if (found && is_program(*found)) return Likeness::program;
    if (word.find_first_not_of("0123456789.,:-") == std::string::npos) return Likeness::no_program;
    // A path may lead somewhere on the nodes.
    return may_move || (!found && word.find('/') != std::string::npos) ? Likeness::maybe_elsewhere
                                                                       : Likeness::no_program;
}

}  // namespace

bool may_move_the_program(std::span<const std::string> words) {
    return std::ranges::any_of(words, [](std::string_view word) {
        const std::string_view name = word.substr(0, word.find('='));
        return lists("-wdir -gwdir -path -gpath PATH", name.substr(name.starts_with("--"))) || name.starts_with("-D") ||
               name.starts_with("--chd") || word.find("PATH=") != std::string_view::npos;
    });
}

// Follows every reading that the unknown options allow, and takes a program only if no other reading finds one.
ProgramPlace place_of_program(LauncherKind kind, std::span<const std::string> words, const Environment& environment,
                              bool may_move) {
    const bool is_srun = kind == LauncherKind::slurm;
    std::set<std::pair<size_t, Guess>> readings{{0, Guess::nothing}};
    std::set<size_t> possible, certain;
    std::string first_unknown;
    size_t first_name = words.size();  // that a program on the nodes could have
    // A set keeps its iterators, and each reading adds only later ones.
    for (auto [at, guess] : readings) {
        const bool ends_options = is_srun && at < words.size() && words[at] == "--";
        at = std::min(at + ends_options, words.size());
        if (at == words.size() || ends_options || !is_option(words[at])) {
            if (guess == Guess::nothing) return {at};
            const Likeness likeness =
                at == words.size() ? Likeness::no_program : likeness_of(words[at], environment, may_move);
            if (likeness != Likeness::no_program) possible.insert(at);
            if (at < words.size() && likeness_of(words[at], environment, true) != Likeness::no_program)
                first_name = std::min(first_name, at);
            if (likeness == Likeness::program || (possible.contains(at) && guess != Guess::values)) certain.insert(at);
            continue;
        }
        const std::string name = words[at].substr(0, words[at].find('='));
        const Arity arity =
            is_srun ? srun_arity(words[at]) : hydra_arity(words[at], at + 1 < words.size() ? words[at + 1] : "");
        if (arity.is_unsafe) return {at, "of its option " + name};
        // An unknown option that another one follows has no value.
        size_t most = arity.least;
        while (most < arity.most && at + most + 1 < words.size() && !is_option(words[at + most + 1])) ++most;
        if (most > arity.least && first_unknown.empty()) first_unknown = name;
        readings.emplace(at + 1 + arity.least, most > arity.least ? std::max(guess, Guess::no_values) : guess);
        for (size_t values = arity.least + 1; values <= most; ++values)
            readings.emplace(at + 1 + values, Guess::values);
    }
    if (possible.size() == 1 && certain.size() == 1) {
        // Many arguments, such as "test" and "sort", are also the names of programs in PATH.
        const size_t program = *certain.begin();
        if (program == first_name || words[program].find('/') != std::string::npos) return {program};
    }
    return {0, "it is not known whether its option " + first_unknown + " takes a value"};
}

bool is_srun_option_before_value(std::string_view word) { return is_option(word) && srun_arity(word).least > 0; }

bool lists(std::string_view words, std::string_view word) {
    const std::vector<std::string_view> listed = split(words, ' ');
    return std::find(listed.begin(), listed.end(), word) != listed.end();
}

}  // namespace jobmeter
