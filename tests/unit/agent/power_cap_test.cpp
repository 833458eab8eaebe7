// The drivers of the power cap: powercap, HSMP and the register.
#include "agent/meters/routes.hpp"
#include "tests/unit/agent/controlled_socket.hpp"

namespace jobmeter::controlled {
namespace {

TEST_F(HeldControls, ACapThatTheSiteLoweredDuringTheJobStays) {
    kernel.add_power_limit(200);
    const auto job = start(cap_control, {150, 150});
    kernel.microwatts = 100000000;
    end(job);
    EXPECT_EQ(kernel.microwatts, 100000000U);
    EXPECT_THAT(SavedFolder(kernel, folder).changes(), IsEmpty());
}

TEST_F(HeldControls, ACapIsInMicrowattsInPowercapsLastingConstraintAndOutlivesNoKill) {
    kernel.add_power_limit(200);
    start(cap_control, {150, 150});
    EXPECT_EQ(kernel.microwatts, 150000000U);
    start(cap_control, {170, 170});
    EXPECT_EQ(kernel.microwatts, 170000000U);
    run_epilog();
    EXPECT_EQ(kernel.microwatts, 200000000U);
}

TEST_F(HeldOnAmd, ACapIsInMilliwattsInHsmp) {
    EXPECT_THAT(driver_for(cap_control, kernel, socket)->lacking().value_or(Obstacle{}).remedy, HasSubstr("amd_hsmp"));
    kernel.binary_files["/dev/hsmp"];
    EXPECT_THAT(why_refused(cap_control, {69, 69}), HasSubstr("below 70 W"));
    const auto job = start(cap_control, {150, 150});
    EXPECT_EQ(kernel.milliwatts, 150000U);
    EXPECT_EQ(power_limits(kernel, socket),
              (std::map<std::string, double>{{"default_power_limit_w", 280}, {"power_limit_w", 150}}));
    end(job);
    EXPECT_EQ(kernel.milliwatts, 280000U);
}

TEST_F(HeldControls, ACapIsNeitherRaisedNorSetSoLowThatTheNodeStops) {
    kernel.add_power_limit(180);
    EXPECT_THAT(why_refused(cap_control, {181, 181}), HasSubstr("limited to 180 W before the job"));
    EXPECT_THAT(why_refused(cap_control, {49, 49}), HasSubstr("below 50 W"));
    EXPECT_THAT(kernel.writes, IsEmpty());
    EXPECT_EQ(why_refused(cap_control, {50, 50}), "");
}

TEST_F(HeldControls, ALockedCapIsBlamedOnTheFirmwareAndLeavesNothingToRestore) {
    kernel.add_power_limit(200);
    kernel.write_error = EACCES;
    for (const char* enabled : {"0", "1"}) {
        kernel.files[kernel.zone + "enabled"] = enabled;
        EXPECT_THAT(why_refused(cap_control, {150, 150}), HasSubstr("firmware has locked"));
        EXPECT_EQ(refused.cause, Cause::unsupported);
        EXPECT_THAT(SavedFolder(kernel, folder).changes(), IsEmpty());
    }
}

TEST_F(HeldControls, ACapInTheRegisterIsInItsUnitAndChangesNoOtherBit) {
    constexpr std::uint64_t original = 0x000388d000158758;
    kernel.set_register(0x606, 0xa0e03);
    kernel.set_register(0x610, original);
    const auto job = start(cap_control, {150, 150});
    EXPECT_EQ(value_of(0x610), 0x000388d0001584b0U);
    end(job);
    EXPECT_EQ(value_of(0x610), original);
    kernel.set_register(0x610, original | 1ULL << 63);
    EXPECT_THAT(why_refused(cap_control, {150, 150}), HasSubstr("firmware has locked"));
}

}  // namespace
}  // namespace jobmeter::controlled
