#include "launcher/wrapper/election.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <csignal>
#include <cstddef>

#include "agent/base/error.hpp"
#include "agent/base/kernel.hpp"
#include "launcher/host.hpp"

namespace jobmeter {
namespace {

// Calls connect or bind.
bool use_address(int (*call)(int, const sockaddr*, socklen_t), int socket, const std::string& name) {
    sockaddr_un address{.sun_family = AF_UNIX};
    const size_t length = name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
    return call(socket, reinterpret_cast<sockaddr*>(&address), offsetof(sockaddr_un, sun_path) + 1 + length) == 0;
}

Fd new_socket() {
    Fd fd(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
    if (!fd) throw Error(fmt::format("cannot make a socket ({})", error_text(errno)), "raise ulimit -n");
    return fd;
}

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
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    return Fd(kept);
}

}  // namespace

std::string leader_address(std::string_view run) {
    return "jobmeter-" + hash_hex(fmt::format("{} {} {}", geteuid(), host_name(), run));
}

Channel connect_to_leader(const std::string& address) {
    Channel channel(new_socket());
    return use_address(connect, channel.fd(), address) ? std::move(channel) : Channel();
}

Channel connect_or_elect(const std::string& address, const std::function<void(Fd listener)>& lead) {
    if (Channel channel = connect_to_leader(address)) return channel;
    const Fd listener = new_socket();
    if (!use_address(bind, listener.get(), address) || listen(listener.get(), SOMAXCONN) != 0) return {};
    const pid_t child = fork();
    if (child < 0)
        throw Error(fmt::format("cannot start the node's leader ({})", error_text(errno)), "raise ulimit -u");
    if (child == 0) {
        if (fork() != 0) _exit(0);
        try {
            lead(detach(listener.get()));
        } catch (const std::exception&) {
            _exit(1);  // never back into the wrapper, which would start the program a second time
        }
        _exit(0);
    }
    TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
    return connect_to_leader(address);
}

}  // namespace jobmeter
