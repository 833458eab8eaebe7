#include "launcher/commands/mesh/die_map.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace jobmeter {
namespace {

// Of the busiest link. One in between is neither a path nor quiet, and then nothing is concluded.
constexpr double active_share = 0.6, quiet_share = 0.35;

struct TileLabel {
    std::string title, detail;
    const char* fill;
};

TileLabel label_at(const DieMap& die, const Tile& tile) {
    for (size_t index = 0; index < std::size(DieLayout::memory_controllers); ++index) {
        if (DieLayout::memory_controllers[index] == tile) return {fmt::format("IMC {}", index), "", "#f6dfb5"};
    }
    for (size_t cha = 0; cha < die.chas.size(); ++cha) {
        if (die.chas[cha].place != tile) continue;
        const CpuSet& cpus = die.chas[cha].cpus;
        const char* without = die.unknown_cpus.empty() && die.has_all_cpus ? "no core" : "CPU ?";
        return {fmt::format("CHA {}", cha), cpus.empty() ? without : fmt::format("CPU {}", fmt::join(cpus, ",")),
                "#cfe3f7"};
    }
    return {"", "disabled", "#e8e8e8"};
}

std::string heading_of(const DieMap& die) {
    std::string text = fmt::format("Socket {}: {} CHAs", die.socket, die.chas.size());
    if (!die.capid6.empty()) text += ", CAPID6 " + die.capid6;
    if (!die.mirrored_columns.empty()) text += fmt::format(", {} columns swap left and right", die.mirrored_columns);
    return text;
}

std::string grid_text(const DieMap& die) {
    std::string rule = "+", text;
    for (int column = 0; column < DieLayout::columns; ++column) rule += std::string(14, '-') + '+';
    for (int row = 0; row < DieLayout::rows; ++row) {
        std::string titles = "|", details = "|";
        for (int column = 0; column < DieLayout::columns; ++column) {
            const TileLabel label = label_at(die, {row, column});
            titles += fmt::format("{:^14}|", label.title);
            details += fmt::format("{:^14}|", label.detail);
        }
        text += fmt::format("{}\n{}\n{}\n", rule, titles, details);
    }
    text += rule + '\n';
    if (die.unknown_cpus.empty()) return text;
    return text + fmt::format(
                      "Place unknown: CPU {}\n  remedy: run it on an idle node, with sub-NUMA clustering off and "
                      "memory at both controllers\n",
                      fmt::join(die.unknown_cpus, ","));
}

std::string counts_text(const DieMap& die) {
    std::string text =
        fmt::format("No map: {}\n  remedy: {}\nInbound MB while one core read memory\n{:>4}{:>10}{:>10}{:>10}{:>10}\n",
                    die.why_no_layout.reason, die.why_no_layout.remedy, "CHA", "up", "down", "left", "right");
    for (size_t cha = 0; cha < die.chas.size(); ++cha) {
        text += fmt::format("{:>4}", cha);
        for (const double bytes : die.chas[cha].bytes) text += fmt::format("{:>10.1f}", bytes / 1e6);
        text += '\n';
    }
    return text;
}

}  // namespace

std::optional<size_t> meeting_point(const std::vector<LinkBytes>& chas) {
    double busiest = 0;
    for (const LinkBytes& links : chas) busiest = std::max(busiest, *std::max_element(links.begin(), links.end()));
    std::optional<size_t> found;
    for (size_t cha = 0; cha < chas.size(); ++cha) {
        const auto above = [&](double share) {
            return std::count_if(chas[cha].begin(), chas[cha].end(),
                                 [&](double bytes) { return bytes > share * busiest; });
        };
        if (above(quiet_share) < 2) continue;
        if (found || above(quiet_share) != 2 || above(active_share) != 2) return std::nullopt;
        found = cha;
    }
    return found;
}

std::string draw_as_text(const std::vector<DieMap>& dies) {
    std::vector<std::string> parts;
    parts.reserve(dies.size());
    for (const DieMap& die : dies)
        parts.push_back(heading_of(die) + '\n' + (die.has_layout() ? grid_text(die) : counts_text(die)));
    return fmt::format("{}", fmt::join(parts, "\n"));
}

std::string draw_as_svg(const std::vector<DieMap>& dies) {
    constexpr int width = 120, height = 56, margin = 16, heading = 32;
    std::string body;
    int top = margin;
    for (const DieMap& die : dies) {
        body += fmt::format("<text x='{}' y='{}' font-weight='bold'>{}</text>\n", margin, top + 16, heading_of(die));
        top += heading;
        if (!die.has_layout()) {
            body += fmt::format("<text x='{}' y='{}'>No map: {}</text>\n", margin, top + 8, die.why_no_layout.reason);
            top += heading;
        }
        for (int row = 0; row < DieLayout::rows && die.has_layout(); ++row, top += height) {
            for (int column = 0; column < DieLayout::columns; ++column) {
                const TileLabel label = label_at(die, {row, column});
                body += fmt::format(
                    "<g transform='translate({},{})' text-anchor='middle'><rect width='{}' height='{}' rx='4' "
                    "fill='{}'/><text x='{mid}' y='21' font-weight='bold'>{title}</text>"
                    "<text x='{mid}' y='39'>{detail}</text></g>\n",
                    margin + column * width, top, width - 6, height - 6, label.fill, fmt::arg("mid", width / 2 - 3),
                    fmt::arg("title", label.title), fmt::arg("detail", label.detail));
            }
        }
        top += margin;
    }
    return fmt::format(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{}' height='{}' font-family='sans-serif' font-size='13'>\n"
        "<rect width='100%' height='100%' fill='white'/>\n{}</svg>\n",
        2 * margin + DieLayout::columns * width, top, body);
}

std::string draw_as_json(const std::vector<DieMap>& dies) {
    using nlohmann::json;
    const auto or_null = [](const std::string& text) { return text.empty() ? json() : json(text); };
    json sockets = json::array();
    for (const DieMap& die : dies) {
        json socket{{"socket", die.socket},
                    {"capid6", or_null(die.capid6)},
                    {"mirrored_columns", or_null(die.mirrored_columns)},
                    {"unknown_cpus", die.unknown_cpus}};
        if (!die.has_layout())
            socket["why_no_layout"] = {{"reason", die.why_no_layout.reason}, {"remedy", die.why_no_layout.remedy}};
        for (size_t index = 0; index < die.chas.size(); ++index) {
            const DieMap::Cha& cha = die.chas[index];
            json entry{{"cha", index},
                       {"row", cha.place ? json(cha.place->row) : json()},
                       {"column", cha.place ? json(cha.place->column) : json()},
                       {"cpus", cha.cpus}};
            if (!die.has_layout())
                entry["inbound_bytes"] = std::vector<std::uint64_t>(cha.bytes.begin(), cha.bytes.end());
            socket["chas"].push_back(std::move(entry));
        }
        sockets.push_back(std::move(socket));
    }
    return json{{"format", "jobmeter-mesh"}, {"version", 1}, {"sockets", sockets}}.dump(2) + '\n';
}

}  // namespace jobmeter
