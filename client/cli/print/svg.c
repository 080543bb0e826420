/* The parts that occ's charts are made of. */
#include "client/cli/print/print.h"

#define RULE "#e4e7eb"
#define AXIS "#9aa5b1"

void svg_write_escaped(FILE *stream, const char *text)
{
    for (; *text; text++) {
        if (strchr("<>&\"", *text))
            fprintf(stream, "&#%d;", *text);
        else
            fputc(*text, stream);
    }
}

static void write_text(FILE *stream, double x, double y, const char *attributes, const char *text)
{
    fprintf(stream, "<text x=\"%.1f\" y=\"%.1f\" %s>", x, y, attributes);
    svg_write_escaped(stream, text);
    fputs("</text>\n", stream);
}

void svg_begin(FILE *stream, int height, const char *title, const char *subtitle)
{
    fprintf(stream,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d "
            "%d\" role=\"img\" "
            "font-family=\"Helvetica, Arial, sans-serif\" font-size=\"12\" fill=\"" SVG_INK
            "\">\n<title>",
            SVG_WIDTH, height, SVG_WIDTH, height);
    svg_write_escaped(stream, title);
    fputs("</title>\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n", stream);
    write_text(stream, SVG_MARGIN, 36, "font-size=\"19\" font-weight=\"bold\"", title);
    write_text(stream, SVG_MARGIN, 58, "font-size=\"13\" fill=\"" SVG_MUTED "\"", subtitle);
}

void svg_end(FILE *stream)
{
    fputs("</svg>\n", stream);
}

void svg_label(FILE *stream, double x, double y, const char *anchor, const char *colour,
               const char *text)
{
    /* The text is drawn twice, since not every viewer knows paint-order. */
    write_text(
        stream, x, y,
        phrase_format("text-anchor=\"%s\" fill=\"white\" stroke=\"white\" stroke-width=\"3\" "
                      "stroke-linejoin=\"round\" aria-hidden=\"true\"",
                      anchor)
            .text,
        text);
    write_text(stream, x, y, phrase_format("text-anchor=\"%s\" fill=\"%s\"", anchor, colour).text,
               text);
}

static void write_heading(FILE *stream, double x, double y, const char *text)
{
    write_text(stream, x, y, "font-size=\"14\" font-weight=\"bold\"", text);
}

void svg_line(FILE *stream, double x1, double y1, double x2, double y2, const char *colour,
              const char *dashes)
{
    fprintf(stream,
            "<line x1=\"%.1f\" y1=\"%.1f\" x2=\"%.1f\" y2=\"%.1f\" stroke=\"%s\" "
            "stroke-dasharray=\"%s\"/>\n",
            x1, y1, x2, y2, colour, dashes);
}

void svg_dot(FILE *stream, double x, double y, double radius, const char *colour)
{
    fprintf(stream, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"%.1f\" fill=\"%s\" stroke=\"white\"/>\n",
            x, y, radius, colour);
}

double plot_x(const struct plot *plot, double value)
{
    double range = plot->x_most - plot->x_least;

    return plot->left + (range > 0 ? (value - plot->x_least) / range : 0.5) * plot->width;
}

double plot_y(const struct plot *plot, double value)
{
    return plot->top + plot->height * (1 - value / plot->y_most);
}

double plot_round_step(double range, int parts)
{
    static const double factors[] = {1, 2, 2.5, 5};

    for (int64_t power = 1; power < INT64_MAX / 10; power *= 10) {
        for (size_t i = 0; i < sizeof factors / sizeof factors[0]; i++) {
            double step = factors[i] * (double)power;

            if (step * parts >= range && step == (double)(int64_t)step)
                return step;
        }
    }
    return range;
}

void plot_frame(const struct plot *plot, const char *heading, const char *x_title, double y_step,
                const char *unit)
{
    double right = plot->left + plot->width, bottom = plot->top + plot->height;

    write_heading(plot->stream, plot->left, plot->top - 14, heading);
    for (int i = 0; i * y_step <= plot->y_most; i++) {
        double y = plot_y(plot, i * y_step);

        svg_line(plot->stream, plot->left, y, right, y, i ? RULE : AXIS, "none");
        write_text(plot->stream, plot->left - 8, y + 4,
                   "text-anchor=\"end\" fill=\"" SVG_MUTED "\"",
                   phrase_format("%.0f%s", i * y_step, unit).text);
    }
    write_text(plot->stream, plot->left + plot->width / 2, bottom + 37,
               "text-anchor=\"middle\" fill=\"" SVG_MUTED "\"", x_title);
}

void plot_x_tick(const struct plot *plot, double value, const char *text)
{
    double x = plot_x(plot, value), bottom = plot->top + plot->height;

    svg_line(plot->stream, x, bottom, x, bottom + 4, AXIS, "none");
    write_text(plot->stream, x, bottom + 18, "text-anchor=\"middle\" fill=\"" SVG_MUTED "\"", text);
}
