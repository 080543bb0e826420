#include "client/cli/progress.h"

#include "client/cli/print/terminal.h"
#include "client/lib/connection.h"

#define AFTER_MS 300
#define EVERY_MS 100

struct progress progress_begin(const char *label)
{
    return (struct progress){label, connection_now() + AFTER_MS};
}

void progress_show(void *context, size_t done, size_t total)
{
    struct progress *progress = context;

    if (connection_now() < progress->next)
        return;
    progress->next = connection_now() + EVERY_MS;
    terminal_progress(progress->label, (int64_t)done, (int64_t)total);
}

int progress_add_path(occd_build *build, const char *path, struct occd_failure **failure)
{
    struct progress progress = progress_begin("reading");

    occd_build_set_progress(build, progress_show, &progress);
    int result = occd_build_add_path(build, path, failure);
    occd_build_set_progress(build, NULL, NULL);
    terminal_end_progress();
    return result;
}
