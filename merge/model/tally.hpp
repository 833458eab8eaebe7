// Sums over ranks and sockets that keep track of what is missing or doubtful in them.
#pragma once

#include <algorithm>
#include <map>
#include <tuple>

#include "merge/base/quantities.hpp"
#include "merge/input/record.hpp"
#include "merge/model/conduct.hpp"

namespace jobmeter::merge {

class Tally {
public:
    static constexpr double tolerable_error = 0.1;

    // A socket's part, which may be off by `error`.
    void add_with_error(const Figure& part, double error) { add(part, part.value(), error); }

    // A rank's part. If it is estimated or was not sampled, its share of the time says whether that matters.
    void add_with_time(const Figure& part, uint64_t time_ns) {
        const double weight = to_double(time_ns) + 1;
        add(part.as_if_exact(), weight, part.estimated() ? weight : 0);
    }

    // For a sum to which a few ranks may give everything, whatever their time: it is estimated if theirs is too.
    void weigh_by_amount(const Figure& part) { estimated_amount_ += part.estimated() ? part.value() : 0; }

    Tally& operator+=(const Tally& other) {
        sum_ += other.sum_;
        if (other.absent_) keep(*other.absent_);
        parts_ += other.parts_;
        weight_ += other.weight_;
        doubt_ += other.doubt_;
        unsampled_ += other.unsampled_;
        estimated_amount_ += other.estimated_amount_;
        return *this;
    }

    // `lost`: why parts are absent that were never added; may be null.
    Figure total(const Absent* lost) const {
        const bool patchable =
            absent_ && absent_->cause == Cause::unsampled && unsampled_ <= most_unsampled * (weight_ + unsampled_);
        if (absent_ && !patchable) return Figure::missing(*absent_);
        if (lost && sum_.exists()) return Figure::missing(*lost);
        if (patchable) return sum_.scaled(1 + unsampled_ / weight_).estimated_if(true);
        return so_far();
    }
    Figure so_far() const {
        return sum_.estimated_if(doubt_ > tolerable_error * weight_ ||
                                 estimated_amount_ > tolerable_error * std::abs(sum_.value()));
    }
    // Its parts keep their errors, and lose any other doubt.
    Tally as_if_exact() const {
        Tally exact = *this;
        exact.sum_ = sum_.as_if_exact();
        return exact;
    }
    double error() const { return doubt_; }  // of parts that were added with one
    size_t parts() const { return parts_; }

private:
    static constexpr double most_unsampled = 0.2;

    [[gnu::always_inline]] void add(Figure part, double weight, double doubt) {
        if (part.known()) {
            sum_ += part;
            ++parts_;
            weight_ += weight;
            doubt_ += doubt;
        } else if (const Absent* absent = part.why_absent()) {
            keep(*absent);
            unsampled_ += weight;
        }
    }
    void keep(const Absent& absent) {
        if (!absent_ || (absent_->cause == Cause::unsampled && absent.cause != Cause::unsampled)) absent_ = &absent;
    }

    Figure sum_;
    const Absent* absent_ = nullptr;
    size_t parts_ = 0;
    double weight_ = 0, doubt_ = 0, unsampled_ = 0, estimated_amount_ = 0;
};

// Of ranks with equal times, the lowest is named.
struct RankTimes {
    void add(RankId rank, uint64_t time_ns) { *this += {1, time_ns, time_ns, time_ns, rank, rank}; }

    RankTimes& operator+=(const RankTimes& other) {
        if (!other.ranks) return *this;
        has_several_worlds |= other.has_several_worlds || (ranks && other.fastest.world != fastest.world);
        if (!ranks || std::tie(other.min_ns, other.fastest) < std::tie(min_ns, fastest)) {
            min_ns = other.min_ns;
            fastest = other.fastest;
        }
        if (!ranks || std::tie(max_ns, other.slowest) < std::tie(other.max_ns, slowest)) {
            max_ns = other.max_ns;
            slowest = other.slowest;
        }
        ranks += other.ranks;
        sum_ns += other.sum_ns;
        return *this;
    }

    size_t ranks = 0;
    Count sum_ns = 0;
    uint64_t min_ns = 0, max_ns = 0;
    RankId fastest, slowest;
    bool has_several_worlds = false;
};

struct Tallies : ByQuantity<Tally, Quantity::cpu_time> {
    void add_rank(const Quantities& quantities, const Sums& sums, uint64_t time_ns) {
        for (const Quantity quantity : quantities.of_ranks) (*this)[quantity].add_with_time(sums[quantity], time_ns);
        (*this)[Quantity::flops].weigh_by_amount(sums[Quantity::flops]);
    }

    Tallies& operator+=(const Tallies& other) {
        for (size_t i = 0; i < items.size(); ++i) items[i] += other.items[i];
        if (apart.size() < other.apart.size()) apart.resize(other.apart.size());
        for (size_t i = 0; i < other.apart.size(); ++i) apart[i] += other.apart[i];
        times += other.times;
        for (const auto& [round, more] : other.times_by_round) times_by_round[round] += more;
        return *this;
    }

    RankTimes times;
    std::map<unsigned, RankTimes> times_by_round;  // only in a run of several
};

struct RegionTallies {
    Figure calls = Figure::whole(0);
    Tallies inclusive, exclusive;
    Conduct conduct;
};

}  // namespace jobmeter::merge
