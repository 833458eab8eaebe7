#include "launcher/commands/doctor/validation.hpp"

#include <algorithm>
#include <cmath>

#include "merge/merge.hpp"

namespace jobmeter {
namespace {

using Value = std::optional<double>;

class RegionFigures {
public:
    RegionFigures(const nlohmann::json& report, const std::string& name) {
        for (const nlohmann::json& region : report.at("regions")) {
            if (region.at("path").at(0) == name) metrics_ = region.at("metrics");
        }
    }

    Value operator[](const std::string& metric) const {
        const auto found = metrics_.find(metric);
        return found != metrics_.end() && found->is_number() ? Value(found->get<double>()) : std::nullopt;
    }

    // Wherever the array lay: in DDR or in high-bandwidth memory. In cache mode both count, and the larger is right.
    Value bytes(const std::string& way) const {
        std::map<std::string, std::vector<Value>> by_way;
        for (const merge::MetricInView& metric : merge::doctor_bytes())
            by_way[metric.label].push_back((*this)[metric.name]);
        if (way == "read" && !by_way[way][0]) return by_way["both"][0];  // reading alone makes reads alone
        return std::ranges::max(by_way[way]);
    }

private:
    nlohmann::json metrics_ = nlohmann::json::object();
};

Value scaled(Value value, double factor) { return value ? Value(*value * factor) : std::nullopt; }

Value bytes_beyond_rest(const RegionFigures& busy, const RegionFigures& rest, const std::string& way) {
    const Value bytes = busy.bytes(way), resting = rest.bytes(way);
    if (!bytes || !resting || !(rest["time_s"] > 0)) return std::nullopt;
    return *bytes - *resting * busy["time_s"].value_or(0) / rest["time_s"].value_or(1);
}

}  // namespace

std::vector<Check> validate(const nlohmann::json& report, const KnownWork& work) {
    const RegionFigures rest(report, "rest"), read(report, "read"), write(report, "write"), compute(report, "compute");
    const double per_socket = 1.0 / std::max<size_t>(report.at("sockets").size(), 1);
    // A cache may keep its size of the array, and prefetchers and directories add a little.
    const double least = std::min(0.85, std::floor(100 * (0.975 - work.cached)) / 100);
    std::vector<Check> checks{
        {"bytes read, counted / moved", "", scaled(bytes_beyond_rest(read, rest, "read"), 1 / work.read), least, 1.15},
        {"bytes written, counted / moved", "", scaled(bytes_beyond_rest(write, rest, "write"), 1 / work.write), least,
         1.15},
        {"FLOPs, counted / done", "", scaled(compute["flops"], 1 / work.compute), 0.95, 1.05},
        {"bad speculation, random jumps", "", RegionFigures(report, "branch")["tma_bad_speculation"], 0.1, 0.9},
        {"bad speculation while computing", "", compute["tma_bad_speculation"], 0, 0.08},
        {"back-end bound while reading", "", read["tma_backend_bound"], 0.3, 1},
    };
    for (const merge::MetricInView& metric : merge::doctor_checks()) {
        const Value value = (metric.while_reading ? read : compute)[metric.name];
        const double factor = metric.factor * (metric.adds_over_sockets ? per_socket : 1);
        checks.push_back({metric.label, metric.unit, scaled(value, factor), metric.low, metric.high});
    }
    return checks;
}

}  // namespace jobmeter
