#include "agent/marker/handshake.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/auxv.h>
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

// Without a folder, the name is abstract. Returns the leader's pid, which is 0 from within a PID namespace, or -1.
pid_t connect_to_leader(int connection, const char* folder, const char* name) {
    sockaddr_un address{.sun_family = AF_UNIX};
    const int length = std::snprintf(address.sun_path + !*folder, sizeof address.sun_path - 1, "%s%.63s", folder, name);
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

bool ask_at(const char* folder, const char* name, const char* token, Grant& grant) {
    char request[128];
    const int length =
        std::snprintf(request, sizeof request, R"(["marker_hello",{"token":"%s","layout":%d}])", token, layout_version);
    // Without a token the socket may be anyone's, and must not keep the program waiting.
    const int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | (*token ? 0 : SOCK_NONBLOCK), 0);
    if (connection < 0) return false;
    const pid_t leader = connect_to_leader(connection, folder, name);
    const bool granted = leader >= 0 && send(connection, request, length, MSG_NOSIGNAL) == length &&
                         answers(connection, leader) && receive_grant(connection, grant);
    close(connection);
    return granted;
}

// A leader knows the descendants of its own ranks, and turns away all others.
bool ask_every_leader(Grant& grant) {
    bool granted = false;
    if (DIR* folder = opendir(socket_folder)) {
        for (const dirent* entry = nullptr; !granted && (entry = readdir(folder));) {
            granted = std::strncmp(entry->d_name, socket_prefix, std::strlen(socket_prefix)) == 0 &&
                      ask_at(socket_folder, entry->d_name, "", grant);
        }
        closedir(folder);
    }
    for (int number = 0; !granted && number < numbered_sockets; ++number) {
        char name[32];
        std::snprintf(name, sizeof name, "%s%d", socket_prefix, number);
        granted = ask_at("", name, "", grant);
    }
    return granted;
}

}  // namespace

bool ask_leader(Grant& grant) {
    if (getauxval(AT_SECURE)) return false;
    const char* rank = std::getenv(rank_variable);
    if (!rank) return ask_every_leader(grant);
    char name[64], token[32];
    const size_t name_length = std::strcspn(rank, ":");
    const char* after = rank + name_length + (rank[name_length] != '\0');
    std::snprintf(name, sizeof name, "%.*s", static_cast<int>(name_length), rank);
    std::snprintf(token, sizeof token, "%.*s", static_cast<int>(std::strspn(after, "0123456789abcdef")), after);
    return ask_at("", name, token, grant) || ask_at(socket_folder, name, token, grant);
}

}  // namespace jobmeter::marker
