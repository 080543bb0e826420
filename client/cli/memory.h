/*
 * Memory that lasts until occ exits, so that no caller frees it. It is not for what a long loop
 * makes and drops. Each call ends the process if memory runs out.
 */
#ifndef CLI_MEMORY_H
#define CLI_MEMORY_H

#include <stdio.h>

#include "proto/base/set.h"

/* The zone that replies are decoded into if they must outlast the next request. */
msgpack_zone *cli_zone(void);

/* Holds on to something, so that a leak checker passes it, and returns it. NULL is no memory. */
void *cli_keep(void *allocated);

/* An array of zeros, with one item more than `count`, so that it can end with NULL. */
void *cli_array(size_t count, size_t size);

char *cli_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* One stream at a time can collect a text, which the caller then frees or keeps. */
FILE *cli_begin_text(void);
char *cli_end_text(FILE *stream);

/* Distinct texts in the order of their arrival. All zeros is an empty list. */
struct names {
    const char **items; /* copies, up to a NULL; or NULL if there is none */
    size_t count;
    struct names_store *store;
};

/* Adds the text unless it is there. Returns its position in the order of arrival. */
size_t names_add(struct names *names, const char *text);
bool names_have(const struct names *names, const char *text);

/* Sorts the `items`, with strcmp() or the like. */
void names_sort(struct names *names, int (*order)(const char *, const char *));

#endif
