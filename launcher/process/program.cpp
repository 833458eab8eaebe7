#include "launcher/process/program.hpp"

#include <link.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "common/os/kernel.hpp"
#include "common/output/say.hpp"

namespace jobmeter {
namespace {

template <class Part>
bool read_elf_part(std::ifstream& file, size_t offset, Part& part) {
    return bool(file.seekg(static_cast<std::streamoff>(offset)).read(reinterpret_cast<char*>(&part), sizeof part));
}

// Empty for a 32-bit program, and nothing for a file that is no ELF program.
std::optional<std::vector<ElfW(Phdr)>> segments_of(std::ifstream& file) {
    ElfW(Ehdr) header{};
    if (!read_elf_part(file, 0, header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return std::nullopt;
    std::vector<ElfW(Phdr)> segments(header.e_ident[EI_CLASS] == ELFCLASS64 ? header.e_phnum : 0);
    for (size_t index = 0; index < segments.size(); ++index)
        read_elf_part(file, header.e_phoff + index * sizeof(ElfW(Phdr)), segments[index]);
    return segments;
}

std::string text_at(std::ifstream& file, size_t offset) {
    std::string text;
    std::getline(file.seekg(static_cast<std::streamoff>(offset)), text, '\0');
    return text;
}

// The table of the libraries and symbols that a program names.
struct DynamicNames {
    size_t offset = 0, size = 0;
    std::vector<size_t> needed;  // where in it the libraries are
};

// Opens `file` too. Empty for anything but a dynamic program.
DynamicNames dynamic_names_in(const std::string& program, std::ifstream& file) {
    if (!is_program(program)) return {};
    file.open(program, std::ios::binary);
    const std::vector<ElfW(Phdr)> segments = segments_of(file).value_or(std::vector<ElfW(Phdr)>{});
    const auto dynamic = std::ranges::find(segments, PT_DYNAMIC, &ElfW(Phdr)::p_type);
    if (dynamic == segments.end()) return {};
    DynamicNames names;
    size_t address = 0;
    ElfW(Dyn) entry{};
    for (size_t at = dynamic->p_offset; read_elf_part(file, at, entry) && entry.d_tag != DT_NULL; at += sizeof entry) {
        if (entry.d_tag == DT_NEEDED) names.needed.push_back(entry.d_un.d_val);
        if (entry.d_tag == DT_STRTAB) address = entry.d_un.d_ptr;
        if (entry.d_tag == DT_STRSZ) names.size = entry.d_un.d_val;
    }
    const auto holder = std::ranges::find_if(segments, [&](const ElfW(Phdr) & segment) {
        return segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz;
    });
    if (holder == segments.end()) return {};
    names.offset = address + holder->p_offset - holder->p_vaddr;
    return names;
}

}  // namespace

bool is_program(const std::string& path) {
    std::error_code ignored;
    return std::filesystem::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
}

std::optional<std::string> find_program(const std::string& name, std::string_view launcher,
                                        const Environment& environment) {
    std::error_code ignored;
    if (name.find('/') != std::string::npos) {
        return std::filesystem::exists(name, ignored) ? std::optional(name) : std::nullopt;
    }
    const auto path = environment.find("PATH"), extra = environment.find("OMPI_exec_path");  // mpirun --path
    std::string folders = path == environment.end() ? "/bin:/usr/bin" : path->second;
    if (launcher == "openmpi" && extra != environment.end()) folders = extra->second + ":" + folders;
    if (launcher == "openmpi" || launcher == "slurm") folders += ":.";
    for (const std::string_view folder : split(folders, ':')) {
        std::string candidate = fmt::format("{}/{}", folder.empty() ? "." : folder, name);
        if (is_program(candidate)) return candidate;
    }
    return std::nullopt;
}

std::optional<std::string> interpreter_of(const std::string& program) {
    if (!is_program(program)) return std::nullopt;
    std::ifstream file(program, std::ios::binary);
    const auto segments = segments_of(file);
    if (!segments) return std::nullopt;
    const auto found = std::ranges::find(*segments, PT_INTERP, &ElfW(Phdr)::p_type);
    return found == segments->end() ? "" : text_at(file, found->p_offset);
}

bool is_linked_with(const std::string& program, std::string_view library) {
    std::ifstream file;
    const DynamicNames names = dynamic_names_in(program, file);
    return std::ranges::any_of(names.needed,
                               [&](size_t name) { return text_at(file, names.offset + name).starts_with(library); });
}

std::string dynamic_names_of(const std::string& program) {
    constexpr size_t most_bytes = 64 << 20;
    std::ifstream file;
    const DynamicNames names = dynamic_names_in(program, file);
    std::string text(std::min(names.size, most_bytes), '\0');
    file.seekg(static_cast<std::streamoff>(names.offset)).read(text.data(), std::ssize(text));
    return text;
}

Error program_not_found(const std::string& name) {
    return {fmt::format("the program {} was not found", name),
            name.find('/') == std::string::npos
                ? fmt::format("check the name and PATH, or give a path such as ./{}", name)
                : "check the path"};
}

Error cannot_run(const std::string& path, int error) {
    return {fmt::format("cannot run {} ({})", path, error_text(error)),
            "check that it is executable, and that its interpreter exists"};
}

void exec_program(const std::string& path, const Command& command) {
    execvp(path.c_str(), as_argv(command).data());
    const int error = errno;
    say(cannot_run(path, error));
    _exit(error == ENOENT ? not_found_status : cannot_execute_status);
}

}  // namespace jobmeter
