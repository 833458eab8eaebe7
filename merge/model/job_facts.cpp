#include "merge/model/job_facts.hpp"

#include <ctime>

namespace jobmeter::merge {

std::optional<uint64_t> start_unix_ns(const Run& run) {
    if (run.job.start_unix_ns) return run.job.start_unix_ns;
    std::optional<uint64_t> earliest;
    for (const Record& record : run.records) {
        if (record.start_unix_ns && (!earliest || *record.start_unix_ns < *earliest)) earliest = record.start_unix_ns;
    }
    return earliest;
}

std::optional<std::string> started_text(const Run& run) {
    const std::optional<uint64_t> start = start_unix_ns(run);
    return start ? std::optional{utc_text(*start)} : std::nullopt;
}

std::string utc_text(uint64_t unix_ns) {
    const auto seconds = static_cast<time_t>(unix_ns / 1'000'000'000);
    tm utc{};
    char text[32];
    return {text, strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&seconds, &utc))};
}

}  // namespace jobmeter::merge
