// The agent maps only the part of a process's tables that is used.
#include <gmock/gmock.h>
#include <sys/resource.h>

#include <fstream>

#include "tests/unit/support/simulated_agent.hpp"

namespace jobmeter {
namespace {

// Not from statm, which under an emulator counts the host's pages.
size_t address_space() {
    std::ifstream status("/proc/self/status");
    for (std::string word; status >> word && word != "VmSize:";) continue;
    size_t kib = 0;
    status >> kib;
    return kib * 1024;
}

class Windows : public testing::Test {
protected:
    // One region, which this thread has called 7 times. Its name and its page lie at these places.
    void mark(marker::Id thread, marker::Id name, marker::Id name_offset, marker::Id page) {
        tables->name_bytes[name_offset] = 'x';
        tables->names[name].offset.set(name_offset);
        tables->names[name].length.set(1);
        tables->paths[marker::first_path].name.set(name);
        tables->path_count.set(1);
        tables->worker_count.set(thread);
        tables->threads[thread].pages[0].set(page + 1);
        tables->pages[page].calls[marker::first_path].set(7);
    }

    SharedTables tables;
    RegionTree tree;
};

TEST_F(Windows, AreAFewPagesForAFewRegions) {
    mark(0, 1, 0, 0);
    const size_t before = address_space();
    std::vector<std::unique_ptr<ProcessTables>> processes(384);
    for (auto& process : processes) {
        process = ProcessTables::map(tables.descriptor());
        EXPECT_EQ(process->totals(0, tree, 0, {}, true).regions[0].calls, 7);
    }
    EXPECT_LT(address_space() - before, processes.size() * 32 * sysconf(_SC_PAGESIZE));
}

TEST_F(Windows, GrowToTheEndOfEachArray) {
    const auto process = ProcessTables::map(tables.descriptor());
    mark(marker::max_threads - 1, marker::max_names, marker::max_name_bytes - 1, marker::max_pages - 1);
    MarkerTotals totals = process->totals(0, tree, 0, {}, true);
    EXPECT_THAT(totals.notes, testing::IsEmpty());
    EXPECT_EQ(totals.regions[0].calls, 7);
    EXPECT_EQ(tree.at(0).name, "x");
}

TEST_F(Windows, ThatCannotGrowGiveANoteAndNoNumber) {
    const auto process = ProcessTables::map(tables.descriptor());
    mark(0, 1, 0, 0);
    tables->pages[0].time[marker::first_path].start(0);
    mark(1, 1, 0, marker::max_pages - 1);

    rlimit usual{};
    getrlimit(RLIMIT_AS, &usual);
    const rlimit tight{address_space() + sizeof tables->pages / 2, usual.rlim_max};
    Movement movement;
    ASSERT_EQ(setrlimit(RLIMIT_AS, &tight), 0);
    process->look(100, tree, movement);
    setrlimit(RLIMIT_AS, &usual);

    EXPECT_THAT(movement.innermost, testing::IsEmpty());
    const MarkerTotals totals = process->totals(100, tree, 0, {}, true);
    EXPECT_TRUE(totals.regions.empty());
    ASSERT_EQ(totals.notes.size(), 1);
    EXPECT_THAT(totals.notes.begin()->first, testing::Pair("tables_unreadable", testing::HasSubstr("ulimit -v")));
}

}  // namespace
}  // namespace jobmeter
