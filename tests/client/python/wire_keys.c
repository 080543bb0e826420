/* Prints each key that the daemon takes in a query, with a JSON value for it: null if it nests. */
#include <inttypes.h>
#include <stdio.h>

#include "proto/query.h"

int main(void)
{
    for (size_t i = 0; i < proto_query_message.field_count; i++) {
        const struct proto_field *field = &proto_query_message.fields[i];

        if (field->type == PROTO_TYPE_INT)
            printf("%s %" PRId64 "\n", field->key,
                   field->min + 2 < field->max ? field->min + 2 : field->max);
        else if (field->type == PROTO_TYPE_BOOL)
            printf("%s true\n", field->key);
        else if (field->type == PROTO_TYPE_TEXT)
            printf("%s \"h100-sxm\"\n", field->key);
        else if (field->type == PROTO_TYPE_ENUM)
            printf("%s \"%s\"\n", field->key, field->names[2]);
        else
            printf("%s null\n", field->key);
    }
    return 0;
}
