#include "client/cli/audit/explain.h"

#include <inttypes.h>

#include "client/cli/audit/findings.h"
#include "client/cli/audit/gpus.h"
#include "client/cli/print/spelling.h"

const char *audit_finding_phrase(enum audit_finding finding)
{
    return finding == AUDIT_TOO_LARGE ? "too large" : audit_finding_names[finding];
}

const char *audit_need_phrase(enum audit_need need)
{
    return (const char *[]){"cooperative", "grid sync", "persistent", "polls", "unknown", ""}[need];
}

static void extend(struct phrase *list, const char *separator, const char *item)
{
    if (item[0])
        *list = phrase_format("%s%s%s", list->text, list->text[0] ? separator : "", item);
}

/* The query then starts its range from the fewest. */
static bool lacks_regs(const struct audit_case *item, const struct posed *posed)
{
    return item->kernel->regs == OCCD_UNSET && proto_given(posed->query.build.regs_max);
}

static struct phrase describe_launch(const struct audit_case *item, const struct posed *posed)
{
    const struct occd_launch_record *recorded = item->kernel->recorded;
    struct proto_kernel known = posed->query.kernel;

    if (lacks_regs(item, posed))
        known.regs = PROTO_UNSET;
    struct phrase text = phrase_kernel(posed->device, &known);

    if (!proto_given(item->room.blocks))
        return phrase_format("not known; judged with %s", text.text);
    text = phrase_format("%s of %s", phrase_count(item->room.blocks, "block").text, text.text);
    if (recorded)
        extend(&text, "; recorded ",
               recorded->launches == 1 ? "once" : phrase_count(recorded->launches, "time").text);
    return text;
}

static struct phrase describe_capacity(const struct audit_case *item, const struct posed *posed,
                                       const struct proto_answer *as_read)
{
    const struct audit_room *room = &item->room;
    const char *home = phrase_block_home(posed->device, &posed->query.kernel);
    struct phrase text = phrase_count(room->capacity_max, "block");

    if (room->capacity < room->capacity_max)
        text = phrase_format("%" PRId64 " to %s", room->capacity, text.text);
    if (as_read->blocks_per_sm > 0 && !lacks_regs(item, posed))
        text = phrase_format("%s: %s%" PRId64 " on each of %s, limited by %s%s", text.text,
                             room->capacity < room->capacity_max ? "by the known figures, " : "",
                             as_read->blocks_per_sm, phrase_count(as_read->usable_sms, home).text,
                             phrase_limiters(posed->device->vendor, as_read->limiters).text,
                             posed->query.with.count ? ", less what --with takes" : "");
    if (room->crowded < room->capacity)
        text = phrase_format("%s; as few as %" PRId64 " beside the launches that overlapped it",
                             text.text, room->crowded);
    return text;
}

static struct phrase describe_cause(const struct audit_case *item)
{
    static const char *const needs[] = {
        "the launch is cooperative",
        "the kernel has a grid sync",
        "the kernel is persistent",
        "the kernel polls global memory, so its blocks may wait for one another",
        "whether the kernel waits is not known",
    };
    const struct audit_room *room = &item->room;
    const char *need = needs[item->need];

    if (item->finding >= AUDIT_LIMIT)
        return phrase_format("%s", need);
    if (room->capacity_max == 0)
        return phrase_format("%s, and not one block can start there", need);
    if (audit_is_only_crowded(item))
        return phrase_format("%s, and it may not be resident until the others end: it hangs if "
                             "one of them waits for it",
                             need);
    if (!audit_exceeds(room))
        return phrase_format("%s, and there may be no room for %s", need,
                             phrase_count(room->blocks - room->capacity, "block").text);
    if (item->need == AUDIT_MAY_WAIT && item->kernel->recorded)
        return phrase_format("%s, and a grid that had room where it was recorded is %s too large",
                             need, phrase_count(room->blocks - room->capacity_max, "block").text);
    return phrase_format("%s, and %s cannot start until others end%s", need,
                         phrase_count(room->blocks - room->capacity_max, "block").text,
                         item->need == AUDIT_COOPERATIVE ? ": it is refused, or hangs"
                         : item->need >= AUDIT_POLLS     ? ""
                         : audit_ran_in_waves(item)      ? ": it hangs if it comes to wait"
                                                         : ", which they never do");
}

/* A way to make the grid fit, and the share of some figure that it gives up. */
struct change {
    struct phrase text;
    double size;
};

static void cut(struct change *change, int64_t most, int64_t now, const char *what)
{
    if (!proto_given(most))
        return;
    double size = now > 0 ? 1 - (double)most / (double)now : 1;

    extend(&change->text, " and ",
           phrase_format("%s%" PRId64 " %s", change->text.text[0] ? "" : "use at most ", most, what)
               .text);
    change->size = size > change->size ? size : change->size;
}

static struct change lighten_kernel(const struct posed *as_read, const struct proto_answer *answer)
{
    const struct proto_kernel *kernel = &as_read->query.kernel;
    const struct proto_amounts *advice = &answer->advice;
    bool amd = as_read->device->vendor == PROTO_AMD;
    struct change change = {.size = 0};

    if (!advice->present || !answer->tuning.present || !proto_given(answer->tuning.blocks_per_sm) ||
        proto_blocks_needed(&as_read->query, answer) > answer->tuning.blocks_per_sm)
        return change;
    cut(&change, advice->threads, kernel->threads, "threads");
    cut(&change, advice->regs, kernel->regs, amd ? "VGPRs" : "registers");
    cut(&change, advice->sgprs, kernel->sgprs, "SGPRs");
    cut(&change, advice->smem, kernel->smem,
        amd ? "bytes of dynamic LDS" : "bytes of dynamic shared memory");
    cut(&change, advice->static_smem, kernel->static_smem,
        amd ? "bytes of static LDS" : "bytes of static shared memory");
    cut(&change, advice->barriers, kernel->barriers, "barriers");
    if (proto_given(advice->regs))
        extend(&change.text, ", with ",
               phrase_register_setting(as_read->device, kernel, answer).text);
    return change;
}

/* The largest margin below the one asked for at which the grid is known to fit. */
static struct change narrow_margin(struct audit *audit, struct audit_question *question)
{
    struct proto_query *query = &question->posed.query;
    int64_t asked = proto_or(query->sm_margin, 0), fits = -1, most = asked - 1;
    struct proto_answer answer;

    while (fits < most && proto_given(query->blocks)) {
        query->sm_margin = fits + (most - fits + 1) / 2;
        if (audit_ask(audit, question, &answer) && answer.verdict == PROTO_FITS)
            fits = query->sm_margin;
        else
            most = query->sm_margin - 1;
        query->sm_margin = asked;
    }
    question->refusal.code = PROTO_OK;
    if (fits < 0)
        return (struct change){.size = 0};
    const char *sm = phrase_sm(question->posed.device);
    return (struct change){
        fits ? phrase_format("leave at most %s to others", phrase_count(fits, sm).text)
             : phrase_format("leave no %s to others", sm),
        1 - (double)fits / (double)asked};
}

/* A cluster size that is not known must divide the grid, so a smaller grid may have less room. */
static struct change shrink_grid(struct audit *audit, struct audit_question *question,
                                 const struct audit_room *room)
{
    struct proto_query *query = &question->posed.query;
    const struct proto_query asked = *query;
    struct proto_answer answer = {.capacity = room->crowded};

    query->grid_per_sm = PROTO_UNSET;
    do
        query->blocks = answer.capacity;
    while (query->blocks > 0 && audit_ask(audit, question, &answer) &&
           answer.capacity < query->blocks);
    int64_t blocks = question->refusal.code ? 0 : query->blocks;

    *query = asked;
    question->refusal.code = PROTO_OK;
    if (blocks == 0)
        return (struct change){.size = 0};
    struct phrase text = phrase_format("launch at most %s", phrase_count(blocks, "block").text);

    if (blocks < room->crowded && room->crowded == room->capacity_max)
        text = phrase_format("%s, or %" PRId64 " if it has no clusters", text.text, room->crowded);
    return (struct change){text, 1 - (double)blocks / (double)room->blocks};
}

/* Each that is enough by itself, the smallest first. */
static struct phrase list_changes(struct change *changes, size_t count)
{
    struct phrase list = {""};

    for (size_t listed = 0; listed < count; listed++) {
        struct change *least = changes;

        for (struct change *change = changes; change < changes + count; change++) {
            if (change->text.text[0] && (!least->text.text[0] || change->size < least->size))
                least = change;
        }
        extend(&list, "; or ", least->text.text);
        least->text.text[0] = '\0';
    }
    return list;
}

static struct phrase find_change(struct audit *audit, const struct audit_case *item,
                                 struct audit_question *question, struct change lighter)
{
    const struct audit_room *room = &item->room;

    /* Advice is about the kernel alone and as read, and the worst of what is open may undo it. */
    bool is_exact = room->crowded == room->capacity_max;
    struct change changes[] = {shrink_grid(audit, question, room), narrow_margin(audit, question),
                               is_exact ? lighter : (struct change){.size = 0}};
    struct phrase list = list_changes(changes, sizeof changes / sizeof *changes), rest = {""};

    if (is_exact)
        return list;
    /* What makes the whole of `capacity_max` certain. */
    if (audit_exceeds(room))
        rest = phrase_format("launch at most %s", phrase_count(room->capacity_max, "block").text);
    if (room->capacity < room->capacity_max && !audit_is_only_crowded(item))
        extend(&rest, " and ", "settle the doubt that the notes name");
    if (room->crowded < room->capacity)
        extend(&rest, " and ", "let it run alone");
    extend(&list, "; or ", rest.text);
    return list;
}

static bool is_settled(const struct proto_answer *answer)
{
    return answer->capacity > 0 && answer->capacity == answer->capacity_max;
}

/* The daemon's notes that say what is in doubt, or why nothing launches. The rest is for occ fit.
 */
static void add_doubts(const struct proto_answer *answer, const struct proto_answer *as_read,
                       struct proto_notes *notes)
{
    if (is_settled(answer))
        return;
    for (const char *note = NULL; (note = proto_next_note(&answer->notes, note));) {
        if (!is_settled(as_read) || !proto_has_note(&as_read->notes, note))
            proto_note(notes, spelling_of(note).text);
    }
}

static void add_remarks(const struct audit_case *item, struct proto_notes *notes)
{
    const struct audit_gpu *home = item->subject->home;
    const struct proto_device *here = &item->gpu->device;
    bool moved = !home || strcmp(home->device.arch, here->arch) != 0 ||
                 proto_or(home->sms, home->device.sms) != proto_or(item->gpu->sms, here->sms);

    if (item->finding > AUDIT_SUSPECT || !item->kernel->recorded || item->room.capacity_max == 0)
        return;
    if (audit_ran_in_waves(item))
        proto_note(notes, "the grid was too large where it was recorded too, yet it finished: "
                          "that launch did not need all its blocks at once");
    if (moved)
        proto_notef(notes,
                    "recorded on %s, so this holds if the program keeps its grid: many size it "
                    "from the GPU",
                    home ? home->device.name : "a GPU that the file does not name");
}

void audit_explain(struct audit *audit, const struct audit_case *item,
                   struct audit_question *question, struct audit_explanation *explanation)
{
    struct posed *posed = &question->posed;
    struct proto_answer answer, as_read;

    *explanation = (struct audit_explanation){.cause = describe_cause(item)};
    if (!audit_pose(audit, item, false, question) || !audit_ask(audit, question, &answer)) {
        explanation->launch = describe_launch(item, posed);
        explanation->capacity = phrase_format("none is known");
        proto_note(&explanation->notes, spelling_of(question->refusal.message).text);
        return;
    }
    struct audit_question plain = {.posed = *posed};

    audit_take_as_read(&plain.posed.query);
    if (!audit_ask(audit, &plain, &as_read))
        as_read = answer;
    explanation->launch = describe_launch(item, posed);
    explanation->capacity = describe_capacity(item, posed, &as_read);
    if (item->room.crowded < item->room.capacity)
        audit_crowd(audit, item, question);
    if (item->finding <= AUDIT_SUSPECT)
        explanation->change =
            find_change(audit, item, question, lighten_kernel(&plain.posed, &as_read));
    add_doubts(&answer, &as_read, &explanation->notes);
    add_remarks(item, &explanation->notes);
}

struct phrase audit_where(const struct audit *audit, const struct audit_subject *subject)
{
    const struct audit_gpu *gpu = subject->featured->gpu;
    struct phrase text = phrase_format("on %s", audit_gpu_phrase(gpu).text);

    if (subject->affected == gpu->copies)
        return text;
    return phrase_format("on %" PRId64 " of %" PRId64 " GPUs, %s %s", subject->affected,
                         subject->judged, audit->catalog ? "such as" : "worst on",
                         audit_gpu_phrase(gpu).text);
}

static struct phrase tell_tally(const size_t *tally, const char *one, const char *many)
{
    static const char *const words[] = {"too large",
                                        "suspect",
                                        "with a limit",
                                        "safe",
                                        "finished as recorded",
                                        "with no shape recorded",
                                        "with unknown waits",
                                        "that no GPU can load",
                                        "with no wait found"};
    struct phrase parts = {""};
    size_t total = 0;

    for (enum audit_finding finding = 0; finding < AUDIT_FINDING_COUNT; finding++) {
        total += tally[finding];
        if (tally[finding])
            extend(&parts, ", ", phrase_format("%zu %s", tally[finding], words[finding]).text);
    }
    return total ? phrase_format("%zu %s: %s.", total, total == 1 ? one : many, parts.text) : parts;
}

static bool has_waiting_overlap(const struct audit *audit)
{
    ARRAY_EACH (struct audit_subject *, subject, audit->subjects) {
        const struct audit_case *item = (*subject)->featured;

        if (item && item->need < AUDIT_MAY_WAIT && item->kernel->vendor == OCCD_NVIDIA &&
            audit_overlaps(item->kernel))
            return true;
    }
    return false;
}

static void tell_unread(const struct audit *audit, struct proto_notes *lines)
{
    size_t unjoined = 0, unread = 0;
    bool homeless = false;

    ARRAY_EACH (struct audit_subject *, subject, audit->subjects) {
        const struct occd_kernel *kernel = (*subject)->kernel;

        if ((*subject)->left_out)
            continue;
        homeless |= kernel->recorded && !(*subject)->home;
        if (kernel->recorded && !kernel->recorded->joined)
            unjoined++;
        else if (!kernel->waits && !(*subject)->waits)
            unread++;
    }
    if (unjoined && !audit->has_builds)
        proto_note(lines, "A recording shows no waits: add the program's libraries to find them.");
    else if (unjoined)
        proto_notef(lines, "No build has the kernel of %zu launch%s, so no wait can be seen there.",
                    unjoined, unjoined == 1 ? "" : "es");
    if (homeless)
        proto_note(lines, "A recording does not say which GPU made it, so its launches cannot be "
                          "compared with the room that they had.");
    if (unread)
        proto_notef(lines,
                    "Waits cannot be read in %s, as in logs, PTX, debug builds and calls to "
                    "other modules. --persistent names those that wait.",
                    phrase_count((int64_t)unread, "kernel").text);
}

void audit_summarize(const struct audit *audit, struct proto_notes *lines)
{
    struct phrase launches =
        tell_tally(audit->launch_tally, "distinct launch", "distinct launches");
    struct phrase kernels = launches.text[0]
                                ? tell_tally(audit->kernel_tally, "other kernel", "other kernels")
                                : tell_tally(audit->kernel_tally, "kernel", "kernels");

    proto_notef(lines, "%s%s%s", launches.text, launches.text[0] && kernels.text[0] ? " " : "",
                kernels.text);
    tell_unread(audit, lines);
    if (audit->unloadable)
        proto_notef(lines, "On %s, the builds have no kernel that can be read and loaded.",
                    phrase_count((int64_t)audit->unloadable, "GPU model").text);
    if (has_waiting_overlap(audit))
        proto_note(lines,
                   "A kernel that waits overlapped another. CUDA's lazy loading can deadlock "
                   "such a pair at any size: set CUDA_MODULE_LOADING=EAGER.");
}
