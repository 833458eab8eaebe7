#include "agent/privileged/policy.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <sstream>

#include "agent/base/fd.hpp"
#include "agent/base/text.hpp"

namespace jobmeter {
namespace {

constexpr std::array<std::string_view, 3> known_rights{"uncore-clock", "uncore-frequency", "events"};
constexpr size_t max_policy_bytes = 1 << 20;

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
    if (words.size() < 3 || words[0] != "allow" || !std::count(known_rights.begin(), known_rights.end(), words[1])) {
        return std::nullopt;
    }
    if (words.size() == 3 && words[2] == "everyone") return true;
    const auto id = words.size() == 4 ? parse_integer<uid_t>(words[3]) : std::nullopt;
    if (id && words[2] == "uid") return *id == caller.uid;
    if (id && words[2] == "gid") return std::count(caller.groups.begin(), caller.groups.end(), *id) > 0;
    return std::nullopt;
}

bool is_roots_without(int fd, mode_t permissions) {
    struct stat status {};
    return fstat(fd, &status) == 0 && status.st_uid == 0 && !(status.st_mode & permissions);
}

bool only_root_can_change(int fd) { return is_roots_without(fd, S_IWGRP | S_IWOTH); }

}  // namespace

Caller real_caller() {
    Caller caller{getuid(), std::vector<gid_t>(std::max(0, getgroups(0, nullptr)))};
    caller.groups.resize(std::max(0, getgroups(static_cast<int>(caller.groups.size()), caller.groups.data())));
    caller.groups.push_back(getgid());
    return caller;
}

std::string refusal_by_rules(std::string_view rules, const Caller& caller, std::string_view right) {
    if (rules.starts_with("\xef\xbb\xbf")) rules.remove_prefix(3);
    bool granted = false;
    int number = 0;
    for (const std::string_view line : split(rules, '\n')) {
        ++number;
        const std::vector<std::string> words = lower_case_words(line);
        if (words.empty()) continue;
        const auto covered = covers(words, caller);
        if (!covered) {
            return fmt::format("line {} of {} is not 'allow {} uid N|gid N|everyone'", number, policy_path,
                               fmt::join(known_rights, "|"));
        }
        granted |= *covered && words[1] == right;
    }
    return granted ? "" : fmt::format("{} does not allow {} for uid {}", policy_path, right, caller.uid);
}

std::string policy_remedy(std::string_view right) {
    return fmt::format(
        "run as root, or ask an administrator for a privileged agent and this line in {}: allow {} uid {}", policy_path,
        right, getuid());
}

bool only_root_can_enter(int fd) { return is_roots_without(fd, S_IRWXG | S_IRWXO); }

std::string refusal_by_policy(const std::string& path, const Caller& caller, std::string_view right) {
    if (caller.uid == 0) return "";
    const size_t slash = path.rfind('/');
    const Fd folder(open(path.substr(0, slash).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    const Fd file(openat(folder.get(), path.c_str() + slash + 1, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (!file) return refusal_by_rules("", caller, right);
    if (!only_root_can_change(folder.get()) || !only_root_can_change(file.get())) {
        return fmt::format("{} is ignored, as others than root can change it or its folder", path);
    }
    std::string rules(max_policy_bytes + 1, '\0');
    rules.resize(std::max<ssize_t>(0, read(file.get(), rules.data(), rules.size())));
    if (rules.size() > max_policy_bytes) return fmt::format("{} is ignored, as it is larger than 1 MiB", path);
    return refusal_by_rules(rules, caller, right);
}

}  // namespace jobmeter
