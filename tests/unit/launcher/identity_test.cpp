#include "launcher/identity.hpp"

#include <gmock/gmock.h>

#include "launcher/leader/placement.hpp"
#include "launcher/processes.hpp"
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
    EXPECT_THAT(identity->world.id, testing::MatchesRegex("prterun-n1-9_1-[0-9a-f]{6}"));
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

TEST_F(RankIdentity, UnderHydraTakesTheJobFromItsProxy) {
    const Environment rank{{"MPI_LOCALNRANKS", "2"}, {"PMI_RANK", "1"}, {"PMI_SIZE", "4"}, {"SLURM_STEP_ID", "0"}};
    EXPECT_EQ(of(rank, batch_script)->label(), "hydra-4/1");
    add_process(30, "app", 20);
    add_process(20, "a) S 1 (script", 10);
    kernel.files["/proc/10/cmdline"] = "/usr/bin/hydra_pmi_proxy\0--control-port\0n1:4711\0--pgid\0000\0"s;
    EXPECT_EQ(of(rank, batch_script)->label(), "n1_4711.0/1");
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
    const Site site{0, {0, 1, 4, 5}, {{0, 4}, {1, 5}}};
    EXPECT_EQ(site.quietest({0}), (CpuSet{1, 5}));
    EXPECT_EQ(site.quietest({0, 1}), (CpuSet{4, 5}));
    EXPECT_EQ(site.quietest({0, 1, 4, 5}), site.cpus);
}

}  // namespace
}  // namespace jobmeter
