#include "launcher/dialects/identity.hpp"

#include <gmock/gmock.h>
#include <sys/wait.h>

#include "launcher/dialects/inheritance.hpp"
#include "launcher/node/placement.hpp"
#include "launcher/process/processes.hpp"
#include "tests/unit/support/fake_kernel.hpp"

namespace jobmeter {
namespace {

using namespace std::string_literals;

const Environment batch_script{{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "2"}, {"SLURM_JOB_ID", "77"}};

class RankIdentity : public testing::Test {
protected:
    std::optional<Identity> of(Environment environment, const Environment& inherited = {}) {
        environment.insert(inherited.begin(), inherited.end());
        return identify_rank(kernel, 30, environment);
    }

    void add_process(int pid, const std::string& name, int parent) {
        std::string& stat = kernel.files["/proc/" + std::to_string(pid) + "/stat"];
        stat = std::to_string(pid) + " (" + name + ") S " + std::to_string(parent);
        for (int field = 5; field <= 52; ++field) stat += " " + std::to_string(field);
    }

    FakeKernel kernel{"GenuineIntel", 6, 0x55};
};

TEST_F(RankIdentity, OfABatchScriptIsNone) { EXPECT_FALSE(of(batch_script)); }

TEST_F(RankIdentity, ComesFromTheInnermostLauncherAndHoldsNoKey) {
    const auto identity = of({{"OMPI_COMM_WORLD_RANK", "5"},
                              {"OMPI_COMM_WORLD_SIZE", "8"},
                              {"OMPI_COMM_WORLD_LOCAL_SIZE", "4"},
                              {"PMIX_NAMESPACE", "prterun-n1-9@1"},
                              {"OMPI_MCA_orte_precondition_transports", "key"},
                              {"SLURM_STEP_ID", "0"},
                              {"PMI_RANK", "0"}},
                             batch_script);
    EXPECT_EQ(std::tuple(identity->rank, identity->world.size, identity->local_size), std::tuple(5, 8, 4));
    EXPECT_THAT(identity->world.id, testing::MatchesRegex("prterun-n1-9_1-[0-9a-f]{10}"));
}

TEST_F(RankIdentity, UnderSlurmTellsARequeuedJobFromItsFirstRun) {
    const Environment step{
        {"SLURM_STEP_ID", "3"}, {"SLURM_PROCID", "6"}, {"SLURM_STEP_NUM_TASKS", "8"}, {"SLURM_GTIDS", "4,5,6"}};
    Environment requeued = step;
    requeued["SLURM_RESTART_COUNT"] = "1";
    EXPECT_EQ(of(step, batch_script)->label(), "77.3/6");
    EXPECT_EQ(of(step, batch_script)->local_size, 3);
    EXPECT_NE(of(requeued, batch_script)->label(), "77.3/6");
}

TEST_F(RankIdentity, IsTheSameInAllPartsOfAHeterogeneousStep) {
    const Environment step{{"SLURM_STEP_ID", "3"}, {"SLURM_PROCID", "6"}};
    EXPECT_EQ(of({{"SLURM_SRUN_COMM_PORT", "1"}}, step)->label(), of({{"SLURM_SRUN_COMM_PORT", "2"}}, step)->label());
}

TEST_F(RankIdentity, UnderMpichTakesTheJobFromItsProxyThroughAScript) {
    const Environment rank{{"MPI_LOCALNRANKS", "2"}, {"PMI_RANK", "1"}, {"PMI_SIZE", "4"}, {"SLURM_STEP_ID", "0"}};
    EXPECT_THAT(of(rank, batch_script)->label(), testing::MatchesRegex("hydra-4-[0-9a-f]+/1"));
    add_process(30, "app", 20);
    add_process(20, "a) S 1 (script", 10);
    kernel.files["/proc/20/environ"] = "MPI_LOCALNRANKS=2\0PMI_RANK=1\0"s;
    kernel.files["/proc/10/cmdline"] = "/usr/bin/hydra_pmi_proxy\0--control-port\0n1:4711\0--pgid\0000\0"s;
    EXPECT_THAT(of(rank, batch_script)->label(), testing::MatchesRegex("n1_4711.0-[0-9a-f]+/1"));
    EXPECT_TRUE(of(rank, batch_script)->id_may_repeat);
    EXPECT_NE(of(rank, batch_script)->label(), of(rank, {{"SLURM_JOB_ID", "78"}})->label());
    EXPECT_EQ(launch_daemon_of(kernel, 30, rank), 10);
}

TEST_F(RankIdentity, UnderIntelMpiDiffersBetweenLaunchesAndSpawns) {
    const Environment rank{{"MPI_LOCALNRANKS", "2"}, {"PMI_RANK", "1"}, {"PMI_SIZE", "4"}};
    const auto first = of({{"I_MPI_HYDRA_UUID", "a"}, {"HYDRA_BSTRAP_PGID", "0"}}, rank);
    EXPECT_FALSE(first->id_may_repeat);
    EXPECT_NE(first->label(), of({{"I_MPI_HYDRA_UUID", "b"}, {"HYDRA_BSTRAP_PGID", "0"}}, rank)->label());
    EXPECT_NE(first->label(), of({{"I_MPI_HYDRA_UUID", "a"}, {"HYDRA_BSTRAP_PGID", "1"}}, rank)->label());
}

TEST_F(RankIdentity, OnASingleNodeIsMadeUniqueByTheLaunchersProcess) {
    const Environment rank{{"MPI_LOCALNRANKS", "2"}, {"PMI_RANK", "1"}, {"PMI_SIZE", "2"}};
    add_process(10, "hydra_pmi_proxy", 5);
    add_process(11, "hydra_pmi_proxy", 5);
    add_process(30, "app", 10);
    const auto first = of(rank);
    add_process(30, "app", 11);
    EXPECT_FALSE(first->id_may_repeat);
    EXPECT_NE(first->label(), of(rank)->label());
}

TEST_F(RankIdentity, AProcessThatWasCollectedHasEndedWithOrWithoutAPidfd) {
    struct WithoutPidfds : Kernel {
        Fd open_process(pid_t) override { return {}; }
    } old_kernel;
    Kernel new_kernel;
    const pid_t child = fork();
    if (child == 0) _exit(pause());
    const ProcessWatch watches[] = {{old_kernel, child}, {new_kernel, child}};
    for (const ProcessWatch& watch : watches) EXPECT_FALSE(watch.has_ended(true));
    kill(child, SIGKILL);
    siginfo_t info{};
    waitid(P_PID, child, &info, WEXITED | WNOWAIT);
    for (const ProcessWatch& watch : watches) EXPECT_TRUE(watch.has_ended(true));

    // Its parent collects it just as its status is read.
    struct CollectsMeanwhile : WithoutPidfds {
        std::optional<std::string> read_text(const std::string& path, size_t limit) override {
            if (victim) waitpid(victim, nullptr, 0);
            return Kernel::read_text(path, limit);
        }
        pid_t victim = 0;
    } racing;
    const ProcessWatch watch(racing, child);
    racing.victim = child;
    EXPECT_TRUE(watch.has_ended(true));
}

TEST_F(RankIdentity, InheritedSettingsHoldOnlyWhileTheirProcessLives) {
    add_process(getpid(), "self", 1);
    add_process(20, "jobmeter", 10);
    const std::string origin = describe_origin(kernel, 20, {});
    EXPECT_FALSE(is_from_another_job(kernel, origin, {}));
    kernel.files.erase("/proc/20/stat");
    EXPECT_TRUE(is_from_another_job(kernel, origin, {}));
    kernel.files["/proc/sys/kernel/random/boot_id"] = "another node's";
    EXPECT_FALSE(is_from_another_job(kernel, origin, {}));
}

TEST_F(RankIdentity, InheritedSettingsMeanNothingToAnotherBatchJob) {
    const std::string in_job = describe_origin(kernel, 20, {{"SLURM_JOB_ID", "7"}, {"SLURM_JOB_ID_HET_GROUP_1", "8"}});
    EXPECT_FALSE(is_from_another_job(kernel, in_job, {{"SLURM_JOB_ID", "7"}, {"ENVIRONMENT", "BATCH"}}));
    EXPECT_FALSE(is_from_another_job(kernel, in_job, {{"SLURM_JOB_ID", "8"}}));
    EXPECT_FALSE(is_from_another_job(kernel, in_job, {}));
    EXPECT_TRUE(is_from_another_job(kernel, in_job, {{"SLURM_JOB_ID", "9"}}));
    const std::string on_login_node = describe_origin(kernel, 20, {});
    EXPECT_FALSE(is_from_another_job(kernel, on_login_node, {{"SLURM_JOB_ID", "9"}}));  // salloc
    EXPECT_TRUE(is_from_another_job(kernel, on_login_node, {{"SLURM_JOB_ID", "9"}, {"ENVIRONMENT", "BATCH"}}));
    EXPECT_TRUE(is_from_another_job(kernel, on_login_node, {{"PBS_JOBID", "9.a"}, {"PBS_ENVIRONMENT", "PBS_BATCH"}}));
}

TEST_F(RankIdentity, IsKnownUnderPalsAndFlux) {
    const auto pals = of({{"PALS_RANKID", "3"}, {"PALS_LOCAL_SIZE", "2"}, {"PALS_APID", "ab-12"}});
    EXPECT_EQ(std::tuple(pals->label(), pals->world.size, pals->local_size), std::tuple("ab-12/3"s, 0, 2));
    const auto flux = of({{"FLUX_TASK_RANK", "2"}, {"FLUX_JOB_SIZE", "6"}, {"FLUX_JOB_ID", "ƒ2xK"}}, batch_script);
    EXPECT_EQ(std::tuple(flux->world.launcher, flux->rank, flux->world.size), std::tuple("flux"s, 2, 6));
}

TEST_F(RankIdentity, ProcessStatusSurvivesAnyName) {
    add_process(20, "a) Z 1 (b", 10);
    const auto status = status_of(kernel, 20);
    EXPECT_EQ(std::tuple(status->name, status->state, status->parent, status->wait_status),
              std::tuple("a) Z 1 (b"s, 'S', 10, 52));
}

TEST(AgentPlace, IsAFreeCoreElseAFreeThreadElseAnywhere) {
    const SocketCpus place{0, {0, 1, 4, 5}, {{0, 4}, {1, 5}}};
    EXPECT_EQ(place.quietest({0}), (CpuSet{1, 5}));
    EXPECT_EQ(place.quietest({0, 1}), (CpuSet{4, 5}));
    EXPECT_EQ(place.quietest({0, 1, 4, 5}), place.cpus);
}

}  // namespace
}  // namespace jobmeter
