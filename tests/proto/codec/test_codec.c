/* The codec, on bytes written out from the msgpack specification. */
#include "proto/codec/rpc.h"
#include "proto/place.h"
#include "proto/status.h"
#include "tests/unit.h"

#define BYTES(literal) literal, sizeof literal - 1

static struct proto_query query;
static struct proto_error error;

static int decode(const char *bytes, size_t length, enum proto_mode mode)
{
    msgpack_zone *zone = msgpack_zone_new(1024);
    msgpack_object object;

    assert_int_equal(proto_unpack(bytes, length, zone, &object, &error), 0);
    int result = proto_decode(&proto_query_message, &object, mode, zone, &query, &error);
    msgpack_zone_free(zone);
    return result;
}

static void refused(const char *bytes, size_t length, const char *message)
{
    assert_int_equal(decode(bytes, length, PROTO_STRICT), -1);
    assert_string_equal(error.message, message);
}

TEST(absent_is_not_zero)
{
    assert_int_equal(decode(BYTES("\x82\xa7threads\xcd\x01\x00\xa4smem\x00"), PROTO_STRICT), 0);
    assert_int_equal(query.kernel.threads, 256);
    assert_int_equal(query.kernel.smem, 0);
    assert_false(proto_given(query.kernel.regs));
    assert_false(query.environment.present);
}

TEST(each_mistake_is_named)
{
    refused(BYTES("\x81\xa4smeg\x01"), "unknown key 'smeg'");
    refused(BYTES("\x82\xa4smem\x01\xa4smem\x02"), "`smem` is given twice");
    refused(BYTES("\x81\xa4smem\xc0"), "`smem` must be an integer");
    refused(BYTES("\x81\xa4regs\xff"), "`regs` must be from 1 to 4096, not -1");
    refused(BYTES("\x81\xa4regs\xcf\xff\xff\xff\xff\xff\xff\xff\xff"),
            "`regs` must be from 1 to 4096, not 18446744073709551615");
    refused(BYTES("\x81\xa6launch\xa1x"),
            "`launch` must be one of persistent, cooperative, independent");
    refused(BYTES("\x81\xa4with\x91\x81\xa1x\x01"), "`with`: unknown key 'x'");
    refused(BYTES("\x81\xa3\x1b[m\x01"), "unknown key '?[m'");
    refused(BYTES("\x81\x01\x01"), "keys must be strings");
}

TEST(replies_may_have_keys_from_later_versions)
{
    assert_int_equal(decode(BYTES("\x82\xa3new\x90\xa4regs\x20"), PROTO_LENIENT), 0);
    assert_int_equal(query.kernel.regs, 32);
}

TEST(encodes_only_what_is_set)
{
    /* A message of more than 15 fields has a map's longer header, however few are set. */
    static const char expected[] = "\xde\x00\x02\xa7threads\xcd\x01\x00\xa4regs\x60";
    struct proto_buffer buffer = {0};
    struct proto_probe_shape shape;

    proto_init(&proto_probe_shape_message, &shape);
    shape.kernel.threads = 256;
    shape.kernel.regs = 96;
    proto_encode(&proto_probe_shape_message, &shape, &buffer);
    assert_int_equal(buffer.length, sizeof expected - 1);
    assert_memory_equal(buffer.data, expected, buffer.length);
    proto_buffer_free(&buffer);
}

TEST(a_buffer_stops_at_its_limit)
{
    struct proto_buffer buffer = {.limit = 40};

    proto_init(&proto_query_message, &query);
    PROTO_SET_TEXT(query.device, "a name that is longer than the buffer may grow");
    proto_encode(&proto_query_message, &query, &buffer);
    assert_int_equal(buffer.state, PROTO_BUFFER_AT_LIMIT);
    assert_true(buffer.capacity <= 40);
    proto_buffer_free(&buffer);
}

TEST(text_is_made_safe_and_cut_between_characters)
{
    char clean[8];

    proto_clean_text(clean, sizeof clean, BYTES("a\n\xff\xc2\x9b\xc3\xa9"));
    assert_string_equal(clean, "a????\xc3\xa9");
    proto_clean_text(clean, sizeof clean, BYTES("12345\xe2\x82\xac"));
    assert_string_equal(clean, "12345");
    proto_clean_text(clean, sizeof clean, BYTES("\xed\xa0\x80\xc0\xaf"));
    assert_string_equal(clean, "?????");
}

static void check_table(const struct proto_message *message)
{
    assert_true(message->field_count <= 64);
    for (size_t i = 0; i < message->field_count; i++) {
        const struct proto_field *field = &message->fields[i];

        assert_true(field->key_length < PROTO_KEY_SIZE);
        assert_ptr_equal(proto_find_field(message, field->key, field->key_length), field);
        if (i > 0 && field->flags & PROTO_REQUIRED)
            assert_true(field[-1].flags & PROTO_REQUIRED);
        if (field->type == PROTO_TYPE_INT && field->size)
            assert_int_equal(field->size, sizeof(int64_t));
        if (field->message && field->message != message)
            check_table(field->message);
    }
}

TEST(tables_keep_the_codecs_rules)
{
    const struct proto_message *roots[] = {
        &proto_job_message,    &proto_done_message,         &proto_status_message,
        &proto_sweep_message,  &proto_probe_result_message, &proto_place_by_target_message,
        &proto_export_message, &proto_placement_message,    &proto_batch_message,
    };

    for (size_t i = 0; i < COUNT_OF(roots); i++)
        check_table(roots[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(absent_is_not_zero),
        cmocka_unit_test(each_mistake_is_named),
        cmocka_unit_test(replies_may_have_keys_from_later_versions),
        cmocka_unit_test(encodes_only_what_is_set),
        cmocka_unit_test(a_buffer_stops_at_its_limit),
        cmocka_unit_test(text_is_made_safe_and_cut_between_characters),
        cmocka_unit_test(tables_keep_the_codecs_rules),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
