include(CMakePackageConfigHelpers)

# occ links these objects, and uses the functions of the private headers too.
occd_sources(sources .)
add_library(occd_client OBJECT ${sources})
target_link_libraries(occd_client PUBLIC occd_proto)

add_library(occd_shared SHARED)
target_link_libraries(occd_shared PRIVATE occd_client)
target_link_options(occd_shared PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/liboccd.map)
set_target_properties(occd_shared PROPERTIES EXPORT_NAME client VERSION ${PROJECT_VERSION} SOVERSION 0
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/liboccd.map)

# The archive holds one object, in which only occd_* is global. So it cannot clash with a job's own
# msgpack-c.
get_target_property(msgpack_archive deps::msgpack INTERFACE_LINK_LIBRARIES)
if(NOT msgpack_archive MATCHES "\\.a$")
  # Some distributions have only the shared library. Whoever links our archive then needs it too.
  set(SHARED_MSGPACK ${msgpack_archive})
  set(msgpack_archive "")
endif()
add_custom_command(OUTPUT occd.o
  COMMAND ${CMAKE_LINKER} -r -o occd.o $<TARGET_OBJECTS:occd_client> $<TARGET_FILE:occd_proto> ${msgpack_archive}
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=occd_* occd.o
  DEPENDS occd_client $<TARGET_OBJECTS:occd_client> occd_proto COMMAND_EXPAND_LISTS VERBATIM)
add_library(occd_static STATIC occd.o)
target_link_libraries(occd_static INTERFACE ${SHARED_MSGPACK})
set_target_properties(occd_static PROPERTIES EXPORT_NAME client_static)

foreach(library occd_shared occd_static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME occd LINKER_LANGUAGE C
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()
add_library(occd::client ALIAS occd_shared)

file(RELATIVE_PATH PREFIX_FROM_PKGCONFIG ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
string(REGEX REPLACE "/$" "" PREFIX_FROM_PKGCONFIG ${PREFIX_FROM_PKGCONFIG})
configure_file(occd.pc.in occd.pc @ONLY)
write_basic_package_version_file(occdConfigVersion.cmake COMPATIBILITY AnyNewerVersion)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/occd)
install(TARGETS occd_shared occd_static EXPORT occd
  LIBRARY COMPONENT library NAMELINK_COMPONENT development ARCHIVE COMPONENT development)
install(FILES occd.h TYPE INCLUDE COMPONENT development)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/occd.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT development)
install(EXPORT occd FILE occdConfig.cmake NAMESPACE occd:: DESTINATION ${package_dir} COMPONENT development)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/occdConfigVersion.cmake DESTINATION ${package_dir} COMPONENT development)
