#include "agent/marker/annotations/variables.hpp"

#include <fcntl.h>
#include <link.h>

#include <climits>
#include <cstdlib>

#include "agent/marker/preload/bare.hpp"
#include "agent/marker/preload/markers.hpp"
#include "common/protocol/tables.hpp"

namespace jobmeter::annotations {
namespace {

using Getenv = char*(const char*);

// Allocators and sanitizers read variables before the loader can be asked for the next getenv.
char* search_environment(const char* variable) {
    for (char** entry = environ; *variable && entry && *entry; ++entry) {
        if (char* rest = preload::after(*entry, variable); rest && *rest == '=') return rest + 1;
    }
    return nullptr;
}

// Not by memmem: AddressSanitizer's would end the program for reading the gaps between its constants.
bool contains(const char* bytes, size_t size, const char* text) {
    const size_t length = preload::end_of(text) - text;
    for (size_t at = 0; at + length <= size; ++at) {
        if (preload::after(bytes + at, text)) return true;
    }
    return false;
}

constinit std::atomic<Getenv*> next_getenv{search_environment};

[[gnu::constructor]] void find_next_getenv() {
    const preload::ErrorsKept errors_kept;
    if (void* next = dlsym(RTLD_NEXT, "getenv")) next_getenv = reinterpret_cast<Getenv*>(next);
}

}  // namespace

bool asker_has(const char* variable, const char* text) {
    struct Search {
        const char *variable, *text;
    } search{variable, text};
    const auto look = [](dl_phdr_info* object, size_t, void* pointer) {
        const auto& wanted = *static_cast<Search*>(pointer);
        for (const ElfW(Phdr)* part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; ++part) {
            const auto* first = reinterpret_cast<const char*>(object->dlpi_addr + part->p_vaddr);
            if (part->p_type == PT_LOAD && wanted.variable >= first && wanted.variable < first + part->p_filesz)
                return contains(first, part->p_filesz, wanted.text) ? 1 : -1;
        }
        return 0;
    };
    return dl_iterate_phdr(look, &search) > 0;
}

// Threads that race here write the same bytes.
char* tool_path(const char* file_name) {
    static char path[PATH_MAX];
    static constinit std::atomic<bool> is_written;
    if (!preload::run_is_live(secure_getenv(marker::rank_variable))) return nullptr;
    if (!is_written) {
        char own[PATH_MAX];
        preload::path_beside(file_name, own);
        preload::append(path, own);
        is_written = true;
    }
    return preload::ask_kernel(SYS_faccessat, AT_FDCWD, path, R_OK) == 0 ? path : nullptr;
}

}  // namespace jobmeter::annotations

// Under another name here, since C libraries declare it in different ways.
extern "C" [[gnu::visibility("default")]] char* jobmeter_getenv(const char* variable) __asm__("getenv");
char* jobmeter_getenv(const char* variable) {
    using namespace jobmeter::annotations;
    return answer_for(variable, next_getenv.load(std::memory_order_relaxed)(variable));
}
