# Gives the targets jobmeter::jobmeter and jobmeter::likwid, and the Fortran modules that go with them.

# By its real path, since /lib may be a link to /usr/lib.
get_filename_component(jobmeter_targets "${CMAKE_CURRENT_LIST_DIR}/jobmeterTargets.cmake" REALPATH)
include("${jobmeter_targets}")
unset(jobmeter_targets)

get_target_property(jobmeter_INCLUDE_DIR jobmeter::jobmeter INTERFACE_INCLUDE_DIRECTORIES)
set(jobmeter_FORTRAN_SOURCE "${jobmeter_INCLUDE_DIR}/jobmeter.f90")
set(jobmeter_LIKWID_FORTRAN_SOURCE "${jobmeter_INCLUDE_DIR}/jobmeter/likwid/likwid.f90")
