#include "merge/input/record_cache.hpp"

#include <sys/stat.h>

namespace jobmeter::merge {
namespace {

Record only_totals(const Record& record) {
    Record totals;
    totals.sequence = record.sequence;
    totals.time_ns = record.time_ns;
    totals.split.seconds = record.split.seconds;
    for (const auto& [name, counter] : record.counters)
        totals.counters[name] = {.count = counter.count, .scale = counter.scale, .gap_ns = counter.gap_ns};
    return totals;
}

}  // namespace

bool RecordCache::update(std::span<const RecordFile> files, Workers& workers) {
    struct Looked {
        File file;
        std::optional<Record> record;
    };
    const auto look = [&](size_t index) -> Looked {
        const RecordFile& file = files[index];
        const auto known = files_.find(file.path.native());
        const bool was_whole = known != files_.end() && known->second.damage.empty();
        if (was_whole && !file.name.is_working) return {known->second};
        // Taken before the text, so a save between the two only makes the file be read once more.
        struct stat facts {};
        stat(file.path.c_str(), &facts);
        const Stamp stamp{facts.st_ino, facts.st_size, facts.st_mtim.tv_sec * second + facts.st_mtim.tv_nsec};
        if (was_whole && known->second.stamp == stamp) return {known->second};
        try {
            return {{stamp}, record::parse_record(read_text(file.path))};
        } catch (const Damage& damage) {
            return {{stamp, damage.what()}};
        }
    };
    const std::optional<Nanoseconds> news_before = last_news_;
    std::map<std::string, File> looked_at;
    workers.in_order("reading records", files.size(), look, [&](size_t index, Looked& looked) {
        looked_at[files[index].path.native()] = std::move(looked.file);
        if (looked.record) keep(files[index], std::move(*looked.record));
    });
    if (files_.empty()) last_news_ = news_before;  // an agent's two files are no news
    files_ = std::move(looked_at);
    return std::ranges::all_of(files, [&](const RecordFile& file) { return saves_of(file) != nullptr; });
}

void RecordCache::keep(const RecordFile& file, Record record) {
    ++records_read_;
    const auto [entry, is_first] = saves_.try_emplace(file.owner());
    auto& [newest, earlier] = entry->second;
    if (is_first || std::pair{newest.sequence, newest.finished} < std::pair{record.sequence, record.finished}) {
        std::swap(newest, record);
        if (is_first) return;
        last_news_ = clock_ns();
    }
    if (record.sequence < newest.sequence && (!earlier || earlier->sequence < record.sequence))
        earlier = only_totals(record);
}

const RecordCache::Saves* RecordCache::saves_of(const RecordFile& file) const {
    const auto found = saves_.find(file.owner());
    return found == saves_.end() ? nullptr : &found->second;
}

}  // namespace jobmeter::merge
