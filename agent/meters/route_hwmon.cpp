// The power meters of an Arm socket. Firmware answers each read, which may take seconds. So a poller reads them in a
// thread of its own, and a sample takes only what that has integrated.
#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <mutex>

#include "agent/meters/arm_routes.hpp"
#include "agent/meters/power_integral.hpp"

namespace jobmeter {

class PowerRails {
public:
    struct Rail {
        const RailKind* kind;
        std::string folder;
        Fd file;
        PowerIntegral integral;
    };

    // Returns the time until the next call.
    Nanoseconds poll(Kernel& kernel) {
        const bool is_first = !std::exchange(has_polled_, true);
        Nanoseconds shortest_window = second;
        for (Rail& rail : rails) {
            const int window_ms =
                is_first ? kernel.read_integer<int>(rail.folder + "/power1_average_interval").value_or(0) : 0;
            const auto microwatts = kernel.read_integer_from(rail.file.get());
            const std::lock_guard lock(mutex);
            if (window_ms > 0) rail.integral.set_window(std::max(window_ms, shortest_window_ms) * millisecond);
            if (microwatts) rail.integral.add(kernel.now(), static_cast<double>(*microwatts) / 1e6);
            shortest_window = std::min(shortest_window, rail.integral.window());
        }
        return shortest_window / 2;
    }

    std::vector<Rail> rails;
    std::mutex mutex;  // for their integrals; never held during a read

private:
    static constexpr int shortest_window_ms = 20;

    bool has_polled_ = false;
};

// One part of the socket, as a sum of rails.
class PowerSum {
public:
    PowerSum(std::shared_ptr<PowerRails> rails, SocketPart part) : rails_(std::move(rails)), part_(part) {}

    // Adds its microjoules to `values`, and returns whether they tell of all the time since the last read.
    bool read(Kernel& kernel, std::vector<std::uint64_t>& values) {
        const std::lock_guard lock(rails_->mutex);
        const Nanoseconds now = kernel.now();
        double joules = 0;
        bool is_fresh = true;
        for (PowerRails::Rail& rail : rails_->rails) {
            const int weight = rail.kind->weights.*part_;
            joules += weight * rail.integral.joules(now);
            const bool was_silent = fresh_at_ && rail.integral.has_resumed_since(*fresh_at_);
            is_fresh &= weight == 0 || (rail.integral.is_fresh(now) && !was_silent);
        }
        fresh_at_ = is_fresh ? std::optional(now) : std::nullopt;
        // Rails are not read at one moment, so their difference can fall. It is made good when it rises again.
        if (!is_fresh) left_out_ = joules - shown_;
        shown_ = std::max(shown_, joules - left_out_);
        values.push_back(static_cast<std::uint64_t>(shown_ * 1e6));
        return is_fresh;
    }

    Nanoseconds period() const {
        const std::lock_guard lock(rails_->mutex);
        Nanoseconds longest = 0;
        for (const PowerRails::Rail& rail : rails_->rails) {
            if (rail.kind->weights.*part_) longest = std::max(longest, rail.integral.period());
        }
        return longest;
    }

private:
    std::shared_ptr<PowerRails> rails_;
    SocketPart part_;
    double shown_ = 0, left_out_ = 0;
    std::optional<Nanoseconds> fresh_at_;  // the last read, unless that was stale
};

namespace {

int read_power_sum(Kernel& kernel, const CounterGroup& group, std::vector<std::uint64_t>& values) {
    return group.power->read(kernel, values) ? 0 : ESTALE;
}

const Meter hwmon_meter{.route = "hwmon", .read = read_power_sum, .period_of_level = [](const CounterGroup& group) {
                            return group.power->period();
                        }};

Obstacle no_meter(const Socket& socket) {
    const ArmChip* chip = socket.chip;
    if (chip && chip->meter_module.empty())
        return {std::string(chip->why_unmeasured), "none on this processor", Cause::unsupported};
    return {"hwmon has no meter of this socket's power that jobmeter knows",
            chip ? fmt::format("ask an administrator to load the kernel module {}", chip->meter_module)
                 : "none, unless this is a Grace or an Altra on bare metal: there, ask an administrator to load the "
                   "kernel module acpi_power_meter or xgene-hwmon",
            Cause::unsupported};
}

}  // namespace

SocketPower::SocketPower(Kernel& kernel, const Socket& socket)
    : socket_(socket), labels_hang_(!acpi_meters_answer(kernel)), rails_(std::make_shared<PowerRails>()) {
    const SocketOrder order(kernel, socket);
    for (const RailKind& kind : rail_kinds()) {
        if (labels_hang_ && !kind.label.empty()) continue;
        const std::multimap<size_t, std::string> found = find_rails(kernel, kind);
        if (!found.empty() && driver_.empty()) driver_ = kind.driver;
        if (found.empty() || kind.driver != driver_) continue;
        // Altra's firmware also lists the meter of a socket that is empty.
        const size_t sockets = found.rbegin()->first + 1;
        const bool agrees = sockets == order.all.size() || (kind.label.empty() && sockets > order.all.size());
        if (!agrees || found.count(order.own) != 1) {
            obstacles_[&kind] = {"hwmon's power meters do not match the sockets that the kernel shows",
                                 "ask an administrator to update the firmware or the kernel", Cause::unsupported};
            continue;
        }
        const std::string& folder = found.find(order.own)->second;
        Opened opened = kernel.open(fmt::format("{}/{}", folder, kind.file), O_RDONLY);
        if (opened.fd) {
            rails_->rails.push_back({&kind, folder, std::move(opened.fd), PowerIntegral(kind.may_rest)});
        } else if (opened.error == EACCES) {
            obstacles_[&kind] = {"only root may read the power meters in hwmon",
                                 capability_remedy(kernel, "cap_dac_read_search"), Cause::denied};
        }
    }
}

Attempt SocketPower::open(SocketPart part) const {
    if (driver_.empty() && labels_hang_) {
        return Obstacle{"hwmon's power meters do not answer, as after a read that the firmware never finished",
                        "ask an administrator to check the firmware, or to restart the node", Cause::stalled};
    }
    if (driver_.empty()) return no_meter(socket_);
    Source source{.meter = &hwmon_meter, .scale = 1e-6};
    bool has_rail = false;
    for (const RailKind& kind : rail_kinds()) {
        if (kind.driver != driver_ || kind.weights.*part == 0) continue;
        if (obstacles_.contains(&kind)) return obstacles_.at(&kind);
        if (std::ranges::count(rails_->rails, &kind, &PowerRails::Rail::kind) == 0) {
            return Obstacle{
                fmt::format("hwmon lacks the meter '{}'", trim(kind.label.empty() ? kind.file : kind.label)),
                "ask an administrator to update the firmware", Cause::unsupported};
        }
        has_rail = true;
        source.unconfirmed |= kind.unconfirmed || kind.weights.*part < 0;  // a difference has all the losses too
    }
    if (!has_rail) return Obstacle{"this processor has no meter for it", "none on this processor", Cause::unsupported};
    source.groups.push_back({.power = std::make_shared<PowerSum>(rails_, part)});
    return source;
}

Poller SocketPower::poller() const {
    if (rails_->rails.empty()) return nullptr;
    return [rails = rails_](Kernel& kernel) { return rails->poll(kernel); };
}

}  // namespace jobmeter
