/*
 * The SMs that thread-block clusters reach. A cluster stays inside one of the groups that the
 * driver makes of the SMs: one for each GPC, and a few singletons of just one pair.
 */
#include "daemon/model/capacity.h"

#define MOST_GROUPS 12

/* SMs in each group, from one card of each model: SemiAnalysisAI/InferenceX, ubenchX/gpc_query. */
static const struct {
    const char *names[2];
    int sms;
    uint8_t groups[MOST_GROUPS];
} published[] = {
    {{"NVIDIA H100 80GB HBM3", "NVIDIA H200"}, 132, {18, 18, 16, 16, 16, 16, 16, 8, 2, 2, 2, 2}},
    {{"NVIDIA B200", "NVIDIA B300 SXM6 AC"}, 148, {20, 20, 20, 18, 18, 18, 18, 10, 2, 2, 2}},
    {{"NVIDIA GB200", ""}, 152, {20, 20, 20, 20, 20, 18, 18, 12, 2, 2}},
};

int model_published_reach(const struct proto_device *device, int size)
{
    int reach = 0;

    for (size_t i = 0; i < sizeof published / sizeof published[0]; i++) {
        if (published[i].sms != device->sms || !device->name[0] ||
            (strcmp(published[i].names[0], device->name) != 0 &&
             strcmp(published[i].names[1], device->name) != 0))
            continue;
        for (size_t group = 0; group < MOST_GROUPS; group++)
            reach += round_down(published[i].groups[group], size);
    }
    return reach;
}

/* The most SMs that are left over, whatever the sizes of the GPCs. */
static int64_t most_left_over(const struct model_arch *arch, const struct model_clusters *clusters)
{
    /* No published card has more singletons than this. */
    int64_t gpcs = arch->gpcs, singletons = gpcs / 2, size = clusters->size;
    /* SMs come in pairs, so only a missing one can leave another single. */
    int64_t single = clusters->missing + clusters->total % MODEL_SMS_PER_TPC;

    if (size == MODEL_SMS_PER_TPC)
        return gpcs && !clusters->whole_pairs ? least_of(single, gpcs + singletons) : single;
    if (gpcs == 0 || size > arch->max_cluster)
        return clusters->total;
    if (!clusters->whole_pairs)
        single = size % 2 ? gpcs : least_of(single, gpcs);
    return gpcs * (size - 2) + single + singletons * MODEL_SMS_PER_TPC;
}

int64_t model_cluster_reach(const struct model_gpu *gpu, struct model_clusters clusters)
{
    int64_t size = clusters.size, left = most_of(clusters.total - clusters.missing, 0), by_rule = 0;
    /* The count was taken without the unreached SMs. Each further one spoils at most a cluster. */
    int64_t taken = most_of(clusters.missing - gpu->unreached_sms, 0);

    if (gpu->cluster_faults.beside && taken > 0)
        return 0;
    if (!gpu->cluster_faults.layout)
        by_rule = most_of(left - most_left_over(gpu->arch, &clusters), 0);
    return least_of(most_of(clusters.counted - taken * size, divide_up64(by_rule, size) * size),
                    left / size * size);
}
