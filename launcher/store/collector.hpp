// The outer process's half of --no-shared-fs. It stores what the holders of the run's secret send, under names of
// its own making. One thread watches all who have not proved the secret, so that they can hold up nothing. Each who
// has gets a thread, which may wait for the network or the disk.
#pragma once

#include <poll.h>

#include <atomic>
#include <future>
#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "launcher/store/conversation.hpp"
#include "launcher/store/run_folder.hpp"
#include "launcher/store/wire.hpp"

namespace jobmeter {

class Collector {
public:
    static constexpr size_t most_records = 200000, most_bytes = size_t{64} << 30;

    // Listens at this IPv4 address. Throws Error.
    Collector(RunFolder folder, std::string run, const char* address = "0.0.0.0");
    ~Collector();

    const std::string& secret() const { return secret_; }
    int port() const { return port_; }
    // For Settings::collector.
    std::string whereabouts() const;

    // Starts a thread, so only after the last fork.
    void start();

    // Whether the job has removed a last record that was stored.
    bool has_lost_records();

private:
    // A connection that has proved the secret, and the thread that serves it.
    struct Guest {
        Conversation conversation;
        std::future<void> served;
    };
    // One agent's record. Its parcels are numbered as they are announced.
    struct Stored {
        size_t size = 0;
        bool is_settled = false;
        std::atomic<bool> is_on_disk = false;  // as a last record
        std::mutex replacing;
        std::uint64_t newest = 0;
    };

    void watch_until_closed();
    void accept_strangers();
    void admit_strangers(const std::vector<pollfd>& watched);
    void serve(Conversation& guest);
    // Returns the record and the parcel's number, or null.
    std::pair<Stored*, std::uint64_t> make_room(const std::string& stem, const Parcel& parcel);
    bool store(const Parcel& parcel, int connection);

    RunFolder folder_;
    std::string run_, secret_;
    Fd listener_;
    int port_ = 0;
    size_t most_strangers_ = 0, most_guests_ = 0;
    std::thread watcher_;
    std::atomic<bool> is_closing_ = false;
    std::list<Conversation> strangers_;  // the oldest first
    std::list<Guest> guests_;
    std::mutex mutex_;
    std::map<std::string, Stored> stored_;
    size_t bytes_ = 0;
    std::uint64_t parcels_ = 0;
};

}  // namespace jobmeter
