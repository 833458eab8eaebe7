#include "common/os/cpu_set.hpp"

#include <algorithm>
#include <iterator>

#include "common/os/text.hpp"

namespace jobmeter {

std::optional<CpuSet> parse_cpu_list(std::string_view text) {
    CpuSet cpus;
    for (const std::string_view range : split(trim(text), ',')) {
        const size_t dash = range.find('-');
        const auto first = parse_integer<int>(range.substr(0, dash));
        const auto last = dash == std::string_view::npos ? first : parse_integer<int>(range.substr(dash + 1));
        if (!first || !last || *first > *last || *last >= max_cpus) return std::nullopt;
        for (int cpu = *first; cpu <= *last; ++cpu) cpus.insert(cpus.end(), cpu);
    }
    return cpus;
}

CpuSet intersection(const CpuSet& a, const CpuSet& b) {
    CpuSet both;
    std::set_intersection(a.begin(), a.end(), b.begin(), b.end(), std::inserter(both, both.end()));
    return both;
}

}  // namespace jobmeter
