/*
 * Prints the largest safe grid of a kernel in a build. It needs no service.
 *
 *     cc grid_of_build.c $(pkg-config --cflags --libs occd-inspect)
 *     ./a.out libtrain.so 'allreduce*' h100-sxm
 */
#include <occd_inspect.h>
#include <stdio.h>

static void print_lines(FILE *file, const char *const *lines)
{
    for (; *lines; lines++)
        fprintf(file, "  %s\n", *lines);
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fputs("usage: grid_of_build FILE KERNEL [DEVICE]\n", stderr);
        return 2;
    }
    occd_client *client = occd_open_or_start(NULL);
    struct occd_source source = OCCD_SOURCE_INIT;
    struct occd_query query = OCCD_QUERY_INIT;
    struct occd_failure *failure = NULL;
    struct occd_filled *filled = NULL;
    struct occd_answer *answer = NULL;

    source.build = occd_build_open(argv[2]);
    query.device = argv[3];
    query.threads = 256;
    query.smem = 0;
    if (occd_build_add_path(source.build, argv[1], &failure) != OCCD_OK ||
        occd_fill(client, &source, &query, &filled, &failure) != OCCD_OK) {
        fprintf(stderr, "%s\n", failure ? failure->message : "out of memory");
        if (failure)
            print_lines(stderr, failure->candidates);
    } else if (occd_occupancy(client, &query, &answer) != OCCD_OK) {
        fprintf(stderr, "%s\n", occd_error_message(client));
    } else {
        printf("launch at most %lld blocks\n", (long long)answer->capacity);
        print_lines(stdout, filled->notes);
        print_lines(stdout, answer->notes);
    }
    int status = answer ? 0 : 1;
    occd_free(answer);
    occd_free(filled);
    occd_free(failure);
    occd_build_close(source.build);
    occd_close(client);
    return status;
}
