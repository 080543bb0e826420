/*
 * Asks one question through the public calls, and prints the outcome as test_front_ends.py compares
 * it. The arguments are KEY=VALUE, and those after the word `with` are about another kernel.
 */
#include <occd_inspect.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct kernel {
    struct occd_source source;
    const char *file, *pattern;
};

static void read_argument(char *key, struct occd_query *query, struct kernel *kernel,
                          struct occd_question_parts *parts)
{
    const char *value = strchr(key, '=') + 1;

    key[strcspn(key, "=")] = '\0';
#define TAKE(name, target, from)                                                                   \
    if (strcmp(key, #name) == 0)                                                                   \
    (target) = (from)
#define NUMBER(name) TAKE(name, query->name, strtoll(value, NULL, 10))
    NUMBER(threads);
    NUMBER(regs);
    NUMBER(smem);
    NUMBER(blocks);
    NUMBER(cluster);
    NUMBER(sm_margin);
    NUMBER(wave);
    TAKE(programs, parts->programs, strtoll(value, NULL, 10));
    TAKE(device, query->device, value);
    TAKE(file, kernel->file, value);
    TAKE(kernel, kernel->pattern, value);
    TAKE(as_shown, kernel->source.flags, OCCD_AS_SHOWN);
}

static const struct occd_source *open_source(struct kernel *kernel, struct occd_failure **failure)
{
    if (!kernel->file || *failure)
        return NULL;
    kernel->source.build = occd_build_open(kernel->pattern);
    occd_build_add_path(kernel->source.build, kernel->file, failure);
    return &kernel->source;
}

static void print_notes(const char *const *notes)
{
    for (; *notes; notes++)
        puts(*notes);
}

int main(int argc, char **argv)
{
    struct occd_query queries[2] = {OCCD_QUERY_INIT, OCCD_QUERY_INIT};
    struct kernel kernels[2] = {{.source = OCCD_SOURCE_INIT}, {.source = OCCD_SOURCE_INIT}};
    struct occd_question_parts parts = OCCD_QUESTION_PARTS_INIT;
    occd_client *client = occd_open(NULL);
    struct occd_question *question = NULL;
    struct occd_failure *failure = NULL;
    struct occd_answer *answer = NULL;

    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "with") == 0)
            queries->with_count = 1;
        else
            read_argument(argv[i], &queries[queries->with_count], &kernels[queries->with_count],
                          &parts);
    }
    queries->with = &queries[1];
    parts.query = queries;
    parts.source = open_source(&kernels[0], &failure);
    const struct occd_source *other = open_source(&kernels[1], &failure);
    parts.with_sources = &other;

    int code = failure ? failure->error : occd_make_question(client, &parts, &question, &failure);
    if (question)
        code = occd_fit(client, question->query, &answer);
    if (question && answer) {
        printf("%d %lld %lld %s\n", answer->verdict, (long long)answer->capacity,
               (long long)answer->capacity_max, answer->device);
        print_notes(answer->notes);
        print_notes(question->notes);
    } else {
        printf("error %d\n%s\n", code, failure ? failure->message : occd_error_message(client));
    }
    occd_free(answer);
    occd_free(question);
    occd_free(failure);
    occd_build_close(kernels[0].source.build);
    occd_build_close(kernels[1].source.build);
    occd_close(client);
    return 0;
}
