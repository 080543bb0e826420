/* From values to msgpack. */
#include "proto/codec/codec.h"

static int put(void *end, const char *bytes, size_t count)
{
    memcpy(*(char **)end, bytes, count);
    *(char **)end += count;
    return 0;
}

/* A packer that moves a pointer along. */
#define PACKER_AT(end) (&(msgpack_packer){(void *)&(end), put})

char *proto_put_int(char *end, int64_t number)
{
    msgpack_pack_int64(PACKER_AT(end), number);
    return end;
}

char *proto_put_real(char *end, double number)
{
    msgpack_pack_double(PACKER_AT(end), number);
    return end;
}

char *proto_put_bool(char *end, bool truth)
{
    (truth ? msgpack_pack_true : msgpack_pack_false)(PACKER_AT(end));
    return end;
}

char *proto_put_text(char *end, const char *text)
{
    size_t length = strlen(text);

    msgpack_pack_str(PACKER_AT(end), length);
    return mempcpy(end, text, length);
}

void proto_encode_text(const char *text, struct proto_buffer *buffer)
{
    char *end = proto_buffer_room(buffer, PROTO_LONGEST_NUMBER + strlen(text));

    if (end)
        buffer->length = (size_t)(proto_put_text(end, text) - buffer->data);
}

void proto_encode_set(const char *const *names, unsigned set, struct proto_buffer *buffer)
{
    size_t count = 0;

    for (unsigned rest = set; rest; rest &= rest - 1)
        count++;
    msgpack_pack_array(PROTO_PACKER(buffer), count);
    for (; set; set &= set - 1)
        proto_encode_text(names[__builtin_ctz(set)], buffer);
}

void proto_encode_notes(const struct proto_notes *notes, struct proto_buffer *buffer)
{
    msgpack_pack_array(PROTO_PACKER(buffer), notes->count);
    for (const char *note = NULL; notes->count && (note = proto_next_note(notes, note));)
        proto_encode_text(note, buffer);
}

void proto_encode_list(const struct proto_message *message, struct proto_list list,
                       struct proto_buffer *buffer)
{
    msgpack_pack_array(PROTO_PACKER(buffer), list.count);
    for (size_t i = 0; i < list.count; i++)
        proto_encode(message, (const char *)list.items + i * message->size, buffer);
}
