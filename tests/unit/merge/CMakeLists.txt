add_executable(make_records ${PROJECT_SOURCE_DIR}/tests/benchmarks/make_records.cpp)
target_link_libraries(make_records PRIVATE jobmeter_base)
