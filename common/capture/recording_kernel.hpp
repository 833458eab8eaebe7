// Notes what a machine answers, so that a test can put the same answers behind `Kernel`: see docs/capture.md.
#pragma once

#include <map>
#include <nlohmann/json.hpp>

#include "common/os/kernel.hpp"

namespace jobmeter {

// It only reads, and notes nothing but what describes the hardware and the kernel.
class RecordingKernel : public Kernel {
public:
    explicit RecordingKernel(Kernel& machine);

    // The files and folders that were asked for, by their paths. A file that could not be read is left out.
    const nlohmann::json& description() const { return description_; }
    // The caller's CPUs, and each descriptor that was asked for, with all that was read from it.
    const nlohmann::json& answers() const { return answers_; }

    std::optional<std::string> read_text(const std::string& path, size_t limit) override;
    bool reads_return(const std::vector<std::string>& paths) override { return machine_.reads_return(paths); }
    std::vector<std::string> list(const std::string& directory) override;
    Opened open(const std::string& path, int flags) override;
    Opened open_event(const perf_event_attr& attr, pid_t pid, int cpu, int group) override;
    ssize_t read(int fd, void* buffer, size_t size) override;
    ssize_t read_at(int fd, void* buffer, size_t size, off_t offset) override;
    ssize_t write_at(int, const void*, size_t, off_t) override { return -EROFS; }
    int control_device(int, unsigned long, void*) override { return EROFS; }  // a request may be a write
    void enable_group(int fd, bool enabled) override { machine_.enable_group(fd, enabled); }
    CpuSet affinity(pid_t thread) override { return machine_.affinity(thread); }
    bool bind_this_thread(const CpuSet& cpus) override { return machine_.bind_this_thread(cpus); }
    Nanoseconds now() override { return machine_.now(); }
    void sleep_for(Nanoseconds time) override { machine_.sleep_for(time); }
    int sve_setting() override { return machine_.sve_setting(); }

private:
    struct Descriptor {
        std::string name;
        size_t turn;  // among those of that name
        size_t members = 1;
    };

    Opened note_opened(const std::string& name, Opened opened);
    ssize_t note_read(int fd, off_t offset, const void* buffer, ssize_t result);

    Kernel& machine_;
    Nanoseconds began_;
    nlohmann::json description_, answers_;
    std::map<int, Descriptor> descriptors_;
};

// Of a perf event, among a capture's descriptors. `place` is 0 for a group's leader.
std::string captured_name(const perf_event_attr& attr, int cpu, size_t place);

}  // namespace jobmeter
