jobmeter_unit_tests(launcher_tests
    SOURCES arm_cores_test.cpp capture_test.cpp screen_test.cpp spawns_test.cpp sweep_test.cpp
            collector_test.cpp core_counters_test.cpp identity_test.cpp launch_line_test.cpp leader_test.cpp settings_test.cpp
            uncore_test.cpp suspension_test.cpp usage_test.cpp validation_test.cpp conversation_test.cpp
    LIBRARIES agent_capture test_support launcher_commands_doctor launcher_commands_mesh launcher_commands_sweep)
if(TARGET launcher_tests)
    target_compile_definitions(launcher_tests PRIVATE JOBMETER_CAPTURES="${PROJECT_SOURCE_DIR}/tests/captures")
endif()
