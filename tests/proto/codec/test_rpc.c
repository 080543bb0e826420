/* A reply that is read item by item, held against msgpack-c's packer. */
#include "proto/codec/rpc.h"
#include "tests/unit.h"

#define ID 7

static bool splits(const char *bytes, size_t length)
{
    msgpack_zone *zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE);
    bool split = proto_rpc_split_reply(bytes, length, ID, zone, &(struct proto_items){0});

    msgpack_zone_free(zone);
    return split;
}

TEST(gives_each_item_under_every_width_of_header)
{
    static const size_t counts[] = {0, 1, 15, 16, 65535, 65536};
    msgpack_zone *zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE);

    for (size_t k = 0; k < sizeof counts / sizeof *counts; k++) {
        struct proto_buffer reply = {0};
        struct proto_items items;
        struct proto_error error;
        msgpack_object item;

        proto_rpc_begin_reply(ID, &reply);
        msgpack_pack_array(PROTO_PACKER(&reply), counts[k]);
        for (size_t i = 0; i < counts[k]; i++)
            msgpack_pack_uint64(PROTO_PACKER(&reply), i);
        assert_true(proto_rpc_split_reply(reply.data, reply.length, ID, zone, &items));
        assert_int_equal(items.count, counts[k]);
        for (size_t i = 0; i < counts[k]; i++) {
            assert_int_equal(proto_unpack_next(&items, zone, &item, &error), 0);
            assert_int_equal(item.via.u64, i);
        }
        assert_int_equal(items.offset, reply.length);
        proto_buffer_free(&reply);
    }
    msgpack_zone_free(zone);
}

#define SPLITS(text) splits(text, sizeof(text) - 1)

TEST(takes_only_an_array_that_answers_the_request)
{
    assert_true(SPLITS("\x94\x01\x07\xc0\x90"));
    assert_true(SPLITS("\xdc\x00\x04\xcc\x01\xcd\x00\x07\xc0\xdd\x00\x00\x00\x00"));
    assert_false(SPLITS("\x94\x01\x08\xc0\x90"));         /* another request's */
    assert_false(SPLITS("\x94\x00\x07\xc0\x90"));         /* no reply */
    assert_false(SPLITS("\x94\x01\x07\x92\x01\xa0\x90")); /* an error */
    assert_false(SPLITS("\x94\x01\x07\xc0\x80"));         /* a map */
    assert_false(SPLITS("\x93\x01\x07\xc0"));
    assert_false(SPLITS("\x04"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gives_each_item_under_every_width_of_header),
        cmocka_unit_test(takes_only_an_array_that_answers_the_request),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
