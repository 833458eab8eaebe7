# What an installation has beside the programs, and the packages that `cpack` makes of it.
install(FILES ${PROJECT_SOURCE_DIR}/docs/jobmeter.1 DESTINATION share/man/man1)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/completion.bash DESTINATION share/bash-completion/completions RENAME jobmeter)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION share/doc/jobmeter RENAME copyright)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION share/doc/jobmeter PATTERN jobmeter.1 EXCLUDE)

set(JOBMETER_PACKAGE_MAINTAINER jobmeter CACHE STRING "The packages' maintainer, as: Name <address>")

# Debian's Pythons share one folder for modules. Elsewhere each version has its own.
set(CPACK_DEB_PYTHON_FOLDERS /usr/lib/python3/dist-packages)
file(GLOB found_folders /usr/lib/python3*/site-packages ${CPACK_DEB_PYTHON_FOLDERS})
set(JOBMETER_RPM_PYTHON_FOLDERS "" CACHE STRING "Where the RPM links the Python module [default: this system's]")
set(CPACK_RPM_PYTHON_FOLDERS ${JOBMETER_RPM_PYTHON_FOLDERS})
if(NOT CPACK_RPM_PYTHON_FOLDERS)
    set(CPACK_RPM_PYTHON_FOLDERS ${found_folders})
endif()
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/links.cmake)
configure_file(${CMAKE_CURRENT_LIST_DIR}/postrm.in packaging/postrm @ONLY)

if(EXISTS /etc/debian_version)
    set(CPACK_GENERATOR DEB)
else()
    set(CPACK_GENERATOR RPM)
endif()
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_CONTACT "${JOBMETER_PACKAGE_MAINTAINER}")
set(CPACK_PACKAGE_DESCRIPTION "Measures a job from its usual launch line, on any MPI, and reports on the whole job
and on each region that the program marks.")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libcap2-bin")  # setcap, for the site that grants the agent its capabilities
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_LIST_DIR}/prerm ${PROJECT_BINARY_DIR}/packaging/postrm)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_LICENSE BSD-3-Clause)
set(CPACK_RPM_PACKAGE_GROUP Development/Tools)
set(CPACK_RPM_PACKAGE_VENDOR "${JOBMETER_PACKAGE_MAINTAINER}")
set(CPACK_RPM_PACKAGE_DESCRIPTION "${CPACK_PACKAGE_DESCRIPTION}")
set(CPACK_PACKAGE_RELOCATABLE OFF)
set(CPACK_RPM_PRE_UNINSTALL_SCRIPT_FILE ${CMAKE_CURRENT_LIST_DIR}/prerm)
set(CPACK_RPM_POST_UNINSTALL_SCRIPT_FILE ${PROJECT_BINARY_DIR}/packaging/postrm)
set(CPACK_RPM_SPEC_MORE_DEFINE "%define _build_id_links none")
set(CPACK_RPM_SPEC_INSTALL_POST /bin/true)  # cpack has stripped the programs, and no one Python is to compile the module
# Folders that other packages own.
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION /usr/libexec /usr/lib/cmake /usr/lib/pkgconfig /usr/share/pkgconfig
    /usr/share/man /usr/share/man/man1 /usr/share/bash-completion /usr/share/bash-completion/completions)
foreach(folder ${CPACK_RPM_PYTHON_FOLDERS})
    cmake_path(GET folder PARENT_PATH parent)
    list(APPEND CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION ${folder} ${parent})
endforeach()
include(CPack)
