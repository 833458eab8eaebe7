// Phrases that stay short however large the job is.
#pragma once

#include <fmt/format.h>

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "common/output/terminal.hpp"
#include "common/protocol/controls.hpp"
#include "merge/base/figure.hpp"

namespace jobmeter::merge {

// "1 rank", "2 ranks"
inline std::string counted(Count count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

// "a, b, c and 7 more"
template <class Texts>
std::string listed(const Texts& texts, size_t most = 6) {
    std::string list;
    size_t shown = 0;
    for (const auto& text : texts) {
        if (shown == most) return fmt::format("{} and {} more", list, texts.size() - most);
        if (shown++) list += ", ";
        list += text;
    }
    return list;
}

// "~12.3 kJ" if it is estimated.
inline std::string with_unit(const Figure& figure, std::string_view unit) {
    return (figure.estimated() ? "~" : "") + jobmeter::with_unit(figure.value(), unit);
}

// "1.80 GHz", "1.20 to 1.80 GHz"
inline std::string range_text(const Control& control, double low, double high) {
    const auto& [unit, size] = control.units.front();
    const auto number = [&, size = size](double value) {
        return fmt::format("{:.{}f}", value / size, control.decimals + 1);
    };
    return fmt::format("{}{} {}", number(low) == number(high) ? "" : number(low) + " to ", number(high), unit);
}

// The same, or "at most 150.0 W".
inline std::string request_text(const Control& control, double low, double high) {
    return (control.is_ceiling ? "at most " : "") + range_text(control, low, high);
}

inline std::string socket_name(std::string_view host, unsigned socket) {
    return fmt::format("{} socket {}", host, socket);
}

// Sockets that one warning is about.
struct Concerned {
    void add(const std::string& host, unsigned socket) { sockets.emplace(host, socket); }
    explicit operator bool() const { return !sockets.empty(); }
    std::string names() const {
        std::vector<std::string> all;
        all.reserve(sockets.size());
        for (const auto& [host, socket] : sockets) all.push_back(socket_name(host, socket));
        return listed(all);
    }
    std::vector<std::string> hosts() const {
        std::vector<std::string> all;
        for (const auto& [host, socket] : sockets) {
            if (all.empty() || all.back() != host) all.push_back(host);
        }
        return all;
    }

    std::set<std::pair<std::string, unsigned>> sockets;
};

}  // namespace jobmeter::merge
