#include "launcher/node/election.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "common/os/error.hpp"
#include "common/os/kernel.hpp"
#include "common/protocol/tables.hpp"
#include "launcher/process/host.hpp"
#include "launcher/process/local_socket.hpp"

namespace jobmeter {
namespace {

// The launcher signals each rank's process group and waits for all who hold its output, so the leader leaves both.
Fd detach(int listener) {
    setsid();
    prctl(PR_SET_NAME, leader_name);
    listen(listener, SOMAXCONN);  // again, so that those who connect learn this process's id and not the wrapper's
    const int kept = fcntl(listener, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close_descriptors_except(kept);
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) open("/dev/null", O_RDWR);
    for (const int number : {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGPIPE, SIGXFSZ})
        signal(number, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGCONT);  // which still continues it, and stays pending for the SuspensionWatch
    sigprocmask(SIG_SETMASK, &blocked, nullptr);
    return Fd(kept);
}

}  // namespace

std::string leader_address(std::string_view run) {
    return marker::socket_prefix + hash_hex(fmt::format("{} {} {}", geteuid(), host_name(), run));
}

Channel connect_to_leader(const std::string& address) {
    if (Channel channel = connect_to(address)) return channel;
    Channel from_another_network = connect_to(marker::socket_folder + address);
    return from_another_network.peer_of_same_user() ? std::move(from_another_network) : Channel();
}

Channel connect_or_elect(const std::string& address, const std::function<void(Fd listener)>& lead) {
    if (Channel channel = connect_to_leader(address)) return channel;
    const Fd listener = listen_at(address);
    if (!listener) return {};
    // A subreaper would adopt the leader, and the program would find a child that it has not started.
    int adopts_orphans = 0;
    prctl(PR_GET_CHILD_SUBREAPER, &adopts_orphans);
    prctl(PR_SET_CHILD_SUBREAPER, 0);
    const pid_t child = fork();
    const int error = errno;
    if (child == 0) {
        if (fork() != 0) _exit(0);
        try {
            lead(detach(listener.get()));
        } catch (const std::exception&) {
            _exit(1);  // never back into the wrapper, which would start the program a second time
        }
        _exit(0);
    }
    if (child > 0) TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
    prctl(PR_SET_CHILD_SUBREAPER, adopts_orphans);
    if (child < 0)
        throw Error(fmt::format("cannot start the node's leader ({})", error_text(error)), "raise ulimit -u");
    return connect_to_leader(address);
}

}  // namespace jobmeter
