// Points with error bars, as SVG.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace jobmeter::merge::study {

// Any bytes as text in HTML or SVG, inside an element or an attribute.
std::string as_markup(std::string_view bytes);

struct ChartPoint {
    enum Look { plain, faint, hollow, ringed, unseen };

    double x = 0, y = 0, x_error = 0, y_error = 0;
    Look look = plain;
    std::string name;  // beside it, where there is room; earlier points have the first choice
    std::string tip;
};

struct ChartSeries {
    enum Line { none, solid, dashed };

    std::vector<ChartPoint> points;
    Line line = none;
    std::string_view colour = "currentColor";
};

struct ChartAxis {
    std::string title;
    std::vector<std::pair<double, std::string>> ticks;  // if empty, round numbers
    bool has_zero = false;
};

struct Chart {
    std::string title;
    ChartAxis x, y;
    std::vector<ChartSeries> series;
    double width = 520, height = 340;
};

// One of a few that stay apart for colour-blind readers, on a light page and a dark one.
std::string_view chart_colour(size_t index);
inline constexpr size_t chart_colours = 6;

// The contents of an <svg> of the chart's size.
std::string draw(const Chart& chart);

}  // namespace jobmeter::merge::study
