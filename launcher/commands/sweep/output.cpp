#include "launcher/commands/sweep/output.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "common/os/text.hpp"
#include "common/output/cells.hpp"
#include "common/output/terminal.hpp"
#include "launcher/options/control_text.hpp"

namespace jobmeter {
namespace {

constexpr size_t subjects_in_table = 9;
constexpr const char* line_colours[] = {"#111111", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"};
constexpr const char* figure_titles[] = {"Time", "Energy", "Energy x time"};
// In the order of SweepFigure.
constexpr const char* figure_columns[] = {"time_s", "energy_j", "energy_delay_j_s", swept_control.metric};

std::string name_of(const Subject& subject, size_t width) {
    return subject.path.empty() ? "(job)"
                                : shortened(for_terminal(fmt::format("{}", fmt::join(subject.path, "/"))), width);
}

std::span<const Subject> first_subjects(const SweepAnalysis& analysis, size_t count) {
    return std::span(analysis.subjects).first(std::min(count, analysis.subjects.size()));
}

struct Change {
    double percent, deviation;
};

std::optional<Change> change_from_default(const Subject& subject, Setting setting, size_t figure) {
    const auto usual = subject.rows.find(default_setting), own = subject.rows.find(setting);
    if (usual == subject.rows.end() || own == subject.rows.end() || !usual->second[figure] || !own->second[figure])
        return std::nullopt;
    const double base = usual->second[figure]->mean;
    if (!(base > 0)) return std::nullopt;
    return Change{100 * (own->second[figure]->mean / base - 1), 100 * own->second[figure]->deviation / base};
}

std::string spread_text(const std::optional<Spread>& spread) {
    if (!spread) return "-";
    const std::string mean = (spread->estimated ? "~" : "") + rounded(spread->mean);
    return spread->runs > 1
               ? fmt::format("{} ± {:.1f}%", mean, spread->mean > 0 ? 100 * spread->deviation / spread->mean : 0)
               : mean;
}

std::string spread_cells(const std::optional<Spread>& spread) {
    if (!spread) return ",,";
    return fmt::format(",{},{}", spread->mean, spread->runs > 1 ? fmt::to_string(spread->deviation) : "");
}

std::string as_xml(std::string_view text) {
    std::string xml;
    for (const char letter : text)
        xml += letter == '<' ? "&lt;" : letter == '>' ? "&gt;" : letter == '&' ? "&amp;" : std::string(1, letter);
    return xml;
}

// One figure's chart, with its top left corner at the origin.
std::string svg_panel(std::span<const Subject> subjects, size_t figure) {
    constexpr double width = 250, height = 220;
    std::vector<Setting> settings;
    for (const auto& [setting, row] : subjects[0].rows) {
        if (setting != default_setting) settings.push_back(setting);
    }
    double reach = 1;
    for (const Subject& subject : subjects) {
        for (const Setting setting : settings) {
            if (const auto change = change_from_default(subject, setting, figure))
                reach = std::max(reach, std::abs(change->percent) + change->deviation);
        }
    }
    const double magnitude = std::pow(10, std::floor(std::log10(reach)));
    reach = std::ceil(reach / magnitude) * magnitude;
    const auto y_of = [&](double percent) { return height / 2 * (1 - percent / reach); };
    const auto x_of = [&](Setting setting) {
        return settings.size() == 1
                   ? width / 2
                   : 12 + (width - 24) * (setting - settings.front()) / (settings.back() - settings.front());
    };

    std::string svg = fmt::format("<text y='-12' font-weight='bold'>{}</text>\n", figure_titles[figure]);
    for (const double part : {-1.0, -0.5, 0.0, 0.5, 1.0}) {
        svg += fmt::format(
            "<path d='M0 {0:.1f}h{1}' stroke='{2}'/><text x='-6' y='{0:.1f}' dy='4' text-anchor='end'>{3:+g}%</text>\n",
            y_of(part * reach), width, part == 0 ? "#777" : "#ddd", part * reach);
    }
    for (size_t index = 0; index < settings.size(); index += 1 + settings.size() / 9) {
        svg += fmt::format("<text x='{:.1f}' y='{}' text-anchor='middle'>{:.1f}</text>\n", x_of(settings[index]),
                           height + 18, settings[index] / 10.0);
    }
    for (size_t index = subjects.size(); index-- > 0;) {
        std::string line, marks;
        for (const Setting setting : settings) {
            const auto change = change_from_default(subjects[index], setting, figure);
            if (!change) continue;
            const double x = x_of(setting), y = y_of(change->percent);
            line += fmt::format("{:.1f},{:.1f} ", x, y);
            marks += fmt::format("<path d='M{0:.1f} {1:.1f}V{2:.1f}'/><circle cx='{0:.1f}' cy='{3:.1f}' r='{4}'/>", x,
                                 y_of(change->percent - change->deviation), y_of(change->percent + change->deviation),
                                 y, subjects[index].advice.best == setting ? 5 : 2);
        }
        svg +=
            fmt::format("<g stroke='{0}' fill='{0}'><polyline points='{1}' fill='none' stroke-width='{2}'/>{3}</g>\n",
                        line_colours[index], line, index == 0 ? 2.5 : 1.2, marks);
    }
    return svg + fmt::format("<text x='{}' y='{}' text-anchor='middle'>{}, GHz</text>\n", width / 2, height + 36,
                             swept_control.subject);
}

}  // namespace

std::string sweep_table(const SweepAnalysis& analysis, const SweepTerms& terms) {
    std::vector<TableColumn> columns{{"region", ""},  {"asked", ""},   {"achieved", "GHz"}, {"time", "s"},
                                     {"change", "%"}, {"energy", "J"}, {"change", "%"},     {"energy x time", "J s"},
                                     {"change", "%"}};
    std::string advice;
    for (const Subject& subject : first_subjects(analysis, subjects_in_table)) {
        for (const auto& [setting, row] : subject.rows) {
            auto column = columns.begin();
            (column++)->cells.push_back(setting == subject.rows.begin()->first ? name_of(subject, 40) : "");
            (column++)->cells.push_back((subject.advice.best == setting ? "* " : "") + setting_text(setting));
            (column++)->cells.push_back(row[achieved_hz] ? fmt::format("{:.2f}", row[achieved_hz]->mean / 1e9) : "-");
            for (const SweepFigure figure : {swept_time, swept_energy, swept_energy_delay}) {
                const auto change =
                    setting == default_setting ? std::nullopt : change_from_default(subject, setting, figure);
                (column++)->cells.push_back(spread_text(row[figure]));
                (column++)->cells.push_back(change ? fmt::format("{:+.1f}", change->percent) : "");
            }
        }
        advice += wrapped("  ", fmt::format("{}: {}", name_of(subject, 40), subject.advice.text));
    }
    std::string notes = fmt::format("Mean ± standard deviation; ~ is estimated. Energy is {}.", analysis.boundary);
    if (analysis.hosts_differ)
        notes += " The runs were not all on the same nodes, whose differences are in these figures.";
    if (analysis.subjects.size() > subjects_in_table) notes += " sweep.csv has the smaller regions too.";
    return fmt::format("{}{}\nLeast energy within {:g}% of the default's time (*)\n{}", lay_out(columns),
                       wrapped("", notes), 100 * terms.max_slowdown, advice);
}

std::string sweep_csv(const SweepAnalysis& analysis) {
    std::string csv = fmt::format("region,requested_{}_hz,runs", swept_control.subject);
    for (const char* column : figure_columns) csv += fmt::format(",{0},{0}_deviation", column);
    csv += ",energy_is_estimated,is_best";
    // The prefix keeps them from taking the name of another column.
    for (const std::string& name : analysis.further) {
        for (const char* ending : {"", "_deviation", "_is_estimated"})
            csv += ',' + csv_cell("counter_" + name + ending);
    }
    csv += "\r\n";
    for (const Subject& subject : analysis.subjects) {
        for (const auto& [setting, row] : subject.rows) {
            csv += fmt::format("{},{},{}", path_cell({subject.path.begin(), subject.path.end()}),
                               setting == default_setting ? "" : fmt::format("{}00000000", setting),
                               row[swept_time].value_or(Spread{}).runs);
            for (const std::optional<Spread>& spread : row) csv += spread_cells(spread);
            csv +=
                fmt::format(",{},{}", row[swept_energy].value_or(Spread{}).estimated, subject.advice.best == setting);
            for (size_t index = 0; index < analysis.further.size(); ++index) {
                const std::optional<Spread>& spread = subject.further.at(setting)[index];
                csv += fmt::format("{},{}", spread_cells(spread), spread && spread->estimated);
            }
            csv += "\r\n";
        }
    }
    return csv;
}

std::string sweep_svg(const SweepAnalysis& analysis) {
    const std::span<const Subject> subjects = first_subjects(analysis, std::size(line_colours));
    std::string body = fmt::format(
        "<text x='16' y='22'>Change from the default limits, with one standard deviation. Energy is {}.</text>\n",
        analysis.boundary);
    for (const SweepFigure figure : {swept_time, swept_energy, swept_energy_delay}) {
        body +=
            fmt::format("<g transform='translate({},64)'>\n{}</g>\n", 64 + 320 * figure, svg_panel(subjects, figure));
    }
    for (size_t index = 0; index < subjects.size(); ++index) {
        body += fmt::format("<rect x='64' y='{}' width='18' height='4' fill='{}'/><text x='90' y='{}'>{}: {}</text>\n",
                            343 + 20 * index, line_colours[index], 350 + 20 * index,
                            as_xml(name_of(subjects[index], 60)), subjects[index].advice.text);
    }
    return fmt::format(
        "<svg xmlns='http://www.w3.org/2000/svg' width='980' height='{}' font-family='sans-serif' font-size='12'>\n"
        "<rect width='100%' height='100%' fill='white'/>\n{}</svg>\n",
        350 + 20 * subjects.size(), body);
}

}  // namespace jobmeter
