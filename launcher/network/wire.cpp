#include "launcher/network/wire.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>

#include "agent/base/text.hpp"

namespace jobmeter {
namespace {

constexpr size_t longest_line = 512, longest_host = 64;

bool is_ready(int socket, short events, Nanoseconds deadline) {
    pollfd watched{socket, events, 0};
    return clock_ns() < deadline && poll(&watched, 1, milliseconds_until(deadline)) != 0;
}

bool may_try_again(ssize_t result) { return result < 0 && (errno == EAGAIN || errno == EINTR); }

}  // namespace

std::string header_line(const Parcel& parcel) {
    return fmt::format("{} {} {} {} {} {}\n", parcel.secret, percent_encode(parcel.host, " "), parcel.socket, parcel.id,
                       static_cast<char>(parcel.state), parcel.size);
}

std::optional<Parcel> parse_header(std::string_view line) {
    const std::vector<std::string_view> words = split(line, ' ');
    if (words.size() != 6 || (words[4] != "w" && words[4] != "s" && words[4] != "d")) return std::nullopt;
    const std::string host = percent_decode(words[1]);
    const auto socket = parse_integer<int>(words[2]);
    const auto size = parse_integer<size_t>(words[5]);
    if (host.empty() || host.size() > longest_host || !(socket >= 0) || !size || *size > largest_record ||
        words[3].size() > 16 || !parse_integer<std::uint64_t>(words[3], 16)) {
        return std::nullopt;
    }
    return Parcel{std::string(words[0]), host, *socket, std::string(words[3]), Parcel::State{words[4][0]}, *size};
}

bool send_all(int socket, std::string_view bytes, Nanoseconds deadline) {
    while (!bytes.empty() && is_ready(socket, POLLOUT, deadline)) {
        const ssize_t sent = send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
        if (may_try_again(sent)) continue;
        if (sent <= 0) return false;
        bytes.remove_prefix(sent);
    }
    return bytes.empty();
}

bool receive_all(int socket, char* bytes, size_t size, Nanoseconds deadline) {
    while (size > 0 && is_ready(socket, POLLIN, deadline)) {
        const ssize_t received = recv(socket, bytes, size, 0);
        if (may_try_again(received)) continue;
        if (received <= 0) return false;
        bytes += received;
        size -= received;
    }
    return size == 0;
}

std::optional<std::string> receive_line(int socket, Nanoseconds deadline) {
    std::string line;
    for (char letter = 0; line.size() < longest_line && receive_all(socket, &letter, 1, deadline); line += letter) {
        if (letter == '\n') return line;
    }
    return std::nullopt;
}

}  // namespace jobmeter
