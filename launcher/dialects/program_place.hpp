// Finds the program among the words of an srun or hydra line, also behind options that jobmeter has not heard of.
#pragma once

#include <span>

#include "launcher/dialects/launch_line.hpp"

namespace jobmeter {

struct ProgramPlace {
    size_t position = 0;   // of the program; where there is none, of the next ":" or the end
    std::string obstacle;  // why it cannot be told, or must not be wrapped
};

// Whether a whole line gives its ranks another working directory or PATH.
bool may_move_the_program(std::span<const std::string> words);

// `words` start after the launcher's name, or after a ":".
ProgramPlace place_of_program(LauncherKind kind, std::span<const std::string> words, const Environment& environment,
                              bool may_move);

// Whether the next word is certain to be its value.
bool is_srun_option_before_value(std::string_view word);

// Whether `word` is among `words`, which spaces separate.
bool lists(std::string_view words, std::string_view word);

}  // namespace jobmeter
