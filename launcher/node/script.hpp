// A command that no launcher started. It is watched for launches that bypass the wrapper.
#pragma once

#include "launcher/dialects/identity.hpp"
#include "launcher/node/script_launches.hpp"
#include "launcher/process/processes.hpp"

namespace jobmeter {

class Script {
public:
    Script(Kernel& kernel, Identity identity, pid_t pid, std::string token);

    const Identity& identity() const { return identity_; }
    const std::string& token() const { return token_; }
    pid_t pid() const { return watch_.pid(); }
    bool has_ended() const { return watch_.has_ended(true); }

    // Whether a process with its token belongs to a batch job that it has submitted.
    bool is_in_successor(pid_t process) const;
    // Which rank one of its descendants is, if any.
    std::optional<Identity> rank_of(pid_t descendant) const;

    // These tell ScriptLaunches what the system shows.
    ScriptLaunches::Notes look_for_launchers();
    ScriptLaunches::Notes ranks_came(pid_t first);
    void launch_joined();
    ScriptLaunches::Notes ended() { return launches_.script_ended(); }
    bool has_launched_elsewhere() const { return launches_.has_launched_elsewhere(); }

private:
    std::string label_with(const Environment& environment) const;
    ScriptProcess describe(pid_t descendant) const;
    ScriptLaunches::Family family() const;

    Kernel* kernel_;
    Identity identity_;
    std::string token_, inherited_label_, origin_;
    ProcessWatch watch_;
    ScriptLaunches launches_;
};

}  // namespace jobmeter
