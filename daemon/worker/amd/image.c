/* The images are the build's own, so their structure is taken on trust. */
#include "daemon/worker/amd/image.h"

#include <elf.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "proto/device.h"

#define RSRC1_OFFSET 48 /* in a kernel descriptor */

const struct kernels_image *amd_image_find(const char *arch, int64_t wave, bool cu_mode)
{
    bool wgps = proto_parse_gfx(arch).wgp;

    for (const struct kernels_image *image = kernels_images; image->start; image++)
        if (image->gfx && strcmp(image->gfx, arch) == 0 &&
            image->wave == proto_or(wave, wgps ? 32 : 64) && image->cu_mode == (cu_mode && wgps))
            return image;
    return NULL;
}

static void read_descriptor(const struct kernels_image *image, const char *descriptor,
                            struct amd_variant *variant)
{
    struct proto_gfx gfx = proto_parse_gfx(image->gfx);
    uint32_t rsrc1;

    memcpy(&rsrc1, descriptor + RSRC1_OFFSET, sizeof rsrc1);
    variant->vgprs = ((rsrc1 & 0x3f) + 1) * proto_vgpr_step(gfx, image->wave);
    variant->sgprs = gfx.wgp ? 0 : ((rsrc1 >> 6 & 0xf) + 1) * 8;
}

static bool is_smaller(const struct amd_variant *a, const struct amd_variant *b)
{
    return a->vgprs != b->vgprs ? a->vgprs < b->vgprs : a->sgprs < b->sgprs;
}

bool amd_image_find_variant(const struct kernels_image *image, int64_t vgprs, int64_t sgprs,
                            struct amd_variant *best)
{
    const Elf64_Ehdr *header = (const void *)image->start;
    const Elf64_Shdr *sections = (const void *)(image->start + header->e_shoff), *table = sections;
    bool found = false;

    while (table->sh_type != SHT_DYNSYM)
        table++;
    const Elf64_Sym *symbols = (const void *)(image->start + table->sh_offset);
    const char *names = image->start + sections[table->sh_link].sh_offset;

    for (size_t i = 0; i < table->sh_size / sizeof *symbols; i++) {
        const char *name = names + symbols[i].st_name;
        if (fnmatch("census_*.kd", name, 0) != 0)
            continue;
        const Elf64_Shdr *home = &sections[symbols[i].st_shndx];
        struct amd_variant variant;
        snprintf(variant.name, sizeof variant.name, "%.*s", (int)strcspn(name, "."), name);
        read_descriptor(image,
                        image->start + home->sh_offset + (symbols[i].st_value - home->sh_addr),
                        &variant);
        if (variant.vgprs < vgprs || (variant.sgprs && variant.sgprs < sgprs))
            continue;
        if (!found || is_smaller(&variant, best))
            *best = variant;
        found = true;
    }
    return found;
}
