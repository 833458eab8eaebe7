// A socket's die, and which CPUs sit at which CHA.
#pragma once

#include <array>

#include "common/hardware/die_layout.hpp"

namespace jobmeter {

// Bytes that arrived travelling up, down, left and right.
using LinkBytes = std::array<double, links_per_cha>;

// While one core reads a large local array, the data come from both memory controllers, and the two paths meet only
// at that core's tile. Empty unless exactly one CHA clearly has two active links.
std::optional<size_t> meeting_point(const std::vector<LinkBytes>& chas);

struct DieMap {
    struct Cha {
        std::optional<Tile> place;
        CpuSet cpus;
        LinkBytes bytes{};  // while the socket's first core read
    };

    int socket = 0;
    std::string capid6, mirrored_columns;  // as in a report; empty if not known
    Missing why_no_layout;
    std::vector<Cha> chas;
    CpuSet unknown_cpus;
    bool has_all_cpus = false;  // whether the cpuset let every core be tried

    bool has_layout() const { return why_no_layout.reason.empty(); }
};

std::string draw_as_text(const std::vector<DieMap>& dies);
std::string draw_as_svg(const std::vector<DieMap>& dies);
std::string draw_as_json(const std::vector<DieMap>& dies);

}  // namespace jobmeter
