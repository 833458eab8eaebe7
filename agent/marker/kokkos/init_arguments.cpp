#include "agent/marker/kokkos/init_arguments.hpp"

#include <fcntl.h>

#include <algorithm>
#include <climits>
#include <cstdint>
#include <cstring>

#include "agent/marker/preload/bare.hpp"

namespace jobmeter::kokkos {
namespace {

// The caller's own variables lie in between.
constexpr std::uintptr_t most_stack = 256 << 10;

// A std::string of GCC's library.
struct Text {
    std::uintptr_t letters;
    size_t size;
    char room[16];
};

struct InitArguments {
    int threads, numa_nodes, device, devices, skipped_device;
    unsigned char switches[3];
    Text tool, tool_arguments;
};

// Through a file, so that a wrong address is an error and no crash.
class OwnMemory {
public:
    OwnMemory() : file_(preload::ask_kernel(SYS_openat, AT_FDCWD, "/proc/self/mem", O_RDONLY | O_CLOEXEC)) {}
    OwnMemory(const OwnMemory&) = delete;
    ~OwnMemory() { preload::ask_kernel(SYS_close, file_); }

    size_t read(std::uintptr_t address, void* to, size_t size) const {
        return std::max(preload::ask_kernel(SYS_pread64, file_, to, size, address), 0L);
    }

private:
    long file_;
};

bool names_a_tool(const OwnMemory& memory, const InitArguments& arguments) {
    char path[PATH_MAX];
    const auto is_text = [&](const Text& text) {
        char end = 1;
        return memory.read(text.letters + text.size, &end, 1) == 1 && end == '\0';
    };
    const size_t size = arguments.tool.size;
    return size > 0 && size < sizeof path && std::ranges::max(arguments.switches) <= 1 && is_text(arguments.tool) &&
           is_text(arguments.tool_arguments) && memory.read(arguments.tool.letters, path, size + 1) == size + 1 &&
           std::strlen(path) == size && std::strstr(path, ".so");
}

}  // namespace

bool stack_names_a_tool() {
    const OwnMemory memory;
    const auto first = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
    char piece[4096];
    // The pieces overlap, so that one of them holds the arguments whole.
    for (std::uintptr_t at = first; at < first + most_stack; at += sizeof piece - sizeof(InitArguments)) {
        const size_t size = memory.read(at, piece, sizeof piece);
        for (size_t offset = 0; offset + sizeof(InitArguments) <= size; offset += alignof(InitArguments)) {
            InitArguments arguments;
            std::memcpy(&arguments, piece + offset, sizeof arguments);
            if (names_a_tool(memory, arguments)) return true;
        }
        if (size < sizeof piece) break;
    }
    return false;
}

}  // namespace jobmeter::kokkos
