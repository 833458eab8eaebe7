#include "launcher/commands/doctor/peers.hpp"

#include <fmt/format.h>
#include <sched.h>

#include <future>
#include <thread>

#include "common/hardware/pmu.hpp"
#include "launcher/commands/own_job.hpp"
#include "launcher/process/program.hpp"

namespace jobmeter {
namespace {

using nlohmann::json;

// The tools take turns under a steady load, so that none disturbs another's counters.
constexpr double least_ratio = 0.85, most_ratio = 1.15;

struct SocketFigure {
    const char *title, *metric;
    const char *pmu, *event;    // as the kernel names it
    double per_unit;            // of perf's
    const char* likwid_domain;  // null if likwid-powermeter lacks it
};

// Not likwid-perfctr for the traffic: it programs the uncore behind the kernel's back, and may leave it frozen.
constexpr SocketFigure socket_figures[] = {
    {"package power", "package_power_w", "power", "energy-pkg", 1, "PKG"},
    {"DRAM power", "dram_power_w", "power", "energy-ram", 1, "DRAM"},
    {"bytes read", "memory_read_bytes", "uncore_imc", "cas_count_read", 1 << 20, nullptr},
};

bool is_installed(const std::string& program) {
    const auto path = find_program(program, "", own_environment());
    return path && is_program(*path);
}

// With its complaints, which the parsers pass over.
std::string output_of_tool(const Command& tool) {
    Command command{"/bin/sh", "-c", "LC_ALL=C exec timeout -k 1 10 \"$@\" < /dev/null 2>&1", "sh"};
    command.insert(command.end(), tool.begin(), tool.end());
    return run_captured(command).output;
}

std::optional<double> number_in(std::string_view text) {
    return !text.empty() && text[0] >= '0' && text[0] <= '9' ? std::optional{leading_real(text)} : std::nullopt;
}

std::optional<double> figure_in(const json& report, const std::string& metric) {
    const json& metrics = report["job"]["metrics"];
    if (!metrics.value(metric, json()).is_number()) return std::nullopt;
    return metrics[metric].get<double>() / (metric.ends_with("_bytes") ? metrics["time_s"].get<double>() : 1);
}

Check compared(std::string_view title, std::string_view tool, std::optional<double> own, std::optional<double> other) {
    const auto value = own && other > 0 ? std::optional{*own / *other} : std::nullopt;
    return {fmt::format("{} / {}'s", title, tool), "", value, least_ratio, most_ratio, true};
}

void compare_sockets(const std::vector<const SocketFigure*>& figures, bool has_perf, bool has_likwid,
                     std::vector<Check>& checks) {
    Kernel kernel;
    Command perf{"perf", "stat", "-x;", "-a", "-A", "--no-merge"};
    std::vector<const SocketFigure*> of_perf, of_likwid;
    for (const SocketFigure* figure : figures) {
        if (has_likwid && figure->likwid_domain) of_likwid.push_back(figure);
        const std::vector<Pmu> boxes = Pmu::boxes(kernel, figure->pmu);
        if (!has_perf || boxes.empty() || !boxes[0].alias(figure->event)) continue;
        of_perf.push_back(figure);
        for (const Pmu& box : boxes) perf.insert(perf.end(), {"-e", fmt::format("{}/{}/", box.name(), figure->event)});
    }
    if (of_perf.empty() && of_likwid.empty()) return;
    perf.insert(perf.end(), {"sleep", "0.3"});

    std::promise<void> is_steady;
    const std::jthread load([&](const std::stop_token& stop) {
        try {
            Kernel().bind_this_thread({std::max(sched_getcpu(), 0)});
            const LargeArray array;
            is_steady.set_value();
            while (!stop.stop_requested()) array.read();
        } catch (const std::bad_alloc&) {
            is_steady.set_exception(std::current_exception());
        }
    });
    is_steady.get_future().get();
    const OwnJob own({}, {"doctor", "--load", "pause"});
    const std::string perfs = of_perf.empty() ? "" : output_of_tool(perf);
    for (const SocketFigure* figure : of_perf) {
        checks.push_back(compared(figure->title, "perf", figure_in(own.report(), figure->metric),
                                  figure->per_unit * perf_rate(perfs, figure->event).value_or(0)));
    }
    const std::string likwids = of_likwid.empty() ? "" : output_of_tool({"likwid-powermeter", "-s", "300ms"});
    for (const SocketFigure* figure : of_likwid) {
        checks.push_back(compared(figure->title, "LIKWID", figure_in(own.report(), figure->metric),
                                  likwid_watts(likwids, figure->likwid_domain)));
    }
}

}  // namespace

std::optional<double> perf_rate(std::string_view output, std::string_view event) {
    std::optional<double> rate;
    for (const std::string_view line : split(output, '\n')) {
        // The CPU, the count scaled up to the time enabled, its unit and name, the time running and its percentage.
        const std::vector<std::string_view> cells = split(line, ';');
        if (cells.size() < 6 || cells[3].find(event) == std::string_view::npos) continue;
        const auto count = number_in(cells[1]), running_ns = number_in(cells[4]), percent = number_in(cells[5]);
        if (!count || !(running_ns > 0) || !(percent > 0)) return std::nullopt;
        rate = rate.value_or(0) + *count / (1e-9 * *running_ns * 100 / *percent);
    }
    return rate;
}

std::optional<double> perf_ipc(std::string_view output) {
    std::vector<std::optional<double>> instructions, cycles;
    for (const std::string_view line : split(output, '\n')) {
        const std::vector<std::string_view> cells = split(line, ';');
        if (cells.size() < 3) continue;
        if (cells[2].find("instructions") != std::string_view::npos) instructions.push_back(number_in(cells[0]));
        if (cells[2].find("cycles") != std::string_view::npos) cycles.push_back(number_in(cells[0]));
    }
    // With two kinds of core, perf scales each up as if it had run all the time.
    if (instructions.size() != 1 || cycles.size() != 1 || !instructions[0] || !(cycles[0] > 0)) return std::nullopt;
    return *instructions[0] / *cycles[0];
}

std::optional<double> likwid_watts(std::string_view output, std::string_view domain) {
    constexpr std::string_view heading = "Domain ", label = "Power consumed: ";
    std::optional<double> watts;
    std::string_view current;
    for (const std::string_view line : split(output, '\n')) {
        if (line.starts_with(heading)) current = line.substr(heading.size(), line.find(':') - heading.size());
        if (current != domain || !line.starts_with(label)) continue;
        const auto value = number_in(line.substr(label.size()));
        if (!value) return std::nullopt;
        watts = watts.value_or(0) + *value;
    }
    return watts;
}

std::vector<Check> compare_with_peers(const json& brief) {
    const bool has_perf = is_installed("perf"), has_likwid = is_installed("likwid-powermeter");
    std::vector<Check> checks;
    if (const auto ipc = figure_in(brief, "ipc"); ipc && has_perf) {
        const std::string output = output_of_tool(
            {"perf", "stat", "-x;", "-e", "instructions:u,cycles:u", own_executable(), "doctor", "--load", "brief"});
        checks.push_back(compared("IPC", "perf", ipc, perf_ipc(output)));
    }
    // The others measure the whole node.
    const json& warnings = brief["warnings"];
    if (std::any_of(warnings.begin(), warnings.end(),
                    [](const json& one) { return one["kind"] == "sockets_unmeasured"; }))
        return checks;
    std::vector<const SocketFigure*> figures;
    for (const SocketFigure& figure : socket_figures) {
        if (figure_in(brief, figure.metric)) figures.push_back(&figure);
    }
    compare_sockets(figures, has_perf, has_likwid, checks);
    return checks;
}

}  // namespace jobmeter
