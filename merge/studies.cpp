#include "merge/studies.hpp"

#include <list>

#include "merge/base/wording.hpp"
#include "merge/resources.hpp"
#include "merge/study/files.hpp"
#include "merge/study/gather.hpp"
#include "merge/study/tables.hpp"

namespace jobmeter::merge {
namespace {

struct StudyFile {
    const char* name;
    void (*write)(const study::Study&, StagedFile&);
    bool is_of_a_sweep = false;
};

constexpr StudyFile study_files[] = {{"compare.csv", study::write_compare_csv},
                                     {"compare.html", study::write_compare_html},
                                     {"sweep.csv", study::write_sweep_csv, true},
                                     {"sweep.svg", study::write_sweep_svg, true}};

// All are written before any is replaced, so that a full disk leaves the old ones, which belong together.
void write_study(const study::Study& study, const std::filesystem::path& folder, bool is_a_sweep) try {
    std::list<StagedFile> files;
    for (const StudyFile& kind : study_files) {
        if (kind.is_of_a_sweep && !is_a_sweep) continue;
        StagedFile& file = files.emplace_back(folder / kind.name);
        kind.write(study, file);
        file.close();
    }
    for (StagedFile& file : files) file.replace_target();
} catch (const Error& error) {
    throw Error(error.what(), "the runs are unharmed: mend that, and give the same command again");
}

}  // namespace

std::string compare(const std::vector<std::filesystem::path>& places, const std::filesystem::path& folder,
                    const StudyTerms& terms, bool shows_progress) try {
    Workers workers{own_cpus(), shows_progress ? stderr : nullptr};
    study::StudyBuilder builder(terms);
    const std::vector<std::string> left_out =
        study::gather_runs(places, workers, [&](const study::SavedReport& report) { builder.add(report); });
    study::Study study = std::move(builder).finish();
    study.notes.insert(study.notes.begin(), left_out.begin(), left_out.end());
    make_output_folder(folder);
    write_study(study, folder, false);
    return study_summary(study);
} catch (const std::bad_alloc&) {
    throw out_of_memory();
}

std::string conclude_sweep(const std::vector<LabelledRun>& runs, const std::filesystem::path& folder,
                           const StudyTerms& terms) try {
    study::StudyBuilder builder(terms);
    for (const LabelledRun& run : runs) {
        study::SavedReport report = study::read_saved_report(run.folder);
        report.labels = run.labels;
        builder.add(report);
    }
    const study::Study study = std::move(builder).finish();
    write_study(study, folder, true);
    return study_summary(study);
} catch (const std::bad_alloc&) {
    throw out_of_memory();
}

std::optional<std::string> shape_if_succeeded(const std::filesystem::path& run) {
    const study::SavedReport report = study::read_saved_report(run);
    if (!report.complete || report.exit_status != 0) return std::nullopt;
    return fmt::format("{} on {} of {}", counted(report.ranks, "rank"), counted(report.sockets, "socket"),
                       fmt::join(report.processors, " and "));
}

}  // namespace jobmeter::merge
