find_package(GTest REQUIRED)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

# For a build with ThreadSanitizer, which has nothing to find in the others.
option(JOBMETER_THREAD_TESTS_ONLY "Leave out the files of unit tests that use no threads" OFF)
set(signs_of_threads "std::(j?thread|async)|\\.threads =|/(workers|collector|sender|sampler|record_files)\\.hpp")

add_custom_target(unit_tests)
function(jobmeter_unit_tests name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
    foreach(source ${arg_SOURCES})
        if(JOBMETER_THREAD_TESTS_ONLY AND source MATCHES "_test\\.cpp$")
            file(STRINGS ${source} signs REGEX "${signs_of_threads}")
            if(NOT signs)
                list(REMOVE_ITEM arg_SOURCES ${source})
            endif()
        endif()
    endforeach()
    if(NOT arg_SOURCES)
        return()
    endif()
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
add_subdirectory(unit/profiler)
add_subdirectory(unit/launcher)
add_subdirectory(unit/merge)
add_subdirectory(unit/devices)
add_subdirectory(devices)
add_subdirectory(vnode)
add_subdirectory(vkernel)
add_subdirectory(arm)
add_subdirectory(programs)
add_subdirectory(benchmarks)

# Whole jobs, against an installation of this build. Debian's python3 is the one that has Debian's modules.
find_program(JOBMETER_PYTHON python3 HINTS /usr/bin)
function(jobmeter_job_tests name)
    add_test(NAME ${name} COMMAND ${JOBMETER_PYTHON} -B -m pytest -q -ra -p no:cacheprovider ${ARGN}
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/jobs)
    set_tests_properties(${name} PROPERTIES LABELS jobs ENVIRONMENT JOBMETER_BUILD=${PROJECT_BINARY_DIR})
endfunction()

# These files judge no time and no figure that depends on one, so they can run side by side. The others run alone.
# The longest come first.
foreach(name portable_libraries untidy_runs launchers bad_endings page_in_use containers packaging slurm collector
             core_and_power finding_mpi hardening memory_limits missing_parts monitoring privilege report_messages
             source stored_runs studies thread_sanitizer transparency waiting_parent)
    jobmeter_job_tests(jobs_${name} test_${name}.py)
    list(APPEND without_untimed --ignore=test_${name}.py)
endforeach()
jobmeter_job_tests(jobs_timed ${without_untimed})
set_tests_properties(jobs_timed PROPERTIES RUN_SERIAL ON)
