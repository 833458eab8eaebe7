find_package(CLI11 2.1 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.0)

add_library(jobmeter-topology MODULE leader/topology.c)
target_include_directories(jobmeter-topology PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(jobmeter-topology PRIVATE PkgConfig::hwloc)

add_library(jobmeter-starter MODULE outer/starter.c)
target_compile_definitions(jobmeter-starter PRIVATE _GNU_SOURCE)
jobmeter_loads_anywhere(jobmeter-starter)

set_target_properties(jobmeter-topology jobmeter-starter PROPERTIES
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/jobmeter)
install(TARGETS jobmeter-topology jobmeter-starter LIBRARY DESTINATION lib/jobmeter)

add_library(jobmeter_launcher STATIC
    events.cpp frequency.cpp host.cpp identity.cpp inheritance.cpp installation.cpp local_socket.cpp own_job.cpp
    processes.cpp restore.cpp roster.cpp run_folder.cpp settings.cpp
    core/core_counters.cpp core/core_events.cpp
    doctor/control_check.cpp doctor/doctor.cpp doctor/known_load.cpp doctor/validation.cpp
    leader/agents.cpp leader/doors.cpp leader/last_report.cpp leader/leader.cpp leader/node_ranks.cpp
    leader/placement.cpp leader/record_store.cpp leader/script.cpp leader/strays.cpp
    mesh/die_map.cpp mesh/survey.cpp
    network/collector.cpp network/conversation.cpp network/sender.cpp network/wire.cpp
    outer/child.cpp outer/hooks.cpp outer/launch_line.cpp outer/program_place.cpp outer/run.cpp
    sweep/analysis.cpp sweep/input.cpp sweep/output.cpp sweep/sweep.cpp
    wrapper/container_init.cpp wrapper/election.cpp wrapper/preload.cpp wrapper/program.cpp wrapper/wrapper.cpp)
set_target_properties(jobmeter_launcher PROPERTIES UNITY_BUILD_BATCH_SIZE 12)
target_link_libraries(jobmeter_launcher PUBLIC jobmeter_privileged jobmeter_protocol jobmeter_merge ${CMAKE_DL_LIBS})

add_executable(jobmeter_command main.cpp)
target_link_libraries(jobmeter_command PRIVATE jobmeter_launcher CLI11::CLI11)
# Every rank starts it, and loading the C++ runtime would be most of that time.
target_link_options(jobmeter_command PRIVATE -static-libstdc++ -static-libgcc)
set_target_properties(jobmeter_command PROPERTIES OUTPUT_NAME jobmeter)
add_dependencies(jobmeter_command jobmeter-agent jobmeter jobmeter-mpi jobmeter-likwid jobmeter-starter
                 jobmeter-topology)
install(TARGETS jobmeter_command RUNTIME DESTINATION bin)
# For a copy that a launcher makes of it: see installation.cpp.
install(CODE [[
    get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
    file(APPEND "$ENV{DESTDIR}${prefix}/bin/jobmeter" "\ninstalled in ${prefix}")
]])
