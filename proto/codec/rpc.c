#include "proto/codec/rpc.h"

int proto_unpack(const char *bytes, size_t length, msgpack_zone *zone, msgpack_object *object,
                 struct proto_error *error)
{
    return proto_unpack_next(&(struct proto_items){.bytes = bytes, .length = length}, zone, object,
                             error);
}

static bool read_method(const msgpack_object *object, struct proto_rpc *rpc)
{
    if (object->type != MSGPACK_OBJECT_STR && object->type != MSGPACK_OBJECT_BIN)
        return false;
    rpc->method = object->via.str;
    return true;
}

static const msgpack_object *argument_map(const msgpack_object *params)
{
    if (params->type != MSGPACK_OBJECT_ARRAY || params->via.array.size > 1)
        return NULL;
    /* An empty array decodes as an empty map. */
    return params->via.array.size ? params->via.array.ptr : params;
}

static bool read_envelope(const msgpack_object *object, struct proto_rpc *rpc)
{
    if (object->type != MSGPACK_OBJECT_ARRAY || object->via.array.size < 3)
        return false;
    const msgpack_object *items = object->via.array.ptr;
    if (items[0].type != MSGPACK_OBJECT_POSITIVE_INTEGER ||
        items[0].via.u64 > PROTO_RPC_NOTIFICATION)
        return false;
    rpc->type = (enum proto_rpc_type)items[0].via.u64;

    if (rpc->type == PROTO_RPC_NOTIFICATION) {
        rpc->body = argument_map(&items[2]);
        return object->via.array.size == 3 && read_method(&items[1], rpc);
    }
    if (items[1].type != MSGPACK_OBJECT_POSITIVE_INTEGER || items[1].via.u64 > UINT32_MAX)
        return false;
    rpc->id = (uint32_t)items[1].via.u64;
    if (object->via.array.size != 4)
        return false;
    if (rpc->type == PROTO_RPC_REQUEST) {
        rpc->body = argument_map(&items[3]);
        return read_method(&items[2], rpc);
    }
    rpc->failure = items[2].type == MSGPACK_OBJECT_NIL ? NULL : &items[2];
    rpc->body = &items[3];
    return true;
}

int proto_rpc_parse(const char *bytes, size_t length, msgpack_zone *zone, struct proto_rpc *rpc,
                    struct proto_error *error)
{
    msgpack_object object;

    *rpc = (struct proto_rpc){0};
    if (proto_unpack(bytes, length, zone, &object, error) < 0)
        return -1;
    if (!read_envelope(&object, rpc))
        return proto_fail(error, PROTO_INVALID,
                          "not a msgpack-RPC message: a request is [0, id, method, [map]]");
    return 0;
}

/* Steps over the header of the next value if that is an array, and takes its count. */
static bool enter_array(struct proto_items *items)
{
    unsigned char type = (unsigned char)items->bytes[items->offset++];
    int width = type == 0xdc ? 2 : type == 0xdd ? 4 : 0;

    items->count = width ? 0 : type & 0x0f;
    for (int i = 0; i < width; i++)
        items->count = items->count << 8 | (unsigned char)items->bytes[items->offset++];
    return width || (type & 0xf0) == 0x90;
}

bool proto_rpc_split_reply(const char *bytes, size_t length, uint32_t id, msgpack_zone *zone,
                           struct proto_items *items)
{
    msgpack_object head[3];
    struct proto_error unused;

    *items = (struct proto_items){bytes, length, 0, 0};
    if (!enter_array(items) || items->count != 4)
        return false;
    for (size_t i = 0; i < 3; i++) {
        if (proto_unpack_next(items, zone, &head[i], &unused) < 0)
            return false;
    }
    return head[0].type == MSGPACK_OBJECT_POSITIVE_INTEGER && head[0].via.u64 == PROTO_RPC_REPLY &&
           head[1].type == MSGPACK_OBJECT_POSITIVE_INTEGER && head[1].via.u64 == id &&
           head[2].type == MSGPACK_OBJECT_NIL && enter_array(items);
}

int proto_rpc_failure(const msgpack_object *failure, struct proto_error *error)
{
    const msgpack_object *items = failure->via.array.ptr;

    if (failure->type != MSGPACK_OBJECT_ARRAY || failure->via.array.size < 2 ||
        items[0].type != MSGPACK_OBJECT_POSITIVE_INTEGER || items[1].type != MSGPACK_OBJECT_STR)
        return proto_fail(error, PROTO_FAILED, "the reply's error is not [code, message]");
    uint64_t code = items[0].via.u64;
    error->code = code > PROTO_OK && code <= PROTO_NO_MEMORY ? (enum proto_code)code : PROTO_FAILED;
    proto_clean_text(error->message, sizeof error->message, items[1].via.str.ptr,
                     items[1].via.str.size);
    proto_first_key(error->key, error->message);
    return -1;
}

static void begin(enum proto_rpc_type type, uint32_t id, struct proto_buffer *buffer)
{
    msgpack_pack_array(PROTO_PACKER(buffer), 4);
    msgpack_pack_uint8(PROTO_PACKER(buffer), type);
    msgpack_pack_uint32(PROTO_PACKER(buffer), id);
}

void proto_rpc_begin_request(uint32_t id, const char *method, struct proto_buffer *buffer)
{
    begin(PROTO_RPC_REQUEST, id, buffer);
    proto_encode_text(method, buffer);
    msgpack_pack_array(PROTO_PACKER(buffer), 1);
}

void proto_rpc_begin_reply(uint32_t id, struct proto_buffer *buffer)
{
    begin(PROTO_RPC_REPLY, id, buffer);
    msgpack_pack_nil(PROTO_PACKER(buffer));
}

void proto_rpc_error(uint32_t id, const struct proto_error *error, struct proto_buffer *buffer)
{
    begin(PROTO_RPC_REPLY, id, buffer);
    msgpack_pack_array(PROTO_PACKER(buffer), 2);
    msgpack_pack_uint8(PROTO_PACKER(buffer), error->code);
    proto_encode_text(error->message, buffer);
    msgpack_pack_nil(PROTO_PACKER(buffer));
}

void proto_rpc_notify(const char *method, const struct proto_message *message, const void *value,
                      struct proto_buffer *buffer)
{
    msgpack_pack_array(PROTO_PACKER(buffer), 3);
    msgpack_pack_uint8(PROTO_PACKER(buffer), PROTO_RPC_NOTIFICATION);
    proto_encode_text(method, buffer);
    msgpack_pack_array(PROTO_PACKER(buffer), 1);
    proto_encode(message, value, buffer);
}
