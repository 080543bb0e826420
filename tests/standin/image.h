/* Reads a kernel's figures from an image, as a driver does. It shares no code with the product. */
#ifndef STANDIN_IMAGE_H
#define STANDIN_IMAGE_H

#include <elf.h>
#include <stdbool.h>

struct image_kernel {
    char parameters[16]; /* a digit for each one's size */
    int regs, static_smem;
    /* NVIDIA */
    int barriers;
    /* AMD */
    int sgprs, max_threads, wave;
    bool cu_mode;           /* by the descriptor, which the hardware obeys */
    bool declares_wgp_mode; /* by the metadata, which can say so from version 5 on */
};

/* The ELF section with this name, or NULL. */
const Elf64_Shdr *image_section(const char *image, const char *prefix, const char *name);

/* The symbol with this name in the section .symtab, or NULL. */
const Elf64_Sym *image_symbol(const char *image, const char *name, const char *suffix);

/* The latest cubin that the device can run, if this is a fatbin that is not compressed. Else
 * itself. */
const char *fatbin_image(const char *image, int device);

/* 90 for sm_90. It gives 0 for anything but a cubin, or anything but PTX. */
int cubin_architecture(const char *image);
int ptx_architecture(const char *text);

/* The version of CUDA that made it, as 12090. */
int cubin_toolkit(const char *image);
int ptx_toolkit(const char *text);

/* These give false if the image has no kernel of that name. */
bool cubin_kernel(const char *image, const char *name, struct image_kernel *kernel);
bool ptx_kernel(const char *text, const char *name, struct image_kernel *kernel);
bool hsaco_kernel(const char *image, const char *name, struct image_kernel *kernel);

/* Whether it is a code object for this architecture, whatever its features. */
bool hsaco_runs_on(const char *image, const char *arch);

#endif
