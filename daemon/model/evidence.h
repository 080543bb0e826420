/* What measurements prove about other shapes. Where two conflict, the newer holds. */
#ifndef MODEL_EVIDENCE_H
#define MODEL_EVIDENCE_H

#include "daemon/model/occupancy.h"
#include "proto/probe.h"

#define MODEL_NO_CEILING INT64_MAX

/* One measurement, ready for comparison. */
struct model_evidence {
    struct model_block block;
    int warps;
    int blocks_per_sm;           /* by the model */
    int sms_reached;             /* 0 for clusters, and if not known */
    bool conclusive;             /* a low count can be laid to the device */
    bool is_drivers;             /* `ceiling` is the driver's figure */
    bool lacks_blocks;           /* the SMs that it reached held fewer than they should */
    bool outranked;              /* the device has held less since, so the counts prove nothing */
    int64_t count;               /* were resident together */
    int64_t cooperative_count;   /* completed a cooperative launch */
    int64_t ceiling;             /* the count or the driver's figure, where that fell short */
    int64_t deficit;             /* blocks that the SMs which it reached then lacked */
    int64_t cooperative_ceiling; /* the most that the driver then launched cooperatively */
};

/*
 * Makes the device's measurements, which are listed oldest first, count in its answers. `storage`
 * has room for as many entries as there are measurements, and must outlive that use. Retired ones
 * are passed over. Also sets the device's `typical` and `typical_cooperative`.
 */
void model_learn(struct model_gpu *gpu, struct model_evidence *storage);

/* Whether a low count can be laid to the device, rather than to other work on it. */
bool model_is_conclusive(const struct proto_measurement *measurement);

/* Whether a low count lowers capacity: it is conclusive, or is repeatable under an unknown load. */
bool model_heeds_count(const struct proto_measurement *measurement);

/* What the evidence says about one shape on the whole device. */
struct model_findings {
    int64_t proven;
    int64_t ceiling;
    bool ceiling_by_driver;
    int64_t deficit; /* set where a lighter probe's deficit, and not its count, gives the ceiling */
    int lost_per_sm; /* blocks that an SM may lack */
    int64_t cluster_reach; /* SMs that clusters of this size cover; 0 if not measured */
};

/* `block` has its worst SGPR count where that is not known. */
void model_consult(const struct model_gpu *gpu, const struct model_block *block,
                   const struct model_occupancy *occupancy, bool cooperative,
                   struct model_findings *findings);

#endif
