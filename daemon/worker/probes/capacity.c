/* The capacity probe: a census of resident blocks for each shape. */
#include "daemon/worker/gpu.h"
#include "kernels/state.h"

#define RUNS 3
#define MAX_GRID (1 << 22)
#define MAX_SHAPE_NOTES 8 /* for skipped shapes, and as many for failed ones */
/* The second kernel must outlast the host's two launches and a census, also on a loaded machine. */
#define HOLD_PATIENCE 1000000u

struct census {
    struct gpu *gpu;
    uint64_t buffer;
    struct gpu_kernel kernel;
    struct gpu_kernel hold;
    int64_t beside; /* blocks of `hold` that are to be resident meanwhile */
    int64_t grid;
    unsigned sms[CENSUS_SM_IDS / 32]; /* reached in any run of this shape */
    bool hold_expired; /* in some run of this shape, `hold` was not there throughout */
    bool refusal_noted;
    int counted, skipped, failed; /* shapes so far */
};

static int launch_hold(struct census *census, const struct gpu_kernel *kernel, int64_t blocks,
                       enum gpu_launch how, size_t own, size_t awaited, int64_t count)
{
    uint64_t arrivals = census->buffer + own, counter = census->buffer + awaited;
    uint64_t expired = census->buffer + offsetof(struct census_state, expired);
    unsigned target = (unsigned)count, patience = HOLD_PATIENCE;
    void *arguments[] = {&arrivals, &counter, &target, &expired, &patience};

    return gpu_check(census->gpu, gpu_try_launch(census->gpu, kernel, blocks, how, arguments));
}

/*
 * Starts the second kernel, which stays until the census has its count. One more block of it, on
 * the census's own stream, delays the census until the second kernel is resident.
 */
static int start_second_kernel(struct census *census, int64_t blocks)
{
    size_t beside = offsetof(struct census_state, beside);
    struct gpu_kernel gate = census->hold;

    gate.has.smem = 0;
    if (GPU_CALL(census->gpu, stream_wait, census->gpu->stream) < 0 ||
        launch_hold(census, &census->hold, census->beside, GPU_BESIDE, beside,
                    offsetof(struct census_state, roll.arrivals), blocks) < 0)
        return -1;
    return launch_hold(census, &gate, 1, GPU_PLAIN, offsetof(struct census_state, before), beside,
                       census->beside);
}

/* A launch call that fails leaves `resident` alone, and its error in `status`. */
static int launch_census(struct census *census, int64_t blocks, enum gpu_launch how,
                         unsigned patience, struct gpu_status *status, int64_t *resident)
{
    struct gpu *gpu = census->gpu;
    void *arguments[] = {&census->buffer, &patience};
    struct census_state state;

    if (gpu_clear(gpu, census->buffer, sizeof state) < 0 ||
        (census->beside && start_second_kernel(census, blocks) < 0))
        return -1;
    *status = gpu_try_launch(gpu, &census->kernel, blocks, how, arguments);
    if (status->error)
        return 0;
    if (gpu_download(gpu, &state, census->buffer, sizeof state) < 0)
        return -1;
    *resident = state.roll.arrivals & ROLL_CLOSED ? state.roll.present : blocks;
    if ((state.roll.arrivals & ~ROLL_CLOSED) != blocks || *resident < 1 || *resident > blocks)
        return worker_fail(gpu->worker, PROTO_OUTCOME_FAILED,
                           "the census kernel's count makes no sense: %u of %lld blocks ran",
                           state.roll.arrivals & ~ROLL_CLOSED, (long long)blocks);
    for (size_t i = 0; i < CENSUS_SM_IDS / 32; i++)
        census->sms[i] |= state.sms[i];
    census->hold_expired |= state.expired > 0;
    return 0;
}

/* A count is the device's only if some blocks were left out, so the grid grows until they are. */
static int count_once(struct census *census, unsigned patience, int64_t *count)
{
    for (; census->grid <= MAX_GRID; census->grid *= 2) {
        struct gpu_status status;
        if (launch_census(census, census->grid, GPU_PLAIN, patience, &status, count) < 0 ||
            gpu_check(census->gpu, status) < 0)
            return -1;
        if (*count < census->grid)
            return 0;
    }
    return worker_fail(census->gpu->worker, PROTO_OUTCOME_FAILED,
                       "the census found no limit below %d blocks", MAX_GRID);
}

/* A roll that closes early counts too few and never too many, so the highest count stands. */
static int count_repeatedly(struct census *census, unsigned patience,
                            struct proto_measurement *measurement)
{
    for (int run = 0; run < RUNS && !census->hold_expired; run++) {
        int64_t count = 0;
        if (count_once(census, patience, &count) < 0)
            return -1;
        if (count > measurement->count)
            measurement->repeats = 0;
        if (count >= measurement->count) {
            measurement->count = count;
            measurement->repeats++;
        }
    }
    return 0;
}

/* The kernel is the census again, so the launch ends even if its grid is not resident. */
static int launch_cooperatively(struct census *census, int64_t blocks, int runs,
                                struct gpu_status *status, enum proto_cooperative *outcome)
{
    int64_t resident = 0;

    *status = (struct gpu_status){0};
    for (int run = 0; run < runs && resident < blocks && !status->error; run++)
        if (launch_census(census, blocks, GPU_COOPERATIVE, PROBE_LONG_PATIENCE, status, &resident) <
            0)
            return -1;
    *outcome = status->error        ? PROTO_COOPERATIVE_REFUSED
               : resident == blocks ? PROTO_COOPERATIVE_COMPLETED
                                    : PROTO_COOPERATIVE_STALLED;
    return 0;
}

/*
 * Lowers a grid that was refused to the largest that is not, or to 0. The occupancy call cannot be
 * asked: HIP's gives half of that on some chips. A refusal runs nothing.
 */
static int find_accepted(struct census *census, int64_t step, int64_t *blocks)
{
    int64_t accepted = 0, refused = *blocks / step;

    while (refused - accepted > 1) {
        int64_t middle = (accepted + refused) / 2;
        enum proto_cooperative outcome;
        struct gpu_status status;

        if (launch_cooperatively(census, middle * step, 1, &status, &outcome) < 0)
            return -1;
        *(status.error ? &refused : &accepted) = middle;
    }
    *blocks = accepted * step;
    return 0;
}

static int check_cooperative(struct census *census, struct proto_measurement *measurement)
{
    const struct proto_probe_request *request = &census->gpu->worker->job.probe.request;
    int64_t step = proto_or(measurement->kernel.cluster, 1);
    int64_t blocks = measurement->count - measurement->count % step;
    struct gpu_status status;

    if (blocks == 0)
        return 0;
    measurement->cooperative_blocks = blocks;
    if (launch_cooperatively(census, blocks, RUNS, &status, &measurement->cooperative) < 0)
        return -1;
    if (status.error == CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE) {
        if (find_accepted(census, step, &blocks) < 0)
            return -1;
        if (blocks > 0) {
            measurement->cooperative_blocks = blocks;
            measurement->one_more = PROTO_COOPERATIVE_REFUSED;
            return launch_cooperatively(census, blocks, RUNS, &status, &measurement->cooperative);
        }
    }
    if (status.error && !census->refusal_noted)
        proto_notef(&census->gpu->worker->done.notes, "%s refused %lld blocks with error %d",
                    status.call, (long long)measurement->cooperative_blocks, status.error);
    census->refusal_noted |= status.error != 0;
    if (status.error || request->set != PROTO_SET_SELFTEST)
        return 0;
    return launch_cooperatively(census, blocks + step, 1, &status, &measurement->one_more);
}

/* Unreached SMs lower every capacity, so this is left unset if the SMs' ids cannot be right. */
static int64_t sms_reached(const struct census *census, int64_t count)
{
    int64_t reached = 0, sms = census->gpu->device.sms;

    for (size_t i = 0; i < CENSUS_SM_IDS / 32; i++)
        reached += __builtin_popcount(census->sms[i]);
    bool overfull = reached < sms && count > reached * proto_or(census->kernel.per_sm, 0);
    return reached < 1 || reached > sms || overfull ? PROTO_UNSET : reached;
}

static int measure_shape(struct census *census, struct proto_measurement *measurement)
{
    const struct gpu_kernel *kernel = &census->kernel;
    int64_t cluster = proto_or(kernel->has.cluster, 1);
    int64_t expected = proto_or(kernel->capacity, 0);
    bool whole_device = !census->beside && !proto_given(kernel->sms);

    memset(census->sms, 0, sizeof census->sms);
    census->hold_expired = false;
    proto_init(&proto_measurement_message, measurement);
    measurement->kernel = kernel->has;
    measurement->beside = census->beside ? census->beside : PROTO_UNSET;
    measurement->setup = kernel->setup;
    measurement->sms = kernel->sms;
    measurement->driver = whole_device ? kernel->capacity : PROTO_UNSET;
    measurement->count = 0;
    /* CUDA would refuse the launch. Its word is kept, as the model may have promised some room. */
    if (kernel->capacity == 0 && census->gpu->device.vendor == PROTO_NVIDIA)
        return 0;
    census->grid =
        (expected + expected / 4 + census->gpu->device.sms) / cluster * cluster + cluster;

    if (count_repeatedly(census, PROBE_PATIENCE, measurement) < 0)
        return -1;
    /* A shortfall counts only if it survives a much longer wait. */
    if ((measurement->count != expected || measurement->repeats < RUNS) &&
        count_repeatedly(census, PROBE_LONG_PATIENCE, measurement) < 0)
        return -1;
    measurement->sms_reached = sms_reached(census, measurement->count);
    if (!whole_device || !gpu_can_cooperate(census->gpu))
        return 0;
    return check_cooperative(census, measurement);
}

/* Fills in the measurement, or else sets `obstacle`. */
static int try_shape(struct census *census, struct proto_probe_shape shape,
                     struct proto_measurement *measurement, const char **obstacle)
{
    struct proto_kernel *wanted = &shape.kernel;
    struct gpu *gpu = census->gpu;

    wanted->regs = proto_or(wanted->regs, 1);
    wanted->smem = proto_or(wanted->smem, 0) + proto_or(wanted->static_smem, 0);
    census->beside = proto_or(shape.beside, 0);
    if (wanted->threads < 1 || wanted->threads > gpu->device.threads_per_block)
        *obstacle = "a block cannot have that many threads";
    else if (census->beside && !gpu->vendor->hold_kernel)
        *obstacle = "there is no second kernel for this vendor";
    else if (gpu->vendor->census_kernel(gpu, &shape, &census->kernel, obstacle) < 0)
        return -1;
    if (*obstacle)
        return 0;
    if (census->beside &&
        (gpu_open_side_stream(gpu) < 0 || gpu->vendor->hold_kernel(gpu, &census->hold) < 0))
        return -1;
    if (measure_shape(census, measurement) < 0)
        return -1;
    if (census->hold_expired)
        *obstacle = "the second kernel did not run at the same time";
    return 0;
}

/* An error inside a kernel sticks to the context, and then every later call fails too. */
static bool context_works(struct census *census)
{
    unsigned word;

    return gpu_download(census->gpu, &word, census->buffer, sizeof word) == 0;
}

/* Gives -1 only if this process can count no other shape. The daemon then starts another. */
static int count_shape(struct census *census, const struct proto_probe_shape *shape)
{
    struct gpu *gpu = census->gpu;
    struct proto_done *done = &gpu->worker->done;
    struct proto_measurement measurement;
    const char *obstacle = NULL;
    bool failed = try_shape(census, *shape, &measurement, &obstacle) < 0;

    if (!failed && !obstacle) {
        worker_send("measurement", &proto_measurement_message, &measurement);
        census->counted++;
    }
    if ((gpu->vendor->undo_setup && gpu->vendor->undo_setup(gpu, shape->setup) < 0) ||
        (failed && !context_works(census)))
        return -1;
    if (failed && ++census->failed <= MAX_SHAPE_NOTES)
        proto_note_shape(&done->notes, "failed at", shape, done->message);
    if (!failed && obstacle && ++census->skipped <= MAX_SHAPE_NOTES)
        proto_note_shape(&done->notes, "skipped", shape, obstacle);
    done->outcome = PROTO_OUTCOME_OK;
    return 0;
}

void probe_capacity(struct gpu *gpu)
{
    struct worker *worker = gpu->worker;
    const struct proto_probe_shape *shapes = worker->job.probe.request.shapes.items;
    int total = (int)worker->job.probe.request.shapes.count;
    struct census census = {.gpu = gpu};

    if (gpu_allocate(gpu, sizeof(struct census_state), &census.buffer) < 0)
        return;
    for (int i = 0; i < total; i++) {
        worker_begin_shape(i, total);
        if (count_shape(&census, &shapes[i]) < 0)
            return;
    }
    worker_progress(worker, "counting blocks", total, total);
    if (census.skipped > MAX_SHAPE_NOTES)
        proto_notef(&worker->done.notes, "skipped %d more shapes that cannot launch",
                    census.skipped - MAX_SHAPE_NOTES);
    if (census.failed && census.counted)
        worker_fail(worker, PROTO_OUTCOME_FAILED, "%d of %d shapes failed", census.failed, total);
    else if (census.failed)
        worker->done.outcome = PROTO_OUTCOME_FAILED; /* with the message of the last */
}
