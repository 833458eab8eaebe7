#include "launcher/wrapper/preload.hpp"

#include <link.h>
#include <sched.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "launcher/host.hpp"
#include "launcher/say.hpp"

namespace jobmeter {
namespace {

template <class Part>
bool read_elf_part(std::ifstream& file, size_t offset, Part& part) {
    return bool(file.seekg(static_cast<std::streamoff>(offset)).read(reinterpret_cast<char*>(&part), sizeof part));
}

// A script passes: its programs inherit the preload.
void require_dynamic_program(const std::string& program) {
    if (!std::filesystem::is_regular_file(program)) return;
    std::ifstream file(program, std::ios::binary);
    ElfW(Ehdr) header{};
    if (!read_elf_part(file, 0, header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return;
    if (header.e_ident[EI_CLASS] != ELFCLASS64)
        throw Error(fmt::format("{} is a 32-bit program", program), "build it for 64 bits");
    ElfW(Phdr) segment{};
    for (size_t index = 0; index < header.e_phnum; ++index) {
        if (read_elf_part(file, header.e_phoff + index * sizeof segment, segment) && segment.p_type == PT_INTERP)
            return;
    }
    throw Error(fmt::format("{} is linked statically", program), "link it with shared libraries");
}

// A rank inherits the list from a wrapped script, so the entry may be there already.
void put_first_in(const char* variable, const std::string& entry) {
    const char* set = getenv(variable);
    std::vector<std::string_view> entries = split(set ? set : "", ':');
    std::erase(entries, entry);
    entries.insert(entries.begin(), entry);
    setenv(variable, fmt::format("{}", fmt::join(entries, ":")).c_str(), 1);
}

// Ahead of the user's own PMPI tools, so that the calls which those make do not count as the program's.
void preload(const std::string& name) {
    const std::filesystem::path library = installed("lib/jobmeter") / name;
    if (access(library.c_str(), R_OK) != 0)
        throw Error(fmt::format("{} cannot be read", library.string()), "install jobmeter again");
    if (library.native().find_first_of(":;$") != std::string::npos) {
        throw Error(fmt::format("the loader cannot take the path {}", library.string()),
                    "move the installation to a path without ':', ';' and '$'");
    }
    // AddressSanitizer ends a program in which it is not the first library. Ours replace nothing that it does.
    put_first_in("ASAN_OPTIONS", "verify_asan_link_order=0");
    // A space ends an entry of LD_PRELOAD, but not one of LD_LIBRARY_PATH.
    const bool has_space = library.native().find(' ') != std::string::npos;
    if (has_space) put_first_in("LD_LIBRARY_PATH", library.parent_path());
    put_first_in("LD_PRELOAD", has_space ? name : library.native());
}

// Codes test these to turn their markers on.
void announce_likwid() {
    setenv("LIKWID_MODE", "1", 0);
    setenv("LIKWID_EVENTS", "JOBMETER", 0);
    setenv("LIKWID_THREADS", std::to_string(sched_getcpu()).c_str(), 0);
    // Some codes remove this file when they are done, so it is one that cannot exist.
    setenv("LIKWID_FILEPATH", "/dev/null/jobmeter", 0);
}

}  // namespace

void preload_libraries(const Settings& settings, const std::string& program, bool speaks) {
    if (!settings.mpi && !settings.likwid) return;
    try {
        require_dynamic_program(program);
        if (settings.mpi) preload("libjobmeter-mpi.so");
        if (settings.likwid) {
            preload("libjobmeter-likwid.so");
            announce_likwid();
        }
    } catch (const Error& error) {
        const char* lost = !settings.likwid ? "MPI calls"
                           : settings.mpi   ? "MPI calls and LIKWID's markers"
                                            : "LIKWID's markers";
        if (speaks) say(Error(fmt::format("{}, so {} do not become regions", error.what(), lost), error.remedy()));
    }
}

}  // namespace jobmeter
