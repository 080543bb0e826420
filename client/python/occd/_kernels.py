"""The kernels of a listing, copied out of liboccd-inspect's memory."""

from __future__ import annotations

from collections.abc import Mapping
from ctypes import POINTER, byref, c_char_p, c_int64, c_void_p, cast
from dataclasses import dataclass, field
from typing import Any

from . import _abi, _inspect_abi
from ._inspect_abi import readers
from ._results import read_figure, read_limiters, read_text, read_texts, until_null


@dataclass(frozen=True)
class BuiltKernel:
    """A kernel in one image, or a recorded launch, with the keys of `occ inspect --json`.

    It can be pickled. A figure that the input does not give is None. A question takes the kernel
    as it was read: to try another figure, give that keyword beside it.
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
    threads: int | None  # its recorded or required block, or else the largest that can launch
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
    # Of a recorded launch. `launches` is None for a kernel of a build.
    blocks: int | None = field(default=None, repr=False)
    launches: int | None = field(default=None, repr=False)
    joined: bool = field(default=False, repr=False)  # its figures and waits are a build's
    gpu: str = field(default="", repr=False)  # the name of the GPU that ran it
    sms: int | None = field(default=None, repr=False)
    # The places in its listing of the launches that ran at the same time.
    overlaps: tuple[int, ...] = field(default=(), repr=False)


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


def _read_launch(launch: _inspect_abi.LaunchRecord, places: Mapping[int, int]) -> dict[str, Any]:
    others = until_null(cast(launch.overlaps, POINTER(c_void_p)))
    return {
        "threads": read_figure(launch.threads),
        "blocks": read_figure(launch.blocks),
        "launches": launch.launches,
        "joined": bool(launch.joined),
        "gpu": read_text(launch.gpu[0].name) if launch.gpu else "",
        "sms": read_figure(launch.gpu[0].sms) if launch.gpu else None,
        "overlaps": tuple(sorted(places[other] for other in others)),
    }


def read_kernels(listing: _inspect_abi.Listing, ratings: Any) -> list[BuiltKernel]:
    addresses = cast(listing.kernels, POINTER(c_void_p))[: listing.count]
    places = {address: i for i, address in enumerate(addresses)}
    return [_read_kernel(listing.kernels[i], ratings[i][0], places) for i in range(listing.count)]


def _read_kernel(
    kernel: Any, rating: _inspect_abi.Rating, places: Mapping[int, int]
) -> BuiltKernel:
    """`kernel` is the library's own pointer."""
    raw = kernel[0]
    figures = {name: read(getattr(raw, name)) for name, read in _MEMBERS}
    figures["vendor"] = _abi.VENDORS.get(raw.vendor, "")
    figures["waits"] = read_text(readers().occd_waits_name(raw.waits)) or None
    for name in ("threads", "blocks_per_sm", "warps_per_sm", "occupancy"):
        figures[name] = getattr(rating, name) if rating.known else None
    if raw.recorded:
        figures.update(_read_launch(raw.recorded[0], places))
    return BuiltKernel(
        **figures,
        limiters=read_limiters(rating.limiters) if rating.known else [],
        reason=read_text(rating.reason),
        open=read_texts(rating.open),
        capacity=read_figure(rating.capacity),
        capacity_max=read_figure(rating.capacity_max),
        _saved=_save(kernel),
    )
