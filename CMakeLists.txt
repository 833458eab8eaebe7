cmake_minimum_required(VERSION 3.20)
project(jobmeter VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Energy, memory traffic, uncore frequency and top-down for the regions of an MPI job")

option(BUILD_TESTING "Build the tests (needs GoogleTest)" ON)
option(JOBMETER_WERROR "Treat compiler warnings as errors" OFF)
set(JOBMETER_NODE_AGENT /usr/libexec/jobmeter-agent CACHE FILEPATH
    "Where a site may install a privileged copy of the agent on each node's own disk")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# -O3 gains nothing here, and takes longer to compile.
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The libraries' headers are most of the compiler's work, so this builds in a third of the time.
option(CMAKE_UNITY_BUILD "Compile several files as one" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)

# No fused multiply-add, so that the same records give the same bytes on every processor.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off
                    $<$<BOOL:${JOBMETER_WERROR}>:-Werror>)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
    add_compile_options(-Wno-psabi)  # notes on how GCC before 10 passed a pair of doubles
endif()

# The build tree is laid out like an installation, so that the programs find each other in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# What is installed keeps the path to the libraries that it was built against, since a job need not load their modules.
# CMake and pkg-config leave out the folders that the compiler searches anyway, as it does those in LIBRARY_PATH.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
set(ENV{PKG_CONFIG_ALLOW_SYSTEM_LIBS} 1)
list(FILTER CMAKE_C_IMPLICIT_LINK_DIRECTORIES INCLUDE REGEX "^(/usr)?/lib")
list(FILTER CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES INCLUDE REGEX "^(/usr)?/lib")

# Given a version, find_package rejects the next major one, and silently takes an older copy from elsewhere.
macro(find_at_least package version)
    find_package(${package} REQUIRED NO_MODULE)
    if(${package}_VERSION VERSION_LESS ${version})
        message(FATAL_ERROR "${package} in ${${package}_DIR} is ${${package}_VERSION}: "
                            "set ${package}_DIR to one of version ${version} or later")
    endif()
endmacro()

find_package(Threads REQUIRED)
find_at_least(fmt 9)
find_at_least(nlohmann_json 3.11)

set(jobmeter_hardening -fstack-protector-strong -fstack-clash-protection
    "SHELL:-include \"${PROJECT_SOURCE_DIR}/common/os/hardening.hpp\"")

include(common/folders.cmake)
add_subdirectory(common)
add_subdirectory(agent)
add_subdirectory(merge)
add_subdirectory(launcher)
include(launcher/packaging/packaging.cmake)

# Only the examples and the tests use MPI: one build of jobmeter serves every MPI.
find_program(MPI_C_COMPILER NAMES mpicc.openmpi mpicc)
find_package(MPI COMPONENTS C)
add_subdirectory(examples)

if(BUILD_TESTING)
    enable_testing()
    add_subdirectory(tests)
endif()
