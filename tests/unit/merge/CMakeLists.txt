set(locales ${CMAKE_CURRENT_BINARY_DIR}/locales)
add_custom_command(OUTPUT ${locales}/de_DE/LC_NUMERIC
                   COMMAND ${CMAKE_COMMAND} -E make_directory ${locales}
                   COMMAND localedef -i de_DE -f ISO-8859-1 ${locales}/de_DE
                   COMMENT "Compiling a locale with a decimal comma")

jobmeter_unit_tests(merge_tests
    SOURCES fixture.cpp arm_core_test.cpp
            core_test.cpp damage_test.cpp shares_test.cpp steps_test.cpp stock_test.cpp totals_test.cpp numbers_test.cpp output_test.cpp
            uncore_test.cpp findings_test.cpp diff_test.cpp devices_test.cpp functions_test.cpp placement_test.cpp
            failures_test.cpp memory_test.cpp monitoring_test.cpp advice_test.cpp compare_test.cpp
            nested_test.cpp page_test.cpp record_test.cpp views_test.cpp ${locales}/de_DE/LC_NUMERIC
    LIBRARIES merge nlohmann_json::nlohmann_json)
set_target_properties(merge_tests PROPERTIES UNITY_BUILD_BATCH_SIZE 16)
target_compile_definitions(merge_tests PRIVATE JOBMETER_TEST_LOCALES="${locales}"
                                               JOBMETER_DOCS="${PROJECT_SOURCE_DIR}/docs")

jobmeter_unit_tests(split_tests SOURCES fit_test.cpp function_fit_test.cpp slow_sensor_test.cpp shapes.cpp timeline.cpp
                            power_meter_test.cpp
                    LIBRARIES merge test_support agent_profiler)

add_executable(make_records ${PROJECT_SOURCE_DIR}/tests/benchmarks/make_records.cpp)
target_link_libraries(make_records PRIVATE common_os)
