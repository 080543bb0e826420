"""What the fault tests do to the machine around a daemon, and what they see of its process."""

import ctypes
import os
import resource
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import msgpack
from harness import KERNEL, OCCD, PATIENCE, SANITIZED, Wire, eventually

ALICE, BOB, CAROL = 61001, 61002, 61003
MIB = 1 << 20
CATALOG_FIT = {**KERNEL, "device": "h100-sxm", "blocks": 264}
ONE_SHAPE = {"kind": "capacity", "shapes": [KERNEL]}
NVIDIA_VERSION = "proc/driver/nvidia/version"
KFD_GENERATION = "sys/class/kfd/kfd/topology/generation_id"

libc = ctypes.CDLL(None, use_errno=True)


def need_root():
    assert os.geteuid() == 0, "this test plays other users or mounts a disk: run it as root"


def allow_many_files():
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


@contextmanager
def acting_as(uid, gid=None, groups=()):
    """A connection made inside belongs to that user, for the kernel too."""
    need_root()
    own_gid, own_groups = os.getegid(), os.getgroups()
    os.setgroups(groups)
    os.setegid(gid or uid)
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(own_gid)
        os.setgroups(own_groups)


def connect_as(daemon, uid, **identity):
    with acting_as(uid, **identity):
        return daemon.connect()


def memory(daemon, key="VmHWM"):
    """Resident bytes: the peak, or with VmRSS the present."""
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(status.split(f"{key}:")[1].split()[0]) * 1024


def assert_small(daemon):
    assert SANITIZED or memory(daemon) < 64 * MIB


def descriptors(daemon):
    return len(os.listdir(f"/proc/{daemon.process.pid}/fd"))


@contextmanager
def frozen(daemon):
    """What is sent inside is all waiting at once when the daemon goes on."""
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


def is_alive(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    return False


def worker_in(node, call):
    """Waits until a worker has entered the call, and returns the pid of the latest."""
    return eventually(lambda: [pid for pid, name in node.log() if name == call])[-1]


@contextmanager
def undying(pid):
    """While a process is traced its parent cannot reap it, as if it were stuck in the kernel."""
    ptrace_seize, wait_for_all = 0x4206, 0x40000000
    assert libc.ptrace(ptrace_seize, pid, None, None) == 0, os.strerror(ctypes.get_errno())
    try:
        yield
    finally:
        os.kill(pid, signal.SIGKILL)
        while os.WIFSTOPPED(os.waitpid(pid, wait_for_all)[1]):
            continue


def put(node, name, text=""):
    """Writes a file under the node's sysroot in one step."""
    path = node.sysroot / name
    path.parent.mkdir(parents=True, exist_ok=True)
    (node.directory / "staged").write_text(text)
    (node.directory / "staged").replace(path)


@contextmanager
def blocked(node, name):
    """Reading that file of the sysroot blocks meanwhile. Afterwards it is as it was."""
    path, pipe = node.sysroot / name, node.directory / "pipe"
    text = path.read_text()
    os.mkfifo(pipe)
    end = os.open(pipe, os.O_RDWR)
    pipe.replace(path)
    try:
        yield
    finally:
        put(node, name, text)
        os.write(end, text.encode())
        os.close(end)


class Private(Wire):
    """An `occd --stdio`, and the connection to it. Without `db` it finds its own."""

    def __init__(self, db, node):
        self.socket, theirs = socket.socketpair()
        self.socket.settimeout(PATIENCE)
        self.unpacker, self.notifications, self.id = msgpack.Unpacker(), [], 0
        with theirs:
            self.process = subprocess.Popen(
                [OCCD, "--stdio", *(["--db", db] if db else []), "--sysroot", node.sysroot],
                env={**os.environ, **node.write()},
                stdin=theirs,
                stdout=theirs,
            )

    def close(self):
        self.socket.close()
        assert self.process.wait(PATIENCE) == 0


def verdict(daemon, blocks=264, **more):
    return daemon.call("fit", **KERNEL, blocks=blocks, **more)["verdict"]


def counters(daemon):
    return daemon.call("status")["counters"]


def has_problem(daemon, words):
    return any(words in problem for problem in daemon.call("status")["problems"])


def measurements(daemon):
    devices = daemon.call("devices", history=True)
    return [m for device in devices for m in device.get("measurements", [])]
