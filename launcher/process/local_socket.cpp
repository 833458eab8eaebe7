#include "launcher/process/local_socket.hpp"

#include <fmt/format.h>
#include <sys/un.h>

#include <cstddef>

#include "common/os/error.hpp"
#include "common/os/kernel.hpp"

namespace jobmeter {
namespace {

// Calls connect or bind.
bool use_address(int (*call)(int, const sockaddr*, socklen_t), int socket, const std::string& name) {
    sockaddr_un address{.sun_family = AF_UNIX};
    const size_t length = name.copy(address.sun_path + !name.starts_with('/'), sizeof address.sun_path - 1);
    return call(socket, reinterpret_cast<sockaddr*>(&address), offsetof(sockaddr_un, sun_path) + 1 + length) == 0;
}

Fd new_socket() {
    Fd fd(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
    if (!fd) throw Error(fmt::format("cannot make a socket ({})", error_text(errno)), "raise ulimit -n");
    return fd;
}

}  // namespace

Channel connect_to(const std::string& name) {
    Channel channel(new_socket());
    return use_address(connect, channel.fd(), name) ? std::move(channel) : Channel();
}

Fd listen_at(const std::string& name) {
    Fd listener = new_socket();
    return use_address(bind, listener.get(), name) && listen(listener.get(), SOMAXCONN) == 0 ? std::move(listener)
                                                                                             : Fd();
}

}  // namespace jobmeter
