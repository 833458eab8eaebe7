#include "launcher/store/collector.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sys/resource.h>

#include <array>

#include "common/os/error.hpp"
#include "common/os/kernel.hpp"

namespace jobmeter {
namespace {

constexpr size_t most_addresses = 16;
constexpr int longest_backlog = 65535, guest_look_ms = 20;
constexpr Nanoseconds header_patience = 10 * second, record_patience = 60 * second;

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
      secret_(random_hex(Conversation::secret_digits)),
      listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
    sockaddr_in local{.sin_family = AF_INET};
    inet_pton(AF_INET, address, &local.sin_addr);
    socklen_t size = sizeof local;
    auto* generic = reinterpret_cast<sockaddr*>(&local);
    if (bind(listener_.get(), generic, size) != 0 || listen(listener_.get(), longest_backlog) != 0 ||
        getsockname(listener_.get(), generic, &size) != 0) {
        throw Error(fmt::format("cannot listen for records ({})", error_text(errno)),
                    "use a shared folder, without --no-shared-fs");
    }
    port_ = ntohs(local.sin_port);

    // Half of the descriptors are left to the merge. A guest needs two.
    rlimit descriptors{};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    most_strangers_ = std::clamp<rlim_t>(descriptors.rlim_cur / 4, 2, 256);
    most_guests_ = most_strangers_ / 2;
}

Collector::~Collector() {
    is_closing_ = true;
    shutdown(listener_.get(), SHUT_RDWR);
    if (watcher_.joinable()) watcher_.join();
    // What has arrived is still stored, but nobody is waited for.
    for (const Guest& guest : guests_) shutdown(guest.conversation.socket(), SHUT_RD);
    guests_.clear();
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
        watcher_ = std::thread([this] {
            try {
                watch_until_closed();
            } catch (const std::exception&) {
                shutdown(listener_.get(), SHUT_RDWR);
            }
        });
    } catch (const std::system_error&) {
        listener_.reset();  // the job is running; its nodes keep their records, and say so
    }
}

void Collector::watch_until_closed() {
    while (!is_closing_) {
        guests_.remove_if([](const Guest& guest) {
            return guest.served.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
        });
        // Without room for a guest, newcomers wait in the kernel's queue.
        std::vector<pollfd> watched;
        if (guests_.size() < most_guests_) {
            for (const Conversation& stranger : strangers_) watched.push_back({stranger.socket(), POLLIN, 0});
            watched.push_back({listener_.get(), POLLIN, 0});
        }
        if (poll(watched.data(), watched.size(), guests_.empty() ? -1 : guest_look_ms) <= 0) continue;
        admit_strangers(watched);
        if (watched.back().revents && guests_.size() < most_guests_) accept_strangers();
    }
}

// A leader speaks as soon as it is connected, so the stranger that has been here longest makes way. Few enough come
// at a time that each is listened to before that.
void Collector::accept_strangers() {
    for (size_t count = 0; count < most_strangers_ / 2; ++count) {
        Fd connection(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
        if (!connection) {
            if (errno == EAGAIN || errno == EINVAL) return;
            // Descriptors or memory have run out.
            if (!strangers_.empty()) return strangers_.pop_front();
            return std::this_thread::sleep_for(std::chrono::milliseconds(guest_look_ms));
        }
        sockaddr_in own{};
        socklen_t size = sizeof own;
        getsockname(connection.get(), reinterpret_cast<sockaddr*>(&own), &size);
        strangers_.emplace_back(std::move(connection), secret_, run_, own);
        if (strangers_.size() > most_strangers_) strangers_.pop_front();
    }
}

void Collector::admit_strangers(const std::vector<pollfd>& watched) {
    auto next = strangers_.begin();
    for (size_t index = 0; next != strangers_.end() && guests_.size() < most_guests_; ++index) {
        const auto stranger = next++;
        if (!watched[index].revents || !stranger->has_spoken()) continue;
        if (stranger->hear(0)) {
            Guest& guest = guests_.emplace_back(Guest{std::move(*stranger)});
            guest.served = std::async(std::launch::async | std::launch::deferred, [this, &guest] {
                serve(guest.conversation);
                shutdown(guest.conversation.socket(), SHUT_RDWR);
            });
            // Where no thread can be had, this one does the work.
            if (guest.served.wait_for(std::chrono::seconds(0)) == std::future_status::deferred) guest.served.wait();
        }
        strangers_.erase(stranger);
    }
}

void Collector::serve(Conversation& guest) {
    const Nanoseconds deadline = clock_ns() + header_patience;
    const auto header = guest.challenge(deadline) ? guest.hear(deadline) : std::nullopt;
    const auto parcel = header ? parse_header(*header) : std::nullopt;
    if (parcel && store(*parcel, guest.socket())) guest.say("stored", clock_ns() + header_patience);
}

std::pair<Collector::Stored*, std::uint64_t> Collector::make_room(const std::string& stem, const Parcel& parcel) {
    const std::lock_guard lock(mutex_);
    if (!stored_.contains(stem) && stored_.size() >= most_records) return {};
    Stored& stored = stored_[stem];
    // A checkpoint that was held up must not come back after the last record.
    if ((stored.is_settled && parcel.state == Parcel::working) || bytes_ - stored.size + parcel.size > most_bytes)
        return {};
    bytes_ += parcel.size - stored.size;
    stored.size = parcel.size;
    stored.is_settled = parcel.state != Parcel::working;
    return {&stored, ++parcels_};
}

bool Collector::has_lost_records() {
    const std::lock_guard lock(mutex_);
    return std::ranges::any_of(stored_, [](const auto& entry) {
        return entry.second.is_on_disk && access((entry.first + settled_suffix).c_str(), F_OK) != 0;
    });
}

bool Collector::store(const Parcel& parcel, int connection) {
    const std::string stem = folder_.records() / record_stem(parcel.host, parcel.device, parcel.id);
    const auto [stored, number] = make_room(stem, parcel);
    if (!stored) return false;
    const std::string working = stem + working_suffixes[0], settled = stem + settled_suffix;
    const std::string previous = stem + working_suffixes[1];  // by which a watcher tells the present power
    const std::string arriving = folder_.records() / fmt::format(".arriving-{}", number);
    const auto put_in_place = [&, stored = stored] {
        if (parcel.state == Parcel::working) {
            rename(working.c_str(), previous.c_str());
            return rename(arriving.c_str(), working.c_str()) == 0;
        }
        unlink(previous.c_str());
        if (parcel.state == Parcel::discarded) return unlink(working.c_str()) == 0 || errno == ENOENT;
        // An agent that died while it wrote has no last record, and its last checkpoint stands.
        if (rename((parcel.size > 0 ? arriving : working).c_str(), settled.c_str()) != 0) return false;
        stored->is_on_disk = true;
        unlink(working.c_str());
        return true;
    };

    std::error_code ignored;
    std::filesystem::create_directories(folder_.records(), ignored);  // the job may have removed it
    bool is_stored = receive_into(arriving, connection, parcel.size);
    if (is_stored) {
        // While the disk stalled, a later parcel may have overtaken this one.
        const std::lock_guard lock(stored->replacing);
        is_stored = number > stored->newest && put_in_place();
        if (is_stored) stored->newest = number;
    }
    unlink(arriving.c_str());
    return is_stored;
}

}  // namespace jobmeter
