"""The way to a daemon: the service, or a private one for the life of the process."""

from __future__ import annotations

import atexit
import ctypes
import fcntl
import importlib.util
import math
import os
import shutil
import socket
import subprocess
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from . import _errors, _extension
from ._abi import PREFIX, library

Result = TypeVar("Result")

DEFAULT_SOCKET = b"/run/occd/occd.sock"
STOP_PATIENCE = 5  # seconds; the daemon itself waits 3 for a blocked write
# A private daemon gives a driver nearly the client's whole timeout, within these seconds.
WORKER_SHORTEST, WORKER_LONGEST, WORKER_MARGIN = 20, 3600, 2

# All that liboccd reads.
VARIABLES = (
    b"CUDA_DEVICE_ORDER",
    b"CUDA_MPS_ACTIVE_THREAD_PERCENTAGE",
    b"CUDA_MPS_SM_PARTITION",
    b"CUDA_VISIBLE_DEVICES",
    b"HIP_VISIBLE_DEVICES",
    b"HSA_CU_MASK",
    b"GPU_ENABLE_WGP_MODE",
    b"HSA_COOP_CU_COUNT",
    b"NVIDIA_VISIBLE_DEVICES",
    b"ROCR_VISIBLE_DEVICES",
    b"ROC_GLOBAL_CU_MASK",
)

# The C environment is the one that CUDA sees, and os.environ may lag behind it. It is read under
# the GIL, because getenv() can crash while another thread sets a variable.
_getenv = ctypes.PyDLL(None).getenv
_getenv.restype, _getenv.argtypes = ctypes.c_char_p, [ctypes.c_char_p]

# A fork in the middle of Popen() would keep its pipe open, and Popen() waiting.
_spawning = threading.RLock()
_connections: weakref.WeakSet[Connection] = weakref.WeakSet()


def daemon_environment() -> dict[str, str] | None:
    """Names the ROCm that pip has installed for this interpreter, unless one is named already."""
    rocm = None if _getenv(b"ROCM_PATH") else importlib.util.find_spec("_rocm_sdk_core")
    folders = list(rocm.submodule_search_locations or ()) if rocm else []
    return {**os.environ, "ROCM_PATH": folders[0]} if folders else None


def _spawn_daemon(timeout: float) -> tuple[subprocess.Popen[bytes], int]:
    """Returns the process, and a descriptor that is connected to it."""
    program = str(PREFIX / "bin/occd") if PREFIX.exists() else shutil.which("occd") or "occd"
    seconds = WORKER_LONGEST if timeout < 0 else timeout - WORKER_MARGIN
    seconds = min(max(seconds, WORKER_SHORTEST), WORKER_LONGEST)
    environment = daemon_environment()
    try:
        with _spawning:
            ours, theirs = socket.socketpair()
            with ours, theirs:
                # In a session of its own, Ctrl-C in a terminal or a notebook does not reach it.
                process = subprocess.Popen(
                    [program, "--stdio", f"--worker-timeout={seconds}"],
                    env=environment,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    start_new_session=True,
                )
                # Clear of any standard stream that the job has closed.
                return process, fcntl.fcntl(ours, fcntl.F_DUPFD_CLOEXEC, 3)
    except OSError as error:
        raise _errors.Unavailable(
            f"no occd is running, and {program} cannot be started: {error.strerror}"
        ) from None


class _Link:
    """One occd_client, and the private daemon behind it if there is one."""

    handle: int | None = None
    daemon: subprocess.Popen[bytes] | None = None

    def __init__(self, path: bytes | None, timeout: float, private: bool = False) -> None:
        self.path = path  # None if no socket was named
        if private:
            self.daemon, descriptor = _spawn_daemon(timeout)
            self.handle = library.occd_attach(descriptor)
        else:
            self.handle = library.occd_open(path or DEFAULT_SOCKET)
        library.occd_set_timeout(self.handle, math.ceil(timeout * 1000))

    def attempt(self, function: Any, arguments: tuple[Any, ...]) -> Any:
        if not self.handle:
            raise MemoryError
        self.environment = _extension.lend_environment(self.handle, VARIABLES)
        return function(self.handle, *arguments)

    def close(self) -> None:
        handle, self.handle = self.handle, None
        if handle:
            library.occd_close(handle)
        daemon, self.daemon = self.daemon, None
        # In a forked child, poll() finds that the daemon is another's and forgets it.
        if daemon and daemon.poll() is None:
            daemon.terminate()
            try:
                daemon.wait(STOP_PATIENCE)
            except subprocess.TimeoutExpired:
                daemon.kill()

    __del__ = close


class Connection:
    """Runs liboccd's calls one at a time."""

    def __init__(self, path: bytes | None, timeout: float | None) -> None:
        self._path = path
        self._timeout = -1 if timeout is None else timeout  # as locks and liboccd say "none"
        self._lock = threading.Lock()
        self._link: _Link | None = None
        with _spawning:
            _connections.add(self)

    def call(self, function: Callable[..., Result | int], *arguments: Any) -> Result:
        """Gives function(client, *arguments). If that is an int but 0, raises the error."""
        if not self._lock.acquire(True, self._timeout):
            raise _errors.Timeout(f"another call kept this client busy for {self._timeout} s")
        try:
            result: Result = self._call(function, arguments)
            return result
        finally:
            self._lock.release()

    def _call(self, function: Any, arguments: tuple[Any, ...]) -> Any:
        path = self._path or _getenv(b"OCCD_SOCKET") or None
        link = self._link
        if not link or link.path != path or not link.handle:
            link = self._replace(_Link(path, self._timeout))
        result = link.attempt(function, arguments)
        if not isinstance(result, int):
            return result
        # No service listens, or the private daemon has died. Every question can be asked twice.
        if not path and (
            result == _errors.ABSENT or (link.daemon and result == _errors.CONNECTION)
        ):
            link = self._replace(_Link(None, self._timeout, private=True))
            result = link.attempt(function, arguments)
        if not isinstance(result, int) or not result:
            return result
        error = _errors.from_code(
            result, library.occd_error_message(link.handle), library.occd_error_key(link.handle)
        )
        if link.daemon and result == _errors.TIMEOUT:
            link.daemon.kill()
            link.close()
        raise error

    def _replace(self, link: _Link) -> _Link:
        if self._link:
            self._link.close()
        self._link = link
        return link

    def close(self, wait: bool = True) -> None:
        if self._lock.acquire(wait):
            try:
                if self._link:
                    self._link.close()
            finally:
                self._lock.release()

    def after_fork(self) -> None:
        """The child gets a lock and a link of its own."""
        busy, self._lock = self._lock.locked(), threading.Lock()
        if self._link and busy:
            # A thread that the child lacks left the client half changed: it cannot be freed.
            self._link.handle = None
        self.close()


def _after_fork_in_child() -> None:
    global _spawning
    _spawning = threading.RLock()
    for connection in _connections:
        connection.after_fork()


@atexit.register
def _close_all() -> None:
    # A daemon thread may be inside a call. Its private daemon ends when the socket closes.
    with _spawning:
        connections = list(_connections)
    for connection in connections:
        connection.close(wait=False)


os.register_at_fork(
    before=lambda: _spawning.acquire(),
    after_in_parent=lambda: _spawning.release(),
    after_in_child=_after_fork_in_child,
)
