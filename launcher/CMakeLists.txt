find_package(CLI11 2.1 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.0)

add_library(jobmeter_launcher STATIC
    events.cpp frequency.cpp host.cpp identity.cpp own_job.cpp processes.cpp restore.cpp run_folder.cpp settings.cpp
    core/core_counters.cpp core/core_events.cpp
    doctor/doctor.cpp doctor/known_load.cpp doctor/validation.cpp
    leader/agents.cpp leader/last_report.cpp leader/leader.cpp leader/node_ranks.cpp leader/placement.cpp
    leader/record_store.cpp leader/script.cpp
    mesh/die_map.cpp mesh/survey.cpp
    network/collector.cpp network/conversation.cpp network/sender.cpp network/wire.cpp
    outer/child.cpp outer/hooks.cpp outer/launch_line.cpp outer/run.cpp
    sweep/analysis.cpp sweep/output.cpp sweep/sweep.cpp
    wrapper/election.cpp wrapper/preload.cpp wrapper/program.cpp wrapper/wrapper.cpp)
set_target_properties(jobmeter_launcher PROPERTIES UNITY_BUILD_BATCH_SIZE 12)
target_link_libraries(jobmeter_launcher PUBLIC jobmeter_privileged jobmeter_protocol jobmeter_merge PkgConfig::hwloc
                      ${CMAKE_DL_LIBS})

add_executable(jobmeter_command main.cpp)
target_link_libraries(jobmeter_command PRIVATE jobmeter_launcher CLI11::CLI11)
# Every rank starts it, and loading the C++ runtime would be most of that time.
target_link_options(jobmeter_command PRIVATE -static-libstdc++ -static-libgcc)
set_target_properties(jobmeter_command PROPERTIES OUTPUT_NAME jobmeter)
add_dependencies(jobmeter_command jobmeter-agent jobmeter jobmeter-mpi jobmeter-likwid)
install(TARGETS jobmeter_command RUNTIME DESTINATION bin)
