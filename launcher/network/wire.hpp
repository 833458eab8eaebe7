// How records travel under --no-shared-fs. Each connection carries one:
//   outer process: the run id and a newline, so that no secret is told to a stranger on the same port
//   leader:        "SECRET HOST SOCKET ID STATE SIZE" and a newline, then SIZE bytes
//   outer process: one byte, once the record is stored
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "agent/base/clock.hpp"

namespace jobmeter {

// Open MPI forwards only variables named so to other nodes; those that start with OMPI_MCA_ it puts on a command line.
constexpr const char* secret_variable = "OMPI_JOBMETER_SECRET";

constexpr size_t largest_record = 256 << 20;

struct Parcel {
    enum State : char { working = 'w', settled = 's', discarded = 'd' };

    std::string secret, host;
    int socket = 0;
    std::string id;
    State state = working;
    size_t size = 0;

    bool operator==(const Parcel&) const = default;
};

std::string header_line(const Parcel& parcel);
// Empty unless every field is well-formed and within its limit.
std::optional<Parcel> parse_header(std::string_view line);

// These give up at the deadline. They need a socket that does not block.
bool send_all(int socket, std::string_view bytes, Nanoseconds deadline);
bool receive_all(int socket, char* bytes, size_t size, Nanoseconds deadline);
// Without its newline.
std::optional<std::string> receive_line(int socket, Nanoseconds deadline);

}  // namespace jobmeter
