/* Basic blocks, their edges and their loops, from the marks that a scan has left. */
#include "client/inspect/waits/flow.h"

#include <stdlib.h>

#define MOST_BLOCKS (1 << 18)
#define DEEPEST_CALL 12
#define LONGEST_WAY_TO_A_TRAP 8 /* blocks. A message may be printed first */
#define STEPS_FOR_A_BLOCK 16
#define STEPS_FOR_AN_INSTRUCTION 4

/* The numbers of the first blocks. The two ends have no code. */
enum {
    END,
    TRAP,
    ENTRY
};

/* One copy of a function, for one chain of calls. The first is that of the function searched. */
struct copy {
    const struct inspect_function *function;
    uint32_t start, caller;
    uint32_t after; /* the block to which it returns */
    uint8_t frame;
};

/* A block while the others are still being found. Its copy and its start are its key. */
struct site {
    uint32_t copy, start;
    uint32_t end, first_edge;
    struct inspect_contents has;
};

#define BACKWARD 1u

/* The offsets that a function's branches and calls lead to, in order. BACKWARD is added to some. */
struct targets {
    const struct inspect_function *function;
    struct proto_buffer offsets;
};

struct builder {
    struct inspect_flow *flow;
    struct proto_buffer copies, edges;
    struct set sites, targets;
    bool called_hidden; /* what a pointer may call is copied once, which is enough to show its loops
                         */
};

void *inspect_allocated(struct inspect_flow *flow, void *memory)
{
    if (!memory) {
        flow->no_memory = true;
        flow->steps = 0;
    }
    return memory;
}

/* The position of the first item at or after an offset, where each item starts with its own. */
static size_t find_offset(const struct proto_buffer *items, size_t size, uint32_t offset)
{
    size_t low = 0, high = items->length / size;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (*(const uint32_t *)(items->data + middle * size) < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t inspect_find_mark(const struct inspect_function *function, uint32_t offset)
{
    return find_offset(&function->marks, sizeof(struct inspect_mark), offset);
}

static int compare_offsets(const void *one, const void *other)
{
    uint32_t first = *(const uint32_t *)one, second = *(const uint32_t *)other;

    return (first > second) - (first < second);
}

/* The first target at or after an offset, or else the end of the code. */
static uint32_t next_target(struct builder *builder, const struct inspect_function *function,
                            uint32_t offset)
{
    struct targets *targets = set_add(&builder->targets, &(struct targets){.function = function});
    uint32_t end = (uint32_t)function->code.size;

    if (!inspect_allocated(builder->flow, targets))
        return end;
    struct proto_buffer *offsets = &targets->offsets;
    if (!offsets->length) {
        ARRAY_EACH (struct inspect_mark, mark, function->marks)
            if ((mark->action == INSPECT_BRANCHES || mark->callee == function) &&
                (uint32_t)mark->target < end)
                array_add(offsets,
                          &(uint32_t){(uint32_t)mark->target + (mark->target <= (int32_t)mark->at)},
                          sizeof end);
        if (!inspect_allocated(builder->flow, offsets->state ? NULL : array_add(offsets, &end, 4)))
            return end;
        qsort(offsets->data, ARRAY_COUNT(uint32_t, *offsets), sizeof end, compare_offsets);
        inspect_spend(builder->flow, ARRAY_COUNT(struct inspect_mark, function->marks));
    }
    return ARRAY_ITEMS(uint32_t, *offsets)[find_offset(offsets, sizeof end, offset)];
}

static struct copy copy_at(const struct builder *builder, uint32_t number)
{
    return ARRAY_ITEMS(struct copy, builder->copies)[number];
}

static uint32_t block_at(struct builder *builder, uint32_t copy, uint32_t start)
{
    if (start >= copy_at(builder, copy).function->code.size)
        return END;
    struct site *site = set_add(&builder->sites, &(struct site){.copy = copy, .start = start});
    return inspect_allocated(builder->flow, site) ? (uint32_t)set_position(&builder->sites, site)
                                                  : END;
}

static void add_edge(struct builder *builder, uint32_t to)
{
    inspect_spend(builder->flow, STEPS_FOR_A_BLOCK);
    inspect_allocated(builder->flow, array_add(&builder->edges, &to, sizeof to));
}

/* False if the call is recursive. The loops of its callee are then among the blocks already. */
static bool enter(struct builder *builder, uint32_t caller, const struct inspect_function *callee,
                  uint32_t start, uint32_t after)
{
    struct copy copy = {callee, start, caller, after,
                        (uint8_t)(copy_at(builder, caller).frame + 1)};

    for (uint32_t at = caller;; at = copy_at(builder, at).caller) {
        if (copy_at(builder, at).function == callee && copy_at(builder, at).start == start)
            return false;
        if (at == 0)
            break;
    }
    if (copy.frame > DEEPEST_CALL)
        builder->flow->steps = 0;
    if (inspect_allocated(builder->flow, array_add(&builder->copies, &copy, sizeof copy)))
        add_edge(builder,
                 block_at(builder, (uint32_t)ARRAY_COUNT(struct copy, builder->copies) - 1, start));
    return true;
}

/*
 * The tables behind a switch or a function pointer are not read. So such a jump or call is taken
 * to lead to all the later code that nothing else leads into.
 */
static void add_hidden_edges(struct builder *builder, uint32_t copy,
                             const struct inspect_mark *from, uint32_t after)
{
    const struct inspect_function *function = copy_at(builder, copy).function;
    const struct inspect_mark *marks = ARRAY_ITEMS(struct inspect_mark, function->marks);
    size_t count = ARRAY_COUNT(struct inspect_mark, function->marks);
    bool calls = from->action == INSPECT_CALLS;

    for (size_t i = (size_t)(from - marks); i + 1 < count && inspect_spend(builder->flow, 1); i++) {
        const struct inspect_mark *mark = &marks[i];

        /* NVIDIA's code ends in a branch to itself, which never runs. */
        if (mark->action < INSPECT_BRANCHES || mark->conditional || mark->returns ||
            marks[i + 1].target == (int32_t)marks[i + 1].at ||
            next_target(builder, function, mark->next) <= mark->next + (calls ? BACKWARD : 0))
            continue;
        if (calls)
            enter(builder, copy, function, mark->next, after);
        else
            add_edge(builder, block_at(builder, copy, mark->next));
    }
}

/* Returns whether the mark leads into a copy of its callee. */
static bool add_edges(struct builder *builder, uint32_t copy, const struct inspect_mark *mark)
{
    uint32_t after = copy_at(builder, copy).after;

    if (mark->conditional)
        add_edge(builder, block_at(builder, copy, mark->next));
    switch (mark->action) {
    case INSPECT_BRANCHES:
        add_edge(builder, block_at(builder, copy, (uint32_t)mark->target));
        break;
    case INSPECT_JUMPS:
        add_hidden_edges(builder, copy, mark, after);
        break;
    case INSPECT_CALLS:
        after = mark->returns ? block_at(builder, copy, mark->next) : after;
        if (mark->callee && enter(builder, copy, mark->callee, (uint32_t)mark->target, after))
            return true;
        add_edge(builder, after);
        if (!mark->callee && copy == 0 && !builder->called_hidden) {
            builder->called_hidden = true;
            add_hidden_edges(builder, copy, mark, after);
        }
        break;
    default:
        add_edge(builder, mark->action == INSPECT_RETURNS ? after
                          : mark->action == INSPECT_TRAPS ? TRAP
                                                          : END);
    }
    return false;
}

/* Finds where a block ends, and the blocks that follow it. */
static void explore(struct builder *builder, size_t number)
{
    struct site site = *(struct site *)set_at(&builder->sites, number);
    const struct inspect_function *function = copy_at(builder, site.copy).function;
    struct inspect_mark *marks = ARRAY_ITEMS(struct inspect_mark, function->marks), *last = NULL;

    site.first_edge = (uint32_t)ARRAY_COUNT(uint32_t, builder->edges);
    site.end = next_target(builder, function, site.start + BACKWARD + 1) & ~BACKWARD;
    for (size_t i = inspect_find_mark(function, site.start);
         !last && i < ARRAY_COUNT(struct inspect_mark, function->marks) && marks[i].at < site.end;
         i++) {
        marks[i].reached |= function == builder->flow->function;
        site.has.actions |= (uint16_t)(1 << marks[i].action);
        site.has.may_watch |= inspect_may_watch(&marks[i]);
        site.has.counts |= marks[i].counts;
        last = marks[i].action >= INSPECT_BRANCHES ? &marks[i] : NULL;
        inspect_spend(builder->flow, 1);
    }
    if (last) {
        site.end = (uint32_t)least_of(last->next, (int64_t)function->code.size);
        site.has.spins = last->spins && (uint32_t)last->target == site.start;
        site.has.enters_callee = add_edges(builder, site.copy, last);
        site.has.may_watch |= last->action == INSPECT_CALLS && !site.has.enters_callee &&
                              function->signs & INSPECT_SIGN_CALLED_WATCH;
    } else {
        add_edge(builder, block_at(builder, site.copy, site.end));
    }
    *(struct site *)set_at(&builder->sites, number) = site;
}

/* Now that no more blocks come, they can point at one another. */
static bool link_blocks(const struct builder *builder)
{
    struct inspect_flow *flow = builder->flow;
    size_t count = builder->sites.count, end = ARRAY_COUNT(uint32_t, builder->edges);

    if (!inspect_allocated(flow, flow->blocks = calloc(count, sizeof *flow->blocks)) ||
        !inspect_allocated(flow, flow->edges = calloc(end + 1, sizeof *flow->edges)) ||
        !inspect_allocated(flow, flow->in_order = calloc(count, sizeof(struct inspect_block *))))
        return false;
    flow->entry = &flow->blocks[ENTRY];
    flow->trap = &flow->blocks[TRAP];
    flow->blocks[END].function = flow->trap->function = flow->function;
    for (size_t i = count; i-- > ENTRY;) {
        const struct site *site = set_at(&builder->sites, i);
        struct inspect_block *block = &flow->blocks[i];

        block->function = copy_at(builder, site->copy).function;
        block->frame = copy_at(builder, site->copy).frame;
        block->start = site->start;
        block->end = site->end;
        block->has = site->has;
        block->out = &flow->edges[site->first_edge];
        for (; end > site->first_edge; end--, block->out_count++) {
            struct inspect_block *to =
                &flow->blocks[ARRAY_ITEMS(uint32_t, builder->edges)[end - 1]];

            flow->edges[end - 1] = (struct inspect_edge){block, to, to->in};
            to->in = &flow->edges[end - 1];
        }
    }
    return true;
}

static void order_blocks(struct inspect_flow *flow)
{
    uint32_t walk = ++flow->walks;

    inspect_push(flow, flow->entry);
    for (struct inspect_block *block; (block = inspect_pop(flow, 0));) {
        if (block->walk != walk) {
            block->walk = walk;
            block->order = (uint32_t)flow->count;
            flow->in_order[flow->count++] = block;
        }
        /* Until a block is finished, `last_descendant` counts the edges that were followed. */
        if (block->last_descendant == block->out_count) {
            block->last_descendant = (uint32_t)flow->count - 1;
            continue;
        }
        struct inspect_block *next = block->out[block->last_descendant++].to;
        inspect_push(flow, block);
        if (next->walk != walk)
            inspect_push(flow, next);
    }
}

static bool descends(const struct inspect_block *block, const struct inspect_block *ancestor)
{
    return block->order >= ancestor->order && block->order <= ancestor->last_descendant;
}

/* A header's loop has the descendants that lead back to it. Inner loops are found first. */
static void find_loops(struct inspect_flow *flow)
{
    for (size_t i = flow->count; i-- && flow->steps > 0;) {
        struct inspect_block *header = flow->in_order[i];
        uint32_t walk = header->walk = ++flow->walks;

        for (struct inspect_block *block = header; block; block = inspect_pop(flow, 0))
            for (struct inspect_edge *edge = block->in; edge; edge = edge->next_in) {
                struct inspect_block *from = edge->from;

                if (!inspect_spend(flow, 1) || !descends(from, header))
                    continue;
                header->loop = header;
                if (from->walk == walk)
                    continue;
                from->walk = walk;
                if (!from->loop)
                    from->loop = header;
                else if (from->loop == from && !from->outer)
                    from->outer = header;
                inspect_push(flow, from);
            }
    }
}

void inspect_build_flow(struct inspect_flow *flow, struct inspect_function *function, int64_t steps)
{
    struct builder builder = {.flow = flow,
                              .sites = SET_OF(struct site, end),
                              .targets = SET_OF(struct targets, offsets)};

    *flow = (struct inspect_flow){
        .function = function, .steps = steps, .values = SET_OF(struct inspect_known_value, value)};
    inspect_allocated(flow, array_add(&builder.copies, &(struct copy){.function = function},
                                      sizeof(struct copy)));
    for (uint32_t i = END; i <= ENTRY; i++)
        inspect_allocated(flow, set_add(&builder.sites, &(struct site){.copy = i - ENTRY}));
    for (size_t i = ENTRY; i < builder.sites.count && flow->steps > 0; i++) {
        explore(&builder, i);
        if (builder.sites.count > MOST_BLOCKS)
            flow->steps = 0;
    }
    if (flow->steps > 0 && link_blocks(&builder)) {
        order_blocks(flow);
        find_loops(flow);
    }
    ARRAY_EACH (struct inspect_mark, mark, function->marks)
        flow->partial |= mark->action < INSPECT_BRANCHES && !mark->reached;
    ARRAY_EACH (struct targets, targets, builder.targets.items)
        proto_buffer_free(&targets->offsets);
    set_free(&builder.targets);
    set_free(&builder.sites);
    proto_buffer_free(&builder.copies);
    proto_buffer_free(&builder.edges);
}

static struct inspect_decoded nothing_decoded;

void inspect_free_flow(struct inspect_flow *flow)
{
    for (size_t i = 0; i < flow->count; i++)
        if (flow->in_order[i]->decoded != &nothing_decoded)
            free(flow->in_order[i]->decoded);
    free(flow->blocks);
    free(flow->edges);
    free(flow->in_order);
    proto_buffer_free(&flow->stack);
    proto_buffer_free(&flow->trace.members);
    set_free(&flow->values);
}

bool inspect_in_loop(const struct inspect_block *block, const struct inspect_block *loop)
{
    const struct inspect_block *around = block->loop;

    if (!loop || !descends(block, loop))
        return !loop;
    while (around && around->order > loop->order)
        around = around->outer;
    return around == loop;
}

struct inspect_block *inspect_next_block(struct inspect_flow *flow,
                                         const struct inspect_block *loop,
                                         const struct inspect_block *block)
{
    const struct inspect_block *first = loop ? loop : flow->entry;

    for (size_t i = block ? block->order + 1 : first->order;
         i <= first->last_descendant && inspect_spend(flow, 1); i++)
        if (inspect_in_loop(flow->in_order[i], loop))
            return flow->in_order[i];
    return NULL;
}

/* Decodes the instruction at that offset as the block's next node. */
static void decode_node(struct inspect_block *block, uint32_t at)
{
    struct inspect_decoded *decoded = block->decoded;
    struct inspect_node *node = &decoded->nodes[decoded->count];
    struct inspect_instruction *is = &node->is;
    uint64_t hint = 0;

    *node = (struct inspect_node){.is.frame = block->frame, .block = block, .at = at};
    block->function->decode(block->function, at, decoded->count ? &node[-1].is : NULL, is);
    /* The copy of the callee shows what a call really writes. */
    if (is->action == INSPECT_CALLS && block->has.enters_callee)
        is->result_count = 0;
    for (size_t i = 0; i < is->result_count; i++)
        for (unsigned k = 0, place = is->results[i].first; k < is->results[i].count; k++, place++) {
            decoded->written[place / 64] |= (uint64_t)1 << place % 64;
            hint |= (uint64_t)1 << place % 64;
        }
    decoded->hints[decoded->count++] = hint;
}

struct inspect_decoded *inspect_decode_block(struct inspect_flow *flow, struct inspect_block *block)
{
    size_t most = (block->end - block->start) / block->function->shortest + 1;
    struct inspect_decoded *decoded = block->decoded;

    if (decoded)
        return decoded;
    if (inspect_spend(flow, most * STEPS_FOR_AN_INSTRUCTION))
        decoded = inspect_allocated(
            flow, malloc(sizeof *decoded + most * (sizeof *decoded->nodes + sizeof(uint64_t))));
    if (!decoded)
        return block->decoded = &nothing_decoded;
    *decoded = (struct inspect_decoded){.hints = (uint64_t *)&decoded->nodes[most]};
    block->decoded = decoded;
    for (uint32_t at = block->start; at < block->end;
         at += decoded->nodes[decoded->count - 1].is.size)
        decode_node(block, at);
    return decoded;
}

static bool leads_to_trap(const struct inspect_flow *flow, const struct inspect_block *block)
{
    for (int i = 0; i < LONGEST_WAY_TO_A_TRAP && block->out_count == 1; i++)
        block = block->out->to;
    return block == flow->trap;
}

bool inspect_leaves(const struct inspect_flow *flow, const struct inspect_block *block,
                    const struct inspect_block *loop)
{
    for (size_t i = 0; i < block->out_count; i++)
        if (!inspect_in_loop(block->out[i].to, loop) && !leads_to_trap(flow, block->out[i].to))
            return true;
    return false;
}

/* Whether an edge starts another lap of a loop that holds the block. */
static bool starts_lap(const struct inspect_edge *edge, const struct inspect_block *block)
{
    return descends(edge->from, edge->to) && inspect_in_loop(block, edge->to);
}

void inspect_push_predecessors(struct inspect_flow *flow, struct inspect_block *block,
                               const struct inspect_block *loop)
{
    uint32_t walk = block->walk = ++flow->walks;
    size_t next = flow->stack.length / sizeof(void *);

    for (const struct inspect_block *at = block; at && inspect_spend(flow, 1);) {
        for (const struct inspect_edge *edge = at->in; edge; edge = edge->next_in)
            if (edge->from->walk != walk && !starts_lap(edge, block) &&
                inspect_in_loop(edge->from, loop)) {
                edge->from->walk = walk;
                inspect_push(flow, edge->from);
            }
        at = next < ARRAY_COUNT(void *, flow->stack) ? ARRAY_ITEMS(void *, flow->stack)[next++]
                                                     : NULL;
    }
}

void inspect_push_guards(struct inspect_flow *flow, struct inspect_block *block,
                         const struct inspect_block *loop)
{
    size_t kept = ARRAY_COUNT(void *, flow->stack);

    inspect_push_predecessors(flow, block, loop);
    void **found = ARRAY_ITEMS(void *, flow->stack);
    for (size_t i = kept; i < ARRAY_COUNT(void *, flow->stack); i++) {
        const struct inspect_block *before = found[i];
        bool guards = false;

        for (const struct inspect_edge *edge = before->out; edge < before->out + before->out_count;
             edge++)
            guards |= (edge->to->walk != flow->walks || starts_lap(edge, block)) &&
                      !leads_to_trap(flow, edge->to);
        if (guards)
            found[kept++] = found[i];
    }
    flow->stack.length = kept * sizeof *found;
}
