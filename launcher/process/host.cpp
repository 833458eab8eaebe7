#include "launcher/process/host.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/random.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "common/os/error.hpp"
#include "common/os/kernel.hpp"

namespace jobmeter {
namespace {

void add_variable(Environment& environment, std::string_view entry) {
    const size_t equals = entry.find('=');
    if (equals != std::string_view::npos) environment.emplace(entry.substr(0, equals), entry.substr(equals + 1));
}

}  // namespace

std::vector<char*> as_argv(const Command& command) {
    std::vector<char*> words(command.size() + 1);
    for (size_t at = 0; at < command.size(); ++at) words[at] = const_cast<char*>(command[at].c_str());
    return words;
}

Environment own_environment() {
    Environment environment;
    for (char** entry = environ; *entry; ++entry) add_variable(environment, *entry);
    return environment;
}

std::string value_of(const Environment& environment, std::string_view name) {
    const auto found = environment.find(name);
    return found == environment.end() ? "" : found->second;
}

Environment parse_environment(std::string_view entries) {
    Environment environment;
    for (const std::string_view entry : split(entries, '\0')) add_variable(environment, entry);
    return environment;
}

std::string host_name() {
    utsname names{};
    uname(&names);
    return names.nodename;
}

std::filesystem::path own_executable() {
    std::error_code error;
    std::filesystem::path path = std::filesystem::read_symlink("/proc/self/exe", error);
    if (error) throw Error(fmt::format("/proc cannot be read on {} ({})", host_name(), error.message()), "mount /proc");
    return path;
}

std::string own_pid_namespace() {
    std::error_code ignored;
    return std::filesystem::read_symlink("/proc/self/ns/pid", ignored);
}

// The kernel gives its first namespace a fixed number.
bool is_in_pid_container() { return own_pid_namespace() != "pid:[4026531836]"; }

std::string random_hex(size_t digits) {
    std::vector<unsigned char> bytes((digits + 1) / 2);
    if (getentropy(bytes.data(), bytes.size()) != 0) {
        throw Error("the kernel gives no random numbers", "allow the system call getrandom");
    }
    return fmt::format("{:02x}", fmt::join(bytes, "")).substr(0, digits);
}

std::string hash_hex(std::string_view text) { return fmt::format("{:016x}", std::hash<std::string_view>{}(text)); }

std::string as_file_name(std::string_view text) {
    std::string name(text.substr(0, 100));
    for (char& letter : name) {
        if (!std::isalnum(static_cast<unsigned char>(letter)) && letter != '.' && letter != '-') letter = '_';
    }
    return name;
}

void require_supported_kernel(std::string_view release) {
    const std::vector<std::string_view> parts = split(release.substr(0, release.find_first_not_of("0123456789.")), '.');
    if (parts.size() < 2) return;
    if (std::pair(parse_integer<int>(parts[0]).value_or(0), parse_integer<int>(parts[1]).value_or(0)) <
        std::pair(4, 18)) {
        throw Error(fmt::format("Linux {} is too old to measure on", release), "use a node with Linux 4.18 or later");
    }
}

}  // namespace jobmeter
