// An agent's whole path from opening the counters to its record, on a made-up machine and without threads.
#pragma once

#include <nlohmann/json.hpp>

#include "agent/meters/routes.hpp"
#include "agent/sampling/record.hpp"
#include "tests/unit/support/fake_kernel.hpp"

namespace jobmeter {

// Memory as the leader makes it for a marking process.
class SharedTables {
public:
    SharedTables();
    ~SharedTables();
    SharedTables(const SharedTables&) = delete;

    marker::Tables& operator*() const { return *tables_; }
    marker::Tables* operator->() const { return tables_; }
    Fd descriptor() const;

private:
    Fd memory_;
    marker::Tables* tables_;
};

class SimulatedAgent {
public:
    // Starts one rank, with these core counters.
    explicit SimulatedAgent(FakeKernel& kernel,
                            const CorePlan& plan = CorePlan::without_counters("none", "none", Cause::unsupported),
                            const AgentRequest& request = {});

    void run_for(double seconds, Nanoseconds interval = 10 * millisecond);
    // In a region of its own, as the rank's main thread would mark it. `core` is what the counters then add.
    void run_in(const std::string& region, double seconds, const std::vector<std::uint64_t>& core = {});

    // These end the rank.
    std::string record_text();
    nlohmann::json record() { return nlohmann::json::parse(record_text()); }
    // In the counter's unit.
    double total(const std::string& counter);
    std::string why_missing(const std::string& counter);

    Session& session() { return session_; }
    SocketCounters& counters() { return counters_; }
    std::vector<Action> requests;

private:
    void pass_time(Nanoseconds until);
    void sample();

    FakeKernel& kernel_;
    Socket socket_;
    SocketCounters counters_;
    ReadWatch watch_;
    Nanoseconds poll_at_ = 0;
    TickScale ticks_;
    Session session_;
    SharedTables tables_;
};

}  // namespace jobmeter
