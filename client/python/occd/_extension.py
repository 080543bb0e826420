"""Loads the C extension, which is installed beside the libraries. module.c lists its functions."""

from __future__ import annotations

import gc
import os
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec

from . import _results

TYPE_CHECKING = False  # to import typing would take longer than the first answer does
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

NAME = "occd_python"
# A wheel's own installation prefix. Without it, the machine's libraries and occd are used.
PREFIX = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_native")


def _library_folders() -> Iterator[str]:
    if os.path.exists(PREFIX):
        yield os.path.join(PREFIX, "lib")
        return
    yield from os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    for folder in (*os.get_exec_path(), "/usr/local/bin", "/usr/bin"):
        program = os.path.realpath(os.path.join(folder, "occd"))
        prefix = os.path.dirname(os.path.dirname(program))
        for name in ("lib", "lib64", f"lib/{getattr(sys.implementation, '_multiarch', '')}"):
            yield os.path.join(prefix, name) if os.path.isabs(folder) else ""


def _load() -> Any:
    for folder in filter(None, _library_folders()):
        path = os.path.join(folder, "occd", f"{NAME}.abi3.so")
        if os.path.exists(path):
            loader = ExtensionFileLoader(NAME, path)
            module = loader.create_module(ModuleSpec(NAME, loader, origin=path))
            loader.exec_module(module)
            return module
    raise ImportError(
        f"cannot find occd/{NAME}.abi3.so, which `pip install` builds into this package, and CMake "
        "where it finds Python.h: name the folder of liboccd.so.0 in LD_LIBRARY_PATH"
    )


def _make_error(name: str, message: str, key: str, candidates: list[str]) -> _results.Error:
    text = "\n  ".join([message, *candidates])
    error: _results.Error = getattr(_results, name)(text, key=key or None)
    error.candidates = candidates
    return error


def refuse_keyword(key: object, known: Iterable[str]) -> TypeError:
    import difflib

    near = difflib.get_close_matches(str(key), list(known), 1)
    return TypeError(f"unknown keyword {key!r}" + (f"; did you mean {near[0]!r}?" if near else ""))


def _name_of_torch_device(torch: Any, device: Any) -> str:
    if device.type != "cuda":
        raise _results.InvalidQuery(f"device must be a GPU, not {device}", key="device")
    index = device.index
    if index is None:  # To ask for the current device must not initialise CUDA.
        index = torch.cuda.current_device() if torch.cuda.is_initialized() else 0
    return f"{'hip' if torch.version.hip else 'cuda'}:{index}"


def name_device(device: Any) -> str:
    if isinstance(device, _results.Device):
        return device.id
    if hasattr(device, "__index__") and not isinstance(device, bool):
        if (ordinal := device.__index__()) < 0:
            raise _results.InvalidQuery("device must not be negative", key="device")
        return str(ordinal)
    torch = sys.modules.get("torch")
    if torch and isinstance(device, torch.device):
        return _name_of_torch_device(torch, device)
    raise TypeError(
        "device must be an ordinal, a string, a Device or a torch.device, "
        f"not {type(device).__name__}"
    )


def find_rocm() -> bytes | None:
    """ROCM_PATH=... for the ROCm that pip has installed for this interpreter, if there is one."""
    folders = (os.path.abspath(os.path.join(entry, "_rocm_sdk_core")) for entry in sys.path)
    found = next(filter(os.path.isdir, folders), None)
    return None if found is None else b"ROCM_PATH=" + os.fsencode(found)


native = _load()
VERSION: str = native.configure(
    _results.Answer,
    _results.Device,
    _results.Step,
    _results.Refusal,
    (None, *_results.Verdict),
    _make_error,
    refuse_keyword,
    name_device,
    find_rocm,
    gc,
)
