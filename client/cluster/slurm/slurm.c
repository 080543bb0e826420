/* occ slurm */
#include "client/cluster/slurm/slurm.h"

#include <stdlib.h>

#include "client/cli/print/spelling.h"

#define FLAG "--occd-fit"

static char *value_of(char *item, const char *key)
{
    size_t length = strlen(key);

    if (strncmp(item, key, length) != 0 || (item[length] && item[length] != '='))
        return NULL;
    if (!item[length] || !item[length + 1])
        cli_die(CLI_BAD_INPUT, FLAG " %s needs a value", key);
    return item + length + 1;
}

/* The options borrow from `list`, and from the zone. */
static void read_list(struct query_options *options, char *list, const char *directory,
                      msgpack_zone *zone)
{
    struct cli_parser parser = {0};

    query_options_add(options, &parser, QUERY_OPTIONS_LAUNCH);
    options->directory = directory;
    for (char *item, *value; (item = cli_next_item(&list));) {
        if ((value = value_of(item, "kernel"))) {
            options->pattern = value;
        } else if ((value = value_of(item, "file"))) {
            bool relative = directory && *value != '/';
            size_t size = (relative ? strlen(directory) : 0) + strlen(value) + sizeof "--file=/";
            char *argument = cli_allocated(proto_allocate(zone, size));

            snprintf(argument, size, "--file=%s%s%s", relative ? directory : "",
                     relative ? "/" : "", value);
            cli_parse(&parser, &cli_slurm, (char *[]){argument, NULL});
        } else if ((value = value_of(item, "with"))) {
            char *last = value + strlen(value) - 1;

            if (*value != '(' || *last != ')')
                cli_die(CLI_BAD_INPUT,
                        FLAG " with needs brackets: with=(threads=32,regs=32,blocks=80)");
            *last = '\0';
            cli_parse(&parser, &cli_slurm, (char *[]){"--with", value + 1, NULL});
        } else if (strchr(item, ' ')) {
            cli_die(CLI_BAD_INPUT, FLAG " is KEY=VALUE,KEY=VALUE, without the space in '%s'", item);
        } else {
            cli_parse_list(&parser, FLAG, item);
        }
    }
}

static enum cli_status run(const struct cli_command *command, char **arguments)
{
    msgpack_zone *zone = cli_allocated(msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE));
    struct session session = {.needs_service = true};
    struct cli_parser parser = {0};
    struct query_options options;
    const char *directory = NULL;
    const struct cli_option own[] = {
        {"inventory", "PATH", "plan: the exports (default the daemon's)",
         .text = &session.inventory},
        {"directory", "PATH", "where a relative file= starts", .text = &directory},
        {"socket", "PATH", "the daemon's socket, in place of $OCCD_SOCKET",
         .text = &session.socket},
        {0},
    };

    cli_add_options(&parser, "Options", own);
    size_t count = cli_parse(&parser, command, arguments);
    bool planning = count == 2 && !strcmp(arguments[0], "plan");
    if (!planning && (count != 2 || strcmp(arguments[0], "check") != 0))
        cli_die(CLI_BAD_INPUT, "slurm takes plan or check, and the value of " FLAG "; see --help");
    if (!planning && session.inventory)
        cli_die(CLI_BAD_INPUT, "--inventory is for plan");
    spelling_omit_dashes();
    read_list(&options, arguments[1], directory, zone);
    query_options_check(&options, true);

    enum cli_status status = (planning ? slurm_plan : slurm_check)(&options, &session);
    query_options_free(&options);
    msgpack_zone_free(zone);
    return session_end(&session, status);
}

const struct cli_command cli_slurm = {
    .name = "slurm",
    .operands = "plan|check LIST",
    .summary = "judge a job's --occd-fit, for the Slurm plugin",
    .description = "Judge the value of a job's --occd-fit, as the Slurm plugin does.\n"
                   "plan reads Slurm's nodes from standard input, and tells job_submit.lua where\n"
                   "the grid fits. check prints the least capacity of the GPUs of a task.\n",
    .examples = "  sinfo -hNo '%N %G %f' | occ slurm plan threads=256,regs=96,blocks=264\n"
                "  srun --gpus=1 occ slurm check threads=256,regs=96,blocks=264\n",
    .run = run,
};
