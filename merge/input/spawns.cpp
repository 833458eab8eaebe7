#include "merge/input/spawns.hpp"

#include <algorithm>
#include <set>

namespace jobmeter::merge {
namespace {

struct SignsOfSpawns {
    bool has_strays = false, has_spawned = false;  // as the nodes' leaders saw
    bool has_calls = false, was_called = false;    // as --mpi shows them
    std::set<std::string_view> able, watched;      // worlds
};

SignsOfSpawns signs_of_spawns(const Run& run) {
    SignsOfSpawns signs;
    for (const Record& record : run.records) {
        for (const Note& note : record.notes) {
            signs.has_strays |= note.kind == "spawned_ranks";
            signs.has_spawned |= note.kind == "launcher_spawned";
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
    const SignsOfSpawns signs = signs_of_spawns(run);
    const bool is_watched_whole = had_its_launcher_watched(run);
    // While the job runs, the spawned ranks and the notes may not have been saved yet.
    const bool was_called = signs.was_called && !run.running;
    const bool is_unseen = !run.running && !is_watched_whole && !std::ranges::includes(signs.watched, signs.able);
    // Where the run is one launch, a second world shows that the spawned ranks had the wrapper.
    const bool lacks_a_world = (run.job.spawned_ranks || signs.has_spawned || was_called) && run.worlds.size() == 1;
    if (signs.has_strays || lacks_a_world || (signs.has_spawned && !is_watched_whole) || (is_unseen && was_called)) {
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
