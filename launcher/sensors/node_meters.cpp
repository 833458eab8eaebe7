// Meters of the whole node: Cray's pm_counters, ACPI's power meter, and RAPL's psys.
#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>

#include "common/hardware/arm_chips.hpp"
#include "common/hardware/pmu.hpp"
#include "common/os/error.hpp"
#include "launcher/sensors/source.hpp"

namespace jobmeter {
namespace {

using record::device_counter::node_energy;

class NodeMeter : public SensorSource {
protected:
    NodeMeter(Kernel& kernel, const sensing::Place& place, const char* name, Nanoseconds period)
        : kernel_(kernel), folder_(place.folders.front()) {
        sensors_.push_back({.device = {place.kind, place.id, name}, .route = place.id, .period = period});
    }
    sensing::Sensor& sensor() { return sensors_.front(); }
    std::string path(std::string_view file) const { return fmt::format("{}/{}", folder_, file); }

    Kernel& kernel_;
    std::string folder_;
};

template <class Meter>
std::unique_ptr<SensorSource> open_meter(Kernel& kernel, const Places& places) {
    return std::make_unique<Meter>(kernel, places.front());
}

class Cray : public NodeMeter {
public:
    Cray(Kernel& kernel, const sensing::Place& place)
        : NodeMeter(kernel, place, "Cray pm_counters", 100 * millisecond) {
        using namespace record::device_counter;
        // A file's name, without the number that it may have, and without "energy".
        const std::pair<const record::DeviceCounter&, std::string_view> parts[] = {
            {node_energy, ""}, {node_cpu_energy, "cpu_"}, {node_memory_energy, "memory_"}, {node_gpu_energy, "accel_"}};
        const std::vector<std::string> names = kernel.list(folder_);
        for (const auto& [counter, stem] : parts) {
            std::vector<std::string> whole, numbered;
            for (const std::string& name : names) {
                std::string bare = name;
                const bool has_number =
                    std::erase_if(bare, [](char letter) { return letter >= '0' && letter <= '9'; }) > 0;
                if (bare == std::string{stem} + "energy") (has_number ? numbered : whole).push_back(path(name));
            }
            if (whole.empty() && numbered.empty() && !stem.empty()) continue;
            files_.push_back(whole.empty() ? numbered : whole);
            sensor().counters.push_back(counter_of(counter, "pm_counters cannot be read",
                                                   "ask an administrator to check the node's controller"));
        }
    }

    // The files change one by one, so they count only if no scan came between the first and the last.
    sensing::Reading read(size_t /*sensor*/) override {
        constexpr int most_attempts = 3;
        auto scans = kernel_.read_integer(path("freshness"));
        if (scans && scans == scans_) return last_;
        for (int attempt = 0; attempt < most_attempts; ++attempt) {
            sensing::Reading reading = read_files();
            const auto before = std::exchange(scans, kernel_.read_integer(path("freshness")));
            if (before != scans) continue;
            scans_ = scans;
            return last_ = std::move(reading);
        }
        return {.fault = "pm_counters changed during every reading"};
    }

private:
    // A line is "4709337659 J 1784929200280410 us", and may lack the stamp.
    sensing::Reading read_files() {
        sensing::Reading reading{.startup = kernel_.read_integer(path("startup")).value_or(0),
                                 .cap = kernel_.read_integer(path("generation")).value_or(0)};
        for (const std::vector<std::string>& files : files_) {
            std::optional<double>& total = reading.values.emplace_back().total;
            for (const std::string& file : files) {
                const std::string line = kernel_.read_text(file).value_or("");
                std::vector<std::string_view> words = split(line, ' ');
                words.resize(3);
                const auto joules = words[1] == "J" ? parse_integer<std::uint64_t>(words[0]) : std::nullopt;
                total = joules ? std::optional(total.value_or(0) + static_cast<double>(*joules)) : std::nullopt;
                if (!total) break;
                // Only its steps matter, and the last 50 bits of microseconds fit in nanoseconds.
                if (reading.values.size() == 1)
                    reading.stamp =
                        parse_integer<Nanoseconds>(words[2]).value_or(0) % (Nanoseconds{1} << 50) * microsecond;
            }
        }
        return reading;
    }

    std::vector<std::vector<std::string>> files_;  // that add up to each counter
    std::optional<long long> scans_;
    sensing::Reading last_;
};

Places find_cray(Kernel& kernel, const std::vector<PciDevice>& /*gpus*/) {
    const std::string folder = "/sys/cray/pm_counters";
    if (kernel.list(folder).empty()) return {};
    return {{.id = "pm_counters", .folders = {folder}}};
}

class Acpi : public NodeMeter {
public:
    Acpi(Kernel& kernel, const sensing::Place& place) : NodeMeter(kernel, place, "ACPI power meter", second) {
        const Nanoseconds window = kernel.read_integer<int>(path("power1_average_interval")).value_or(0) * millisecond;
        if (window > 0) sensor().period = window;
        sensor().unconfirmed = true;
        sensor().counters = {
            counter_of(node_energy, "the node's ACPI power meter gives no reading",
                       "ask an administrator to load the kernel module acpi_ipmi, or to update the firmware")};
    }

    sensing::Reading read(size_t /*sensor*/) override {
        constexpr double most_watts = 1e5;  // older kernels give 4.29 MW for "unknown"
        const auto watts = read_scaled(kernel_, path("power1_average"), 1e-6);
        return {.values = {{.level = watts > 0.0 && watts < most_watts ? watts : std::nullopt}}};
    }
};

Places find_acpi(Kernel& kernel, const std::vector<PciDevice>& /*gpus*/) {
    if (!acpi_meters_answer(kernel)) return {};
    for (const std::string& hwmon : numbered_folders(kernel, "/sys/class/hwmon", "hwmon")) {
        for (const std::string& folder : {hwmon + "/device", hwmon}) {
            if (kernel.read_text(folder + "/name") != "power_meter") continue;
            // Grace has meters such as "Module Power Socket 0", none of which is the node.
            const bool is_of_a_part =
                kernel.read_text(folder + "/power1_oem_info").value_or("").find("Socket") != std::string::npos;
            const bool has_power = std::ranges::count(kernel.list(folder), "power1_average") > 0;
            if (has_power && !is_of_a_part && kernel.read_text(folder + "/power1_is_battery") != "1")
                return {{.id = "acpi", .folders = {folder}}};
        }
    }
    return {};
}

// With the user's own rights: powercap's file for root, and perf where the site allows it.
class Psys : public NodeMeter {
public:
    Psys(Kernel& kernel, const sensing::Place& place)
        : NodeMeter(kernel, place, "RAPL psys", millisecond), file_(kernel.open(path("energy_uj"), O_RDONLY).fd) {
        sensor().unconfirmed = true;
        sensor().counters = {counter_of(node_energy, "RAPL's psys cannot be read", "none on this machine")};
        sensor().counters.front().range = read_scaled(kernel, path("max_energy_range_uj"), 1e-6).value_or(0);
        if (!file_) open_event();
    }

    bool is_open() const { return file_ || event_; }

    sensing::Reading read(size_t /*sensor*/) override {
        const auto joules = [&](std::uint64_t count) {
            return sensing::Reading{.values = {{static_cast<double>(count) * scale_}}};
        };
        if (std::vector<std::uint64_t> values; event_ && read_group(kernel_, event_.get(), 1, values) == 0)
            return joules(values.back());
        if (!file_) return {};
        const auto count = kernel_.read_integer_from(file_.get());
        return count ? joules(*count) : sensing::Reading{};
    }

private:
    void open_event() {
        const auto pmu = Pmu::find(kernel_, "power");
        const auto terms = pmu ? pmu->alias("energy-psys") : std::nullopt;
        const CpuSet cpus = pmu ? kernel_.read_cpus(pmu->path("cpumask")) : CpuSet{};
        if (!terms || cpus.empty()) return;
        try {
            perf_event_attr attr = pmu->encode(*terms);
            attr.read_format = group_read_format;
            scale_ = pmu->alias_scale("energy-psys");
            event_ = kernel_.open_event(attr, -1, *cpus.begin(), -1).fd;
        } catch (const Error&) {
            // Then the node has no meter.
        }
    }

    Fd file_, event_;
    double scale_ = 1e-6;
};

// perf lists psys on some processors where it does not count. powercap has a zone only where it does.
Places find_psys(Kernel& kernel, const std::vector<PciDevice>& /*gpus*/) {
    for (const std::string& zone : numbered_folders(kernel, "/sys/class/powercap", "intel-rapl:")) {
        const sensing::Place place{.id = "psys", .folders = {zone}};
        if (kernel.read_text(zone + "/name").value_or("").starts_with("psys") && Psys(kernel, place).is_open())
            return {place};
    }
    return {};
}

}  // namespace

const SourceKind cray_source{"cray", record::node_kind, 25 * millisecond, find_cray, open_meter<Cray>};
// A reading may be a call to the firmware, and from there to the node's controller.
const SourceKind acpi_source{"acpi", record::node_kind, 250 * millisecond, find_acpi, open_meter<Acpi>};
const SourceKind psys_source{"psys", record::node_kind, 25 * millisecond, find_psys, open_meter<Psys>};

}  // namespace jobmeter
