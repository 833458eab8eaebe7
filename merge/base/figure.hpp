// A number that may be missing, with arithmetic through which "missing" and "estimated" survive.
#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

namespace jobmeter::merge {

using Count = unsigned __int128;

inline double to_double(Count count) {
    // Converting all 128 bits is a library call, and the merge does this millions of times.
    return count >> 63 ? static_cast<double>(count) : static_cast<double>(static_cast<int64_t>(count));
}

inline double to_seconds(Count nanoseconds) { return to_double(nanoseconds) / 1e9; }

// Why a figure is missing. Figures point to it, so it is a constant or belongs to the run.
struct Gap {
    std::string reason;
    std::string remedy;
    std::vector<std::string> hosts;  // where the figure itself belongs to no host
    bool by_chance = false;          // sampling passed it by, so others like it may stand in
};

inline const Gap too_large{"the figure is too large to hold", "check the records: no hardware counts that far"};

class Figure {
public:
    // Does not exist here, as HBM traffic on most processors: reports leave it out, and sums pass over it.
    Figure() = default;

    static Figure whole(Count count) {
        Figure figure{Kind::count};
        figure.count_ = count;
        return figure;
    }
    static Figure real(double value) {
        if (!std::isfinite(value)) return missing(too_large);
        Figure figure{Kind::real};
        figure.real_ = value;
        return figure;
    }
    static Figure missing(const Gap& gap) {
        Figure figure{Kind::missing};
        figure.gap_ = &gap;
        return figure;
    }

    bool exists() const { return kind_ != Kind::nothing; }
    bool known() const { return kind_ >= Kind::count; }
    bool is_count() const { return kind_ == Kind::count; }
    bool estimated() const { return estimated_; }
    const Gap* gap() const { return kind_ == Kind::missing ? gap_ : nullptr; }
    Count count() const { return is_count() ? count_ : 0; }
    double value() const { return kind_ == Kind::real ? real_ : to_double(count()); }

    Figure estimated_if(bool doubtful) const { return with_estimated(estimated_ || doubtful); }
    Figure with_estimated(bool estimated) const {
        Figure figure = *this;
        figure.estimated_ = estimated && known();
        return figure;
    }

    Figure as_real() const { return combine(*this, *this, value()); }

    // A count stays a count, and stays exact where the factor is 1.
    Figure scaled(double factor) const {
        if (!known() || factor == 1) return *this;
        const double product = value() * factor;
        if (!is_count()) return real(product).estimated_if(estimated_);
        if (!(product < 0x1p128)) return missing(too_large);
        const Count rounded = product < 0x1p62 ? std::llrint(product) : static_cast<Count>(product);
        return whole(rounded).estimated_if(estimated_);
    }

    friend Figure operator+(const Figure& a, const Figure& b) {
        if (!a.exists() || b.gap()) return a.gap() ? a : b;
        if (!b.exists() || a.gap()) return a;
        if (!a.is_count() || !b.is_count()) return combine(a, b, a.value() + b.value());
        const Count sum = a.count_ + b.count_;
        return sum < a.count_ ? missing(too_large) : whole(sum).estimated_if(a.estimated_ || b.estimated_);
    }
    Figure& operator+=(const Figure& other) { return *this = *this + other; }

    // These give reals, and nothing if either side does not exist.
    friend Figure operator-(const Figure& a, const Figure& b) { return combine(a, b, a.value() - b.value()); }
    friend Figure operator*(const Figure& a, const Figure& b) { return combine(a, b, a.value() * b.value()); }
    friend Figure operator*(double factor, const Figure& a) { return combine(a, a, factor * a.value()); }
    friend Figure ratio(const Figure& a, const Figure& b, const Gap& if_zero) {
        if (a.known() && b.known() && b.value() <= 0) return missing(if_zero);
        return combine(a, b, b.known() ? a.value() / b.value() : 0);
    }

private:
    enum class Kind : uint8_t { nothing, missing, count, real };

    explicit Figure(Kind kind) : kind_(kind) {}

    static Figure combine(const Figure& a, const Figure& b, double result) {
        if (a.known() && b.known()) return real(result).estimated_if(a.estimated_ || b.estimated_);
        if (!a.exists() || !b.exists()) return {};
        return a.gap() ? a : b;
    }

    union {
        Count count_ = 0;
        double real_;
        const Gap* gap_;
    };
    Kind kind_ = Kind::nothing;
    bool estimated_ = false;
};

}  // namespace jobmeter::merge
