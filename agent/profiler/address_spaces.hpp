// Which function lies at an address of a process. A file's symbols are read when a sample first hits it, once for all
// the node's ranks.
#pragma once

#include <map>
#include <memory>
#include <unordered_map>

#include "agent/profiler/kernel_event.hpp"
#include "common/os/kernel.hpp"
#include "common/protocol/samples.hpp"
#include "common/symbols/symbols.hpp"

namespace jobmeter {

class AddressSpaces {
public:
    explicit AddressSpaces(Kernel& kernel) : kernel_(kernel) {}

    // Any event but a sample, in the order of their times.
    void follow(const KernelEvent& event);
    // After a time in which processes may have changed unseen. /proc is then asked anew.
    void forget_processes() { processes_.clear(); }
    // An index into functions().
    std::uint32_t function_at(pid_t pid, std::uint64_t address, Nanoseconds at);
    const std::vector<FunctionName>& functions() const { return functions_; }
    size_t files_kept() const { return files_.size(); }

private:
    // cp writes another program into the same inode, so the symbols hold only for mappings up to `checked_at`.
    struct File {
        std::string path;
        std::uint64_t inode = 0;
        Symbols symbols;
        std::pair<Nanoseconds, off_t> version{0, -1};  // its change time and size when they were read
        Nanoseconds checked_at = -1;
        Nanoseconds failed_for = -1, next_attempt = 0;  // the first is a mapping's time
        std::unordered_map<const char*, std::uint32_t> function_of_symbol;
    };
    struct Mapping {
        std::uint64_t end, offset;
        File* file;
        Nanoseconds at;
    };
    struct Process {
        std::map<std::uint64_t, Mapping> mappings;  // by start
        int threads = 0;                            // 0 where its start was not seen
        Nanoseconds next_look = 0;                  // into /proc

        const std::pair<const std::uint64_t, Mapping>* at(std::uint64_t address) const;
    };

    void add_mapping(Process& process, const KernelEvent& event);
    void forget_unmapped_files();
    void read_mappings(pid_t pid, Process& process, Nanoseconds at);
    bool read_symbols(const Mapping& mapping, pid_t pid);
    std::uint32_t number_of(FunctionName function);

    Kernel& kernel_;
    std::unordered_map<pid_t, Process> processes_;
    std::map<std::tuple<std::uint64_t, std::uint64_t, std::string>, File> files_;  // by inode, generation and path
    size_t files_in_use_ = 0;  // when the others were last forgotten
    std::map<FunctionName, std::uint32_t> numbers_;
    std::vector<FunctionName> functions_;
};

}  // namespace jobmeter
