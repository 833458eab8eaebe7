#include "merge/input/spawns.hpp"

#include <algorithm>
#include <set>

namespace jobmeter::merge {
namespace {

struct SignsOfSpawns {
    std::set<std::pair<std::string_view, std::string_view>> seen;  // by the leaders, with their hosts
    std::set<std::string_view> spawned, able, watched;             // worlds
    bool has_calls = false, was_called = false;                    // as --mpi shows them
    bool has_strays = false;                                       // as older records say it
};

SignsOfSpawns signs_of_spawns(const Run& run) {
    SignsOfSpawns signs;
    for (const Record& record : run.records) {
        for (const Note& note : record.notes) {
            signs.has_strays |= note.kind == "spawned_ranks";
            if (note.kind == "launcher_spawned") signs.seen.emplace(record.host, note.name);
            if (note.kind == "was_spawned") signs.spawned.insert(note.name);
            if (note.kind == "can_spawn") signs.able.insert(note.name);
            if (note.kind == "spawns_watched") signs.watched.insert(note.name);
        }
        for (const RecordRegion& region : record.regions) {
            if (region.library) continue;
            signs.has_calls |= region.name == "MPI_Init" || region.name == "MPI_Init_thread";
            signs.was_called |= region.name.starts_with("MPI_Comm_spawn");
        }
    }
    return signs;
}

// `jobmeter run` does that itself.
bool had_its_launcher_watched(const Run& run) {
    return run.job.is_outer && !run.has_script && std::ranges::all_of(run.worlds, [](const World& world) {
               return world.launcher == "hydra" || world.launcher == "slurm";
           });
}

}  // namespace

void account_for_spawns(Run& run) {
    if (run.running) return;  // spawned ranks may not have been saved yet
    const SignsOfSpawns signs = signs_of_spawns(run);
    const bool is_unseen = !had_its_launcher_watched(run) && !std::ranges::includes(signs.watched, signs.able);
    const bool has_spawned_alone = run.worlds.size() == 1 && (run.job.spawned_ranks || signs.was_called);
    const uint64_t spawns = std::max<uint64_t>({run.job.spawns, signs.seen.size(), is_unseen && signs.was_called});
    if (signs.has_strays || has_spawned_alone || spawns > signs.spawned.size()) {
        run.complete = false;
        run.warnings.push_back({"spawned_ranks",
                                "the job spawned ranks that are not in this report; spawn 'jobmeter exec -- PROGRAM' "
                                "under 'jobmeter run', which under Open MPI is enough by itself"});
    } else if (is_unseen && !signs.has_calls) {
        run.complete = false;
        run.warnings.push_back({"spawns_unseen",
                                "the program can spawn ranks, which would not be in this report, and the launcher was "
                                "out of jobmeter's sight; add --mpi, which shows whether it does"});
    }
}

}  // namespace jobmeter::merge
