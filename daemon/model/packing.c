/* What another resident kernel costs in the best launch order. */
#include "daemon/model/capacity.h"

#include <assert.h>

#define MOST_WARPS 256 /* of one SM */
/* Up to this many blocks the loss is searched for. Beyond, the average is as good a bound. */
#define MOST_SEARCHED 256

/* Our warps that the registers of a part of an SM hold beside so many of the other's. */
struct part {
    int most; /* of the other's */
    int beside[MOST_WARPS + 1];
};

struct pair {
    const struct model_block *ours, *other;
    struct model_occupancy ours_alone, other_alone;
    struct part half;
};

/* Lists no more than `wanted` of the other's warps. */
static void fill_partition(const struct pair *pair, int wanted, struct part *partition)
{
    const struct model_sm *sm = pair->ours->sm;
    int our_regs = model_reg_cost(pair->ours), other_regs = model_reg_cost(pair->other);
    int our_sgprs = model_sgpr_cost(pair->ours), other_sgprs = model_sgpr_cost(pair->other);

    partition->most = (int)least_of(wanted, sm->reg_file / other_regs);
    if (sm->sgpr_file)
        partition->most = (int)least_of(partition->most, sm->sgpr_file / other_sgprs);
    for (int warps = 0; warps <= partition->most; warps++) {
        int beside = (sm->reg_file - warps * other_regs) / our_regs;

        if (sm->sgpr_file)
            beside = (int)least_of(beside, (sm->sgpr_file - warps * other_sgprs) / our_sgprs);
        partition->beside[warps] = beside;
    }
}

/*
 * Our warps in two such parts, with the other's spread over them at best, as far as the SM has
 * slots for them. Negative for too many.
 */
static int best_split(const struct model_sm *sm, const struct part *part, int warps)
{
    int best = -1, slots = sm->warp_slots - warps;

    for (int here = warps / 2; here >= 0 && warps - here <= part->most && best < slots; here--)
        best = (int)most_of(best, part->beside[here] + part->beside[warps - here]);
    return (int)least_of(best, slots);
}

/* For up to `most_blocks` of the other's on one SM. */
static void pair_init(struct pair *pair, const struct model_block *ours,
                      const struct model_block *other, int most_blocks)
{
    struct part quarter;

    pair->ours = ours;
    pair->other = other;
    model_occupancy(ours, &pair->ours_alone);
    model_occupancy(other, &pair->other_alone);
    int wanted = (int)least_of(most_blocks, pair->other_alone.blocks) * pair->other_alone.warps;
    if (ours->sm->partitions == 2) {
        fill_partition(pair, wanted, &pair->half);
        return;
    }
    assert(ours->sm->partitions == 4);
    fill_partition(pair, wanted, &quarter);
    pair->half.most = (int)least_of(wanted, 2 * (int64_t)quarter.most);
    for (int warps = 0; warps <= pair->half.most; warps++)
        pair->half.beside[warps] = best_split(ours->sm, &quarter, warps);
}

/* Our blocks on an SM that holds `count` of the other's, which must fit there. */
static int blocks_beside(const struct pair *pair, int count)
{
    const struct model_block *ours = pair->ours, *other = pair->other;
    const struct model_sm *sm = ours->sm;
    int warps = best_split(sm, &pair->half, count * pair->other_alone.warps);
    int64_t blocks = least_of(pair->ours_alone.blocks, warps / pair->ours_alone.warps);

    if (model_smem_cost(ours))
        blocks = least_of(blocks,
                          (sm->smem_pool - count * model_smem_cost(other)) / model_smem_cost(ours));
    if (pair->ours_alone.limits[PROTO_BLOCKS] != MODEL_NO_LIMIT &&
        pair->other_alone.limits[PROTO_BLOCKS] != MODEL_NO_LIMIT)
        blocks = least_of(blocks, sm->block_slots - count);
    if (sm->barrier_pool && ours->barriers)
        blocks =
            least_of(blocks, (sm->barrier_pool_max - count * other->barriers) / ours->barriers);
    return (int)most_of(blocks, 0);
}

/* The least loss if SMs could be split: the best mix of two loads that averages count / sms. */
static int64_t average_loss(const int *loss, int most, int64_t count, int64_t sms)
{
    int64_t best = INT64_MAX, below = count / sms;

    if (below == most)
        return loss[most] * sms;
    for (int light = 0; light <= below; light++) {
        for (int heavy = (int)below + 1; heavy <= most; heavy++) {
            int64_t scaled =
                loss[light] * (heavy * sms - count) + loss[heavy] * (count - light * sms);

            best = least_of(best, divide_up64(scaled, heavy - light));
        }
    }
    return best;
}

/* The least loss with whole SMs, if there were any number of them. */
static int64_t searched_loss(const int *loss, int most, int count)
{
    int best[MOST_SEARCHED + 1]; /* for at least so many blocks */

    assert(count > 0);
    for (int placed = 0; placed <= count; placed++)
        best[placed] = placed * loss[1];
    for (int load = 2; load <= most; load++) {
        /* A load is passed over if a heavier one costs the same, or lighter ones cost no more. */
        if ((load < most && loss[load + 1] == loss[load]) ||
            loss[load] >= best[least_of(load, count)])
            continue;
        for (int placed = 1; placed <= count; placed++)
            best[placed] =
                (int)least_of(best[placed], best[most_of(placed - load, 0)] + loss[load]);
    }
    return best[count];
}

int64_t model_best_packing(const struct model_block *ours, const struct model_block *other,
                           int64_t count, int64_t sms)
{
    int loss[MOST_WARPS + 1] = {0}; /* our blocks that so many of the other's cost one SM */
    struct pair pair;

    pair_init(&pair, ours, other, MODEL_NO_LIMIT);
    int most = pair.other_alone.blocks;
    if (count > most * sms)
        return -1;
    for (int load = 1; load <= most; load++)
        loss[load] = pair.ours_alone.blocks - blocks_beside(&pair, load);
    int64_t lost = average_loss(loss, most, count, sms);
    if (count <= MOST_SEARCHED && loss[1] > 0)
        lost = most_of(lost, searched_loss(loss, most, (int)count));
    return pair.ours_alone.blocks * sms - lost;
}

bool model_can_share(const struct model_block *ours, int blocks, const struct model_block *other)
{
    struct pair pair;

    pair_init(&pair, ours, other, 1);
    return blocks_beside(&pair, 1) >= blocks;
}
