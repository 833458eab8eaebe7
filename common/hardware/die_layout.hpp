// Where a socket's CHAs sit on its die.
#pragma once

#include "common/hardware/socket.hpp"
#include "common/record/missing.hpp"

namespace jobmeter {

struct Tile {
    int row, column;

    bool operator==(const Tile&) const = default;
};

struct DieLayout {
    // Of the 28-tile Skylake-SP die, the only one whose layout is published.
    static constexpr int rows = 5, columns = 6;
    static constexpr Tile memory_controllers[] = {{1, 0}, {1, 5}};

    size_t chas = 0;
    std::optional<std::uint64_t> capid6;  // a bit for each enabled tile
    std::vector<Tile> places;             // by CHA; empty where the layout is not known,
    Missing why_not;                      // for this reason
};

// It differs from chip to chip, so each socket's own is read. That takes cap_sys_admin.
DieLayout read_die_layout(Kernel& kernel, const Socket& socket, size_t chas);

}  // namespace jobmeter
