/* What a worker said. It has run a vendor's code, so nothing that it says is taken on trust. */
#ifndef JOBS_WORKER_REPORT_H
#define JOBS_WORKER_REPORT_H

#include "proto/codec/frame.h"
#include "proto/job.h"

/* Start it with worker_report_init(). Lists are arrays of the proto structs, held in buffers. */
struct worker_report {
    struct proto_done done; /* its outcome is blank until the report is complete */
    struct proto_buffer devices, measurements, pdl;
    struct proto_reduction reduce;
    struct proto_progress progress;
    bool progressed; /* since the reader last cleared this */

    struct proto_frame frame;
    struct proto_buffer input;
    size_t total_bytes;
};

void worker_report_init(struct worker_report *report);

/* Takes the next bytes. Nonsense completes the report as a failure. */
void worker_report_feed(struct worker_report *report, const char *bytes, size_t count);

/* Completes the report as a failure, unless it is complete already. */
void worker_report_fail(struct worker_report *report, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

void worker_report_free(struct worker_report *report);

#endif
