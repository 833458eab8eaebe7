#include "tests/unit/support/fake_kernel.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <cstring>

#include "common/hardware/pmu.hpp"

namespace jobmeter {
namespace {

Fd any_descriptor() { return Fd(open("/dev/null", O_RDONLY | O_CLOEXEC)); }

}  // namespace

FakeKernel::FakeKernel(const std::string& vendor, int family, int model, int cpus) {
    files["/proc/cpuinfo"] = fmt::format(
        "processor\t: 0\nvendor_id\t: {}\ncpu family\t: {}\nmodel\t\t: {}\nmodel name\t: Made-up\nbogomips\t: "
        "4000.00\n",
        vendor, family, model);
    files["/proc/sys/kernel/perf_event_paranoid"] = "2";
    for (int cpu = 0; cpu < cpus; ++cpu) {
        const std::string topology = fmt::format("/sys/devices/system/cpu/cpu{}/topology/", cpu);
        files[topology + "physical_package_id"] = "0";
        files[topology + "core_siblings_list"] = fmt::format("0-{}", cpus - 1);
        files[topology + "thread_siblings_list"] = std::to_string(cpu);
        allowed.insert(cpu);
    }
}

FakeKernel::FakeKernel(std::uint32_t midr, int cpus) : FakeKernel("", 0, 0, cpus) {
    files["/proc/cpuinfo"] = "processor\t: 0\nBogoMIPS\t: 2000.00\nFeatures\t: fp asimd\nCPU architecture: 8\n";
    for (int cpu = 0; cpu < cpus; ++cpu) {
        files[fmt::format("/sys/devices/system/cpu/cpu{}/regs/identification/midr_el1", cpu)] =
            fmt::format("{:#018x}", midr);
    }
}

void FakeKernel::add_pmu(const std::string& name, const std::map<std::string, std::string>& pmu_files) {
    const std::uint32_t type = name == "cpu" || name == "cpu_core" ? 4 : 10 + pmu_names_.size();
    pmu_names_[type] = name;
    std::map<std::string, std::string> all = pmu_files;
    all.insert({{"type", std::to_string(type)},
                {"cpumask", "0"},
                {"format/event", "config:0-7"},
                {"format/umask", "config:8-15"}});
    for (const auto& [file, text] : all) files[fmt::format("{}/{}/{}", pmu_directory, name, file)] = text;
}

void FakeKernel::add_power_pmu() {
    const std::string scale = "2.3283064365386962890625e-10";
    add_pmu("power", {{"events/energy-cores", "event=0x01"},
                      {"events/energy-cores.scale", scale},
                      {"events/energy-pkg", "event=0x02"},
                      {"events/energy-pkg.scale", scale},
                      {"events/energy-ram", "event=0x03"},
                      {"events/energy-ram.scale", scale}});
}

void FakeKernel::add_zone(const std::string& zone, const std::string& name, std::uint64_t highest,
                          Counter microjoules) {
    const std::string folder = "/sys/class/powercap/" + zone;
    files[folder + "/name"] = name;
    files[folder + "/max_energy_range_uj"] = std::to_string(highest);
    live_files[folder + "/energy_uj"] = std::move(microjoules);
}

std::set<std::uint64_t> FakeKernel::configs_of(const std::string& pmu) const {
    std::set<std::uint64_t> configs;
    for (const Event& event : opened) {
        if (event.pmu == pmu) configs.insert(event.attr.config);
    }
    return configs;
}

std::optional<std::string> FakeKernel::read_text(const std::string& path, size_t) {
    const auto found = files.find(path);
    return found == files.end() ? std::nullopt : std::optional(found->second);
}

std::vector<std::string> FakeKernel::list(const std::string& directory) {
    const std::string prefix = directory.ends_with('/') ? directory : directory + '/';
    std::set<std::string> names;
    for (auto file = files.lower_bound(prefix); file != files.end() && file->first.starts_with(prefix); ++file) {
        names.insert(file->first.substr(prefix.size(), file->first.find('/', prefix.size()) - prefix.size()));
    }
    return {names.begin(), names.end()};
}

Opened FakeKernel::open(const std::string& path, int) {
    if (open_errors.contains(path)) return {Fd(), open_errors[path]};
    if (!live_files.contains(path) && !binary_files.contains(path) &&
        (!path.starts_with("/dev/cpu/") || registers.empty()))
        return {Fd(), ENOENT};
    Fd fd = any_descriptor();
    paths_[fd.get()] = path;
    return {std::move(fd)};
}

Opened FakeKernel::open_event(const perf_event_attr& attr, pid_t, int cpu, int group) {
    const Event event{attr.type == PERF_TYPE_HARDWARE ? "generic" : pmu_names_[attr.type], attr, cpu};
    if (const int error = refusal(event)) return {Fd(), error};
    Fd fd = any_descriptor();
    groups_[fd.get()].clear();
    groups_[group < 0 ? fd.get() : group].push_back(event);
    opened.push_back(event);
    return {std::move(fd)};
}

ssize_t FakeKernel::read(int fd, void* buffer, size_t size) {
    const std::vector<Event>& group = groups_.at(fd);
    const double share = share_running(group);
    const auto part_of = [&](std::uint64_t whole) {
        return share == 1 ? whole : static_cast<std::uint64_t>(share * whole);
    };
    const std::uint64_t enabled = time - start_time;
    std::vector<std::uint64_t> words{group.size(), enabled, part_of(enabled)};
    for (const Event& event : group) words.push_back(part_of(count(event)));
    size = std::min(size, words.size() * sizeof words[0]);
    std::memcpy(buffer, words.data(), size);
    return static_cast<ssize_t>(size);
}

ssize_t FakeKernel::read_at(int fd, void* buffer, size_t size, off_t offset) {
    const std::string& path = paths_.at(fd);
    if (live_files.contains(path))
        return fmt::format("{}\n", live_files[path]()).copy(static_cast<char*>(buffer), size);
    if (const auto file = binary_files.find(path); file != binary_files.end()) {
        return offset > std::ssize(file->second) ? 0 : file->second.copy(static_cast<char*>(buffer), size, offset);
    }
    registers_read.insert(offset);
    if (!registers.contains(offset)) return -EIO;
    const std::uint64_t value = registers[offset]();
    std::memcpy(buffer, &value, sizeof value);
    return sizeof value;
}

ssize_t FakeKernel::write_at(int fd, const void* buffer, size_t size, off_t offset) {
    const std::string& path = paths_.at(fd);
    std::uint64_t value = 0;
    if (live_files.contains(path)) {
        value = std::stoull(std::string(static_cast<const char*>(buffer), size));
    } else {
        std::memcpy(&value, buffer, sizeof value);
    }
    (live_files.contains(path) ? live_files[path] : registers[offset]) = [value] { return value; };
    return static_cast<ssize_t>(size);
}

bool FakeKernel::bind_this_thread(const CpuSet& cpus) {
    if (intersection(cpus, allowed).empty()) return false;
    bound = intersection(cpus, allowed);
    return true;
}

}  // namespace jobmeter
