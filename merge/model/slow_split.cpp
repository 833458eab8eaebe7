#include "merge/model/slow_split.hpp"

#include <limits>

namespace jobmeter::merge {
namespace {

constexpr double lag_of_a_level = 2;  // periods: it is a mean over the period before the one that it is held for
// A visit that starts and ends at random moments mixes a third of a sample, and nearly always half of that.
constexpr double periods_per_mixed_second = 6;
constexpr double blurred_by_lag = 1.5;    // a late sensor adds to the seconds that a sample mixes
constexpr double socket_sample_s = 0.01;  // while markers move

// A region's own code, or the region with what is nested in it.
struct SlowPart {
    double seconds = 0, stays = 0;
    double resolved_s = 0, blurred_s = 0;  // mixed with the rest: for the fit to tell apart, and split by time
};

class SlowSplit {
public:
    SlowSplit(const Record& record, const Counter& counter, bool is_of_socket)
        : record_{.time_ns = record.time_ns,
                  .regions = record.regions,
                  .split = record.split,
                  .members = record.members},
          counter_(counter),
          is_of_socket_(is_of_socket),
          period_s_(to_seconds(counter.description.period_ns)),
          lag_s_(period_s_ * (counter.description.is_level ? lag_of_a_level : 1)),
          own_(record.regions.size()),
          whole_(own_.size()) {
        counter_.description.period_ns = 0;  // its lag is judged here
        record_.split.kinds.reset();
        count_stays();
        blur();
    }

    Division divide(std::optional<double> highest_per_s) {
        Division division = Splitter{record_}.divide(counter_);
        const double time = whole_[0].seconds, counted = sum_of(counter_.shares);
        if ((own_.size() == 1 && !is_of_socket_) || !(time > 0) || !(counted > 0)) return division;

        // From here on, rates are fractions of the total in a second.
        const double peak = std::max(counter_.peak_per_s / counted, 1 / time);
        const double ceiling =
            std::max(peak, highest_per_s ? *highest_per_s / counter_.scale / counted : unseen_peak * peak);
        // What came before a visit may be the idle socket, which no region's mean shows.
        double lowest = is_of_socket_ ? 0 : peak;
        for (size_t region = 0; region < own_.size(); ++region) {
            if (own_[region].seconds > 0) lowest = std::min(lowest, division.fractions[region] / own_[region].seconds);
        }
        const double late_total_s = is_of_socket_ ? lag_s_ : 0;  // a launch's total is no more exact than a visit
        const auto error_of = [&](const SlowPart& part, double fraction) {
            if (!(part.seconds > 0)) return 0.0;
            const double rate = fraction / part.seconds;
            const double late_s = std::min({part.stays * lag_s_, lag_s_ + periods_per_mixed_second * part.resolved_s,
                                            part.seconds, std::max(time - part.seconds, 0.0) + late_total_s});
            const double error =
                late_s * std::max(rate - lowest, peak - rate) + blurred_by_lag * part.blurred_s * ceiling;
            return std::min(error, part.seconds * std::max(rate, ceiling - rate));
        };
        const std::vector<double> nested = with_nested(record_, division.fractions);
        for (size_t region = 0; region < own_.size(); ++region) {
            double &exclusive = division.exclusive_errors[region], &inclusive = division.inclusive_errors[region];
            exclusive = std::hypot(exclusive, error_of(own_[region], division.fractions[region]));
            inclusive = std::hypot(inclusive, error_of(whole_[region], nested[region]));
        }
        return division;
    }

private:
    // On the mean rank, as the split's seconds are.
    void count_stays() {
        const Split& split = record_.split;
        const auto seconds = by_region(record_, split.seconds), all_seconds = with_nested(record_, seconds);
        const auto calls = by_region(record_, split.calls);
        const auto all_thread_s = with_nested(record_, by_region(record_, split.thread_seconds));
        own_[0].stays = 1;
        for (size_t region = 0; region < own_.size(); ++region) {
            own_[region].seconds = seconds[region];
            whole_[region].seconds = all_seconds[region];
            if (region == 0 || record_.regions[region].library) continue;
            const double entries =
                all_thread_s[region] > 0 ? calls[region] * all_seconds[region] / all_thread_s[region] : 1;
            whole_[region].stays = entries;
            own_[region].stays += entries;
            own_[record_.regions[region].parent].stays += entries;  // each nested call interrupts one
        }
    }

    double visit_s(unsigned column) const {
        const SlowPart& part = own_[Split::region_of(column)];
        return part.stays > 0 ? part.seconds / part.stays : std::numeric_limits<double>::infinity();
    }

    // What samples of a whole period would have mixed, over what these did. Only the visits' ends grow with them.
    double mixing_at_period(const Mixing& pair) const {
        if (!is_of_socket_ || !(pair.seconds > 0)) return 1;
        const SlowPart &one = own_[Split::region_of(pair.first)], &other = own_[Split::region_of(pair.second)];
        const double at_ends = std::min({std::min(one.stays, other.stays) * period_s_ / 2, one.seconds, other.seconds});
        return std::max(1.0, std::min(period_s_ / socket_sample_s, at_ends / pair.seconds));
    }

    // A sensor that is late by about a visit gives one region's load to the next, and a fit would believe that without
    // a residual. So the shorter the visits, the more of their mixing is split by time.
    void blur() {
        Split& split = record_.split;
        for (Mixing& pair : split.mixed) {
            const double visit = std::min(visit_s(pair.first), visit_s(pair.second));
            const double blurred_s = lag_s_ > 0 ? pair.seconds / (1 + std::pow(visit / lag_s_, 2)) : 0;
            const double widened = mixing_at_period(pair);
            pair.seconds -= blurred_s;
            split.own[pair.first] += blurred_s;
            split.own[pair.second] += blurred_s;
            const auto add_to = [&](SlowPart& part) {
                part.resolved_s += widened * pair.seconds;
                part.blurred_s += widened * blurred_s;
            };
            unsigned one = Split::region_of(pair.first), other = Split::region_of(pair.second);
            if (one == other) continue;
            add_to(own_[one]);
            add_to(own_[other]);
            while (one != other) {  // up to the region that holds both
                unsigned& later = one > other ? one : other;
                add_to(whole_[later]);
                later = record_.regions[later].parent;
            }
        }
    }

    Record record_;
    Counter counter_;
    bool is_of_socket_;
    double period_s_, lag_s_;
    std::vector<SlowPart> own_, whole_;
};

}  // namespace

Division divide_slow_counter(const Record& record, const Counter& counter, std::optional<double> highest_per_s) {
    return SlowSplit{record, counter, false}.divide(highest_per_s);
}

Division divide_socket_level(const Record& record, const Counter& counter) {
    return SlowSplit{record, counter, true}.divide(std::nullopt);
}

}  // namespace jobmeter::merge
