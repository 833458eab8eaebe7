// A command that no launcher started. It is a serial program until it starts ranks, and is watched for launches that
// bypass the wrapper.
#pragma once

#include "agent/protocol/messages.hpp"
#include "launcher/identity.hpp"
#include "launcher/processes.hpp"

namespace jobmeter {

class Script {
public:
    Script(Kernel& kernel, Identity identity, pid_t pid, std::string token);

    const Identity& identity() const { return identity_; }
    const std::string& token() const { return token_; }
    pid_t pid() const { return watch_.pid(); }
    bool has_ended() const { return watch_.has_ended(true); }

    // Which rank one of its descendants is, if any.
    std::optional<Identity> rank_of(pid_t descendant) const;

    // These return what the record is to say.
    std::vector<message::Note> look_for_launchers(const std::vector<pid_t>& descendants);
    // For when ranks come, or the script ends: launchers that are over, and so were not those of these ranks.
    std::vector<message::Note> unwrapped_launches(bool ranks_have_come);

    size_t launches_seen() const { return launches_seen_; }

    // The launchers that run now belong to ranks that were measured.
    void overlook_running_launchers();

private:
    std::string label_with(const Environment& environment) const;

    Kernel* kernel_;
    Identity identity_;
    std::string token_, inherited_label_;
    ProcessWatch watch_;
    std::set<pid_t> known_;
    std::map<pid_t, std::string> without_wrapper_;
    size_t launches_seen_ = 0;
};

}  // namespace jobmeter
