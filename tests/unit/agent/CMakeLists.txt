jobmeter_unit_tests(agent_tests
    SOURCES arm_markers_test.cpp
            causes_test.cpp energy_test.cpp faults_test.cpp hostile_test.cpp keeper_test.cpp markers_test.cpp
            models_test.cpp pmu_test.cpp privilege_test.cpp sampler_test.cpp saved_folder_test.cpp short_name_test.cpp
            sums_test.cpp core_reads_test.cpp ending_test.cpp thread_cover_test.cpp uncore_test.cpp window_test.cpp
            arm_socket_test.cpp control_registers_test.cpp core_frequency_test.cpp power_cap_test.cpp
            path_index_test.cpp
    LIBRARIES test_support jobmeter_marking)
