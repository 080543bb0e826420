/* Memory that lasts until occ exits, and lists of distinct names. */
#include "client/cli/command.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

msgpack_zone *cli_zone(void)
{
    static msgpack_zone *zone;

    if (!zone)
        zone = cli_allocated(msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE));
    return zone;
}

void *cli_keep(void *allocated)
{
    if (!msgpack_zone_push_finalizer(cli_zone(), free, cli_allocated(allocated)))
        cli_allocated(NULL);
    return allocated;
}

void *cli_array(size_t count, size_t size)
{
    return cli_keep(calloc(count + 1, size));
}

char *cli_format(const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return cli_keep(length < 0 ? NULL : text);
}

static char *collected;
static size_t collected_size;

FILE *cli_begin_text(void)
{
    return cli_allocated(open_memstream(&collected, &collected_size));
}

char *cli_end_text(FILE *stream)
{
    return cli_allocated(ferror(stream) | fclose(stream) ? NULL : collected);
}

struct names_store {
    struct set texts;
    struct proto_buffer items;
};

bool names_have(const struct names *names, const char *text)
{
    return names->store && set_find(&names->store->texts, &(struct set_key){text, strlen(text)});
}

size_t names_add(struct names *names, const char *text)
{
    struct set_key key = {text, strlen(text)};

    if (!names->store) {
        names->store = cli_array(1, sizeof *names->store);
        names->store->texts = SET_BY_BYTES(struct set_key);
    }
    struct names_store *store = names->store;
    if (!set_find(&store->texts, &key)) {
        /* The new item takes the place of the NULL. */
        const void *last[] = {key.data = cli_keep(strdup(text)), NULL};

        proto_buffer_truncate(&store->items, names->count++ * sizeof text);
        cli_allocated(array_add(&store->items, (const void *)last, sizeof last));
        names->items = ARRAY_ITEMS(const char *, store->items);
    }
    return set_position(&store->texts, cli_allocated(set_add(&store->texts, &key)));
}

static int compare_names(const void *one, const void *other, void *context)
{
    int (*const *order)(const char *, const char *) = context;

    return (*order)(*(const char *const *)one, *(const char *const *)other);
}

void names_sort(struct names *names, int (*order)(const char *, const char *))
{
    if (names->count)
        qsort_r((void *)names->items, names->count, sizeof *names->items, compare_names,
                (void *)&order);
}
