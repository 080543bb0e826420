/* AMD code objects, versions 3 to 6. */

#include "client/inspect/amd/metadata.h"
#include "client/inspect/formats.h"
#include "client/inspect/input/elf_file.h"
#include "client/inspect/waits/code.h"

#define OSABI_HSA 64
#define NOTE_METADATA 32
#define NOTE_HEADER 12

enum descriptor_field {
    LDS = 0,
    SCRATCH = 4,
    RESOURCES_1 = 48,
    RESOURCES_2 = 52,
    PROPERTIES = 56,
    DESCRIPTOR_SIZE = 64,
};

#define RESOURCES_WGP_MODE (1u << 29)
#define PROPERTY_WAVE32 (1u << 10)
#define PROPERTY_DYNAMIC_STACK (1u << 11)

/* Linking leaves one note for each object. */
static int read_notes(struct inspect_amd_module *module, struct inspect_bytes notes)
{
    struct inspect_bytes owner, contents;

    while (notes.size && !inspect_failed(module->reader)) {
        int64_t owner_size = (int64_t)inspect_integer(notes, 0, 4);
        int64_t size = (int64_t)inspect_integer(notes, 4, 4);
        int64_t start = NOTE_HEADER + inspect_round_up(owner_size, 4);
        if (!inspect_slice(notes, NOTE_HEADER, owner_size, &owner) ||
            !inspect_slice(notes, start, size, &contents))
            return INSPECT_FAIL(module->reader, "corrupt: an ELF note runs past its section");
        if (inspect_integer(notes, 8, 4) == NOTE_METADATA && INSPECT_STARTS(owner, "AMDGPU"))
            inspect_amd_add_metadata(module, contents);
        notes = inspect_after(notes, start + inspect_round_up(size, 4));
    }
    return 0;
}

static struct inspect_descriptor decode_descriptor(const char *target, struct inspect_bytes bytes)
{
    uint32_t resources = inspect_integer(bytes, RESOURCES_1, 4);
    uint32_t properties = inspect_integer(bytes, PROPERTIES, 2);
    bool rdna = proto_parse_gfx(target).wgp;
    int64_t wave = rdna && properties & PROPERTY_WAVE32 ? 32 : 64;

    return (struct inspect_descriptor){
        .vgprs = ((resources & 0x3f) + 1) * proto_vgpr_step(proto_parse_gfx(target), wave),
        .sgprs = ((resources >> 6 & 0xf) + 1) * 8,
        .lds = (int64_t)inspect_integer(bytes, LDS, 4),
        .scratch = (int64_t)inspect_integer(bytes, SCRATCH, 4),
        .wave = wave,
        .cu_mode = rdna && !(resources & RESOURCES_WGP_MODE),
        .dynamic_stack = properties & PROPERTY_DYNAMIC_STACK,
        .resources_2 = inspect_integer(bytes, RESOURCES_2, 4),
        .properties = properties,
    };
}

static void read_descriptor(struct inspect_amd_module *module, const struct inspect_elf *elf,
                            const struct inspect_symbol *symbol)
{
    struct inspect_bytes name = symbol->name, bytes = {0};

    if (!symbol->section || name.size <= 3 || strcmp(name.data + name.size - 3, ".kd") != 0)
        return;
    name.size -= 3;
    if (!inspect_slice(inspect_section_bytes(elf, symbol->section),
                       symbol->entry.st_value - symbol->section->sh_addr, DESCRIPTOR_SIZE, &bytes))
        INSPECT_FAIL(module->reader, "corrupt: a kernel descriptor lies outside its section");
    struct inspect_descriptor descriptor = decode_descriptor(module->target, bytes);
    inspect_amd_describe(module, name, &descriptor);
}

static void read_symbols(struct inspect_amd_module *module, const struct inspect_elf *elf)
{
    struct inspect_symbols symbols = inspect_elf_symbols(elf, SHT_SYMTAB);
    struct inspect_symbol symbol;

    if (symbols.count == 0)
        symbols = inspect_elf_symbols(elf, SHT_DYNSYM);
    for (size_t i = 0; i < symbols.count; i++)
        if (inspect_elf_symbol(elf, &symbols, i, STT_OBJECT, &symbol))
            read_descriptor(module, elf, &symbol);
    inspect_amd_check(module);
    if (module->reader->finds_waits && !inspect_failed(module->reader))
        inspect_find_amd_waits(module, elf, &symbols);
}

static int read_module(struct inspect_amd_module *module, const struct inspect_elf *elf)
{
    unsigned abi = elf->header.e_ident[EI_ABIVERSION];

    if (!inspect_is_gpu_elf(elf->bytes) || elf->header.e_machine != EM_AMDGPU ||
        elf->header.e_ident[EI_OSABI] != OSABI_HSA)
        return INSPECT_FAIL(module->reader, "unknown code object: it is not for HSA");
    if (abi < 1 || abi > 4)
        return INSPECT_FAIL(module->reader, "code object version %u: only 3 to 6 are read",
                            abi + 2);
    if (elf->section_count == 0)
        return INSPECT_FAIL(module->reader, "a code object has been stripped of its sections");
    inspect_name_gfx(module->target, abi, elf->header.e_flags);
    for (size_t i = 0; i < elf->section_count; i++)
        if (elf->sections[i].sh_type == SHT_NOTE)
            read_notes(module, inspect_section_bytes(elf, &elf->sections[i]));
    if (!proto_parse_gfx(module->target).generation)
        return INSPECT_FAIL(module->reader, "a code object is for the unknown processor 0x%02x",
                            (unsigned)elf->header.e_flags & 0xff);
    read_symbols(module, elf);
    inspect_amd_publish(module);
    return 0;
}

void inspect_read_code_object(struct inspect_reader *reader, struct inspect_image *image,
                              struct inspect_bytes bytes)
{
    SCOPED(inspect_amd_module_free) struct inspect_amd_module module = {.reader = reader};
    SCOPED(inspect_elf_close) struct inspect_elf elf;

    if (inspect_elf_open(&elf, reader, bytes) == 0)
        read_module(&module, &elf);
    /* The runtime goes by a bundle's id, where there is one. */
    if (!image->target[0])
        memcpy(image->target, module.target, sizeof image->target);
}
