/* occ's entry point: the list of commands, and the choice of one. */
#include <errno.h>
#include <stdio.h>

#include "client/cli/session.h"

static const struct section {
    const char *title;
    const struct cli_command *commands[8];
} sections[] = {
    {"Ask about a kernel", {&cli_fit, &cli_occupancy, &cli_limiter, &cli_sweep, &cli_devices}},
    {"Watch a job", {&cli_run}},
    {"Read a build", {&cli_audit, &cli_inspect, &cli_resources}},
    {"Measure a GPU", {&cli_probe, &cli_selftest}},
    {"Place jobs on a cluster", {&cli_place, &cli_export, &cli_slurm}},
    {"Run the service", {&cli_status, &cli_metrics, &cli_rescan, &cli_pause, &cli_resume}},
};

#define SECTIONS_END (sections + sizeof sections / sizeof sections[0])

static void print_help(FILE *stream)
{
    fputs("Usage: occ COMMAND [OPTION]...\nTell whether a GPU grid is resident all at once.\n",
          stream);
    for (const struct section *section = sections; section < SECTIONS_END; section++) {
        fprintf(stream, "\n%s:\n", section->title);
        for (const struct cli_command *const *command = section->commands; *command; command++)
            fprintf(stream, "  %-10s  %s\n", (*command)->name, (*command)->summary);
    }
    fputs("\nOptions:\n"
          "  -h, --help  show this help; after a command, that command's\n"
          "  --version   show the version\n"
          "\nExit status: 0 success or fits; 1 does not fit, or a check failed; 2 bad usage or\n"
          "input; 3 uncertain; 4 the daemon, the GPU or the permission is not available.\n"
          "\nExamples:\n"
          "  occ fit --device h100-sxm --threads 256 --regs 96 --smem 48K --blocks 264\n"
          "  occ devices --catalog\n",
          stream);
}

static void print_completions(void)
{
    for (const struct section *section = sections; section < SECTIONS_END; section++) {
        for (const struct cli_command *const *command = section->commands; *command; command++)
            printf("%s:::%s\n", (*command)->name, (*command)->summary);
    }
    puts("--help:::show this help\n--version:::show the version");
}

static const struct cli_command *find_command(const char *name)
{
    struct cli_guess guess = {0};

    for (const struct section *section = sections; section < SECTIONS_END; section++) {
        for (const struct cli_command *const *command = section->commands; *command; command++) {
            if (strcmp((*command)->name, name) == 0)
                return *command;
            cli_consider(&guess, name, (*command)->name);
        }
    }
    if (guess.name)
        cli_die(CLI_BAD_INPUT, "there is no command '%s'; did you mean %s?", name, guess.name);
    cli_die(CLI_BAD_INPUT, "there is no command '%s'; see occ --help", name);
}

/* The options that every command has may also stand before its name. */
static void bring_command_forward(char **arguments)
{
    size_t at = 0;

    while (arguments[at] && arguments[at + 1]) {
        if (!strcmp(arguments[at], "--json") ||
            !strncmp(arguments[at], "--socket=", strlen("--socket=")))
            at++;
        else if (!strcmp(arguments[at], "--socket") && arguments[at + 2])
            at += 2;
        else
            break;
    }
    char *name = arguments[at];
    memmove(arguments + 1, arguments, at * sizeof *arguments);
    arguments[0] = name;
}

static enum cli_status run(char **arguments)
{
    if (!arguments[0]) {
        print_help(stderr);
        return CLI_BAD_INPUT;
    }
    bring_command_forward(arguments);
    bool helping = !strcmp(arguments[0], "help") || !strcmp(arguments[0], "--help") ||
                   !strcmp(arguments[0], "-h");

    if (!strcmp(arguments[0], "--version")) {
        printf("occ %s\n", occd_version());
    } else if (!strcmp(arguments[0], CLI_COMPLETIONS)) {
        print_completions();
    } else if (helping && !arguments[1]) {
        print_help(stdout);
    } else {
        static char *help[] = {"--help", NULL};
        static struct session session;

        session.command = find_command(arguments[helping]);
        session.operands = helping ? help : arguments + 1;
        enum cli_status status = session.command->run(&session);
        fflush(stdout);
        occd_close(session.client);
        return status;
    }
    return CLI_OK;
}

int main(int argc, char **argv)
{
    enum cli_status status = run(argv + (argc > 0));

    if (fflush(stdout) != 0 || ferror(stdout))
        cli_die(CLI_UNAVAILABLE, "cannot write the output: %s", strerror(errno));
    return (int)status;
}
