// A pair of markers, beside the unit in which its cost is stated. Run it under jobmeter, and without.
#include <benchmark/benchmark.h>
#include <jobmeter.h>

#include <ctime>
#include <vector>

namespace {

void clock_call(benchmark::State& state) {
    timespec time{};
    for ([[maybe_unused]] auto round : state) clock_gettime(CLOCK_MONOTONIC, &time);
}

void marker_pair(benchmark::State& state) {
    std::vector<std::string> names(state.range(0));
    for (size_t index = 0; index < names.size(); ++index) names[index] = "region_" + std::to_string(index);
    auto name = names.begin();
    for ([[maybe_unused]] auto round : state) {
        jobmeter_begin(name->c_str());
        jobmeter_end(name->c_str());
        if (++name == names.end()) name = names.begin();
    }
}

}  // namespace

BENCHMARK(clock_call);
BENCHMARK(marker_pair)->Arg(1)->Arg(1000);
BENCHMARK_MAIN();
