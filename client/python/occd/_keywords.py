"""The keywords of a question, for type checkers. The extension has the keys and their checks."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Literal, Protocol, TypedDict, Union

from ._builds import BuiltKernel
from ._results import Device


class TorchDevice(Protocol):
    @property
    def type(self) -> str: ...

    @property
    def index(self) -> int | None: ...


DeviceName = Union[int, str, Device, TorchDevice]
Dimensions = Union[int, tuple[int, ...]]
OneFile = Union[str, "os.PathLike[str]", bytes, bytearray, memoryview]  # bytes are contents
Globs = Union[str, Sequence[str]]
File = Union[OneFile, Sequence[OneFile]]


class Kernel(TypedDict, total=False):
    """What one block needs, and the grid. None is the same as leaving a key out."""

    file: File | None  # a build, which gives the figures that are not typed
    kernel: str | BuiltKernel | None  # a glob to find in it, or a listed kernel
    exclude: Globs | None  # files to pass over in its folders and archives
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

    device: DeviceName | None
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


class AuditOptions(Query, total=False):
    """The keywords of audit(). Its `kernel` is a glob, and its files are positional."""

    devices: Sequence[DeviceName] | None  # in place of device
    catalog: bool | None  # likewise: every catalog GPU of the vendor
    vendor: Literal["nvidia", "amd"] | None
    persistent: Globs | None  # these kernels need their whole grid
    independent: Globs | None  # these need no residency
