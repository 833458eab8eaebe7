// A read of a register can block in the kernel, where no signal reaches it. So one thread watches another's reads,
// and leaves it behind when one does not return.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

namespace jobmeter {

class ReadWatch {
public:
    // Unwinds a reader that was given up and came back after all. It must touch nothing on its way out.
    struct Abandoned {};

    // Runs `read`, unless `blocked` says that an earlier read of the same thing never returned.
    template <class Read>
    auto run(std::atomic<bool>& blocked, Read read) -> std::optional<decltype(read())> {
        if (blocked) return std::nullopt;
        blocked_ = &blocked;
        std::uint64_t ticket = ++tickets_;
        current_ = ticket;
        auto result = read();
        if (!current_.compare_exchange_strong(ticket, 0)) throw Abandoned{};
        return result;
    }

    // For the watching thread, at intervals. True when it has given up the reader, and must start another. Looks are
    // counted and not timed, so a job that was suspended as a whole is no reason.
    bool gives_up() {
        std::uint64_t ticket = current_;
        looks_ = ticket && ticket == last_seen_ ? looks_ + 1 : 0;
        last_seen_ = ticket;
        std::atomic<bool>* blocked = blocked_;
        if (looks_ < 3 || !current_.compare_exchange_strong(ticket, 0)) return false;
        *blocked = true;
        return true;
    }

private:
    std::atomic<std::uint64_t> tickets_ = 0, current_ = 0;
    std::atomic<std::atomic<bool>*> blocked_ = nullptr;
    std::uint64_t last_seen_ = 0;
    int looks_ = 0;
};

}  // namespace jobmeter
