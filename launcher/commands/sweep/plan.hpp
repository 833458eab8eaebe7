// Which runs a sweep makes, and in what order.
#pragma once

#include <random>

#include "launcher/commands/run.hpp"
#include "merge/studies.hpp"

namespace jobmeter {

// As typed.
struct SweepRequest {
    std::map<const Control*, std::string> series;
    std::vector<std::string> varied;
    unsigned repeats = 3;
    merge::StudyTerms terms;
    bool has_bound = false;  // --max-slowdown
};

// One value of each control and of each varied name.
struct Combination {
    std::string name;  // of its runs' folders, before their numbers; the same in any sweep that has the combination
    record::Labels labels, varied;
    HeldRanges held;
    size_t baseline = 0;  // the combination that it is judged against; itself if there is none
};

struct PlannedRun {
    size_t combination;
    unsigned number;
};

class SweepPlan {
public:
    // Throws Error.
    SweepPlan(const SweepRequest& request, const RunRequest& job);

    const std::vector<Combination>& combinations() const { return combinations_; }
    const merge::StudyTerms& terms() const { return terms_; }
    unsigned repeats() const { return repeats_; }
    // The varied names that the command does not have, and that the job gets as variables of its environment.
    const std::vector<std::string>& variables() const { return variables_; }

    // `finished` has the numbers of each combination's runs so far.
    std::vector<PlannedRun> runs_left(const std::vector<std::set<unsigned>>& finished, std::mt19937& random) const;

private:
    void multiply(const std::string& key, const std::vector<std::string>& values, const Control* control);
    void find_variables(const Command& command);
    void find_baselines();

    std::vector<Combination> combinations_;
    merge::StudyTerms terms_;
    unsigned repeats_;
    std::vector<std::string> variables_;
};

// With each {NAME} replaced, once, by its value. A shell's ${NAME} and all other braces stay.
Command fill_in(Command command, const record::Labels& values);

}  // namespace jobmeter
