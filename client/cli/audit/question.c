#include "client/cli/audit/question.h"

#include "client/lib/request.h"
#include "client/lib/visible_gpus.h"

static bool pose_kernel(struct audit *audit, const struct audit_gpu *gpu,
                        const struct occd_kernel *kernel, bool as_recorded,
                        struct audit_question *question)
{
    struct query_options blank, *options = &audit->options;

    if (as_recorded) {
        blank = (struct query_options){OCCD_QUERY_INIT, OCCD_UNSET, .build = options->build,
                                       .as_shown = options->as_shown};
        options = &blank;
    }
    occd_client *client = session_client(&audit->session);
    struct occd_device device = request_show_device(&gpu->device);
    struct proto_query *query = &question->posed.query;
    struct occd_failure *failure;
    struct request request;
    struct occd_question *made = query_options_question(options, NULL, &device, kernel, &failure);

    question->posed.device = &gpu->device;
    question->refusal.code = PROTO_OK;
    proto_init(&proto_query_message, query);
    if (!made) {
        proto_fail(&question->refusal, PROTO_INVALID, "%s",
                   failure ? failure->message : "out of memory");
        occd_free(failure);
        return false;
    }
    request_read(made->query, made->query->size, &request, &question->refusal);
    occd_free(made);
    *query = request.query;
    query->with.items = memcpy(question->with, request.with, sizeof request.with);
    if (gpus_resolve(client, gpu->name[0] ? gpu->name : "0", query->kernel.cluster > 1) < 0 ||
        gpus_address_query(client, ARRAY_ITEMS(struct named_gpu, client->named), query) < 0)
        session_die(&audit->session);
    return true;
}

/* The recording vouches for the kernel that ran, and not for a heavier build of it. */
static void lower_to_record(const struct occd_launch_record *recorded, struct proto_kernel *kernel)
{
    int64_t dynamic = proto_or(kernel->smem, 0);

    if (!recorded->joined)
        return;
    if (proto_given(recorded->regs) && recorded->regs < kernel->regs) {
        kernel->regs = recorded->regs;
        kernel->agprs = PROTO_UNSET;
    }
    if (proto_given(recorded->shared) && recorded->shared - dynamic < kernel->static_smem)
        kernel->static_smem = recorded->shared > dynamic ? recorded->shared - dynamic : 0;
}

bool audit_pose(struct audit *audit, const struct audit_case *item, bool as_recorded,
                struct audit_question *question)
{
    struct proto_query *query = &question->posed.query;

    if (!pose_kernel(audit, item->gpu, item->kernel, as_recorded, question))
        return false;
    query->kernel.threads = proto_or(query->kernel.threads, item->threads);
    query->sms = proto_or(query->sms, item->gpu->sms);
    if (as_recorded)
        lower_to_record(item->kernel->recorded, &query->kernel);
    return true;
}

/* A neighbour counts for the SMs that it may take, so what is not known of it may be anything. */
static struct proto_shape shape_of(struct audit *audit, const struct audit_gpu *gpu,
                                   const struct occd_kernel *kernel)
{
    struct audit_question other;
    struct proto_shape shape;

    proto_init(&proto_shape_message, &shape);
    if (pose_kernel(audit, gpu, kernel, true, &other))
        shape.kernel = other.posed.query.kernel;
    shape.kernel.threads = proto_or(shape.kernel.threads, 1);
    shape.kernel.regs = proto_or(shape.kernel.regs, 1);
    shape.blocks = proto_or(kernel->recorded->blocks, PROTO_MAX_SMS);
    return shape;
}

bool audit_crowd(struct audit *audit, const struct audit_case *item,
                 struct audit_question *question)
{
    struct proto_list *with = &question->posed.query.with;
    size_t count = audit_overlaps(item->kernel);

    if (count == 0)
        return false;
    if (with->count)
        memmove(question->with, with->items, with->count * sizeof *question->with);
    with->items = question->with;
    for (size_t i = 0; i < count; i++) {
        const struct occd_kernel *other = item->kernel->recorded->overlaps[i];
        struct proto_shape *last = &question->with[PROTO_MAX_WITH - 1];

        /* The last entry takes the blocks of all that have no place. */
        if (with->count < PROTO_MAX_WITH)
            question->with[with->count++] = shape_of(audit, item->gpu, other);
        else if (last->blocks < PROTO_MAX_SMS)
            last->blocks += proto_or(other->recorded->blocks, PROTO_MAX_SMS);
    }
    return true;
}

bool audit_ask(struct audit *audit, struct audit_question *question, struct proto_answer *answer)
{
    const struct proto_query *query = &question->posed.query;
    occd_client *client = session_client(&audit->session);
    const msgpack_object *result = exchange_call(
        client, proto_has_grid(query) ? "fit" : "occupancy", &proto_query_message, query);

    if (!result && client->error.code == PROTO_INVALID) {
        question->refusal = client->error;
        return false;
    }
    session_decode(&audit->session, result, &proto_answer_message, answer);
    return true;
}

bool audit_take_as_read(struct proto_query *query)
{
    bool is_open = proto_given(query->build.cluster_max) || query->doubt[0];

    query->build.cluster_max = PROTO_UNSET;
    if (proto_given(query->kernel.regs))
        query->doubt[0] = '\0';
    struct proto_build *build = &query->build;
    is_open |= proto_given(build->regs_max) || proto_given(build->smem_max) ||
               proto_given(build->static_smem_max) || proto_given(build->barriers_max) ||
               proto_given(build->tensor_memory_max);
    build->regs_max = build->smem_max = build->static_smem_max = build->barriers_max = PROTO_UNSET;
    build->tensor_memory_max = PROTO_UNSET;
    return is_open;
}
