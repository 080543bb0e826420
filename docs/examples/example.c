/* cc example.c $(pkg-config --cflags --libs occd) && ./a.out h100-sxm */
#include <occd.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    occd_client *client = occd_open(NULL);
    struct occd_query query = OCCD_QUERY_INIT;
    struct occd_answer *answer;

    query.device = argc > 1 ? argv[1] : "0";
    query.threads = 256;
    query.regs = 96;
    query.smem = 48 * 1024;

    int error = occd_occupancy(client, &query, &answer);
    if (error == OCCD_OK) {
        printf("%s: launch at most %lld blocks\n", answer->device, (long long)answer->capacity);
        for (const char *const *note = answer->notes; *note; note++)
            printf("note: %s\n", *note);
    } else {
        fprintf(stderr, "%s\n", occd_error_message(client));
    }
    occd_free(answer);
    occd_close(client);
    return error != OCCD_OK;
}
