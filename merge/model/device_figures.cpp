#include "merge/model/device_figures.hpp"

#include <algorithm>

#include "merge/model/device_sums.hpp"
#include "merge/model/model.hpp"
#include "merge/model/slow_split.hpp"

namespace jobmeter::merge {
namespace {

using Q = Quantity;
using Place = RegionTree::Place;

const Absent device_cut_short{"measuring the device ended before the job did",
                              "find out what ended jobmeter-devices, and run the job again",
                              {},
                              Cause::lost};

// Nothing tells in which regions the time fell that was filled in, so they bear only a little of it.
constexpr double most_fill_in_regions = 1.1;

void add_uses(std::span<const Use> uses, const Sums& sums, double share, Tallies& tallies, bool is_doubtful = false) {
    for (const Use& use : uses) {
        const double factor = use.from == Q::gpu_memory && share > 0 ? 1 : use.sign * share;
        const Figure part = use.is_remainder ? sums[use.from].as_if_exact() : sums[use.from];
        tallies[use.into].add_with_error(part.scaled(factor).estimated_if(is_doubtful), 0);
    }
}

void add_socket(const MeterPlan& plan, size_t socket, const Sums& sums, double share, Tallies& tallies) {
    add_uses(plan.of_sockets[socket], sums, share, tallies, share < 1);
    for (const Lack& lack : plan.lacks[socket]) {
        if (!lack.only_in_regions) tallies[lack.quantity].add_with_error(Figure::missing(*lack.why), 0);
    }
}

// The difference of several split figures would be mostly their errors.
bool regions_have(Quantity quantity) { return quantity != Q::node_rest_energy && quantity != Q::gpu_memory; }

void place_device_regions(Model& model) {
    if (model.run.devices.empty()) return;
    std::map<std::pair<unsigned, std::string_view>, unsigned> children;
    for (unsigned i = 1; i < model.tree.regions.size(); ++i) {
        const RecordRegion& region = model.tree.regions[i];
        if (kind_of(region) != "function") children[{region.parent, region.name}] = i;
    }
    for (const RunDevice& device : model.run.devices) {
        auto& of_parts = model.devices.places.emplace_back();
        for (const DevicePart& part : device.parts) {
            std::vector<Place>& places = of_parts.emplace_back(1);
            for (size_t i = 1; i < part.record.regions.size(); ++i) {
                const Place parent = places[part.record.regions[i].parent];
                const auto child = children.find({parent.region, part.record.regions[i].name});
                const bool present = parent.present && child != children.end() && !model.run.is_scripts[part.leader];
                places.push_back({present ? child->second : parent.region, present});
            }
        }
    }
}

// One quantity of one part of a device, by the regions of its record.
struct SplitQuantity {
    size_t part;
    Quantity quantity;
    std::vector<Figure> exclusive, inclusive;
    std::vector<double> exclusive_errors, inclusive_errors;
};

std::optional<double> highest_rate_of(const RunDevice& device, const Counter& counter, Quantity quantity) {
    constexpr double highest_clock = 1.5;  // times the highest that was seen
    if (quantity == Q::gpu_energy) return device.about.power_limit_w;
    if (quantity == Q::gpu_clock) return highest_clock * counter.peak_per_s * counter.scale;
    return counter.description.unit == record::unit::seconds ? std::optional{1.0} : std::nullopt;
}

// Where the users are a guess, what a region took while some of them were elsewhere may be another region's.
void doubt_guessed_users(const Record& record, SplitQuantity& split) {
    const auto seconds = by_region(record, record.split.seconds);
    std::vector<double> doubts = by_region(record, record.split.apart);
    for (size_t i = 0; i < doubts.size(); ++i)
        doubts[i] *= seconds[i] > 0 ? split.exclusive[i].value() / seconds[i] : 0;
    const std::vector<double> nested = with_nested(record, doubts);
    for (size_t i = 0; i < doubts.size(); ++i) {
        split.exclusive_errors[i] += doubts[i];
        split.inclusive_errors[i] += nested[i];
    }
}

SplitQuantity split_quantity(const RunDevice& device, size_t index, Quantity quantity, const Figure& of_device) {
    const DevicePart& part = device.parts[index];
    const Record& record = part.record;
    const size_t regions = record.regions.size();
    SplitQuantity split{
        index, quantity, std::vector<Figure>(regions), {}, std::vector(regions, 0.0), std::vector(regions, 0.0)};
    if (quantity == Q::gpu_seconds && !part.lack) {
        std::ranges::transform(by_region(record, record.split.seconds), split.exclusive.begin(),
                               [&](double seconds) { return Figure::real(seconds * fill_factor(part)); });
    } else if (const Counter* counter = counter_of(part, quantity)) {
        const double total = to_double(counter->count) * counter->scale * fill_factor(part);
        const Division division = divide_slow_counter(record, *counter, highest_rate_of(device, *counter, quantity));
        const bool is_doubtful = of_device.estimated() || sums_of_device(device, {&part, 1})[quantity].why_absent();
        for (size_t i = 0; i < regions; ++i) {
            split.exclusive[i] = Figure::real(total * division.fractions[i]).estimated_if(is_doubtful);
            split.exclusive_errors[i] = total * division.exclusive_errors[i];
            split.inclusive_errors[i] = total * division.inclusive_errors[i];
        }
        if (record.device.users == record::Users::by_variables) doubt_guessed_users(record, split);
    } else if (!record.members.empty()) {
        // The job's figure can bear the lack of a short part, but not a region that ran only then.
        const Figure lacking = sums_of_device(device, {&part, 1})[quantity];
        if (lacking.why_absent()) std::fill(split.exclusive.begin() + 1, split.exclusive.end(), lacking);
    }
    split.inclusive = with_nested(record, split.exclusive);
    return split;
}

std::vector<SplitQuantity> split_device(const Model& model, size_t index) {
    const RunDevice& device = model.run.devices[index];
    std::set<Quantity> quantities;
    for (const Use& use : model.devices.plan.of_devices[index]) {
        if (regions_have(use.into) && model.devices.sums[index][use.from].known()) quantities.insert(use.from);
    }
    std::vector<SplitQuantity> splits;
    for (size_t part = 0; part < device.parts.size(); ++part) {
        if (device.parts[part].record.regions.empty()) continue;
        for (const Quantity quantity : quantities)
            splits.push_back(split_quantity(device, part, quantity, model.devices.sums[index][quantity]));
    }
    return splits;
}

// Why the regions of a part's step cannot have this quantity, though the job has it; or null.
const Absent* lack_in_regions(const Run& run, const DevicePart& part, Quantity quantity) {
    if (part.record.regions.empty()) return part.lack;
    const record::DeviceCounter* counter = device_quantity(quantity).counter;
    const bool ended_alone = run.records[part.leader].finished && fill_factor(part) > most_fill_in_regions;
    return ended_alone && counter && counter->unit == record::unit::joules ? &device_cut_short : nullptr;
}

// Only the sockets' records tell which regions ran while a device had none.
void add_lacks_to_regions(const Model& model, std::vector<RegionTallies>& regions) {
    const Run& run = model.run;
    std::map<LeaderId, std::map<Quantity, const Absent*>> lacks;
    for (size_t i = 0; i < run.devices.size(); ++i) {
        for (const DevicePart& part : run.devices[i].parts) {
            for (const Use& use : model.devices.plan.of_devices[i]) {
                const Absent* why = lack_in_regions(run, part, use.from);
                if (why && regions_have(use.into)) lacks[leader_of(run.records[part.leader])][use.into] = why;
            }
        }
    }
    for (size_t record = 0; record < run.records.size(); ++record) {
        const auto found = lacks.find(leader_of(run.records[record]));
        if (found == lacks.end() || run.is_scripts[record]) continue;
        for (const auto& [region, present] : model.tree.places[record]) {
            for (const auto& [quantity, why] : found->second) {
                regions[region].exclusive[quantity].add_with_error(Figure::missing(*why), 0);
                if (region && present) regions[region].inclusive[quantity].add_with_error(Figure::missing(*why), 0);
            }
        }
    }
}

// A device's record knows no functions, so a region's own part is shared with the functions in it by their times.
using Sharers = std::vector<std::pair<size_t, double>>;

std::vector<Sharers> sharers_of_regions(const RegionTree& tree, const std::vector<RegionTallies>& regions) {
    std::vector<Sharers> all(regions.size());
    for (size_t i = 0; i < regions.size(); ++i) {
        const size_t owner = i && kind_of(tree.regions[i]) == "function" ? tree.regions[i].parent : i;
        all[owner].emplace_back(i, to_double(regions[i].exclusive.times.sum_ns) + 1);
    }
    for (Sharers& sharers : all) {
        double all_ns = 0;
        for (const auto& [region, time_ns] : sharers) all_ns += time_ns;
        for (auto& [region, share] : sharers) share /= all_ns;
    }
    return all;
}

// Of such a share of the time, as a part of the whole.
double error_of_time_share(double share) {
    return std::max(std::min(1.0, unseen_peak * share) - share, share - std::max(0.0, 1 - unseen_peak * (1 - share)));
}

// Of launches that ran side by side, each has a GPU by its part of the ranks that used it.
double share_of_device(const RunDevice& device, const DevicePart& part, const Step& step, double share) {
    if (share == 1 || !device.is_gpu() || part.ranks.empty() || !step.world) return share;
    return to_double(std::ranges::count(part.ranks, *step.world, &RankId::world)) / to_double(part.ranks.size());
}

}  // namespace

void add_devices(Model& model, Tallies& job) {
    const Run& run = model.run;
    DeviceFigures& figures = model.devices;
    for (size_t i = 0; i < run.devices.size(); ++i) {
        const RunDevice& device = run.devices[i];
        figures.sums.push_back(sums_of_device(device, device.parts));
        for (size_t part = 0; part < device.parts.size(); ++part)
            figures.of_leaders[device.parts[part].leader].emplace_back(i, part);
    }
    figures.plan = plan_meters(run, model.sockets, figures.sums);
    place_device_regions(model);

    std::map<std::string, Tallies> hosts;
    for (size_t i = 0; i < run.sockets.size(); ++i) {
        const std::string& host = run.first_record(run.sockets[i]).host;
        add_socket(figures.plan, i, model.sockets[i], 1, job);
        if (run.devices.empty()) continue;
        add_socket(figures.plan, i, model.sockets[i], 1, hosts[host]);
        Sums lacking;
        lacking[Q::time] = model.sockets[i][Q::time];
        for (const Lack& lack : figures.plan.lacks[i]) lacking[lack.quantity] = Figure::missing(*lack.why);
        model.unavailable.note_all(model.metrics, lacking, Scope::run, &host);
    }
    for (size_t i = 0; i < run.devices.size(); ++i) {
        for (Tallies* tallies : {&job, &hosts[run.devices[i].host()]})
            add_uses(figures.plan.of_devices[i], figures.sums[i], 1, *tallies);
    }
    for (const auto& [host, tallies] : hosts) {
        Sums& sums = figures.of_hosts[host];
        for (const Quantity quantity : run.quantities.of_devices) sums[quantity] = tallies[quantity].total(nullptr);
    }
    for (size_t i = 0; i < run.devices.size(); ++i) {
        const RunDevice& device = run.devices[i];
        if (!device.is_gpu() && figures.plan.is_counted[i]) {
            const Figure rest = figures.of_hosts[device.host()][Q::node_rest_energy];
            figures.sums[i][Q::node_rest_energy] = rest.value() < 0 ? Figure::real(0).estimated_if(true) : rest;
        }
        model.unavailable.note_all(model.metrics, figures.sums[i],
                                   figures.plan.is_counted[i] ? Scope::run : Scope::details, &device.host());
    }
}

void add_socket_to_totals(const Model& model, size_t record, std::vector<RegionTallies>& regions) {
    const size_t socket = model.run.socket_of[record];
    for (size_t i = 0; i < regions.size(); ++i) {
        for (Tallies* tallies : {&regions[i].exclusive, &regions[i].inclusive}) {
            if (i == 0 && tallies == &regions[i].inclusive) continue;
            for (const Use& use : model.devices.plan.of_sockets[socket]) {
                const Tally part = (*tallies)[use.from];
                if (regions_have(use.into)) (*tallies)[use.into] += use.is_remainder ? part.as_if_exact() : part;
            }
            for (const Lack& lack : model.devices.plan.lacks[socket]) {
                if (regions_have(lack.quantity))
                    (*tallies)[lack.quantity].add_with_error(Figure::missing(*lack.why), 0);
            }
        }
    }
}

void add_devices_to_regions(const Model& model, std::vector<RegionTallies>& regions, Workers& workers) {
    if (model.run.devices.empty()) return;
    add_lacks_to_regions(model, regions);
    const std::vector<Sharers> sharers = sharers_of_regions(model.tree, regions);
    const auto add_split = [&](const SplitQuantity& split, const std::vector<Place>& places, Quantity into) {
        for (size_t i = 0; i < places.size(); ++i) {
            RegionTallies& region = regions[places[i].region];
            const double in_doubt = into == Q::gpu_seconds ? 0 : split.exclusive[i].value();
            for (const auto& [sharer, share] : sharers[places[i].region]) {
                const Figure part = split.exclusive[i].scaled(share);
                const double error = share * split.exclusive_errors[i] + in_doubt * error_of_time_share(share);
                regions[sharer].exclusive[into].add_with_error(part, error);
                if (sharer != places[i].region) regions[sharer].inclusive[into].add_with_error(part, error);
            }
            if (i > 0 && places[i].present)
                region.inclusive[into].add_with_error(split.inclusive[i], split.inclusive_errors[i]);
        }
    };
    workers.in_order(
        "adding up devices", model.run.devices.size(), [&](size_t device) { return split_device(model, device); },
        [&](size_t device, const std::vector<SplitQuantity>& splits) {
            for (const SplitQuantity& split : splits) {
                for (const Use& use : model.devices.plan.of_devices[device]) {
                    if (use.from == split.quantity && regions_have(use.into))
                        add_split(split, model.devices.places[device][split.part], use.into);
                }
            }
        });
}

void add_devices_to_step(const Model& model, const Step& step, const Step::Part& part, const Sums& sums,
                         Tallies& tallies) {
    const MeterPlan& plan = model.devices.plan;
    add_socket(plan, model.run.socket_of[part.record], sums, part.share, tallies);
    const auto own = model.devices.of_leaders.find(part.record);
    if (own == model.devices.of_leaders.end()) return;
    for (const auto& [index, its_part] : own->second) {
        const RunDevice& device = model.run.devices[index];
        const DevicePart& device_part = device.parts[its_part];
        add_uses(plan.of_devices[index], sums_of_device(device, {&device_part, 1}),
                 share_of_device(device, device_part, step, part.share), tallies, part.share < 1);
    }
}

void set_device_totals(const Model& model, const Tallies& tallies, Sums& sums) {
    const Run& run = model.run;
    const MeterPlan& plan = model.devices.plan;
    for (const Quantity quantity : run.quantities.of_devices) {
        Figure figure =
            tallies[quantity].total(is_of_many_meters(quantity) ? run.lost_sockets.get() : run.lost_ranks.get());
        // What no rank with a GPU entered took nothing from one.
        if (!figure.exists() && (quantity == Q::gpu_energy || quantity == Q::total_energy))
            figure = run.lost_ranks ? Figure::missing(*run.lost_ranks) : Figure::real(0);
        if (figure.value() < 0) figure = Figure::real(0).estimated_if(true);
        if (quantity == Q::total_energy)
            figure = plan.no_total ? Figure::missing(*plan.no_total) : figure.estimated_if(plan.total_is_partial);
        sums[quantity] = figure.estimated_if(run.uneven);
    }
    if (run.devices.empty()) return;
    keep_within_gpu_seconds(sums);
    if (sums[Q::gpu_seconds].value() > 0) return;
    for (const Quantity quantity : {Q::gpu_busy, Q::gpu_clock, Q::gpu_throttled}) {
        if (sums[quantity].known()) sums[quantity] = {};
    }
}

}  // namespace jobmeter::merge
