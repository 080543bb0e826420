/* Sends a batch job back to the queue from one of its tasks, with its owner's rights. */
#include "client/cluster/slurm/plugin/plugin.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* A build that has changed since the submission may fit on no node, so the moves must end. */
#define MOST_MOVES 3
#define ID_SIZE 32

static bool lists(const char *hosts, const char *node)
{
    void *list = hosts ? slurm_hostlist_create(hosts) : NULL; /* its type differs by release */
    bool found = list && slurm_hostlist_find(list, node) >= 0;

    if (list)
        slurm_hostlist_destroy(list);
    return found;
}

/* The sum of a node's gpu:h20:2(S:0,1),gpu:h100:1,nic:4K for `kind`, such as gpu or gpu:h20. */
static uint64_t count_gres(const char *gres, const char *kind, size_t length)
{
    uint64_t sum = 0;

    while (gres && *gres) {
        size_t end = strcspn(gres, ",(");
        const char *colon = memrchr(gres, ':', end);
        char *unit;

        if (colon && !strncmp(gres, kind, length) && gres[length] == ':') {
            uint64_t count = strtoull(colon + 1, &unit, 10);

            for (const char *units = "KMG"; *unit && strchr(units, *unit); units++)
                count *= 1024;
            sum += count;
        }
        gres += end;
        gres += *gres == '(' ? strcspn(gres, ")") : 0;
        gres += strspn(gres, "),");
    }
    return sum;
}

/* `requests` is as in gres/gpu:h100:2,cpu=4, or gres:gpu:2 before Slurm 23.02. */
static bool has_as_many(const node_info_t *other, const node_info_t *faulty, const char *requests)
{
    for (const char *kind = requests; kind && (kind = strstr(kind, "gres")) && kind[4];) {
        kind += strlen("gres/");
        size_t end = strcspn(kind, ","), length = strcspn(kind, ":=,");

        if (kind[length] == ':' && strspn(kind + length + 1, "0123456789kK") < end - length - 1)
            length += 1 + strcspn(kind + length + 1, ":=,");
        if (count_gres(other->gres, kind, length) < count_gres(faulty->gres, kind, length))
            return false;
        kind += end;
    }
    return true;
}

static bool could_stand_in(const node_info_t *other, const node_info_t *faulty,
                           const slurm_job_info_t *job)
{
    uint32_t state = other->node_state & NODE_STATE_BASE;
    bool serves =
        (state == NODE_STATE_IDLE || state == NODE_STATE_MIXED || state == NODE_STATE_ALLOCATED) &&
        !(other->node_state & (NODE_STATE_DRAIN | NODE_STATE_FAIL | NODE_STATE_RES));
    bool same_features =
        other->features && faulty->features && !strcmp(other->features, faulty->features);

    return other->name && serves && (!job->features || same_features) &&
           other->cpus >= faulty->cpus && other->sockets >= faulty->sockets &&
           other->real_memory >= faulty->real_memory && other->tmp_disk >= job->pn_min_tmp_disk &&
           has_as_many(other, faulty, job->tres_per_job) &&
           has_as_many(other, faulty, job->tres_per_node) &&
           has_as_many(other, faulty, job->tres_per_socket) &&
           has_as_many(other, faulty, job->tres_per_task) && !lists(job->nodes, other->name) &&
           !lists(job->exc_nodes, other->name);
}

/* Without a node that can stand in, excluding this one could leave the job waiting for ever. */
static bool has_stand_in(const slurm_job_info_t *job, const char *node)
{
    partition_info_msg_t *partitions = NULL;
    node_info_msg_t *nodes = NULL;
    const node_info_t *faulty = NULL;
    const char *members = NULL;
    bool found = false;

    if (job->resv_name || job->het_job_id || job->contiguous || lists(job->req_nodes, node))
        return false;
    slurm_load_partitions(0, &partitions, SHOW_ALL);
    slurm_load_node(0, &nodes, SHOW_ALL);
    for (uint32_t i = 0; partitions && i < partitions->record_count; i++) {
        if (job->partition && !strcmp(partitions->partition_array[i].name, job->partition))
            members = partitions->partition_array[i].nodes;
    }
    for (uint32_t i = 0; nodes && i < nodes->record_count; i++) {
        if (nodes->node_array[i].name && !strcmp(nodes->node_array[i].name, node))
            faulty = &nodes->node_array[i];
    }
    for (uint32_t i = 0; faulty && !found && i < nodes->record_count; i++)
        found = could_stand_in(&nodes->node_array[i], faulty, job) &&
                lists(members, nodes->node_array[i].name);
    slurm_free_partition_info_msg(partitions);
    slurm_free_node_info_msg(nodes);
    return found;
}

/* The plain number of an array's last task stands for the whole array. */
static void name_job(const slurm_job_info_t *job, uint32_t number, char id[ID_SIZE])
{
    if (job->array_task_id != NO_VAL)
        snprintf(id, ID_SIZE, "%" PRIu32 "_%" PRIu32, job->array_job_id, job->array_task_id);
    else
        snprintf(id, ID_SIZE, "%" PRIu32, job->het_job_id ? job->het_job_id : number);
}

/* Slurm answers for the tasks of an array in `results`. Returns one of Slurm's errors, or 0. */
static int error_of(int result, job_array_resp_msg_t *results)
{
    int error = result == SLURM_SUCCESS ? 0 : errno ? errno : result;

    for (uint32_t i = 0; results && !error && i < results->job_array_count; i++)
        error = (int)results->error_code[i];
    slurm_free_job_array_resp(results);
    return error;
}

static bool exclude(const slurm_job_info_t *job, char *id, const char *node)
{
    job_array_resp_msg_t *results = NULL;
    job_desc_msg_t change;

    slurm_init_job_desc_msg(&change);
    change.job_id_str = id;
    if (asprintf(&change.exc_nodes, "%s%s%s", job->exc_nodes ? job->exc_nodes : "",
                 job->exc_nodes ? "," : "", node) < 0)
        return false;
    int result = slurm_update_job2(&change, &results);
    int error = error_of(result, results);
    free(change.exc_nodes);
    return !error;
}

static void requeue(const slurm_job_info_t *job, const struct requeue_request *request)
{
    /* The script has passed on its node, so a step that fails there has changed something. */
    bool on_new_node = request->is_script || !lists(job->batch_host, request->node);
    job_array_resp_msg_t *results = NULL;
    char id[ID_SIZE];

    if (!job->batch_flag || (job->job_state & JOB_STATE_BASE) != JOB_RUNNING ||
        (!request->node_is_faulty && (!on_new_node || job->restart_cnt >= MOST_MOVES)))
        return;
    if (!request->is_script && time(NULL) - job->start_time > request->latest_seconds) {
        slurm_error("occd: the job is not requeued, since it has run for more than %d s",
                    request->latest_seconds);
        return;
    }
    bool can_move = has_stand_in(job, request->node);
    if (!can_move && !request->node_is_faulty)
        return;

    /* Slurm ends the job's tasks at once, and only a pending job can be changed. */
    signal(SIGTERM, SIG_IGN);
    name_job(job, request->job, id);
    int result = slurm_requeue2(id, 0, &results);
    int error = error_of(result, results);
    if (!error)
        slurm_error("occd: the job is requeued%s%s",
                    can_move && exclude(job, id, request->node) ? ", and kept off " : " from ",
                    request->node);
    else if (error != ESLURM_JOB_PENDING) /* another of its tasks was first */
        slurm_error("occd: the job cannot be requeued: %s", slurm_strerror(error));
}

void requeue_job(const struct requeue_request *request)
{
    job_info_msg_t *jobs = NULL;
    const slurm_job_info_t *job = request->latest_seconds ? load_job(request->job, &jobs) : NULL;

    if (job)
        requeue(job, request);
    slurm_free_job_info_msg(jobs);
}
