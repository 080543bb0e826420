/* A row of a database, or a record of streamed JSON. Each reader numbers the fields that
 * it wants. */
#ifndef INSPECT_INPUT_ROW_H
#define INSPECT_INPUT_ROW_H

#include "client/inspect/input/bytes.h"
#include "proto/codec/codec.h"

#define INSPECT_MOST_FIELDS 32

struct inspect_table_row {
    int64_t numbers[INSPECT_MOST_FIELDS]; /* PROTO_UNSET if absent, INSPECT_BAD_NUMBER for a text */
    struct inspect_bytes texts[INSPECT_MOST_FIELDS]; /* blank for what is no text */
};

/* Returns -1 with the error set, to stop. */
typedef int inspect_row_taker(void *context, const struct inspect_table_row *row);

/* Makes fields absent. `fields` has a bit for each. */
static inline void inspect_clear_row(struct inspect_table_row *row, uint32_t fields)
{
    for (; fields; fields &= fields - 1) {
        row->numbers[__builtin_ctz(fields)] = PROTO_UNSET;
        row->texts[__builtin_ctz(fields)] = inspect_string("");
    }
}

#endif
