/* An output file that its readers see whole or not at all. These die on failure. */
#ifndef CLI_PRINT_ATOMIC_FILE_H
#define CLI_PRINT_ATOMIC_FILE_H

#include <stdio.h>

struct atomic_file {
    FILE *stream; /* collects the text in memory */
    const char *path;
    int fd; /* a copy of the descriptor that `path` stands for, or -1 */
    char *text;
    size_t length;
};

enum output_kind {
    OUTPUT_SVG,
    OUTPUT_AUDIT_PAGE,
    OUTPUT_SELFTEST_REPORT,
    OUTPUT_METRICS,
    OUTPUT_EXPORT,
    OUTPUT_LABELS,
    OUTPUT_SLURM_LINES,
};

/*
 * NULL or "-" is standard output, and a path such as /dev/stdout is written where its descriptor
 * stands. It fails early on a path that cannot be written, and on a file that holds anything but
 * output of this kind: a forgotten name, as in `--html trace.json lib.so`, must not cost the trace.
 */
FILE *atomic_file_open(struct atomic_file *output, const char *path, enum output_kind kind);

/* Puts the text in place, and releases it. */
void atomic_file_commit(struct atomic_file *output);

#endif
