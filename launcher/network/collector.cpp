#include "launcher/network/collector.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <array>

#include "agent/base/error.hpp"
#include "agent/base/kernel.hpp"

namespace jobmeter {
namespace {

constexpr size_t receiving_threads = 16, most_addresses = 16;
constexpr Nanoseconds stranger_patience = 2 * second, record_patience = 60 * second;

// Takes the same time wherever the two differ.
bool is_same_secret(std::string_view given, std::string_view secret) {
    unsigned difference = given.size() != secret.size();
    for (size_t at = 0; at < std::min(given.size(), secret.size()); ++at) difference |= given[at] ^ secret[at];
    return difference == 0;
}

bool receive_into(const std::string& path, int connection, size_t size) {
    const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    const Nanoseconds deadline = clock_ns() + record_patience;
    std::array<char, 64 << 10> block;
    for (size_t part = 0; file && size > 0; size -= part) {
        part = std::min(size, block.size());
        if (!receive_all(connection, block.data(), part, deadline) ||
            write(file.get(), block.data(), part) != static_cast<ssize_t>(part)) {
            return false;
        }
    }
    return bool(file);
}

}  // namespace

Collector::Collector(RunFolder folder, std::string run, const char* address)
    : folder_(std::move(folder)),
      run_(std::move(run)),
      secret_(random_hex(32)),
      listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    sockaddr_in local{.sin_family = AF_INET};
    inet_pton(AF_INET, address, &local.sin_addr);
    socklen_t size = sizeof local;
    auto* generic = reinterpret_cast<sockaddr*>(&local);
    if (bind(listener_.get(), generic, size) != 0 || listen(listener_.get(), SOMAXCONN) != 0 ||
        getsockname(listener_.get(), generic, &size) != 0) {
        throw Error(fmt::format("cannot listen for records ({})", error_text(errno)),
                    "use a shared folder, without --no-shared-fs");
    }
    port_ = ntohs(local.sin_port);
}

Collector::~Collector() {
    shutdown(listener_.get(), SHUT_RDWR);
    for (std::thread& thread : threads_) thread.join();
}

std::string Collector::whereabouts() const {
    std::string text = fmt::format("{} {}", percent_encode(host_name(), " "), port_);
    ifaddrs* first = nullptr;
    if (getifaddrs(&first) != 0) return text;
    size_t count = 0;
    for (const ifaddrs* entry = first; entry && count < most_addresses; entry = entry->ifa_next) {
        const bool is_usable = entry->ifa_flags & IFF_UP && !(entry->ifa_flags & IFF_LOOPBACK);
        if (!is_usable || !entry->ifa_addr || entry->ifa_addr->sa_family != AF_INET) continue;
        text += fmt::format(" {}", inet_ntoa(reinterpret_cast<const sockaddr_in*>(entry->ifa_addr)->sin_addr));
        ++count;
    }
    freeifaddrs(first);
    return text;
}

void Collector::start() {
    try {
        while (threads_.size() < receiving_threads) threads_.emplace_back([this] { accept_until_closed(); });
    } catch (const std::system_error&) {
        // The job is running, so fewer must do. With none, the nodes keep their records and say so.
        if (threads_.empty()) listener_.reset();
    }
}

void Collector::accept_until_closed() {
    for (;;) {
        const Fd connection(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
        if (!connection && errno == EINVAL) return;
        if (connection && take(connection.get())) send_all(connection.get(), "!", clock_ns() + stranger_patience);
    }
}

bool Collector::make_room(const std::string& stem, const Parcel& parcel) {
    const std::lock_guard lock(mutex_);
    if (!stored_.contains(stem) && stored_.size() >= most_records) return false;
    Stored& stored = stored_[stem];
    // A checkpoint that was held up must not come back after the last record.
    if ((stored.is_settled && parcel.state == Parcel::working) || bytes_ - stored.size + parcel.size > most_bytes)
        return false;
    bytes_ += parcel.size - stored.size;
    stored = {parcel.size, parcel.state != Parcel::working};
    return true;
}

bool Collector::take(int connection) {
    const Nanoseconds deadline = clock_ns() + stranger_patience;
    const auto line = send_all(connection, run_ + '\n', deadline) ? receive_line(connection, deadline) : std::nullopt;
    const auto parcel = line ? parse_header(*line) : std::nullopt;
    if (!parcel || !is_same_secret(parcel->secret, secret_)) return false;
    const std::string stem = folder_.records() / record_stem(parcel->host, parcel->socket, parcel->id);
    if (!make_room(stem, *parcel)) return false;

    const std::string working = stem + working_suffixes[0], settled = stem + settled_suffix;
    if (parcel->state == Parcel::discarded) return unlink(working.c_str()) == 0 || errno == ENOENT;
    // An agent that died while it wrote has no last record, and its last checkpoint stands.
    if (parcel->state == Parcel::settled && parcel->size == 0) return rename(working.c_str(), settled.c_str()) == 0;
    const std::string arriving = folder_.records() / fmt::format(".arriving-{}", connection);
    const std::string& target = parcel->state == Parcel::settled ? settled : working;
    if (!receive_into(arriving, connection, parcel->size) || rename(arriving.c_str(), target.c_str()) != 0) {
        unlink(arriving.c_str());
        return false;
    }
    if (parcel->state == Parcel::settled) unlink(working.c_str());
    return true;
}

}  // namespace jobmeter
