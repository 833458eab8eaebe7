# jobmeter_loads_anywhere(TARGET) is for a shared library that enters other people's programs, perhaps in a container.
# Whatever the build's flags, it then needs no C++ runtime and no particular version of the C library.
#
# It is linked with empty stand-ins for the C library, so its references name no versions. It must link nothing else,
# not even Threads::Threads, and call only functions that glibc 2.28 and musl export: not stat, atexit or
# pthread_atfork. Where glibc has several versions of a function, such as realpath, it may get the oldest.
# tests/jobs/test_portable_libraries.py checks each installed library.
include(CheckLinkerFlag)
check_linker_flag(C LINKER:--fatal-warnings,-z,nopack-relative-relocs JOBMETER_LINKER_PACKS_RELOCATIONS)
# On aarch64, atomics otherwise call into libgcc, whose constructor needs glibc's __getauxval.
include(CheckCCompilerFlag)
check_c_compiler_flag(-mno-outline-atomics JOBMETER_OUTLINES_ATOMICS)

file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/empty.c CONTENT "typedef int nothing;\n")
foreach(soname libc.so.6 libdl.so.2 libpthread.so.0)
    add_library(stand-in-${soname} SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
    target_compile_options(stand-in-${soname} PRIVATE -fno-sanitize=all)
    target_link_options(stand-in-${soname} PRIVATE -nostdlib -fno-sanitize=all LINKER:-soname,${soname})
    set_target_properties(stand-in-${soname} PROPERTIES NO_SONAME ON
                          LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/stand-ins)
endforeach()

function(jobmeter_loads_anywhere target)
    # Link-time optimisation loses the symbol versions that are given in assembly.
    target_compile_options(${target} PRIVATE -include${CMAKE_CURRENT_FUNCTION_LIST_DIR}/prelude.h
                           -fvisibility=hidden -fno-plt -fno-lto -fno-sanitize=all -fno-exceptions
                           $<$<BOOL:${JOBMETER_OUTLINES_ATOMICS}>:-mno-outline-atomics>
                           "$<$<COMPILE_LANGUAGE:CXX>:-fno-rtti;-fno-threadsafe-statics>")
    target_link_options(${target} PRIVATE -nodefaultlibs -fno-sanitize=all LINKER:--no-as-needed)
    foreach(soname libdl.so.2 libpthread.so.0 libc.so.6)
        # As an option, since CMake would put a library's folder on the run-time search path.
        target_link_options(${target} PRIVATE $<TARGET_FILE:stand-in-${soname}>)
        add_dependencies(${target} stand-in-${soname})
    endforeach()
    # As libraries, which come after the build's own flags with every generator.
    target_link_libraries(${target} PRIVATE gcc -Wl,--unresolved-symbols=ignore-all
                          $<$<BOOL:${JOBMETER_LINKER_PACKS_RELOCATIONS}>:-Wl,-z,nopack-relative-relocs>)
endfunction()
