#include "launcher/process/installation.hpp"

#include <unistd.h>

#include <array>
#include <fstream>

#include "launcher/process/host.hpp"
#include "launcher/process/program.hpp"

namespace jobmeter {
namespace {

namespace fs = std::filesystem;

fs::path suggested_installation;

// Only for a program in `bin`: above a copy in a temporary folder, anyone could plant an agent.
fs::path installation_around(const fs::path& program) {
    return program.parent_path().filename() == "bin" ? program.parent_path().parent_path() : fs::path();
}

// Installing appends the folder to the program, as its last line.
fs::path installed_into() {
    std::array<char, 4096> tail{};
    std::ifstream("/proc/self/exe", std::ios::binary).seekg(-std::ssize(tail), std::ios::end).read(tail.data(), 4096);
    const std::string_view text(tail.data(), tail.size()), label = "\ninstalled in ";
    const size_t at = text.rfind(label);
    return at == std::string_view::npos ? "" : text.substr(at + label.size());
}

fs::path installation_in_path() {
    std::error_code ignored;
    return installation_around(fs::canonical(find_program("jobmeter", "", own_environment()).value_or(""), ignored));
}

}  // namespace

fs::path installation() {
    const auto has_agent = [](const fs::path& folder) {
        return !folder.empty() && access((folder / agent_file).c_str(), F_OK) == 0;
    };
    fs::path own = installation_around(own_executable());
    // An installation that has lost its agent must not borrow another's.
    if (std::error_code ignored; has_agent(own) || (!own.empty() && fs::exists(own / "lib/jobmeter", ignored)))
        return own;
    for (const fs::path& folder : {suggested_installation, installed_into(), installation_in_path()}) {
        if (has_agent(folder)) return folder;
    }
    throw Error(own_executable().string() + " is a copy of jobmeter, and finds no installation on " + host_name(),
                "install jobmeter where the nodes see it, and put its bin folder in PATH");
}

fs::path installed(std::string_view relative) { return installation() / relative; }

void suggest_installation(const fs::path& folder) { suggested_installation = folder; }

}  // namespace jobmeter
