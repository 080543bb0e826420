/* occd's entry point: sets the process up, and runs the daemon. */
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/daemon.h"

static void prepare_process(void)
{
    /* Otherwise a client or a file could get the descriptor that the log is written to. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            exit(EXIT_FAILURE);
    }
    /* A client that has gone, or a file size limit, is an error to handle and not an end. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* One thread each for the cache, the driver's files and the inventory. */
    setenv("UV_THREADPOOL_SIZE", "3", 1);
    /*
     * A batch finds the last one's pages, which is a tenth of its time. Larger buffers go back to
     * the system when freed, and the threads share one heap.
     */
    mallopt(M_MMAP_THRESHOLD, 2 << 20);
    mallopt(M_TRIM_THRESHOLD, 4 << 20);
    mallopt(M_ARENA_MAX, 2);
}

int main(int argc, char **argv)
{
    static struct daemon daemon;
    struct proto_error error;

    options_parse(&daemon.options, argc, argv);
    prepare_process();
    int result = daemon_init(&daemon, &error);
    if (result == 0) {
        result = daemon_start(&daemon, &error);
        uv_run(&daemon.loop, UV_RUN_DEFAULT);
        daemon_free(&daemon);
    }
    if (result == 0)
        return EXIT_SUCCESS;
    log_event(&daemon.log, LOG_ERR, "%s", error.message);
    return error.code == PROTO_INVALID ? 2 : EXIT_FAILURE;
}
