/* Each allocation of a request fails in turn: once, and then from there on. */
#include <sqlite3.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/faults/rig.h"
#include "tests/unit.h"

#define DB "allocation.db"
#define KERNEL "\"threads\": 256, \"regs\": 96"
#define FIT "{" KERNEL ", \"blocks\": 264}"
#define SHORT_PROBE "{\"kind\": \"capacity\", \"set\": \"short\", \"progress\": true}"

static atomic_long allocations, first_failure, last_failure;
static sqlite3_mem_methods sqlite_memory;

static bool fails(void)
{
    long number = ++allocations;

    return number >= first_failure && number <= last_failure;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
void *__real_malloc(size_t size), *__wrap_malloc(size_t size);
void *__real_calloc(size_t count, size_t size), *__wrap_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size), *__wrap_realloc(void *memory, size_t size);

void *__wrap_malloc(size_t size)
{
    return fails() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return fails() ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *memory, size_t size)
{
    return fails() ? NULL : __real_realloc(memory, size);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static void *allocate_for_sqlite(int size)
{
    return fails() ? NULL : sqlite_memory.xMalloc(size);
}

/* Thousands of syncs would take most of the time. */
static int turn_off_syncs(sqlite3 *db)
{
    sqlite3_exec(db, "PRAGMA synchronous = OFF", NULL, NULL, NULL);
    return SQLITE_OK;
}

struct scenario {
    const char *method, *json;
    const char *db;
    bool varies; /* the reply is not the same each time, or is itself an error */
};

static bool says(const struct rig *rig, const char *text)
{
    return memmem(rig->replies, rig->length, text, strlen(text)) != NULL;
}

static void ask(struct rig *rig, const char *method, const char *json)
{
    struct proto_buffer request = {0};

    rig_request(&request, method, json);
    rig_exchange(rig, request.data, request.length, SIZE_MAX);
    proto_buffer_free(&request);
    assert_int_equal(rig_check_replies(rig), 1);
}

static void assert_recovers(struct rig *rig)
{
    assert_true(rig_connect(rig));
    ask(rig, "resume", "{}");
    ask(rig, "rescan", "{}");
    assert_true(rig->daemon.discovery.store.status.writable || !rig->daemon.options.db[0]);
    assert_false(says(rig, "damaged"));
    ask(rig, "fit", "{" KERNEL ", \"blocks\": 132}");
    assert_true(says(rig, "\xa7verdict\xa4"
                          "fits"));
}

/* Whether the request got as far as the failure. */
static bool try_request(const struct scenario *scenario, const struct proto_buffer *request,
                        long first, long last, struct proto_buffer *reply)
{
    unlink(DB);
    struct rig *rig = rig_start(scenario->db, rig_honest_worker);

    allocations = 0;
    first_failure = first;
    last_failure = last;
    /* In two writes, so that the first has to be held. */
    rig_connect(rig);
    rig_exchange(rig, request->data, request->length, request->length / 2 + 1);
    bool reached = allocations >= first;
    last_failure = 0;

    if (first == LONG_MAX)
        proto_buffer_append(reply, rig->replies, rig->length);
    size_t count = rig_check_replies(rig);
    bool unharmed = rig->length == reply->length && !memcmp(rig->replies, reply->data, rig->length);
    assert_true(count == 1 || (count == 0 && rig->hung_up && (first < last || scenario->varies)));
    assert_true(count == 0 || unharmed || scenario->varies || says(rig, "out of memory"));
    assert_recovers(rig);
    rig_stop(rig);
    return reached;
}

static void test_scenario(void **state)
{
    const struct scenario *scenario = *state;
    struct proto_buffer request = {0}, reply = {0};
    long number = 1;

    rig_request(&request, scenario->method, scenario->json);
    try_request(scenario, &request, LONG_MAX, 0, &reply);
    for (; try_request(scenario, &request, number, number, &reply); number++) {
        if (number < 64 || number % 8 == 0) /* the hundreds that follow are sqlite's */
            try_request(scenario, &request, number, LONG_MAX, &reply);
    }
    print_message("%ld allocations\n", number - 1);
    assert_true(number > 3);
    proto_buffer_free(&request);
    proto_buffer_free(&reply);
}

#define SCENARIO(name, ...)                                                                        \
    {                                                                                              \
        name, test_scenario, NULL, NULL, &(struct scenario)                                        \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

/* More values than the daemon's zone holds without growing. */
static const char *large_batch(void)
{
    static char json[400000] = "{\"shapes\": [";
    char *end = json + strlen(json);

    while (end < json + sizeof json - 8)
        end = stpcpy(end, "0,");
    memcpy(end, "0]}", sizeof "0]}");
    return json;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENARIO("fit", "fit", FIT, "", false),
        SCENARIO("limiter", "limiter", "{" KERNEL ", \"with\": [" FIT "]}", "", false),
        SCENARIO("sweep", "sweep", FIT, "", false),
        SCENARIO("batch", "batch", "{\"shapes\": [" FIT "," FIT "," FIT "]}", "", false),
        SCENARIO("large batch", "batch", large_batch(), "", false),
        SCENARIO("catalog", "devices", "{\"catalog\": true}", "", false),
        SCENARIO("history", "devices", "{\"history\": true}", "", false),
        SCENARIO("place", "place", FIT, "", false),
        SCENARIO("status", "status", "{}", "", true),
        SCENARIO("rescan", "rescan", "{}", "", true),
        SCENARIO("pause", "pause", "{}", "", true),
        SCENARIO("probe", "probe", SHORT_PROBE, DB, true),
    };

    sqlite3_config(SQLITE_CONFIG_GETMALLOC, &sqlite_memory);
    sqlite3_mem_methods failing = sqlite_memory;
    failing.xMalloc = allocate_for_sqlite;
    sqlite3_config(SQLITE_CONFIG_MALLOC, &failing);
    sqlite3_auto_extension((void (*)(void))turn_off_syncs);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
