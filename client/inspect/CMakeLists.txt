# Only its reader of zip files is used. The shared library would load libxml2 and ICU at every start.
occd_find_library(archive libarchive STATIC WITHOUT acl expat xml2)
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

add_library(occd_inspect STATIC
  collection.c decode_pool.c files.c kernel.c log.c names.c reader.c recognise.c search.c target.c
  amd/assembly.c amd/code_object.c amd/code_waits.c amd/expression.c amd/gcn.c amd/gcn_signs.c
  amd/metadata.c amd/remarks.c
  api/build.c api/fill.c api/list.c api/listed.c api/private_daemon.c api/recorded.c api/results.c
  api/saved_kernel.c
  containers/archive.c containers/bundle.c containers/fatbin.c containers/host.c
  containers/notebook.c containers/zip.c
  dispatcher/dispatcher.c dispatcher/functions.c
  input/csv.c input/database.c input/decimal.c input/elf_file.c input/file.c input/json_file.c
  input/json_stream.c input/text.c input/unpack.c
  nvidia/cubin.c nvidia/cubin_waits.c nvidia/ptx.c nvidia/ptxas_log.c nvidia/sass.c
  nvidia/setmaxnreg.c
  waits/calls.c waits/loop.c
  query/choose_kernel.c query/choose_launch.c query/fill_query.c query/join.c query/merge_copies.c
  query/rating.c
  recordings/key_set.c recordings/kineto.c recordings/name_keys.c recordings/ncu.c
  recordings/nsys.c recordings/recording.c recordings/rocpd.c recordings/rocprof_csv.c
  recordings/rocprof_json.c recordings/rocprof_records.c recordings/timeline.c recordings/triton.c)
target_include_directories(occd_inspect SYSTEM PRIVATE ${OCCD_IBERTY_INCLUDE_DIR})
target_link_libraries(occd_inspect PUBLIC occd_proto PRIVATE deps::archive deps::elf deps::jansson deps::lz4
  deps::sqlite deps::yajl deps::yaml deps::zlib deps::zstd ${OCCD_IBERTY_LIBRARY} Threads::Threads)
target_link_libraries(occd_inspect PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(occd_inspect PUBLIC ${PROJECT_SOURCE_DIR}/client/lib)

include(Library.cmake)
