#include "launcher/store/roster.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <fstream>

#include "common/os/kernel.hpp"

namespace jobmeter {

namespace fs = std::filesystem;

Roster::Roster(RunFolder folder, JobFile job, std::string launch, int world_size)
    : folder_(std::move(folder)),
      job_(std::move(job)),
      launch_(std::move(launch)),
      world_size_(world_size),
      at_work_(path_of("at-work")),
      own_entry_(at_work_ / random_hex(12)),
      hosts_entry_(path_of(hash_hex(host_name()))) {}

// The first launch to come on a host puts its name there, and a later leader of the same launch finds it.
bool Roster::claim_for_host(bool again) const {
    std::error_code error;
    if (!(again && fs::exists(hosts_entry_, error)) && has_all_ranks()) return false;
    fs::create_directories(hosts_entry_.parent_path(), error);
    const std::string name = launch_ + ".";
    const int failure = create_file(hosts_entry_, name);
    if (failure == EEXIST) return read_when_written(hosts_entry_, ".") == name;
    if (failure) throw folder_.unwritable(failure);
    return true;
}

bool Roster::enter(bool again) const {
    if (!folder_.claim(job_) || !claim_for_host(again)) return false;
    // The last node to leave removes the folder, perhaps just now.
    for (int attempt = 0;; ++attempt) {
        mkdir(at_work_.c_str(), 0777);
        const int failure = create_file(own_entry_, "");
        if (!failure) return true;
        if ((failure != ENOENT && failure != ESTALE) || attempt == 10) throw folder_.unwritable(failure);
    }
}

bool Roster::leave(size_t ranks) const {
    std::error_code ignored;
    if (ranks > 0 && fs::create_directories(at_work_.parent_path(), ignored)) folder_.restore(job_);
    if (ranks > 0) std::ofstream(path_of("ended-ranks"), std::ios::app) << std::string(ranks, '.');
    unlink(own_entry_.c_str());
    return rmdir(at_work_.c_str()) == 0 || errno == ENOENT;
}

bool Roster::is_anyone_at_work() const { return access(at_work_.c_str(), F_OK) == 0; }

// Opened anew, as only that makes NFS ask the server.
size_t Roster::ended_ranks() const {
    const Fd tally(open(path_of("ended-ranks").c_str(), O_RDONLY | O_CLOEXEC));
    return std::max<off_t>(lseek(tally.get(), 0, SEEK_END), 0);
}

void Roster::release() const {
    std::error_code ignored;
    fs::remove_all(at_work_.parent_path(), ignored);
    folder_.release();
}

}  // namespace jobmeter
