#include "agent/meters/hsmp.hpp"

#include <sys/ioctl.h>

namespace jobmeter {
namespace {

// Only x86 has the kernel's header for this, and only since Linux 5.18.
struct HsmpPacket {
    HsmpMessage message;
    std::uint16_t words_in, words_out;
    std::uint32_t words[8];
    std::uint16_t socket;
};
static_assert(sizeof(HsmpPacket) == 44);

}  // namespace

int exchange_with_hsmp(Kernel& kernel, int device, int package, HsmpMessage message, std::uint64_t& milliwatts) {
    const bool sets = message == HsmpMessage::set_power_limit;
    HsmpPacket packet{
        message, sets, !sets, {sets ? static_cast<std::uint32_t>(milliwatts) : 0}, static_cast<std::uint16_t>(package)};
    const int error = kernel.control_device(device, _IOWR(0xf8, 0, HsmpPacket), &packet);
    if (!error) milliwatts = packet.words[0];
    return error;
}

}  // namespace jobmeter
