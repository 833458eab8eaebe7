#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include <fstream>

#include "agent/privileged/drop.hpp"
#include "agent/privileged/policy.hpp"
#include "agent/privileged/saved_setting.hpp"
#include "tests/unit/support/temporary_folder.hpp"

namespace jobmeter {
namespace {

const Caller some_user{1001, {100, 500}};

std::string why_not(std::string_view rules, const Caller& caller, std::string_view right) {
    return refusal_by_rules(rules, caller, right).value_or(Obstacle{}).reason;
}

std::string why_not_by_file(const std::string& path, const Caller& caller, std::string_view right) {
    return refusal_by_policy(path, caller, right).value_or(Obstacle{}).reason;
}

TEST(Policy, GrantsOnlyTheRightNamedToThoseNamed) {
    const char* rules =
        "allow uncore-clock gid 500\nallow events uid 1002\nallow uncore-frequency uid 1001 # a sweep\n";
    EXPECT_EQ(why_not(rules, some_user, "uncore-clock"), "");
    EXPECT_EQ(why_not(rules, some_user, "uncore-frequency"), "");
    EXPECT_THAT(why_not(rules, some_user, "events"), testing::HasSubstr("does not allow events for uid 1001"));
    EXPECT_NE(why_not("", some_user, "events"), "");
}

TEST(Policy, ReadsTheSameHoweverItWasSaved) {
    EXPECT_EQ(why_not("\xef\xbb\xbf# site\r\n\r\n\tAllow  EVENTS\tEveryone \r\n", some_user, "events"), "");
}

TEST(Policy, WithALineThatCannotBeReadGrantsNothingAndNamesIt) {
    for (const std::string line :
         {"allow events alice", "deny events uid 1001", "allow event everyone", "allow events uid -1", "shared",
          "allow events shared", "allow events shared everyone"}) {
        EXPECT_THAT(why_not("allow events everyone\n" + line, some_user, "events"), testing::StartsWith("line 2 "));
    }
}

TEST(Policy, GrantsPartOfASocketOnlyByTheCallersOwnSharedLine) {
    const Caller sharing{1001, {500}, "the job has a part"};
    const std::string rules =
        "allow uncore-frequency everyone\nallow uncore-frequency uid 7 shared\n"
        "allow events everyone shared\n";
    const Obstacle refused = refusal_by_rules(rules, sharing, "uncore-frequency").value_or(Obstacle{});
    EXPECT_THAT(refused.reason, testing::StartsWith("the job has a part"));
    EXPECT_THAT(refused.remedy, testing::EndsWith("allow uncore-frequency uid 1001 shared"));
    for (const Caller& caller : {sharing, some_user})
        EXPECT_EQ(why_not("allow uncore-frequency gid 500 Shared\n", caller, "uncore-frequency"), "");
}

using PolicyFile = InTemporaryFolder;

TEST_F(PolicyFile, CountsOnlyIfRootAloneCanChangeIt) {
    const std::string path = folder + "/policy";
    std::ofstream(path) << "allow events everyone\n";
    chmod(path.c_str(), 0644);
    EXPECT_EQ(why_not_by_file(path, some_user, "events").empty(), geteuid() == 0);
    chmod(path.c_str(), 0664);
    EXPECT_THAT(why_not_by_file(path, some_user, "events"), testing::HasSubstr("ignored"));
    chmod(path.c_str(), 0644);
    chmod(folder.c_str(), 0777);
    EXPECT_THAT(why_not_by_file(path, some_user, "events"), testing::HasSubstr("ignored"));
    EXPECT_EQ(why_not_by_file(folder + "/none", {0, {}}, "events"), "");
}

TEST_F(PolicyFile, ThatIsALinkOrCannotBeReadIsNamedAsSuch) {
    std::ofstream(folder + "/site") << "allow events everyone\n";
    ASSERT_EQ(symlink("site", (folder + "/link").c_str()), 0);
    EXPECT_THAT(why_not_by_file(folder + "/link", some_user, "events"), testing::HasSubstr("symbolic link"));
    EXPECT_THAT(why_not_by_file(folder + "/site/policy", some_user, "events"), testing::HasSubstr("cannot be read"));
    EXPECT_THAT(why_not_by_file(folder + "/none/policy", some_user, "events"), testing::HasSubstr("does not allow"));
}

class OneRegister : public InTemporaryFolder {
protected:
    // As one more job sees it. Its end without restore() is a SIGKILL.
    SavedSetting job() {
        return {Fd(open((folder + "/saved").c_str(), O_RDWR | O_CREAT, 0600)), 1,
                [this](SavedSetting::Values& now) { return now.push_back(value), 0; },
                [this](const SavedSetting::Values& next) { return writes += value != next[0], value = next[0], 0; }};
    }

    std::uint64_t value = 7;
    int writes = 0;
};

TEST_F(OneRegister, IsRestoredByTheLastJobThatHoldsIt) {
    SavedSetting first = job(), later = job();
    EXPECT_EQ(first.hold({9}), 0);
    EXPECT_EQ(later.hold({9}), 0);
    first.restore();
    EXPECT_EQ(value, 9);
    later.restore();
    EXPECT_EQ(value, 7);
}

TEST_F(OneRegister, IsNotTakenFromAJobThatHoldsAnotherValue) {
    SavedSetting first = job(), later = job();
    first.hold({9});
    EXPECT_EQ(later.hold({8}), EBUSY);
    later.restore();
    EXPECT_EQ(value, 9);
}

TEST_F(OneRegister, KeepsItsOriginalThroughAnyNumberOfKilledJobs) {
    job().hold({9});
    job().hold({8});
    EXPECT_EQ(job().original(), SavedSetting::Values{7});
    job().restore();
    EXPECT_EQ(value, 7);
}

TEST_F(OneRegister, ThatAnotherToolHasSetIsSharedWithoutAWrite) {
    SavedSetting setting = job();
    EXPECT_EQ(setting.hold({7}), 0);
    setting.restore();
    EXPECT_EQ(writes, 0);
}

TEST(DropDeathTest, LeavesNoCapabilityAndNoWayBack) {
    const auto drop_and_look = [] {
        drop_privilege();
        const bool has_none = cap_compare(cap_get_proc(), cap_init()) == 0;
        _exit(has_none && prctl(PR_GET_DUMPABLE) == 0 && prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1 ? 0 : 1);
    };
    EXPECT_EXIT(drop_and_look(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace jobmeter
