#include "launcher/commands/doctor/doctor.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <set>

#include "common/os/error.hpp"
#include "common/os/text.hpp"
#include "common/output/say.hpp"
#include "common/output/terminal.hpp"
#include "launcher/commands/doctor/capture.hpp"
#include "launcher/commands/doctor/control_check.hpp"
#include "launcher/commands/doctor/peers.hpp"
#include "launcher/commands/doctor/validation.hpp"
#include "launcher/commands/own_job.hpp"
#include "launcher/options/control_text.hpp"
#include "merge/merge.hpp"

namespace jobmeter {
namespace {

using nlohmann::json;
using ObstaclesByControl = std::map<const Control*, std::vector<Obstacle>>;

// A line of the doctor's table: a live reading, or the reason that there is none.
using Line = merge::MetricInView;

// A node's own agent may count what the table of metrics lacks.
std::vector<Line> table_lines(const json& report) {
    std::vector<Line> lines = merge::doctor_readings();
    for (const json& definition : report["definitions"]) {
        const std::string name = definition["metric"];
        if (merge::is_reserved_name(name)) continue;
        lines.push_back(
            {.name = name, .label = name + ' ', .unit = definition["unit"], .counters{name}, .explained_by = name});
    }
    return lines;
}

std::string shown(const json& text) { return text.is_string() ? for_terminal(text.get<std::string>()) : "unknown"; }

std::string reading_of(const Line& line, const json& metrics) {
    const json value = metrics.value(line.name, json());
    if (!value.is_number()) return "-";
    // The joules of the doctor's short job would say nothing.
    const json seconds = metrics.value("time_s", json());
    const bool as_power = line.unit == "J" && seconds.is_number() && seconds > 0;
    const std::string number = rounded(value.get<double>() * line.factor / (as_power ? seconds.get<double>() : 1));
    const std::string unit = as_power ? "W" : line.unit;
    return fmt::format(fmt::runtime(line.phrase), unit.empty() ? number : number + ' ' + unit);
}

std::string readings_of(const Line& line, const json& report) {
    if (line.counters.empty()) return reading_of(line, report["job"]["metrics"]) + " (perf)";
    std::vector<std::string> readings;
    for (const json& socket : report["sockets"]) {
        std::string& reading = readings.emplace_back(reading_of(line, socket["metrics"]));
        for (const std::string& counter : line.counters) {
            if (socket["routes"].contains(counter)) reading += fmt::format(" ({})", shown(socket["routes"][counter]));
        }
    }
    return fmt::format("{}", fmt::join(readings, ", "));
}

void print_line(std::string_view title, const std::string& text) {
    fmt::print("{}", wrapped(fmt::format("{:<20}", title), text));
}

void print_node(const json& report) {
    const json& first = report["sockets"].at(0);
    fmt::print("jobmeter {} on {}, Linux {}, as uid {}\n\n", JOBMETER_VERSION, shown(first["host"]),
               shown(first["kernel"]), getuid());
    print_line("Processor", fmt::format("{}: {}", shown(first["processor"]),
                                        first["model"].is_null() ? "not in jobmeter's table" : shown(first["model"])));
    for (const json& socket : report["sockets"]) {
        std::string text = fmt::format("{} of its {} CPUs are yours", socket["job_cpus"].dump(), socket["cpus"].dump());
        for (const Control& control : controls) {
            if (!socket.at(control.max_key).is_number()) continue;
            const auto& [unit, size] = control.units.front();
            std::vector<std::string> values;
            for (const char* key : keys_of(control))
                values.push_back(fmt::format("{:.{}f}", socket[key].get<double>() / size, control.decimals));
            text += fmt::format("; {} {} {}", control.limits, fmt::join(values, " to "), unit);
        }
        print_line("Socket " + socket["socket"].dump(), text);
    }
}

// Each cause once: a later quantity with the same one refers back to it.
void print_quantities(const json& report) {
    std::map<std::string, std::string> first_with_cause;
    for (const Line& line : table_lines(report)) {
        if (!report["job"]["metrics"].contains(line.name)) continue;
        const json& all = report["unavailable"];
        const auto absent = std::find_if(all.begin(), all.end(),
                                         [&](const json& entry) { return entry["metric"] == line.explained_by; });
        if (absent == all.end()) {
            print_line(line.label, readings_of(line, report));
            continue;
        }
        const auto [first, is_new] =
            first_with_cause.emplace(shown((*absent)["reason"]) + shown((*absent)["remedy"]), line.label);
        print_line(line.label,
                   is_new ? "missing: " + shown((*absent)["reason"]) : fmt::format("missing: see {}", first->second));
        if (is_new) print_line("", "remedy: " + shown((*absent)["remedy"]));
    }
}

// Each cause once, as all GPUs of a node usually share it.
void print_devices(const json& report) {
    std::set<std::string> causes;
    for (const json& device : report.value("devices", json::array())) {
        const bool is_gpu = device["kind"] == "gpu";
        std::string text = (is_gpu ? shown(device["id"]) + ' ' : "") + shown(device["name"]);
        if (device.value("covers", json()).is_string()) text += ", as " + shown(device["covers"]);
        // A module's power contains its GPU's.
        for (const std::string part : {"module", "gpu", "node"}) {
            const json watts = device["metrics"].value(part + "_power_w", json());
            if (!watts.is_number()) continue;
            text += fmt::format(": {} W ({}, {} every {} ms)", rounded(watts.get<double>()),
                                shown(device["routes"].value(part + "_energy", json())),
                                device.value("integrated", false) ? "power" : "energy",
                                std::lround(1e3 * device.value("period_s", 0.0)));
            break;
        }
        print_line(is_gpu ? "GPU" : "Node meter", text);
        for (const json& absent : device.value("unavailable", json::array())) {
            if (!causes.insert(shown(absent["reason"])).second) continue;
            print_line("", "missing: " + shown(absent["reason"]));
            print_line("", "remedy: " + shown(absent["remedy"]));
        }
    }
}

void print_control(const Control& control, const std::vector<Obstacle>& obstacles) {
    std::string title = option_of(control);
    if (obstacles.empty()) print_line(title, "can be held");
    for (const Obstacle& obstacle : obstacles) {
        print_line(std::exchange(title, ""), "refused: " + for_terminal(obstacle.reason));
        print_line("", "remedy: " + for_terminal(obstacle.remedy));
    }
}

const char* outcome_of(const Check& check) {
    if (!check.value) return check.is_against_a_peer ? "that tool gave no figure" : "not measured";
    return check.fails() ? "MISMATCH" : check.is_outside() ? "DIFFERS" : "ok";
}

void print_checks(const std::vector<Check>& checks) {
    fmt::print("\nKnown load, on one core of an otherwise idle node\n");
    for (const Check& check : checks) {
        const std::string value = check.value ? fmt::format("{:.3f} {}", *check.value, check.unit) : "-";
        fmt::print("  {:<32}{:<14}expected {:<14}{}\n", check.name, value,
                   fmt::format("{} to {}", check.low, check.high), outcome_of(check));
    }
    if (std::ranges::any_of(checks, [](const Check& check) { return check.is_against_a_peer && check.is_outside(); }))
        fmt::print(
            "\nWhere two tools differ, either may be wrong, or the node's load may have changed between them.\n");
}

void print_all(const json& report, const ObstaclesByControl& refusals, const std::vector<Check>& checks) {
    print_node(report);
    fmt::print("\n");
    print_quantities(report);
    print_devices(report);
    for (const auto& [control, obstacles] : refusals) print_control(*control, obstacles);
    for (const json& warning : report["warnings"]) {
        // That one is of the doctor's own job, and not of the node.
        if (warning["kind"] != "vector_length_assumed") print_line("Note", shown(warning["message"]));
    }
    if (!checks.empty()) print_checks(checks);
    if (std::ranges::any_of(checks, &Check::fails)) {
        fmt::print(
            "\nDo not trust the figures that mismatch. If the node was idle, report that as a fault, with the "
            "file of --capture.\n");
    }
}

Error cannot_write_capture(const std::string& file) {
    return {fmt::format("cannot write {} ({})", file, error_text(errno)), "give --capture another file"};
}

json as_json(const json& report, const ObstaclesByControl& refusals, const std::vector<Check>& checks) {
    json all{{"format", "jobmeter-doctor"},          {"version", 1},
             {"tool_version", JOBMETER_VERSION},     {"uid", getuid()},
             {"sockets", report["sockets"]},         {"metrics", report["job"]["metrics"]},
             {"unavailable", report["unavailable"]}, {"warnings", report["warnings"]}};
    all["devices"] = report.value("devices", json::array());
    for (const auto& [control, obstacles] : refusals) {
        json listed = json::array();
        for (const Obstacle& obstacle : obstacles)
            listed.push_back({{"reason", as_utf8(obstacle.reason)}, {"remedy", as_utf8(obstacle.remedy)}});
        all["controls"].push_back({{"control", control->name}, {"available", listed.empty()}, {"obstacles", listed}});
    }
    for (const Check& check : checks) {
        all["validation"].push_back({{"check", check.name},
                                     {"value", check.value ? json(*check.value) : json()},
                                     {"unit", check.unit},
                                     {"low", check.low},
                                     {"high", check.high},
                                     {"outcome", outcome_of(check)}});
    }
    return all;
}

}  // namespace

int run_doctor(const DoctorRequest& request) {
    // Before the work, and without emptying the file yet.
    if (!request.capture.empty() && !std::ofstream(request.capture, std::ios::app))
        throw cannot_write_capture(request.capture);
    const OwnJob brief({}, {"doctor", "--load", "brief"});
    const json& warnings = brief.report()["warnings"];
    const bool node_agent_is_passed_over = std::any_of(warnings.begin(), warnings.end(), [](const json& warning) {
        return warning["kind"] == "node_agent_passed_over";
    });
    ObstaclesByControl refusals;
    for (const Control& control : controls) refusals[&control] = ask_for_obstacles(control, node_agent_is_passed_over);
    std::vector<Check> checks;
    if (request.validate || !request.capture.empty()) {
        const OwnJob known({}, {"doctor", "--load", "known"});
        checks = validate(known.report(), json::parse(known.output()).get<KnownWork>());
        std::ranges::move(compare_with_peers(brief.report()), std::back_inserter(checks));
        if (!request.capture.empty()) {
            const std::string text = capture_text(as_json(brief.report(), refusals, checks), known);
            if (!(std::ofstream(request.capture) << text << std::flush)) throw cannot_write_capture(request.capture);
        }
    }
    const bool fails = std::ranges::any_of(checks, &Check::fails);
    if (request.json) {
        fmt::print("{}\n", as_json(brief.report(), refusals, checks).dump(2));
    } else {
        print_all(brief.report(), refusals, checks);
    }
    std::fflush(stdout);
    if (!request.capture.empty()) say(fmt::format("the capture is in {}", for_terminal(request.capture)));
    return fails;
}

}  // namespace jobmeter
