#include "client/inspect/log.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>

#include "client/inspect/input/text.h"

static char *squeeze_blanks(char *line)
{
    char *out = line;

    for (const char *in = line; *in; in++)
        if (!isblank((unsigned char)*in))
            *out++ = *in;
        else if (!isblank((unsigned char)in[1]))
            *out++ = ' ';
    *out = '\0';
    return line;
}

const char *inspect_log_line(struct inspect_log *log)
{
    char *line = inspect_failed(log->reader) ? NULL : inspect_next_line(&log->rest);

    log->line += line != NULL;
    return line ? squeeze_blanks(line) : NULL;
}

void inspect_peek_line(const struct inspect_log *log, char *start, size_t size)
{
    const char *line = log->rest ? log->rest + strspn(log->rest, " \t\n") : "";
    size_t length = 0;

    while (length + 1 < size && line[length] && line[length] != '\n')
        length++;
    *(char *)mempcpy(start, line, length) = '\0';
}

int64_t inspect_read_number(const char *text)
{
    if (!text || !isdigit((unsigned char)*(text = inspect_skip_blanks(text))))
        return PROTO_UNSET;
    unsigned long long value = strtoull(text, NULL, 10);
    return value <= INT32_MAX ? (int64_t)value : (int64_t)INT32_MAX + 1;
}

int64_t inspect_number_after(const char *line, const char *label)
{
    return inspect_read_number(inspect_past(line, label));
}

struct inspect_entry inspect_new_entry(const struct inspect_log *log, struct inspect_bytes name,
                                       enum inspect_form form)
{
    return (struct inspect_entry){
        .name = name, .line = log->line, .form = form, .kernel.figures = INSPECT_NO_FIGURES};
}

int inspect_check_closed(const struct inspect_log *log, const struct inspect_entry *entry)
{
    if (entry->name.size == 0)
        return 0;
    return INSPECT_FAIL(log->reader,
                        "line %zu: the figures of %.*s are missing: the log is cut short, or "
                        "parallel jobs are interleaved in it",
                        entry->line, inspect_shown(entry->name), entry->name.data);
}

int inspect_open_entry(const struct inspect_log *log, struct inspect_entry *entry,
                       struct inspect_bytes name, enum inspect_form form)
{
    if (inspect_check_closed(log, entry) < 0)
        return -1;
    *entry = inspect_new_entry(log, name, form);
    return 0;
}

int inspect_close_entry(struct inspect_log *log, struct inspect_entry *entry)
{
    int result = inspect_append(log->reader, &log->entries, entry, sizeof *entry);

    entry->name.size = 0;
    return result;
}

int inspect_fail_line(const struct inspect_log *log)
{
    return INSPECT_FAIL(log->reader, "line %zu is cut short or wrapped", log->line);
}

static int compare_by_name(const void *left, const void *right)
{
    const struct inspect_entry *one = left, *other = right;
    int order = inspect_compare(one->name, other->name);

    return order ? order : (one->line > other->line) - (one->line < other->line);
}

static int compare_by_appearance(const void *left, const void *right)
{
    const struct inspect_entry *one = left, *other = right;

    ORDER_BY(one->first_line, other->first_line);
    return compare_by_name(left, right);
}

static int add_entry(const struct inspect_scan *scan, const struct inspect_entry *entry)
{
    struct inspect_image *image = inspect_add_image(scan, entry->form, (struct inspect_packed){0});
    struct inspect_kernel kernel = entry->kernel;

    if (!image)
        return -1;
    if (entry->sm.number)
        proto_name_sm(image->target, entry->sm);
    image->linkage = entry->linkage;
    /* Spills go to the stack, which cuobjdump gives as 0 until the device link. */
    if (kernel.figures.stack == 0 && entry->linkage != INSPECT_PRELINK)
        kernel.figures.spills = proto_or(kernel.figures.spills, 0);
    inspect_add_kernel(scan->reader, entry->name, kernel);
    return inspect_finish_image(scan->reader, image);
}

/*
 * A build for several targets names them in rising order, and the driver loads one of those images.
 * Any other entry may be of another program, so it starts a group, and counts too.
 */
static bool is_next_target(struct proto_sm earlier, struct proto_sm later)
{
    return earlier.number && (later.number > earlier.number ||
                              (later.number == earlier.number && later.suffix && !earlier.suffix));
}

static void add_name(const struct inspect_scan *scan, const struct inspect_entry *entries,
                     size_t count)
{
    struct proto_sm latest = {0};

    for (size_t i = 0; i < count; i++) {
        if (entries[i].name.size == 0)
            continue;
        if (!is_next_target(latest, entries[i].sm))
            inspect_begin_group(scan);
        latest = entries[i].sm;
        add_entry(scan, &entries[i]);
    }
}

static bool names_a_kernel(const struct inspect_entry *entries, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!inspect_is(entries[i].name, INSPECT_UNNAMED))
            return true;
    return false;
}

int inspect_add_entries(const struct inspect_scan *scan, struct inspect_log *log,
                        inspect_entry_settler *settle, const void *context)
{
    SCOPED_FREE struct inspect_entry *entries = ARRAY_ITEMS(struct inspect_entry, log->entries);
    size_t count =
        inspect_failed(log->reader) ? 0 : ARRAY_COUNT(struct inspect_entry, log->entries);

    /* A document may quote a line or two. A log names its kernels. */
    if (count == 0 || (scan->incidental && fnmatch("*.log", scan->name, 0) != 0 &&
                       !names_a_kernel(entries, count)))
        return 0;
    qsort(entries, count, sizeof *entries, compare_by_name);
    for (size_t i = 0; i < count; i++)
        entries[i].first_line = i && inspect_equal(entries[i].name, entries[i - 1].name)
                                    ? entries[i - 1].first_line
                                    : entries[i].line;
    qsort(entries, count, sizeof *entries, compare_by_appearance);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && entries[end].first_line == entries[first].first_line)
            end++;
        if (settle)
            settle(context, entries + first, end - first);
        add_name(scan, entries + first, end - first);
    }
    return 0;
}
