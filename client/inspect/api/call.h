/*
 * One public call: its way to fail, the memory that it works with, and its result.
 *
 *     struct call call = {.client = client};
 *
 *     if (CALL_BEGINS(&call))
 *         *result = work(&call);
 *     return call_end(&call, failure);
 *
 * A failure anywhere in the work jumps back there, so code that has the call checks nothing and
 * frees nothing. The readers have none: they run inside other libraries' callbacks, and keep an
 * error.
 */
#ifndef INSPECT_API_CALL_H
#define INSPECT_API_CALL_H

#include <setjmp.h>

#include "client/inspect/occd_inspect.h"
#include "proto/base/set.h"
#include "proto/device.h"

struct call {
    occd_client *client;
    unsigned flags; /* of enum occd_flag */
    struct proto_error error;
    struct proto_notes candidates; /* of that error */
    struct occd_failure *inner;    /* for the `failure` of a public call that this one makes */
    bool has_failed;
    jmp_buf on_failure;
    msgpack_zone *zone; /* NULL until it is needed */
};

#define CALL_BEGINS(call) (setjmp((call)->on_failure) == 0)

/* Releases the call's memory, and returns its enum occd_error. */
int call_end(struct call *call, struct occd_failure **failure);

_Noreturn void call_fail(struct call *call, enum proto_code code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Fails for the negative outcome of a function that was given the call's `error`. */
int call_check(struct call *call, int outcome);

/* Fails unless a call of liboccd's, or one that was given `inner`, has returned OCCD_OK. */
void call_check_code(struct call *call, int code);

/* Takes over `inner`, for a caller that goes on after such a failure. */
const char *call_inner_message(struct call *call);

/* Returns whether the work succeeded. If not, the call goes on, with the cause in its `error`. */
bool call_try(struct call *call, void (*work)(void *context), void *context);

/* Runs work that may read images on a thread, as the demangler needs more than a small stack. */
void call_read(struct call *call, void (*work)(void *context), void *context);

void call_set_flags(struct call *call, unsigned flags);

/* Has call_end() release something, and returns it. */
void *call_defer(struct call *call, void (*release)(void *), void *memory);

/* These fail for lack of memory, which a NULL stands for. What they give lasts until call_end(). */
void *call_need(struct call *call, void *allocated);
void *call_own(struct call *call, const void *allocated); /* as by malloc() or a public call */
void *call_new(struct call *call, size_t size);           /* zeros */
msgpack_zone *call_zone(struct call *call);
void *call_copy(struct call *call, const void *from, size_t size);
struct set *call_new_set(struct call *call, struct set empty);
const char *call_format(struct call *call, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* A copy with its keys spelt as the flags say. */
const char *call_text(struct call *call, const char *marked);

/* These append to an array, which the call then releases. It must outlast any jump. */
void *call_add(struct call *call, struct proto_buffer *array, const void *item, size_t size);
void call_push(struct call *call, struct proto_buffer *pointers, const void *pointer);

/* These ask the client. */
struct occd_device *call_find_device(struct call *call, const char *name);
struct occd_device **call_devices(struct call *call, enum occd_list list);

/* All that the readers need to know of a device. */
struct proto_device call_device_of(struct call *call, const char *target);

/* A result is one allocation. These two give the room that the next two take in it. */
size_t inspect_room_for_text(const char *text);
size_t inspect_room_for_notes(const struct proto_notes *notes);

/* These copy to `*room` and move it on, keeping it aligned. `flags` say how keys are spelt. */
const char *inspect_put_text(char **room, const char *text, unsigned flags);
const char *const *inspect_put_notes(char **room, const struct proto_notes *notes, unsigned flags);

/*
 * Lays a caller's struct, which starts with its size, over `whole`, which has the defaults. NULL
 * leaves them. `shortest` is the size that the struct was first released with.
 */
int inspect_widen(void *whole, const void *given, size_t shortest, const char *initializer,
                  struct proto_error *error);

/* The size of a struct that ends with this member. */
#define INSPECT_SIZE_UP_TO(tag, member)                                                            \
    (offsetof(struct tag, member) + sizeof(__typeof__(((struct tag *)0)->member)))

#endif
