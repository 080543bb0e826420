/* Clears and sets the variables that change what a vendor's library lists or runs. */
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/worker/worker.h"

static const char *const unwanted[] = {
    /* Which devices there are, and their order. */
    "*_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "CUDA_DEVICE_*", /* ORDER, and MAX_CONNECTIONS, which can make two streams one */
    /* How much of each there is, and what it claims to be. */
    "CUDA_MPS_*",
    "ROC_GLOBAL_CU_MASK",
    "HSA_CU_MASK*",
    "HSA_COOP_CU_COUNT",
    "HSA_OVERRIDE_GFX_VERSION*",
    "GPU_ENABLE_WGP_MODE",
    "GPU_MAX_WORKGROUP_SIZE",
    /* Which code runs, and how it is launched. */
    "CUDA_*JIT",
    "CUDA_MODULE_*LOADING",
    "GPU_MAX_HW_QUEUES",
    "CUDA_INJECTION*",
    "*_LAUNCH_BLOCKING",
    "AMD_SERIALIZE_*",
};

static bool is_unwanted(const char *name)
{
    for (size_t i = 0; i < sizeof unwanted / sizeof *unwanted; i++)
        if (fnmatch(unwanted[i], name, 0) == 0)
            return true;
    return false;
}

static void drop_unwanted(void)
{
    for (size_t i = 0; environ[i];) {
        char name[128];
        const char *entry = environ[i];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(entry, "="), entry);
        if (is_unwanted(name))
            unsetenv(name);
        if (environ[i] == entry)
            i++;
    }
}

void worker_clean_environment(struct worker *worker)
{
    worker->mps_daemon = worker->job.vendor == PROTO_NVIDIA && proto_mps_daemon_listens();
    drop_unwanted();
    /*
     * A client of another user makes the MPS control daemon replace the running server, and a
     * client sees only its share. Where it finds no control daemon, the driver goes around MPS.
     * Nobody can make a folder below a device file.
     */
    setenv("CUDA_MPS_PIPE_DIRECTORY", "/dev/null/mps", 1);
    setenv("CUDA_CACHE_DISABLE", "1", 1);
}
