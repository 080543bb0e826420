"""Reads builds through liboccd-inspect, and fills queries from them."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from ctypes import POINTER, byref, sizeof
from typing import Any

from . import _abi, _errors, _inspect_abi, _query
from ._connection import Connection
from ._errors import Error, InvalidQuery
from ._inspect_abi import readers
from ._kernels import BuiltKernel, Listing, read_kernels
from ._results import read_text, read_texts

MEMORY_NAME = b"<bytes>"
LOST_DAEMON = (_errors.ABSENT, _errors.TIMEOUT, _errors.CONNECTION)


def _attempt(function: Any, *arguments: Any) -> tuple[int, Error | None]:
    failure = POINTER(_inspect_abi.Failure)()
    try:
        code = function(*arguments, byref(failure))
        if not code:
            return 0, None
        if not failure:
            raise MemoryError
        raw = failure[0]
        return code, _errors.from_code(code, raw.message, raw.key, read_texts(raw.candidates))
    finally:
        _abi.library.occd_free(failure)


def _call(function: Any, *arguments: Any) -> None:
    _, error = _attempt(function, *arguments)
    if error:
        raise error


def _ask(client: int, function: Any, *arguments: Any) -> int:
    """For Connection.call(), which knows what to do about a lost daemon."""
    code, error = _attempt(function, client, *arguments)
    if error and code not in LOST_DAEMON:
        raise error
    return code


def _path(file: Any) -> bytes:
    if not isinstance(file, (str, os.PathLike)):
        raise TypeError(f"file must be a path, bytes or a list of them, not {type(file).__name__}")
    path = os.fsencode(file)
    if not path or b"\0" in path:
        raise InvalidQuery(f"file must be a path, not {file!r}", key="file")
    return b"./-" if path == b"-" else path  # which the library takes for standard input


def _inputs(file: Any) -> tuple[tuple[bytes, bytes | None], ...]:
    """The name of each, and its contents unless the name is a path."""
    files = file if isinstance(file, (list, tuple)) else [file]
    if not files:
        raise InvalidQuery("file is an empty list", key="file")
    return tuple(
        (MEMORY_NAME, bytes(one))
        if isinstance(one, (bytes, bytearray, memoryview))
        else (_path(one), None)
        for one in files
    )


class Reader(ExitStack):
    """Owns what one call of the package reads, so that its candidates share a build.

    It reads without the connection, which other threads can use meanwhile.
    """

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection = connection
        self._builds: dict[object, int] = {}  # its keys hold the contents that they borrow
        self._targets: dict[bytes | None, bytes] = {}

    def _result(self, kind: Any, call: Callable[..., None], *arguments: Any) -> Any:
        result = POINTER(kind)()
        self.callback(_abi.library.occd_free, result)
        call(*arguments, byref(result))
        return result

    def _target(self, device: bytes | None) -> bytes:
        if device not in self._targets:
            find = _abi.library.occd_find_device
            found = self._result(_abi.Device, self._connection.call, find, device)
            self._targets[device] = found[0].target
        return self._targets[device]

    def _open(self, pattern: bytes | None) -> int:
        build: int = readers().occd_build_open(pattern)
        self.callback(readers().occd_build_close, build)
        return build

    def _read(self, file: Any, kernel: Any, strict: bool = True) -> int:
        inputs = _inputs(file)
        pattern = None if kernel is None else _query.text("kernel", kernel)
        if (inputs, pattern) not in self._builds:
            build = self._open(pattern)
            for name, contents in inputs:
                if contents is None:
                    _, error = _attempt(readers().occd_build_add_path, build, name)
                else:
                    add = readers().occd_build_add_memory
                    _, error = _attempt(add, build, name, contents, len(contents))
                if error and strict:
                    raise InvalidQuery(str(error), key="file")
            self._builds[inputs, pattern] = build
        return self._builds[inputs, pattern]

    def _list(
        self, build: int, device: bytes | None, variants: bool, strict: bool, rows: int = 0
    ) -> Listing:
        target = None if device is None else self._target(device)
        search = _inspect_abi.Search(sizeof(_inspect_abi.Search), target, None, variants, rows=rows)
        find = readers().occd_list_kernels
        raw = self._result(_inspect_abi.Listing, _call, find, build, search)[0]
        listing = Listing()
        listing.notes, listing.failures = read_texts(raw.notes), read_texts(raw.failures)
        if strict and listing.failures:
            raise InvalidQuery(listing.failures[0], key="file")
        if not raw.count:
            listing.notes.append(read_text(raw.absence_message))
            return listing
        launch = _query.build({})
        launch.device = device
        arguments = _ask, readers().occd_rate, raw.kernels, raw.count, launch, 0
        ratings = self._result(POINTER(_inspect_abi.Rating), self._connection.call, *arguments)
        listing.extend(read_kernels(raw, ratings))
        return listing

    def list_file(
        self,
        file: Any,
        kernel: Any,
        device: bytes | None,
        variants: bool,
        strict: bool,
        waits: bool,
        rows: int,
    ) -> Listing:
        build = self._read(file, kernel, strict)
        if waits:
            readers().occd_build_find_waits(build)
        return self._list(build, device, variants, strict, rows)

    def list_triton(self, name: bytes, binary: bytes, metadata: bytes) -> Listing:
        """The caller keeps `binary` until the reader is closed."""
        build = self._open(None)
        _call(readers().occd_build_add_triton, build, name, binary, len(binary), metadata)
        readers().occd_build_find_waits(build)
        return self._list(build, None, variants=False, strict=True)

    def _source(self, keywords: Mapping[str, Any]) -> Any:
        """None where the figures are all typed."""
        file, kernel, as_shown = map(keywords.get, _query.SOURCE_KEYS)
        source = _inspect_abi.Source(sizeof(_inspect_abi.Source))
        if as_shown is not None and _query.flag("as_shown", as_shown):
            source.flags = _inspect_abi.AS_SHOWN
        if isinstance(kernel, BuiltKernel):
            if file is not None:
                raise TypeError("a BuiltKernel needs no file")
            load = readers().occd_kernel_load
            source.kernel = self._result(_inspect_abi.Kernel, _call, load, kernel._saved)
        elif kernel is not None and not isinstance(kernel, str):
            raise TypeError(
                "kernel must be a pattern, or a result of kernels() or from_triton(), "
                f"not {type(kernel).__name__}"
            )
        elif file is not None:
            source.build = self._read(file, kernel)
        elif kernel is not None:
            raise InvalidQuery("file is missing: kernel is a pattern to find in it", key="file")
        else:
            return None
        return source

    def _take_recorded_device(self, source: Any, query: _abi.Query) -> None:
        """Leaves the query alone unless the source is a recorded launch."""
        gpu = POINTER(_inspect_abi.RecordedGpu)()
        if source.build:
            _call(readers().occd_build_recorded_gpu, source.build, 0, byref(gpu))
            if not gpu:
                return
        elif recorded := source.kernel[0].recorded:
            gpu = recorded[0].gpu
        else:
            return
        self._connection.call(_ask, readers().occd_recorded_device, gpu, 0, query)

    def _fill(self, function: Any, source: Any, query: _abi.Query, *other: _abi.Query) -> list[str]:
        source.device_target = self._target(query.device)
        # The query now points into the result, which lasts as long as the reader.
        filled = self._result(_inspect_abi.Filled, _call, function, None, source, query, *other)
        return read_texts(filled[0].notes)

    def _fill_others(self, query: _abi.Query, others: Sequence[Mapping[str, Any]]) -> list[str]:
        notes = []
        for i, keywords in enumerate(others):
            try:
                source = self._source(keywords)
            except InvalidQuery as error:
                raise InvalidQuery(f"with: {error}", key="with") from None
            if source:
                other = getattr(query, "with")[i]
                notes += self._fill(readers().occd_fill_with, source, query, other)
        return notes

    def prepare(self, keywords: Mapping[str, Any]) -> tuple[_abi.Query, list[str]]:
        """The query, which is valid until the reader is closed, and notes on its builds."""
        query = _query.build(keywords)
        source = self._source(keywords)
        if source and keywords.get("device") is None:
            self._take_recorded_device(source, query)
        notes = self._fill(readers().occd_fill, source, query) if source else []
        notes += self._fill_others(query, keywords.get("with") or keywords.get("with_") or ())
        if keywords.get("programs") is not None:
            _query.set_programs(query, keywords["programs"])
        return query, notes
