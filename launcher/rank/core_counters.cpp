#include "launcher/rank/core_counters.hpp"

#include <fmt/format.h>
#include <sys/prctl.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <span>

#include "common/hardware/cores.hpp"
#include "common/hardware/processors.hpp"
#include "common/protocol/tables.hpp"

namespace jobmeter {
namespace {

using Group = std::vector<CoreEvent>;

// Not errno values: a group that opens and never gets the hardware, and one that runs and counts nothing.
constexpr int never_runs = -1, counts_nothing = -2;
constexpr Nanoseconds shortest_probe = 20 * microsecond, several_turns = 25 * millisecond;
constexpr int looks_at_a_silent_event = 3;
// With so many, cache misses are worth more than the noise that taking turns adds to the other counts.
constexpr int ranks_that_saturate = 16;

struct CoreKind {
    std::optional<Pmu> pmu;
    std::string_view core;
};

perf_event_attr task_attr(std::uint32_t type, std::uint64_t config, bool leads, bool for_exec) {
    perf_event_attr attr{};
    attr.type = type;
    attr.config = config;
    attr.read_format = group_read_format;
    attr.disabled = leads;
    attr.inherit = for_exec;
    attr.enable_on_exec = leads && for_exec;
    // Always, so that runs with and without privilege can be compared.
    attr.exclude_kernel = attr.exclude_hv = true;
    return attr;
}

Missing explain_core_error(Kernel& kernel, const std::string& counter, int error) {
    if (error == EACCES) {
        const auto paranoid = kernel.read_integer("/proc/sys/kernel/perf_event_paranoid").value_or(3);
        if (paranoid <= 2 && counter != "cycles") {
            const char* what = counter == "ref_cycles" ? "APERF and MPERF" : "both threads of a core";
            return {counter, fmt::format("counting {} needs a privilege", what),
                    "run as root, or ask an administrator to run: sysctl kernel.perf_event_paranoid=0", Cause::denied};
        }
        return {counter,
                fmt::format("kernel.perf_event_paranoid is {}, which denies a user's own core counters", paranoid),
                "ask an administrator to run: sysctl kernel.perf_event_paranoid=2 (above that, not even cap_perfmon "
                "helps)",
                Cause::denied};
    }
    if (error == EPERM || error == ENOSYS) {
        return {counter, "perf_event_open is not permitted", "allow perf_event_open in the container", Cause::denied};
    }
    if (error == never_runs) {
        return {counter, "the core's counters open but never run, as something else holds them",
                "stop the other profiler, or ask an administrator to run: sysctl kernel.nmi_watchdog=0",
                Cause::stalled};
    }
    if (error == EMFILE)
        return {counter, "there are too many open files for the core's counters", "raise ulimit -Hn", Cause::denied};
    const Cause cause = error == counts_nothing ? Cause::stalled : Cause::unsupported;
    if (counter != "cycles" && error == counts_nothing) {
        return {counter, "its events open but stay at zero, as where a hypervisor passes only some of them through",
                "run on bare metal, or in a virtual machine that has a whole socket", cause};
    }
    if (counter != "cycles") {
        return {counter, "the kernel does not offer its events on this core", "none on this machine", cause};
    }
    return {counter, "the kernel offers no core counters, as in most virtual machines",
            "run on bare metal, or let the hypervisor pass the PMU through", cause};
}

// Finds groups that really run on one kind of core. That a group opens proves nothing: the kernel checks it against
// an empty PMU, where the NMI watchdog may hold a counter.
class GroupPacker {
public:
    GroupPacker(Kernel& kernel, const CoreKind& kind, bool is_hybrid)
        : kernel_(kernel), kind_(kind), is_hybrid_(is_hybrid) {}

    // These return an errno, or one of the values above.
    int start() {
        groups_ = {{cycles_event()}};
        return probe(groups_[0]);
    }

    // The quick way, where everything fits at once.
    bool add_all(const std::vector<Feature>& features) {
        Group all = groups_[0];
        for (const Feature& feature : features) {
            for (const Bundle& bundle : feature.bundles) all = joined(all, bundle.events);
        }
        if (probe(all) != 0) return false;
        groups_ = {all};
        return true;
    }

    int add(const Feature& feature, bool may_add_a_group = true) {
        std::vector<Group> groups = groups_;
        for (const Bundle& bundle : feature.bundles) {
            int error = place(groups, bundle.events);
            if (error == EACCES && !bundle.without_privilege.empty()) error = place(groups, bundle.without_privilege);
            if (error) return error;
        }
        if (may_add_a_group || groups.size() == groups_.size()) groups_ = std::move(groups);
        return 0;
    }

    const std::vector<Group>& groups() const { return groups_; }

    int open(const Group& group, bool for_exec, std::vector<Fd>& fds) const {
        const size_t leader = fds.size();
        const std::uint32_t own_type = kind_.pmu ? kind_.pmu->type() : std::uint32_t{PERF_TYPE_RAW};
        for (const CoreEvent& event : group) {
            const std::uint64_t which_pmu = event.is_generic && is_hybrid_ ? std::uint64_t{own_type} << 32 : 0;
            const bool leads = fds.size() == leader;
            perf_event_attr attr = task_attr(event.is_generic ? std::uint32_t{PERF_TYPE_HARDWARE} : own_type,
                                             event.config | which_pmu, leads, for_exec);
            attr.config1 = event.config1;
            attr.config2 = event.config2;
            if (event.other_pmu) {
                const auto pmu = Pmu::find(kernel_, event.other_pmu);
                if (!pmu) return ENOENT;
                attr.type = pmu->type();
                attr.exclude_kernel = attr.exclude_hv = false;
            }
            Opened opened = kernel_.open_event(attr, 0, -1, leads ? -1 : fds[leader].get());
            if (!opened.fd) return opened.error;
            fds.push_back(std::move(opened.fd));
        }
        return 0;
    }

private:
    static Group joined(Group group, const Group& events) {
        group.insert(events[0].name == "slots" ? group.begin() : group.end(), events.begin(), events.end());
        return group;
    }

    static bool has_silent_event(const Group& group, std::span<const std::uint64_t> counts) {
        for (size_t index = 0; index < group.size(); ++index) {
            if (group[index].always_counts && counts[index] == 0) return true;
        }
        return false;
    }

    int place(std::vector<Group>& groups, const Group& events) {
        size_t values = events.size();
        for (const Group& group : groups) values += 2 + group.size();
        if (values + 3 > marker::max_values) return never_runs;
        int error = 0;
        for (Group& group : groups) {
            const Group larger = joined(group, events);
            if ((error = probe(larger)) == 0) group = larger;
            if (error == 0 || error == EACCES) return error;
        }
        // Groups that take turns each have the cycles, by which the merge relates them.
        if (is_hybrid_ || groups.size() == marker::max_groups || groups[0].size() == 1) return error;
        const Group apart = joined({cycles_event()}, events);
        if ((error = probe(apart)) == 0) groups.push_back(apart);
        return error;
    }

    int probe(const Group& group) {
        std::vector<Fd> fds;
        if (const int error = open(group, false, fds)) return error;
        if (is_hybrid_) return 0;  // it runs only on its own kind of core, where this process may never be
        kernel_.enable_group(fds[0].get(), true);
        const Nanoseconds began = kernel_.now();
        const bool is_first = group.size() == 1;
        int silent_looks = 0;
        volatile double arithmetic = 0;  // for the events that count it
        for (Nanoseconds next = began + shortest_probe;; next = kernel_.now() + 10 * shortest_probe) {
            do {
                arithmetic = arithmetic + 1;
            } while (kernel_.now() < next);
            std::vector<std::uint64_t> values;
            if (const int error = read_group(kernel_, fds[0].get(), group.size(), values)) return error;
            const std::uint64_t enabled = values[0], running = values[1];
            if (is_first) is_contended_ = running < enabled;
            const bool metrics_count = group[0].name != "slots" || values[3] || values[4] || values[5] || values[6];
            if (running && values[2] && metrics_count) {
                if (!has_silent_event(group, std::span{values}.subspan(2))) return 0;
                if (++silent_looks == looks_at_a_silent_event) return counts_nothing;
                continue;
            }
            // Where nobody else takes turns on the counters, a group that does not run at once never will.
            if ((!running && !is_first && !is_contended_) || next - began > several_turns) {
                return running ? counts_nothing : never_runs;
            }
        }
    }

    Kernel& kernel_;
    const CoreKind& kind_;
    bool is_hybrid_, is_contended_ = false;
    std::vector<Group> groups_;
};

// A hybrid processor has a PMU for each kind of core, which lists its CPUs.
std::vector<CoreKind> core_kinds(Kernel& kernel, const CpuIdentity& cpu) {
    const Processor* row = cpu.row;
    const std::string_view unknown = cpu.vendor == Vendor::intel ? other_intel : "";
    if (auto only = Pmu::find(kernel, "cpu")) return {{std::move(only), row ? row->core : unknown}};
    std::vector<CoreKind> kinds;
    for (const std::string& name : kernel.list(std::string(pmu_directory))) {
        const CpuSet cpus = kernel.read_cpus(fmt::format("{}/{}/cpus", pmu_directory, name));
        if (cpus.empty()) continue;
        CoreKind kind{Pmu::find(kernel, name), unknown};
        if (cpu.vendor == Vendor::arm) {
            const std::optional<ArmCore> core = identify_arm_core(kernel, cpus);
            kind.core = core ? core->row : other_arm;
        }
        if (row && name == "cpu_core") kind.core = row->core;
        if (row && name == "cpu_atom") kind.core = row->efficient_core;
        if (row && name == "cpu_lowpower") kind.core = row->low_power_core;
        kinds.push_back(std::move(kind));
    }
    if (kinds.empty()) kinds.emplace_back();
    return kinds;
}

// With which the program will start; 0 without SVE. An exec keeps the caller's length only if that was asked for.
int sve_bits_after_exec(Kernel& kernel) {
    const int setting = kernel.sve_setting(), own_bytes = setting & PR_SVE_VL_LEN_MASK;
    if (setting < 0) return 0;
    if (setting & PR_SVE_VL_INHERIT) return 8 * own_bytes;
    return 8 * kernel.read_integer<int>("/proc/sys/abi/sve_default_vector_length").value_or(own_bytes);
}

Feature feature_of(const UserEvent& event, const std::vector<CoreKind>& kinds) {
    const std::string name = event_prefix + event.name;
    if (kinds.size() > 1 || !kinds[0].pmu)
        return {name, {}, "an event's code means something else on each kind of core", "none on this processor"};
    const perf_event_attr attr = kinds[0].pmu->encode(event.terms);
    return {name, {{{{name, attr.config, false, attr.config1, attr.config2}}}}};
}

bool is_listed(const std::vector<Missing>& missing, std::string_view counter) {
    return std::any_of(missing.begin(), missing.end(), [&](const Missing& entry) { return entry.counter == counter; });
}

CoreCounters no_counters(const Missing& why, const std::vector<UserEvent>& own_events) {
    CorePlan plan = CorePlan::without_counters(why.reason, why.remedy, why.cause);
    for (const UserEvent& event : own_events)
        plan.unavailable.push_back({event_prefix + event.name, why.reason, why.remedy, why.cause});
    return {plan, {}};
}

}  // namespace

CoreCounters open_core_counters(Kernel& kernel, const std::vector<UserEvent>& own_events, int ranks) {
    const CpuIdentity cpu = identify_cpu(kernel);
    const CpuSet cpus = kernel.affinity(0);
    const std::string siblings =
        fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpus.empty() ? 0 : *cpus.begin());
    CoreCounters counters{{.smt = kernel.read_cpus(siblings).size() > 1,
                           .nominal_hz = static_cast<std::uint64_t>(std::llround(cpu.nominal_hz))},
                          {}};
    std::vector<Missing>& missing = counters.plan.unavailable;

    // A feature is worth counting only if every kind of core has it.
    const std::vector<CoreKind> kinds = core_kinds(kernel, cpu);
    std::vector<CoreModel> models;
    std::vector<std::vector<Feature>> wanted;
    const int sve_bits = cpu.vendor == Vendor::arm ? sve_bits_after_exec(kernel) : 0;
    for (const CoreKind& kind : kinds) {
        models.push_back(core_model(kind.core, kind.pmu, counters.plan.smt, sve_bits));
        std::vector<Feature>& features = wanted.emplace_back(models.back().features());
        for (const UserEvent& event : own_events) features.push_back(feature_of(event, kinds));
        for (const Feature& feature : features) {
            if (feature.bundles.empty() && !is_listed(missing, feature.counter)) {
                missing.push_back({feature.counter, feature.reason, feature.remedy, Cause::unsupported});
            }
        }
    }

    std::vector<GroupPacker> packers;
    for (size_t index = 0; index < kinds.size(); ++index) {
        GroupPacker& packer = packers.emplace_back(kernel, kinds[index], kinds.size() > 1);
        if (const int error = packer.start())
            return no_counters(explain_core_error(kernel, "cycles", error), own_events);
        std::vector<Feature>& features = wanted[index];
        std::erase_if(features, [&](const Feature& feature) { return is_listed(missing, feature.counter); });
        if (!packer.add_all(features)) {
            for (const Feature& feature : features) {
                if (const int error = packer.add(feature))
                    missing.push_back(explain_core_error(kernel, feature.counter, error));
            }
        }
        // Only the split of memory traffic uses them, so no report names them as missing.
        const std::optional<CoreEvent>& misses = models[index].cache_misses;
        if (kinds.size() == 1 && misses) packer.add({misses->name, {{{*misses}}}}, ranks >= ranks_that_saturate);
    }

    for (size_t index = 0; index < kinds.size(); ++index) {
        const bool has_topdown = !is_listed(missing, "topdown");
        CorePlan::Unit& unit = counters.plan.units.emplace_back(
            has_topdown ? CorePlan::Unit{std::string(models[index].method.name), models[index].width}
                        : CorePlan::Unit{"none"});
        for (const Group& group : packers[index].groups()) {
            if (const int error = packers[index].open(group, true, counters.fds)) {
                return no_counters(explain_core_error(kernel, "cycles", error), own_events);
            }
            std::vector<std::string>& names = unit.groups.emplace_back();
            for (const CoreEvent& event : group) names.push_back(event.name);
        }
    }
    return counters;
}

Fd open_cpu_clock(Kernel& kernel) {
    perf_event_attr attr = task_attr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK, true, true);
    attr.read_format = 0;  // a lone event can be read while threads come and go, which a group cannot
    return kernel.open_event(attr, 0, -1, -1).fd;
}

}  // namespace jobmeter
