#include "launcher/options/control_text.hpp"

#include <fmt/format.h>
#include <strings.h>

#include <cmath>
#include <set>

#include "common/os/error.hpp"
#include "common/os/text.hpp"

namespace jobmeter {
namespace {

// A bare number is refused: 1800 and 1.8 would both be guesses.
unsigned parse_steps(const Control& control, std::string_view text) {
    text = trim(text);
    double number = 0;
    const char* rest = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
    const std::string unit(trim(text.substr(rest - text.data())));
    for (const auto& [name, size] : control.units) {
        const double steps = number * size / control.step, whole = std::round(steps);
        if (strcasecmp(unit.c_str(), name) == 0 && std::abs(steps - whole) < 1e-6 && whole >= 1 &&
            whole <= control.most_steps) {
            return static_cast<unsigned>(whole);
        }
    }
    throw Error(fmt::format("'{}' is not a valid {}", text, control.title), control.how_to_write);
}

}  // namespace

std::string option_of(const Control& control) { return std::string("--") + control.name; }

StepRange parse_range(const Control& control, std::string_view text) {
    const size_t colon = text.find(':');
    const StepRange range{parse_steps(control, text.substr(0, colon)), parse_steps(control, text.substr(colon + 1))};
    if (range.min > range.max)
        throw Error(fmt::format("the range {} runs backwards", text), "give the lower value first");
    if (control.is_ceiling && range.min != range.max)
        throw Error(fmt::format("a {} is one value, and no range such as {}", control.title, text),
                    control.how_to_write);
    return range;
}

std::vector<unsigned> parse_series(const Control& control, std::string_view text) {
    std::set<unsigned> values;
    const std::vector<std::string_view> bounds = split(text, ':');
    if (bounds.size() == 1) {
        for (const std::string_view one : split(text, ',')) values.insert(parse_steps(control, one));
    } else if (bounds.size() == 3) {
        const unsigned last = parse_steps(control, bounds[1]), stride = parse_steps(control, bounds[2]);
        for (unsigned value = parse_steps(control, bounds[0]); value <= last; value += stride) values.insert(value);
    }
    if (values.empty()) {
        throw Error(fmt::format("'{}' gives no {} to sweep", text, control.title),
                    fmt::format("write FIRST:LAST:STEP, as in {}", control.example_series));
    }
    return {values.begin(), values.end()};
}

std::string value_text(const Control& control, unsigned steps) {
    const auto& [name, size] = control.units.front();
    return fmt::format("{:.{}f}{}", steps * control.step / size, control.decimals, name);
}

}  // namespace jobmeter
