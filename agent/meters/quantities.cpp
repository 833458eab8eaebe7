// The whole list of what the agent opens: for each quantity, the routes that this processor's row allows.
#include <fmt/format.h>

#include <algorithm>

#include "agent/meters/routes.hpp"

namespace jobmeter {
namespace {

constexpr UnitField intel_energy_unit{0x606, 8, 0x1f}, intel_time_unit{0x606, 16, 0xf};
constexpr UnitField amd_energy_unit{0xc0010299, 8, 0x1f};
constexpr std::uint32_t throttled_time = 0x613;
constexpr int clock_bits = 44;  // sources give 44 or 48, and the lower bits are right either way

const EnergyDomain package_domain{"package_energy", "energy-pkg", "", 0x611, 0xc001029b};

Obstacle lacking(std::string reason) { return {std::move(reason), "none on this processor", Cause::unsupported}; }

Obstacle no_driver(const Socket& socket, std::string_view pmu) {
    if (!socket.cpu.row) {
        return {fmt::format("the kernel describes no such counter, and jobmeter does not know this processor (family "
                            "{}, model {:#x})",
                            socket.cpu.family, socket.cpu.model),
                "try a newer kernel or a newer jobmeter", Cause::unsupported};
    }
    return {fmt::format("the kernel has no PMU {}", pmu),
            fmt::format("run on bare metal, with the kernel module {} loaded",
                        socket.cpu.vendor == Vendor::amd ? "amd_uncore" : "intel_uncore"),
            Cause::unsupported};
}

CounterSet energy(Kernel& kernel, const Socket& socket, const EnergyDomain& domain) {
    CounterSet quantity{.counters = {domain.counter}, .plausible_per_s = 3000, .freezes = false, .is_energy = true};
    const Processor* row = socket.cpu.row;
    const bool is_dram = domain.powercap_zone == "dram", is_amd = socket.cpu.vendor == Vendor::amd;
    if (is_dram && (is_amd || (row && row->energy.dram == DramUnit::no_domain))) {
        add(quantity, lacking("this processor does not measure the energy of its memory"));
        return quantity;
    }
    const bool powercap_first = row && row->energy.perf_overlooks_wraps;
    if (!powercap_first) add(quantity, open_perf_energy(kernel, socket, domain));
    add(quantity, open_powercap(kernel, socket, domain));
    if (powercap_first) {
        add(quantity, open_perf_energy(kernel, socket, domain));
        std::reverse(quantity.obstacles.begin(), quantity.obstacles.end());  // perf still needs the least privilege
    }
    const auto address = is_amd ? domain.amd_register : domain.intel_register;
    if (!row || !address) return quantity;
    // Two drivers that work here have both found no such domain, so more privilege would not find it either.
    const bool is_absent = quantity.sources.empty() && Pmu::find(kernel, "power") &&
                           !Pmu::find(kernel, "power")->alias(domain.perf_event) &&
                           powercap_range(kernel, socket, package_domain) && !powercap_range(kernel, socket, domain);
    if (Source* source = add(quantity, open_registers(kernel, socket, *address, 32))) {
        if (is_dram && row->energy.dram == DramUnit::fixed) {
            source->scale = 1.0 / (1 << 16);
        } else {
            source->unit_field = is_amd ? amd_energy_unit : intel_energy_unit;
        }
    } else if (is_absent) {
        quantity.obstacles = {{"the kernel finds no such RAPL domain on this machine", "", Cause::unsupported}};
    }
    return quantity;
}

CounterSet time_throttled(Kernel& kernel, const Socket& socket) {
    CounterSet quantity{.counters = {"power_limited"}, .plausible_per_s = 1000, .may_rest = true, .freezes = false};
    if (Source* source = add(quantity, open_registers(kernel, socket, throttled_time, 32))) {
        source->unit_field = intel_time_unit;
        source->scale = 1.0 / source->groups.size();
    }
    return quantity;
}

// For a processor without a row: only what the kernel names and scales itself.
std::vector<TrafficEvents> described_traffic(Kernel& kernel) {
    const std::pair<const char*, const char*> known_names[] = {{"cas_count_read", "cas_count_write"},
                                                               {"cas_count_read_sch0", "cas_count_write_sch0"},
                                                               {"cas_count_read_sch1", "cas_count_write_sch1"},
                                                               {"data_reads", "data_writes"},
                                                               {"data_read", "data_write"}};
    std::vector<TrafficEvents> found;
    for (const char* family : {"uncore_imc", "uncore_imc_free_running"}) {
        const std::vector<Pmu> boxes = Pmu::boxes(kernel, family);
        TrafficEvents events{.pmu = family, .unconfirmed = true};  // such names have covered only half the traffic
        for (const auto& [read, write] : known_names) {
            if (boxes.empty() || boxes[0].alias(read + std::string(".unit")) != "MiB") continue;
            const auto reads = boxes[0].alias(read), writes = boxes[0].alias(write);
            events.bytes = static_cast<int>(boxes[0].alias_scale(read) * (1 << 20));
            if (!reads || !writes || events.bytes == 0) continue;
            events.reads.push_back(*reads);
            events.writes.push_back(*writes);
        }
        if (!events.reads.empty()) found.push_back(events);
    }
    return found;
}

CounterSet traffic(Kernel& kernel, const Socket& socket, const std::string& name,
                   const std::vector<TrafficEvents>& alternatives) {
    CounterSet quantity{
        .counters = {name + "_read", name + "_write"}, .plausible_per_s = 2e13, .may_rest = name == "hbm"};
    for (const TrafficEvents& traffic : alternatives) {
        const std::vector<Pmu> boxes = Pmu::boxes(kernel, traffic.pmu);
        if (boxes.empty()) continue;
        std::vector<PerfEvent> events;
        for (const std::string& terms : traffic.reads) events.push_back({terms, 0});
        for (const std::string& terms : traffic.writes) events.push_back({terms, 1});
        if (Source* source = add(quantity, open_boxes(kernel, socket, boxes, events))) {
            if (traffic.writes.empty()) source->counters = {name};
            source->scale = traffic.bytes;
            source->unconfirmed = traffic.unconfirmed;
            break;  // the others count the same traffic, and would only take counters
        }
    }
    return quantity;
}

CounterSet memory(Kernel& kernel, const Socket& socket) {
    const Processor* row = socket.cpu.row;
    const bool has_codes = row && !row->memory.empty();
    CounterSet quantity = traffic(kernel, socket, "memory", has_codes ? row->memory : described_traffic(kernel));
    if (!quantity.sources.empty() || !quantity.obstacles.empty()) return quantity;
    if (row && !has_codes && row->vendor == Vendor::amd) {
        add(quantity, lacking("no memory-controller events are known for this processor"));
    } else {
        add(quantity, no_driver(socket, has_codes ? row->memory.front().pmu : "uncore_imc"));
    }
    return quantity;
}

CounterSet uncore_clock(Kernel& kernel, const Socket& socket) {
    CounterSet quantity{.counters = {"uncore_clock"}, .plausible_per_s = 2e10, .is_clock = true};
    if (socket.cpu.vendor != Vendor::intel) {
        add(quantity, lacking("this processor has no uncore clock that can be counted"));
        return quantity;
    }
    UncoreFacts facts = socket.cpu.row ? socket.cpu.row->uncore : UncoreFacts{};
    if (facts.events.empty()) {
        const auto box = Pmu::find(kernel, "uncore_clock");
        facts.events = {{"uncore_clock", box ? box->alias("clockticks").value_or("clockticks") : ""}};
    }
    for (const ClockEvent& clock : facts.events) {
        const std::vector<Pmu> all = Pmu::boxes(kernel, clock.pmu);
        std::vector<Pmu> spread;
        const size_t count = std::min(clock.boxes, all.size());
        for (size_t index = 0; index < count; ++index) spread.push_back(all[index * all.size() / count]);
        if (count > 0) add(quantity, open_boxes(kernel, socket, spread, {{clock.event}}));
    }
    if (quantity.sources.empty() && quantity.obstacles.empty()) add(quantity, no_driver(socket, facts.events[0].pmu));
    if (facts.registers) add(quantity, open_registers(kernel, socket, facts.registers->counter, clock_bits));
    for (Source& source : quantity.sources) source.scale = 1.0 / source.groups.size();
    return quantity;
}

}  // namespace

Source* add(CounterSet& quantity, Attempt attempt) {
    if (auto* obstacle = std::get_if<Obstacle>(&attempt)) {
        quantity.obstacles.push_back(std::move(*obstacle));
        return nullptr;
    }
    Source& source = quantity.sources.emplace_back(std::get<Source>(std::move(attempt)));
    source.counters = quantity.counters;
    return &source;
}

SocketAccess open_socket(Kernel& kernel, const Socket& socket) {
    const Processor* row = socket.cpu.row;
    SocketAccess access;
    std::vector<CounterSet>& quantities = access.quantities;
    quantities.push_back(memory(kernel, socket));
    if (row && row->hbm) {
        CounterSet hbm = traffic(kernel, socket, "hbm", {*row->hbm});
        if (!hbm.sources.empty() || !hbm.obstacles.empty()) quantities.push_back(std::move(hbm));
    }
    quantities.push_back(uncore_clock(kernel, socket));
    quantities.push_back(energy(kernel, socket, package_domain));
    quantities.push_back(energy(kernel, socket, {"dram_energy", "energy-ram", "dram", 0x619}));
    // Only where the row has it: on Knights Landing this read has hung, and AMD's zone is a single core.
    if (row && row->energy.cores)
        quantities.push_back(energy(kernel, socket, {"core_energy", "energy-cores", "core", 0x639}));
    if (row && row->energy.throttled_time) quantities.push_back(time_throttled(kernel, socket));
    return access;
}

void open_requested(Kernel& kernel, const Socket& socket, const AgentRequest& request, const Refusal& refusal,
                    SocketAccess& access) {
    const size_t first = access.quantities.size();
    if (request.mesh) open_mesh(kernel, socket, access);
    for (const auto& [name, pmu, terms] : request.events) {
        CounterSet& quantity = access.quantities.emplace_back(
            CounterSet{.counters = {event_prefix + name}, .plausible_per_s = 1e18, .may_rest = true});
        add(quantity, open_boxes(kernel, socket, Pmu::boxes(kernel, pmu), {{terms}}));
    }
    for (size_t index = first; index < access.quantities.size() && refusal; ++index) {
        for (Obstacle& obstacle : access.quantities[index].obstacles) {
            if (obstacle.cause == Cause::denied) obstacle = *refusal;
        }
    }
}

}  // namespace jobmeter
