// A number that may be missing, with arithmetic through which "missing" and "estimated" survive.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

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

    static Figure whole(Count count) {
        return {is_whole, static_cast<uint64_t>(count), static_cast<uint64_t>(count >> 64)};
    }
    static Figure real(double value) {
        return std::isfinite(value) ? Figure{is_real, std::bit_cast<uint64_t>(value)} : missing(too_large);
    }
    static Figure missing(const Absent& absent) { return {is_missing, reinterpret_cast<uintptr_t>(&absent)}; }

    bool exists() const { return flags_ != 0; }
    bool known() const { return flags_ & (is_whole | is_real); }
    bool is_count() const { return flags_ & is_whole; }
    bool estimated() const { return flags_ & is_estimated; }
    const Absent* why_absent() const { return flags_ & is_missing ? reinterpret_cast<const Absent*>(low_) : nullptr; }
    Count count() const { return is_count() ? Count{high_} << 64 | low_ : 0; }
    double value() const { return flags_ & is_real ? std::bit_cast<double>(low_) : to_double(count()); }

    Figure estimated_if(bool doubtful) const {
        return {flags_ | (doubtful && known() ? is_estimated : 0), low_, high_};
    }
    Figure as_if_exact() const { return {flags_ & ~is_estimated, low_, high_}; }

    Figure as_real() const { return combine(*this, *this, value()); }

    // A count stays a count, and stays exact where the factor is 1.
    [[gnu::always_inline]] Figure scaled(double factor) const {
        if (!known() || factor == 1) return *this;
        const double product = value() * factor;
        if (!is_count()) return real(product).estimated_if(estimated());
        if (!(product < 0x1p128)) return missing(too_large);
        const Count rounded = product < 0x1p62 ? std::llrint(product) : static_cast<Count>(product);
        return whole(rounded).estimated_if(estimated());
    }

    // Of a count, exactly. The factor is above 0.
    Figure times(Count factor) const {
        if (!known()) return *this;
        if ((high_ || factor >> 64) && count() > ~Count{0} / factor) return missing(too_large);
        return whole(count() * factor).estimated_if(estimated());
    }

    [[gnu::always_inline]] friend Figure operator+(const Figure& a, const Figure& b) {
        if (!a.exists() || b.why_absent()) return a.why_absent() ? a : b;
        if (!b.exists() || a.why_absent()) return a;
        if (!a.is_count() || !b.is_count()) return combine(a, b, a.value() + b.value());
        const Count sum = a.count() + b.count();
        return sum < a.count() ? missing(too_large) : whole(sum).estimated_if(a.estimated() || b.estimated());
    }
    [[gnu::always_inline]] Figure& operator+=(const Figure& other) { return *this = *this + other; }

    // These give reals, and nothing if either side does not exist.
    [[gnu::always_inline]] friend Figure operator-(const Figure& a, const Figure& b) {
        return combine(a, b, a.value() - b.value());
    }
    [[gnu::always_inline]] friend Figure operator*(const Figure& a, const Figure& b) {
        return combine(a, b, a.value() * b.value());
    }
    [[gnu::always_inline]] friend Figure operator*(double factor, const Figure& a) {
        return combine(a, a, factor * a.value());
    }
    [[gnu::always_inline]] friend Figure ratio(const Figure& a, const Figure& b, const Absent& if_zero) {
        if (a.known() && b.known() && b.value() <= 0) return missing(if_zero);
        return combine(a, b, b.known() ? a.value() / b.value() : 0);
    }

private:
    static constexpr uint64_t is_missing = 1, is_whole = 2, is_real = 4, is_estimated = 8;

    Figure(uint64_t flags, uint64_t low, uint64_t high = 0) : flags_(flags), low_(low), high_(high) {}

    [[gnu::always_inline]] static Figure combine(const Figure& a, const Figure& b, double result) {
        if (a.known() && b.known()) return real(result).estimated_if(a.estimated() || b.estimated());
        if (!a.exists() || !b.exists()) return {};
        return a.why_absent() ? a : b;
    }

    // Plain words stay in registers, which a union or a variant does not, and a large merge makes a billion figures.
    uint64_t flags_ = 0, low_ = 0, high_ = 0;
};

}  // namespace jobmeter::merge
