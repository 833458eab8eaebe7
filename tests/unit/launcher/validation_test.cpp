// `doctor --validate` on a made-up machine whose counters follow the load: from the kernel seam, through an agent's
// record and the merge, to the checks.
#include "launcher/commands/doctor/validation.hpp"

#include <gmock/gmock.h>

#include <fstream>

#include "launcher/commands/own_job.hpp"
#include "merge/merge.hpp"
#include "tests/unit/support/simulated_agent.hpp"
#include "tests/unit/support/temporary_folder.hpp"

namespace jobmeter {
namespace {

class KnownLoad : public InTemporaryFolder {
protected:
    // The names of the checks that fail or are not measured, where the counters see this part of the reads.
    std::vector<std::string> shortfalls(double reads_seen, bool sees_wrong_jumps = true) {
        FakeKernel kernel("GenuineIntel", 6, 0x6a);
        kernel.add_power_pmu();
        for (const char* box : {"uncore_imc_0", "uncore_ubox"}) kernel.add_pmu(box);
        double began = 1e9;
        const auto part_done = [&](double from) {
            return std::clamp((kernel.seconds() - began - from) / 0.5, 0.0, 1.0);
        };
        kernel.count = [&](const FakeKernel::Event& event) -> std::uint64_t {
            const double seconds = kernel.seconds(), background = 1e9 * seconds;
            if (event.pmu == "power") return (event.attr.config == 2 ? 90 : 12) * seconds * 0x1p32;
            if (event.attr.config == 0x0f04) return (background + reads_seen * work.read * part_done(0.5)) / 64;
            if (event.attr.config == 0x3004) return (background + work.write * part_done(1)) / 64;
            return 1e10 * seconds / (event.pmu == "uncore_ubox" ? 5 : 1);
        };
        SimulatedAgent agent(
            kernel, {.units = {{"intel_slots",
                                5,
                                {{"slots", "retiring", "bad_speculation", "frontend_bound", "backend_bound", "cycles",
                                  "instructions", "ref_cycles", "flops_2"}}}},
                     .nominal_hz = 2'000'000'000});
        began = kernel.seconds();
        constexpr std::uint64_t half = 500'000'000;
        for (const std::string region : {"rest", "read", "write", "compute", "branch"}) {
            const auto flops = static_cast<std::uint64_t>(region == "compute" ? work.compute / 2 : 0);
            const std::uint64_t wasted = region == "branch" && sees_wrong_jumps ? 4 * half : 0;
            agent.run_in(
                region, 0.5,
                {half, half, 10 * half, 3 * half, wasted, half, 6 * half - wasted, 2 * half, half, 2 * half, flops});
        }
        std::filesystem::create_directory(folder + "/records");
        std::ofstream(folder + "/records/host.socket0.1.json") << agent.record_text();
        merge::write_reports({folder});

        std::vector<std::string> names;
        for (const Check& check : validate(read_json(folder + "/report.json"), work)) {
            if (!check.value || check.fails()) names.push_back(check.name);
        }
        return names;
    }

    const KnownWork work{.read = 6e9, .write = 4e9, .compute = 2e9};
};

TEST_F(KnownLoad, AgreesWhereTheCountersFollowIt) { EXPECT_THAT(shortfalls(1), testing::IsEmpty()); }

TEST_F(KnownLoad, ShowsAMissedSubChannel) {
    EXPECT_THAT(shortfalls(0.5), testing::ElementsAre("bytes read, counted / moved"));
}

TEST_F(KnownLoad, ShowsTopDownThatDoesNotFollowTheLoad) {
    EXPECT_THAT(shortfalls(1, false), testing::ElementsAre("bad speculation, random jumps"));
}

}  // namespace
}  // namespace jobmeter
