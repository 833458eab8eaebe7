// libjobmeter-kokkos: names the tool of --kokkos to Kokkos, in the variable that its release wants.
#include <fcntl.h>

#include <cstring>

#include "agent/marker/annotations/variables.hpp"
#include "agent/marker/kokkos/init_arguments.hpp"
#include "agent/marker/preload/bare.hpp"
#include "agent/marker/preload/markers.hpp"

// What Kokkos would have been told, for the tool to load.
extern "C" {
[[gnu::visibility("default")]] const char* jobmeter_own_kokkos_tool;
}

namespace jobmeter::annotations {
namespace {

constexpr char variable_from_3_7[] = "KOKKOS_TOOLS_LIBS", older_variable[] = "KOKKOS_PROFILE_LIBRARY";
// From 3.4 on, which is also the first release that lets a tool do without fences.
constexpr char tool_option[] = "--kokkos-tools-lib";

// Kokkos 3 ends a program whose option and variable name different tools.
bool command_names_a_tool() {
    char line[16384];
    const long file = preload::ask_kernel(SYS_openat, AT_FDCWD, "/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    const long size = preload::ask_kernel(SYS_read, file, line, sizeof line);
    preload::ask_kernel(SYS_close, file);
    return size > 0 && memmem(line, size, tool_option, sizeof tool_option - 1);
}

}  // namespace

char* answer_for(const char* variable, char* value) {
    const bool is_older = preload::equal(variable, older_variable);
    if (!is_older && !preload::equal(variable, variable_from_3_7)) return value;
    const preload::ErrorsKept errors_kept;
    char* tool = tool_path("libjobmeter-kokkos-tool.so");
    // Once it is loaded, those who ask are tools that look for the next one in the user's list.
    if (!tool || dlopen(tool, RTLD_LAZY | RTLD_NOLOAD) || command_names_a_tool()) return value;
    // A later release asks for the older variable too, and warns if that is set.
    if (is_older &&
        (asker_has(variable, variable_from_3_7) ? !value
                                                : !asker_has(variable, tool_option) || kokkos::stack_names_a_tool()))
        return value;
    if (value) jobmeter_own_kokkos_tool = value;
    return tool;
}

}  // namespace jobmeter::annotations
