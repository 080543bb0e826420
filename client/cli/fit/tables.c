/* One question on many GPUs, or about each kernel that matches, such as an autotuner's variants. */
#include "client/cli/fit/views.h"
#include "client/cli/inspect/inspect.h"

#define ROOM_WITHOUT_TERMINAL 120

/* A GPU that lacks a feature of the kernel is one where the grid does not fit. */
static const struct occd_answer *answer_of(const struct reply *reply)
{
    static const struct occd_answer refused = {.verdict = OCCD_DOES_NOT_FIT,
                                               .blocks_per_sm = OCCD_UNSET,
                                               .usable_sms = OCCD_UNSET,
                                               .capacity = OCCD_UNSET,
                                               .capacity_max = OCCD_UNSET,
                                               .blocks = OCCD_UNSET};

    return reply->answer ? reply->answer : &refused;
}

/* The status of the worst verdict. What is refused in every row is bad input, and gets none. */
static enum cli_status conclude(struct reply *rows, size_t count)
{
    enum cli_status status = CLI_OK;
    size_t refused = 0;

    for (struct reply *row = rows; row < rows + count; row++) {
        enum proto_verdict verdict = (enum proto_verdict)answer_of(row)->verdict;

        if (!row->answer && ++refused == count)
            cli_die_of(&row->refusal);
        if (!row->answer)
            PROTO_SET_TEXT(row->refusal.message, spelling_of(row->refusal.message).text);
        if (verdict)
            status = cli_worse(status, cli_status_of_verdict(verdict));
    }
    return status;
}

/* Adds the cells for the limiter, the capacity, and that in Triton's programs where they differ. */
static void add_capacity(struct table *table, const struct reply *row, enum proto_vendor vendor)
{
    const struct occd_answer *answer = answer_of(row);
    int64_t cluster = row->answer ? row->question->query->cluster : 1;

    table_text(table, phrase_limiters(vendor, (unsigned)answer->limiters).text);
    table_range(table, answer->capacity, answer->capacity_max);
    table_number(table, cluster > 1 && proto_given(answer->capacity) ? answer->capacity / cluster
                                                                     : OCCD_UNSET);
}

static void add_verdict(struct table *table, const struct reply *row)
{
    enum proto_verdict verdict = (enum proto_verdict)answer_of(row)->verdict;

    table_cell(table, phrase_verdict_style(verdict), "%s",
               row->answer ? phrase_verdict(verdict) : "cannot run");
}

/* GPUs */

static void print_gpus_as_json(const struct proto_device *gpus, const struct reply *rows,
                               size_t count)
{
    struct json json = {stdout};

    json_begin(&json, NULL, JSON_LIST);
    for (size_t i = 0; i < count; i++) {
        if (rows[i].answer) {
            answer_put_json(&json, NULL, &rows[i]);
            continue;
        }
        json_begin(&json, NULL, JSON_ONE_LINE);
        json_put_text(&json, "error", rows[i].refusal.message);
        json_put_number(&json, "code", rows[i].refusal.code);
        json_put_text(&json, "device", gpus[i].id);
        json_end(&json);
    }
    json_end(&json);
}

/* The daemon's note on a name of several GPUs opens with that name. In a table, one serves all. */
static const char *shared_note(const struct proto_device *device, const char *note)
{
    struct phrase opening = phrase_format("'%s' covers ", device->id);

    if (strncmp(note, opening.text, strlen(opening.text)) != 0)
        return note;
    return "the name covers GPUs with different SM counts, and only the fewest can be counted on";
}

static void add_gpu(struct table *table, const struct proto_device *device, const struct reply *row,
                    const struct occd_query *typed, struct footnotes *footnotes)
{
    const struct occd_answer *answer = answer_of(row);
    int64_t sms = proto_or(answer->usable_sms, device->sms);
    bool whole = sms == device->sms && !proto_given(typed->sms);
    bool too_small = typed->sms > proto_or(device->sms_max, device->sms);
    struct phrase references = {""};

    if (device->origin == PROTO_CATALOG)
        table_text(table, device->id);
    else
        table_cell(table, STYLE_PLAIN, "%d %s", (int)device->index, device->name);
    table_text(table, device->arch);
    table_range(table, sms, whole ? device->sms_max : sms);
    table_number(table, answer->blocks_per_sm);
    table_text(table, row->answer ? phrase_percent(answer->occupancy).text : "");
    add_capacity(table, row, device->vendor);
    table_number(table, proto_given(typed->grid_per_sm) ? answer->blocks : OCCD_UNSET);
    add_verdict(table, row);
    if (!row->answer)
        footnotes_refer(footnotes, too_small ? "it has fewer SMs than --sms" : row->refusal.message,
                        &references);
    for (const char *note = NULL; (note = proto_next_note(&row->notes, note));)
        footnotes_refer(footnotes, shared_note(device, note), &references);
    table_cell(table, STYLE_DIM, "%s", references.text);
}

static void print_gpus(const struct proto_device *gpus, const struct reply *rows, size_t count,
                       const struct occd_query *typed)
{
    size_t tally[OCCD_DOES_NOT_FIT + 1] = {0};
    struct footnotes footnotes = {0};
    struct table table;

    table_begin(&table, "device|arch|>SMs|>blocks/SM|>occupancy|limiter|>capacity|>programs|>grid|"
                        "verdict|notes");
    for (size_t i = 0; i < count; i++) {
        add_gpu(&table, &gpus[i], &rows[i], typed, &footnotes);
        tally[answer_of(&rows[i])->verdict]++;
    }
    table_print(&table, 0);
    footnotes_print(&footnotes);
    /* The catalog's table is too long to take in at a glance. */
    if (count > 0 && gpus->origin == PROTO_CATALOG && tally[OCCD_NO_VERDICT] == 0)
        printf(
            "\nOf %zu GPUs, the grid fits on %zu, is uncertain on %zu, and does not fit on %zu.\n",
            count, tally[OCCD_FITS], tally[OCCD_UNCERTAIN], tally[OCCD_DOES_NOT_FIT]);
}

enum cli_status table_of_gpus(const struct query_options *options, struct session *session,
                              fit_call *call, struct proto_list gpus)
{
    const struct proto_device *devices = gpus.items;
    struct reply *rows = cli_array(gpus.count, sizeof *rows);

    for (size_t i = 0; i < gpus.count; i++)
        reply_ask(options, session, call, &devices[i], NULL, &rows[i]);
    enum cli_status status = conclude(rows, gpus.count);
    if (session->json)
        print_gpus_as_json(devices, rows, gpus.count);
    else
        print_gpus(devices, rows, gpus.count, &options->query);
    return gpus.count ? status : CLI_UNAVAILABLE;
}

/* Variants */

/* The variants are those of one GPU's images, so that GPU must be known before any question. */
static void take_recorded_device(struct query_options *options, struct session *session)
{
    const struct occd_recorded_gpu *gpu;
    struct occd_failure *failure;

    if (occd_build_recorded_gpu(options->build, OCCD_MARK_KEYS, &gpu, &failure) != OCCD_OK ||
        (gpu && occd_recorded_device(session_client(session), gpu, OCCD_MARK_KEYS, &options->query,
                                     &failure) != OCCD_OK))
        cli_die_of_failure(failure);
}

static const struct occd_listing *list_variants(const struct query_options *options,
                                                const struct occd_device *device)
{
    struct occd_search search = OCCD_SEARCH_INIT;

    search.device_target = device->target;
    search.variants = 1;
    const struct occd_listing *found = list_kernels(options->build, &search);
    if (found->failures[0])
        cli_die(CLI_BAD_INPUT, "%s", found->failures[0]);
    if (!found->count)
        cli_die(found->absence == OCCD_ABSENT_CANNOT_LOAD    ? CLI_FAILED
                : found->absence == OCCD_ABSENT_INTERMEDIATE ? CLI_UNCERTAIN
                                                             : CLI_BAD_INPUT,
                "%s", found->absence_message);
    return found;
}

/* The query of a row, or a blank one where the options rule its kernel out. */
static const struct occd_query *query_of(const struct reply *row)
{
    static const struct occd_query blank = OCCD_QUERY_INIT;

    return row->question ? row->question->query : &blank;
}

static void print_variants_as_json(const struct occd_listing *found, const struct reply *rows)
{
    struct json json = {stdout};

    json_begin(&json, NULL, JSON_LIST);
    for (size_t i = 0; i < found->count; i++) {
        const struct occd_kernel *kernel = found->kernels[i];
        const struct occd_query *query = query_of(&rows[i]);

        json_begin(&json, NULL, JSON_MAP);
        json_put_text(&json, "name", kernel->name);
        json_put_text(&json, "demangled", kernel->demangled);
        json_put_text(&json, "file", kernel->file);
        if (rows[i].answer)
            answer_put_json(&json, "answer", &rows[i]);
        else
            json_put_text(&json, "error", rows[i].refusal.message);
        if (kernel->recorded && proto_given(query->blocks) && proto_given(query->threads)) {
            json_put_number(&json, "threads", query->threads);
            json_put_number(&json, "blocks", query->blocks);
        }
        json_end(&json);
    }
    json_end(&json);
}

/* The bytes of the folder that holds all the files. SIZE_MAX if there is only one file. */
static size_t shared_folder(const struct occd_listing *found)
{
    const char *first = found->kernels[0]->file;
    size_t length = strlen(first);
    bool several = false;

    for (size_t i = 1; i < found->count; i++) {
        several |= strcmp(first, found->kernels[i]->file) != 0;
        while (strncmp(first, found->kernels[i]->file, length) != 0)
            length--;
    }
    if (!several)
        return SIZE_MAX;
    while (length && first[length - 1] != '/')
        length--;
    return length;
}

/* Whether this is the readers' note that names the kernel, which its row does already. */
static bool names_kernel(const char *note, const struct occd_kernel *kernel)
{
    return strncmp(note, kernel->demangled, strnlen(kernel->demangled, 60)) == 0 &&
           (strstr(note, " registers") || (kernel->recorded && strstr(note, " threads")));
}

static void print_variants(const struct occd_listing *found, const struct reply *rows)
{
    struct footnotes footnotes = {0};
    struct table table;
    size_t folder = shared_folder(found);

    table_begin(&table,
                ">grid|>threads|>regs|>smem|>dynamic|>blocks/SM|limiter|>capacity|>programs|"
                "verdict|notes|file|kernel");
    for (size_t i = 0; i < found->count; i++) {
        const struct occd_kernel *kernel = found->kernels[i];
        const struct reply *row = &rows[i];
        const struct occd_query *query = query_of(row);
        struct phrase references = {""};
        char file[SHORT_NAMES_MOST_ROOM];

        table_number(&table, kernel->recorded ? query->blocks : OCCD_UNSET);
        table_number(&table, query->threads);
        table_number(&table, kernel->regs);
        table_number(&table, kernel->static_smem);
        table_number(&table, query->smem);
        table_number(&table, answer_of(row)->blocks_per_sm);
        add_capacity(&table, row, (enum proto_vendor)kernel->vendor);
        add_verdict(&table, row);
        if (!row->answer)
            footnotes_refer(&footnotes, row->refusal.message, &references);
        for (const char *note = NULL; (note = proto_next_note(&row->notes, note));) {
            if (!names_kernel(note, kernel))
                footnotes_refer(&footnotes, note, &references);
        }
        table_cell(&table, STYLE_DIM, "%s", references.text);
        PROTO_SET_TEXT(file, folder == SIZE_MAX ? "" : kernel->file + folder);
        table_text(&table, file);
        table_text(&table, "");
    }
    short_names_print_table(&table, found->kernels, found->count,
                            "limiter|file|smem|blocks/SM|dynamic|regs", ROOM_WITHOUT_TERMINAL);
    footnotes_print(&footnotes);
}

enum cli_status table_of_variants(struct query_options *options, struct session *session,
                                  fit_call *call)
{
    if (!options->query.device)
        take_recorded_device(options, session);
    const struct occd_device *device = session_find_device(session, options->query.device);
    const struct occd_listing *found = list_variants(options, device);
    struct reply *rows = cli_array(found->count, sizeof *rows);

    for (size_t i = 0; i < found->count; i++)
        reply_ask(options, session, call, NULL, found->kernels[i], &rows[i]);
    enum cli_status status = conclude(rows, found->count);
    if (session->json) {
        print_variants_as_json(found, rows);
    } else {
        terminal_print(STYLE_BOLD, "%s\n", phrase_gpu(device).text);
        print_variants(found, rows);
    }
    for (const char *const *note = found->notes; *note; note++)
        cli_warn("%s", *note);
    if (found->unfinished) {
        cli_warn("other variants may be in %s with only intermediate code",
                 phrase_count((int64_t)found->unfinished, "module").text);
        status = cli_worse(status, CLI_UNCERTAIN);
    }
    return status;
}
