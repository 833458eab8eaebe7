#include "agent/privileged/keeper.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <cerrno>
#include <csignal>

#include "agent/privileged/drop.hpp"
#include "agent/privileged/policy.hpp"
#include "agent/privileged/routes.hpp"
#include "agent/privileged/saved_setting.hpp"

namespace jobmeter {
namespace {

constexpr const char* saved_folder = "/run/jobmeter";
constexpr std::uint64_t clock_enabled = 1 << 22;
constexpr int keeper_patience_ms = 2000;

int register_error(ssize_t moved) { return moved == sizeof(std::uint64_t) ? 0 : moved < 0 ? -moved : EIO; }

Fd open_saved_file(Kernel& kernel, const std::string& name, bool create) {
    if (create && getuid() == 0) mkdir(saved_folder, 0700);
    const Fd folder(open(saved_folder, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    if (!only_root_can_change(folder.get())) return {};
    // A setting does not outlive a boot, so neither may its saved value.
    const std::string file = kernel.read_text("/proc/sys/kernel/random/boot_id").value_or("") + "." + name;
    return Fd(openat(folder.get(), file.c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC | (create ? O_CREAT : 0), 0600));
}

// Only the bits of `mask` are ever written, whatever the saved file holds.
SavedSetting register_bits(Kernel& kernel, Fd file, int msr, std::uint32_t address, std::uint64_t mask) {
    const auto read_whole = [&kernel, msr, address](std::uint64_t& value) {
        return register_error(kernel.read_at(msr, &value, sizeof value, address));
    };
    const auto read = [=](std::uint64_t& value) {
        const int error = read_whole(value);
        value &= mask;
        return error;
    };
    const auto write = [=, &kernel](std::uint64_t bits) {
        std::uint64_t value = 0;
        if (const int error = read_whole(value)) return error;
        value = (value & ~mask) | (bits & mask);
        return register_error(kernel.write_at(msr, &value, sizeof value, address));
    };
    return {std::move(file), read, write};
}

[[noreturn]] void keep(Kernel& kernel, const Socket& socket, std::vector<Fd> devices, int agent, bool clock_by_msr) {
    const UncoreFacts& facts = socket.cpu.row->uncore;
    std::vector<SavedSetting> clocks;
    for (size_t die = 0; die < devices.size(); ++die) {
        Fd file = open_saved_file(kernel, fmt::format("socket{}.die{}.clock", socket.package, die), clock_by_msr);
        if (!file) continue;
        clocks.push_back(
            register_bits(kernel, std::move(file), devices[die].get(), facts.registers->control, clock_enabled));
    }
    drop_privilege();

    for (SavedSetting& clock : clocks) clock.restore();  // what a killed run left behind
    for (char request = 0; recv(agent, &request, 1, 0) == 1;) {
        int error = 0;
        if (request == Keeper::enable_clock) {
            error = clocks.size() == devices.size() ? 0 : ENOENT;
            for (SavedSetting& clock : clocks) error = error ? error : clock.hold(clock_enabled);
        } else if (request == Keeper::unfreeze && facts.unfreeze) {
            const auto [address, value] = *facts.unfreeze;
            for (const Fd& device : devices) {
                error = error ? error : register_error(kernel.write_at(device.get(), &value, sizeof value, address));
            }
        }
        send(agent, &error, sizeof error, MSG_NOSIGNAL);
    }
    for (SavedSetting& clock : clocks) clock.restore();
    _exit(0);
}

bool is_readable_soon(int fd) {
    pollfd watched{fd, POLLIN, 0};
    return TEMP_FAILURE_RETRY(poll(&watched, 1, keeper_patience_ms)) > 0;
}

}  // namespace

Keeper Keeper::start(Kernel& kernel, const Socket& socket, bool clock_by_msr) {
    Keeper keeper;
    if (!socket.cpu.row || !socket.cpu.row->uncore.registers) return keeper;
    keeper.absent_ = refusal_by_policy(policy_path, real_caller(), "uncore-clock");
    if (!keeper.absent_.empty()) return keeper;

    keeper.absent_ = "the agent cannot open the MSR device for writing";
    std::vector<Fd> devices;
    for (const auto& [id, die] : socket.dies) {
        if (!devices.emplace_back(kernel.open(msr_device(die), O_RDWR).fd)) return keeper;
    }
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) return keeper;
    keeper.connection_ = Fd(ends[0]);
    const Fd far_end(ends[1]);
    if (fork() == 0) {
        sigset_t all;
        sigfillset(&all);
        sigprocmask(SIG_BLOCK, &all, nullptr);
        prctl(PR_SET_NAME, "jobmeter-keeper");
        close(STDIN_FILENO);  // the leader's connection
        keeper.connection_.reset();
        keep(kernel, socket, std::move(devices), far_end.get(), clock_by_msr);
    }
    return keeper;
}

std::string Keeper::ask(Request request) {
    if (!connection_) return absent_;
    int error = 0;
    if (send(connection_.get(), &request, 1, MSG_NOSIGNAL) != 1 || !is_readable_soon(connection_.get()) ||
        recv(connection_.get(), &error, sizeof error, 0) != sizeof error) {
        connection_.reset();
        return absent_ = "the write did not return";
    }
    holds_settings_ |= request == enable_clock && !error;
    if (error == EPERM) return "the kernel refuses MSR writes (lockdown, or msr.allow_writes=off)";
    if (error == ENOENT) return fmt::format("{} is not a folder that only root can change", saved_folder);
    return error ? fmt::format("the write failed ({})", error_text(error)) : "";
}

void Keeper::dismiss_if_idle() {
    if (!holds_settings_) connection_.reset();
}

void Keeper::finish() {
    if (connection_ && shutdown(connection_.get(), SHUT_WR) == 0) is_readable_soon(connection_.get());
    connection_.reset();
}

}  // namespace jobmeter
