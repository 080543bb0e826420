/* Chooses the images that a search needs, decodes them, and gathers their kernels. */
#include <fnmatch.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/inspect/collection.h"
#include "client/inspect/formats.h"

/* Decoding runs on several threads, each with its own reused buffer. */

#define BYTES_WORTH_A_THREAD (1u << 20)
#define THREAD_STACK (16u << 20) /* for the demangler */
#define FIRST_PEEK 16384

struct queue {
    struct inspect_collection *collection;
    bool waits;
    const struct set *launched;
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

static bool is_pending(const struct inspect_image *image, bool waits, const struct set *launched)
{
    return image->wanted && (!image->decoded ||
                             (waits && image->code_unread && !(launched && image->launched_read)));
}

/* Names come first in a cubin, so one that lacks the kernel need not be unpacked to its end. */
static bool can_skip(struct inspect_reader *reader, const struct inspect_image *image,
                     const struct inspect_packed *packed)
{
    enum inspect_peek peek = INSPECT_NEEDS_MORE;
    struct inspect_bytes start;
    struct proto_error ignored;

    if (!reader->names.pattern || image->form != INSPECT_CUBIN ||
        image->packed.codec == INSPECT_PLAIN || image->size != image->packed.size)
        return false;
    for (size_t count = FIRST_PEEK; peek == INSPECT_NEEDS_MORE && count < image->size / 2;
         count *= 4) {
        if (inspect_unpack(&reader->unpacker, packed, count, &start, &ignored) < 0)
            return false;
        peek = inspect_peek_cubin(reader, start);
    }
    return peek == INSPECT_NO_MATCH;
}

static int read_image(struct inspect_reader *reader, struct inspect_image *image,
                      struct inspect_bytes unpacked)
{
    struct inspect_bytes bytes = {unpacked.data + image->offset, image->size};

    reader->kernels.length = 0;
    /* An entry of a compressed bundle shows what it is only now. */
    if (image->form == INSPECT_CODE_OBJECT && INSPECT_STARTS(bytes, INSPECT_BITCODE_MAGIC))
        image->form = INSPECT_OPAQUE_IR;
    if (image->form == INSPECT_CUBIN)
        inspect_read_cubin(reader, image, bytes);
    else if (image->form == INSPECT_CODE_OBJECT)
        inspect_read_code_object(reader, image, bytes);
    else if (image->form == INSPECT_PTX)
        inspect_read_ptx(reader, bytes);
    image->code_unread = (!reader->finds_waits || reader->launched) && reader->kernels.length;
    image->launched_read = reader->finds_waits;
    return inspect_finish_image(reader, image);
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
        if (is_pending(&images[i], reader->finds_waits, reader->launched) &&
            read_image(reader, &images[i], unpacked) < 0)
            return -1;
    return 0;
}

int inspect_decode(const struct inspect_scan *scan, struct inspect_image *image)
{
    if (image->decoded)
        return 0;
    image->wanted = true;
    scan->reader->finds_waits = true;
    return decode_run(scan->collection, scan->reader, image, 1);
}

/* Takes the next run of images that are packed together, with the lock held. */
static struct inspect_image *take_run(struct queue *queue, size_t *count)
{
    struct inspect_image *images = ARRAY_ITEMS(struct inspect_image, queue->collection->images);
    size_t end = ARRAY_COUNT(struct inspect_image, queue->collection->images);

    while (queue->next < end && !is_pending(&images[queue->next], queue->waits, queue->launched))
        queue->next++;
    if (queue->next == end)
        return NULL;
    struct inspect_image *first = &images[queue->next];
    for (*count = 0; queue->next < end; ++*count, queue->next++) {
        const struct inspect_image *image = &images[queue->next];
        if (image->packed.stored.data != first->packed.stored.data ||
            image->packed.size != first->packed.size)
            break;
        queue->done += is_pending(image, queue->waits, queue->launched) ? image->size : 0;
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
    worker->reader->launched = queue->launched;
    pthread_mutex_lock(&queue->lock);
    while ((run = take_run(queue, &count))) {
        size_t done = queue->done;
        pthread_mutex_unlock(&queue->lock);
        worker->reader->error.code = PROTO_OK;
        int result = decode_run(queue->collection, worker->reader, run, count);
        if (worker->search && worker->search->progress)
            worker->search->progress(worker->search->context, done, queue->total);
        pthread_mutex_lock(&queue->lock);
        if (result < 0)
            inspect_fail_file(queue->collection, run->file, run->origin, &worker->reader->error);
    }
    pthread_mutex_unlock(&queue->lock);
    worker->reader->launched = NULL;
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
                          .launched = search ? search->launched : NULL,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .next = first};
    struct worker workers[INSPECT_MAX_THREADS];
    size_t count = inspect_image_count(collection), started = 1;
    const struct inspect_image *images = INSPECT_IMAGES(collection);

    for (size_t i = first; i < count; i++)
        queue.total += is_pending(&images[i], queue.waits, queue.launched) ? images[i].size : 0;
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

int inspect_decode_latest(const struct inspect_scan *scan, size_t first)
{
    struct inspect_collection *collection = scan->collection;

    for (size_t i = first; i < inspect_image_count(collection); i++)
        INSPECT_IMAGES(collection)[i].wanted = true;
    decode_from(collection, first, NULL);
    if (ARRAY_ITEMS(struct inspect_file, collection->files)[scan->file].failed)
        return proto_fail(&scan->reader->error, PROTO_FAILED, "an image could not be decoded");
    return 0;
}

/* Choosing and gathering */

#define MOST_TARGETS 64

static bool may_be_for(const struct inspect_image *image, const char *arch)
{
    if (!image->target[0])
        return (inspect_vendor(image) == PROTO_NVIDIA) == (proto_parse_sm(arch).number != 0);
    /* Until it is decoded, a bare cubin may not show its suffix. */
    return inspect_target_is(image->target, arch) ||
           (!image->decoded && inspect_target_is(arch, image->target));
}

/* As inspect_rank(), and 0 for an image that the search has no use for. */
static int rank_for(const struct inspect_collection *collection, const struct inspect_image *image,
                    const struct inspect_search *search)
{
    if (inspect_has_failed(collection, image) || (search->arch && !may_be_for(image, search->arch)))
        return 0;
    return search->device ? inspect_rank(image, search->device) : 1;
}

static void choose_images(struct inspect_collection *collection,
                          const struct inspect_search *search, struct inspect_found *found)
{
    struct inspect_image *images = INSPECT_IMAGES(collection);
    size_t count = ARRAY_COUNT(struct inspect_image, collection->images);

    for (size_t first = 0, end; first < count; first = end) {
        int best = 0;
        bool finished = false;
        for (end = first; end < count && images[end].group == images[first].group; end++)
            best = (int)most_of(best, rank_for(collection, &images[end], search));
        for (size_t i = first; i < end; i++) {
            images[i].wanted = best && rank_for(collection, &images[i], search) == best;
            finished = finished || (images[i].wanted && !inspect_is_intermediate(&images[i]));
        }
        found->unfinished += best && !finished;
        if (!best && !inspect_has_failed(collection, &images[first]) && found->unsuited++ == 0)
            found->first_unsuited = &images[first];
    }
}

/*
 * Compilers leave STEM.ptx beside STEM.cubin or STEM.sm_90.cubin. It is that cubin's source, and no
 * second copy. Without memory it stays one, which only adds a doubt.
 */
static void set_sources_aside(struct inspect_collection *collection, struct inspect_found *found)
{
    SCOPED_SET stems = SET_BY_BYTES(struct set_key);

    ARRAY_EACH (struct inspect_image, image, collection->images) {
        if (!image->wanted || image->form != INSPECT_CUBIN || fnmatch("*.cubin", image->origin, 0))
            continue;
        for (const char *dot = basename(image->origin); (dot = strchr(dot, '.')); dot++)
            set_add(&stems, &(struct set_key){image->origin, (size_t)(dot - image->origin)});
    }
    ARRAY_EACH (struct inspect_image, image, collection->images) {
        if (!image->wanted || image->form != INSPECT_PTX || fnmatch("*.ptx", image->origin, 0))
            continue;
        image->wanted = !set_find(
            &stems, &(struct set_key){image->origin, strlen(image->origin) - strlen(".ptx")});
        found->unfinished -= !image->wanted;
    }
}

static void set_unread_aside(struct inspect_collection *collection,
                             const struct inspect_search *search, struct inspect_found *found)
{
    ARRAY_EACH (struct inspect_image, image, collection->images) {
        if (!image->wanted || !inspect_is_intermediate(image) ||
            (image->form == INSPECT_PTX && search->ptx))
            continue;
        image->wanted = false;
        if (found->unread++ == 0)
            found->first_unread = image;
    }
}

/* Equal for the copies of one kernel from before and after its device link. */
static int compare_identity(const void *left, const void *right)
{
    const struct inspect_kernel *one = *(const struct inspect_kernel *const *)left;
    const struct inspect_kernel *other = *(const struct inspect_kernel *const *)right;

    ORDER_BY(one->image->file, other->image->file);
    int order = strcmp(one->name->symbol, other->name->symbol);
    return order ? order : strcmp(one->image->target, other->image->target);
}

/* An archive holds a kernel twice: in its object, and in the object of the device link. */
static int drop_superseded(struct inspect_found *found, struct proto_error *error)
{
    SCOPED_FREE const struct inspect_kernel **linked = malloc((found->count + 1) * sizeof(void *));
    size_t linked_count = 0, kept = 0;

    if (!linked)
        return proto_no_memory(error);
    for (size_t i = 0; i < found->count; i++)
        if (found->kernels[i]->image->linkage != INSPECT_PRELINK &&
            !inspect_is_log(found->kernels[i]->image))
            linked[linked_count++] = found->kernels[i];
    if (linked_count < found->count)
        qsort(linked, linked_count, sizeof(void *), compare_identity);
    for (size_t i = 0; i < found->count; i++)
        if (found->kernels[i]->image->linkage != INSPECT_PRELINK ||
            !bsearch(&found->kernels[i], linked, linked_count, sizeof(void *), compare_identity))
            found->kernels[kept++] = found->kernels[i];
    found->count = kept;
    return 0;
}

/* GPUs run with xnack- and sramecc+ unless they are told otherwise. */
static bool is_for_rare_mode(const struct inspect_image *image)
{
    return strstr(image->target, "xnack+") || strstr(image->target, "sramecc-");
}

static bool needs_rare_mode(const struct inspect_collection *collection,
                            const struct inspect_image *image)
{
    const struct inspect_image *other;
    char arch[PROTO_TARGET_SIZE];

    if (!is_for_rare_mode(image))
        return false;
    proto_target_arch(arch, image->target);
    for (size_t count = inspect_find_group(collection, image, &other); count--; other++)
        if (inspect_target_is(other->target, arch) && !is_for_rare_mode(other))
            return false;
    return true;
}

static int gather(struct inspect_collection *collection, struct inspect_found *found,
                  struct proto_error *error)
{
    struct inspect_image *images = INSPECT_IMAGES(collection);
    size_t count = ARRAY_COUNT(struct inspect_image, collection->images), total = 0;

    for (size_t i = 0; i < count; i++)
        total += images[i].wanted ? images[i].kernel_count : 0;
    if (!(found->kernels = calloc(total + 1, sizeof(void *))))
        return proto_no_memory(error);
    for (size_t i = 0; i < count && found->count < total; i++) {
        bool rare = images[i].wanted && needs_rare_mode(collection, &images[i]);

        for (size_t k = 0; images[i].wanted && k < images[i].kernel_count; k++) {
            images[i].kernels[k].image = &images[i];
            images[i].kernels[k].needs_rare_mode = rare;
            found->kernels[found->count++] = &images[i].kernels[k];
        }
    }
    return drop_superseded(found, error);
}

int inspect_find(struct inspect_collection *collection, const struct inspect_search *search,
                 struct inspect_found *found, struct proto_error *error)
{
    inspect_end_adding(collection);
    /* Decoding may narrow a target, or show an image to be bitcode or its file to be corrupt. */
    for (int pass = 0; pass < 2; pass++) {
        *found = (struct inspect_found){0};
        choose_images(collection, search, found);
        if (search->device && search->ptx)
            set_sources_aside(collection, found);
        set_unread_aside(collection, search, found);
        decode_from(collection, 0, search);
    }
    return gather(collection, found, error);
}

int inspect_fail_no_match(const struct inspect_collection *collection, const char *pattern,
                          struct proto_error *error)
{
    struct inspect_guess guess = {0};

    for (size_t i = 0; i < INSPECT_MAX_THREADS; i++)
        inspect_guess_name(&collection->readers[i].names, &guess);
    if (guess.name[0])
        return proto_fail(error, PROTO_INVALID, "no kernel matches '%s'; the nearest name is '%s'",
                          pattern, guess.name);
    return proto_fail(error, PROTO_INVALID, "no kernel matches '%s': occ inspect lists them",
                      pattern);
}

struct target_list {
    char names[MOST_TARGETS][PROTO_TARGET_SIZE + 8];
    size_t count;
};

static void add_target(struct target_list *list, const struct inspect_image *image)
{
    char *name = list->names[list->count];

    snprintf(name, sizeof list->names[0], "%s%s",
             image->target[0] ? image->target : proto_vendor_names[inspect_vendor(image)],
             image->form == INSPECT_PTX       ? " (PTX)"
             : inspect_is_intermediate(image) ? " (IR)"
                                              : "");
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->names[i], name) == 0)
            return;
    list->count++;
}

static int compare_names(const void *one, const void *other)
{
    return strverscmp(one, other);
}

/* Writes the targets of the kernels that were found, or for NULL of the images. */
static void list_targets(const struct inspect_found *found, const struct inspect_image *images,
                         size_t count, char *text, size_t size)
{
    struct target_list list;

    list.count = 0;
    for (size_t i = 0; i < (found ? found->count : count) && list.count < MOST_TARGETS; i++)
        add_target(&list, found ? found->kernels[i]->image : &images[i]);
    qsort(list.names, list.count, sizeof list.names[0], compare_names);
    text[0] = '\0';
    for (size_t i = 0; i < list.count; i++)
        proto_add_text(text, size, ", ", "%s", list.names[i]);
}

void inspect_list_targets(const struct inspect_collection *collection,
                          const struct inspect_found *found, char *text, size_t size)
{
    list_targets(found, INSPECT_IMAGES(collection), inspect_image_count(collection), text, size);
}

/* Finished code shows a kernel's waits, PTX its name, and other intermediate code nothing. */
static bool shows_more(const struct inspect_image *one, const struct inspect_image *other)
{
    if (one->form != other->form &&
        (inspect_is_intermediate(one) || inspect_is_intermediate(other)))
        return one->form < other->form;
    return strverscmp(one->target, other->target) > 0;
}

/* Appends a gap for each module without finished code for the device, and wants one image of it. */
static bool choose_gap_images(struct inspect_collection *collection,
                              const struct inspect_search *search, struct proto_buffer *modules)
{
    struct inspect_image *images = INSPECT_IMAGES(collection);
    size_t count = inspect_image_count(collection);

    for (size_t first = 0, end; first < count; first = end) {
        struct inspect_image *shown = &images[first];
        bool loads = false, intermediate = false, named = false;

        for (end = first; end < count && images[end].group == images[first].group; end++) {
            loads |= inspect_rank(&images[end], search->device) > 0;
            intermediate |= images[end].wanted && inspect_is_intermediate(&images[end]);
            named |= images[end].wanted && images[end].form == INSPECT_PTX;
            images[end].wanted = false;
            shown = shows_more(&images[end], shown) ? &images[end] : shown;
        }
        /* Beside PTX, whose kernels are listed, another GPU's code adds only their waits. */
        if (named && !search->waits && search->interest.counts_gaps)
            continue;
        shown->wanted = (intermediate || !loads) && !inspect_has_failed(collection, shown);
        struct inspect_gap gap = {shown, .why = loads ? OCCD_ABSENT_INTERMEDIATE
                                                      : OCCD_ABSENT_CANNOT_LOAD};
        if (shown->wanted && !array_add(modules, &gap, sizeof gap))
            return false;
    }
    return true;
}

/* Sets the targets of a gap's module. Neighbours mostly have the same, and then share the text. */
static bool name_targets(struct inspect_collection *collection, struct inspect_gap *gap,
                         const char *previous)
{
    const struct inspect_image *first;
    size_t count = inspect_find_group(collection, gap->image, &first);
    char text[PROTO_REASON_SIZE], *copy;

    list_targets(NULL, first, count, text, sizeof text);
    if (strcmp(text, previous) == 0)
        gap->built_for = previous;
    else if ((copy = inspect_allocate(&collection->readers[0], strlen(text) + 1)))
        gap->built_for = memcpy(copy, text, strlen(text) + 1);
    return gap->built_for;
}

static void want_unloadable(const struct proto_buffer *gaps, bool wanted)
{
    ARRAY_EACH (struct inspect_gap, gap, *gaps)
        if (gap->why == OCCD_ABSENT_CANNOT_LOAD)
            ((struct inspect_image *)gap->image)->wanted = wanted;
}

int inspect_find_gaps(struct inspect_collection *collection, const struct inspect_search *search,
                      struct proto_buffer *gaps, struct proto_error *error)
{
    struct inspect_search for_device = *search;
    struct inspect_found found = {0};
    SCOPED_BUFFER modules = {0};
    struct inspect_gap last = {.built_for = ""};
    size_t next = 0;

    for_device.arch = NULL;
    choose_images(collection, &for_device, &found);
    set_sources_aside(collection, &found);
    bool made = choose_gap_images(collection, search, &modules);
    if (search->interest.counts_gaps) {
        want_unloadable(&modules, false);
        decode_from(collection, 0, search);
        want_unloadable(&modules, true);
        for_device.waits = false;
    }
    decode_from(collection, 0, &for_device);
    made = made && gather(collection, &found, error) == 0;
    ARRAY_EACH (struct inspect_gap, gap, modules) {
        if (!made || !(made = name_targets(collection, gap, last.built_for)))
            break;
        /* A library may have thousands of modules without names, which one gap stands for. */
        if (gap->image->form == INSPECT_OPAQUE_IR &&
            !(last.image && last.built_for == gap->built_for &&
              last.image->origin == gap->image->origin && last.image->form == INSPECT_OPAQUE_IR))
            made = array_add(gaps, gap, sizeof *gap);
        last = *gap;
        for (; made && next < found.count && found.kernels[next]->image == gap->image; next++) {
            gap->kernel = found.kernels[next];
            made = array_add(gaps, gap, sizeof *gap);
        }
    }
    free((void *)found.kernels);
    return made ? 0 : proto_no_memory(error);
}
