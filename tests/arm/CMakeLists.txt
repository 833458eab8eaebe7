# The program that `run` measures under Linux in QEMU.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
    add_executable(arm_load load.c)
    target_link_libraries(arm_load PRIVATE jobmeter::jobmeter Threads::Threads)
    set_target_properties(arm_load PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/programs)
endif()
