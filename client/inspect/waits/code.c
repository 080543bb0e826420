#include "client/inspect/waits/code.h"

#include <stdlib.h>

#include "client/inspect/waits/flow.h"

/* The steps that a module's search may take, so that no input takes long. */
#define STEPS_FOR_A_MODULE (8 << 20)
#define STEPS_FOR_A_BYTE 16

#define WORDS_OF_A_FRAME 40
#define LONGEST_SPIN 64 /* bytes */

static unsigned stack_word(const struct inspect_instruction *instruction, uint32_t offset)
{
    return INSPECT_STACK_WORDS + (offset / 4 + instruction->frame * WORDS_OF_A_FRAME) %
                                     (INSPECT_PLACES - INSPECT_STACK_WORDS);
}

void inspect_add_load(struct inspect_instruction *to, enum inspect_memory memory, uint32_t offset,
                      unsigned words)
{
    if (memory == INSPECT_IN_FRAME) {
        to->operation = INSPECT_COPY;
        inspect_add_operand(to, INSPECT_DATA, INSPECT_PLACE, stack_word(to, offset), words);
        inspect_add_operand(to, INSPECT_ALIASED, INSPECT_PLACE, INSPECT_POINTED_STACK, 1);
    }
    if (memory == INSPECT_IN_SHARED || memory == INSPECT_IN_GENERIC)
        inspect_add_operand(to, INSPECT_ALIASED, INSPECT_PLACE, INSPECT_SHARED_MEMORY, 1);
    if (memory == INSPECT_IN_STACK || memory == INSPECT_IN_GENERIC)
        inspect_add_operand(to, INSPECT_ALIASED, INSPECT_PLACE, INSPECT_WHOLE_STACK, 1);
}

void inspect_add_store(struct inspect_instruction *to, enum inspect_memory memory, uint32_t offset,
                       unsigned words)
{
    static const struct inspect_result written[] = {
        [INSPECT_IN_SHARED] = {INSPECT_SHARED_MEMORY, 1},
        [INSPECT_IN_FRAME] = {INSPECT_WHOLE_STACK, 1},
        [INSPECT_IN_STACK] = {INSPECT_POINTED_STACK, 2},
        [INSPECT_IN_GENERIC] = {INSPECT_SHARED_MEMORY, 3},
    };

    if (memory == INSPECT_IN_FRAME) {
        to->operation = INSPECT_COPY;
        inspect_add_result(to, stack_word(to, offset), words);
    }
    inspect_add_result(to, written[memory].first, written[memory].count);
}

/* Beside a sleep or a fence, a plain load can see another block's store too. */
static bool may_watch(const struct inspect_mark *mark)
{
    return inspect_may_watch(mark) || mark->action == INSPECT_SLEEPS ||
           mark->action == INSPECT_FENCES;
}

void inspect_add_mark(struct inspect_function *function, struct inspect_mark mark)
{
    static const uint8_t signs[INSPECT_TRAPS + 1] = {[INSPECT_SLEEPS] = INSPECT_SIGN_SLEEP,
                                                     [INSPECT_JUMPS] = INSPECT_SIGN_LOOP,
                                                     [INSPECT_TRAPS] = INSPECT_SIGN_TRAP};

    if (mark.action == INSPECT_LOADS)
        function->after_load = mark.next;
    if (mark.action < INSPECT_WATCHES)
        return;
    mark.spins = mark.action == INSPECT_BRANCHES && (uint32_t)mark.target < function->after_load &&
                 mark.at - (uint32_t)mark.target <= LONGEST_SPIN;
    function->signs |= signs[mark.action] | (may_watch(&mark) ? INSPECT_SIGN_WATCH : 0) |
                       (mark.counts ? INSPECT_SIGN_COUNT : 0);
    /* A branch to itself only pads the end of NVIDIA's code. */
    if (mark.action == INSPECT_BRANCHES && mark.target < (int32_t)mark.at)
        function->signs |= INSPECT_SIGN_LOOP;
    array_add(&function->marks, &mark, sizeof mark);
}

struct call {
    size_t caller;
    size_t earlier; /* the call before it to the same function, counted from 1 */
};

int inspect_module_init(struct inspect_module *module, struct inspect_reader *reader, size_t count)
{
    *module = (struct inspect_module){.reader = reader};
    if (!(module->functions = calloc(count + 1, sizeof *module->functions)))
        return proto_no_memory(&reader->error);
    module->count = count;
    return 0;
}

void inspect_module_free(struct inspect_module *module)
{
    for (size_t i = 0; i < module->count; i++)
        proto_buffer_free(&module->functions[i].marks);
    free(module->functions);
    proto_buffer_free(&module->calls);
}

void inspect_add_call(struct inspect_module *module, size_t caller, size_t callee)
{
    struct call call = {caller, module->functions[callee].last_call};

    if (inspect_append(module->reader, &module->calls, &call, sizeof call) == 0)
        module->functions[callee].last_call = ARRAY_COUNT(struct call, module->calls);
}

#define EACH_CALL_TO(call, module, function)                                                       \
    for (const struct call *call = call_at(module, (function)->last_call); call;                   \
         call = call_at(module, call->earlier))

static const struct call *call_at(const struct inspect_module *module, size_t number)
{
    return number ? ARRAY_ITEMS(struct call, module->calls) + number - 1 : NULL;
}

/* A caller is taken up again only when it gains a sign, so this ends on recursion too. */
static void spread_signs(struct inspect_module *module, size_t from)
{
    SCOPED_BUFFER pending = {0};

    if (module->functions[from].last_call)
        inspect_append(module->reader, &pending, &from, sizeof from);
    for (size_t i = 0; i < ARRAY_COUNT(size_t, pending); i++) {
        const struct inspect_function *callee = &module->functions[ARRAY_ITEMS(size_t, pending)[i]];
        unsigned gained =
            callee->signs | (callee->signs & INSPECT_SIGN_WATCH ? INSPECT_SIGN_CALLED_WATCH : 0);

        EACH_CALL_TO (call, module, callee) {
            unsigned *signs = &module->functions[call->caller].signs;

            if (gained & ~*signs)
                inspect_append(module->reader, &pending, &call->caller, sizeof(size_t));
            *signs |= gained;
        }
    }
}

/* Most functions fail this test, and none of their instructions is ever decoded. */
static bool may_wait(const struct inspect_function *function)
{
    const struct inspect_mark *marks = ARRAY_ITEMS(struct inspect_mark, function->marks);
    int64_t loops_from = INT64_MAX, last_watch = -1, first_subroutine = INT64_MAX;
    bool calls_in_loop = false;

    if (!function->code.size || ~function->signs & (INSPECT_SIGN_WATCH | INSPECT_SIGN_LOOP))
        return false;
    for (size_t i = ARRAY_COUNT(struct inspect_mark, function->marks); i--;) {
        const struct inspect_mark *mark = &marks[i];
        bool in_loop = mark->at >= loops_from || mark->spins;

        if (may_watch(mark) && in_loop)
            return true;
        if (may_watch(mark)) {
            last_watch = most_of(last_watch, mark->at);
        } else if (mark->action == INSPECT_BRANCHES || mark->action == INSPECT_JUMPS) {
            loops_from = least_of(loops_from, mark->target);
        } else if (mark->action == INSPECT_CALLS) {
            calls_in_loop |= in_loop;
            if (mark->callee == function)
                first_subroutine = least_of(first_subroutine, mark->target);
        }
    }
    /* ptxas puts the subroutines that it does not inline after the kernel's own code. */
    return function->signs & INSPECT_SIGN_CALLED_WATCH ||
           (calls_in_loop && last_watch >= first_subroutine);
}

/* NCCL's kernels reach thousands of functions that poll, and one of those is enough. */
static bool could_change_a_result(const struct inspect_module *module,
                                  const struct inspect_function *function)
{
    if (function->signs & INSPECT_SIGN_POLL)
        return function->is_kernel && function->signs & INSPECT_SIGN_COUNT;
    EACH_CALL_TO (call, module, function)
        if (!(module->functions[call->caller].signs & INSPECT_SIGN_POLL))
            return true;
    return function->is_kernel;
}

void inspect_search_module(struct inspect_module *module)
{
    int64_t steps = STEPS_FOR_A_MODULE;

    for (size_t i = 0; i < module->count; i++) {
        if (module->functions[i].marks.state != PROTO_BUFFER_OK)
            proto_no_memory(&module->reader->error);
        spread_signs(module, i);
        steps += (int64_t)module->functions[i].code.size * STEPS_FOR_A_BYTE;
    }
    for (size_t i = 0; i < module->count && !inspect_failed(module->reader); i++) {
        struct inspect_function *function = &module->functions[i];

        if (!may_wait(function) || !could_change_a_result(module, function))
            continue;
        int signs = inspect_search_function(function, &steps);
        if (signs < 0)
            proto_no_memory(&module->reader->error);
        function->signs |= (unsigned)signs;
        spread_signs(module, i);
    }
}

void inspect_set_waits(struct inspect_kernel *kernel, unsigned signs, unsigned grid_sync)
{
    bool syncs = signs & INSPECT_SIGN_GRID_SYNC || (signs & grid_sync) == grid_sync;

    kernel->waits = syncs                         ? OCCD_WAITS_GRID_SYNC
                    : signs & INSPECT_SIGN_POLL   ? OCCD_WAITS_POLLS
                    : signs & INSPECT_SIGN_UNREAD ? OCCD_WAITS_UNKNOWN
                                                  : OCCD_WAITS_NONE_FOUND;
    kernel->waits_for = signs & INSPECT_SIGN_BARRIER ? OCCD_WAITS_FOR_GRID : OCCD_WAITS_FOR_UNKNOWN;
}
