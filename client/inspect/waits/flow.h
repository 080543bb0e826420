/*
 * The flow of control and of values in one function, with a copy of each callee at each call.
 * Instructions are decoded only in the basic blocks that a question reaches.
 */
#ifndef INSPECT_WAITS_FLOW_H
#define INSPECT_WAITS_FLOW_H

#include "client/inspect/waits/code.h"

/* Blocks and loops (flow.c). Here a block is a basic block, and a loop goes by its header. */

struct inspect_node {
    struct inspect_instruction is;
    struct inspect_block *block;
    uint32_t at;
    uint32_t trace, traced_words; /* the last trace that met it, and which of its results */
};

struct inspect_edge {
    struct inspect_block *from, *to;
    struct inspect_edge *next_in;
};

/* What a block's marks say of it. */
struct inspect_contents {
    uint16_t actions;   /* a bit for each */
    bool enters_callee; /* it ends in a call, and leads into a copy of the callee */
    bool spins;         /* it is a short loop of its own, with a plain load */
    bool counts;        /* an atomic may add to a counter */
    bool may_watch;     /* a read may see another block's store, and is yet to be judged */
};

struct inspect_block {
    const struct inspect_function *function;
    uint32_t start, end;
    uint8_t frame;
    struct inspect_contents has;
    struct inspect_edge *in, *out;
    uint32_t out_count;
    /* Its position in a depth-first search, and that of its last descendant. */
    uint32_t order, last_descendant;
    struct inspect_block *loop;  /* the innermost that holds it, or NULL */
    struct inspect_block *outer; /* of a header: the loop around its own */
    /* The last walk that met it, and the last traces that took its guards and its loop's exits. */
    uint32_t walk, trace, exits_trace;
    struct inspect_block *next_pending; /* in that walk */
    struct inspect_decoded {
        uint64_t written[INSPECT_PLACES / 64];
        size_t count;
        uint64_t *hints; /* for each node, a bit for each place that it writes, modulo 64 */
        struct inspect_node nodes[];
    } *decoded;
};

struct inspect_flow {
    struct inspect_function *function;
    struct inspect_block *blocks, *entry, *trap;
    struct inspect_edge *edges;
    struct inspect_block **in_order;
    size_t count;

    int64_t steps; /* that are left. Once none is, every answer is void */
    bool no_memory;
    bool partial; /* some of the code may run in a way that the blocks do not show */
    uint32_t walks;
    struct proto_buffer stack; /* of pointers: each user pops what it has pushed */
    struct set values;         /* of struct inspect_known_value */

    struct inspect_trace {
        uint32_t number;
        struct inspect_block *loop;
        unsigned rules, sources;
        unsigned memories;           /* a bit for each kind of memory whose stores it has taken */
        struct proto_buffer members; /* of struct inspect_member */
    } trace;
};

/* The steps may run out here already. Free the flow in any case. */
void inspect_build_flow(struct inspect_flow *flow, struct inspect_function *function,
                        int64_t steps);
void inspect_free_flow(struct inspect_flow *flow);

static inline bool inspect_spend(struct inspect_flow *flow, size_t steps)
{
    return (flow->steps -= (int64_t)steps) > 0;
}

/* Ends the search unless the allocation succeeded. Returns its argument. */
void *inspect_allocated(struct inspect_flow *flow, void *memory);

static inline void inspect_push(struct inspect_flow *flow, void *pointer)
{
    inspect_allocated(flow, array_add(&flow->stack, &pointer, sizeof pointer));
}

/* The pointer on the top of the stack, or NULL if the stack is no higher than `base`. */
static inline void *inspect_pop(struct inspect_flow *flow, size_t base)
{
    void *pointer = NULL;

    if (flow->stack.length > base)
        memcpy(&pointer, flow->stack.data + (flow->stack.length -= sizeof pointer), sizeof pointer);
    return pointer;
}

/* Every block is in the loop NULL. */
bool inspect_in_loop(const struct inspect_block *block, const struct inspect_block *loop);

/* The loop's block after `block`, or its first after NULL. */
struct inspect_block *inspect_next_block(struct inspect_flow *flow,
                                         const struct inspect_block *loop,
                                         const struct inspect_block *block);

#define INSPECT_EACH_BLOCK(block, flow, loop)                                                      \
    for (struct inspect_block *block = NULL; (block = inspect_next_block(flow, loop, block));)

/* A block that cannot be decoded for lack of memory has no instructions. */
struct inspect_decoded *inspect_decode_block(struct inspect_flow *flow,
                                             struct inspect_block *block);

#define INSPECT_EACH_NODE(node, flow, block)                                                       \
    for (struct inspect_node *node = inspect_decode_block(flow, block)->nodes;                     \
         node < (block)->decoded->nodes + (block)->decoded->count; node++)

/* Whether the block can leave the loop other than to trap. */
bool inspect_leaves(const struct inspect_flow *flow, const struct inspect_block *block,
                    const struct inspect_block *loop);

/*
 * Pushes the loop's blocks that can run before `block` in the same lap of every loop around it.
 * Those and `block` itself get the newest walk.
 */
void inspect_push_predecessors(struct inspect_flow *flow, struct inspect_block *block,
                               const struct inspect_block *loop);

/* Pushes the loop's blocks whose last branch can keep a lap from reaching `block`. */
void inspect_push_guards(struct inspect_flow *flow, struct inspect_block *block,
                         const struct inspect_block *loop);

/* Values (values.c) */

/* Equal numbers are equal values. They add up as the values do. */
struct inspect_value {
    uint32_t number;
    bool constant; /* the number is the value itself */
    uint8_t terms; /* a bit for each enum inspect_operand_kind that was added into it */
};

struct inspect_known_value {
    struct inspect_node *node;
    size_t word;
    struct inspect_value value;
};

#define INSPECT_TERM(kind) (1u << (kind))

/* The value of the instruction's operands in that role, taken together. */
struct inspect_value inspect_value_of(struct inspect_flow *flow, struct inspect_node *node,
                                      enum inspect_role role);

/* Whether a global load or atomic can be seen to use shared memory or the stack instead. */
bool inspect_is_on_chip(struct inspect_flow *flow, struct inspect_node *node);

/* Whether each run of an atomic returns a new number, as that of a work queue does. */
bool inspect_takes_ticket(struct inspect_flow *flow, struct inspect_node *node);

/* How a value differs from lap to lap. A sum has the highest trend among its terms. */
enum inspect_trend {
    INSPECT_STAYS,
    INSPECT_PENDING, /* only while a trend is worked out */
    INSPECT_MOVES,   /* it counts on or follows a list in every lap, and so never comes back */
    INSPECT_WANDERS, /* it may change, and may stay or come back */
};

/* With `surely`, a count whose step is not a constant wanders, since the step may be 0. */
enum inspect_trend inspect_trend_of(struct inspect_flow *flow, struct inspect_block *loop,
                                    struct inspect_node *node, unsigned roles, bool surely);

/* A trace collects the instructions that some operands depend on, within a loop or the function. */
enum inspect_rule {
    INSPECT_BY_CONTROL = 1 << 0,       /* also the branches that decide whether they run */
    INSPECT_BY_PLAIN_ADDRESS = 1 << 1, /* also the addresses of plain loads */
    INSPECT_BY_ANY_ADDRESS = 1 << 2,
    /* In the whole function, shared memory is taken to hold the last store to it. */
    INSPECT_BY_LAST_STORE = 1 << 3,
    INSPECT_UNDIMINISHED = 1 << 4, /* only what reaches the result in its full size */
    /* Otherwise a trace of the whole function ends at the first source that is per block. */
    INSPECT_PAST_BLOCK_NUMBER = 1 << 5,
};

enum inspect_origin {
    INSPECT_FROM_BLOCK_NUMBER = 1 << 0,
    INSPECT_FROM_GRID_SIZE = 1 << 1,
    INSPECT_FROM_TICKET = 1 << 2,
    INSPECT_FROM_UNKNOWN = 1 << 3,
    INSPECT_FROM_SIGN_FLIP = 1 << 4, /* a constant that lacks the size of a grid to be 2^31 */
    INSPECT_PER_BLOCK = INSPECT_FROM_BLOCK_NUMBER | INSPECT_FROM_UNKNOWN,
};

struct inspect_member {
    struct inspect_node *node;
    unsigned word;
};

void inspect_begin_trace(struct inspect_flow *flow, struct inspect_block *loop, unsigned rules);
void inspect_trace_operands(struct inspect_flow *flow, struct inspect_node *node, unsigned roles);
void inspect_trace_branch(struct inspect_flow *flow, struct inspect_block *block);
void inspect_trace_exits(struct inspect_flow *flow, struct inspect_block *loop);

/* Adds all that decides whether the instruction runs. */
void inspect_trace_guards(struct inspect_flow *flow, struct inspect_node *node);

/* Returns the bits of enum inspect_origin. The members last until the next trace begins. */
unsigned inspect_end_trace(struct inspect_flow *flow);

static inline bool inspect_is_traced(const struct inspect_flow *flow,
                                     const struct inspect_node *node)
{
    return node->trace == flow->trace.number;
}

/* Waits (polls.c) */

/* Returns the signs of the function's loops, or -1 without memory. It lowers `steps`. */
int inspect_search_function(struct inspect_function *function, int64_t *steps);

#endif
