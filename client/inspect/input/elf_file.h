/* An ELF file in memory, through libelf. Unlike libelf, it takes a missing part for an error. */
#ifndef INSPECT_INPUT_ELF_FILE_H
#define INSPECT_INPUT_ELF_FILE_H

#include <gelf.h>

#include "client/inspect/reader.h"

#define INSPECT_ELF_MAGIC "\177ELF"

struct inspect_elf {
    struct inspect_reader *reader; /* gets the errors */
    struct inspect_bytes bytes;
    GElf_Ehdr header;
    GElf_Shdr *sections;
    size_t section_count;
    struct inspect_bytes section_names;
};

struct inspect_symbols {
    struct inspect_bytes table, names;
    struct inspect_bytes wide_indexes; /* of sections, in a file with 65,280 or more */
    size_t count;
};

struct inspect_symbol {
    Elf64_Sym entry;
    const GElf_Shdr *section; /* NULL if it is not defined in one */
    struct inspect_bytes name;
};

/* Whether these bytes start a 64-bit cubin or AMD code object. */
bool inspect_is_gpu_elf(struct inspect_bytes header);

/* Whether they start an ELF file for a GPU, of any class. */
bool inspect_is_gpu_machine(struct inspect_bytes header);

/* Close it after a failure too. */
int inspect_elf_open(struct inspect_elf *elf, struct inspect_reader *reader,
                     struct inspect_bytes bytes);
void inspect_elf_close(struct inspect_elf *elf);

/* What lies outside the file is the reader's failure, and is given as empty. */
struct inspect_bytes inspect_section_bytes(const struct inspect_elf *elf, const GElf_Shdr *section);

/* Empty if it has none. */
struct inspect_bytes inspect_section_name(const struct inspect_elf *elf, const GElf_Shdr *section);

/* The first table of that type in a 64-bit file; an empty one if there is none. */
struct inspect_symbols inspect_elf_symbols(const struct inspect_elf *elf, uint32_t type);

/* Whether the table has a symbol of that type at the index, and it could be read. */
bool inspect_elf_symbol(const struct inspect_elf *elf, const struct inspect_symbols *symbols,
                        size_t index, unsigned type, struct inspect_symbol *symbol);

#endif
