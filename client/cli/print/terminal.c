/* Styles, paragraphs and progress bars on a terminal. */
#include "client/cli/print/print.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define LONGEST_BAR 40
#define PROGRESS_CELLS 24
#define NARROWEST 40
#define WIDEST 100

static bool progress_shown;

static bool is_capable_terminal(int fd)
{
    const char *term = getenv("TERM");

    return isatty(fd) && !(term && strcmp(term, "dumb") == 0);
}

static bool has_colour(void)
{
    static int known = -1;

    if (known < 0) {
        const char *no_color = getenv("NO_COLOR");

        known = !(no_color && *no_color) && is_capable_terminal(STDOUT_FILENO);
    }
    return known;
}

/* The locale's name decides, since a terminal shows UTF-8 even if the locale is not installed. */
static bool has_utf8(void)
{
    static const char *const variables[] = {"LC_ALL", "LC_CTYPE", "LANG"};

    for (size_t i = 0; i < sizeof variables / sizeof variables[0]; i++) {
        const char *locale = getenv(variables[i]);

        if (locale && *locale)
            return strcasestr(locale, "utf-8") || strcasestr(locale, "utf8");
    }
    return false;
}

void terminal_print(enum terminal_style style, const char *format, ...)
{
    static const char *const codes[] = {"", "1", "2", "1;32", "1;33", "1;31", "36"};
    bool styled = style != STYLE_PLAIN && has_colour();
    va_list arguments;

    if (styled)
        printf("\033[%sm", codes[style]);
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    if (styled)
        fputs("\033[0m", stdout);
}

/* Returns 0 where the stream is no terminal. */
static int all_columns_of(int fd)
{
    struct winsize size;

    if (ioctl(fd, TIOCGWINSZ, &size) < 0 || size.ws_col < NARROWEST)
        return 0;
    return size.ws_col;
}

static int columns_of(int fd)
{
    return (int)least_of(all_columns_of(fd), WIDEST);
}

int terminal_columns(void)
{
    return all_columns_of(STDOUT_FILENO);
}

void terminal_paragraph(enum terminal_style style, const char *lead, const char *text)
{
    int indent = terminal_width_of(lead), room = columns_of(STDOUT_FILENO) - indent - 1;

    terminal_print(style, "%s", lead);
    while (room > 0 && strlen(text) > (size_t)room) {
        const char *space = memrchr(text, ' ', (size_t)room + 1);

        if (!space)
            break;
        printf("%.*s\n%*s", (int)(space - text), text, indent, "");
        text = space + 1;
    }
    puts(text);
}

void terminal_notes(const struct proto_notes *notes, int skipped)
{
    for (const char *note = NULL; (note = proto_next_note(notes, note));) {
        if (skipped-- <= 0)
            terminal_paragraph(STYLE_DIM, "  note: ", note);
    }
}

const char *terminal_symbol(const char *utf8, const char *ascii)
{
    return has_utf8() ? utf8 : ascii;
}

const char *terminal_bar(int cells)
{
    static char bar[LONGEST_BAR * sizeof "█"];
    const char *cell = terminal_symbol("█", "#");
    char *end = bar;

    *end = '\0';
    for (int i = 0; i < cells && i < LONGEST_BAR; i++)
        end = stpcpy(end, cell);
    return bar;
}

int terminal_width_of(const char *text)
{
    int width = 0;

    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

void terminal_progress(const char *label, int64_t done, int64_t total)
{
    if (done < 0 || total <= 0 || !is_capable_terminal(STDERR_FILENO))
        return;
    double share = done < total ? (double)done / (double)total : 1;
    int cells = (int)(share * PROGRESS_CELLS), columns = columns_of(STDERR_FILENO);

    fprintf(stderr, "\r\033[K[%s%*s] %3.0f%% %.*s", terminal_bar(cells), PROGRESS_CELLS - cells, "",
            share * 100, (columns ? columns : 80) - PROGRESS_CELLS - 9, label);
    progress_shown = true;
}

void terminal_end_progress(void)
{
    if (progress_shown)
        fputs("\r\033[K", stderr);
    progress_shown = false;
}
