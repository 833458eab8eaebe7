// The mailbox of an AMD socket's firmware, as far as it concerns the power limit.
#pragma once

#include <cstdint>

#include "common/os/kernel.hpp"

namespace jobmeter {

// Anyone may open it for reading, and the kernel then passes on only messages that read.
constexpr const char* hsmp_device = "/dev/hsmp";

enum class HsmpMessage : std::uint32_t { set_power_limit = 5, power_limit = 6, highest_power_limit = 7 };

// Sends or receives the one value. Returns errno.
int exchange_with_hsmp(Kernel& kernel, int device, int package, HsmpMessage message, std::uint64_t& milliwatts);

}  // namespace jobmeter
