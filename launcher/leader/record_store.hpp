// Where the agents' records go. The leader opens the files, so an agent never writes by a name.
#pragma once

#include <array>
#include <memory>

#include "agent/base/fd.hpp"
#include "launcher/run_folder.hpp"

namespace jobmeter {

struct RecordPair {
    int socket = 0;
    std::string id;  // the leader's
    std::array<Fd, 2> files;
    int newest = -1;
};

class RecordStore {
public:
    virtual ~RecordStore() = default;

    // Opens the pair's files. Throws Error.
    virtual void create(RecordPair& pair) = 0;
    virtual void saved(const RecordPair& pair) = 0;
    // The agent writes no more. Without `keep`, no rank ever started and nothing is to be left behind.
    virtual void settle(RecordPair& pair, bool keep) = 0;
};

std::unique_ptr<RecordStore> store_in_folder(const RunFolder& folder);

}  // namespace jobmeter
