add_library(test_support STATIC captured_kernel.cpp fake_kernel.cpp simulated_agent.cpp)
target_link_libraries(test_support PUBLIC agent_sampling common_capture)
target_compile_options(test_support PRIVATE -O0)
