/* The public side of recordings: the overlaps of listed launches, and the GPU that ran them. */
#ifndef INSPECT_API_RECORDED_H
#define INSPECT_API_RECORDED_H

#include "client/inspect/api/listed.h"
#include "client/inspect/query/join.h"

/* The room that inspect_link_overlaps() takes at most. */
size_t inspect_room_for_overlaps(const struct inspect_collection *collection,
                                 const struct inspect_rows *rows);

/* Gives each listed row, which is that of `rows` in the same place, its `overlaps`. */
int inspect_link_overlaps(const struct inspect_collection *collection,
                          const struct inspect_rows *rows, struct inspect_listed *listed,
                          char **room, struct proto_error *error);

#endif
