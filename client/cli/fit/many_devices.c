#include "client/cli/fit/many_devices.h"

#include <stdlib.h>

#include "client/cli/print/json.h"
#include "client/cli/print/spelling.h"
#include "client/cli/print/table.h"
#include "proto/place.h"

struct row {
    const struct proto_device *device;
    struct proto_answer answer;
    struct proto_error refusal; /* in place of the answer, unless its code is PROTO_OK */
};

struct proto_list many_devices_of_catalog(struct query_options *options, struct session *session,
                                          enum proto_vendor vendor)
{
    struct proto_list catalog =
        session_devices(session, &(struct proto_devices_request){.catalog = true});
    struct proto_device *devices = catalog.items;
    unsigned vendors = vendor ? 1u << vendor : query_options_vendors(options);
    size_t kept = 0;

    if (!vendor && options->device)
        vendors = 1u << session_device(session, options->device)->vendor;
    for (size_t i = 0; i < catalog.count; i++) {
        if ((vendors ? vendors : 1u << PROTO_NVIDIA) & 1u << devices[i].vendor)
            devices[kept++] = devices[i];
    }
    return (struct proto_list){devices, kept};
}

static void ask(struct query_options *options, struct session *session, const char *method,
                struct proto_refusals *refusals, struct row *row)
{
    struct posed posed;

    query_options_pose_on(options, session, row->device, &posed);
    const msgpack_object *result =
        exchange_call(session_client(session), method, &proto_query_message, &posed.query);
    if (proto_is_refused(refusals, result ? NULL : &session->client->error, &row->answer)) {
        row->refusal = session->client->error;
        PROTO_SET_TEXT(row->refusal.message, spelling_of(row->refusal.message).text);
        return;
    }
    session_decode(session, result, &proto_answer_message, &row->answer);
    query_options_annotate(&posed, &row->answer);
}

static void print_json(const struct row *rows, size_t count)
{
    struct proto_buffer packed = {0};

    msgpack_pack_array(PROTO_PACKER(&packed), count);
    for (const struct row *row = rows; row < rows + count; row++) {
        struct proto_failure failure = {.code = row->refusal.code};

        PROTO_SET_TEXT(failure.error, row->refusal.message);
        PROTO_SET_TEXT(failure.device, row->device->id);
        if (row->refusal.code)
            proto_encode(&proto_failure_message, &failure, &packed);
        else
            proto_encode(&proto_answer_message, &row->answer, &packed);
    }
    json_write_packed(stdout, &packed);
}

/* The daemon's note on a name of several GPUs opens with the name. In a table one note serves all.
 */
static const char *shared_note(const struct proto_device *device, const char *note)
{
    struct phrase opening = phrase_format("'%s' covers ", device->id);

    if (strncmp(note, opening.text, strlen(opening.text)) != 0)
        return note;
    return "the name covers GPUs with different SM counts, and only the fewest can be counted on";
}

static void add_row(struct table *table, const struct row *row, const struct proto_query *typed,
                    struct footnotes *footnotes)
{
    const struct proto_answer *answer = &row->answer;
    const struct proto_device *device = row->device;
    int64_t sms = proto_or(answer->usable_sms, device->sms);
    bool whole = sms == device->sms && !proto_given(typed->sms);
    struct phrase references = {""};

    if (device->origin == PROTO_CATALOG)
        table_text(table, device->id);
    else
        table_cell(table, STYLE_PLAIN, "%d %s", (int)device->index, device->name);
    table_text(table, device->arch);
    table_range(table, sms, whole ? device->sms_max : sms);
    table_number(table, answer->blocks_per_sm);
    table_text(table, row->refusal.code ? "" : phrase_percent(answer->occupancy).text);
    table_text(table, phrase_limiters(device->vendor, answer->limiters).text);
    table_range(table, answer->capacity, answer->capacity_max);
    table_number(table, proto_given(typed->grid_per_sm) ? answer->blocks : PROTO_UNSET);
    if (row->refusal.code) {
        bool too_small = typed->sms > proto_or(device->sms_max, device->sms);

        table_cell(table, STYLE_BAD, "cannot run");
        footnotes_refer(footnotes, too_small ? "it has fewer SMs than --sms" : row->refusal.message,
                        &references);
    } else {
        table_cell(table, phrase_verdict_style(answer->verdict), "%s",
                   phrase_verdict(answer->verdict));
    }
    for (const char *note = NULL; (note = proto_next_note(&answer->notes, note));)
        footnotes_refer(footnotes, shared_note(device, note), &references);
    table_cell(table, STYLE_DIM, "%s", references.text);
}

/* The catalog's table is too long to take in at a glance. */
static void print_tally(const struct row *rows, size_t count)
{
    size_t tally[PROTO_DOES_NOT_FIT + 1] = {0};

    for (const struct row *row = rows; row < rows + count; row++)
        tally[row->answer.verdict]++;
    if (tally[0] == 0)
        printf(
            "\nOf %zu GPUs, the grid fits on %zu, is uncertain on %zu, and does not fit on %zu.\n",
            count, tally[PROTO_FITS], tally[PROTO_UNCERTAIN], tally[PROTO_DOES_NOT_FIT]);
}

static void print_table(const struct row *rows, size_t count, const struct proto_query *typed)
{
    struct footnotes footnotes = {0};
    struct table table;

    table_begin(&table,
                "device|arch|>SMs|>blocks/SM|>occupancy|limiter|>capacity|>grid|verdict|notes");
    for (size_t i = 0; i < count; i++)
        add_row(&table, &rows[i], typed, &footnotes);
    table_print(&table, 0);
    footnotes_print(&footnotes);
    if (count > 0 && rows->device->origin == PROTO_CATALOG)
        print_tally(rows, count);
}

enum cli_status many_devices_ask(struct query_options *options, struct session *session,
                                 const char *method, struct proto_list devices)
{
    struct row *rows = cli_allocated(calloc(devices.count + 1, sizeof *rows));
    enum cli_status status = CLI_OK;
    struct proto_refusals refusals = {0};

    for (size_t i = 0; i < devices.count; i++) {
        rows[i].device = (const struct proto_device *)devices.items + i;
        ask(options, session, method, &refusals, &rows[i]);
        if (rows[i].answer.verdict)
            status = cli_worse(status, cli_status_of_verdict(rows[i].answer.verdict));
    }
    if (proto_all_refused(&refusals))
        cli_die_of(&refusals.last);
    if (session->json)
        print_json(rows, devices.count);
    else
        print_table(rows, devices.count, &options->typed);
    free(rows);
    return status;
}
