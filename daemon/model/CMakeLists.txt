occd_sources(sources .)
add_library(occd_model STATIC ${sources})
target_link_libraries(occd_model PUBLIC occd_proto)
