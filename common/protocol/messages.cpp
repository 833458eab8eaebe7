#include "common/protocol/messages.hpp"

#include <algorithm>

#include "common/os/text.hpp"
#include "common/protocol/json.hpp"

namespace jobmeter {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(World, id, launcher, size, provisional)

namespace record {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Allocation, system, nodes, cores, ram_bytes, has_gpus)
}  // namespace record

namespace message {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Note, kind, name)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Hello, version, world, rank, local_size, cpus)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Welcome, token, has_nvidia, nvidia_read)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Ready, plan, has_cpu_clock, has_stderr, notes, links_markers, command,
                                   nvidia_allowed, has_sensors)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Go, measured, refused, complaint)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MarkerHello, token, layout)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Start, version, run, host, id, socket, sockets, job_cpus, measured_sockets,
                                   ticks_from_tsc, allocation)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NextRecord, id)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankStarted, slot, world, rank, at, cpus, at_home, plan, command, pid)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Usage, cpu_wait, kernel_time, at, ran, max_rss, io_read, io_write, threads,
                                   busy_threads, busy_cpus, rough_memory, rough_io)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankSeen, slot, cpus, cpu_time, cpu_time_at, usage)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RanksSeen, ranks)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankEnded, slot, at, exit_status, signal)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProcessStarted, slot, number, pid)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProcessEnded, slot, number, at, exit_status, signal)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CallerNamed, inode, address, function)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SampleRank, slot, pid, is_script, local_size, cpus, job_cpus)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Sampled, obstacle, only_its_cpus)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AgentReady, version, missing)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Saved, file, last)

}  // namespace message

namespace {

// In the order of Message's alternatives.
constexpr std::string_view message_names[] = {
    "hello",        "welcome",      "ready",       "go",           "marker_hello",    "start",         "resume",
    "next_record",  "rank_started", "rank_seen",   "rank_ended",   "process_started", "process_ended", "note",
    "finish",       "agent_ready",  "resumed",     "saved",        "ranks_seen",      "suspended",     "continued",
    "caller_named", "samples",      "sample_rank", "send_samples", "sampled"};
static_assert(std::size(message_names) == std::variant_size_v<Message>);

// Calls visit(value) for each string and number. Not by recursion, as a peer chooses the depth.
template <class Visit>
void each_leaf(Json& root, Visit visit) {
    for (std::vector<Json*> left{&root}; !left.empty();) {
        Json& value = *left.back();
        left.pop_back();
        if (!value.is_structured()) {
            visit(value);
        } else {
            for (Json& child : value) left.push_back(&child);
        }
    }
}

// The time since an instant before the clock's start can overflow.
template <class Kind>
bool has_sound_instants(const Kind& fields) {
    if constexpr (requires { fields.at; }) return fields.at >= 0;
    if constexpr (std::is_same_v<Kind, message::RankSeen>) return fields.cpu_time_at >= 0 && fields.usage.at >= 0;
    if constexpr (std::is_same_v<Kind, message::RanksSeen>)
        return std::ranges::all_of(fields.ranks, has_sound_instants<message::RankSeen>);
    return true;
}

template <size_t index = 0>
std::optional<Message> message_named(std::string_view name, const Json& body) {
    if constexpr (index == std::variant_size_v<Message>) {
        return std::nullopt;
    } else {
        using Kind = std::variant_alternative_t<index, Message>;
        if (name != message_names[index]) return message_named<index + 1>(name, body);
        if constexpr (std::is_empty_v<Kind>) {
            return Kind{};
        } else {
            Kind fields = body.get<Kind>();
            return has_sound_instants(fields) ? std::optional<Message>(std::move(fields)) : std::nullopt;
        }
    }
}

}  // namespace

CorePlan CorePlan::without_counters(const std::string& reason, const std::string& remedy, Cause cause) {
    CorePlan plan;
    for (const char* counter : {"cycles", "ref_cycles", "topdown", "flops"})
        plan.unavailable.push_back({counter, reason, remedy, cause});
    return plan;
}

std::vector<size_t> CorePlan::group_sizes() const {
    std::vector<size_t> sizes;
    for (const Unit& unit : units) {
        for (const auto& group : unit.groups) sizes.push_back(group.size());
    }
    return sizes;
}

std::string dump_encoded(Json value) {
    each_leaf(value, [](Json& leaf) {
        if (leaf.is_string()) leaf = percent_encode(leaf.get_ref<const std::string&>());
    });
    return value.dump();
}

std::string encode(const Message& message) {
    const auto body = []<class Kind>(const Kind& fields) {
        if constexpr (std::is_empty_v<Kind>) {
            return Json();
        } else {
            return Json(fields);
        }
    };
    return dump_encoded(Json::array({message_names[message.index()], std::visit(body, message)}));
}

std::optional<Message> decode(std::string_view text) {
    try {
        Json pair = Json::parse(text);
        bool has_fraction = false;
        each_leaf(pair, [&](Json& leaf) {
            if (leaf.is_string()) leaf = percent_decode(leaf.get_ref<const std::string&>());
            has_fraction |= leaf.is_number_float();
        });
        // No message has one. The library would cast it to an integer field, which is undefined when it does not fit.
        if (has_fraction) return std::nullopt;
        return message_named(pair.at(0).get<std::string>(), pair.at(1));
    } catch (const Json::exception&) {
        return std::nullopt;
    }
}

}  // namespace jobmeter
