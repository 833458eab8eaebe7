# What an installation has beside the programs, and the Debian package that `cpack` makes of it.
install(FILES ${PROJECT_SOURCE_DIR}/docs/jobmeter.1 DESTINATION share/man/man1)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/completion.bash DESTINATION share/bash-completion/completions RENAME jobmeter)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION share/doc/jobmeter RENAME copyright)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION share/doc/jobmeter PATTERN jobmeter.1 EXCLUDE)

set(JOBMETER_PACKAGE_MAINTAINER jobmeter CACHE STRING "The Debian package's maintainer, as: Name <address>")

set(CPACK_GENERATOR DEB)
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
include(CPack)
