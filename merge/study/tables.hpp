// A study's figures as cells of tables, which the terminal and the page both lay out.
#pragma once

#include "common/output/terminal.hpp"
#include "merge/study/study.hpp"

namespace jobmeter::merge::study {

// "~10.4 ±0.2%", in the metric's scale; "-" if it is missing.
std::string mean_cell(const Metric& metric, const Sample& sample);
// "-4.0% ±0.3"; for a share, in points.
std::string change_cell(const Metric& metric, const Sample& from, const Sample& to);
// Its heading and unit, and no cells yet.
TableColumn column_for(const Shown& shown);

// "(job)", "solve/halo", "(unmarked)"
std::string subject_name(const Subject& subject);

// A row for each of these groups, which all have the subject. The first column has their labels' values, and columns
// without any figure are left out.
struct GroupTable {
    struct Row {
        const Subject* subject;
        size_t group;
    };

    GroupTable(const Study& study, const std::vector<Row>& rows, bool with_further_metrics);

    std::vector<TableColumn> columns;
    TableColumn marks;
};

// The job, as many regions as that many rows allow, and what no region covers.
std::vector<const Subject*> subjects_within(const Study& study, size_t most_rows, size_t most_regions);

// "12 runs in 4 groups by np; all with case=large"
std::string overview(const Study& study);
// What the cells and marks mean.
std::string legend(const Study& study);
// "Least energy within 5% of the baseline's time"
std::string advice_heading(const Study& study);
// Each starts with the labels that set its baseline apart from the others, if there are any.
std::vector<std::string> advice_lines(const Study& study, const Subject& subject);

// For a terminal.
std::string study_summary(const Study& study);

}  // namespace jobmeter::merge::study
