/* A sweep as text, as CSV, as JSON and as a chart. */
#include <inttypes.h>

#include "client/cli/fit/views.h"
#include "client/cli/print/print.h"

#define OCCUPANCY_CELLS 16
#define CAPACITY_CELLS 10

static size_t count_steps(const struct sweep_curve *curve)
{
    size_t count = 0;

    while (curve->steps[count])
        count++;
    return count;
}

static bool is_current(const struct occd_step *step)
{
    return step->current >= step->from && step->current <= step->to;
}

static const char *sweep_axis_title(enum occd_vendor vendor, enum occd_axis over)
{
    if (over == OCCD_OVER_THREADS)
        return "threads a block";
    if (over == OCCD_OVER_REGS)
        return vendor == OCCD_AMD ? "VGPRs a thread" : "registers a thread";
    return vendor == OCCD_AMD ? "dynamic LDS" : "dynamic shared memory";
}

static struct phrase sweep_value(enum occd_axis over, int64_t value)
{
    return over == OCCD_OVER_SMEM ? phrase_bytes(value) : phrase_format("%" PRId64, value);
}

/* What is above zero shows as at least one cell. */
static const char *bar_of(double share, int cells)
{
    int filled = share > 0 && share <= 1 ? (int)(share * cells + 0.5) : 0;

    return terminal_bar(share > 0 && filled == 0 ? 1 : filled);
}

static void print_curve(const struct asked *asked, const struct sweep_curve *curve)
{
    struct occd_step *const *steps = curve->steps;
    int64_t largest = 1;
    struct table table;

    if (!steps[0])
        return;
    for (size_t i = 0; steps[i]; i++)
        largest = most_of(largest, steps[i]->capacity);
    printf("\n  by %s (now %s)\n", sweep_axis_title(asked->device->vendor, curve->over),
           sweep_value(curve->over, steps[0]->current).text);
    table_begin(&table, phrase_format("|>up to|>per %s|occupancy|>|capacity|>|limiter|verdict",
                                      phrase_unit(asked->device, asked->query))
                            .text);
    for (const struct occd_step *step; (step = *steps); steps++) {
        bool current = is_current(step);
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
        table_text(&table, step->verdict ? ""
                                         : phrase_limiters((enum proto_vendor)asked->device->vendor,
                                                           (unsigned)step->limiters)
                                               .text);
        table_cell(&table, phrase_verdict_style((enum proto_verdict)step->verdict), "%s",
                   phrase_verdict((enum proto_verdict)step->verdict));
    }
    table_print(&table, 0);
}

void sweep_print(const struct asked *asked, const struct sweep_curve *curves, size_t count)
{
    terminal_print(STYLE_BOLD, "%s", phrase_gpu(asked->device).text);
    printf("\n%s\n", phrase_figures(asked->device, asked->query).text);
    for (size_t i = 0; i < count; i++)
        print_curve(asked, &curves[i]);
}

static void print_csv_row(const struct sweep_curve *curve, const struct occd_step *step)
{
    printf("%s,%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 ",%.6g,",
           proto_axis_names[curve->over], step->from, step->to, step->blocks_per_sm,
           step->warps_per_sm, step->occupancy);
    if (proto_given(step->capacity))
        printf("%" PRId64 ",%" PRId64 ",", step->capacity, step->capacity_max);
    else
        fputs(",,", stdout);
    print_csv_words(limiter_keys_of(step->limiters).items);
    printf(",%s,%d\n", proto_verdict_names[step->verdict], is_current(step));
}

void sweep_print_csv(const struct sweep_curve *curves, size_t count)
{
    puts("over,from,to,blocks_per_sm,warps_per_sm,occupancy,capacity,capacity_max,limiters,verdict,"
         "current");
    for (const struct sweep_curve *curve = curves; curve < curves + count; curve++) {
        for (size_t i = 0; curve->steps[i]; i++)
            print_csv_row(curve, curve->steps[i]);
    }
}

static void put_step(struct json *json, const struct occd_step *step)
{
    json_begin(json, NULL, JSON_ONE_LINE);
    json_put_number(json, "from", step->from);
    json_put_number(json, "to", step->to);
    json_put_number(json, "blocks_per_sm", step->blocks_per_sm);
    json_put_number(json, "warps_per_sm", step->warps_per_sm);
    json_put_real(json, "occupancy", step->occupancy);
    json_put_number(json, "capacity", step->capacity);
    json_put_number(json, "capacity_max", step->capacity_max);
    json_put_texts(json, "limiters", limiter_keys_of(step->limiters).items);
    json_put_text(json, "verdict", proto_verdict_names[step->verdict]);
    json_end(json);
}

void sweep_put_json(struct json *json, const struct sweep_curve *curves, size_t count)
{
    json_begin(json, "curves", JSON_LIST);
    for (const struct sweep_curve *curve = curves; curve < curves + count; curve++) {
        json_begin(json, NULL, JSON_MAP);
        json_put_text(json, "over", proto_axis_names[curve->over]);
        json_put_number(json, "current", curve->steps[0] ? curve->steps[0]->current : OCCD_UNSET);
        json_begin(json, "steps", JSON_LIST);
        for (size_t i = 0; curve->steps[i]; i++)
            put_step(json, curve->steps[i]);
        json_end(json);
        json_end(json);
    }
    json_end(json);
}

/* The chart has a row for each resource, with occupancy beside capacity. */

#define ROW_HEIGHT 272
#define PLOT_HEIGHT 186
#define AXIS_ROOM 46    /* for the labels left of a plot */
#define LABEL_ROOM 1.22 /* above the highest step */
#define FOOTER 30
#define MOST_TICKS 8

struct panel {
    struct plot plot;
    const struct sweep_curve *curve;
    bool of_capacity;
    const char *colour;
    double taken_left, taken_right, taken_y; /* where the current point's label stands */
};

static double height_of(const struct panel *panel, const struct occd_step *step, bool at_most)
{
    if (!panel->of_capacity)
        return step->occupancy * 100;
    return (double)(!proto_given(step->capacity) ? step->blocks_per_sm
                    : at_most                    ? step->capacity_max
                                                 : step->capacity);
}

static void write_steps(const struct panel *panel, bool at_most)
{
    struct occd_step *const *steps = panel->curve->steps;
    const struct plot *plot = &panel->plot;

    fprintf(plot->stream, "<path d=\"M%.1f %.1f", plot->left,
            plot_y(plot, height_of(panel, steps[0], at_most)));
    for (size_t i = 0; steps[i]; i++)
        fprintf(plot->stream, "V%.1fH%.1f", plot_y(plot, height_of(panel, steps[i], at_most)),
                plot_x(plot, (double)steps[i]->to));
}

static void draw_curve(const struct panel *panel)
{
    const struct plot *plot = &panel->plot;

    write_steps(panel, false);
    fprintf(plot->stream, "V%.1fH%.1fZ\" fill=\"%s\" fill-opacity=\"0.1\"/>\n", plot_y(plot, 0),
            plot->left, panel->colour);
    if (panel->of_capacity) {
        write_steps(panel, true);
        fprintf(plot->stream, "\" fill=\"none\" stroke=\"%s\" stroke-dasharray=\"2 3\"/>\n",
                panel->colour);
    }
    write_steps(panel, false);
    fprintf(plot->stream,
            "\" fill=\"none\" stroke=\"%s\" stroke-width=\"2\" stroke-linejoin=\"round\"/>\n",
            panel->colour);
}

static void draw_ticks(const struct panel *panel)
{
    int64_t step = 16;

    while ((double)step * MOST_TICKS < panel->plot.x_most)
        step *= 2;
    for (int64_t value = 0; (double)value <= panel->plot.x_most; value += step)
        plot_x_tick(&panel->plot, (double)value, sweep_value(panel->curve->over, value).text);
}

/* Cliffs are labelled from the right, where steps are wide, unless a label is in the way. */
static void label_cliffs(const struct panel *panel)
{
    struct occd_step *const *steps = panel->curve->steps;
    const struct plot *plot = &panel->plot;
    double last_left = SVG_WIDTH, last_y = 0;

    for (size_t i = count_steps(panel->curve) - 1; i-- > 0;) {
        double height = height_of(panel, steps[i], false);
        struct phrase text = sweep_value(panel->curve->over, steps[i]->to);
        double x = plot_x(plot, (double)steps[i]->to), y = plot_y(plot, height) - 6;
        double width = (double)strlen(text.text) * SVG_CHARACTER_WIDTH;
        /* The label keeps clear of the higher step before it. */
        double left = i > 0 && height_of(panel, steps[i - 1], false) > height &&
                              plot_x(plot, (double)steps[i]->from) + 3 > x - width / 2
                          ? plot_x(plot, (double)steps[i]->from) + 3
                          : x - width / 2;
        bool crowded = left + width + 4 > last_left && fabs(y - last_y) < 12;
        bool hidden = left + width > panel->taken_left && left < panel->taken_right &&
                      fabs(y - panel->taken_y) < 12;

        if (height_of(panel, steps[i + 1], false) >= height || crowded || hidden)
            continue;
        svg_dot(plot->stream, x, y + 6, 2.8, panel->colour);
        svg_label(plot->stream, left, y, "start", SVG_INK, text.text);
        last_left = left;
        last_y = y;
    }
}

static void mark_current(struct panel *panel)
{
    struct occd_step *const *steps = panel->curve->steps;
    const struct plot *plot = &panel->plot;
    int64_t current = steps[0]->current;

    while (*steps && (*steps)->to < current)
        steps++;
    const struct occd_step *step = *steps;
    if (!step)
        return;
    double x = plot_x(plot, (double)current), y = plot_y(plot, height_of(panel, step, false));
    struct phrase reading = panel->of_capacity
                                ? phrase_count((int64_t)height_of(panel, step, false), "block")
                                : phrase_percent(step->occupancy);
    struct phrase text =
        phrase_format("now %s: %s", sweep_value(panel->curve->over, current).text, reading.text);
    double width = (double)strlen(text.text) * SVG_CHARACTER_WIDTH;

    panel->taken_left = x + 6 + width < plot->left + plot->width ? x + 6 : x - 6 - width;
    panel->taken_right = panel->taken_left + width;
    panel->taken_y = plot->top + 6;
    svg_line(plot->stream, x, plot->top - 4, x, plot_y(plot, 0), SVG_ORANGE, "4 3");
    svg_label(plot->stream, panel->taken_left, panel->taken_y, "start", SVG_ORANGE, text.text);
    svg_dot(plot->stream, x, y, 5.5, SVG_ORANGE);
}

static void mark_grid(const struct panel *panel, int64_t grid)
{
    const struct plot *plot = &panel->plot;
    double y = plot_y(plot, (double)grid), right = plot->left + plot->width;

    svg_line(plot->stream, plot->left, y, right, y, SVG_INK, "6 4");
    svg_label(plot->stream, right, y - 5, "end", SVG_INK,
              phrase_format("grid of %" PRId64, grid).text);
}

static void draw_panel(FILE *stream, const struct asked *asked, const struct sweep_curve *curve,
                       size_t row, bool of_capacity, int64_t grid)
{
    struct occd_step *const *steps = curve->steps;
    const double column = (SVG_WIDTH - SVG_MARGIN) / 2.0;
    const char *axis = sweep_axis_title(asked->device->vendor, curve->over);
    struct panel panel = {
        .plot = {stream, SVG_MARGIN + AXIS_ROOM + (of_capacity ? column : 0),
                 SVG_HEADER + 34 + (double)row * ROW_HEIGHT, column - AXIS_ROOM - SVG_MARGIN,
                 PLOT_HEIGHT, 0, (double)steps[count_steps(curve) - 1]->to, 100},
        .curve = curve,
        .of_capacity = of_capacity,
        .colour = of_capacity ? SVG_GREEN : SVG_BLUE,
    };
    bool whole_device = proto_given(steps[0]->capacity);
    double highest = of_capacity ? (grid > 1 ? (double)grid : 1) : 100;

    for (size_t i = 0; of_capacity && steps[i]; i++)
        highest = height_of(&panel, steps[i], true) > highest ? height_of(&panel, steps[i], true)
                                                              : highest;
    panel.plot.y_most = highest * LABEL_ROOM;
    plot_frame(&panel.plot,
               phrase_format("%s by %s",
                             !of_capacity   ? "Occupancy"
                             : whole_device ? "Resident blocks"
                                            : "Blocks per SM",
                             axis)
                   .text,
               curve->over == OCCD_OVER_SMEM ? phrase_format("%s, bytes a block", axis).text : axis,
               of_capacity ? plot_round_step(highest, 5) : 25, of_capacity ? "" : "%");
    draw_ticks(&panel);
    draw_curve(&panel);
    if (of_capacity && proto_given(grid))
        mark_grid(&panel, grid);
    mark_current(&panel);
    label_cliffs(&panel);
}

void sweep_write_svg(FILE *stream, const struct asked *asked, const struct occd_answer *answer,
                     const struct sweep_curve *curves, size_t count)
{
    int64_t grid = proto_or(answer->blocks, asked->query->blocks);
    int height = SVG_HEADER + (int)count * ROW_HEIGHT + FOOTER;
    struct phrase subtitle = phrase_format(
        "%s: %s per %s, occupancy %s", phrase_figures(asked->device, asked->query).text,
        phrase_count(answer->blocks_per_sm, "block").text, phrase_unit(asked->device, asked->query),
        phrase_percent(answer->occupancy).text);

    if (answer->verdict)
        subtitle = phrase_format("%s. A grid of %" PRId64 " %s%s.", subtitle.text, grid,
                                 answer->verdict == OCCD_UNCERTAIN ? "is " : "",
                                 phrase_verdict((enum proto_verdict)answer->verdict));
    svg_begin(stream, height, phrase_gpu(asked->device).text, subtitle.text);
    for (size_t row = 0; row < count; row++) {
        for (int of_capacity = 0; curves[row].steps[0] && of_capacity < 2; of_capacity++)
            draw_panel(stream, asked, &curves[row], row, of_capacity, grid);
    }
    svg_label(stream, SVG_MARGIN, height - 16, "start", SVG_MUTED,
              answer->capacity < answer->capacity_max
                  ? "A label gives the last value before a cliff. The solid line is known to fit; "
                    "up to the dotted line is uncertain."
                  : "A label gives the last value before a cliff. Each row varies one figure and "
                    "keeps the others.");
    svg_end(stream);
}
