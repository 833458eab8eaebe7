// What the user says about a study.
#pragma once

#include <filesystem>
#include <string_view>

#include "common/record/labels.hpp"

namespace jobmeter::merge {

struct StudyTerms {
    // A group is set against the one that has these labels in place of its own. Without any there is no advice.
    record::Labels baseline;
    double max_slowdown = 0.05;
    double rest_of_node_w = 0;
};

// The labels count in place of the report's own.
struct LabelledRun {
    std::filesystem::path folder;
    record::Labels labels;
};

// The label of a control that a sweep left alone.
inline constexpr std::string_view default_setting = "default";

// In the name of a run that a sweep has set aside. Its report may look whole, as some launchers hide a signal.
inline constexpr std::string_view unfinished_mark = ".unfinished-";

}  // namespace jobmeter::merge
