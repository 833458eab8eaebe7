jobmeter_unit_tests(base_tests SOURCES text_test.cpp LIBRARIES jobmeter_base nlohmann_json::nlohmann_json)
