/*
 * Puts the handlers between a job and NVIDIA's driver. A job reaches the driver in three ways: it
 * is linked with it, it calls dlsym(), or it calls cuGetProcAddress(), as the CUDA runtime does.
 */
#include <dlfcn.h>

#include "client/run/nvidia.h"

#if defined(__x86_64__)
#define DLSYM_VERSION "GLIBC_2.2.5"
#elif defined(__aarch64__)
#define DLSYM_VERSION "GLIBC_2.17"
#endif

#define NEWEST_KNOWN_CUDA 13050
#define PER_THREAD_FLAG 2

static cuda_handler look_up;

/*
 * Each row has a symbol, the version from which cuGetProcAddress() gives it for the name without
 * "_v2", and its handler, which runs before the call, after it has succeeded, or in its place. BOTH
 * also has the suffix of a twin for the per-thread stream. The calls that are only forwarded are
 * those in which a host waits for the GPU.
 */
#define CALLS(ONE, BOTH)                                                                           \
    ONE(cuGetProcAddress, 0, .around = look_up)                                                    \
    ONE(cuGetProcAddress_v2, 12000, .around = look_up)                                             \
    ONE(cuModuleLoad, 0, .after = cuda_load_file)                                                  \
    ONE(cuModuleLoadData, 0, .after = cuda_load)                                                   \
    ONE(cuModuleLoadDataEx, 0, .after = cuda_load)                                                 \
    ONE(cuModuleLoadFatBinary, 0, .after = cuda_load)                                              \
    ONE(cuModuleUnload, 0, .before = cuda_unload)                                                  \
    ONE(cuModuleGetFunction, 0, .after = cuda_get_function)                                        \
    ONE(cuLibraryLoadData, 0, .after = cuda_load)                                                  \
    ONE(cuLibraryLoadFromFile, 0, .after = cuda_load_file)                                         \
    ONE(cuLibraryUnload, 0, .before = cuda_unload)                                                 \
    ONE(cuLibraryGetKernel, 0, .after = cuda_get_function)                                         \
    ONE(cuLibraryGetModule, 0, .after = cuda_get_part)                                             \
    ONE(cuKernelGetFunction, 0, .after = cuda_get_part)                                            \
    ONE(cuFuncSetAttribute, 0, .after = cuda_set_function)                                         \
    ONE(cuKernelSetAttribute, 0, .after = cuda_set_kernel)                                         \
    ONE(cuFuncSetCacheConfig, 0, .after = cuda_set_cache)                                          \
    ONE(cuKernelSetCacheConfig, 0, .after = cuda_set_cache)                                        \
    ONE(cuCtxSetCacheConfig, 0, .after = cuda_set_context_cache)                                   \
    BOTH(cuLaunchKernel, 0, .around = cuda_launch, _ptsz)                                          \
    BOTH(cuLaunchKernelEx, 0, .around = cuda_launch_configured, _ptsz)                             \
    BOTH(cuLaunchCooperativeKernel, 0, .around = cuda_launch_cooperative, _ptsz)                   \
    ONE(cuLaunchCooperativeKernelMultiDevice, 0, .before = cuda_launch_unknown)                    \
    ONE(cuLaunch, 0, .before = cuda_launch_unknown)                                                \
    ONE(cuLaunchGrid, 0, .before = cuda_launch_unknown)                                            \
    ONE(cuLaunchGridAsync, 0, .before = cuda_launch_unknown)                                       \
    ONE(cuGraphKernelNodeSetAttribute, 0, .after = cuda_set_node_attribute)                        \
    ONE(cuGraphInstantiate, 0, .after = cuda_instantiate)                                          \
    ONE(cuGraphInstantiate_v2, 11000, .after = cuda_instantiate)                                   \
    ONE(cuGraphInstantiateWithFlags, 0, .after = cuda_instantiate)                                 \
    BOTH(cuGraphInstantiateWithParams, 0, .after = cuda_instantiate, _ptsz)                        \
    ONE(cuGraphExecUpdate, 0, .after = cuda_update_graph)                                          \
    ONE(cuGraphExecUpdate_v2, 12000, .after = cuda_update_graph)                                   \
    ONE(cuGraphExecKernelNodeSetParams, 0, .after = cuda_set_kernel_node)                          \
    ONE(cuGraphExecKernelNodeSetParams_v2, 12000, .after = cuda_set_kernel_node)                   \
    ONE(cuGraphExecChildGraphNodeSetParams, 0, .after = cuda_set_child_node)                       \
    ONE(cuGraphExecNodeSetParams, 0, .after = cuda_set_node)                                       \
    ONE(cuGraphNodeSetEnabled, 0, .after = cuda_enable_node)                                       \
    BOTH(cuGraphLaunch, 0, .around = cuda_launch_graph, _ptsz)                                     \
    ONE(cuGraphExecDestroy, 0, .before = cuda_destroy_graph)                                       \
    BOTH(cuStreamSynchronize, 0, .around = cuda_await_stream, _ptsz)                               \
    BOTH(cuStreamQuery, 0, .around = cuda_await_stream, _ptsz)                                     \
    BOTH(cuStreamWaitEvent, 0, .around = cuda_follow_event, _ptsz)                                 \
    ONE(cuStreamDestroy_v2, 4000, .before = cuda_destroy_stream)                                   \
    BOTH(cuEventRecord, 0, .around = cuda_record_event, _ptsz)                                     \
    BOTH(cuEventRecordWithFlags, 0, .around = cuda_record_event, _ptsz)                            \
    ONE(cuCtxRecordEvent, 0, .before = cuda_forget_second_event)                                   \
    ONE(cuGreenCtxRecordEvent, 0, .before = cuda_forget_second_event)                              \
    ONE(cuEventSynchronize, 0, .around = cuda_await_event)                                         \
    ONE(cuEventQuery, 0, .around = cuda_await_event)                                               \
    ONE(cuEventDestroy_v2, 4000, .before = cuda_forget_event)                                      \
    ONE(cuCtxSynchronize, 0, .around = cuda_await_current)                                         \
    ONE(cuCtxSynchronize_v2, 13000, .around = cuda_await_context)                                  \
    ONE(cuCtxDestroy_v2, 4000, .before = cuda_end_context)                                         \
    ONE(cuGreenCtxDestroy, 0, .before = cuda_end_context)                                          \
    ONE(cuDevicePrimaryCtxRelease_v2, 11000, .before = cuda_end_context)                           \
    ONE(cuDevicePrimaryCtxReset_v2, 11000, .before = cuda_end_context)                             \
    BOTH(cuMemcpyDtoH_v2, 3020, .around = cuda_download, _ptds)                                    \
    BOTH(cuMemcpyDtoHAsync_v2, 3020, .around = cuda_forward, _ptsz)                                \
    BOTH(cuMemcpyHtoD_v2, 3020, .around = cuda_forward, _ptds)                                     \
    BOTH(cuMemcpyHtoDAsync_v2, 3020, .around = cuda_forward, _ptsz)                                \
    BOTH(cuMemcpy, 0, .around = cuda_forward, _ptds)                                               \
    BOTH(cuMemcpyAsync, 0, .around = cuda_forward, _ptsz)                                          \
    ONE(cuMemAlloc_v2, 3020, .around = cuda_forward)                                               \
    ONE(cuMemFree_v2, 3020, .around = cuda_forward)                                                \
    ONE(cuMemHostAlloc, 0, .around = cuda_forward)                                                 \
    ONE(cuMemFreeHost, 0, .around = cuda_forward)

#define NUMBER(name, since, handler) ROW_##name,
#define NUMBERS(name, since, handler, suffix) ROW_##name, ROW_##name##suffix,
enum {
    CALLS(NUMBER, NUMBERS) ROW_COUNT
};

#define ROW(name, since, handler) {#name, since, false, handler},
#define ROWS(name, since, handler, suffix)                                                         \
    ROW(name, since, handler){#name #suffix, since, true, handler},
static const struct row {
    const char *symbol;
    int since;
    bool per_thread;
    cuda_observer *before, *after;
    cuda_handler *around;
} rows[] = {CALLS(ROW, ROWS)};

/*
 * Each row has this many stubs, one for each distinct function that look-ups have given for it. A
 * second one comes from another interposer. The last stub is the exported symbol.
 */
#define STUBS 3
static cuda_function *_Atomic behind[ROW_COUNT][STUBS];

typedef void *dlsym_function(void *handle, const char *name);
static dlsym_function *_Atomic next_dlsym;

static RUN_THREAD_LOCAL bool inside;
static atomic_bool has_unknown_launch_call;

/* A sanitizer calls dlsym() before it can serve any other function of libc. */
static dlsym_function *real_dlsym(void)
{
    if (!next_dlsym) {
        dlsym_function *of_libc = (dlsym_function *)dlvsym(RTLD_NEXT, "dlsym", DLSYM_VERSION);

        next_dlsym = (dlsym_function *)of_libc(RTLD_NEXT, "dlsym");
    }
    return next_dlsym;
}

/* RTLD_NEXT does not reach a driver that was opened with RTLD_LOCAL, as Python's modules do. */
static void *find_in_driver(const char *name)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);

    return driver ? real_dlsym()(driver, name) : NULL;
}

static cuda_function *find_linked(size_t row)
{
    cuda_function *_Atomic *real = &behind[row][STUBS - 1];

    if (!*real)
        *real = (cuda_function *)real_dlsym()(RTLD_NEXT, rows[row].symbol);
    if (!*real)
        *real = (cuda_function *)find_in_driver(rows[row].symbol);
    return *real;
}

/* Threads may race here. A lock could deadlock with the loader's, in a library's constructor. */
static void find_questions(void)
{
    static atomic_bool found;

    if (found)
        return;
#define FIND(name) cuda_driver.name = (__typeof__(&*cuda_driver.name))find_in_driver(#name);
    CUDA_QUESTIONS(FIND)
    dlerror(); /* An old driver lacks some, which is not the job's error. */
    found = true;
}

static bool launches(const struct row *row)
{
    return strstr(row->symbol, "Launch") != NULL;
}

static int watch(const struct row *row, const struct cuda_call *call)
{
    /* A call that fails for lack of a context may come before the job forks its workers. */
    find_questions();
    if (!run_notes && !(CUDA_ASK(cuCtxGetCurrent, &(uintptr_t){0}) && run_watching())) {
        int status = cuda_forward(call);

        if (status == 0 && launches(row))
            run_report_unwatched();
        return status;
    }
    if (has_unknown_launch_call && atomic_exchange(&has_unknown_launch_call, false))
        run_notes->lost[RUN_LOST_UNKNOWN_CALL]++;
    _Atomic uint64_t *calls = &run_notes->threads[run_thread()].calls;
    uint64_t before = atomic_load_explicit(calls, memory_order_relaxed);

    atomic_store_explicit(calls, before + 1, memory_order_relaxed);
    if (row->before)
        row->before(call->words);
    int status = row->around ? row->around(call) : cuda_forward(call);
    if (row->after && status == 0)
        row->after(call->words);
    atomic_store_explicit(calls, before + 2, memory_order_relaxed);
    return status;
}

__attribute__((noinline)) static int enter(CUDA_PARAMETERS, size_t number, size_t stub)
{
    const struct row *row = &rows[number];
    cuda_function *real = behind[number][stub];
    const struct cuda_call call = {real ? real : find_linked(number),
                                   row->per_thread,
                                   {a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10}};

    if (!call.real)
        return CUDA_NOT_SUPPORTED;
    /* The driver, or an interposer behind this one, may call a watched function in turn. */
    if (inside || !run_wanted())
        return cuda_forward(&call);
    inside = true;
    int status = row->around == look_up ? look_up(&call) : watch(row, &call);
    inside = false;
    return status;
}

#define BODY(name, stub)                                                                           \
    {                                                                                              \
        return enter(a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, ROW_##name, stub);               \
    }
#define STUB(name, since, handler)                                                                 \
    static int name##_0(CUDA_PARAMETERS) BODY(name, 0) static int name##_1(CUDA_PARAMETERS)        \
        BODY(name, 1) static int name##_2(CUDA_PARAMETERS) BODY(name, 2)                           \
            RUN_EXPORT cuda_function name __attribute__((alias(#name "_2")));
#define STUB_TWINS(name, since, handler, suffix) STUB(name, , ) STUB(name##suffix, , )
CALLS(STUB, STUB_TWINS)

#define LIST(name, since, handler) {name##_0, name##_1, name##_2},
#define LISTS(name, since, handler, suffix) LIST(name, , ) LIST(name##suffix, , )
static cuda_function *const stubs[ROW_COUNT][STUBS] = {CALLS(LIST, LISTS)};

static void *pass_unwatched(size_t row, void *real)
{
    if (launches(&rows[row]))
        has_unknown_launch_call = true;
    return real;
}

static void *wrap(size_t row, void *found)
{
    cuda_function *real = (cuda_function *)found;

    for (size_t stub = 0; stub < STUBS; stub++) {
        if (real == stubs[row][stub])
            return found;
    }
    for (size_t stub = 0; stub < STUBS - 1; stub++) {
        cuda_function *known = NULL;

        if (atomic_compare_exchange_strong(&behind[row][stub], &known, real) || known == real)
            return (void *)stubs[row][stub];
    }
    return pass_unwatched(row, found);
}

/* cuGetProcAddress(name, &function, version, flags, ...) */
static int look_up(const struct cuda_call *call)
{
    int status = cuda_forward(call), version = (int)call->words[2];
    const char *name = CUDA_POINTER(const char, call, 0);
    void **found = CUDA_POINTER(void *, call, 1), *known = NULL;
    size_t row = ROW_COUNT;

    if (status != 0 || !*found)
        return status;
    size_t length = strlen(name);
    for (size_t i = 0; i < ROW_COUNT; i++) {
        if (strncmp(rows[i].symbol, name, length) == 0 && version >= rows[i].since &&
            strcmp(rows[i].symbol + length, rows[i].since ? "_v2" : "") == 0)
            row = i;
    }
    if (row == ROW_COUNT)
        return status;
    row += call->words[3] & PER_THREAD_FLAG && row + 1 < ROW_COUNT && rows[row + 1].per_thread;
    /* A later CUDA may give the name other parameters. Then it gives another function too. */
    if (version > NEWEST_KNOWN_CUDA) {
        struct cuda_call older = {
            call->real,
            false,
            {(uintptr_t)name, (uintptr_t)&known, NEWEST_KNOWN_CUDA, call->words[3]}};

        cuda_forward(&older);
    }
    *found = version <= NEWEST_KNOWN_CUDA || known == *found ? wrap(row, *found)
                                                             : pass_unwatched(row, *found);
    return status;
}

static size_t find_row(const char *name)
{
    size_t row = 0;

    while (row < ROW_COUNT && strcmp(rows[row].symbol, name) != 0)
        row++;
    return row;
}

static void *watched_dlsym(void *handle, const char *name)
{
    size_t row = find_row(name);
    void *found = real_dlsym()(handle, name);

    /* A job that tests for the driver by this name must not find this library in its place. */
    if (found == (void *)stubs[row][STUBS - 1] && !find_linked(row))
        return real_dlsym()(RTLD_NEXT, name);
    return found && run_wanted() ? wrap(row, found) : found;
}

__attribute__((noinline)) static dlsym_function *choose_dlsym(void *handle, const char *name)
{
    bool watched =
        handle != RTLD_NEXT && name[0] == 'c' && name[1] == 'u' && find_row(name) < ROW_COUNT;

    return watched ? watched_dlsym : real_dlsym();
}

/* This must compile to a jump, since glibc searches from the library that the call returns to. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
RUN_EXPORT void *dlsym(void *handle, const char *name)
{
    return choose_dlsym(handle, name)(handle, name);
}
