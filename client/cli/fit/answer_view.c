/* One answer: asking for it, and showing it as text for people and as JSON. */
#include <inttypes.h>

#include "client/cli/fit/views.h"
#include "client/cli/print/print.h"

#define BAR_CELLS 16
#define CANNOT_LAUNCH "cannot launch: "

static void add_spelt(const char *const *marked, struct proto_notes *notes)
{
    for (; *marked; marked++)
        proto_note(notes, spelling_of(*marked).text);
}

void reply_send(struct session *session, fit_call *call, struct reply *reply)
{
    int code = call(session_client(session), reply->question->query, &reply->answer);

    if (code == OCCD_ERROR_INVALID) {
        proto_fail(&reply->refusal, PROTO_INVALID, "%s", occd_error_message(session->client));
    } else if (code != OCCD_OK) {
        session_die_of(code, occd_error_message(session->client));
    } else {
        cli_keep(reply->answer);
        add_spelt(reply->answer->notes, &reply->notes);
        add_spelt(reply->question->notes, &reply->notes);
    }
}

void reply_begin(const struct query_options *options, struct session *session,
                 const struct proto_device *device, const struct occd_kernel *kernel,
                 struct reply *reply)
{
    struct occd_failure *failure;

    *reply = (struct reply){
        query_options_question(options, session_client(session), device, kernel, &failure)};
    if (reply->question) {
        cli_keep(reply->question);
        return;
    }
    if (failure && failure->error == OCCD_ERROR_NO_GPU)
        session_die_of(failure->error, failure->message);
    if (!failure || !kernel || failure->error != OCCD_ERROR_INVALID)
        cli_die_of_failure(failure);
    proto_fail(&reply->refusal, PROTO_INVALID, "%s", failure->message);
    occd_free(failure);
}

void reply_ask(const struct query_options *options, struct session *session, fit_call *call,
               const struct proto_device *device, const struct occd_kernel *kernel,
               struct reply *reply)
{
    reply_begin(options, session, device, kernel, reply);
    if (reply->question)
        reply_send(session, call, reply);
}

/* Barriers are left out where the block slots run out first, as they mostly do. */
static bool is_shown(const struct occd_answer *answer, enum proto_resource resource)
{
    int64_t limit = answer->limits[resource];

    return proto_given(limit) &&
           (resource != PROTO_BARRIERS || limit < answer->limits[OCCD_BLOCK_SLOTS] ||
            answer->limiters & 1u << resource);
}

static void print_limit(const struct asked *asked, const struct occd_answer *answer,
                        enum proto_resource resource)
{
    int64_t limit = answer->limits[resource];
    int cells = limit < BAR_CELLS ? (int)limit : BAR_CELLS;
    bool binds = answer->limiters & 1u << resource;

    printf("  %-15s", phrase_resource((enum proto_vendor)asked->device->vendor, resource));
    terminal_print(binds ? STYLE_DOUBT : STYLE_ACCENT, "%s", terminal_bar(cells));
    printf("%*" PRId64, BAR_CELLS - cells + 4, limit);
    if (binds)
        terminal_print(STYLE_DOUBT, "  limiter");
    putchar('\n');
}

static void print_limits(const struct asked *asked, const struct occd_answer *answer, bool is_open)
{
    const int64_t *limits = answer->limits;
    unsigned left = 0;

    for (enum proto_resource resource = PROTO_THREADS; resource < PROTO_RESOURCE_END; resource++)
        left |= (unsigned)is_shown(answer, resource) << resource;
    if (!left)
        return;
    printf("\n  blocks per %s allowed by%s\n", phrase_unit(asked->device, asked->query),
           is_open ? " the figures as read" : "");
    while (left) {
        enum proto_resource tightest = (enum proto_resource)__builtin_ctz(left);

        for (enum proto_resource resource = tightest; resource < PROTO_RESOURCE_END; resource++)
            tightest =
                left & 1u << resource && limits[resource] < limits[tightest] ? resource : tightest;
        print_limit(asked, answer, tightest);
        left &= ~(1u << tightest);
    }
}

static void print_occupancy(const struct asked *asked, const struct occd_answer *answer)
{
    printf("\n  occupancy %s", phrase_percent(answer->occupancy).text);
    if (answer->occupancy > 0)
        printf(" (%" PRId64 " of %.0f %s)", answer->warps_per_sm,
               (double)answer->warps_per_sm / answer->occupancy,
               asked->device->vendor == OCCD_AMD ? "waves" : "warps");
    if (!proto_given(answer->capacity))
        printf(", %s per %s\n", phrase_count(answer->blocks_per_sm, "block").text,
               phrase_unit(asked->device, asked->query));
}

static void print_capacity(const struct asked *asked, const struct occd_answer *answer)
{
    static const char *const bases[] = {"", "", ", by the driver", ", measured"};

    fputs(", capacity ", stdout);
    if (answer->capacity < answer->capacity_max)
        printf("%" PRId64 " to ", answer->capacity);
    fputs(phrase_count(answer->capacity_max, "block").text, stdout);
    if (answer->usable_sms != asked->device->sms)
        printf(" on %s",
               phrase_count(answer->usable_sms, phrase_unit(asked->device, asked->query)).text);
    puts(bases[answer->basis]);
    if (asked->query->cluster > 1)
        printf("  Triton's grid counts clusters of %" PRId64 " blocks: its capacity is %s\n",
               asked->query->cluster,
               phrase_count(answer->capacity / asked->query->cluster, "program").text);
}

static struct phrase consequence(const struct asked *asked, const struct occd_answer *answer)
{
    const struct occd_query *query = asked->query;
    /*
     * HIP overstates capacity. NVIDIA's driver ignores barriers before sm_90, and a carve-out that
     * comes with the launch. No driver knows of a margin, of other kernels or of a probe's count.
     */
    bool unchecked = asked->device->vendor == OCCD_AMD || answer->limiters & 1u << OCCD_BARRIERS ||
                     proto_given(query->carveout) || answer->usable_sms != asked->device->sms ||
                     query->with_count > 0 || answer->basis == OCCD_BASIS_MEASURED;

    if (query->launch == OCCD_COOPERATIVE)
        return phrase_format("the cooperative launch is refused%s",
                             unchecked ? ", or else accepted and may hang" : "");
    if (query->launch != OCCD_INDEPENDENT)
        return phrase_format("a grid-wide barrier deadlocks");
    return answer->waves > 0
               ? phrase_format("it runs in %s", phrase_count(answer->waves, "wave").text)
               : phrase_format("it waits for the other kernels to end");
}

static struct phrase explain_verdict(const struct asked *asked, const struct occd_answer *answer)
{
    int64_t grid = proto_or(answer->blocks, asked->query->blocks);

    if (answer->verdict == OCCD_FITS)
        return grid == 1 ? phrase_format("the one block is resident")
                         : phrase_format("all %" PRId64 " blocks are resident together", grid);
    if (answer->verdict == OCCD_UNCERTAIN)
        return phrase_format("%s may fit, but %s known to", phrase_count(grid, "block").text,
                             answer->capacity
                                 ? phrase_format("only %" PRId64 " are", answer->capacity).text
                                 : "none is");
    return phrase_format("%s%" PRId64 " of %s can be resident together, so %s",
                         answer->capacity < answer->capacity_max ? "at most " : "only ",
                         answer->capacity_max, phrase_count(grid, "block").text,
                         consequence(asked, answer).text);
}

/* Returns how many of the notes it has told. */
static int print_verdict(const struct asked *asked, const struct occd_answer *answer,
                         const struct proto_notes *notes)
{
    static const char *const leads[] = {"  ", "  FITS: ", "  UNCERTAIN: ", "  DOES NOT FIT: "};
    const char *first = proto_next_note(notes, NULL);

    if (first && strncmp(first, CANNOT_LAUNCH, strlen(CANNOT_LAUNCH)) == 0) {
        terminal_paragraph(STYLE_BAD, leads[answer->verdict], first);
        return 1;
    }
    if (answer->verdict)
        terminal_paragraph(phrase_verdict_style((enum proto_verdict)answer->verdict),
                           leads[answer->verdict], explain_verdict(asked, answer).text);
    if (answer->verdict != OCCD_DOES_NOT_FIT || answer->capacity <= 0)
        return 0;
    printf("  the largest grid %s is %s",
           answer->capacity < answer->capacity_max ? "known to fit" : "that fits",
           phrase_count(answer->capacity, "block").text);
    if (asked->query->cluster > 1)
        printf(", or in Triton %s",
               phrase_count(answer->capacity / asked->query->cluster, "program").text);
    putchar('\n');
    return 0;
}

static bool has_changes(const struct occd_amounts *advice)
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

/* Whether the grid is too large even for the blocks per SM that the advice reaches. */
static bool falls_short(const struct occd_query *query, const struct occd_answer *answer)
{
    /* Other kernels and clusters leave SMs of the share unused. */
    bool leaves_sms = (query->with_count > 0 || query->cluster > 1) && answer->blocks_per_sm > 0;
    int64_t sms = leaves_sms ? answer->capacity / answer->blocks_per_sm : answer->usable_sms;

    return answer->verdict == OCCD_DOES_NOT_FIT &&
           proto_or(answer->blocks, query->blocks) > sms * answer->advised_blocks_per_sm;
}

static void print_changes(const struct asked *asked, const struct occd_answer *answer)
{
    const struct occd_query *kernel = asked->query;
    const struct occd_amounts *advice = answer->advice;
    bool amd = asked->device->vendor == OCCD_AMD;

    printf("  for %s per %s%s:\n", phrase_count(answer->advised_blocks_per_sm, "block").text,
           phrase_unit(asked->device, kernel),
           falls_short(kernel, answer) ? ", which is still too few for this grid" : "");
    if (proto_given(asked->query->required_threads) && proto_given(advice->threads))
        printf("    the %" PRId64 " threads that the kernel requires\n", advice->threads);
    else
        print_change("threads", advice->threads, kernel->threads, "");
    print_change(!amd                ? "registers"
                 : kernel->agprs > 0 ? "VGPRs, counted with the AGPRs,"
                                     : "VGPRs",
                 advice->regs, kernel->regs,
                 phrase_register_limit(asked->device, kernel, answer).text);
    print_change("SGPRs", advice->sgprs, kernel->sgprs, "");
    print_change(amd ? "bytes of dynamic LDS" : "bytes of dynamic shared memory", advice->smem,
                 kernel->smem, "");
    print_change(amd ? "bytes of static LDS" : "bytes of static shared memory", advice->static_smem,
                 kernel->static_smem, "");
    print_change("barriers", advice->barriers, kernel->barriers, "");
}

static void print_headroom(const struct asked *asked, const struct occd_amounts *headroom)
{
    bool amd = asked->device->vendor == OCCD_AMD;

    printf("  headroom: %s",
           phrase_count(headroom->regs, amd ? "more VGPR" : "more register").text);
    if (proto_given(headroom->sgprs))
        printf(", %s", phrase_count(headroom->sgprs, "more SGPR").text);
    printf(" and %s of %s cost no block\n", phrase_count(headroom->smem, "more byte").text,
           phrase_resource((enum proto_vendor)asked->device->vendor, PROTO_SHARED_MEMORY));
}

/* What to change, and the headroom. */
static void print_advice(const struct asked *asked, const struct occd_answer *answer)
{
    /* An architecture without rules has no limiter, and gets no advice. */
    if (!answer->advice || !answer->limiters)
        return;
    putchar('\n');
    if (has_changes(answer->advice))
        print_changes(asked, answer);
    else
        printf("  no smaller figure gives more blocks per %s\n",
               phrase_unit(asked->device, asked->query));
    if (proto_given(answer->best_threads))
        printf("  the best block size is %" PRId64 " threads, with occupancy %s\n",
               answer->best_threads, phrase_percent(answer->best_occupancy).text);
    if (answer->headroom)
        print_headroom(asked, answer->headroom);
}

/* The answer without the ranges of what the build leaves open, or NULL if there are none. */
static struct occd_answer *ask_as_read(struct session *session, const struct asked *asked)
{
    struct occd_query query = *asked->query;
    struct occd_answer *answer;

    if (!proto_given(query.regs_max) && !proto_given(query.smem_max) &&
        !proto_given(query.static_smem_max) && !proto_given(query.barriers_max) &&
        !proto_given(query.tensor_memory_max))
        return NULL;
    query.regs_max = query.smem_max = query.static_smem_max = query.barriers_max =
        query.tensor_memory_max = OCCD_UNSET;
    query.device = query.device ? query.device : asked->device->id;
    if (occd_occupancy(session_client(session), &query, &answer) != OCCD_OK)
        session_die(session);
    return answer;
}

void answer_print(struct session *session, const struct occd_device *device,
                  const struct reply *reply)
{
    const struct asked asked = {device, reply->question->query};
    struct occd_answer *as_read = ask_as_read(session, &asked);
    const struct occd_answer *answer = reply->answer, *shown = as_read ? as_read : answer;

    terminal_print(STYLE_BOLD, "%s", phrase_gpu(device).text);
    putchar('\n');
    print_limits(&asked, shown, shown->blocks_per_sm != answer->blocks_per_sm);
    print_occupancy(&asked, shown);
    if (proto_given(answer->capacity))
        print_capacity(&asked, answer);
    int told = print_verdict(&asked, answer, &reply->notes);
    print_advice(&asked, answer);
    if (reply->notes.count > told)
        putchar('\n');
    terminal_notes(&reply->notes, told);
    occd_free(as_read);
}

#define PUT_NUMBER(from, key) json_put_number(json, #key, (from)->key)

static void put_amounts(struct json *json, const char *key, const struct occd_amounts *amounts)
{
    if (!amounts)
        return;
    json_begin(json, key, JSON_ONE_LINE);
    PUT_NUMBER(amounts, threads);
    PUT_NUMBER(amounts, regs);
    PUT_NUMBER(amounts, sgprs);
    PUT_NUMBER(amounts, smem);
    PUT_NUMBER(amounts, static_smem);
    PUT_NUMBER(amounts, barriers);
    json_end(json);
}

void answer_put_json(struct json *json, const char *key, const struct reply *reply)
{
    const struct occd_answer *answer = reply->answer;

    json_begin(json, key, JSON_MAP);
    json_put_text(json, "device", answer->device);
    json_put_text(json, "arch", answer->arch);
    json_put_text(json, "origin", proto_origin_names[answer->origin]);
    json_put_text(json, "basis", proto_basis_names[answer->basis]);
    PUT_NUMBER(answer, blocks_per_sm);
    PUT_NUMBER(answer, warps_per_sm);
    json_put_real(json, "occupancy", answer->occupancy);
    json_begin(json, "limits", JSON_ONE_LINE);
    for (int resource = PROTO_THREADS; resource < PROTO_RESOURCE_END; resource++)
        json_put_number(json, proto_resource_names[resource], answer->limits[resource]);
    json_end(json);
    json_put_texts(json, "limiters", limiter_keys_of(answer->limiters).items);
    PUT_NUMBER(answer, usable_sms);
    PUT_NUMBER(answer, capacity);
    PUT_NUMBER(answer, capacity_max);
    PUT_NUMBER(answer, blocks);
    json_put_text(json, "verdict", proto_verdict_names[answer->verdict]);
    PUT_NUMBER(answer, waves);
    put_amounts(json, "advice", answer->advice);
    put_amounts(json, "headroom", answer->headroom);
    if (answer->advice) {
        json_begin(json, "tuning", JSON_ONE_LINE);
        json_put_number(json, "blocks_per_sm", answer->advised_blocks_per_sm);
        PUT_NUMBER(answer, waves_per_eu);
        PUT_NUMBER(answer, best_threads);
        json_put_real(json, "best_occupancy", answer->best_occupancy);
        json_end(json);
    }
    json_put_notes(json, "notes", &reply->notes);
    json_end(json);
}
