#include "agent/privileged/policy.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/capability.h>
#include <sys/stat.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <sstream>

#include "agent/meters/routes.hpp"
#include "common/protocol/controls.hpp"

namespace jobmeter {
namespace {

constexpr size_t max_policy_bytes = 1 << 20;

std::vector<std::string_view> known_rights() {
    std::vector<std::string_view> rights{clock_right};
    for (const Control& control : controls) rights.emplace_back(control.right);
    rights.emplace_back(events_right);
    return rights;
}

Obstacle denial(std::string reason, std::string remedy) {
    return {std::move(reason), std::move(remedy), Cause::denied};
}

std::vector<std::string> lower_case_words(std::string_view line) {
    std::string text(line.substr(0, line.find('#')));
    for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    std::istringstream stream(text);
    std::vector<std::string> words;
    for (std::string word; stream >> word;) words.push_back(word);
    return words;
}

// Whether "allow RIGHT uid N", "allow RIGHT gid N" or "allow RIGHT everyone" covers the caller.
std::optional<bool> covers(const std::vector<std::string>& words, const Caller& caller) {
    const std::vector<std::string_view> rights = known_rights();
    if (words.size() < 3 || words[0] != "allow" || !std::count(rights.begin(), rights.end(), words[1])) {
        return std::nullopt;
    }
    if (words.size() == 3 && words[2] == "everyone") return true;
    const auto id = words.size() == 4 ? parse_integer<uid_t>(words[3]) : std::nullopt;
    if (id && words[2] == "uid") return *id == caller.uid;
    if (id && words[2] == "gid") return std::count(caller.groups.begin(), caller.groups.end(), *id) > 0;
    return std::nullopt;
}

bool is_owned_without(int fd, uid_t owner, mode_t permissions) {
    struct stat status {};
    return fstat(fd, &status) == 0 && status.st_uid == owner && !(status.st_mode & permissions);
}

bool only_root_can_change(int fd) { return is_owned_without(fd, 0, S_IWGRP | S_IWOTH); }

}  // namespace

Caller real_caller() {
    Caller caller{getuid(), std::vector<gid_t>(std::max(0, getgroups(0, nullptr)))};
    caller.groups.resize(std::max(0, getgroups(static_cast<int>(caller.groups.size()), caller.groups.data())));
    caller.groups.push_back(getgid());
    return caller;
}

Refusal refusal_by_rules(std::string_view rules, const Caller& caller, std::string_view right) {
    if (rules.starts_with("\xef\xbb\xbf")) rules.remove_prefix(3);
    bool is_named = false, may_share = false;
    int number = 0;
    for (const std::string_view line : split(rules, '\n')) {
        ++number;
        std::vector<std::string> words = lower_case_words(line);
        if (words.empty()) continue;
        const bool says_shared = words.back() == "shared";
        if (says_shared) words.pop_back();
        const auto covered = covers(words, caller);
        if (!covered) {
            return denial(fmt::format("line {} of {} is not 'allow {} uid N|gid N|everyone [shared]'", number,
                                      policy_path, fmt::join(known_rights(), "|")),
                          "ask an administrator to correct that line");
        }
        is_named |= *covered && words[1] == right;
        may_share |= *covered && words[1] == right && says_shared;
    }
    const bool shares = !caller.partial_socket.empty();
    if (shares ? may_share : is_named) return std::nullopt;
    const std::string line =
        fmt::format("this line in {}: allow {} uid {}{}", policy_path, right, caller.uid, shares ? " shared" : "");
    if (is_named) {
        return denial(caller.partial_socket + ", and the setting would act on other jobs too",
                      "give the job whole sockets (in Slurm, --exclusive), or ask an administrator for " + line);
    }
    return denial(fmt::format("{} does not allow {} for uid {}{}", policy_path, right, caller.uid,
                              shares ? ", and " + caller.partial_socket : ""),
                  "run as root, or ask an administrator for a privileged agent and " + line);
}

bool only_owner_can_enter(int fd, uid_t owner) { return is_owned_without(fd, owner, S_IRWXG | S_IRWXO); }

bool writes_with_own_rights(Kernel& kernel, const Socket& socket) {
    if (getuid() == 0 || geteuid() != getuid() || getegid() != getgid() || socket.cpu.vendor != Vendor::intel ||
        has_capability(CAP_DAC_OVERRIDE) || has_capability(CAP_DAC_READ_SEARCH) || has_capability(CAP_SYS_RAWIO))
        return false;
    const MsrDevice device = open_msr_device(kernel, socket.cpus, O_RDWR);
    return device.fd && device.is_safe;
}

Refusal refusal_by_policy(const std::string& path, const Caller& caller, std::string_view right) {
    if (caller.uid == 0) return std::nullopt;
    const auto ignored = [&](std::string_view why) {
        return denial(fmt::format("{} is ignored, as {}", path, why),
                      "ask an administrator to make it a plain file of root's with mode 644, in a folder of root's "
                      "with mode 755");
    };
    const auto unreadable = [&](int error) {
        return ignored(fmt::format("it cannot be read ({})", error_text(error)));
    };
    const size_t slash = path.rfind('/');
    const Fd folder(open(path.substr(0, slash).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    const Fd file(folder ? openat(folder.get(), &path[slash + 1], O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC) : -1);
    if (!file && errno == ENOENT) return refusal_by_rules("", caller, right);
    // A link may lead through folders that others can change.
    if (!file) return errno == ELOOP ? ignored("it is a symbolic link") : unreadable(errno);
    if (!only_root_can_change(folder.get()) || !only_root_can_change(file.get()))
        return ignored("others than root can change it or its folder");
    std::string rules(max_policy_bytes + 1, '\0');
    const ssize_t size = read(file.get(), rules.data(), rules.size());
    if (size < 0) return unreadable(errno);
    rules.resize(size);
    if (rules.size() <= max_policy_bytes) return refusal_by_rules(rules, caller, right);
    return denial(path + " is ignored, as it is larger than 1 MiB", "ask an administrator to shorten it");
}

}  // namespace jobmeter
