// Leaves regions by the end of a scope and by an exception.
#include <jobmeter.h>

#include <stdexcept>

int main() {
    const jobmeter::Region outer{"outer"};
    for (int level = 0; level < 2; ++level) {
        try {
            const jobmeter::Region inner{"level " + std::to_string(level)};
            throw std::runtime_error("left early");
        } catch (const std::runtime_error&) {
            continue;
        }
    }
}
