// compare.html. It has no script, so users' text has nothing to break out into, and the page prints as it is.
#include <fmt/format.h>

#include <algorithm>

#include "common/os/text.hpp"
#include "merge/study/files.hpp"
#include "merge/study/plots.hpp"
#include "merge/study/tables.hpp"

namespace jobmeter::merge::study {
namespace {

// With these the page stays at a few megabytes.
constexpr size_t most_page_rows = 5000, most_page_regions = 40, open_sections = 4;

constexpr std::string_view page_head = R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>jobmeter comparison</title>
<style>
:root { --page: #f5f6f8; --card: #fff; --ink: #1b2330; --muted: #5a6575; --rule: #dfe3e9; }
@media (prefers-color-scheme: dark) {
  :root { --page: #12161c; --card: #1b212a; --ink: #e4e8ee; --muted: #9ba6b6; --rule: #313a47; }
}
body { max-width: 1240px; margin: 0 auto; padding: 24px; background: var(--page); color: var(--ink);
       font: 14px/1.45 system-ui, sans-serif; font-variant-numeric: tabular-nums; overflow-wrap: anywhere; }
h1 { margin: 0 0 6px; font-size: 20px; }
p { margin: 6px 0; }
code, .legend, small { color: var(--muted); }
.note { padding: 4px 10px; border-left: 4px solid #c9620f; background: var(--card); }
details { margin-top: 14px; padding: 12px 18px; border: 1px solid var(--rule); border-radius: 8px;
          background: var(--card); }
summary { font-size: 16px; font-weight: 600; cursor: pointer; }
svg { max-width: 100%; margin: 8px 24px 4px 0; font-size: 12px; }
.table { max-height: 640px; overflow: auto; }
table { border-collapse: collapse; white-space: nowrap; }
th, td { padding: 3px 10px; border-bottom: 1px solid var(--rule); text-align: right; }
th { position: sticky; top: 0; background: var(--card); vertical-align: top; }
th:first-child, td:first-child, td:nth-child(2) { text-align: left; }
th small { display: block; font-weight: normal; }
.best { background: #d55e0022; font-weight: 600; }
</style>
</head>
<body>
)";

std::string html_table(const Study& study, const Subject& subject) {
    std::vector<GroupTable::Row> rows;
    rows.reserve(subject.cells.size());
    for (const auto& [group, cell] : subject.cells) rows.push_back({&subject, group});
    GroupTable table(study, rows, true);
    table.columns.insert(table.columns.begin() + 1, table.marks);
    std::string html = "<div class='table'><table>\n<tr>";
    for (const TableColumn& column : table.columns)
        html += fmt::format("<th>{}<small>{}</small></th>", as_markup(column.heading), as_markup(column.unit));
    for (size_t row = 0; row < rows.size(); ++row) {
        html += subject.cells.at(rows[row].group).is_best ? "</tr>\n<tr class='best'>" : "</tr>\n<tr>";
        for (const TableColumn& column : table.columns) html += "<td>" + as_markup(column.cells[row]) + "</td>";
    }
    return html + "</tr>\n</table></div>\n";
}

std::string html_section(const Study& study, const Subject& subject, bool is_open) {
    std::string html = fmt::format("<details{}><summary>{}</summary>\n", is_open ? " open" : "",
                                   as_markup(shortened(subject_name(subject), 200)));
    for (const std::string& line : advice_lines(study, subject))
        html += fmt::format("<p>{}: <b>{}</b></p>\n", as_markup(advice_heading(study)), as_markup(line));
    for (const Chart& chart : study.groups.size() > 1 ? charts_of(study, subject) : std::vector<Chart>{}) {
        html += fmt::format("<svg width='{0}' viewBox='0 0 {0} {1}' role='img' aria-label='{2}'>\n{3}</svg>\n",
                            chart.width, chart.height, as_markup(chart.title), draw(chart));
    }
    return html + html_table(study, subject) + "</details>\n";
}

}  // namespace

void write_compare_html(const Study& study, StagedFile& file) {
    const std::vector<std::string>& command = study.runs[study.groups.front().runs.front()].command;
    const bool is_one_command =
        std::ranges::all_of(study.runs, [&](const RunFacts& run) { return run.command == command; });
    file.write(page_head);
    file.write(fmt::format("<h1>{}</h1>\n<p><code>{}{}</code></p>\n", as_markup(overview(study)),
                           as_markup(shortened(for_terminal(fmt::to_string(fmt::join(command, " "))), 400)),
                           is_one_command ? "" : " (the first run)"));
    file.write(fmt::format(
        "<p class='legend'>{} In the charts, bars are 95% intervals, and hollow points are estimated or lack "
        "runs.{}</p>\n",
        as_markup(legend(study)),
        study.boundary.empty() ? "" : " The blue line joins the best trade-offs, and a ring marks what is advised."));
    for (const std::string& note : study.notes)
        file.write(fmt::format("<p class='note'>Note: {}</p>\n", as_markup(note)));
    const std::vector<const Subject*> subjects = subjects_within(study, most_page_rows, most_page_regions);
    for (size_t place = 0; place < subjects.size(); ++place)
        file.write(html_section(study, *subjects[place], place < open_sections));
    if (study.subjects.size() > std::max<size_t>(subjects.size(), 2))
        file.write("<p class='legend'>Shown are the longest regions; compare.csv has all.</p>\n");
    file.write("</body>\n</html>\n");
}

}  // namespace jobmeter::merge::study
