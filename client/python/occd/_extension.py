"""Loads the C extension, which is installed beside liboccd, and says what its functions do.

A packed query is a struct occd_query as bytes. `client` is the address of an occd_client.
"""

from __future__ import annotations

import ctypes
import gc
import importlib.util
import os
from collections.abc import Callable, Mapping
from functools import partial
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from typing import Any

from . import _abi, _errors
from ._results import VERDICTS, Answer, Refusal

NAME = "occd_python"

# For each keyword: its member's offset; the type of its usual values, int, str or None; and the
# function of key and value that checks any other value, and gives an int or bytes.
Fields = dict[str, tuple[int, Any, Callable[[str, Any], Any]]]


def _library_folder() -> str:
    where = (ctypes.c_char_p * 4)()  # a Dl_info, which starts with the file's name
    ctypes.CDLL(None).dladdr(_abi.library.occd_version, where)
    return os.path.dirname(os.fsdecode(where[0] or b""))


def _load() -> Any:
    path = os.path.join(_library_folder(), "occd", f"{NAME}.abi3.so")
    loader = ExtensionFileLoader(NAME, path)
    try:
        module = importlib.util.module_from_spec(ModuleSpec(NAME, loader, origin=path))
    except ImportError as error:
        raise ImportError(
            "cannot load liboccd's extension for Python, which `pip install` builds into this "
            f"package, and CMake where it finds Python.h: {error}"
        ) from None
    loader.exec_module(module)
    return module


def _refuse(code: int, message: bytes, key: bytes) -> Refusal:
    return Refusal(_errors.from_code(code, message, key))


def _by_number(names: Mapping[int, str]) -> tuple[str, ...]:
    return tuple(names.get(number, "") for number in range(max(names) + 1))


_module = _load()
_module.configure(
    gc,
    partial(object.__new__, Answer),
    _refuse,
    (*_by_number(_abi.ORIGINS), ""),
    (*_by_number(_abi.BASES), ""),
    VERDICTS,
    _by_number(_abi.RESOURCES),
)

# The packed query, which holds its own texts. None unless the keywords are a dict that the fields
# alone describe: a build, other kernels or a third dimension need Reader.prepare().
pack: Callable[[Fields, object], bytes | None] = _module.pack
# The same for a candidate and the shared keywords. None also without a grid.
pack_candidate: Callable[[Fields, object, object], bytes | None] = _module.pack_candidate

# liboccd's calls, on a client and packed queries. Each gives the result, or else the error's code.
fit: Callable[[int, bytes], Answer | int] = _module.fit
occupancy: Callable[[int, bytes], Answer | int] = _module.occupancy
limiter: Callable[[int, bytes], Answer | int] = _module.limiter
batch: Callable[[int, list[bytes]], list[Answer | Refusal] | int] = _module.batch

# Gives the client a copy of these variables, which lasts as long as the result.
lend_environment: Callable[[int | None, tuple[bytes, ...]], object] = _module.lend_environment
