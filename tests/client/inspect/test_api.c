/* liboccd-inspect through its public header. The figures are those of sources/. */
#include <glob.h>
#include <math.h>
#include <occd_inspect.h>
#include <pthread.h>
#include <stdio.h>

#include "tests/client/inspect/fixture.h"

#define H100_SMS 132

static occd_client *client;

static int start(void **state)
{
    struct occd_daemon_options options = OCCD_DAEMON_OPTIONS_INIT;

    options.always = 1;
    client = occd_open_or_start(&options);
    return enter_fixtures(state);
}

static int stop(void **state __attribute__((unused)))
{
    occd_close(client);
    return 0;
}

static occd_build *open_file(const char *path, const char *pattern)
{
    occd_build *build = occd_build_open(pattern);

    assert_int_equal(occd_build_add_path(build, path, NULL), OCCD_OK);
    return build;
}

static struct occd_listing *list(occd_build *build, const char *device, const char *arch)
{
    struct occd_search search = OCCD_SEARCH_INIT;
    struct occd_listing *listing;

    search.device_target = device;
    search.arch = arch;
    assert_int_equal(occd_list_kernels(build, &search, &listing, NULL), OCCD_OK);
    assert_null(listing->kernels[listing->count]);
    return listing;
}

/* The only match for that target, by way of its saved text, after its build has gone. */
static struct occd_kernel *kernel_of(const char *path, const char *pattern, const char *arch)
{
    occd_build *build = open_file(path, pattern);
    struct occd_listing *listing = list(build, NULL, arch);
    struct occd_kernel *kernel;
    char *text;

    assert_int_equal(listing->count, 1);
    assert_int_equal(occd_kernel_save(listing->kernels[0], &text), OCCD_OK);
    occd_free(listing);
    occd_build_close(build);
    assert_int_equal(occd_kernel_load(text, &kernel, NULL), OCCD_OK);
    occd_free(text);
    return kernel;
}

static struct occd_source source_of(occd_build *build, const struct occd_kernel *kernel)
{
    struct occd_source source = OCCD_SOURCE_INIT;

    source.build = build;
    source.kernel = kernel;
    return source;
}

static struct occd_query on_h100(int64_t threads, int64_t blocks)
{
    struct occd_query query = OCCD_QUERY_INIT;

    query.device = "h100-sxm";
    query.threads = threads;
    query.blocks = blocks;
    return query;
}

static int verdict_of(const struct occd_query *query)
{
    struct occd_answer *answer;

    assert_int_equal(occd_fit(client, query, &answer), OCCD_OK);
    int verdict = (int)answer->verdict;
    occd_free(answer);
    return verdict;
}

static int judge(struct occd_source source, struct occd_query query)
{
    struct occd_filled *filled;

    source.flags = OCCD_AS_SHOWN;
    assert_int_equal(occd_fill(client, &source, &query, &filled, NULL), OCCD_OK);
    int verdict = verdict_of(&query);
    occd_free(filled);
    return verdict;
}

static void expect_refusal(struct occd_source source, struct occd_query query, int code,
                           const char *key, const char *part)
{
    const struct occd_query before = query;
    struct occd_failure *failure;
    struct occd_filled *filled;

    assert_int_equal(occd_fill(client, &source, &query, &filled, &failure), code);
    assert_null(filled);
    assert_memory_equal(&query, &before, sizeof query);
    assert_int_equal(failure->error, code);
    assert_string_equal(failure->key, key);
    assert_contains(failure->message, part);
    occd_free(failure);
}

TEST(a_listing_has_the_names_and_figures)
{
    occd_build *build = open_file("libkernels.so", "allreduce<8>");
    struct occd_listing *listing = list(build, NULL, NULL);
    const char *targets[] = {"sm_80", "sm_90", "sm_100a"};

    assert_int_equal(listing->count, COUNT_OF(targets));
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        const struct occd_kernel *kernel = listing->kernels[i];

        assert_string_equal(kernel->arch, targets[i]);
        assert_string_equal(kernel->name, "_ZN5train9allreduceILi8EEEvPf");
        assert_string_equal(kernel->demangled + kernel->brief_start, "train::allreduce<8>(float*)");
        assert_int_equal(kernel->brief_length, strlen("train::allreduce<8>"));
        assert_string_equal(kernel->file, "libkernels.so");
        assert_int_equal(kernel->vendor, OCCD_NVIDIA);
        assert_true(kernel->sgprs == OCCD_UNSET);
        assert_int_equal(occd_kernel_matches(kernel, "allreduce"), 1);
        assert_int_equal(occd_kernel_matches(kernel, "_ZN5train*"), 1);
        assert_int_equal(occd_kernel_matches(kernel, "allreduce<72>"), 0);
    }
    assert_int_equal(occd_build_add_path(build, "libhip.so", NULL), OCCD_ERROR_INVALID);
    occd_free(listing);
    occd_build_close(build);
}

TEST(the_vendors_are_those_of_the_files)
{
    occd_build *build = open_file("libhip.so", NULL);

    assert_int_equal(occd_build_vendors(build), 1u << OCCD_AMD);
    assert_int_equal(occd_build_add_path(build, "ptx.fatbin", NULL), OCCD_OK);
    assert_int_equal(occd_build_vendors(build), 1u << OCCD_AMD | 1u << OCCD_NVIDIA);
    occd_build_close(build);
}

TEST(an_empty_listing_says_why)
{
    const struct {
        const char *path, *pattern, *device, *arch;
        enum occd_absence absence;
    } cases[] = {
        {"sm_80.cubin", "absent", NULL, NULL, OCCD_ABSENT_NO_MATCH},
        {"sm_80.cubin", NULL, NULL, "sm_90", OCCD_ABSENT_NO_ARCH},
        {"sm_80.cubin", NULL, "sm_90", NULL, OCCD_ABSENT_CANNOT_LOAD},
        {"ptx.fatbin", NULL, "sm_90", NULL, OCCD_ABSENT_INTERMEDIATE},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        occd_build *build = open_file(cases[i].path, cases[i].pattern);
        struct occd_listing *listing = list(build, cases[i].device, cases[i].arch);

        assert_int_equal(listing->count, 0);
        assert_int_equal(listing->absence, cases[i].absence);
        assert_string_not_equal(listing->absence_message, "");
        assert_int_equal(listing->unfinished, cases[i].absence == OCCD_ABSENT_INTERMEDIATE);
        assert_int_equal(listing->notes[0] != NULL, listing->unfinished);
        occd_free(listing);
        occd_build_close(build);
    }
}

TEST(a_bad_file_spares_the_listing_and_stops_the_query)
{
    static char contents[1 << 20];
    size_t size = read_fixture("sm_90.cubin", contents, sizeof contents);
    occd_build *build = occd_build_open("shared_13312");
    struct occd_failure *failure;

    assert_int_equal(occd_build_add_memory(build, "whole", contents, size, &failure), OCCD_OK);
    assert_null(failure);
    assert_int_equal(occd_build_add_memory(build, "cut", contents, size / 2, &failure),
                     OCCD_ERROR_INVALID);
    assert_contains(failure->message, "cut: ");
    assert_int_equal(occd_build_add_memory(build, "empty", NULL, 0, NULL), OCCD_ERROR_INVALID);

    struct occd_listing *listing = list(build, NULL, NULL);
    assert_int_equal(listing->count, 1);
    assert_int_equal(listing->kernels[0]->static_smem, 13312);
    assert_string_equal(listing->failures[0], failure->message);
    assert_contains(listing->failures[1], "empty: ");
    assert_null(listing->failures[2]);
    expect_refusal(source_of(build, NULL), on_h100(256, 1), OCCD_ERROR_INVALID, "", "cut: ");
    occd_free(failure);
    occd_free(listing);
    occd_build_close(build);
}

/* An SM's 228 KiB hold four blocks of 48 KiB and the driver's 1 KiB. */
TEST(a_build_and_its_saved_kernel_give_the_same_verdicts)
{
    occd_build *build = open_file("libkernels.so", "shared_49152");
    struct occd_kernel *kernel = kernel_of("libkernels.so", "shared_49152", "sm_90");
    const struct occd_source sources[] = {source_of(build, NULL), source_of(NULL, kernel)};

    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        assert_int_equal(judge(sources[i], on_h100(128, 4L * H100_SMS)), OCCD_FITS);
        assert_int_equal(judge(sources[i], on_h100(128, 4L * H100_SMS + 1)), OCCD_DOES_NOT_FIT);
    }
    occd_free(kernel);
    occd_build_close(build);
}

TEST(a_saved_kernel_keeps_its_doubts)
{
    struct occd_kernel *kernel = kernel_of("caller.o", "caller", "sm_90");

    assert_true(kernel->provisional);
    assert_int_equal(judge(source_of(NULL, kernel), on_h100(32, 2L * H100_SMS)), OCCD_UNCERTAIN);
    occd_free(kernel);
}

TEST(a_listed_kernel_speaks_only_for_the_image_that_would_load)
{
    struct occd_kernel *of_several = kernel_of("plain.fatbin", "plain", "sm_80");
    struct occd_kernel *alone = kernel_of("sm_80.cubin", "plain", NULL);
    struct occd_query query = on_h100(32, 1);

    assert_int_equal(judge(source_of(NULL, alone), query), OCCD_DOES_NOT_FIT);
    query.device = "a40";
    assert_int_equal(judge(source_of(NULL, alone), query), OCCD_FITS);
    expect_refusal(source_of(NULL, of_several), query, OCCD_ERROR_INVALID, "kernel",
                   "would load the one for sm_86");
    occd_free(of_several);
    occd_free(alone);
}

TEST(other_text_is_no_kernel)
{
    struct occd_kernel *kernel = kernel_of("sm_90.cubin", "plain", NULL), *loaded;
    char *text;

    assert_int_equal(occd_kernel_save(kernel, &text), OCCD_OK);
    for (size_t i = 0, length = strlen(text); i < length; i++) {
        char kept = text[i];

        text[i] = '\0';
        assert_int_equal(occd_kernel_load(text, &loaded, NULL), OCCD_ERROR_INVALID);
        text[i] = '9';
        if (occd_kernel_load(text, &loaded, NULL) == OCCD_OK)
            assert_true(loaded->brief_start + loaded->brief_length <= strlen(loaded->demangled));
        occd_free(loaded);
        text[i] = kept;
    }
    *strstr(text, occd_version()) = '9';
    assert_int_equal(occd_kernel_load(text, &loaded, NULL), OCCD_ERROR_UNSUPPORTED);
    assert_null(loaded);
    occd_free(text);
    occd_free(kernel);
}

TEST(several_matches_are_candidates_and_variants)
{
    struct occd_source source = source_of(open_file("libkernels.so", "allreduce*"), NULL);
    struct occd_query query = on_h100(1024, 2L * H100_SMS);
    struct occd_search search = OCCD_SEARCH_INIT;
    struct occd_listing *variants;
    struct occd_failure *failure;
    struct occd_filled *filled;

    assert_int_equal(occd_build_add_path(source.build, "libkernels.so", NULL), OCCD_OK);
    expect_refusal(source, query, OCCD_ERROR_INVALID, "kernel", "choose one with kernel");
    source.flags = OCCD_MARK_KEYS;
    occd_fill(client, &source, &query, &filled, &failure);
    assert_contains(failure->message, "choose one with `kernel`");
    assert_contains(failure->candidates[0], "allreduce<72>");
    assert_contains(failure->candidates[1], "allreduce<8>");
    assert_null(failure->candidates[2]);

    search.device_target = "sm_90";
    search.variants = 1;
    assert_int_equal(occd_list_kernels(source.build, &search, &variants, NULL), OCCD_OK);
    assert_int_equal(variants->count, 2);
    /* 2,048 threads have 32 registers each. By ptxas.log, only the larger variant needs more. */
    assert_int_equal(judge(source_of(NULL, variants->kernels[0]), query), OCCD_DOES_NOT_FIT);
    assert_int_equal(judge(source_of(NULL, variants->kernels[1]), query), OCCD_FITS);
    occd_free(variants);
    occd_free(failure);
    occd_build_close(source.build);
}

TEST(bad_arguments_are_refused)
{
    struct occd_source source = source_of(open_file("libkernels.so", "cluster_4"), NULL);
    struct occd_query query = on_h100(-1, 4);

    expect_refusal(source_of(NULL, NULL), query, OCCD_ERROR_INVALID, "build", "either");
    expect_refusal(source, query, OCCD_ERROR_INVALID, "threads", "threads");
    query.threads = 32;
    query.cluster = 2;
    expect_refusal(source, query, OCCD_ERROR_INVALID, "cluster", "built for 4");
    query.device = "h9000";
    expect_refusal(source, query, OCCD_ERROR_UNKNOWN_DEVICE, "device", "h9000");
    source.device_target = "h100";
    expect_refusal(source, query, OCCD_ERROR_INVALID, "device_target", "such as sm_90");
    source.flags = 1u << 20;
    expect_refusal(source, query, OCCD_ERROR_UNSUPPORTED, "flags", "lacks");
    source.size += 8;
    expect_refusal(source, query, OCCD_ERROR_UNSUPPORTED, "", "newer header");
    source.size = 0;
    expect_refusal(source, query, OCCD_ERROR_INVALID, "", "OCCD_SOURCE_INIT");
    occd_build_close(source.build);
}

TEST(an_older_query_is_filled_only_up_to_its_size)
{
    struct occd_source source = source_of(open_file("libkernels.so", "plain"), NULL);
    struct occd_query query = on_h100(32, 1);
    struct occd_filled *filled;

    query.size = offsetof(struct occd_query, regs_max);
    query.regs_max = 12345;
    query.smem = 0;
    assert_int_equal(occd_fill(client, &source, &query, &filled, NULL), OCCD_OK);
    assert_int_equal(query.regs_max, 12345);
    assert_true(query.regs > 0);
    occd_free(filled);
    occd_build_close(source.build);
}

static int judge_with(const char *path, const char *pattern, int64_t blocks)
{
    struct occd_source source = source_of(open_file(path, pattern), NULL);
    struct occd_query query = on_h100(128, blocks), other = on_h100(128, 100);
    struct occd_filled *filled;

    query.regs = 32;
    query.smem = 49152;
    query.with = &other;
    query.with_count = 1;
    source.flags = OCCD_AS_SHOWN;
    int code = occd_fill_with(client, &source, &query, &other, &filled, NULL);
    int verdict = code == OCCD_OK ? verdict_of(&query) : -code;
    occd_free(filled);
    occd_build_close(source.build);
    return verdict;
}

TEST(another_kernel_takes_its_room_and_hands_on_its_doubt)
{
    assert_int_equal(judge_with("libkernels.so", "shared_49152", 1), OCCD_FITS);
    assert_int_equal(judge_with("libkernels.so", "shared_49152", 4L * H100_SMS), OCCD_DOES_NOT_FIT);
    assert_int_equal(judge_with("ptx.fatbin", "plain", 1), OCCD_UNCERTAIN);
    assert_int_equal(judge_with("sm_80.cubin", "plain", 1), -OCCD_ERROR_INVALID);
}

static long json_number(const char *json, const char *key)
{
    return strtol(strstr(json, key) + strlen(key), NULL, 10);
}

TEST(triton_gives_its_launch_from_memory)
{
    static char binary[1 << 20], json[1 << 16];
    occd_build *build = occd_build_open(NULL);
    char path[512];
    glob_t found;

    assert_int_equal(glob("triton/*/tile_dot.cubin", 0, NULL, &found), 0);
    size_t size = read_fixture(found.gl_pathv[0], binary, sizeof binary);
    snprintf(path, sizeof path, "%.*sjson", (int)strlen(found.gl_pathv[0]) - 5, found.gl_pathv[0]);
    read_fixture(path, json, sizeof json);
    globfree(&found);

    assert_int_equal(occd_build_add_triton(build, "good", binary, size, json, NULL), OCCD_OK);
    const char *const bad[] = {NULL, "{", "{}",
                               "{\"num_warps\": 31, \"shared\": 0, \"target\": "
                               "{\"backend\": \"cuda\", \"warp_size\": 32}}"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(occd_build_add_triton(build, "bad", binary, size, bad[i], NULL),
                         OCCD_ERROR_INVALID);
    assert_int_equal(occd_build_add_triton(build, "bad", json, 100, json, NULL),
                     OCCD_ERROR_INVALID);

    struct occd_listing *listing = list(build, NULL, NULL);
    assert_int_equal(listing->count, 1);
    assert_int_equal(listing->kernels[0]->smem, json_number(json, "\"shared\":"));
    assert_int_equal(listing->kernels[0]->required_threads,
                     32 * json_number(json, "\"num_warps\":"));
    occd_free(listing);
    occd_build_close(build);
}

TEST(ratings_follow_the_kernels)
{
    struct occd_kernel *kernels[] = {kernel_of("libkernels.so", "shared_49152", "sm_90"),
                                     kernel_of("libkernels.so", "bounded_192", "sm_90"),
                                     kernel_of("libkernels.so", "plain", "sm_80"),
                                     kernel_of("caller.o", "caller", "sm_90"), NULL};
    const struct occd_kernel *const *rated = (const struct occd_kernel *const *)kernels;
    struct occd_query launch = on_h100(128, OCCD_UNSET);
    struct occd_rating **ratings;

    assert_int_equal(occd_rate(client, rated, 5, &launch, OCCD_AS_SHOWN, &ratings, NULL), OCCD_OK);
    assert_int_equal(ratings[0]->blocks_per_sm, 4);
    assert_int_equal(ratings[0]->limiters, 1u << OCCD_SHARED_MEMORY);
    assert_int_equal(ratings[0]->capacity, 4 * H100_SMS);
    assert_null(ratings[0]->open[0]);
    assert_true(!ratings[2]->known && isnan(ratings[2]->occupancy));
    assert_contains(ratings[2]->reason, "cannot load");
    assert_true(ratings[3]->doubtful && ratings[3]->blocks_per_sm > 0);
    assert_true(ratings[3]->capacity < ratings[3]->capacity_max);
    assert_null(ratings[4]);
    occd_free((void *)ratings);

    assert_int_equal(occd_rate(client, rated, 5, NULL, 0, &ratings, NULL), OCCD_OK);
    assert_int_equal(ratings[1]->threads, 192);
    assert_int_equal(ratings[2]->threads, 1024);
    assert_int_equal(ratings[2]->blocks_per_sm, 2);
    assert_true(ratings[2]->capacity == OCCD_UNSET);
    occd_free((void *)ratings);

    occd_client *absent = occd_open("/nonexistent/occd.sock");
    assert_int_equal(occd_rate(absent, rated, 5, NULL, 0, &ratings, NULL), OCCD_ERROR_ABSENT);
    assert_null(ratings);
    occd_close(absent);
    for (size_t i = 0; i < COUNT_OF(kernels); i++)
        occd_free(kernels[i]);
}

#define POINTER_DEPTH 8000

/* Sets the length of the demangled name of a kernel that takes a float ****...* */
static void *read_deep_name(void *length)
{
    static _Thread_local char log[2 * POINTER_DEPTH + 512], stars[POINTER_DEPTH + 1];
    occd_build *build = occd_build_open(NULL);
    struct occd_listing *listing;

    memset(stars, 'P', POINTER_DEPTH);
    snprintf(log, sizeof log,
             "ptxas info    : Compiling entry function '_Z1k%sf' for 'sm_90'\n"
             "ptxas info    : Function properties for _Z1k%sf\n"
             "    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads\n"
             "ptxas info    : Used 8 registers, used 0 barriers\n"
             "ptxas info    : Compile time = 1.000 ms\n",
             stars, stars);
    occd_build_add_memory(build, "log", log, strlen(log), NULL);
    if (occd_list_kernels(build, NULL, &listing, NULL) == OCCD_OK && listing->count)
        *(size_t *)length = strlen(listing->kernels[0]->demangled);
    occd_free(listing);
    occd_build_close(build);
    return NULL;
}

TEST(threads_with_small_stacks_can_read_at_once)
{
    pthread_t threads[4];
    size_t lengths[COUNT_OF(threads)] = {0};
    pthread_attr_t attributes;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 128 << 10);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], &attributes, read_deep_name, &lengths[i]), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        pthread_join(threads[i], NULL);
        assert_true(lengths[i] > POINTER_DEPTH);
    }
    pthread_attr_destroy(&attributes);
}

static void a_listed_row_loads_with_a_doubt(void **state)
{
    struct occd_source source = OCCD_SOURCE_INIT;
    struct occd_query query = OCCD_QUERY_INIT;
    struct occd_filled *filled;
    struct occd_kernel *kernel;

    (void)state;
    assert_int_equal(
        occd_kernel_load("{\"name\": \"k\", \"target\": \"sm_90\", \"regs\": 40}", &kernel, NULL),
        OCCD_OK);
    source.kernel = kernel;
    source.device_target = "sm_90";
    assert_int_equal(occd_fill(NULL, &source, &query, &filled, NULL), OCCD_OK);
    assert_int_equal(query.regs, 40);
    assert_non_null(strstr(query.doubt, "give its build"));
    occd_free(filled);
    occd_free(kernel);
}

static struct occd_listing *list_gaps(occd_build *build, const char *device)
{
    struct occd_search search = OCCD_SEARCH_INIT;
    struct occd_listing *listing;

    search.device_target = device;
    search.gaps = 1;
    assert_int_equal(occd_list_kernels(build, &search, &listing, NULL), OCCD_OK);
    return listing;
}

TEST(another_file_hides_no_gap)
{
    const char *paths[] = {"sm_80.cubin", "ptx.fatbin", "lto.fatbin", "host_only.o"};
    occd_build *build = open_file("sm_90.cubin", "plain");

    for (size_t i = 0; i < COUNT_OF(paths); i++)
        assert_int_equal(occd_build_add_path(build, paths[i], NULL), OCCD_OK);
    occd_build_find_waits(build);
    struct occd_listing *listing = list_gaps(build, "sm_90");
    const struct occd_gap *const *gaps = listing->gaps;

    assert_int_equal(listing->count, 1);
    assert_null(listing->failures[0]);
    assert_contains(listing->asides[0], "host_only.o");
    for (size_t i = 0; i < 3; i++) {
        assert_string_equal(gaps[i]->file, paths[i]);
        assert_int_equal(gaps[i]->why, i ? OCCD_ABSENT_INTERMEDIATE : OCCD_ABSENT_CANNOT_LOAD);
    }
    assert_int_equal(gaps[0]->kernel->waits, OCCD_WAITS_NONE_FOUND);
    assert_string_equal(gaps[1]->built_for, "sm_80 (PTX)");
    assert_string_equal(gaps[1]->kernel->name, "plain");
    assert_null(gaps[2]->kernel);
    assert_null(gaps[3]);
    occd_free(listing);
    occd_build_close(build);
}

TEST(a_join_leaves_the_waits_of_other_kernels_to_be_found)
{
    static const char trace[] =
        "{\"schemaVersion\": 1, \"traceEvents\": [{\"ph\": \"X\", \"cat\": \"kernel\", \"name\": "
        "\"polling\", \"ts\": 1, \"dur\": 1, \"args\": {\"grid\": [1, 1, 1], \"block\": [32, 1, "
        "1], "
        "\"registers per thread\": 16, \"shared memory\": 0}}]}";
    occd_build *build = open_file("libjob.so", NULL);
    struct occd_search search = OCCD_SEARCH_INIT;

    assert_int_equal(occd_build_add_memory(build, "t.json", trace, sizeof trace - 1, NULL),
                     OCCD_OK);
    occd_build_find_waits(build);
    struct occd_listing *listing = list(build, "sm_90", NULL);

    assert_int_equal(listing->count, 1);
    assert_int_equal(listing->kernels[0]->waits, OCCD_WAITS_POLLS);
    occd_free(listing);
    search.device_target = "sm_90";
    search.rows = OCCD_ROWS_KERNELS;
    assert_int_equal(occd_list_kernels(build, &search, &listing, NULL), OCCD_OK);
    assert_int_equal(listing->count, 5);
    for (size_t i = 0; i < listing->count; i++)
        assert_int_not_equal(listing->kernels[i]->waits, OCCD_WAITS_UNKNOWN);
    occd_free(listing);
    occd_build_close(build);
}

TEST(an_exclusion_matches_any_part_of_a_path)
{
    const struct {
        const char *glob;
        bool gone;
    } cases[] = {
        {"tile_dot.*", true}, {"*/tile_dot.json", true}, {"tile_dot", false}, {"triton", false}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        occd_build *build = occd_build_open("tile_dot");

        assert_int_equal(occd_build_exclude(build, cases[i].glob), OCCD_OK);
        assert_int_equal(occd_build_add_path(build, "triton/", NULL), OCCD_OK);
        struct occd_listing *listing = list(build, NULL, NULL);
        assert_int_equal(listing->count == 0, cases[i].gone);
        occd_free(listing);
        occd_build_close(build);
    }
}

#define KERNEL_EVENT(name, times, place)                                                           \
    "{\"cat\": \"kernel\", \"name\": \"" name "\", " times ", \"args\": {" place "}},"

TEST(a_launch_has_the_streams_of_each_process)
{
    /* clang-format off */
    static const char trace[] = "{\"traceEvents\": ["
        KERNEL_EVENT("a", "\"ts\": 1, \"dur\": 1", "\"stream\": 7, \"original_stream\": 20")
        KERNEL_EVENT("a", "\"ts\": 3, \"dur\": 1", "\"stream\": 7")
        KERNEL_EVENT("a", "\"ts\": 5, \"dur\": 1", "\"stream\": 7")
        KERNEL_EVENT("b", "\"ts\": 7", "\"stream\": 7, \"device\": 1")
        "{\"cat\": \"cuda_runtime\", \"name\": \"cudaGraphLaunch\", \"args\": {\"correlation\": 9}}]}";
    /* clang-format on */
    const struct occd_stream expected[] = {{1, 7}, {1, 20}, {3, 7}, {3, 20}};
    occd_build *build = occd_build_open(NULL);

    for (int rank = 0; rank < 2; rank++)
        assert_int_equal(occd_build_add_memory(build, "rank", trace, sizeof trace - 1, NULL),
                         OCCD_OK);
    struct occd_listing *listing = list(build, NULL, NULL);
    const struct occd_launch_record *a = listing->kernels[1]->recorded,
                                    *b = listing->kernels[0]->recorded;

    assert_int_equal(a->stream_count, COUNT_OF(expected));
    assert_memory_equal(a->streams, expected, sizeof expected);
    assert_true(a->finished && !b->finished && b->streams[0].gpu == 0);
    assert_int_equal(listing->hidden_launches, 2);
    occd_free(listing);
    occd_build_close(build);
}

TEST(every_one_of_many_running_kernels_overlaps)
{
    enum {
        RUNNING = 300
    };
    static char trace[RUNNING * 100];
    occd_build *build = occd_build_open(NULL);
    int length = sprintf(trace, "{\"traceEvents\": [");
    size_t count = 0;

    for (int i = 0; i < RUNNING; i++)
        length +=
            sprintf(trace + length,
                    KERNEL_EVENT("k%d", "\"ts\": %d, \"dur\": 999", "\"stream\": %d"), i, i, i);
    length += sprintf(trace + length, "{}]}");
    assert_int_equal(occd_build_add_memory(build, "trace", trace, (size_t)length, NULL), OCCD_OK);
    struct occd_listing *listing = list(build, NULL, NULL);
    while (listing->kernels[RUNNING - 1]->recorded->overlaps[count])
        count++;
    assert_int_equal(count, RUNNING - 1);
    occd_free(listing);
    occd_build_close(build);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_listed_row_loads_with_a_doubt),
        cmocka_unit_test(a_listing_has_the_names_and_figures),
        cmocka_unit_test(the_vendors_are_those_of_the_files),
        cmocka_unit_test(an_empty_listing_says_why),
        cmocka_unit_test(a_bad_file_spares_the_listing_and_stops_the_query),
        cmocka_unit_test(a_build_and_its_saved_kernel_give_the_same_verdicts),
        cmocka_unit_test(a_saved_kernel_keeps_its_doubts),
        cmocka_unit_test(a_listed_kernel_speaks_only_for_the_image_that_would_load),
        cmocka_unit_test(other_text_is_no_kernel),
        cmocka_unit_test(several_matches_are_candidates_and_variants),
        cmocka_unit_test(bad_arguments_are_refused),
        cmocka_unit_test(an_older_query_is_filled_only_up_to_its_size),
        cmocka_unit_test(another_kernel_takes_its_room_and_hands_on_its_doubt),
        cmocka_unit_test(triton_gives_its_launch_from_memory),
        cmocka_unit_test(another_file_hides_no_gap),
        cmocka_unit_test(a_join_leaves_the_waits_of_other_kernels_to_be_found),
        cmocka_unit_test(an_exclusion_matches_any_part_of_a_path),
        cmocka_unit_test(a_launch_has_the_streams_of_each_process),
        cmocka_unit_test(every_one_of_many_running_kernels_overlaps),
        cmocka_unit_test(ratings_follow_the_kernels),
        cmocka_unit_test(threads_with_small_stacks_can_read_at_once),
    };

    return cmocka_run_group_tests(tests, start, stop);
}
