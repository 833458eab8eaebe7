#include "merge/input/folders.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <cmath>
#include <map>
#include <set>
#include <variant>

#include "common/os/error.hpp"
#include "common/os/kernel.hpp"
#include "common/os/text.hpp"
#include "common/record/file_names.hpp"
#include "merge/base/wording.hpp"
#include "merge/input/progress.hpp"

namespace jobmeter::merge {
namespace {

namespace fs = std::filesystem;

struct Saved {
    Record record;
    size_t text_hash = 0;  // chooses between equals whatever their files are called
};

struct DamagedFile {
    const RecordFile* file;
    std::string cause;
};

std::string shown(const fs::path& path) { return for_terminal(path.string()); }

class FolderReader {
public:
    FolderReader(const std::vector<fs::path>& folders, bool job_has_ended)
        : first_folder_(folders.front()), job_has_ended_(job_has_ended) {
        for (const fs::path& folder : folders) list(folder);
        std::ranges::sort(files_, {}, &RecordFile::path);
        if (found_.job.exit_status && lock_ != record::LockState::held) lock_ = record::LockState::free;
        if (!job_has_ended && is_starting()) lock_ = std::max(lock_, record::LockState::unknown);
    }

    bool may_be_running() const { return lock_ != record::LockState::free; }
    const std::vector<RecordFile>& files() const { return files_; }

    // A job that may be running needs a cache, which must have been given these files.
    Found read(Workers& workers, const RecordCache* cache) {
        if (files_.empty() && !may_be_running()) {
            throw Error(fmt::format("no rank was measured: {} holds no socket's record", shown(first_folder_)),
                        "put jobmeter after the launcher, as in `mpirun ... jobmeter exec -o DIR -- ./app`, with DIR "
                        "on a file system that all nodes share");
        }
        cache ? take_from(*cache) : read_files(workers);
        report_damage();
        report_other_devices();
        if (newest_.empty() && (!may_be_running() || !found_.warnings.empty())) {
            std::vector<std::string> causes;
            causes.reserve(found_.warnings.size());
            for (const Warning& warning : found_.warnings) causes.push_back(for_terminal(warning.message));
            throw Error(fmt::format("no record in {} can be used: {}", shown(first_folder_), listed(causes, 3)),
                        "restore the records from a copy, or run the job again");
        }
        report_duplicates();
        found_.job.run = run_.value_or("");
        for (auto& [agent, saved] : newest_) found_.records.push_back(std::move(saved.record));
        for (auto& [device, saved] : newest_of_devices_) found_.device_records.push_back(std::move(saved.record));
        if (cache && may_be_running()) judge_progress(found_, lock_, *cache);
        if (found_.progress) found_.progress->earlier = std::move(earlier_);
        if (found_.records.empty()) {
            throw NothingSavedYet(fmt::format("the job of {} has saved no record yet", shown(first_folder_)),
                                  "try again once its ranks have run for a second");
        }
        return std::move(found_);
    }

private:
    // A job makes its files a moment before it takes the lock.
    bool is_starting() const {
        constexpr double first_moments_s = 3;
        const double age_s = in_seconds(clock_ns(CLOCK_REALTIME)) - to_seconds(found_.job.start_unix_ns.value_or(0));
        std::error_code ignored;
        const auto is_empty = [&](const RecordFile& file) {
            return file.name.is_working && fs::is_empty(file.path, ignored);
        };
        return !found_.job.exit_status && std::abs(age_s) < first_moments_s && std::ranges::all_of(files_, is_empty);
    }

    void list(const fs::path& folder) {
        std::error_code error;
        if (!fs::is_directory(folder, error)) {
            throw Error(fmt::format("cannot read the run folder {}: {}", shown(folder),
                                    error ? error.message() : "it is not a folder"),
                        "name the folder that `jobmeter run` or `jobmeter exec` wrote with -o");
        }
        const fs::path records = folder / "records";
        // Before job.json is read: the job writes its exit status there before it gives up the lock.
        if (!job_has_ended_) lock_ = std::max(lock_, record::job_lock_state(records));
        const bool has_job_file = fs::exists(records / record::job_file_name, error);
        const bool knows_its_run = has_job_file && read_job_file(records / record::job_file_name);
        const size_t before = files_.size();
        for (fs::directory_iterator entry{records, error}, end; !error && entry != end; entry.increment(error)) {
            if (auto name = record::parse_record_name(entry->path().filename().native()))
                files_.push_back({entry->path(), std::move(*name), knows_its_run});
        }
        if (error && error != std::errc::no_such_file_or_directory) {
            throw Error(fmt::format("cannot read {}: {}", shown(records), error.message()),
                        "check that it is a folder that you may read");
        }
        if (files_.size() == before && !has_job_file) {
            throw Error(fmt::format("{} holds no records", shown(folder)),
                        "name the folder that `jobmeter run` or `jobmeter exec` wrote with -o; it has records/ in it");
        }
    }

    void read_files(Workers& workers) {
        workers.in_order(
            "reading records", files_.size(), [&](size_t i) { return read_record(files_[i]); },
            [&](size_t i, std::variant<Saved, DamagedFile>& result) {
                if (auto* saved = std::get_if<Saved>(&result)) {
                    keep_newest(files_[i], std::move(*saved));
                } else {
                    damaged_.push_back(std::get<DamagedFile>(result));
                }
            });
    }

    void take_from(const RecordCache& cache) {
        std::set<const RecordCache::Saves*> taken;
        for (const RecordFile& file : files_) {
            if (const std::string& cause = cache.damage_of(file); !cause.empty()) damaged_.push_back({&file, cause});
            const RecordCache::Saves* saves = cache.saves_of(file);
            if (!saves || !taken.insert(saves).second) continue;
            keep_newest(file, {saves->newest});
            if (saves->earlier) earlier_.emplace(file.owner(), *saves->earlier);
        }
    }

    static std::variant<Saved, DamagedFile> read_record(const RecordFile& file) {
        try {
            const std::string text = read_text(file.path);
            return Saved{record::parse_record(text), std::hash<std::string>{}(text)};
        } catch (const Damage& damage) {
            return DamagedFile{&file, damage.what()};
        }
    }

    bool read_job_file(const fs::path& path) {
        try {
            JobFile job = record::parse_job_file(read_text(path));
            require_same_run(job.run, path);
            if (!found_.job.exit_status) found_.job = std::move(job);
            return true;
        } catch (const Damage& damage) {
            found_.warnings.push_back({"damaged_record", fmt::format("records/job.json {}", damage.what())});
            found_.damage = true;
            return false;
        }
    }

    void require_same_run(const std::string& run, const fs::path& path) {
        if (!run_) {
            run_ = run;
            run_known_from_ = path;
        } else if (run != *run_) {
            throw Error(fmt::format("{} and {} belong to different runs", shown(run_known_from_), shown(path)),
                        "keep each run's records in a folder of their own, and merge one run at a time");
        }
    }

    void keep_newest(const RecordFile& file, Saved saved) {
        const Record& record = saved.record;
        if (file.beside_job_file && record.run != *run_) {
            found_.warnings.push_back(
                {"foreign_record",
                 fmt::format("records/{} belongs to another run and is left out", file.path.filename().string()),
                 {record.host}});
            return;
        }
        require_same_run(record.run, file.path);
        if (record.device.has_sensors())
            return keep_newer(newest_of_devices_, {record.host, record.device.kind, record.device.id, record.id},
                              std::move(saved));
        if (record.device.kind != record::socket_kind) {
            other_kinds_.insert(record.device.kind);
            hosts_with_other_kinds_.insert(record.host);
            return;
        }
        const AgentId agent{record.host, record.socket, record.id};
        if (!saves_.emplace(agent, record.sequence).second) duplicated_.add(agent.host, agent.socket);
        keep_newer(newest_, agent, std::move(saved));
    }

    template <class Id>
    static void keep_newer(std::map<Id, Saved>& newest, const Id& id, Saved&& saved) {
        const auto age = [](const Saved& s) { return std::tuple{s.record.sequence, s.record.finished, s.text_hash}; };
        const auto kept = newest.find(id);
        if (kept == newest.end() || age(kept->second) < age(saved)) newest.insert_or_assign(id, std::move(saved));
    }

    void report_damage() {
        std::set<AgentId> unusable;
        std::set<std::pair<std::string, std::string>> messages;
        for (const auto& [file, cause] : damaged_) {
            const auto& [host, socket, leader, is_working, device] = file->name;
            if (socket) {
                const auto kept = newest_.find({host, *socket, leader});
                const bool replaced = kept != newest_.end();
                if (replaced && is_working) continue;  // a kill tears one of the two, which is why there are two
                if (!replaced) unusable.insert({host, *socket, leader});
                if (is_working && may_be_running()) continue;  // it has yet to save
                found_.damage = found_.damage || (replaced && !kept->second.record.finished);
            } else if (record::Device{device.kind}.has_sensors()) {
                const DeviceId id{host, device.kind, device.id, leader};
                const bool replaced = newest_of_devices_.contains(id);
                if (replaced && is_working) continue;
                if (!replaced) found_.unusable_devices.push_back(id);
                if (is_working && may_be_running()) continue;
                found_.damage = found_.damage || !replaced;
            }
            messages.emplace(fmt::format("records/{} {}", file->path.filename().string(), cause), host);
        }
        for (const auto& [message, host] : messages) found_.warnings.push_back({"damaged_record", message, {host}});
        found_.unusable.assign(unusable.begin(), unusable.end());
    }

    void report_other_devices() {
        if (other_kinds_.empty()) return;
        found_.warnings.push_back({"unknown_device",
                                   fmt::format("this jobmeter does not know every kind of device, and leaves out the "
                                               "records of {}; merge with a newer one",
                                               listed(other_kinds_)),
                                   {hosts_with_other_kinds_.begin(), hosts_with_other_kinds_.end()}});
    }

    void report_duplicates() {
        if (!duplicated_) return;
        found_.warnings.push_back({"duplicate_record",
                                   "records that were there twice count once: " + duplicated_.names(),
                                   duplicated_.hosts()});
    }

    fs::path first_folder_;
    bool job_has_ended_;
    record::LockState lock_ = record::LockState::free;
    std::vector<RecordFile> files_;
    std::optional<std::string> run_;
    fs::path run_known_from_;
    std::map<AgentId, Saved> newest_;
    std::map<DeviceId, Saved> newest_of_devices_;
    std::map<DeviceId, Record> earlier_;
    std::set<std::pair<AgentId, Count>> saves_;
    Concerned duplicated_;
    std::set<std::string> other_kinds_, hosts_with_other_kinds_;
    std::vector<DamagedFile> damaged_;
    Found found_;
};

}  // namespace

// The kind is checked on the open file, as whoever owns the folder may put a pipe in its place at any moment.
std::string read_text(const fs::path& path, size_t most_bytes) {
    Kernel kernel;
    std::error_code error;
    if (!fs::is_regular_file(path, error) && !error) throw Damage("is not a regular file");
    const Opened file = kernel.open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (!file.fd) throw Damage("cannot be read: " + error_text(file.error));
    struct stat facts {};
    if (fstat(file.fd.get(), &facts) != 0 || !S_ISREG(facts.st_mode)) throw Damage("is not a regular file");
    if (static_cast<size_t>(facts.st_size) > most_bytes)
        throw Damage(fmt::format("is larger than {} MiB", most_bytes >> 20));
    std::string text(facts.st_size, '\0');
    for (size_t filled = 0; filled < text.size();) {
        const ssize_t size = kernel.read(file.fd.get(), text.data() + filled, text.size() - filled);
        if (size < 0) throw Damage("cannot be read: " + error_text(static_cast<int>(-size)));
        filled += size;
        if (size == 0) text.resize(filled);
    }
    return text;
}

Found read_folders(const std::vector<fs::path>& folders, Workers& workers, const HowToRead& how) {
    constexpr int most_attempts = 5;
    if (folders.empty()) throw Error("no run folder was named", "name one, as in `jobmeter merge out`");
    FolderReader reader{folders, how.job_has_ended};
    if (!how.cache && !reader.may_be_running()) return reader.read(workers, nullptr);

    // The job empties, renames and removes its files while they are listed and read.
    RecordCache own_cache;
    RecordCache& cache = how.cache ? *how.cache : own_cache;
    for (int attempt = 1;; ++attempt) {
        const bool has_all = cache.update(reader.files(), workers);
        if (attempt == most_attempts) break;
        FolderReader again{folders, how.job_has_ended};
        const bool is_same =
            std::ranges::equal(again.files(), reader.files(), {}, &RecordFile::path, &RecordFile::path);
        if (is_same && (has_all || attempt > 1)) break;
        reader = std::move(again);
    }
    return reader.read(workers, &cache);
}

}  // namespace jobmeter::merge
