#include "agent/privileged/actions.hpp"

#include <algorithm>

namespace jobmeter {
namespace {

using Values = SocketWriter::Values;

constexpr const char *clock_setting = "clock", *mesh_setting = "mesh";
constexpr std::uint64_t box_frozen = 1 << 8, all_bits = ~0ULL;

}  // namespace

Actions::Actions(Kernel& kernel, const Socket& socket, const Intent& intent, std::string folder)
    : facts_(socket.cpu.row ? socket.cpu.row->uncore : UncoreFacts{}),
      intent_(intent),
      writer_(kernel, socket, std::move(folder),
              !intent.held.empty() || intent.clock_by_msr || intent.chas_by_msr > 0) {
    const Purpose otherwise = intent.restores_all_cpus ? Purpose::restore_all : Purpose::restore_own;
    for (const Control& control : controls) {
        drivers_.emplace_back(driver_for(control, kernel, socket))
            ->open(writer_, intent.held.contains(&control) ? Purpose::hold : otherwise);
    }
    if (facts_.registers) add_clock();
    if (facts_.mesh && !writer_.devices().empty()) add_mesh();
}

void Actions::add_clock() {
    std::vector<RegisterBits> clocks;
    for (const Fd& device : writer_.devices())
        clocks.push_back({device.get(), facts_.registers->control, counter_enabled});
    writer_.add_registers(clock_setting, intent_.clock_by_msr, clocks);
}

void Actions::add_mesh() {
    // A killed run's registers must be restored too, and its file says how many CHAs it had.
    const size_t saved_chas = writer_.saved_count(mesh_setting) / (1 + links_per_cha);
    const size_t chas = std::min(std::max(intent_.chas_by_msr, saved_chas), facts_.mesh->cha_bases.size());
    const int device = writer_.devices()[0].get();
    std::vector<RegisterBits> registers;
    for (const std::uint32_t base : std::span(facts_.mesh->cha_bases).first(chas)) {
        registers.push_back({device, base, box_frozen});
        for (std::uint32_t link = 0; link < links_per_cha; ++link) {
            registers.push_back(
                {device, base + cha_control_offset + link, all_bits, facts_.mesh->links[link] | counter_enabled});
        }
    }
    writer_.add_registers(mesh_setting, intent_.chas_by_msr > 0, registers);
}

Refusal Actions::enable_clock() {
    // Where perf has the clock, its driver has enabled it, and the register is that driver's.
    if (!intent_.clock_by_msr) return std::nullopt;
    if (writer_.why_no_devices()) return writer_.why_no_devices();
    return writer_.hold(clock_setting, Values(writer_.devices().size(), counter_enabled));
}

Refusal Actions::unfreeze() {
    if (facts_.unfreeze) return writer_.write_for_good(*facts_.unfreeze);
    return Obstacle{"this processor has no switch for that", "none on this processor", Cause::unsupported};
}

Refusal Actions::program_mesh() {
    if (!facts_.mesh) return std::nullopt;
    if (writer_.why_no_devices()) return writer_.why_no_devices();
    Values values;
    for (size_t cha = 0; cha < intent_.chas_by_msr; ++cha) {
        values.push_back(0);
        for (const std::uint64_t config : facts_.mesh->links) values.push_back(config | counter_enabled);
    }
    const Values original = writer_.original(mesh_setting);
    const bool is_in_use =
        std::any_of(original.begin(), original.end(), [](std::uint64_t value) { return value & counter_enabled; });
    if (is_in_use && original != values)
        return Obstacle{"another tool is using the CHAs' counters", "stop that tool", Cause::stalled};
    return writer_.hold(mesh_setting, values);
}

Refusal Actions::act(Action action) {
    if (action == Action::enable_clock) return enable_clock();
    if (action == Action::unfreeze) return unfreeze();
    if (action == Action::program_mesh) return program_mesh();
    for (const auto& [control, range] : intent_.held) {
        if (action != action_to_vet(*control) && action != action_to_hold(*control)) continue;
        ControlDriver& driver = *drivers_[row_of(*control)];
        if (Refusal closed = driver.obstacle(writer_)) return closed;
        if (Refusal unfit = driver.unfit(writer_, range)) return unfit;
        return action == action_to_hold(*control) ? driver.hold(writer_, range) : driver.probe(writer_);
    }
    return std::nullopt;
}

LimitsReaders open_limits_readers(Kernel& kernel, const Socket& socket, const HeldRanges& held) {
    LimitsReaders readers;
    for (const Control& control : controls) {
        if (LimitsReader reader = driver_for(control, kernel, socket)->open_reader(held.contains(&control)))
            readers[&control] = std::move(reader);
    }
    return readers;
}

}  // namespace jobmeter
