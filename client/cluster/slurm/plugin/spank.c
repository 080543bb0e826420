/*
 * The SPANK plugin behind --occd-fit. It hands each question to occ, so a user's file is read in a
 * process of that user's, and never in one of Slurm's.
 *
 * On a node only task_init may fail. A failure of any other hook there drains the node. A refusal
 * ends the process, as Slurm would for a required plugin, so it holds for an optional one too.
 */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "client/cluster/slurm/plugin/plugin.h"

#pragma GCC visibility push(default)
SPANK_PLUGIN(occd, 1)
#pragma GCC visibility pop

/* sbatch and salloc give a job its control variables under this prefix, whatever --export says. */
#define EXPORTED "SLURM_SPANK_"
#define FIT "OCCD_FIT" /* a step's own; the job's has _0, or the number of its component */
#define DIRECTORY "OCCD_DIRECTORY"
#define PLAN "OCCD_PLAN"
#define SPARE_FIELDS "OCCD_SPARE_FIELDS"
#define MAX_GRID "OCCD_MAX_GRID"
#define SLURMS_COPY "_SLURM_SPANK_OPTION_occd_occd_fit"
#define NAME_SIZE 64

static char *asked; /* the option's value, until it has been dealt with */

static int take_option(int id, const char *value, int remote)
{
    (void)id;
    /* sbatch offers one component's value to the next ones of a heterogeneous job. */
    if (remote || value == getenv(EXPORTED SLURMS_COPY))
        return 0;
    free(asked);
    asked = strdup(value);
    return asked ? 0 : -1;
}

static bool starts_a_job(void)
{
    return spank_context() == S_CTX_ALLOCATOR || !getenv("SLURM_JOB_ID");
}

/* A job's steps inherit its grid. A job that it submits does not. */
static void forget_outer_job(void)
{
    for (char **entry = environ; entry && *entry;) {
        char name[NAME_SIZE];

        snprintf(name, sizeof name, "%.*s", (int)strcspn(*entry, "="), *entry);
        if (strncmp(name, EXPORTED "OCCD_", strlen(EXPORTED "OCCD_")) == 0 && getenv(name)) {
            unsetenv(name);
            unsetenv(MAX_GRID);
            entry = environ;
        } else {
            entry++;
        }
    }
}

int slurm_spank_init(spank_t spank, int count, char **words)
{
    static struct spank_option option = {
        .name = "occd-fit",
        .arginfo = "LIST",
        .usage = "run only where this grid is resident at once: threads=256,regs=96,blocks=264 or "
                 "file=PATH,kernel=GLOB,threads=256,blocks=264",
        .has_arg = 1,
        .cb = take_option,
    };

    (void)count, (void)words;
    if (spank_context() == S_CTX_LOCAL || spank_context() == S_CTX_ALLOCATOR) {
        unsetenv(EXPORTED SLURMS_COPY);
        unsetenv(SLURMS_COPY);
        unsetenv(EXPORTED PLAN);
        if (starts_a_job())
            forget_outer_job();
    }
    spank_option_register(spank, &option);
    return 0;
}

static void relay(const char *text, void (*log)(const char *format, ...))
{
    for (size_t length; *(text += strspn(text, "\n")); text += length) {
        length = strcspn(text, "\n");
        log("occd: %.*s", (int)length, text);
    }
}

static bool is_tolerated(const struct run *run, const struct settings *settings)
{
    return settings->tolerate_absence && run->status == RUN_UNAVAILABLE;
}

/* Tells the user of a run of occ that gave no result, and returns what the hook must return. */
static int give_up(const struct run *run, const struct settings *settings, const char *where)
{
    static const char *const headings[] = {
        [RUN_DOES_NOT_FIT] = "the grid does not fit",
        [RUN_BAD_INPUT] = "--occd-fit cannot be used",
        [RUN_UNCERTAIN] = "the grid is not known to fit",
        [RUN_UNAVAILABLE] = "the grid cannot be checked",
    };
    bool tolerated = is_tolerated(run, settings);
    void (*log)(const char *, ...) = tolerated ? slurm_spank_log : slurm_error;

    log("occd: %s %s%s", headings[run->status], where, tolerated ? "; going on all the same" : "");
    relay(run->output, log);
    relay(run->errors, log);
    return tolerated ? 0 : -1;
}

/* Writes the nodes as sinfo -hNo '%N %G %f' does, or nothing where PrivateData hides them. */
static void list_nodes(FILE *stream)
{
    node_info_msg_t *nodes;

    if (slurm_load_node(0, &nodes, SHOW_ALL) != SLURM_SUCCESS)
        return;
    for (uint32_t i = 0; i < nodes->record_count; i++) {
        const node_info_t *node = &nodes->node_array[i];

        if (node->name)
            fprintf(stream, "%s %s %s\n", node->name,
                    node->gres && *node->gres ? node->gres : "(null)",
                    node->features ? node->features : "");
    }
    slurm_free_node_info_msg(nodes);
}

static int plan(spank_t spank, const struct settings *settings, const char *list)
{
    const char *source = *settings->inventory ? "--inventory" : "--socket";
    const char *path = *settings->inventory ? settings->inventory : settings->socket;
    struct run run;
    int result;

    run_occ(&run, (const char *[]){settings->occ, "slurm", "plan", source, path, "--", list, NULL},
            environ, list_nodes);
    if (run.status == RUN_OK) {
        run.output[strcspn(run.output, "\n")] = '\0';
        /* What occ assumes of a job's record is for the user to know. */
        if (strstr(list, "job="))
            relay(run.errors, slurm_spank_log);
        result = spank_job_control_setenv(spank, PLAN, run.output, 1) == ESPANK_SUCCESS ? 0 : -1;
    } else {
        result = give_up(&run, settings, "on this cluster");
    }
    run_free(&run);
    return result;
}

static bool hand_to_tasks(spank_t spank, const char *exported_name, const char *value)
{
    const char *name = exported_name + strlen(EXPORTED);

    return setenv(exported_name, value, 1) == 0 &&
           spank_job_control_setenv(spank, name, value, 1) == ESPANK_SUCCESS;
}

static int submit(spank_t spank, const struct settings *settings, const char *list, int component)
{
    char name[NAME_SIZE] = EXPORTED FIT, directory[PATH_MAX];

    if (starts_a_job())
        snprintf(name, sizeof name, EXPORTED FIT "_%d", component);
    if (!hand_to_tasks(spank, name, list) ||
        !hand_to_tasks(spank, EXPORTED DIRECTORY,
                       getcwd(directory, sizeof directory) ? directory : ".")) {
        slurm_error("occd: cannot pass --occd-fit on to the job");
        return -1;
    }
    return starts_a_job() && strcmp(list, "none") != 0 ? plan(spank, settings, list) : 0;
}

static void prepare_step(spank_t spank)
{
    const char *fields = starts_a_job() && asked ? steps_prepare_first() : NULL;

    if (fields)
        spank_job_control_setenv(spank, SPARE_FIELDS, fields, 1);
    else
        spank_job_control_unsetenv(spank, SPARE_FIELDS);
    if (!starts_a_job() && getenv(EXPORTED FIT "_0"))
        steps_prepare_next();
}

/* Slurm calls this once for each component of a heterogeneous job. */
int slurm_spank_init_post_opt(spank_t spank, int count, char **words)
{
    static int component;
    struct settings settings;

    if (spank_remote(spank))
        return 0;
    spank_job_control_unsetenv(spank, PLAN);
    if (asked && (!settings_read(&settings, count, words, "") ||
                  submit(spank, &settings, asked, component) < 0))
        exit(EXIT_FAILURE);
    if (spank_context() == S_CTX_LOCAL)
        prepare_step(spank);
    component++;
    free(asked);
    asked = NULL;
    return 0;
}

static const char *task_variable(spank_t spank, const char *name, const char *otherwise)
{
    size_t length = strlen(name);
    char **entry = NULL;

    for (spank_get_item(spank, S_JOB_ENV, &entry); entry && *entry; entry++) {
        if (!strncmp(*entry, name, length) && (*entry)[length] == '=')
            return *entry + length + 1;
    }
    return otherwise;
}

static int task_component(spank_t spank)
{
    char name[NAME_SIZE];
    uint32_t job = 0;

    spank_get_item(spank, S_JOB_ID, &job);
    for (int component = 0;; component++) {
        snprintf(name, sizeof name, "SLURM_JOB_ID_HET_GROUP_%d", component);
        const char *id = task_variable(spank, name, NULL);

        /* For a job that srun itself starts, Slurm 22.05 sets only the older name. */
        snprintf(name, sizeof name, "SLURM_JOB_ID_PACK_GROUP_%d", component);
        id = id ? id : task_variable(spank, name, NULL);
        if (!id || strtoul(id, NULL, 10) == job)
            return id ? component : 0;
    }
}

/* Returns the task's --occd-fit or NULL. The text lasts until the task's variables change. */
static const char *task_option(spank_t spank)
{
    char name[NAME_SIZE];

    snprintf(name, sizeof name, EXPORTED FIT "_%d", task_component(spank));
    return task_variable(spank, EXPORTED FIT, task_variable(spank, name, NULL));
}

static struct stat root_outside; /* all zeros until the task has been forked */

/* Slurm calls this for every plugin before any task_init, where Pyxis enters its container. */
int slurm_spank_task_init_privileged(spank_t spank, int count, char **words)
{
    (void)spank, (void)count, (void)words;
    stat("/", &root_outside);
    return 0;
}

static bool has_entered_container(void)
{
    struct stat root;

    return root_outside.st_ino && stat("/", &root) == 0 &&
           (root.st_dev != root_outside.st_dev || root.st_ino != root_outside.st_ino);
}

/* This asks the health check, so that a job is requeued for just the faults that drain a node. */
static bool is_healthy(const struct settings *settings)
{
    struct run run;

    run_occ(
        &run,
        (const char *[]){settings->occ, "status", "--check", "--socket", settings->socket, NULL},
        NULL, NULL);
    run_free(&run);
    return run.status == RUN_OK;
}

static bool lacks_verdict(const struct run *run)
{
    return run->status == RUN_UNAVAILABLE || (run->status == RUN_DOES_NOT_FIT && !*run->output);
}

/* Runs the check, and again while the node may recover. Returns whether it has stayed faulty. */
static bool run_check(struct run *run, spank_t spank, const struct settings *settings)
{
    const char *directory = task_variable(spank, EXPORTED DIRECTORY, ".");
    time_t deadline = time(NULL) + settings->wait_seconds;
    char **environment = NULL;

    spank_get_item(spank, S_JOB_ENV, &environment);
    for (bool was_healthy = false;; run_free(run)) {
        run_occ(run,
                (const char *[]){settings->occ, "slurm", "check", "--socket", settings->socket,
                                 "--directory", directory, "--", task_option(spank), NULL},
                environment, NULL);
        if (!lacks_verdict(run) || is_tolerated(run, settings) || has_entered_container())
            return false;
        /* A node that is healthy now may have been faulty a moment ago. */
        bool healthy = is_healthy(settings);
        if (healthy ? was_healthy : time(NULL) >= deadline)
            return !healthy;
        if (!healthy)
            sleep(1);
        was_healthy |= healthy;
    }
}

static void requeue(spank_t spank, const struct settings *settings, const char *node, bool faulty)
{
    struct requeue_request request = {
        .node = node, .node_is_faulty = faulty, .latest_seconds = settings->requeue_seconds};
    uint32_t step = 0;

    spank_get_item(spank, S_JOB_ID, &request.job);
    spank_get_item(spank, S_JOB_STEPID, &step);
    request.is_script = step == SLURM_BATCH_SCRIPT;
    requeue_job(&request);
}

static int check(spank_t spank, const struct settings *settings, const char *node)
{
    char where[HOST_NAME_MAX + 8];
    struct run run;
    bool faulty = run_check(&run, spank, settings);
    int result = 0;

    snprintf(where, sizeof where, "on %s", node);
    if (run.status != RUN_OK) {
        /* Nobody has promised that a step's own grid fits here. */
        bool misplaced = run.status != RUN_BAD_INPUT && !task_variable(spank, EXPORTED FIT, NULL);

        result = give_up(&run, settings, where);
        if (has_entered_container())
            slurm_error("occd: another plugin has entered the task's container first: in "
                        "plugstack.conf, occd must come before Pyxis and its like");
        else if (result < 0 && (faulty || misplaced))
            requeue(spank, settings, node, faulty);
    } else if (*run.output) {
        run.output[strcspn(run.output, "\n")] = '\0';
        result = spank_setenv(spank, MAX_GRID, run.output, 1) == ESPANK_SUCCESS ? 0 : -1;
    }
    run_free(&run);
    return result;
}

/* This runs as the job's user, within the task's cgroups and with its GPU variables set. */
int slurm_spank_task_init(spank_t spank, int count, char **words)
{
    struct settings settings;

    /* No part of the job has the option. */
    if (!task_variable(spank, EXPORTED DIRECTORY, NULL))
        return 0;
    spank_unsetenv(spank, EXPORTED PLAN);
    steps_clean_task(spank);
    /* The OCCD_MAX_GRID that a step inherits is that of other GPUs. */
    spank_unsetenv(spank, MAX_GRID);
    const char *list = task_option(spank);
    if (!list || !strcmp(list, "none"))
        return 0;
    /* Slurm counts GPUs in this order. CUDA's own puts the fastest first. */
    spank_setenv(spank, "CUDA_DEVICE_ORDER", "PCI_BUS_ID", 0);

    const char *node = task_variable(spank, "SLURMD_NODENAME", "this node");
    if (!settings_read(&settings, count, words, node) || check(spank, &settings, node) < 0)
        _exit(EXIT_FAILURE);
    return 0;
}
