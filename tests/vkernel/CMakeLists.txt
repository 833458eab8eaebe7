# The script `build` compiles these. This target is for clang-tidy and the project's warnings, as in ../vnode.
vnode_objects(vkernel_guest guest/load.c guest/probe.c)
target_link_libraries(vkernel_guest PRIVATE jobmeter::jobmeter)
target_compile_options(vkernel_guest PRIVATE -fopenmp)
set_target_properties(vkernel_guest PROPERTIES UNITY_BUILD OFF)  # each has a main
