#include "client/cli/query_options.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "client/cli/inspect/handle.h"
#include "client/cli/number.h"
#include "client/cli/print/spelling.h"
#include "client/cli/progress.h"
#include "client/lib/request.h"
#include "client/lib/visible_gpus.h"

/* Dies of bad input, with a message that marks its keys. */
#define REFUSE(...)                                                                                \
    do {                                                                                           \
        struct proto_error refusal;                                                                \
        proto_fail(&refusal, PROTO_INVALID, __VA_ARGS__);                                          \
        cli_die_of(&refusal);                                                                      \
    } while (0)

static void take_text(const char *key, const char *text, char *member, size_t most)
{
    if (strlen(text) > most)
        REFUSE("`%s` is longer than %zu bytes", key, most);
    proto_clean_text(member, most + 1, text, strlen(text));
}

/* Each key of text gets a function for its option's `take`. */
#define TAKER_INT(key, most)
#define TAKER_BOOL(key, most)
#define TAKER_TEXT(key, most)                                                                      \
    static void take_##key(void *member, const char *text)                                         \
    {                                                                                              \
        take_text(#key, text, member, most);                                                       \
    }
#define TAKER(key, type, least, most, ...) PROTO_BY_TYPE(TAKER, type)(key, most)
PROTO_LAUNCH_KEYS(TAKER)

/* A row of proto/query_keys.h, as an option that sets that member of `keys`. */
struct key_option {
    char *name; /* lives as long as the process */
    enum proto_vendor vendor;
    struct cli_option option;
};

#define TARGET_COUNT(key) .count = &keys->key
#define TARGET_BYTES(key) .bytes = &keys->key
#define TARGET_DIMENSIONS(key) .product = &keys->key
#define TARGET_FLAG(key) .flag = &keys->key
#define TARGET_TEXT(key) .take = take_##key, .context = keys->key
#define KEY_OPTION(key, type, least, most, vendor, value_name, help_text)                          \
    {names.key, vendor, {.value = (value_name), .help = (help_text), TARGET_##type(key)}},

/* The options' names: their keys, which get hyphens when they are first used. */
#define NAME_MEMBER(key, ...) char key[sizeof #key];
#define NAME_TEXT(key, ...) #key,
static struct {
    PROTO_KERNEL_KEYS(NAME_MEMBER)
    PROTO_BUILD_KEYS(NAME_MEMBER)
    PROTO_LAUNCH_KEYS(NAME_MEMBER)
} names = {PROTO_KERNEL_KEYS(NAME_TEXT) PROTO_BUILD_KEYS(NAME_TEXT) PROTO_LAUNCH_KEYS(NAME_TEXT)};

static void add_key(struct cli_parser *parser, const char *title, const struct key_option *key)
{
    struct cli_option options[2] = {key->option};

    options->name = spelling_hyphenate(key->name);
    cli_add_options(parser, title, options);
}

/* Those of both vendors come first, and then each vendor's own. */
static void add_figures(struct proto_kernel *keys, int64_t *threads_z, struct cli_parser *parser)
{
    struct key_option figures[] = {PROTO_KERNEL_KEYS(KEY_OPTION)};

    for (unsigned vendor = 0; vendor <= PROTO_VENDOR_COUNT; vendor++) {
        for (struct key_option *key = figures; key < figures + sizeof figures / sizeof *key;
             key++) {
            if (key->name == names.threads)
                key->option.third = threads_z;
            if (key->name == names.smem)
                key->option.alias = "lds";
            if (key->vendor == vendor)
                add_key(parser, key == figures ? "The kernel" : NULL, key);
        }
    }
}

static void add_build(struct proto_build *keys, struct cli_parser *parser)
{
    const struct key_option build[] = {PROTO_BUILD_KEYS(KEY_OPTION)};

    for (const struct key_option *key = build; key < build + sizeof build / sizeof *key; key++)
        add_key(parser, key == build ? "What a build adds, or leaves open" : NULL, key);
}

static void take_file(void *context, const char *path)
{
    struct query_options *options = context;

    if (options->file_count == QUERY_OPTIONS_MOST_FILES)
        REFUSE("`file` can be given %d times; name a directory instead", QUERY_OPTIONS_MOST_FILES);
    options->files[options->file_count++] = path;
}

static void take_grid(void *context, const char *text)
{
    struct query_options *options = context;
    struct proto_query *query = &options->typed;
    const char *slash = strchr(text, '/');
    struct spelt label = spelling_of("`blocks`");
    char count[32];

    query->blocks = query->grid_per_sm = PROTO_UNSET;
    options->in_programs = false;
    if (!slash) {
        query->blocks = number_product(label.text, text, NULL);
        return;
    }
    if (strcasecmp(slash, "/sm") != 0)
        REFUSE("`blocks` must be a number such as 264 or 2/sm, not '%s'", text);
    snprintf(count, sizeof count, "%.*s", (int)(slash - text), text);
    query->grid_per_sm = number_count(label.text, count);
    if (query->grid_per_sm == 0)
        REFUSE("`blocks` must be at least 1/sm");
}

static void take_programs(void *context, const char *text)
{
    struct query_options *options = context;

    options->typed.blocks = number_product(spelling_of("`programs`").text, text, NULL);
    options->typed.grid_per_sm = PROTO_UNSET;
    options->in_programs = true;
}

/* Triton launches a cluster of num_ctas blocks for each program. */
static void count_programs_as_blocks(struct proto_query *query)
{
    int64_t cluster = proto_or(query->kernel.cluster, 1);

    if (query->build.cluster_max > cluster)
        REFUSE("`programs` needs the blocks of one: give `cluster`");
    if (__builtin_mul_overflow(query->blocks, cluster, &query->blocks))
        REFUSE("`programs` is too large");
}

static void *allocate(struct query_options *options, size_t size)
{
    if (!options->zone)
        options->zone = cli_allocated(msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE));
    return cli_allocated(proto_allocate(options->zone, size));
}

/* Whether the item has this key. Its value may hold spaces, unlike those of cli_parse_list(). */
static bool take_name(const char *item, const char *key, const char **value)
{
    size_t length = strcspn(item, "=");

    if (length != strlen(key) || strncmp(item, key, length) != 0)
        return false;
    if (!item[length] || !item[length + 1])
        REFUSE("`with` %s needs a value", key);
    if (*value)
        REFUSE("`with` takes one %s", key);
    *value = item + length + 1;
    return true;
}

static void take_other_kernel(void *context, const char *list)
{
    struct query_options *options = context;
    struct cli_parser parser = {0};

    if (options->typed.with.count == PROTO_MAX_WITH)
        REFUSE("`with` can be given %d times", PROTO_MAX_WITH);
    struct other_source *source = &options->others[options->typed.with.count];
    struct proto_shape *shape = &options->with[options->typed.with.count++];
    proto_init(&proto_shape_message, shape);
    add_figures(&shape->kernel, NULL, &parser);
    add_build(&shape->build, &parser);
    cli_add_options(&parser, NULL,
                    (struct cli_option[]){{"blocks", "N", "", "grid", .product = &shape->blocks},
                                          {"as-shown", NULL, "", .flag = &source->as_shown},
                                          {0}});
    char *rest = memcpy(allocate(options, strlen(list) + 1), list, strlen(list) + 1);
    for (const char *item; (item = cli_next_item(&rest));) {
        if (!take_name(item, "file", &source->file) && !take_name(item, "kernel", &source->pattern))
            cli_parse_list(&parser, spelling_of("`with`").text, item);
    }
    if (!source->file && (source->pattern || source->as_shown))
        REFUSE("`with` %s needs file= beside it", source->pattern ? "kernel" : "as-shown");
}

static void add_launch(struct query_options *options, struct cli_parser *parser)
{
    struct proto_query *keys = &options->typed;
    struct key_option launch[] = {PROTO_LAUNCH_KEYS(KEY_OPTION)};
    const struct cli_option others[] = {
        {"programs", "N", "the grid in Triton's units: num_ctas blocks each", .take = take_programs,
         .context = options},
        {"launch", "KIND", "persistent (default), cooperative or independent",
         .choice = &keys->launch, .choices = proto_launch_names},
        {"with", "KERNEL", "another kernel: threads=32,blocks=8, regs= or file=",
         .take = take_other_kernel, .context = options},
        {0},
    };

    for (struct key_option *key = launch; key < launch + sizeof launch / sizeof *key; key++) {
        if (key->name == names.blocks)
            key->option = (struct cli_option){.value = key->option.value,
                                              .help = key->option.help,
                                              .alias = "grid",
                                              .take = take_grid,
                                              .context = options};
        if (key->option.help)
            add_key(parser, key == launch ? "The launch" : NULL, key);
    }
    cli_add_options(parser, NULL, others);
    add_build(&keys->build, parser);
}

void query_options_add(struct query_options *options, struct cli_parser *parser, unsigned parts)
{
    struct proto_query *typed = &options->typed;
    const struct cli_option files[] = {
        {"file", "PATH", "a build, a log or a recording to read; repeatable", .take = take_file,
         .context = options},
        {"kernel", "GLOB", "which kernel of those files", .text = &options->pattern},
        {"as-shown", NULL, "what those files do not show is absent", .flag = &options->as_shown},
        {0},
    };
    const struct cli_option device[] = {
        {"device", "NAME", "ordinal, UUID, PCI id or catalog name", "gpu",
         .text = &options->device},
        {0},
    };

    *options = (struct query_options){0};
    proto_init(&proto_query_message, typed);
    typed->with.items = options->with;
    if (parts & QUERY_OPTIONS_DEVICE)
        cli_add_options(parser, "The GPU", device);
    add_figures(&typed->kernel, &typed->threads_z, parser);
    cli_add_options(parser, NULL, files);
    if (parts & QUERY_OPTIONS_LAUNCH)
        add_launch(options, parser);
}

bool query_options_has_kernel(const struct query_options *options)
{
    for (unsigned vendor = 0; vendor <= PROTO_VENDOR_COUNT; vendor++) {
        if (proto_kernel_key_of(&options->typed.kernel, vendor))
            return true;
    }
    return options->file_count || options->pattern;
}

bool query_options_reads_builds(const struct query_options *options)
{
    for (size_t i = 0; i < options->typed.with.count; i++) {
        if (options->others[i].build)
            return true;
    }
    return options->build;
}

unsigned query_options_vendors(const struct query_options *options)
{
    if (proto_query_key_of(&options->typed, PROTO_AMD))
        return 1u << PROTO_AMD;
    if (proto_query_key_of(&options->typed, PROTO_NVIDIA))
        return 1u << PROTO_NVIDIA;
    return occd_build_vendors(options->build);
}

void query_options_check_ranges(const struct proto_query *typed)
{
    struct proto_error error;

    if (request_check_ranges(typed, &error) < 0)
        cli_die_of(&error);
}

static occd_build *open_files(const char *pattern, const char *const *files, size_t count)
{
    char *glob = handle_resolve(pattern, files, count);
    occd_build *build = cli_allocated(occd_build_open(glob));
    struct occd_failure *failure;

    free(glob);
    for (size_t i = 0; i < count; i++) {
        if (progress_add_path(build, files[i], &failure) != OCCD_OK)
            cli_die(CLI_BAD_INPUT, "%s", failure ? failure->message : "out of memory");
    }
    return build;
}

static void open_other(struct query_options *options, struct other_source *source)
{
    const char *path = source->file;

    if (options->directory && *path != '/') {
        size_t size = strlen(options->directory) + strlen(path) + sizeof "/";
        char *joined = allocate(options, size);

        snprintf(joined, size, "%s/%s", options->directory, path);
        path = joined;
    }
    source->build = open_files(source->pattern, &path, 1);
}

static _Noreturn void refuse_without_grid(void)
{
    REFUSE("`blocks` is missing: the size of the grid, such as 264 or 2/sm");
}

void query_options_check(struct query_options *options, bool needs_grid)
{
    const struct proto_query *typed = &options->typed;

    if (options->in_programs && !options->file_count)
        count_programs_as_blocks(&options->typed);
    query_options_check_ranges(typed);
    if (options->pattern && !options->file_count)
        REFUSE("`kernel` needs `file`");
    if (options->as_shown && !options->file_count)
        REFUSE("`as_shown` needs `file`");
    if (!options->file_count && !proto_given(typed->kernel.threads))
        REFUSE("`threads` is missing: the threads of one block");
    if (!options->file_count && !proto_given(typed->kernel.regs) &&
        !proto_given(typed->kernel.vgprs))
        REFUSE("`regs` is missing: the registers of one thread; `file` reads them from a build");
    if (options->file_count)
        options->build = open_files(options->pattern, options->files, options->file_count);
    if (needs_grid && !proto_has_grid(typed) && !occd_build_has_launches(options->build))
        refuse_without_grid();
    options->needs_grid = needs_grid;
    for (size_t i = 0; i < typed->with.count; i++) {
        if (options->others[i].file)
            open_other(options, &options->others[i]);
    }
}

void query_options_take_recorded_device(struct query_options *options, struct session *session)
{
    const struct occd_recorded_gpu *gpu;
    struct occd_query query = OCCD_QUERY_INIT;
    struct occd_failure *failure;

    if (options->device || !options->build)
        return;
    if (occd_build_recorded_gpu(options->build, OCCD_MARK_KEYS, &gpu, &failure) != OCCD_OK)
        cli_die_of_failure(failure);
    if (!gpu)
        return;
    query.sms = options->typed.sms;
    if (occd_recorded_device(session_client(session), gpu, OCCD_MARK_KEYS, &query, &failure) !=
        OCCD_OK)
        cli_die_of_failure(failure);
    options->device = query.device;
    options->typed.sms = query.sms;
}

static struct occd_source source_of(occd_build *build, bool as_shown,
                                    const struct proto_device *device)
{
    struct occd_source source = OCCD_SOURCE_INIT;

    source.build = build;
    source.device_target = device->target[0] ? device->target : device->arch;
    source.flags = OCCD_MARK_KEYS | (as_shown ? OCCD_AS_SHOWN : 0);
    return source;
}

/* Takes back the library's query, and releases `filled`. */
static void take_filled(const struct occd_query *figures, struct occd_filled *filled,
                        struct proto_query *query, struct proto_notes *notes)
{
    const struct proto_query before = *query;
    struct proto_error error;

    if (request_read_own(figures, query, &error) < 0)
        cli_die_of(&error);
    /* The library's query cannot tell a typed `persistent` from none. */
    if (before.launch)
        query->launch = before.launch;
    query->with = before.with;
    query->over = before.over;
    for (const char *const *note = filled->notes; *note; note++)
        proto_note(notes, *note);
    occd_free(filled);
}

static bool cannot_load(const struct occd_source *source)
{
    struct occd_search search = OCCD_SEARCH_INIT;
    struct occd_listing *found;

    search.device_target = source->device_target;
    bool cannot = occd_list_kernels(source->build, &search, &found, NULL) == OCCD_OK &&
                  found->absence == OCCD_ABSENT_CANNOT_LOAD;
    occd_free(found);
    return cannot;
}

/* False if the device cannot load that kernel. The job cannot run there, and the query says so. */
static bool fill_other(const struct occd_source *source, struct proto_shape *shape,
                       struct proto_query *query, struct proto_notes *notes)
{
    struct occd_query figures = OCCD_QUERY_INIT, other = OCCD_QUERY_INIT;
    struct proto_query own;
    struct occd_filled *filled;
    struct occd_failure *failure;
    struct proto_error error;

    proto_init(&proto_query_message, &own);
    own.kernel = shape->kernel;
    own.build = shape->build;
    own.blocks = shape->blocks;
    request_write(&own, &other);
    request_write(query, &figures);
    if (occd_fill_with(NULL, source, &figures, &other, &filled, &failure) != OCCD_OK) {
        if (!failure || !cannot_load(source))
            cli_die_of_failure(failure);
        if (!query->cannot_load[0])
            PROTO_SET_TEXT(query->cannot_load, failure->message);
        occd_free(failure);
        return false;
    }
    if (request_read_own(&other, &own, &error) < 0)
        cli_die_of(&error);
    *shape = (struct proto_shape){own.kernel, own.build, own.blocks};
    take_filled(&figures, filled, query, notes);
    return true;
}

static void fill_others(struct query_options *options, const struct proto_device *device,
                        struct proto_query *query, struct proto_notes *notes)
{
    struct proto_shape *shapes = allocate(options, options->typed.with.count * sizeof *shapes);
    size_t count = 0;

    for (size_t i = 0; i < options->typed.with.count; i++) {
        const struct other_source *other = &options->others[i];
        struct occd_source source = source_of(other->build, other->as_shown, device);

        shapes[count] = options->with[i];
        count += !other->build || fill_other(&source, &shapes[count], query, notes);
    }
    query->with = (struct proto_list){shapes, count};
}

/* Takes the listed kernel, or for NULL the one that --kernel chooses. */
static int fill(struct query_options *options, const struct proto_device *device,
                const struct occd_kernel *kernel, struct proto_query *query,
                struct proto_notes *notes, struct occd_failure **failure)
{
    *query = options->typed;
    if (options->build) {
        struct occd_source source =
            source_of(kernel ? NULL : options->build, options->as_shown, device);
        struct occd_query figures = OCCD_QUERY_INIT;
        struct occd_filled *filled;

        source.kernel = kernel;
        request_write(&options->typed, &figures);
        if (occd_fill(NULL, &source, &figures, &filled, failure) != OCCD_OK)
            return -1;
        take_filled(&figures, filled, query, notes);
        if (options->in_programs)
            count_programs_as_blocks(query);
    }
    if (query->with.count)
        fill_others(options, device, query, notes);
    return 0;
}

void query_options_for(struct query_options *options, const struct proto_device *device,
                       struct proto_query *query, struct proto_notes *notes)
{
    struct occd_failure *failure;

    if (fill(options, device, NULL, query, notes, &failure) < 0)
        cli_die_of_failure(failure);
    if (options->needs_grid && !proto_has_grid(query))
        refuse_without_grid();
}

static int environment_locate(occd_client *client, const char *name, struct proto_query *query)
{
    if (gpus_resolve(client, name ? name : "0", query->kernel.cluster > 1) < 0)
        return -1;
    return gpus_address_query(client, ARRAY_ITEMS(struct named_gpu, client->named), query);
}

static void pose(struct query_options *options, struct session *session, const char *name,
                 struct posed *posed)
{
    posed->notes.count = posed->notes.used = 0;
    query_options_for(options, posed->device, &posed->query, &posed->notes);
    if (environment_locate(session_client(session), name, &posed->query) < 0)
        session_die(session);
}

void query_options_pose(struct query_options *options, struct session *session, struct posed *posed)
{
    query_options_take_recorded_device(options, session);
    posed->device = session_named_device(session, options->device);
    /* By the name as typed: whether an ordinal is ambiguous depends on the kernel's clusters. */
    pose(options, session, options->device, posed);
}

void query_options_pose_on(struct query_options *options, struct session *session,
                           const struct proto_device *device, struct posed *posed)
{
    posed->device = device;
    pose(options, session, device->id, posed);
}

int query_options_pose_variant(struct query_options *options, struct session *session,
                               const struct occd_kernel *kernel, struct posed *posed,
                               struct proto_error *error)
{
    struct occd_failure *failure;

    posed->notes.count = posed->notes.used = 0;
    if (fill(options, posed->device, kernel, &posed->query, &posed->notes, &failure) < 0) {
        if (!failure)
            cli_die_of_failure(NULL);
        proto_fail(error, (enum proto_code)failure->error, "%s", failure->message);
        occd_free(failure);
        return -1;
    }
    if (environment_locate(session_client(session), options->device, &posed->query) < 0)
        session_die(session);
    return 0;
}

static void add_spelt(const struct proto_notes *marked, struct proto_notes *notes)
{
    for (const char *note = NULL; (note = proto_next_note(marked, note));)
        proto_note(notes, spelling_of(note).text);
}

void query_options_annotate(const struct posed *posed, struct proto_answer *answer)
{
    const struct proto_notes own = answer->notes;

    answer->notes.count = answer->notes.used = 0;
    add_spelt(&own, &answer->notes);
    add_spelt(&posed->notes, &answer->notes);
}

void query_options_remark(const struct proto_notes *notes, struct proto_notes *said)
{
    for (const char *note = NULL; (note = proto_next_note(notes, note));) {
        if (!proto_has_note(said, note)) {
            cli_warn("note: %s", spelling_of(note).text);
            proto_note(said, note);
        }
    }
}

void query_options_free(struct query_options *options)
{
    occd_build_close(options->build);
    for (size_t i = 0; i < options->typed.with.count; i++)
        occd_build_close(options->others[i].build);
    msgpack_zone_free(options->zone);
}
