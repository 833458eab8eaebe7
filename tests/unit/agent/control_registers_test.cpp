// The frequencies' drivers that write registers, directly and through msr-safe.
#include "agent/meters/routes.hpp"
#include "tests/unit/agent/controlled_socket.hpp"

namespace jobmeter::controlled {
namespace {

TEST_F(HeldControls, TheSameRangeHasItsEndsInAnotherOrderInHwpsRegisterThanInTheUncores) {
    kernel.set_register(0x770, 1);
    kernel.set_register(0x774, 0x8000250a);
    kernel.set_register(0x620, 0x0818);
    const auto cores = start(cores_control, {12, 24}, {2, 3}), uncore = start(uncore_control, {12, 24}, {2, 3});
    EXPECT_EQ(value_of(0x774), 0x8000180cU);
    EXPECT_EQ(value_of(0x774, 1), 0x8000250aU);
    EXPECT_EQ(value_of(0x620), 0x0c18U);
    end(cores);
    EXPECT_EQ(value_of(0x774), 0x8000250aU);
}

TEST_F(HeldControls, WithHwpOnTheOlderRegisterIsNoControl) {
    kernel.set_register(0x770, 1);
    kernel.set_register(0x774, 0x250a);
    kernel.set_register(0x199, 0x1800);
    kernel.allow_list = {{0x770, 0}, {0x199, 0xff00}};
    EXPECT_THAT(why_refused(cores_control, {20, 20}), HasSubstr("lacks register 0x774"));
    kernel.allow_list = std::map<std::uint32_t, std::uint64_t>{{0x199, 0xff00}};
    EXPECT_THAT(why_refused(cores_control, {20, 20}), HasSubstr("lacks register 0x770"));
    EXPECT_THAT(kernel.writes, IsEmpty());

    kernel.allow_list->emplace(0x770, 0);
    kernel.set_register(0x770, 0);
    EXPECT_THAT(why_refused(cores_control, {12, 20}), HasSubstr("no range"));
    const auto job = start(cores_control, {20, 20});
    EXPECT_EQ(value_of(0x199), 0x1400U);
    end(job);
    EXPECT_EQ(value_of(0x199), 0x1800U);
}

TEST_F(HeldControls, ARegisterThatAGovernorOverwritesIsNoControl) {
    add_policies();
    kernel.set_register(0x199, 0x1800);
    kernel.open_errors[ControlledSocket::policy_file(0, "scaling_min_freq")] = EACCES;
    kernel.files["/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"] = "ondemand";
    EXPECT_THAT(why_refused(cores_control, {20, 20}), HasSubstr("governor ondemand would overwrite"));
    EXPECT_THAT(kernel.writes, IsEmpty());
}

TEST_F(HeldControls, BitsThatMsrSafeDropsSilentlyAreFoundAndTheRestIsUndone) {
    kernel.set_register(0x620, 0x0c18);
    kernel.allow_list = std::map<std::uint32_t, std::uint64_t>{{0x620, 0x7f}};
    EXPECT_THAT(why_refused(uncore_control, {18, 18}), HasSubstr("allow list"));
    EXPECT_THAT(refused.remedy, HasSubstr("0x620 0x7f7f"));
    EXPECT_EQ(value_of(0x620), 0x0c18U);
    const auto job = start(uncore_control, {12, 18});
    EXPECT_EQ(refused.reason, "");
    EXPECT_EQ(value_of(0x620), 0x0c12U);
}

TEST_F(HeldControls, MsrSafeIsARouteForReading) {
    kernel.set_register(0x611, 7);
    kernel.allow_list.emplace();
    EXPECT_STREQ(std::get<Source>(open_registers(kernel, socket, 0x611, 32)).meter->route, "msr-safe");
    kernel.open_errors["/dev/cpu/0/msr_safe"] = EACCES;
    EXPECT_THAT(std::get<Obstacle>(open_registers(kernel, socket, 0x611, 32)).remedy, HasSubstr("group"));
}

}  // namespace
}  // namespace jobmeter::controlled
