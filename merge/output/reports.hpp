// The reports, as docs/reports.md describes them.
#pragma once

#include <fmt/compile.h>

#include <algorithm>
#include <string>

#include "common/output/staged_file.hpp"
#include "common/output/terminal.hpp"
#include "common/protocol/controls.hpp"
#include "merge/base/workers.hpp"
#include "merge/model/model.hpp"

namespace jobmeter::merge {

void write_report_json(const Model& model, StagedFile& file, Workers& workers);
void write_report_csv(const Model& model, StagedFile& file, Workers& workers);
void write_ranks_csv(const Model& model, StagedFile& file, Workers& workers);
void write_timeline_csv(const Model& model, StagedFile& file, Workers& workers);
void write_report_html(const Model& model, StagedFile& file, Workers& workers);
std::string report_json(const Model& model, Workers& workers);
std::string summary(const Model& model);
// The totals by library, or where --functions would help, a line that says so.
std::string function_lines(const Model& model);

// The parts of the summary that the page has too.
struct MissingTopics {  // for one reason, in the same places
    const Unavailable::Key* key;
    const Unavailable::Extent* extent;
    std::vector<std::string_view> topics;
};
std::vector<MissingTopics> missing_topics(const Model& model, Scope narrowest);
struct StepTable {  // empty for a job of one step
    std::vector<TableColumn> columns;
    std::string note;
};
StepTable step_table(const Model& model);
StepTable device_table(const Model& model);                      // empty unless a device counts for the job
std::string device_count(const Model& model);                    // "2 of 4 GPUs used"; empty without any
std::string spoken(const Metric& metric, const Figure& figure);  // "~12.3 kJ", "80%"
// What was asked for, and what was achieved; empty if it was not held.
std::vector<std::string> control_phrases(const Model& model, const Control& control);

// The part of report.json that the page has too.
class JsonWriter;
void write_mesh(JsonWriter& json, const Model& model, size_t socket);
// Parts of report.json.
void write_metrics(JsonWriter& json, const Model& model, std::string_view key, std::string_view estimated_key,
                   const Sums& sums);
void write_device(JsonWriter& json, const Model& model, size_t index);

// A known figure for JSON and CSV alike: a count as plain digits, a real as the shortest text that reads back as the
// same real, and never as an integer.
inline void append_number(std::string& text, const Figure& figure) {
    char digits[48];
    char* end = nullptr;
    if (!figure.is_count()) {
        end = fmt::format_to(digits, FMT_COMPILE("{}"), figure.value() + 0.0);  // adding zero turns -0 into 0
        if (std::none_of(digits, end, [](char c) { return c == '.' || c == 'e'; })) end = std::copy_n(".0", 2, end);
    } else if (figure.count() >> 64) {
        end = fmt::format_to(digits, FMT_COMPILE("{}"), figure.count());
    } else {
        end = fmt::format_to(digits, FMT_COMPILE("{}"), static_cast<uint64_t>(figure.count()));
    }
    text.append(digits, end - digits);
}

// Writes what append(text, i) makes of each i in turn, a few to a thread at a time.
template <class File, class Append>
void write_each(File& file, Workers& workers, std::string_view activity, size_t count, size_t batch, Append append) {
    std::atomic<size_t> last_size = 0;  // which saves each text from growing step by step
    workers.in_order(
        activity, (count + batch - 1) / batch,
        [&](size_t index) {
            std::string text;
            text.reserve(last_size + last_size / 8);
            for (size_t i = index * batch; i < std::min(count, (index + 1) * batch); ++i) append(text, i);
            last_size = text.size();
            return text;
        },
        [&](size_t, const std::string& text) { file.write(text); });
}

}  // namespace jobmeter::merge
