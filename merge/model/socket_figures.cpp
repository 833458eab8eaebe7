#include "merge/model/socket_figures.hpp"

#include <algorithm>

#include "merge/base/metrics.hpp"
#include "merge/model/function_split.hpp"
#include "merge/model/slow_split.hpp"

namespace jobmeter::merge {
namespace {

const Absent not_in_record{
    "the socket's record does not have it", "run `jobmeter doctor` on that host", {}, Cause::lost};
const Absent not_everywhere{
    "not every processor in the job counts it", "run on one kind of node", {}, Cause::unsupported};
const Absent never_advanced{"the counter never advanced",
                            "run `jobmeter doctor` on that host: firmware, a hypervisor or another tool may hold it",
                            {},
                            Cause::stalled};
const Absent measured_twice{"two agents measured the socket at the same time",
                            "give job steps that run at the same time folders of their own",
                            {},
                            Cause::lost};

constexpr uint64_t surely_advances_ns = 50'000'000;
constexpr uint64_t fewest_periods = 10;  // in fewer, a counter's own steps are a tenth of its total
constexpr double mostly_counted = 0.9;
// A stall for this share of the time makes a counter estimated, and then missing.
constexpr double tolerable_stall = 0.02, ruinous_stall = 0.1;

Figure in_units(const Counter& counter) {
    const bool is_whole = record::is_countable(counter.description.unit) && counter.scale <= 0x1p53 &&
                          counter.scale == std::floor(counter.scale);
    if (!is_whole) return Figure::real(to_double(counter.count) * counter.scale);
    return Figure::whole(counter.count).times(static_cast<Count>(counter.scale));
}

Figure judged(const Counter& counter, const CounterKind& kind, uint64_t time_ns, const RunSocket& whole) {
    const double stalled = to_double(counter.gap_ns), time = to_double(whole.time_ns);
    if (stalled > ruinous_stall * time) return Figure::missing(counter.stall);
    const bool stuck = kind.always_advances && counter.count == 0 && to_double(time_ns) >= tolerable_stall * time;
    if (stuck && (time_ns > surely_advances_ns || kind.unit == record::unit::ticks))
        return Figure::missing(never_advanced);
    // A level is late by twice as much, at the ends of each stretch that was measured.
    const Count steps_missed = counter.description.is_level ? 2 * (whole.pauses + 1) : 1;
    const bool coarse = whole.time_ns / fewest_periods / steps_missed < counter.description.period_ns;
    return in_units(counter).estimated_if(stuck || coarse || stalled > tolerable_stall * time ||
                                          counter.counted_fraction < mostly_counted);
}

}  // namespace

bool is_remainder(const Run& run, const RunSocket& socket, Quantity quantity) {
    const CounterKind& kind = kind_of(quantity);
    return std::ranges::all_of(socket.records, [&](size_t index) {
        const Record& record = run.records[index];
        const Counter *counter = record.counter(kind.name), *main = record.counter(kind_of(main_energy).name);
        return counter && counter->description.is_level && counter->unconfirmed && main && !main->unconfirmed &&
               !judged(*counter, kind, record.time_ns, socket).estimated();
    });
}

std::vector<Figure> apportion(const Figure& total, const std::vector<double>& fractions) {
    std::vector<Figure> parts;
    parts.reserve(fractions.size());
    for (const double fraction : fractions) parts.push_back(total.scaled(fraction));
    if (!total.is_count()) return parts;
    // The largest part takes up the rounding.
    const size_t largest = std::ranges::max_element(fractions) - fractions.begin();
    Count left = total.count();
    for (size_t i = 0; i < parts.size(); ++i) {
        if (i == largest) continue;
        const Count part = std::min(left, parts[i].count());
        parts[i] = Figure::whole(part).estimated_if(total.estimated());
        left -= part;
    }
    parts[largest] = Figure::whole(left).estimated_if(total.estimated());
    return parts;
}

SocketFigures::SocketFigures(const Run& run, const std::vector<Mirrored>& mirrored) : run_(run), mirrored_(mirrored) {
    for (const Record& record : run.records) {
        for (const Quantity quantity : run.quantities.counters) {
            if (record.counter(counter_name(run.quantities, quantity))) somewhere_.insert(quantity);
        }
    }
    for (size_t index = 0; index < run.sockets.size(); ++index) {
        for (const Quantity quantity : run.quantities.counters) {
            uint64_t period_ns = 0;
            for (const size_t record : run.sockets[index].records) {
                const Counter* counter = run.records[record].counter(counter_name(run.quantities, quantity));
                if (counter && counter->description.is_level)
                    period_ns = std::max<uint64_t>(period_ns, counter->description.period_ns);
            }
            if (period_ns) late_[{index, quantity}] = 2 * to_seconds(period_ns) * peak(run.sockets[index], quantity);
        }
    }
}

Figure SocketFigures::counter_total(size_t index, Quantity quantity, const RunSocket& whole) const {
    const Record& record = run_.records[index];
    const std::string_view name = counter_name(run_.quantities, quantity);
    const CounterKind& kind = record::kind_named(name);
    if (const Counter* counter = record.counter(name)) {
        const bool may_be_swapped = is_sideways(quantity) && mirrored_[run_.socket_of[index]] == Mirrored::unknown;
        return judged(*counter, kind, record.time_ns, whole).estimated_if(may_be_swapped || counter->unconfirmed);
    }
    if (const auto stated = record.unavailable.find(name); stated != record.unavailable.end()) {
        return Figure::missing(stated->second);
    }
    Figure sum;
    for (const Quantity part : parts_of(quantity)) sum += counter_total(index, part, whole);
    if (sum.exists()) return sum;
    if (kind.silence == Silence::missing) return Figure::missing(not_in_record);
    const bool expected = kind.silence == Silence::missing_if_others_have_it && somewhere_.contains(quantity);
    return expected ? Figure::missing(not_everywhere) : Figure{};
}

Sums SocketFigures::total(const RunSocket& socket) const {
    Sums sums;
    for (const size_t record : socket.records) {
        if (run_.overlaps[record] == Overlap::covered) continue;
        for (const Quantity quantity : run_.quantities.counters) {
            const Figure figure = counter_total(record, quantity, socket);
            const bool unusable = figure.known() && run_.overlaps[record] == Overlap::partial;
            sums[true_quantity(quantity, mirrored_[run_.socket_of[record]])] +=
                unusable ? Figure::missing(measured_twice) : figure;
        }
    }
    // A quiet step gets the last energy of a busy one before it, and a job that ends at its peak loses some.
    for (const Quantity quantity : run_.quantities.counters) {
        const auto late =
            socket.records.empty() ? late_.end() : late_.find({run_.socket_of[socket.records[0]], quantity});
        if (late == late_.end()) continue;
        const double error = late->second * to_double(socket.pauses + 1);
        sums[quantity] = sums[quantity].estimated_if(error > Tally::tolerable_error * sums[quantity].value());
    }
    sums[Quantity::time] = sums[Quantity::socket_seconds] = sums[Quantity::uncore_seconds] =
        Figure::real(to_seconds(socket.time_ns));
    return sums;
}

double SocketFigures::peak(const RunSocket& socket, Quantity quantity) const {
    double highest = 0;
    if (!run_.first_record(socket).counter(counter_name(run_.quantities, quantity))) {
        for (const Quantity part : parts_of(quantity)) highest += peak(socket, part);
    }
    for (const size_t index : socket.records) {
        const Record& record = run_.records[index];
        const Counter* counter = record.counter(counter_name(run_.quantities, quantity));
        if (!counter || !record.time_ns) continue;
        const double mean_per_s = to_double(counter->count) / to_seconds(record.time_ns);
        highest = std::max(highest, std::max(counter->peak_per_s, mean_per_s) * counter->scale);
    }
    return highest;
}

void SocketFigures::add_parts(size_t index, std::vector<RegionTallies>& regions) const {
    const Record& record = run_.records[index];
    const Overlap overlap = run_.overlaps[index];
    const RunSocket& socket = run_.sockets[run_.socket_of[index]];
    // The rest of a covered record's time is in the record that covers it.
    const size_t first_region = overlap == Overlap::covered ? 1 : 0;
    const auto add = [&](Quantity quantity, const std::vector<Figure>& parts, const Division& division, double total) {
        const std::vector<Figure> nested = with_nested(record, parts);
        for (size_t i = first_region; i < parts.size(); ++i) {
            regions[i].exclusive[quantity].add_with_error(parts[i], total * division.exclusive_errors[i]);
            if (i > 0) regions[i].inclusive[quantity].add_with_error(nested[i], total * division.inclusive_errors[i]);
        }
    };

    Splitter splitter{record};
    FunctionSplitter functions{record, splitter.seconds()};
    const auto divide = [&](const Counter& counter) {
        return counter.description.is_level ? divide_socket_level(record, counter) : splitter.divide(counter);
    };
    const std::vector<double> zeros(regions.size());
    const Division undivided{zeros, zeros, zeros};
    const bool holds_ranks = !record.members.empty();
    std::vector<Figure> seconds;
    for (const double value : functions.seconds()) seconds.push_back(Figure::real(value));
    add(Quantity::socket_seconds, seconds, undivided, 0);
    if (holds_ranks) add(Quantity::uncore_seconds, seconds, undivided, 0);

    std::vector<Quantity> summed;  // from their parts, as the socket has no counter for the whole
    std::ranges::copy_if(built_in_counters, std::back_inserter(summed), [&](Quantity whole) {
        return !record.counter(kind_of(whole).name) && counter_total(index, whole, socket).known();
    });
    for (const Quantity quantity : run_.quantities.counters) {
        using std::ranges::count;
        if ((!holds_ranks && count(only_with_ranks, quantity)) || count(summed, quantity)) continue;
        Figure total = counter_total(index, quantity, socket).estimated_if(overlap == Overlap::covers_another);
        if (!total.exists()) continue;
        if (total.known() && overlap > Overlap::covers_another) total = Figure::missing(measured_twice);
        const std::string_view name = counter_name(run_.quantities, quantity);
        const Division division = total.known() ? functions.divide(name, divide(*record.counter(name))) : undivided;
        const std::vector<Figure> parts = apportion(total, division.fractions);
        add(true_quantity(quantity, mirrored_[run_.socket_of[index]]), parts, division, total.value());
        for (const Quantity whole : summed) {
            if (count(parts_of(whole), quantity)) add(whole, parts, division, total.value());
        }
    }
}

}  // namespace jobmeter::merge
