#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cerrno>

#include "agent/meters/hsmp.hpp"
#include "agent/meters/routes.hpp"

namespace jobmeter {
namespace {

constexpr double register_range = 4294967296.0;

struct Zone {
    std::string path, package_path;
};

// Zones are numbered in the order of registration, so only their names say what they are. The second view of a
// desktop package, intel-rapl-mmio, is passed over.
std::vector<Zone> find_zones(Kernel& kernel, const Socket& socket, const EnergyDomain& domain) {
    const std::string root = "/sys/class/powercap/", package = fmt::format("package-{}", socket.package);
    const std::vector<std::string> entries = kernel.list(root);
    std::vector<Zone> zones;
    size_t packages = 0;
    for (const std::string& entry : entries) {
        if (!entry.starts_with("intel-rapl:") || std::count(entry.begin(), entry.end(), ':') != 1) continue;
        const std::string name = kernel.read_text(root + entry + "/name").value_or("");
        // Some kernels give each chiplet of an AMD package a zone, and each holds the whole package.
        if ((name != package && !name.starts_with(package + "-die-")) || ++packages > socket.dies.size()) continue;
        if (domain.powercap_zone.empty()) zones.push_back({root + entry, root + entry});
        for (const std::string& child : entries) {
            if (child.starts_with(entry + ":") && kernel.read_text(root + child + "/name") == domain.powercap_zone) {
                zones.push_back({root + child, root + entry});
            }
        }
    }
    return zones.size() == socket.dies.size() ? zones : std::vector<Zone>{};
}

// In microjoules. The file holds the highest reading, which is one step short of the range.
std::optional<double> range_of(Kernel& kernel, const std::string& zone) {
    const auto highest = kernel.read_integer<std::uint64_t>(zone + "/max_energy_range_uj");
    if (!highest || *highest == 0) return std::nullopt;
    return static_cast<double>(*highest) * register_range / (register_range - 1);
}

int read_zone(Kernel& kernel, const CounterGroup& group, std::vector<std::uint64_t>& values) {
    const auto microjoules = kernel.read_integer_from(group.fd.get());
    values.push_back(microjoules.value_or(0));
    return microjoules ? 0 : ENODATA;
}

}  // namespace

const Meter powercap_meter{.route = "powercap", .read = read_zone};

std::optional<double> powercap_range(Kernel& kernel, const Socket& socket, const EnergyDomain& domain) {
    const std::vector<Zone> zones = find_zones(kernel, socket, domain);
    const auto range = zones.empty() ? std::nullopt : range_of(kernel, zones.front().path);
    return range ? std::optional(*range / 1e6) : std::nullopt;
}

std::vector<PowerConstraint> lasting_constraints(Kernel& kernel, const Socket& socket) {
    constexpr int most_constraints = 3;
    std::vector<PowerConstraint> found;
    for (const Zone& zone : find_zones(kernel, socket, {})) {
        for (int index = 0; index < most_constraints; ++index) {
            const std::string files = fmt::format("{}/constraint_{}_", zone.path, index);
            if (kernel.read_text(files + "name") != "long_term") continue;
            found.push_back({zone.path, files});
            break;
        }
    }
    return found.size() == socket.dies.size() ? found : std::vector<PowerConstraint>{};
}

std::map<std::string, double> power_limits(Kernel& kernel, const Socket& socket) {
    struct Limit {
        const char *key, *file;
        HsmpMessage message;
    };
    // What powercap calls the maximum of this limit is the processor's thermal design power.
    constexpr Limit limits[] = {{find_control("power-cap")->max_key, "power_limit_uw", HsmpMessage::power_limit},
                                {"default_power_limit_w", "max_power_uw", HsmpMessage::highest_power_limit}};
    const std::vector<PowerConstraint> constraints = lasting_constraints(kernel, socket);
    const Fd hsmp =
        constraints.empty() && socket.cpu.vendor == Vendor::amd ? kernel.open(hsmp_device, O_RDONLY).fd : Fd();
    std::map<std::string, double> watts;
    for (const auto& [key, file, message] : limits) {
        for (const PowerConstraint& constraint : constraints) {
            if (const auto microwatts = kernel.read_integer<std::uint64_t>(constraint.files + file); microwatts > 0U)
                watts[key] += static_cast<double>(*microwatts) / 1e6;
        }
        std::uint64_t milliwatts = 0;
        if (hsmp && !exchange_with_hsmp(kernel, hsmp.get(), socket.package, message, milliwatts) && milliwatts > 0)
            watts[key] = static_cast<double>(milliwatts) / 1e3;
    }
    return watts;
}

Attempt open_powercap(Kernel& kernel, const Socket& socket, const EnergyDomain& domain) {
    const std::vector<Zone> zones = find_zones(kernel, socket, domain);
    const auto range = zones.empty() ? std::nullopt : range_of(kernel, zones.front().path);
    if (!range) return Obstacle{"powercap has no zone for it", "", Cause::unsupported};

    Source source{.meter = &powercap_meter, .scale = 1e-6, .range = static_cast<std::uint64_t>(*range)};
    // The range gives away the unit that the kernel applied: rounded for the fixed one, and wrong on some kernels.
    const DramUnit unit = socket.cpu.row && domain.powercap_zone == "dram" ? socket.cpu.row->energy.dram : DramUnit{};
    if (unit == DramUnit::fixed) source.scale = register_range / (1 << 16) / *range;
    if (unit == DramUnit::as_package_always) {
        source.scale *= range_of(kernel, zones.front().package_path).value_or(*range) / *range;
    }
    for (const Zone& zone : zones) {
        Opened opened = kernel.open(zone.path + "/energy_uj", O_RDONLY);
        if (opened.error == EACCES) {
            return Obstacle{"only root may read powercap", capability_remedy(kernel, "cap_dac_read_search"),
                            Cause::denied};
        }
        if (!opened.fd)
            return Obstacle{fmt::format("powercap cannot be opened ({})", error_text(opened.error)), "",
                            Cause::unsupported};
        source.groups.push_back({.fd = std::move(opened.fd)});
    }
    return source;
}

}  // namespace jobmeter
