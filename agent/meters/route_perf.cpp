#include <fmt/format.h>

#include <cerrno>

#include "agent/meters/routes.hpp"
#include "common/os/error.hpp"

namespace jobmeter {
namespace {

// Small enough for every box, so a group runs even where a box's events must take turns.
constexpr size_t events_per_group = 4;

Obstacle explain_refusal(Kernel& kernel, const Pmu& pmu, int error) {
    if (error != EACCES && error != EPERM) {
        return {fmt::format("perf cannot open {} ({})", pmu.name(), error_text(error)),
                "stop any other tool that holds the counters, or try a newer kernel", Cause::unsupported};
    }
    if (error == EPERM) {
        return {"perf_event_open is not permitted", "allow perf_event_open, and grant cap_perfmon, in the container",
                Cause::denied};
    }
    const auto paranoid = kernel.read_integer("/proc/sys/kernel/perf_event_paranoid").value_or(2);
    return {
        fmt::format("kernel.perf_event_paranoid is {} and the agent lacks the privilege", paranoid),
        capability_remedy(kernel, "cap_perfmon") + (paranoid > 2 ? "; and: sysctl kernel.perf_event_paranoid=2" : ""),
        Cause::denied};
}

int read_events(Kernel& kernel, const CounterGroup& group, std::vector<std::uint64_t>& values) {
    return read_group(kernel, group.fd.get(), group.feeds.size(), values);
}

}  // namespace

const Meter perf_meter{.route = "perf", .read = read_events, .is_multiplexed = true};

Refusal open_on_cpu(Kernel& kernel, const Pmu& box, int cpu, const std::vector<PerfEvent>& events, size_t per_group,
                    const CpuSet& read_on, Source& source) {
    for (size_t index = 0; index < events.size(); ++index) {
        perf_event_attr attr{};
        try {
            attr = box.encode(events[index].terms);
        } catch (const Error& error) {
            return Obstacle{error.what(), "try a newer kernel", Cause::unsupported};
        }
        attr.read_format = group_read_format;
        const bool leads = index % per_group == 0;
        Opened opened = kernel.open_event(attr, -1, cpu, leads ? -1 : source.groups.back().fd.get());
        if (!opened.fd) return explain_refusal(kernel, box, opened.error);
        if (leads) {
            source.groups.push_back({.fd = std::move(opened.fd), .feeds = {events[index].feeds}, .read_on = read_on});
        } else {
            source.groups.back().members.push_back(std::move(opened.fd));
            source.groups.back().feeds.push_back(events[index].feeds);
        }
        source.groups.back().weights.push_back(events[index].weight);
    }
    return std::nullopt;
}

Attempt open_boxes(Kernel& kernel, const Socket& socket, const std::vector<Pmu>& boxes,
                   const std::vector<PerfEvent>& events) {
    Source source{.meter = &perf_meter};
    for (const Pmu& box : boxes) {
        const CpuSet mask = kernel.read_cpus(box.path("cpumask"));
        for (const auto& [id, die] : socket.dies) {
            for (const int cpu : intersection(mask, die)) {
                const CpuSet read_on = socket.dies.size() > 1 ? die : CpuSet{};
                if (auto obstacle = open_on_cpu(kernel, box, cpu, events, events_per_group, read_on, source))
                    return *obstacle;
                // Some kernels list a CPU for each chiplet here, and each returns the whole package.
                if (box.name() == "power") break;
            }
        }
    }
    if (source.groups.empty())
        return Obstacle{"perf lists no such PMU for this socket", "try a newer kernel", Cause::unsupported};
    return source;
}

Attempt open_perf_energy(Kernel& kernel, const Socket& socket, const EnergyDomain& domain) {
    const auto pmu = Pmu::find(kernel, "power");
    const auto terms = pmu ? pmu->alias(domain.perf_event) : std::nullopt;
    const double scale = pmu ? pmu->alias_scale(domain.perf_event) : 0;
    if (!terms || scale == 0)
        return Obstacle{fmt::format("perf has no event power/{}", domain.perf_event), "", Cause::unsupported};

    Attempt attempt = open_boxes(kernel, socket, {*pmu}, {{*terms}});
    if (Source* source = std::get_if<Source>(&attempt)) {
        source->scale = scale;
        source->read_at_least = 150 * second;  // the kernel's own poll takes a large step for a negative one
        const EnergyFacts facts = socket.cpu.row ? socket.cpu.row->energy : EnergyFacts{};
        if (facts.perf_overlooks_wraps) source->range = powercap_range(kernel, socket, domain).value_or(0) / scale;
        if (facts.dram == DramUnit::as_package_always && domain.powercap_zone == "dram") {
            source->granule = 1 << (32 - 14);  // 2^-14 J, in perf's 2^-32 J
        }
    }
    return attempt;
}

}  // namespace jobmeter
