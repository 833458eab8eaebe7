add_library(test_support STATIC fake_kernel.cpp simulated_agent.cpp)
target_link_libraries(test_support PUBLIC agent_sampling)
target_compile_options(test_support PRIVATE -O0)
