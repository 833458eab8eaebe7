// `doctor --capture`, the replay of its files, and the comparison with other tools.
#include "launcher/commands/doctor/capture.hpp"

#include <fcntl.h>
#include <gmock/gmock.h>

#include "agent/capture/survey.hpp"
#include "common/capture/recording_kernel.hpp"
#include "launcher/commands/doctor/peers.hpp"
#include "tests/unit/support/captured_kernel.hpp"
#include "tests/unit/support/fake_kernel.hpp"

namespace jobmeter {
namespace {

// A later release may count more, and word its reasons anew.
void expect_same_socket(const nlohmann::json& capture, const nlohmann::json& socket) {
    CapturedKernel kernel(capture, socket.at("answers"));
    nlohmann::json outcome = survey_socket(kernel);
    for (const auto& counter : socket.at("outcome").at("counted").items()) {
        for (const auto& route : counter.value().items()) {
            const nlohmann::json& amount = outcome["counted"][counter.key()][route.key()];
            ASSERT_TRUE(amount.is_number()) << counter.key() << " by " << route.key();
            EXPECT_NEAR(amount.get<double>(), route.value().get<double>(), 0.01 * route.value().get<double>())
                << counter.key() << " by " << route.key();
        }
    }
    for (const auto& counter : socket.at("outcome").at("missing").items())
        EXPECT_TRUE(outcome["missing"].contains(counter.key()) || outcome["counted"].contains(counter.key()));
}

TEST(CapturedMachine, GivesWhatItsFileSays) {
    const std::vector<std::string> names = Kernel().list(JOBMETER_CAPTURES);
    ASSERT_FALSE(names.empty());
    for (const std::string& name : names) {
        SCOPED_TRACE(name);
        const nlohmann::json capture = read_json(JOBMETER_CAPTURES "/" + name);
        ASSERT_FALSE(capture.at("sockets").empty());
        for (const nlohmann::json& socket : capture.at("sockets")) expect_same_socket(capture, socket);
        CapturedKernel kernel(capture, capture.at("cores").at("answers"));
        EXPECT_EQ(survey_cores(kernel)["units"].dump(), capture.at("cores").at("outcome").at("units").dump());
    }
}

TEST(Capture, HasEveryRouteAndReplaysAWrap) {
    FakeKernel machine("GenuineIntel", 6, 0x55);
    machine.time_per_look = 10 * microsecond;
    machine.add_power_pmu();
    machine.count = [&](const FakeKernel::Event&) {
        return static_cast<std::uint64_t>(100 * 0x1p32 * machine.seconds());
    };
    constexpr std::uint64_t range = 262'143'328'850;
    machine.add_zone("intel-rapl:0", "package-0", range, [&] {
        return (range - 5'000'000 + static_cast<std::uint64_t>(100e6 * machine.seconds())) % range;
    });
    const nlohmann::json capture = nlohmann::json::parse(capture_sockets(machine).dump());
    const nlohmann::json& socket = capture.at("sockets").at(0);
    for (const char* route : {"perf", "powercap"})
        EXPECT_NEAR(socket.at("outcome").at("counted").at("package_energy").value(route, 0.0), 9, 0.5) << route;
    EXPECT_TRUE(socket.at("outcome").at("missing").contains("memory_read"));
    expect_same_socket(capture, socket);
}

TEST(Capture, WritesNothingAndKeepsNoFileThatNamesAnybody) {
    FakeKernel machine("GenuineIntel", 6, 0x55);
    machine.registers[0x620] = [] { return 1; };
    machine.files["/proc/cpuinfo"] += "Serial\t: alice-1";
    const char* paths[] = {"/proc/sys/kernel/hostname", "/proc/self/status", "/etc/jobmeter/policy",
                           "/sys/devices/soc0/serial_number"};
    for (const char* path : paths) machine.files[path] = "alice";
    RecordingKernel recording(machine);
    Kernel& kernel = recording;
    for (const char* path : paths) EXPECT_EQ(kernel.read_text(path), "alice");
    kernel.read_text("/proc/cpuinfo");
    EXPECT_THAT(recording.description().dump(),
                testing::AllOf(testing::HasSubstr("GenuineIntel"), testing::Not(testing::HasSubstr("alice"))));
    EXPECT_EQ(kernel.open("/dev/cpu/0/msr", O_RDWR).error, EROFS);
    const std::uint64_t value = 2;
    EXPECT_LT(kernel.write_at(kernel.open("/dev/cpu/0/msr", O_RDONLY).fd.get(), &value, sizeof value, 0x620), 0);
    EXPECT_EQ(machine.registers[0x620](), 1U);
}

TEST(Capture, LosesNamesOnlyWhereTheyAreNames) {
    nlohmann::json document = nlohmann::json::parse(R"({"uid": 7, "all": [{"host": "n1.lab", "hosts": ["n1.lab"],
        "route": "perf", "message": "n1.lab, n1 and n10", "remedy": "setcap /home/perf/jm/libexec; ask perf"}]})");
    remove_names(document, {"/home/perf/jm", {"n1.lab", "n1"}, {"perf"}});
    EXPECT_EQ(document.dump(), R"({"all":[{"message":"HOST, HOST and n10",)"
                               R"("remedy":"setcap PREFIX/libexec; ask USER","route":"perf"}]})");
}

TEST(OtherTools, AreReadWholeOrNotAtAll) {
    const std::string counted =
        "CPU0;30.00;Joules;power/energy-pkg/;500000000;100.00;;\n"
        "CPU28;20.00;Joules;power/energy-pkg/;250000000;50.00;;\n"
        "CPU0;4.00;Joules;power/energy-ram/;500000000;100.00;;\n";
    EXPECT_NEAR(perf_rate(counted, "energy-pkg").value_or(0), 100, 1e-9);
    EXPECT_FALSE(perf_rate(counted + "CPU28;<not counted>;Joules;power/energy-ram/;0;0.00;;\n", "energy-ram"));
    EXPECT_FALSE(perf_rate("Error:\nAccess to performance monitoring is limited.\n", "energy-pkg"));
    EXPECT_EQ(perf_ipc("300;;instructions:u;9;100.00;1.50;insn per cycle\n200;;cycles:u;9;100.00;;\n"), 1.5);
    EXPECT_FALSE(perf_ipc("<not supported>;;instructions:u;0;100.00;;\n200;;cycles:u;9;100.00;;\n"));
    const std::string socket =
        "Measure for socket 0 on CPU 0\nDomain PKG:\nEnergy consumed: 15 Joules\nPower consumed: 50.5 Watt\n"
        "Domain DRAM:\nEnergy consumed: 3 Joules\nPower consumed: 10 Watt\n";
    EXPECT_EQ(likwid_watts(socket + socket, "PKG"), 101);
    EXPECT_FALSE(likwid_watts(socket, "PP0"));
}

}  // namespace
}  // namespace jobmeter
