/* Hashes under which a recording's name of a kernel meets its build's. */
#ifndef INSPECT_RECORDINGS_NAME_KEYS_H
#define INSPECT_RECORDINGS_NAME_KEYS_H

#include "client/inspect/names.h"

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
