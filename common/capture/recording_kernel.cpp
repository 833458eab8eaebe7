#include "common/capture/recording_kernel.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>

namespace jobmeter {
namespace {

using nlohmann::json;

// The rest of /proc and /sys names hosts, users and serial numbers.
constexpr std::string_view describing_paths[] = {"/dev/cpu/",
                                                 "/proc/bus/pci/",
                                                 "/proc/cpuinfo",
                                                 "/proc/sys/abi/",
                                                 "/proc/sys/kernel/cap_last_cap",
                                                 "/proc/sys/kernel/nmi_watchdog",
                                                 "/proc/sys/kernel/perf_",
                                                 "/sys/bus/",
                                                 "/sys/class/dmi/id/sys_vendor",
                                                 "/sys/class/hwmon",
                                                 "/sys/class/powercap",
                                                 "/sys/devices/soc0/",
                                                 "/sys/devices/system/"};

bool describes_the_machine(std::string_view path) {
    return path.find("serial") == std::string_view::npos &&
           std::ranges::any_of(describing_paths, [&](std::string_view start) { return path.starts_with(start); });
}

}  // namespace

RecordingKernel::RecordingKernel(Kernel& machine) : machine_(machine), began_(machine.now()) {
    description_["files"] = description_["folders"] = answers_["descriptors"] = json::object();
    answers_["cpus"] = list_text(machine.affinity(0));
    answers_["sve_setting"] = machine.sve_setting();
}

std::optional<std::string> RecordingKernel::read_text(const std::string& path, size_t limit) {
    std::optional<std::string> text = machine_.read_text(path, limit);
    // Some boards end /proc/cpuinfo with their serial number.
    if (text && describes_the_machine(path))
        description_["files"][path] = as_utf8(text->substr(0, text->find("\nSerial")));
    return text;
}

std::vector<std::string> RecordingKernel::list(const std::string& directory) {
    std::vector<std::string> names = machine_.list(directory);
    if (!names.empty() && describes_the_machine(directory))
        description_["folders"][directory.substr(0, directory.find_last_not_of('/') + 1)] = names;
    return names;
}

Opened RecordingKernel::open(const std::string& path, int flags) {
    if ((flags & O_ACCMODE) != O_RDONLY) return {Fd(), EROFS};
    Opened opened = machine_.open(path, flags);
    descriptors_.erase(opened.fd.get());
    return describes_the_machine(path) ? note_opened(path, std::move(opened)) : std::move(opened);
}

Opened RecordingKernel::open_event(const perf_event_attr& attr, pid_t pid, int cpu, int group) {
    Opened opened = machine_.open_event(attr, pid, cpu, group);
    const size_t place = group < 0 ? 0 : descriptors_.at(group).members;
    if (opened.fd && group >= 0) ++descriptors_.at(group).members;
    return note_opened(captured_name(attr, cpu, place), std::move(opened));
}

Opened RecordingKernel::note_opened(const std::string& name, Opened opened) {
    json& turns = answers_["descriptors"][name];
    if (opened.fd) descriptors_.insert_or_assign(opened.fd.get(), Descriptor{name, turns.size()});
    turns.push_back(opened.fd ? json::array() : json(opened.error));
    return opened;
}

ssize_t RecordingKernel::read(int fd, void* buffer, size_t size) {
    return note_read(fd, 0, buffer, machine_.read(fd, buffer, size));
}

ssize_t RecordingKernel::read_at(int fd, void* buffer, size_t size, off_t offset) {
    return note_read(fd, offset, buffer, machine_.read_at(fd, buffer, size, offset));
}

ssize_t RecordingKernel::note_read(int fd, off_t offset, const void* buffer, ssize_t result) {
    const auto descriptor = descriptors_.find(fd);
    if (descriptor == descriptors_.end()) return result;
    const std::string& name = descriptor->second.name;
    json value = -result;
    if (result > 0 && result % sizeof(std::uint64_t) == 0 && !name.starts_with("/sys/")) {
        std::vector<std::uint64_t> words(result / sizeof(std::uint64_t));
        std::memcpy(words.data(), buffer, result);
        value = words;
    } else if (result >= 0) {
        value = percent_encode({static_cast<const char*>(buffer), static_cast<size_t>(result)});
    }
    answers_["descriptors"][name][descriptor->second.turn].push_back(json::array({now() - began_, offset, value}));
    return result;
}

std::string captured_name(const perf_event_attr& attr, int cpu, size_t place) {
    const std::uint64_t configs[] = {attr.config, attr.config1, attr.config2};
    const std::uint32_t type = attr.type;
    return fmt::format("type {} config {:#x} cpu {} place {}{}", type, fmt::join(configs, ","), cpu, place,
                       attr.exclude_kernel ? " user" : "");
}

}  // namespace jobmeter
