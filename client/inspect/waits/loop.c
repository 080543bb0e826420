#include "client/inspect/waits/loop.h"

#define LONGEST_LAP 192 /* instructions */
#define LONGEST_FENCED_LAP 24
#define MOST_VISITS 512
#define VISIT_SLOTS 1024
#define DATA_FLOW_LAPS 3 /* a value may take some laps to reach its use */

struct visit {
    size_t at;
    uint16_t from, depth;
};

/* A breadth-first search of the instructions from `lowest` to `highest`. */
struct search {
    const struct inspect_code *code;
    size_t goal, lowest, highest;
    bool idle; /* only on paths that need not write to global memory */
    bool takes_shortcuts, met_shortcut;
    size_t count;
    struct visit visits[MOST_VISITS];
    uint16_t slots[VISIT_SLOTS]; /* a hash table of visits, counted from 1 */
};

/* The shortest way from a load back to itself. */
struct lap {
    size_t length, lowest, highest;
    struct stop {
        size_t at;
        struct inspect_step step;
        struct inspect_operands operands;
        bool reacts;        /* it depends on the loaded value */
        bool changes;       /* it depends on anything that differs from lap to lap */
        bool reads_settled; /* and on something that does not */
    } stops[LONGEST_LAP];
};

static bool overlap(const struct inspect_places *one, const struct inspect_places *other)
{
    uint64_t common = 0;

    for (size_t i = 0; i < INSPECT_PLACES / 64; i++)
        common |= one->bits[i] & other->bits[i];
    return common;
}

static void mark(struct inspect_places *set, const struct inspect_places *places, bool member)
{
    for (size_t i = 0; i < INSPECT_PLACES / 64; i++)
        set->bits[i] = member ? set->bits[i] | places->bits[i] : set->bits[i] & ~places->bits[i];
}

static void enqueue(struct search *search, size_t at, size_t from, unsigned depth)
{
    size_t slot = at / 4 * 40503 / 16 % VISIT_SLOTS;

    if (at < search->lowest || at > search->highest || search->count == MOST_VISITS)
        return;
    for (; search->slots[slot]; slot = (slot + 1) % VISIT_SLOTS)
        if (search->visits[search->slots[slot] - 1].at == at)
            return;
    search->visits[search->count++] = (struct visit){at, (uint16_t)from, (uint16_t)depth};
    search->slots[slot] = (uint16_t)search->count;
}

/* The visit that leads to the goal, or NULL. */
static const struct visit *find_way(struct search *search, size_t start)
{
    search->count = 0;
    memset(search->slots, 0, sizeof search->slots);
    enqueue(search, start, 0, 0);
    for (size_t i = 0; i < search->count && search->visits[i].depth < LONGEST_LAP; i++) {
        const struct visit *visit = &search->visits[i];
        struct inspect_step step = search->code->step(search->code, visit->at);
        bool jumps = step.action == INSPECT_BRANCHES;
        bool goes_on = step.conditional || (!jumps && step.action != INSPECT_LEAVES);

        if (search->idle && i > 0 &&
            (step.action == INSPECT_UPDATES ||
             (step.action == INSPECT_STORES && !step.conditional)))
            continue;
        search->met_shortcut |= step.shortcut;
        jumps = jumps && (search->takes_shortcuts || !step.shortcut);
        if ((jumps && step.target == search->goal) || (goes_on && step.next == search->goal))
            return visit;
        if (goes_on)
            enqueue(search, step.next, i, visit->depth + 1u);
        if (jumps)
            enqueue(search, step.target, i, visit->depth + 1u);
    }
    return NULL;
}

static void trace_lap(const struct search *search, const struct visit *visit, struct lap *lap)
{
    const struct inspect_code *code = search->code;

    lap->length = visit->depth + 1u;
    lap->lowest = lap->highest = visit->at;
    for (size_t i = lap->length; i--; visit = &search->visits[visit->from]) {
        memset(&lap->stops[i], 0, sizeof lap->stops[i]);
        lap->stops[i].at = visit->at;
        lap->stops[i].step = code->step(code, visit->at);
        code->operands(code, visit->at, &lap->stops[i].operands);
        lap->lowest = visit->at < lap->lowest ? visit->at : lap->lowest;
        lap->highest = visit->at > lap->highest ? visit->at : lap->highest;
    }
}

static void follow_loaded_value(struct lap *lap)
{
    struct inspect_places loaded = {0};

    for (size_t i = 0; i < DATA_FLOW_LAPS * lap->length; i++) {
        size_t index = i % lap->length;
        const struct inspect_operands *operands = &lap->stops[index].operands;
        bool reacts =
            index == 0 || overlap(&operands->reads, &loaded) || overlap(&operands->guard, &loaded);

        if (reacts || !operands->keeps)
            mark(&loaded, &operands->writes, reacts);
        lap->stops[index].reacts = reacts;
    }
}

/*
 * Compilers often compute one address anew in each lap. So all that is written starts as changing,
 * and settles once it is computed from settled values alone. A counter never does.
 */
static bool stays_in_place(struct lap *lap)
{
    struct inspect_places changing = {0};
    bool moves = false;

    for (size_t i = 0; i < lap->length; i++)
        mark(&changing, &lap->stops[i].operands.writes, true);
    for (size_t i = 0; i < (DATA_FLOW_LAPS + 1) * lap->length; i++) {
        size_t index = i % lap->length;
        const struct inspect_operands *operands = &lap->stops[index].operands;
        bool changes = index == 0 || operands->varies ||
                       lap->stops[index].step.action == INSPECT_WATCHES ||
                       overlap(&operands->reads, &changing);
        struct inspect_places settled = operands->reads;

        mark(&settled, &changing, false);
        moves |= i >= DATA_FLOW_LAPS * lap->length && overlap(&operands->address, &changing);
        lap->stops[index].reads_settled = overlap(&settled, &settled);
        lap->stops[index].changes = changes || overlap(&operands->guard, &changing);
        mark(&changing, &operands->writes, changes);
    }
    return !moves;
}

/*
 * cuDNN's persistent RNNs add a variable to the address in each lap. It is taken to be 0 where
 * nothing but loads use the sum, so that no bound is checked.
 */
static bool strides_without_bound(const struct lap *lap)
{
    const struct inspect_places *address = &lap->stops[0].operands.address;
    struct inspect_places read = {0};

    for (size_t i = 0; i < lap->length; i++) {
        mark(&read, &lap->stops[i].operands.reads, true);
        mark(&read, &lap->stops[i].operands.guard, true);
    }
    for (size_t i = 0; i < lap->length; i++) {
        const struct stop *stop = &lap->stops[i];
        bool uses = overlap(&stop->operands.reads, address);
        bool strides = uses && stop->reads_settled && !stop->reacts;
        bool checks =
            uses && stop->step.action != INSPECT_WATCHES && overlap(&stop->operands.writes, &read);

        if (overlap(&stop->operands.writes, address) ? !strides : checks)
            return false;
        if (stop->step.action == INSPECT_BRANCHES && stop->changes && !stop->reacts)
            return false;
    }
    return true;
}

/* Whether the side of a branch that the lap does not take leads out of the loop. */
static bool is_way_out(struct search *search, const struct lap *lap, size_t index)
{
    const struct inspect_step *step = &lap->stops[index].step;
    size_t taken = lap->stops[(index + 1) % lap->length].at;
    size_t other = taken == step->next ? step->target : step->next;

    if (step->action == INSPECT_LEAVES)
        return true;
    if (step->shortcut && taken == step->target)
        return false;
    search->lowest = lap->lowest;
    search->highest = lap->highest;
    search->idle = false;
    return other != search->goal && !find_way(search, other);
}

/*
 * The value must end the loop. Or it chooses what the loop does next, and no counter ends the loop
 * in its place: so a loop waits that takes up each piece of work when that is ready.
 */
static bool ends_by_value(struct search *search, const struct lap *lap)
{
    bool chooses = false, counts = false;

    for (size_t i = 1; i < lap->length; i++) {
        const struct inspect_step *step = &lap->stops[i].step;

        if (!step->conditional ||
            (step->action != INSPECT_BRANCHES && step->action != INSPECT_LEAVES))
            continue;
        if (lap->stops[i].reacts && is_way_out(search, lap, i))
            return true;
        chooses |= lap->stops[i].reacts;
        counts |= lap->stops[i].changes && !lap->stops[i].reacts;
    }
    return chooses && !counts;
}

static const struct visit *find_lap(struct search *search, const struct inspect_code *code,
                                    size_t at, bool takes_shortcuts)
{
    search->code = code;
    search->goal = at;
    search->lowest = 0;
    search->highest = code->bytes.size - 1;
    search->idle = true;
    search->takes_shortcuts = takes_shortcuts;
    search->met_shortcut = false;
    return find_way(search, at);
}

static bool is_waiting_lap(struct search *search, const struct visit *last)
{
    struct lap lap;

    if (!last)
        return false;
    trace_lap(search, last, &lap);
    follow_loaded_value(&lap);
    return (stays_in_place(&lap) || strides_without_bound(&lap)) && ends_by_value(search, &lap);
}

/*
 * Code that only some threads run may be where the loaded value is used. Or it may store, and only
 * the others wait. So both laps are tried.
 */
bool inspect_is_polled(const struct inspect_code *code, size_t at)
{
    struct search search;

    return is_waiting_lap(&search, find_lap(&search, code, at, false)) ||
           (search.met_shortcut && is_waiting_lap(&search, find_lap(&search, code, at, true)));
}

bool inspect_is_polled_past(const struct inspect_code *code, size_t fence)
{
    struct search search;
    const struct visit *visit = find_lap(&search, code, fence, false);

    for (; visit && visit->depth && visit->depth < LONGEST_FENCED_LAP;
         visit = &search.visits[visit->from])
        if (code->step(code, visit->at).action == INSPECT_LOADS &&
            inspect_is_polled(code, visit->at))
            return true;
    return false;
}
