/* The version of the wire protocol, and its ceilings. */
#ifndef PROTO_BASE_LIMITS_H
#define PROTO_BASE_LIMITS_H

/* New methods and keys keep this number. Only a changed meaning would raise it. */
#define PROTO_VERSION 1

#define PROTO_DEFAULT_SOCKET "/run/occd/occd.sock"

#define PROTO_MAX_REQUEST (1u << 20)
/* Keys and values in one. With a key and its value at five bytes or more, no valid one has more. */
#define PROTO_MAX_VALUES 450000
#define PROTO_MAX_REPLY (64u << 20)
#define PROTO_MAX_DEPTH 16
#define PROTO_MAX_BATCH 10000
#define PROTO_MAX_LIST 65536 /* entries in any list that is decoded whole */
#define PROTO_MAX_CONNECTIONS 4096
#define PROTO_MAX_INDEX_DIGITS 3    /* more are a model's number, as 4090, or a UUID's start */
#define PROTO_MAX_WITH 8            /* other kernels in one query */
#define PROTO_MAX_PROBE_SHAPES 512  /* shapes in one capacity probe */
#define PROTO_MAX_ITERATIONS 100000 /* of a probe that is timed */

#endif
