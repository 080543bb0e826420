/* Command lines. One table of options gives the parser, the help and shell completion. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "client/cli/command.h"

/* Exactly one of the targets is set. Of an option given twice the last holds, but for `names`. */
struct cli_option {
    const char *name;  /* without the dashes */
    const char *value; /* its name in the help, or NULL for a flag */
    const char *help;  /* at most 54 columns */
    const char *alias; /* or NULL */

    bool *flag;
    int64_t *query_flag; /* 0 or 1, as in struct occd_query */
    const char **text;
    struct names *names;
    int64_t *count;
    int64_t *bytes;             /* also 48K and 48KiB */
    int64_t *product;           /* also 16x16 */
    int64_t *third;             /* with `product`, or NULL: its third dimension */
    unsigned *choice;           /* counted from 1 */
    const char *const *choices; /* as an enum's names: from "" to NULL */
    void (*take)(void *context, const char *value);
    void *context;
};

/*
 * For the shells' completion scripts, as the first argument of occ or of a command. It prints a
 * line WORD:VALUE:CHOICES:HELP for each word that may follow. WORD is empty where a file may.
 */
#define CLI_COMPLETIONS "--completions"

#define CLI_MOST_OPTIONS 64

/* All zeros is one without options. */
struct cli_parser {
    struct cli_option options[CLI_MOST_OPTIONS];
    const char *titles[CLI_MOST_OPTIONS]; /* the heading that stands before an option, or NULL */
    size_t count;
};

/* Copies options up to one without a name. A NULL title goes on under the last one. */
void cli_add_options(struct cli_parser *parser, const char *title,
                     const struct cli_option *options);

/*
 * Sets the options' targets, moves the operands to the front of `arguments` with a NULL after
 * them, and returns their number. Ends the process for --help, CLI_COMPLETIONS and bad usage.
 */
size_t cli_parse(const struct cli_parser *parser, const struct cli_command *command,
                 char **arguments);

/* Cuts off a list's next item, or gives NULL. A comma in brackets, as in f<half, 8>, ends none. */
char *cli_next_item(char **rest);

/* Whether the item gives a path or a glob. Only those may hold spaces. */
bool cli_item_is_name(const char *item);

/* Sets the target of one item of the value of `flag`, such as threads=32. Texts point into it. */
void cli_parse_item(const struct cli_parser *parser, const char *flag, const char *item);

/* The nearest name to a misspelt one. All zeros is none yet. */
struct cli_guess {
    const char *name;
    size_t distance;
};
void cli_consider(struct cli_guess *guess, const char *typed, const char *name);

/* Numbers as people type them. Each of these dies with a line that starts with `label`. */

/* 264, or 2^25 */
int64_t number_count(const char *label, const char *text);

/* 49152, 48K, 48KiB or 0.5M, where K is 1,024 */
int64_t number_bytes(const char *label, const char *text);

/* 256, 16x16 or 8x8x4. `third`, unless NULL, gets the third dimension or PROTO_UNSET. */
int64_t number_product(const char *label, const char *text, int64_t *third);

/* 900, 900s, 15m, 2h or 7d */
int64_t number_seconds(const char *label, const char *text);

/* The same, and also 0.5 */
int64_t number_milliseconds(const char *label, const char *text);

#endif
