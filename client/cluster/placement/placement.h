/* Where on an inventory a grid fits, or all the launches of a job. */
#ifndef CLUSTER_PLACEMENT_H
#define CLUSTER_PLACEMENT_H

#include "client/cli/audit/audit.h"
#include "client/cli/print/print.h"
#include "proto/place.h"

/* What is to be placed: the grid of the options, or with --job every launch of a job. */
struct placer {
    struct query_options options; /* a job's files are its `build` */
    struct session *session;
    struct audit_job job; /* It has no inputs if a grid is placed. */
    bool has_cooperative_launch;
    unsigned vendors;        /* bit (1 << vendor) for each that the job has launches for */
    struct proto_notes said; /* each note is printed once */
};

/* job.c */

/* Adds the options of a grid and of a job. */
void placer_add_options(struct placer *placer, struct cli_parser *parser);

/* Call after parsing. It dies on what is missing or out of range, and opens the files. */
void placer_open(struct placer *placer);

/* A GPU to audit the job on. The caller fills in the first two members. */
struct job_gpu {
    const char *name; /* as --device takes it */
    enum proto_vendor vendor;
    enum proto_verdict verdict;
    const char *reason; /* blank where the job fits */
};

/* Gives each GPU its verdict, by one audit of them all. */
void job_judge(struct placer *placer, struct job_gpu *gpus, size_t count);

/* placement.c */

struct placed_gpu {
    const char *node; /* the GPUs of one node share this pointer */
    const char *id, *pci;
    int64_t index;
    const struct proto_placement_kind *kind; /* it has the verdict */
    size_t node_number;                      /* nodes are numbered as they first appear */
    size_t group;                            /* what they were last sorted by */
};

/* It owns all its memory, so it outlasts the session's later calls. */
struct placement {
    struct placed_gpu *gpus; /* by verdict with the fitting ones first, and then by node */
    size_t count, counts[PROTO_DOES_NOT_FIT + 1]; /* of all, and by verdict */
    struct proto_placement_kind *kinds;
    const struct proto_rejection *rejected;
    size_t kind_count, rejected_count;
    msgpack_zone *zone;
};

/* With --file, each kind of GPU is judged by its own image. */
struct placement placement_ask(struct placer *placer);

/* The inventory's GPUs and their kinds, with verdicts that mean nothing. */
struct placement placement_list(struct session *session);

/* placement_ask() with no need of the `gpus`, which is quicker on a large inventory. */
struct placement placement_ask_kinds(struct placer *placer);

/* Puts each node's GPUs together, with those where the grid fits first. */
void placement_sort_by_node(struct placement *placement);

/* The number of GPUs from this one on that are on its node and in its group. */
size_t placement_node_size(const struct placement *placement, const struct placed_gpu *first);

/* Whether an export could not be read, on whose GPUs the grid may fit. */
bool placement_lacks_exports(const struct placement *placement);

void placement_warn_of_rejections(const struct placement *placement);

/* Prints the GPUs for people, grouped by model and reason. It sorts them so. */
void placement_print(struct placement *placement);

void placement_free(struct placement *placement);

/* Orders the names of nodes so that gpu9 comes just before gpu10. */
int hosts_compare(const char *left, const char *right);

/* Writes names in Slurm's notation, as gpu[01-16,20],big. It is shortest if they are in order. */
void hosts_write(FILE *stream, const char *const *names, size_t count);

#endif
