#include "launcher/node/devices.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "common/os/error.hpp"
#include "launcher/sensors/nvidia.hpp"
#include "launcher/sensors/reader.hpp"

namespace jobmeter {
namespace {

constexpr const char* device_agent_file = "libexec/jobmeter/jobmeter-devices";
// The job's own first call would wait for a driver that is starting, too.
constexpr Nanoseconds patience_for_gpus = second, patience_if_required = 20 * second;
constexpr Nanoseconds patience_for_records = 10 * second;

Missing none_here(std::string_view kind) {
    if (kind == record::gpu_kind)
        return {std::string{kind}, "it has no GPU of NVIDIA, AMD or Intel", "run on a node with GPUs",
                Cause::unsupported};
    return {std::string{kind}, "it has no meter of the whole node that you may read", "run on a node with such a meter",
            Cause::unsupported};
}

}  // namespace

void Devices::start(const message::Start& start) {
    Kernel kernel;
    const Places places = find_devices(kernel);
    for (const std::string_view kind : {record::gpu_kind, record::node_kind}) {
        if (std::ranges::count(places, kind, &sensing::Place::kind) == 0) {
            missing_.push_back(missing_kinds_.emplace_back(none_here(kind)));
        } else {
            missing_.push_back({std::string{kind}, "its driver or jobmeter-devices does not answer",
                                "check the driver, and that jobmeter is wholly installed", Cause::lost});
        }
    }
    if (places.empty()) return;

    std::set<std::string> sources;
    for (const sensing::Place& place : places) {
        labels_.push_back(record::device_label(place.kind, place.id));
        sources.insert(place.source);
        has_gpus_ |= place.kind == record::gpu_kind;
    }
    records_ = create_records(start.id);
    agent_ = Channel(start_apart({device_agent_file}));
    send(sensing::encode(sensing::Start{start.run, start.host, start.id, start.ticks_from_tsc, places}));
    give_files(records_, false);
    for (const std::string& source : sources)
        send(sensing::encode(sensing::Reader{source}), std::array{start_apart({reader_file, source}).get()});
    has_nvidia_ = sources.contains(std::string{nvidia_source.name});
    if (has_nvidia_) nvidia_read_ = allowed_nvidia_devices(kernel);
}

void Devices::await_readings(bool required) {
    const Nanoseconds deadline = clock_ns() + (required ? patience_if_required : has_gpus_ ? patience_for_gpus : 0);
    while (!is_ready_ && agent_.wait_until(deadline)) hear();
}

void Devices::send(const std::string& bytes, std::span<const int> fds) {
    if (agent_ && !agent_.send_bytes(bytes, fds)) agent_ = {};
}

void Devices::tell(const Message& message, std::span<const int> fds) {
    if (agent_) send(encode(message), fds);
}

void Devices::rank_started(const message::RankStarted& started, const std::vector<int>& nvidia_allowed, Fd reader) {
    if (!agent_) return;
    tell(message::RankStarted{
        .slot = started.slot, .world = started.world, .rank = started.rank, .at = started.at, .pid = started.pid});
    send(sensing::encode(sensing::Watched{started.slot, started.pid, nvidia_allowed}));
    if (reader) send(sensing::encode(sensing::Reader{std::string{nvidia_source.name}}), std::array{reader.get()});
}

void Devices::hear() {
    if (!agent_.wait_until(0)) return;
    const auto message = sensing::receive(agent_);
    if (!message) {
        agent_ = {};
    } else if (const auto* ready = std::get_if<sensing::Ready>(&*message)) {
        is_ready_ = true;
        missing_ = missing_kinds_;
        missing_.insert(missing_.end(), ready->missing.begin(), ready->missing.end());
    } else if (const auto* saved = std::get_if<sensing::Saved>(&*message); saved && saved->device < records_.size()) {
        RecordPair& pair = records_[saved->device];
        pair.newest = saved->file;
        pair.has_last = saved->last;
        if (!saved->last && saved->file >= 0) store_.saved(pair);
    }
}

std::vector<RecordPair> Devices::create_records(const std::string& id) {
    std::vector<RecordPair> pairs;
    try {
        for (const std::string& label : labels_)
            store_.create(pairs.emplace_back(RecordPair{.device = label, .id = id}));
    } catch (const Error&) {
        for (RecordPair& pair : pairs) store_.settle(pair, false);
        throw;
    }
    return pairs;
}

void Devices::give_files(const std::vector<RecordPair>& next, bool closes) {
    for (size_t device = 0; device < records_.size(); ++device) {
        std::vector<int> fds;
        if (!next.empty()) fds = {next[device].files[0].get(), next[device].files[1].get()};
        if (closes && (records_[device].spare = memory_for_record())) fds.push_back(records_[device].spare.get());
        send(sensing::encode(sensing::Files{device, !next.empty()}), fds);
    }
}

void Devices::settle_records(bool keep) {
    const Nanoseconds deadline = clock_ns() + patience_for_records;
    while (agent_ && !std::ranges::all_of(records_, &RecordPair::has_last)) {
        agent_.wait_until(deadline) ? hear() : void(agent_ = {});
    }
    for (RecordPair& pair : records_) store_.settle(pair, keep);
}

void Devices::begin_next_records(std::vector<RecordPair> next, const std::string& id) {
    give_files(next, true);
    tell(message::NextRecord{id});
    settle_records(true);
    records_ = std::move(next);
}

void Devices::finish(bool keep) {
    give_files({}, true);
    tell(message::Finish{});
    settle_records(keep);
    records_.clear();
}

}  // namespace jobmeter
