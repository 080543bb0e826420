# liboccd-inspect, shared and static, from the objects of occd_inspect. occ links that target itself.

file(RELATIVE_PATH bin_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_BINDIR})
set_source_files_properties(api/private_daemon.c PROPERTIES
  COMPILE_DEFINITIONS OCCD_BIN_FROM_LIB="${bin_from_lib}")

# liboccd exports neither its conversion of queries nor its phrases, so this library has its own copies.
add_library(occd_inspect_request OBJECT ${PROJECT_SOURCE_DIR}/client/lib/request.c
  ${PROJECT_SOURCE_DIR}/client/lib/phrases.c)
target_link_libraries(occd_inspect_request PRIVATE occd_proto)
set(objects $<TARGET_OBJECTS:occd_inspect> $<TARGET_OBJECTS:occd_inspect_request>)

get_target_property(dependencies occd_inspect LINK_LIBRARIES)
list(FILTER dependencies INCLUDE REGEX "^deps::")
set(linked "")
foreach(dependency ${dependencies} deps::msgpack)
  get_target_property(libraries ${dependency} INTERFACE_LINK_LIBRARIES)
  list(APPEND linked ${libraries})
endforeach()
list(APPEND linked ${OCCD_IBERTY_LIBRARY} pthread ${CMAKE_DL_LIBS})

# Distributions compile these four archives for programs alone. So this library needs their shared
# forms, even under OCCD_STATIC_DEPENDENCIES.
set(shareable ${linked})
if(NOT OCCD_PIC_ARCHIVES)
  list(TRANSFORM shareable REPLACE "/lib(bz2|elf|jansson|sqlite3)\\.a$" "/lib\\1.so")
endif()
add_library(occd_inspect_shared SHARED ${objects})
target_link_libraries(occd_inspect_shared PUBLIC occd_shared
  PRIVATE occd_proto ${shareable})
set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/liboccd-inspect.map)
target_link_options(occd_inspect_shared PRIVATE LINKER:--version-script=${version_script}
  LINKER:--exclude-libs,ALL)
set_target_properties(occd_inspect_shared PROPERTIES EXPORT_NAME inspect VERSION ${PROJECT_VERSION}
  SOVERSION 0 LINK_DEPENDS ${version_script} BUILD_WITH_INSTALL_RPATH ON)
if(NOT CMAKE_INSTALL_PREFIX STREQUAL "/usr")
  set_property(TARGET occd_inspect_shared APPEND PROPERTY INSTALL_RPATH "$ORIGIN")
endif()

# As in liboccd.a, there is one object, which holds the archives that it needs, and in which only
# occd_* is global.
list(REMOVE_DUPLICATES linked)
set(archives ${linked})
list(FILTER archives INCLUDE REGEX "\\.a$")
# A shared msgpack-c comes with liboccd.a, by its path.
list(FILTER linked EXCLUDE REGEX "\\.a$|/libmsgpack[^/]*$")
list(TRANSFORM linked REPLACE "^.*/lib([^/]+)\\.so$" "\\1")
add_custom_command(OUTPUT occd_inspect.o
  COMMAND ${CMAKE_LINKER} -r -o occd_inspect.o ${objects}
    --start-group $<TARGET_FILE:occd_proto> ${archives} --end-group
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=occd_* occd_inspect.o
  DEPENDS occd_inspect occd_inspect_request ${objects} occd_proto COMMAND_EXPAND_LISTS VERBATIM)
add_library(occd_inspect_static STATIC occd_inspect.o)
target_link_libraries(occd_inspect_static INTERFACE occd_static ${linked})
set_target_properties(occd_inspect_static PROPERTIES EXPORT_NAME inspect_static)

foreach(library occd_inspect_shared occd_inspect_static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME occd-inspect LINKER_LANGUAGE C
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
endforeach()
add_library(occd::inspect ALIAS occd_inspect_shared)

list(TRANSFORM linked PREPEND -l)
list(JOIN linked " " PRIVATE_LIBRARIES)
get_directory_property(PREFIX_FROM_PKGCONFIG DIRECTORY ${PROJECT_SOURCE_DIR}/client/lib
  DEFINITION PREFIX_FROM_PKGCONFIG)
configure_file(occd-inspect.pc.in occd-inspect.pc @ONLY)

install(TARGETS occd_inspect_shared occd_inspect_static EXPORT occd
  LIBRARY COMPONENT library NAMELINK_COMPONENT development ARCHIVE COMPONENT development)
install(FILES occd_inspect.h TYPE INCLUDE COMPONENT development)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/occd-inspect.pc
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT development)
