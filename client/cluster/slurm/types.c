#include "client/cluster/slurm/types.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Slurm 22.05 counts the memory itself, and calls an A100's 3g.40gb a 3g.39gb. */
#define MOST_GB_SHORT 2
#define LONGER_THAN_ANY_TYPE sizeof(struct phrase)

struct phrase slurm_plain_name(const char *name)
{
    struct phrase result = phrase_format("%s", name);

    for (char *at = result.text; *at; at++) {
        unsigned char letter = (unsigned char)*at;

        *at = (char)(isalnum(letter) || strchr("-.+", letter) ? tolower(letter) : '_');
    }
    return result;
}

struct phrase slurm_card_name(const char *name, int64_t sms)
{
    return phrase_format("%s_%" PRId64 "sm", slurm_plain_name(name).text, sms);
}

static struct phrase parent_name(const char *name)
{
    const char *end = strstr(name, " MIG ");

    return slurm_plain_name(end ? phrase_format("%.*s", (int)(end - name), name).text : name);
}

struct phrase slurm_instance_name(const char *name, const char *profile)
{
    struct phrase parent = parent_name(name);

    return phrase_format("%.*s_%s", (int)strcspn(parent.text, "-"), parent.text,
                         slurm_plain_name(profile).text);
}

static bool is_in_older_name(const char *type, const char *name, const char *profile)
{
    const char *slices_end = strstr(profile, "g.");
    long gb = slices_end && slices_end > profile ? strtol(slices_end + strlen("g."), NULL, 10) : 0;

    for (long counted = gb; counted > 0 && counted >= gb - MOST_GB_SHORT; counted--) {
        struct phrase older = phrase_format("%cg.%ldgb", slices_end[-1], counted);

        if (strcasestr(slurm_instance_name(name, older.text).text, type))
            return true;
    }
    return false;
}

size_t slurm_type_rank(const char *type, const char *name, const char *profile, int64_t sms)
{
    size_t length = strlen(type);
    bool is_in_name = strcasestr(slurm_card_name(name, sms).text, type);

    if (!*profile || strcasestr(parent_name(name).text, type))
        return is_in_name ? length : 0;
    if (is_in_name || strcasestr(slurm_instance_name(name, profile).text, type))
        return 2 * LONGER_THAN_ANY_TYPE + length;
    return is_in_older_name(type, name, profile) ? LONGER_THAN_ANY_TYPE + length : 0;
}
