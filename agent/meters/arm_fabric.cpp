#include <fmt/format.h>

#include <algorithm>

#include "agent/meters/arm_routes.hpp"

namespace jobmeter {
namespace {

struct FabricBox {
    Pmu pmu;
    int cpu;  // on which the kernel counts for it, which need not be near it
    std::uint64_t number;
};

std::vector<FabricBox> boxes_of(Kernel& kernel, const Fabric& fabric) {
    std::vector<FabricBox> boxes;
    for (const auto& [number, name] : numbered_pmus(kernel, fabric.pmu)) {
        const auto pmu = Pmu::find(kernel, name);
        if (!pmu || (!fabric.alias.empty() && !pmu->alias(std::string(fabric.alias)))) continue;
        const CpuSet mask = kernel.read_cpus(pmu->path("cpumask"));
        boxes.push_back({*pmu, mask.empty() ? 0 : *mask.begin(), number});
    }
    return boxes;
}

// A mesh's CPU tells its socket only where the firmware gives its NUMA node, and is otherwise CPU 0.
std::vector<size_t> sockets_of_boxes(const std::vector<FabricBox>& boxes, const Fabric& fabric,
                                     const std::vector<CpuSet>& sockets) {
    std::vector<size_t> places;
    places.reserve(boxes.size());
    for (const FabricBox& box : boxes) {
        const auto near = std::ranges::find_if(sockets, [&](const CpuSet& cpus) { return cpus.contains(box.cpu); });
        places.push_back(fabric.socket_bit ? box.number >> fabric.socket_bit : near - sockets.begin());
    }
    return places;
}

// Opens this socket's boxes, or with `only` just the one of that name.
Attempt open_fabric(Kernel& kernel, const Socket& socket, const Fabric& fabric, const std::vector<FabricBox>& boxes,
                    const std::vector<PerfEvent>& events, std::string_view only = "") {
    const SocketOrder order(kernel, socket);
    for (const FabricBox& box : boxes) {
        if (std::ranges::any_of(order.all, [&](const CpuSet& cpus) { return cpus.contains(box.cpu); })) continue;
        return Obstacle{fmt::format("the PMU {} counts on CPU {}, which sysfs does not show", box.pmu.name(), box.cpu),
                        "run outside the container, or let it see all of /sys/devices/system/cpu", Cause::unsupported};
    }
    const size_t sockets = order.all.size();
    std::vector<size_t> places =
        sockets == 1 ? std::vector<size_t>(boxes.size()) : sockets_of_boxes(boxes, fabric, order.all);
    const bool is_told = std::set(places.begin(), places.end()).size() == sockets && std::ranges::max(places) < sockets;
    if (!is_told && (fabric.socket_bit || boxes.size() % sockets != 0)) {
        return Obstacle{fmt::format("nothing tells to which socket each PMU {}N belongs", fabric.pmu),
                        "ask an administrator to update the firmware or the kernel", Cause::unsupported};
    }
    // The kernel numbers them in the firmware's order, which is that of the sockets wherever it is known.
    for (size_t box = 0; box < boxes.size() && !is_told; ++box) places[box] = box * sockets / boxes.size();

    Source source{.meter = &perf_meter, .unconfirmed = fabric.unconfirmed || !is_told};
    for (size_t box = 0; box < boxes.size(); ++box) {
        if (places[box] != order.own || (!only.empty() && boxes[box].pmu.name() != only)) continue;
        const size_t per_group = fabric.refuses_groups ? 1 : events.size();
        if (auto obstacle = open_on_cpu(kernel, boxes[box].pmu, boxes[box].cpu, events, per_group, {}, source))
            return *obstacle;
    }
    if (source.groups.empty()) return of_another_socket(only);
    return source;
}

Obstacle no_fabric(const Socket& socket) {
    const ArmChip* chip = socket.chip;
    if (chip && chip->fabric_modules.empty())
        return {std::string(chip->why_unmeasured), "none on this processor", Cause::unsupported};
    return {"the kernel has no PMU of this processor's fabric or memory that jobmeter knows",
            fmt::format("run on bare metal, and ask an administrator to load {} into the kernel",
                        chip ? chip->fabric_modules : "arm-cmn, nvidia_cspmu or arm_dmc620_pmu"),
            Cause::unsupported};
}

// Only one is opened, as the others count the same and would only take counters.
Source* add_best(Kernel& kernel, const Socket& socket, std::vector<PerfEvent> (*events_of)(const Fabric&),
                 CounterSet& set) {
    set.freezes = false;
    set.remedy_if_still = "ask an administrator whether the firmware lets the kernel count the fabric's events";
    for (const Fabric& fabric : fabrics()) {
        const std::vector<PerfEvent> events = events_of(fabric);
        const std::vector<FabricBox> boxes = events.empty() ? std::vector<FabricBox>{} : boxes_of(kernel, fabric);
        if (boxes.empty()) continue;
        if (Source* source = add(set, open_fabric(kernel, socket, fabric, boxes, events))) {
            source->counters.resize(events.size());
            return source;
        }
    }
    if (set.obstacles.empty()) add(set, no_fabric(socket));
    return nullptr;
}

std::vector<PerfEvent> traffic_events(const Fabric& fabric) {
    std::vector<PerfEvent> events;
    for (const FabricEvent& event : {fabric.reads, fabric.writes}) {
        if (!event.terms.empty()) events.push_back({std::string(event.terms), events.size(), event.bytes});
    }
    return events;
}

std::vector<PerfEvent> clock_events(const Fabric& fabric) {
    if (fabric.clock.empty()) return {};
    return {PerfEvent{std::string(fabric.clock)}};
}

}  // namespace

SocketOrder::SocketOrder(Kernel& kernel, const Socket& socket) : all(sockets_in_order(kernel)) {
    own = std::ranges::find(all, socket.cpus) - all.begin();
    if (own == all.size()) all.push_back(socket.cpus);  // sysfs does not show it
}

std::optional<Attempt> open_fabric_event(Kernel& kernel, const Socket& socket, const std::string& pmu,
                                         const std::string& terms) {
    for (const Fabric& row : fabrics()) {
        if (!(pmu + "_").starts_with(row.pmu)) continue;
        const Fabric family{.pmu = row.pmu, .socket_bit = row.socket_bit};
        const std::vector<FabricBox> boxes = boxes_of(kernel, family);
        if (boxes.empty()) break;
        return open_fabric(kernel, socket, family, boxes, {{terms}}, pmu.starts_with(row.pmu) ? pmu : "");
    }
    return std::nullopt;
}

void add_fabric_traffic(Kernel& kernel, const Socket& socket, const std::string& both, CounterSet& set) {
    Source* source = add_best(kernel, socket, traffic_events, set);
    if (source && source->counters.size() == 1) source->counters = {both};
}

void add_fabric_clock(Kernel& kernel, const Socket& socket, CounterSet& set) {
    if (Source* source = add_best(kernel, socket, clock_events, set)) source->scale = 1.0 / source->groups.size();
}

}  // namespace jobmeter
