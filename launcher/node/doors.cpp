#include "launcher/node/doors.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include "common/os/kernel.hpp"
#include "common/protocol/tables.hpp"
#include "launcher/process/local_socket.hpp"

namespace jobmeter {
namespace {

// Those of leaders that were killed. A living one's is listening before it gets its name.
void remove_dead_files() {
    for (const std::string& name : Kernel().list(marker::socket_folder)) {
        const std::string path = marker::socket_folder + name;
        struct stat status {};
        const bool is_ours = name.starts_with(marker::socket_prefix) && lstat(path.c_str(), &status) == 0 &&
                             S_ISSOCK(status.st_mode) && status.st_uid == geteuid();
        if (is_ours && !connect_to(path) && errno == ECONNREFUSED) unlink(path.c_str());
    }
}

}  // namespace

Doors::Doors(Fd elected, const std::string& address) {
    remove_dead_files();
    const std::string file = marker::socket_folder + address;
    const std::string unnamed = fmt::format("{}.{}-{}", marker::socket_folder, address, clock_ns());
    if (Fd listener = listen_at(unnamed)) {
        const bool is_named = link(unnamed.c_str(), file.c_str()) == 0;
        unlink(unnamed.c_str());
        if (!is_named && connect_to(file).peer_of_same_user()) return;
        if (is_named) file_ = file;
        if (is_named) listeners_.push_back(std::move(listener));
    }
    listeners_.push_back(std::move(elected));
    for (int number = 0; number < marker::numbered_sockets; ++number) {
        Fd listener = listen_at(marker::socket_prefix + std::to_string(number));
        if (!listener) continue;
        listeners_.push_back(std::move(listener));
        break;
    }
}

void Doors::close() {
    if (!file_.empty()) unlink(std::exchange(file_, "").c_str());
    listeners_.clear();
}

void Doors::watch(std::vector<pollfd>& watched) const {
    for (const Fd& listener : listeners_) watched.push_back({listener.get(), POLLIN, 0});
}

std::vector<Channel> Doors::accept(const std::set<int>& readable) {
    std::vector<Channel> clients;
    for (const Fd& listener : listeners_) {
        if (!readable.contains(listener.get())) continue;
        Fd connection(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
        if (!connection && errno == EMFILE) {
            close();  // those who wait must not wait in vain
            break;
        }
        // Any user can connect to an abstract socket.
        if (Channel client(std::move(connection)); client.peer_of_same_user()) clients.push_back(std::move(client));
    }
    return clients;
}

}  // namespace jobmeter
