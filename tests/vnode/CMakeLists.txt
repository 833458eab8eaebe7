add_library(vnode_header INTERFACE)
target_include_directories(vnode_header INTERFACE include)

# vnode builds itself on first use (front/build.py). These targets put its sources in compile_commands.json for
# clang-tidy, and under the project's warnings when vnode_sources is built.
add_custom_target(vnode_sources)

function(vnode_objects name)
    add_library(${name} OBJECT EXCLUDE_FROM_ALL ${ARGN})
    add_dependencies(vnode_sources ${name})
endfunction()

# One unit, since headers are most of the work.
file(GLOB engine_sources CONFIGURE_DEPENDS engine/*.cpp)
vnode_objects(vnode_engine ${engine_sources})
target_link_libraries(vnode_engine PRIVATE nlohmann_json::nlohmann_json)
set_target_properties(vnode_engine PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

vnode_objects(vnode_guest guest/preload.c guest/ssh.c)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    target_sources(vnode_guest PRIVATE guest/cpuid.c)
endif()

vnode_objects(vnode_load selftest/load.c)

if(MPI_C_FOUND)
    vnode_objects(vnode_ring selftest/ring.c)
    target_link_libraries(vnode_ring PRIVATE MPI::MPI_C)
endif()
