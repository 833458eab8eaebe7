// Lines of text between two holders of a run's secret, which itself never travels. Each line ends in a proof: a keyed
// hash of the run, the collector's address, and all that has been said. So once both ends have said something random,
// no line serves in another conversation, and a stranger at another address cannot pass the collector's on as its own.
#pragma once

#include <netinet/in.h>

#include <optional>
#include <string>

#include "common/os/clock.hpp"
#include "common/os/fd.hpp"
#include "launcher/store/siphash.hpp"

namespace jobmeter {

class Conversation {
public:
    static constexpr size_t secret_digits = 32;

    // The socket must not block. The secret is in hexadecimal.
    Conversation(Fd socket, std::string_view secret, std::string_view run, const sockaddr_in& collector);

    int socket() const { return socket_.get(); }

    bool say(std::string_view text, Nanoseconds deadline);
    // Says something random, which the other end's next proof must cover.
    bool challenge(Nanoseconds deadline);

    // Reads what has come of the next line, and tells whether hear() would now return without waiting.
    bool has_spoken();
    // Empty unless a line with the right proof comes in time.
    std::optional<std::string> hear(Nanoseconds deadline);

private:
    std::string proved_line(std::string_view text);

    Fd socket_;
    SipKey key_;
    std::string said_, arriving_;
};

}  // namespace jobmeter
