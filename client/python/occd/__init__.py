"""Asks occd whether a GPU grid is resident all at once.

    answer = occd.fit(threads=256, regs=96, smem=48 * 1024, blocks=264)
    if answer:
        launch()

The functions share one Client. They load no GPU library, and work in threads and after a fork.
"""

from ._client import Client
from ._extension import VERSION as _VERSION
from ._results import (
    AmbiguousDevice,
    Answer,
    Device,
    Error,
    InvalidQuery,
    LimitExceeded,
    NoConfiguration,
    NoGPU,
    Refusal,
    Step,
    Timeout,
    Unavailable,
    UnknownDevice,
    Verdict,
)

TYPE_CHECKING = False  # to import typing would take longer than the first answer does
if TYPE_CHECKING:
    from ._builds import BuiltKernel, Listing
    from ._keywords import Kernel, Query
    from ._reports import Audit, Comparison, Finding, Regression
else:

    def __getattr__(name: str) -> object:
        """What a question about typed figures does not need is imported when first used."""
        if name not in __all__:
            raise AttributeError(f"module 'occd' has no attribute {name!r}")
        from . import _builds, _keywords, _reports

        return {**vars(_builds), **vars(_keywords), **vars(_reports)}[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "AmbiguousDevice",
    "Answer",
    "Audit",
    "BuiltKernel",
    "Client",
    "Comparison",
    "Device",
    "Error",
    "Finding",
    "InvalidQuery",
    "Kernel",
    "LimitExceeded",
    "Listing",
    "NoConfiguration",
    "NoGPU",
    "Query",
    "Refusal",
    "Regression",
    "Step",
    "Timeout",
    "Unavailable",
    "UnknownDevice",
    "Verdict",
    "audit",
    "compare",
    "device",
    "devices",
    "fit",
    "fit_many",
    "from_triton",
    "kernels",
    "limiter",
    "occupancy",
    "sweep",
    "triton_pruner",
]
__version__: str = _VERSION

_shared = Client()
audit = _shared.audit
compare = _shared.compare
device = _shared.device
devices = _shared.devices
fit = _shared.fit
fit_many = _shared.fit_many
from_triton = _shared.from_triton
kernels = _shared.kernels
limiter = _shared.limiter
occupancy = _shared.occupancy
sweep = _shared.sweep
triton_pruner = _shared.triton_pruner
