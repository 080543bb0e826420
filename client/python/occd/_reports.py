"""The audit and the baseline gate. It is imported when first needed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ._builds import Reader, as_texts, check_text, interruptibly, read_build
from ._extension import name_device, native
from ._results import InvalidQuery


@dataclass(frozen=True)
class Finding:
    """A launch or a kernel on one GPU, with the keys of `occ audit --json`."""

    finding: str  # "too_large", "suspect", "unexamined", "limit" or "safe"
    name: str  # the symbol
    demangled: str
    family: str
    file: str
    device: str
    device_name: str
    arch: str
    waits: str | None
    waits_for: str | None
    cooperative: bool
    threads: int | None
    blocks: int | None
    launches: int | None  # how often it was recorded
    capacity: int | None  # in blocks, and beside its rivals
    capacity_max: int | None
    overlaps: list[str]  # symbols
    rivals: list[str]
    cause: str
    change: str
    notes: list[str]


@dataclass(frozen=True)
class Audit:
    """True only where `occ audit` exits 0."""

    status: int  # 0, 1 for a grid that is too large, or 3 for a doubt
    findings: list[Finding]  # the worst first
    # The distinct launches, other kernels and whole files, counted by their worst outcome.
    launches: dict[str, int]
    kernels: dict[str, int]
    files: dict[str, int]
    tally: str  # those counts as a sentence
    warnings: list[str]  # what the audit could not see

    def __bool__(self) -> bool:
        return self.status == 0


@dataclass(frozen=True)
class Regression:
    """A kernel that holds fewer blocks than in the baseline, or may."""

    gate: str  # "failed" or "uncertain"
    name: str  # the symbol
    demangled: str
    file: str
    vendor: str
    target: str
    reason: str
    changes: str  # such as "registers 64 to 72"
    renamed_from: str  # the kernel that is gone, and that this new one was compared with
    # These are None without a loss, and the capacities also without a device.
    threads: int | None
    blocks_per_sm: int | None
    baseline_blocks_per_sm: int | None
    capacity: int | None
    baseline_capacity: int | None
    limiters: list[str]


@dataclass(frozen=True)
class Comparison:
    """True only where `occ inspect --baseline` exits 0. A kernel counts once for each target."""

    gate: str  # "passed", "failed" or "uncertain"
    findings: list[Regression]
    notes: list[str]  # what else makes it uncertain
    compared: int
    failed: int
    uncertain: int
    added: int
    removed: int

    def __bool__(self) -> bool:
        return self.gate == "passed"


def audit(connection: object, inputs: tuple[Any, ...], options: dict[str, Any]) -> Audit:
    given_devices = options.pop("devices", None)
    devices = as_texts("devices", given_devices, name_device)
    if given_devices is not None and not devices:
        raise InvalidQuery("devices is an empty list", key="devices")
    persistent = as_texts("persistent", options.pop("persistent", None))
    independent = as_texts("independent", options.pop("independent", None))
    if "file" in options:
        raise TypeError("audit() takes its files as positional arguments")
    kernel = check_text("kernel", options.pop("kernel", None))
    gpus = options.pop("catalog", None), options.pop("vendor", None)
    own = options, read_build(inputs, None, options.get("exclude"))
    entries = own, *Reader(connection).others(options)
    choices = kernel, devices, persistent, independent, *gpus
    result: Audit = interruptibly(native.audit, connection, entries, *choices, Audit, Finding)
    return result
