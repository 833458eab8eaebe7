find_package(GTest REQUIRED)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

add_custom_target(unit_tests)
function(jobmeter_unit_tests name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
    add_executable(${name} ${arg_SOURCES})
    target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock_main)
    target_compile_options(${name} PRIVATE -O0)  # GoogleTest's macros are slow to optimise
    add_dependencies(unit_tests ${name})
    add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
    set_tests_properties(${name} PROPERTIES LABELS unit)
endfunction()

add_subdirectory(unit/support)
add_subdirectory(unit/base)
add_subdirectory(unit/agent)
add_subdirectory(unit/launcher)
add_subdirectory(unit/merge)
add_subdirectory(vnode)
add_subdirectory(programs)
add_subdirectory(benchmarks)

# Whole jobs, against an installation of this build. Debian's python3 is the one that has Debian's modules.
find_program(JOBMETER_PYTHON python3 HINTS /usr/bin)
add_test(NAME jobs COMMAND ${JOBMETER_PYTHON} -B -m pytest -q -raR -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/jobs)
set_tests_properties(jobs PROPERTIES LABELS jobs RUN_SERIAL ON ENVIRONMENT JOBMETER_BUILD=${PROJECT_BINARY_DIR})
