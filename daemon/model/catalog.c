#include "daemon/model/catalog.h"

#include "daemon/model/catalog_rows.h"

void model_describe(struct proto_device *device, const char *id, const char *name, const char *arch)
{
    proto_init(&proto_device_message, device);
    PROTO_SET_TEXT(device->id, id);
    PROTO_SET_TEXT(device->name, name);
    PROTO_SET_TEXT(device->arch, arch);
    device->vendor = proto_target_vendor(arch);
    device->origin = PROTO_CATALOG;
    device->cooperative = true;
    device->clusters = device->pdl = proto_has_clusters(proto_parse_sm(arch));
}

/* A catalog GPU has the limits that its driver would report. */
static void describe_limits(struct proto_device *device, const struct model_sm *sm)
{
    device->threads_per_block = sm->max_threads;
    device->threads_per_sm = (int64_t)sm->warp_slots * sm->warp_size;
    device->blocks_per_sm = sm->block_slots;
    device->regs_per_sm = (int64_t)sm->reg_file * sm->partitions * sm->warp_size;
    device->smem_per_sm = sm->smem_pool;
    device->smem_per_block = sm->smem_per_block;
}

void model_catalog_describe(size_t position, struct proto_device *device)
{
    const struct model_catalog_row *row = &model_catalog_rows[position];

    *device = (struct proto_device){0};
    model_describe(device, row->id, row->name, row->arch);
    device->sms = row->sms;
    if (row->sms_max)
        device->sms_max = row->sms_max;
    if (row->xcds)
        device->xcds = row->xcds;
    if (row->partition)
        PROTO_SET_TEXT(device->partition, row->partition);
    if (device->vendor == PROTO_NVIDIA)
        describe_limits(device, &model_find_arch(row->arch)->sm);
}

void model_catalog_init(struct model_catalog *catalog)
{
    catalog->count = model_catalog_row_count;
    for (size_t i = 0; i < catalog->count; i++) {
        size_t slot = model_catalog_slot(model_catalog_rows[i].id, MODEL_CATALOG_ID_SLOTS);

        while (catalog->by_id[slot])
            slot = (slot + 1) % MODEL_CATALOG_ID_SLOTS;
        catalog->by_id[slot] = (uint16_t)(i + 1);
    }
}

const struct model_gpu *model_catalog_at(struct model_catalog *catalog, size_t position)
{
    if (!catalog->built[position]) {
        struct proto_device device;

        model_catalog_describe(position, &device);
        model_gpu_init(&catalog->gpus[position], &device);
        catalog->built[position] = true;
    }
    return &catalog->gpus[position];
}

const struct model_gpu *model_catalog_get(struct model_catalog *catalog, const char *id)
{
    for (size_t slot = model_catalog_slot(id, MODEL_CATALOG_ID_SLOTS); catalog->by_id[slot];
         slot = (slot + 1) % MODEL_CATALOG_ID_SLOTS) {
        size_t position = catalog->by_id[slot] - 1u;

        if (strcmp(model_catalog_rows[position].id, id) == 0)
            return model_catalog_at(catalog, position);
    }
    return NULL;
}
