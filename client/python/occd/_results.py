"""The exceptions and the results of questions, which the extension makes without their __init__."""

from __future__ import annotations

import enum
from dataclasses import dataclass


class Error(Exception):
    """What occd or liboccd refused, or failed to do. `key` is the keyword at fault, or None."""

    def __init__(self, *arguments: object, key: str | None = None) -> None:
        super().__init__(*arguments)
        self.key = key
        self.candidates: list[str] = []  # where several kernels match, a line for each


class InvalidQuery(Error, ValueError):
    """A value is missing, out of range or not for this device."""


class UnknownDevice(Error, LookupError):
    """The name is no local GPU, and no single entry of the catalog."""


class AmbiguousDevice(UnknownDevice):
    """The ordinal may mean GPUs that differ: name one by its id."""


class NoGPU(UnknownDevice):
    """The machine has none, or this process sees none."""


class LimitExceeded(Error):
    """The request is past one of the daemon's limits."""


class NoConfiguration(Error):
    """Pruning left the autotuner nothing whose grid is known to fit."""


class Unavailable(Error):
    """No daemon can be reached."""


class Timeout(Unavailable, TimeoutError):
    """The deadline passed."""


class Verdict(str, enum.Enum):
    """Equal to the wire's string. Only FITS is true. They are in the order of enum occd_verdict."""

    FITS = "fits"
    UNCERTAIN = "uncertain"
    DOES_NOT_FIT = "does_not_fit"

    def __bool__(self) -> bool:
        return self is Verdict.FITS

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class Device:
    """A GPU, a MIG instance or a partition. Text is blank where unknown."""

    id: str
    name: str
    vendor: str
    arch: str
    sms: int | None  # None for a bare architecture
    origin: str
    index: int | None  # in PCI order among all of the node's; not the caller's ordinal
    uuid: str
    pci: str
    partition: str
    driver: str
    memory: int | None
    cooperative: bool
    clusters: bool
    pdl: bool
    doubt: str  # why these properties may be out of date
    sms_max: int | None = None  # of a name that covers several cards; `sms` is then the fewest


@dataclass(frozen=True)
class Answer:
    """True only if a grid was given and it fits.

    A brief one has only the verdict and the capacities. Its other members are None or empty.
    """

    device: str
    arch: str
    origin: str
    basis: str
    blocks_per_sm: int
    warps_per_sm: int
    occupancy: float
    limits: dict[str, int]  # the blocks per SM that each resource allows
    limiters: list[str]
    usable_sms: int | None  # this and the capacities are None for a bare architecture
    capacity: int | None  # the largest grid known to be resident at once
    capacity_max: int | None  # the largest that could be
    blocks: int | None  # the grid that grid_per_sm chose
    verdict: Verdict | None  # None without a grid
    waves: int | None
    # These three come from limiter(), and from a fit() that does not fit.
    advice: dict[str, int]  # the most of each limiter that allows more blocks
    headroom: dict[str, int]  # how much more costs no block
    tuning: dict[str, float]
    notes: list[str]
    capacity_programs: int | None = None  # in Triton's units: a program is a cluster of blocks

    def __bool__(self) -> bool:
        return bool(self.verdict)


@dataclass(frozen=True)
class Refusal:
    """Stands in for a bad candidate's answer in fit_many(strict=False). It is never true."""

    error: Error

    def __bool__(self) -> bool:
        return False


@dataclass(frozen=True)
class Step:
    """A run of values over which the answer stays the same. True only if the grid fits."""

    first: int
    last: int
    blocks_per_sm: int
    occupancy: float
    limiters: list[str]
    capacity: int | None
    capacity_max: int | None
    verdict: Verdict | None

    def __bool__(self) -> bool:
        return bool(self.verdict)
