#include "client/cli/query_options.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "client/cli/inspect/inspect.h"
#include "client/lib/request.h"

/* A row of proto/query_keys.h, as an option that sets that member of `keys`. */
struct key_option {
    enum proto_vendor vendor;
    struct cli_option option;
};

#define TARGET_COUNT(key) .count = &keys->key
#define TARGET_BYTES(key) .bytes = &keys->key
#define TARGET_DIMENSIONS(key) .product = &keys->key
#define TARGET_FLAG(key) .query_flag = &keys->key
#define TARGET_TEXT(key) .text = &keys->key
#define KEY_OPTION(key, type, least, most, vendor, value_name, help_text)                          \
    {vendor, {#key, value_name, help_text, TARGET_##type(key)}},

static void add_key(struct cli_parser *parser, const char *title, const struct key_option *key)
{
    struct cli_option options[2] = {key->option};

    options->name = spelling_hyphenate(cli_format("%s", options->name));
    cli_add_options(parser, title, options);
}

/* Those of both vendors come first, and then each vendor's own. */
static void add_figures(struct occd_query *keys, int64_t *threads_z, struct cli_parser *parser)
{
    struct key_option figures[] = {PROTO_KERNEL_KEYS(KEY_OPTION)};

    for (unsigned vendor = 0; vendor <= PROTO_VENDOR_COUNT; vendor++) {
        for (struct key_option *key = figures; key < figures + COUNT_OF(figures); key++) {
            if (key->option.product == &keys->threads)
                key->option.third = threads_z;
            if (key->option.bytes == &keys->smem)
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

const char *query_options_path(const struct query_options *options, const char *path)
{
    return options->directory && *path != '/' ? cli_format("%s/%s", options->directory, path)
                                              : path;
}

static void take_file(void *context, const char *path)
{
    struct query_options *options = context;

    if (options->file_count == QUERY_OPTIONS_MOST_FILES)
        cli_refuse("`file` can be given %d times; name a directory instead",
                   QUERY_OPTIONS_MOST_FILES);
    options->files[options->file_count++] = query_options_path(options, path);
}

static void take_grid(void *context, const char *text)
{
    struct query_options *options = context;
    struct occd_query *query = &options->query;
    const char *slash = strchr(text, '/');
    struct spelt label = spelling_of("`blocks`");

    query->blocks = query->grid_per_sm = options->programs = OCCD_UNSET;
    if (!slash) {
        query->blocks = number_product(label.text, text, NULL);
        return;
    }
    if (strcasecmp(slash, "/sm") != 0)
        cli_refuse("`blocks` must be a number such as 264 or 2/sm, not '%s'", text);
    query->grid_per_sm = number_count(label.text, cli_format("%.*s", (int)(slash - text), text));
    if (query->grid_per_sm == 0)
        cli_refuse("`blocks` must be at least 1/sm");
}

static void take_programs(void *context, const char *text)
{
    struct query_options *options = context;

    options->programs = number_product(spelling_of("`programs`").text, text, NULL);
    options->query.blocks = options->query.grid_per_sm = OCCD_UNSET;
}

static void take_other_kernel(void *context, const char *list)
{
    struct query_options *options = context;
    struct cli_parser parser = {0};

    if (options->query.with_count == PROTO_MAX_WITH)
        cli_refuse("`with` can be given %d times", PROTO_MAX_WITH);
    struct other_source *source = &options->others[options->query.with_count];
    struct occd_query *shape = &options->with[options->query.with_count++];
    *shape = (struct occd_query)OCCD_QUERY_INIT;
    add_figures(shape, NULL, &parser);
    add_build(shape, &parser);
    cli_add_options(&parser, NULL,
                    (struct cli_option[]){{"blocks", "N", "", "grid", .product = &shape->blocks},
                                          {"as-shown", NULL, "", .flag = &source->as_shown},
                                          {"file", "PATH", "", .names = &source->files},
                                          {"kernel", "GLOB", "", .names = &source->patterns},
                                          {0}});
    for (char *rest = cli_format("%s", list), *item; (item = cli_next_item(&rest));) {
        const char *separators = cli_item_is_name(item) ? "" : " ";

        for (char *word; (word = strtok_r(item, separators, &item));)
            cli_parse_item(&parser, spelling_of("`with`").text, word);
    }
    if (source->files.count > 1 || source->patterns.count > 1)
        cli_refuse("`with` takes one %s", source->files.count > 1 ? "file" : "kernel");
    if (!source->files.count && (source->patterns.count || source->as_shown))
        cli_refuse("`with` %s needs file= beside it",
                   source->patterns.count ? "kernel" : "as-shown");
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
        if (key->option.product == &keys->blocks)
            key->option = (struct cli_option){"blocks", key->option.value, key->option.help,
                                              "grid",   .take = take_grid, .context = options};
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
        {"exclude", "GLOB", "pass over these files in folders; repeatable",
         .names = &options->excluded},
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

/* Returns bit (1 << vendor) for each vendor that --catalog means. */
static unsigned catalog_vendors(const struct query_options *options, struct session *session,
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
    unsigned vendors = catalog_vendors(options, session, vendor);
    struct proto_list catalog =
        session_devices(session, &(struct proto_devices_request){.catalog = true});
    struct proto_device *devices = catalog.items;
    size_t kept = 0;

    PROTO_EACH (struct proto_device, device, catalog) {
        if (vendors & 1u << device->vendor)
            devices[kept++] = *device;
    }
    return (struct proto_list){devices, kept};
}

occd_build *build_open(const char *pattern, const struct names *excluded, const char *const *files,
                       size_t count)
{
    occd_build *build = cli_keep(occd_build_open(handle_resolve(pattern, files, count)));

    for (size_t i = 0; i < excluded->count; i++) {
        if (occd_build_exclude(build, excluded->items[i]) != OCCD_OK)
            cli_allocated(NULL);
    }
    return build;
}

occd_build *query_options_open(const struct query_options *options, const char *pattern,
                               const char *const *files, size_t count)
{
    occd_build *build = build_open(pattern, &options->excluded, files, count);
    struct occd_failure *failure;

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

void query_options_open_with(struct query_options *options)
{
    options->query.launch = options->launch ? options->launch - 1 : OCCD_PERSISTENT;
    query_options_check_ranges(&options->query);
    for (size_t i = 0; i < options->query.with_count; i++) {
        struct other_source *other = &options->others[i];

        if (!other->files.count)
            continue;
        const char *path = query_options_path(options, other->files.items[0]);
        const char *pattern = other->patterns.count ? other->patterns.items[0] : NULL;

        other->source = source_of(query_options_open(options, pattern, &path, 1), other->as_shown);
        options->with_sources[i] = &other->source;
    }
}

static void require_grid(const struct occd_query *query)
{
    if (!proto_given(query->blocks) && !proto_given(query->grid_per_sm))
        cli_refuse("`blocks` is missing: the size of the grid, such as 264 or 2/sm");
}

/* The daemon would refuse most of these too, but a mistake in usage needs no daemon and no GPU. */
void query_options_check(struct query_options *options, bool needs_grid)
{
    const struct occd_query *typed = &options->query;

    query_options_open_with(options);
    if (options->pattern && !options->file_count)
        cli_refuse("`kernel` needs `file`");
    if (options->as_shown && !options->file_count)
        cli_refuse("`as_shown` needs `file`");
    if (!options->file_count && !proto_given(typed->threads))
        cli_refuse("`threads` is missing: the threads of one block");
    if (!options->file_count && !proto_given(typed->regs) && !proto_given(typed->vgprs))
        cli_refuse(
            "`regs` is missing: the registers of one thread; `file` reads them from a build");
    if (options->file_count)
        options->build =
            query_options_open(options, options->pattern, options->files, options->file_count);
    if (needs_grid && !proto_given(options->programs) && !occd_build_has_launches(options->build))
        require_grid(typed);
    options->needs_grid = needs_grid;
}

struct occd_question *query_options_question(const struct query_options *options,
                                             occd_client *client, const struct proto_device *device,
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
        parts.device_target = request_show_device(device).target;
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

void query_options_for(const struct query_options *options, const struct proto_device *device,
                       struct proto_query *query, struct proto_notes *notes)
{
    struct request *request = cli_keep(malloc(sizeof *request)); /* it holds the `with` */
    struct occd_failure *failure;
    struct occd_question *question = query_options_question(options, NULL, device, NULL, &failure);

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
