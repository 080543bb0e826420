#include "client/cli/fit/answer_view.h"

#include <inttypes.h>
#include <stdio.h>

#include "client/cli/print/phrases.h"

#define BAR_CELLS 16
#define CANNOT_LAUNCH "cannot launch: "

/* Barriers are left out where the block slots run out first, as they mostly do. */
static bool is_shown(const struct proto_answer *answer, enum proto_resource resource)
{
    int64_t limit = answer->limits.by_resource[resource];

    return proto_given(limit) && (resource != PROTO_BARRIERS || limit < answer->limits.blocks ||
                                  answer->limiters & 1u << resource);
}

static void print_limit(const struct posed *posed, const struct proto_answer *answer,
                        enum proto_resource resource)
{
    int64_t limit = answer->limits.by_resource[resource];
    int cells = limit < BAR_CELLS ? (int)limit : BAR_CELLS;
    bool binds = answer->limiters & 1u << resource;

    printf("  %-15s", phrase_resource(posed->device->vendor, resource));
    terminal_print(binds ? STYLE_DOUBT : STYLE_ACCENT, "%s", terminal_bar(cells));
    printf("%*" PRId64, BAR_CELLS - cells + 4, limit);
    if (binds)
        terminal_print(STYLE_DOUBT, "  limiter");
    putchar('\n');
}

static void print_limits(const struct posed *posed, const struct proto_answer *answer, bool is_open)
{
    const int64_t *limits = answer->limits.by_resource;
    unsigned left = 0;

    for (enum proto_resource resource = PROTO_THREADS; resource < PROTO_RESOURCE_END; resource++)
        left |= (unsigned)is_shown(answer, resource) << resource;
    if (!left)
        return;
    printf("\n  blocks per %s allowed by%s\n",
           phrase_block_home(posed->device, &posed->query.kernel),
           is_open ? " the figures as read" : "");
    while (left) {
        enum proto_resource tightest = (enum proto_resource)__builtin_ctz(left);

        for (enum proto_resource resource = tightest; resource < PROTO_RESOURCE_END; resource++)
            tightest =
                left & 1u << resource && limits[resource] < limits[tightest] ? resource : tightest;
        print_limit(posed, answer, tightest);
        left &= ~(1u << tightest);
    }
}

static void print_occupancy(const struct posed *posed, const struct proto_answer *answer)
{
    printf("\n  occupancy %s", phrase_percent(answer->occupancy).text);
    if (answer->occupancy > 0)
        printf(" (%" PRId64 " of %.0f %s)", answer->warps_per_sm,
               (double)answer->warps_per_sm / answer->occupancy,
               posed->device->vendor == PROTO_AMD ? "waves" : "warps");
    if (!proto_given(answer->capacity))
        printf(", %s per %s\n", phrase_count(answer->blocks_per_sm, "block").text,
               phrase_block_home(posed->device, &posed->query.kernel));
}

static void print_capacity(const struct posed *posed, const struct proto_answer *answer)
{
    static const char *const bases[] = {"", "", ", by the driver", ", measured"};

    fputs(", capacity ", stdout);
    if (answer->capacity < answer->capacity_max)
        printf("%" PRId64 " to ", answer->capacity);
    fputs(phrase_count(answer->capacity_max, "block").text, stdout);
    if (answer->usable_sms != posed->device->sms)
        printf(" on %s", phrase_count(answer->usable_sms,
                                      phrase_block_home(posed->device, &posed->query.kernel))
                             .text);
    puts(bases[answer->basis]);
}

static struct phrase consequence(const struct posed *posed, const struct proto_answer *answer)
{
    const struct proto_query *query = &posed->query;
    /* HIP overstates capacity, and no driver knows of a margin or of other kernels. */
    bool unchecked =
        posed->device->vendor == PROTO_AMD || query->sm_margin > 0 || query->with.count > 0;

    if (query->launch == PROTO_COOPERATIVE)
        return phrase_format("the cooperative launch is refused%s",
                             unchecked ? ", or else accepted and may hang" : "");
    if (query->launch != PROTO_INDEPENDENT)
        return phrase_format("a grid-wide barrier deadlocks");
    return answer->waves > 0
               ? phrase_format("it runs in %s", phrase_count(answer->waves, "wave").text)
               : phrase_format("it waits for the other kernels to end");
}

static struct phrase explain_verdict(const struct posed *posed, const struct proto_answer *answer)
{
    int64_t grid = proto_or(answer->blocks, posed->query.blocks);

    if (answer->verdict == PROTO_FITS)
        return grid == 1 ? phrase_format("the one block is resident")
                         : phrase_format("all %" PRId64 " blocks are resident together", grid);
    if (answer->verdict == PROTO_UNCERTAIN)
        return phrase_format("%s may fit, but %s known to", phrase_count(grid, "block").text,
                             answer->capacity
                                 ? phrase_format("only %" PRId64 " are", answer->capacity).text
                                 : "none is");
    return phrase_format("%s%" PRId64 " of %s can be resident together, so %s",
                         answer->capacity < answer->capacity_max ? "at most " : "only ",
                         answer->capacity_max, phrase_count(grid, "block").text,
                         consequence(posed, answer).text);
}

/* Returns how many of the notes it has told. */
static int print_verdict(const struct posed *posed, const struct proto_answer *answer)
{
    static const char *const leads[] = {"  ", "  FITS: ", "  UNCERTAIN: ", "  DOES NOT FIT: "};
    const char *first = proto_next_note(&answer->notes, NULL);

    if (first && strncmp(first, CANNOT_LAUNCH, strlen(CANNOT_LAUNCH)) == 0) {
        terminal_paragraph(STYLE_BAD, leads[answer->verdict], first);
        return 1;
    }
    if (answer->verdict)
        terminal_paragraph(phrase_verdict_style(answer->verdict), leads[answer->verdict],
                           explain_verdict(posed, answer).text);
    if (answer->verdict == PROTO_DOES_NOT_FIT && answer->capacity > 0)
        printf("  the largest grid %s is %s\n",
               answer->capacity < answer->capacity_max ? "known to fit" : "that fits",
               phrase_count(answer->capacity, "block").text);
    return 0;
}

static bool has_changes(const struct proto_amounts *advice)
{
    return proto_given(advice->threads) || proto_given(advice->regs) ||
           proto_given(advice->sgprs) || proto_given(advice->smem) ||
           proto_given(advice->static_smem) || proto_given(advice->barriers);
}

static void print_change(const char *what, int64_t most, int64_t now, const char *setting)
{
    if (!proto_given(most))
        return;
    printf("    %s at most %" PRId64, what, most);
    if (proto_given(now))
        printf(" (now %" PRId64 ")", now);
    printf("%s%s\n", *setting ? ": " : "", setting);
}

static void print_changes(const struct posed *posed, const struct proto_answer *answer)
{
    const struct proto_kernel *kernel = &posed->query.kernel;
    const struct proto_amounts *advice = &answer->advice;
    bool amd = posed->device->vendor == PROTO_AMD;
    bool falls_short = answer->verdict == PROTO_DOES_NOT_FIT &&
                       proto_blocks_needed(&posed->query, answer) > answer->tuning.blocks_per_sm;

    printf("  for %s per %s%s:\n", phrase_count(answer->tuning.blocks_per_sm, "block").text,
           phrase_block_home(posed->device, kernel),
           falls_short ? ", which is still too few for this grid" : "");
    if (proto_given(posed->query.required_threads) && proto_given(advice->threads))
        printf("    the %" PRId64 " threads that the kernel requires\n", advice->threads);
    else
        print_change("threads", advice->threads, kernel->threads, "");
    print_change(!amd                ? "registers"
                 : kernel->agprs > 0 ? "VGPRs, counted with the AGPRs,"
                                     : "VGPRs",
                 advice->regs, kernel->regs,
                 phrase_register_setting(posed->device, kernel, answer).text);
    print_change("SGPRs", advice->sgprs, kernel->sgprs, "");
    print_change(amd ? "bytes of dynamic LDS" : "bytes of dynamic shared memory", advice->smem,
                 kernel->smem, "");
    print_change(amd ? "bytes of static LDS" : "bytes of static shared memory", advice->static_smem,
                 kernel->static_smem, "");
    print_change("barriers", advice->barriers, kernel->barriers, "");
}

static void print_headroom(const struct posed *posed, const struct proto_amounts *headroom)
{
    bool amd = posed->device->vendor == PROTO_AMD;

    printf("  headroom: %s",
           phrase_count(headroom->regs, amd ? "more VGPR" : "more register").text);
    if (proto_given(headroom->sgprs))
        printf(", %s", phrase_count(headroom->sgprs, "more SGPR").text);
    printf(" and %s of %s cost no block\n", phrase_count(headroom->smem, "more byte").text,
           phrase_resource(posed->device->vendor, PROTO_SHARED_MEMORY));
}

/* What to change, and the headroom. */
static void print_advice(const struct posed *posed, const struct proto_answer *answer)
{
    const struct proto_tuning *tuning = &answer->tuning;

    if (!answer->advice.present || !tuning->present)
        return;
    putchar('\n');
    if (has_changes(&answer->advice))
        print_changes(posed, answer);
    else
        printf("  no smaller figure gives more blocks per %s\n",
               phrase_block_home(posed->device, &posed->query.kernel));
    if (proto_given(tuning->best_threads))
        printf("  the best block size is %" PRId64 " threads, with occupancy %s\n",
               tuning->best_threads, phrase_percent(tuning->best_occupancy).text);
    if (answer->headroom.present)
        print_headroom(posed, &answer->headroom);
}

bool answer_take_as_read(struct proto_query *query)
{
    struct proto_build *build = &query->build;
    bool is_open = proto_given(build->regs_max) || proto_given(build->smem_max) ||
                   proto_given(build->static_smem_max) || proto_given(build->barriers_max) ||
                   proto_given(build->tensor_memory_max);

    build->regs_max = build->smem_max = build->static_smem_max = build->barriers_max = PROTO_UNSET;
    build->tensor_memory_max = PROTO_UNSET;
    return is_open;
}

/* The answer without the ranges of what the build leaves open. Returns whether it has any. */
static bool ask_as_read(struct session *session, struct proto_query query,
                        struct proto_answer *answer)
{
    if (!answer_take_as_read(&query))
        return false;
    session_decode(session, session_call(session, "occupancy", &proto_query_message, &query),
                   &proto_answer_message, answer);
    return true;
}

void answer_print(struct session *session, const struct posed *posed,
                  const struct proto_answer *answer)
{
    struct proto_answer as_read;
    const struct proto_answer *shown =
        ask_as_read(session, posed->query, &as_read) ? &as_read : answer;

    terminal_print(STYLE_BOLD, "%s", phrase_device(posed->device).text);
    putchar('\n');
    print_limits(posed, shown, shown->blocks_per_sm != answer->blocks_per_sm);
    print_occupancy(posed, shown);
    if (proto_given(answer->capacity))
        print_capacity(posed, answer);
    int told = print_verdict(posed, answer);
    print_advice(posed, answer);
    if (answer->notes.count > told)
        putchar('\n');
    terminal_notes(&answer->notes, told);
}
