find_package(CLI11 2.1 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.0)

add_library(jobmeter-topology MODULE node/topology.c)
target_include_directories(jobmeter-topology PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(jobmeter-topology PRIVATE PkgConfig::hwloc)

add_library(jobmeter-starter MODULE dialects/starter.c)
target_compile_definitions(jobmeter-starter PRIVATE _GNU_SOURCE)
jobmeter_loads_anywhere(jobmeter-starter)

set_target_properties(jobmeter-topology jobmeter-starter PROPERTIES
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/jobmeter)
install(TARGETS jobmeter-topology jobmeter-starter LIBRARY DESTINATION lib/jobmeter)

jobmeter_folder(launcher/process)
jobmeter_folder(launcher/options USES launcher/process merge)
set(basics launcher/process launcher/options)
jobmeter_folder(launcher/dialects USES ${basics})
jobmeter_folder(launcher/store USES ${basics} merge)
jobmeter_folder(launcher/sensors USES launcher/process common/devices LIBRARIES ${CMAKE_DL_LIBS})
jobmeter_helper(jobmeter-sensors launcher/sensors)
jobmeter_folder(launcher/usage USES ${basics} launcher/dialects)
jobmeter_folder(launcher/node USES ${basics} launcher/dialects launcher/store launcher/sensors launcher/usage
                LIBRARIES ${CMAKE_DL_LIBS})
jobmeter_folder(launcher/rank USES ${basics} launcher/dialects launcher/store launcher/sensors launcher/node)
set(parts ${basics} launcher/dialects launcher/store launcher/node launcher/rank merge)
jobmeter_folder(launcher/commands USES ${parts})
set(verbs launcher/commands/doctor launcher/commands/mesh launcher/commands/sweep)
foreach(verb ${verbs})
    jobmeter_folder(${verb} USES ${parts} launcher/commands common/capture)
endforeach()

add_executable(jobmeter_command main.cpp)
target_link_libraries(jobmeter_command PRIVATE launcher_commands_doctor launcher_commands_mesh launcher_commands_sweep
                      CLI11::CLI11)
jobmeter_limit_includes(jobmeter_command ${CMAKE_CURRENT_SOURCE_DIR}/main.cpp ${jobmeter_common} ${parts}
                        launcher/commands ${verbs})
# Every rank starts it, and loading the C++ runtime would be most of that time.
target_link_options(jobmeter_command PRIVATE -static-libstdc++ -static-libgcc)
set_target_properties(jobmeter_command PROPERTIES OUTPUT_NAME jobmeter)
add_dependencies(jobmeter_command jobmeter-agent jobmeter jobmeter-mpi jobmeter-likwid jobmeter-nvtx jobmeter-kokkos
                 jobmeter-callers jobmeter-starter jobmeter-topology jobmeter-devices jobmeter-sensors
                 jobmeter-profiler jobmeter-capture)
install(TARGETS jobmeter_command RUNTIME DESTINATION bin)
# For a copy that a launcher makes of it: see installation.cpp.
install(CODE [[
    get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
    file(APPEND "$ENV{DESTDIR}${prefix}/bin/jobmeter" "\ninstalled in ${prefix}")
]])
