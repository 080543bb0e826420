/* --job: a GPU suits a job if an audit of the job's record passes on it. */
#include <inttypes.h>

#include "client/cli/inspect/inspect.h"
#include "client/cluster/placement/placement.h"

#define LONGEST_NAME 120

static void take_job(void *context, const char *path)
{
    struct placer *placer = context;

    names_add(&placer->job.inputs, query_options_path(&placer->options, path));
}

void placer_add_options(struct placer *placer, struct cli_parser *parser)
{
    const struct cli_option job[] = {
        {"job", "PATH", "a record of occ run, a recording or a build; repeatable", .take = take_job,
         .context = placer},
        {0},
    };

    query_options_add(&placer->options, parser, QUERY_OPTIONS_LAUNCH);
    cli_add_options(parser, "Or a whole job, as occ audit judges it", job);
    audit_job_add_options(&placer->job, parser, NULL);
}

/* An audit of builds alone passes on every GPU, since it has no grid to judge. */
static void read_launches(struct placer *placer)
{
    struct occd_search search = OCCD_SEARCH_INIT;

    search.rows = OCCD_ROWS_LAUNCHES;
    const struct occd_listing *launches = list_kernels(placer->options.build, &search);
    if (launches->failures[0])
        cli_die(CLI_BAD_INPUT, "%s", launches->failures[0]);
    if (!launches->count)
        cli_refuse("`job` has no launch: give it the folder of occ run --record, or a profiler's "
                   "recording");
    placer->has_cooperative_launch = placer->options.launch == PROTO_COOPERATIVE;
    for (size_t i = 0; i < launches->count; i++) {
        placer->has_cooperative_launch |= launches->kernels[i]->cooperative;
        placer->vendors |= 1u << launches->kernels[i]->vendor;
    }
}

void placer_open(struct placer *placer)
{
    struct audit_job *job = &placer->job;

    if (!job->inputs.count && (job->persistent.count || job->independent.count))
        cli_refuse("`persistent` and `independent` need `job`");
    if (job->inputs.count) {
        audit_job_open(job, &placer->options);
        read_launches(placer);
    } else {
        query_options_check(&placer->options, true);
    }
}

/* The name is quoted, so that a backtick in it is not taken for the mark of a key. */
static const char *describe(const struct occd_finding *finding)
{
    static const char *const words[] = {"", "too large", "suspect", "unexamined"};
    const char *text =
        cli_format("'%.*s' is %s", LONGEST_NAME, finding->family, words[finding->finding]);

    if (finding->finding == OCCD_UNEXAMINED || !proto_given(finding->blocks) ||
        !proto_given(finding->capacity_max))
        return text;
    if (finding->finding == OCCD_TOO_LARGE)
        return cli_format("%s: of its %s, at most %" PRId64 " can be resident", text,
                          phrase_count(finding->blocks, "block").text, finding->capacity_max);
    return cli_format("%s: of its %s, %" PRId64 " are known to be resident%s", text,
                      phrase_count(finding->blocks, "block").text, finding->capacity,
                      finding->rivals[0] ? " beside a rival" : "");
}

static void remark(struct placer *placer, const struct occd_audit *audit,
                   struct job_gpu *const *audited)
{
    struct proto_notes notes = {0};
    bool assumes = false, fails = false;

    for (size_t i = 0; audit->gpus[i]; i++) {
        assumes |= !audit->gpus[i]->is_recorded_model;
        fails |= audited[i]->verdict != PROTO_FITS;
    }
    if (assumes)
        proto_note(&notes, "on a model of GPU that the job was not recorded on, its grids are "
                           "taken to stay. A library may "
                           "choose others there, which a record from that model settles");
    for (const char *const *warning = audit->warnings; fails && *warning; warning++)
        proto_note(&notes, *warning);
    query_options_remark(&notes, &placer->said);
}

void job_judge(struct placer *placer, struct job_gpu *gpus, size_t count)
{
    const char **names = cli_array(count, sizeof *names);
    struct job_gpu **audited = cli_array(count, sizeof(void *));
    size_t used = 0;

    /* The audit passes a launch with no wait on any GPU, even on one that cannot run the job. */
    for (struct job_gpu *gpu = gpus; gpu < gpus + count; gpu++) {
        bool can_run = placer->vendors & 1u << gpu->vendor;

        gpu->verdict = can_run ? PROTO_FITS : PROTO_DOES_NOT_FIT;
        gpu->reason = can_run ? "" : "the job was recorded on another vendor's GPUs";
        if (can_run) {
            audited[used] = gpu;
            names[used++] = gpu->name;
        }
    }
    if (!used)
        return;
    struct occd_audit_options options = OCCD_AUDIT_OPTIONS_INIT;

    options.devices = names;
    options.detail = OCCD_EXPLAIN_FAMILIES;
    options.prefers_own_model = 1;
    struct occd_audit *audit =
        audit_job_run(&placer->job, &placer->options, placer->session, options);

    /* The worst findings come first, so a GPU's first one decides. */
    for (const struct occd_finding *const *each = audit->findings;
         *each && (*each)->finding <= OCCD_UNEXAMINED; each++) {
        struct job_gpu *gpu = audited[(*each)->gpu->index];

        if (gpu->verdict != PROTO_FITS)
            continue;
        gpu->verdict = (*each)->finding == OCCD_TOO_LARGE ? PROTO_DOES_NOT_FIT : PROTO_UNCERTAIN;
        gpu->reason = describe(*each);
    }
    remark(placer, audit, audited);
    occd_audit_free(audit);
}
