#include "client/cli/print/phrases.h"

#include <inttypes.h>

#include "client/lib/request.h"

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
