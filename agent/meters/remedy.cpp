#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#include <filesystem>

#include "agent/meters/routes.hpp"

namespace jobmeter {

std::string capability_remedy(Kernel& kernel, std::string_view wanted) {
    constexpr int cap_perfmon = 38;  // Linux 5.8
    const int last_known = kernel.read_integer<int>("/proc/sys/kernel/cap_last_cap").value_or(cap_perfmon);
    if (wanted == "cap_perfmon" && last_known < cap_perfmon) {
        return "ask an administrator to set kernel.perf_event_paranoid=0, or to grant the agent cap_sys_admin, as this "
               "kernel has no cap_perfmon";
    }
    // setcap replaces what a file had, so each remedy holds the usual one too.
    const std::string capabilities = wanted == "cap_perfmon" || last_known < cap_perfmon
                                         ? std::string(wanted)
                                         : fmt::format("cap_perfmon,{}", wanted);
    if (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1) {
        return fmt::format(
            "the agent needs {}, which no_new_privs rules out here: run the job outside its container "
            "or sandbox, or ask an administrator to set kernel.perf_event_paranoid=0",
            capabilities);
    }
    std::error_code ignored;
    const std::string agent = std::filesystem::read_symlink("/proc/self/exe", ignored);
    struct statfs where {};
    if (statfs("/proc/self/exe", &where) == 0 && (where.f_flags & ST_NOSUID || where.f_type == NFS_SUPER_MAGIC)) {
        return fmt::format("ask an administrator to copy {0} to {1} on each node, and to run: setcap {2}=ep {1}", agent,
                           JOBMETER_NODE_AGENT, capabilities);
    }
    return fmt::format("ask an administrator to run: setcap {}=ep {}", capabilities, agent);
}

bool has_capability(int capability) {
    cap_t own = cap_get_proc();
    cap_flag_value_t value = CAP_SET;
    cap_get_flag(own, capability, CAP_PERMITTED, &value);
    cap_free(own);
    return value == CAP_SET;
}

std::string remedy_for_writing(Kernel& kernel, bool to_msr) {
    // setcap must not take that capability away.
    const char* wanted =
        to_msr || has_capability(CAP_SYS_RAWIO) ? "cap_sys_rawio,cap_dac_override" : "cap_dac_override";
    if (getuid() != 0) return capability_remedy(kernel, wanted);
    return fmt::format("run it where root has {}: outside a container, or a service that limits them", wanted);
}

}  // namespace jobmeter
