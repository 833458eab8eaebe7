// A job of ClusterCockpit's archive, as docs/monitoring.md describes it.
#pragma once

#include "merge/model/model.hpp"

namespace jobmeter::merge {

struct ArchivedJob {
    std::string meta, data;               // the two files
    std::vector<std::string> empty_keys;  // of meta.json, without which the importer refuses the job
};

// `given` has values by the keys of meta.json, which go before what the run tells. Throws Error.
ArchivedJob archived_job(const Model& model, const std::map<std::string, std::string>& given);

}  // namespace jobmeter::merge
