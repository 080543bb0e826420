#include "client/cluster/placement/placement.h"

#include <stdlib.h>

static const char *target_of(const struct proto_device *device)
{
    return device->target[0] ? device->target : device->arch;
}

static const msgpack_object *ask_by_target(struct query_options *options, struct session *session)
{
    struct proto_list kinds =
        session_devices(session, &(struct proto_devices_request){.inventory = true});
    struct proto_query *queries = cli_allocated(calloc(kinds.count + 1, sizeof *queries));
    struct proto_notes said = {0};
    size_t count = 0;

    for (size_t i = 0; i < kinds.count; i++) {
        const struct proto_device *kind = (const struct proto_device *)kinds.items + i;
        struct proto_notes notes = {0};
        size_t known = 0;

        while (known < count && strcmp(queries[known].device, target_of(kind)) != 0)
            known++;
        if (known < count)
            continue;
        query_options_for(options, kind, &queries[count], &notes);
        query_options_remark(&notes, &said);
        PROTO_SET_TEXT(queries[count].device, target_of(kind));
        count++;
    }
    const msgpack_object *result = session_call(session, "place", &proto_place_by_target_message,
                                                &(struct proto_place_by_target){{queries, count}});
    free(queries);
    return result;
}

static const msgpack_object *ask_as_typed(struct query_options *options, struct session *session)
{
    struct proto_query query;

    query_options_for(options, NULL, &query, &(struct proto_notes){0});
    return session_call(session, "place", &proto_query_message, &query);
}

void placement_ask(struct query_options *options, struct session *session,
                   struct placement *placement)
{
    const msgpack_object *reply = query_options_reads_builds(options)
                                      ? ask_by_target(options, session)
                                      : ask_as_typed(options, session);
    occd_client *client = session->client;
    struct proto_place_result result;

    session_decode(session, reply, &proto_place_result_message, &result);
    *placement = (struct placement){
        .session = session, .devices = {NULL, result.fits, result.uncertain, result.does_not_fit}};
    if (exchange_decode_list(client, result.kinds, &proto_placement_kind_message, client->zone,
                             &placement->kinds) < 0 ||
        exchange_decode_list(client, result.rejected, &proto_rejection_message, client->zone,
                             &placement->rejected) < 0)
        session_die(session);
    for (enum proto_verdict verdict = PROTO_FITS; verdict <= PROTO_DOES_NOT_FIT; verdict++) {
        if (placement->devices[verdict]->type != MSGPACK_OBJECT_ARRAY)
            cli_die(CLI_UNAVAILABLE, "occd's %s is not an array", proto_verdict_names[verdict]);
    }
}

const struct proto_placement_kind *placement_at(const struct placement *placement,
                                                enum proto_verdict verdict, size_t index,
                                                struct proto_placement *device)
{
    session_decode(placement->session, &placement->devices[verdict]->via.array.ptr[index],
                   &proto_placement_message, device);
    if (device->kind >= (int64_t)placement->kinds.count)
        cli_die(CLI_UNAVAILABLE, "occd named a kind of GPU that it did not describe");
    return (const struct proto_placement_kind *)placement->kinds.items + device->kind;
}

static bool peek(const struct placement *placement, const struct placement_walk *walk,
                 enum proto_verdict verdict, struct proto_placement *device)
{
    return walk->next[verdict] < placement_count(placement, verdict) &&
           placement_at(placement, verdict, walk->next[verdict], device);
}

/* Merges the three lists, which the daemon sorts by strverscmp(). */
bool placement_next_node(const struct placement *placement, struct placement_walk *walk)
{
    struct placement_node *node = &walk->node;
    struct proto_placement device;
    bool found = false;

    for (enum proto_verdict verdict = PROTO_FITS; verdict <= PROTO_DOES_NOT_FIT; verdict++) {
        if (peek(placement, walk, verdict, &device) &&
            (!found || strverscmp(device.node, node->name) < 0)) {
            PROTO_SET_TEXT(node->name, device.node);
            found = true;
        }
    }
    walk->fitting.length = 0;
    for (enum proto_verdict verdict = PROTO_FITS; verdict <= PROTO_DOES_NOT_FIT; verdict++) {
        for (; peek(placement, walk, verdict, &device) && strcmp(device.node, node->name) == 0;
             walk->next[verdict]++) {
            size_t kind = (size_t)device.kind;

            node->worst = verdict;
            if (verdict == PROTO_FITS &&
                proto_buffer_append(&walk->fitting, (const char *)&kind, sizeof kind) < 0)
                cli_allocated(NULL);
        }
    }
    if (!found)
        proto_buffer_free(&walk->fitting);
    node->fitting = ARRAY_LIST(size_t, walk->fitting);
    return found;
}

bool placement_lacks_exports(const struct placement *placement)
{
    const struct proto_rejection *rejections = placement->rejected.items;

    for (size_t i = 0; i < placement->rejected.count; i++) {
        if (rejections[i].lost)
            return true;
    }
    return false;
}

void placement_warn_of_rejections(const struct placement *placement)
{
    const struct proto_rejection *rejections = placement->rejected.items;

    for (size_t i = 0; i < placement->rejected.count; i++)
        cli_warn("not used: %s: %s", rejections[i].file, rejections[i].reason);
}
