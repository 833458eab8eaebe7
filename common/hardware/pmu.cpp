#include "common/hardware/pmu.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <map>

#include "common/os/error.hpp"

namespace jobmeter {
namespace {

// Some drivers number their boxes by address. Decimal numbers keep their order when they are read so too.
std::optional<std::uint64_t> box_number(std::string_view name, std::string_view family) {
    if (name == family) return 0;
    if (!name.starts_with(family) || name[family.size()] != '_') return std::nullopt;
    return parse_integer<std::uint64_t>(name.substr(family.size() + 1), 16);
}

std::optional<std::uint64_t> term_value(std::string_view text) {
    const bool hex = text.starts_with("0x") || text.starts_with("0X");
    return parse_integer<std::uint64_t>(text.substr(hex ? 2 : 0), hex ? 16 : 10);
}

// `format` is "config:0-7,32-35": the value's bits fill these from the lowest up.
bool place_bits(perf_event_attr& attr, std::string_view format, std::uint64_t value) {
    const size_t colon = format.find(':');
    const std::string_view field = format.substr(0, colon);
    auto* word = field == "config"    ? &attr.config
                 : field == "config1" ? &attr.config1
                 : field == "config2" ? &attr.config2
                                      : nullptr;
    const auto bits = parse_cpu_list(format.substr(colon + 1));
    if (!word || !bits || bits->empty() || *bits->rbegin() > 63) return false;
    for (const int bit : *bits) {
        *word |= (value & 1) << bit;
        value >>= 1;
    }
    return value == 0;
}

}  // namespace

std::optional<Pmu> Pmu::find(Kernel& kernel, const std::string& name) {
    const auto type = kernel.read_integer<std::uint32_t>(fmt::format("{}/{}/type", pmu_directory, name));
    return type ? std::optional(Pmu(kernel, name, *type)) : std::nullopt;
}

std::vector<Pmu> Pmu::boxes(Kernel& kernel, std::string_view families) {
    std::map<std::uint64_t, std::string> names;
    for (const std::string& name : kernel.list(std::string(pmu_directory))) {
        for (const std::string_view family : split(families, '|')) {
            if (const auto number = box_number(name, family)) names[*number] = name;
        }
    }
    std::vector<Pmu> found;
    for (const auto& [number, name] : names) {
        if (auto pmu = find(kernel, name)) found.push_back(std::move(*pmu));
    }
    return found;
}

std::string Pmu::path(std::string_view file) const { return fmt::format("{}/{}/{}", pmu_directory, name_, file); }

perf_event_attr Pmu::encode(std::string_view terms) const {
    perf_event_attr attr{};
    attr.type = type_;
    const std::vector<std::string> known = kernel_->list(path("format"));
    for (const std::string_view term : split(terms, ',')) {
        const size_t equals = term.find('=');
        const std::string key(trim(term.substr(0, equals)));
        if (std::find(known.begin(), known.end(), key) == known.end()) {
            throw Error(fmt::format("the PMU {} has no term '{}'", name_, key),
                        fmt::format("its terms are: {}", fmt::join(known, ", ")));
        }
        const std::string format = kernel_->read_text(path("format/" + key)).value_or("");
        const auto value = equals == std::string_view::npos ? 1 : term_value(trim(term.substr(equals + 1)));
        if (!value || !place_bits(attr, format, *value)) {
            throw Error(fmt::format("'{}' does not fit the PMU {}", term, name_),
                        fmt::format("give '{}' a whole number that fits the bits {}", key, format));
        }
    }
    return attr;
}

std::optional<std::string> Pmu::alias(const std::string& event) const {
    return kernel_->read_text(path("events/" + event));
}

int Pmu::capability(const std::string& name) const {
    return static_cast<int>(term_value(kernel_->read_text(path("caps/" + name)).value_or("")).value_or(0));
}

double Pmu::alias_scale(const std::string& event) const { return leading_real(alias(event + ".scale").value_or("")); }

int read_group(Kernel& kernel, int fd, size_t members, std::vector<std::uint64_t>& values) {
    std::array<std::uint64_t, 64> words;
    const ssize_t size = kernel.read(fd, words.data(), sizeof words);
    if (size < 0) return static_cast<int>(-size);
    if (static_cast<size_t>(size) != (3 + members) * sizeof words[0] || words[0] != members) return ENODATA;
    values.insert(values.end(), words.begin() + 1, words.begin() + 3 + members);
    return 0;
}

}  // namespace jobmeter
