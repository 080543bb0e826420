/* Kernel names. A library repeats each for every architecture, so each is demangled once. */
#ifndef INSPECT_NAMES_H
#define INSPECT_NAMES_H

#include <msgpack.h>

#include "client/inspect/input/bytes.h"
#include "proto/base/set.h"
#include "proto/base/text.h"

/* Every form is safe to print. */
struct inspect_name {
    const char *symbol;
    const char *demangled;      /* the symbol, where it is not a C++ name */
    struct inspect_bytes brief; /* its part between the return type and the parameters */
    const char *family;         /* from inspect_family() */
    bool matches;               /* the pattern of its set */
};

/* A set for one thread. All zeros but for the first two members is an empty one. */
struct inspect_names {
    const char *pattern; /* a glob, or NULL for every name */
    msgpack_zone *zone;  /* holds the names */
    struct set table;
};

#define INSPECT_FAMILY_SIZE 96

/*
 * Writes and returns the name that a template's instances share: the outermost namespace and the
 * function, as in "vllm::topk". A name that a generator spelt out ends in a star, as in "nvjet_*".
 */
const char *inspect_family(const char *demangled, char family[INSPECT_FAMILY_SIZE]);

/* The set's entry for a symbol, or NULL without memory. */
const struct inspect_name *inspect_intern(struct inspect_names *names, struct inspect_bytes symbol);

/* Whether the text is all of either form. As a glob, "k(float*)" would match "k(float**)" too. */
static inline bool inspect_is_named(const struct inspect_name *name, const char *text)
{
    return strcmp(name->symbol, text) == 0 || strcmp(name->demangled, text) == 0;
}

/* 1 if the glob matches the symbol, the family or a usual demangled form; -1 without memory. */
int inspect_name_matches(const struct inspect_name *name, const char *pattern);

/* A function's bare name, without namespace and arguments. All zeros is none. */
struct inspect_guess {
    char name[PROTO_LONGEST_GUESS + 1];
    size_t distance;
};

/* Improves the guess, if one of the set's names is nearer to its pattern. */
void inspect_guess_name(const struct inspect_names *names, struct inspect_guess *best);

void inspect_names_free(struct inspect_names *names);

/* Hashes under which a recording's name of a kernel meets its build's. */

/* From the strictest on. */
enum inspect_name_key {
    INSPECT_BY_SYMBOL,
    INSPECT_BY_DEMANGLED, /* but for its spaces, on which demanglers differ */
    /*
     * By what NVIDIA's demangler writes as the others do: no scopes, parameters, casts or
     * qualifiers. Different kernels may share this one.
     */
    INSPECT_BY_WORDS,
    INSPECT_NAME_KEY_COUNT,
};

uint64_t inspect_hash_name(const struct inspect_name *name, enum inspect_name_key key);

#endif
