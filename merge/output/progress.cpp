#include "merge/output/progress.hpp"

#include "merge/base/wording.hpp"
#include "merge/model/job_facts.hpp"
#include "merge/model/recent.hpp"
#include "merge/output/json_writer.hpp"

namespace jobmeter::merge {
namespace {

std::string duration_text(double seconds) {
    if (seconds < 120) return fmt::format("{:.{}f} s", seconds, seconds < 10 ? 1 : 0);
    return seconds < 7200 ? fmt::format("{:.0f} min", seconds / 60) : fmt::format("{:.1f} h", seconds / 3600);
}

}  // namespace

std::string running_phrase(const Run& run) {
    const Progress& progress = run.progress;
    if (!progress.saved_unix_ns) return "RUNNING";
    const std::string age = duration_text(progress.age_s);
    if (progress.is_silent()) return fmt::format("RUNNING or suspended (nothing saved for {})", age);
    return fmt::format("{}RUNNING (saved {} ago)", progress.is_certain ? "" : "probably ", age);
}

std::vector<std::string> recent_phrases(const Model& model) {
    constexpr size_t longest_name = 60;
    const std::optional<Recent> recent = recent_figures(model);
    if (!recent) return {};
    std::vector<std::string> phrases;
    for (const Shown& shown : recent->shown)
        phrases.push_back(fmt::format("{} {}", shown.phrase, spoken(*shown.metric, shown.metric->of(recent->sums))));
    if (model.regions.size() > 1) {
        const std::string path = for_terminal(fmt::to_string(fmt::join(model.path(recent->region), "/")));
        phrases.push_back(recent->region ? "chiefly in " + shortened(path, longest_name) : "chiefly outside regions");
    }
    if (phrases.empty()) return {};
    const std::string where =
        recent->nodes < model.nodes ? fmt::format(", on {} of {} nodes", recent->nodes, model.nodes) : "";
    phrases.back() += fmt::format(" (over {}{})", duration_text(recent->time_s), where);
    return phrases;
}

void write_progress(JsonWriter& json, const Model& model) {
    const Run& run = model.run;
    json.key("running").value(run.running);
    if (run.running && run.progress.saved_unix_ns) json.key("saved").value(utc_text(*run.progress.saved_unix_ns));
    const std::optional<Recent> recent = recent_figures(model);
    if (!recent) return;
    json.key("recent").object([&] {
        json.key("time_s").value(recent->time_s);
        json.key("nodes").value(recent->nodes);
        json.key("path").array(model.path(recent->region));
        std::vector<std::string_view> estimated;
        json.key("metrics").object([&] {
            for (const Shown& shown : recent->shown) {
                const Figure figure = shown.metric->of(recent->sums);
                json.key(shown.metric->name).value(figure);
                if (figure.estimated()) estimated.push_back(shown.metric->name);
            }
        });
        json.key("estimated").array(estimated);
    });
}

}  // namespace jobmeter::merge
