#include "client/inspect/waits/calls.h"

#include <stdlib.h>

struct call {
    size_t caller;
    size_t earlier; /* the call before it to the same function, counted from 1 */
};

int inspect_calls_init(struct inspect_calls *calls, struct inspect_reader *reader, size_t count)
{
    *calls = (struct inspect_calls){
        .reader = reader, .functions = calloc(count + 1, sizeof *calls->functions), .count = count};
    return calls->functions ? 0 : proto_no_memory(&reader->error);
}

void inspect_calls_free(struct inspect_calls *calls)
{
    free(calls->functions);
    proto_buffer_free(&calls->calls);
}

int inspect_add_call(struct inspect_calls *calls, size_t caller, size_t callee)
{
    struct call call = {caller, calls->functions[callee].last_call};

    if (inspect_append(calls->reader, &calls->calls, &call, sizeof call) < 0)
        return -1;
    calls->functions[callee].last_call = ARRAY_COUNT(struct call, calls->calls);
    return 0;
}

/* A function is taken up again only when it gains a sign, so this ends on recursion too. */
int inspect_spread_signs(struct inspect_calls *calls)
{
    const struct call *all = ARRAY_ITEMS(struct call, calls->calls);
    struct proto_buffer pending = {0};
    int result = 0;

    for (size_t i = 0; i < calls->count && result == 0; i++)
        if (calls->functions[i].signs && calls->functions[i].last_call)
            result = inspect_append(calls->reader, &pending, &i, sizeof i);
    for (size_t i = 0; i < ARRAY_COUNT(size_t, pending) && result == 0; i++) {
        const struct inspect_function *callee = &calls->functions[ARRAY_ITEMS(size_t, pending)[i]];

        for (size_t at = callee->last_call; at && result == 0; at = all[at - 1].earlier) {
            size_t caller = all[at - 1].caller;
            if (!(callee->signs & ~calls->functions[caller].signs))
                continue;
            calls->functions[caller].signs |= callee->signs;
            result = inspect_append(calls->reader, &pending, &caller, sizeof caller);
        }
    }
    proto_buffer_free(&pending);
    return result;
}

enum occd_waits inspect_waits_of(unsigned signs, unsigned grid_sync)
{
    if (signs & INSPECT_SIGN_GRID_BARRIER || (signs & grid_sync) == grid_sync)
        return OCCD_WAITS_GRID_SYNC;
    if (signs & INSPECT_SIGN_POLL)
        return OCCD_WAITS_POLLS;
    return signs & INSPECT_SIGN_UNREAD ? OCCD_WAITS_UNKNOWN : OCCD_WAITS_NONE_FOUND;
}
