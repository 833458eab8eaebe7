#include "agent/marker/mpi/same_program.hpp"

#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>

#include "agent/marker/preload/bare.hpp"

namespace jobmeter::mpi {
namespace {

using preload::ask_kernel;

// Comes before the entry that execute_with adds.
constexpr char second_start[] = "JOBMETER_SECOND_START=1";

// Whether the kernel runs this file. Under an emulator, it runs none of the program's.
bool is_running(const char* path) {
    static struct stat file, running;
    return ask_kernel(SYS_newfstatat, AT_FDCWD, path, &file) == 0 &&
           ask_kernel(SYS_newfstatat, AT_FDCWD, "/proc/self/exe", &running) == 0 && file.st_dev == running.st_dev &&
           file.st_ino == running.st_ino;
}

// For "ld.so OPTION... PROGRAM", where the loader takes its own words off the stack.
void execute_loader(char** environment) {
    constexpr long most_bytes = 32768, most_words = 1024;
    static char line[most_bytes], *words[most_words];
    const long file = ask_kernel(SYS_openat, AT_FDCWD, "/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    const long size = ask_kernel(SYS_read, file, line, most_bytes);
    ask_kernel(SYS_close, file);
    long count = 0;
    for (char* word = line; word < line + size && size < most_bytes; word = preload::end_of(word) + 1) {
        words[count++] = word;
        if (count == most_words) return;
    }
    if (count > 0 && is_running(line)) ask_kernel(SYS_execve, line, words, environment);
}

}  // namespace

SameProgram::SameProgram(void* stack)
    : arguments_(static_cast<char**>(stack) + 1), environment_(arguments_ + *static_cast<long*>(stack) + 1) {
    for (environment_end_ = environment_; *environment_end_;) ++environment_end_;
}

char** SameProgram::entry_of(const char* variable) const {
    char** found = nullptr;
    for (char** entry = environment_; *entry; ++entry) {
        const char* rest = preload::after(*entry, variable);
        if (rest && *rest == '=') found = entry;
    }
    return found;
}

// The added entries come last, because /proc/self/environ goes on showing their bytes, and its readers, such as
// AddressSanitizer, stop at the first empty entry.
bool SameProgram::remove_added_entries() const {
    char** added = environment_end_ - 2;
    if (added < environment_ || !preload::equal(added[0], second_start)) return false;
    for (char** entry = added; *entry; ++entry) {
        for (char* letter = *entry; *letter; ++letter) *letter = '\0';
    }
    // Some runtimes look for the auxiliary vector right after the environment. To them the two spare words are an item.
    added[0] = nullptr;
    added[1] = reinterpret_cast<char*>(AT_IGNORE);
    return true;
}

// By the path that was used before, since the process gets its name from that.
void SameProgram::execute_with(char* entry) const {
    auto** environment = static_cast<char**>(__builtin_alloca((environment_end_ - environment_ + 3) * sizeof(char*)));
    char** next = environment;
    for (char** old = environment_; *old; ++old) *next++ = *old;
    next[0] = const_cast<char*>(second_start);
    next[1] = entry;
    next[2] = nullptr;

    const char* path = "";
    bool kernel_chose_loader = false;
    for (auto* item = reinterpret_cast<const ElfW(auxv_t)*>(environment_end_ + 1); item->a_type != AT_NULL; ++item) {
        if (item->a_type == AT_EXECFN) path = reinterpret_cast<const char*>(item->a_un.a_val);
        if (item->a_type == AT_BASE) kernel_chose_loader = item->a_un.a_val != 0;
    }
    if (!kernel_chose_loader) return execute_loader(environment);

    char** arguments = arguments_;
    if (!is_running(path)) {
        // A script, before whose path the kernel has put the words of its first line.
        if (!*arguments || !is_running(*arguments)) return;
        while (*arguments && !preload::equal(*arguments, path)) ++arguments;
        if (!*arguments) return;
    }
    ask_kernel(SYS_execve, path, arguments, environment);
}

}  // namespace jobmeter::mpi
