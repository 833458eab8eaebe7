#include "merge/model/meter_plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "merge/base/wording.hpp"
#include "merge/model/device_sums.hpp"
#include "merge/model/socket_figures.hpp"

namespace jobmeter::merge {
namespace {

using Q = Quantity;

const Absent no_node_meter{
    "not every node in the job has such a meter", "run on one kind of node", {}, Cause::unsupported};
const Absent narrow_meter{"the node's meter reads less than the processors and GPUs do, so it covers only a part",
                          "ask the node's vendor what its firmware measures",
                          {},
                          Cause::unsupported};
const Absent parts_exceed_node{"the meters of the node's parts add up to more than the node's",
                               "ask the node's vendor whether they overlap",
                               {},
                               Cause::unsupported};

constexpr double meters_differ = 0.05;  // by so much may two meters of the same thing

// The meters that make a total where the node has none, and the node's own meter of the same.
struct PartKind {
    Quantity quantity, of_node;
    std::string_view noun;
};
constexpr PartKind part_kinds[] = {{socket_energies[0], Q::node_cpu_energy, "processor package"},
                                   {socket_energies[1], Q::node_memory_energy, "DRAM domain"},
                                   {Q::gpu_energy, Q::node_gpu_energy, "GPU"},
                                   {Q::module_energy, Q::node_energy, "CPU-GPU module"}};
constexpr size_t gpu_part = 2, module_part = 3;

struct Host {
    std::vector<size_t> sockets, gpus, meters;
};

struct PartMeter {
    size_t kind;
    Figure energy;
    std::vector<Use>* uses;
    bool is_used_gpu = false;  // or one whose lost record might have said so
    bool is_remainder = false;
};

bool is_read_module(const PartMeter& part) { return part.kind == module_part && part.energy.known(); }

// "a, b and c"
std::string in_words(const std::vector<std::string>& items) {
    if (items.size() < 2) return items.empty() ? "" : items[0];
    return fmt::format("{} and {}", fmt::join(items.begin(), items.end() - 1, ", "), items.back());
}

class Planner {
public:
    Planner(const Run& run, const std::vector<Sums>& sockets, const std::vector<Sums>& devices)
        : run_(run), sockets_(sockets), devices_(devices) {
        plan_.of_sockets.resize(sockets.size());
        plan_.lacks.resize(sockets.size());
        plan_.of_devices.resize(devices.size());
    }

    MeterPlan plan() && {
        std::map<std::string_view, Host> hosts;
        for (size_t i = 0; i < sockets_.size(); ++i)
            hosts[run_.first_record(run_.sockets[i]).host].sockets.push_back(i);
        for (size_t i = 0; i < devices_.size(); ++i) {
            Host& host = hosts[run_.devices[i].host()];
            (run_.devices[i].is_gpu() ? host.gpus : host.meters).push_back(i);
        }
        for (const auto& [name, host] : hosts) plan_host(name, host);
        for (const auto& uses : plan_.of_devices) plan_.is_counted.push_back(!uses.empty());
        describe_total();
        return std::move(plan_);
    }

private:
    void lack(const Host& host, const Lack& one) {
        for (const size_t socket : host.sockets) plan_.lacks[socket].push_back(one);
    }

    void use_device(const Host& host, size_t device, Quantity quantity) {
        plan_.of_devices[device].push_back({quantity, quantity});
        // A device that cannot be read may know of no region.
        const Absent* why = devices_[device][quantity].why_absent();
        if (why && device_quantity(quantity).counter) lack(host, {quantity, why, true});
    }

    // A module is also the processor, so it counts as a socket does, whether or not a rank uses its GPU.
    std::vector<PartMeter> parts_of_host(const Host& host) {
        std::vector<PartMeter> parts;
        for (const size_t gpu : host.gpus) {
            const RunDevice& device = run_.devices[gpu];
            const Sums& sums = devices_[gpu];
            for (const DeviceQuantity& row : device_quantities) {
                if (sums[row.quantity].exists() && (device.may_be_used || row.quantity == Q::module_energy))
                    use_device(host, gpu, row.quantity);
            }
            std::vector<Use>* uses = &plan_.of_devices[gpu];
            const Figure module = sums[Q::module_energy];
            if (module.exists()) parts.push_back({module_part, module, uses});
            if (device.may_be_used && !module.known())
                parts.push_back({gpu_part, sums[Q::gpu_energy], uses,
                                 device.is_used || std::ranges::any_of(device.parts, &DevicePart::lack)});
        }
        if (std::ranges::any_of(parts, is_read_module)) return parts;
        for (const size_t socket : host.sockets) {
            for (size_t kind = 0; kind < socket_energies.size(); ++kind) {
                const Quantity quantity = socket_energies[kind];
                parts.push_back({kind, sockets_[socket][quantity], &plan_.of_sockets[socket], false,
                                 is_remainder(run_, run_.sockets[socket], quantity)});
            }
        }
        return parts;
    }

    void plan_host(std::string_view name, const Host& host) {
        const std::vector<PartMeter> parts = parts_of_host(host);
        const Absent* why = &no_node_meter;
        for (const size_t meter : host.meters) {
            const Figure energy = devices_[meter][Q::node_energy];
            const Counter* counter = energy_counter(run_.devices[meter]);
            const bool is_doubted = counter && counter->unconfirmed;
            double of_parts = 0;
            for (const PartMeter& part : parts) of_parts += part.energy.value();
            if (!energy.known()) {
                why = energy.why_absent();
            } else if (is_doubted && energy.value() < (1 - meters_differ) * of_parts) {
                why = &narrow_meter;
                plan_.hosts_with_narrow_meter.emplace_back(name);
            } else {
                ++(is_doubted ? doubted_nodes_ : whole_nodes_);
                return plan_whole_node(host, meter, parts);
            }
        }
        for (const Quantity quantity : run_.quantities.of_devices) {
            if (device_quantity(quantity).kind == record::node_kind) lack(host, {quantity, why});
        }
        ++other_nodes_;
        for (const PartMeter& part : parts) {
            if (part.energy.known())
                part.uses->push_back({part_kinds[part.kind].quantity, Q::total_energy, 1, part.is_remainder});
            ++(part.energy.known() ? read_ : unread_)[part.kind];
            plan_.total_is_partial |= part.is_used_gpu && !part.energy.known();
            if (!first_unread_) first_unread_ = part.energy.why_absent();
        }
        // Each socket is a module, but a batch system hides those whose GPUs the job did not ask for.
        const size_t modules = std::ranges::count(parts, module_part, &PartMeter::kind);
        if (std::ranges::any_of(parts, is_read_module) && modules < host.sockets.size())
            unread_[module_part] += host.sockets.size() - modules;
    }

    // The rest is what neither the node's own meters of its parts cover, nor, where it lacks one, the parts' own.
    void plan_whole_node(const Host& host, size_t meter, const std::vector<PartMeter>& parts) {
        const Sums& sums = devices_[meter];
        std::vector<Use>& uses = plan_.of_devices[meter];
        uses = {
            {Q::node_energy, Q::node_energy}, {Q::node_energy, Q::total_energy}, {Q::node_energy, Q::node_rest_energy}};
        double rest = sums[Q::node_energy].value();
        bool has_own_parts = false;
        for (const Quantity quantity : {Q::node_cpu_energy, Q::node_memory_energy, Q::node_gpu_energy}) {
            if (sums[quantity].exists()) {
                use_device(host, meter, quantity);
            } else if (std::ranges::count(run_.quantities.of_devices, quantity)) {
                lack(host, {quantity, &no_node_meter});
            }
            if (!sums[quantity].known()) continue;
            uses.push_back({quantity, Q::node_rest_energy, -1});
            rest -= sums[quantity].value();
            has_own_parts = true;
        }
        for (const PartMeter& part : parts) {
            const PartKind& kind = part_kinds[part.kind];
            if (!part.energy.known() || (part.kind == module_part ? has_own_parts : sums[kind.of_node].known()))
                continue;
            part.uses->push_back({kind.quantity, Q::node_rest_energy, -1});
            rest -= part.energy.value();
        }
        if (rest < -meters_differ * sums[Q::node_energy].value()) lack(host, {Q::node_rest_energy, &parts_exceed_node});
    }

    void describe_total() {
        if (!std::ranges::count(run_.quantities.of_devices, Q::total_energy)) return;
        std::vector<std::string> read, unread, scopes;
        for (size_t kind = 0; kind < std::size(part_kinds); ++kind) {
            const std::string_view noun = part_kinds[kind].noun;
            const std::string all = kind == 1 ? "DRAM" : fmt::format("{}s", noun);
            if (read_[kind]) read.push_back(all);
            if (unread_[kind]) unread.push_back(read_[kind] ? counted(unread_[kind], noun) : all);
            plan_.total_is_partial |= read_[kind] && unread_[kind];
        }
        const size_t nodes = whole_nodes_ + doubted_nodes_ + other_nodes_;
        if (nodes == other_nodes_ && read.empty()) return void(plan_.no_total = first_unread_);
        const auto add_scope = [&](size_t count, const std::string& words) {
            if (count)
                scopes.push_back(count == nodes ? words : fmt::format("{} on {}", words, counted(count, "node")));
        };
        add_scope(whole_nodes_, "the whole node");
        add_scope(doubted_nodes_, "what the firmware meters of the node");
        add_scope(other_nodes_, read.empty() ? "nothing" : in_words(read));
        plan_.total_is_partial |= other_nodes_ && read.empty();
        plan_.scope = fmt::to_string(fmt::join(scopes, "; "));
        if (!unread.empty()) plan_.scope += fmt::format(", without {}, which could not be read", in_words(unread));
    }

    const Run& run_;
    const std::vector<Sums>&sockets_, &devices_;
    MeterPlan plan_;
    size_t whole_nodes_ = 0, doubted_nodes_ = 0, other_nodes_ = 0;
    std::array<size_t, std::size(part_kinds)> read_{}, unread_{};  // meters on those other nodes
    const Absent* first_unread_ = nullptr;
};

}  // namespace

MeterPlan plan_meters(const Run& run, const std::vector<Sums>& sockets, const std::vector<Sums>& devices) {
    return Planner{run, sockets, devices}.plan();
}

}  // namespace jobmeter::merge
