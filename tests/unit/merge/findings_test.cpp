#include "common/os/text.hpp"
#include "tests/unit/merge/fixture.hpp"

namespace jobmeter::merge::testing {
namespace {

// Of 100 slots; retiring takes the rest. The region's traffic is 288 GB.
struct SlotShares {
    uint64_t speculation = 0, frontend = 0, backend = 0;
    std::optional<uint64_t> memory;
    double bytes_per_cycle = 2;
    uint64_t flops_per_cycle = 0;
};

class Findings : public MergeTest {
protected:
    static Json kernel_with(const SlotShares& pipeline) {
        Json record = lone_record();
        set_regions(record, {"kernel"});
        const auto cycles = static_cast<uint64_t>(288e9 / pipeline.bytes_per_cycle);
        const uint64_t percent = cycles / 20,
                       retiring = 100 - pipeline.speculation - pipeline.frontend - pipeline.backend;
        std::vector<std::string> events{"slots",         "retiring", "bad_speculation", "frontend_bound",
                                        "backend_bound", "cycles",   "flops_1"};
        std::vector<uint64_t> values{5 * second,
                                     5 * second,
                                     100 * percent,
                                     retiring * percent,
                                     pipeline.speculation * percent,
                                     pipeline.frontend * percent,
                                     pipeline.backend * percent,
                                     cycles,
                                     pipeline.flops_per_cycle * cycles};
        if (pipeline.memory) {
            events.emplace_back("memory_bound");
            values.push_back(*pipeline.memory * percent);
        }
        set_core(record, "intel_slots", 5, {events}, values);
        add_reading(record["ranks"][0]["regions"][0], 1, 5 * second, 0, values);
        return record;
    }

    std::string finding(const std::vector<std::string>& names, const char* key = "verdict") const {
        for (const Json& entry : report.at("findings")) {
            if (entry.at("path") == Json(names)) return entry.at(key);
        }
        return "none";
    }

    std::string verdict_on(const Json& record) {
        merge({record});
        return finding({"kernel"});
    }
};

TEST_F(Findings, BackEndStallsAreToldApartByLevelTwoAndByTraffic) {
    EXPECT_EQ(verdict_on(kernel_with({.backend = 80, .memory = 70})), "memory-bound");
    EXPECT_THAT(finding({"kernel"}, "evidence"),
                HasSubstr("70% of slots wait for loads and stores, at 57.6 GB/s per socket"));
    EXPECT_EQ(verdict_on(kernel_with({.backend = 80})), "memory-bound");
    EXPECT_EQ(verdict_on(kernel_with({.backend = 80, .memory = 70, .bytes_per_cycle = 0.2})), "latency-bound");
    EXPECT_EQ(verdict_on(kernel_with({.backend = 80, .memory = 20})), "core-bound");
    EXPECT_EQ(verdict_on(kernel_with({.backend = 80, .bytes_per_cycle = 0.2})), "back-end-bound");
}

TEST_F(Findings, TheLargestLossBeyondItsThresholdIsNamed) {
    EXPECT_EQ(verdict_on(kernel_with({.speculation = 40, .frontend = 30})), "bad speculation");
    EXPECT_EQ(verdict_on(kernel_with({.speculation = 22, .frontend = 30, .backend = 35})), "front-end-bound");
    EXPECT_EQ(verdict_on(kernel_with({.speculation = 15, .frontend = 20, .backend = 35})), "none");
}

TEST_F(Findings, RetiringWithoutFlopsMayBeSpinningAndGetsNoVerdict) {
    EXPECT_EQ(verdict_on(kernel_with({.backend = 10, .flops_per_cycle = 8})), "core-bound");
    EXPECT_EQ(verdict_on(kernel_with({.backend = 10})), "none");
}

TEST_F(Findings, NothingRestsOnAnEstimatedOrMissingFigure) {
    Json record = kernel_with({.backend = 80, .memory = 70});
    record["counters"]["memory_read"]["unconfirmed"] = true;
    EXPECT_EQ(verdict_on(record), "back-end-bound");
    EXPECT_THAT(finding({"kernel"}, "evidence"), Not(HasSubstr("GB/s")));
    record["ranks"][0]["regions"][0][5] = 5 * second;  // one call was read, of many
    EXPECT_EQ(verdict_on(record), "none");
    merge({lone_record()});
    EXPECT_THAT(report["findings"], IsEmpty());
}

TEST_F(Findings, ThrottlingComesBeforeTopDown) {
    Json record = kernel_with({.backend = 80});
    record["counters"]["power_limited"] = steady_counter(0x1p-10, {5, 0, 5}, {0, 0, 0.5});
    EXPECT_EQ(verdict_on(record), "power-limited");
    EXPECT_THAT(finding({"kernel"}, "evidence"), HasSubstr("50%"));
}

TEST_F(Findings, ImbalanceShowsThroughTheMpiCallThatEvensItOut) {
    Json early = socket_record("n1", 0, {0}, 2), late = socket_record("n2", 0, {1}, 2);
    early["regions"][1]["name"] = late["regions"][1]["name"] = "MPI_Barrier";
    early["ranks"][0]["regions"][1][2] = 4 * second;
    late["ranks"][0]["regions"][1][2] = second;
    merge({early, late});
    EXPECT_EQ(finding({"solve"}), "imbalance");
    EXPECT_EQ(finding({"solve"}, "evidence"), "rank 1 (n2) took 5.00 s, 43% over the mean of 3.50 s");
    EXPECT_EQ(finding({"solve", "MPI_Barrier"}), "waiting in MPI");
    for (const std::string_view line : split(summary, '\n')) {
        EXPECT_FALSE(line.find("solve") != line.npos && line.find("waiting in MPI") != line.npos) << line;
    }
    EXPECT_THAT(summary, ::testing::ContainsRegex("\nsolve [^\n]* imbalance\n"));
    EXPECT_THAT(summary, HasSubstr("looks like useful work"));
    EXPECT_THAT(summary, HasSubstr("not the energy at the wall"));
}

TEST_F(Findings, ARegionAndAJobThatMostlyWaitSaySo) {
    Json record = lone_record();
    record["regions"][1]["name"] = "MPI_Wait";
    record["ranks"][0]["regions"][1][2] = 5 * second;
    merge({record});
    EXPECT_EQ(finding({"solve"}, "evidence"), "83% of it is spent in MPI calls");
    EXPECT_EQ(finding({}, "evidence"), "50% of the ranks' time is spent in MPI calls");
    record["ranks"][0]["regions"][1][2] = second / 10;
    merge({record});
    EXPECT_THAT(report["findings"], IsEmpty());
}

}  // namespace
}  // namespace jobmeter::merge::testing
