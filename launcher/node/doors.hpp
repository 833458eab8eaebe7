// Where a leader can be reached: see common/protocol/tables.hpp.
#pragma once

#include <poll.h>

#include <set>

#include "common/protocol/channel.hpp"

namespace jobmeter {

class Doors {
public:
    // `elected` listens at `address`.
    Doors(Fd elected, const std::string& address);
    Doors(const Doors&) = delete;
    ~Doors() { close(); }

    // False if the run already has a leader in another network namespace, and after close().
    bool are_open() const { return !listeners_.empty(); }
    void close();

    // For the leader's poll. `readable` has those descriptors that were.
    void watch(std::vector<pollfd>& watched) const;
    std::vector<Channel> accept(const std::set<int>& readable);

private:
    std::vector<Fd> listeners_;
    std::string file_;
};

}  // namespace jobmeter
