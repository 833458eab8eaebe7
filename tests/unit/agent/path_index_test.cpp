// Looking up names and paths while another thread adds some.
#include "agent/marker/path_index.hpp"

#include <gtest/gtest.h>

#include <thread>

#include "tests/unit/support/simulated_agent.hpp"

namespace jobmeter {
namespace {

// A search ends at an empty slot. Filling half of all slots often takes that very one, for another entry.
TEST(PathIndex, NeverGivesTheEntryThatAnotherThreadHasJustAdded) {
    const SharedTables tables;
    std::uint64_t found = 0;
    for (marker::Id round = 0; round < 16; ++round) {
        tables->name_count.set(0);
        tables->path_count.set(0);
        const auto index = std::make_unique<marker::PathIndex>();
        index->attach(*tables);
        std::atomic<bool> names_full = false, paths_full = false;
        std::thread adder([&] {
            for (marker::Id number = 0; !names_full; ++number)
                names_full = index->add_name(reinterpret_cast<const char*>(&number), sizeof number) == marker::no_id;
            for (marker::Id name = marker::first_name; !paths_full; ++name)
                paths_full = index->add_path(marker::root_path, name) == marker::no_id;
        });
        const std::string absent = "absent " + std::to_string(round);
        while (!names_full) found += index->find_name(absent.data(), absent.size()) != marker::no_id;
        while (!paths_full) found += index->find_path(marker::first_path, round) != marker::no_id;
        adder.join();
    }
    EXPECT_EQ(found, 0);
}

}  // namespace
}  // namespace jobmeter
