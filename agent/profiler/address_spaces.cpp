#include "agent/profiler/address_spaces.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <unordered_set>

namespace jobmeter {
namespace {

constexpr Nanoseconds retry_interval = 500 * millisecond;
constexpr size_t spare_files = 128;  // that no process maps, for the programs that a script runs again and again
constexpr std::string_view deleted = " (deleted)";

bool is_file(std::string_view path) { return path.starts_with('/') && !path.starts_with("//anon"); }

std::string library_at(std::string_view path) {
    if (path == "[vdso]") return "vdso";
    if (!is_file(path)) return "generated code";
    if (path.ends_with(deleted)) path.remove_suffix(deleted.size());
    return std::string(path.substr(path.rfind('/') + 1));
}

// Long names of templates often differ only near their end, so each keeps a mark of its own.
std::string within_limit(std::string name) {
    if (name.size() <= FunctionName::longest) return name;
    return fmt::format("{}...{:08x}", name.substr(0, FunctionName::longest - 11),
                       static_cast<std::uint32_t>(std::hash<std::string>{}(name)));
}

// A file may bear any date.
Nanoseconds in_ns(const timespec& time) {
    return std::clamp<time_t>(time.tv_sec, 0, 1LL << 32) * second + time.tv_nsec;
}

}  // namespace

const std::pair<const std::uint64_t, AddressSpaces::Mapping>* AddressSpaces::Process::at(std::uint64_t address) const {
    const auto after = mappings.upper_bound(address);
    return after == mappings.begin() || address >= std::prev(after)->second.end ? nullptr : &*std::prev(after);
}

// The kernel tells of no unmapping, so a new mapping replaces whatever lay there.
void AddressSpaces::add_mapping(Process& process, const KernelEvent& event) {
    const std::uint64_t end = event.address + event.length;
    if (end <= event.address) return;
    auto& mappings = process.mappings;
    if (const auto* last = process.at(end); last && last->first < end)
        mappings[end] = {last->second.end, last->second.offset + (end - last->first), last->second.file,
                         last->second.at};
    if (const auto* first = process.at(event.address)) mappings[first->first].end = event.address;
    mappings.erase(mappings.lower_bound(event.address), mappings.lower_bound(end));
    File& file =
        files_.try_emplace({event.inode, event.generation, event.path}, File{event.path, event.inode}).first->second;
    mappings[event.address] = {end, event.offset, &file, event.at};
}

// A script that builds and runs one program after another would otherwise pile up their symbols.
void AddressSpaces::forget_unmapped_files() {
    std::unordered_set<const File*> mapped;
    for (const auto& [pid, process] : processes_) {
        for (const auto& [start, mapping] : process.mappings) mapped.insert(mapping.file);
    }
    std::erase_if(files_, [&](const auto& entry) { return !mapped.contains(&entry.second); });
    files_in_use_ = files_.size();
}

void AddressSpaces::follow(const KernelEvent& event) {
    if (files_.size() > 2 * files_in_use_ + spare_files) forget_unmapped_files();
    if (event.kind == KernelEvent::mapping) add_mapping(processes_[event.pid], event);
    if (event.kind == KernelEvent::exec) processes_[event.pid] = {.threads = 1};
    if (event.kind == KernelEvent::loss) forget_processes();
    if (event.kind == KernelEvent::fork && event.parent != event.pid) {
        Process child{processes_[event.parent].mappings, 1};
        processes_[event.pid] = std::move(child);
        return;
    }
    const auto found = processes_.find(event.pid);
    if (found == processes_.end()) return;
    int& threads = found->second.threads;
    if (event.kind == KernelEvent::fork && threads > 0) ++threads;
    if (event.kind == KernelEvent::exit && (threads > 0 ? --threads == 0 : event.thread == event.pid))
        processes_.erase(found);
}

// Lines are "START-END PERMISSIONS OFFSET DEVICE INODE PATH".
void AddressSpaces::read_mappings(pid_t pid, Process& process, Nanoseconds at) {
    process.next_look = at + retry_interval;
    const std::string text = kernel_.read_text(fmt::format("/proc/{}/maps", pid), 32 << 20).value_or("");
    for (const std::string_view line : split(text, '\n')) {
        const std::vector<std::string_view> words = split(line, ' ');
        if (words.size() < 5 || words[1].find('x') == std::string_view::npos) continue;
        const auto hex = [](std::string_view word) { return parse_integer<std::uint64_t>(word, 16).value_or(0); };
        const size_t dash = words[0].find('-');
        KernelEvent event{.at = at, .address = hex(words[0].substr(0, dash)), .offset = hex(words[2])};
        event.length = hex(words[0].substr(dash + 1)) - event.address;
        event.inode = parse_integer<std::uint64_t>(words[4]).value_or(0);
        event.path = trim(line.substr(words[4].end() - line.begin()));
        if (!process.at(event.address)) add_mapping(process, event);
    }
}

// The path may by now be another file's, as after a rebuild, or mean another file outside the process's container.
bool AddressSpaces::read_symbols(const Mapping& mapping, pid_t pid) {
    File& file = *mapping.file;
    const Nanoseconds began_at = clock_ns(), mapped_on = clock_ns(CLOCK_REALTIME) - began_at + mapping.at;
    const std::string folder = fmt::format("/proc/{}/", pid), root = folder + "root";
    for (const std::string& path : {root + file.path, folder + "exe", file.path}) {
        const Fd opened = kernel_.open(path, O_RDONLY | O_NONBLOCK).fd;
        struct stat status {};
        if (fstat(opened.get(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
        const bool is_own_view = path.starts_with(root), is_live = path != file.path;
        const bool is_unchanged = in_ns(status.st_ctim) <= mapped_on;
        // Only a running program cannot be written to. A date in the future is by a file server's clock.
        const Nanoseconds written_on = in_ns(status.st_mtim);
        if (path != folder + "exe" && written_on > mapped_on && written_on <= clock_ns(CLOCK_REALTIME)) continue;
        // An inode's number is used again once it is free, and an overlay may tell perf that of the file below it.
        if (status.st_ino == file.inode ? !is_live && !is_unchanged : !is_own_view || !is_unchanged) continue;
        if (const std::pair version{in_ns(status.st_ctim), status.st_size}; version != file.version) {
            file.function_of_symbol.clear();
            file.symbols = Symbols(opened, file.path, is_live ? root : "");
            file.version = version;
        }
        file.checked_at = std::max(began_at, mapping.at);
        return true;
    }
    return false;
}

std::uint32_t AddressSpaces::number_of(FunctionName function) {
    const auto [entry, is_new] = numbers_.try_emplace(std::move(function), functions_.size());
    if (is_new) functions_.push_back(entry->first);
    return entry->second;
}

std::uint32_t AddressSpaces::function_at(pid_t pid, std::uint64_t address, Nanoseconds at) {
    Process& process = processes_[pid];
    if (!process.at(address) && at >= process.next_look) read_mappings(pid, process, at);
    const auto* found = process.at(address);
    if (!found) return number_of({"[unknown]", "unknown"});
    const auto& [start, mapping] = *found;
    File& file = *mapping.file;
    const bool is_due = mapping.at > file.failed_for || at >= file.next_attempt;
    if (mapping.at > file.checked_at && is_file(file.path) && is_due && !read_symbols(mapping, pid)) {
        file.failed_for = std::max(file.failed_for, mapping.at);
        file.next_attempt = at + retry_interval;
    }
    const std::string_view symbol =
        mapping.at <= file.checked_at ? file.symbols.at_offset(mapping.offset + (address - start)) : std::string_view();
    const auto [entry, is_new] = file.function_of_symbol.try_emplace(symbol.data());
    if (is_new) {
        const std::string library = library_at(file.path);
        entry->second =
            number_of({symbol.empty() ? "[" + library + "]" : within_limit(function_name(symbol)), library});
    }
    return entry->second;
}

}  // namespace jobmeter
