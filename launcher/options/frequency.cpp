#include "launcher/options/frequency.hpp"

#include <fmt/format.h>
#include <strings.h>

#include <cmath>
#include <set>

#include "common/os/error.hpp"
#include "common/os/text.hpp"

namespace jobmeter {
namespace {

// A bare number is refused: 1800 and 1.8 would both be guesses.
unsigned parse_ratio(std::string_view text) {
    constexpr std::pair<const char*, double> units[] = {{"GHz", 1e9}, {"MHz", 1e6}, {"kHz", 1e3}, {"Hz", 1}};
    text = trim(text);
    double number = 0;
    const char* rest = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
    const std::string unit(trim(text.substr(rest - text.data())));
    for (const auto& [name, hertz] : units) {
        const double ratio = number * hertz / UncoreRatios::step_hz, whole = std::round(ratio);
        if (strcasecmp(unit.c_str(), name) == 0 && std::abs(ratio - whole) < 1e-6 && whole >= 1 &&
            whole <= UncoreRatios::highest) {
            return static_cast<unsigned>(whole);
        }
    }
    throw Error(fmt::format("'{}' is not an uncore frequency", text),
                "give a multiple of 100 MHz with its unit and a decimal point, such as 1.8GHz");
}

}  // namespace

UncoreRatios parse_uncore_frequency(std::string_view text) {
    const size_t colon = text.find(':');
    const UncoreRatios ratios{parse_ratio(text.substr(0, colon)), parse_ratio(text.substr(colon + 1))};
    if (ratios.min > ratios.max)
        throw Error(fmt::format("the range {} runs backwards", text), "give the lower frequency first");
    return ratios;
}

std::vector<unsigned> parse_uncore_sweep(std::string_view text) {
    std::set<unsigned> ratios;
    const std::vector<std::string_view> bounds = split(text, ':');
    if (bounds.size() == 1) {
        for (const std::string_view one : split(text, ',')) ratios.insert(parse_ratio(one));
    } else if (bounds.size() == 3) {
        const unsigned last = parse_ratio(bounds[1]), step = parse_ratio(bounds[2]);
        for (unsigned ratio = parse_ratio(bounds[0]); ratio <= last; ratio += step) ratios.insert(ratio);
    }
    if (ratios.empty()) {
        throw Error(fmt::format("'{}' gives no frequencies to sweep", text),
                    "write FIRST:LAST:STEP, as in 1.2GHz:2.4GHz:0.2GHz");
    }
    return {ratios.begin(), ratios.end()};
}

std::string ratio_text(unsigned ratio) { return fmt::format("{}.{}GHz", ratio / 10, ratio % 10); }

}  // namespace jobmeter
