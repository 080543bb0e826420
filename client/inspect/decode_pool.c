#include "client/inspect/decode_pool.h"

#include <pthread.h>
#include <sched.h>

#include "client/inspect/amd/code_object.h"
#include "client/inspect/nvidia/cubin.h"
#include "client/inspect/nvidia/ptx.h"

#define BYTES_WORTH_A_THREAD (1u << 20)
#define THREAD_STACK (16u << 20) /* for the demangler */
#define FIRST_PEEK 16384

struct queue {
    struct inspect_collection *collection;
    bool waits;
    pthread_mutex_t lock; /* for what follows, and for the collection's failures */
    size_t next;
    size_t done, total; /* unpacked bytes */
};

struct worker {
    struct queue *queue;
    struct inspect_reader *reader;
    const struct inspect_search *search; /* only for the thread that reports progress */
    pthread_t thread;
};

static bool is_pending(const struct inspect_image *image, bool waits)
{
    return image->wanted && (!image->decoded || (waits && image->code_unread));
}

/* Names come first in a cubin, so one that lacks the kernel need not be unpacked to its end. */
static bool can_skip(struct inspect_reader *reader, const struct inspect_image *image,
                     const struct inspect_packed *packed)
{
    enum inspect_peek peek = INSPECT_NEEDS_MORE;
    struct inspect_bytes start;

    if (!reader->names.pattern || image->form != INSPECT_CUBIN ||
        image->packed.codec == INSPECT_PLAIN || image->size != image->packed.size)
        return false;
    for (size_t count = FIRST_PEEK; peek == INSPECT_NEEDS_MORE && count < image->size / 2;
         count *= 4) {
        if (inspect_unpack(&reader->unpacker, packed, count, &start, &reader->error) < 0)
            return false;
        peek = inspect_peek_cubin(reader, start);
    }
    return peek == INSPECT_NO_MATCH;
}

static int read_image(struct inspect_reader *reader, struct inspect_image *image,
                      struct inspect_bytes unpacked)
{
    struct inspect_bytes bytes = {unpacked.data + image->offset, image->size};
    int result;

    reader->kernels.length = 0;
    /* An entry of a compressed bundle shows what it is only now. */
    if (image->form == INSPECT_CODE_OBJECT && INSPECT_STARTS(bytes, INSPECT_BITCODE_MAGIC))
        image->form = INSPECT_OPAQUE_IR;
    switch (image->form) {
    case INSPECT_CUBIN:
        result = inspect_read_cubin(reader, image, bytes);
        break;
    case INSPECT_CODE_OBJECT:
        result = inspect_read_code_object(reader, image, bytes);
        break;
    case INSPECT_PTX:
        result = inspect_read_ptx(reader, bytes);
        break;
    default:
        result = 0;
    }
    image->code_unread = !reader->finds_waits && reader->kernels.length;
    return result < 0 ? -1 : inspect_finish_image(reader, image);
}

/* Decodes the pending ones of some images that are packed together. */
static int decode_run(const struct inspect_collection *collection, struct inspect_reader *reader,
                      struct inspect_image *images, size_t count)
{
    const struct inspect_file *file =
        &ARRAY_ITEMS(struct inspect_file, collection->files)[images->file];
    struct inspect_packed packed = images->packed;
    struct inspect_bytes unpacked;

    if (inspect_read_part(file, &packed.stored, &reader->part, &reader->error) < 0)
        return -1;
    if (count == 1 && can_skip(reader, images, &packed)) {
        images->decoded = true;
        return 0;
    }
    if (inspect_unpack(&reader->unpacker, &packed, SIZE_MAX, &unpacked, &reader->error) < 0)
        return -1;
    for (size_t i = 0; i < count; i++)
        if (is_pending(&images[i], reader->finds_waits) &&
            read_image(reader, &images[i], unpacked) < 0)
            return -1;
    return 0;
}

int inspect_decode(const struct inspect_scan *scan, struct inspect_image *image)
{
    image->wanted = true;
    scan->reader->finds_waits = true;
    return decode_run(scan->collection, scan->reader, image, 1);
}

/* Takes the next run of images that are packed together, with the lock held. */
static struct inspect_image *take_run(struct queue *queue, size_t *count)
{
    struct inspect_image *images = ARRAY_ITEMS(struct inspect_image, queue->collection->images);
    size_t end = ARRAY_COUNT(struct inspect_image, queue->collection->images);

    while (queue->next < end && !is_pending(&images[queue->next], queue->waits))
        queue->next++;
    if (queue->next == end)
        return NULL;
    struct inspect_image *first = &images[queue->next];
    for (*count = 0; queue->next < end; ++*count, queue->next++) {
        const struct inspect_image *image = &images[queue->next];
        if (image->packed.stored.data != first->packed.stored.data ||
            image->packed.size != first->packed.size)
            break;
        queue->done += is_pending(image, queue->waits) ? image->size : 0;
    }
    return first;
}

static void *work(void *context)
{
    struct worker *worker = context;
    struct queue *queue = worker->queue;
    struct inspect_image *run;
    size_t count;

    worker->reader->finds_waits = queue->waits;
    pthread_mutex_lock(&queue->lock);
    while ((run = take_run(queue, &count))) {
        size_t done = queue->done;
        pthread_mutex_unlock(&queue->lock);
        int result = decode_run(queue->collection, worker->reader, run, count);
        if (worker->search && worker->search->progress)
            worker->search->progress(worker->search->context, done, queue->total);
        pthread_mutex_lock(&queue->lock);
        if (result < 0)
            inspect_fail_file(queue->collection, run->file, run->origin, &worker->reader->error);
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

static size_t choose_thread_count(size_t bytes)
{
    cpu_set_t cpus;
    size_t count = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (size_t)CPU_COUNT(&cpus)
                                                                 : INSPECT_MAX_THREADS;

    if (count > bytes / BYTES_WORTH_A_THREAD + 1)
        count = bytes / BYTES_WORTH_A_THREAD + 1;
    return count < INSPECT_MAX_THREADS ? count : INSPECT_MAX_THREADS;
}

bool inspect_start_thread(pthread_t *thread, void *(*run)(void *context), void *context)
{
    pthread_attr_t attributes;

    if (pthread_attr_init(&attributes) != 0)
        return false;
    bool started = pthread_attr_setstacksize(&attributes, THREAD_STACK) == 0 &&
                   pthread_create(thread, &attributes, run, context) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

static void decode_from(struct inspect_collection *collection, size_t first,
                        const struct inspect_search *search)
{
    struct queue queue = {.collection = collection,
                          .waits = !search || search->waits,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .next = first};
    struct worker workers[INSPECT_MAX_THREADS];
    size_t count, started = 1;
    const struct inspect_image *images = inspect_images(collection, &count);

    for (size_t i = first; i < count; i++)
        queue.total += is_pending(&images[i], queue.waits) ? images[i].size : 0;
    for (size_t i = 0; i < INSPECT_MAX_THREADS; i++)
        workers[i] = (struct worker){.queue = &queue, .reader = &collection->readers[i]};
    workers[0].search = search;
    /* If no thread can start, this one does all the work. */
    size_t wanted = choose_thread_count(queue.total);
    while (started < wanted &&
           inspect_start_thread(&workers[started].thread, work, &workers[started]))
        started++;
    work(&workers[0]);
    for (size_t i = 0; i < started; i++) {
        if (i > 0)
            pthread_join(workers[i].thread, NULL);
        inspect_unpacker_free(&workers[i].reader->unpacker);
        proto_buffer_free(&workers[i].reader->part);
    }
}

void inspect_decode_wanted(struct inspect_collection *collection,
                           const struct inspect_search *search)
{
    decode_from(collection, 0, search);
}

int inspect_decode_latest(const struct inspect_scan *scan, size_t first)
{
    struct inspect_collection *collection = scan->collection;

    for (size_t i = first; i < inspect_image_count(collection); i++)
        ARRAY_ITEMS(struct inspect_image, collection->images)[i].wanted = true;
    decode_from(collection, first, NULL);
    if (ARRAY_ITEMS(struct inspect_file, collection->files)[scan->file].failed)
        return proto_fail(&scan->reader->error, PROTO_FAILED, "an image could not be decoded");
    return 0;
}
