// The merge's face to the commands that only read a run's folder, also while its job runs. All throw Error.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/os/error.hpp"

namespace jobmeter::merge {

class RecordCache;

// Looks at one run again and again, and reads only the records that have changed.
class Watcher {
public:
    struct Look {
        std::string text;                  // the summary, or report.json
        bool is_news = false;              // beyond the passing of time
        bool is_last = false;              // the job has ended
        size_t records_read = 0;           // for this look
        std::optional<Error> nothing_yet;  // in place of the text, where the job may yet save its first record
    };

    Watcher(std::filesystem::path folder, bool as_json);
    ~Watcher();

    Look look();

private:
    std::filesystem::path folder_;
    bool as_json_;
    std::unique_ptr<RecordCache> cache_;
    std::optional<std::pair<bool, bool>> state_;  // of the last look: running, and silent
};

std::string export_for_prometheus(const std::filesystem::path& folder);

// Writes meta.json and data.json. `given` has values by the keys of meta.json, which go before what the run tells.
// Returns the keys that are empty, and that ClusterCockpit's importer needs.
std::vector<std::string> export_for_clustercockpit(const std::filesystem::path& folder,
                                                   const std::filesystem::path& output,
                                                   const std::map<std::string, std::string>& given);

}  // namespace jobmeter::merge
