find_at_least(Eigen3 3.4)

include(page/embed.cmake)
jobmeter_embed_page(${CMAKE_CURRENT_BINARY_DIR}/page/page_source.hpp)

add_library(jobmeter_merge STATIC
    merge.cpp
    diff/diff.cpp diff/saved_report.cpp
    input/field.cpp input/folders.cpp input/launches.cpp input/lifted_rows.cpp input/parse.cpp input/run.cpp
    model/core_counts.cpp model/findings.cpp model/mesh.cpp model/metrics.cpp model/model.cpp
    model/rank_figures.cpp model/rate_fit.cpp
    model/region_tree.cpp model/socket_figures.cpp model/split.cpp model/spread.cpp model/time_steps.cpp
    model/topdown.cpp model/warnings.cpp
    output/csv.cpp output/json.cpp output/page.cpp output/page_charts.cpp output/region_table.cpp
    output/staged_file.cpp output/summary.cpp output/terminal.cpp)
target_include_directories(jobmeter_merge PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page)
target_link_libraries(jobmeter_merge PUBLIC jobmeter_base PRIVATE nlohmann_json::nlohmann_json Eigen3::Eigen)
# Without vector instructions Eigen adds in one order, so the same records give the same bytes on every processor.
target_compile_definitions(jobmeter_merge PRIVATE EIGEN_DONT_VECTORIZE EIGEN_MPL2_ONLY)
# Several files to a unit, since fmt's templates are most of the compiler's work.
set_target_properties(jobmeter_merge PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 10)
set_source_files_properties(model/rate_fit.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
