#include "agent/capture/survey.hpp"

#include <fmt/format.h>

#include "agent/meters/routes.hpp"
#include "agent/sampling/socket_counters.hpp"
#include "common/capture/recording_kernel.hpp"
#include "common/hardware/arm_chips.hpp"

namespace jobmeter {
namespace {

using nlohmann::json;

constexpr int samples = 3;
constexpr Nanoseconds sample_interval = 30 * millisecond;

// Also what this release never asks for, so that a later one can be tried on a processor that this one does not know.
void read_description(Kernel& kernel) {
    for (const std::string& name : kernel.list(std::string(pmu_directory))) {
        const std::string pmu = fmt::format("{}/{}/", pmu_directory, name);
        for (const char* file : {"type", "cpumask", "cpus", "identifier"}) kernel.read_text(pmu + file);
        for (const char* folder : {"format/", "events/", "caps/"}) {
            for (const std::string& file : kernel.list(pmu + folder)) kernel.read_text(pmu + folder + file);
        }
    }
    for (const int cpu : kernel.read_cpus("/sys/devices/system/cpu/online")) {
        for (const char* file : {"physical_package_id", "die_id", "thread_siblings_list"})
            kernel.read_text(fmt::format("/sys/devices/system/cpu/cpu{}/topology/{}", cpu, file));
    }
    const bool has_labels = acpi_meters_answer(kernel);
    for (const std::string& name : kernel.list("/sys/class/hwmon")) {
        for (const char* file : {"name", "power1_label", "device/name"})
            kernel.read_text(fmt::format("/sys/class/hwmon/{}/{}", name, file));
        if (has_labels) kernel.read_text(fmt::format("/sys/class/hwmon/{}/device/power1_oem_info", name));
    }
    for (const char* file : {"perf_event_paranoid", "nmi_watchdog"})
        kernel.read_text(fmt::format("/proc/sys/kernel/{}", file));
}

// An agent keeps only the best route that counts. Here each is a set of its own, so that all can be compared.
SocketAccess with_each_route_apart(SocketAccess access) {
    SocketAccess apart{.poller = std::move(access.poller)};
    for (CounterSet& set : access.counter_sets) {
        std::vector<Source> sources = std::exchange(set.sources, {});
        for (Source& source : sources) {
            CounterSet& own = apart.counter_sets.emplace_back(
                CounterSet{set.counters, set.plausible_per_s, set.may_rest, set.freezes, set.is_energy, set.is_clock});
            own.remedy_if_still = set.remedy_if_still;
            own.sources.push_back(std::move(source));
        }
        if (sources.empty()) apart.counter_sets.push_back(std::move(set));
    }
    return apart;
}

// Awake, as the uncore's clock stands still while its socket sleeps.
// Power meters are polled in this thread, so that a replay reads in the same order.
void let_count(Kernel& kernel, SocketCounters& counters, Nanoseconds time) {
    for (const Nanoseconds end = kernel.now() + time; kernel.now() < end;) continue;
    if (counters.has_poller()) counters.poll();
}

}  // namespace

json survey_socket(Kernel& kernel) {
    const Socket socket = own_socket(kernel);
    SocketCounters counters(kernel, with_each_route_apart(open_socket(kernel, socket)), [](Action) {
        return Refusal(Obstacle{"a capture writes to no register", ""});
    });
    ReadWatch watch;
    let_count(kernel, counters, 0);
    while (!counters.choose_routes(watch)) let_count(kernel, counters, shortest_interval);
    counters.advance(counters.read(watch, [] {}));
    std::vector<std::uint64_t> counts(counters.counters().size());
    for (int sample = 0; sample < samples; ++sample) {
        let_count(kernel, counters, sample_interval);
        const Steps steps = counters.advance(counters.read(watch, [] {}));
        for (size_t i = 0; i < counts.size(); ++i) counts[i] += steps.counters[i].count;
    }

    json outcome{{"socket", socket.package}, {"counted", json::object()}, {"missing", json::object()}};
    std::vector<Missing> missing = counters.unavailable();
    size_t index = 0;
    for (const CounterInfo& counter : counters.counters()) {
        const double amount = static_cast<double>(counts[index++]) * counter.scale;
        if (counter.is_counting) outcome["counted"][counter.name][counter.route] = amount;
        if (!counter.is_counting) missing.push_back(counter.if_not_counting);
    }
    for (const Missing& one : missing)
        outcome["missing"][one.counter].push_back({{"cause", cause_name(one.cause)}, {"reason", as_utf8(one.reason)}});
    return outcome;
}

json capture_sockets(Kernel& machine) {
    RecordingKernel describer(machine);
    read_description(describer);
    json capture = describer.description();
    for (CpuSet left = machine.affinity(0); !left.empty();) {
        CpuSet own = intersection(socket_of(machine, *left.begin()).cpus, left);
        own.insert(*left.begin());
        for (const int cpu : own) left.erase(cpu);
        if (!machine.bind_this_thread(own)) continue;
        RecordingKernel kernel(machine);
        const json outcome = survey_socket(kernel);
        capture.merge_patch(kernel.description());
        capture["sockets"].push_back({{"outcome", outcome}, {"answers", kernel.answers()}});
    }
    return capture;
}

}  // namespace jobmeter
