#include "proto/query.h"

const char *const proto_launch_names[] = {"", "persistent", "cooperative", "independent", NULL};
const char *const proto_axis_names[] = {"", "regs", "threads", "smem", NULL};

#define SHAPE_FIELD(...) PROTO_KERNEL_FIELD(proto_shape, __VA_ARGS__)
#define SHAPE_BUILD_FIELD(...) PROTO_BUILD_FIELD(proto_shape, __VA_ARGS__)
static const struct proto_field shape_fields[] = {
    PROTO_KERNEL_KEYS(SHAPE_FIELD) /* threads, regs and the rest */
    PROTO_INT(proto_shape, blocks, 1, INT32_MAX),
    PROTO_BUILD_KEYS(SHAPE_BUILD_FIELD) /* smem_max and the rest */
};
PROTO_MESSAGE(proto_shape, shape_fields);

static const struct proto_field environment_fields[] = {
    PROTO_TEXT(proto_environment, mps_percent),   PROTO_TEXT(proto_environment, roc_cu_mask),
    PROTO_TEXT(proto_environment, hsa_cu_mask),   PROTO_TEXT(proto_environment, wgp_mode),
    PROTO_TEXT(proto_environment, coop_cu_count), PROTO_TEXT(proto_environment, mps_sm_partition),
    PROTO_BOOL(proto_environment, mps_daemon),
};
PROTO_MESSAGE(proto_environment, environment_fields);

#define KERNEL_FIELD(...) PROTO_KERNEL_FIELD(proto_query, __VA_ARGS__)
#define BUILD_FIELD(...) PROTO_BUILD_FIELD(proto_query, __VA_ARGS__)
#define LAUNCH_FIELD(name, type, least, most, ...)                                                 \
    PROTO_KEY_FIELD(proto_query, name, name, type, least, most)
static const struct proto_field query_fields[] = {
    PROTO_TEXT(proto_query, device),
    PROTO_KERNEL_KEYS(KERNEL_FIELD) /* threads, regs and the rest */
    PROTO_LAUNCH_KEYS(LAUNCH_FIELD) /* blocks, sms and the rest */
    PROTO_ENUM(proto_query, launch, proto_launch_names),
    PROTO_ENUM(proto_query, over, proto_axis_names),
    PROTO_OPTIONAL(proto_query, environment, &proto_environment_message),
    PROTO_LIST(proto_query, with, PROTO_MAX_WITH, &proto_shape_message),
    PROTO_BUILD_KEYS(BUILD_FIELD) /* smem_max and the rest */
};
PROTO_MESSAGE(proto_query, query_fields);

static const struct proto_field batch_fields[] = {
    PROTO_RAW(proto_batch, shapes, .flags = PROTO_REQUIRED),
    PROTO_TEXT(proto_batch, device),
    PROTO_BOOL(proto_batch, brief),
};
PROTO_MESSAGE(proto_batch, batch_fields);

#define RETURN_IF_OTHER(name, ...)                                                                 \
    if (one->name != other->name)                                                                  \
        return false;

bool proto_same_kernel(const struct proto_kernel *one, const struct proto_kernel *other)
{
    PROTO_KERNEL_KEYS(RETURN_IF_OTHER)
    return true;
}

#define GIVEN_INT(value) proto_given(value)
#define GIVEN_BOOL(value) (value)
#define GIVEN_TEXT(value) (value)[0]
#define RETURN_IF_GIVEN(name, type, least, most, owner, ...)                                       \
    if (vendor == (owner) && PROTO_BY_TYPE(GIVEN, type)(keys->name))                               \
        return #name;

const char *proto_kernel_key_of(const struct proto_kernel *keys, enum proto_vendor vendor)
{
    PROTO_KERNEL_KEYS(RETURN_IF_GIVEN)
    return NULL;
}

const char *proto_build_key_of(const struct proto_build *keys, enum proto_vendor vendor)
{
    PROTO_BUILD_KEYS(RETURN_IF_GIVEN)
    return NULL;
}

const char *proto_query_key_of(const struct proto_query *keys, enum proto_vendor vendor)
{
    PROTO_LAUNCH_KEYS(RETURN_IF_GIVEN)
    const char *key = proto_kernel_key_of(&keys->kernel, vendor);
    return key ? key : proto_build_key_of(&keys->build, vendor);
}
