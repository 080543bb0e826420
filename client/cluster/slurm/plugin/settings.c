/* The words after the plugin's path in plugstack.conf. */
#include "client/cluster/slurm/plugin/plugin.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/limits.h"

#define DEFAULT_WAIT_SECONDS 10 /* for a restart of the service */
#define DEFAULT_REQUEUE_SECONDS 600
#define MOST_DIGITS 9

/* CMake gives occ's path relative to the plugin, so that the prefix can be moved. */
static void find_occ(struct settings *settings)
{
    static const char anchor;
    char plugin[PATH_MAX] = "";
    Dl_info found;

    if (*OCC_PATH != '/' && dladdr(&anchor, &found) && realpath(found.dli_fname, plugin))
        strrchr(plugin, '/')[1] = '\0';
    snprintf(settings->occ, sizeof settings->occ, "%s%s", plugin, OCC_PATH);
}

static const char *value_of(const char *word, const char *start)
{
    size_t length = strlen(start);

    return strncmp(word, start, length) == 0 && word[length] ? word + length : NULL;
}

static bool read_seconds(const char *word, const char *start, int *seconds)
{
    const char *value = value_of(word, start);

    if (!value || strlen(value) > MOST_DIGITS || value[strspn(value, "0123456789")])
        return false;
    *seconds = (int)strtol(value, NULL, 10);
    return true;
}

bool settings_read(struct settings *settings, int count, char **words, const char *node)
{
    const char *socket = PROTO_DEFAULT_SOCKET, *value;

    *settings = (struct settings){.inventory = "",
                                  .wait_seconds = DEFAULT_WAIT_SECONDS,
                                  .requeue_seconds = DEFAULT_REQUEUE_SECONDS};
    find_occ(settings);
    for (int i = 0; i < count; i++) {
        if ((value = value_of(words[i], "inventory="))) {
            settings->inventory = value;
        } else if ((value = value_of(words[i], "socket="))) {
            socket = value;
        } else if ((value = value_of(words[i], "occ="))) {
            snprintf(settings->occ, sizeof settings->occ, "%s", value);
        } else if (!strcmp(words[i], "absent=warn") || !strcmp(words[i], "absent=fail")) {
            settings->tolerate_absence = !strcmp(words[i], "absent=warn");
        } else if (!read_seconds(words[i], "wait=", &settings->wait_seconds) &&
                   !read_seconds(words[i], "requeue=", &settings->requeue_seconds)) {
            slurm_error("occd: plugstack.conf has '%s'; the plugin takes inventory=PATH, "
                        "socket=PATH, occ=PATH, wait=SECONDS, requeue=SECONDS and absent=fail or "
                        "absent=warn",
                        words[i]);
            return false;
        }
    }
    const char *mark = strstr(socket, "%n");
    snprintf(settings->socket, sizeof settings->socket, "%.*s%s%s",
             (int)(mark ? (size_t)(mark - socket) : strlen(socket)), socket, mark ? node : "",
             mark ? mark + 2 : "");
    return true;
}
