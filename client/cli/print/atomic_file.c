/* An output file that its readers see whole or not at all. */
#include "client/cli/print/print.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOST_LINKS 40 /* that Linux follows */
#define OPENING_SIZE 4096

static _Noreturn void fail(const char *path)
{
    bool mistaken = errno == ENOENT || errno == EISDIR || errno == ENOTDIR || errno == ENAMETOOLONG;

    cli_die(mistaken ? CLI_BAD_INPUT : CLI_UNAVAILABLE, "cannot write %s: %s", path,
            strerror(errno));
}

/* The descriptor that a path such as /dev/stdout or /dev/fd/3 stands for, or -1. */
static int descriptor_of(const char *path)
{
    char link[2 * PATH_MAX], target[PATH_MAX], folder[PATH_MAX], own[PATH_MAX];

    snprintf(link, PATH_MAX, "%s", path);
    for (int hops = 0; hops < MOST_LINKS && realpath("/proc/self/fd", own); hops++) {
        ssize_t length = readlink(link, target, sizeof target - 1);
        const char *name = strrchr(link, '/') ? strrchr(link, '/') + 1 : link;
        char *end;
        long number = strtol(name, &end, 10);
        bool is_number = end > name && !*end && number >= 0 && number <= INT_MAX;

        if (!realpath(dirname(link), folder))
            break;
        if (strcmp(folder, own) == 0)
            return is_number ? (int)number : -1;
        if (length < 0)
            break;
        target[length] = '\0';
        snprintf(link, sizeof link, "%s/%s", target[0] == '/' ? "" : folder, target);
    }
    return -1;
}

/* A file is known by how it opens, since any name may be that of an input. */
static void refuse_other_kind(const char *path, enum output_kind kind)
{
    static const struct {
        const char *name, *opening; /* the second is a glob */
    } kinds[] = {
        [OUTPUT_SVG] = {"a chart of occ's", "<svg *role=\"img\"*"},
        [OUTPUT_AUDIT_PAGE] = {"the page of an audit", "<!DOCTYPE html>*<title>Audit of *"},
        [OUTPUT_SELFTEST_REPORT] = {"a report of occ selftest",
                                    "{*\"version\":*\"time\":*\"passed\":*"},
        [OUTPUT_METRICS] = {"occd's metrics", "# HELP occd_*"},
        [OUTPUT_EXPORT] = {"an export", "{*\"occd-inventory\"*"},
        [OUTPUT_LABELS] = {"occd's labels", "# +expiry-time=*/occd.state=*"},
        [OUTPUT_SLURM_LINES] = {"an export for Slurm", "# slurm.conf\nNodeName=*"},
    };
    char opening[OPENING_SIZE + 1] = "";
    struct stat old;

    if (stat(path, &old) < 0 || !(S_ISREG(old.st_mode) || S_ISBLK(old.st_mode)))
        return;
    SCOPED_FILE *file = fopen(path, "re");
    if (!file)
        fail(path);
    size_t size = fread(opening, 1, OPENING_SIZE, file);
    bool is_blank = feof(file) && strspn(opening, " \r\n") == size;

    if (!is_blank && fnmatch(kinds[kind].opening, opening, 0) != 0)
        cli_die(CLI_BAD_INPUT,
                "this would replace '%s', which is not %s: give another name, or delete it", path,
                kinds[kind].name);
}

FILE *atomic_file_open(struct atomic_file *output, const char *path, enum output_kind kind)
{
    char directory[PATH_MAX];

    *output = (struct atomic_file){.path = path && strcmp(path, "-") != 0 ? path : NULL};
    output->fd = output->path ? descriptor_of(path) : -1;
    /* The descriptor is copied now: if it is closed, a socket of ours may soon get its number. */
    if (output->fd >= 0) {
        output->fd = fcntl(output->fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        if (output->fd < 0)
            fail(path);
    } else if (output->path) {
        snprintf(directory, sizeof directory, "%s", path);
        if (access(path, W_OK) < 0 && access(dirname(directory), W_OK) < 0)
            fail(path);
        refuse_other_kind(path, kind);
    }
    output->stream = cli_allocated(open_memstream(&output->text, &output->length));
    return output->stream;
}

static bool write_and_close(int fd, const struct atomic_file *output)
{
    ssize_t count = 0;

    for (size_t written = 0; written < output->length && count >= 0; written += (size_t)count)
        count = write(fd, output->text + written, output->length - written);
    bool complete = count >= 0 && (fsync(fd) == 0 || errno == EINVAL);
    return close(fd) == 0 && complete;
}

/* The temporary file is hidden, so that inventories and Node Feature Discovery pass over it. */
static void replace(const struct atomic_file *output, const char *path, mode_t mode)
{
    const char *slash = strrchr(path, '/');
    char temporary[PATH_MAX + 16];

    snprintf(temporary, sizeof temporary, "%.*s.occ-XXXXXX", slash ? (int)(slash - path + 1) : 0,
             path);
    int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        fail(output->path);
    fchmod(fd, mode);
    if (write_and_close(fd, output) && rename(temporary, path) == 0)
        return;
    int cause = errno;
    unlink(temporary);
    errno = cause;
    fail(output->path);
}

static void write_file(const struct atomic_file *output)
{
    char target[PATH_MAX];
    struct stat file;

    if (output->fd >= 0) {
        /* What the command has printed may go to the same place. */
        fflush(stdout);
        if (!write_and_close(output->fd, output))
            fail(output->path);
    } else if (stat(output->path, &file) < 0) {
        mode_t mask = umask(0);

        umask(mask);
        replace(output, output->path, 0666 & ~mask);
    } else if (S_ISREG(file.st_mode) && realpath(output->path, target)) {
        replace(output, target, file.st_mode & 0777);
    } else {
        int fd = open(output->path, O_WRONLY | O_CLOEXEC);

        if (fd < 0 || !write_and_close(fd, output))
            fail(output->path);
    }
}

void atomic_file_commit(struct atomic_file *output)
{
    if (fclose(output->stream) != 0)
        cli_allocated(NULL);
    if (output->path)
        write_file(output);
    else
        fwrite(output->text, 1, output->length, stdout);
    free(output->text);
}
