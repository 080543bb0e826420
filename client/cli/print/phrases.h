/* The words that occ uses for devices, resources and verdicts. */
#ifndef CLI_PRINT_PHRASES_H
#define CLI_PRINT_PHRASES_H

#include "client/cli/print/terminal.h"
#include "client/lib/occd.h"

/* Text that is returned by value, so that several can stand in one printf(). */
struct phrase {
    char text[320];
};

struct phrase phrase_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* SM, CU or WGP: the unit that the device's `sms` counts. */
const char *phrase_sm(const struct proto_device *device);

/* The unit that this kernel's blocks are confined to. */
const char *phrase_block_home(const struct proto_device *device, const struct proto_kernel *kernel);

/* phrase_gpu() for a device of the wire. */
struct phrase phrase_device(const struct proto_device *device);

/* 256 threads, 96 registers, 48K of shared memory */
struct phrase phrase_kernel(const struct proto_device *device, const struct proto_kernel *kernel);

/* How the source or the compiler is told the registers that the answer advises. */
struct phrase phrase_register_setting(const struct proto_device *device,
                                      const struct proto_kernel *kernel,
                                      const struct proto_answer *answer);

/* SM, CU or WGP: what holds a block of that kernel, or for NULL what the device's `sms` counts. */
const char *phrase_unit(const struct occd_device *device, const struct occd_query *kernel);

/* NVIDIA H100 80GB HBM3 (sm_90, 132 SMs, from the catalog) */
struct phrase phrase_gpu(const struct occd_device *device);

/* 256 threads, 96 registers, 48K of shared memory */
struct phrase phrase_figures(const struct occd_device *device, const struct occd_query *kernel);

/* How the source or the compiler is told the registers that the answer advises. */
struct phrase phrase_register_limit(const struct occd_device *device,
                                    const struct occd_query *kernel,
                                    const struct occd_answer *answer);

const char *phrase_resource(enum proto_vendor vendor, enum proto_resource resource);

/* registers, threads */
struct phrase phrase_limiters(enum proto_vendor vendor, unsigned limiters);

const char *phrase_verdict(enum proto_verdict verdict);
enum terminal_style phrase_verdict_style(enum proto_verdict verdict);

/* 1 block, 2 blocks */
struct phrase phrase_count(int64_t count, const char *noun);

/* 25%, 12.5% */
struct phrase phrase_percent(double share);

/* 48K where that is exact, or else 45568 */
struct phrase phrase_bytes(int64_t bytes);

/* 90 s, 15 min, 3 h, 12 days */
struct phrase phrase_duration(int64_t seconds);

#endif
