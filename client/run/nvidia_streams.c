/*
 * Learns from the host's own waits how far each of NVIDIA's streams has got. The library records no
 * event of its own: that would be work for the GPU, and a query can end another thread's capture.
 */
#include <pthread.h>
#include <stdlib.h>

#include "client/run/nvidia.h"

#define LEGACY_STREAM 1
#define THREAD_STREAM 2
#define MOST_EVENTS (1 << 18)
#define MOST_FOLLOWED 4

/* All of a stream's work up to a position. */
struct mark {
    uint32_t stream;
    uint64_t position;
};

struct stream {
    uintptr_t handle, context;
    uintptr_t thread; /* for the per-thread stream */
    uint32_t row;
};

struct event {
    uintptr_t handle;
    struct mark mark;
};

/* A stream has waited for another's mark, at this position of its own. */
struct followed {
    struct mark mark;
    uint64_t position;
};

struct cuda_driver cuda_driver;

/* It guards the tables below, and is taken before the writer's. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct set streams = {.item_size = sizeof(struct stream),
                             .key_size = offsetof(struct stream, row)};
static struct set events = {.item_size = sizeof(struct event), .key_size = sizeof(uintptr_t)};
static struct followed followed[RUN_MOST_STREAMS + 1][MOST_FOLLOWED];

uintptr_t cuda_stream_handle(const struct cuda_call *call, uintptr_t handle)
{
    return handle ? handle : call->per_thread ? THREAD_STREAM : LEGACY_STREAM;
}

bool cuda_is_capturing(uintptr_t handle)
{
    int status = 0;

    return handle != LEGACY_STREAM && CUDA_ASK(cuStreamIsCapturing, handle, &status) && status;
}

uint32_t cuda_stream(uintptr_t handle)
{
    struct run_request request = {.stream = handle, .context = cuda_current_context()};
    struct stream wanted = {.handle = handle, .thread = handle == THREAD_STREAM ? run_thread() : 0};
    uintptr_t row;

    if (run_recall(&request, &row))
        return (uint32_t)row;
    if (!CUDA_ASK(cuStreamGetCtx, handle, &wanted.context))
        wanted.context = request.context;
    pthread_mutex_lock(&lock);
    const struct stream *known = set_find(&streams, &wanted);
    if (known)
        wanted.row = known->row;
    else if ((wanted.row = run_open_stream(wanted.context)))
        set_add(&streams, &wanted);
    pthread_mutex_unlock(&lock);
    run_remember(&request, wanted.row);
    return wanted.row;
}

void cuda_destroy_stream(const uintptr_t *words)
{
    pthread_mutex_lock(&lock);
    for (size_t i = streams.count; i-- > 0;) {
        struct stream stream = *(struct stream *)set_at(&streams, i);

        if (stream.handle == words[0]) {
            set_remove(&streams, &stream);
            run_close_stream(stream.row);
            run_forget();
        }
    }
    pthread_mutex_unlock(&lock);
}

void cuda_end_context(const uintptr_t *words __attribute__((unused)))
{
    run_forget();
}

/* What a wait that starts now covers. Another thread's launch in progress may come after it. */
static struct mark mark_of(uint32_t row)
{
    const struct run_stream *stream = &run_notes->streams[row];
    uint64_t returned = stream->returned;

    return (struct mark){row, returned == stream->begun ? returned : 0};
}

static struct mark mark_handle(const struct cuda_call *call, uintptr_t handle)
{
    handle = cuda_stream_handle(call, handle);
    return cuda_is_capturing(handle) ? (struct mark){0} : mark_of(cuda_stream(handle));
}

/* What a stream has waited for has ended too. The caller holds the lock. */
static void reach(struct mark mark)
{
    if (!mark.stream || run_notes->streams[mark.stream].ended >= mark.position)
        return;
    run_notes->streams[mark.stream].ended = mark.position;
    for (size_t i = 0; i < MOST_FOLLOWED; i++) {
        struct followed *earlier = &followed[mark.stream][i];

        if (earlier->position <= mark.position)
            reach(earlier->mark);
    }
}

static int await(const struct cuda_call *call, const struct mark *marks, size_t count)
{
    int status = cuda_forward(call);

    if (status == CUDA_NOT_READY && count)
        run_notes->streams[marks->stream].polls++;
    if (status != 0)
        return status;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < count; i++)
        reach(marks[i]);
    pthread_mutex_unlock(&lock);
    return status;
}

/* cuStreamSynchronize(stream), cuStreamQuery(stream) */
int cuda_await_stream(const struct cuda_call *call)
{
    struct mark mark = mark_handle(call, call->words[0]);

    return await(call, &mark, 1);
}

/* A copy to the host without a stream returns only when stream 0 has got that far. */
int cuda_download(const struct cuda_call *call)
{
    struct mark mark = mark_handle(call, 0);

    return await(call, &mark, call->words[2] > 0);
}

static int await_context(const struct cuda_call *call, uintptr_t context)
{
    uint32_t rows = run_notes->stream_count;
    SCOPED_FREE struct mark *marks = calloc(rows + 1, sizeof *marks);
    size_t count = 0;

    context = context ? context : cuda_current_context();
    for (uint32_t row = 1; marks && row <= rows; row++) {
        if (run_stream_owner(row) == context)
            marks[count++] = mark_of(row);
    }
    return await(call, marks, count);
}

int cuda_await_current(const struct cuda_call *call)
{
    return await_context(call, 0);
}

int cuda_await_context(const struct cuda_call *call)
{
    return await_context(call, call->words[0]);
}

/* Events */

static void set_event(uintptr_t handle, struct mark mark)
{
    pthread_mutex_lock(&lock);
    set_remove(&events, &handle);
    if (mark.position && events.count < MOST_EVENTS)
        set_add(&events, &(struct event){handle, mark});
    pthread_mutex_unlock(&lock);
}

static struct mark mark_event(uintptr_t handle)
{
    pthread_mutex_lock(&lock);
    const struct event *event = set_find(&events, &handle);
    struct mark mark = event ? event->mark : (struct mark){0};
    pthread_mutex_unlock(&lock);
    return mark;
}

/* cuEventRecord(event, stream, ...) */
int cuda_record_event(const struct cuda_call *call)
{
    struct mark mark = mark_handle(call, call->words[1]);
    int status = cuda_forward(call);

    if (status == 0)
        set_event(call->words[0], mark);
    return status;
}

void cuda_forget_event(const uintptr_t *words)
{
    set_event(words[0], (struct mark){0});
}

/* cuCtxRecordEvent(context, event) */
void cuda_forget_second_event(const uintptr_t *words)
{
    set_event(words[1], (struct mark){0});
}

/* cuEventSynchronize(event), cuEventQuery(event) */
int cuda_await_event(const struct cuda_call *call)
{
    struct mark mark = mark_event(call->words[0]);

    return await(call, &mark, 1);
}

/* cuStreamWaitEvent(stream, event, flags). A host seldom waits for NCCL's stream itself. */
int cuda_follow_event(const struct cuda_call *call)
{
    struct mark mark = mark_event(call->words[1]);
    uint32_t row = mark.position ? mark_handle(call, call->words[0]).stream : 0;
    int status = cuda_forward(call);

    if (status != 0 || !row || row == mark.stream)
        return status;
    pthread_mutex_lock(&lock);
    struct followed *slot = followed[row];
    for (size_t i = 0; i < MOST_FOLLOWED && slot->mark.stream != mark.stream; i++) {
        if (followed[row][i].mark.stream == mark.stream ||
            followed[row][i].position < slot->position)
            slot = &followed[row][i];
    }
    *slot = (struct followed){mark, ++run_notes->streams[row].begun};
    run_notes->streams[row].returned++;
    pthread_mutex_unlock(&lock);
    return status;
}
