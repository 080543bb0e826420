/* occ slurm check: the grid on each GPU that a task's runtime may use, with the task's share. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/fit/views.h"
#include "client/cluster/slurm/slurm.h"
#include "client/lib/visible_gpus.h"

struct candidates {
    size_t count;
    const char *ids[PROTO_VENDOR_COUNT * VISIBLE_ROOM]; /* in the session's zone */
    bool guessed;                                       /* the task may have only some of them */
};

static bool is_under_mps(void)
{
    return getenv("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE") || getenv("CUDA_MPS_SM_PARTITION");
}

/* Slurm removes these from a step without GPUs. */
static bool has_gpus(void)
{
    return getenv("SLURM_GPUS_ON_NODE") || getenv("CUDA_VISIBLE_DEVICES") ||
           getenv("ROCR_VISIBLE_DEVICES") || is_under_mps();
}

static bool may_be_given(const struct visible_gpus *visible, const struct visible_gpus *pool,
                         const struct proto_device *gpu)
{
    for (size_t i = 0; i < visible->count; i++) {
        if (visible_may_mean(visible, i, pool, gpu))
            return true;
    }
    return false;
}

/* Where the task only may have a missing GPU, one of the same model answers for it. */
static void check_missing(const struct visible_gpus *visible, const struct proto_device *gpu)
{
    bool has_twin = false, is_given = false;

    for (size_t i = 0; i < visible->count; i++) {
        is_given |= visible->devices[i] == gpu;
        has_twin |= visible_is_same_model(gpu, visible->devices[i]);
    }
    if (is_given || !has_twin)
        cli_die(CLI_FAILED, PROTO_MISSING(gpu));
}

static void add_vendor(struct session *session, enum proto_vendor vendor,
                       struct candidates *candidates)
{
    const occd_client *client = session->client;
    const struct proto_device *all = client->gpus.list.items;
    bool any_openable = false;
    struct visible_gpus visible, pool;
    size_t added = 0;

    for (size_t i = 0; i < client->gpus.list.count; i++)
        any_openable |= client->gpus.openable[i];
    visible_to_runtime(client, vendor, &visible);
    visible_openable(client, vendor, &pool);
    /* Under MPS, an ordinal counts the GPUs of the MPS server. */
    bool under_mps = vendor == PROTO_NVIDIA && is_under_mps(), guessed = under_mps;
    for (size_t i = 0; i < visible.count; i++) {
        guessed |= visible.guessed[i];
        if (client->gpus.withheld[vendor][0] && (!visible.by_uuid[i] || visible.cut_short))
            cli_die(CLI_UNCERTAIN, "the task may use %s, a GPU that is withheld from occd",
                    client->gpus.withheld[vendor]);
    }

    for (size_t i = 0; i < pool.count; i++) {
        const struct proto_device *gpu = pool.devices[i];

        if ((any_openable && !client->gpus.openable[gpu - all]) ||
            (!under_mps && !may_be_given(&visible, &pool, gpu)))
            continue;
        if (gpu->missing) {
            check_missing(&visible, gpu);
            continue;
        }
        char *id = cli_allocated(proto_allocate(session->zone, PROTO_ID_SIZE));
        memcpy(id, gpu->id, PROTO_ID_SIZE);
        candidates->ids[candidates->count++] = id;
        added++;
    }
    candidates->guessed |= added > 1 && (guessed || added > visible.count);
}

/* The other vendor's GPUs must not answer for those that could not be listed. */
static void check_missing_vendor(enum proto_vendor vendor)
{
    if (vendor && getenv(vendor == PROTO_NVIDIA ? "CUDA_VISIBLE_DEVICES" : "ROCR_VISIBLE_DEVICES"))
        cli_die(CLI_FAILED,
                "the task may have one of the %s GPUs that occd could not list; see "
                "occ status",
                proto_vendor_names[vendor]);
}

enum cli_status slurm_check(struct query_options *options, struct session *session)
{
    struct candidates candidates = {0};
    int64_t capacity = PROTO_MAX_GRID, typed_percent = options->query.mps_percent;

    if (!has_gpus())
        return CLI_OK;
    session->has_warned = true; /* a missing GPU matters only to the task that has it */
    check_missing_vendor(
        ((const struct proto_device *)session_gpus(session).items)->missing_vendor);
    if (gpus_fetch(session_client(session), false) < 0)
        session_die(session);
    add_vendor(session, PROTO_NVIDIA, &candidates);
    add_vendor(session, PROTO_AMD, &candidates);
    if (candidates.count == 0)
        cli_die(CLI_FAILED, "the task's *_VISIBLE_DEVICES name none of the GPUs that occd knows");

    for (size_t i = 0; i < candidates.count; i++) {
        struct occd_device *device = session_find_device(session, candidates.ids[i]);
        struct reply reply;

        /* With gres/mps, Slurm's variable is the task's share. liboccd applies it. */
        bool has_share =
            device->vendor == OCCD_NVIDIA && getenv("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE");
        options->query.mps_percent = has_share ? proto_or(typed_percent, 100) : typed_percent;
        reply_ask(options, session, occd_fit, device, NULL, &reply);
        if (!reply.answer)
            cli_die_of(&reply.refusal);
        enum cli_status status = cli_status_of_verdict((enum proto_verdict)reply.answer->verdict);
        if (status != CLI_OK && candidates.guessed)
            proto_note(&reply.notes, "the task's variables do not tell which GPU it has, so "
                                     "the grid must fit on each that it can open");
        if (status != CLI_OK)
            answer_print(session, device, &reply);
        capacity = reply.answer->capacity < capacity ? reply.answer->capacity : capacity;
        reply_free(&reply);
        occd_free(device);
        if (status != CLI_OK)
            return status;
    }
    printf("%" PRId64 "\n", capacity);
    return CLI_OK;
}
