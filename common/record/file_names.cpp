#include "common/record/file_names.hpp"

#include <fmt/format.h>

#include "common/os/text.hpp"
#include "common/record/record.hpp"

namespace jobmeter::record {
namespace {

// HOST.socketN.ID or HOST.KIND=DEVICE.ID. It is read from the right, since only a host may have dots in it.
std::optional<RecordName> parse_stem(std::string_view stem, bool is_working) {
    const auto parts = split(stem, '.');
    if (parts.size() < 3) return std::nullopt;
    const std::string_view id = parts.back(), device = parts[parts.size() - 2];
    if (id.empty() || id.find_first_not_of("0123456789abcdefABCDEF") != std::string_view::npos) return std::nullopt;
    const auto socket =
        device.starts_with(socket_kind) ? parse_integer<unsigned>(device.substr(socket_kind.size())) : std::nullopt;
    if (!socket && device.find('=') == std::string_view::npos) return std::nullopt;
    const std::string_view host = stem.substr(0, device.data() - stem.data() - 1);
    return RecordName{percent_decode(host), socket, std::string{id}, is_working};
}

}  // namespace

std::string record_stem(std::string_view host, int socket, std::string_view id) {
    return fmt::format("{}.{}{}.{}", percent_encode(host, "/\\ :*?\"<>|"), socket_kind, socket, id);
}

std::optional<RecordName> parse_record_name(std::string_view file_name) {
    if (file_name.starts_with('.')) return std::nullopt;  // still arriving, or another program's (rsync, macOS)
    for (const std::string_view suffix : {working_suffixes[0], working_suffixes[1], settled_suffix}) {
        if (!file_name.ends_with(suffix)) continue;
        const std::string_view stem = file_name.substr(0, file_name.size() - suffix.size());
        if (auto name = parse_stem(stem, suffix != settled_suffix)) return name;
    }
    return std::nullopt;
}

}  // namespace jobmeter::record
