"""Reads builds and recordings through liboccd-inspect. It is imported when first needed."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from ._extension import native
from ._results import Error, InvalidQuery

Result = TypeVar("Result")

MEMORY_NAME = b"<bytes>"
SIGNALS_EVERY = 0.05  # seconds
# To save a kernel takes longer than to read it. So those of a longer listing keep their build in
# memory instead, and are saved when they are used.
MOST_SAVED_AT_ONCE = 1000


@dataclass(frozen=True, repr=False, eq=False)
class BuiltKernel:
    """A kernel in one image, or a recorded launch, with the keys of `occ inspect --json`.

    It can be pickled. A figure that the input does not give is None. A question takes the kernel
    as it was read: to try another figure, give that keyword beside it.
    """

    name: str  # the symbol
    demangled: str
    family: str  # a short name that a template's instances share
    file: str
    vendor: str
    arch: str
    target: str
    regs: int | None
    static_smem: int | None
    smem: int | None  # dynamic bytes, where the launch is recorded
    stack: int | None
    agprs: int | None
    sgprs: int | None
    wave: int | None
    spills: int | None
    spill_unit: str
    sgpr_spills: int | None
    barriers: int | None
    cluster: int | None
    max_threads: int | None
    required_threads: int | None
    cu_mode: bool
    tensor_memory: bool
    clustered: bool  # it has the cluster attribute, even if of one block
    cooperative: bool
    dynamic_smem: bool
    dynamic_stack: bool
    provisional: bool
    # "grid_sync", "polls" or "none_found". None if it was not asked for, or cannot be told.
    waits: str | None
    waits_for: str | None  # "grid" for a barrier of the whole grid
    # For the figures as they were read, which is no promise about a grid.
    threads: int | None  # its recorded or required block, or else the largest possible
    blocks_per_sm: int | None
    warps_per_sm: int | None
    occupancy: float | None
    limiters: list[str]
    reason: str  # why the occupancy is zero, missing or in doubt
    open: list[str]  # what the input leaves open
    # In blocks, with all that is open or in doubt. None without a device.
    capacity: int | None
    capacity_max: int | None
    # Of a recorded launch. `launches` is None for a kernel of a build.
    blocks: int | None
    launches: int | None
    joined: bool  # its figures and waits are a build's
    gpu: str  # the name of the GPU that ran it
    sms: int | None
    overlaps: tuple[int, ...]  # the places in its listing of the launches that ran meanwhile
    _saved: bytes | _Listed

    # A large library has over 100,000 kernels, and a dict for each would take twice the memory.
    __slots__ = tuple(__annotations__)

    @property
    def capacity_programs(self) -> int | None:
        """`capacity` in Triton's units: a program is a cluster of blocks."""
        if self.capacity is None or "cluster" in self.open:
            return None
        return self.capacity // (self.cluster or 1)

    def _members(self) -> tuple[Any, ...]:
        return tuple(getattr(self, key) for key in self.__slots__)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BuiltKernel) and self._members()[:-1] == other._members()[:-1]

    def __hash__(self) -> int:
        return hash((self.name, self.file, self.target, self.threads, self.blocks))

    def __reduce__(self) -> tuple[Any, ...]:
        return BuiltKernel, self._members()

    def __repr__(self) -> str:
        shown = "name", "file", "arch", "regs", "static_smem", "smem", "threads", "blocks_per_sm"
        return f"BuiltKernel({', '.join(f'{key}={getattr(self, key)!r}' for key in shown)})"


class _Listed:
    """A kernel that is still in the library's listing. A copy or a pickle has its saved text."""

    __slots__ = "listing", "place"

    def __init__(self, listing: object, place: int) -> None:
        self.listing, self.place = listing, place

    def __bytes__(self) -> bytes:
        saved: bytes = native.save_kernel(self.listing, self.place)
        return saved

    def __reduce__(self) -> tuple[Any, ...]:
        return bytes, (bytes(self),)


class Listing(list[BuiltKernel]):
    """A list of kernels that also says what is not in it."""

    notes: list[str]  # what was passed over, and why the list is empty
    failures: list[str]  # each file that could not be read, with strict=False


def interruptibly(function: Callable[..., Result], *arguments: Any) -> Result:
    """Python handles a signal only between calls of C, and only on its main thread.

    So that thread hands a long call to another, and waits. After Ctrl-C the call runs on to its
    end, and its result is dropped.
    """
    if threading.current_thread() is not threading.main_thread():
        return function(*arguments)
    results: list[Result] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(function(*arguments))
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=run, name="occd", daemon=True)
    try:
        thread.start()
    except RuntimeError:  # the interpreter is ending, or has no thread to spare
        return function(*arguments)
    while thread.is_alive():
        thread.join(SIGNALS_EVERY)
    if errors:
        raise errors.pop()
    return results[0]


def path_of(file: Any, key: str = "file") -> bytes:
    if not isinstance(file, (str, os.PathLike)):
        raise TypeError(f"{key} must be a path, not {type(file).__name__}")
    path = os.fsencode(file)
    if not path or b"\0" in path:
        raise InvalidQuery(f"{key} must be a path, not {file!r}", key=key)
    return b"./-" if path == b"-" else path  # which the library takes for standard input


def _inputs(file: Any) -> tuple[tuple[bytes, ...], ...]:
    """The path of each, or a name and its contents."""
    files = file if isinstance(file, (list, tuple)) else [file]
    if not files:
        raise InvalidQuery("file is an empty list", key="file")
    in_memory = bytes, bytearray, memoryview
    return tuple(
        (MEMORY_NAME, bytes(one)) if isinstance(one, in_memory) else (path_of(one),)
        for one in files
    )


def check_text(key: str, text: Any) -> str | None:
    if text is not None and not isinstance(text, str):
        raise TypeError(f"{key} must be a string, not {type(text).__name__}")
    if text is not None and not text.isprintable():
        raise InvalidQuery(f"{key} must be printable text, not {text!r}", key=key)
    return text


def as_texts(key: str, given: Any, name: Callable[[Any], str] | None = None) -> tuple[bytes, ...]:
    """One text, or several. `name` gives that of an entry which is no string."""
    if given is None:
        return ()
    entries = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    texts = (name(one) if name and not isinstance(one, str) else one for one in entries)
    return tuple(str(check_text(key, "" if text is None else text)).encode() for text in texts)


def read_build(
    file: Any, pattern: Any, exclude: Any, waits: bool = False, strict: bool = True
) -> object:
    build = native.open_build(check_text("kernel", pattern), waits, as_texts("exclude", exclude))
    for one in _inputs(file):
        try:
            interruptibly(native.add_to_build, build, *one)
        except Error as error:
            if strict:
                raise InvalidQuery(str(error), key="file") from None
    return build


def list_build(
    connection: object, build: object, device: Any, variants: bool, strict: bool, rows: Any
) -> Listing:
    arguments = connection, build, {"device": device}, variants, rows
    found, count, notes, failures, why_empty = interruptibly(native.list_kernels, *arguments)
    if strict and failures:
        raise InvalidQuery(failures[0], key="file")
    keep = partial(native.save_kernel if count <= MOST_SAVED_AT_ONCE else _Listed, found)
    listing = Listing(native.copy_kernels(found, BuiltKernel, keep))
    listing.notes, listing.failures = notes if count else [*notes, why_empty], failures
    return listing


def as_keywords(value: object, owner: str) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise TypeError(f"each entry of {owner} must be a dict, not {type(value).__name__}")
    return dict(value)


class Reader:
    """Makes the questions of one call of the package, which share the builds that they name."""

    def __init__(self, connection: object) -> None:
        self._connection = connection
        self._builds: dict[object, object] = {}

    def _source(self, keywords: Mapping[str, Any]) -> object:
        """A build, a saved kernel, or None where the figures are all typed."""
        file, kernel, exclude = map(keywords.get, ("file", "kernel", "exclude"))
        if isinstance(kernel, BuiltKernel):
            if file is not None:
                raise TypeError("a BuiltKernel needs no file")
            return bytes(kernel._saved)
        if kernel is not None and not isinstance(kernel, str):
            raise TypeError(
                "kernel must be a pattern, or a result of kernels() or from_triton(), "
                f"not {type(kernel).__name__}"
            )
        if file is None and kernel is not None:
            raise InvalidQuery("file is missing: kernel is a pattern to find in it", key="file")
        if file is None:
            return None
        key = _inputs(file), kernel, as_texts("exclude", exclude)
        if key not in self._builds:
            self._builds[key] = read_build(file, kernel, exclude)
        return self._builds[key]

    def others(self, keywords: Mapping[str, Any]) -> list[tuple[dict[str, Any], object]]:
        lists = [keywords[key] for key in ("with", "with_") if keywords.get(key) is not None]
        if len(lists) > 1:
            raise TypeError("give with or with_, not both")
        others = lists[0] if lists else ()
        if not isinstance(others, Sequence) or isinstance(others, (str, bytes)):
            raise TypeError(f"with must be a list of dicts, not {type(others).__name__}")
        try:
            dicts = (as_keywords(other, "with") for other in others)
            return [(other, self._source(other)) for other in dicts]
        except InvalidQuery as error:
            raise InvalidQuery(f"with: {error}", key="with") from None

    def question(self, keywords: dict[str, Any]) -> object:
        entries = (keywords, self._source(keywords)), *self.others(keywords)
        if self._builds:
            return interruptibly(native.make_question, self._connection, entries)
        return native.make_question(self._connection, entries)
