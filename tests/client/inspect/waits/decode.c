/*
 * decode TARGET: prints what the decoders make of the bare code on standard input, an instruction a
 * line. The columns are its offset, its size, its action, its operation, whether a branch has a
 * condition, its target, the places that it writes and reads, and the offset of its address.
 */
#include <stdio.h>
#include <stdlib.h>

#include "client/inspect/waits/code.h"

#define LARGEST_INPUT (256 << 20)

static void print_operands(const struct inspect_instruction *is)
{
    int32_t offset = 0;

    for (size_t i = 0; i < is->result_count; i++)
        for (unsigned word = 0; word < is->results[i].count; word++)
            printf("%u ", is->results[i].first + word);
    putchar('\t');
    for (const struct inspect_operand *one = is->operands; one < is->operands + is->operand_count;
         one++) {
        if (one->kind == INSPECT_PLACE)
            printf("%u ", one->value);
        if (one->kind == INSPECT_NUMBER && one->role == INSPECT_ADDRESS)
            offset += (int32_t)one->value;
    }
    printf("\t%d\n", offset);
}

int main(int count, char **arguments)
{
    static const char *const actions[] = {"computes", "loads",  "stores",   "watches", "updates",
                                          "sleeps",   "fences", "branches", "jumps",   "calls",
                                          "returns",  "exits",  "traps"};
    static const char *const operations[] = {"other", "unknown",   "copy",     "select",
                                             "add",   "linear",    "shrink",   "fetch_add",
                                             "wrap",  "fetch_set", "exchange", "compare_swap"};
    static char input[LARGEST_INPUT];
    struct inspect_bytes text = {input, fread(input, 1, sizeof input, stdin)};
    struct inspect_function function = {0};
    struct inspect_instruction previous = {0};

    if (count != 2)
        return EXIT_FAILURE;
    if (arguments[1][0] == 's')
        inspect_scan_sass(&function, text, proto_parse_sm(arguments[1]).number);
    else
        inspect_scan_gcn(&function, text, arguments[1], proto_parse_gfx(arguments[1]).wgp);
    for (uint32_t at = 0; at < function.code.size; at += previous.size) {
        size_t number = inspect_find_mark(&function, at);
        struct inspect_mark mark = {0};
        struct inspect_instruction is = {0};

        if (number < ARRAY_COUNT(struct inspect_mark, function.marks))
            mark = ARRAY_ITEMS(struct inspect_mark, function.marks)[number];
        function.decode(&function, at, &previous, &is);
        printf("%u\t%u\t%s\t%s\t%d\t%d\t", at, is.size, actions[is.action],
               operations[is.operation], mark.conditional, mark.target);
        print_operands(&is);
        previous = is;
    }
    proto_buffer_free(&function.marks);
    return EXIT_SUCCESS;
}
