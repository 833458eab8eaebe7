#include "merge/model/device_remarks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "merge/base/wording.hpp"
#include "merge/model/device_sums.hpp"
#include "merge/model/verdicts.hpp"

namespace jobmeter::merge {
namespace {

// docs/devices.md gives the reason for each.
constexpr struct {
    double seconds = 2;
    double idle = 0.1, throttled = 0.1, waited_for = 0.7, most_of_the_time = 0.5;
} gpu_thresholds;

constexpr Verdict idle_gpu{"idle GPU",
                           "Give the GPU more of the work, or run without it: an idle GPU still draws power."};
constexpr Verdict throttled_gpu{"throttled GPU",
                                "A limit on power or temperature lowered its clock: check its power cap and cooling."};
constexpr Verdict crowded_gpu{
    "crowded GPU", "Give each rank a GPU of its own: choose it by the local rank, or use srun --gpus-per-task."};
constexpr Verdict waiting_for_gpu{"waiting for a GPU",
                                  "The time is the GPU's: look at its kernels with the vendor's profiler."};
constexpr std::string_view verdicts_of_waiting[] = {"in the kernel or waiting", "spinning"};

// A slow sensor makes a short run's figures estimated, but cannot hide a GPU's work for all of it.
std::optional<double> if_known(const Figure& figure) { return solid(figure.as_if_exact()); }

// NVIDIA's utilization is a mean over a second, which marks that of most regions. But a sensor that lags cannot make up
// a busy GPU for a long visit, nor for most of the run.
std::optional<double> utilization_in(const Region& region, const Finding& finding) {
    const Sums& sums = finding.with_nested ? region.inclusive : region.exclusive;
    const Figure busy = metric_named("gpu_utilization").of(sums);
    const double visits = std::max(1.0, region.calls.value() / to_double(std::max<size_t>(region.ranks, 1)));
    const bool is_long = finding.time_share >= gpu_thresholds.most_of_the_time ||
                         sums[Quantity::time].value() >= gpu_thresholds.seconds * visits;
    return is_long ? if_known(busy) : solid(busy);
}

// The GPUs that a finding is about, of which it names the worst.
struct WorstGpu {
    void add(double badness, std::string words) {
        if (count++ == 0 || badness > worst) std::tie(worst, evidence) = std::pair{badness, std::move(words)};
    }

    size_t count = 0;
    double worst = 0;
    std::string evidence;
};

WorstGpu find_crowded_gpus(const Model& model) {
    WorstGpu found;
    for (const auto& [leader, devices] : model.devices.of_leaders) {
        const RunDevice* fullest = nullptr;
        size_t most_ranks = 0, unused = 0;
        for (const auto& [index, its_part] : devices) {
            const RunDevice& device = model.run.devices[index];
            const DevicePart& part = device.parts[its_part];
            if (!device.is_gpu() || part.lack) continue;
            const record::Device& state = part.record.device;
            unused += part.record.members.empty() && !state.shared && state.users != record::Users::unknown;
            // Each die of a card is a GPU to a program, and so is each part of a divided one, which has no utilization.
            const size_t room =
                !counter_of(part, Quantity::gpu_busy) ? SIZE_MAX : std::max<size_t>(state.dies.size(), 1);
            if (state.users == record::Users::seen && part.ranks.size() > std::max(room, most_ranks))
                std::tie(fullest, most_ranks) = std::pair{&device, part.ranks.size()};
        }
        if (!fullest || !unused) continue;
        found.add(to_double(most_ranks), fmt::format("{} ranks used {}, while {} there had none", most_ranks,
                                                     device_name(*fullest), counted(unused, "other GPU")));
    }
    return found;
}

void warn_of(Model& model, const char* kind, const std::vector<const RunDevice*>& devices, std::string_view message) {
    if (devices.empty()) return;
    std::vector<std::string> names, hosts;
    for (const RunDevice* device : devices) {
        names.push_back(device_name(*device));
        if (hosts.empty() || hosts.back() != device->host()) hosts.push_back(device->host());
    }
    model.warnings.push_back({kind, fmt::format("{}: {}", listed(names, 4), message), hosts});
}

// One for each reason, as a device that is lost takes all its counters with it.
void warn_of_device_gaps(Model& model, const std::vector<const RunDevice*>& devices) {
    std::map<std::string, std::pair<std::vector<const RunDevice*>, double>> reasons;
    for (const RunDevice* device : devices) {
        std::map<std::string, double> gaps_ns;
        double due_ns = 0;
        for (const DevicePart& part : device->parts) {
            due_ns += to_double(part.due_ns);
            std::map<std::string, uint64_t> longest_ns;
            for (const auto& [name, counter] : part.record.counters) {
                uint64_t& longest = longest_ns[counter.stall.reason];
                longest = std::max(longest, counter.gap_ns);
            }
            if (part.lack) longest_ns = {{part.lack->reason, part.due_ns}};
            for (const auto& [reason, ns] : longest_ns) gaps_ns[reason] += to_double(ns);
        }
        for (const auto& [reason, gap_ns] : gaps_ns) {
            if (gap_ns == 0) continue;
            auto& [concerned, worst] = reasons[reason];
            concerned.push_back(device);
            worst = std::max(worst, gap_ns / std::max(due_ns, gap_ns));
        }
    }
    for (const auto& [reason, found] : reasons) {
        warn_of(model, "counter_gap", found.first,
                fmt::format("not counted for up to {:.3g}% of the time, as {}", 100 * found.second, reason));
    }
}

}  // namespace

std::string device_name(const RunDevice& device) {
    return fmt::format("{} {} {}", device.host(), device.is_gpu() ? "GPU" : "node meter", device.about.id);
}

bool devices_count(const Model& model) { return std::ranges::count(model.devices.plan.is_counted, true) > 0; }

void add_device_findings(Model& model) {
    if (model.run.devices.empty()) return;
    for (Finding& finding : model.findings) {
        const auto busy = utilization_in(model.regions[finding.region], finding);
        if (!std::ranges::count(verdicts_of_waiting, finding.verdict) || !busy || *busy < gpu_thresholds.waited_for)
            continue;
        finding.verdict = waiting_for_gpu.name;
        finding.advice = waiting_for_gpu.advice;
        finding.evidence =
            fmt::format("the GPUs were busy for {} of it, and {}", whole_percent(*busy), finding.evidence);
    }

    WorstGpu idle, throttled;
    size_t used = 0;
    for (size_t i = 0; i < model.run.devices.size(); ++i) {
        const RunDevice& device = model.run.devices[i];
        const Sums& sums = model.devices.sums[i];
        const double seconds = sums[Quantity::time].value();
        if (!device.is_gpu() || !device.is_used) continue;
        ++used;
        if (seconds < gpu_thresholds.seconds) continue;
        if (const auto busy = if_known(metric_named("gpu_utilization").of(sums)); busy && *busy < gpu_thresholds.idle) {
            const Figure energy = sums[Quantity::gpu_energy];
            idle.add(-*busy, fmt::format("{} was busy for {} of the time{}", device_name(device), whole_percent(*busy),
                                         energy.known() ? ", and took " + with_unit(energy, "J") : ""));
        }
        if (const auto slowed = if_known(sums[Quantity::gpu_throttled]);
            slowed && *slowed > gpu_thresholds.throttled * seconds) {
            const auto limit = device.about.power_limit_w;
            throttled.add(*slowed / seconds,
                          fmt::format("{} was held back for {} of the time{}", device_name(device),
                                      whole_percent(*slowed / seconds),
                                      limit ? fmt::format(", with a power limit of {:.0f} W", *limit) : ""));
        }
    }
    const auto add = [&](const Verdict& verdict, const WorstGpu& found, const std::string& others) {
        if (!found.count) return;
        const auto place = std::ranges::find_if(model.findings, [](const Finding& one) { return one.time_share < 1; });
        model.findings.insert(place, {0, true, verdict.name, 1, found.evidence + (found.count > 1 ? others : ""),
                                      std::string{verdict.advice}});
    };
    const WorstGpu crowded = find_crowded_gpus(model);
    add(crowded_gpu, crowded, fmt::format("; it was so on {} nodes or steps", crowded.count));
    add(idle_gpu, idle, fmt::format("; {} of {} GPUs were nearly idle", idle.count, used));
    add(throttled_gpu, throttled, fmt::format("; {} of {} GPUs were held back", throttled.count, used));
}

void add_device_warnings(Model& model) {
    const Run& run = model.run;
    std::vector<const RunDevice*> wanted, shared, guessed, capped, cut_short, narrow;
    for (size_t i = 0; i < run.devices.size(); ++i) {
        const RunDevice& device = run.devices[i];
        if (device.is_gpu() && !model.devices.plan.is_counted[i]) continue;
        const auto any_part = [&](auto is_so) { return std::ranges::any_of(device.parts, is_so); };
        wanted.push_back(&device);
        if (device.about.shared) shared.push_back(&device);
        if (device.about.users == record::Users::by_variables) guessed.push_back(&device);
        if (any_part([](const DevicePart& part) {
                return std::ranges::count(part.record.notes, "power_cap_changed", &Note::kind) > 0;
            }))
            capped.push_back(&device);
        if (!run.running && any_part([&](const DevicePart& part) {
                return !part.lack && !part.record.finished && run.records[part.leader].finished;
            }))
            cut_short.push_back(&device);
        if (!device.is_gpu() && std::ranges::binary_search(model.devices.plan.hosts_with_narrow_meter, device.host()))
            narrow.push_back(&device);
    }
    warn_of_device_gaps(model, wanted);
    warn_of(model, "gpu_shared", shared, "also used by processes outside the job, whose work is in its figures");
    warn_of(model, "gpu_by_variables", guessed,
            "the driver did not tell which ranks used it, so jobmeter went by variables such as CUDA_VISIBLE_DEVICES");
    warn_of(model, "power_cap_changed", capped, "a power cap changed during the job");
    warn_of(model, "cut_short", cut_short,
            "measuring ended before the job did, so the time after its last save is filled in at its mean rate");
    warn_of(model, "node_meter_narrow", narrow,
            "reads less than the processors and GPUs do, so the total is their sum");
    if (!cut_short.empty()) model.run.complete = false;
}

std::vector<std::string_view> device_caveats(const Model& model) {
    std::vector<std::string_view> notes;
    bool has_used_gpu = false, is_integrated = false;
    for (size_t i = 0; i < model.run.devices.size(); ++i) {
        const RunDevice& device = model.run.devices[i];
        const Counter* counter = model.devices.plan.is_counted[i] ? energy_counter(device) : nullptr;
        has_used_gpu |= counter && device.is_gpu() && device.is_used;
        is_integrated |= counter && counter->description.is_level;
    }
    if (has_used_gpu && model.regions.size() > 1) {
        notes.emplace_back(
            "A region has the GPU energy that was spent while its ranks were in it. A kernel's launch returns at once, "
            "so its energy lands in the region that waits for it.");
    }
    if (is_integrated)
        notes.emplace_back("A device without an energy counter has its energy integrated from readings of its power.");
    return notes;
}

}  // namespace jobmeter::merge
