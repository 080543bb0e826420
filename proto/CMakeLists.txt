occd_sources(sources . base codec)
add_library(occd_proto STATIC ${sources})
target_link_libraries(occd_proto PUBLIC deps::msgpack)
