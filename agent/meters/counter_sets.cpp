// The whole list of what the agent opens: for each counter set, the routes that this processor's row allows.
#include <fmt/format.h>

#include <algorithm>

#include "agent/meters/arm_routes.hpp"

namespace jobmeter {
namespace {

constexpr UnitField intel_energy_unit{0x606, 8, 0x1f}, intel_time_unit{0x606, 16, 0xf};
constexpr UnitField amd_energy_unit{0xc0010299, 8, 0x1f};
constexpr std::uint32_t throttled_time = 0x613;
constexpr int clock_bits = 44;  // sources give 44 or 48, and the lower bits are right either way

const EnergyDomain package_domain{"package_energy", "energy-pkg", "", 0x611, 0xc001029b};
const EnergyDomain dram_domain{"dram_energy", "energy-ram", "dram", 0x619};
const EnergyDomain cores_domain{"core_energy", "energy-cores", "core", 0x639};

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

CounterSet energy_set(const EnergyDomain& domain) {
    return {.counters = {domain.counter}, .plausible_per_s = 3000, .freezes = false, .is_energy = true};
}

CounterSet traffic_set(const std::string& name) {
    return {.counters = {name + "_read", name + "_write"}, .plausible_per_s = 2e13, .may_rest = name == "hbm"};
}

CounterSet clock_set() { return {.counters = {"uncore_clock"}, .plausible_per_s = 2e10, .is_clock = true}; }

CounterSet energy(Kernel& kernel, const Socket& socket, const EnergyDomain& domain) {
    CounterSet set = energy_set(domain);
    const Processor* row = socket.cpu.row;
    const bool is_dram = domain.powercap_zone == "dram", is_amd = socket.cpu.vendor == Vendor::amd;
    if (is_dram && (is_amd || (row && row->energy.dram == DramUnit::no_domain))) {
        add(set, lacking("this processor does not measure the energy of its memory"));
        return set;
    }
    const bool powercap_first = row && row->energy.perf_overlooks_wraps;
    if (!powercap_first) add(set, open_perf_energy(kernel, socket, domain));
    add(set, open_powercap(kernel, socket, domain));
    if (powercap_first) {
        add(set, open_perf_energy(kernel, socket, domain));
        std::reverse(set.obstacles.begin(), set.obstacles.end());  // perf still needs the least privilege
    }
    const auto address = is_amd ? domain.amd_register : domain.intel_register;
    if (!row || !address) return set;
    // Two drivers that work here have both found no such domain, so more privilege would not find it either.
    const bool is_absent = set.sources.empty() && Pmu::find(kernel, "power") &&
                           !Pmu::find(kernel, "power")->alias(domain.perf_event) &&
                           powercap_range(kernel, socket, package_domain) && !powercap_range(kernel, socket, domain);
    if (Source* source = add(set, open_registers(kernel, socket, *address, 32))) {
        if (is_dram && row->energy.dram == DramUnit::fixed) {
            source->scale = 1.0 / (1 << 16);
        } else {
            source->unit_field = is_amd ? amd_energy_unit : intel_energy_unit;
        }
    } else if (is_absent) {
        set.obstacles = {{"the kernel finds no such RAPL domain on this machine", "", Cause::unsupported}};
    }
    return set;
}

CounterSet time_throttled(Kernel& kernel, const Socket& socket) {
    CounterSet set{.counters = {"power_limited"}, .plausible_per_s = 1000, .may_rest = true, .freezes = false};
    if (Source* source = add(set, open_registers(kernel, socket, throttled_time, 32))) {
        source->unit_field = intel_time_unit;
        source->scale = 1.0 / source->groups.size();
    }
    return set;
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
    CounterSet set = traffic_set(name);
    for (const TrafficEvents& traffic : alternatives) {
        const std::vector<Pmu> boxes = Pmu::boxes(kernel, traffic.pmu);
        if (boxes.empty()) continue;
        std::vector<PerfEvent> events;
        events.reserve(traffic.reads.size() + traffic.writes.size());
        for (const std::string& terms : traffic.reads) events.push_back({terms, 0});
        for (const std::string& terms : traffic.writes) events.push_back({terms, 1});
        if (Source* source = add(set, open_boxes(kernel, socket, boxes, events))) {
            if (traffic.writes.empty()) source->counters = {name};
            source->scale = traffic.bytes;
            source->unconfirmed = traffic.unconfirmed;
            break;  // the others count the same traffic, and would only take counters
        }
    }
    return set;
}

CounterSet memory(Kernel& kernel, const Socket& socket) {
    const Processor* row = socket.cpu.row;
    const bool has_codes = row && !row->memory.empty();
    CounterSet set = traffic(kernel, socket, "memory", has_codes ? row->memory : described_traffic(kernel));
    if (!set.sources.empty() || !set.obstacles.empty()) return set;
    if (row && !has_codes && row->vendor == Vendor::amd) {
        add(set, lacking("no memory-controller events are known for this processor"));
    } else {
        add(set, no_driver(socket, has_codes ? row->memory.front().pmu : "uncore_imc"));
    }
    return set;
}

CounterSet uncore_clock(Kernel& kernel, const Socket& socket) {
    CounterSet set = clock_set();
    if (socket.cpu.vendor != Vendor::intel) {
        add(set, lacking("this processor has no uncore clock that can be counted"));
        return set;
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
        spread.reserve(count);
        for (size_t index = 0; index < count; ++index) spread.push_back(all[index * all.size() / count]);
        if (count > 0) add(set, open_boxes(kernel, socket, spread, {{clock.event}}));
    }
    if (set.sources.empty() && set.obstacles.empty()) add(set, no_driver(socket, facts.events[0].pmu));
    if (facts.registers) add(set, open_registers(kernel, socket, facts.registers->counter, clock_bits));
    for (Source& source : set.sources) source.scale = 1.0 / source.groups.size();
    return set;
}

SocketAccess open_arm_socket(Kernel& kernel, const Socket& socket) {
    SocketAccess access;
    add_fabric_traffic(kernel, socket, "memory", access.counter_sets.emplace_back(traffic_set("memory")));
    add_fabric_clock(kernel, socket, access.counter_sets.emplace_back(clock_set()));
    const SocketPower power(kernel, socket);
    access.poller = power.poller();
    for (const auto& [domain, part] : {std::pair{&package_domain, &RailWeights::package},
                                       {&dram_domain, &RailWeights::memory},
                                       {&cores_domain, &RailWeights::cores}}) {
        CounterSet set = energy_set(*domain);
        set.may_rest = domain == &dram_domain;  // it is a difference
        set.remedy_if_still = "ask an administrator why hwmon's power meters give no reading";
        if (add(set, power.open(part)) || domain != &cores_domain) access.counter_sets.push_back(std::move(set));
    }
    return access;
}

Attempt open_user_event(Kernel& kernel, const Socket& socket, const std::string& pmu, const std::string& terms) {
    if (auto attempt = open_fabric_event(kernel, socket, pmu, terms)) return std::move(*attempt);
    if (const auto box = Pmu::find(kernel, pmu)) {
        const CpuSet mask = kernel.read_cpus(box->path("cpumask"));
        if (!mask.empty() && intersection(mask, socket.cpus).empty()) return of_another_socket(pmu);
    }
    return open_boxes(kernel, socket, Pmu::boxes(kernel, pmu), {{terms}});
}

}  // namespace

Obstacle of_another_socket(std::string_view pmu) {
    return {fmt::format("the PMU {} counts for only one socket, whose own figure is in report.json", pmu),
            "name the PMU without its number, to count on every socket", Cause::unsupported};
}

Source* add(CounterSet& set, Attempt attempt) {
    if (auto* obstacle = std::get_if<Obstacle>(&attempt)) {
        set.obstacles.push_back(std::move(*obstacle));
        return nullptr;
    }
    Source& source = set.sources.emplace_back(std::get<Source>(std::move(attempt)));
    source.counters = set.counters;
    return &source;
}

SocketAccess open_socket(Kernel& kernel, const Socket& socket) {
    if (socket.cpu.vendor == Vendor::arm) return open_arm_socket(kernel, socket);
    const Processor* row = socket.cpu.row;
    SocketAccess access;
    std::vector<CounterSet>& counter_sets = access.counter_sets;
    counter_sets.push_back(memory(kernel, socket));
    if (row && row->hbm) {
        CounterSet hbm = traffic(kernel, socket, "hbm", {*row->hbm});
        if (!hbm.sources.empty() || !hbm.obstacles.empty()) counter_sets.push_back(std::move(hbm));
    }
    counter_sets.push_back(uncore_clock(kernel, socket));
    counter_sets.push_back(energy(kernel, socket, package_domain));
    counter_sets.push_back(energy(kernel, socket, dram_domain));
    // Only where the row has it: on Knights Landing this read has hung, and AMD's zone is a single core.
    if (row && row->energy.cores) counter_sets.push_back(energy(kernel, socket, cores_domain));
    if (row && row->energy.throttled_time) counter_sets.push_back(time_throttled(kernel, socket));
    return access;
}

void open_requested(Kernel& kernel, const Socket& socket, const AgentRequest& request, const Refusal& refusal,
                    SocketAccess& access) {
    const size_t first = access.counter_sets.size();
    if (request.mesh) open_mesh(kernel, socket, access);
    for (const auto& [name, pmu, terms] : request.events) {
        CounterSet& set = access.counter_sets.emplace_back(
            CounterSet{.counters = {event_prefix + name}, .plausible_per_s = 1e18, .may_rest = true});
        add(set, open_user_event(kernel, socket, pmu, terms));
    }
    for (size_t index = first; index < access.counter_sets.size() && refusal; ++index) {
        for (Obstacle& obstacle : access.counter_sets[index].obstacles) {
            if (obstacle.cause == Cause::denied) obstacle = *refusal;
        }
    }
}

}  // namespace jobmeter
