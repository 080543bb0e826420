/* occd's entry point: reads the flags, sets the process up, and runs the daemon. */
#include <fcntl.h>
#include <getopt.h>
#include <grp.h>
#include <malloc.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/daemon.h"
#include "proto/base/limits.h"

#define DEFAULT_DB "/var/lib/occd/occd.db"
#define ENUMERATION_SECONDS 20
#define PROBE_SILENCE_SECONDS 30
#define LONGEST_SYSROOT 200

static const char help[] =
    "Usage: occd [OPTION]...\n"
    "Answer occupancy and does-it-fit questions about this node's GPUs.\n"
    "occd stays in the foreground. SIGHUP looks for GPUs again; SIGTERM stops it.\n"
    "\n"
    "Options:\n"
    "  --socket PATH             listen here (default " PROTO_DEFAULT_SOCKET ")\n"
    "  --db PATH                 the cache (default " DEFAULT_DB ")\n"
    "  --inventory PATH          a file or directory of node exports, for place\n"
    "  --stdio                   serve one client on standard input and output\n"
    "  --admin-group GROUP       its members may probe, rescan, pause and resume\n"
    "  --no-startup-probe        measure a GPU only when asked to\n"
    "  --worker-timeout SECONDS  how long a driver may take (default 20; 30 in a probe)\n"
    "  --sysroot DIR             read /proc and /sys under DIR\n"
    "  -h, --help                show this help\n"
    "  --version                 show the version\n"
    "\n"
    "Examples:\n"
    "  occd --socket /tmp/occd.sock --db /tmp/occd.db\n"
    "  occd --inventory /var/lib/occd-inventory\n";

__attribute__((format(printf, 1, 2))) static _Noreturn void bad_usage(const char *format, ...)
{
    va_list arguments;

    fputs("occd: ", stderr);
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputs("; see occd --help\n", stderr);
    exit(2);
}

static gid_t parse_group(const char *text)
{
    const struct group *group = getgrnam(text);
    char *end;
    unsigned long number = strtoul(text, &end, 10);

    if (!group && (*end || number >= NO_ADMIN_GROUP))
        bad_usage("there is no group '%s'", text);
    return group ? group->gr_gid : (gid_t)number;
}

static uint64_t parse_milliseconds(const char *text)
{
    char *end;
    double seconds = strtod(text, &end);

    if (*end || !(seconds >= 0.01 && seconds <= 3600))
        bad_usage("--worker-timeout must be from 0.01 to 3600 seconds, not '%s'", text);
    return (uint64_t)(seconds * 1000);
}

/* Home directories are often shared between nodes, so each host has its own file. */
static void use_private_db(struct options *options)
{
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof host - 1);
    snprintf(options->service_db, sizeof options->service_db, "%s" DEFAULT_DB, options->sysroot);
    if (cache && cache[0] == '/')
        snprintf(options->db, sizeof options->db, "%s/occd/%s.db", cache, host);
    else if (home && home[0] == '/')
        snprintf(options->db, sizeof options->db, "%s/.cache/occd/%s.db", home, host);
}

static void set_option(struct options *options, int flag, const char *value)
{
    switch (flag) {
    case 's':
        options->socket = value;
        break;
    case 'd':
        if (strlen(value) > sizeof options->db - 64)
            bad_usage("the --db path is too long");
        snprintf(options->db, sizeof options->db, "%s", value);
        break;
    case 'i':
        options->inventory = value;
        break;
    case 'g':
        options->admin_group = parse_group(value);
        break;
    case 't':
        options->enumeration_ms = options->probe_silence_ms = parse_milliseconds(value);
        break;
    default:
        if (strlen(value) > LONGEST_SYSROOT)
            bad_usage("the --sysroot path is too long");
        options->sysroot = value;
    }
}

/* Exits after --help and --version, and with status 2 on bad usage. */
static void parse_options(struct options *options, int argc, char **argv)
{
    static const struct option flags[] = {
        {"socket", required_argument, NULL, 's'},
        {"db", required_argument, NULL, 'd'},
        {"inventory", required_argument, NULL, 'i'},
        {"admin-group", required_argument, NULL, 'g'},
        {"worker-timeout", required_argument, NULL, 't'},
        {"sysroot", required_argument, NULL, 'r'},
        {"stdio", no_argument, NULL, 'o'},
        {"no-startup-probe", no_argument, NULL, 'n'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},
        {0},
    };

    *options = (struct options){.sysroot = "",
                                .startup_probe = true,
                                .admin_group = NO_ADMIN_GROUP,
                                .enumeration_ms = ENUMERATION_SECONDS * 1000,
                                .probe_silence_ms = PROBE_SILENCE_SECONDS * 1000};
    for (int flag, index; (flag = getopt_long(argc, argv, ":h", flags, &index)) != -1;) {
        if (flag == 'h' || flag == 'v') {
            fputs(flag == 'h' ? help : "occd " OCCD_BUILD_VERSION "\n", stdout);
            exit(0);
        }
        if (flag == '?' || flag == ':')
            bad_usage(flag == '?' ? "unknown option '%s'" : "%s needs a value", argv[optind - 1]);
        if (flag == 'o')
            options->stdio = true;
        else if (flag == 'n')
            options->startup_probe = false;
        else if (!optarg[0])
            bad_usage("--%s is empty", flags[index].name);
        else
            set_option(options, flag, optarg);
    }
    if (optind < argc)
        bad_usage("unexpected argument '%s'", argv[optind]);
    if (options->stdio && options->socket)
        bad_usage("give --socket or --stdio, not both");
    if (!options->socket)
        options->socket = PROTO_DEFAULT_SOCKET;
    if (options->stdio)
        options->startup_probe = false;
    if (!options->db[0] && options->stdio)
        use_private_db(options);
    else if (!options->db[0])
        snprintf(options->db, sizeof options->db, "%s", DEFAULT_DB);
}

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
     * A batch reuses the pages of the one before, since fresh ones would add a tenth to its time.
     * Larger buffers go back to the system when freed, and the threads share one heap.
     */
    mallopt(M_MMAP_THRESHOLD, 2 << 20);
    mallopt(M_TRIM_THRESHOLD, 4 << 20);
    mallopt(M_ARENA_MAX, 2);
}

int main(int argc, char **argv)
{
    static struct daemon daemon;
    struct proto_error error;

    parse_options(&daemon.options, argc, argv);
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
