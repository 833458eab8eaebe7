#include "agent/marker/handshake.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace jobmeter::marker {
namespace {

constexpr int look_interval_ms = 20, most_looks = 250;

// Returns the leader's pid, or -1.
pid_t connect_to_leader(int connection, const char* name) {
    sockaddr_un address{.sun_family = AF_UNIX};
    const size_t length = std::strlen(name);
    std::memcpy(address.sun_path + 1, name, length);
    const timeval patience{1, 0};
    setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    ucred peer{};
    socklen_t size = sizeof peer;
    const bool is_ours =
        connect(connection, reinterpret_cast<sockaddr*>(&address), offsetof(sockaddr_un, sun_path) + 1 + length) == 0 &&
        getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
    return is_ours ? peer.pid : -1;
}

bool is_stopped(pid_t process) {
    char text[128];
    std::snprintf(text, sizeof text, "/proc/%d/stat", process);
    const int file = open(text, O_RDONLY | O_CLOEXEC);
    const ssize_t size = read(file, text, sizeof text);
    close(file);
    return size > 0 && memmem(text, size, ") T ", 4);
}

// A busy leader gets some seconds; one that has been stopped must not hold up the program.
bool answers(int connection, pid_t leader) {
    pollfd watched{connection, POLLIN, 0};
    for (int look = 0, stopped = 0; look < most_looks && stopped < 2; ++look) {
        if (poll(&watched, 1, look_interval_ms) > 0) return true;
        stopped = is_stopped(leader) ? stopped + 1 : 0;
    }
    return false;
}

// Out of the way of a program that runs with a standard stream closed, or redirects to a low number.
int move_up(int fd) {
    const int moved = fcntl(fd, F_DUPFD_CLOEXEC, 200);
    if (moved < 0) return fd;
    close(fd);
    return moved;
}

bool receive_grant(int connection, Grant& grant) {
    char answer = 0;
    iovec data{&answer, 1};
    alignas(cmsghdr) char control[CMSG_SPACE((1 + max_groups) * sizeof(int))];
    msghdr message{.msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    if (TEMP_FAILURE_RETRY(recvmsg(connection, &message, MSG_CMSG_CLOEXEC)) != 1) return false;
    const cmsghdr* rights = CMSG_FIRSTHDR(&message);
    if (!rights || rights->cmsg_type != SCM_RIGHTS) return false;
    int fds[2 + max_groups];
    const size_t count = (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int);
    if (count == 0 || count > 1 + max_groups) return false;
    std::memcpy(fds, CMSG_DATA(rights), count * sizeof(int));
    grant = {.from_tsc = answer == ticks_from_tsc, .tables = fds[0]};
    for (size_t index = 1; index < count; ++index) grant.groups[grant.group_count++] = move_up(fds[index]);
    return true;
}

}  // namespace

bool ask_leader(Grant& grant) {
    const char* rank = secure_getenv(rank_variable);
    char name[64], token[32], request[128];
    if (!rank || std::sscanf(rank, "%63[^:]:%31[0-9a-f]", name, token) != 2) return false;
    const int length =
        std::snprintf(request, sizeof request, R"(["marker_hello",{"token":"%s","layout":%d}])", token, layout_version);
    const int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (connection < 0) return false;
    const pid_t leader = connect_to_leader(connection, name);
    const bool granted = leader >= 0 && send(connection, request, length, MSG_NOSIGNAL) == length &&
                         answers(connection, leader) && receive_grant(connection, grant);
    close(connection);
    return granted;
}

}  // namespace jobmeter::marker
