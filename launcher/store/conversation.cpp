#include "launcher/store/conversation.hpp"

#include <fmt/format.h>
#include <poll.h>

#include "common/os/text.hpp"
#include "launcher/process/host.hpp"
#include "launcher/store/wire.hpp"

namespace jobmeter {
namespace {

constexpr size_t longest_line = 512, word_digits = 16, challenge_digits = 32;

SipKey key_from(std::string secret) {
    secret.resize(Conversation::secret_digits, '0');
    const auto word = [&](size_t at) { return parse_integer<std::uint64_t>(secret.substr(at, word_digits), 16); };
    return {word(0).value_or(0), word(word_digits).value_or(0)};
}

// Takes the same time wherever the two differ.
bool is_same_proof(std::string_view given, std::string_view right) {
    unsigned difference = given.size() != right.size();
    for (size_t at = 0; at < std::min(given.size(), right.size()); ++at) difference |= given[at] ^ right[at];
    return difference == 0;
}

}  // namespace

Conversation::Conversation(Fd socket, std::string_view secret, std::string_view run, const sockaddr_in& collector)
    : socket_(std::move(socket)),
      key_(key_from(std::string(secret))),
      said_(fmt::format("{} {} {}\n", run, ntohl(collector.sin_addr.s_addr), ntohs(collector.sin_port))) {}

std::string Conversation::proved_line(std::string_view text) {
    said_.append(text) += '\n';
    return fmt::format("{} {:016x}\n", text, siphash(key_, said_));
}

bool Conversation::say(std::string_view text, Nanoseconds deadline) {
    return send_all(socket(), proved_line(text), deadline);
}

bool Conversation::challenge(Nanoseconds deadline) { return say(random_hex(challenge_digits), deadline); }

// A byte at a time, since a record follows its header.
bool Conversation::has_spoken() {
    while (!arriving_.ends_with('\n') && arriving_.size() < longest_line) {
        char letter = 0;
        const ssize_t received = recv(socket(), &letter, 1, MSG_DONTWAIT);
        if (received != 1) return !may_try_again(received);
        arriving_ += letter;
    }
    return true;
}

std::optional<std::string> Conversation::hear(Nanoseconds deadline) {
    while (!has_spoken() && is_ready(socket(), POLLIN, deadline)) continue;
    const std::string line = std::exchange(arriving_, "");
    std::string text = line.substr(0, line.rfind(' '));
    if (!is_same_proof(line, proved_line(text))) return std::nullopt;
    return text;
}

}  // namespace jobmeter
