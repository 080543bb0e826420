/* The words that the audit and occ use for devices and kernels. liboccd itself uses none. */
#ifndef LIB_PHRASES_H
#define LIB_PHRASES_H

#include "client/lib/occd.h"
#include "proto/answer.h"

/* Text that is returned by value, so that several can stand in one printf(). */
struct phrase {
    char text[512];
};

struct phrase phrase_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* 1 block, 2 blocks */
struct phrase phrase_count(int64_t count, const char *noun);

/* 48K where that is exact, or else 45568 */
struct phrase phrase_bytes(int64_t bytes);

/* SM, CU or WGP: what holds a block of that kernel, or for NULL what the device's `sms` counts. */
const char *phrase_unit(const struct occd_device *device, const struct occd_query *kernel);

/* NVIDIA H100 80GB HBM3 (sm_90, 132 SMs, from the catalog) */
struct phrase phrase_gpu(const struct occd_device *device);

const char *phrase_resource(enum proto_vendor vendor, enum proto_resource resource);

/* registers, threads */
struct phrase phrase_limiters(enum proto_vendor vendor, unsigned limiters);

/* 256 threads, 96 registers, 48K of shared memory */
struct phrase phrase_figures(const struct occd_device *device, const struct occd_query *kernel);

/* How the source or the compiler is told the registers that the answer advises. */
struct phrase phrase_register_limit(const struct occd_device *device,
                                    const struct occd_query *kernel,
                                    const struct occd_answer *answer);

#endif
