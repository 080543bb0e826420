"""Results, copied out of liboccd's memory. Members have the wire's names."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any

from . import _abi
from ._errors import Error


class Verdict(str, enum.Enum):
    """Equal to the wire's string. Only FITS is true."""

    FITS = "fits"
    UNCERTAIN = "uncertain"
    DOES_NOT_FIT = "does_not_fit"

    def __bool__(self) -> bool:
        return self is Verdict.FITS

    def __str__(self) -> str:
        return self.value


# By enum occd_verdict. The last stands for any that a later library adds.
VERDICTS = (None, *map(Verdict, _abi.VERDICTS.values()), Verdict.UNCERTAIN)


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

    # extension/answers.c sets the members, without __init__.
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


def until_null(array: Any) -> Iterator[Any]:
    return takewhile(bool, (array[i] for i in count()))


def read_text(text: bytes) -> str:
    return text.decode(errors="replace")


def read_texts(array: Any) -> list[str]:
    return [read_text(text) for text in until_null(array)]


def read_figure(value: int) -> int | None:
    return None if value == _abi.UNSET else value


def _verdict(number: int) -> Verdict | None:
    return VERDICTS[min(number, len(VERDICTS) - 1)]


def read_limiters(bits: int) -> list[str]:
    return [name for bit, name in _abi.RESOURCES.items() if bits >> bit & 1]


def read_device(raw: _abi.Device) -> Device:
    return Device(
        id=read_text(raw.id),
        name=read_text(raw.name),
        vendor=_abi.VENDORS.get(raw.vendor, ""),
        arch=read_text(raw.arch),
        sms=read_figure(raw.sms),
        origin=_abi.ORIGINS.get(raw.origin, ""),
        index=read_figure(raw.index),
        uuid=read_text(raw.uuid),
        pci=read_text(raw.pci),
        partition=read_text(raw.partition),
        driver=read_text(raw.driver),
        memory=read_figure(raw.memory),
        cooperative=bool(raw.cooperative),
        clusters=bool(raw.clusters),
        pdl=bool(raw.pdl),
        doubt=read_text(raw.doubt),
        sms_max=read_figure(raw.sms_max),
    )


def read_step(raw: _abi.Step) -> Step:
    return Step(
        first=getattr(raw, "from"),
        last=raw.to,
        blocks_per_sm=raw.blocks_per_sm,
        occupancy=raw.occupancy,
        limiters=read_limiters(raw.limiters),
        capacity=read_figure(raw.capacity),
        capacity_max=read_figure(raw.capacity_max),
        verdict=_verdict(raw.verdict),
    )
