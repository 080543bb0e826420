/* The parts that occ's charts are made of. */
#ifndef CLI_PRINT_SVG_H
#define CLI_PRINT_SVG_H

#include <stdio.h>

#define SVG_WIDTH 1080
#define SVG_MARGIN 28
#define SVG_HEADER 76
#define SVG_CHARACTER_WIDTH 6.6 /* of a label's digits */

#define SVG_INK "#1f2933"
#define SVG_MUTED "#616e7c"
#define SVG_BLUE "#1f6fb2"
#define SVG_GREEN "#13795b"
#define SVG_ORANGE "#c8500a"

/* Text as it may stand in an element or a quoted attribute, of SVG or HTML. */
void svg_write_escaped(FILE *stream, const char *text);

void svg_begin(FILE *stream, int height, const char *title, const char *subtitle);
void svg_end(FILE *stream);

/* `anchor` is start, middle or end. The text has a white edge, so it can stand over lines. */
void svg_label(FILE *stream, double x, double y, const char *anchor, const char *colour,
               const char *text);
void svg_line(FILE *stream, double x1, double y1, double x2, double y2, const char *colour,
              const char *dashes);
void svg_dot(FILE *stream, double x, double y, double radius, const char *colour);

/* A rectangle of the picture, and the values at its edges. The bottom is 0. */
struct plot {
    FILE *stream;
    double left, top, width, height;
    double x_least, x_most, y_most;
};

double plot_x(const struct plot *plot, double value);
double plot_y(const struct plot *plot, double value);

/* The least of 1, 2, 2.5 and 5 times a power of ten that parts `range` in no more than `parts`. */
double plot_round_step(double range, int parts);

/* Draws the heading, the axes and a rule for each `y_step`, whose label ends in `unit`. */
void plot_frame(const struct plot *plot, const char *heading, const char *x_title, double y_step,
                const char *unit);
void plot_x_tick(const struct plot *plot, double value, const char *text);

#endif
