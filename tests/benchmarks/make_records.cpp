// Writes the records of a large, made-up run on Ice Lake nodes, to measure the merge with.
#include <fmt/format.h>

#include <filesystem>
#include <fstream>
#include <random>
#include <string>
#include <vector>

#include "common/os/text.hpp"
#include "common/record/counters.hpp"

namespace {

constexpr unsigned sockets_per_100000_ranks = 1600, steps = 256;
constexpr double run_seconds = 600, marked_share = 0.95, core_hz = 2.9e9;

struct Shape {
    unsigned ranks, regions, sockets;

    unsigned first_rank(unsigned socket) const { return uint64_t{ranks} * socket / sockets; }
    double region_seconds() const { return marked_share * run_seconds / regions; }
};

class RecordMaker {
public:
    RecordMaker(const Shape& shape, unsigned socket) : shape_(shape), socket_(socket), random_(socket) {
        seconds_.assign(shape.regions + 2, shape.region_seconds());
        seconds_[0] = (1 - marked_share) * run_seconds;
        seconds_[1] = 0;
        for (unsigned step = 0; step < steps; ++step) {
            const double marked_s = (step + 0.5) * run_seconds / steps - seconds_[0];
            step_columns_.push_back(marked_s < 0 ? 0 : 2 + static_cast<size_t>(marked_s / shape.region_seconds()));
        }
    }

    std::string file_name() const { return fmt::format("{}.socket{}.{:x}.json", host(), socket_ % 2, socket_ / 2); }

    std::string text() {
        const unsigned first = shape_.first_rank(socket_), end = shape_.first_rank(socket_ + 1);
        std::vector<std::string> regions, members, ranks, counters;
        for (unsigned i = 0; i < shape_.regions; ++i) {
            regions.push_back(fmt::format(R"({{"parent":null,"name":"phase_{}"}})", i));
        }
        for (unsigned rank = first; rank < end; ++rank) {
            members.push_back(fmt::format("[0,{}]", rank));
            ranks.push_back(rank_text(rank));
        }
        counters.push_back(counter_text("package_energy", 0x1p-32, 200));
        counters.push_back(counter_text("dram_energy", 0x1p-32, 25));
        counters.push_back(counter_text("memory_read", 64, 80e9));
        counters.push_back(counter_text("memory_write", 64, 30e9));
        counters.push_back(counter_text("uncore_clock", 1, 2e9));
        return fmt::format(
            R"({{"format":"jobmeter-record","version":2,"tool_version":"{}","run":"5f0c","host":"{}",)"
            R"("device":{{"kind":"socket","id":"{}"}},)"
            R"("id":"{:x}","sequence":20,"finished":true,"machine":{{"processor":"Made up","model":"Ice Lake-SP",)"
            R"("kernel":"6.1.0","boot_id":"b","sockets":2,"measured_sockets":[0,1],"cpus":64,"job_cpus":64}},)"
            R"("start_ns":81723000000,"time_ns":{},"busy_ns":null,"agent_cpu_ns":1500000000,"regions":[{}],)"
            R"("counters":{{{}}},"unavailable":[],"split":{},"timeline":{{"step_ns":{},"columns":[{}]}},)"
            R"("worlds":[{{"id":"1","size":{},"launcher":"slurm"}}],"members":[{}],"core_plans":[{{"units":[)"
            R"({{"method":"intel_slots","width":5,"groups":[["slots","retiring","bad_speculation","frontend_bound",)"
            R"("backend_bound","cycles","instructions","ref_cycles","uop_dropping","clears","flops_8"]]}}],)"
            R"("smt":false,"exclude_kernel":true,"nominal_hz":2.6e9,"unavailable":[]}}],"ranks":[{}],"notes":[]}})",
            JOBMETER_VERSION, host(), socket_ % 2, socket_ / 2, nanoseconds(run_seconds), fmt::join(regions, ","),
            fmt::join(counters, ","), split_text(), nanoseconds(run_seconds / steps), fmt::join(step_columns_, ","),
            shape_.ranks, fmt::join(members, ","), fmt::join(ranks, ","));
    }

private:
    static uint64_t nanoseconds(double seconds) { return static_cast<uint64_t>(seconds * 1e9); }

    std::string host() const { return fmt::format("node{:04}", socket_ / 2); }
    double about(double value) { return value * std::uniform_real_distribution{0.97, 1.0}(random_); }

    // Each region mixes with the next for a hundredth of its time.
    double mixed() const { return shape_.region_seconds() / 100; }
    double own(size_t column) const {
        return column < 2 ? seconds_[column]
                          : seconds_[column] - mixed() * ((column > 2) + (column + 1 < seconds_.size()));
    }

    std::string split_text() const {
        std::vector<double> diagonal, zeros(seconds_.size()), calls(seconds_.size(), 100);
        std::vector<std::string> pairs;
        calls[0] = calls[1] = 0;
        for (size_t column = 0; column < seconds_.size(); ++column) {
            diagonal.push_back(own(column));
            if (column > 2) pairs.push_back(fmt::format("[{},{},{}]", column - 1, column, mixed()));
        }
        return fmt::format(
            R"({{"samples":60000,"seconds":[{0}],"own":[{1}],"mixed":[{2}],"apart":[{3}],"calls":[{4}],"thread_seconds":[{0}]}})",
            fmt::join(seconds_, ","), fmt::join(diagonal, ","), fmt::join(pairs, ","), fmt::join(zeros, ","),
            fmt::join(calls, ","));
    }

    std::string counter_text(std::string_view name, double scale, double units_per_s) {
        const auto& kind = jobmeter::record::kind_named(name);
        const double rate = about(units_per_s) / scale;
        const auto rate_in = [&](size_t column) { return rate * (1 - 0.05 * static_cast<double>(column % 7)); };
        std::vector<double> shares, timeline;
        double total = 0, squares = 0;
        for (size_t column = 0; column < seconds_.size(); ++column) {
            total += shares.emplace_back(rate_in(column) * seconds_[column]);
            squares += rate_in(column) * shares.back();
        }
        for (const size_t column : step_columns_) timeline.push_back(about(rate_in(column) * run_seconds / steps));
        return fmt::format(
            R"("{}":{{"unit":"{}","level":false,"period_ns":{},"part_of":null,)"
            R"("route":"perf","count":"{:.0f}","scale":{},"gap_ns":0,"gap_reason":"","counted_fraction":1,)"
            R"("unconfirmed":false,"peak_per_s":{},"shares":[{}],"squares":{},"timeline":[{}]}})",
            name, kind.unit, kind.period_ns, total, scale, 1.1 * rate, fmt::join(shares, ","), squares,
            fmt::join(timeline, ","));
    }

    std::string core_values(double seconds) {
        const double cycles = about(core_hz * seconds), slots = 5 * cycles;
        std::vector<uint64_t> values{nanoseconds(seconds), nanoseconds(seconds)};
        for (const double count :
             {slots, about(0.3 * slots), about(0.05 * slots), about(0.1 * slots), about(0.55 * slots), cycles,
              about(1.4 * cycles), 2.6e9 * seconds, about(0.002 * slots), about(0.001 * cycles), about(0.2 * cycles)}) {
            values.push_back(static_cast<uint64_t>(count));
        }
        return fmt::to_string(fmt::join(values, ","));
    }

    std::string rank_text(unsigned rank) {
        std::vector<std::string> rows;
        uint64_t marked_ns = 0;
        for (unsigned region = 0; region < shape_.regions; ++region) {
            const double seconds = about(shape_.region_seconds());
            marked_ns += nanoseconds(seconds);
            rows.push_back(
                fmt::format("[{0},100,{1},100,{1},0,{2}]", region, nanoseconds(seconds), core_values(seconds)));
        }
        return fmt::format(
            R"({{"world":0,"rank":{0},"provisional":false,"start_ns":81723000000,"time_ns":{1},"ended":true,)"
            R"("exit_status":0,"cpu_ns":{1},"cpu_age_ns":0,"marked_ns":{2},"marker_ns":41000000,"core_plan":0,)"
            R"("core":[{3}],"regions":[{4}]}})",
            rank, nanoseconds(run_seconds), marked_ns, core_values(run_seconds), fmt::join(rows, ","));
    }

    const Shape& shape_;
    unsigned socket_;
    std::mt19937_64 random_;
    std::vector<double> seconds_;
    std::vector<size_t> step_columns_;
};

void write_file(const std::filesystem::path& path, const std::string& text) {
    std::ofstream file{path};
    file << text;
    file.close();
    if (!file) throw std::runtime_error("cannot write " + path.string());
}

}  // namespace

int main(int count, char** arguments) try {
    const auto number = [&](int at) {
        return count == 4 ? jobmeter::parse_integer<unsigned>(arguments[at]).value_or(0) : 0;
    };
    const unsigned ranks = number(2), regions = number(3);
    if (!ranks || !regions) throw std::runtime_error("usage: make_records DIR RANKS REGIONS");
    const unsigned nodes = (uint64_t{ranks} * sockets_per_100000_ranks / 2 + 99'999) / 100'000;
    const Shape shape{ranks, regions, 2 * nodes};
    const std::filesystem::path records = std::filesystem::path{arguments[1]} / "records";
    if (!std::filesystem::create_directories(records)) throw std::runtime_error(records.string() + " exists already");
    write_file(records / "job.json", R"({"format":"jobmeter-job","version":1,"run":"5f0c","form":"outer",)"
                                     R"("command":["srun","./made-up"],"exit_status":0})");
    for (unsigned socket = 0; socket < shape.sockets; ++socket) {
        RecordMaker maker{shape, socket};
        write_file(records / maker.file_name(), maker.text());
    }
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "make_records: %s\n", error.what());
    return 1;
}
