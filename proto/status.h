/* The results of `hello` and `status`. `rescan`, `pause` and `resume` return the status too. */
#ifndef PROTO_STATUS_H
#define PROTO_STATUS_H

#include "proto/job.h"

/* For methods without arguments. */
extern const struct proto_message proto_nothing_message;

struct proto_hello {
    char name[16];
    char version[32];
    int64_t protocol;
    struct proto_notes methods;
    bool admin; /* the caller is one */
};
extern const struct proto_message proto_hello_message;

struct proto_vendor_status {
    enum proto_vendor vendor;
    enum proto_outcome state; /* of the last enumeration */
    char message[384];
    int64_t devices;
    bool kernels;
};

struct proto_cache_status {
    char path[256];
    bool writable;
    char message[512];
};

struct proto_inventory_status {
    bool present;
    char path[256];
    int64_t nodes, devices, kinds, rejected;
};

/* Counted since the daemon started. */
struct proto_counters {
    int64_t requests, errors;
    int64_t fits, uncertain, does_not_fit;
    int64_t refused_connections, refused_requests, denied;
    int64_t enumerations;
    int64_t probes_passed, probes_failed, probes_refused;
    int64_t place_evaluations;
};

/* A measurement that the model did not predict. */
struct proto_disagreement {
    char device[PROTO_ID_SIZE];
    struct proto_measurement measurement;
};

struct proto_status {
    bool healthy;
    bool paused;
    bool starting;               /* questions about local GPUs wait for the first enumeration */
    bool enumerating;            /* an enumeration runs, and is not overdue */
    struct proto_notes problems; /* why it is not healthy */
    char version[32];
    int64_t pid;
    int64_t uptime; /* seconds */
    int64_t connections;
    int64_t probes_running, probes_queued, probes_stuck;
    struct proto_list vendors;       /* of struct proto_vendor_status */
    struct proto_list devices;       /* of struct proto_device */
    struct proto_list missing_gpus;  /* of struct proto_device */
    struct proto_list disagreements; /* of struct proto_disagreement; the first few */
    int64_t disagreement_count;
    struct proto_cache_status cache;
    struct proto_inventory_status inventory;
    struct proto_counters counters;
};
extern const struct proto_message proto_status_message;

#endif
