#include "launcher/commands/doctor/capture.hpp"

#include <pwd.h>

#include "common/capture/recording_kernel.hpp"
#include "common/record/file_names.hpp"
#include "launcher/process/installation.hpp"
#include "launcher/rank/core_counters.hpp"

namespace jobmeter {
namespace {

using nlohmann::json;

// The rest are jobmeter's own words, which a user's short name must not spoil.
constexpr std::string_view keys_of_sentences[] = {"reason", "remedy", "message", "kernel"};

void replace_word(std::string& text, const std::string& word, std::string_view by) {
    const auto is_in_a_word = [&](size_t at) {
        return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at]));
    };
    for (size_t at = 0; !word.empty() && (at = text.find(word, at)) != std::string::npos;) {
        const bool is_whole = !is_in_a_word(at - 1) && !is_in_a_word(at + word.size());
        if (is_whole) text.replace(at, word.size(), by);
        at += is_whole ? by.size() : 1;
    }
}

Names own_names() {
    const std::string host = host_name();
    Names names{installation(), {host, host.substr(0, host.find('.'))}};
    if (names.installation == "/usr") names.installation.clear();  // which tells of nobody, and has other programs too
    const passwd* user = getuid() != 0 ? getpwuid(getuid()) : nullptr;
    if (user) names.users.emplace_back(user->pw_name);
    if (const char* before_sudo = getenv("SUDO_USER")) names.users.emplace_back(before_sudo);
    return names;
}

json only(const json& object, std::initializer_list<const char*> keys) {
    json chosen = json::object();
    for (const char* key : keys) {
        if (object.contains(key)) chosen[key] = object[key];
    }
    return chosen;
}

// What the agent, which may have privilege, counted: no more than any job of this user gets.
json counts_of(const OwnJob& load) {
    json counts{{"work", json::parse(load.output())}};
    for (const json& region : load.report()["regions"])
        counts["regions"].push_back(only(region, {"path", "metrics", "estimated"}));
    const std::filesystem::path records = load.folder() / "records";
    for (const std::string& name : Kernel().list(records)) {
        const auto file = record::parse_record_name(name);
        if (!file || file->is_working || !file->socket) continue;
        const json record = read_json(records / name);
        json kept = only(record, {"device", "time_ns", "regions", "counters", "timeline"});
        for (const json& plan : record["core_plans"])
            kept["core_plans"].push_back(only(plan, {"units", "smt", "nominal_hz"}));
        for (const json& rank : record["ranks"]) kept["ranks"].push_back(only(rank, {"core_plan", "core", "regions"}));
        counts["records"].push_back(std::move(kept));
    }
    return counts;
}

}  // namespace

json survey_cores(Kernel& kernel) {
    const CorePlan plan = open_core_counters(kernel).plan;
    json outcome{{"units", json::array()}, {"missing", json::object()}};
    for (const CorePlan::Unit& unit : plan.units) {
        json& entry = outcome["units"].emplace_back(json{{"method", unit.method}, {"width", unit.width}});
        entry["groups"] = unit.groups;
    }
    for (const Missing& one : plan.unavailable)
        outcome["missing"][one.counter] = {{"cause", cause_name(one.cause)}, {"reason", as_utf8(one.reason)}};
    return outcome;
}

void remove_names(json& document, const Names& names) {
    if (!document.is_structured()) return;
    if (document.is_object()) {
        for (const char* key : {"host", "hosts", "uid"}) document.erase(key);
    }
    for (const auto& item : document.items()) {
        remove_names(item.value(), names);
        if (!item.value().is_string() || !std::ranges::count(keys_of_sentences, item.key())) continue;
        auto& text = item.value().get_ref<std::string&>();
        replace_word(text, as_utf8(names.installation), "PREFIX");
        for (const std::string& host : names.hosts) replace_word(text, as_utf8(host), "HOST");
        for (const std::string& user : names.users) replace_word(text, as_utf8(user), "USER");
    }
}

std::string capture_text(json findings, const OwnJob& known_load) {
    const Finished helper = run_captured({installed("libexec/jobmeter/jobmeter-capture")});
    json capture = json::parse(helper.output, nullptr, false);
    if (!capture.is_object()) {
        capture = {{"sockets", json::array()}, {"sockets_failed_with_status", helper.exit_status}};
    }
    Kernel machine;
    RecordingKernel kernel(machine);
    const json outcome = survey_cores(kernel);
    capture.merge_patch(kernel.description());
    capture.update({{"format", "jobmeter-capture"},
                    {"version", 1},
                    {"tool_version", JOBMETER_VERSION},
                    {"as_root", getuid() == 0},
                    {"cores", {{"outcome", outcome}, {"answers", kernel.answers()}}},
                    {"doctor", std::move(findings)},
                    {"known_load", counts_of(known_load)}});
    remove_names(capture, own_names());
    return capture.dump() + '\n';
}

}  // namespace jobmeter
