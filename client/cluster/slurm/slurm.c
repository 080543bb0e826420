/* occ slurm, and its check of the grid on each GPU that a task's runtime may use. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/fit/views.h"
#include "client/cli/print/print.h"
#include "client/cluster/slurm/slurm.h"

#define FLAG "--occd-fit"

struct candidates {
    size_t count;
    struct proto_device *gpus; /* copies, since the client may fetch its list again */
    bool guessed;              /* the task may have only some of them */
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

/* If the task may have a missing GPU but need not, a GPU of the same model answers for that one. */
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
            (!under_mps && !visible_may_include(&visible, &pool, gpu)))
            continue;
        if (gpu->missing) {
            check_missing(&visible, gpu);
            continue;
        }
        candidates->gpus[candidates->count++] = *gpu;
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

/* A job has no one capacity, so this prints nothing where it fits. */
static enum cli_status check_job(struct placer *placer, const struct candidates *candidates)
{
    struct job_gpu *gpus = cli_array(candidates->count, sizeof *gpus);
    enum cli_status status = CLI_OK;

    for (size_t i = 0; i < candidates->count; i++)
        gpus[i] = (struct job_gpu){candidates->gpus[i].id, candidates->gpus[i].vendor};
    job_judge(placer, gpus, candidates->count);
    for (size_t i = 0; i < candidates->count; i++) {
        if (gpus[i].verdict != PROTO_FITS)
            printf("On %s: %s\n", phrase_device(&candidates->gpus[i]).text, gpus[i].reason);
        status = cli_worse(status, cli_status_of_verdict(gpus[i].verdict));
    }
    return status;
}

/*
 * Prints the least capacity of the task's GPUs, or nothing if it has none, or else the verdict. The
 * plugin takes a failure with nothing on standard output for a possible fault of the node.
 */
static enum cli_status slurm_check(struct placer *placer)
{
    struct query_options *options = &placer->options;
    struct session *session = placer->session;
    struct candidates candidates = {0};
    int64_t capacity = PROTO_MAX_GRID;

    if (!has_gpus())
        return CLI_OK;
    session->has_warned = true; /* a missing GPU matters only to the task that has it */
    check_missing_vendor(
        ((const struct proto_device *)session_gpus(session).items)->missing_vendor);
    if (gpus_fetch(session_client(session), false) < 0)
        session_die(session);
    candidates.gpus = cli_array(session->client->gpus.list.count, sizeof *candidates.gpus);
    add_vendor(session, PROTO_NVIDIA, &candidates);
    /* With gres/mps, Slurm's variable is the task's share, which liboccd applies. */
    if (candidates.count && getenv("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"))
        options->query.mps_percent = proto_or(options->query.mps_percent, 100);
    add_vendor(session, PROTO_AMD, &candidates);
    if (candidates.count == 0)
        cli_die(CLI_FAILED, "the task's *_VISIBLE_DEVICES name none of the GPUs that occd knows");
    if (placer->job.inputs.count)
        return check_job(placer, &candidates);
    for (size_t i = 0; i < candidates.count; i++) {
        struct reply reply;

        reply_ask(options, session, occd_fit, &candidates.gpus[i], NULL, &reply);
        if (!reply.answer)
            cli_die_of(&reply.refusal);
        if (reply.answer->verdict != OCCD_FITS) {
            if (candidates.guessed)
                proto_note(&reply.notes, "the task's variables do not tell which GPU it has, so "
                                         "the grid must fit on each that it can open");
            answer_print(session, session_find_device(session, candidates.gpus[i].id), &reply);
            return cli_status_of_verdict((enum proto_verdict)reply.answer->verdict);
        }
        capacity = least_of(capacity, reply.answer->capacity);
    }
    printf("%" PRId64 "\n", capacity);
    return CLI_OK;
}

/* The options borrow from `list`. */
static void read_list(struct placer *placer, char *list, const char *directory)
{
    struct cli_parser parser = {0};

    placer_add_options(placer, &parser);
    placer->options.directory = directory;
    for (char *item; (item = cli_next_item(&list));) {
        if (strncmp(item, "with=", strlen("with=")) == 0) {
            const char *value = item + strlen("with=");
            int length = (int)strlen(value);

            if (*value != '(' || value[length - 1] != ')')
                cli_die(CLI_BAD_INPUT,
                        FLAG " with needs brackets: with=(threads=32,regs=32,blocks=80)");
            item = cli_format("with=%.*s", length - 2, value + 1);
        } else if (strchr(item, ' ') && !cli_item_is_name(item)) {
            cli_die(CLI_BAD_INPUT, FLAG " is KEY=VALUE,KEY=VALUE, without the space in '%s'", item);
        }
        cli_parse_item(&parser, FLAG, item);
    }
}

static enum cli_status run(struct session *session)
{
    struct placer placer = {.session = session};
    const char *directory = NULL;
    const struct cli_option own[] = {
        {"inventory", "PATH", "plan: the exports (default the daemon's)",
         .text = &session->inventory},
        {"directory", "PATH", "where a relative file= or job= starts", .text = &directory},
        {0},
    };

    session->needs_service = true;
    size_t count = session_parse(session, own);
    bool planning = count == 2 && !strcmp(session->operands[0], "plan");
    if (!planning && (count != 2 || strcmp(session->operands[0], "check") != 0))
        cli_die(CLI_BAD_INPUT, "slurm takes plan or check, and the value of " FLAG "; see --help");
    if (!planning && session->inventory)
        cli_die(CLI_BAD_INPUT, "--inventory is for plan");
    spelling_omit_dashes();
    read_list(&placer, session->operands[1], directory);
    placer_open(&placer);
    return (planning ? slurm_plan : slurm_check)(&placer);
}

const struct cli_command cli_slurm = {
    .name = "slurm",
    .operands = "plan|check LIST",
    .summary = "judge a job's --occd-fit, for the Slurm plugin",
    .description = "Judge the value of a job's --occd-fit, as the Slurm plugin does.\n"
                   "plan reads Slurm's nodes from standard input, and tells job_submit.lua where\n"
                   "the grid fits. check prints the least capacity of the GPUs of a task.\n",
    .examples = "  sinfo -hNo '%N %G %f' | occ slurm plan threads=256,regs=96,blocks=264\n"
                "  srun --gpus=1 occ slurm check threads=256,regs=96,blocks=264\n",
    .lacks_json = true,
    .run = run,
};
