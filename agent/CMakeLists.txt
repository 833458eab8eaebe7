# These libraries run inside applications, where a failed check would end the job and would need the C++ runtime.
add_subdirectory(marker)

# Every target from here on is hardened.
add_compile_options(-fstack-protector-strong -fstack-clash-protection
                    "SHELL:-include \"${CMAKE_CURRENT_SOURCE_DIR}/base/hardening.hpp\"")
add_subdirectory(base)

add_library(jobmeter_hardware STATIC
    hardware/die_layout.cpp hardware/identify.cpp hardware/pmu.cpp hardware/processors.cpp hardware/socket.cpp)
target_link_libraries(jobmeter_hardware PUBLIC jobmeter_base)

add_library(jobmeter_protocol STATIC protocol/channel.cpp protocol/messages.cpp)
target_link_libraries(jobmeter_protocol PUBLIC jobmeter_base nlohmann_json::nlohmann_json)

find_library(LIBCAP_STATIC libcap.a REQUIRED)
find_path(LIBCAP_INCLUDE_DIR sys/capability.h REQUIRED)
add_library(jobmeter_privileged STATIC
    privileged/controls.cpp privileged/drop.cpp privileged/keeper.cpp privileged/mesh.cpp privileged/policy.cpp
    privileged/quantities.cpp privileged/remedy.cpp privileged/request.cpp privileged/route_msr.cpp
    privileged/route_perf.cpp privileged/route_powercap.cpp privileged/saved_folder.cpp privileged/saved_setting.cpp)
set_target_properties(jobmeter_privileged PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(jobmeter_privileged PUBLIC jobmeter_hardware ${LIBCAP_STATIC})
target_include_directories(jobmeter_privileged SYSTEM PUBLIC ${LIBCAP_INCLUDE_DIR})

add_library(jobmeter_sampling STATIC
    sampling/agent.cpp sampling/occupancy.cpp sampling/process_tables.cpp sampling/rank.cpp sampling/reading.cpp
    sampling/record.cpp sampling/record_files.cpp sampling/sampler.cpp sampling/session.cpp
    sampling/socket_counters.cpp sampling/split_sums.cpp sampling/stepper.cpp sampling/timeline.cpp)
target_link_libraries(jobmeter_sampling PUBLIC jobmeter_privileged jobmeter_protocol)

# File capabilities switch off LD_LIBRARY_PATH, and a site may copy this one file to its nodes: it needs only libc.
add_executable(jobmeter-agent privileged/main.cpp)
target_link_libraries(jobmeter-agent PRIVATE jobmeter_sampling)
target_link_options(jobmeter-agent PRIVATE -pie -static-libstdc++ -static-libgcc
                    LINKER:--as-needed,--gc-sections,-z,relro,-z,now)
set_target_properties(jobmeter-agent PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/jobmeter)
install(TARGETS jobmeter-agent RUNTIME DESTINATION libexec/jobmeter)
