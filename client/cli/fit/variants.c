#include "client/cli/fit/variants.h"

#include <stdlib.h>

#include "client/cli/inspect/short_names.h"
#include "client/cli/print/json.h"
#include "client/cli/print/spelling.h"
#include "client/cli/print/table.h"
#include "proto/place.h"

#define ROOM_WITHOUT_TERMINAL 120

struct row {
    const struct occd_kernel *kernel;
    int64_t threads, smem, blocks;
    struct proto_answer answer;
    struct proto_error refusal; /* in place of the answer, unless its code is PROTO_OK */
};

static struct occd_listing *find(const struct query_options *options,
                                 const struct proto_device *device)
{
    struct occd_search search = OCCD_SEARCH_INIT;
    struct occd_listing *found;
    struct occd_failure *failure;

    search.device_target = device->target[0] ? device->target : device->arch;
    search.variants = 1;
    if (occd_list_kernels(options->build, &search, &found, &failure) != OCCD_OK)
        cli_die_of_failure(failure);
    if (found->failures[0])
        cli_die(CLI_BAD_INPUT, "%s", found->failures[0]);
    if (!found->count)
        cli_die(found->absence == OCCD_ABSENT_CANNOT_LOAD    ? CLI_FAILED
                : found->absence == OCCD_ABSENT_INTERMEDIATE ? CLI_UNCERTAIN
                                                             : CLI_BAD_INPUT,
                "%s", found->absence_message);
    return found;
}

static void ask(struct query_options *options, struct session *session,
                const struct proto_device *device, const char *method,
                struct proto_refusals *refusals, struct row *row)
{
    const msgpack_object *result = NULL;
    struct posed posed = {device};

    if (query_options_pose_variant(options, session, row->kernel, &posed, &row->refusal) == 0) {
        result = exchange_call(session_client(session), method, &proto_query_message, &posed.query);
        if (!result)
            row->refusal = session->client->error;
    }
    row->threads = posed.query.kernel.threads;
    row->smem = posed.query.kernel.smem;
    row->blocks = row->kernel->recorded ? posed.query.blocks : PROTO_UNSET;
    if (proto_is_refused(refusals, result ? NULL : &row->refusal, &row->answer)) {
        PROTO_SET_TEXT(row->refusal.message, spelling_of(row->refusal.message).text);
        return;
    }
    if (!result)
        cli_die_of(&row->refusal);
    session_decode(session, result, &proto_answer_message, &row->answer);
    query_options_annotate(&posed, &row->answer);
}

static void pack_text(struct proto_buffer *packed, const char *text)
{
    msgpack_pack_str_with_body(PROTO_PACKER(packed), text, strlen(text));
}

static void print_json(const struct row *rows, size_t count)
{
    struct proto_buffer packed = {0};

    msgpack_pack_array(PROTO_PACKER(&packed), count);
    for (const struct row *row = rows; row < rows + count; row++) {
        const char *const texts[] = {
            "name",
            row->kernel->name,
            "demangled",
            row->kernel->demangled,
            "file",
            row->kernel->file,
            row->refusal.code ? "error" : "answer",
        };
        bool has_launch = proto_given(row->blocks) && proto_given(row->threads);

        msgpack_pack_map(PROTO_PACKER(&packed), has_launch ? 6 : 4);
        for (size_t i = 0; i < sizeof texts / sizeof texts[0]; i++)
            pack_text(&packed, texts[i]);
        if (row->refusal.code)
            pack_text(&packed, row->refusal.message);
        else
            proto_encode(&proto_answer_message, &row->answer, &packed);
        if (has_launch) {
            pack_text(&packed, "threads");
            msgpack_pack_int64(PROTO_PACKER(&packed), row->threads);
            pack_text(&packed, "blocks");
            msgpack_pack_int64(PROTO_PACKER(&packed), row->blocks);
        }
    }
    json_write_packed(stdout, &packed);
}

/* The bytes of the folder that holds all the files. SIZE_MAX if there is only one file. */
static size_t shared_folder(const struct row *rows, size_t count)
{
    const char *first = rows->kernel->file;
    size_t length = strlen(first);
    bool several = false;

    for (size_t i = 1; i < count; i++) {
        several |= strcmp(first, rows[i].kernel->file) != 0;
        while (strncmp(first, rows[i].kernel->file, length) != 0)
            length--;
    }
    if (!several)
        return SIZE_MAX;
    while (length && first[length - 1] != '/')
        length--;
    return length;
}

/* The readers' note that says which kernel this is, as its row does. */
static bool names_kernel(const char *note, const struct occd_kernel *kernel)
{
    return strncmp(note, kernel->demangled, strnlen(kernel->demangled, 60)) == 0 &&
           (strstr(note, " registers") || (kernel->recorded && strstr(note, " threads")));
}

/* `names` may be NULL, to measure the other columns. */
static void fill_table(struct table *table, const struct row *rows, size_t count,
                       char *const *names, struct footnotes *footnotes)
{
    size_t folder = shared_folder(rows, count);

    table_begin(table,
                ">grid|>threads|>regs|>smem|>dynamic|>blocks/SM|limiter|>capacity|verdict|notes|"
                "file|kernel");
    for (const struct row *row = rows; row < rows + count; row++) {
        const struct proto_answer *answer = &row->answer;
        const struct occd_kernel *kernel = row->kernel;
        struct phrase references = {""};
        char file[SHORT_NAMES_MOST_ROOM];

        table_number(table, row->blocks);
        table_number(table, row->threads);
        table_number(table, kernel->regs);
        table_number(table, kernel->static_smem);
        table_number(table, row->smem);
        table_number(table, answer->blocks_per_sm);
        table_text(table,
                   phrase_limiters((enum proto_vendor)kernel->vendor, answer->limiters).text);
        table_range(table, answer->capacity, answer->capacity_max);
        table_cell(table, phrase_verdict_style(answer->verdict), "%s",
                   row->refusal.code ? "cannot run" : phrase_verdict(answer->verdict));
        if (row->refusal.code)
            footnotes_refer(footnotes, row->refusal.message, &references);
        for (const char *note = NULL; (note = proto_next_note(&answer->notes, note));) {
            if (!names_kernel(note, kernel))
                footnotes_refer(footnotes, note, &references);
        }
        table_cell(table, STYLE_DIM, "%s", references.text);
        PROTO_SET_TEXT(file, folder == SIZE_MAX ? "" : kernel->file + folder);
        table_text(table, file);
        table_text(table, names ? names[row - rows] : "");
    }
}

static void print_table(const struct row *rows, const struct occd_listing *found)
{
    struct footnotes footnotes = {0};
    struct table table;

    fill_table(&table, rows, found->count, NULL, &footnotes);
    struct table_fit fit = table_fit(&table, "limiter|file|smem|blocks/SM|dynamic|regs",
                                     SHORT_NAMES_LEAST_ROOM, ROOM_WITHOUT_TERMINAL);
    char **names = short_names_make(found->kernels, found->count, fit.room);
    fill_table(&table, rows, found->count, names, &footnotes);
    table_print_fitted(&table, &fit);
    footnotes_print(&footnotes);
    short_names_free(names);
}

enum cli_status variants_ask(struct query_options *options, struct session *session,
                             const char *method)
{
    query_options_take_recorded_device(options, session);
    const struct proto_device *device = session_device(session, options->device);
    struct occd_listing *found = find(options, device);
    struct row *rows = cli_allocated(calloc(found->count, sizeof *rows));
    struct proto_refusals refusals = {0};
    enum cli_status status = CLI_OK;

    for (size_t i = 0; i < found->count; i++) {
        rows[i].kernel = found->kernels[i];
        ask(options, session, device, method, &refusals, &rows[i]);
        if (rows[i].answer.verdict)
            status = cli_worse(status, cli_status_of_verdict(rows[i].answer.verdict));
    }
    if (proto_all_refused(&refusals))
        cli_die_of(&refusals.last);
    if (session->json) {
        print_json(rows, found->count);
    } else {
        terminal_print(STYLE_BOLD, "%s\n", phrase_device(device).text);
        print_table(rows, found);
    }
    for (const char *const *note = found->notes; *note; note++)
        cli_warn("%s", *note);
    if (found->unfinished) {
        cli_warn("other variants may be in %s with only intermediate code",
                 phrase_count((int64_t)found->unfinished, "module").text);
        status = cli_worse(status, CLI_UNCERTAIN);
    }
    free(rows);
    occd_free(found);
    return status;
}
