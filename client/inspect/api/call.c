#include "client/inspect/api/call.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/inspect/collection.h"

#define ZONE_SIZE (1 << 16)

static size_t aligned(size_t size)
{
    return (size + sizeof(void *) - 1) / sizeof(void *) * sizeof(void *);
}

size_t inspect_room_for_text(const char *text)
{
    return aligned(strlen(text) + 1);
}

size_t inspect_room_for_notes(const struct proto_notes *notes)
{
    size_t room = (notes->count + 1u) * sizeof(char *);

    for (const char *note = NULL; (note = proto_next_note(notes, note));)
        room += inspect_room_for_text(note);
    return room;
}

const char *inspect_put_text(char **room, const char *text, unsigned flags)
{
    char *copy = *room;

    if (flags & OCCD_MARK_KEYS)
        memcpy(copy, text, strlen(text) + 1);
    else
        proto_spell(copy, strlen(text) + 1, text, NULL);
    *room += inspect_room_for_text(text);
    return copy;
}

const char *const *inspect_put_notes(char **room, const struct proto_notes *notes, unsigned flags)
{
    const char **array = (const char **)*room, **next = array;

    *room += (notes->count + 1u) * sizeof(char *);
    for (const char *note = NULL; (note = proto_next_note(notes, note));)
        *next++ = inspect_put_text(room, note, flags);
    *next = NULL;
    return array;
}

static struct occd_failure *make_failure(const struct call *call)
{
    const struct proto_error *error = &call->error;
    struct occd_failure *failure =
        malloc(sizeof *failure + inspect_room_for_text(error->message) +
               inspect_room_for_text(error->key) + inspect_room_for_notes(&call->candidates));

    if (!failure)
        return NULL;
    char *room = (char *)(failure + 1);
    failure->error = (int)error->code;
    failure->message = inspect_put_text(&room, error->message, call->flags);
    failure->key = inspect_put_text(&room, error->key, call->flags);
    /* They are names, in which a mark is only a character. */
    failure->candidates = inspect_put_notes(&room, &call->candidates, OCCD_MARK_KEYS);
    return failure;
}

int call_end(struct call *call, struct occd_failure **failure)
{
    msgpack_zone_free(call->zone);
    if (failure)
        *failure = call->has_failed ? make_failure(call) : NULL;
    if (!call->has_failed)
        return OCCD_OK;
    return failure && !*failure ? OCCD_ERROR_NO_MEMORY : (int)call->error.code;
}

static _Noreturn void jump(struct call *call)
{
    call->has_failed = true;
    longjmp(call->on_failure, 1);
}

void call_fail(struct call *call, enum proto_code code, const char *format, ...)
{
    char message[sizeof call->error.message];

    FORMAT_ARGUMENTS(message, format);
    proto_fail(&call->error, code, "%s", message);
    jump(call);
}

int call_check(struct call *call, int outcome)
{
    if (outcome < 0)
        jump(call);
    return outcome;
}

const char *call_inner_message(struct call *call)
{
    const struct occd_failure *inner = call->inner;

    call->inner = NULL;
    return ((const struct occd_failure *)call_own(call, inner))->message;
}

void call_check_code(struct call *call, int code)
{
    if (code == OCCD_OK)
        return;
    if (call->inner || code == OCCD_ERROR_NO_MEMORY)
        call_fail(call, (enum proto_code)code, "%s", call_inner_message(call));
    proto_fail(&call->error, (enum proto_code)code, "%s", occd_error_message(call->client));
    PROTO_SET_TEXT(call->error.key, occd_error_key(call->client));
    jump(call);
}

bool call_try(struct call *call, void (*work)(void *context), void *context)
{
    jmp_buf outer;

    memcpy(outer, call->on_failure, sizeof outer);
    if (CALL_BEGINS(call))
        work(context);
    memcpy(call->on_failure, outer, sizeof outer);
    bool succeeded = !call->has_failed;
    call->has_failed = false;
    return succeeded;
}

struct reading {
    struct call *call;
    void (*work)(void *context);
    void *context;
    bool succeeded;
};

static void *read_now(void *context)
{
    struct reading *reading = context;

    reading->succeeded = call_try(reading->call, reading->work, reading->context);
    return NULL;
}

void call_read(struct call *call, void (*work)(void *context), void *context)
{
    struct reading reading = {call, work, context, false};
    pthread_t thread;
    int cancellable;

    /* The other thread uses this one's stack. */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
    if (inspect_start_thread(&thread, read_now, &reading))
        pthread_join(thread, NULL);
    else
        read_now(&reading);
    pthread_setcancelstate(cancellable, &cancellable);
    if (!reading.succeeded)
        jump(call);
}

void call_set_flags(struct call *call, unsigned flags)
{
    call->flags = flags;
    if (flags & ~(unsigned)(OCCD_AS_SHOWN | OCCD_MARK_KEYS))
        call_fail(call, PROTO_UNSUPPORTED,
                  "`flags` has one that liboccd-inspect " OCCD_BUILD_VERSION " lacks");
}

void *call_need(struct call *call, void *allocated)
{
    if (!allocated) {
        proto_no_memory(&call->error);
        jump(call);
    }
    return allocated;
}

static msgpack_zone *zone_of(struct call *call)
{
    return call->zone ? call->zone : (call->zone = msgpack_zone_new(ZONE_SIZE));
}

msgpack_zone *call_zone(struct call *call)
{
    return call_need(call, zone_of(call));
}

void *call_defer(struct call *call, void (*release)(void *), void *memory)
{
    if (zone_of(call) && msgpack_zone_push_finalizer(call->zone, release, memory))
        return memory;
    release(memory);
    return call_need(call, NULL);
}

void *call_own(struct call *call, const void *allocated)
{
    return call_defer(call, free, call_need(call, (void *)allocated));
}

void *call_new(struct call *call, size_t size)
{
    return memset(call_need(call, proto_allocate(call_zone(call), size)), 0, size);
}

void *call_copy(struct call *call, const void *from, size_t size)
{
    return memcpy(call_new(call, size), from, size);
}

static void release_set(void *set)
{
    set_free(set);
}

struct set *call_new_set(struct call *call, struct set empty)
{
    return call_defer(call, release_set, call_copy(call, &empty, sizeof empty));
}

const char *call_format(struct call *call, const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return call_own(call, length < 0 ? NULL : text);
}

const char *call_text(struct call *call, const char *marked)
{
    char *room = call_new(call, inspect_room_for_text(marked));

    return inspect_put_text(&room, marked, call->flags);
}

static void release_array(void *array)
{
    proto_buffer_free(array);
}

void *call_add(struct call *call, struct proto_buffer *array, const void *item, size_t size)
{
    if (!array->data)
        call_defer(call, release_array, array);
    return call_need(call, array_add(array, item, size));
}

void call_push(struct call *call, struct proto_buffer *pointers, const void *pointer)
{
    call_add(call, pointers, (const void *)&pointer, sizeof pointer);
}

int inspect_widen(void *whole, const void *given, size_t shortest, const char *initializer,
                  struct proto_error *error)
{
    if (!given)
        return 0;
    size_t size = *(const size_t *)given;
    if (size < shortest || size % sizeof(size_t))
        return proto_fail(error, PROTO_INVALID, "the struct must start from %s", initializer);
    if (size > *(const size_t *)whole)
        return proto_fail(error, PROTO_UNSUPPORTED,
                          "%s is from a newer header than liboccd-inspect " OCCD_BUILD_VERSION,
                          initializer);
    memcpy(whole, given, size);
    return 0;
}

struct occd_device *call_find_device(struct call *call, const char *name)
{
    struct occd_device *device;

    call_check_code(call, occd_find_device(call->client, name, &device));
    return call_own(call, device);
}

struct occd_device **call_devices(struct call *call, enum occd_list list)
{
    struct occd_device **devices;

    call_check_code(call, occd_devices(call->client, list, &devices));
    return call_own(call, (const void *)devices);
}

struct proto_device call_device_of(struct call *call, const char *target)
{
    char arch[PROTO_TARGET_SIZE];
    struct proto_device device;

    proto_init(&proto_device_message, &device);
    device.vendor = proto_target_vendor(target);
    if (!device.vendor || strlen(target) >= sizeof device.target)
        call_fail(call, PROTO_INVALID,
                  "`device_target` must be one such as sm_90 or gfx942:xnack-, not '%s'", target);
    proto_target_arch(arch, target);
    PROTO_SET_TEXT(device.arch, arch);
    if (device.vendor == PROTO_AMD)
        PROTO_SET_TEXT(device.target, target);
    return device;
}
