// A number that may be missing, with arithmetic through which "missing" and "estimated" survive.
#pragma once

#include <cmath>
#include <cstdint>

#include "common/record/missing.hpp"

namespace jobmeter::merge {

using Count = unsigned __int128;

inline double to_double(Count count) {
    // Converting all 128 bits is a library call, and the merge does this millions of times.
    return count >> 63 ? static_cast<double>(count) : static_cast<double>(static_cast<int64_t>(count));
}

inline double to_seconds(Count nanoseconds) { return to_double(nanoseconds) / 1e9; }

inline const Absent too_large{"the figure is too large to hold", "check the records: no hardware counts that far"};

class Figure {
public:
    // Does not exist here, as HBM traffic on most processors: reports leave it out, and sums pass over it.
    Figure() = default;

    // Missing from 2^112 on.
    [[gnu::always_inline]] static Figure whole(Count count) {
        return count >> exact_bits ? large(count) : Figure{static_cast<double>(static_cast<int64_t>(count)), is_whole};
    }
    static Figure real(double value) { return std::isfinite(value) ? Figure{value, is_real} : missing(too_large); }
    static Figure missing(const Absent& absent) { return {0, reinterpret_cast<intptr_t>(&absent) | is_missing}; }

    bool exists() const { return tag_ != 0; }
    bool known() const { return tag_ & is_known; }
    bool is_count() const { return (tag_ & kind_bits) == is_whole; }
    bool estimated() const { return tag_ & is_estimated; }
    const Absent* why_absent() const {
        return (tag_ & kind_bits) == is_missing ? reinterpret_cast<const Absent*>(tag_ - is_missing) : nullptr;
    }
    Count count() const {
        if (!is_count()) return 0;
        return value_ < exact_limit ? static_cast<int64_t>(value_) : static_cast<Count>(value_) + (tag_ >> flag_bits);
    }
    double value() const { return value_; }  // 0 unless it is known

    Figure estimated_if(bool doubtful) const { return {value_, tag_ | (doubtful && known() ? is_estimated : 0)}; }
    Figure as_if_exact() const { return {value_, tag_ & ~is_estimated}; }

    // A count stays a count, and stays exact where the factor is 1.
    [[gnu::always_inline]] Figure scaled(double factor) const {
        if (!known() || factor == 1) return *this;
        const double product = value_ * factor;
        if (!is_count()) return real(product).estimated_if(estimated());
        if (!(product < count_limit)) return missing(too_large);
        return whole(product < 0x1p62 ? std::llrint(product) : static_cast<Count>(product)).estimated_if(estimated());
    }

    // Of a count, exactly.
    Figure times(Count factor) const {
        if (!known()) return *this;
        if (value_ * to_double(factor) >= count_limit) return missing(too_large);
        return whole(count() * factor).estimated_if(estimated());
    }

    [[gnu::always_inline]] friend Figure operator+(Figure a, Figure b) {
        if (!a.known() || !b.known()) return !a.exists() || (a.known() && b.exists()) ? b : a;
        const double sum = a.value_ + b.value_;
        if (!a.is_count() || !b.is_count()) return combine(a, b, sum);
        if (sum < exact_limit) return {sum, a.tag_ | b.tag_};
        return large(a.count() + b.count()).estimated_if(a.estimated() || b.estimated());
    }
    [[gnu::always_inline]] Figure& operator+=(Figure other) { return *this = *this + other; }

    // These give reals, and nothing if either side does not exist.
    friend Figure operator-(Figure a, Figure b) { return combine(a, b, a.value_ - b.value_); }
    friend Figure operator*(Figure a, Figure b) { return combine(a, b, a.value_ * b.value_); }
    friend Figure operator*(double factor, Figure a) { return combine(a, a, factor * a.value_); }
    [[gnu::always_inline]] friend Figure ratio(Figure a, Figure b, const Absent& if_zero) {
        if (a.known() && b.known() && b.value_ <= 0) return missing(if_zero);
        return combine(a, b, b.known() ? a.value_ / b.value_ : 0);
    }

private:
    static constexpr int64_t is_missing = 1, is_whole = 2, is_real = 3, kind_bits = 3, is_known = 2, is_estimated = 4;
    static constexpr int flag_bits = 3, exact_bits = 53;
    static constexpr double exact_limit = 0x1p53, count_limit = 0x1p112;
    static_assert(alignof(Absent) >= 1 << flag_bits);

    Figure(double value, int64_t tag) : value_(value), tag_(tag) {}

    static Figure large(Count count) {
        const auto nearest = static_cast<double>(count);
        if (nearest >= count_limit) return missing(too_large);
        return {nearest, static_cast<int64_t>(count - static_cast<Count>(nearest)) << flag_bits | is_whole};
    }

    [[gnu::always_inline]] static Figure combine(Figure a, Figure b, double result) {
        if (a.known() && b.known()) return real(result).estimated_if(a.estimated() || b.estimated());
        if (!a.exists() || !b.exists()) return {};
        return a.why_absent() ? a : b;
    }

    // Two plain words travel in registers, which a variant does not, and a large merge makes a billion figures.
    double value_ = 0;  // of a count: the nearest double
    int64_t tag_ = 0;   // above the flags: what a count differs from that by, or the address of an Absent
};

}  // namespace jobmeter::merge
