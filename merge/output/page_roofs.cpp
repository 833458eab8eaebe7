#include <algorithm>

#include "merge/model/usage.hpp"
#include "merge/model/verdicts.hpp"
#include "merge/output/page_data.hpp"

namespace jobmeter::merge {
namespace {

// The most at once. MPI's own threads sleep, so they do not count. Infinite for records of older releases.
double busy_threads(const Run& run) {
    std::vector<double> of_rounds(run.rounds.size());
    for (const RunRank& entry : run.ranks) {
        const size_t cpus = cpus_of(*entry.rank).size();
        if (!cpus) return HUGE_VAL;
        of_rounds[run.round_of[entry.rank->id.world]] +=
            to_double(std::clamp<size_t>(busy_threads_of(*entry.rank), 1, cpus));
    }
    return *std::ranges::max_element(of_rounds);
}

double nominal_hertz(const Run& run) {
    double highest = 0;
    for (const Record& record : run.records) {
        for (const CorePlan& plan : record.core_plans) highest = std::max(highest, plan.nominal_hz.value_or(0));
    }
    return highest;
}

}  // namespace

void write_page_roofs(JsonWriter& json, const Model& model) {
    const Run& run = model.run;
    const Hardware hardware{run};
    const Sums& job = model.job().inclusive;
    const double measured_hz = ratio(job[Quantity::cycles], job[Quantity::unhalted_seconds], too_large).value();
    const double hertz = measured_hz > 0 ? measured_hz : nominal_hertz(run);
    if (!hardware.peaks || hardware.peaks->flops <= 0 || hardware.peaks->socket_gb <= 0 || hertz <= 0 ||
        hardware.cores <= 0)
        return json.value(Figure{});
    const auto sockets = static_cast<size_t>(
        std::ranges::count_if(run.sockets, [](const RunSocket& socket) { return !socket.members.empty(); }));
    const double cores = std::round(hardware.cores * to_double(sockets));
    json.object([&] {
        json.key("sockets").value(sockets);
        json.key("bytesPerSecond").value(1e9 * hardware.peaks->socket_gb * to_double(sockets));
        json.key("cores").value(cores);
        json.key("usedCores").value(std::min(cores, busy_threads(run)));
        json.key("flopsPerCycle").value(hardware.peaks->flops);
        json.key("hertz").value(hertz);
        json.key("isMeasured").value(measured_hz > 0);
    });
}

}  // namespace jobmeter::merge
