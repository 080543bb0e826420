#include "client/cli/options.h"

#include <assert.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/cli/print/print.h"

static const struct cli_option help_option = {.name = "help", .help = "show this help"};

void cli_add_options(struct cli_parser *parser, const char *title, const struct cli_option *options)
{
    for (; options->name; options++, title = NULL) {
        assert(parser->count < CLI_MOST_OPTIONS);
        parser->titles[parser->count] = title;
        parser->options[parser->count++] = *options;
    }
}

void cli_consider(struct cli_guess *guess, const char *typed, const char *name)
{
    bool same_start = strlen(typed) >= 3 && strncmp(typed, name, 3) == 0;
    size_t distance = proto_edit_distance(typed, name);

    if ((same_start || (distance <= 2 && distance < strlen(typed))) &&
        (!guess->name || distance < guess->distance))
        *guess = (struct cli_guess){name, distance};
}

static void print_option(const struct cli_option *option)
{
    const char *alias = option->alias;
    bool letter = alias && !alias[1];

    printf("  %-21s  %s",
           cli_format("%s--%s %s", letter ? cli_format("-%s, ", alias) : "", option->name,
                      option->value ? option->value : ""),
           option->help);
    printf(alias && !letter ? " (also --%s)\n" : "\n", alias);
}

static _Noreturn void print_help(const struct cli_parser *parser, const struct cli_command *command)
{
    printf("Usage: occ %s [OPTION]...%s%s\n%s", command->name, command->operands ? " " : "",
           command->operands ? command->operands : "", command->description);
    for (size_t i = 0; i < parser->count; i++) {
        if (parser->titles[i])
            printf("\n%s:\n", parser->titles[i]);
        print_option(&parser->options[i]);
    }
    print_option(&help_option);
    printf("\nExamples:\n%s", command->examples);
    exit(CLI_OK);
}

static void print_option_completion(const struct cli_option *option, const char *name)
{
    printf("--%s:%s:", name, option->value ? option->value : "");
    for (size_t i = 1; option->choices && option->choices[i]; i++)
        printf(i > 1 ? "|%s" : "%s", option->choices[i]);
    if (!option->choices && option->value && strchr(option->value, '|'))
        fputs(option->value, stdout);
    printf(":%s\n", option->help);
}

/* The first operand is one of several words, as in "plan|check LIST", or else a file. */
static void print_operand_completions(const char *operands)
{
    if (!strchr(operands, '|')) {
        puts(":::");
        return;
    }
    do {
        size_t length = strcspn(operands, "| ");

        printf("%.*s:::\n", (int)length, operands);
        operands += length;
    } while (*operands++ == '|');
}

static _Noreturn void print_completions(const struct cli_parser *parser,
                                        const struct cli_command *command)
{
    for (size_t i = 0; i < parser->count; i++) {
        const struct cli_option *option = &parser->options[i];

        print_option_completion(option, option->name);
        if (option->alias && option->alias[1])
            print_option_completion(option, option->alias);
    }
    print_option_completion(&help_option, help_option.name);
    if (command->operands)
        print_operand_completions(command->operands);
    exit(CLI_OK);
}

/*
 * `typed` is NAME or NAME=VALUE, and the wire's spelling with underscores works too. `dashes`
 * stands before names in a message.
 */
static const struct cli_option *find_option(const struct cli_parser *parser, const char *typed,
                                            const char *dashes, const char *where)
{
    struct cli_guess guess = {0};
    const char *name = spelling_hyphenate(cli_format("%.*s", (int)strcspn(typed, "="), typed));
    bool has_threads = false;

    for (const struct cli_option *option = parser->options;
         option < parser->options + parser->count; option++) {
        if (!strcmp(option->name, name) || (option->alias && !strcmp(option->alias, name)))
            return option;
        cli_consider(&guess, name, option->name);
        has_threads |= !strcmp(option->name, "threads");
    }
    /* Other tools' names for it. By spelling, the nearest would be the grid's. */
    if (has_threads && (!strcmp(name, "block-size") || !strcmp(name, "num-warps")))
        cli_die(CLI_BAD_INPUT,
                "%s has no option '%s%s'; give the threads of a block with %sthreads", where,
                dashes, name, dashes);
    if (guess.name)
        cli_die(CLI_BAD_INPUT, "%s has no option '%s%s'; did you mean %s%s?", where, dashes, name,
                dashes, guess.name);
    cli_die(CLI_BAD_INPUT, "%s has no option '%s%s'; see --help", where, dashes, name);
}

static unsigned read_choice(const struct cli_option *option, const char *label, const char *value)
{
    int choice = proto_find_name(option->choices, value, strlen(value));
    const char *names = option->choices[1];

    if (choice)
        return (unsigned)choice;
    for (size_t i = 2; option->choices[i]; i++)
        names =
            cli_format(option->choices[i + 1] ? "%s, %s" : "%s or %s", names, option->choices[i]);
    cli_die(CLI_BAD_INPUT, "%s must be %s, not '%s'", label, names, value);
}

static bool read_flag(const char *label, const char *value)
{
    if (!value || !strcmp(value, "1") || !strcmp(value, "true"))
        return true;
    if (!strcmp(value, "0") || !strcmp(value, "false"))
        return false;
    cli_die(CLI_BAD_INPUT, "%s takes no value", label);
}

static void set(const struct cli_option *option, const char *label, const char *value)
{
    if (option->flag)
        *option->flag = read_flag(label, value);
    else if (option->query_flag)
        *option->query_flag = read_flag(label, value);
    else if (!value || !*value)
        cli_die(CLI_BAD_INPUT, "%s needs a value: %s", label, option->value);
    else if (option->text)
        *option->text = value;
    else if (option->names)
        names_add(option->names, value);
    else if (option->count)
        *option->count = number_count(label, value);
    else if (option->bytes)
        *option->bytes = number_bytes(label, value);
    else if (option->product)
        *option->product = number_product(label, value, option->third);
    else if (option->choice)
        *option->choice = read_choice(option, label, value);
    else
        option->take(option->context, value);
}

/* Returns how many arguments it took. */
static size_t take_option(const struct cli_parser *parser, const struct cli_command *command,
                          char **arguments)
{
    const char *typed = arguments[0] + (arguments[0][1] == '-' ? 2 : 1),
               *equals = strchr(typed, '=');
    const struct cli_option *option = find_option(parser, typed, "--", command->name);
    bool takes_next =
        !equals && option->value && arguments[1] && strncmp(arguments[1], "--", 2) != 0;

    set(option, cli_format("--%s", option->name),
        equals       ? equals + 1
        : takes_next ? arguments[1]
                     : NULL);
    return 1 + takes_next;
}

size_t cli_parse(const struct cli_parser *parser, const struct cli_command *command,
                 char **arguments)
{
    size_t operands = 0;
    bool options_ended = false;

    if (arguments[0] && !strcmp(arguments[0], CLI_COMPLETIONS))
        print_completions(parser, command);
    for (char **at = arguments; *at && strcmp(*at, "--") != 0; at++) {
        if (!strcmp(*at, "--help") || !strcmp(*at, "-h"))
            print_help(parser, command);
    }
    for (char **at = arguments; *at;) {
        if (!options_ended && !strcmp(*at, "--")) {
            options_ended = true;
            at++;
        } else if (!options_ended && (*at)[0] == '-' && (*at)[1]) {
            at += take_option(parser, command, at);
        } else if (command->operands) {
            arguments[operands++] = *at++;
        } else {
            cli_die(CLI_BAD_INPUT, "%s takes only options, not '%s'; see --help", command->name,
                    *at);
        }
    }
    arguments[operands] = NULL;
    return operands;
}

char *cli_next_item(char **rest)
{
    char *item = *rest + strspn(*rest, ", \t\r\n"), *end = item;
    int depth = 0;

    for (; *end && (*end != ',' || depth > 0); end++)
        depth += strchr("<([", *end) ? 1 : strchr(">)]", *end) && depth > 0 ? -1 : 0;
    *rest = end + (*end != '\0');
    while (end > item && isspace((unsigned char)end[-1]))
        end--;
    *end = '\0';
    return *item ? item : NULL;
}

bool cli_item_is_name(const char *item)
{
    static const char *const keys[] = {"",        "file",       "job",         "kernel",
                                       "exclude", "persistent", "independent", NULL};

    return proto_find_name(keys, item, strcspn(item, "="));
}

void cli_parse_item(const struct cli_parser *parser, const char *flag, const char *item)
{
    const struct cli_option *option = find_option(parser, item, "", flag);
    const char *equals = strchr(item, '=');

    set(option, cli_format("%s %s", flag, option->name), equals ? equals + 1 : NULL);
}
