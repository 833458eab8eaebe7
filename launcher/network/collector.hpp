// The outer process's half of --no-shared-fs. It stores what the holders of the run's secret send, under names of
// its own making.
#pragma once

#include <mutex>
#include <thread>

#include "agent/base/fd.hpp"
#include "launcher/network/wire.hpp"
#include "launcher/run_folder.hpp"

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

    // Starts its threads, so only after the last fork.
    void start();

private:
    void accept_until_closed();
    bool take(int connection);
    bool make_room(const std::string& stem, const Parcel& parcel);

    RunFolder folder_;
    std::string run_, secret_;
    Fd listener_;
    int port_ = 0;
    std::vector<std::thread> threads_;
    std::mutex mutex_;
    struct Stored {
        size_t size = 0;
        bool is_settled = false;
    };
    std::map<std::string, Stored> stored_;
    size_t bytes_ = 0;
};

}  // namespace jobmeter
