/* The words that only occ uses, and the options that stand for marked keys. */
#include <inttypes.h>

#include "client/cli/print/print.h"
#include "client/lib/request.h"
#include "proto/base/error.h"

struct phrase phrase_device(const struct proto_device *device)
{
    struct occd_device shown = request_show_device(device);

    return phrase_gpu(&shown);
}

const char *phrase_verdict(enum proto_verdict verdict)
{
    return (const char *[]){"", "fits", "uncertain", "does not fit"}[verdict];
}

enum terminal_style phrase_verdict_style(enum proto_verdict verdict)
{
    return (enum terminal_style[]){STYLE_PLAIN, STYLE_GOOD, STYLE_DOUBT, STYLE_BAD}[verdict];
}

struct limiter_keys limiter_keys_of(uint64_t limiters)
{
    struct limiter_keys keys = {0};

    for (int resource = PROTO_THREADS, count = 0; resource < PROTO_RESOURCE_END; resource++) {
        if (limiters >> resource & 1)
            keys.items[count++] = proto_resource_names[resource];
    }
    return keys;
}

void print_csv_words(const char *const *words)
{
    for (const char *const *word = words; *word; word++)
        printf(word == words ? "%s" : " %s", *word);
}

struct phrase phrase_percent(double share)
{
    return phrase_format(share < 0.1 ? "%.2g%%" : "%.3g%%", share * 100);
}

struct phrase phrase_duration(int64_t seconds)
{
    if (seconds < 120)
        return phrase_format("%" PRId64 " s", seconds);
    if (seconds < 2 * 3600)
        return phrase_format("%" PRId64 " min", seconds / 60);
    return seconds < 2 * 86400 ? phrase_format("%" PRId64 " h", seconds / 3600)
                               : phrase_count(seconds / 86400, "day");
}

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
