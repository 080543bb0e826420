#include "client/cli/print/spelling.h"

#include <stdbool.h>
#include <string.h>

#include "proto/base/error.h"

static bool in_list;

void spelling_omit_dashes(void)
{
    in_list = true;
}

char *spelling_hyphenate(char *key)
{
    for (char *underscore; (underscore = strchr(key, '_'));)
        *underscore = '-';
    return key;
}

static const char *as_option(char key[PROTO_SPELT_KEY_SIZE])
{
    /* These two are given in another option's value. */
    if (strcmp(key, "grid_per_sm") == 0)
        return in_list ? "the N of blocks=N/sm" : "the N of --blocks N/sm";
    if (strcmp(key, "threads_z") == 0)
        return in_list ? "the Z of threads=XxYxZ" : "the Z of --threads XxYxZ";
    if (!in_list) {
        memmove(key + 2, key, strlen(key) + 1);
        key[0] = key[1] = '-';
    }
    return spelling_hyphenate(key);
}

struct spelt spelling_of(const char *marked)
{
    struct spelt spelt;

    proto_spell(spelt.text, sizeof spelt.text, marked, as_option);
    return spelt;
}
