// The lasting limit of a package's power: by powercap on Intel, by HSMP on AMD, or else in Intel's register. Its
// window, the limit for short bursts and the switches stay as they are.
#include <fcntl.h>
#include <fmt/format.h>

#include <cerrno>
#include <cmath>

#include "agent/meters/hsmp.hpp"
#include "agent/meters/routes.hpp"
#include "agent/privileged/control_driver.hpp"

namespace jobmeter {
namespace {

constexpr const char *by_driver = "power", *by_register = "power-bits";  // the names of the saved settings

constexpr std::uint32_t power_unit_register = 0x606, power_limit_register = 0x610, power_range_register = 0x614;
constexpr std::uint64_t power_bits = 0x7fff, limit_enabled = 1 << 15, limit_locked = 1ULL << 63;

// Far below this, a socket is too slow for the node's own services, and for the process that is to restore it.
constexpr double least_share_of_default = 0.25, least_watts_without_default = 40;

double steps_per_watt_in(std::uint64_t units) { return 1 << (units & 0xf); }

Obstacle locked_or_off() {
    return {"the firmware has locked the limit, or it is switched off",
            "ask an administrator to enable and unlock it in the BIOS", Cause::unsupported};
}

class PackagePower : public ControlDriver {
public:
    using Values = SocketWriter::Values;

    PackagePower(Kernel& kernel, const Socket& socket)
        : kernel_(kernel),
          socket_(socket),
          is_amd_(socket.cpu.vendor == Vendor::amd),
          has_register_(socket.cpu.row && socket.cpu.vendor == Vendor::intel) {}

    Refusal lacking() const override {
        if (has_register_ || has_driver()) return std::nullopt;
        return Obstacle{"this processor and kernel offer no way to set it",
                        is_amd_ ? "on an EPYC from Zen 3 on, ask an administrator to enable HSMP in the BIOS, and to "
                                  "run: modprobe amd_hsmp"
                        : socket_.cpu.vendor == Vendor::intel
                            ? "none, unless the kernel module intel_rapl_msr knows this processor and is not loaded"
                            : "none on this processor",
                        Cause::unsupported};
    }

    // Where the kernel has a driver, every record has the limit from power_limits().
    LimitsReader open_reader(bool will_hold) const override {
        if (!will_hold || !has_register_ || has_driver()) return {};
        const auto device = std::make_shared<Fd>(open_msr_device(kernel_, socket_.cpus, O_RDONLY).fd);
        return [&kernel = kernel_, device, dies = socket_.dies.size()]() -> std::optional<Limits> {
            std::uint64_t units = 0, limit = 0;
            if (!*device || read_register(kernel, device->get(), power_unit_register, units) != 0 ||
                read_register(kernel, device->get(), power_limit_register, limit) != 0)
                return std::nullopt;
            const double watts = dies * (limit & power_bits) / steps_per_watt_in(units);
            return Limits{watts, watts};
        };
    }

    void open(SocketWriter& writer, Purpose purpose) override {
        const bool will_hold = purpose == Purpose::hold;
        if (!will_hold && purpose != Purpose::check && !writer.saved_count(by_driver) &&
            !writer.saved_count(by_register))
            return;
        if (!is_amd_) constraints_ = lasting_constraints(kernel_, socket_);
        if (const int error = open_files()) {
            no_files_ = is_amd_ ? describe_open_error(kernel_, hsmp_device, "amd_hsmp", error)
                                : describe_open_error(kernel_, "the limit in powercap", "intel_rapl_msr", error);
            files_.clear();
        }
        writer.set_obstacle(by_driver, no_files_);
        writer.add(by_driver, will_hold, files_.size(), std::bind_front(&PackagePower::read_files, this),
                   std::bind_front(&PackagePower::write_files, this, false),
                   std::bind_front(&PackagePower::write_files, this, true));
        if (!has_register_) return;
        std::vector<RegisterBits> registers;
        for (const Fd& device : writer.devices())
            registers.push_back(
                {.device = device.get(), .address = power_limit_register, .mask = power_bits, .ceiling = power_bits});
        writer.add_registers(by_register, will_hold && no_files_, registers);
    }

    // Switching the limit on would not do: powercap then changes the other limit's switches too, and cannot undo that.
    Refusal obstacle(const SocketWriter& writer) const override {
        for (const PowerConstraint& constraint : constraints_) {
            if (kernel_.read_text(constraint.zone + "/enabled") == "0") return locked_or_off();
        }
        if (!no_files_ || !has_register_) return no_files_;
        if (writer.why_no_devices()) return constraints_.empty() ? writer.why_no_devices() : no_files_;
        std::uint64_t units = 0, limit = 0;
        if (writer.read(power_limit_register, limit)) {
            if (Refusal unlisted = writer.probe(power_limit_register, power_bits)) return unlisted;
            return writer.read(power_limit_register, limit);
        }
        if (limit & limit_locked || !(limit & limit_enabled)) return locked_or_off();
        return writer.read(power_unit_register, units);
    }

    Refusal probe(const SocketWriter& writer) const override {
        return no_files_ ? writer.probe(power_limit_register, power_bits) : Refusal();
    }

    Refusal unfit(const SocketWriter& writer, StepRange wanted) const override {
        const Values original = writer.original(setting());
        if (original.empty()) return writer.unready(setting());
        for (const std::uint64_t steps : original) {
            if (steps_of(writer, wanted.max) <= steps) continue;
            return Obstacle{
                fmt::format("the package was limited to {:g} W before the job, and jobmeter raises no limit",
                            original.size() * steps / steps_per_watt(writer)),
                "ask for that or less", Cause::unsupported};
        }
        const double usual = default_watts(writer);
        const double least = std::ceil(usual > 0 ? usual * least_share_of_default : least_watts_without_default);
        if (wanted.max >= least) return std::nullopt;
        return Obstacle{fmt::format("below {:g} W, this package could be too slow to keep the node working", least),
                        "ask for that or more", Cause::unsupported};
    }

    Refusal hold(SocketWriter& writer, StepRange wanted) override {
        Refusal refusal = writer.hold(setting(), Values(socket_.dies.size(), steps_of(writer, wanted.max)));
        // HSMP also shows the limit of the board's controller, which may hide jobmeter's own.
        if (!refusal && !is_amd_ && read_files(held_) != 0) held_.clear();
        return refusal;
    }

private:
    const char* setting() const { return no_files_ ? by_register : by_driver; }

    bool has_driver() const {
        return is_amd_ ? kernel_.open(hsmp_device, O_RDONLY).error != ENOENT
                       : !lasting_constraints(kernel_, socket_).empty();
    }

    double steps_per_watt(const SocketWriter& writer) const {
        if (!no_files_) return is_amd_ ? 1e3 : 1e6;
        std::uint64_t units = 0;
        return writer.read(power_unit_register, units) ? 0 : steps_per_watt_in(units);
    }

    // Each die has a limit of its own, and gets an equal part.
    std::uint64_t steps_of(const SocketWriter& writer, unsigned watts) const {
        return std::llround(watts * steps_per_watt(writer) / socket_.dies.size());
    }

    // 0 if it is not known.
    double default_watts(const SocketWriter& writer) const {
        const double by_kernel = power_limits(kernel_, socket_)["default_power_limit_w"];
        std::uint64_t range = 0;
        if (by_kernel > 0 || !no_files_ || writer.read(power_range_register, range)) return by_kernel;
        return socket_.dies.size() * (range & power_bits) / steps_per_watt(writer);
    }

    // These three return errno.
    int open_files() {
        std::vector<std::string> paths;
        if (is_amd_) paths.emplace_back(hsmp_device);
        for (const PowerConstraint& constraint : constraints_) paths.push_back(constraint.files + "power_limit_uw");
        for (const std::string& path : paths) {
            Opened opened = kernel_.open(path, O_RDWR);
            if (!opened.fd) return opened.error;
            files_.push_back(std::move(opened.fd));
        }
        return files_.empty() ? ENOENT : 0;
    }

    int read_files(Values& values) {
        if (is_amd_)
            return exchange_with_hsmp(kernel_, files_[0].get(), socket_.package, HsmpMessage::power_limit,
                                      values.emplace_back());
        for (const Fd& file : files_) {
            const auto microwatts = kernel_.read_integer_from(file.get());
            if (!microwatts) return EIO;
            values.push_back(*microwatts);
        }
        return 0;
    }

    int write_files(bool restores, Values values) {
        Values present;
        if (const int error = read_files(present)) return error;
        for (size_t index = 0; index < files_.size(); ++index) {
            // jobmeter never raises the limit, so one above the original is its owner's newer choice.
            if (present[index] == values[index] || (restores && present[index] > values[index])) continue;
            // So is one below what this job held.
            if (restores && index < held_.size() && present[index] < held_[index]) continue;
            const int error = is_amd_ ? exchange_with_hsmp(kernel_, files_[index].get(), socket_.package,
                                                           HsmpMessage::set_power_limit, values[index])
                                      : write_integer(kernel_, files_[index], values[index]);
            if (error) return error;
        }
        return 0;
    }

    Kernel& kernel_;
    const Socket& socket_;
    bool is_amd_, has_register_;
    std::vector<PowerConstraint> constraints_;
    std::vector<Fd> files_;
    Values held_;  // as powercap showed them
    Refusal no_files_;
};

}  // namespace

std::unique_ptr<ControlDriver> package_power_driver(Kernel& kernel, const Socket& socket) {
    return std::make_unique<PackagePower>(kernel, socket);
}

}  // namespace jobmeter
