/* The stand-in libcuda: initialisation and devices. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/standin/cuda_driver.h"

static const struct section *visible[STANDIN_MAX_DEVICES];
static int visible_count;
static bool initialised;

const struct section *cuda_device(CUdevice handle)
{
    return handle >= 0 && handle < visible_count ? visible[handle] : NULL;
}

static bool is_instance(const struct section *device)
{
    return strncmp(script_text(device, "uuid"), "MIG-", 4) == 0;
}

/* As in driver 535, the first MIG instance hides every other device. */
static void show(const struct section *device)
{
    if (script_number(device, "mig") || script_number(device, "forbidden") ||
        (visible_count && is_instance(visible[0])))
        return;
    if (is_instance(device))
        visible_count = 0;
    visible[visible_count++] = device;
}

/* An entry is an index, or the start of a UUID with its prefix in upper case. */
static const struct section *named_device(const char *entry)
{
    const struct section *device;
    char index[16];

    for (int i = 0; i < STANDIN_MAX_DEVICES && (device = script_device("nvidia", i)); i++) {
        snprintf(index, sizeof index, "%d", i);
        if (strcmp(entry, index) == 0 ||
            (strlen(entry) > 4 && strncmp(entry, script_text(device, "uuid"), strlen(entry)) == 0))
            return device;
    }
    return NULL;
}

/* The list ends at an entry that names nothing. One that names a device twice leaves none. */
static int choose_devices(void)
{
    const char *wanted = getenv("CUDA_VISIBLE_DEVICES");
    const struct section *device;
    char list[1024], *rest = list;

    for (int i = 0; !wanted && i < STANDIN_MAX_DEVICES && (device = script_device("nvidia", i));
         i++)
        show(device);
    snprintf(list, sizeof list, "%s", wanted ? wanted : "");
    while (rest && (device = named_device(strsep(&rest, ",")))) {
        for (int i = 0; i < visible_count; i++)
            if (visible[i] == device)
                return visible_count = 0, CUDA_ERROR_INVALID_DEVICE;
        show(device);
    }
    return CUDA_SUCCESS;
}

/* The stand-in's control daemon listens wherever a folder is, or could be made. */
static bool reaches_mps(void)
{
    const char *pipes = getenv("CUDA_MPS_PIPE_DIRECTORY");

    return !pipes || access(pipes, F_OK) == 0 || errno != ENOTDIR;
}

CUresult cuInit(unsigned Flags)
{
    ENTER();
    REQUIRE(Flags == 0, CUDA_ERROR_INVALID_VALUE);
    if (script_number(script_node(), "makes_uvm"))
        close(script_open("sysroot/dev/nvidia-uvm", O_WRONLY | O_CREAT));
    if (!initialised)
        TRY(choose_devices());
    for (int i = 0; i < visible_count; i++)
        if (script_number(visible[i], "mps") && reaches_mps())
            script_violation(0, "cuInit connected to the MPS control daemon");
    initialised = visible_count > 0;
    return initialised ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *driverVersion)
{
    ENTER();
    *driverVersion = (int)script_number(script_node(), "cuda");
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **pStr)
{
#define NAME(code)                                                                                 \
    {                                                                                              \
        code, #code                                                                                \
    }
    static const struct {
        CUresult code;
        const char *name;
    } names[] = {
        NAME(CUDA_ERROR_INVALID_VALUE),           NAME(CUDA_ERROR_OUT_OF_MEMORY),
        NAME(CUDA_ERROR_DEVICE_UNAVAILABLE),      NAME(CUDA_ERROR_INVALID_IMAGE),
        NAME(CUDA_ERROR_NO_BINARY_FOR_GPU),       NAME(CUDA_ERROR_UNSUPPORTED_PTX_VERSION),
        NAME(CUDA_ERROR_ILLEGAL_ADDRESS),         NAME(CUDA_ERROR_LAUNCH_FAILED),
        NAME(CUDA_ERROR_SYSTEM_NOT_READY),        NAME(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH),
        NAME(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES), NAME(CUDA_ERROR_UNKNOWN),
    };

    *pStr = NULL;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (names[i].code == error)
            *pStr = names[i].name;
    return *pStr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int *count)
{
    ENTER();
    REQUIRE(initialised, CUDA_ERROR_NOT_INITIALIZED);
    *count = visible_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    ENTER();
    REQUIRE(cuda_device(ordinal), CUDA_ERROR_INVALID_DEVICE);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev)
{
    ENTER();
    REQUIRE(cuda_device(dev), CUDA_ERROR_INVALID_DEVICE);
    script_copy(visible[dev], "name", name, (size_t)len);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice dev)
{
    ENTER();
    REQUIRE(cuda_device(dev), CUDA_ERROR_INVALID_DEVICE);
    const char *text = script_text(visible[dev], "uuid") + strlen("GPU");
    for (int i = 0; i < 16 && *text; i++, text += 2) {
        text += *text == '-';
        uuid->bytes[i] = (char)strtol((char[]){text[0], text[1], '\0'}, NULL, 16);
    }
    return CUDA_SUCCESS;
}

/* The driver writes the hexadecimal digits in upper case. */
CUresult cuDeviceGetPCIBusId(char *pciBusId, int len, CUdevice dev)
{
    ENTER();
    REQUIRE(cuda_device(dev) && len >= 13, CUDA_ERROR_INVALID_VALUE);
    script_copy(visible[dev], "pci", pciBusId, (size_t)len);
    for (char *letter = pciBusId; (letter = strpbrk(letter, "abcdef"));)
        *letter += 'A' - 'a';
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice dev)
{
    ENTER();
    REQUIRE(cuda_device(dev), CUDA_ERROR_INVALID_DEVICE);
    *bytes = (size_t)script_number(visible[dev], "memory");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
    static const char *const keys[CU_DEVICE_ATTRIBUTE_MAX] = {
        [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = "threads_per_block",
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK] = "smem_without_opt_in",
        [CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK] = "regs_per_block",
        [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = "sms",
        [CU_DEVICE_ATTRIBUTE_COMPUTE_MODE] = "compute_mode",
        [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR] = "threads_per_sm",
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = "major",
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR] = "minor",
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR] = "smem_per_sm",
        [CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR] = "regs_per_sm",
        [CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH] = "cooperative",
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] = "smem_per_block",
        [CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR] = "blocks_per_sm",
        [CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK] = "smem_reserved",
        [CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH] = "clusters",
    };

    ENTER();
    REQUIRE(cuda_device(dev), CUDA_ERROR_INVALID_DEVICE);
    REQUIRE(attrib < CU_DEVICE_ATTRIBUTE_MAX && keys[attrib], CUDA_ERROR_INVALID_VALUE);
    if (attrib == CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH &&
        script_number(script_node(), "cuda") < 11080)
        return CUDA_ERROR_INVALID_VALUE;
    *pi = (int)script_number(visible[dev], keys[attrib]);
    return CUDA_SUCCESS;
}
