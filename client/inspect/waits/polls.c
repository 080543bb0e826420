/*
 * Which loops wait, and which of those are barriers of the whole grid. A loop waits if only another
 * block's store can end it: its end depends on a read that can see one, and no count ends it.
 */
#include "client/inspect/waits/flow.h"

#define MOST_STEPS (32 << 20)          /* for one function */
#define STEPS_FOR_A_BARRIER (32 << 10) /* and one more for each byte of the function */
#define MANY_BLOCKS 256

#define BIT(action) (1u << (action))

struct loop {
    struct inspect_flow *flow;
    struct inspect_block *header;
    bool sleeps;                  /* outside its inner loops */
    bool refreshes;               /* a fence or a sleep shows that a plain load is meant to poll */
    bool counted, ends_by_itself; /* whether that was asked, and the answer */
};

static bool same_value(struct inspect_flow *flow, struct inspect_node *one, enum inspect_role role,
                       struct inspect_node *other, enum inspect_role other_role)
{
    return inspect_value_of(flow, one, role).number ==
           inspect_value_of(flow, other, other_role).number;
}

static bool same_address(struct inspect_flow *flow, struct inspect_node *one,
                         struct inspect_node *other)
{
    return same_value(flow, one, INSPECT_ADDRESS, other, INSPECT_ADDRESS);
}

static bool is_zero(struct inspect_flow *flow, struct inspect_node *node, enum inspect_role role)
{
    struct inspect_value value = inspect_value_of(flow, node, role);

    return value.constant && value.number == 0;
}

/* The next atomic after `node` in the loop's blocks, or with `stores` also the next store. */
static struct inspect_node *next_write(struct inspect_flow *flow, struct inspect_block *loop,
                                       struct inspect_node *after, bool stores)
{
    for (struct inspect_block *block = after ? after->block : inspect_next_block(flow, loop, NULL);
         block; block = inspect_next_block(flow, loop, block), after = NULL) {
        if (!stores && !(block->has.actions & BIT(INSPECT_UPDATES)))
            continue;
        struct inspect_decoded *decoded = inspect_decode_block(flow, block);
        for (struct inspect_node *node = after ? after + 1 : decoded->nodes;
             node < decoded->nodes + decoded->count && inspect_spend(flow, 1); node++)
            if (node->is.action == INSPECT_UPDATES || (stores && node->is.action == INSPECT_STORES))
                return node;
    }
    return NULL;
}

#define EACH_WRITE(node, flow, loop, stores)                                                       \
    for (struct inspect_node *node = NULL; (node = next_write(flow, loop, node, stores));)

/* Loops that end without any other block's help */

/* Whether `write` can put back what the attempt to take a lock has replaced. */
static bool restores(struct inspect_flow *flow, struct inspect_node *attempt,
                     struct inspect_node *write)
{
    bool stores_operand =
        write->is.action == INSPECT_STORES || write->is.operation >= INSPECT_EXCHANGE;

    if (attempt->is.operation != INSPECT_COMPARE_SWAP)
        return !same_value(flow, attempt, INSPECT_DATA, write, INSPECT_DATA) ||
               write->is.operation == INSPECT_FETCH_ADD;
    return stores_operand ? same_value(flow, attempt, INSPECT_EXPECTED, write, INSPECT_DATA)
                          : is_zero(flow, attempt, INSPECT_EXPECTED);
}

/* Whoever holds a lock is running. A function may leave the release to its caller. */
static bool takes_lock(struct inspect_flow *flow, struct inspect_node *atomic)
{
    bool swaps = atomic->is.operation == INSPECT_COMPARE_SWAP;

    if (atomic->is.operation < INSPECT_FETCH_SET ||
        (swaps ? same_value(flow, atomic, INSPECT_DATA, atomic, INSPECT_EXPECTED)
               : is_zero(flow, atomic, INSPECT_DATA)))
        return false;
    if (!flow->function->is_kernel && (!swaps || is_zero(flow, atomic, INSPECT_EXPECTED)))
        return true;
    EACH_WRITE (write, flow, NULL, true)
        if (write != atomic && same_address(flow, atomic, write) && restores(flow, atomic, write))
            return true;
    return false;
}

/* A compare-and-swap that expects what it last saw fails only when another has got ahead. */
static bool retries(const struct loop *loop, struct inspect_node *atomic)
{
    struct inspect_flow *flow = loop->flow;

    if (atomic->is.operation != INSPECT_COMPARE_SWAP)
        return false;
    inspect_begin_trace(flow, loop->header, 0);
    inspect_trace_operands(flow, atomic, INSPECT_EXPECTED);
    inspect_end_trace(flow);
    if (inspect_is_traced(flow, atomic))
        return true;
    ARRAY_EACH (struct inspect_member, member, flow->trace.members)
        if (member->node->is.action != INSPECT_COMPUTES && same_address(flow, member->node, atomic))
            return true;
    return false;
}

static bool runs_in_every_lap(const struct loop *loop, struct inspect_node *node)
{
    size_t base = loop->flow->stack.length;
    bool always = !node->is.guard;

    inspect_push_guards(loop->flow, node->block, loop->header);
    for (struct inspect_block *guard; (guard = inspect_pop(loop->flow, base));)
        always &= inspect_leaves(loop->flow, guard, loop->header);
    return always;
}

/* Whether a load only prepares an atomic that takes a lock, or that computes. */
static bool prepares_atomic(const struct loop *loop, struct inspect_node *load)
{
    struct inspect_flow *flow = loop->flow;
    struct inspect_block *outer = loop->header->outer;

    EACH_WRITE (atomic, flow, outer ? outer : loop->header, false) {
        bool is_inside = inspect_in_loop(atomic->block, loop->header);

        if ((is_inside || atomic->block->loop == outer) &&
            atomic->is.operation >= INSPECT_FETCH_SET && atomic->is.result_count &&
            same_address(flow, load, atomic) &&
            (takes_lock(flow, atomic) ||
             (is_inside && retries(loop, atomic) && runs_in_every_lap(loop, atomic))))
            return true;
    }
    return false;
}

/* Whether an atomic can fail again and again, until another block changes the word. */
static bool atomic_watches(const struct loop *loop, struct inspect_node *atomic)
{
    struct inspect_flow *flow = loop->flow;

    if (inspect_takes_ticket(flow, atomic) || retries(loop, atomic))
        return false;
    if (is_zero(flow, atomic, INSPECT_DATA) ||
        (atomic->is.operation == INSPECT_COMPARE_SWAP &&
         same_value(flow, atomic, INSPECT_DATA, atomic, INSPECT_EXPECTED)))
        return true;
    /* An atomic that offers a value to one word after another fills a table. */
    return (loop->sleeps ||
            inspect_trend_of(flow, loop->header, atomic, INSPECT_ADDRESS | INSPECT_DATA, false) ==
                INSPECT_STAYS) &&
           !takes_lock(flow, atomic);
}

static bool goes_through_memory(const struct loop *loop)
{
    INSPECT_EACH_BLOCK (block, loop->flow, loop->header)
        INSPECT_EACH_NODE (node, loop->flow, block)
            if (inspect_trend_of(loop->flow, loop->header, node, INSPECT_ADDRESS, false) ==
                INSPECT_MOVES)
                return true;
    return false;
}

/* A count that goes through no memory only limits the attempts of a wait. */
static bool counts_through_work(const struct loop *loop)
{
    struct inspect_flow *flow = loop->flow;

    inspect_begin_trace(flow, loop->header, 0);
    inspect_trace_exits(flow, loop->header);
    if (inspect_end_trace(flow) & INSPECT_FROM_TICKET)
        return true;
    ARRAY_EACH (struct inspect_member, member, flow->trace.members) {
        struct inspect_node *node = member->node;

        if ((node->is.operation == INSPECT_ADD || node->is.operation == INSPECT_LINEAR) &&
            inspect_trend_of(flow, loop->header, node, INSPECT_DATA, false) == INSPECT_MOVES)
            return goes_through_memory(loop);
    }
    return false;
}

static bool ends_by_itself(struct loop *loop)
{
    if (!loop->counted)
        loop->ends_by_itself = !loop->sleeps && counts_through_work(loop);
    loop->counted = true;
    return loop->ends_by_itself;
}

/* Whether a read that the loop's end depends on can find the same value for ever. */
static bool is_polled(struct loop *loop, struct inspect_node *read)
{
    struct inspect_flow *flow = loop->flow;
    bool plain = read->is.action == INSPECT_LOADS;

    if ((plain && !loop->refreshes && !loop->header->has.spins) || ends_by_itself(loop))
        return false;
    if (!loop->sleeps) {
        enum inspect_trend trend =
            inspect_trend_of(flow, loop->header, read, INSPECT_ADDRESS, true);

        if (trend == INSPECT_MOVES || (plain && !loop->refreshes && trend != INSPECT_STAYS))
            return false;
    }
    return !inspect_is_on_chip(flow, read) &&
           (read->is.action == INSPECT_UPDATES ? atomic_watches(loop, read)
                                               : !prepares_atomic(loop, read));
}

/* Barriers of the whole grid */

#define EVERY_WAY (INSPECT_BY_CONTROL | INSPECT_BY_ANY_ADDRESS)
/* These rules also follow a value that one thread hands to its block in shared memory. */
#define HANDED_ON (EVERY_WAY | INSPECT_BY_LAST_STORE)
#define BY_SIZE (INSPECT_UNDIMINISHED | INSPECT_BY_LAST_STORE | INSPECT_PAST_BLOCK_NUMBER)

/* What of an instruction is traced through the whole function. */
enum part {
    ADDRESS,
    ADDEND,
    GUARDS,
    BRANCHES /* of the loop that holds the instruction */
};

static void trace_branches(const struct loop *loop)
{
    INSPECT_EACH_BLOCK (block, loop->flow, loop->header)
        inspect_trace_branch(loop->flow, block);
}

static unsigned sources_of(const struct loop *loop, struct inspect_node *node, enum part part,
                           unsigned rules)
{
    inspect_begin_trace(loop->flow, NULL, rules);
    if (part == BRANCHES)
        trace_branches(loop);
    else if (part == GUARDS)
        inspect_trace_guards(loop->flow, node);
    else
        inspect_trace_operands(loop->flow, node, part == ADDRESS ? INSPECT_ADDRESS : INSPECT_DATA);
    return inspect_end_trace(loop->flow);
}

/* Half of the grid will not do, and nor will the grid with an argument added or taken away. */
static bool has_grid_size(const struct loop *loop, struct inspect_node *node, enum part part)
{
    const unsigned shifted = INSPECT_TERM(INSPECT_GRID_SIZE) | INSPECT_TERM(INSPECT_ARGUMENT);

    if (!(sources_of(loop, node, part, BY_SIZE) & INSPECT_FROM_GRID_SIZE))
        return false;
    ARRAY_EACH (struct inspect_member, member, loop->flow->trace.members)
        if (!member->node->is.multiplies &&
            (inspect_value_of(loop->flow, member->node, INSPECT_DATA).terms & shifted) == shifted)
            return false;
    return true;
}

/* An address that is a constant still awaits its relocation, and equals every other such. */
static bool is_one_word_for_all(const struct loop *loop, struct inspect_node *node)
{
    const unsigned varies = INSPECT_PER_BLOCK | INSPECT_FROM_TICKET;

    /* The first trace is part of the second, and most often ends the question sooner. */
    return !(sources_of(loop, node, ADDRESS, INSPECT_BY_ANY_ADDRESS) & varies) &&
           !(sources_of(loop, node, ADDRESS, EVERY_WAY) & varies) &&
           !inspect_value_of(loop->flow, node, INSPECT_ADDRESS).constant;
}

/* Whether every block adds to one counter. */
static bool is_arrival(const struct loop *loop, struct inspect_node *atomic)
{
    return inspect_takes_ticket(loop->flow, atomic) && is_one_word_for_all(loop, atomic) &&
           !(sources_of(loop, atomic, GUARDS, EVERY_WAY) &
             (INSPECT_PER_BLOCK | INSPECT_FROM_TICKET));
}

/*
 * Whether one block adds so much that the last arrival flips the counter's sign. A kernel that is
 * compiled for its grid has that addend as a constant.
 */
static bool flips_sign(const struct loop *loop, struct inspect_node *arrival)
{
    unsigned sources = sources_of(loop, arrival, ADDEND, EVERY_WAY | INSPECT_PAST_BLOCK_NUMBER);

    return sources & INSPECT_FROM_BLOCK_NUMBER &&
           (sources & INSPECT_FROM_SIGN_FLIP || has_grid_size(loop, arrival, ADDEND));
}

/* Whether the polled word is written by the block whose arrival completes the grid. */
static bool last_arrival_releases(const struct loop *loop, struct inspect_node *arrival,
                                  struct inspect_node *read)
{
    struct inspect_flow *flow = loop->flow;

    EACH_WRITE (write, flow, NULL, true)
        if (write != arrival && same_address(flow, read, write) &&
            !(sources_of(loop, write, GUARDS, HANDED_ON) & INSPECT_PER_BLOCK) &&
            inspect_is_traced(flow, arrival) && has_grid_size(loop, write, GUARDS))
            return true;
    return false;
}

/* What is known of a poll before any arrival is looked at. */
struct poll {
    struct inspect_node *read;
    bool behind_ticket; /* then a single block may be the only one that waits */
    bool ends_alike;    /* for every block */
};

static bool completes_barrier(const struct loop *loop, const struct poll *poll,
                              struct inspect_node *arrival)
{
    bool polls_counter = !poll->behind_ticket && same_address(loop->flow, arrival, poll->read);

    if ((!polls_counter && !arrival->is.result_count) || !is_arrival(loop, arrival))
        return false;
    if (polls_counter && flips_sign(loop, arrival))
        return true;
    return poll->ends_alike && ((polls_counter && (has_grid_size(loop, poll->read, BRANCHES) ||
                                                   has_grid_size(loop, arrival, ADDEND))) ||
                                last_arrival_releases(loop, arrival, poll->read));
}

static bool is_grid_barrier(const struct loop *loop, struct inspect_node *read)
{
    struct inspect_flow *flow = loop->flow;
    size_t base = flow->stack.length;
    struct poll poll = {0};
    bool found = false;

    inspect_push_predecessors(flow, loop->header, NULL);
    for (struct inspect_block *block; !found && (block = inspect_pop(flow, base));) {
        if (!block->has.counts)
            continue;
        if (!poll.read) {
            if (!is_one_word_for_all(loop, read))
                break;
            unsigned guards = sources_of(loop, read, GUARDS, EVERY_WAY);
            if (guards & INSPECT_PER_BLOCK)
                break;
            poll =
                (struct poll){read, guards & INSPECT_FROM_TICKET,
                              !(sources_of(loop, read, BRANCHES, HANDED_ON) & INSPECT_PER_BLOCK)};
        }
        INSPECT_EACH_NODE (node, flow, block)
            found = found ||
                    (node->is.action == INSPECT_UPDATES && completes_barrier(loop, &poll, node));
    }
    flow->stack.length = base;
    return found;
}

/* The search */

/* Begins a trace of the exits. In a loop without any, each branch chooses between work and none. */
static void trace_end_of(const struct loop *loop)
{
    struct inspect_flow *flow = loop->flow;

    inspect_begin_trace(flow, loop->header, INSPECT_BY_CONTROL | INSPECT_BY_PLAIN_ADDRESS);
    inspect_trace_exits(flow, loop->header);
    if (flow->trace.members.length == 0)
        trace_branches(loop);
}

/* Large kernels have hundreds of atomics that compute. No loop around one need be traced. */
static bool only_computes(const struct loop *loop, struct inspect_block *block)
{
    if (block->has.actions & BIT(INSPECT_WATCHES) ||
        (block->has.actions & BIT(INSPECT_CALLS) && !block->has.enters_callee))
        return false;
    INSPECT_EACH_NODE (node, loop->flow, block)
        if (node->is.action == INSPECT_UPDATES && node->is.result_count &&
            !inspect_takes_ticket(loop->flow, node) && !retries(loop, node))
            return false;
    return true;
}

/* Completes `loop`, and returns whether a read in it could be polled. */
static bool has_candidate(struct loop *loop)
{
    const unsigned reads = BIT(INSPECT_WATCHES) | BIT(INSPECT_UPDATES);
    unsigned blocks = 0, actions = 0, own_actions = 0;
    bool may_watch = false;

    INSPECT_EACH_BLOCK (block, loop->flow, loop->header) {
        if (block->has.may_watch && block->loop == loop->header && only_computes(loop, block))
            block->has.may_watch = false;
        may_watch |= block->has.may_watch;
        blocks++;
        actions |= block->has.actions;
        own_actions |= block->loop == loop->header ? block->has.actions : 0;
    }
    loop->sleeps = own_actions & BIT(INSPECT_SLEEPS);
    /* Beside an atomic or a load that acquires, a fence belongs to that. */
    loop->refreshes = loop->sleeps || (own_actions & BIT(INSPECT_FENCES) && !(actions & reads));
    /* In a long loop, a count is found sooner than all that the end depends on. */
    return (may_watch || loop->refreshes || loop->header->has.spins) &&
           !(blocks > MANY_BLOCKS && ends_by_itself(loop));
}

struct search {
    struct inspect_flow flow;
    unsigned signs;
    int64_t unspent; /* steps that were taken from the flow, and are given back */
};

/* Once a poll is found, only a barrier can change the result, and that is worth fewer steps. */
static void add_poll(struct search *search, const struct loop *loop, struct inspect_node *read)
{
    struct inspect_flow *flow = &search->flow;
    const struct inspect_function *function = flow->function;
    int64_t worth = function->is_kernel && function->signs & INSPECT_SIGN_COUNT
                        ? STEPS_FOR_A_BARRIER + (int64_t)function->code.size
                        : 0;

    search->signs |= INSPECT_SIGN_POLL;
    search->unspent += most_of(flow->steps - worth, 0);
    flow->steps = least_of(flow->steps, worth);
    if (flow->steps > 0 && is_grid_barrier(loop, read) && flow->steps > 0)
        search->signs |= INSPECT_SIGN_BARRIER;
    INSPECT_EACH_BLOCK (block, flow, loop->header)
        block->has.may_watch = false;
}

static bool goes_on(const struct search *search)
{
    return search->flow.steps > 0 && !(search->signs & INSPECT_SIGN_BARRIER);
}

static void search_loop(struct search *search, struct inspect_block *header)
{
    const unsigned reads = BIT(INSPECT_LOADS) | BIT(INSPECT_WATCHES) | BIT(INSPECT_UPDATES);
    struct inspect_flow *flow = &search->flow;
    struct loop loop = {.flow = flow, .header = header};
    SCOPED_BUFFER members = {0};

    if (!has_candidate(&loop))
        return;
    trace_end_of(&loop);
    if (inspect_end_trace(flow) & INSPECT_FROM_UNKNOWN)
        search->signs |= INSPECT_SIGN_UNREAD;
    proto_buffer_swap(&members, &flow->trace.members);
    ARRAY_EACH (struct inspect_member, member, members) {
        struct inspect_node *node = member->node;

        if (BIT(node->is.action) & reads && node->is.operation != INSPECT_UNKNOWN &&
            goes_on(search) && is_polled(&loop, node) && flow->steps > 0)
            add_poll(search, &loop, node);
    }
}

int inspect_search_function(struct inspect_function *function, int64_t *steps)
{
    int64_t granted = least_of(*steps, MOST_STEPS);
    struct search search = {0};
    struct inspect_flow *flow = &search.flow;

    inspect_build_flow(flow, function, granted);
    /* Inner loops come last in the order. They are the likelier waits, and the cheaper to judge. */
    for (size_t i = flow->count; i-- && goes_on(&search);)
        if (flow->in_order[i]->loop == flow->in_order[i])
            search_loop(&search, flow->in_order[i]);
    if (flow->steps <= 0 || flow->partial)
        search.signs |= INSPECT_SIGN_UNREAD;
    *steps -= granted - flow->steps - search.unspent;
    inspect_free_flow(flow);
    return flow->no_memory ? -1 : (int)search.signs;
}
