include(portable/loads_anywhere.cmake)

# The unit tests' build of these has the build's own flags, such as sanitizers.
set(marking_sources core_reader.cpp path_index.cpp region_stack.cpp)
add_library(jobmeter_marking STATIC EXCLUDE_FROM_ALL ${marking_sources})
target_include_directories(jobmeter_marking PUBLIC ${PROJECT_SOURCE_DIR})

add_library(jobmeter SHARED handshake.cpp library.cpp ${marking_sources})
add_library(jobmeter::jobmeter ALIAS jobmeter)
jobmeter_loads_anywhere(jobmeter)
target_include_directories(jobmeter PRIVATE ${PROJECT_SOURCE_DIR})
# nodelete: threads call back into the library when they end, also after a dlclose.
target_link_options(jobmeter PRIVATE LINKER:-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_include_directories(jobmeter INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>
                           $<INSTALL_INTERFACE:include>)
set_target_properties(jobmeter PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
configure_file(jobmeter.h ${PROJECT_BINARY_DIR}/include/jobmeter.h COPYONLY)

install(TARGETS jobmeter EXPORT jobmeter LIBRARY DESTINATION lib)
install(FILES jobmeter.h DESTINATION include)

# The libraries behind the region options. They load libjobmeter themselves, when they first need it.
function(jobmeter_option_library name exports)
    set(target jobmeter-${name})
    add_library(${target} SHARED preload/markers.cpp ${ARGN})
    target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
    jobmeter_loads_anywhere(${target})
    target_compile_definitions(${target} PRIVATE JOBMETER_SONAME="$<TARGET_SONAME_FILE_NAME:jobmeter>")
    target_link_options(${target} PRIVATE LINKER:-z,nodelete
                        LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/${exports})
    set_target_properties(${target} PROPERTIES EXPORT_NAME ${name} UNITY_BUILD OFF
                          LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/jobmeter)
    add_dependencies(${target} jobmeter)
endfunction()

jobmeter_option_library(mpi mpi/exports.map mpi/callers.cpp mpi/python_callers.cpp
                        mpi/calls.cpp mpi/function.cpp mpi/same_program.cpp mpi/start.cpp mpi/symbols.cpp)
# For mpi/start.cpp: no loop may become a call of the C library, and the loader resolves that file's reference at
# once, last, and within this library.
target_compile_options(jobmeter-mpi PRIVATE -fno-builtin)
set_source_files_properties(mpi/start.cpp PROPERTIES COMPILE_OPTIONS -fplt)
target_link_options(jobmeter-mpi PRIVATE LINKER:-z,now,-Bsymbolic)
install(TARGETS jobmeter-mpi LIBRARY DESTINATION lib/jobmeter)

foreach(group base version-4 large-count plugins)
    set(target jobmeter-mpi-${group})
    add_library(${target} MODULE mpi/interposer.cpp)
    jobmeter_loads_anywhere(${target})
    target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
    target_compile_definitions(${target} PRIVATE JOBMETER_FUNCTIONS="agent/marker/mpi/functions/${group}.def")
    target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/mpi/interposer.map)
    set_target_properties(${target} PROPERTIES UNITY_BUILD OFF
                          LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/jobmeter)
    add_dependencies(jobmeter-mpi ${target})
    install(TARGETS ${target} LIBRARY DESTINATION lib/jobmeter)
endforeach()
target_compile_definitions(jobmeter-mpi-plugins PRIVATE JOBMETER_FOR_PLUGINS)

# The preloaded library only names the tool, whose functions must not take the place of those of a user's own.
jobmeter_option_library(nvtx-tool nvtx/tool.map annotations/open_ranges.cpp nvtx/texts.cpp nvtx/tool.cpp)
jobmeter_option_library(kokkos-tool kokkos/tool.map annotations/open_ranges.cpp kokkos/tool.cpp)
foreach(name nvtx kokkos)
    jobmeter_option_library(${name} ${name}/exports.map annotations/variables.cpp ${name}/answer.cpp)
    add_dependencies(jobmeter-${name} jobmeter-${name}-tool)
    install(TARGETS jobmeter-${name} jobmeter-${name}-tool LIBRARY DESTINATION lib/jobmeter)
endforeach()
target_sources(jobmeter-kokkos PRIVATE kokkos/init_arguments.cpp)

# Its headers have a folder of their own, so that they never shadow a real LIKWID's.
jobmeter_option_library(likwid likwid/exports.map annotations/variables.cpp likwid/answer.cpp likwid/fortran.cpp
                        likwid/markers.cpp likwid/real_likwid.cpp)
add_library(jobmeter::likwid ALIAS jobmeter-likwid)
target_compile_definitions(jobmeter-likwid INTERFACE LIKWID_PERFMON)
target_include_directories(jobmeter-likwid INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/likwid>
                           $<INSTALL_INTERFACE:include/jobmeter/likwid>)
install(TARGETS jobmeter-likwid EXPORT jobmeter LIBRARY DESTINATION lib/jobmeter)
install(FILES likwid/likwid.h likwid/likwid-marker.h likwid/likwid.f90 DESTINATION include/jobmeter/likwid)

# As source, since a compiled Fortran module serves only the compiler that made it.
install(FILES fortran/jobmeter.f90 DESTINATION include)
install(FILES python/jobmeter/__init__.py python/jobmeter/py.typed DESTINATION lib/jobmeter/python/jobmeter)

include(CMakePackageConfigHelpers)
install(EXPORT jobmeter NAMESPACE jobmeter:: FILE jobmeterTargets.cmake DESTINATION lib/cmake/jobmeter)
write_basic_package_version_file(jobmeterConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES jobmeterConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/jobmeterConfigVersion.cmake
        DESTINATION lib/cmake/jobmeter)
configure_file(jobmeter.pc.in jobmeter.pc @ONLY)
configure_file(likwid/jobmeter-likwid.pc.in jobmeter-likwid.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/jobmeter.pc ${CMAKE_CURRENT_BINARY_DIR}/jobmeter-likwid.pc
        DESTINATION lib/pkgconfig)
