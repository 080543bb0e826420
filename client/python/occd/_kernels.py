"""The kernels of a listing, copied out of liboccd-inspect's memory."""

from __future__ import annotations

from ctypes import byref, c_char_p, c_int64
from dataclasses import dataclass, field
from typing import Any

from . import _abi, _inspect_abi
from ._inspect_abi import readers
from ._results import read_figure, read_limiters, read_text, read_texts


@dataclass(frozen=True)
class BuiltKernel:
    """A kernel in one image, with the keys of `occ inspect --json`. It can be pickled.

    A figure that the input does not give is None. A question takes the kernel as it was read: to
    try another figure, give that keyword beside it.
    """

    name: str  # the symbol
    demangled: str = field(repr=False)
    file: str
    vendor: str = field(repr=False)
    arch: str
    target: str = field(repr=False)
    regs: int | None
    static_smem: int | None
    smem: int | None  # dynamic bytes, where the launch is recorded
    stack: int | None
    agprs: int | None = field(repr=False)
    sgprs: int | None = field(repr=False)
    wave: int | None = field(repr=False)
    spills: int | None = field(repr=False)
    spill_unit: str = field(repr=False)
    sgpr_spills: int | None = field(repr=False)
    barriers: int | None = field(repr=False)
    cluster: int | None = field(repr=False)
    max_threads: int | None = field(repr=False)
    required_threads: int | None = field(repr=False)
    cu_mode: bool = field(repr=False)
    tensor_memory: bool = field(repr=False)
    cooperative: bool = field(repr=False)
    dynamic_smem: bool = field(repr=False)
    dynamic_stack: bool = field(repr=False)
    provisional: bool = field(repr=False)
    # For the figures as they were read, which is no promise about a grid.
    threads: int | None  # its required block, or else the largest that can launch
    blocks_per_sm: int | None
    warps_per_sm: int | None = field(repr=False)
    occupancy: float | None = field(repr=False)
    limiters: list[str] = field(repr=False, hash=False)
    reason: str = field(repr=False)  # why the occupancy is zero, missing or in doubt
    open: list[str] = field(repr=False, hash=False)  # the keywords that the input leaves open
    # With all that is open or in doubt. None without a device.
    capacity: int | None = field(repr=False)
    capacity_max: int | None = field(repr=False)

    _saved: bytes = field(repr=False)
    # "grid_sync", "polls" or "none_found". None if it was not asked for, or cannot be told.
    waits: str | None = field(default=None, repr=False)


class Listing(list[BuiltKernel]):
    """A list of kernels that also says what is not in it."""

    notes: list[str]  # what was passed over, and why the list is empty
    failures: list[str]  # each file that could not be read, with strict=False


def _save(kernel: Any) -> bytes:
    text = c_char_p()
    try:
        if readers().occd_kernel_save(kernel, byref(text)) or not text.value:
            raise MemoryError
        return text.value
    finally:
        _abi.library.occd_free(text)


_READERS: dict[Any, Any] = {c_char_p: read_text, c_int64: read_figure}
_MEMBERS = [
    (name, _READERS.get(kind, bool))
    for name, kind, *_ in _inspect_abi.Kernel._fields_
    if name in BuiltKernel.__dataclass_fields__
]


def read_kernel(kernel: Any, rating: _inspect_abi.Rating) -> BuiltKernel:
    """`kernel` is the library's own pointer."""
    raw = kernel[0]
    figures = {name: read(getattr(raw, name)) for name, read in _MEMBERS}
    figures["vendor"] = _abi.VENDORS.get(raw.vendor, "")
    figures["waits"] = read_text(readers().occd_waits_name(raw.waits)) or None
    for name in ("threads", "blocks_per_sm", "warps_per_sm", "occupancy"):
        figures[name] = getattr(rating, name) if rating.known else None
    return BuiltKernel(
        **figures,
        limiters=read_limiters(rating.limiters) if rating.known else [],
        reason=read_text(rating.reason),
        open=read_texts(rating.open),
        capacity=read_figure(rating.capacity),
        capacity_max=read_figure(rating.capacity_max),
        _saved=_save(kernel),
    )
