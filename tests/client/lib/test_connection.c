/* liboccd as a guest in someone's job: forks, restarts, deadlines and signals. */
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>

#include "tests/client/lib/service.h"

static void expect_success_of(pid_t child)
{
    int status;

    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static int wrong_answers(occd_client *client, int64_t blocks, int verdict)
{
    int wrong = 0;

    for (int i = 0; i < 2000; i++)
        wrong += verdict_on(client, blocks) != verdict;
    return wrong;
}

TEST(parent_and_child_each_get_their_own_answers)
{
    occd_client *client = patient_client();

    assert_int_equal(verdict_on(client, 264), OCCD_FITS);
    pid_t child = fork();
    if (child == 0)
        _exit(wrong_answers(client, 265, OCCD_DOES_NOT_FIT) != 0);
    assert_int_equal(wrong_answers(client, 264, OCCD_FITS), 0);
    expect_success_of(child);
    occd_close(client);
}

TEST(a_child_keeps_the_files_that_took_the_sockets_number)
{
    occd_client *client = patient_client();

    assert_int_equal(verdict_on(client, 264), OCCD_FITS);
    pid_t child = fork();
    if (child == 0) {
        for (int fd = 3; fd < 32; fd++)
            dup2(STDERR_FILENO, fd);
        close(STDOUT_FILENO);
        int intact = verdict_on(client, 264) == OCCD_FITS && fcntl(STDOUT_FILENO, F_GETFD) < 0;
        for (int fd = 3; fd < 32; fd++)
            intact &= fcntl(fd, F_GETFD) == 0;
        _exit(!intact);
    }
    expect_success_of(child);
    occd_close(client);
}

TEST(it_reconnects_after_a_restart_and_survives_a_dead_peer)
{
    occd_client *client = patient_client();

    assert_int_equal(verdict_on(client, 264), OCCD_FITS);
    stop_service(SIGTERM);
    start_service();
    assert_int_equal(verdict_on(client, 264), OCCD_FITS);
    /* This leaves a stale socket, and a write to the old connection would raise SIGPIPE. */
    stop_service(SIGKILL);
    assert_int_equal(verdict_on(client, 264), -OCCD_ERROR_ABSENT);
    assert_contains(occd_error_message(client), service.socket);
    start_service();
    assert_int_equal(verdict_on(client, 264), OCCD_FITS);
    occd_close(client);
}

static void ignore(int number __attribute__((unused)))
{
}

TEST(a_frozen_daemon_times_out_and_its_late_reply_is_not_taken)
{
    occd_client *client = patient_client();

    assert_int_equal(verdict_on(client, 1), OCCD_FITS);
    kill(service.pid, SIGSTOP);
    waitpid(service.pid, NULL, WUNTRACED);
    /* The job's own signals neither end the wait nor renew it. */
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
    occd_set_timeout(client, 50);
    int outcome = verdict_on(client, 264);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    kill(service.pid, SIGCONT);
    assert_int_equal(outcome, -OCCD_ERROR_TIMEOUT);
    occd_set_timeout(client, -1);
    assert_int_equal(verdict_on(client, 265), OCCD_DOES_NOT_FIT);
    occd_close(client);
}

/* Ends the wait at its second call, and counts in `context` that and the call after the wait. */
static int give_up(void *context, int64_t milliseconds)
{
    int *calls = context;

    return ++calls[milliseconds < 0] == 2;
}

TEST(a_callback_ends_a_wait)
{
    occd_client *client = patient_client();
    int calls[2] = {0};

    kill(service.pid, SIGSTOP);
    waitpid(service.pid, NULL, WUNTRACED);
    occd_set_wait_callback(client, give_up, calls);
    int outcome = verdict_on(client, 264);
    kill(service.pid, SIGCONT);
    assert_int_equal(outcome, -OCCD_ERROR_INTERRUPTED);
    assert_true(calls[0] == 2 && calls[1] == 1);
    occd_set_wait_callback(client, NULL, NULL);
    assert_int_equal(verdict_on(client, 265), OCCD_DOES_NOT_FIT);
    occd_close(client);
}

TEST(the_deadline_covers_a_full_backlog)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);

    if (listener < 0)
        abort();
    snprintf(address.sun_path, sizeof address.sun_path, "%s/full", service.directory);
    assert_int_equal(bind(listener, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(listen(listener, 0), 0);
    occd_client *client = occd_open(address.sun_path);
    occd_set_timeout(client, 20);
    for (int i = 0; i < 4; i++)
        assert_int_equal(verdict_on(client, 1), -OCCD_ERROR_TIMEOUT);
    occd_close(client);
    close(listener);
}

TEST(a_path_that_is_too_long_is_not_cut_short)
{
    char path[200];

    snprintf(path, sizeof path, "%s/%0150d", service.directory, 0);
    occd_client *client = occd_open(path);
    assert_int_equal(verdict_on(client, 1), -OCCD_ERROR_INVALID);
    assert_contains(occd_error_message(client), "107");
    occd_close(client);
}

static int verdict_from(const char *reply, size_t length)
{
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    assert_int_equal(write(ends[1], reply, length), length);
    shutdown(ends[1], SHUT_WR);
    occd_client *client = occd_attach(ends[0]);
    int verdict = verdict_on(client, 1);
    occd_close(client);
    close(ends[1]);
    return verdict;
}

#define VERDICT_FROM(reply) verdict_from(reply, sizeof(reply) - 1)
/* In octal: {"device": "x", "arch": "y", "new": 1, "verdict": and so on. */
#define ANSWER "\204\246device\241x\244arch\241y\243new\1\247verdict"

TEST(only_our_own_whole_reply_counts)
{
    assert_int_equal(VERDICT_FROM("\224\1\1\300" ANSWER "\244fits"), OCCD_FITS);
    assert_int_equal(VERDICT_FROM("\224\1\1\300" ANSWER "\245maybe"), OCCD_NO_VERDICT);
    assert_int_equal(VERDICT_FROM("\224\1\2\300" ANSWER "\244fits"), -OCCD_ERROR_CONNECTION);
    assert_int_equal(VERDICT_FROM("\224\1\1\300" ANSWER "\244fi"), -OCCD_ERROR_CONNECTION);
    assert_int_equal(VERDICT_FROM("\335\377\377\377\377"), -OCCD_ERROR_CONNECTION);
    assert_int_equal(VERDICT_FROM("HTTP/1.1 400"), -OCCD_ERROR_CONNECTION);
    assert_int_equal(VERDICT_FROM("\224\1\0\222\6\244full\300"), -OCCD_ERROR_LIMIT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parent_and_child_each_get_their_own_answers),
        cmocka_unit_test(a_child_keeps_the_files_that_took_the_sockets_number),
        cmocka_unit_test(it_reconnects_after_a_restart_and_survives_a_dead_peer),
        cmocka_unit_test(a_frozen_daemon_times_out_and_its_late_reply_is_not_taken),
        cmocka_unit_test(a_callback_ends_a_wait),
        cmocka_unit_test(the_deadline_covers_a_full_backlog),
        cmocka_unit_test(a_path_that_is_too_long_is_not_cut_short),
        cmocka_unit_test(only_our_own_whole_reply_counts),
    };

    return cmocka_run_group_tests(tests, set_up_service, tear_down_service);
}
