#include "agent/privileged/drop.hpp"

#include <sys/capability.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cstdlib>

namespace jobmeter {

void drop_privilege() {
    const uid_t uid = getuid();
    const gid_t gid = getgid();
    cap_t none = cap_init();
    // no_new_privs keeps even root from getting capabilities back through an exec. Non-dumpable keeps the user from
    // taking the open descriptors through ptrace or /proc.
    const bool dropped = none && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && setresgid(gid, gid, gid) == 0 &&
                         setresuid(uid, uid, uid) == 0 && cap_set_proc(none) == 0 &&
                         prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0;
    if (!dropped) std::abort();
    cap_free(none);
}

}  // namespace jobmeter
