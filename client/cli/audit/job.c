/* The files and options of an audit, as occ audit, occ place --job and Slurm's job= take them. */
#include "client/cli/audit/audit.h"

#include "client/cli/inspect/inspect.h"

void audit_job_add_options(struct audit_job *job, struct cli_parser *parser, const char *title)
{
    const struct cli_option kernels[] = {
        {"persistent", "GLOB", "these kernels need their whole grid; repeatable",
         .names = &job->persistent},
        {"independent", "GLOB", "these kernels need no residency; repeatable",
         .names = &job->independent},
        {0},
    };

    cli_add_options(parser, title, kernels);
}

static struct names resolve_all(const struct audit_job *job, struct names globs)
{
    struct names resolved = {0};

    for (size_t i = 0; i < globs.count; i++)
        names_add(&resolved, handle_resolve(globs.items[i], job->inputs.items, job->inputs.count));
    return resolved;
}

void audit_job_open(struct audit_job *job, struct query_options *typed)
{
    query_options_open_with(typed);
    for (size_t i = 0; i < typed->file_count; i++)
        names_add(&job->inputs, typed->files[i]);
    typed->build = query_options_open(typed, NULL, job->inputs.items, job->inputs.count);
    job->kernel = handle_resolve(typed->pattern, job->inputs.items, job->inputs.count);
    job->persistent = resolve_all(job, job->persistent);
    job->independent = resolve_all(job, job->independent);
}

struct occd_audit *audit_job_run(const struct audit_job *job, const struct query_options *typed,
                                 struct session *session, struct occd_audit_options options)
{
    struct progress progress = progress_begin("auditing");
    struct occd_failure *failure;
    struct occd_audit *audit;

    options.query = &typed->query;
    options.with_sources = typed->with_sources;
    options.programs = typed->programs;
    options.kernel = job->kernel;
    options.persistent = job->persistent.items;
    options.independent = job->independent.items;
    options.flags = OCCD_MARK_KEYS | (typed->as_shown ? OCCD_AS_SHOWN : 0);
    options.progress = progress_show;
    options.context = &progress;
    int code = occd_audit(session_client(session), typed->build, &options, &audit, &failure);

    terminal_end_progress();
    if (code != OCCD_OK)
        session_die_of(code, failure ? failure->message : "out of memory");
    return audit;
}
