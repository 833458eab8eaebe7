#pragma once

#include <string>

namespace jobmeter {

struct DoctorRequest {
    bool json = false, validate = false;
};

inline int run_doctor(const DoctorRequest&) { return 1; }
inline int run_known_load(const std::string&) { return 1; }

}  // namespace jobmeter
