add_library(occd_proto STATIC
  answer.c device.c job.c place.c probe.c query.c refusals.c status.c
  base/buffer.c base/error.c base/hash.c base/spelling.c base/target.c base/text.c base/utf8.c
  codec/decode.c codec/encode.c codec/frame.c codec/rpc.c codec/unpack.c)
target_link_libraries(occd_proto PUBLIC deps::msgpack)
