#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "merge/base/metrics.hpp"

namespace jobmeter::merge {

// The most prominent place in which a metric is null.
enum class Scope {
    run,      // for the job, a socket or a rank as a whole
    regions,  // in some region's `metrics`
    details,  // only in `exclusive` or ranks.csv
};

// Every null of the reports, by metric and reason. It is filled by evaluating what the reports show, so none is missed.
class Unavailable {
public:
    struct Key {
        const Metric* metric;
        std::string reason, remedy;
        auto operator<=>(const Key&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads <=>
    };
    struct Extent {
        Scope scope = Scope::details;
        std::set<std::string> hosts;
        Cause cause = Cause::unknown;
    };

    // `host` may be null.
    void note(const Metric& metric, const Absent& absent, Scope scope, const std::string* host) {
        Extent& extent = entries_[{&metric, absent.reason, absent.remedy}];
        extent.scope = std::min(extent.scope, scope);
        extent.cause = absent.cause;
        extent.hosts.insert(absent.hosts.begin(), absent.hosts.end());
        if (host) extent.hosts.insert(*host);
    }

    void note_all(std::span<const Metric> metrics, const Sums& sums, Scope scope, const std::string* host = nullptr) {
        for (const Metric& metric : metrics) {
            if (const Absent* absent = metric.of(sums).why_absent()) note(metric, *absent, scope, host);
        }
    }

    const std::map<Key, Extent>& entries() const { return entries_; }

private:
    std::map<Key, Extent> entries_;
};

}  // namespace jobmeter::merge
