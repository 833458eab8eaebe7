// The limits of the cores' frequency: by cpufreq, or else by Intel's registers. Each policy or CPU is a setting of its
// own, so jobs on one socket do not meet.
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>

#include "agent/meters/routes.hpp"
#include "agent/privileged/control_driver.hpp"
#include "agent/privileged/cpufreq.hpp"

namespace jobmeter {
namespace {

constexpr std::uint64_t khz_per_step = 100000;
constexpr std::uint32_t hwp_switch = 0x770;

// A CPU's request, in steps of 100 MHz. Both have the upper limit in bits 15:8.
struct RequestRegister {
    const char* name;  // of the saved settings, before the CPU's number
    std::uint32_t address;
    std::uint64_t mask;

    StepRange range_in(std::uint64_t value) const {
        return {static_cast<unsigned>(value >> (mask & 1 ? 0 : 8) & 0xff), static_cast<unsigned>(value >> 8 & 0xff)};
    }
};
constexpr std::uint64_t upper_limit_bits = 0xff00;
constexpr RequestRegister with_hwp{"hwp", 0x774, 0xffff}, without_hwp{"ratio", 0x199, upper_limit_bits};

std::string file_of_cpu(int cpu, const char* name) {
    return fmt::format("/sys/devices/system/cpu/cpu{}/{}", cpu, name);
}

// Once HWP is on, the older register takes a write and changes nothing. Null if that cannot be told.
const RequestRegister* register_in_use(Kernel& kernel, int device) {
    std::uint64_t value = 0;
    const int error = read_register(kernel, device, hwp_switch, value);
    return error == EIO ? &without_hwp : error ? nullptr : value & 1 ? &with_hwp : &without_hwp;
}

Refusal outside_of_cores(StepRange wanted, std::uint64_t lowest_khz, std::uint64_t ceiling_khz, bool is_hardwares) {
    if (wanted.min * khz_per_step >= lowest_khz && wanted.max * khz_per_step <= ceiling_khz) return std::nullopt;
    const auto ghz = [](std::uint64_t khz) { return static_cast<double>(khz) / 1e6; };
    return Obstacle{
        is_hardwares || wanted.max * khz_per_step <= ceiling_khz
            ? fmt::format("these cores run only from {:g} to {:g} GHz", ghz(lowest_khz), ghz(ceiling_khz))
            : fmt::format("these cores were limited to {:g} GHz before the job, and jobmeter raises no limit",
                          ghz(ceiling_khz)),
        "ask for a frequency within those limits", Cause::unsupported};
}

class Cores : public ControlDriver {
public:
    Cores(Kernel& kernel, const Socket& socket)
        : kernel_(kernel), socket_(socket), has_registers_(socket.cpu.row && socket.cpu.vendor == Vendor::intel) {}

    Refusal lacking() const override {
        if (has_registers_ || has_cpufreq()) return std::nullopt;
        return Obstacle{"the kernel has no cpufreq driver here, and so no way to set it",
                        "none in a virtual machine; otherwise ask an administrator to have the BIOS leave it to Linux",
                        Cause::unsupported};
    }

    LimitsReader open_reader(bool will_hold) const override {
        const CpuSet cpus = intersection(kernel_.affinity(0), socket_.cpus);
        if (cpus.empty()) return {};
        const bool holds_by_register = will_hold && has_registers_ &&
                                       !kernel_.open(file_of_cpu(*cpus.begin(), "cpufreq/scaling_max_freq"), O_RDWR).fd;
        if (holds_by_register) return register_reader(cpus);
        return [&kernel = kernel_, cpus]() -> std::optional<Limits> {
            std::optional<Limits> widest;
            for (const int cpu : cpus) {
                const auto min = kernel.read_integer(file_of_cpu(cpu, "cpufreq/scaling_min_freq"));
                const auto max = min ? kernel.read_integer(file_of_cpu(cpu, "cpufreq/scaling_max_freq")) : min;
                if (!max) return std::nullopt;
                widen(widest, {*min * 1e3, *max * 1e3});
            }
            return widest;
        };
    }

    void open(SocketWriter& writer, Purpose purpose) override {
        const bool will_hold = purpose == Purpose::hold, will_look = will_hold || purpose == Purpose::check;
        const std::set<std::string> changed = writer.changed();
        if (!will_look && changed.empty()) return;
        raise_descriptor_limit();
        const CpuSet online = kernel_.read_cpus("/sys/devices/system/cpu/online");
        const CpuSet whole = purpose == Purpose::restore_all ? online : whole_cores();
        for (const std::string& name : changed) note_if_offline(writer, name, online);

        bool has_own_policy = false;
        for (const std::string& name : kernel_.list(cpufreq_root)) {
            const bool is_changed = changed.contains(name);
            if (!name.starts_with("policy") || (!will_look && !is_changed)) continue;
            const CpuSet cpus = cpus_of_policy(name);
            if (cpus.empty() || !socket_.cpus.contains(*cpus.begin()) || intersection(cpus, whole) != cpus) continue;
            has_own_policy = true;
            add_policy(writer, name, will_hold);
        }
        const CpuSet own = intersection(whole, socket_.cpus);
        const bool uses_cpufreq = has_cpufreq();
        if (!uses_cpufreq) no_files_ = describe_open_error(kernel_, "cpufreq's limits", "acpi-cpufreq", ENOENT);
        has_whole_core_ = uses_cpufreq ? has_own_policy : !own.empty();
        if (will_hold && !no_files_) wait_for_others_writes();
        if (!has_registers_ || writer.why_no_devices()) return;

        if (will_look && no_files_ && has_whole_core_) choose_register(writer, *own.begin());
        for (const RequestRegister* request : {&with_hwp, &without_hwp}) {
            for (const int cpu : own) {
                const bool holds = will_hold && request == request_;
                if (holds || changed.contains(fmt::format("{}{}", request->name, cpu)))
                    add_register(writer, *request, cpu, holds);
            }
        }
    }

    Refusal obstacle(const SocketWriter& writer) const override {
        if (!has_whole_core_) {
            return Obstacle{
                fmt::format("the job has no core of socket {} whose clock is not also another job's", socket_.package),
                "give the job all hardware threads of its cores, or whole sockets where those have one clock (in "
                "Slurm, --exclusive)",
                Cause::unsupported};
        }
        if (!no_files_ || !has_registers_) return no_files_;
        if (!writer.why_no_devices()) return no_register_;
        return has_cpufreq() ? no_files_ : writer.why_no_devices();
    }

    Refusal probe(const SocketWriter& writer) const override {
        return request_ ? writer.probe(request_->address, request_->mask) : Refusal();
    }

    Refusal unfit(const SocketWriter& writer, StepRange wanted) const override {
        if (request_) return unfit_for_registers(writer, wanted);
        for (const auto& [name, policy] : policies_) {
            const SocketWriter::Values original = writer.original(name);
            if (original.empty()) return writer.unready(name);
            // Only the governor `userspace` has a number here, and Slurm holds a single frequency by that.
            // It is the present frequency, so it tells nothing while another launch holds the limits.
            SocketWriter::Values present;
            policy.read(present);
            const std::uint64_t fixed = present == original ? policy.number_in("scaling_setspeed") : 0;
            const std::uint64_t ceiling = fixed ? std::min(fixed, original[1]) : original[1];
            if (Refusal fault = outside_of_cores(wanted, policy.number_in("cpuinfo_min_freq"), ceiling,
                                                 ceiling >= policy.number_in("cpuinfo_max_freq")))
                return fault;
        }
        return std::nullopt;
    }

    Refusal hold(SocketWriter& writer, StepRange wanted) override {
        if (request_) {
            for (const std::string& name : held_registers_) {
                if (Refusal fault = writer.hold(name, {(wanted.max << 8 | wanted.min) & request_->mask})) return fault;
            }
            return std::nullopt;
        }
        for (const auto& [name, policy] : policies_) {
            if (Refusal fault =
                    writer.hold(name, policy.on_offer(wanted.min * khz_per_step, wanted.max * khz_per_step)))
                return fault;
        }
        return std::nullopt;
    }

private:
    bool has_cpufreq() const {
        return !socket_.cpus.empty() && kernel_.read_text(file_of_cpu(*socket_.cpus.begin(), "cpufreq/scaling_driver"));
    }

    // Each CPU takes three descriptors, and a socket may have hundreds.
    static void raise_descriptor_limit() {
        rlimit limit{};
        if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }

    // An offline CPU keeps its limits, and takes no write. A policy has the number of one of its CPUs.
    static void note_if_offline(SocketWriter& writer, const std::string& name, const CpuSet& online) {
        for (const std::string_view kind : {"policy", with_hwp.name, without_hwp.name}) {
            const auto cpu = name.starts_with(kind) ? parse_integer<int>(name.substr(kind.size())) : std::nullopt;
            if (!cpu || online.contains(*cpu)) continue;
            writer.set_obstacle(name, Obstacle{fmt::format("CPU {} is offline", *cpu),
                                               "run this again once it is online", Cause::unsupported});
        }
    }

    // A core follows its faster hardware thread, so the job must have them all.
    CpuSet whole_cores() const {
        const CpuSet cpuset = own_cpuset(kernel_);
        CpuSet whole;
        for (const int cpu : cpuset) {
            const CpuSet threads = kernel_.read_cpus(file_of_cpu(cpu, "topology/thread_siblings_list"));
            if (threads.contains(cpu) && intersection(threads, cpuset) == threads) whole.insert(cpu);
        }
        return whole;
    }

    CpuSet cpus_of_policy(const std::string& name) const {
        std::string text = kernel_.read_text(cpufreq_root + name + "/affected_cpus").value_or("");
        std::replace(text.begin(), text.end(), ' ', ',');
        return parse_cpu_list(text).value_or(CpuSet{});
    }

    void add_policy(SocketWriter& writer, const std::string& name, bool will_hold) {
        CpufreqPolicy& policy = policies_.try_emplace(name, kernel_, name, patience_).first->second;
        if (const int error = policy.open()) {
            if (!no_files_) no_files_ = describe_open_error(kernel_, "cpufreq's limits", "acpi-cpufreq", error);
            policies_.erase(name);
            return writer.set_obstacle(name, no_files_);
        }
        writer.set_obstacle(name, std::nullopt);
        writer.add(name, will_hold, 2, std::bind_front(&CpufreqPolicy::read, &policy),
                   std::bind_front(&CpufreqPolicy::write, &policy),
                   std::bind_front(&CpufreqPolicy::write_back, &policy),
                   std::bind_front(&CpufreqPolicy::settle, &policy));
    }

    // The batch system may have written a limit a moment ago, and what shows until then must not be saved.
    void wait_for_others_writes() {
        constexpr int most_looks = 50;
        SocketWriter::Values last;
        for (int look = 0; look < most_looks; ++look) {
            SocketWriter::Values present;
            for (const auto& [name, policy] : policies_) policy.read(present);
            if (present == last) return;
            last = std::move(present);
            kernel_.sleep_for(4 * millisecond);
        }
    }

    void choose_register(const SocketWriter& writer, int cpu) {
        const RequestRegister* request = register_in_use(kernel_, writer.devices()[0].get());
        if (!request) {
            std::uint64_t unused = 0;
            no_register_ = writer.read(hwp_switch, unused).value_or(*no_files_);
            return;
        }
        // These set a frequency once. With HWP, intel_pstate leaves the choice to the hardware whatever its governor.
        const std::string governor = kernel_.read_text(file_of_cpu(cpu, "cpufreq/scaling_governor")).value_or("");
        const bool is_left_alone =
            governor.empty() || governor == "performance" || governor == "userspace" ||
            (request == &with_hwp && kernel_.read_text(file_of_cpu(cpu, "cpufreq/scaling_driver")) == "intel_pstate");
        if (is_left_alone) {
            request_ = request;
        } else {
            no_register_ = no_files_;
            no_register_->reason += fmt::format(", and the governor {} would overwrite the register", governor);
        }
    }

    void add_register(SocketWriter& writer, const RequestRegister& request, int cpu, bool will_hold) {
        const std::string name = fmt::format("{}{}", request.name, cpu);
        MsrDevice device = open_msr_device(kernel_, {cpu}, O_RDWR);
        if (!device.fd) {
            no_register_ = describe_open_error(kernel_, "the MSR device", "msr", device.error);
            return writer.set_obstacle(name, no_register_);
        }
        writer.add_registers(name, will_hold,
                             {{.device = device.fd.get(),
                               .address = request.address,
                               .mask = request.mask,
                               .ceiling = upper_limit_bits}});
        devices_.push_back(std::move(device.fd));
        if (will_hold) held_registers_.push_back(name);
    }

    Refusal unfit_for_registers(const SocketWriter& writer, StepRange wanted) const {
        if (request_ == &without_hwp && wanted.min != wanted.max)
            return Obstacle{"without cpufreq and HWP, a core takes no range", "ask for a single frequency",
                            Cause::unsupported};
        constexpr std::uint32_t platform_info = 0xce;
        std::uint64_t platform = 0;  // stays so where it may not be read, and the hardware then has the last word
        writer.read(platform_info, platform);
        for (const std::string& name : held_registers_) {
            const SocketWriter::Values original = writer.original(name);
            if (original.empty()) return writer.unready(name);
            if (Refusal fault = outside_of_cores(wanted, (platform >> 40 & 0xff) * khz_per_step,
                                                 request_->range_in(original[0]).max * khz_per_step, false))
                return fault;
        }
        return std::nullopt;
    }

    // One CPU stands for the job's, since each read interrupts one.
    LimitsReader register_reader(const CpuSet& cpus) const {
        const CpuSet whole = intersection(whole_cores(), cpus);
        if (whole != cpus) return {};
        const auto device = std::make_shared<Fd>(open_msr_device(kernel_, cpus, O_RDONLY).fd);
        return [&kernel = kernel_, device]() -> std::optional<Limits> {
            const RequestRegister* request = *device ? register_in_use(kernel, device->get()) : nullptr;
            std::uint64_t value = 0;
            if (!request || read_register(kernel, device->get(), request->address, value) != 0) return std::nullopt;
            const auto [min, max] = request->range_in(value);
            return Limits{min * khz_per_step * 1e3, max * khz_per_step * 1e3};
        };
    }

    Kernel& kernel_;
    const Socket& socket_;
    bool has_registers_, has_whole_core_ = false;
    Nanoseconds patience_ = second;
    std::map<std::string, CpufreqPolicy> policies_;
    const RequestRegister* request_ = nullptr;  // set where cpufreq cannot be written and this can
    std::vector<Fd> devices_;
    std::vector<std::string> held_registers_;
    Refusal no_files_, no_register_;
};

}  // namespace

std::unique_ptr<ControlDriver> cores_driver(Kernel& kernel, const Socket& socket) {
    return std::make_unique<Cores>(kernel, socket);
}

}  // namespace jobmeter
