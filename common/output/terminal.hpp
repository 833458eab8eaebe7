// Lays out text for a terminal. Text given here has been through for_terminal.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace jobmeter {

inline constexpr size_t terminal_columns = 120;

size_t display_width(std::string_view text);

// Drops the middle, since names that begin alike often differ at the end.
std::string shortened(std::string_view text, size_t width);

// Whole lines: the first starts with `lead`, and the others are indented as far.
std::string wrapped(std::string_view lead, std::string_view text);

// About three digits: "0.0123", "12.3", "12345".
std::string rounded(double value);

// With an SI prefix: "12.3 kJ".
std::string with_unit(double value, std::string_view unit);

struct TableColumn {
    std::string heading, unit;
    std::vector<std::string> cells;
};

// The first column is aligned left, and shortened so that the table fits; if that is not enough, the last ones are
// left out. `remarks` are aligned left at the end, and always shown.
std::string lay_out(const std::vector<TableColumn>& columns, const TableColumn& remarks = {});

// How many of the columns lay_out would show.
size_t columns_that_fit(const std::vector<TableColumn>& columns, const TableColumn& remarks);

// As many tables as the groups of columns need, each after an empty line and with `names` first.
std::string lay_out_all(const TableColumn& names, const std::vector<std::vector<TableColumn>>& groups);

}  // namespace jobmeter
