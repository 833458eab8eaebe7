// The folder of saved settings, and the rule that a frequency needs whole sockets.
#include "agent/privileged/saved_folder.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <atomic>
#include <fstream>
#include <thread>

#include "agent/privileged/saved_setting.hpp"
#include "common/hardware/socket.hpp"
#include "tests/unit/support/fake_kernel.hpp"
#include "tests/unit/support/temporary_folder.hpp"

namespace jobmeter {
namespace {

class SavedFiles : public InTemporaryFolder {
protected:
    void SetUp() override {
        if (geteuid() != 0) GTEST_SKIP() << "settings are saved only in a folder of root's";
        kernel.files["/proc/sys/kernel/random/boot_id"] = "now";
    }

    FakeKernel kernel{"GenuineIntel", 6, 0x55};
};

TEST_F(SavedFiles, GoOnceEmptyOrOfAnEarlierBootUnlessTheyAreOpen) {
    for (const char* name : {"before.socket0.ratios", "now.socket0.ratios", "notes"})
        std::ofstream(folder + "/" + name) << "12345678";
    const SavedFolder saved(kernel, folder);
    saved.open_file("socket1.ratios", true);
    const Fd still_open = saved.open_file("socket0.clock", true);
    saved.tidy();
    EXPECT_THAT(Kernel().list(folder), testing::ElementsAre("notes", "now.socket0.clock", "now.socket0.ratios"));
    kernel.files.clear();
    SavedFolder(kernel, folder).tidy();
    EXPECT_EQ(Kernel().list(folder).size(), 3) << "without the boot's id, no file is known to be old";
}

TEST_F(SavedFiles, AreNeverRemovedUnderAJobThatOpensThem) {
    const SavedFolder saved(kernel, folder);
    std::atomic<bool> is_over = false;
    std::thread tidier([&] {
        while (!is_over) saved.tidy();
    });
    int lost = 0;
    for (int job = 0; job < 3000; ++job) {
        const Fd file = saved.open_file("socket0.ratios", true);
        lost += !file || access((folder + "/now.socket0.ratios").c_str(), F_OK) != 0;
    }
    is_over = true;
    tidier.join();
    EXPECT_EQ(lost, 0);
}

TEST_F(SavedFiles, TellARunningJobsChangeFromAKilledOnes) {
    const SavedFolder saved(kernel, folder);
    std::optional<SavedSetting> job(
        std::in_place, saved.open_file("socket0.ratios", true), 1,
        [](SavedSetting::Values& now) { return now.push_back(7), 0; }, [](const SavedSetting::Values&) { return 0; });
    EXPECT_TRUE(saved.changes().empty());
    job->hold({9});
    EXPECT_TRUE(saved.changes().at(0).is_held);
    job.reset();
    EXPECT_FALSE(saved.changes().at(0).is_held);
}

TEST(WholeSockets, AreJudgedByTheCpusetAndNotByTheBinding) {
    FakeKernel kernel("GenuineIntel", 6, 0x55, 8);
    for (int cpu = 0; cpu < 8; ++cpu) {
        const std::string topology = fmt::format("/sys/devices/system/cpu/cpu{}/topology/", cpu);
        kernel.files[topology + "physical_package_id"] = cpu < 4 ? "0" : "1";
        kernel.files[topology + "core_siblings_list"] = cpu < 4 ? "0-3" : "4-7";
    }
    for (unsigned others = 0; others < 128; ++others) {
        const unsigned mask = others << 1 | 1;
        kernel.allowed.clear();
        for (int cpu = 0; cpu < 8; ++cpu) {
            if (mask >> cpu & 1) kernel.allowed.insert(cpu);
        }
        EXPECT_EQ(partial_socket(kernel).empty(), mask == 0x0f || mask == 0xff) << mask;
        EXPECT_EQ(kernel.bound, CpuSet{0});
    }
    kernel.allowed = {0, 1, 2, 3, 5};
    EXPECT_EQ(partial_socket(kernel), "the job has only 1 of the 4 CPUs of socket 1");
    kernel.files.clear();
    EXPECT_NE(partial_socket(kernel), "");
}

}  // namespace
}  // namespace jobmeter
