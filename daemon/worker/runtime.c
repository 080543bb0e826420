#include "daemon/worker/runtime.h"

#include <ctype.h>
#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Only the daemon's environment and fixed folders lead to a library. Nothing of a client's does. */

#define PIP_ROCM "lib/python3*/*-packages/_rocm_sdk_core/lib"

/* One search for a library. Once it is found, the try_ functions do nothing. */
struct search {
    const char *const *names; /* the best first */
    const char *companion; /* a dependency that it opens by name, which must come from its folder */
    void *library;
    char broken[256]; /* why the first that is there did not load */
};

static void try_loader(struct search *search)
{
    for (const char *const *name = search->names; *name && !search->library; name++) {
        char absent[128];

        search->library = dlopen(*name, RTLD_LAZY | RTLD_LOCAL);
        const char *reason = search->library ? NULL : dlerror();
        snprintf(absent, sizeof absent, "%s: cannot open shared object file: No such file", *name);
        if (reason && !search->broken[0] && strncmp(reason, absent, strlen(absent)) != 0)
            snprintf(search->broken, sizeof search->broken, "%s", reason);
    }
}

static void *load_from(const char *folder, const char *name)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/%s", folder, name);
    return dlopen(path, RTLD_LAZY | RTLD_LOCAL);
}

static void try_folder(struct search *search, const char *folder)
{
    for (const char *const *name = search->names; *name && !search->library; name++) {
        char path[PATH_MAX];

        snprintf(path, sizeof path, "%s/%s", folder, *name);
        if (access(path, F_OK) < 0)
            continue;
        void *companion = search->companion ? load_from(folder, search->companion) : NULL;
        search->library = load_from(folder, *name);
        if (!search->library && !search->broken[0])
            snprintf(search->broken, sizeof search->broken, "%s", dlerror());
        if (!search->library && companion)
            dlclose(companion);
    }
}

static int by_newest(const void *left, const void *right)
{
    return strverscmp(*(char *const *)right, *(char *const *)left);
}

static void try_pattern(struct search *search, const char *pattern)
{
    glob_t found;

    if (search->library || glob(pattern, GLOB_BRACE | GLOB_NOSORT, NULL, &found) != 0)
        return;
    qsort(found.gl_pathv, found.gl_pathc, sizeof *found.gl_pathv, by_newest);
    for (size_t i = 0; i < found.gl_pathc; i++)
        try_folder(search, found.gl_pathv[i]);
    globfree(&found);
}

/* A virtual environment, conda's among them, is in use when its bin folder is on PATH. */
static void try_python_environments(struct search *search)
{
    const char *path = getenv("PATH");

    for (const char *entry = path ? path : ""; *(entry += strspn(entry, ":"));
         entry += strcspn(entry, ":")) {
        char pattern[PATH_MAX];

        snprintf(pattern, sizeof pattern, "%.*s/../" PIP_ROCM, (int)strcspn(entry, ":"), entry);
        if (*entry == '/')
            try_pattern(search, pattern);
    }
}

/* Gives the library. Without one the job ends, and says how to name its folder. */
static void *require_library(const struct search *search, struct worker *worker, const char *name,
                             const char *remedy)
{
    if (!search->library && search->broken[0])
        worker_fail(worker, PROTO_OUTCOME_FAILED, "cannot load %s: %s", name, search->broken);
    else if (!search->library)
        worker_fail(worker, PROTO_OUTCOME_NO_LIBRARY, "%s is not installed; if it is, set %s", name,
                    remedy);
    return search->library;
}

static struct search search_driver(const char *const *names, const char *companion)
{
    static const char *const folders[] = {
        "/usr/local/nvidia/lib64", /* GKE, and the first nvidia-docker */
        "/usr/local/nvidia/lib",   "/usr/lib/wsl/lib",
        "/.singularity.d/libs",   /* Apptainer's --nv */
        "/run/opengl-driver/lib", /* NixOS */
    };
    struct search search = {.names = names, .companion = companion};

    try_loader(&search);
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        try_folder(&search, folders[i]);
    return search;
}

static void *load_hip(struct worker *worker)
{
    static const char *const names[] = {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5",
                                        "libamdhip64.so", NULL};
    static const char *const subfolders[] = {"lib", "lib64"};
    struct search search = {.names = names, .companion = "libhsa-runtime64.so.1"};
    const char *rocm = getenv("ROCM_PATH");

    for (size_t i = 0; rocm && *rocm && i < COUNT_OF(subfolders); i++) {
        char folder[PATH_MAX];

        snprintf(folder, sizeof folder, "%s/%s", rocm, subfolders[i]);
        try_folder(&search, folder);
    }
    try_loader(&search);
    try_folder(&search, "/opt/rocm/lib");
    try_python_environments(&search);
    try_pattern(&search, "/opt/rocm-*/lib");
    try_pattern(&search, "/opt/{venv,python,conda}/" PIP_ROCM); /* AMD's container images */
    return require_library(&search, worker, "libamdhip64.so",
                           "ROCM_PATH to the folder above its lib");
}

#define MAX_DEVICES 4096

#define BIND(member, symbol, parameters)                                                           \
    api->member.name = #symbol;                                                                    \
    api->member.function = (int(*) parameters)dlsym(library, #symbol);
#define BIND_CUDA(member, cuda, hip, parameters) BIND(member, cuda, parameters)
#define BIND_HIP(member, cuda, hip, parameters) BIND(member, hip, parameters)

int runtime_check(const struct runtime *runtime, const char *call, int status)
{
    const char *name = NULL;

    if (status == 0)
        return 0;
    if (status == RUNTIME_MISSING)
        return worker_fail(runtime->worker, PROTO_OUTCOME_FAILED,
                           "the vendor's library is too old: it lacks %s", call);
    if (runtime->error_text)
        name = runtime->error_text(status);
    else if (RUNTIME_TRY(runtime, error_name, status, &name) != 0)
        name = NULL;
    return worker_fail(runtime->worker, PROTO_OUTCOME_FAILED, "%s: %s (%d)", call,
                       name ? name : "unknown error", status);
}

/* `status` is what the library's initialisation gave. */
static int count_devices(struct runtime *runtime, int status)
{
    const char *call = runtime->device_count.name;
    int count = 0;

    if (RUNTIME_CHECK(runtime, init, status) < 0)
        return -1;
    status = RUNTIME_TRY(runtime, device_count, &count);
    if (status == hipErrorNoDevice || (status == 0 && count == 0))
        return worker_fail(runtime->worker, PROTO_OUTCOME_NO_DEVICE, "%s finds no device", call);
    if (runtime_check(runtime, call, status) < 0)
        return -1;
    if (count < 0 || count > MAX_DEVICES)
        return worker_fail(runtime->worker, PROTO_OUTCOME_FAILED, "%s claims %d devices", call,
                           count);
    runtime->count = count;
    return 0;
}

int runtime_open_cuda(struct runtime *runtime, struct worker *worker)
{
    static const char *const names[] = {"libcuda.so.1", NULL};
    struct search search = search_driver(names, "libnvidia-ptxjitcompiler.so.1");
    void *library = require_library(&search, worker, names[0], "LD_LIBRARY_PATH to its folder");
    struct runtime *api = runtime;

    *runtime = (struct runtime){.worker = worker};
    if (!library)
        return -1;
    WORKER_SHARED_CALLS(BIND_CUDA)
    WORKER_CUDA_CALLS(BIND)
    WORKER_GREEN_CALLS(BIND)

    int status = RUNTIME_TRY(runtime, init, 0);
    if (status == CUDA_ERROR_STUB_LIBRARY)
        return worker_fail(worker, PROTO_OUTCOME_NO_LIBRARY,
                           "libcuda.so.1 is the CUDA toolkit's stub, not a driver");
    if (status == CUDA_ERROR_NO_DEVICE)
        return worker_fail(worker, PROTO_OUTCOME_NO_DEVICE, "the CUDA driver finds no device");
    return count_devices(runtime, status);
}

int runtime_open_hip(struct runtime *runtime, struct worker *worker)
{
    struct runtime *api = runtime;
    void *library = load_hip(worker);

    *runtime = (struct runtime){.worker = worker};
    if (!library)
        return -1;
    WORKER_SHARED_CALLS(BIND_HIP)
    WORKER_HIP_CALLS(BIND)
    runtime->error_text = (const char *(*)(int))dlsym(library, "hipGetErrorName");

    int status = RUNTIME_TRY(runtime, init, 0);
    if (status == hipErrorNoDevice || status == hipErrorInvalidDevice)
        return worker_fail(worker, PROTO_OUTCOME_NO_DEVICE, "the HIP runtime finds no device");
    return count_devices(runtime, status);
}

void runtime_open_nvml(struct nvml *nvml)
{
    void *library = search_driver((const char *const[]){"libnvidia-ml.so.1", NULL}, NULL).library;
    struct nvml *api = nvml;

    *nvml = (struct nvml){.status = RUNTIME_MISSING};
    if (!library)
        return;
    WORKER_NVML_CALLS(BIND)
    if (nvml->init.function)
        nvml->status = nvml->init.function();
}

int runtime_version(const struct runtime *runtime)
{
    int version = 0;

    return RUNTIME_CALL(runtime, version, &version) < 0 ? 0 : version;
}

int runtime_attribute(const struct runtime *runtime, int handle, int attribute)
{
    int value = 0;

    return RUNTIME_CALL(runtime, device_attribute, &value, attribute, handle) < 0 ? 0 : value;
}

int runtime_describe(const struct runtime *runtime, int ordinal, struct proto_device *device)
{
    char name[256] = "", pci[32] = "";
    size_t memory = 0;
    int handle = 0;

    RUNTIME_CALL(runtime, device_get, &handle, ordinal);
    RUNTIME_CALL(runtime, device_name, name, sizeof name - 1, handle);
    RUNTIME_CALL(runtime, device_pci, pci, sizeof pci - 1, handle);
    RUNTIME_CALL(runtime, device_memory, &memory, handle);
    for (char *letter = pci; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    proto_init(&proto_device_message, device);
    PROTO_SET_TEXT(device->name, name);
    PROTO_SET_TEXT(device->pci, pci);
    device->vendor = runtime->worker->job.vendor;
    device->ordinal = ordinal;
    device->memory = (int64_t)memory;
    return handle;
}
