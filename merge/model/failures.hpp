// Which ranks failed, when, how and where; and which of them did so first. docs/reports.md gives the rules.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace jobmeter::merge {

struct Model;

struct Death {
    size_t rank = 0;    // as in Run::ranks
    double at_s = 0;    // on the timeline of the node on which its launch's first rank failed
    size_t region = 0;  // of the job's tree: the innermost open one, or 0
};

// Ranks of one launch that ended in the same way.
struct Failure {
    enum class Order { first, among_first, later, outlived };

    Order order = Order::first;
    std::optional<int> exit_status;
    unsigned signal = 0;        // 0: none, or not known
    std::vector<Death> deaths;  // by time
    std::string message;
};

// By launch, and in each the likely cause first. Crashes that ranks outlived come after all others.
std::vector<Failure> find_failures(const Model& model);

// "SIGSEGV", or "signal 40".
std::string signal_name(unsigned signal);

}  // namespace jobmeter::merge
