"""The questions, as methods of a client."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from ctypes import POINTER, byref
from typing import TYPE_CHECKING, Any, Literal, overload

from . import _abi, _errors, _extension, _query, _triton
from ._abi import library
from ._builds import Reader
from ._connection import Connection
from ._inspect_abi import ROWS
from ._kernels import BuiltKernel, Listing
from ._query import FIELDS, File, Query
from ._results import Answer, Device, Refusal, Step, read_device, read_step, until_null

if TYPE_CHECKING:
    from typing_extensions import Unpack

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
        self._connection = Connection(path, timeout)

    def close(self) -> None:
        """Ends the connection and any private daemon. A later call connects again."""
        self._connection.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, as for a spawned worker, makes a connection of its own."""
        return Client, self._arguments

    @contextmanager
    def _result(self, kind: Any, function: Any, *arguments: Any) -> Iterator[Any]:
        result = POINTER(kind)()
        try:
            self._connection.call(function, *arguments, byref(result))
            yield result
        finally:
            library.occd_free(result)

    def devices(self, *, catalog: bool = False) -> list[Device]:
        """Every GPU of the machine, whether this process sees it or not; or the catalog's."""
        with self._result(POINTER(_abi.Device), library.occd_devices, bool(catalog)) as found:
            return [read_device(device[0]) for device in until_null(found)]

    def device(self, device: int | str | Device = 0) -> Device:
        """The device that a question with this `device` would be about."""
        name = _query.device_name(device)
        with self._result(_abi.Device, library.occd_find_device, name) as found:
            return read_device(found[0])

    def kernels(
        self,
        file: File,
        kernel: str | None = None,
        device: int | str | Device | None = None,
        *,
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
        kind = 0 if rows is None else _query.choice("rows", rows, ROWS)
        name = None if device is None else _query.device_name(device)
        with Reader(self._connection) as reader:
            return reader.list_file(file, kernel, name, bool(variants), strict, bool(waits), kind)

    def from_triton(self, compiled: Any) -> BuiltKernel:
        """A compiled Triton kernel, with its threads, shared memory and cluster."""
        parts = _triton.parts(compiled)
        with Reader(self._connection) as reader:
            found = reader.list_triton(*parts)
        if len(found) != 1:
            raise _errors.InvalidQuery(f"the binary holds {len(found)} kernels", key="kernel")
        return found[0]

    def triton_pruner(self, function: Any, **query: Any) -> Callable[..., list[Any]]:
        """An `early_config_prune` that keeps the configurations whose grid surely fits.

        `function` is what the autotuner wraps. The keywords are fit()'s, and `device` may also be
        a function such as torch.cuda.current_device.
        """
        return _triton.pruner(self, function, query)

    def _ask(self, function: Callable[..., Answer | int], keywords: Mapping[str, Any]) -> Answer:
        if packed := _extension.pack(FIELDS, keywords):
            return self._connection.call(function, packed)
        with Reader(self._connection) as reader:
            query, notes = reader.prepare(keywords)
            answer = self._connection.call(function, bytes(query))
        if not query.brief:
            answer.notes.extend(notes)
        return answer

    def fit(self, **query: Unpack[Query]) -> Answer:
        """Whether the grid is resident all at once. The answer is true only if it surely is."""
        return self._ask(_extension.fit, query)

    def occupancy(self, **query: Unpack[Query]) -> Answer:
        """The blocks per SM, the occupancy and the capacity. It needs no grid."""
        return self._ask(_extension.occupancy, query)

    def limiter(self, **query: Unpack[Query]) -> Answer:
        """The same as occupancy(), with advice on what allows one more block per SM."""
        return self._ask(_extension.limiter, query)

    def sweep(self, over: Literal["regs", "threads", "smem"], **query: Unpack[Query]) -> list[Step]:
        """The answers over all values of one resource, ascending."""
        axis = _query.choice("over", over, _abi.AXES)
        with Reader(self._connection) as reader:
            built, _ = reader.prepare(query)
            with self._result(POINTER(_abi.Step), library.occd_sweep, built, axis) as steps:
                return [read_step(step[0]) for step in until_null(steps)]

    @overload
    def fit_many(
        self, candidates: Iterable[Query], *, strict: Literal[True] = True, **shared: Unpack[Query]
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
        with Reader(self._connection) as reader:
            batch = _Batch(reader, candidates, shared)
            results = batch.results(self._connection.call(_extension.batch, batch.queries))
        if strict and Refusal in map(type, results):
            i, refusal = next(one for one in enumerate(results) if isinstance(one[1], Refusal))
            assert isinstance(refusal, Refusal)
            refusal.error.args = (f"candidate {i}: {refusal.error}",)
            raise refusal.error
        return results


class _Batch:
    """The queries of fit_many(), which are valid while it lives and the reader is open."""

    def __init__(self, reader: Reader, candidates: Iterable[object], shared: Query) -> None:
        self.queries: list[bytes] = []
        self._prepared: list[tuple[int, _abi.Query, list[str]]] = []  # with notes on their builds
        self._refusals: dict[int, Refusal] = {}
        for i, candidate in enumerate(candidates):
            try:
                self.queries.append(
                    _extension.pack_candidate(FIELDS, candidate, shared)
                    or self._prepare(reader, candidate, shared)
                )
            except (_errors.InvalidQuery, _errors.UnknownDevice) as error:
                self._refusals[i] = Refusal(error)
            except TypeError as error:
                raise TypeError(f"candidate {i}: {error}") from None

    def _prepare(self, reader: Reader, candidate: object, shared: Query) -> bytes:
        query, notes = reader.prepare({**shared, **_query.as_keywords(candidate, "candidates")})
        _query.require_grid(query)
        self._prepared.append((len(self.queries), query, notes))
        return bytes(query)

    def results(self, answers: list[Answer | Refusal]) -> list[Answer | Refusal]:
        """One for each candidate, from the answers to the queries."""
        for i, query, notes in self._prepared:
            if isinstance(answer := answers[i], Answer) and not query.brief:
                answer.notes.extend(notes)
        if not self._refusals:
            return answers
        rest, count = iter(answers), len(answers) + len(self._refusals)
        return [self._refusals[i] if i in self._refusals else next(rest) for i in range(count)]
