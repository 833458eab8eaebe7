// `jobmeter doctor` measures a small job of its own, so what it says is what a job's report will say.
#pragma once

#include <string>

namespace jobmeter {

struct DoctorRequest {
    bool json = false, validate = false;
    std::string capture;  // a file
};

// These return the exit status. That of the doctor is 1 only where a validation fails.
int run_doctor(const DoctorRequest& request);
// "rest", "pause", "brief", or "known": the load that --validate compares with. That one prints the work that it did.
int run_known_load(const std::string& kind);

}  // namespace jobmeter
