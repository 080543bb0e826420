/* An audit as one page that needs no other file. Its style and script are in page.html. */
#include <inttypes.h>

#include "client/cli/audit/explain.h"
#include "client/cli/audit/gpus.h"
#include "client/cli/audit/report.h"
#include "client/cli/fit/views.h"
#include "client/cli/print/svg.h"
#include "client/lib/request.h"

#define MOST_CARDS 200
#define OPEN_CARDS 3

static const char page_head[] = {
#include "audit_page.inc"
    0};

static void put(FILE *stream, const char *before, const char *text, const char *after)
{
    fputs(before, stream);
    svg_write_escaped(stream, text);
    fputs(after, stream);
}

static void write_header(const struct audit *audit, FILE *stream)
{
    struct proto_notes lines = {0};

    fputs("<header><h1>Audit of kernels that wait</h1>\n<p class=\"inputs\">", stream);
    for (const char *const *input = audit->inputs; *input; input++)
        put(stream, "<code>", *input, "</code> ");
    fputs("</p>\n<ul class=\"tally\">", stream);
    for (enum audit_finding finding = 0; finding <= AUDIT_SAFE; finding++) {
        size_t count = audit->launch_tally[finding] + audit->kernel_tally[finding];

        fprintf(stream, "<li class=\"%s\"><b>%zu</b> %s</li>",
                count ? audit_finding_names[finding] : "none", count,
                audit_finding_phrase(finding));
    }
    fputs("</ul>\n", stream);
    audit_summarize(audit, &lines);
    for (const char *line = NULL; (line = proto_next_note(&lines, line));)
        put(stream, "<p>", line, "</p>\n");
    fputs("</header>\n", stream);
}

/* Over the resource that limits it. A kernel with no launch has yet to choose its block size. */
static enum proto_axis axis_for(const struct audit_case *item, const struct proto_query *query,
                                const struct proto_answer *answer)
{
    bool fixed = proto_given(query->required_threads);

    if (item->finding == AUDIT_LIMIT && !fixed)
        return PROTO_OVER_THREADS;
    if (answer->limiters & 1u << PROTO_SHARED_MEMORY)
        return PROTO_OVER_SMEM;
    return fixed || answer->limiters & 1u << PROTO_REGISTERS ? PROTO_OVER_REGS : PROTO_OVER_THREADS;
}

static void write_chart(struct audit *audit, const struct audit_case *item,
                        struct audit_question *question, FILE *stream)
{
    struct proto_query *query = &question->posed.query;
    struct proto_answer answer;

    if (question->refusal.code || query->cannot_load[0] || !proto_given(query->kernel.regs))
        return;
    bool narrowed = audit_take_as_read(query);
    if (!audit_ask(audit, question, &answer))
        return;
    struct occd_query shown = OCCD_QUERY_INIT, with[PROTO_MAX_WITH];
    struct occd_device device = request_show_device(question->posed.device);
    struct sweep_curve curve = {(enum occd_axis)axis_for(item, query, &answer)};
    struct occd_answer *current;

    for (size_t i = 0; i < query->with.count; i++) {
        const struct proto_shape *other = (const struct proto_shape *)query->with.items + i;
        struct proto_query own;

        proto_init(&proto_query_message, &own);
        own.kernel = other->kernel, own.build = other->build, own.blocks = other->blocks;
        with[i] = shown;
        request_write(&own, &with[i]);
    }
    request_write(query, &shown);
    shown.device = query->device, shown.with = with, shown.with_count = query->with.count;
    if (occd_occupancy(session_client(&audit->session), &shown, &current) != OCCD_OK ||
        occd_sweep(audit->session.client, &shown, curve.over, &curve.steps) != OCCD_OK)
        session_die(&audit->session);
    fputs("<figure>", stream);
    sweep_write_svg(stream, &(struct asked){&device, &shown}, current, &curve, 1);
    occd_free(current);
    occd_free((void *)curve.steps);
    if (narrowed)
        fputs("<figcaption>The chart shows the known figures, without what the input leaves "
              "open.</figcaption>",
              stream);
    fputs("</figure>\n", stream);
}

static void write_card(struct audit *audit, const struct audit_subject *subject, size_t number,
                       FILE *stream)
{
    const struct audit_case *item = subject->featured;
    struct audit_question question;
    struct audit_explanation explanation;

    audit_explain(audit, item, &question, &explanation);
    fprintf(stream,
            "<details class=\"card\" id=\"f%zu\"%s><summary><span class=\"badge %s\">%s</span>",
            number, number < OPEN_CARDS && item->finding <= AUDIT_SUSPECT ? " open" : "",
            audit_finding_names[item->finding], audit_finding_phrase(item->finding));
    put(stream, "<code>", item->kernel->demangled, "</code></summary>\n<dl>");
    put(stream, "<dt>Where</dt><dd>", audit_where(audit, subject).text, "</dd>\n");
    put(stream, "<dt>Launch</dt><dd>", explanation.launch.text, "</dd>\n");
    put(stream, "<dt>Capacity</dt><dd>", explanation.capacity.text, "</dd>\n");
    put(stream, "<dt>Cause</dt><dd>", explanation.cause.text, "</dd>\n");
    if (explanation.change.text[0])
        put(stream, "<dt>Change</dt><dd><b>", explanation.change.text, "</b></dd>\n");
    for (const char *note = NULL; (note = proto_next_note(&explanation.notes, note));)
        put(stream, "<dt>Note</dt><dd>", note, "</dd>\n");
    put(stream, "<dt>File</dt><dd><code>", item->kernel->file, "</code></dd></dl>\n");
    write_chart(audit, item, &question, stream);
    fputs("</details>\n", stream);
}

static void write_cards(struct audit *audit, FILE *stream)
{
    size_t count = 0;

    fputs("<h2>Findings</h2>\n<div id=\"findings\">\n", stream);
    ARRAY_EACH (struct audit_subject *, subject, audit->subjects) {
        if ((*subject)->finding <= AUDIT_SAFE && count++ < MOST_CARDS)
            write_card(audit, *subject, count - 1, stream);
    }
    fputs("</div>\n", stream);
    if (count == 0)
        fputs("<p>There is none. That no wait was found is no proof that there is none.</p>\n",
              stream);
    if (count > MOST_CARDS)
        fprintf(stream, "<p>These are the first %d of %zu. The matrix has them all.</p>\n",
                MOST_CARDS, count);
}

/* A cell is COLUMN,FINDING,CAPACITY,CAPACITY_MAX. A large matrix is drawn a page at a time. */
static void write_row(const struct audit *audit, const struct audit_subject *subject, FILE *stream)
{
    const struct audit_case *featured = subject->featured;

    fprintf(stream, "<li data-finding=\"%s\" data-waits=\"%s\"",
            audit_finding_names[subject->finding], audit_need_phrase(featured->need));
    if (proto_given(featured->threads))
        fprintf(stream, " data-threads=\"%" PRId64 "\"", featured->threads);
    if (proto_given(featured->room.blocks))
        fprintf(stream, " data-blocks=\"%" PRId64 "\"", featured->room.blocks);
    fputs(" data-cells=\"", stream);
    ARRAY_EACH (struct audit_case, item, subject->cases) {
        fprintf(stream, "%td,%d,%" PRId64 ",%" PRId64 " ",
                item->gpu - (const struct audit_gpu *)audit->gpus.data, item->finding,
                item->room.crowded, proto_or(item->room.capacity_max, -1));
    }
    put(stream, "\">", featured->kernel->demangled, "</li>\n");
}

static void write_matrix(const struct audit *audit, FILE *stream)
{
    fputs("<section id=\"matrix\"><h2>Kernels by GPU</h2>\n"
          "<noscript>The matrix needs JavaScript.</noscript></section>\n<ol id=\"gpus\" hidden>\n",
          stream);
    ARRAY_EACH (struct audit_gpu, gpu, audit->gpus) {
        put(stream, "<li title=\"", audit_gpu_phrase(gpu).text, "\">");
        put(stream, "", gpu->device.id, "</li>\n");
    }
    fputs("</ol>\n<ol id=\"rows\" hidden>\n", stream);
    ARRAY_EACH (struct audit_subject *, subject, audit->subjects) {
        if ((*subject)->featured)
            write_row(audit, *subject, stream);
    }
    fputs("</ol>\n", stream);
}

void audit_write_html(struct audit *audit, FILE *stream)
{
    fputs(page_head, stream);
    write_header(audit, stream);
    write_cards(audit, stream);
    write_matrix(audit, stream);
    fprintf(stream, "<footer>Made by occ %s.</footer>\n", occd_version());
}
