jobmeter_unit_tests(base_tests SOURCES text_test.cpp LIBRARIES common_os nlohmann_json::nlohmann_json)
