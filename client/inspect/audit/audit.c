/* occd_audit() and its result, which ranks the rows, groups them by family and counts them. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/inspect/audit/audit.h"
#include "client/lib/request.h"

/* Ends the array with NULL, and gives its items. */
#define FINISH(audit, type, pointers)                                                              \
    (call_push(audit->call, pointers, NULL), ARRAY_ITEMS(const type *const, *(pointers)))

static struct proto_buffer *new_array(struct audit *audit)
{
    return call_new(audit->call, sizeof(struct proto_buffer));
}

static bool exceeds(const struct occd_finding *shown)
{
    return proto_given(shown->capacity_max) && shown->blocks > shown->capacity_max;
}

/*
 * The GPU with the least room stands for all, since a change that suits it suits them. The catalog
 * has tiny GPUs that nobody would run the job on, so there it is the largest that is too small.
 */
static bool is_more_telling(const struct audit *audit, const struct occd_finding *one,
                            const struct occd_finding *other)
{
    /* A limit must hold on every GPU that was named, even one that can run no block. */
    if (!one->capacity_max != !other->capacity_max &&
        (audit->options.catalog || one->finding != OCCD_LIMIT))
        return one->capacity_max;
    if (!audit->options.catalog || one->finding >= OCCD_LIMIT)
        return one->capacity < other->capacity ||
               (one->capacity == other->capacity && one->capacity_max < other->capacity_max);
    if (exceeds(one) != exceeds(other))
        return exceeds(one);
    return one->capacity > other->capacity;
}

static void finish_subject(struct audit *audit, struct audit_subject *subject)
{
    if (subject->gpus_unable >= (int64_t)ARRAY_COUNT(void *, audit->gpus) &&
        (!subject->outcome || subject->outcome == OCCD_UNLOADABLE)) {
        subject->unloaded->obstacle = CANNOT_LOAD;
        subject->outcome = subject->unloaded->shown.finding = OCCD_TOO_LARGE;
        call_push(audit->call, &subject->trials, subject->unloaded);
    }
    ARRAY_EACH (struct audit_trial *, each, subject->trials) {
        if ((*each)->shown.finding != subject->outcome || subject->outcome > OCCD_SAFE)
            continue;
        subject->gpus_affected += (*each)->gpu->copies;
        if (!subject->worst || is_more_telling(audit, &(*each)->shown, &subject->worst->shown))
            subject->worst = *each;
    }
    int64_t *counts = subject->is_launch ? audit->result.launches
                      : subject->is_file ? audit->result.files
                                         : audit->result.kernels;

    if (subject->outcome && !subject->left_out)
        counts[subject->outcome]++;
}

static int64_t launches_of(const struct occd_finding *shown)
{
    return shown->kernel && shown->kernel->recorded ? shown->kernel->recorded->launches : 0;
}

static int compare_rows(const void *left, const void *right)
{
    const struct audit_trial *one = (*(const struct audit_subject *const *)left)->worst;
    const struct audit_trial *other = (*(const struct audit_subject *const *)right)->worst;

    ORDER_BY(one->shown.finding, other->shown.finding);
    ORDER_BY(one->obstacle, other->obstacle);
    ORDER_BY(!one->shown.capacity_max, !other->shown.capacity_max);
    ORDER_BY(one->variant->need, other->variant->need);
    ORDER_BY(!exceeds(&one->shown), !exceeds(&other->shown));
    ORDER_BY(-launches_of(&one->shown), -launches_of(&other->shown));
    ORDER_BY(!one->shown.capacity, !other->shown.capacity);
    ORDER_BY(one->shown.capacity, other->shown.capacity);
    ORDER_BY(one->shown.capacity_max, other->shown.capacity_max);
    ORDER_BY(one->shown.blocks, other->shown.blocks);
    return strcmp(one->shown.demangled, other->shown.demangled);
}

struct family {
    struct occd_audit_family shown;
    struct proto_buffer rows;
    const struct audit_trial *first_at_zero;
};

struct keyed_family {
    struct set_key key;
    struct family *family;
};

static struct family *family_of(struct audit *audit, struct set *by_key,
                                struct proto_buffer *families, const struct audit_trial *trial)
{
    const struct occd_finding *shown = &trial->shown;
    size_t size = strlen(shown->family) + 2;
    char *key = call_new(audit->call, size);

    key[0] = (char)shown->finding;
    key[1] = (char)trial->obstacle;
    memcpy(key + 2, shown->family, size - 2);
    struct keyed_family *entry =
        call_need(audit->call, set_add(by_key, &(struct keyed_family){{key, size}, NULL}));

    if (!entry->family) {
        entry->family = call_new(audit->call, sizeof *entry->family);
        entry->family->shown = (struct occd_audit_family){.name = shown->family,
                                                          .finding = shown->finding,
                                                          .least_threads = shown->threads,
                                                          .most_threads = shown->threads,
                                                          .capacity = shown->capacity,
                                                          .capacity_max = shown->capacity_max};
        call_push(audit->call, families, entry->family);
    }
    return entry->family;
}

static void widen(int64_t *least, int64_t *most, int64_t low, int64_t high)
{
    *least = low < *least || !proto_given(*least) ? low : *least;
    *most = most_of(*most, high);
}

/* The rows come ranked, so each family's first is its worst, and the families are ranked by it. */
static void group_rows(struct audit *audit, const struct proto_buffer *rows)
{
    struct set *by_key = call_new_set(audit->call, SET_BY_BYTES(struct keyed_family));
    struct proto_buffer *families = new_array(audit);
    int64_t charts = audit->options.charts;

    ARRAY_EACH (struct audit_subject *, each, *rows) {
        struct audit_trial *worst = (*each)->worst;
        struct family *family = family_of(audit, by_key, families, worst);
        struct occd_audit_family *shown = &family->shown;

        if (shown->count++ == 0 || audit->options.detail != OCCD_EXPLAIN_FAMILIES)
            audit_explain(audit, worst);
        if (shown->count == 1 && charts-- > 0)
            audit_chart(audit, worst);
        widen(&shown->least_threads, &shown->most_threads, worst->shown.threads,
              worst->shown.threads);
        widen(&shown->capacity, &shown->capacity_max, worst->shown.capacity,
              worst->shown.capacity_max);
        if (worst->shown.capacity == 0 && !family->first_at_zero)
            family->first_at_zero = worst;
        (*each)->row = (struct occd_audit_row){
            &worst->shown, FINISH(audit, struct occd_finding, &(*each)->trials)};
        call_push(audit->call, &family->rows, &(*each)->row);
    }
    ARRAY_EACH (struct family *, each, *families) {
        struct family *family = *each;

        family->shown.rows = FINISH(audit, struct occd_audit_row, &family->rows);
        family->shown.why_zero =
            family->first_at_zero ? audit_why_zero(audit, family->first_at_zero) : "";
    }
    audit->result.families = FINISH(audit, struct occd_audit_family, families);
}

static void list_findings(struct audit *audit, const struct proto_buffer *rows)
{
    struct proto_buffer *findings = new_array(audit);

    for (enum occd_outcome outcome = OCCD_TOO_LARGE; outcome <= OCCD_SAFE; outcome++) {
        ARRAY_EACH (struct audit_subject *, subject, *rows) {
            ARRAY_EACH (struct audit_trial *, trial, (*subject)->trials) {
                if (!*trial || (*trial)->shown.finding != outcome)
                    continue;
                if (audit->options.detail == OCCD_EXPLAIN_ALL && outcome <= OCCD_UNEXAMINED)
                    audit_explain(audit, *trial);
                call_push(audit->call, findings, *trial);
            }
        }
    }
    audit->result.findings = FINISH(audit, struct occd_finding, findings);
}

static int64_t sum_of(const int64_t *counts)
{
    int64_t sum = 0;

    for (size_t i = 0; i < OCCD_OUTCOME_SLOTS; i++)
        sum += counts[i];
    return sum;
}

static struct phrase tell_counts(const int64_t *counts, const char *one, const char *many)
{
    static const char *const words[] = {"",
                                        "too large",
                                        "suspect",
                                        "unexamined",
                                        "with a limit",
                                        "safe",
                                        "finished with no more room",
                                        "ran in waves",
                                        "fit",
                                        "independent",
                                        "with unknown waits",
                                        "with no wait found",
                                        "never ran",
                                        "built only for other GPUs"};
    int64_t total = sum_of(counts);
    struct phrase parts = {""};

    for (size_t outcome = OCCD_TOO_LARGE; outcome < COUNT_OF(words); outcome++) {
        if (counts[outcome])
            TEXT_ADD(parts.text, ", ", "%" PRId64 " %s", counts[outcome], words[outcome]);
    }
    return total ? phrase_format("%" PRId64 " %s: %s.", total, total == 1 ? one : many, parts.text)
                 : parts;
}

static void write_tally(struct audit *audit)
{
    const struct occd_audit *result = &audit->result;
    bool has_launches = sum_of(result->launches);
    const struct phrase parts[] = {
        tell_counts(result->launches, "distinct launch", "distinct launches"),
        has_launches ? tell_counts(result->kernels, "other kernel", "other kernels")
                     : tell_counts(result->kernels, "kernel", "kernels"),
        tell_counts(result->files, "file", "files")};
    char tally[sizeof parts] = "";

    for (size_t i = 0; i < COUNT_OF(parts); i++)
        TEXT_ADD(tally, " ", "%s", parts[i].text);
    audit->result.tally = call_text(audit->call, tally);
}

static struct phrase describe_share(const struct audit *audit, const struct occd_device *device)
{
    const struct occd_query *typed = &audit->typed;
    const char *sm = phrase_unit(device, NULL);
    struct phrase text = {""};

    if (proto_given(typed->sms))
        text = phrase_format(", with %s for the job", phrase_count(typed->sms, sm).text);
    if (typed->mps_percent > 0 && typed->mps_percent < 100)
        TEXT_ADD(text.text, "", ", at %" PRId64 "%% under MPS", typed->mps_percent);
    if (typed->sm_margin > 0)
        TEXT_ADD(text.text, "", ", leaving %s to others", phrase_count(typed->sm_margin, sm).text);
    if (typed->with_count)
        TEXT_ADD(text.text, "", ", beside %s",
                 phrase_count((int64_t)typed->with_count, "other kernel").text);
    return text;
}

static int64_t sms_of(const struct audit_gpu *gpu)
{
    return proto_or(gpu->sms, gpu->shown.device->sms);
}

/* `only` is the one audited GPU, or NULL for several. */
static struct phrase describe_move(const struct audit *audit, const struct audit_gpu *home,
                                   const struct audit_gpu *only)
{
    static const char keeps_grids[] = "Its grids are taken to stay, though many libraries size "
                                      "them from the GPU.";
    const struct occd_device *there = home->shown.device;

    if (!only)
        return phrase_format("Recorded on %s. %s", home->shown.description, keeps_grids);
    const struct occd_device *here = only->shown.device;
    bool same_arch = strcmp(here->arch, there->arch) == 0;
    int64_t sms = proto_or(audit->typed.sms, sms_of(only)) - proto_or(audit->typed.sm_margin, 0);
    int64_t lost = proto_given(sms_of(home)) ? sms_of(home) - sms : 0;
    struct phrase change = {""};

    if (lost)
        change = phrase_format(", where the job had %s %s",
                               phrase_count(llabs(lost), phrase_unit(there, NULL)).text,
                               lost > 0 ? "more" : "fewer");
    if (same_arch && sms_of(only) == sms_of(home))
        return phrase_format("Recorded on the same model%s.", change.text);
    return phrase_format("Recorded on %s%s%s. %s", home->shown.description, change.text,
                         same_arch ? "" : ", and ran other machine code", keeps_grids);
}

static void add_line(struct audit *audit, struct proto_buffer *lines, struct phrase line)
{
    call_push(audit->call, lines, call_text(audit->call, line.text));
}

static void write_heading(struct audit *audit)
{
    struct audit_gpu **gpus = ARRAY_ITEMS(struct audit_gpu *, audit->gpus);
    size_t count = ARRAY_COUNT(void *, audit->gpus);
    struct phrase share = describe_share(audit, gpus[0]->shown.device);
    const struct audit_gpu *only = count == 1 ? gpus[0] : NULL;
    struct proto_buffer *lines = new_array(audit);
    struct phrase place = only ? phrase_format("%s", only->shown.description)
                               : phrase_format("%zu %s", count,
                                               audit->options.catalog  ? "GPUs of the catalog"
                                               : audit->judges_at_home ? "recorded models of GPU"
                                                                       : "GPUs");
    int64_t launches = sum_of(audit->result.launches);

    if (launches)
        place = phrase_format("Judged %" PRId64 " of %" PRId64 " distinct launch%s on %s",
                              launches - audit->result.launches[OCCD_UNEXAMINED], launches,
                              launches == 1 ? "" : "es", place.text);
    add_line(audit, lines,
             phrase_format("%s%s%s.", launches ? "" : "Judged on ", place.text, share.text));
    ARRAY_EACH (struct audit_gpu *, home, audit->homes) {
        if (only || !audit->judges_at_home)
            add_line(audit, lines, describe_move(audit, *home, only));
    }
    audit->result.heading = FINISH(audit, char, lines);
}

static bool overlapped_while_waiting(const struct audit_subject *subject)
{
    const struct audit_trial *worst = subject->worst;

    return subject->is_launch && worst && worst->variant->need < NEED_UNKNOWN &&
           worst->shown.kernel->vendor == OCCD_NVIDIA && worst->shown.kernel->recorded->overlaps[0];
}

static void write_warnings(struct audit *audit)
{
    struct proto_buffer *lines = &audit->warnings;
    int64_t unknown = audit->result.kernels[OCCD_UNKNOWN_WAITS];
    const char *unread = "";
    bool homeless = false, overlapped = false;

    ARRAY_EACH (struct audit_subject *, subject, audit->subjects) {
        homeless |= (*subject)->is_launch && !(*subject)->home && !(*subject)->left_out;
        if ((*subject)->outcome == OCCD_UNKNOWN_WAITS && !unread[0])
            unread = (*subject)->family;
        overlapped |= overlapped_while_waiting(*subject);
    }
    if (audit->launch_count && !audit->has_builds && audit->lacks_waits)
        call_push(
            audit->call, lines,
            "A profiler's recording shows no waits: add the program's libraries to find them.");
    if (homeless)
        call_push(audit->call, lines,
                  "A recording does not say which GPU made it, so its launches cannot be compared "
                  "with the room that they had.");
    if (unknown)
        add_line(audit, lines,
                 phrase_format(
                     "The waits of %s, such as '%.80s', are unknown: they are from logs, PTX or "
                     "debug builds, or have code that occd cannot follow. `persistent` names those "
                     "that wait.",
                     phrase_count(unknown, "kernel").text, unread));
    if (overlapped)
        call_push(audit->call, lines,
                  "A kernel that waits overlapped another. CUDA's lazy loading can deadlock such "
                  "a pair at any size: set CUDA_MODULE_LOADING=EAGER.");
    for (const char *const *note = audit->kernels->notes; *note; note++)
        call_push(audit->call, lines, *note);
    audit->result.warnings = FINISH(audit, char, lines);
    audit->result.asides = audit->kernels->asides;
}

static bool has(const struct occd_audit *result, enum occd_outcome outcome)
{
    return result->launches[outcome] || result->kernels[outcome] || result->files[outcome];
}

static void summarize(struct audit *audit)
{
    struct occd_audit *result = &audit->result;
    struct proto_buffer *rows = new_array(audit);

    ARRAY_EACH (struct audit_subject *, subject, audit->subjects) {
        finish_subject(audit, *subject);
        if ((*subject)->worst)
            call_push(audit->call, rows, *subject);
    }
    if (rows->length)
        qsort(rows->data, ARRAY_COUNT(void *, *rows), sizeof(void *), compare_rows);
    group_rows(audit, rows);
    list_findings(audit, rows);
    write_heading(audit);
    write_tally(audit);
    write_warnings(audit);
    result->gpus = FINISH(audit, struct occd_audited_gpu, &audit->gpus);
    result->status = has(result, OCCD_TOO_LARGE)                                 ? 1
                     : has(result, OCCD_SUSPECT) || has(result, OCCD_UNEXAMINED) ? 3
                                                                                 : 0;
}

static void read_options(struct audit *audit, const struct occd_audit_options *given)
{
    const struct occd_audit_options *options = &audit->options;
    struct call *call = audit->call;
    struct request checked;

    call_check(call, inspect_widen(&audit->options, given, sizeof *given, "OCCD_AUDIT_OPTIONS_INIT",
                                   &call->error));
    call_set_flags(call, (unsigned)options->flags);
    if (options->query) {
        call_check(call,
                   request_read(options->query, options->query->size, &checked, &call->error));
        memcpy(&audit->typed, options->query, options->query->size);
    }
    audit->typed.size = sizeof audit->typed;
    if (!!audit->typed.device + !!options->devices + !!options->catalog > 1)
        call_fail(call, PROTO_INVALID, "give only one of `device`, `devices` and `catalog`");
    if (options->devices && !options->devices[0])
        call_fail(call, PROTO_INVALID, "`devices` is empty");
    if (options->vendor < 0 || options->vendor > OCCD_AMD || (options->vendor && !options->catalog))
        call_fail(call, PROTO_INVALID, "`vendor` needs `catalog`, and is nvidia or amd");
    if (options->detail < OCCD_EXPLAIN_ALL || options->detail > OCCD_EXPLAIN_FAMILIES)
        call_fail(call, PROTO_INVALID, "`detail` must be an enum occd_detail");
}

int occd_audit(occd_client *client, occd_build *build, const struct occd_audit_options *options,
               struct occd_audit **result, struct occd_failure **failure)
{
    struct call call = {.client = client};

    *result = NULL;
    if (CALL_BEGINS(&call)) {
        struct audit *audit = call_new(&call, sizeof *audit);

        *audit = (struct audit){.call = &call,
                                .build = call_need(&call, client ? build : NULL),
                                .options = OCCD_AUDIT_OPTIONS_INIT,
                                .typed = OCCD_QUERY_INIT};
        read_options(audit, options);
        audit_judge(audit);
        summarize(audit);
        audit->zone = call.zone;
        call.zone = NULL;
        *result = &audit->result;
    }
    return call_end(&call, failure);
}

void occd_audit_free(struct occd_audit *result)
{
    msgpack_zone_free(result ? ((struct audit *)result)->zone : NULL);
}

const char *occd_outcome_name(enum occd_outcome outcome)
{
    static const char *const names[] = {
        "",          "too_large",    "suspect", "unexamined",  "limit",         "safe",
        "finished",  "ran_in_waves", "fits",    "independent", "unknown_waits", "no_wait_found",
        "never_ran", "unloadable"};

    return (size_t)outcome < COUNT_OF(names) ? names[outcome] : "";
}
