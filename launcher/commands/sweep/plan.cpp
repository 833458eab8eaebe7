#include "launcher/commands/sweep/plan.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "common/os/error.hpp"
#include "common/os/text.hpp"
#include "launcher/options/control_text.hpp"
#include "launcher/options/labels.hpp"

namespace jobmeter {
namespace {

constexpr size_t most_runs = 100'000, longest_value_in_name = 24, longest_name = 160;

struct Placeholder {
    size_t at;
    std::string name;
};

std::vector<Placeholder> placeholders_in(std::string_view word) {
    std::vector<Placeholder> found;
    for (size_t open = word.find('{'); open != std::string_view::npos; open = word.find('{', open + 1)) {
        const size_t close = word.find_first_of("{}", open + 1);
        if (close == std::string_view::npos || word[close] != '}' || (open > 0 && word[open - 1] == '$')) continue;
        const std::string_view name = word.substr(open + 1, close - open - 1);
        if (record::is_label_key(name)) found.push_back({open, std::string(name)});
    }
    return found;
}

// A hash keeps apart what has been changed or cut to make a name of it.
std::string in_a_name(const std::string& value) {
    const std::string safe = as_file_name(value.substr(0, longest_value_in_name));
    const bool is_plain = safe == value && value.find(merge::unfinished_mark) == std::string::npos;
    return is_plain ? value : as_file_name(value.substr(0, 10)) + '_' + hash_hex(value).substr(0, 10);
}

// A control at its default is not named, so that a sweep may gain controls. The first control's value stands alone, as
// in the folders of sweeps from before there were others.
std::string folder_name(const Combination& combination) {
    std::vector<std::string> parts;
    for (const auto& [key, value] : combination.varied) parts.push_back(key + '=' + in_a_name(value));
    for (const auto& [control, range] : combination.held)
        parts.push_back((row_of(*control) == 0 ? "" : control->name + std::string("=")) +
                        value_text(*control, range.max));
    const std::string name =
        parts.empty() ? std::string(merge::default_setting) : fmt::to_string(fmt::join(parts, ","));
    return name.size() <= longest_name ? name : name.substr(0, longest_name) + '_' + hash_hex(name);
}

// A name that is given again gains values.
std::map<std::string, std::vector<std::string>> parse_varied(const std::vector<std::string>& texts) {
    std::map<std::string, std::vector<std::string>> varied;
    std::set<std::pair<std::string, std::string>> seen;
    for (const std::string& text : texts) {
        const auto [key, list] = parse_label(text, "--vary");
        if (list.empty())
            throw Error(fmt::format("--vary {} has no values", key),
                        fmt::format("list them, as in --vary {}=1,2,4", key));
        if (const Control* control = find_control(key)) {
            throw Error(fmt::format("--vary would not set the {}", control->title),
                        fmt::format("write {} {}", option_of(*control), list));
        }
        for (const std::string_view value : split(list, ',')) {
            if (seen.emplace(key, value).second) varied[key].emplace_back(value);
        }
    }
    return varied;
}

}  // namespace

Command fill_in(Command command, const record::Labels& values) {
    for (std::string& word : command) {
        const std::vector<Placeholder> placeholders = placeholders_in(word);
        std::for_each(placeholders.rbegin(), placeholders.rend(), [&](const Placeholder& one) {
            if (const auto value = values.find(one.name); value != values.end())
                word.replace(one.at, one.name.size() + 2, value->second);
        });
    }
    return command;
}

SweepPlan::SweepPlan(const SweepRequest& request, const RunRequest& job)
    : combinations_{{.labels = job.settings.labels}}, terms_(request.terms), repeats_(request.repeats) {
    for (const auto& [key, values] : parse_varied(request.varied)) multiply(key, values, nullptr);
    for (const auto& [control, text] : request.series) {
        std::vector<std::string> values{std::string(merge::default_setting)};
        for (const unsigned steps : parse_series(*control, text)) values.push_back(value_text(*control, steps));
        multiply(control->name, values, control);
        std::string& baseline = terms_.baseline.try_emplace(control->name, merge::default_setting).first->second;
        if (baseline != merge::default_setting) baseline = value_text(*control, parse_range(*control, baseline).max);
    }
    if (request.has_bound && terms_.baseline.empty()) {
        throw Error("--max-slowdown bounds the advice, and a sweep without a control or a baseline gives none",
                    "name the runs to compare with, as in --baseline np=1, or leave the option out");
    }
    for (Combination& combination : combinations_) combination.name = folder_name(combination);
    find_variables(job.command);
    find_baselines();
}

void SweepPlan::multiply(const std::string& key, const std::vector<std::string>& values, const Control* control) {
    if (combinations_.front().labels.contains(key))
        throw Error(fmt::format("the sweep gives the label {} itself", key), "leave out that --label");
    if (combinations_.size() * values.size() * repeats_ > most_runs)
        throw Error(fmt::format("this sweep would have over {} runs", most_runs), "try fewer values, or fewer repeats");
    std::vector<Combination> product;
    for (const Combination& before : combinations_) {
        for (const std::string& value : values) {
            Combination& combination = product.emplace_back(before);
            combination.labels[key] = value;
            if (!control) combination.varied[key] = value;
            if (control && value != merge::default_setting) combination.held[control] = parse_range(*control, value);
        }
    }
    combinations_ = std::move(product);
}

void SweepPlan::find_variables(const Command& command) {
    const record::Labels& varied = combinations_.front().varied;
    std::set<std::string> named;
    for (const std::string& word : command) {
        for (const Placeholder& placeholder : placeholders_in(word)) named.insert(placeholder.name);
    }
    for (const auto& [key, value] : varied) {
        if (!named.contains(key)) variables_.push_back(key);
    }
    // Braces may be the command's own, as in awk's {print}. Beside a name that has no place they look like a slip.
    const auto unknown = std::ranges::find_if(named, [&](const std::string& name) { return !varied.contains(name); });
    if (unknown == named.end() || variables_.empty()) return;
    throw Error(fmt::format("the command has {{{}}}, which no --vary names, and lacks {{{}}}", *unknown, variables_[0]),
                fmt::format("spell the two alike; or to set a variable, start the command with: env {0}={{{0}}}",
                            variables_[0]));
}

void SweepPlan::find_baselines() {
    std::map<record::Labels, size_t> places;
    for (size_t place = 0; place < combinations_.size(); ++place) places[combinations_[place].labels] = place;
    for (Combination& combination : combinations_) {
        record::Labels wanted = terms_.baseline;
        wanted.insert(combination.labels.begin(), combination.labels.end());
        const auto found = places.find(wanted);
        if (found == places.end())
            throw Error("no run of this sweep would be the --baseline",
                        "give it a name and a value that the sweep tries");
        combination.baseline = found->second;
    }
}

std::vector<PlannedRun> SweepPlan::runs_left(const std::vector<std::set<unsigned>>& finished,
                                             std::mt19937& random) const {
    std::vector<std::vector<unsigned>> left(combinations_.size());
    std::vector<size_t> most_left(left.size());  // by baseline
    for (size_t place = 0; place < left.size(); ++place) {
        for (unsigned number = 1; number <= repeats_; ++number) {
            if (!finished[place].contains(number)) left[place].push_back(number);
        }
        size_t& most = most_left[combinations_[place].baseline];
        most = std::max(most, left[place].size());
    }
    // An interruption leaves a baseline at most one run ahead. Beyond that, combinations were added, and the machine
    // may have changed since the baseline ran: it then runs again beside them.
    for (size_t place = 0; place < left.size(); ++place) {
        if (most_left[place] <= left[place].size() + 1) continue;
        for (unsigned number = repeats_ + 1; left[place].size() < most_left[place]; ++number) {
            if (!finished[place].contains(number)) left[place].push_back(number);
        }
    }
    // Each round has every combination once, so that a drift of the machine favours none.
    std::vector<PlannedRun> runs;
    for (size_t rounds = std::ranges::max(most_left); rounds > 0; --rounds) {
        const auto first = std::ssize(runs);
        for (size_t place = 0; place < left.size(); ++place) {
            if (left[place].size() >= rounds) runs.push_back({place, left[place][left[place].size() - rounds]});
        }
        std::shuffle(runs.begin() + first, runs.end(), random);
        // A control that is not allowed is refused before any time is spent.
        const auto held = [&](const PlannedRun& run) { return combinations_[run.combination].held.size(); };
        if (first == 0) std::iter_swap(runs.begin(), std::ranges::max_element(runs, {}, held));
    }
    return runs;
}

}  // namespace jobmeter
