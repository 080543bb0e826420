/* An inventory's file, from its bytes to the inventory and an answer for each kind of GPU. */
#include <assert.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/inventory/inventory.h"
#include "daemon/model/verdict.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void ask_each_kind(const struct inventory *inventory)
{
    struct proto_answer answer;
    struct proto_query query;
    struct proto_error error;

    proto_init(&proto_query_message, &query);
    query.kernel.threads = query.blocks = 256;
    query.kernel.regs = 32;
    for (size_t i = 0; i < inventory->kinds.count; i++) {
        if (model_answer(inventory_kind_at(inventory, i), &query, MODEL_FIT, &answer, &error) == 0)
            assert(answer.capacity <= answer.capacity_max);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct inventory_files files = {0};
    struct proto_error error;
    char path[64];
    int fd = memfd_create("export", 0);

    assert(write(fd, data, size) == (ssize_t)size);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    assert(inventory_files_look(&files, path, true, &error) == 1);
    struct inventory *inventory = inventory_build(&files, INT32_MAX);
    inventory_files_clear(&files);
    ask_each_kind(inventory);
    inventory_free(inventory, &files);
    assert(files.kinds.count == 0);
    close(fd);
    return 0;
}
