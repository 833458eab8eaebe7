#include "tests/unit/support/simulated_agent.hpp"

#include <fcntl.h>
#include <sys/mman.h>

namespace jobmeter {

SharedTables::SharedTables() : memory_(memfd_create("tables", MFD_CLOEXEC | MFD_ALLOW_SEALING)) {
    if (ftruncate(memory_.get(), sizeof *tables_) != 0) throw std::bad_alloc();
    fcntl(memory_.get(), F_ADD_SEALS, F_SEAL_SHRINK);
    tables_ = static_cast<marker::Tables*>(
        mmap(nullptr, sizeof *tables_, PROT_READ | PROT_WRITE, MAP_SHARED, memory_.get(), 0));
    tables_->attached.set(1);
}

SharedTables::~SharedTables() { munmap(tables_, sizeof *tables_); }

Fd SharedTables::descriptor() const { return Fd(dup(memory_.get())); }

namespace {

SocketAccess open_all(Kernel& kernel, const Socket& socket, const AgentRequest& request) {
    SocketAccess access = open_socket(kernel, socket);
    access.limits_readers = open_limits_readers(kernel, socket);
    open_requested(kernel, socket, request, {}, access);
    return access;
}

}  // namespace

SimulatedAgent::SimulatedAgent(FakeKernel& kernel, const CorePlan& plan, const AgentRequest& request)
    : kernel_(kernel),
      socket_(own_socket(kernel)),
      counters_(kernel, open_all(kernel, socket_, request),
                [this](Action action) {
                    requests.push_back(action);
                    return Refusal();
                }),
      ticks_(kernel, false),
      session_(kernel, socket_, ticks_) {
    while (!counters_.choose_routes(watch_)) pass_time(kernel.time + shortest_interval);
    pass_time(kernel.time + shortest_interval);
    sample();

    std::vector<Fd> core, memory;
    for (const size_t size : plan.group_sizes()) {
        const size_t leader = core.size();
        while (core.size() < leader + size) {
            core.push_back(kernel.open_event({}, 0, -1, core.size() == leader ? -1 : core[leader].get()).fd);
        }
    }
    const World world{"world", "openmpi", 1};
    session_.handle(message::RankStarted{0, world, 0, kernel.time, {0}, true, plan}, std::move(core));
    memory.push_back(tables_.descriptor());
    session_.handle(message::ProcessStarted{0, 1}, std::move(memory));
}

void SimulatedAgent::pass_time(Nanoseconds until) {
    while (counters_.has_poller() && poll_at_ <= until) {
        kernel_.time = std::max(kernel_.time, poll_at_);
        poll_at_ = kernel_.time + counters_.poll();
    }
    kernel_.time = until;
}

void SimulatedAgent::sample() {
    session_.add(counters_.advance(counters_.read(watch_, [&] { session_.look(); })), false);
}

void SimulatedAgent::run_for(double seconds, Nanoseconds interval) {
    for (const Nanoseconds end = kernel_.time + static_cast<Nanoseconds>(seconds * second); kernel_.time < end;) {
        pass_time(std::min(end, kernel_.time + interval));
        sample();
    }
}

void SimulatedAgent::run_in(const std::string& region, double seconds, const std::vector<std::uint64_t>& core) {
    const marker::Id index = tables_->path_count.get(), name = marker::first_name + index,
                     path = marker::first_path + index;
    region.copy(tables_->name_bytes + 64 * index, 63);
    tables_->names[name].offset.set(64 * index);
    tables_->names[name].length.set(region.size());
    tables_->paths[path].name.set(name);
    tables_->path_count.set(index + 1);
    tables_->threads[marker::main_thread].pages[0].set(1);

    const Nanoseconds began = kernel_.time;
    tables_->pages[0].calls[path].add(1);
    tables_->pages[0].time[path].start(began);
    run_for(seconds);
    tables_->pages[0].time[path].stop(kernel_.time);
    if (core.empty()) return;
    marker::CoreSums& sums = tables_->core[path];
    tables_->core_sequence.add(2);
    sums.visits.set(1);
    sums.window.set(kernel_.time - began);
    sums.covered.set(kernel_.time - began);
    for (size_t value = 0; value < core.size(); ++value) sums.values[value].set(core[value]);
}

std::string SimulatedAgent::record_text() {
    session_.handle(message::RankEnded{0, kernel_.time, 0}, {});
    const message::Start start{
        .run = "run", .host = "host", .id = "1", .sockets = 1, .job_cpus = 4, .measured_sockets = {0}};
    return write_record(session_, counters_, {start}, 1, true);
}

double SimulatedAgent::total(const std::string& counter) {
    const nlohmann::json sums = record().at("counters").at(counter);
    const nlohmann::json& count = sums["count"];
    return (count.is_string() ? std::stod(count.get<std::string>()) : count.get<double>()) *
           sums["scale"].get<double>();
}

std::string SimulatedAgent::why_missing(const std::string& counter) {
    for (const nlohmann::json all = record()["unavailable"]; const nlohmann::json& entry : all) {
        if (entry["counter"] == counter)
            return entry["reason"].get<std::string>() + " / " + entry["remedy"].get<std::string>();
    }
    return "";
}

}  // namespace jobmeter
