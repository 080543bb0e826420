"""From keywords to struct occd_query. ctypes wraps and cuts in silence, so all is checked here."""

from __future__ import annotations

import ctypes
import difflib
import math
import operator
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal, TypedDict, Union

from . import _abi, _extension
from ._errors import InvalidQuery
from ._kernels import BuiltKernel
from ._results import Device

Dimensions = Union[int, tuple[int, ...]]
OneFile = Union[str, "os.PathLike[str]", bytes, bytearray, memoryview]  # bytes are contents
File = Union[OneFile, Sequence[OneFile]]


class Kernel(TypedDict, total=False):
    """What one block needs, and the grid. None is the same as leaving a key out."""

    file: File | None  # a build, which gives the figures that are not typed
    kernel: str | BuiltKernel | None  # a glob to find in it, or a listed kernel
    as_shown: bool | None  # what that input does not show is absent
    threads: Dimensions | None
    regs: int | None  # of one thread; on AMD as .vgpr_count, AGPRs included
    smem: int | None  # dynamic bytes
    static_smem: int | None
    blocks: Dimensions | None
    # AMD
    vgprs: int | None
    agprs: int | None
    sgprs: int | None
    wave: int | None
    cu_mode: bool | None
    # NVIDIA
    barriers: int | None
    carveout: int | None
    cluster: Dimensions | None
    tensor_memory: bool | None
    clustered: bool | None  # it has the cluster attribute, even if of size 1
    # Where a figure is not known, the most that it may be.
    regs_max: int | None
    smem_max: int | None
    static_smem_max: int | None
    barriers_max: int | None
    cluster_max: int | None
    tensor_memory_max: int | None
    # What else a build shows.
    setmaxnreg_regs: int | None  # NVIDIA: the registers at launch that its setmaxnreg needs
    setmaxnreg_regs_min: int | None  # NVIDIA: with fewer, it surely hangs
    scratch: int | None  # AMD: bytes of one thread
    spills: int | None


class Query(Kernel, total=False):
    """The keywords of a question."""

    device: int | str | Device | None
    grid_per_sm: int | None  # in place of blocks: this many for each usable SM
    programs: Dimensions | None  # in place of blocks: Triton's grid
    launch: Literal["persistent", "cooperative", "independent"] | None
    sms: int | None
    sm_margin: int | None
    mps_percent: int | None
    with_: Sequence[Kernel] | None  # the wire's `with`, which a dict may use too
    all_resident: bool | None  # those must fit too, in any launch order
    max_threads: int | None
    required_threads: int | None
    threads_z: int | None  # the block's third dimension
    doubt: str | None  # why the figures may be too low: nothing fits
    cannot_load: str | None  # why the device cannot run the kernel at all
    brief: bool | None  # a quicker answer, with only verdict, capacity and capacity_max


SOURCE_KEYS = ("file", "kernel", "as_shown")
_KERNEL_KEYS = frozenset(Kernel.__annotations__)
_QUERY_KEYS = frozenset([*Query.__annotations__, "with"])


def _integer(key: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{key} must be an integer, not {type(value).__name__}")
    number = operator.index(value)
    if number < 0:
        raise InvalidQuery(f"{key} must not be negative", key=key)
    if number >> 63:
        raise InvalidQuery(f"{key} is too large", key=key)
    return number


def _product(key: str, value: Any) -> int:
    if not isinstance(value, tuple):
        return _integer(key, value)
    if not 1 <= len(value) <= 3:
        raise InvalidQuery(f"{key} must have 1 to 3 dimensions, not {len(value)}", key=key)
    return _integer(key, math.prod(_integer(key, side) for side in value))


def flag(key: str, value: Any) -> int:
    if value not in (False, True):
        raise TypeError(f"{key} must be True or False, not {value!r}")
    return int(value)


def text(key: str, value: Any) -> bytes:
    if not isinstance(value, str):
        raise TypeError(f"{key} must be a string, not {type(value).__name__}")
    if not value.isprintable():
        raise InvalidQuery(f"{key} must be printable text, not {value!r}", key=key)
    return value.encode()


def choice(key: str, value: Any, choices: Mapping[str, int]) -> int:
    if not isinstance(value, str) or value not in choices:
        raise InvalidQuery(f"{key} must be one of {', '.join(choices)}, not {value!r}", key=key)
    return choices[value]


def device_name(device: Any) -> bytes:
    if isinstance(device, Device):
        device = device.id
    elif not isinstance(device, str):
        if not hasattr(device, "__index__"):
            raise TypeError(
                f"device must be an ordinal, a string or a Device, not {type(device).__name__}"
            )
        device = _integer("device", device)
    return text("device", str(device))


def _others(kernels: Any) -> Any:
    if not isinstance(kernels, Sequence) or isinstance(kernels, (str, bytes)):
        raise TypeError(f"with must be a list of dicts, not {type(kernels).__name__}")
    try:
        built = [_build(as_keywords(kernel, "with"), _KERNEL_KEYS) for kernel in kernels]
    except InvalidQuery as error:
        raise InvalidQuery(f"with: {error}", key="with") from None
    return (_abi.Query * len(built))(*built)  # they have no texts to keep alive


def _unknown(key: object, known: Collection[str]) -> TypeError:
    if key in _QUERY_KEYS:
        return TypeError(f"{key} is not for a kernel in with")
    near = difflib.get_close_matches(str(key), known, 1)
    return TypeError(f"unknown keyword {key!r}" + (f"; did you mean {near[0]!r}?" if near else ""))


def _field(key: str) -> tuple[int, Any, Callable[[str, Any], Any]]:
    offset: int = getattr(_abi.Query, key).offset
    if key == "device":
        return offset, str, lambda _, value: device_name(value)
    if key == "launch":
        return offset, None, lambda key, value: choice(key, value, _abi.LAUNCHES)
    if key in _abi.FLAGS:
        return offset, None, flag
    if key in _abi.TEXTS:
        return offset, str, text
    return offset, int, _product if key in ("threads", "blocks", "cluster") else _integer


# The keywords that are one member of the struct each.
FIELDS = {key: _field(key) for key in Query.__annotations__ if hasattr(_abi.Query, key)}


def _build(keywords: Mapping[str, Any], known: Collection[str]) -> _abi.Query:
    for key in keywords:
        if key not in known:
            raise _unknown(key, known)
    figures = {key: value for key, value in keywords.items() if key in FIELDS}
    if isinstance(figures.get("threads"), tuple):
        figures["threads"] = _product("threads", figures["threads"])
    packed = _extension.pack(FIELDS, figures)
    assert packed
    query = _abi.Query.from_buffer_copy(packed)
    query.size = ctypes.sizeof(query)  # the library's may be longer
    query.packed = packed  # which holds its texts
    lists = [keywords[key] for key in ("with", "with_") if keywords.get(key) is not None]
    if len(lists) > 1:
        raise TypeError("give with or with_, not both")
    if lists:
        others = _others(lists[0])
        setattr(query, "with", others)
        query.with_count = len(others)
    return query


def as_keywords(value: object, owner: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise TypeError(f"each entry of {owner} must be a dict, not {type(value).__name__}")
    return value


def build(keywords: Mapping[str, Any]) -> _abi.Query:
    """The typed figures. The struct keeps alive all that it points to."""
    query = _build(keywords, _QUERY_KEYS)
    threads = keywords.get("threads")
    if isinstance(threads, tuple) and len(threads) == 3:
        if query.threads_z not in (_abi.UNSET, threads[2]):
            raise InvalidQuery("threads_z is not the third of threads", key="threads_z")
        query.threads_z = threads[2]
    return query


def set_programs(query: _abi.Query, programs: Any) -> None:
    """Triton launches a cluster of num_ctas blocks for each program."""
    if not query.blocks == query.grid_per_sm == _abi.UNSET:
        raise InvalidQuery("give one of programs, blocks and grid_per_sm", key="programs")
    count, blocks = _product("programs", programs), max(query.cluster, 1)
    if not count:
        raise InvalidQuery("programs must be at least 1", key="programs")
    if query.cluster_max > blocks:
        raise InvalidQuery("programs needs the blocks of one: give cluster", key="cluster")
    query.blocks = _integer("programs", count * blocks)


def require_grid(query: _abi.Query) -> None:
    """For a batch, which would take a query without a grid for one about occupancy."""
    if query.blocks == query.grid_per_sm == _abi.UNSET:
        raise InvalidQuery("blocks is missing: the size of the grid", key="blocks")
