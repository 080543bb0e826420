/*
 * decode TARGET: prints what the decoders make of the bare code on standard input, an instruction a
 * line. The columns are its offset, its size, its action, whether that has a condition, its target,
 * and the places that it writes and reads.
 */
#include <stdio.h>
#include <stdlib.h>

#include "client/inspect/amd/gcn.h"
#include "client/inspect/nvidia/sass.h"
#include "proto/base/target.h"

#define LARGEST_INPUT (256 << 20)

static void print_places(const struct inspect_places *one, const struct inspect_places *other)
{
    putchar('\t');
    for (unsigned i = 0; i < INSPECT_PLACES / 64; i++)
        for (uint64_t rest = one->bits[i] | other->bits[i]; rest; rest &= rest - 1)
            printf("%u ", 64 * i + (unsigned)__builtin_ctzll(rest));
}

int main(int count, char **arguments)
{
    static const char *const actions[] = {"computes", "loads",    "watches", "stores",
                                          "updates",  "branches", "leaves"};
    static char input[LARGEST_INPUT];
    struct inspect_bytes text = {input, fread(input, 1, sizeof input, stdin)};

    if (count != 2)
        return EXIT_FAILURE;
    int sm = proto_parse_sm(arguments[1]).number;
    struct inspect_code code =
        sm ? inspect_sass_code(text, sm) : inspect_gcn_code(text, arguments[1]);
    for (size_t at = 0; at < code.bytes.size;) {
        struct inspect_step step = code.step(&code, at);
        struct inspect_operands operands = {0};

        code.operands(&code, at, &operands);
        printf("%zu\t%zu\t%s\t%d\t%zd", at, step.next - at, actions[step.action], step.conditional,
               step.target);
        print_places(&operands.writes, &operands.writes);
        print_places(&operands.reads, &operands.guard);
        putchar('\n');
        at = step.next;
    }
    return EXIT_SUCCESS;
}
