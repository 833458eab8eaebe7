#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <exception>
#include <mutex>
#include <string_view>
#include <thread>
#include <vector>

namespace jobmeter::merge {

// Shares work among threads so that the result does not depend on their number, and shows how far it is.
class Workers {
public:
    using Clock = std::chrono::steady_clock;

    explicit Workers(unsigned threads = 1, std::FILE* progress = nullptr,
                     Clock::duration quiet_for = std::chrono::seconds{2})
        : threads_(threads), progress_(progress), next_word_(Clock::now() + quiet_for) {}
    Workers(const Workers&) = delete;
    Workers& operator=(const Workers&) = delete;
    ~Workers() {
        if (spoke_) std::fprintf(progress_, "\r%*s\r", line_width, "");
    }

    // Calls produce(i) on any thread, and consume(i, its result) for one i after the other. A thread holds one
    // result at a time, which bounds the memory.
    template <class Produce, class Consume>
    void in_order(std::string_view activity, size_t count, Produce produce, Consume consume) {
        std::atomic<size_t> next = 0;
        size_t turn = 0;
        std::exception_ptr failure;
        std::mutex mutex;
        std::condition_variable turn_changed;
        const auto work = [&] {
            try {
                for (size_t index = 0; (index = next++) < count;) {
                    auto result = produce(index);
                    std::unique_lock lock{mutex};
                    turn_changed.wait(lock, [&] { return turn == index || failure; });
                    if (failure) return;
                    consume(index, result);
                    show(activity, ++turn, count);
                    turn_changed.notify_all();
                }
            } catch (...) {
                const std::lock_guard lock{mutex};
                if (!failure) failure = std::current_exception();
                turn_changed.notify_all();
            }
        };
        {
            std::vector<std::jthread> helpers;
            try {
                while (helpers.size() + 1 < std::min<size_t>(threads_, count)) helpers.emplace_back(work);
            } catch (const std::exception&) {
                threads_ = helpers.size() + 1;  // a limit on threads or memory allows no more
            }
            work();
        }
        if (failure) std::rethrow_exception(failure);
    }

private:
    static constexpr int line_width = 48;

    void show(std::string_view activity, size_t done, size_t count) {
        if (!progress_ || Clock::now() < next_word_) return;
        const std::string line = fmt::format("jobmeter: {}, {}%", activity, 100 * done / count);
        std::fputs(fmt::format("\r{:{}}", line, line_width).c_str(), progress_);
        next_word_ = Clock::now() + std::chrono::milliseconds{250};
        spoke_ = true;
    }

    unsigned threads_;
    std::FILE* progress_;
    Clock::time_point next_word_;
    bool spoke_ = false;
};

}  // namespace jobmeter::merge
