#include "agent/marker/handshake.hpp"

#include <fcntl.h>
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

constexpr timeval patience{5, 0};

bool connect_to_leader(int connection, const char* name) {
    sockaddr_un address{.sun_family = AF_UNIX};
    const size_t length = std::strlen(name);
    std::memcpy(address.sun_path + 1, name, length);
    setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    ucred peer{};
    socklen_t size = sizeof peer;
    return connect(connection, reinterpret_cast<sockaddr*>(&address), offsetof(sockaddr_un, sun_path) + 1 + length) ==
               0 &&
           getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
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
    const bool granted = connect_to_leader(connection, name) &&
                         send(connection, request, length, MSG_NOSIGNAL) == length && receive_grant(connection, grant);
    close(connection);
    return granted;
}

}  // namespace jobmeter::marker
