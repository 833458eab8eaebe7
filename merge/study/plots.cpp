#include "merge/study/plots.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "merge/base/wording.hpp"
#include "merge/study/files.hpp"
#include "merge/study/tables.hpp"

namespace jobmeter::merge::study {
namespace {

std::string point_name(const Study& study, size_t group) {
    return values_text(study.groups[group].shown, study.varied_keys);
}

ChartPoint point_of(const Study& study, size_t group, const Cell& cell, bool is_estimated) {
    const auto& time = metric_named("time_s");
    std::string tip =
        fmt::format("{}: {} s", labels_text(study.groups[group].shown, study.varied_keys), mean_cell(time, cell.time));
    if (cell.energy.mean().known()) tip += fmt::format(", {} J", mean_cell(time, cell.energy));
    const bool is_doubtful = is_estimated || !study.is_whole(group, cell);
    return {.look = is_doubtful ? ChartPoint::hollow : ChartPoint::plain, .tip = std::move(tip)};
}

// A place for each group, in their order.
ChartAxis axis_of_groups(const Study& study) {
    ChartAxis axis{listed(study.varied_keys)};
    for (size_t group = 0; group < study.groups.size(); ++group)
        axis.ticks.emplace_back(group, shortened(point_name(study, group), 20));
    return axis;
}

Chart energy_chart(const Study& study, const Subject& subject) {
    ChartSeries best{.colour = chart_colour(1)}, front{.line = ChartSeries::solid, .colour = chart_colour(0)}, rest;
    for (const auto& [group, cell] : subject.cells) {
        if (!cell.energy.mean().known() || !cell.time.mean().known()) continue;
        ChartPoint point = point_of(study, group, cell, cell.energy.mean().estimated() || cell.time.mean().estimated());
        point.x = cell.time.mean().value();
        point.y = cell.energy.mean().value();
        if (cell.is_best && cell.is_tradeoff) front.points.push_back({point.x, point.y, 0, 0, ChartPoint::unseen});
        point.x_error = cell.time.interval().value();
        point.y_error = cell.energy.interval().value();
        point.name = point_name(study, group);
        if (point.look == ChartPoint::plain && !cell.is_tradeoff) point.look = ChartPoint::faint;
        if (cell.is_best) point.look = ChartPoint::ringed;
        (cell.is_best ? best : cell.is_tradeoff ? front : rest).points.push_back(std::move(point));
    }
    std::ranges::sort(front.points, {}, &ChartPoint::x);
    return {"Energy against time", {"time, s"}, {"energy, J"}, {std::move(best), std::move(front), std::move(rest)}};
}

Chart time_chart(const Study& study, const Subject& subject) {
    ChartSeries times{.colour = chart_colour(0)};
    for (const auto& [group, cell] : subject.cells) {
        if (!cell.time.mean().known()) continue;
        ChartPoint& point = times.points.emplace_back(point_of(study, group, cell, cell.time.mean().estimated()));
        point.x = group;
        point.y = cell.time.mean().value();
        point.y_error = cell.time.interval().value();
    }
    return {"Time", axis_of_groups(study), {.title = "time, s", .has_zero = true}, {std::move(times)}};
}

// Both axes double at each tick, as the counts of a scaling study do.
Chart speedup_chart(const Study& study, const Subject& subject) {
    std::map<size_t, ChartSeries> by_smallest;
    std::set<double> workers;
    double slowest = 0, fastest = 1;
    for (const auto& [group, cell] : subject.cells) {
        const double speedup = cell.speedup.value.value();
        if (!(speedup > 0)) continue;
        ChartPoint point = point_of(study, group, cell, cell.speedup.value.estimated());
        point.x = std::log2(*workers.insert(study.groups[group].workers).first);
        point.y = std::log2(speedup);
        point.y_error = std::log2(1 + cell.speedup.interval.value() / speedup);
        point.name = point_name(study, group);
        slowest = std::min(slowest, point.y);
        fastest = std::max(fastest, point.y);
        by_smallest[*study.groups[group].smallest].points.push_back(std::move(point));
    }
    Chart chart{"Speed-up; the dashed line is ideal", {"ranks x threads"}, {"speed-up"}};
    std::set<std::pair<double, double>> spans;
    for (auto& [smallest, series] : by_smallest) {
        std::ranges::stable_sort(series.points, {}, &ChartPoint::x);
        spans.emplace(series.points.front().x, series.points.back().x);
        series.points.front().name.clear();  // all series start in one spot
        chart.series.push_back({std::move(series.points), ChartSeries::solid, chart_colour(chart.series.size())});
    }
    for (const auto& [from, to] : spans) {
        fastest = std::max(fastest, to - from);
        chart.series.push_back(
            {{{from, 0, 0, 0, ChartPoint::unseen}, {to, to - from, 0, 0, ChartPoint::unseen}}, ChartSeries::dashed});
    }
    for (const double count : workers) chart.x.ticks.emplace_back(std::log2(count), fmt::format("{:.0f}", count));
    const int first = static_cast<int>(slowest), last = static_cast<int>(fastest);
    for (int power = first; power <= last; power += 1 + (last - first) / 10)
        chart.y.ticks.emplace_back(power, fmt::format("{:g}", std::ldexp(1, power)));
    return chart;
}

// Of one cost, against each group's reference or else the first group.
Chart change_chart(const Study& study, const std::vector<const Subject*>& subjects, const char* title,
                   Sample Cell::*cost) {
    Chart chart{title, axis_of_groups(study), {.title = "change, %", .has_zero = true}, {}, 400, 300};
    // A line would suggest an order that groups with several labels do not have.
    const auto line = study.varied_keys.size() == 1 ? ChartSeries::solid : ChartSeries::none;
    for (const Subject* subject : subjects) {
        ChartSeries series{{}, line, chart_colour(chart.series.size())};
        for (const auto& [group, cell] : subject->cells) {
            const auto base = subject->cells.find(study.groups[group].reference.value_or(0));
            if (base == subject->cells.end() || base->first == group) continue;
            const auto [change, interval] = change_in_percent(base->second.*cost, cell.*cost);
            if (!change.known()) continue;
            ChartPoint& point = series.points.emplace_back(point_of(study, group, cell, change.estimated()));
            point.x = group;
            point.y = change.value();
            point.y_error = interval.value();
            if (cell.is_best) point.look = ChartPoint::ringed;
        }
        chart.series.push_back(std::move(series));
    }
    std::erase_if(chart.x.ticks, [&](const auto& tick) {
        const auto group = static_cast<size_t>(tick.first);
        return study.groups.size() > 1 && study.groups[group].reference.value_or(0) == group;
    });
    return chart;
}

}  // namespace

std::vector<Chart> charts_of(const Study& study, const Subject& subject) {
    const auto has_points = [](const Chart& chart) {
        return std::ranges::any_of(chart.series, [](const ChartSeries& series) { return !series.points.empty(); });
    };
    std::vector<Chart> charts{energy_chart(study, subject), speedup_chart(study, subject)};
    if (!has_points(charts.front())) charts.front() = time_chart(study, subject);
    std::erase_if(charts, [&](const Chart& chart) { return !has_points(chart); });
    if (charts.size() == 1) charts.front().width *= 1.75;
    return charts;
}

void write_sweep_svg(const Study& study, StagedFile& file) {
    constexpr std::pair<const char*, Sample Cell::*> panels[] = {
        {"Time", &Cell::time}, {"Energy", &Cell::energy}, {"Energy x time", &Cell::energy_delay}};
    const std::vector<const Subject*> subjects = subjects_within(study, SIZE_MAX, chart_colours - 2);
    std::string body =
        fmt::format("<text x='16' y='22'>Change from the {}, with 95% intervals.{}</text>\n",
                    study.terms.baseline.empty() ? "first group" : "baseline",
                    study.boundary.empty() ? "" : fmt::format(" Energy is {}.", as_markup(study.boundary)));
    double left = 0;
    for (const auto& [title, cost] : panels) {
        if (study.boundary.empty() && cost != &Cell::time) continue;
        const Chart chart = change_chart(study, subjects, title, cost);
        body += fmt::format("<g transform='translate({},32)'>\n{}</g>\n", left, draw(chart));
        left += chart.width;
    }
    for (size_t index = 0; index < subjects.size(); ++index) {
        const std::vector<std::string> advice = advice_lines(study, *subjects[index]);
        const std::string text =
            shortened(subject_name(*subjects[index]), 60) + (advice.size() == 1 ? ": " + advice[0] : "");
        body += fmt::format("<rect x='66' y='{}' width='18' height='4' fill='{}'/><text x='92' y='{}'>{}</text>\n",
                            346 + 20 * index, chart_colour(index), 352 + 20 * index, as_markup(text));
    }
    file.write(fmt::format(
        "<svg xmlns='http://www.w3.org/2000/svg' width='1210' height='{}' font-family='sans-serif' font-size='12' "
        "color='black'>\n<rect width='100%' height='100%' fill='white'/>\n{}</svg>\n",
        350 + 20 * subjects.size(), body));
}

}  // namespace jobmeter::merge::study
