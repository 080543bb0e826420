/* An audit as one page that needs no other file. Its style and script are in page.html. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/audit/audit.h"
#include "client/cli/fit/views.h"

#define OPEN_CARDS 2
#define NAME_ROOM 100

static const char page_head[] = {
#include "audit_page.inc"
    0};

static void put(FILE *stream, const char *before, const char *text, const char *after)
{
    fputs(before, stream);
    svg_write_escaped(stream, text);
    fputs(after, stream);
}

static void put_lines(FILE *stream, const char *before, const char *const *lines)
{
    for (; *lines; lines++)
        put(stream, before, spelling_of(*lines).text, "</p>\n");
}

static void put_term(FILE *stream, const char *term, const char *marked)
{
    if (!marked[0])
        return;
    fprintf(stream, "<dt>%s</dt>", term);
    put(stream, "<dd>", spelling_of(marked).text, "</dd>\n");
}

static struct phrase range_of(int64_t low, int64_t high)
{
    if (!proto_given(high))
        return (struct phrase){""};
    return phrase_format(low == high ? "%" PRId64 : "%" PRId64 "&ndash;%" PRId64, low, high);
}

static void write_header(const struct occd_audit *audit, const char *const *inputs, FILE *stream)
{
    fputs("<header><h1>Audit of kernels that wait</h1>\n<p class=\"inputs\">", stream);
    for (; *inputs; inputs++)
        put(stream, "<code>", *inputs, "</code> ");
    fputs("</p>\n", stream);
    put_lines(stream, "<p class=\"heading\">", audit->heading);
    fputs("<ul class=\"tally\">", stream);
    for (enum occd_outcome finding = OCCD_TOO_LARGE; finding <= OCCD_SAFE; finding++) {
        int64_t count = audit->launches[finding] + audit->kernels[finding] + audit->files[finding];

        fprintf(stream, "<li class=\"%s\"><b>%" PRId64 "</b> %s</li>",
                count ? occd_outcome_name(finding) : "none", count, audit_finding_phrase(finding));
    }
    put(stream, "</ul>\n<p>", audit->tally, "</p>\n");
    put_lines(stream, "<p>", audit->warnings);
    fputs("</header>\n", stream);
}

static void write_chart(const struct occd_finding *finding, FILE *stream)
{
    const struct occd_chart *chart = finding->chart;

    fputs("<figure>", stream);
    sweep_write_svg(stream, &(struct asked){finding->gpu->device, chart->query}, chart->answer,
                    &(struct sweep_curve){chart->over, (struct occd_step **)chart->steps}, 1);
    if (chart->narrowed)
        fputs("<figcaption>The chart shows the known figures, without what the input leaves "
              "open.</figcaption>",
              stream);
    fputs("</figure>\n", stream);
}

static void write_instances(const struct occd_audit_family *family, FILE *stream)
{
    char **names = audit_row_names(family, NAME_ROOM);

    fprintf(stream,
            "<details class=\"instances\"><summary>All %s</summary><div class=\"scroll\"><table>"
            "<tr><th>kernel<th>waits<th>file<th>threads<th>blocks<th>capacity\n",
            audit_family_size(family).text);
    for (size_t i = 0; i < family->count; i++) {
        const struct occd_finding *worst = family->rows[i]->worst;
        const char *slash = strrchr(worst->file, '/');

        put(stream, "<tr><td class=\"name\"><details><summary>", names[i], "</summary>");
        put(stream, "<code>", worst->demangled, "</code></details>");
        put(stream, "<td>", worst->need, "");
        put(stream, "<td title=\"", worst->file, "\">");
        put(stream, "",
            phrase_format("%.*s", (int)strcspn(slash ? slash + 1 : worst->file, ")"),
                          slash ? slash + 1 : worst->file)
                .text,
            "");
        fprintf(stream, "<td>%s<td>%s<td>%s\n", range_of(worst->threads, worst->threads).text,
                range_of(worst->blocks, worst->blocks).text,
                range_of(worst->capacity, worst->capacity_max).text);
    }
    fputs("</table></div></details>\n", stream);
}

static void write_card(const struct occd_audit *audit, size_t number, FILE *stream)
{
    const struct occd_audit_family *family = audit->families[number];
    const struct occd_finding *worst = family->rows[0]->worst;

    fprintf(stream,
            "<details class=\"card\" id=\"f%zu\"%s><summary><span class=\"badge %s\">%s</span>",
            number, number < OPEN_CARDS && family->finding <= OCCD_SUSPECT ? " open" : "",
            occd_outcome_name(family->finding), audit_finding_phrase(family->finding));
    put(stream, "<code>", family->name, "</code>");
    fprintf(stream, "<span>%s</span><span>%s</span><span>%s%s</span></summary>\n<dl>",
            worst->kernel ? worst->need : "", audit_family_size(family).text,
            proto_given(family->capacity_max) ? "capacity " : "",
            range_of(family->capacity, family->capacity_max).text);
    put(stream, family->count > 1 ? "<dt>Worst</dt><dd><code>" : "<dt>Name</dt><dd><code>",
        worst->demangled, "</code></dd>\n");
    put_term(stream, "Where", audit->gpus[1] ? worst->where : "");
    put_term(stream, "Launch", worst->launch);
    put_term(stream, "Capacity", worst->room);
    put_term(stream, "Cause", worst->cause);
    put_term(stream, "Change", worst->change);
    for (const char *const *note = worst->notes; *note; note++)
        put_term(stream, "Note", *note);
    put_term(stream, "Why 0", worst->capacity == 0 && worst->notes[0] ? "" : family->why_zero);
    if (worst->file[0])
        put(stream, "<dt>File</dt><dd><code>", worst->file, "</code></dd>");
    fputs("</dl>\n", stream);
    if (family->count > 1)
        write_instances(family, stream);
    if (worst->chart)
        write_chart(worst, stream);
    fputs("</details>\n", stream);
}

/* A cell is COLUMN,FINDING,CAPACITY,CAPACITY_MAX, for all of a family on one GPU. */
static void write_matrix_row(const struct occd_audit_family *family, size_t gpu_count, FILE *stream)
{
    struct occd_finding *cells = cli_allocated(calloc(gpu_count, sizeof *cells));
    const char *need = family->rows[0]->worst->need;
    int64_t blocks = OCCD_UNSET;

    for (const struct occd_audit_row *const *row = family->rows; *row; row++) {
        for (const struct occd_finding *const *each = (*row)->findings; *each; each++) {
            const struct occd_finding *found = *each;
            struct occd_finding *cell = &cells[found->gpu->index];

            if (!cell->finding)
                *cell = *found;
            cell->finding = found->finding < cell->finding ? found->finding : cell->finding;
            cell->capacity = least_of(cell->capacity, found->capacity);
            cell->capacity_max = most_of(cell->capacity_max, found->capacity_max);
            blocks = most_of(blocks, found->blocks);
        }
    }
    fprintf(stream, "<li data-finding=\"%s\" data-waits=\"%s\" data-count=\"%zu\"",
            occd_outcome_name(family->finding), need, family->count);
    if (proto_given(blocks))
        fprintf(stream, " data-blocks=\"%" PRId64 "\"", blocks);
    fputs(" data-cells=\"", stream);
    for (size_t i = 0; i < gpu_count; i++) {
        if (cells[i].finding)
            fprintf(stream, "%zu,%d,%" PRId64 ",%" PRId64 " ", i, cells[i].finding - OCCD_TOO_LARGE,
                    cells[i].capacity, proto_or(cells[i].capacity_max, -1));
    }
    put(stream, "\">", family->name, "</li>\n");
    free(cells);
}

static void write_matrix(const struct occd_audit *audit, FILE *stream)
{
    size_t count = 0;

    fputs("<section id=\"matrix\"><h2>Families by GPU</h2>\n"
          "<noscript>The matrix needs JavaScript.</noscript></section>\n<ol id=\"gpus\" hidden>\n",
          stream);
    for (; audit->gpus[count]; count++) {
        put(stream, "<li title=\"", audit->gpus[count]->description, "\">");
        put(stream, "", audit->gpus[count]->device->id, "</li>\n");
    }
    fputs("</ol>\n<ol id=\"rows\" hidden>\n", stream);
    for (const struct occd_audit_family *const *family = audit->families; *family; family++)
        write_matrix_row(*family, count, stream);
    fputs("</ol>\n", stream);
}

void audit_write_html(const struct occd_audit *audit, const char *const *inputs, FILE *stream)
{
    fputs(page_head, stream);
    write_header(audit, inputs, stream);
    fputs("<h2>Findings by family</h2>\n<div id=\"findings\">\n", stream);
    for (size_t i = 0; audit->families[i]; i++)
        write_card(audit, i, stream);
    fputs("</div>\n", stream);
    if (!audit->families[0])
        fputs("<p>There is none. That no wait was found is no proof that there is none.</p>\n",
              stream);
    else if (audit->gpus[0] && audit->gpus[1])
        write_matrix(audit, stream);
    fprintf(stream, "<footer>Made by occ %s.</footer>\n", occd_version());
}
