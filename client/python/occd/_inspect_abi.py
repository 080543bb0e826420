"""occd_inspect.h for ctypes. Members and constants have the header's names."""

from __future__ import annotations

import ctypes
import functools
from ctypes import POINTER, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

from ._abi import Query, load, members

SONAME = "liboccd-inspect.so.0"
AS_SHOWN = 1
ROWS = {"launches": 1, "kernels": 2}


class Failure(ctypes.Structure):
    _fields_ = [
        ("error", c_int),
        *members(c_char_p, "message key"),
        ("candidates", POINTER(c_char_p)),
    ]


class RecordedGpu(ctypes.Structure):
    _fields_ = [*members(c_char_p, "name arch"), ("sms", c_int64)]


class LaunchRecord(ctypes.Structure):
    _fields_ = [
        *members(c_int64, "threads blocks launches"),
        ("joined", c_int),
        ("gpu", POINTER(RecordedGpu)),
        ("overlaps", c_void_p),
        *members(c_int64, "regs shared"),
    ]


class Kernel(ctypes.Structure):
    _fields_ = [
        *members(c_char_p, "name demangled file arch target spill_unit"),
        ("vendor", c_int),
        *members(c_int64, "regs static_smem stack agprs sgprs wave spills sgpr_spills"),
        *members(c_int64, "barriers cluster max_threads required_threads smem"),
        *members(c_int, "cu_mode tensor_memory cooperative dynamic_smem dynamic_stack provisional"),
        *members(c_int, "needs_cluster padded"),
        *members(c_size_t, "brief_start brief_length"),
        ("waits", c_int),
        ("recorded", POINTER(LaunchRecord)),
    ]


class Search(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        *members(c_char_p, "device_target arch"),
        ("variants", c_int),
        *members(c_void_p, "progress context"),
        ("rows", c_int64),
    ]


class Listing(ctypes.Structure):
    _fields_ = [
        ("kernels", POINTER(POINTER(Kernel))),
        ("count", c_size_t),
        *members(POINTER(c_char_p), "failures notes"),
        ("unfinished", c_size_t),
        ("absence", c_int),
        ("absence_message", c_char_p),
    ]


class Source(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("build", c_void_p),
        ("kernel", POINTER(Kernel)),
        ("device_target", c_char_p),
        ("flags", c_uint),
    ]


class Filled(ctypes.Structure):
    _fields_ = [("notes", POINTER(c_char_p))]


class Rating(ctypes.Structure):
    _fields_ = [
        *members(c_int, "known doubtful"),
        *members(c_int64, "threads blocks_per_sm warps_per_sm"),
        ("occupancy", c_double),
        ("limiters", c_uint64),
        ("reason", c_char_p),
        ("open", POINTER(c_char_p)),
        *members(c_int64, "capacity capacity_max"),
    ]


def _out(kind: Any) -> Any:
    return POINTER(POINTER(kind))


_FAILURE = _out(Failure)
_FILL = [c_int, c_void_p, POINTER(Source), POINTER(Query)]

# The result, then the arguments.
PROTOTYPES: dict[str, list[Any]] = {
    "occd_build_open": [c_void_p, c_char_p],
    "occd_build_close": [None, c_void_p],
    "occd_build_add_path": [c_int, c_void_p, c_char_p, _FAILURE],
    "occd_build_add_memory": [c_int, c_void_p, c_char_p, c_char_p, c_size_t, _FAILURE],
    "occd_build_add_triton": [c_int, c_void_p, c_char_p, c_char_p, c_size_t, c_char_p, _FAILURE],
    "occd_build_find_waits": [c_int, c_void_p],
    "occd_waits_name": [c_char_p, c_int],
    "occd_list_kernels": [c_int, c_void_p, POINTER(Search), _out(Listing), _FAILURE],
    "occd_kernel_save": [c_int, POINTER(Kernel), POINTER(c_char_p)],
    "occd_kernel_load": [c_int, c_char_p, _out(Kernel), _FAILURE],
    "occd_fill": [*_FILL, _out(Filled), _FAILURE],
    "occd_fill_with": [*_FILL, POINTER(Query), _out(Filled), _FAILURE],
    "occd_build_recorded_gpu": [c_int, c_void_p, c_uint, _out(RecordedGpu), _FAILURE],
    "occd_recorded_device": [
        *(c_int, c_void_p, POINTER(RecordedGpu), c_uint, POINTER(Query), _FAILURE)
    ],
    "occd_rate": [
        *(c_int, c_void_p, _out(Kernel), c_size_t, POINTER(Query), c_uint),
        *(_out(POINTER(Rating)), _FAILURE),
    ],
}


@functools.cache
def readers() -> ctypes.CDLL:
    """Loaded when first needed, so that questions about typed figures need liboccd alone."""
    return load(SONAME, PROTOTYPES)
