#include "merge/study/gather.hpp"

#include "common/os/error.hpp"
#include "merge/base/wording.hpp"
#include "merge/study/terms.hpp"

namespace jobmeter::merge::study {
namespace {

namespace fs = std::filesystem;

bool is_there(const fs::path& path) {
    std::error_code ignored;
    return fs::exists(path, ignored);
}

bool is_run(const fs::path& folder) { return is_there(folder / "report.json") || is_there(folder / "records"); }

// As a shell's `sweep/*` names them too.
bool is_result(const fs::path& place) {
    return place.filename().native().starts_with("sweep.") || place.filename().native().starts_with("compare.");
}

bool is_set_aside(const fs::path& place) {
    const fs::path folder = place.extension() == ".json" || !place.has_filename() ? place.parent_path() : place;
    return folder.filename().native().find(unfinished_mark) != std::string::npos;
}

// A link is followed only if it leads straight to a run, so no loop of links can hold the search.
void find_runs_in(const fs::path& folder, std::vector<fs::path>& runs) {
    std::error_code error;
    std::set<fs::path> entries;
    for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error))
        entries.insert(entry->path());
    if (error) runs.push_back(folder);  // reading it then names the cause
    for (const fs::path& entry : entries) {
        if (is_run(entry)) {
            runs.push_back(entry);
        } else if (fs::is_directory(fs::symlink_status(entry, error))) {
            find_runs_in(entry, runs);
        }
    }
}

std::vector<fs::path> runs_at(const std::vector<fs::path>& places) {
    std::vector<fs::path> runs;
    for (const fs::path& place : places) {
        if (std::error_code error; !fs::exists(place, error)) {
            throw Error(
                fmt::format("{} {}", place.string(), error ? "cannot be read: " + error.message() : "is not there"),
                "name run folders, or folders that hold them");
        }
        if (holds_runs(place)) {
            find_runs_in(place, runs);
        } else if (is_run(place) || !is_result(place)) {
            runs.push_back(place);
        }
    }
    return runs;
}

struct Attempt {
    std::optional<SavedReport> report;
    std::string why_not, detail;  // the first is the same for many runs
};

Attempt read_run(const fs::path& place) {
    if (is_set_aside(place)) return {{}, "set aside by a sweep", place};
    if (is_run(place) && !is_there(place / "report.json"))
        return {{}, "without a report, which `jobmeter merge` writes once a run is over", place};
    try {
        SavedReport report = read_saved_report(place);
        if (report.has_succeeded()) return {std::move(report)};
        if (report.exit_status.value_or(0) == 0) return {{}, "incomplete", place};
        return {{}, "failed", fmt::format("{} (status {})", place.string(), *report.exit_status)};
    } catch (const Error& error) {
        return {{}, "unreadable", error.what()};
    }
}

}  // namespace

bool holds_runs(const fs::path& place) {
    std::error_code ignored;
    return fs::is_directory(place, ignored) && !is_run(place);
}

std::vector<std::string> gather_runs(const std::vector<fs::path>& places, Workers& workers,
                                     const std::function<void(SavedReport&)>& take) {
    const std::vector<fs::path> runs = runs_at(places);
    std::map<std::string, std::vector<std::string>> left_out;
    // The inner form can give two runs one id, but not also the same time to the nanosecond.
    std::set<std::tuple<std::string, Labels, double>> seen;
    workers.in_order(
        "reading reports", runs.size(), [&](size_t run) { return read_run(runs[run]); },
        [&](size_t run, Attempt& attempt) {
            if (!attempt.report) return left_out[attempt.why_not].push_back(attempt.detail);
            SavedReport& report = *attempt.report;
            if (seen.emplace(report.id, report.labels, report.job.at("time_s").value()).second) return take(report);
            left_out["counted already, under the same or another name"].push_back(runs[run]);
        });
    std::vector<std::string> notes;
    notes.reserve(left_out.size());
    for (const auto& [why, details] : left_out)
        notes.push_back(fmt::format("left out {}, {}: {}", counted(details.size(), "run"), why, listed(details, 4)));
    if (!seen.empty()) return notes;
    const std::vector<std::string> names(places.begin(), places.end());
    throw Error(notes.empty() ? "there is no run in " + listed(names)
                              : fmt::format("no run counts: {}", fmt::join(notes, "; ")),
                "name the folders of runs that are complete and ended with status 0, or folders that hold them");
}

}  // namespace jobmeter::merge::study
