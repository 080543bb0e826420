/* A finding in words: its launch, its room, the cause, and the changes that are each enough. */
#include <inttypes.h>
#include <stdio.h>

#include "client/inspect/audit/audit.h"

#define WIDEST_FAMILY 60

/* These are the upper ends of ranges that an input leaves open, and the keys that close them. */
static const struct open_figure {
    size_t offset;
    const char *key;
} open_figures[] = {
    {offsetof(struct occd_query, smem_max), "`smem`"},
    {offsetof(struct occd_query, static_smem_max), "`static_smem`"},
    {offsetof(struct occd_query, regs_max), "`regs`"},
    {offsetof(struct occd_query, barriers_max), "`barriers`"},
    {offsetof(struct occd_query, cluster_max), "`cluster`"},
    {offsetof(struct occd_query, tensor_memory_max), "`as_shown`"},
};

/* One trial's question, as it was judged and with only the figures that are known. */
struct inquiry {
    struct audit *audit;
    const struct audit_trial *trial;
    const struct occd_device *device;
    struct occd_query query, known;
    const struct occd_answer *answer, *as_known;
};

static int64_t *upper_end(struct occd_query *query, const struct open_figure *figure)
{
    return (int64_t *)((char *)query + figure->offset);
}

static struct occd_query without_ranges(struct occd_query query)
{
    for (size_t i = 0; i < COUNT_OF(open_figures); i++)
        *upper_end(&query, &open_figures[i]) = OCCD_UNSET;
    if (proto_given(query.regs))
        query.doubt = NULL;
    return query;
}

/* The caller releases the answer. A refusal is an answer with `error` set. */
static struct occd_answer *ask(struct audit *audit, const struct occd_query *query)
{
    struct occd_answer *answer;

    call_check_code(audit->call, occd_batch(audit->call->client, query, 1, &answer));
    return answer;
}

static struct audit_room ask_for_room(struct audit *audit, struct occd_query query)
{
    query.brief = 1;
    struct occd_answer *answer = ask(audit, &query);
    struct audit_room room = {0};

    if (!answer->error)
        room = (struct audit_room){answer->capacity, answer->capacity_max, OCCD_UNSET};
    occd_free(answer);
    return room;
}

static struct occd_query query_of(const struct audit_trial *trial, const struct occd_query *shared)
{
    struct occd_query query = audit_query_on(shared, trial->gpu);

    query.blocks = trial->shown.blocks;
    query.grid_per_sm = OCCD_UNSET;
    return query;
}

static struct inquiry inquire(struct audit *audit, const struct audit_trial *trial)
{
    struct inquiry inquiry = {audit, trial, trial->gpu->shown.device,
                              .query = query_of(trial, trial->variant->alone)};

    inquiry.known = without_ranges(inquiry.query);
    inquiry.answer = call_own(audit->call, ask(audit, &inquiry.query));
    inquiry.as_known = memcmp(&inquiry.known, &inquiry.query, sizeof inquiry.query) == 0
                           ? inquiry.answer
                           : call_own(audit->call, ask(audit, &inquiry.known));
    return inquiry;
}

/* The query of such a kernel starts its range from one register. */
static bool lacks_regs(const struct inquiry *inquiry)
{
    return inquiry->trial->shown.kernel->regs == OCCD_UNSET &&
           !proto_given(inquiry->audit->typed.regs);
}

/* The blocks that Triton launches for each program of a grid, or 1. */
static int64_t blocks_per_program(const struct occd_kernel *kernel)
{
    return !kernel->recorded && proto_given(kernel->smem) && kernel->cluster > 1 ? kernel->cluster
                                                                                 : 1;
}

static struct phrase grid_phrase(const struct occd_kernel *kernel, int64_t blocks)
{
    int64_t each = blocks_per_program(kernel);

    return each == 1 ? phrase_count(blocks, "block")
                     : phrase_format("%s (%s)", phrase_count(blocks / each, "program").text,
                                     phrase_count(blocks, "block").text);
}

static struct phrase describe_launch(const struct inquiry *inquiry)
{
    const struct occd_finding *shown = &inquiry->trial->shown;
    const struct occd_launch_record *recorded = shown->kernel->recorded;
    struct occd_query known = inquiry->query;

    if (lacks_regs(inquiry))
        known.regs = OCCD_UNSET;
    struct phrase text =
        phrase_format("%s%s", inquiry->trial->variant->has_any_block ? "up to " : "",
                      phrase_figures(inquiry->device, &known).text);

    if (!proto_given(shown->blocks))
        return phrase_format("not known; judged with %s", text.text);
    text = phrase_format("%s of %s", grid_phrase(shown->kernel, shown->blocks).text, text.text);
    if (recorded)
        TEXT_ADD(text.text, "; recorded ", "%s",
                 recorded->launches == 1 ? "once" : phrase_count(recorded->launches, "time").text);
    if (recorded && !recorded->finished)
        TEXT_ADD(text.text, ", ", "and not seen to end");
    return text;
}

static struct phrase describe_room(const struct inquiry *inquiry)
{
    const struct audit_trial *trial = inquiry->trial;
    const struct occd_finding *shown = &trial->shown;
    const struct occd_answer *known = inquiry->as_known;
    const char *unit = phrase_unit(inquiry->device, &inquiry->query);
    bool is_range = trial->capacity_alone < shown->capacity_max;
    struct phrase text = grid_phrase(shown->kernel, shown->capacity_max);

    if (is_range)
        text = phrase_format("%" PRId64 " to %s",
                             trial->capacity_alone / blocks_per_program(shown->kernel), text.text);
    if (!known->error && known->blocks_per_sm > 0 && !lacks_regs(inquiry) && shown->capacity_max)
        text = phrase_format(
            "%s: %s%" PRId64 " on each of %s, limited by %s%s", text.text,
            is_range ? "by the known figures, " : "", known->blocks_per_sm,
            phrase_count(known->usable_sms, unit).text,
            phrase_limiters((enum proto_vendor)inquiry->device->vendor, (unsigned)known->limiters)
                .text,
            inquiry->query.with_count ? ", less what `with` takes" : "");
    if (shown->capacity < trial->capacity_alone)
        TEXT_ADD(text.text, "; ", "as few as %" PRId64 " beside the launches of other streams",
                 shown->capacity);
    return text;
}

/* Rivals are the cause only of a launch that is not too large by itself. */
static bool is_crowded(const struct occd_finding *shown)
{
    return shown->rivals[0] && shown->finding == OCCD_SUSPECT;
}

static struct phrase name_rivals(const struct occd_finding *shown)
{
    const struct occd_kernel *largest = shown->rivals[0];
    size_t count = 1;

    for (; shown->rivals[count]; count++) {
        if (shown->rivals[count]->recorded->blocks > largest->recorded->blocks)
            largest = shown->rivals[count];
    }
    struct phrase text = phrase_format("'%.*s'", WIDEST_FAMILY, largest->family);

    return count == 1 ? text : phrase_format("%s and %zu more", text.text, count - 1);
}

static struct phrase describe_cause(const struct audit_trial *trial)
{
    static const char *const needs[] = {
        "the launch is cooperative",
        "the kernel is persistent",
        "the kernel has a grid sync",
        "the kernel has a barrier of the whole grid",
        "the kernel polls global memory, so its blocks may wait for one another",
    };
    const struct occd_finding *shown = &trial->shown;
    enum audit_need reason = trial->variant->need;
    const char *need = needs[reason];

    if (shown->finding >= OCCD_LIMIT)
        return phrase_format("%s", need);
    if (shown->capacity_max == 0)
        return phrase_format("%s, and not one block can start there", need);
    if (is_crowded(shown))
        return phrase_format("%s, and it may not fit beside %s, which %s on another stream: each "
                             "can then hold the room that the other needs",
                             need, name_rivals(shown).text,
                             shown->rivals[0]->waits ? "waits" : "may wait");
    if (shown->blocks <= shown->capacity_max)
        return phrase_format("%s, and there may be no room for %s", need,
                             phrase_count(shown->blocks - shown->capacity, "block").text);
    return phrase_format("%s, and %s cannot start until others end%s", need,
                         phrase_count(shown->blocks - shown->capacity_max, "block").text,
                         reason == NEED_COOPERATIVE ? ": it is refused, or hangs"
                         : reason == NEED_POLLS     ? ""
                                                    : ", which they never do");
}

/* A way to make the launch pass, and the share of some figure that it gives up. */
struct change {
    struct phrase text;
    double size;
};

static void cut(struct change *change, int64_t most, int64_t now, const char *what)
{
    if (!proto_given(most))
        return;
    double size = now > 0 ? 1 - (double)most / (double)now : 1;

    TEXT_ADD(change->text.text, " and ", "%s%" PRId64 " %s",
             change->text.text[0] ? "" : "use at most ", most, what);
    change->size = size > change->size ? size : change->size;
}

static struct change lighten_kernel(const struct inquiry *inquiry)
{
    const struct occd_query *query = &inquiry->query;
    const struct occd_answer *answer = inquiry->answer;
    const struct occd_amounts *advice = answer->advice;
    bool amd = inquiry->device->vendor == OCCD_AMD;
    struct change change = {.size = 0};

    if (!advice || !proto_given(answer->advised_blocks_per_sm) || query->with_count ||
        query->cluster > 1 || query->clustered ||
        answer->advised_blocks_per_sm * answer->usable_sms < query->blocks)
        return change;
    cut(&change, advice->threads, query->threads, "threads");
    cut(&change, advice->regs, query->regs, amd ? "VGPRs" : "registers");
    cut(&change, advice->sgprs, query->sgprs, "SGPRs");
    cut(&change, advice->smem, query->smem,
        amd ? "bytes of dynamic LDS" : "bytes of dynamic shared memory");
    cut(&change, advice->static_smem, query->static_smem,
        amd ? "bytes of static LDS" : "bytes of static shared memory");
    cut(&change, advice->barriers, query->barriers, "barriers");
    if (proto_given(advice->regs))
        TEXT_ADD(change.text.text, ", with ", "%s",
                 phrase_register_limit(inquiry->device, query, answer).text);
    return change;
}

/* The largest margin below the one asked for with which the launch passes. */
static struct change narrow_margin(const struct inquiry *inquiry, bool guesses_cluster)
{
    const struct audit_trial *trial = inquiry->trial;
    const struct occd_query *rivalry = trial->variant->beside_rivals;
    struct occd_query query = rivalry ? query_of(trial, rivalry) : inquiry->query;
    int64_t asked = proto_or(query.sm_margin, 0), passes = -1;
    int64_t most = guesses_cluster && asked > 0 ? 0 : asked - 1;
    const char *sm = phrase_unit(inquiry->device, NULL);

    while (passes < most) {
        query.sm_margin = passes + (most - passes + 1) / 2;
        struct audit_room room = ask_for_room(inquiry->audit, query);

        if (query.blocks <= room.capacity || (!rivalry && query.blocks <= room.capacity_max &&
                                              audit_had_no_more_room(inquiry->audit, trial, room)))
            passes = query.sm_margin;
        else
            most = query.sm_margin - 1;
    }
    if (passes < 0)
        return (struct change){.size = 0};
    return (struct change){
        passes ? phrase_format("leave at most %s to others", phrase_count(passes, sm).text)
               : phrase_format("leave no %s to others", sm),
        1 - (double)passes / (double)asked};
}

/* Other kernels cover their data with their grid, and a smaller one would leave some unwritten. */
static struct change shrink_grid(const struct audit_trial *trial)
{
    const struct occd_finding *shown = &trial->shown;

    if (!audit_needs_whole_grid(trial->variant->need) || shown->capacity == 0)
        return (struct change){.size = 0};
    return (struct change){
        phrase_format("launch at most %s", grid_phrase(shown->kernel, shown->capacity).text),
        1 - (double)shown->capacity / (double)shown->blocks};
}

/* The keys whose ranges each lower the capacity, as "`smem` and `cluster`". */
static struct phrase list_open_keys(const struct inquiry *inquiry, bool *guesses_cluster)
{
    struct occd_query judged = inquiry->query;
    struct phrase keys = {""};

    if (inquiry->trial->variant->has_any_block)
        TEXT_ADD(keys.text, " and ", "`threads`");
    for (const struct open_figure *each = open_figures;
         each < open_figures + COUNT_OF(open_figures); each++) {
        struct occd_query one = inquiry->known;

        *upper_end(&one, each) = *upper_end(&judged, each);
        if (!proto_given(*upper_end(&one, each)) ||
            ask_for_room(inquiry->audit, one).capacity >= inquiry->as_known->capacity)
            continue;
        TEXT_ADD(keys.text, " and ", "%s", each->key);
    }
    /* The sizes that are possible depend on the grid, so no smaller grid is known to be safe. */
    *guesses_cluster = judged.cluster_max > 1;
    if (*guesses_cluster && !strstr(keys.text, "`cluster`"))
        TEXT_ADD(keys.text, " and ", "`cluster`");
    return keys;
}

static struct phrase find_change(const struct inquiry *inquiry)
{
    const struct audit_trial *trial = inquiry->trial;
    const struct occd_finding *shown = &trial->shown;
    bool guesses_cluster, is_exact = shown->capacity == shown->capacity_max;
    struct phrase keys = list_open_keys(inquiry, &guesses_cluster), list = {""};
    struct change changes[] = {
        guesses_cluster ? (struct change){.size = 0} : shrink_grid(trial),
        narrow_margin(inquiry, guesses_cluster),
        /* The advice is for the known figures, and the worst of what is open may undo it. */
        is_exact && !guesses_cluster ? lighten_kernel(inquiry) : (struct change){.size = 0}};

    if (is_crowded(shown) && shown->blocks <= trial->capacity_alone)
        list = phrase_format("keep it from running beside %s, with one stream or an event",
                             name_rivals(shown).text);
    for (size_t listed = 0; listed < COUNT_OF(changes); listed++) {
        struct change *least = changes;

        for (struct change *change = changes; change < changes + COUNT_OF(changes); change++) {
            if (change->text.text[0] && (!least->text.text[0] || change->size < least->size))
                least = change;
        }
        TEXT_ADD(list.text, "; or ", "%s", least->text.text);
        least->text.text[0] = '\0';
    }
    if (keys.text[0] && shown->blocks > trial->capacity_alone &&
        (shown->blocks <= shown->capacity_max || ((guesses_cluster || shown->capacity == 0) &&
                                                  audit_needs_whole_grid(trial->variant->need))))
        TEXT_ADD(list.text, "; or ", "give %s, which the input does not show%s", keys.text,
                 shown->blocks > shown->capacity_max ? ", to learn the safe grid" : "");
    if (trial->variant->need == NEED_POLLS)
        TEXT_ADD(list.text, "; or ",
                 "give `independent` '%.*s' if no block waits for one that starts later",
                 WIDEST_FAMILY, shown->family);
    return list;
}

static bool is_settled(const struct occd_answer *answer)
{
    return answer->capacity > 0 && answer->capacity == answer->capacity_max;
}

static bool has_note(const struct occd_answer *answer, const char *text)
{
    const char *const *note = answer->notes;

    while (*note && strcmp(*note, text) != 0)
        note++;
    return *note;
}

/* Of the daemon's notes it keeps those that say what is in doubt, or why nothing launches. */
static const char *const *list_notes(const struct inquiry *inquiry)
{
    struct audit *audit = inquiry->audit;
    const struct audit_trial *trial = inquiry->trial;
    const struct occd_answer *answer = inquiry->answer;
    const struct audit_gpu *home = trial->variant->subject->home;
    struct proto_buffer *notes = call_new(audit->call, sizeof *notes);

    if (answer->error)
        call_push(audit->call, notes, call_text(audit->call, answer->error_message));
    for (const char *const *note = answer->notes; *note && !is_settled(answer); note++) {
        if (!is_settled(inquiry->as_known) || !has_note(inquiry->as_known, *note))
            call_push(audit->call, notes, call_text(audit->call, *note));
    }
    if (trial->shown.finding == OCCD_TOO_LARGE && home && trial->variant->is_as_recorded &&
        trial->shown.kernel->recorded->finished && trial->variant->subject->at_home.capacity_max &&
        trial->shown.blocks > trial->variant->subject->at_home.capacity_max)
        call_push(audit->call, notes,
                  "the grid was too large where it was recorded too, yet it finished: that "
                  "launch did not need all its blocks at once");
    call_push(audit->call, notes, NULL);
    return ARRAY_ITEMS(const char *const, *notes);
}

/* These words hold no figure of the launch, so that one cause and one step serve many families. */
static void explain_obstacle(const struct audit_trial *trial, struct phrase *cause,
                             struct phrase *change)
{
    const char *detail = trial->variant->detail, *arch = trial->gpu->shown.device->arch;
    const struct occd_query *query = trial->variant->alone;

    switch (trial->obstacle) {
    case CANNOT_LOAD:
        *cause = query ? phrase_format("%s", query->cannot_load)
                       : phrase_format("no image that %s can load: built for %s", arch, detail);
        *change = phrase_format("build it for %s", arch);
        break;
    case HANGS_ANYWAY:
        *cause = phrase_format("it hangs at any grid: its warpgroups ask setmaxnreg for more "
                               "registers than the block has");
        *change = phrase_format("lower its setmaxnreg counts to an average of %" PRId64
                                " registers a thread",
                                audit_allocated_regs(query));
        break;
    case MAY_HANG_ANYWAY:
        *cause = phrase_format("it may hang at any grid: only some assignments of its warpgroups "
                               "have the registers that their setmaxnreg asks for");
        *change = phrase_format("give a recording in which it finished; or give `independent` if "
                                "it is known to run");
        break;
    case UNSUITED_OPTIONS:
        *cause = phrase_format("the options do not suit the kernel: %s", detail);
        *change = phrase_format("change them, or leave the kernel out with `kernel`");
        break;
    case NO_BUILD:
        *cause = phrase_format("not known to fit, and no build has the kernel, so its waits are "
                               "unknown");
        *change = phrase_format(
            "add the library or the JIT cache that it came from, in the very release that "
            "the job ran; or record the job with occ run --record, which needs neither");
        break;
    case ONLY_PTX:
        *cause = phrase_format("only PTX can run on %s, and PTX shows neither registers nor waits",
                               arch);
        *change = phrase_format("build it for %s", arch);
        break;
    case UNREADABLE_CODE:
        *cause = phrase_format("not known to fit, and its waits cannot be read, as in a log, a "
                               "debug build or a call to another module");
        *change = phrase_format("give the linked binary of a release build, or say whether it "
                                "waits with `persistent` or `independent`");
        break;
    case NO_SHAPE:
        *cause = phrase_format("the recording does not give its grid and block size");
        *change = phrase_format(
            "record the job with occ run --record; or give `kernel` with `blocks` and `threads`");
        break;
    case NO_LAUNCH:
        *cause = phrase_format("`persistent` names it, but no launch of it is known");
        *change = phrase_format("give `blocks`, or a recording in which it runs");
        break;
    case OPAQUE_FILE:
        *cause = detail ? phrase_format("the file has only intermediate code for %s, in which no "
                                        "kernel can be read",
                                        arch)
                        : phrase_format("the file has GPU code that cannot be read");
        *change = phrase_format("give the linked binary in its place");
        break;
    case HIDDEN_LAUNCHES:
        *cause = phrase_format("the job made more launches than its recording holds");
        *change = phrase_format("%s", detail);
        break;
    case NO_OBSTACLE:
        break;
    }
}

static struct phrase describe_place(const struct audit *audit, const struct audit_trial *trial)
{
    const struct audit_subject *subject = trial->variant->subject;

    if (trial != subject->worst || subject->gpus_affected <= trial->gpu->copies)
        return phrase_format("on %s", trial->gpu->shown.description);
    return phrase_format("on %" PRId64 " of %" PRId64 " GPUs, %s %s", subject->gpus_affected,
                         subject->gpus_judged, audit->options.catalog ? "such as" : "worst on",
                         trial->gpu->shown.description);
}

void audit_explain(struct audit *audit, struct audit_trial *trial)
{
    struct occd_finding *shown = &trial->shown;
    struct phrase cause = {""}, change = {""};

    if (shown->cause[0])
        return;
    if (trial->obstacle)
        explain_obstacle(trial, &cause, &change);
    else
        cause = describe_cause(trial);
    if (trial->variant->alone) {
        struct inquiry inquiry = inquire(audit, trial);

        shown->launch = call_text(audit->call, describe_launch(&inquiry).text);
        shown->room = call_text(audit->call, describe_room(&inquiry).text);
        if (!trial->obstacle || trial->obstacle > MAY_HANG_ANYWAY)
            shown->notes = list_notes(&inquiry);
        if (!trial->obstacle && shown->finding <= OCCD_SUSPECT && !inquiry.answer->error)
            change = find_change(&inquiry);
    }
    shown->where = call_text(audit->call, describe_place(audit, trial).text);
    shown->cause = call_text(audit->call, cause.text);
    shown->change = call_text(audit->call, change.text);
}

const char *audit_why_zero(struct audit *audit, const struct audit_trial *trial)
{
    const struct occd_query *query = trial->variant->alone;

    if (!query || trial->shown.capacity > 0)
        return "";
    if (trial->shown.kernel->regs == OCCD_UNSET && !trial->shown.kernel->recorded)
        return "only PTX can run there, so its registers are not known";
    if (trial->capacity_alone > 0)
        return "launches of other streams may take every SM";
    if (query->doubt)
        return call_text(audit->call, query->doubt);
    if (audit_doubts_setmaxnreg(query))
        return "its setmaxnreg works only with some assignments of its warpgroups; a recording of "
               "a launch that finished settles that";
    struct inquiry inquiry = inquire(audit, trial);

    if (query->cluster_max > 1 && inquiry.as_known->capacity > 0)
        return call_text(audit->call,
                         "its launch may set a cluster size, and some sizes are not known "
                         "to fit; give `cluster`, as 1 for none");
    const char *const *notes = list_notes(&inquiry);

    return notes[0] ? notes[0] : "";
}

/* The chart is over the limiting resource. A kernel with no launch has yet to choose a block. */
static enum occd_axis axis_for(const struct inquiry *inquiry)
{
    uint64_t limiters = inquiry->as_known->limiters;
    bool is_fixed = proto_given(inquiry->known.required_threads);

    if (inquiry->trial->shown.finding == OCCD_LIMIT && !is_fixed)
        return OCCD_OVER_THREADS;
    if (limiters & 1u << OCCD_SHARED_MEMORY)
        return OCCD_OVER_SMEM;
    return is_fixed || limiters & 1u << OCCD_REGISTERS ? OCCD_OVER_REGS : OCCD_OVER_THREADS;
}

void audit_chart(struct audit *audit, struct audit_trial *trial)
{
    if (!trial->variant->alone || trial->variant->alone->cannot_load)
        return;
    struct inquiry inquiry = inquire(audit, trial);
    struct occd_chart *chart = call_new(audit->call, sizeof *chart);
    struct occd_step **steps;

    if (inquiry.as_known->error || lacks_regs(&inquiry))
        return;
    chart->over = axis_for(&inquiry);
    call_check_code(audit->call,
                    occd_sweep(audit->call->client, &inquiry.known, chart->over, &steps));
    chart->steps = (const struct occd_step *const *)call_own(audit->call, (void *)steps);
    chart->query = call_copy(audit->call, &inquiry.known, sizeof inquiry.known);
    chart->answer = inquiry.as_known;
    chart->narrowed = inquiry.as_known != inquiry.answer;
    trial->shown.chart = chart;
}
