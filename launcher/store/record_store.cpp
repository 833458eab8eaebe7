#include "launcher/store/record_store.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>

#include "common/os/error.hpp"
#include "common/os/kernel.hpp"
#include "common/record/job_lock.hpp"

namespace jobmeter {
namespace {

bool is_gone(const std::filesystem::path& path) { return access(path.c_str(), F_OK) != 0; }

off_t size_of(const Fd& file) { return lseek(file.get(), 0, SEEK_END); }

class FolderStore : public RecordStore {
public:
    FolderStore(const RunFolder& folder, FolderContents& contents) : records_(folder.records()), contents_(contents) {}

    void create(RecordPair& pair) override {
        std::error_code ignored;
        std::filesystem::create_directories(records_, ignored);  // a script's last step may have removed it
        // The job's lock went with that file, and a watcher must not take the job for killed.
        if (is_gone(records_ / record::job_file_name)) create_file(records_ / record::unlocked_file_name, "");
        for (const int index : {0, 1}) {
            const std::string path = path_of(pair, working_suffixes[index]);
            pair.files[index] = Fd(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
            if (!pair.files[index]) {
                const int error = errno;
                throw Error(fmt::format("cannot create {} ({})", path, error_text(error)),
                            error == EMFILE ? "raise ulimit -Hn" : "choose another folder with -o");
            }
            contents_.working.insert(path);
        }
    }

    void saved(const RecordPair&) override {}

    // An agent that never saved leaves an empty record, by which the merge names it.
    void settle(RecordPair& pair, bool keep) override {
        for (const char* suffix : working_suffixes) {
            contents_.was_cleaned |= contents_.working.erase(path_of(pair, suffix)) && is_gone(path_of(pair, suffix));
        }
        std::string last = record_in(pair.spare);
        const Fd& file = pair.files[pair.newest == 1];
        // On NFS, closing is what sends the data.
        const bool is_on_disk = pair.has_last && size_of(file) == std::ssize(last) && close(dup(file.get())) == 0;
        pair.files = {};
        const std::string newest = path_of(pair, working_suffixes[pair.newest == 1]);
        const std::string settled = path_of(pair, settled_suffix);
        const auto move_newest = [&] { return rename(newest.c_str(), settled.c_str()) == 0; };
        const auto write_last = [&] { return !last.empty() && write_anew(settled, last) == 0; };
        if (keep && !(is_on_disk && move_newest()) && !write_last() && !move_newest()) return;
        if (keep) contents_.settled[settled] = std::move(last);
        for (const char* suffix : working_suffixes) unlink(path_of(pair, suffix).c_str());
    }

private:
    std::string path_of(const RecordPair& pair, const char* suffix) const {
        return records_ / (record_stem(host_name(), pair.device, pair.id) + suffix);
    }

    std::filesystem::path records_;
    FolderContents& contents_;
};

}  // namespace

Fd memory_for_record() { return Fd(memfd_create("jobmeter-record", MFD_CLOEXEC)); }

std::string RecordPair::newest_record() const { return newest == 0 || newest == 1 ? record_in(files[newest]) : ""; }

std::string record_in(const Fd& memory) {
    std::string text(std::max<off_t>(size_of(memory), 0), '\0');
    return pread(memory.get(), text.data(), text.size(), 0) == std::ssize(text) && text.ends_with('\n') ? text : "";
}

std::unique_ptr<RecordStore> store_in_folder(const RunFolder& folder, FolderContents& contents) {
    return std::make_unique<FolderStore>(folder, contents);
}

void FolderContents::restore() {
    for (const std::filesystem::path& path : working) was_cleaned |= is_gone(path);
    for (const auto& [path, text] : settled) {
        if (!is_gone(path)) continue;
        was_cleaned = true;
        if (!text.empty()) write_anew(path, text);
    }
}

}  // namespace jobmeter
