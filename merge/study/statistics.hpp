// Means over runs, and how far chance may have moved them.
#pragma once

#include <cstddef>

#include "merge/base/figure.hpp"

namespace jobmeter::merge::study {

// The value that Student's t exceeds with this chance, which is below a half. `freedom` is at least 1.
double student_t(double chance, size_t freedom);

// One figure in each of several runs. If a run lacks it there is no mean, as the others need not be typical; and if one
// is estimated, so is the mean.
class Sample {
public:
    void add(Figure figure);

    size_t size() const { return size_; }
    size_t known() const { return known_; }
    Figure mean() const;  // of one run, its figure exactly
    // These do not exist for one run.
    Figure deviation() const;
    Figure interval() const;  // half the width of that which holds the true mean 95 times in 100

private:
    Figure first_;  // that exists
    double mean_ = 0, squares_ = 0;
    unsigned size_ = 0, known_ = 0;
    bool estimated_ = false;
};

// An estimate with the half-width of its 95% interval, which does not exist unless both sides were repeated.
struct Estimate {
    Figure value, interval;
};

// These take the two samples as independent, with variances of their own (Welch).
Estimate ratio_of(const Sample& above, const Sample& below);
Estimate change_in_percent(const Sample& from, const Sample& to);
Estimate change_in_points(const Sample& from, const Sample& to);  // of a share

// The scatter, relative to their means, that samples of few runs each have in common.
class PooledScatter {
public:
    void add(const Sample& sample);

    size_t freedom() const { return freedom_; }
    // How far, with that chance, the ratio of two means errs to one side. Both samples have several runs.
    double doubt_of_ratio(const Sample& above, const Sample& below, double chance) const;

private:
    double squares_ = 0;
    size_t freedom_ = 0;
};

}  // namespace jobmeter::merge::study
