/* occd-worker does one job for occd and exits. It alone loads the vendors' libraries. */
#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/worker/gpu.h"

/* These variables hide devices, or change what a vendor's library reports or runs. */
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
    for (size_t i = 0; i < COUNT_OF(unwanted); i++)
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

static void clean_environment(struct worker *worker)
{
    worker->mps_daemon = worker->job.vendor == PROTO_NVIDIA &&
                         proto_mps_daemon_listens(getenv("CUDA_MPS_PIPE_DIRECTORY"));
    drop_unwanted();
    /*
     * A client of another user makes the MPS control daemon replace the running server, and a
     * client sees only its share. Where it finds no control daemon, the driver goes around MPS.
     * Nobody can make a folder below a device file.
     */
    setenv("CUDA_MPS_PIPE_DIRECTORY", "/dev/null/mps", 1);
    setenv("CUDA_CACHE_DISABLE", "1", 1);
}

static bool adopt_socket(void)
{
    struct stat status;

    if (fstat(PROTO_WORKER_FD, &status) < 0 || !S_ISSOCK(status.st_mode))
        return false;
    /* A driver may start helpers of its own, which must not hold the socket open. */
    return fcntl(PROTO_WORKER_FD, F_SETFD, FD_CLOEXEC) == 0 &&
           fcntl(PROTO_WORKER_FD, F_SETFL, 0) == 0;
}

/* The job borrows from the channel. */
static int read_job(struct worker *worker, struct channel *channel)
{
    struct proto_error error;
    struct proto_rpc rpc;

    if (channel_receive(channel, &rpc, &error) < 0 ||
        proto_decode(&proto_job_message, rpc.body, PROTO_LENIENT, channel->zone, &worker->job,
                     &error) < 0)
        return worker_fail(worker, PROTO_OUTCOME_FAILED, "cannot read the job: %s", error.message);
    if (worker->job.version != PROTO_WORKER_VERSION)
        return worker_fail(worker, PROTO_OUTCOME_FAILED,
                           "occd speaks version %lld and occd-worker version %d: restart occd",
                           (long long)worker->job.version, PROTO_WORKER_VERSION);
    if (!proto_rpc_is(&rpc, "job") || !worker->job.vendor)
        return worker_fail(worker, PROTO_OUTCOME_FAILED, "expected a job for a known vendor");
    /* The parent may have died before the signal was asked for. */
    if (proto_given(worker->job.parent) && worker->job.parent != getppid())
        _exit(1);
    return 0;
}

static void run_job(struct worker *worker)
{
    const struct gpu_vendor *vendor =
        worker->job.vendor == PROTO_NVIDIA ? &nvidia_vendor : &amd_vendor;
    struct proto_device *device = &worker->job.probe.device;

    clean_environment(worker);
    worker->done.kernels = probe_has_kernels(worker->job.vendor);
    if (!worker->job.probe.present) {
        vendor->enumerate(worker);
        return;
    }
    /* From here on, the ordinal is the runtime's own. */
    if (proto_given(device->ordinal))
        device->ordinal -= proto_or(device->missing_before, 0);
    probe_run(worker, vendor);
}

int main(int argc, char **argv)
{
    struct worker worker = {.done.outcome = PROTO_OUTCOME_OK};
    struct channel channel = {.fd = PROTO_WORKER_FD};

    if (argc == 2 && strcmp(argv[1], "--version") == 0) {
        puts("occd-worker " OCCD_BUILD_VERSION);
        return 0;
    }
    if (argc > 1 || !adopt_socket()) {
        fputs("occd-worker: occd starts this program to list and probe GPUs; "
              "use `occ devices` or `occ probe`\n",
              stderr);
        return 2;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (read_job(&worker, &channel) == 0)
        run_job(&worker);
    worker_exit(&worker.done);
}
