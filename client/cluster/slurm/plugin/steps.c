/*
 * Keeps srun's step valid where the filter gives the job's GRES a type. Slurm passes that type on
 * to the step, and then refuses it in two cases: beside the untyped count of --gpus-per-node, and
 * for shards that have no type in slurm.conf. Nothing shows which nodes' shards have one.
 */
#include "client/cluster/slurm/plugin/plugin.h"

#include <stdlib.h>
#include <string.h>

/* What a step asks for if it has no --gres, in place of what its job did. */
#define STEP_GRES "SLURM_STEP_GRES"
#define STEP_GRES_IS_OURS "OCCD_STEP_GRES"
#define DIGITS "0123456789"

/* The srun that starts a job has asked for shards without a type, and has no step yet. */
static bool awaits_shards;

/*
 * The value of srun's last option that starts with `start`, else of the variable. NULL without one,
 * and for several components. The caller frees it. SPANK shows a plugin no option but its own.
 */
static char *srun_option(const char *start, const char *variable)
{
    FILE *words = fopen("/proc/self/cmdline", "re");
    const char *inherited = getenv(variable);
    char *word = NULL, *value = inherited ? strdup(inherited) : NULL;
    bool may_be_value = true, is_wanted = false, in_command = false;
    size_t room = 0;

    while (words && getdelim(&word, &room, '\0', words) > 0) {
        const char *equals = strchr(word, '='), *found = is_wanted ? word : NULL;

        if (!strcmp(word, ":")) {
            free(value);
            value = NULL;
            break;
        }
        in_command |= *word != '-' && !may_be_value;
        may_be_value = *word == '-' && !equals;
        is_wanted =
            !in_command && !strncmp(word, start, strlen(start)) && word[strlen(start)] != '-';
        if (is_wanted && equals) {
            found = equals + 1;
            is_wanted = false;
        }
        if (found) {
            free(value);
            value = strdup(found);
        }
    }
    if (words)
        fclose(words);
    free(word);
    return value;
}

/* Sets STEP_GRES to the first `length` bytes of `start`, and then `rest`. */
static bool set_step_gres(const char *start, size_t length, const char *rest)
{
    char *gres;

    if (getenv(STEP_GRES) || asprintf(&gres, "%.*s%s", (int)length, start, rest) < 0)
        return false;
    bool is_set = setenv(STEP_GRES_IS_OURS, "1", 1) == 0 && setenv(STEP_GRES, gres, 1) == 0;
    free(gres);
    return is_set;
}

/* Whether the request is shard or shard:4, and nothing else. */
static bool is_untyped_shard(const char *gres)
{
    if (!gres || strncmp(gres, "shard", strlen("shard")) != 0)
        return false;
    gres += strlen("shard");
    return !*gres || (*gres == ':' && !gres[1 + strspn(gres + 1, DIGITS)]);
}

/* This runs at exit, where 26.05 calls no hook. srun sets the variable once it has its nodes. */
static void explain_missing_step(void)
{
    if (awaits_shards && getenv("SLURM_JOB_CPUS_PER_NODE"))
        slurm_error("occd: the node's shards may lack types in slurm.conf: use salloc or sbatch, "
                    "or have them set up as occ export --format slurm --shards N shows");
}

const char *steps_prepare_first(void)
{
    /* 22.05 repeats no field, and 26.05 also the per-task one. Shards have that from 23.11 on. */
    bool spares_task = SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(23, 11, 0) &&
                       SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(25, 0, 0);
    char *gres = srun_option("--gres", "SLURM_GRES");
    char *gpus = srun_option("--gpus-per-n", "SLURM_GPUS_PER_NODE");

    if (is_untyped_shard(gres) && !awaits_shards)
        atexit(explain_missing_step);
    awaits_shards |= is_untyped_shard(gres);
    bool is_affected = gpus || (is_untyped_shard(gres) && spares_task &&
                                set_step_gres("gres/", strlen("gres/"), gres));
    free(gres);
    free(gpus);
    if (!is_affected || SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(23, 0, 0))
        return NULL;
    return spares_task ? "job,task" : "job";
}

int slurm_spank_local_user_init(spank_t spank, int count, char **words)
{
    (void)spank, (void)count, (void)words;
    awaits_shards = false;
    return 0;
}

void steps_prepare_next(void)
{
    char *per_task = srun_option("--tres-per-task", "SLURM_TRES_PER_TASK");
    const char *number = getenv("SLURM_JOB_ID");
    const slurm_job_info_t *job = NULL;
    job_info_msg_t *jobs = NULL;

    if (number && !(per_task && strstr(per_task, "gres")))
        job = load_job((uint32_t)strtoul(number, NULL, 10), &jobs);
    /* gres/shard:h100:4 becomes gres/shard:4. A component's steps may be another's. */
    const char *gres = job && !job->het_job_id ? job->tres_per_node : NULL;
    const char *type = gres ? strstr(gres, "shard:") : NULL;
    if (type) {
        type += strlen("shard");
        size_t length = strcspn(type + 1, ":=,");

        if (strspn(type + 1, DIGITS) < length)
            set_step_gres(gres, (size_t)(type - gres), type + 1 + length);
    }
    slurm_free_job_info_msg(jobs);
    free(per_task);
}

void steps_clean_task(spank_t spank)
{
    char value[2];

    if (spank_getenv(spank, STEP_GRES_IS_OURS, value, sizeof value) == ESPANK_SUCCESS) {
        spank_unsetenv(spank, STEP_GRES);
        spank_unsetenv(spank, STEP_GRES_IS_OURS);
    }
}
