# What more than one program uses. The agent is among them, so all of it is hardened.
add_compile_options(${jobmeter_hardening})

# fmt is compiled in, as the agent may need only libc.
jobmeter_folder(common/os LIBRARIES fmt::fmt-header-only Threads::Threads)
target_include_directories(common_os PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(common_os PUBLIC JOBMETER_VERSION="${PROJECT_VERSION}"
                           JOBMETER_NODE_AGENT="${JOBMETER_NODE_AGENT}")
# fmt 11 moved fmt::join to this header. Every file gets it, since a build with an older fmt would not miss it.
target_compile_options(common_os PUBLIC "$<$<COMPILE_LANGUAGE:CXX>:SHELL:-include fmt/ranges.h>")

jobmeter_folder(common/output USES common/os)
jobmeter_folder(common/record USES common/os LIBRARIES nlohmann_json::nlohmann_json)
# Compiled apart, so that the agent links no reader.
set_source_files_properties(record/writer.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
jobmeter_folder(common/hardware USES common/os common/record)
jobmeter_folder(common/protocol USES common/os common/record LIBRARIES nlohmann_json::nlohmann_json)
jobmeter_folder(common/devices USES common/os common/record common/protocol)

jobmeter_folder(common/capture USES common/os LIBRARIES nlohmann_json::nlohmann_json)

# Not for everyone, as it brings libelf.
find_package(PkgConfig REQUIRED)
pkg_check_modules(libelf REQUIRED IMPORTED_TARGET GLOBAL libelf)
jobmeter_folder(common/symbols USES common/os LIBRARIES PkgConfig::libelf)

set(jobmeter_common common/os common/output common/record common/hardware common/protocol PARENT_SCOPE)
