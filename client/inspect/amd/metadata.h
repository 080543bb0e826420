/* An AMD kernel is described twice: for the runtime by metadata, for the GPU by a descriptor. */
#ifndef INSPECT_AMD_METADATA_H
#define INSPECT_AMD_METADATA_H

#include "client/inspect/collection.h"

struct inspect_descriptor {
    int64_t vgprs; /* with the AGPRs */
    int64_t sgprs; /* with the special ones */
    int64_t lds, scratch;
    int64_t wave; /* or unset, where assembly leaves it to the target */
    bool cu_mode;
    bool dynamic_stack;
    uint32_t resources_2, properties; /* from a binary only. They tell what the SGPRs start with */
    /* From assembly only. */
    int64_t extra_sgprs;
    int64_t accum_offset;
    bool self_contained; /* the compiler saw every function that it calls */
};

struct inspect_amd_kernel {
    struct inspect_bytes name, symbol; /* the symbol is the descriptor's, without ".kd" */
    struct inspect_kernel metadata;
    struct inspect_descriptor descriptor;
    bool described;
    /* Hidden arguments: the state of a cooperative launch, and the queue for nested launches. */
    bool takes_grid, takes_queue;
    uint32_t grid_size_argument;         /* the offset of another, counted from 1 */
    unsigned signs;                      /* of waiting */
    struct inspect_amd_kernel *namesake; /* the next with the same symbol, or NULL */
};

/* All zeros but for the reader is an empty one. */
struct inspect_amd_module {
    struct inspect_reader *reader;
    char target[PROTO_TARGET_SIZE];
    struct proto_buffer kernels; /* of struct inspect_amd_kernel */
    struct set by_symbol;        /* made with the first descriptor */
};

/* Adds the kernels of one msgpack document. Their names point into it. */
int inspect_amd_add_metadata(struct inspect_amd_module *module, struct inspect_bytes document);

/* Once a descriptor was given: the first kernel with that symbol, or NULL. */
struct inspect_amd_kernel *inspect_amd_named(const struct inspect_amd_module *module,
                                             struct inspect_bytes symbol);

/* After all the metadata: gives a descriptor to the kernels with that symbol. */
void inspect_amd_describe(struct inspect_amd_module *module, struct inspect_bytes symbol,
                          const struct inspect_descriptor *descriptor);

/* Fails unless every kernel has its descriptor. */
void inspect_amd_check(const struct inspect_amd_module *module);

/* Adds each kernel to the reader, with the larger of each figure. */
void inspect_amd_publish(const struct inspect_amd_module *module);

void inspect_amd_module_free(struct inspect_amd_module *module);

/* Assembly holds both descriptions as text. */

bool inspect_is_assembly(const char *text);
int inspect_scan_assembly(const struct inspect_scan *scan, char *text);

/* All zeros but for the module's reader is an empty one. Names point into the text and into it. */
struct inspect_assembly {
    struct inspect_amd_module module;
    int64_t max_vgprs, max_agprs, max_sgprs; /* the amdgpu.max_num_* symbols, or unset */
    struct proto_buffer packed_metadata;
};

/*
 * Reads the code for one target off the front of the text, which it changes. The text is NULL
 * after the last. The target is blank if the text names none. `line` counts the lines taken. Free
 * the assembly after a failure too.
 */
int inspect_read_assembly(struct inspect_assembly *assembly, char **text, size_t *line);

void inspect_assembly_free(struct inspect_assembly *assembly);

#endif
