# Run by cpack before it packs. A package owns /usr, so it can link its parts to where the system looks for them.
function(link_from folder target)
    set(root ${CPACK_TEMPORARY_DIRECTORY})
    cmake_path(GET target FILENAME name)
    file(RELATIVE_PATH relative ${root}${folder} ${root}${CPACK_PACKAGING_INSTALL_PREFIX}/${target})
    execute_process(COMMAND install -d -m 755 ${root}${folder} COMMAND_ERROR_IS_FATAL ANY)  # whatever the umask
    file(CREATE_LINK ${relative} ${root}${folder}/${name} SYMBOLIC)
endfunction()

if(NOT CPACK_PACKAGING_INSTALL_PREFIX STREQUAL /usr)
    return()
endif()
foreach(folder ${CPACK_${CPACK_GENERATOR}_PYTHON_FOLDERS})
    link_from(${folder} lib/jobmeter/python/jobmeter)
endforeach()
# There, pkg-config looks in lib64 and not in lib.
if(CPACK_GENERATOR STREQUAL RPM)
    link_from(/usr/share/pkgconfig lib/pkgconfig/jobmeter.pc)
    link_from(/usr/share/pkgconfig lib/pkgconfig/jobmeter-likwid.pc)
endif()
