"""occd.h for ctypes, less what the extension calls. Names are the header's."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

# A wheel's own installation prefix. Without it, the machine's liboccd and occd are used.
PREFIX = Path(__file__).absolute().parent / "_native"
SONAME = "liboccd.so.0"

UNSET = -(1 << 63)

# The enums, under the wire's names.
VENDORS = {1: "nvidia", 2: "amd"}
ORIGINS = {1: "live", 2: "cached", 3: "inventory", 4: "catalog"}
BASES = {1: "model", 2: "driver", 3: "measured"}
VERDICTS = {1: "fits", 2: "uncertain", 3: "does_not_fit"}
RESOURCES = {
    1: "threads",
    2: "registers",
    3: "sgprs",
    4: "shared_memory",
    5: "blocks",
    6: "barriers",
    7: "tensor_memory",
}
LAUNCHES = {"persistent": 0, "cooperative": 1, "independent": 2}
AXES = {"regs": 1, "threads": 2, "smem": 3}


def members(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Device(ctypes.Structure):
    _fields_ = [
        *members(c_char_p, "id name arch uuid pci partition driver doubt"),
        *members(c_int64, "index sms memory"),
        *members(c_int, "vendor origin cooperative clusters pdl"),
        ("sms_max", c_int64),
        ("target", c_char_p),
    ]


class Query(ctypes.Structure):
    pass


Query._fields_ = [
    ("size", c_size_t),
    ("device", c_char_p),
    *members(c_int64, "threads regs smem static_smem vgprs agprs sgprs wave cu_mode"),
    *members(c_int64, "barriers carveout cluster tensor_memory"),
    *members(c_int64, "blocks grid_per_sm launch sms sm_margin mps_percent"),
    ("with", POINTER(Query)),
    ("with_count", c_size_t),
    *members(c_int64, "max_threads required_threads threads_z"),
    *members(c_char_p, "doubt cannot_load"),
    *members(c_int64, "regs_max smem_max static_smem_max barriers_max cluster_max"),
    *members(c_int64, "setmaxnreg_regs scratch spills all_resident brief tensor_memory_max"),
    *members(c_int64, "clustered setmaxnreg_regs_min"),
]
FLAGS = ("cu_mode", "tensor_memory", "clustered", "all_resident", "brief")
TEXTS = frozenset(name for name, kind, *_ in Query._fields_ if kind is c_char_p)


class Step(ctypes.Structure):
    _fields_ = [
        *members(c_int64, "from to blocks_per_sm"),
        ("occupancy", c_double),
        *members(c_int64, "capacity capacity_max"),
        ("limiters", c_uint64),
        ("verdict", c_int),
    ]


# The result, then the arguments.
PROTOTYPES: dict[str, list[Any]] = {
    "occd_version": [c_char_p],
    "occd_free": [None, c_void_p],
    "occd_open": [c_void_p, c_char_p],
    "occd_attach": [c_void_p, c_int],
    "occd_close": [None, c_void_p],
    "occd_set_timeout": [None, c_void_p, c_int],
    "occd_error_message": [c_char_p, c_void_p],
    "occd_error_key": [c_char_p, c_void_p],
    "occd_devices": [c_int, c_void_p, c_int, POINTER(POINTER(POINTER(Device)))],
    "occd_find_device": [c_int, c_void_p, c_char_p, POINTER(POINTER(Device))],
    "occd_sweep": [c_int, c_void_p, POINTER(Query), c_int, POINTER(POINTER(POINTER(Step)))],
}


def load(soname: str, prototypes: dict[str, list[Any]]) -> ctypes.CDLL:
    title = soname.partition(".")[0]
    try:
        loaded = ctypes.CDLL(str(PREFIX / "lib" / soname) if PREFIX.exists() else soname)
    except OSError as error:
        raise ImportError(
            f"cannot load {title}, which `pip install` builds into this package: {error}"
        ) from None
    for name, (result, *arguments) in prototypes.items():
        if not hasattr(loaded, name):
            raise ImportError(f"this {title} is older than the package: it lacks {name}")
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


library = load(SONAME, PROTOTYPES)
