# The program that `run` measures under Linux in QEMU. On other processors only clang-tidy reads it.
add_executable(arm_load load.c)
target_link_libraries(arm_load PRIVATE jobmeter::jobmeter Threads::Threads)
set_target_properties(arm_load PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/programs
                      EXCLUDE_FROM_ALL $<NOT:$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},aarch64>>)
