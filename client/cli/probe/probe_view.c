/* What probes found, for people. */
#include <inttypes.h>

#include "client/cli/print/print.h"
#include "client/cli/probe/probe.h"

void measurements_begin(struct table *table, const char *heading)
{
    table_begin(
        table,
        phrase_format("%s|>threads|>regs|>SGPRs|>smem|>barriers|>cluster|>beside|>model|>driver|>"
                      "counted|>SMs|cooperative|one more|result|conditions",
                      heading)
            .text);
}

static struct phrase conditions(const struct proto_measurement *measurement)
{
    static const char *const loads[] = {"", "", ", GPU busy", ", load unknown"};
    static const char *const setups[] = {"", ", the function's carve-out of 0",
                                         ", the launch's carve-out of 0", ", L1 preferred",
                                         ", in a green context"};
    struct phrase list =
        phrase_format("%s%s%s%s%s", setups[measurement->setup], loads[measurement->load],
                      measurement->forced ? ", forced" : "",
                      measurement->retired ? ", retired, taken under " : "",
                      measurement->retired ? measurement->driver_version : "");

    return list.text[0] ? phrase_format("%s", list.text + strlen(", ")) : list;
}

void measurements_add(struct table *table, const char *label,
                      const struct proto_measurement *measurement)
{
    const struct proto_kernel *kernel = &measurement->kernel;
    bool completed = measurement->cooperative == PROTO_COOPERATIVE_COMPLETED;

    table_text(table, label);
    table_number(table, kernel->threads);
    table_number(table, kernel->regs);
    table_number(table, kernel->sgprs);
    table_text(table,
               phrase_bytes(proto_or(kernel->smem, 0) + proto_or(kernel->static_smem, 0)).text);
    table_number(table, kernel->barriers > 1 ? kernel->barriers : PROTO_UNSET);
    table_number(table, kernel->cluster > 1 ? kernel->cluster
                        : kernel->clustered ? 1
                                            : PROTO_UNSET);
    table_number(table, measurement->beside);
    table_range(table, measurement->model, measurement->model_max);
    table_number(table, measurement->driver);
    table_number(table, measurement->count);
    table_number(table, measurement->sms_reached);
    if (measurement->cooperative && measurement->cooperative_blocks != measurement->count)
        table_cell(table, completed ? STYLE_PLAIN : STYLE_BAD, "%s at %lld",
                   proto_cooperative_names[measurement->cooperative],
                   (long long)measurement->cooperative_blocks);
    else
        table_cell(table, completed ? STYLE_PLAIN : STYLE_BAD, "%s",
                   proto_cooperative_names[measurement->cooperative]);
    table_text(table, proto_cooperative_names[measurement->one_more]);
    table_cell(table, measurement->agrees ? STYLE_GOOD : STYLE_BAD, "%s",
               measurement->agrees ? "agrees" : "DISAGREES");
    table_cell(table, STYLE_DIM, "%s", conditions(measurement).text);
}

#define BAR_CELLS 28
#define CHART_HEIGHT 500

static void print_outcome(bool passed, const char *text)
{
    terminal_paragraph(passed ? STYLE_GOOD : STYLE_BAD, passed ? "  PASSED: " : "  FAILED: ", text);
}

/* These answer questions that the rules leave open, so they are worth a row when they agree too. */
static bool is_open_question(const struct proto_measurement *measurement)
{
    return measurement->kernel.cluster > 1 || measurement->kernel.clustered ||
           measurement->kernel.barriers > 1 || measurement->setup;
}

static void print_counts(const struct proto_probe_result *result, bool briefly)
{
    struct proto_list list = result->measurements;
    size_t failures = 0, tried = 0, refused = 0;
    struct table table;

    measurements_begin(&table, "");
    PROTO_EACH (const struct proto_measurement, measurement, list) {
        failures += !measurement->agrees;
        tried += measurement->one_more != 0;
        refused += measurement->one_more == PROTO_COOPERATIVE_REFUSED;
        if (!briefly || !measurement->agrees || is_open_question(measurement))
            measurements_add(&table, "", measurement);
    }
    table_print(&table, 2);
    if (briefly && tried > 0)
        printf("  the driver refused one block too many in %zu of %zu cooperative launches\n",
               refused, tried);
    struct phrase shapes = phrase_count((int64_t)list.count, "shape");
    if (failures)
        print_outcome(false,
                      phrase_format("the model, the driver and the count disagree on %zu of %s",
                                    failures, shapes.text)
                          .text);
    else
        print_outcome(result->passed,
                      phrase_format("the count agrees with the model on %s%s", shapes.text,
                                    result->passed ? "" : ", but the census met an error")
                          .text);
}

static struct phrase time_taken(double seconds)
{
    return seconds < 1e-3 ? phrase_format("%.1f us", seconds * 1e6)
                          : phrase_format("%.2f ms", seconds * 1e3);
}

static void print_reduction(const struct proto_reduction *reduction)
{
    printf("  %" PRId64 " floats in %s of %" PRId64 " threads, %" PRId64 " timed launches\n",
           reduction->n, phrase_count(reduction->blocks, "block").text, reduction->threads,
           reduction->iterations);
    printf("  time       %s, %.1f times as fast as the CPU (%s)\n",
           time_taken(reduction->seconds).text, reduction->speedup,
           time_taken(reduction->cpu_seconds).text);
    printf("  bandwidth  %.1f GB/s, %.2f of a device-to-device copy (%.1f GB/s)\n", reduction->gbps,
           reduction->copy_ratio, reduction->copy_gbps);
    print_outcome(reduction->correct,
                  phrase_format("the sum is %.9g and the CPU's %.9g, a relative error of %.1e",
                                reduction->sum, reduction->expected, reduction->relative_error)
                      .text);
}

static struct phrase size_name(int64_t elements)
{
    return elements > 0 && !(elements & (elements - 1))
               ? phrase_format("2^%d", __builtin_ctzll((uint64_t)elements))
               : phrase_format("%" PRId64, elements);
}

static double highest_of(struct proto_list list)
{
    double highest = 1;

    PROTO_EACH (const struct proto_pdl_point, point, list) {
        highest = point->plain.p80 > highest ? point->plain.p80 : highest;
        highest = point->pdl.p80 > highest ? point->pdl.p80 : highest;
    }
    return highest;
}

static void add_bandwidth(struct table *table, const struct proto_pdl_point *point, bool pdl,
                          double highest)
{
    const struct proto_bandwidth *bandwidth = pdl ? &point->pdl : &point->plain;

    table_text(table, pdl ? "" : size_name(point->n).text);
    table_text(table, pdl ? "PDL" : "plain");
    table_cell(table, pdl ? STYLE_GOOD : STYLE_ACCENT, "%s",
               terminal_bar(bandwidth->median > 0 && bandwidth->median <= highest
                                ? 1 + (int)(bandwidth->median / highest * (BAR_CELLS - 1))
                                : 0));
    table_cell(table, STYLE_PLAIN, "%.1f", bandwidth->median);
    table_cell(table, STYLE_DIM, "%.1f", bandwidth->p20);
    table_cell(table, STYLE_DIM, "%.1f", bandwidth->p80);
    table_text(
        table,
        pdl ? phrase_format("%+.1f%%", (point->pdl.median / point->plain.median - 1) * 100).text
            : "");
    table_cell(table, STYLE_BAD, "%s", pdl && !point->correct ? "WRONG" : "");
}

static void print_pdl(struct proto_list list)
{
    bool correct = true, graph = true;
    struct table table;

    table_begin(&table, ">elements|launch||>GB/s|>p20|>p80|>gain|");
    PROTO_EACH (const struct proto_pdl_point, point, list) {
        add_bandwidth(&table, point, false, highest_of(list));
        add_bandwidth(&table, point, true, highest_of(list));
        correct &= point->correct;
        graph &= point->graph;
    }
    table_print(&table, 2);
    print_outcome(correct, !correct ? "a chain gave a wrong result"
                           : graph  ? "every result is exact; replayed from a CUDA graph"
                                    : "every result is exact");
}

void probe_print(const struct proto_probe_result *result, bool briefly)
{
    if (result->kind == PROTO_PROBE_CAPACITY)
        print_counts(result, briefly);
    else if (result->reduce.present)
        print_reduction(&result->reduce);
    else
        print_pdl(result->pdl);
    terminal_notes(&result->notes, 0);
}

static const struct proto_bandwidth *bandwidth_at(struct proto_list list, size_t index, bool pdl)
{
    const struct proto_pdl_point *point = (const struct proto_pdl_point *)list.items + index;

    return pdl ? &point->pdl : &point->plain;
}

static void draw_series(const struct plot *plot, struct proto_list list, bool pdl)
{
    const char *colour = pdl ? SVG_ORANGE : SVG_BLUE;
    double legend_y = plot->top + (pdl ? 14 : 34);

    fputs("<polygon points=\"", plot->stream);
    for (size_t i = 0; i < list.count; i++)
        fprintf(plot->stream, "%.1f,%.1f ", plot_x(plot, (double)i),
                plot_y(plot, bandwidth_at(list, i, pdl)->p80));
    for (size_t i = list.count; i-- > 0;)
        fprintf(plot->stream, "%.1f,%.1f ", plot_x(plot, (double)i),
                plot_y(plot, bandwidth_at(list, i, pdl)->p20));
    fprintf(plot->stream, "\" fill=\"%s\" fill-opacity=\"0.15\"/>\n<polyline points=\"", colour);
    for (size_t i = 0; i < list.count; i++)
        fprintf(plot->stream, "%.1f,%.1f ", plot_x(plot, (double)i),
                plot_y(plot, bandwidth_at(list, i, pdl)->median));
    fprintf(plot->stream, "\" fill=\"none\" stroke=\"%s\" stroke-width=\"2\"/>\n", colour);
    for (size_t i = 0; i < list.count; i++) {
        double median = bandwidth_at(list, i, pdl)->median, x = plot_x(plot, (double)i);

        svg_dot(plot->stream, x, plot_y(plot, median), 4, colour);
        if (pdl)
            svg_label(
                plot->stream, x, plot_y(plot, median) - 10, "middle", colour,
                phrase_format("%+.0f%%", (median / bandwidth_at(list, i, false)->median - 1) * 100)
                    .text);
    }
    svg_dot(plot->stream, plot->left + 16, legend_y - 4, 5, colour);
    svg_label(plot->stream, plot->left + 28, legend_y, "start", colour,
              pdl ? "with programmatic dependent launch" : "plain launches");
}

void probe_write_pdl_svg(FILE *stream, const struct proto_device *device, struct proto_list list)
{
    struct plot plot = {stream,
                        SVG_MARGIN + 46,
                        SVG_HEADER + 34,
                        SVG_WIDTH - 2 * SVG_MARGIN - 46,
                        CHART_HEIGHT - SVG_HEADER - 94,
                        -0.5,
                        (double)list.count - 0.5,
                        highest_of(list) * 1.15};

    svg_begin(stream, CHART_HEIGHT, phrase_device(device).text,
              "A chain of vector adds, each reading the last one's output. Lines are medians; "
              "bands reach from the 20th to the 80th percentile.");
    plot_frame(&plot, "Bandwidth in GB/s", "elements", plot_round_step(plot.y_most, 6), "");
    for (size_t i = 0; i < list.count; i++)
        plot_x_tick(&plot, (double)i,
                    size_name(((const struct proto_pdl_point *)list.items)[i].n).text);
    draw_series(&plot, list, false);
    draw_series(&plot, list, true);
    svg_end(stream);
}
