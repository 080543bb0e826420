/* Recognises input by its content. */
#include "client/inspect/formats.h"

#include <ar.h>
#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>

#include "client/inspect/amd/metadata.h"
#include "client/inspect/input/elf_file.h"
#include "client/inspect/input/json.h"
#include "client/inspect/input/text.h"

#define LARGE_TEXT (4 << 20) /* is searched for a format's phrases before it is read whole */
#define LONGEST_PHRASE 64
#define LONGEST_PADDING 16 /* of NULs after PTX that was taken from a fatbin */
#define NO_FIGURES                                                                                 \
    "no kernel's resources in this text: build with -Xptxas -v or "                                \
    "-Rpass-analysis=kernel-resource-usage, and include standard error"

/* What a file's name says of it. */
enum promise {
    NOTHING,
    PROSE,  /* source, documents or data, which may quote a log but are none */
    USUAL,  /* it may be empty or some other text, as a linker script is */
    FILLED, /* it may be some other text */
    FORMAT, /* it is in one of the formats */
};

static enum promise promise_of(const char *path)
{
    static const char *const suffixes[] = {
        [PROSE] = " .md .rst .html .py .pyi .js .ts .map .h .hpp .cuh .c .cc .cpp .cu .hip .jsonl ",
        [USUAL] = " .so .a .o .co .log .ptx .s ",
        [FILLED] = " .json .csv ",
        /* NOLINTNEXTLINE(bugprone-suspicious-missing-comma) */
        [FORMAT] = " .cubin .fatbin .hsaco .sqlite .whl .zip .conda .deb .tar .tgz .gz .zst .xz "
                   ".bz2 .lz4 .rpm .7z .sif .sqsh ",
    };
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path,
               *dot = strrchr(name, '.');
    size_t length = dot ? strlen(dot) : 0;

    /* macOS keeps a file's attributes in ._NAME. */
    if (strncmp(name, "._", 2) == 0)
        return NOTHING;
    if (fnmatch("*results.db", name, 0) == 0)
        return FORMAT;
    for (enum promise promise = PROSE; dot && promise <= FORMAT; promise++) {
        for (const char *at = suffixes[promise]; (at = strstr(at, dot)); at++)
            if (at[length] == ' ')
                return promise;
    }
    return strncmp(name, "README", 6) == 0 || strcmp(name, "METADATA") == 0 ||
                   strcmp(name, "PKG-INFO") == 0
               ? PROSE
               : NOTHING;
}

bool inspect_names_an_input(const char *name)
{
    return promise_of(name) >= FILLED;
}

static int scan_gpu_elf(const struct inspect_scan *scan, struct inspect_bytes bytes)
{
    return inspect_add_bare_image(scan, bytes, inspect_plain(bytes));
}

static void refuse_schema(void *reader, const struct inspect_table_row *row)
{
    INSPECT_FAIL((struct inspect_reader *)reader,
                 "a profiler's database of an unknown schema, with the table %.100s",
                 row->texts[0].data);
}

static int scan_database(const struct inspect_scan *scan, struct inspect_bytes bytes)
{
    struct inspect_reader *reader = scan->reader;
    SCOPED(inspect_close_database) struct inspect_database database;
    int found = inspect_open_database(&database, scan->path, reader->source, bytes, &reader->error);

    if (found == 0)
        found = inspect_read_nsys(scan, &database);
    if (found == 0)
        found = inspect_read_rocpd(scan, &database);
    if (found == 0)
        found = inspect_list_tables(&database, "CUPTI_ACTIVITY_KIND_*", refuse_schema, reader);
    if (found == 0)
        found = inspect_list_tables(&database, "rocpd_*", refuse_schema, reader);
    if (found == 0)
        *scan->why_empty = "the database is neither Nsight Systems' export nor rocprofv3's rocpd";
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
    INSPECT_FAIL(scan->reader, "export this report of %s first: %s %s%s%s%s", what, command, quote,
                 strlen(path) < 120 ? path : "FILE", quote, options);
    return scan->incidental ? inspect_await_export(scan) : -1;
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
    return !proto_is_text(bytes.data, bytes.size);
}

/* The tar file of an empty layer is only its end mark. */
static bool is_empty_archive(struct inspect_bytes bytes)
{
    static const char zeros[INSPECT_HEAD_SIZE];

    return INSPECT_STARTS(bytes, "PK\5\6") ||
           (bytes.size == 2 * sizeof zeros && memcmp(bytes.data, zeros, sizeof zeros) == 0);
}

/*
 * The first row whose test passes reads the input. A test is a magic, a function of the first
 * bytes, of what inspect_peek_json() gives, or of the text, as inspect_clean_input() gives it. A
 * scanner of text may change it.
 */
static const struct format {
    const char *magic;
    const char *name; /* a glob, whose match is as good as passing the test */
    bool (*test)(struct inspect_bytes bytes);
    bool (*test_json)(const char *head);
    bool (*test_text)(const char *text);
    const char *phrases[2]; /* a text in this format has one of them */
    int (*scan)(const struct inspect_scan *scan, struct inspect_bytes bytes);
    int (*stream)(const struct inspect_scan *scan, struct inspect_bytes start); /* or this */
    int (*scan_text)(const struct inspect_scan *scan, char *text);
    const char *refusal;     /* in place of a scanner */
    bool fails;              /* the refusal is a failure wherever the file is found, */
    enum promise fails_from; /* or else if its name promises this much */
    bool hides_code;         /* what it holds instead of readable GPU code is a gap */
    bool unless_code; /* a text that has given kernels is a build's log, whatever else it quotes */
    bool is_code; /* it is all of a text, where other rows' tools may have written into one log */
} formats[] = {
    {.test = inspect_is_tar, .stream = inspect_scan_tar},
    {.test = inspect_is_gpu_machine, .scan = scan_gpu_elf},
    {.magic = INSPECT_ELF_MAGIC, .scan = inspect_scan_host, .hides_code = true},
    {.magic = ARMAG, .scan = inspect_scan_ar},
    {.test = inspect_is_gpu_section, .scan = inspect_scan_gpu_section},
    {.magic = "PK\3\4", .stream = inspect_scan_zip},
    {.magic = "\x1f\x8b", .stream = inspect_scan_gzip},
    {.test = inspect_is_compressed, .stream = inspect_scan_compressed},
    {.test = inspect_is_cupy, .stream = inspect_scan_cupy},
    {.magic = "ML\xefR", .scan = inspect_scan_data}, /* MLIR bytecode, as CuTe DSL caches it */
    {.test = inspect_is_notebook, .scan = inspect_scan_notebook},
    {.test_json = inspect_is_record, .name = "*.occd.jsonl", .scan_text = inspect_scan_record},
    {.test_json = inspect_is_kineto, .stream = inspect_scan_kineto},
    {.test_json = inspect_is_rocprof_json, .stream = inspect_scan_rocprof_json},
    {.magic = INSPECT_SQLITE_MAGIC, .stream = scan_database},
    {.magic = "NVIDIA Tegra Profiler Report", .name = "*.nsys-rep", .stream = scan_nsys_report},
    {.test = is_ncu_report, .name = "*.ncu-rep", .stream = scan_ncu_report},
    {.name = "*.xplane.pb",
     .refusal =
         "the XPlane files of JAX's and TensorFlow's profiler are not read: record the job with "
         "nsys or rocprofv3",
     .fails = true},
    {.magic = "version https://git-lfs.",
     .refusal = "it is only a Git LFS pointer: run git lfs pull",
     .fails_from = USUAL},
    {.test = is_empty, .refusal = "it is empty", .fails_from = FILLED},
    {.test = is_empty_archive, .refusal = inspect_no_code},
    {.magic = "!<thin>\n", .refusal = "a thin archive holds no code: give its members"},
    {.magic = INSPECT_BITCODE_MAGIC,
     .refusal = "LLVM bitcode has no register counts yet: give the linked file",
     .hides_code = true},
    {.magic = "\xed\x43\x4e\x7f",
     .refusal = "LTO-IR has no register counts yet: give the linked file",
     .hides_code = true},
    {.test = is_binary,
     .refusal = "unknown format: not a cubin, fatbin, code object, bundle or host file, and its "
                "NUL bytes rule out text (UTF-16 needs a BOM)",
     .fails_from = USUAL},
    {.test_text = inspect_is_assembly,
     .phrases = {".amdhsa_kernel"},
     .scan_text = inspect_scan_assembly,
     .is_code = true},
    {.test_text = inspect_is_ptx,
     .phrases = {".entry"},
     .scan_text = inspect_scan_ptx,
     .is_code = true},
    {.test_text = inspect_is_ptxas_log,
     .phrases = {" registers,", "REG:"},
     .scan_text = inspect_scan_ptxas_log},
    {.test_text = inspect_has_remarks,
     .phrases = {"Function Name:"},
     .scan_text = inspect_scan_remarks},
    {.test_text = quotes_a_trace,
     .phrases = {"\"traceEvents\"", "\"rocprofiler-sdk-tool\""},
     .refusal = "it mentions a trace, but does not start as one: remove any text around the JSON",
     .fails_from = FILLED,
     .unless_code = true},
    {.test_text = inspect_is_ncu_csv,
     .phrases = {"Kernel Name"},
     .scan_text = inspect_scan_ncu_csv},
    {.test_text = inspect_is_ncu_text,
     .phrases = {", Context "},
     .scan_text = inspect_scan_ncu_text},
    {.test_text = inspect_is_nsys_csv, .phrases = {"GrdX"}, .scan_text = inspect_scan_nsys_csv},
    {.test_text = inspect_is_rocprof_csv,
     .phrases = {"Kernel_Name", "KernelName"},
     .scan_text = inspect_scan_rocprof_csv},
};

/* What is left when no row reads a text. */
static const struct format other_text = {.refusal = NO_FIGURES, .fails_from = FORMAT};

/* The input, and the forms of it that tests have needed so far. */
struct input {
    const struct inspect_scan *scan;
    struct inspect_bytes bytes;
    enum promise promise;
    char *head, *text;
};

/* A spreadsheet's user may have changed the case of a header, which stands in the `head`. */
static bool has_a_phrase(struct inspect_bytes piece, const char *head)
{
    for (const struct format *format = formats; format < formats + COUNT_OF(formats); format++)
        for (size_t i = 0; i < COUNT_OF(format->phrases) && format->phrases[i]; i++)
            if (memmem(piece.data, piece.size, format->phrases[i], strlen(format->phrases[i])) ||
                strcasestr(head, format->phrases[i]))
                return true;
    return false;
}

/* A job's folder holds gigabytes of text, which must not be loaded only to be passed over. */
static bool is_worth_reading(const struct input *input)
{
    struct inspect_stream stream = {.source = input->scan->reader->source, .bytes = input->bytes};
    uint64_t size = inspect_full_size(stream.source, stream.bytes);
    bool found = false;

    if (input->scan->incidental && input->promise == PROSE)
        return false;
    if (size < LARGE_TEXT || !inspect_can_seek(stream.source, stream.bytes) ||
        memchr(stream.bytes.data, '\0', INSPECT_HEAD_SIZE))
        return true;
    char head[INSPECT_HEAD_SIZE + 1] = "";

    memcpy(head, stream.bytes.data, INSPECT_HEAD_SIZE);
    /* Each piece overlaps the one before, so that no phrase is cut. */
    for (struct inspect_bytes piece;
         !found && (piece = inspect_next_piece(&stream, INSPECT_START_SIZE)).size;) {
        found = has_a_phrase(piece, head);
        if (piece.size > LONGEST_PHRASE)
            stream.position -= LONGEST_PHRASE;
    }
    proto_buffer_free(&stream.buffer);
    return found;
}

/* A writer that crashed leaves NULs where its text was lost. */
static bool has_hole(struct inspect_bytes bytes)
{
    for (size_t padding = 0; padding < LONGEST_PADDING && bytes.size && !bytes.data[bytes.size - 1];
         padding++)
        bytes.size--;
    return memmem(bytes.data, bytes.size, "\0\0\0\0", 4);
}

/* Returns whether the input is in this format, or -1. */
static int passes(const struct format *format, struct input *input)
{
    struct inspect_reader *reader = input->scan->reader;
    struct inspect_bytes *bytes = &input->bytes;

    if (format->name && fnmatch(format->name, input->scan->name, 0) == 0)
        return true;
    if (format->magic)
        return inspect_is(inspect_first(*bytes, strlen(format->magic)), format->magic);
    if (format->test_json && !input->head &&
        !(input->head = inspect_peek_json(reader->source, *bytes)))
        return proto_no_memory(&reader->error);
    if (format->test_text && !input->text &&
        !(input->text = inspect_read_text(reader->source, bytes, &reader->error)))
        return -1;
    return format->test_json   ? format->test_json(input->head)
           : format->test_text ? format->test_text(input->text)
                               : format->test && format->test(*bytes);
}

static int read_as(const struct format *format, struct input *input)
{
    const struct inspect_scan *scan = input->scan;
    struct inspect_reader *reader = scan->reader;
    size_t yield = inspect_yield(scan->collection);

    if (format->stream)
        return format->stream(scan, input->bytes);
    if (format->scan)
        return inspect_take_whole(reader->source, &input->bytes, INSPECT_MAX_MEMBER_GIB,
                                  &reader->error) < 0
                   ? -1
                   : format->scan(scan, input->bytes);
    if (!input->text &&
        !(input->text = inspect_read_text(reader->source, &input->bytes, &reader->error)))
        return -1;
    int result = format->scan_text(scan, input->text);
    free(input->text);
    input->text = NULL;
    if (result == 0 && inspect_yield(scan->collection) > yield && has_hole(input->bytes))
        return INSPECT_FAIL(reader,
                            "damaged: a run of NUL bytes stands where some of its text was lost");
    return result;
}

static bool has_later_text(const struct format *format, const char *text)
{
    while (++format < formats + COUNT_OF(formats))
        if (format->test_text(text))
            return true;
    return false;
}

/* Gives the row that says what the input is, if it yields nothing. */
static int scan_by_table(struct input *input, const struct format **found)
{
    const struct inspect_collection *collection = input->scan->collection;
    size_t images = inspect_image_count(collection);
    bool tried_text = false;

    *found = &other_text;
    for (const struct format *format = formats; format < formats + COUNT_OF(formats); format++) {
        if (format->unless_code && inspect_image_count(collection) > images)
            continue;
        if (format->test_text && !tried_text && !is_worth_reading(input))
            break;
        tried_text = format->test_text;
        int passed = passes(format, input);
        bool mixes = passed > 0 && format->test_text && format->scan_text && !format->is_code &&
                     has_later_text(format, input->text);

        if (passed < 0 || (passed && !format->refusal && read_as(format, input) < 0) ||
            inspect_failed(input->scan->reader))
            return -1;
        if (passed && !format->scan_text)
            *found = format;
        if (passed && !mixes)
            break;
    }
    return 0;
}

/* The vendors ship these as intermediate code, for a job to link into kernels of its own. */
static bool names_a_device_library(const char *path)
{
    return fnmatch("@(libdevice.*|lib@(nccl|nvshmem)_device?(_sm_*)|"
                   "asanrtl|hip|ockl|oclc_*|ocml|opencl).@(bc|ltoir)",
                   basename(path), FNM_EXTMATCH) == 0;
}

/* Decides about an input that has yielded nothing. What may hide code or launches is a failure. */
static int explain_nothing(const struct input *input, const struct format *format)
{
    const struct inspect_scan *scan = input->scan;
    struct inspect_reader *reader = scan->reader;

    if (format->fails ||
        (scan->incidental && format->fails_from && input->promise >= format->fails_from))
        return INSPECT_FAIL(reader, "%s",
                            format == &other_text
                                ? "truncated or corrupt: it is not what its name says"
                                : format->refusal);
    if (format == &other_text && fnmatch("*.json", scan->name, 0) == 0 &&
        input->bytes.size < INSPECT_START_SIZE &&
        inspect_json_breaks_off(reader->source, input->bytes, &reader->error))
        return -1;
    if (!*scan->why_empty)
        *scan->why_empty = format->refusal ? format->refusal : inspect_no_code;
    if (format->hides_code && scan->incidental && *scan->why_empty != inspect_no_code &&
        !names_a_device_library(scan->name))
        inspect_omit(&scan->collection->unreadable_parts, "%s (%s)", scan->origin,
                     *scan->why_empty);
    return 0;
}

int inspect_recognise(const struct inspect_scan *scan, struct inspect_bytes bytes)
{
    struct input input = {.scan = scan, .bytes = bytes, .promise = promise_of(scan->name)};
    size_t yield = inspect_yield(scan->collection);
    const struct format *format;

    inspect_fetch(scan->reader->source, inspect_first(bytes, INSPECT_HEAD_SIZE));
    int result = scan_by_table(&input, &format);
    free(input.head);
    free(input.text);
    if (result < 0)
        return -1;
    if (inspect_yield(scan->collection) == yield)
        return explain_nothing(&input, format);
    if (*scan->why_empty)
        inspect_omit(&scan->collection->unreadable_parts, "part of %s (%s)", scan->origin,
                     *scan->why_empty);
    *scan->why_empty = NULL;
    return 0;
}
