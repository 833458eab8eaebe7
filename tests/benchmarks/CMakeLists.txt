set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/programs)
set(CMAKE_UNITY_BUILD OFF)

find_package(benchmark QUIET)
if(benchmark_FOUND)
    add_executable(marker_benchmark markers.cpp)
    target_link_libraries(marker_benchmark PRIVATE jobmeter::jobmeter benchmark::benchmark)
endif()

if(MPI_C_FOUND)
    add_executable(busy busy.c)
    target_link_libraries(busy PRIVATE jobmeter::jobmeter MPI::MPI_C)
endif()
