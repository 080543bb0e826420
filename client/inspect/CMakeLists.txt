# Only a few of its readers are used. The shared library would load libxml2 and ICU at every start.
occd_find_library(archive libarchive STATIC WITHOUT acl expat xml2)
occd_find_library(deflate libdeflate)
occd_find_library(elf libelf)
occd_find_library(jansson jansson)
occd_find_library(lz4 liblz4)
occd_find_library(sqlite sqlite3)
occd_find_library(yajl yajl)
occd_find_library(yaml yaml-0.1)
occd_find_library(zlib zlib)
occd_find_library(zstd libzstd)
find_package(Threads REQUIRED)

# libiberty demangles without libstdc++. It comes as an archive only, with no pkg-config file.
find_path(OCCD_IBERTY_INCLUDE_DIR demangle.h PATH_SUFFIXES libiberty REQUIRED)
find_library(OCCD_IBERTY_LIBRARY iberty REQUIRED)

occd_sources(sources . *)
add_library(occd_inspect STATIC ${sources})
target_include_directories(occd_inspect SYSTEM PRIVATE ${OCCD_IBERTY_INCLUDE_DIR})
target_link_libraries(occd_inspect PUBLIC occd_proto PRIVATE deps::archive deps::deflate deps::elf deps::jansson
  deps::lz4 deps::sqlite deps::yajl deps::yaml deps::zlib deps::zstd ${OCCD_IBERTY_LIBRARY} Threads::Threads)
target_link_libraries(occd_inspect PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(occd_inspect PUBLIC ${PROJECT_SOURCE_DIR}/client/lib)

include(Library.cmake)
