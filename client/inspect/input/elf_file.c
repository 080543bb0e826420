#include "client/inspect/input/elf_file.h"

#include <stdlib.h>

bool inspect_is_gpu_machine(struct inspect_bytes header)
{
    uint64_t machine = inspect_integer(header, offsetof(Elf64_Ehdr, e_machine), 2);

    return INSPECT_STARTS(header, INSPECT_ELF_MAGIC) &&
           (machine == EM_CUDA || machine == EM_AMDGPU);
}

bool inspect_is_gpu_elf(struct inspect_bytes header)
{
    return header.size >= sizeof(Elf64_Ehdr) && inspect_is_gpu_machine(header) &&
           INSPECT_STARTS(header, INSPECT_ELF_MAGIC "\2\1\1");
}

static int read_sections(struct inspect_elf *elf, Elf *handle)
{
    struct inspect_bytes segments;
    size_t count, names;

    if (!gelf_getehdr(handle, &elf->header) || elf_getshdrnum(handle, &count) < 0)
        return INSPECT_FAIL(elf->reader, "truncated or corrupt: bad ELF header");
    if ((count == 0 && elf->header.e_shoff) ||
        !inspect_slice(elf->bytes, elf->header.e_phoff,
                       (uint64_t)elf->header.e_phnum * elf->header.e_phentsize, &segments))
        return INSPECT_FAIL(elf->reader, "truncated or corrupt: ELF headers lie past the end");
    if (count == 0)
        return 0;
    if (!(elf->sections = calloc(count, sizeof *elf->sections)))
        return proto_no_memory(&elf->reader->error);
    for (; elf->section_count < count; elf->section_count++)
        if (!gelf_getshdr(elf_getscn(handle, elf->section_count),
                          &elf->sections[elf->section_count]))
            return INSPECT_FAIL(elf->reader, "truncated or corrupt: bad ELF section header");
    if (elf_getshdrstrndx(handle, &names) < 0 || names >= count)
        return INSPECT_FAIL(elf->reader, "corrupt: no table of ELF section names");
    elf->section_names = inspect_section_bytes(elf, &elf->sections[names]);
    inspect_fetch(elf->reader->source, elf->section_names);
    return inspect_failed(elf->reader) ? -1 : 0;
}

/* libelf reads these as soon as it opens a file. With very many, the first holds their count. */
static void fetch_section_headers(struct inspect_source *source, struct inspect_bytes bytes)
{
    bool usual = INSPECT_STARTS(bytes, INSPECT_ELF_MAGIC "\2\1");
    struct inspect_bytes table =
        inspect_after(bytes, inspect_integer(bytes, offsetof(Elf64_Ehdr, e_shoff), 8));
    uint64_t count = inspect_integer(bytes, offsetof(Elf64_Ehdr, e_shnum), 2);

    /* A file of 32 bits or big-endian is rare enough to be read whole. */
    inspect_fetch(source, usual ? inspect_first(table, sizeof(Elf64_Shdr)) : bytes);
    if (count == 0 && table.data != bytes.data)
        count = inspect_integer(table, offsetof(Elf64_Shdr, sh_size), 4);
    inspect_fetch(source, inspect_first(table, count * sizeof(Elf64_Shdr)));
}

int inspect_elf_open(struct inspect_elf *elf, struct inspect_reader *reader,
                     struct inspect_bytes bytes)
{
    *elf = (struct inspect_elf){.reader = reader, .bytes = bytes};
    if (!INSPECT_STARTS(bytes, INSPECT_ELF_MAGIC))
        return INSPECT_FAIL(reader, "corrupt: an image is not the ELF file that it should be");
    fetch_section_headers(reader->source, bytes);
    /* libelf wants a writable pointer, but nothing that is called here writes. */
    Elf *handle = elf_memory((char *)bytes.data, bytes.size);
    int result = read_sections(elf, handle);
    elf_end(handle);
    return result;
}

void inspect_elf_close(struct inspect_elf *elf)
{
    free(elf->sections);
}

struct inspect_bytes inspect_section_bytes(const struct inspect_elf *elf, const GElf_Shdr *section)
{
    struct inspect_bytes bytes = {elf->bytes.data, 0};

    if (section->sh_type != SHT_NOBITS &&
        !inspect_slice(elf->bytes, section->sh_offset, section->sh_size, &bytes))
        INSPECT_FAIL(elf->reader, "truncated or corrupt: ELF section %td lies past the end",
                     section - elf->sections);
    return bytes;
}

struct inspect_bytes inspect_section_name(const struct inspect_elf *elf, const GElf_Shdr *section)
{
    struct inspect_bytes name = inspect_string("");

    inspect_table_string(elf->section_names, section->sh_name, &name);
    return name;
}

struct inspect_symbols inspect_elf_symbols(const struct inspect_elf *elf, uint32_t type)
{
    struct inspect_symbols symbols = {0};
    size_t table = 0;

    while (table < elf->section_count && elf->sections[table].sh_type != type)
        table++;
    if (table < elf->section_count && elf->sections[table].sh_link >= elf->section_count)
        INSPECT_FAIL(elf->reader, "corrupt: no table of ELF symbol names");
    if (table == elf->section_count || inspect_failed(elf->reader))
        return symbols;
    symbols.table = inspect_section_bytes(elf, &elf->sections[table]);
    symbols.names = inspect_section_bytes(elf, &elf->sections[elf->sections[table].sh_link]);
    symbols.count = symbols.table.size / sizeof(Elf64_Sym);
    for (size_t i = 0; i < elf->section_count && !symbols.wide_indexes.data; i++)
        if (elf->sections[i].sh_type == SHT_SYMTAB_SHNDX && elf->sections[i].sh_link == table)
            symbols.wide_indexes = inspect_section_bytes(elf, &elf->sections[i]);
    return symbols;
}

bool inspect_elf_symbol(const struct inspect_elf *elf, const struct inspect_symbols *symbols,
                        size_t index, unsigned type, struct inspect_symbol *symbol)
{
    if (index >= symbols->count || inspect_failed(elf->reader))
        return false;
    memcpy(&symbol->entry, symbols->table.data + index * sizeof symbol->entry,
           sizeof symbol->entry);
    if (ELF64_ST_TYPE(symbol->entry.st_info) != type)
        return false;
    size_t section = symbol->entry.st_shndx;
    if (section == SHN_XINDEX)
        section = inspect_integer(symbols->wide_indexes, index * 4, 4);
    else if (section >= SHN_LORESERVE)
        section = SHN_UNDEF;
    if (section >= elf->section_count ||
        !inspect_table_string(symbols->names, symbol->entry.st_name, &symbol->name))
        INSPECT_FAIL(elf->reader, "corrupt: bad ELF symbol %zu", index);
    else
        symbol->section = section == SHN_UNDEF ? NULL : &elf->sections[section];
    return !inspect_failed(elf->reader);
}
