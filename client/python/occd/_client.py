"""The package's functions, as methods of a client."""

from __future__ import annotations

import os

from ._extension import native
from ._results import Answer, Device, InvalidQuery, Refusal, Step, UnknownDevice

TYPE_CHECKING = False  # to import typing would take longer than the first answer does
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any, Literal, overload

    from typing_extensions import Unpack

    from ._builds import BuiltKernel, Listing, Reader
    from ._keywords import AuditOptions, DeviceName, Dimensions, File, Globs, OneFile, Query
    from ._reports import Audit, Comparison

DEFAULT_TIMEOUT = 25.0  # longer than the daemon gives a driver at start-up
LONGEST_TIMEOUT = 2_000_000  # in milliseconds it must fit a C int


class Client:
    """A connection that is made when first used. Threads and forked children may share it.

    `socket` is the daemon's; None means $OCCD_SOCKET. If neither names one and the default socket
    is absent, a private daemon runs until close() or exit. `timeout` is in seconds, or None.
    """

    def __init__(
        self,
        socket: str | bytes | os.PathLike[str] | None = None,
        timeout: float | None = DEFAULT_TIMEOUT,
    ) -> None:
        path = None if socket is None else os.fsencode(socket)
        if path is not None and (not path or b"\0" in path):
            raise ValueError(f"socket must be a path, not {socket!r}")
        if timeout is not None and not 0 < timeout <= LONGEST_TIMEOUT:
            raise ValueError(f"timeout must be None, or above 0 and at most {LONGEST_TIMEOUT} s")
        self._arguments = (path, timeout)
        self._connection = self._connect()

    def _connect(self) -> object:
        path, timeout = self._arguments
        milliseconds = -1 if timeout is None else max(round(timeout * 1000), 1)
        return native.open_connection(path or b"", milliseconds)

    def close(self) -> None:
        """Ends the connection and any private daemon. A later call connects again."""
        native.close_connection(self._connection)

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, as for a spawned worker, makes a connection of its own."""
        return Client, self._arguments

    def devices(self, *, catalog: bool = False) -> list[Device]:
        """Every GPU of the machine, whether this process sees it or not; or the catalog's."""
        devices: list[Device] = native.list_devices(self._connection, catalog)
        return devices

    def device(self, device: DeviceName = 0) -> Device:
        """The device that a question with this `device` would be about."""
        found: Device = native.find_device(self._connection, {"device": device})
        return found

    def kernels(
        self,
        file: File,
        kernel: str | None = None,
        device: DeviceName | None = None,
        *,
        exclude: Globs | None = None,
        variants: bool = False,
        strict: bool = True,
        waits: bool = False,
        rows: Literal["launches", "kernels"] | None = None,
    ) -> Listing:
        """The kernels of a build that match the glob, in the images that the device would load.

        `variants` lists copies with the same resources once. With strict=False an unreadable file
        is in the list's `failures`, and raises nothing. `waits` reads each kernel's code for its
        `waits`. A recording gives its distinct launches, joined to the builds beside it; `rows`
        asks for one kind.
        """
        from . import _builds

        build = _builds.read_build(file, kernel, exclude, waits, strict)
        return _builds.list_build(self._connection, build, device, variants, strict, rows)

    def audit(self, *inputs: OneFile, **options: Unpack[AuditOptions]) -> Audit:
        """Finds the launches and kernels of builds and recordings that can hang: `occ audit`."""
        from . import _reports

        # It may take minutes, so it gets a connection that no other thread waits for.
        return _reports.audit(self._connect(), inputs, dict(options))

    def compare(
        self,
        file: File,
        baseline: str | os.PathLike[str],
        *,
        kernel: str | None = None,
        exclude: Globs | None = None,
        arch: str | None = None,
        device: DeviceName | None = None,
        threads: Dimensions | None = None,
        smem: int | None = None,
        as_shown: bool | None = None,
    ) -> Comparison:
        """Whether any kernel holds fewer blocks than in the baseline: `occ inspect --baseline`."""
        from ._builds import check_text, interruptibly, path_of, read_build
        from ._reports import Comparison, Regression

        launch = {"device": device, "threads": threads, "smem": smem, "as_shown": as_shown}
        options = path_of(baseline, "baseline"), check_text("arch", arch), launch
        arguments = self._connect(), read_build(file, kernel, exclude), *options
        result: Comparison = interruptibly(native.compare, *arguments, Comparison, Regression)
        return result

    def from_triton(self, compiled: Any) -> BuiltKernel:
        """A compiled Triton kernel, with its threads, shared memory and cluster."""
        from . import _builds, _triton

        build = native.open_build(None, True, ())
        native.add_to_build(build, *_triton.parts(compiled))
        found = _builds.list_build(self._connection, build, None, False, True, None)
        if len(found) != 1:
            raise InvalidQuery(f"the binary holds {len(found)} kernels", key="kernel")
        return found[0]

    def triton_pruner(self, function: Any, **query: Any) -> Callable[..., list[Any]]:
        """An `early_config_prune` that keeps the configurations whose grid surely fits.

        `function` is what the autotuner wraps. The keywords are fit()'s, and `device` may also be
        a function such as torch.cuda.current_device.
        """
        from . import _triton

        return _triton.pruner(self, function, query)

    def _reader(self) -> Reader:
        from ._builds import Reader

        return Reader(self._connection)

    def _ask(self, call: Callable[..., Answer | None], keywords: Any) -> Answer:
        answer = call(self._connection, keywords)
        return self._ask(call, self._reader().question(keywords)) if answer is None else answer

    def fit(self, **query: Unpack[Query]) -> Answer:
        """Whether the grid is resident all at once. The answer is true only if it surely is."""
        return self._ask(native.fit, query)

    def occupancy(self, **query: Unpack[Query]) -> Answer:
        """The blocks per SM, the occupancy and the capacity. It needs no grid."""
        return self._ask(native.occupancy, query)

    def limiter(self, **query: Unpack[Query]) -> Answer:
        """The same as occupancy(), with advice on what allows one more block per SM."""
        return self._ask(native.limiter, query)

    def sweep(self, over: Literal["regs", "threads", "smem"], **query: Unpack[Query]) -> list[Step]:
        """The answers over all values of one resource, ascending."""
        question = self._reader().question(dict(query))
        steps: list[Step] = native.sweep(self._connection, question, over)
        return steps

    if TYPE_CHECKING:

        @overload
        def fit_many(
            self,
            candidates: Iterable[Query],
            *,
            strict: Literal[True] = True,
            **shared: Unpack[Query],
        ) -> list[Answer]: ...

        @overload
        def fit_many(
            self, candidates: Iterable[Query], *, strict: bool, **shared: Unpack[Query]
        ) -> list[Answer | Refusal]: ...

    def fit_many(
        self, candidates: Iterable[Query], *, strict: bool = True, **shared: Unpack[Query]
    ) -> list[Answer] | list[Answer | Refusal]:
        """fit() for each dict of keywords, in one round trip for up to 10,000.

        A candidate's keys win over the shared ones. One that occd refuses raises its error, or with
        strict=False gets a Refusal in place of its answer.
        """
        reader = None

        def prepare(place: int, candidate: object) -> object:
            from ._builds import as_keywords

            nonlocal reader
            reader = reader or self._reader()
            try:
                return reader.question({**shared, **as_keywords(candidate, "candidates")})
            except (InvalidQuery, UnknownDevice) as error:
                return Refusal(error)
            except TypeError as error:
                raise TypeError(f"candidate {place}: {error}") from None

        results: list[Answer | Refusal] = native.fit_many(
            self._connection, iter(candidates), shared, prepare
        )
        if strict and Refusal in map(type, results):
            place, refusal = next(one for one in enumerate(results) if isinstance(one[1], Refusal))
            assert isinstance(refusal, Refusal)
            refusal.error.args = (f"candidate {place}: {refusal.error}",)
            raise refusal.error
        return results
