# Written in C++ but without its runtime, so that a C or Fortran program needs none.
set(without_runtime -fno-exceptions -fno-rtti -fno-threadsafe-statics -fvisibility=hidden -fno-plt)

add_library(jobmeter_marking STATIC core_reader.cpp path_index.cpp region_stack.cpp)
target_include_directories(jobmeter_marking PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_options(jobmeter_marking PRIVATE ${without_runtime})

add_library(jobmeter SHARED handshake.cpp library.cpp)
add_library(jobmeter::jobmeter ALIAS jobmeter)
target_compile_options(jobmeter PRIVATE ${without_runtime})
target_link_libraries(jobmeter PRIVATE jobmeter_marking Threads::Threads)
# nodelete: threads call back into the library when they end, also after a dlclose.
target_link_options(jobmeter PRIVATE LINKER:--as-needed,-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_include_directories(jobmeter INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>
                           $<INSTALL_INTERFACE:include>)
set_target_properties(jobmeter PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
configure_file(jobmeter.h ${PROJECT_BINARY_DIR}/include/jobmeter.h COPYONLY)

install(TARGETS jobmeter EXPORT jobmeter LIBRARY DESTINATION lib)
install(FILES jobmeter.h DESTINATION include)
install(EXPORT jobmeter NAMESPACE jobmeter:: FILE jobmeterConfig.cmake DESTINATION lib/cmake/jobmeter)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(jobmeterConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/jobmeterConfigVersion.cmake DESTINATION lib/cmake/jobmeter)
configure_file(jobmeter.pc.in jobmeter.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/jobmeter.pc DESTINATION lib/pkgconfig)
