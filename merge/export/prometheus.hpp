// Prometheus's text format, as docs/monitoring.md describes it.
#pragma once

#include "merge/model/model.hpp"

namespace jobmeter::merge {

std::string prometheus_text(const Model& model);

}  // namespace jobmeter::merge
