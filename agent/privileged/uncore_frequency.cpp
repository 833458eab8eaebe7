// The limits of the uncore frequency: in sysfs where the kernel has the driver, and otherwise in an MSR.
#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cerrno>

#include "agent/meters/routes.hpp"
#include "agent/privileged/control_driver.hpp"

namespace jobmeter {
namespace {

using Values = SocketWriter::Values;

constexpr const char *by_sysfs = "limits", *by_msr = "ratios";  // the names of the saved settings
constexpr const char* sysfs_root = "/sys/devices/system/cpu/intel_uncore_frequency/";

// The register has the highest ratio in bits 6:0 and the lowest in bits 14:8. A ratio is the control's step.
constexpr std::uint32_t limit_register = 0x620;
constexpr std::uint64_t ratio_bits = 0x7f7f, khz_per_ratio = 100000;

StepRange ratios_in(std::uint64_t value) {
    return {static_cast<unsigned>(value >> 8 & 0x7f), static_cast<unsigned>(value & 0x7f)};
}

Refusal outside(StepRange wanted, StepRange widest) {
    if (wanted.min >= widest.min && wanted.max <= widest.max) return std::nullopt;
    return Obstacle{
        fmt::format("this uncore runs only from {:.1f} to {:.1f} GHz", widest.min / 10.0, widest.max / 10.0),
        "ask for a frequency within those limits", Cause::unsupported};
}

class UncoreFrequency : public ControlDriver {
public:
    UncoreFrequency(Kernel& kernel, const Socket& socket)
        : kernel_(kernel),
          socket_(socket),
          has_register_(socket.cpu.row && socket.cpu.row->uncore.ratio_limit_register) {}

    Refusal lacking() const override {
        if (has_register_ || !folders().empty()) return std::nullopt;
        return Obstacle{
            "this processor and kernel offer no way to set it",
            socket_.cpu.vendor == Vendor::intel
                ? "none, unless the kernel module intel_uncore_frequency knows this processor and is not loaded"
                : "none on this processor",
            Cause::unsupported};
    }

    LimitsReader open_reader(bool) const override {
        const auto device = std::make_shared<Fd>();
        if (has_register_ && !socket_.dies.empty())
            *device = open_msr_device(kernel_, socket_.dies.begin()->second, O_RDONLY).fd;
        return [&kernel = kernel_, device, folders = folders()]() -> std::optional<Limits> {
            std::optional<Limits> widest;
            for (const std::string& folder : folders) {
                const auto min_khz = kernel.read_integer(folder + "min_freq_khz");
                const auto max_khz = kernel.read_integer(folder + "max_freq_khz");
                if (min_khz && max_khz) widen(widest, {*min_khz * 1e3, *max_khz * 1e3});
            }
            if (widest) return widest;
            std::uint64_t value = 0;
            if (!*device || read_register(kernel, device->get(), limit_register, value) != 0) return std::nullopt;
            const auto [min, max] = ratios_in(value);
            if (max == 0) return std::nullopt;
            return Limits{min * khz_per_ratio * 1e3, max * khz_per_ratio * 1e3};
        };
    }

    void open(SocketWriter& writer, Purpose purpose) override {
        const bool will_hold = purpose == Purpose::hold;
        if (const int error = open_files()) {
            no_files_ = describe_open_error(kernel_, "the uncore's limits in sysfs", "intel_uncore_frequency", error);
            files_.clear();
        }
        writer.set_obstacle(by_sysfs, no_files_);
        writer.add(by_sysfs, will_hold, 2 * files_.size(), std::bind_front(&UncoreFrequency::read_files, this),
                   std::bind_front(&UncoreFrequency::write_files, this));
        if (!has_register_) return;
        std::vector<RegisterBits> registers;
        for (const Fd& device : writer.devices()) registers.push_back({device.get(), limit_register, ratio_bits});
        writer.add_registers(by_msr, will_hold && no_files_, registers);
    }

    // Sysfs needs the less privilege, so its obstacle is the one to remove where the kernel has it.
    Refusal obstacle(const SocketWriter& writer) const override {
        if (!no_files_ || (has_register_ && !writer.why_no_devices())) return std::nullopt;
        return has_register_ && folders().empty() ? writer.why_no_devices() : no_files_;
    }

    Refusal probe(const SocketWriter& writer) const override {
        return no_files_ && has_register_ ? writer.probe(limit_register, ratio_bits) : Refusal();
    }

    Refusal unfit(const SocketWriter& writer, StepRange wanted) const override {
        for (const LimitFiles& files : files_) {
            if (Refusal fault = outside(wanted, files.widest)) return fault;
        }
        if (!no_files_) return writer.unready(by_sysfs);
        // The firmware's own limits cannot be read back, so those found before any job's change stand for them.
        for (const std::uint64_t original : writer.original(by_msr)) {
            if (Refusal fault = outside(wanted, ratios_in(original))) return fault;
        }
        return writer.unready(by_msr);
    }

    Refusal hold(SocketWriter& writer, StepRange wanted) override {
        if (no_files_) return writer.hold(by_msr, Values(writer.devices().size(), wanted.min << 8 | wanted.max));
        Values khz;
        for (size_t index = 0; index < files_.size(); ++index)
            khz.insert(khz.end(), {wanted.min * khz_per_ratio, wanted.max * khz_per_ratio});
        return writer.hold(by_sysfs, khz);
    }

private:
    struct LimitFiles {
        Fd min, max;
        StepRange widest;
    };

    // With TPMI each cluster has a folder, and a write to the package's own would overwrite them all.
    std::vector<std::string> folders() const {
        std::vector<std::string> dies, clusters;
        for (const std::string& name : kernel_.list(sysfs_root)) {
            const std::string folder = sysfs_root + name + "/";
            if (name.starts_with(fmt::format("package_{:02}_", socket_.package))) dies.push_back(folder);
            if (name.starts_with("uncore") && kernel_.read_integer<int>(folder + "package_id") == socket_.package &&
                kernel_.read_text(folder + "agent_types") != "io") {
                clusters.push_back(folder);
            }
        }
        return clusters.empty() ? dies : clusters;
    }

    // These three return errno.
    int open_files() {
        for (const std::string& folder : folders()) {
            const auto ratio = [&](const char* file) {
                return static_cast<unsigned>(kernel_.read_integer<unsigned>(folder + file).value_or(0) / khz_per_ratio);
            };
            Opened min = kernel_.open(folder + "min_freq_khz", O_RDWR);
            Opened max = kernel_.open(folder + "max_freq_khz", O_RDWR);
            if (!min.fd || !max.fd) return min.fd ? max.error : min.error;
            files_.push_back(
                {std::move(min.fd), std::move(max.fd), {ratio("initial_min_freq_khz"), ratio("initial_max_freq_khz")}});
        }
        return files_.empty() ? ENOENT : 0;
    }

    int read_files(Values& values) {
        for (const LimitFiles& files : files_) {
            for (const int fd : {files.min.get(), files.max.get()}) {
                const auto khz = kernel_.read_integer_from(fd);
                if (!khz) return EIO;
                values.push_back(*khz);
            }
        }
        return 0;
    }

    int write_files(const Values& values) {
        const auto put = std::bind_front(write_integer, std::ref(kernel_));
        for (size_t index = 0; index < files_.size(); ++index) {
            // A minimum above the maximum is refused, so one of the two orders fails; the third write mends that.
            put(files_[index].max, values[2 * index + 1]);
            if (const int error = put(files_[index].min, values[2 * index])) return error;
            if (const int error = put(files_[index].max, values[2 * index + 1])) return error;
        }
        return 0;
    }

    Kernel& kernel_;
    const Socket& socket_;
    bool has_register_;
    std::vector<LimitFiles> files_;
    Refusal no_files_;
};

}  // namespace

std::unique_ptr<ControlDriver> uncore_frequency_driver(Kernel& kernel, const Socket& socket) {
    return std::make_unique<UncoreFrequency>(kernel, socket);
}

}  // namespace jobmeter
