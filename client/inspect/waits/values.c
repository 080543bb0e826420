/* Where the values of a flow come from: which are equal, how they change, and what they rest on. */
#include "client/inspect/waits/flow.h"

#define DEEPEST_CHAIN 200 /* of definitions, each of which takes a few frames of our own stack */
#define SIDE_RESULT 31    /* the word of any result but an instruction's first */
#define LARGEST_GRID_IN_A_CONSTANT 4096

#define EACH_OPERAND(operand, node)                                                                \
    for (const struct inspect_operand *operand = (node)->is.operands;                              \
         operand < (node)->is.operands + (node)->is.operand_count; operand++)

/* Definitions */

/* Which word of its result an instruction writes to the place, or -1 if it leaves that alone. */
static int word_written(const struct inspect_node *node, unsigned place)
{
    for (size_t i = 0; i < node->is.result_count; i++) {
        unsigned word = place - node->is.results[i].first;

        if (word < node->is.results[i].count)
            return i == 0 && word < SIDE_RESULT ? (int)word : SIDE_RESULT;
    }
    return -1;
}

static bool is_memory(unsigned place)
{
    return place >= INSPECT_SHARED_MEMORY && place < INSPECT_STACK_WORDS;
}

struct lookup {
    struct inspect_flow *flow;
    unsigned place;
    struct inspect_block *loop; /* nothing outside it is sought */
    bool one_lap;               /* nor anything before its header */
    bool last_store;            /* a store to memory hides the earlier ones */
};

/*
 * Pushes the definitions among a block's first `count` instructions, and returns whether one of
 * them hides all earlier ones. One with a predicate does if the reader has the same `guard`.
 */
static bool search_block(const struct lookup *lookup, struct inspect_block *block, size_t count,
                         unsigned guard)
{
    struct inspect_decoded *decoded = inspect_decode_block(lookup->flow, block);
    unsigned place = lookup->place;
    if (!(decoded->written[place / 64] >> place % 64 & 1))
        return false;
    uint64_t hint = (uint64_t)1 << place % 64 | (guard ? (uint64_t)1 << guard / 2 % 64 : 0);
    size_t end = count < decoded->count ? count : decoded->count, i = end;
    bool hidden = false;
    while (!hidden && i--) {
        struct inspect_node *node = &decoded->nodes[i];

        if (!(decoded->hints[i] & hint))
            continue;
        if (guard && word_written(node, guard / 2) >= 0)
            guard = 0;
        if (word_written(node, place) < 0)
            continue;
        inspect_push(lookup->flow, node);
        hidden = is_memory(place) ? lookup->last_store
                                  : !node->is.keeps || (guard && node->is.guard == guard);
    }
    inspect_spend(lookup->flow, (end - i) / 8);
    return hidden;
}

/*
 * Pushes the instructions whose result the reader may find in the place. Without a reader, those
 * are the ones that a lap leaves to the next. Returns whether the place may also still hold what it
 * held at the start of the lap, or of the function.
 */
static bool push_definitions(const struct lookup *lookup, struct inspect_node *reader)
{
    struct inspect_flow *flow = lookup->flow;
    struct inspect_block *start = lookup->loop ? lookup->loop : flow->entry;
    struct inspect_block *block = reader ? reader->block : start, *pending = NULL;
    uint32_t walk = ++flow->walks;
    bool from_start = false;

    if (reader &&
        search_block(lookup, block, (size_t)(reader - block->decoded->nodes), reader->is.guard))
        return false;
    for (bool first = true; block && inspect_spend(flow, 1); first = false) {
        bool at_start = block == start && (reader || !first);

        from_start |= at_start;
        for (struct inspect_edge *edge = at_start && lookup->one_lap ? NULL : block->in; edge;
             edge = edge->next_in) {
            struct inspect_block *from = edge->from;

            if (from->walk == walk || !inspect_in_loop(from, lookup->loop))
                continue;
            from->walk = walk;
            if (!search_block(lookup, from, SIZE_MAX, 0)) {
                from->next_pending = pending;
                pending = from;
            }
        }
        if ((block = pending))
            pending = pending->next_pending;
    }
    return from_start;
}

static bool is_load(const struct inspect_node *node)
{
    EACH_OPERAND (operand, node)
        if (operand->role == INSPECT_ADDRESS)
            return true;
    return false;
}

/* Whether that word of an instruction's result depends on the operand. */
static bool feeds(const struct inspect_node *node, unsigned word,
                  const struct inspect_operand *operand)
{
    enum inspect_operation operation = node->is.operation;

    if (operand->role != INSPECT_DATA || word == SIDE_RESULT)
        return true;
    if (operation == INSPECT_COPY || operation == INSPECT_SELECT)
        return operand->word == word;
    return operand->word <= word || (operation != INSPECT_ADD && operation != INSPECT_LINEAR);
}

/* Equal values */

static uint32_t mix(uint32_t one, uint32_t other)
{
    uint64_t both = ((uint64_t)one << 32 | other) * UINT64_C(0x9e3779b97f4a7c15);

    return (uint32_t)((both ^ both >> 29) * UINT64_C(0xbf58476d1ce4e5b9) >> 32);
}

/* What an operand that is no number holds when the function starts. */
static uint32_t first_value(enum inspect_operand_kind kind, uint32_t value)
{
    return mix(kind + 1, value);
}

#define ON_CHIP INSPECT_TERM(INSPECT_ON_CHIP_BASE)

/* The value of what may be any of several. The order in which they come does not matter. */
struct choice {
    struct inspect_value first;
    uint32_t sum;
    unsigned count;
    bool differ, on_chip, off_chip;
};

static void add_choice(struct choice *choice, struct inspect_value value)
{
    if (choice->count++ == 0)
        choice->first = value;
    choice->differ |= value.number != choice->first.number;
    choice->sum += mix(0, value.number);
    choice->on_chip |= value.terms & ON_CHIP;
    choice->off_chip |= !(value.terms & ON_CHIP) && !value.constant;
}

static struct inspect_value chosen(const struct choice *choice)
{
    if (!choice->differ)
        return choice->first;
    return (struct inspect_value){choice->sum,
                                  .terms = choice->on_chip && !choice->off_chip ? ON_CHIP : 0};
}

static struct inspect_value result_value(struct inspect_flow *flow, struct inspect_node *node,
                                         unsigned word, int depth);

static struct inspect_value operand_value(struct inspect_flow *flow, struct inspect_node *node,
                                          const struct inspect_operand *operand, int depth)
{
    struct inspect_value first = {.number = first_value(operand->kind, operand->value),
                                  .terms = (uint8_t)INSPECT_TERM(operand->kind)};
    struct choice choice = {0};
    size_t base = flow->stack.length;

    if (operand->kind == INSPECT_NUMBER)
        return (struct inspect_value){.number = operand->value, .constant = true};
    if (operand->kind != INSPECT_PLACE)
        return first;
    /* Where a definition reaches, a way round it would leave the register undefined. */
    bool from_start = push_definitions(&(struct lookup){flow, .place = operand->value}, node);
    if (flow->stack.length == base || (from_start && !flow->function->is_kernel))
        add_choice(&choice, first);
    for (struct inspect_node *definition; (definition = inspect_pop(flow, base));)
        add_choice(&choice,
                   result_value(flow, definition,
                                (unsigned)word_written(definition, operand->value), depth));
    return chosen(&choice);
}

static struct inspect_value sum_of(struct inspect_flow *flow, struct inspect_node *node,
                                   enum inspect_role role, int depth)
{
    struct inspect_value sum = {.constant = true};

    EACH_OPERAND (operand, node) {
        if (operand->role != role || (operand->word && role == INSPECT_ADDRESS))
            continue;
        struct inspect_value term = operand_value(flow, node, operand, depth);
        sum.number += term.number * (operand->word ? mix(0, operand->word) | 1 : 1);
        sum.constant &= term.constant;
        sum.terms |= term.terms;
    }
    return sum;
}

/* A pointer that is loaded again is taken to be the same. */
static struct inspect_value loaded_value(struct inspect_flow *flow, struct inspect_node *load,
                                         unsigned word, int depth)
{
    const struct inspect_inputs *inputs = &flow->function->inputs;
    uint32_t address = sum_of(flow, load, INSPECT_ADDRESS, depth).number + 4 * word;
    /* An AMD kernel has the size of its grid among its hidden arguments. */
    uint32_t grid = first_value(INSPECT_PLACE, inputs->arguments - 1u) + inputs->grid_size - 1;
    bool is_grid_size = inputs->grid_size && address - grid < 3 * 4;

    unsigned term = INSPECT_TERM(is_grid_size ? INSPECT_GRID_SIZE : INSPECT_ARGUMENT);

    return (struct inspect_value){mix(1, address),
                                  .terms = (uint8_t)(load->is.action == INSPECT_LOADS ? term : 0)};
}

static struct inspect_value compute_value(struct inspect_flow *flow, struct inspect_node *node,
                                          unsigned word, int depth)
{
    enum inspect_operation operation = word == SIDE_RESULT ? INSPECT_OTHER : node->is.operation;
    bool adds = (operation == INSPECT_ADD || node->is.multiplies) && word == 0;
    unsigned passed = operation == INSPECT_ADD || operation == INSPECT_LINEAR ? ~0u : ON_CHIP;
    struct inspect_value value = {adds ? 0 : mix(node->is.opcode, word), .constant = adds};
    struct choice choice = {0};

    if (is_load(node))
        return loaded_value(flow, node, word, depth);
    EACH_OPERAND (operand, node) {
        if (operand->role != INSPECT_DATA || !feeds(node, word, operand))
            continue;
        struct inspect_value term = operand_value(flow, node, operand, depth);
        bool is_factor = node->is.multiplies && choice.count < 2;

        value.number = !adds                       ? mix(value.number, term.number)
                       : is_factor && choice.count ? value.number * term.number
                                                   : value.number + term.number;
        value.constant &= term.constant;
        value.terms |= term.terms & passed & ~(is_factor ? INSPECT_TERM(INSPECT_ARGUMENT) : 0);
        add_choice(&choice, term);
    }
    return operation == INSPECT_COPY || operation == INSPECT_SELECT ? chosen(&choice) : value;
}

/* A result that depends on itself, or that an atomic returns, equals no other. */
static struct inspect_value result_value(struct inspect_flow *flow, struct inspect_node *node,
                                         unsigned word, int depth)
{
    struct inspect_known_value known = {
        node, word, {.number = mix(mix(node->block->order, node->at), word)}};
    const struct inspect_known_value *found = set_find(&flow->values, &known);

    if (found)
        return found->value;
    if (node->is.action > INSPECT_LOADS || node->is.operation == INSPECT_UNKNOWN ||
        depth > DEEPEST_CHAIN || !inspect_spend(flow, 8) ||
        !inspect_allocated(flow, set_add(&flow->values, &known)))
        return known.value;
    size_t position = flow->values.count - 1;
    known.value = compute_value(flow, node, word, depth + 1);
    *(struct inspect_known_value *)set_at(&flow->values, position) = known;
    return known.value;
}

struct inspect_value inspect_value_of(struct inspect_flow *flow, struct inspect_node *node,
                                      enum inspect_role role)
{
    return sum_of(flow, node, role, 0);
}

bool inspect_is_on_chip(struct inspect_flow *flow, struct inspect_node *node)
{
    EACH_OPERAND (operand, node)
        if (node->is.generic && operand->role == INSPECT_ADDRESS && operand->word == 1 &&
            operand_value(flow, node, operand, 0).terms & ON_CHIP)
            return true;
    return false;
}

bool inspect_takes_ticket(struct inspect_flow *flow, struct inspect_node *node)
{
    if (node->is.operation != INSPECT_FETCH_ADD)
        return node->is.operation == INSPECT_FETCH_WRAP;
    struct inspect_value addend = inspect_value_of(flow, node, INSPECT_DATA);
    return !addend.constant || addend.number;
}

/* Trends */

/* What lies between a value and the one whose trend is sought. */
enum path {
    CARRIED = 1 << 0, /* the loop's header, so the value is from the lap before */
    STEPPED = 1 << 1, /* and since then an addition or a load */
};

struct known_trend {
    struct inspect_node *node; /* or NULL, for a place at the header */
    uint32_t word, path;
    enum inspect_trend trend;
};

struct laps {
    struct inspect_flow *flow;
    struct inspect_block *loop;
    bool surely;
    int depth;
    struct set known;
};

static enum inspect_trend trend_of(struct laps *laps, struct known_trend sought, unsigned path);

static enum inspect_trend either(enum inspect_trend one, enum inspect_trend other)
{
    return one == INSPECT_PENDING                     ? other
           : other == INSPECT_PENDING || one == other ? one
                                                      : INSPECT_WANDERS;
}

/* A count that grows by one of several steps need not grow at all. */
static enum inspect_trend after_choice(enum inspect_trend trend, unsigned path)
{
    return trend == INSPECT_STAYS && path & CARRIED ? INSPECT_WANDERS : trend;
}

static enum inspect_trend place_trend(struct laps *laps, struct inspect_node *reader,
                                      unsigned place, unsigned path)
{
    struct inspect_flow *flow = laps->flow;
    size_t base = flow->stack.length;
    bool from_start = push_definitions(
        &(struct lookup){flow, .place = place, .loop = laps->loop, .one_lap = true}, reader);
    size_t count = (flow->stack.length - base) / sizeof(void *);
    enum inspect_trend trend = INSPECT_PENDING;

    if (from_start)
        trend = reader  ? trend_of(laps, (struct known_trend){.word = place}, path)
                : count ? INSPECT_WANDERS
                        : INSPECT_STAYS;
    for (struct inspect_node *node; (node = inspect_pop(flow, base));)
        if (trend != INSPECT_WANDERS)
            trend = either(trend, trend_of(laps,
                                           (struct known_trend){node, .path = path,
                                                                .word = word_written(node, place)},
                                           path));
    return count + from_start > 1 ? after_choice(trend, path) : trend;
}

static enum inspect_trend operand_trend(struct laps *laps, struct inspect_node *node,
                                        const struct inspect_operand *operand, unsigned path)
{
    if (operand->kind == INSPECT_PLACE)
        return place_trend(laps, node, operand->value, path);
    return operand->kind == INSPECT_CHANGING ? INSPECT_WANDERS : INSPECT_STAYS;
}

/* Only the lowest word of an address counts. */
static enum inspect_trend sum_trend(struct laps *laps, struct inspect_node *node, unsigned roles,
                                    unsigned word, unsigned path)
{
    enum inspect_trend sum = INSPECT_STAYS;

    EACH_OPERAND (operand, node)
        if (operand->role & roles && sum != INSPECT_WANDERS && feeds(node, word, operand) &&
            !(operand->role == INSPECT_ADDRESS && operand->word))
            sum = (enum inspect_trend)most_of(sum, operand_trend(laps, node, operand, path));
    return sum;
}

/* Adding 0 is only a copy. */
static bool takes_step(const struct laps *laps, struct inspect_node *node)
{
    unsigned terms = 0;

    EACH_OPERAND (operand, node) {
        if (operand->role != INSPECT_DATA || operand->word)
            continue;
        terms += operand->kind != INSPECT_NUMBER || operand->value;
        if (laps->surely && node->is.operation == INSPECT_ADD) {
            struct inspect_value term = operand_value(laps->flow, node, operand, laps->depth);

            if (term.constant && term.number)
                return true;
        }
    }
    return !laps->surely && terms > 1;
}

static enum inspect_trend result_trend(struct laps *laps, struct inspect_node *node, unsigned word,
                                       unsigned path)
{
    enum inspect_trend trend = INSPECT_PENDING;

    if (inspect_takes_ticket(laps->flow, node))
        return INSPECT_MOVES;
    if (is_load(node)) {
        bool is_constant = node->is.action == INSPECT_LOADS || node->is.operation == INSPECT_COPY;

        trend = sum_trend(laps, node, INSPECT_ADDRESS, word, path | STEPPED);
        return trend == INSPECT_STAYS && !is_constant ? INSPECT_WANDERS : trend;
    }
    switch (node->is.operation) {
    case INSPECT_UNKNOWN:
        return INSPECT_WANDERS;
    case INSPECT_COPY:
        return sum_trend(laps, node, INSPECT_DATA, word, path);
    case INSPECT_ADD:
    case INSPECT_LINEAR:
        return sum_trend(laps, node, INSPECT_DATA, word,
                         takes_step(laps, node) ? path | STEPPED : path);
    case INSPECT_SELECT:
        EACH_OPERAND (operand, node)
            if (operand->role == INSPECT_DATA && feeds(node, word, operand))
                trend = either(trend, operand_trend(laps, node, operand, path));
        return after_choice(trend, path);
    default:
        trend = sum_trend(laps, node, INSPECT_DATA, word, path);
        return trend == INSPECT_MOVES ? INSPECT_WANDERS : trend;
    }
}

/* A place moves if its value at the header comes from itself by a step, on every way round. */
static enum inspect_trend trend_of(struct laps *laps, struct known_trend sought, unsigned path)
{
    const struct known_trend *found = set_find(&laps->known, &sought);

    if (found && !sought.node && found->trend == INSPECT_PENDING)
        return path & STEPPED ? INSPECT_MOVES : INSPECT_WANDERS;
    if (found)
        return found->trend;
    sought.trend = INSPECT_PENDING;
    if (laps->depth > DEEPEST_CHAIN || !inspect_spend(laps->flow, 8) ||
        !inspect_allocated(laps->flow, set_add(&laps->known, &sought)))
        return INSPECT_WANDERS;
    size_t position = laps->known.count - 1;
    laps->depth++;
    sought.trend = sought.node ? result_trend(laps, sought.node, sought.word, path)
                               : place_trend(laps, NULL, sought.word, CARRIED);
    laps->depth--;
    *(struct known_trend *)set_at(&laps->known, position) = sought;
    return sought.trend;
}

enum inspect_trend inspect_trend_of(struct inspect_flow *flow, struct inspect_block *loop,
                                    struct inspect_node *node, unsigned roles, bool surely)
{
    struct laps laps = {flow, loop, surely, .known = SET_OF(struct known_trend, trend)};
    enum inspect_trend trend = sum_trend(&laps, node, roles, 0, 0);

    set_free(&laps.known);
    return trend == INSPECT_PENDING ? INSPECT_WANDERS : trend;
}

/* Traces */

void inspect_begin_trace(struct inspect_flow *flow, struct inspect_block *loop, unsigned rules)
{
    flow->trace.number++;
    flow->trace.loop = loop;
    flow->trace.rules = rules;
    flow->trace.sources = flow->trace.memories = 0;
    flow->trace.members.length = 0;
}

static void add_member(struct inspect_flow *flow, struct inspect_node *node, unsigned word)
{
    struct inspect_member member = {node, word};

    if (!inspect_is_traced(flow, node))
        node->traced_words = 0;
    node->trace = flow->trace.number;
    if (!(node->traced_words >> word & 1))
        inspect_allocated(flow, array_add(&flow->trace.members, &member, sizeof member));
    node->traced_words |= 1u << word;
}

void inspect_trace_branch(struct inspect_flow *flow, struct inspect_block *block)
{
    struct inspect_decoded *decoded = inspect_decode_block(flow, block);

    if (decoded->count && block->out_count > 1)
        add_member(flow, &decoded->nodes[decoded->count - 1], SIDE_RESULT);
}

void inspect_trace_exits(struct inspect_flow *flow, struct inspect_block *loop)
{
    INSPECT_EACH_BLOCK (block, flow, loop)
        if (inspect_leaves(flow, block, loop))
            inspect_trace_branch(flow, block);
}

static void trace_block_guards(struct inspect_flow *flow, struct inspect_block *block)
{
    size_t base = flow->stack.length;

    if (block->trace == flow->trace.number)
        return;
    block->trace = flow->trace.number;
    inspect_push_guards(flow, block, flow->trace.loop);
    for (struct inspect_block *guard; (guard = inspect_pop(flow, base));)
        inspect_trace_branch(flow, guard);
}

static unsigned sources_of(const struct inspect_operand *operand)
{
    uint32_t lack = (1u << 31) - operand->value;

    if (operand->kind == INSPECT_NUMBER)
        return lack > 1 && lack < LARGEST_GRID_IN_A_CONSTANT ? INSPECT_FROM_SIGN_FLIP : 0;
    return operand->kind == INSPECT_BLOCK_NUMBER ? INSPECT_FROM_BLOCK_NUMBER
           : operand->kind == INSPECT_GRID_SIZE  ? INSPECT_FROM_GRID_SIZE
                                                 : 0;
}

static void trace_operand(struct inspect_flow *flow, struct inspect_node *reader,
                          const struct inspect_operand *operand)
{
    struct inspect_trace *trace = &flow->trace;
    struct lookup lookup = {flow, operand->value, trace->loop, .last_store = !trace->loop};
    const uint16_t *numbers = flow->function->inputs.block_numbers;
    size_t base = flow->stack.length;

    trace->sources |= sources_of(operand);
    if (operand->kind != INSPECT_PLACE)
        return;
    /* In a loop, every load meets the same stores. */
    if (trace->loop && is_memory(lookup.place)) {
        unsigned memory = 1u << (lookup.place - INSPECT_SHARED_MEMORY);

        if (trace->memories & memory)
            return;
        trace->memories |= memory;
    }
    bool from_start = push_definitions(&lookup, reader);
    if (!trace->loop && is_memory(lookup.place) && !(trace->rules & INSPECT_BY_LAST_STORE)) {
        trace->sources |= flow->stack.length > base ? INSPECT_FROM_UNKNOWN : 0;
        flow->stack.length = base;
    }
    bool several = (flow->stack.length - base) / sizeof(void *) + from_start > 1;
    for (size_t i = 0; from_start && i < 3; i++)
        trace->sources |= numbers[i] == lookup.place + 1 ? INSPECT_FROM_BLOCK_NUMBER : 0;
    for (struct inspect_node *node; (node = inspect_pop(flow, base));) {
        add_member(flow, node, (unsigned)word_written(node, lookup.place));
        if (several && trace->rules & INSPECT_BY_CONTROL)
            trace_block_guards(flow, node->block);
        /* What a loop leaves behind depends on when it ended. */
        for (struct inspect_block *loop = node->block->loop;
             trace->rules & INSPECT_BY_CONTROL && !inspect_in_loop(reader->block, loop);
             loop = loop->outer) {
            if (loop->exits_trace != trace->number)
                inspect_trace_exits(flow, loop);
            loop->exits_trace = trace->number;
        }
    }
}

void inspect_trace_operands(struct inspect_flow *flow, struct inspect_node *node, unsigned roles)
{
    EACH_OPERAND (operand, node)
        if (operand->role & roles)
            trace_operand(flow, node, operand);
}

void inspect_trace_guards(struct inspect_flow *flow, struct inspect_node *node)
{
    inspect_trace_operands(flow, node, INSPECT_GUARD);
    trace_block_guards(flow, node->block);
}

/* A select may be a minimum, unless one side is 0 or 1. Between constants, its guard counts. */
static unsigned undiminished_roles(const struct inspect_node *node)
{
    unsigned numbers = 0, small = 0;

    if (node->is.operation != INSPECT_SELECT)
        return node->is.operation == INSPECT_SHRINK  ? 0
               : node->is.action >= INSPECT_BRANCHES ? INSPECT_DATA | INSPECT_GUARD
                                                     : INSPECT_DATA | INSPECT_ALIASED;
    EACH_OPERAND (operand, node)
        if (operand->role == INSPECT_DATA && operand->kind == INSPECT_NUMBER && !operand->word) {
            numbers++;
            small += operand->value <= 1;
        }
    return numbers == 2 ? INSPECT_GUARD : small ? INSPECT_DATA : 0;
}

static unsigned roles_to_follow(struct inspect_flow *flow, struct inspect_node *node)
{
    unsigned rules = flow->trace.rules, roles = INSPECT_GUARD;
    if (node->is.action == INSPECT_WATCHES ? inspect_is_on_chip(flow, node)
                                           : node->is.action != INSPECT_UPDATES)
        roles |= INSPECT_DATA | INSPECT_ALIASED;
    if (rules & INSPECT_BY_ANY_ADDRESS ||
        (rules & INSPECT_BY_PLAIN_ADDRESS && node->is.action == INSPECT_LOADS))
        roles |= INSPECT_ADDRESS;
    return rules & INSPECT_UNDIMINISHED ? roles & undiminished_roles(node) : roles;
}

unsigned inspect_end_trace(struct inspect_flow *flow)
{
    struct inspect_trace *trace = &flow->trace;

    for (size_t i = 0;
         i < ARRAY_COUNT(struct inspect_member, trace->members) && inspect_spend(flow, 4); i++) {
        struct inspect_member member = ARRAY_ITEMS(struct inspect_member, trace->members)[i];
        struct inspect_node *node = member.node;
        unsigned roles = roles_to_follow(flow, node);

        if (node->is.operation == INSPECT_UNKNOWN && node->is.result_count)
            trace->sources |= INSPECT_FROM_UNKNOWN;
        if (!is_memory(node->is.results[0].first) && member.word != SIDE_RESULT &&
            inspect_takes_ticket(flow, node))
            trace->sources |= INSPECT_FROM_TICKET;
        if (node->is.action == INSPECT_LOADS && trace->rules & INSPECT_UNDIMINISHED &&
            loaded_value(flow, node, member.word, 0).terms & INSPECT_TERM(INSPECT_GRID_SIZE))
            trace->sources |= INSPECT_FROM_GRID_SIZE;
        EACH_OPERAND (operand, node)
            if (operand->role & roles && feeds(node, member.word, operand))
                trace_operand(flow, node, operand);
        if (trace->rules & INSPECT_BY_CONTROL && node->is.action >= INSPECT_BRANCHES)
            trace_block_guards(flow, node->block);
        if (!trace->loop && trace->sources & INSPECT_PER_BLOCK &&
            !(trace->rules & INSPECT_PAST_BLOCK_NUMBER))
            break;
    }
    return trace->sources;
}
