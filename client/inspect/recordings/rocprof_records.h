/* The dispatches, symbols and agents that rocprofv3 writes in each of its forms. */
#ifndef INSPECT_RECORDINGS_ROCPROF_RECORDS_H
#define INSPECT_RECORDINGS_ROCPROF_RECORDS_H

#include "client/inspect/recordings/recording.h"

/* The figures of all three forms. A dispatch's come first, and then a symbol's. */
enum field {
    KERNEL = 1,
    AGENT,
    QUEUE,
    STREAM,
    START,
    END,
    TOTAL_LDS,
    SCRATCH,
    GRID,
    BLOCK = GRID + 3,
    STATIC_LDS = BLOCK + 3,
    VGPRS,
    AGPRS,
    SGPRS,
    CUS,
    DISPATCH,
    WAVE,
    FLAT_GRID,
    FLAT_BLOCK,
    NUMBERS_END,
    NAME = NUMBERS_END,
    PRODUCT,
    FIELD_END,
};

struct rocprof {
    struct inspect_recording recording;
    struct set symbols;
    struct proto_buffer names;
    uint64_t process; /* a hash that tells each one's agents and kernels from the others' */
    bool has_agprs, has_odd_vgprs;
    int64_t numbers[NUMBERS_END]; /* of the record in hand */
};

/* It must stay where it is until its end, which is as inspect_end_recording(). */
void inspect_rocprof_begin(struct rocprof *rocprof, const struct inspect_scan *scan);
int inspect_rocprof_end(struct rocprof *rocprof, int result);

/* Unsets the numbers, for the next record. */
void inspect_rocprof_forget(struct rocprof *rocprof);

/* These take the record in hand. Without a name, a kernel's own figures come from its symbol. */
int inspect_rocprof_add_dispatch(struct rocprof *rocprof, const struct inspect_name *name);
int inspect_rocprof_add_symbol(struct rocprof *rocprof, struct inspect_bytes name);
int inspect_rocprof_add_agent(struct rocprof *rocprof, struct inspect_bytes name,
                              struct inspect_bytes product);

#endif
