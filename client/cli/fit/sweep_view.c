#include "client/cli/fit/sweep_view.h"

#include <inttypes.h>

#include "client/cli/print/table.h"

#define OCCUPANCY_CELLS 16
#define CAPACITY_CELLS 10

const char *sweep_axis_title(enum proto_vendor vendor, enum proto_axis over)
{
    if (over == PROTO_OVER_THREADS)
        return "threads a block";
    if (over == PROTO_OVER_REGS)
        return vendor == PROTO_AMD ? "VGPRs a thread" : "registers a thread";
    return vendor == PROTO_AMD ? "dynamic LDS" : "dynamic shared memory";
}

struct phrase sweep_value(enum proto_axis over, int64_t value)
{
    return over == PROTO_OVER_SMEM ? phrase_bytes(value) : phrase_format("%" PRId64, value);
}

/* What is above zero shows as at least one cell. */
static const char *bar_of(double share, int cells)
{
    int filled = share > 0 && share <= 1 ? (int)(share * cells + 0.5) : 0;

    return terminal_bar(share > 0 && filled == 0 ? 1 : filled);
}

static void print_curve(const struct posed *posed, const struct proto_curve *curve)
{
    const struct proto_step *steps = curve->steps.items;
    int64_t largest = 1;
    struct table table;

    for (size_t i = 0; i < curve->steps.count; i++)
        largest = steps[i].capacity > largest ? steps[i].capacity : largest;
    printf("\n  by %s (now %s)\n", sweep_axis_title(posed->device->vendor, curve->over),
           sweep_value(curve->over, curve->current).text);
    table_begin(&table, phrase_format("|>up to|>per %s|occupancy|>|capacity|>|limiter|verdict",
                                      phrase_block_home(posed->device, &posed->query.kernel))
                            .text);
    for (const struct proto_step *step = steps; step < steps + curve->steps.count; step++) {
        bool current = curve->current >= step->from && curve->current <= step->to;
        enum terminal_style style = current ? STYLE_DOUBT : STYLE_ACCENT;

        table_cell(&table, style, "%s", current ? terminal_symbol("▶", ">") : " ");
        table_cell(&table, current ? STYLE_BOLD : STYLE_PLAIN, "%s",
                   sweep_value(curve->over, step->to).text);
        table_number(&table, step->blocks_per_sm);
        table_cell(&table, style, "%s", bar_of(step->occupancy, OCCUPANCY_CELLS));
        table_text(&table, phrase_percent(step->occupancy).text);
        table_cell(&table, style, "%s",
                   bar_of((double)step->capacity / (double)largest, CAPACITY_CELLS));
        table_range(&table, step->capacity, step->capacity_max);
        table_text(&table, step->verdict
                               ? ""
                               : phrase_limiters(posed->device->vendor, step->limiters).text);
        table_cell(&table, phrase_verdict_style(step->verdict), "%s",
                   phrase_verdict(step->verdict));
    }
    table_print(&table, 0);
}

void sweep_print(const struct posed *posed, const struct proto_sweep *sweep)
{
    terminal_print(STYLE_BOLD, "%s", phrase_device(posed->device).text);
    printf("\n%s\n", phrase_kernel(posed->device, &posed->query.kernel).text);
    for (size_t i = 0; i < sweep->curves.count; i++)
        print_curve(posed, (const struct proto_curve *)sweep->curves.items + i);
    if (sweep->answer.notes.count)
        putchar('\n');
    terminal_notes(&sweep->answer.notes, 0);
}

static void print_csv_row(const struct proto_curve *curve, const struct proto_step *step)
{
    const char *separator = "";

    printf("%s,%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 ",%.6g,",
           proto_axis_names[curve->over], step->from, step->to, step->blocks_per_sm,
           step->warps_per_sm, step->occupancy);
    if (proto_given(step->capacity))
        printf("%" PRId64 ",%" PRId64 ",", step->capacity, step->capacity_max);
    else
        fputs(",,", stdout);
    for (enum proto_resource resource = PROTO_THREADS; resource < PROTO_RESOURCE_END; resource++) {
        if (step->limiters & 1u << resource) {
            printf("%s%s", separator, proto_resource_names[resource]);
            separator = " ";
        }
    }
    printf(",%s,%d\n", proto_verdict_names[step->verdict],
           curve->current >= step->from && curve->current <= step->to);
}

void sweep_print_csv(const struct proto_sweep *sweep)
{
    const struct proto_curve *curves = sweep->curves.items;

    puts("over,from,to,blocks_per_sm,warps_per_sm,occupancy,capacity,capacity_max,limiters,verdict,"
         "current");
    for (const struct proto_curve *curve = curves; curve < curves + sweep->curves.count; curve++) {
        for (size_t i = 0; i < curve->steps.count; i++)
            print_csv_row(curve, (const struct proto_step *)curve->steps.items + i);
    }
}
