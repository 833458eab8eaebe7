// A command that no launcher started. It is a serial program until it starts ranks, and is watched for launches that
// bypass the wrapper.
#pragma once

#include "common/protocol/messages.hpp"
#include "launcher/dialects/identity.hpp"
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

    // These return what the record is to say.
    std::vector<message::Note> look_for_launchers(const std::vector<pid_t>& descendants);
    // For when ranks come, or the script ends: launchers that are over, and so were not those of these ranks.
    std::vector<message::Note> unwrapped_launches(bool ranks_have_come);

    // Whether a launcher has run without ranks on this node.
    bool has_launched_elsewhere() const { return !without_local_ranks_.empty(); }

    // The launchers that run now belong to ranks that were measured.
    void overlook_running_launchers();

private:
    std::string label_with(const Environment& environment) const;

    Kernel* kernel_;
    Identity identity_;
    std::string token_, inherited_label_, origin_;
    ProcessWatch watch_;
    std::set<pid_t> known_, without_local_ranks_;
    std::map<pid_t, std::string> without_wrapper_;
};

}  // namespace jobmeter
