#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/standin/image.h"

#define FORMAT_SIZED 4
#define ATTRIBUTE_PARAMETER 0x17
#define ATTRIBUTE_REGISTERS 0x2f
#define ATTRIBUTE_BARRIERS 0x4c
#define RESERVED_SMEM 1024
#define PTX_DEFAULT_REGS 32

/* A record in .nv.info. Unless its format is FORMAT_SIZED, it ends after `size`. */
struct record {
    uint8_t format, attribute;
    uint16_t size;
    uint32_t words[];
};

/* The start of an entry of a fatbin. The fatbin's own header has its size in the same place. */
struct fatbin_entry {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t size;
};

const char *fatbin_image(const char *image, int device)
{
    const char *best = image;

    if (memcmp(image, "\x50\xed\x55\xba", 4) != 0)
        return image;
    const char *end = image + 16 + ((const struct fatbin_entry *)image)->size;
    for (const char *at = image + 16; at < end;) {
        const struct fatbin_entry *entry = (const void *)at;
        int code = cubin_architecture(at + entry->header_size);

        if (code / 10 == device / 10 && code <= device && code > cubin_architecture(best))
            best = at + entry->header_size;
        at += entry->header_size + entry->size;
    }
    return best;
}

int cubin_architecture(const char *image)
{
    const Elf64_Ehdr *header = (const void *)image;

    if (strncmp(image, ELFMAG, SELFMAG) != 0 || header->e_machine != EM_CUDA)
        return 0;
    return (int)(header->e_flags >> (header->e_ident[EI_ABIVERSION] >= 8 ? 8 : 0) & 0xff);
}

/* The first "release 12.9" among the bytes, as 12090. */
static int stated_release(const char *bytes, size_t size)
{
    const char *release = memmem(bytes, size, "release ", strlen("release "));
    char *dot;
    long major = strtol(release + strlen("release "), &dot, 10);

    return (int)(major * 1000 + strtol(dot + 1, NULL, 10) * 10);
}

int cubin_toolkit(const char *image)
{
    const Elf64_Ehdr *header = (const void *)image;

    if (header->e_ident[EI_ABIVERSION] < 8)
        return (int)(header->e_version / 10 * 1000 + header->e_version % 10 * 10);
    const Elf64_Shdr *note = image_section(image, ".note.nv.tkinfo", "");
    return stated_release(image + note->sh_offset, note->sh_size);
}

int ptx_toolkit(const char *text)
{
    return stated_release(text, strlen(text));
}

static void read_records(const char *image, const Elf64_Shdr *section, uint32_t symbol,
                         struct image_kernel *kernel)
{
    for (size_t at = 0; at < section->sh_size;) {
        const struct record *record = (const void *)(image + section->sh_offset + at);
        if (record->attribute == ATTRIBUTE_REGISTERS && record->words[0] == symbol)
            kernel->regs = (int)record->words[1];
        if (record->attribute == ATTRIBUTE_BARRIERS)
            kernel->barriers = record->size & 0xff;
        if (record->attribute == ATTRIBUTE_PARAMETER)
            kernel->parameters[record->words[1] & 7] = (char)('0' + (record->words[2] >> 18));
        at += sizeof *record + (record->format == FORMAT_SIZED ? record->size : 0);
    }
}

bool cubin_kernel(const char *image, const char *name, struct image_kernel *kernel)
{
    const Elf64_Sym *symbol = image_symbol(image, name, "");
    const Elf64_Sym *first = (const void *)(image + image_section(image, ".symtab", "")->sh_offset);
    const Elf64_Shdr *own = image_section(image, ".nv.info.", name);
    const Elf64_Shdr *shared = image_section(image, ".nv.shared.", name);

    if (!symbol || !own)
        return false;
    /* CUDA 12 keeps the count in the flags of the code's section. */
    kernel->barriers = (int)(image_section(image, ".text.", name)->sh_flags >> 20 & 0x1f);
    read_records(image, image_section(image, ".nv.info", ""), (uint32_t)(symbol - first), kernel);
    read_records(image, own, (uint32_t)(symbol - first), kernel);
    kernel->static_smem = shared ? (int)shared->sh_size : 0;
    if (cubin_architecture(image) >= 90 && kernel->static_smem >= RESERVED_SMEM)
        kernel->static_smem -= RESERVED_SMEM;
    return true;
}

int ptx_architecture(const char *text)
{
    const char *target = strstr(text, "\n.target sm_");

    return target ? (int)strtol(target + strlen("\n.target sm_"), NULL, 10) : 0;
}

bool ptx_kernel(const char *text, const char *name, struct image_kernel *kernel)
{
    char start[128];
    size_t count = 0;

    snprintf(start, sizeof start, ".entry %s(", name);
    const char *entry = strstr(text, start);
    if (!entry)
        return false;
    const char *body = strchr(entry, '{'), *limit = strstr(entry, ".maxnreg ");
    for (const char *at = entry; (at = strstr(at + 1, ".param .u")) && at < body;)
        kernel->parameters[count++] = (char)('0' + strtol(at + strlen(".param .u"), NULL, 10) / 8);
    kernel->regs = limit && limit < body ? (int)strtol(limit + strlen(".maxnreg "), NULL, 10)
                                         : PTX_DEFAULT_REGS;
    const char *end = strstr(body, "\n}");
    for (const char *at = body; (at = strstr(at + 1, "bar.sync")) && at < end;) {
        int used = 1 + (int)strtol(at + strlen("bar.sync"), NULL, 10);
        kernel->barriers = used > kernel->barriers ? used : kernel->barriers;
    }
    return true;
}
