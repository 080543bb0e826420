/* A sweep as a picture: a row for each resource, with occupancy beside capacity. */
#include <inttypes.h>

#include "client/cli/fit/sweep_view.h"
#include "client/cli/print/svg.h"

#define ROW_HEIGHT 272
#define PLOT_HEIGHT 186
#define AXIS_ROOM 46    /* for the labels left of a plot */
#define LABEL_ROOM 1.22 /* above the highest step */
#define FOOTER 30
#define MOST_TICKS 8

struct panel {
    struct plot plot;
    const struct proto_curve *curve;
    bool of_capacity;
    const char *colour;
    double taken_left, taken_right, taken_y; /* by the current point's label */
};

static double height_of(const struct panel *panel, const struct proto_step *step, bool at_most)
{
    if (!panel->of_capacity)
        return step->occupancy * 100;
    return (double)(!proto_given(step->capacity) ? step->blocks_per_sm
                    : at_most                    ? step->capacity_max
                                                 : step->capacity);
}

static void write_steps(const struct panel *panel, bool at_most)
{
    const struct proto_step *steps = panel->curve->steps.items;
    const struct plot *plot = &panel->plot;

    fprintf(plot->stream, "<path d=\"M%.1f %.1f", plot->left,
            plot_y(plot, height_of(panel, steps, at_most)));
    for (size_t i = 0; i < panel->curve->steps.count; i++)
        fprintf(plot->stream, "V%.1fH%.1f", plot_y(plot, height_of(panel, &steps[i], at_most)),
                plot_x(plot, (double)steps[i].to));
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

static double magnitude(double value)
{
    return value < 0 ? -value : value;
}

/* From the right, where steps are wide, and only as many as do not run into each other. */
static void label_cliffs(const struct panel *panel)
{
    const struct proto_step *steps = panel->curve->steps.items;
    const struct plot *plot = &panel->plot;
    double last_left = SVG_WIDTH, last_y = 0;

    for (size_t i = panel->curve->steps.count - 1; i-- > 0;) {
        double height = height_of(panel, &steps[i], false);
        struct phrase text = sweep_value(panel->curve->over, steps[i].to);
        double x = plot_x(plot, (double)steps[i].to), y = plot_y(plot, height) - 6;
        double width = (double)strlen(text.text) * SVG_CHARACTER_WIDTH;
        /* Clear of the higher step before it. */
        double left = i > 0 && height_of(panel, &steps[i - 1], false) > height &&
                              plot_x(plot, (double)steps[i].from) + 3 > x - width / 2
                          ? plot_x(plot, (double)steps[i].from) + 3
                          : x - width / 2;
        bool crowded = left + width + 4 > last_left && magnitude(y - last_y) < 12;
        bool hidden = left + width > panel->taken_left && left < panel->taken_right &&
                      magnitude(y - panel->taken_y) < 12;

        if (height_of(panel, &steps[i + 1], false) >= height || crowded || hidden)
            continue;
        svg_dot(plot->stream, x, y + 6, 2.8, panel->colour);
        svg_label(plot->stream, left, y, "start", SVG_INK, text.text);
        last_left = left;
        last_y = y;
    }
}

static void mark_current(struct panel *panel)
{
    const struct proto_step *step = panel->curve->steps.items,
                            *end = step + panel->curve->steps.count;
    const struct plot *plot = &panel->plot;
    int64_t current = panel->curve->current;

    while (step < end && step->to < current)
        step++;
    if (step == end)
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

static void draw_panel(FILE *stream, const struct posed *posed, const struct proto_curve *curve,
                       size_t row, bool of_capacity, int64_t grid)
{
    const struct proto_step *steps = curve->steps.items;
    const double column = (SVG_WIDTH - SVG_MARGIN) / 2.0;
    const char *axis = sweep_axis_title(posed->device->vendor, curve->over);
    struct panel panel = {
        .plot = {stream, SVG_MARGIN + AXIS_ROOM + (of_capacity ? column : 0),
                 SVG_HEADER + 34 + (double)row * ROW_HEIGHT, column - AXIS_ROOM - SVG_MARGIN,
                 PLOT_HEIGHT, 0, (double)steps[curve->steps.count - 1].to, 100},
        .curve = curve,
        .of_capacity = of_capacity,
        .colour = of_capacity ? SVG_GREEN : SVG_BLUE,
    };
    bool whole_device = proto_given(steps->capacity);
    double highest = of_capacity ? (grid > 1 ? (double)grid : 1) : 100;

    for (size_t i = 0; of_capacity && i < curve->steps.count; i++)
        highest = height_of(&panel, &steps[i], true) > highest ? height_of(&panel, &steps[i], true)
                                                               : highest;
    panel.plot.y_most = highest * LABEL_ROOM;
    plot_frame(&panel.plot,
               phrase_format("%s by %s",
                             !of_capacity   ? "Occupancy"
                             : whole_device ? "Resident blocks"
                                            : "Blocks per SM",
                             axis)
                   .text,
               curve->over == PROTO_OVER_SMEM ? phrase_format("%s, bytes a block", axis).text
                                              : axis,
               of_capacity ? plot_round_step(highest, 5) : 25, of_capacity ? "" : "%");
    draw_ticks(&panel);
    draw_curve(&panel);
    if (of_capacity && proto_given(grid))
        mark_grid(&panel, grid);
    mark_current(&panel);
    label_cliffs(&panel);
}

void sweep_write_svg(FILE *stream, const struct posed *posed, const struct proto_sweep *sweep)
{
    const struct proto_curve *curves = sweep->curves.items;
    const struct proto_answer *answer = &sweep->answer;
    int64_t grid = proto_or(answer->blocks, posed->query.blocks);
    int height = SVG_HEADER + (int)sweep->curves.count * ROW_HEIGHT + FOOTER;
    struct phrase subtitle = phrase_format("%s: %s per %s, occupancy %s",
                                           phrase_kernel(posed->device, &posed->query.kernel).text,
                                           phrase_count(answer->blocks_per_sm, "block").text,
                                           phrase_block_home(posed->device, &posed->query.kernel),
                                           phrase_percent(answer->occupancy).text);

    if (answer->verdict)
        subtitle = phrase_format("%s. A grid of %" PRId64 " %s%s.", subtitle.text, grid,
                                 answer->verdict == PROTO_UNCERTAIN ? "is " : "",
                                 phrase_verdict(answer->verdict));
    svg_begin(stream, height, phrase_device(posed->device).text, subtitle.text);
    for (size_t row = 0; row < sweep->curves.count; row++) {
        for (int of_capacity = 0; curves[row].steps.count > 0 && of_capacity < 2; of_capacity++)
            draw_panel(stream, posed, &curves[row], row, of_capacity, grid);
    }
    svg_label(stream, SVG_MARGIN, height - 16, "start", SVG_MUTED,
              answer->capacity < answer->capacity_max
                  ? "A label gives the last value before a cliff. The solid line is known to fit; "
                    "up to the dotted line is uncertain."
                  : "A label gives the last value before a cliff. Each row varies one figure and "
                    "keeps the others.");
    svg_end(stream);
}
