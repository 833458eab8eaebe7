// How the groups stand to one another, by their labels.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "common/os/error.hpp"
#include "common/os/text.hpp"
#include "merge/base/wording.hpp"
#include "merge/study/study.hpp"

namespace jobmeter::merge::study {
namespace {

constexpr size_t longest_value = 40;

const std::string* value_in(const Labels& labels, std::string_view key) {
    const auto found = labels.find(key);
    return found == labels.end() ? nullptr : &found->second;
}

// Such as "16", "1.8GHz" and "-2".
bool starts_with_a_number(std::string_view value) {
    value = trim(value);
    if (value.starts_with('-')) value.remove_prefix(1);
    return value.find_first_of("0123456789") == 0;
}

// Each group's place by one label: the baseline and the default first, then numbers by size, and other text in the
// order in which the user gave it, so that "before" stays before "after".
std::vector<std::tuple<int, double, size_t>> places_by(const Study& study, const std::string& key) {
    const std::string* baseline = value_in(study.terms.baseline, key);
    std::map<std::string_view, size_t> appearances;
    std::vector<std::tuple<int, double, size_t>> places;
    for (const Group& group : study.groups) {
        const std::string* value = value_in(group.labels, key);
        if (!value) {
            places.emplace_back(1, 0, 0);
            continue;
        }
        const size_t appearance = appearances.try_emplace(*value, appearances.size()).first->second;
        const bool is_number = starts_with_a_number(*value), leads = *value == (baseline ? *baseline : default_setting);
        places.emplace_back(leads ? 0 : is_number ? 2 : 3, is_number ? leading_real(*value) : 0, appearance);
    }
    return places;
}

void list_keys(Study& study) {
    std::set<std::string> keys;
    for (const Group& group : study.groups) {
        for (const auto& [key, value] : group.labels) keys.insert(key);
    }
    study.keys.assign(keys.begin(), keys.end());
    // So that each baseline is followed by the groups that are set against it.
    std::ranges::stable_partition(study.keys,
                                  [&](const std::string& key) { return !study.terms.baseline.contains(key); });
    for (const std::string& key : study.keys) {
        const std::string* first = value_in(study.groups.front().labels, key);
        const auto differs = [&](const Group& group) {
            const std::string* value = value_in(group.labels, key);
            return !first || !value || *value != *first;
        };
        if (std::ranges::any_of(study.groups, differs)) study.varied_keys.push_back(key);
    }
}

std::string value_text(const Labels& labels, std::string_view key) {
    const std::string* value = value_in(labels, key);
    return !value ? "-" : value->empty() ? "\"\"" : shortened(for_terminal(*value), longest_value);
}

// Without the words at their start and end that all of them share.
std::vector<std::string> differing_parts(const std::vector<std::string>& values) {
    constexpr const char* word_ends = " /,:;=_";
    const std::string& first = values.front();
    size_t head = first.size(), tail = head, shortest = head;
    for (const std::string& value : values) {
        head = std::min<size_t>(head, std::ranges::mismatch(first, value).in1 - first.begin());
        tail = std::min<size_t>(
            tail, std::mismatch(first.rbegin(), first.rend(), value.rbegin(), value.rend()).first - first.rbegin());
        shortest = std::min(shortest, value.size());
    }
    head = first.substr(0, head).find_last_of(word_ends) + 1;
    tail = std::min(tail, shortest - head);
    tail = first.size() - std::min(first.find_first_of(word_ends, first.size() - tail), first.size());
    std::vector<std::string> parts;
    parts.reserve(values.size());
    for (const std::string& value : values)
        parts.push_back((head ? "..." : "") + value.substr(head, value.size() - head - tail) + (tail ? "..." : ""));
    return parts;
}

// Two paths that differ only in their middle would look the same once cut, and advice would name neither.
void show_values(Study& study, const std::string& key) {
    std::map<std::string, std::string> shown;
    for (const Group& group : study.groups) {
        if (const std::string* value = value_in(group.labels, key)) shown[*value] = *value;
    }
    const auto look_alikes = [&] {
        std::map<std::string, std::vector<std::string>> by_look;
        for (const auto& [value, text] : shown) by_look[value_text({{key, text}}, key)].push_back(value);
        std::erase_if(by_look, [](const auto& entry) { return entry.second.size() < 2; });
        return by_look;
    };
    for (const auto& [look, values] : look_alikes()) {
        const std::vector<std::string> parts = differing_parts(values);
        for (size_t one = 0; one < values.size(); ++one) shown[values[one]] = parts[one];
    }
    size_t number = 0;
    for (const auto& [look, values] : look_alikes()) {
        for (const std::string& value : values) shown[value] += fmt::format(" #{}", ++number);
    }
    for (Group& group : study.groups) {
        if (const std::string* value = value_in(group.labels, key)) group.shown[key] = shown.at(*value);
    }
}

}  // namespace

std::string labels_text(const Labels& labels, const std::vector<std::string>& keys) {
    std::vector<std::string> parts;
    for (const std::string& key : keys) {
        if (labels.contains(key)) parts.push_back(key + '=' + value_text(labels, key));
    }
    return parts.empty() ? "no labels" : listed(parts, parts.size());
}

std::string values_text(const Labels& labels, const std::vector<std::string>& keys) {
    std::vector<std::string> parts;
    parts.reserve(keys.size());
    for (const std::string& key : keys) parts.push_back(value_text(labels, key));
    return listed(parts, parts.size());
}

void order_groups(Study& study) {
    list_keys(study);
    for (const std::string& key : study.keys) show_values(study, key);
    std::vector<size_t> order(study.groups.size()), new_place(order.size());
    std::iota(order.begin(), order.end(), 0);
    for (auto key = study.varied_keys.rbegin(); key != study.varied_keys.rend(); ++key) {
        const auto places = places_by(study, *key);
        std::ranges::stable_sort(order, {}, [&](size_t group) { return places[group]; });
    }
    std::vector<Group> groups;
    for (const size_t group : order) {
        new_place[group] = groups.size();
        groups.push_back(std::move(study.groups[group]));
    }
    study.groups = std::move(groups);
    for (Subject& subject : study.subjects) {
        std::map<size_t, Cell> cells;
        for (auto& [group, cell] : subject.cells) cells[new_place[group]] = std::move(cell);
        subject.cells = std::move(cells);
    }
}

void find_references(Study& study) {
    const Labels& baseline = study.terms.baseline;
    if (baseline.empty()) {
        // Where several labels vary, nothing tells which groups did the same work.
        const bool scales = std::ranges::any_of(study.groups, [](const Group& group) { return bool(group.smallest); });
        if (study.varied_keys.size() != 1 || scales) return;
        for (Group& group : study.groups) group.reference = 0;
        return;
    }
    std::map<Labels, size_t> places;
    for (size_t group = 0; group < study.groups.size(); ++group) places[study.groups[group].labels] = group;
    bool is_any = false;
    for (Group& group : study.groups) {
        Labels wanted = baseline;
        wanted.insert(group.labels.begin(), group.labels.end());
        if (const auto found = places.find(wanted); found != places.end()) group.reference = found->second;
        is_any |= group.reference.has_value();
    }
    if (is_any) return;
    std::vector<std::string> keys, known;
    for (const auto& [key, value] : baseline) keys.push_back(key);
    known.reserve(study.groups.size());
    for (const Group& group : study.groups) known.push_back('(' + labels_text(group.shown, study.keys) + ')');
    throw Error(fmt::format("no run that counts has the baseline's {}", labels_text(baseline, keys)),
                "choose the baseline among " + listed(known));
}

}  // namespace jobmeter::merge::study
