/* The frame guard, held against msgpack-c and the format's specification. */
#include <stdlib.h>

#include "proto/base/buffer.h"
#include "proto/codec/rpc.h"
#include "tests/unit.h"

static enum proto_frame_result scan(const char *bytes, size_t size)
{
    size_t length;

    return proto_frame_scan(&(struct proto_frame){0}, bytes, size, PROTO_MAX_REQUEST, &length);
}

/* Packs a random value and returns how deep its containers go. */
static int pack_random(msgpack_packer *packer, uint64_t *seed, int levels)
{
    static const char filler[70000];
    size_t size = (size_t)random_between(seed, 0, random_between(seed, 0, 200) ? 40 : 69999);
    int64_t type = random_between(seed, 0, levels ? 8 : 5);
    int deepest = 0;

    if (type == 0) {
        msgpack_pack_int64(packer, random_between(seed, -(1LL << 60), 1LL << 60) >> size % 63);
    } else if (type == 1) {
        size % 2 ? msgpack_pack_double(packer, 1.5) : msgpack_pack_float(packer, 1.5f);
    } else if (type == 2) {
        size % 2 ? msgpack_pack_nil(packer) : msgpack_pack_true(packer);
    } else if (type <= 5) {
        type == 3   ? msgpack_pack_str(packer, size)
        : type == 4 ? msgpack_pack_bin(packer, size)
                    : msgpack_pack_ext(packer, size, 7);
        msgpack_pack_bin_body(packer, filler, size);
    } else {
        size_t count = size % (levels > 2 ? 3 : 20);

        type == 6 ? msgpack_pack_map(packer, count) : msgpack_pack_array(packer, count);
        for (size_t i = 0; i < count * (type == 6 ? 2 : 1); i++) {
            int depth = pack_random(packer, seed, levels - 1);
            deepest = depth > deepest ? depth : deepest;
        }
        return deepest + 1;
    }
    return 0;
}

TEST(finds_the_end_however_the_bytes_arrive)
{
    struct proto_buffer buffer = {0};
    struct proto_frame frame = {0};
    uint64_t seed = 1;

    for (int round = 0; round < 20000; round++) {
        size_t arrived = 0, length = 0;

        buffer.length = 0;
        pack_random(PROTO_PACKER(&buffer), &seed, 6);
        size_t size = buffer.length;
        proto_buffer_append(&buffer, "\xc1\xc1\xc1\xc1\xc1\xc1\xc1\xc1", 8);
        while (arrived < size) {
            assert_int_equal(proto_frame_scan(&frame, buffer.data, arrived, 1u << 30, &length),
                             PROTO_FRAME_PARTIAL);
            arrived += (size_t)random_between(&seed, 1, 8);
        }
        assert_int_equal(proto_frame_scan(&frame, buffer.data, arrived, 1u << 30, &length),
                         PROTO_FRAME_COMPLETE);
        assert_int_equal(length, size);
    }
    proto_buffer_free(&buffer);
}

TEST(allows_sixteen_levels_and_no_more)
{
    struct proto_buffer buffer = {0};
    uint64_t seed = 2;

    for (int round = 0; round < 20000; round++) {
        size_t length;

        buffer.length = 0;
        for (int level = 0; level < 12; level++)
            msgpack_pack_array(PROTO_PACKER(&buffer), 1);
        int depth = 12 + pack_random(PROTO_PACKER(&buffer), &seed, 6);
        assert_int_equal(proto_frame_scan(&(struct proto_frame){0}, buffer.data, buffer.length,
                                          1u << 30, &length),
                         depth > 16 ? PROTO_FRAME_TOO_DEEP : PROTO_FRAME_COMPLETE);
    }
    proto_buffer_free(&buffer);
}

/* Packed objects are compared, since msgpack_object_equal() takes no NaN as equal to itself. */
static void assert_same_value(msgpack_object one, msgpack_object other)
{
    msgpack_sbuffer first = {0}, second = {0};

    msgpack_pack_object(&(msgpack_packer){&first, msgpack_sbuffer_write}, one);
    msgpack_pack_object(&(msgpack_packer){&second, msgpack_sbuffer_write}, other);
    assert_int_equal(one.type, other.type);
    assert_int_equal(first.size, second.size);
    assert_memory_equal(first.data, second.data, first.size);
    msgpack_sbuffer_destroy(&first);
    msgpack_sbuffer_destroy(&second);
}

/* Whether the guard passes the bytes. If it does, msgpack-c's own build must read the same. */
static bool passes(const char *bytes, size_t size, msgpack_zone *zone)
{
    /* An exact copy, so that the sanitizer sees a read past the end. */
    char *copy = memcpy(malloc(size), bytes, size);
    struct proto_items items = {.bytes = copy, .length = size};
    struct proto_error error;
    msgpack_object object;
    size_t length = 0;
    bool whole = proto_frame_scan(&(struct proto_frame){0}, copy, size, 1u << 30, &length) ==
                 PROTO_FRAME_COMPLETE;

    if (whole) {
        msgpack_unpacked expected = {0};
        size_t end = 0;

        assert_int_equal(msgpack_unpack_next(&expected, copy, size, &end), MSGPACK_UNPACK_SUCCESS);
        assert_int_equal(end, length);
        assert_int_equal(proto_unpack_next(&items, zone, &object, &error), 0);
        assert_int_equal(items.offset, length);
        assert_same_value(object, expected.data);
        msgpack_unpacked_destroy(&expected);
    }
    msgpack_zone_clear(zone);
    free(copy);
    return whole;
}

TEST(passes_only_what_msgpack_c_unpacks_to_the_same_value)
{
    msgpack_zone *zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE);
    struct proto_buffer buffer = {0};
    uint64_t seed = 3;

    /* Every tag, also with more bytes than its value needs. */
    for (int tag = 0; tag < 256; tag++) {
        for (size_t zeros = 0; zeros < 5; zeros++) {
            char bytes[300] = {(char)tag};

            for (size_t i = 1 + zeros; i < sizeof bytes; i++)
                bytes[i] = (char)(i == 1 + zeros && zeros ? 3 : 0xe0 + i % 32);
            for (size_t size = 1; size <= sizeof bytes; size += size < 40 ? 1 : 20)
                passes(bytes, size, zone);
        }
    }
    for (int round = 0; round < 5000; round++) {
        buffer.length = 0;
        for (int level = 0; level < round % 14; level++)
            msgpack_pack_array(PROTO_PACKER(&buffer), 1);
        int depth = round % 14 + pack_random(PROTO_PACKER(&buffer), &seed, 6);
        size_t at = (size_t)random_between(&seed, 0, (int64_t)buffer.length - 1);

        assert_int_equal(passes(buffer.data, buffer.length, zone), depth <= 16);
        assert_false(at > 0 && passes(buffer.data, at, zone));
        buffer.data[at] = (char)random_between(&seed, 0, 255);
        passes(buffer.data, buffer.length, zone);
    }
    proto_buffer_free(&buffer);
    msgpack_zone_free(zone);
}

TEST(refuses_a_claim_as_soon_as_it_is_made)
{
    assert_int_equal(scan("\xdd\xff\xff\xff\xff", 5), PROTO_FRAME_TOO_LARGE);
    assert_int_equal(scan("\xdf\xff\xff\xff\xff", 5), PROTO_FRAME_TOO_LARGE);
    assert_int_equal(scan("\xdd\x01\x00\x00\x00", 5), PROTO_FRAME_TOO_LARGE);
    assert_int_equal(scan("\xdb\xff\xff\xff\xff", 5), PROTO_FRAME_TOO_LARGE);
    /* Five header bytes and the text make exactly 1 MiB, then one byte more. */
    assert_int_equal(scan("\xdb\x00\x0f\xff\xfb", 5), PROTO_FRAME_PARTIAL);
    assert_int_equal(scan("\xdb\x00\x0f\xff\xfc", 5), PROTO_FRAME_TOO_LARGE);
    assert_int_equal(scan("\x92\x01\xc1", 3), PROTO_FRAME_MALFORMED);
}

TEST(adds_up_nested_claims)
{
    char headers[9 * 3];

    for (size_t i = 0; i < sizeof headers; i++)
        headers[i] = i % 3 ? '\xff' : '\xde';
    assert_int_equal(scan(headers, 7 * 3), PROTO_FRAME_PARTIAL);
    assert_int_equal(scan(headers, 9 * 3), PROTO_FRAME_TOO_LARGE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_the_end_however_the_bytes_arrive),
        cmocka_unit_test(allows_sixteen_levels_and_no_more),
        cmocka_unit_test(passes_only_what_msgpack_c_unpacks_to_the_same_value),
        cmocka_unit_test(refuses_a_claim_as_soon_as_it_is_made),
        cmocka_unit_test(adds_up_nested_claims),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
