// Opens the four inbound links of the data ring at each CHA, by perf or else by MSR.
#include <fcntl.h>
#include <fmt/format.h>

#include "agent/meters/routes.hpp"

namespace jobmeter {
namespace {

constexpr std::uint32_t cha_count_register = 0x702;
constexpr int counter_bits = 48;
constexpr size_t mesh_left = 2, mesh_odd_left = 4;  // among the counters; each has its right beside it

Attempt open_by_msr(Kernel& kernel, const Socket& socket, const MeshFacts& facts) {
    Attempt attempt = open_registers(kernel, socket, cha_count_register, counter_bits);
    Source* source = std::get_if<Source>(&attempt);
    if (!source) return attempt;
    const std::vector<CounterGroup> dies = std::exchange(source->groups, {});
    std::uint64_t chas = 0;
    read_register(kernel, dies[0].fd.get(), cha_count_register, chas);
    chas &= 0x3f;
    if (dies.size() > 1 || chas == 0 || chas > facts.cha_bases.size()) {
        return Obstacle{"the kernel has no PMU uncore_cha", "load the kernel module intel_uncore", Cause::unsupported};
    }
    for (size_t cha = 0; cha < chas; ++cha) {
        for (std::uint32_t link = 0; link < links_per_cha; ++link) {
            const std::uint32_t base = facts.cha_bases[cha];
            source->groups.push_back(
                {.fd = open_msr_device(kernel, socket.cpus, O_RDONLY).fd,
                 .feeds = {link},
                 .address = base + cha_counter_offset + link,
                 .control = RegisterValue{base + cha_control_offset + link, facts.links[link] | counter_enabled}});
        }
    }
    return attempt;
}

}  // namespace

void open_mesh(Kernel& kernel, const Socket& socket, SocketAccess& access) {
    CounterSet& set =
        access.counter_sets.emplace_back(CounterSet{.counters = {"mesh_up", "mesh_down", "mesh_left", "mesh_right"},
                                                    .plausible_per_s = 1e15,
                                                    .may_rest = true,
                                                    .is_mesh = true});
    if (!socket.cpu.row || !socket.cpu.row->uncore.mesh) {
        set.obstacles.push_back(
            {"no mesh events are known for this processor", "none on this processor", Cause::unsupported});
        return;
    }
    const MeshFacts& facts = *socket.cpu.row->uncore.mesh;
    std::vector<PerfEvent> events;
    events.reserve(facts.links.size());
    for (const std::uint64_t config : facts.links) {
        events.push_back({fmt::format("event={},umask={}", config & 0xff, config >> 8), events.size()});
    }
    const std::vector<Pmu> boxes = Pmu::boxes(kernel, "uncore_cha");
    Source* source =
        add(set, boxes.empty() ? open_by_msr(kernel, socket, facts) : open_boxes(kernel, socket, boxes, events));
    if (!source) return;
    source->scale = mesh_bytes_per_count;
    source->unconfirmed = facts.unconfirmed;

    const size_t groups_per_cha = boxes.empty() ? links_per_cha : 1;
    access.die = read_die_layout(kernel, socket, source->groups.size() / groups_per_cha);
    if (access.die->places.empty()) return;
    // Every second column swaps left and right, and only the counts tell which. So the two kinds are kept apart.
    source->counters.insert(source->counters.end(), {"mesh_odd_left", "mesh_odd_right"});
    for (size_t group = 0; group < source->groups.size(); ++group) {
        if (access.die->places[group / groups_per_cha].column % 2 == 0) continue;
        for (size_t& feed : source->groups[group].feeds) feed += feed >= mesh_left ? mesh_odd_left - mesh_left : 0;
    }
}

}  // namespace jobmeter
