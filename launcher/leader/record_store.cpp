#include "launcher/leader/record_store.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include "agent/base/error.hpp"
#include "agent/base/kernel.hpp"

namespace jobmeter {
namespace {

class FolderStore : public RecordStore {
public:
    explicit FolderStore(const RunFolder& folder) : records_(std::filesystem::absolute(folder.records())) {}

    void create(RecordPair& pair) override {
        for (const int index : {0, 1}) {
            const std::string path = path_of(pair, working_suffixes[index]);
            pair.files[index] = Fd(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
            if (!pair.files[index]) {
                throw Error(fmt::format("cannot create {} ({})", path, error_text(errno)),
                            "choose another folder with -o");
            }
        }
    }

    void saved(const RecordPair&) override {}

    // An agent that never saved leaves an empty record, by which the merge names it.
    void settle(RecordPair& pair, bool keep) override {
        pair.files = {};  // on NFS, this is what sends the data
        const std::string newest = path_of(pair, working_suffixes[pair.newest == 1]);
        if (keep && rename(newest.c_str(), path_of(pair, settled_suffix).c_str()) != 0) return;
        for (const char* suffix : working_suffixes) unlink(path_of(pair, suffix).c_str());
    }

private:
    std::string path_of(const RecordPair& pair, const char* suffix) const {
        return records_ / (record_stem(host_name(), pair.socket, pair.id) + suffix);
    }

    std::filesystem::path records_;
};

}  // namespace

std::unique_ptr<RecordStore> store_in_folder(const RunFolder& folder) { return std::make_unique<FolderStore>(folder); }

}  // namespace jobmeter
