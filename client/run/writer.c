#include "client/run/writer.h"

#include <errno.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* An index of one table of the notes. Its keys point into the table. */
struct row {
    struct set_key key;
    uint32_t number;
};

struct answer {
    struct run_request request;
    uintptr_t answer;
};

struct run_notes *_Atomic run_notes;

static struct sockaddr_un address;
static socklen_t address_size;
static atomic_bool has_read_variable, tried;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int cancel_state; /* of the thread that holds the lock */
static pthread_key_t thread_end;
static atomic_uint epoch;

static struct set gpus, images, kernels, launches, texts;
static size_t text_used = 1, code_used = RUN_CODE_START;
static bool thread_taken[RUN_MOST_THREADS + 1];
static struct {
    uintptr_t owner;
    bool closed;
} streams[RUN_MOST_STREAMS + 1];

static RUN_THREAD_LOCAL struct {
    bool begun;
    uint32_t row;
    unsigned epoch;
    struct set answers;
} self;

/* The variable is read before main(), since a program may clear its environment. */
__attribute__((constructor)) static void read_variable(void)
{
    const char *name = getenv(RUN_VARIABLE);

    /* A job may ask occd about its GPUs, and the probes that follow are not the job's launches. */
    if (name && strcmp(program_invocation_short_name, "occd-worker") != 0)
        address_size = run_address(&address, name);
    has_read_variable = true;
}

bool run_wanted(void)
{
    /* Another library's constructor may use the GPU before this one's has run. */
    if (!has_read_variable)
        read_variable();
    return address_size != 0;
}

/* A program that is linked with ASan refuses to start behind a preloaded library without this. */
RUN_EXPORT const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}

void run_lock(void)
{
    int state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    pthread_mutex_lock(&lock);
    cancel_state = state;
}

void run_unlock(void)
{
    int state = cancel_state;

    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(state, NULL);
}

/* Opening the notes */

/* A connection that brings no file tells `occ run` that a process goes unwatched. */
static bool send_to_reader(int file)
{
    SCOPED_FD channel = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    union run_control control = {.header = {.cmsg_len = CMSG_LEN(sizeof file),
                                            .cmsg_level = SOL_SOCKET,
                                            .cmsg_type = SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    struct ucred peer;

    if (channel < 0)
        return false;
    memcpy(CMSG_DATA(&control.header), &file, sizeof file);
    /* Any user can take the socket's name once `occ run` is gone. */
    return connect(channel, (struct sockaddr *)&address, address_size) == 0 && file >= 0 &&
           getsockopt(channel, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.uid == geteuid() && sendmsg(channel, &message, MSG_NOSIGNAL) == 1;
}

/* The reader takes the end of this mapping for the end of the process, so no child inherits it. */
static struct run_notes *map_notes(int file)
{
    struct rlimit limit;

    /* Growing a file past this limit would kill the job with SIGXFSZ. */
    if (getrlimit(RLIMIT_FSIZE, &limit) < 0 || limit.rlim_cur < RUN_FILE_SIZE ||
        ftruncate(file, RUN_FILE_SIZE) < 0)
        return NULL;
    void *notes = mmap(NULL, RUN_FILE_SIZE, PROT_NONE, MAP_SHARED, file, 0);
    if (notes == MAP_FAILED)
        return NULL;
    madvise(notes, RUN_FILE_SIZE, MADV_DONTFORK);
    madvise(notes, RUN_FILE_SIZE, MADV_DONTDUMP);
    if (mprotect(notes, RUN_CODE_START, PROT_READ | PROT_WRITE) == 0)
        return notes;
    munmap(notes, RUN_FILE_SIZE);
    return NULL;
}

/* Neither vendor lets a child use the GPU once its parent has, so the child gets no notes. */
static void leave_notes(void)
{
    run_notes = NULL;
}

static void end_thread(void *unused __attribute__((unused)))
{
    if (!run_notes)
        return;
    set_free(&self.answers);
    /* A thread that is cancelled inside the driver waits no longer. */
    run_notes->threads[self.row].calls += run_notes->threads[self.row].calls & 1;
    RUN_LOCKED;
    self.begun = thread_taken[self.row] = false;
}

static void open_notes(void)
{
    static const char *const ranks[] = {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"};
    SCOPED_FD file = memfd_create("occd-run", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    bool ready = file >= 0 && pthread_key_create(&thread_end, end_thread) == 0 &&
                 pthread_atfork(NULL, NULL, leave_notes) == 0;
    struct run_notes *notes = ready ? map_notes(file) : NULL;

    if (notes) {
        snprintf(notes->version, sizeof notes->version, "%s", OCCD_BUILD_VERSION);
        for (size_t i = 0; i < COUNT_OF(ranks) && !notes->rank[0]; i++) {
            const char *rank = getenv(ranks[i]);

            snprintf(notes->rank, sizeof notes->rank, "%s", rank ? rank : "");
        }
    }
    gpus = images = kernels = launches = texts = SET_BY_BYTES(struct row);
    if (notes && send_to_reader(file))
        run_notes = notes;
    else if (notes)
        munmap(notes, RUN_FILE_SIZE);
}

bool run_watching(void)
{
    if (!tried && run_wanted()) {
        run_lock();
        if (!tried)
            open_notes();
        tried = true;
        run_unlock();
    }
    return run_notes != NULL;
}

void run_report_unwatched(void)
{
    static atomic_bool reported;

    if (!reported && address_size && !atomic_exchange(&reported, true))
        send_to_reader(-1);
}

/* Tables */

struct table {
    struct set *index;
    void *rows;
    size_t row_size, key_size;
    atomic_uint *count;
    uint32_t most;
};

#define TABLE(name, key, counter)                                                                  \
    (&(struct table){&name, run_notes->name, sizeof *run_notes->name, sizeof(key),                 \
                     &run_notes->counter, COUNT_OF(run_notes->name) - 1})

static uint32_t find_row(const struct set *index, const void *key, size_t size)
{
    const struct row *row = set_find(index, &(struct set_key){key, size});

    return row ? row->number : 0;
}

/* The row starts with its key, and `size` bytes of it are given. */
static uint32_t add_row(const struct table *table, const void *row, size_t size)
{
    uint32_t number = find_row(table->index, row, table->key_size);

    if (number || *table->count >= table->most)
        return number;
    number = *table->count + 1;
    void *place = memcpy((char *)table->rows + number * table->row_size, row, size);
    if (!set_add(table->index, &(struct row){{place, table->key_size}, number}))
        return 0;
    return *table->count = number;
}

static uint32_t add_text(const char *text)
{
    size_t size = strlen(text) + 1;
    uint32_t place = find_row(&texts, text, size);

    if (place || size >= RUN_TEXT_SIZE - text_used)
        return place;
    place = (uint32_t)text_used;
    if (!set_add(&texts, &(struct row){{memcpy(run_notes->text + place, text, size), size}, place}))
        return 0;
    text_used += size;
    return place;
}

uint32_t run_note_gpu(const struct run_gpu *gpu)
{
    RUN_LOCKED;
    return add_row(TABLE(gpus, *gpu, gpu_count), gpu, sizeof *gpu);
}

uint32_t run_note_kernel(struct run_kernel kernel, const char *name)
{
    RUN_LOCKED;
    kernel.name = add_text(name);
    return kernel.name ? add_row(TABLE(kernels, kernel, kernel_count), &kernel, sizeof kernel) : 0;
}

uint32_t run_note_launch(const struct run_shape *shape)
{
    if (!shape->kernel || !shape->gpu || !shape->stream)
        return 0;
    RUN_LOCKED;
    return add_row(TABLE(launches, *shape, launch_count), shape, sizeof *shape);
}

void run_count(uint32_t number, int64_t times, uint64_t position)
{
    struct run_launch *launch = &run_notes->launches[number];

    if (!number) {
        run_notes->lost[RUN_LOST_AT_LIMIT] += (uint64_t)times;
        return;
    }
    if (times > 0 && launch->count == 0)
        launch->first = position;
    run_raise(&launch->last, position);
    launch->count += times;
}

/* Images */

struct mapped {
    uintptr_t start;
    size_t size;
    char path[PATH_MAX];
    uint64_t offset;
};

static int find_segment(struct dl_phdr_info *object, size_t size __attribute__((unused)), void *to)
{
    struct mapped *mapped = to;

    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t within = mapped->start - (object->dlpi_addr + segment->p_vaddr);

        if (segment->p_type != PT_LOAD || segment->p_flags & PF_W || within >= segment->p_filesz ||
            mapped->size > segment->p_filesz - within)
            continue;
        mapped->offset = segment->p_offset + within;
        snprintf(mapped->path, sizeof mapped->path, "%s",
                 object->dlpi_name[0] ? object->dlpi_name : "/proc/self/exe");
        return 1;
    }
    return 0;
}

/* An image in a library's file is not copied: a framework has gigabytes of them. */
static char *find_file(const void *contents, struct run_image *image)
{
    SCOPED_FREE struct mapped *mapped = calloc(1, sizeof *mapped); /* A job's stack may be small. */
    char *path = NULL;
    struct stat file;

    if (!mapped)
        return NULL;
    mapped->start = (uintptr_t)contents;
    mapped->size = image->size;
    if (dl_iterate_phdr(find_segment, mapped) && stat(mapped->path, &file) == 0 &&
        (path = realpath(mapped->path, NULL))) {
        image->offset = mapped->offset;
        image->hash = run_hash_mapped(&file, contents, image->size) + image->offset;
    }
    return path;
}

/* The room is writable only meanwhile, so that it never adds to the job's resident memory. */
static bool copy_code(const void *contents, struct run_image *image)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), room = (image->size + page - 1) / page * page;
    char *place = (char *)run_notes + code_used;

    if (room > RUN_FILE_SIZE - code_used || mprotect(place, room, PROT_READ | PROT_WRITE) < 0)
        return false;
    memcpy(place, contents, image->size);
    madvise(place, room, MADV_DONTNEED);
    mprotect(place, room, PROT_NONE);
    image->offset = code_used;
    code_used += room;
    return true;
}

uint32_t run_note_image(const void *contents, size_t size)
{
    struct run_image image = {.size = size};

    if (size == 0)
        return 0;
    SCOPED_FREE char *path = find_file(contents, &image);
    if (!path && size > RUN_FILE_SIZE)
        return 0;
    if (!path)
        image.hash = set_hash(contents, size);
    RUN_LOCKED;
    const struct table *table = TABLE(images, uint64_t[2], image_count);
    uint32_t number = find_row(&images, &image, table->key_size);
    if (!number && *table->count < table->most &&
        (path ? (image.path = add_text(path)) != 0 : copy_code(contents, &image)))
        number = add_row(table, &image, sizeof image);
    return number;
}

/* Streams and threads */

uint32_t run_open_stream(uintptr_t owner)
{
    uint32_t number = 1;

    RUN_LOCKED;
    while (number <= run_notes->stream_count &&
           !(streams[number].closed && streams[number].owner == owner &&
             run_notes->streams[number].ended >= run_notes->streams[number].begun))
        number++;
    if (number > RUN_MOST_STREAMS)
        number = 0;
    streams[number].owner = owner;
    streams[number].closed = false;
    if (number > run_notes->stream_count)
        run_notes->stream_count = number;
    return number;
}

void run_close_stream(uint32_t stream)
{
    RUN_LOCKED;
    streams[stream].closed = true;
}

uintptr_t run_stream_owner(uint32_t stream)
{
    return streams[stream].owner;
}

uint32_t run_thread(void)
{
    if (self.begun)
        return self.row;
    uint32_t row = 1;

    run_lock();
    while (row <= RUN_MOST_THREADS && thread_taken[row])
        row++;
    self.row = row <= RUN_MOST_THREADS ? row : 0;
    self.begun = thread_taken[self.row] = true;
    if (self.row > run_notes->thread_count)
        run_notes->thread_count = self.row;
    run_unlock();
    self.answers = SET_OF(struct answer, answer);
    pthread_setspecific(thread_end, &self);
    return self.row;
}

bool run_recall(const struct run_request *request, uintptr_t *answer)
{
    unsigned now = epoch;

    run_thread();
    if (self.epoch != now || self.answers.count > RUN_MOST_LAUNCHES) {
        set_free(&self.answers);
        self.epoch = now;
    }
    const struct answer *found = set_find(&self.answers, request);
    if (found)
        *answer = found->answer;
    return found != NULL;
}

void run_remember(const struct run_request *request, uintptr_t answer)
{
    set_add(&self.answers, &(struct answer){*request, answer});
}

void run_forget(void)
{
    epoch++;
}
