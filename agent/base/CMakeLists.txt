# What the agent, the launcher and the merge all use. fmt is compiled in, as the agent may need only libc.
add_library(jobmeter_base STATIC cpu_set.cpp kernel.cpp text.cpp threads.cpp)
target_include_directories(jobmeter_base PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(jobmeter_base PUBLIC JOBMETER_VERSION="${PROJECT_VERSION}"
                           JOBMETER_NODE_AGENT="${JOBMETER_NODE_AGENT}")
target_link_libraries(jobmeter_base PUBLIC fmt::fmt-header-only Threads::Threads)
# fmt 11 moved fmt::join to this header. Every file gets it, since a build with an older fmt would not miss it.
target_compile_options(jobmeter_base PUBLIC "$<$<COMPILE_LANGUAGE:CXX>:SHELL:-include fmt/ranges.h>")
