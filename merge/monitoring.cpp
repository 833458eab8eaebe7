#include "merge/monitoring.hpp"

#include "merge/export/clustercockpit.hpp"
#include "merge/export/prometheus.hpp"
#include "merge/input/record_cache.hpp"
#include "merge/output/reports.hpp"
#include "merge/resources.hpp"

namespace jobmeter::merge {
namespace {

Model model_of_folder(const std::filesystem::path& folder, Workers& workers, const HowToRead& how = {}) {
    return build_model(take_stock(read_folders({folder}, workers, how)), workers);
}

}  // namespace

Watcher::Watcher(std::filesystem::path folder, bool as_json)
    : folder_(std::move(folder)), as_json_(as_json), cache_(std::make_unique<RecordCache>()) {}

Watcher::~Watcher() = default;

Watcher::Look Watcher::look() try {
    Workers workers{own_cpus()};
    const size_t read_before = cache_->records_read();
    const Model model = model_of_folder(folder_, workers, {.cache = cache_.get()});
    const Run& run = model.run;
    const std::pair state{run.running, run.progress.is_silent()};
    const size_t records_read = cache_->records_read() - read_before;
    return {.text = as_json_ ? report_json(model, workers) : summary(model),
            .is_news = std::exchange(state_, state) != state || records_read > 0,
            .is_last = !run.running && !run.may_be_suspended,
            .records_read = records_read};
} catch (const NothingSavedYet& error) {
    return {.nothing_yet = error};
} catch (const std::bad_alloc&) {
    throw out_of_memory();
}

std::string export_for_prometheus(const std::filesystem::path& folder) try {
    Workers workers{own_cpus()};
    return prometheus_text(model_of_folder(folder, workers));
} catch (const std::bad_alloc&) {
    throw out_of_memory();
}

std::vector<std::string> export_for_clustercockpit(const std::filesystem::path& folder,
                                                   const std::filesystem::path& output,
                                                   const std::map<std::string, std::string>& given) try {
    Workers workers{own_cpus()};
    ArchivedJob job = archived_job(model_of_folder(folder, workers), given);
    make_output_folder(output);
    StagedFile data{output / "data.json"}, meta{output / "meta.json"};
    data.write(job.data);
    meta.write(job.meta);
    data.close();
    meta.close();
    data.replace_target();
    meta.replace_target();
    return std::move(job.empty_keys);
} catch (const std::bad_alloc&) {
    throw out_of_memory();
}

}  // namespace jobmeter::merge
