#include "merge/study/chart.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/os/text.hpp"
#include "common/output/terminal.hpp"

namespace jobmeter::merge::study {
namespace {

constexpr double left_margin = 66, right_margin = 14, top_margin = 32, bottom_margin = 46;
constexpr double letter_width = 6.6, line_height = 13;
constexpr size_t most_names = 40;

// From an axis's values to pixels.
class Scale {
public:
    Scale(const Chart& chart, const ChartAxis& axis, double ChartPoint::*value, double ChartPoint::*error, double from,
          double to)
        : ticks(axis.ticks), from_(from), to_(to) {
        double reach = 0;
        if (axis.has_zero) low_ = high_ = 0;
        for (const ChartSeries& series : chart.series) {
            for (const ChartPoint& point : series.points) {
                low_ = std::min(low_, point.*value);
                high_ = std::max(high_, point.*value);
                reach = std::max(reach, point.*error);
            }
        }
        if (low_ > high_) low_ = high_ = 0;
        // The interval of two runs can be so wide that it would crowd all points into one spot, and is then cut off.
        const double span = high_ - low_, lowest = low_;
        double margin = span > 0 ? 0.08 * span + std::min(reach, 0.5 * span) : 1.2 * reach;
        if (!(margin > 1e-9 * std::abs(high_))) margin = high_ != 0 ? 0.05 * std::abs(high_) : 1;
        if (!ticks.empty()) margin = std::max(margin, 0.4);
        low_ -= margin;
        high_ += margin;
        if (lowest >= 0 && ticks.empty() && (lowest > 0 || reach == 0)) low_ = std::max(low_, 0.0);
        if (ticks.empty()) choose_ticks();
    }

    double operator()(double value) const {
        return from_ + (to_ - from_) * std::clamp((value - low_) / (high_ - low_), 0.0, 1.0);
    }

    std::vector<std::pair<double, std::string>> ticks;

private:
    void choose_ticks() {
        const double least = (high_ - low_) / 7, magnitude = std::pow(10, std::floor(std::log10(least)));
        const double step = magnitude * (least <= 2 * magnitude ? 2 : least <= 5 * magnitude ? 5 : 10);
        // A large job's joules would have more digits than the margin has room for.
        const auto [unit, prefix] = step >= 1e8    ? std::pair{1e9, "G"}
                                    : step >= 1e5  ? std::pair{1e6, "M"}
                                    : high_ >= 1e4 ? std::pair{1e3, "k"}
                                                   : std::pair{1.0, ""};
        for (int count = 0; count < 8; ++count) {
            const double value = (std::ceil(low_ / step) + count) * step + 0.0;  // adding zero turns -0 into 0
            if (value <= high_) ticks.emplace_back(value, fmt::format("{:.7g}{}", value / unit, prefix));
        }
    }

    double from_, to_, low_ = HUGE_VAL, high_ = -HUGE_VAL;
};

struct Box {
    bool meets(const Box& other) const {
        return left < other.right && other.left < right && top < other.bottom && other.top < bottom;
    }

    double left, top, right, bottom;
};

class Drawing {
public:
    explicit Drawing(const Chart& chart)
        : chart_(chart),
          plot_{left_margin, top_margin, chart.width - right_margin, chart.height - bottom_margin},
          x_(chart, chart.x, &ChartPoint::x, &ChartPoint::x_error, plot_.left, plot_.right),
          y_(chart, chart.y, &ChartPoint::y, &ChartPoint::y_error, plot_.bottom, plot_.top) {}

    std::string svg() && {
        draw_axes();
        // The first series ends up on top.
        std::for_each(chart_.series.rbegin(), chart_.series.rend(), [&](const auto& series) { draw_series(series); });
        size_t tried = 0;
        for (const ChartSeries& series : chart_.series) {
            for (const ChartPoint& point : series.points) {
                if (!point.name.empty() && ++tried <= most_names) draw_name(point);
            }
        }
        return std::move(svg_);
    }

private:
    void add_text(double x, double y, std::string_view attributes, std::string_view text) {
        svg_ += fmt::format("<text x='{:.1f}' y='{:.1f}' fill='currentColor' {}>{}</text>\n", x, y, attributes,
                            as_markup(text));
    }

    void draw_axes() {
        add_text(plot_.left, 18, "font-weight='bold'", chart_.title);
        for (const auto& [value, text] : y_.ticks) {
            svg_ += fmt::format("<path d='M{} {:.1f}H{}' stroke='currentColor' opacity='{}'/>", plot_.left, y_(value),
                                plot_.right, value == 0 ? 0.5 : 0.12);
            add_text(plot_.left - 6, y_(value) + 4, "text-anchor='end'", text);
        }
        double free_from = 0;
        for (const auto& [value, text] : x_.ticks) {
            const double half = letter_width * display_width(text) / 2;
            if (x_(value) - half < free_from) continue;
            free_from = x_(value) + half + 6;
            svg_ += fmt::format("<path d='M{:.1f} {}V{}' stroke='currentColor' opacity='0.12'/>", x_(value), plot_.top,
                                plot_.bottom);
            add_text(x_(value), plot_.bottom + 17, "text-anchor='middle'", text);
        }
        add_text((plot_.left + plot_.right) / 2, chart_.height - 9, "text-anchor='middle'", chart_.x.title);
        add_text(-(plot_.top + plot_.bottom) / 2, 13, "text-anchor='middle' transform='rotate(-90)'", chart_.y.title);
    }

    void draw_series(const ChartSeries& series) {
        svg_ += fmt::format("<g stroke='{0}' fill='{0}'>", series.colour);
        if (series.line != ChartSeries::none) {
            svg_ += series.line == ChartSeries::dashed ? "<polyline stroke-dasharray='4 4' opacity='0.5'" : "<polyline";
            svg_ += " fill='none' stroke-width='1.5' points='";
            for (const ChartPoint& point : series.points)
                svg_ += fmt::format("{:.1f},{:.1f} ", x_(point.x), y_(point.y));
            svg_ += "'/>";
        }
        for (const ChartPoint& point : series.points) {
            if (point.look != ChartPoint::unseen) draw_point(point);
        }
        svg_ += "</g>\n";
    }

    void draw_point(const ChartPoint& point) {
        const double x = x_(point.x), y = y_(point.y);
        if (point.x_error > 0 || point.y_error > 0) {
            svg_ += fmt::format("<path d='M{:.1f} {:.1f}H{:.1f}M{:.1f} {:.1f}V{:.1f}' opacity='0.55'/>",
                                x_(point.x - point.x_error), y, x_(point.x + point.x_error), x,
                                y_(point.y - point.y_error), y_(point.y + point.y_error));
        }
        if (point.look == ChartPoint::ringed)
            svg_ += fmt::format("<circle cx='{:.1f}' cy='{:.1f}' r='8' fill='none' stroke-width='2'/>", x, y);
        const char* look = point.look == ChartPoint::hollow  ? " fill-opacity='0'"
                           : point.look == ChartPoint::faint ? " opacity='0.6'"
                                                             : "";
        svg_ += fmt::format("<circle cx='{:.1f}' cy='{:.1f}' r='3.5'{}><title>{}</title></circle>", x, y, look,
                            as_markup(point.tip));
        taken_.push_back({x - 4, y - 4, x + 4, y + 4});
    }

    // At the first corner of the point where it covers no other point or name.
    void draw_name(const ChartPoint& point) {
        const std::string name = shortened(point.name, 28);
        const double width = letter_width * display_width(name), gap = point.look == ChartPoint::ringed ? 9 : 6;
        for (const double left : {x_(point.x) + gap, x_(point.x) - gap - width}) {
            for (const double top : {y_(point.y) - line_height - 2, y_(point.y) + 2}) {
                const Box box{left, top, left + width, top + line_height};
                if (box.left < plot_.left || box.right > chart_.width || box.bottom > plot_.bottom + 4) continue;
                if (std::ranges::any_of(taken_, [&](const Box& other) { return box.meets(other); })) continue;
                taken_.push_back(box);
                return add_text(left, box.bottom - 3, "font-size='11'", name);
            }
        }
    }

    const Chart& chart_;
    Box plot_;
    Scale x_, y_;
    std::vector<Box> taken_;
    std::string svg_;
};

}  // namespace

std::string as_markup(std::string_view bytes) {
    std::string markup;
    for (const char letter : for_terminal(bytes)) {
        const bool is_special = std::string_view("<>&'\"").find(letter) != std::string_view::npos;
        markup += is_special ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
    }
    return markup;
}

std::string_view chart_colour(size_t index) {
    constexpr std::string_view colours[chart_colours] = {"#2f7fd1", "#d55e00", "#009e73",
                                                         "#cc79a7", "#c79500", "#8468d4"};
    return colours[index % chart_colours];
}

std::string draw(const Chart& chart) { return Drawing(chart).svg(); }

}  // namespace jobmeter::merge::study
