find_at_least(Eigen3 3.4)

# Or position-independent code would keep functions from being inlined into their neighbours.
add_compile_options(-fno-semantic-interposition)

include(page/embed.cmake)
jobmeter_embed_page(${CMAKE_CURRENT_BINARY_DIR}/page/page_source.hpp)

jobmeter_folder(merge/base)
jobmeter_folder(merge/input USES merge/base)
jobmeter_folder(merge/model USES merge/base merge/input)
jobmeter_folder(merge/output USES merge/base merge/input merge/model)
jobmeter_folder(merge/study USES merge/base merge/input merge/model merge/output)
jobmeter_folder(merge/export USES merge/base merge/input merge/model merge/output)
# Only this folder is for the launcher.
jobmeter_folder(merge USES merge/base merge/input merge/model merge/output merge/export merge/study)

target_include_directories(merge_output PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page)
target_link_libraries(merge_model PRIVATE Eigen3::Eigen)
# Without vector instructions Eigen adds in one order, so the same records give the same bytes on every processor.
target_compile_definitions(merge_model PRIVATE EIGEN_DONT_VECTORIZE EIGEN_MPL2_ONLY)
set_source_files_properties(model/rate_fit.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
