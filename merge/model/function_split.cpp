#include "merge/model/function_split.hpp"

#include <cmath>

#include "merge/model/slow_split.hpp"

namespace jobmeter::merge {
namespace {

using record::Functions;

// By this share of its rate, one function's calls may differ unseen. Nothing is known of the other columns.
constexpr double doubt_of_a_function = 0.04;
// How far a rate that the samples do not resolve may be from the mean: traffic differs far more than power does.
constexpr double contrast_of_counts = 2, contrast_of_others = 0.7;
constexpr double standard_errors = 2;

// Column 0, which no sample hit, is the unmarked time, and each further one is the region of its number.
Record with_columns_as_regions(const Record& record) {
    const Functions& functions = *record.functions;
    const size_t count = functions.seconds.size();
    Record columns{.regions = std::vector<RecordRegion>(count), .members = record.members};
    columns.time_ns = static_cast<uint64_t>(std::min(1e9 * sum_of(functions.seconds), 1e18));
    Split& split = columns.split;
    split.samples = functions.samples;
    split.seconds = split.own = split.apart = split.calls = std::vector<double>(count + 1);
    record::Kinds& kinds = split.kinds.emplace(record::Kinds{{}, functions.seconds, functions.own, functions.mixed});
    for (unsigned column = 0; column < count; ++column) {
        const double seconds = functions.seconds[column];
        kinds.columns.push_back(column ? column + 1 : 0);
        kinds.doubt.push_back(seconds * (column < Functions::first_own_column ? 1 : doubt_of_a_function));
        split.seconds[kinds.columns.back()] = seconds;
        split.own[kinds.columns.back()] = functions.own[column];
        if (record.members.size() > 1)
            split.apart[kinds.columns.back()] = std::max(0.0, seconds - functions.own[column]);
    }
    for (const auto& [first, second, seconds] : functions.mixed)
        split.mixed.push_back({kinds.columns[first], kinds.columns[second], seconds});
    split.thread_seconds = split.seconds;
    for (const record::Function& function : functions.list)
        split.calls[function.column.value_or(Functions::shared_column) + 1] += function.entries;
    return columns;
}

}  // namespace

FunctionSplitter::FunctionSplitter(const Record& record, const std::vector<double>& own_seconds)
    : record_(record), seconds_(own_seconds), fitting_(own_seconds.size()) {
    if (!record.regions.back().library) return;
    columns_ = with_columns_as_regions(record);
    splitter_.emplace(columns_);
    std::vector<double> sampled(seconds_.size());
    for (const record::Function& function : record.functions->list)
        sampled[function.region] += function.as_region ? function.seconds : 0;
    for (size_t region = 0; region < sampled.size(); ++region) {
        if (sampled[region] > 0) fitting_[region] = std::min(1.0, seconds_[region] / sampled[region]);
        seconds_[region] = std::max(0.0, seconds_[region] - sampled[region]);
    }
    for (const record::Function& function : record.functions->list) {
        if (function.as_region) seconds_[*function.as_region] += fitting_[function.region] * function.seconds;
    }
}

std::vector<FunctionSplitter::Rate> FunctionSplitter::rates_of_columns(std::string_view name) {
    const Functions& functions = *record_.functions;
    std::vector<Rate> rates(functions.seconds.size());
    const auto sums = functions.counters.find(name);
    if (sums == functions.counters.end()) return rates;
    const Counter& whole = *record_.counter(name);
    Counter counter{.description = whole.description,
                    .count = static_cast<Count>(std::min(sum_of(sums->second.shares), 1e30)),
                    .gap_ns = whole.gap_ns,
                    .peak_per_s = whole.peak_per_s,
                    .offset_ns = whole.offset_ns,
                    .longest_offset_ns = whole.longest_offset_ns,
                    .shares = sums->second.shares,
                    .kind_shares = sums->second.shares,
                    .squares = sums->second.squares};
    counter.shares.insert(counter.shares.begin() + Split::between_column, 0);
    // The samples blur a function's ends much as a counter's own steps do.
    counter.description.period_ns += functions.period_ns / 2;
    const Division division =
        counter.description.is_level ? divide_socket_level(columns_, counter) : splitter_->divide(counter);
    const double time = sum_of(functions.seconds);
    for (size_t column = 0; column < rates.size(); ++column) {
        const double share = functions.seconds[column] / time;
        if (share > 0) rates[column] = {division.fractions[column] / share, division.exclusive_errors[column] / share};
    }
    return rates;
}

Division FunctionSplitter::divide(std::string_view counter, Division division) {
    if (!splitter_) return division;
    const std::vector<Rate> rates = rates_of_columns(counter);
    const double contrast =
        record::is_countable(record_.counter(counter)->description.unit) ? contrast_of_counts : contrast_of_others;
    const double time = sum_of(seconds_);
    if (!(time > 0)) return division;

    // As fractions of the total, by the functions' own fit. A marked region has what no sample hit.
    const size_t regions = seconds_.size(), marked = record_.split.seconds.size() - 1;
    std::vector<double> amounts(regions), errors(regions);
    for (size_t region = 0; region < marked; ++region) {
        amounts[region] = seconds_[region] / time * rates[Functions::unsampled_column].rate;
        errors[region] = seconds_[region] / time * rates[Functions::unsampled_column].error;
    }
    for (const record::Function& function : record_.functions->list) {
        if (!function.as_region) continue;
        const double per_second = fitting_[function.region] / time, share = function.seconds * per_second;
        const auto [rate, error] = rates[function.column.value_or(Functions::shared_column)];
        const double unresolved = function.column ? function.brief_seconds * per_second : share;
        const double of_time = standard_errors * std::sqrt(function.variance) * share * rate;
        amounts[*function.as_region] += share * rate;
        errors[*function.as_region] += std::hypot(share * error, contrast * unresolved, of_time);
    }

    // Each region's parts are then scaled to what the markers' split gave it.
    const auto owner = [&](size_t region) { return region < marked ? region : record_.regions[region].parent; };
    std::vector<double> all_amounts(marked), all_errors(marked), all_seconds(marked);
    for (size_t region = 0; region < regions; ++region) {
        all_amounts[owner(region)] += amounts[region];
        all_errors[owner(region)] += errors[region];
        all_seconds[owner(region)] += seconds_[region];
    }
    if (marked == 1) division.exclusive_errors[0] = 0;  // it is the total
    const Division whole = division;
    for (size_t region = 0; region < regions; ++region) {
        const size_t own = owner(region);
        if (fitting_[own] == 0) continue;
        const double part =
            all_amounts[own] > 0 ? amounts[region] / all_amounts[own] : seconds_[region] / all_seconds[own];
        // Where the two fits differ, either may be wrong. But a part is off by no more than the rest is.
        const double difference = std::abs(whole.fractions[own] - all_amounts[own]);
        const double within =
            std::min(errors[region], all_errors[own] - errors[region]) + std::min(part, 1 - part) * difference;
        division.fractions[region] = part * whole.fractions[own];
        division.exclusive_errors[region] = within + part * whole.exclusive_errors[own];
        if (region >= marked) division.inclusive_errors[region] = division.exclusive_errors[region];
    }
    return division;
}

}  // namespace jobmeter::merge
