# These libraries run inside applications, where a failed check would end the job and would need the C++ runtime.
add_subdirectory(marker)
file(GLOB_RECURSE marker_files CONFIGURE_DEPENDS marker/*.[ch]pp)
add_custom_target(marker_includes ALL)
jobmeter_limit_includes(marker_includes "${marker_files}" common/os/clock.hpp common/protocol/tables.hpp agent/marker
                        agent/marker/annotations agent/marker/kokkos agent/marker/nvtx agent/marker/likwid
                        agent/marker/mpi agent/marker/mpi/functions agent/marker/preload
                        agent/sampling/crossed_threads.hpp)

# Every target from here on is hardened.
add_compile_options(${jobmeter_hardening})

find_library(LIBCAP_STATIC libcap.a REQUIRED)
find_path(LIBCAP_INCLUDE_DIR sys/capability.h REQUIRED)

jobmeter_folder(agent/meters)
jobmeter_folder(agent/privileged USES agent/meters LIBRARIES ${LIBCAP_STATIC})
target_include_directories(agent_privileged SYSTEM PUBLIC ${LIBCAP_INCLUDE_DIR})
jobmeter_folder(agent/sampling USES agent/meters agent/privileged)
jobmeter_folder(agent/devices USES agent/sampling common/devices)

# File capabilities switch off LD_LIBRARY_PATH, and a site may copy this one file to its nodes: it needs only glibc.
add_executable(jobmeter-agent main.cpp)
target_link_libraries(jobmeter-agent PRIVATE agent_sampling)
jobmeter_limit_includes(jobmeter-agent ${CMAKE_CURRENT_SOURCE_DIR}/main.cpp ${jobmeter_common} agent/meters
                        agent/privileged agent/sampling)
target_link_options(jobmeter-agent PRIVATE -pie -static-libstdc++ -static-libgcc
                    LINKER:--as-needed,--gc-sections,-z,relro,-z,now)
set_target_properties(jobmeter-agent PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/jobmeter)
install(TARGETS jobmeter-agent RUNTIME DESTINATION libexec/jobmeter)

jobmeter_helper(jobmeter-devices agent/devices)

jobmeter_folder(agent/capture USES agent/meters agent/sampling common/capture)
jobmeter_helper(jobmeter-capture agent/capture)

jobmeter_folder(agent/profiler USES agent/sampling common/symbols)
jobmeter_helper(jobmeter-profiler agent/profiler)

add_executable(jobmeter-callers callers/main.cpp)
target_link_libraries(jobmeter-callers PRIVATE common_protocol common_symbols)
jobmeter_limit_includes(jobmeter-callers ${CMAKE_CURRENT_SOURCE_DIR}/callers/main.cpp ${jobmeter_common} common/symbols)
target_link_options(jobmeter-callers PRIVATE -static-libstdc++ -static-libgcc)
set_target_properties(jobmeter-callers PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/jobmeter)
install(TARGETS jobmeter-callers RUNTIME DESTINATION libexec/jobmeter)
