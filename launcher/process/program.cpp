#include "launcher/process/program.hpp"

#include <link.h>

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
        const std::string candidate = fmt::format("{}/{}", folder.empty() ? "." : folder, name);
        if (is_program(candidate)) return candidate;
    }
    return std::nullopt;
}

std::optional<std::string> interpreter_of(const std::string& program) {
    if (!is_program(program)) return std::nullopt;
    std::ifstream file(program, std::ios::binary);
    ElfW(Ehdr) header{};
    if (!read_elf_part(file, 0, header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return std::nullopt;
    std::string path;
    ElfW(Phdr) segment{};
    for (size_t index = 0; index < header.e_phnum && header.e_ident[EI_CLASS] == ELFCLASS64; ++index) {
        if (read_elf_part(file, header.e_phoff + index * sizeof segment, segment) && segment.p_type == PT_INTERP)
            std::getline(file.seekg(static_cast<std::streamoff>(segment.p_offset)), path, '\0');
    }
    return path;
}

Error program_not_found(const std::string& name) {
    return {fmt::format("the program {} was not found", name),
            name.find('/') == std::string::npos
                ? fmt::format("check the name and PATH, or give a path such as ./{}", name)
                : "check the path"};
}

void exec_program(const std::string& path, const Command& command) {
    execvp(path.c_str(), as_argv(command).data());
    const int error = errno;
    say(Error(fmt::format("cannot run {} ({})", path, error_text(error)),
              "check that it is executable, and that its interpreter exists"));
    _exit(error == ENOENT ? not_found_status : cannot_execute_status);
}

}  // namespace jobmeter
