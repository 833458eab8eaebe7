set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
set(CMAKE_UNITY_BUILD OFF)

add_executable(minimal minimal.c)
target_link_libraries(minimal PRIVATE jobmeter::jobmeter)

if(MPI_C_FOUND)
    add_executable(solver solver.c)
    target_link_libraries(solver PRIVATE jobmeter::jobmeter MPI::MPI_C m)
endif()
