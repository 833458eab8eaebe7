// Who, beside root, may have the agent write to the hardware. See docs/administration.md.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "common/hardware/socket.hpp"
#include "common/record/missing.hpp"

namespace jobmeter {

constexpr const char* policy_path = "/etc/jobmeter/policy";
// The rights beside those of the controls.
constexpr const char *clock_right = "uncore-clock", *events_right = "events";

struct Caller {
    uid_t uid;
    std::vector<gid_t> groups;
    std::string partial_socket;  // if the right acts on whole sockets, and the job has only part of one
};

Caller real_caller();

// Why `right` is not granted. A line that cannot be read grants nothing to anyone.
Refusal refusal_by_rules(std::string_view rules, const Caller& caller, std::string_view right);

// The same for the rules in a file, which counts only if root alone can change it.
Refusal refusal_by_policy(const std::string& path, const Caller& caller, std::string_view right);

// Whether the folder behind this descriptor is this user's alone. Files in it may then belong to whoever ran the agent.
bool only_owner_can_enter(int fd, uid_t owner);

// Whether msr-safe lets the caller write, and the agent can open no file that the caller cannot. Its allow list
// then stands for the policy, which could forbid nothing that the user cannot do by hand.
bool writes_with_own_rights(Kernel& kernel, const Socket& socket);

}  // namespace jobmeter
