/* The signs of waiting in one gfx9 function, and the functions that it calls. */
#ifndef INSPECT_AMD_GCN_SIGNS_H
#define INSPECT_AMD_GCN_SIGNS_H

#include "client/inspect/amd/gcn.h"
#include "client/inspect/reader.h"

#define INSPECT_GCN_INDIRECT INT64_MIN

/*
 * Returns the bits of enum inspect_sign, or -1. Appends the target of each call to `calls`: an
 * int64_t that counts from the start of the code, or INSPECT_GCN_INDIRECT.
 */
int inspect_gcn_signs(const struct inspect_code *code, struct inspect_reader *reader,
                      struct proto_buffer *calls);

#endif
