# The programs that the whole-job tests measure.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/programs)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/programs)
set(CMAKE_UNITY_BUILD OFF)

add_executable(marking marking.c)
target_link_libraries(marking PRIVATE jobmeter::jobmeter vnode_header Threads::Threads)

add_executable(hard_counts hard_counts.c)
target_link_libraries(hard_counts PRIVATE jobmeter::jobmeter vnode_header Threads::Threads)

add_executable(paced paced.c)
target_link_libraries(paced PRIVATE jobmeter::jobmeter vnode_header)

add_executable(unmarked unmarked.c)
target_link_libraries(unmarked PRIVATE vnode_header Threads::Threads ${CMAKE_DL_LIBS})
add_library(unmarked_plugin MODULE unmarked.c)
target_link_libraries(unmarked_plugin PRIVATE vnode_header)
target_compile_definitions(unmarked_plugin PRIVATE PLUGIN)

add_executable(scope_guard scope_guard.cpp)
target_link_libraries(scope_guard PRIVATE jobmeter::jobmeter)

add_executable(signal_log signal_log.c)
add_executable(usage usage.c)

add_library(solver_activities MODULE solver_activities.c)
target_link_libraries(solver_activities PRIVATE vnode_header ${CMAKE_DL_LIBS})

add_library(old_kernel MODULE old_kernel.c)
target_link_libraries(old_kernel PRIVATE ${CMAKE_DL_LIBS})

if(MPI_C_FOUND)
    add_executable(schedule schedule.c)
    target_link_libraries(schedule PRIVATE jobmeter::jobmeter vnode_header MPI::MPI_C)
    add_executable(spawning spawning.c)
    target_link_libraries(spawning PRIVATE MPI::MPI_C)
    add_executable(timetable timetable.c)
    target_link_libraries(timetable PRIVATE jobmeter::jobmeter vnode_header MPI::MPI_C)
endif()

find_program(MPICH_C_COMPILER mpicc.mpich)
if(MPICH_C_COMPILER)
    set(output ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/schedule.mpich)
    add_custom_command(OUTPUT ${output} DEPENDS schedule.c jobmeter VERBATIM
        COMMAND ${MPICH_C_COMPILER} -O2 ${CMAKE_CURRENT_SOURCE_DIR}/schedule.c -o ${output}
                -I${PROJECT_BINARY_DIR}/include -I${PROJECT_SOURCE_DIR}/tests/vnode/include
                -L${PROJECT_BINARY_DIR}/lib -ljobmeter -Wl,-rpath,$ORIGIN/../../lib)
    add_custom_target(schedule_mpich ALL DEPENDS ${output})
endif()

add_subdirectory(existing)
if(MPI_C_FOUND)
    add_executable(mpi_call ../benchmarks/mpi_call.c)
    target_link_libraries(mpi_call PRIVATE MPI::MPI_C ${CMAKE_DL_LIBS})
endif()
