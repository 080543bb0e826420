#include "client/inspect/amd/gcn_signs.h"

#include "client/inspect/waits/calls.h"

/*
 * One pass from the top, blind to branches, follows what each place holds. Equal numbers are equal
 * values. The top byte is the kind, and one that is not known has none.
 */
#define KIND(value) ((value) >> 56 << 56)
#define CONSTANT ((uint64_t)1 << 56)
#define CODE_ADDRESS ((uint64_t)2 << 56) /* from the start of the function */
#define LDS_POINTER ((uint64_t)3 << 56)  /* the upper half of one */
#define SPECIAL ((uint64_t)4 << 56)

struct tracker {
    uint64_t values[INSPECT_PLACES];
    enum inspect_gcn_role role; /* of the instruction in hand, as are the rest */
    struct inspect_gcn_flow flow;
    size_t at, next;
};

static uint64_t source(const struct tracker *tracker, size_t number, unsigned half)
{
    unsigned operand = tracker->flow.sources[number];

    if (operand < INSPECT_GCN_ZERO || operand > INSPECT_GCN_LITERAL)
        return tracker->values[(operand + half) % INSPECT_PLACES];
    if (operand == INSPECT_GCN_SHARED_BASE)
        return half ? LDS_POINTER : CONSTANT;
    if (operand == INSPECT_GCN_LITERAL)
        return CONSTANT | (half ? 0 : tracker->flow.literal);
    if (operand <= INSPECT_GCN_ZERO + 64)
        return CONSTANT | (half ? 0 : operand - INSPECT_GCN_ZERO);
    return SPECIAL | operand;
}

/* 0 if it is not known. */
static uint64_t result(const struct tracker *tracker, unsigned half)
{
    uint64_t first = source(tracker, 0, half), second = source(tracker, 1, half);

    if (tracker->role == INSPECT_GCN_COPIES)
        return first;
    if (tracker->role == INSPECT_GCN_GETS_PC)
        return half ? 0 : CODE_ADDRESS | (uint32_t)tracker->next;
    if (tracker->role == INSPECT_GCN_ADDS && KIND(second) == CONSTANT &&
        (KIND(first) == CONSTANT || KIND(first) == CODE_ADDRESS))
        return KIND(first) | (uint32_t)(first + second);
    /* An offset is added to it, or it is chosen unless it is null. */
    if (first == LDS_POINTER || second == LDS_POINTER || source(tracker, 2, half) == LDS_POINTER)
        return LDS_POINTER;
    return 0;
}

static void assign_values(struct tracker *tracker, const struct inspect_code *code)
{
    struct inspect_operands operands = {0};
    uint64_t results[2] = {0};

    for (unsigned half = 0; half < 2; half++)
        if (half < tracker->flow.width && tracker->role < INSPECT_GCN_MAY_WATCH)
            results[half] = result(tracker, half);
    code->operands(code, tracker->at, &operands);
    for (unsigned i = 0; i < INSPECT_PLACES / 64; i++)
        for (uint64_t rest = operands.writes.bits[i]; rest; rest &= rest - 1) {
            unsigned place = 64 * i + (unsigned)__builtin_ctzll(rest);
            unsigned half = place - tracker->flow.result;

            tracker->values[place] =
                half < 2 && results[half] ? results[half] : tracker->next * INSPECT_PLACES + place;
        }
}

/* A swap of a value for itself only reads, and one of a constant other than 0 takes a signal. */
static bool swap_waits(const struct tracker *tracker)
{
    unsigned width = tracker->flow.width;
    uint64_t desired = source(tracker, 0, 0), expected = source(tracker, 0, width);

    if (KIND(desired) == CONSTANT && KIND(expected) == CONSTANT && expected != CONSTANT)
        return true;
    return desired == expected &&
           source(tracker, 0, width - 1) == source(tracker, 0, 2 * width - 1);
}

static bool watches(const struct tracker *tracker)
{
    switch (tracker->role) {
    case INSPECT_GCN_MAY_WATCH:
        return source(tracker, 0, 1) != LDS_POINTER;
    case INSPECT_GCN_FETCHES:
        return source(tracker, 0, 0) == CONSTANT &&
               source(tracker, 0, tracker->flow.width - 1) == CONSTANT;
    case INSPECT_GCN_SWAPS:
        return swap_waits(tracker);
    default:
        return false;
    }
}

static int64_t target_of(const struct tracker *tracker, const struct inspect_code *code)
{
    uint64_t address = source(tracker, 0, 0);

    /* s_call_b64 has no source, but an offset. */
    if (tracker->flow.sources[0] == INSPECT_GCN_ZERO)
        return (int64_t)code->step(code, tracker->at).target;
    return KIND(address) == CODE_ADDRESS ? (int32_t)address : INSPECT_GCN_INDIRECT;
}

static int follow_values(const struct inspect_code *code, struct inspect_reader *reader,
                         struct proto_buffer *calls, int signs)
{
    struct tracker tracker;

    for (unsigned place = 0; place < INSPECT_PLACES; place++)
        tracker.values[place] = place + 1;
    for (tracker.at = 0; tracker.at < code->bytes.size; tracker.at = tracker.next) {
        tracker.role = inspect_gcn_role(code, tracker.at, &tracker.next);
        tracker.flow = inspect_gcn_flow(code, tracker.at);
        if (tracker.role == INSPECT_GCN_CALLS || tracker.role == INSPECT_GCN_JUMPS) {
            int64_t target = target_of(&tracker, code);
            bool returns = tracker.role == INSPECT_GCN_JUMPS && target == INSPECT_GCN_INDIRECT;

            if (!returns && inspect_append(reader, calls, &target, sizeof target) < 0)
                return -1;
        }
        if (!(signs & INSPECT_SIGN_POLL) && watches(&tracker) &&
            inspect_is_polled(code, tracker.at))
            signs |= INSPECT_SIGN_POLL;
        assign_values(&tracker, code);
    }
    return signs;
}

int inspect_gcn_signs(const struct inspect_code *code, struct inspect_reader *reader,
                      struct proto_buffer *calls)
{
    bool needs_values = false;
    int signs = 0;

    for (size_t at = 0, next; at < code->bytes.size; at = next) {
        enum inspect_gcn_role role = inspect_gcn_role(code, at, &next);

        signs |= role == INSPECT_GCN_INVALID      ? INSPECT_SIGN_UNREAD
                 : role == INSPECT_GCN_SYNCS_GRID ? INSPECT_SIGN_GRID_BARRIER
                 : role == INSPECT_GCN_SLEEPS     ? INSPECT_SIGN_SLEEP
                                                  : 0;
        if (!(signs & INSPECT_SIGN_POLL) &&
            ((role == INSPECT_GCN_WATCHES && inspect_is_polled(code, at)) ||
             (role == INSPECT_GCN_FENCES && inspect_is_polled_past(code, at))))
            signs |= INSPECT_SIGN_POLL;
        needs_values |= role >= INSPECT_GCN_MAY_WATCH;
    }
    return needs_values ? follow_values(code, reader, calls, signs) : signs;
}
