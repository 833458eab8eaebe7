#include "tests/unit/support/captured_kernel.hpp"

#include <fcntl.h>

#include "common/capture/recording_kernel.hpp"

namespace jobmeter {

std::optional<std::string> CapturedKernel::read_text(const std::string& path, size_t) {
    const nlohmann::json& files = capture_.at("files");
    return files.contains(path) ? std::optional(files[path].get<std::string>()) : std::nullopt;
}

std::vector<std::string> CapturedKernel::list(const std::string& directory) {
    return capture_.at("folders").value(directory.substr(0, directory.find_last_not_of('/') + 1),
                                        std::vector<std::string>{});
}

Opened CapturedKernel::open_named(const std::string& name) {
    const nlohmann::json& all = answers_.at("descriptors");
    if (!all.contains(name)) return {Fd(), ENOENT};
    const nlohmann::json& answer = all[name].at(std::min(turns_[name]++, all[name].size() - 1));
    if (answer.is_number()) return {Fd(), answer.get<int>()};
    Opened opened = Kernel::open("/dev/null", O_RDONLY);
    descriptors_.insert_or_assign(opened.fd.get(), Descriptor{&answer});
    return opened;
}

Opened CapturedKernel::open_event(const perf_event_attr& attr, pid_t, int cpu, int group) {
    Opened opened = open_named(captured_name(attr, cpu, group < 0 ? 0 : descriptors_.at(group).members));
    if (opened.fd && group >= 0) ++descriptors_.at(group).members;
    return opened;
}

ssize_t CapturedKernel::read_at(int fd, void* buffer, size_t size, off_t offset) {
    Descriptor& descriptor = descriptors_.at(fd);
    const nlohmann::json* reading = nullptr;
    size_t to_skip = descriptor.taken[offset]++;
    for (const nlohmann::json& one : *descriptor.readings) {
        if (one.at(1) != offset) continue;
        reading = &one;
        if (to_skip-- == 0) break;
    }
    if (!reading) return -EIO;
    time_ = start_time + reading->at(0).get<Nanoseconds>();
    const nlohmann::json& value = reading->at(2);
    if (value.is_number()) return -value.get<ssize_t>();
    std::string bytes = value.is_string() ? percent_decode(value.get<std::string>()) : "";
    for (size_t i = 0; value.is_array() && i < value.size(); ++i) {
        const auto word = value[i].get<std::uint64_t>();
        bytes.append(reinterpret_cast<const char*>(&word), sizeof word);
    }
    return static_cast<ssize_t>(bytes.copy(static_cast<char*>(buffer), size));
}

CpuSet CapturedKernel::affinity(pid_t) {
    return parse_cpu_list(answers_.at("cpus").get<std::string>()).value_or(CpuSet{});
}

}  // namespace jobmeter
