#include "client/cli/query_options.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "client/cli/inspect/inspect.h"
#include "client/lib/request.h"

/* Dies of bad input, with a message that marks its keys. */
#define REFUSE(...)                                                                                \
    do {                                                                                           \
        struct proto_error refusal;                                                                \
        proto_fail(&refusal, PROTO_INVALID, __VA_ARGS__);                                          \
        cli_die_of(&refusal);                                                                      \
    } while (0)

/* A row of proto/query_keys.h, as an option that sets that member of `keys`. */
struct key_option {
    char *name; /* lives as long as the process */
    enum proto_vendor vendor;
    struct cli_option option;
};

#define TARGET_COUNT(key) .count = &keys->key
#define TARGET_BYTES(key) .bytes = &keys->key
#define TARGET_DIMENSIONS(key) .product = &keys->key
#define TARGET_FLAG(key) .query_flag = &keys->key
#define TARGET_TEXT(key) .text = &keys->key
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
static void add_figures(struct occd_query *keys, int64_t *threads_z, struct cli_parser *parser)
{
    struct key_option figures[] = {PROTO_KERNEL_KEYS(KEY_OPTION)};

    for (unsigned vendor = 0; vendor <= PROTO_VENDOR_COUNT; vendor++) {
        for (struct key_option *key = figures; key < figures + COUNT_OF(figures); key++) {
            if (key->name == names.threads)
                key->option.third = threads_z;
            if (key->name == names.smem)
                key->option.alias = "lds";
            if (key->vendor == vendor)
                add_key(parser, key == figures ? "The kernel" : NULL, key);
        }
    }
}

static void add_build(struct occd_query *keys, struct cli_parser *parser)
{
    const struct key_option build[] = {PROTO_BUILD_KEYS(KEY_OPTION)};

    for (const struct key_option *key = build; key < build + COUNT_OF(build); key++)
        add_key(parser, key == build ? "What a build adds, or leaves open" : NULL, key);
}

static void take_file(void *context, const char *path)
{
    struct query_options *options = context;

    if (options->file_count == QUERY_OPTIONS_MOST_FILES)
        REFUSE("`file` can be given %d times; name a directory instead", QUERY_OPTIONS_MOST_FILES);
    options->files[options->file_count++] = path;
}

static void take_excluded(void *context, const char *glob)
{
    const char **excluded = context;
    size_t count = 0;

    while (excluded[count])
        count++;
    if (count == QUERY_OPTIONS_MOST_FILES)
        REFUSE("`exclude` can be given %d times", QUERY_OPTIONS_MOST_FILES);
    excluded[count] = glob;
}

static void take_grid(void *context, const char *text)
{
    struct query_options *options = context;
    struct occd_query *query = &options->query;
    const char *slash = strchr(text, '/');
    struct spelt label = spelling_of("`blocks`");
    char count[32];

    query->blocks = query->grid_per_sm = options->programs = OCCD_UNSET;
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

    options->programs = number_product(spelling_of("`programs`").text, text, NULL);
    options->query.blocks = options->query.grid_per_sm = OCCD_UNSET;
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

    if (options->query.with_count == PROTO_MAX_WITH)
        REFUSE("`with` can be given %d times", PROTO_MAX_WITH);
    struct other_source *source = &options->others[options->query.with_count];
    struct occd_query *shape = &options->with[options->query.with_count++];
    *shape = (struct occd_query)OCCD_QUERY_INIT;
    add_figures(shape, NULL, &parser);
    add_build(shape, &parser);
    cli_add_options(&parser, NULL,
                    (struct cli_option[]){{"blocks", "N", "", "grid", .product = &shape->blocks},
                                          {"as-shown", NULL, "", .flag = &source->as_shown},
                                          {0}});
    char *rest = memcpy(allocate(options, strlen(list) + 1), list, strlen(list) + 1);
    for (char *item; (item = cli_next_item(&rest));) {
        if (!take_name(item, "file", &source->file) && !take_name(item, "kernel", &source->pattern))
            cli_parse_list(&parser, spelling_of("`with`").text, item);
    }
    if (!source->file && (source->pattern || source->as_shown))
        REFUSE("`with` %s needs file= beside it", source->pattern ? "kernel" : "as-shown");
}

static void add_launch(struct query_options *options, struct cli_parser *parser)
{
    struct occd_query *keys = &options->query;
    struct key_option launch[] = {PROTO_LAUNCH_KEYS(KEY_OPTION)};
    const struct cli_option others[] = {
        {"programs", "N", "the grid in Triton's units: num_ctas blocks each", .take = take_programs,
         .context = options},
        {"launch", "KIND", "persistent (default), cooperative or independent",
         .choice = &options->launch, .choices = proto_launch_names},
        {"with", "KERNEL", "another kernel: threads=32,blocks=8, regs= or file=",
         .take = take_other_kernel, .context = options},
        {0},
    };

    for (struct key_option *key = launch; key < launch + COUNT_OF(launch); key++) {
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
    add_build(keys, parser);
}

void query_options_add(struct query_options *options, struct cli_parser *parser, unsigned parts)
{
    const struct cli_option files[] = {
        {"file", "PATH", "a build, a log or a recording to read; repeatable", .take = take_file,
         .context = options},
        {"exclude", "GLOB", "pass over these files in folders; repeatable", .take = take_excluded,
         .context = (void *)options->excluded},
        {"kernel", "GLOB", "which kernel of those files", .text = &options->pattern},
        {"as-shown", NULL, "what those files do not show is absent", .flag = &options->as_shown},
        {0},
    };
    const struct cli_option device[] = {
        {"device", "NAME", "ordinal, UUID, PCI id or catalog name", "gpu",
         .text = &options->query.device},
        {0},
    };

    *options = (struct query_options){.query = OCCD_QUERY_INIT, .programs = OCCD_UNSET};
    options->query.with = options->with;
    if (parts & QUERY_OPTIONS_DEVICE)
        cli_add_options(parser, "The GPU", device);
    add_figures(&options->query, &options->query.threads_z, parser);
    cli_add_options(parser, NULL, files);
    if (parts & QUERY_OPTIONS_LAUNCH)
        add_launch(options, parser);
}

/* The figures as the wire has them. Its own table then checks their ranges. */
static void read_figures(const struct occd_query *query, struct request *request)
{
    struct proto_error error;

    if (request_read(query, query->size, request, &error) < 0 ||
        request_check_ranges(&request->query, &error) < 0)
        cli_die_of(&error);
}

void query_options_check_ranges(const struct occd_query *typed)
{
    struct request request;

    read_figures(typed, &request);
}

bool query_options_has_kernel(const struct query_options *options)
{
    struct request typed;

    read_figures(&options->query, &typed);
    for (unsigned vendor = 0; vendor <= PROTO_VENDOR_COUNT; vendor++) {
        if (proto_kernel_key_of(&typed.query.kernel, vendor))
            return true;
    }
    return options->file_count || options->pattern;
}

bool query_options_reads_builds(const struct query_options *options)
{
    for (size_t i = 0; i < options->query.with_count; i++) {
        if (options->with_sources[i])
            return true;
    }
    return options->build;
}

unsigned query_options_vendors(const struct query_options *options, struct session *session,
                               enum proto_vendor vendor)
{
    unsigned built = occd_build_vendors(options->build);
    struct request typed;

    if (vendor)
        return 1u << vendor;
    if (options->query.device)
        return 1u << session_device(session, options->query.device)->vendor;
    read_figures(&options->query, &typed);
    if (proto_query_key_of(&typed.query, PROTO_AMD))
        return 1u << PROTO_AMD;
    return built && !proto_query_key_of(&typed.query, PROTO_NVIDIA) ? built : 1u << PROTO_NVIDIA;
}

struct proto_list query_options_catalog(const struct query_options *options,
                                        struct session *session, enum proto_vendor vendor)
{
    unsigned vendors = query_options_vendors(options, session, vendor);
    struct proto_list catalog =
        session_devices(session, &(struct proto_devices_request){.catalog = true});
    struct proto_device *devices = catalog.items;
    size_t kept = 0;

    for (size_t i = 0; i < catalog.count; i++) {
        if (vendors & 1u << devices[i].vendor)
            devices[kept++] = devices[i];
    }
    return (struct proto_list){devices, kept};
}

occd_build *query_options_open(const struct query_options *options, const char *pattern,
                               const char *const *files, size_t count)
{
    char *glob = handle_resolve(pattern, files, count);
    occd_build *build = cli_allocated(occd_build_open(glob));
    struct occd_failure *failure;

    free(glob);
    for (const char *const *excluded = options->excluded; *excluded; excluded++) {
        if (occd_build_exclude(build, *excluded) != OCCD_OK)
            cli_allocated(NULL);
    }
    for (size_t i = 0; i < count; i++) {
        if (progress_add_path(build, files[i], &failure) != OCCD_OK)
            cli_die(CLI_BAD_INPUT, "%s", failure ? failure->message : "out of memory");
    }
    return build;
}

static struct occd_source source_of(occd_build *build, bool as_shown)
{
    struct occd_source source = OCCD_SOURCE_INIT;

    source.build = build;
    source.flags = as_shown ? OCCD_AS_SHOWN : 0;
    return source;
}

static const struct occd_source *open_other(struct query_options *options,
                                            struct other_source *other)
{
    const char *path = other->file;

    if (options->directory && *path != '/') {
        size_t size = strlen(options->directory) + strlen(path) + sizeof "/";
        char *joined = allocate(options, size);

        snprintf(joined, size, "%s/%s", options->directory, path);
        path = joined;
    }
    other->source =
        source_of(query_options_open(options, other->pattern, &path, 1), other->as_shown);
    return &other->source;
}

void query_options_open_with(struct query_options *options)
{
    options->query.launch = options->launch ? options->launch - 1 : OCCD_PERSISTENT;
    query_options_check_ranges(&options->query);
    for (size_t i = 0; i < options->query.with_count; i++) {
        if (options->others[i].file)
            options->with_sources[i] = open_other(options, &options->others[i]);
    }
}

static void require_grid(const struct occd_query *query)
{
    if (!proto_given(query->blocks) && !proto_given(query->grid_per_sm))
        REFUSE("`blocks` is missing: the size of the grid, such as 264 or 2/sm");
}

/* The daemon would refuse most of these too, but a mistake in usage needs no daemon and no GPU. */
void query_options_check(struct query_options *options, bool needs_grid)
{
    const struct occd_query *typed = &options->query;

    query_options_open_with(options);
    if (options->pattern && !options->file_count)
        REFUSE("`kernel` needs `file`");
    if (options->as_shown && !options->file_count)
        REFUSE("`as_shown` needs `file`");
    if (!options->file_count && !proto_given(typed->threads))
        REFUSE("`threads` is missing: the threads of one block");
    if (!options->file_count && !proto_given(typed->regs) && !proto_given(typed->vgprs))
        REFUSE("`regs` is missing: the registers of one thread; `file` reads them from a build");
    if (options->file_count)
        options->build =
            query_options_open(options, options->pattern, options->files, options->file_count);
    if (needs_grid && !proto_given(options->programs) && !occd_build_has_launches(options->build))
        require_grid(typed);
    options->needs_grid = needs_grid;
}

struct occd_question *query_options_question(const struct query_options *options,
                                             occd_client *client, const struct occd_device *device,
                                             const struct occd_kernel *kernel,
                                             struct occd_failure **failure)
{
    struct occd_source source = source_of(kernel ? NULL : options->build, options->as_shown);
    struct occd_question_parts parts = OCCD_QUESTION_PARTS_INIT;
    struct occd_query query = options->query;
    struct occd_question *question;

    source.kernel = kernel;
    if (device) {
        query.device = device->id;
        parts.device_target = device->target;
    }
    parts.query = &query;
    parts.source = options->build ? &source : NULL;
    parts.with_sources = options->with_sources;
    parts.programs = options->programs;
    parts.keeps_launch = options->launch != 0;
    parts.flags = OCCD_MARK_KEYS;
    if (occd_make_question(client, &parts, &question, failure) == OCCD_OK && options->needs_grid &&
        !kernel)
        require_grid(question->query);
    return question;
}

void query_options_for(struct query_options *options, const struct proto_device *device,
                       struct proto_query *query, struct proto_notes *notes)
{
    struct occd_device shown = device ? request_show_device(device) : (struct occd_device){0};
    struct request *request = allocate(options, sizeof *request);
    struct occd_failure *failure;
    struct occd_question *question =
        query_options_question(options, NULL, device ? &shown : NULL, NULL, &failure);

    if (!question)
        cli_die_of_failure(failure);
    read_figures(question->query, request);
    *query = request->query;
    for (const char *const *note = question->notes; *note; note++)
        proto_note(notes, *note);
    occd_free(question);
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
    for (size_t i = 0; i < options->query.with_count; i++)
        occd_build_close(options->others[i].source.build);
    msgpack_zone_free(options->zone);
}
