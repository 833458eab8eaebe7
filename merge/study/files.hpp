// A study's files, as docs/studies.md describes them.
#pragma once

#include "common/output/staged_file.hpp"
#include "merge/study/study.hpp"

namespace jobmeter::merge::study {

void write_compare_csv(const Study& study, StagedFile& file);
void write_compare_html(const Study& study, StagedFile& file);
void write_sweep_csv(const Study& study, StagedFile& file);
void write_sweep_svg(const Study& study, StagedFile& file);

}  // namespace jobmeter::merge::study
