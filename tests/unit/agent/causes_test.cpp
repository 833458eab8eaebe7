// A missing counter says by type why it is missing, so that nothing has to read its wording.
#include <gmock/gmock.h>

#include "tests/unit/support/simulated_agent.hpp"

namespace jobmeter {
namespace {

Missing why_not(FakeKernel& kernel, const std::string& counter) {
    for (const Missing& missing : SimulatedAgent(kernel).counters().not_counting()) {
        if (missing.counter == counter) return missing;
    }
    return {};
}

TEST(CauseOfMissingEnergy, FollowsWhatStoodInTheWay) {
    FakeKernel kernel("GenuineIntel", 6, 0x55);
    EXPECT_EQ(why_not(kernel, "package_energy").cause, Cause::unsupported);

    kernel.registers[0x611] = [] { return 0; };
    const Missing without_unit = why_not(kernel, "package_energy");
    EXPECT_EQ(without_unit.cause, Cause::stalled);
    EXPECT_EQ(without_unit.reason, "by msr, its unit cannot be read");

    kernel.add_power_pmu();
    kernel.refusal = [](const auto&) { return EACCES; };
    EXPECT_EQ(why_not(kernel, "package_energy").cause, Cause::denied);

    kernel.refusal = [](const auto&) { return 0; };
    kernel.count = [](const auto&) { return 0; };
    EXPECT_EQ(why_not(kernel, "package_energy").cause, Cause::stalled);
}

TEST(CauseOfAMissingMesh, IsTheKeepersWithItsRemedy) {
    FakeKernel kernel("GenuineIntel", 6, 0x55);
    kernel.registers = {{0x702, [] { return 2; }}};
    SocketAccess access;
    open_mesh(kernel, own_socket(kernel), access);
    Obstacle refusal{"the policy forbids it", "ask for the right", Cause::denied};
    SocketCounters counters(kernel, std::move(access), [&](Action) { return refusal; });
    ReadWatch watch;
    ASSERT_TRUE(counters.choose_routes(watch));
    EXPECT_THAT(counters.not_counting(), testing::ElementsAre(Missing{"mesh_up", "by msr, the policy forbids it",
                                                                      "ask for the right", Cause::denied}));
}

TEST(CauseOfAMissingCounter, IsKnownOnEveryProcessorWithOrWithoutDrivers) {
    for (const Processor& row : processors()) {
        for (const int error : {0, EACCES, EPERM, EINVAL}) {
            FakeKernel kernel(row.vendor == Vendor::amd ? "AuthenticAMD" : "GenuineIntel", row.family,
                              row.models[0].first);
            kernel.refusal = [error](const auto&) { return error; };
            if (error) {
                kernel.add_power_pmu();
                for (const char* box : {"uncore_imc_0", "uncore_cha_0", "amd_df"}) kernel.add_pmu(box);
            }
            SimulatedAgent agent(kernel, {}, {.mesh = true});
            EXPECT_THAT(agent.counters().unavailable(),
                        testing::Each(testing::Field(&Missing::cause, testing::Ne(Cause::unknown))))
                << row.name;
        }
    }
}

}  // namespace
}  // namespace jobmeter
