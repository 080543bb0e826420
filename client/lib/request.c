#include "client/lib/request.h"

#include "proto/codec/rpc.h"

/* Release 0.1.0's struct ended here. */
#define SHORTEST_QUERY offsetof(struct occd_query, threads_z)

static int fail_uninitialised(struct proto_error *error)
{
    return proto_fail(error, PROTO_INVALID, "a query must start from OCCD_QUERY_INIT");
}

int request_check_size(size_t size, struct proto_error *error)
{
    if (size < SHORTEST_QUERY || size % _Alignof(struct occd_query))
        return fail_uninitialised(error);
    /* To drop a member that this version does not know could give a false `fits`. */
    if (size > sizeof(struct occd_query))
        return proto_fail(error, PROTO_UNSUPPORTED,
                          "the query is from a newer occd.h than liboccd " OCCD_BUILD_VERSION);
    return 0;
}

/* The only place that reads a caller's struct beyond its size member. */
static int widen(const struct occd_query *from, size_t size, struct occd_query *whole,
                 struct proto_error *error)
{
    *whole = (struct occd_query)OCCD_QUERY_INIT;
    if (request_check_size(size, error) < 0)
        return -1;
    if (from->size != size)
        return fail_uninitialised(error);
    memcpy(whole, from, size);
    return 0;
}

static int copy_text(const char *key, const char *text, char *copy, size_t size,
                     struct proto_error *error)
{
    size_t length = text ? strnlen(text, size) : 0;

    if (length == size)
        return proto_fail(error, PROTO_INVALID, "`%s` is longer than %zu bytes", key, size - 1);
    proto_clean_text(copy, size, text, length);
    return 0;
}

#define COPY_INT(name) to->name = from->name;
#define COPY_BOOL(name) to->name = proto_or(from->name, 0);
#define COPY_TEXT(name)                                                                            \
    if (copy_text(#name, from->name, to->name, sizeof to->name, error) < 0)                        \
        return -1;
#define COPY(name, type, ...) PROTO_BY_TYPE(COPY, type)(name)

static void copy_kernel(const struct occd_query *from, struct proto_kernel *to)
{
    PROTO_KERNEL_KEYS(COPY)
}

static void copy_build(const struct occd_query *from, struct proto_build *to)
{
    PROTO_BUILD_KEYS(COPY)
}

static int copy_launch(const struct occd_query *from, struct proto_query *to,
                       struct proto_error *error)
{
    PROTO_LAUNCH_KEYS(COPY)
    if (from->launch < OCCD_PERSISTENT || from->launch > OCCD_INDEPENDENT)
        return proto_fail(error, PROTO_INVALID, "`launch` must be an enum occd_launch");
    /* The wire counts the same kinds from 1, and leaves the default out. */
    to->launch = from->launch == OCCD_PERSISTENT ? 0 : (enum proto_launch)(from->launch + 1);
    return 0;
}

static int copy_other(const struct occd_query *array, size_t index, struct proto_shape *to,
                      struct proto_error *error)
{
    struct occd_query other;

    if (widen(request_entry(array, index), array->size, &other, error) < 0)
        return -1;
    /* The wire has no place for them, and to drop one could give a false `fits`. */
    if ((other.doubt && *other.doubt) || (other.cannot_load && *other.cannot_load))
        return proto_fail(error, PROTO_INVALID, "doubt and cannot_load are for the query itself");
    copy_kernel(&other, &to->kernel);
    copy_build(&other, &to->build);
    to->blocks = other.blocks;
    return 0;
}

static int copy_others(const struct occd_query *from, struct request *request,
                       struct proto_error *error)
{
    if (from->with_count > PROTO_MAX_WITH)
        return proto_fail(error, PROTO_LIMIT, "`with` has %zu entries; the limit is %d",
                          from->with_count, PROTO_MAX_WITH);
    if (from->with_count && !from->with)
        return proto_fail(error, PROTO_INVALID, "`with` is NULL, but with_count is not 0");
    for (size_t i = 0; i < from->with_count; i++) {
        if (copy_other(from->with, i, &request->with[i], error) < 0)
            return proto_fail_within(error, "with");
    }
    request->query.with = (struct proto_list){request->with, from->with_count};
    return 0;
}

static int copy_own(const struct occd_query *from, struct proto_query *to,
                    struct proto_error *error)
{
    proto_init(&proto_query_message, to);
    copy_kernel(from, &to->kernel);
    copy_build(from, &to->build);
    return copy_launch(from, to, error);
}

int request_read(const struct occd_query *from, size_t size, struct request *request,
                 struct proto_error *error)
{
    struct occd_query whole;

    if (widen(from, size, &whole, error) < 0 || copy_own(&whole, &request->query, error) < 0)
        return -1;
    request->device = whole.device;
    return copy_others(&whole, request, error);
}

int request_read_own(const struct occd_query *from, struct proto_query *to,
                     struct proto_error *error)
{
    struct occd_query whole;

    return widen(from, request_size(from), &whole, error) < 0 ? -1 : copy_own(&whole, to, error);
}

#define WRITE_INT(name, value) to->name = value;
#define WRITE_BOOL WRITE_INT
#define WRITE_TEXT(name, value) to->name = (value)[0] ? (value) : NULL;
#define WRITE_KERNEL(name, type, ...) PROTO_BY_TYPE(WRITE, type)(name, from->kernel.name)
#define WRITE_BUILD(name, type, ...) PROTO_BY_TYPE(WRITE, type)(name, from->build.name)
#define WRITE_LAUNCH(name, type, ...) PROTO_BY_TYPE(WRITE, type)(name, from->name)

static void write_whole(const struct proto_query *from, struct occd_query *to)
{
    PROTO_KERNEL_KEYS(WRITE_KERNEL)
    PROTO_BUILD_KEYS(WRITE_BUILD)
    PROTO_LAUNCH_KEYS(WRITE_LAUNCH)
    to->launch = from->launch ? from->launch - 1 : OCCD_PERSISTENT;
}

void request_write(const struct proto_query *from, struct occd_query *to)
{
    struct occd_query whole = OCCD_QUERY_INIT;

    memcpy(&whole, to, to->size);
    write_whole(from, &whole);
    memcpy(to, &whole, whole.size);
}

bool request_holds(size_t size, const struct proto_query *query)
{
    static const struct occd_query blank = OCCD_QUERY_INIT;
    struct occd_query whole = blank;

    write_whole(query, &whole);
    return memcmp((const char *)&whole + size, (const char *)&blank + size, sizeof blank - size) ==
           0;
}

int request_check_ranges(const struct proto_query *query, struct proto_error *error)
{
    msgpack_zone *zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE);
    SCOPED_BUFFER packed = {0};
    struct proto_query decoded;
    msgpack_object object;

    proto_encode(&proto_query_message, query, &packed);
    int outcome = zone && packed.state == PROTO_BUFFER_OK
                      ? proto_unpack(packed.data, packed.length, zone, &object, error)
                      : proto_no_memory(error);
    if (outcome >= 0)
        outcome = proto_decode(&proto_query_message, &object, PROTO_STRICT, zone, &decoded, error);
    msgpack_zone_free(zone);
    return outcome;
}

struct occd_device request_show_device(const struct proto_device *device)
{
    return (struct occd_device){
        .id = device->id,
        .name = device->name,
        .arch = device->arch,
        .uuid = device->uuid,
        .pci = device->pci,
        .partition = device->partition,
        .driver = device->driver,
        .doubt = device->doubt,
        .index = device->index,
        .sms = device->sms,
        .memory = device->memory,
        .vendor = (enum occd_vendor)device->vendor,
        .origin = (enum occd_origin)device->origin,
        .cooperative = device->cooperative,
        .clusters = device->clusters,
        .pdl = device->pdl,
        .sms_max = device->sms_max,
        .target = device->target[0] ? device->target : device->arch,
    };
}
