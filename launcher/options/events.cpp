#include "launcher/options/events.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "common/hardware/pmu.hpp"
#include "common/os/error.hpp"
#include "launcher/process/host.hpp"
#include "merge/merge.hpp"

namespace jobmeter {
namespace {

constexpr size_t longest_event_name = 64;

std::string lower_case(std::string_view text) {
    std::string lower(trim(text));
    for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    return lower;
}

bool is_of_sockets(Kernel& kernel, const Pmu& pmu) { return kernel.read_text(pmu.path("cpumask")).has_value(); }
bool is_of_cores(Kernel& kernel, const Pmu& pmu) { return pmu.name() == "cpu" || kernel.read_text(pmu.path("cpus")); }

// The boxes of one kind under their common name.
std::set<std::string> usable_pmus(Kernel& kernel) {
    std::set<std::string> families;
    for (const std::string& name : kernel.list(std::string(pmu_directory))) {
        const auto pmu = Pmu::find(kernel, name);
        if (!pmu || (!is_of_sockets(kernel, *pmu) && !is_of_cores(kernel, *pmu))) continue;
        const size_t last = name.rfind('_');
        const std::string end = last == name.npos ? "" : name.substr(last + 1);
        // A number or an address, and not a word such as "df".
        const bool is_box = parse_integer<std::uint64_t>(end, 16) && end.find_first_of("0123456789") != end.npos;
        families.insert(is_box ? name.substr(0, last) : name);
    }
    return families;
}

// A later term replaces an earlier one, as in perf: an alias can be given another umask.
std::string expand_aliases(Kernel& kernel, const Pmu& pmu, std::string_view terms) {
    std::map<std::string, std::string> expanded;
    for (const std::string_view term : split(terms, ',')) {
        const bool is_bare = term.find('=') == term.npos;
        const auto alias = is_bare ? pmu.alias(std::string(term)) : std::nullopt;
        if (is_bare && !alias && !kernel.read_text(pmu.path(fmt::format("format/{}", term)))) {
            std::vector<std::string> aliases = kernel.list(pmu.path("events"));
            std::erase_if(aliases, [](const std::string& file) { return file.find('.') != file.npos; });
            throw Error(
                fmt::format("the PMU {} has no event or term '{}'", pmu.name(), term),
                fmt::format("its terms are: {}; its named events: {}", fmt::join(kernel.list(pmu.path("format")), ", "),
                            aliases.empty() ? "none" : fmt::format("{}", fmt::join(aliases, ", "))));
        }
        for (const std::string_view part : split(alias ? std::string_view(*alias) : term, ',')) {
            expanded[std::string(part.substr(0, part.find('=')))] = part;
        }
    }
    std::string plain;
    for (const auto& [key, term] : expanded) plain += (plain.empty() ? "" : ",") + term;
    return plain;
}

}  // namespace

UserEvent parse_event(std::string_view text) {
    const Error malformed(fmt::format("--event {} is not PMU/TERMS/", text),
                          "write it as in: uncore_imc/event=0x04,umask=0x03,name=read_cas/");
    const std::vector<std::string_view> parts = split(trim(text), '/');
    if (parts.size() != 3 || !parts[2].empty()) throw Error(malformed);
    UserEvent event{.pmu = lower_case(parts[0])};
    for (const std::string_view term : split(parts[1], ',')) {
        const size_t equals = term.find('=');
        const std::string key = lower_case(term.substr(0, equals));
        const std::string_view value = equals == term.npos ? "" : trim(term.substr(equals + 1));
        if (!is_plain_word(key, "-")) throw Error(malformed);
        if (key == "name") {
            event.name = value;
        } else {
            event.terms +=
                (event.terms.empty() ? "" : ",") + key + (equals == term.npos ? "" : "=" + lower_case(value));
        }
    }
    if (!is_plain_word(event.pmu) || !is_plain_word(event.terms, "=,-")) throw Error(malformed);
    if (event.name.empty()) {
        event.name = (event.terms.find('=') == std::string::npos ? event.terms : event.pmu + "_" + event.terms)
                         .substr(0, longest_event_name);
        std::replace_if(
            event.name.begin(), event.name.end(),
            [](char letter) {
                return !is_plain_word({&letter, 1});
            },
            '_');
    }
    if (!is_plain_word(event.name) || event.name.size() > longest_event_name || merge::is_reserved_name(event.name)) {
        throw Error(
            fmt::format("an event cannot be called '{}'", event.name),
            fmt::format("give it a name= of up to {} letters, digits and '_' that no metric has", longest_event_name));
    }
    return event;
}

std::vector<UserEvent> parse_events(const std::vector<std::string>& texts) {
    if (texts.size() > most_events) {
        throw Error(fmt::format("there are more than {} events", most_events), "count the rest in another run");
    }
    std::vector<UserEvent> events;
    std::set<std::string> names;
    for (const std::string& text : texts) {
        if (!names.insert(events.emplace_back(parse_event(text)).name).second) {
            throw Error(fmt::format("two events are called '{}'", events.back().name), "give each its own name=");
        }
    }
    return events;
}

NodeEvents resolve_events(Kernel& kernel, const std::vector<UserEvent>& events) {
    NodeEvents resolved;
    for (UserEvent event : events) {
        const std::vector<Pmu> boxes = Pmu::boxes(kernel, event.pmu);
        if (boxes.empty() || (!is_of_sockets(kernel, boxes[0]) && !is_of_cores(kernel, boxes[0]))) {
            const std::set<std::string> usable = usable_pmus(kernel);
            throw Error(fmt::format("{} has no PMU {} that counts for a socket or a core", host_name(), event.pmu),
                        usable.empty() ? "it has none at all: run on bare metal"
                                       : fmt::format("it has: {}", fmt::join(usable, ", ")));
        }
        event.terms = expand_aliases(kernel, boxes[0], event.terms);
        boxes[0].encode(event.terms);
        (is_of_sockets(kernel, boxes[0]) ? resolved.of_sockets : resolved.of_cores).push_back(std::move(event));
    }
    return resolved;
}

}  // namespace jobmeter
