/* Recognises input by its content. */
#include "client/inspect/formats.h"

#include <ar.h>
#include <ctype.h>
#include <stdlib.h>

#include "client/inspect/amd/assembly.h"
#include "client/inspect/input/elf_file.h"
#include "client/inspect/input/json_stream.h"
#include "client/inspect/input/text.h"

#define PACKED "it is a compressed file: unpack it first"
#define NO_FIGURES                                                                                 \
    "no kernel's resources in this text: build with -Xptxas -v or "                                \
    "-Rpass-analysis=kernel-resource-usage, and include standard error"

static int scan_gpu_elf(const struct inspect_scan *scan, struct inspect_bytes bytes)
{
    return inspect_add_bare_image(scan, bytes, inspect_plain(bytes));
}

static int scan_database(const struct inspect_scan *scan, struct inspect_bytes bytes)
{
    struct inspect_reader *reader = scan->reader;
    struct inspect_database database;
    int found = inspect_open_database(&database, scan->path, reader->source, bytes, &reader->error);

    if (found == 0)
        found = inspect_read_nsys(scan, &database);
    if (found == 0)
        found = inspect_read_rocpd(scan, &database);
    if (found == 0)
        *scan->foreign = "the database is neither Nsight Systems' export nor rocprofv3's rocpd";
    inspect_close_database(&database);
    return found < 0 ? -1 : 0;
}

/* Only the profiler itself reads these. The path is quoted for a shell where it needs to be. */
static int refuse_report(const struct inspect_scan *scan, const char *what, const char *command,
                         const char *options)
{
    static const char plain[] = "%+,-./:=@_";
    const char *path = scan->path && !strchr(scan->path, '\'') ? scan->path : "FILE", *quote = "";

    for (const char *at = path; *at; at++)
        quote = isalnum((unsigned char)*at) || strchr(plain, *at) ? quote : "'";
    return INSPECT_FAIL(scan->reader, "export this report of %s first: %s %s%s%s%s", what, command,
                        quote, strlen(path) < 120 ? path : "FILE", quote, options);
}

static int scan_nsys_report(const struct inspect_scan *scan,
                            struct inspect_bytes bytes __attribute__((unused)))
{
    return refuse_report(scan, "Nsight Systems", "nsys export --type sqlite", "");
}

static bool is_ncu_report(struct inspect_bytes bytes)
{
    return INSPECT_STARTS(bytes, "NVR\0");
}

static int scan_ncu_report(const struct inspect_scan *scan,
                           struct inspect_bytes bytes __attribute__((unused)))
{
    return refuse_report(scan, "Nsight Compute", "ncu --import",
                         " --csv --page raw > launches.csv");
}

static bool quotes_a_trace(const char *text)
{
    return strstr(text, "\"traceEvents\"") || strstr(text, "\"rocprofiler-sdk-tool\"");
}

static bool is_empty(struct inspect_bytes bytes)
{
    return bytes.size == 0;
}

static bool is_binary(struct inspect_bytes bytes)
{
    return !inspect_is_text(bytes);
}

/*
 * The first row whose test passes reads the input. A test is a magic, a function of the first
 * bytes, of what inspect_peek_json() gives, or of the text, as inspect_clean_input() gives it. A
 * scanner of text may change it.
 */
static const struct format {
    const char *magic;
    const char *suffix; /* of a name, which is as good as passing the test */
    bool (*test)(struct inspect_bytes bytes);
    bool (*test_json)(const char *head);
    bool (*test_text)(const char *text);
    int (*scan)(const struct inspect_scan *scan, struct inspect_bytes bytes);
    int (*scan_text)(const struct inspect_scan *scan, char *text);
    const char *refusal; /* in place of a scanner */
    bool common;         /* like text, it mostly holds other things than GPU code */
    bool records;        /* launches, so that a search for those must not pass it over */
    bool unless_code; /* a text that has given kernels is a build's log, whatever else it quotes */
    bool mixes;       /* later rows read the input too: one log may hold several tools' lines */
} formats[] = {
    {.test = inspect_is_gpu_machine, .scan = scan_gpu_elf},
    {.magic = INSPECT_ELF_MAGIC, .scan = inspect_scan_host},
    {.magic = ARMAG, .scan = inspect_scan_archive},
    {.test = inspect_is_gpu_section, .scan = inspect_scan_gpu_section},
    {.magic = INSPECT_ZIP_MAGIC, .scan = inspect_scan_zip, .common = true},
    {.test = inspect_is_notebook, .scan = inspect_scan_notebook, .common = true},
    {.test_json = inspect_is_record, .scan_text = inspect_scan_record},
    {.test_json = inspect_is_kineto, .scan = inspect_scan_kineto, .common = true, .records = true},
    {.test_json = inspect_is_rocprof_json,
     .scan = inspect_scan_rocprof_json,
     .common = true,
     .records = true},
    {.magic = INSPECT_SQLITE_MAGIC, .scan = scan_database, .common = true, .records = true},
    {.magic = "NVIDIA Tegra Profiler Report",
     .suffix = ".nsys-rep",
     .scan = scan_nsys_report,
     .common = true},
    {.test = is_ncu_report, .suffix = ".ncu-rep", .scan = scan_ncu_report, .common = true},
    {.test = is_empty, .refusal = "it is empty"},
    {.magic = "!<thin>\n", .refusal = "a thin archive holds no code: give its members"},
    {.magic = INSPECT_BITCODE_MAGIC,
     .refusal = "LLVM bitcode has no register counts yet: give the linked file"},
    {.magic = INSPECT_GZIP_MAGIC, .refusal = PACKED},
    {.magic = INSPECT_ZSTD_MAGIC, .refusal = PACKED},
    {.magic = "\3757zXZ", .refusal = PACKED},
    {.test = is_binary,
     .refusal = "unknown format: not a cubin, fatbin, code object, bundle or host file, and its "
                "NUL bytes rule out text (UTF-16 needs a BOM)"},
    {.test_text = inspect_is_assembly, .scan_text = inspect_scan_assembly},
    {.test_text = inspect_is_ptx, .scan_text = inspect_scan_ptx},
    {.test_text = inspect_is_ptxas_log, .scan_text = inspect_scan_ptxas_log, .mixes = true},
    {.test_text = inspect_has_remarks, .scan_text = inspect_scan_remarks},
    {.test_text = quotes_a_trace,
     .refusal = "it mentions a trace, but does not start as one: remove any text around the JSON",
     .unless_code = true},
    {.test_text = inspect_is_ncu_csv, .scan_text = inspect_scan_ncu_csv, .unless_code = true},
    {.test_text = inspect_is_ncu_text, .scan_text = inspect_scan_ncu_text, .unless_code = true},
    {.test_text = inspect_is_rocprof_csv,
     .scan_text = inspect_scan_rocprof_csv,
     .unless_code = true},
};

static bool passes(const struct format *format, struct inspect_bytes bytes, const char *head,
                   const char *text)
{
    if (format->test_json)
        return format->test_json(head);
    if (format->magic)
        return bytes.size >= strlen(format->magic) &&
               memcmp(bytes.data, format->magic, strlen(format->magic)) == 0;
    return format->test ? format->test(bytes) : format->test_text(text);
}

static bool has_suffix(const char *name, const struct format *format)
{
    const char *suffix = format->suffix ? strrchr(name, '.') : NULL;

    return suffix && strcmp(suffix, format->suffix) == 0;
}

static char *read_text(struct inspect_reader *reader, struct inspect_bytes bytes)
{
    if (bytes.size <= INSPECT_MAX_IMAGE)
        inspect_fetch(reader->source, bytes);
    return inspect_clean_input(bytes, &reader->error);
}

/* Gives the last row that it tried. */
static int scan_by_table(const struct inspect_scan *scan, struct inspect_bytes bytes,
                         const struct format **tried)
{
    size_t images = inspect_image_count(scan->collection);
    char *head = NULL, *text = NULL;
    int result = 0;

    for (size_t i = 0; result == 0 && i < sizeof formats / sizeof formats[0]; i++) {
        const struct format *format = *tried = &formats[i];
        if (format->unless_code && inspect_image_count(scan->collection) > images)
            break;
        if (format->test_json && !head && !(head = inspect_peek_json(scan->reader->source, bytes)))
            result = proto_no_memory(&scan->reader->error);
        if (format->test_text && !text && !(text = read_text(scan->reader, bytes)))
            result = -1;
        if (result < 0 || !(passes(format, bytes, head, text) || has_suffix(scan->origin, format)))
            continue;
        if (format->scan_text && !text && !(text = read_text(scan->reader, bytes)))
            result = -1;
        else if (!format->refusal)
            result = format->scan ? format->scan(scan, bytes) : format->scan_text(scan, text);
        if (!format->mixes)
            break;
        free(text);
        text = NULL;
    }
    free(head);
    free(text);
    return result;
}

/* A README that quotes half a log, or a data file past a limit, is no fault of the folder. */
static bool may_pass_over(const struct inspect_scan *scan, const struct format *format)
{
    enum proto_code code = scan->reader->error.code;

    return scan->incidental && (format->common || format->test_text) &&
           (code == PROTO_INVALID || code == PROTO_LIMIT);
}

int inspect_recognise(const struct inspect_scan *scan, struct inspect_bytes bytes)
{
    struct inspect_collection *collection = scan->collection;
    size_t before = collection->images.length, yield = inspect_yield(collection);
    const struct format *format = formats;

    inspect_fetch(scan->reader->source, inspect_first(bytes, INSPECT_HEAD_SIZE));
    if (scan_by_table(scan, bytes, &format) < 0) {
        if (!may_pass_over(scan, format))
            return -1;
        collection->images.length = before;
        scan->reader->kernels.length = 0;
        inspect_omit(&collection->unreadable_parts, "%s (%s)", scan->origin,
                     scan->reader->error.message);
        if (format->records)
            inspect_omit(&collection->damaged_recordings, "%s: %s", scan->origin,
                         scan->reader->error.message);
    } else if (inspect_yield(collection) > yield) {
        if (*scan->foreign)
            inspect_omit(&collection->unreadable_parts, "part of %s (%s)", scan->origin,
                         *scan->foreign);
        *scan->foreign = NULL;
    } else if (!*scan->foreign) {
        *scan->foreign = format->refusal     ? format->refusal
                         : format->test_text ? NO_FIGURES
                                             : inspect_no_code;
    }
    return 0;
}
