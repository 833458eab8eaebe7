#include "launcher/network/sender.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/mman.h>

#include <fstream>
#include <future>
#include <span>
#include <thread>

#include "agent/base/error.hpp"
#include "agent/base/kernel.hpp"
#include "launcher/network/wire.hpp"

namespace jobmeter {
namespace {

constexpr Nanoseconds search_patience = 8 * second, delivery_patience = 8 * second;

Fd begin_connecting(const sockaddr_in& address) {
    Fd connection(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    const int result = connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
    return result == 0 || errno == EINPROGRESS ? std::move(connection) : Fd();
}

// `collector` is "HOST PORT ADDRESS...". Which of its networks this node shares with the outer one is unknown, so
// all are tried at once.
sockaddr_in find_collector(const Settings& settings) {
    std::vector<std::string_view> words = split(settings.collector, ' ');
    words.resize(std::max<size_t>(words.size(), 2));
    const std::string host = percent_decode(words[0]);
    if (host == host_name()) words.insert(words.erase(words.begin() + 2, words.end()), "127.0.0.1");
    std::vector<sockaddr_in> addresses;
    std::vector<Fd> connections;
    std::vector<pollfd> watched;
    for (const std::string_view word : std::span(words).subspan(2)) {
        sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(parse_integer<in_port_t>(words[1]).value_or(0))};
        if (inet_pton(AF_INET, std::string(word).c_str(), &address.sin_addr) != 1) continue;
        Fd connection = begin_connecting(address);
        if (!connection) continue;
        addresses.push_back(address);
        watched.push_back({connections.emplace_back(std::move(connection)).get(), POLLIN, 0});
    }
    const Nanoseconds deadline = clock_ns() + search_patience;
    for (size_t left = watched.size();
         left > 0 && poll(watched.data(), watched.size(), milliseconds_until(deadline)) > 0;) {
        for (size_t index = 0; index < watched.size(); ++index) {
            if (!watched[index].revents) continue;
            if (receive_line(watched[index].fd, clock_ns() + second) == settings.run) return addresses[index];
            watched[index].fd = -1;
            --left;
        }
    }
    throw Error(fmt::format("jobmeter on {} cannot be reached at TCP port {}", host, words[1]),
                "open that network, or copy the folders together and run: jobmeter merge FOLDER...");
}

class NetworkStore : public RecordStore {
public:
    NetworkStore(const Settings& settings, std::string secret)
        : own_folder_(settings.folder),
          run_(settings.run),
          secret_(std::move(secret)),
          address_(find_collector(settings)) {}

    // The outer process learns of the record now, and so knows to wait for it.
    void create(RecordPair& pair) override {
        for (Fd& file : pair.files) file = Fd(memfd_create("jobmeter-record", MFD_CLOEXEC));
        deliver(parcel_for(pair, Parcel::working), "");
    }

    // In the background, as the leader must go on watching its ranks. One that is still under way serves instead.
    void saved(const RecordPair& pair) override {
        std::future<bool>& sending = sending_[pair.socket];
        if (sending.valid() && sending.wait_for(std::chrono::seconds(0)) == std::future_status::timeout) return;
        std::string record = newest_of(pair);
        if (record.empty()) return;
        sending = std::async(std::launch::async | std::launch::deferred,
                             [this, parcel = parcel_for(pair, Parcel::working), text = std::move(record)] {
                                 return deliver(parcel, text);
                             });
    }

    void settle(RecordPair& pair, bool keep) override {
        sending_.erase(pair.socket);  // waits
        const std::string record = keep ? newest_of(pair) : "";
        if (deliver(parcel_for(pair, keep ? Parcel::settled : Parcel::discarded), record) || record.empty()) return;
        // Better on this node's disk, for a merge by hand, than lost.
        std::error_code ignored;
        std::filesystem::create_directories(own_folder_.records(), ignored);
        std::ofstream(own_folder_.records() / (record_stem(host_name(), pair.socket, pair.id) + settled_suffix))
            << record;
    }

private:
    Parcel parcel_for(const RecordPair& pair, Parcel::State state) const {
        return {secret_, host_name(), pair.socket, pair.id, state};
    }

    // Empty if the agent is already writing that file again.
    static std::string newest_of(const RecordPair& pair) {
        if (pair.newest != 0 && pair.newest != 1) return "";
        const int file = pair.files[pair.newest].get();
        std::string text(std::max<off_t>(lseek(file, 0, SEEK_END), 0), '\0');
        return pread(file, text.data(), text.size(), 0) == std::ssize(text) && text.ends_with('\n') ? text : "";
    }

    // Tries again, since all nodes come at once when the job ends.
    bool deliver(Parcel parcel, std::string_view record) const {
        parcel.size = record.size();
        for (const Nanoseconds deadline = clock_ns() + delivery_patience; clock_ns() < deadline;) {
            const Fd connection = begin_connecting(address_);
            const int socket = connection.get();
            char stored = 0;
            if (connection && receive_line(socket, deadline) == run_ &&
                send_all(socket, header_line(parcel).append(record), deadline) &&
                receive_all(socket, &stored, 1, deadline)) {
                return true;
            }
            std::this_thread::sleep_for(std::chrono::milliseconds(200));
        }
        return false;
    }

    RunFolder own_folder_;
    std::string run_, secret_;
    sockaddr_in address_;
    std::map<int, std::future<bool>> sending_;
};

}  // namespace

std::unique_ptr<RecordStore> store_over_network(const Settings& settings) {
    const char* secret = getenv(secret_variable);
    if (!secret) {
        throw Error(fmt::format("the launcher did not pass on {}", secret_variable),
                    "let it export the environment, or that variable");
    }
    return std::make_unique<NetworkStore>(settings, secret);
}

}  // namespace jobmeter
