"""Runs the built occd and occ, and speaks the protocol with no code of theirs."""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
import time
from pathlib import Path

import msgpack

BUILD = Path(os.environ["OCCD_BUILD_DIR"])
SOURCE = Path(os.environ["OCCD_SOURCE_DIR"])
SANITIZED = os.environ.get("OCCD_SANITIZED") == "1"
OCC, OCCD = BUILD / "bin/occ", BUILD / "bin/occd"
PATIENCE = 60  # seconds; only a failing test waits this long

# The wire's error codes.
INVALID, UNKNOWN_METHOD, UNKNOWN_DEVICE, NO_GPU, DENIED, LIMIT, BUSY, UNSUPPORTED, FAILED = range(
    1, 10
)
NO_MEMORY = 10

# Two blocks an SM on an H100, by its registers.
KERNEL = {"threads": 256, "regs": 96, "smem": 48 * 1024}
KERNEL_FLAGS = "--threads 256 --regs 96 --smem 48K"


def eventually(condition):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result


def occ(line, *more, status=0, env=None, **options):
    """Runs occ with the words of `line` and then `more`. A status of None accepts any."""
    result = subprocess.run(
        [OCC, *shlex.split(line), *map(str, more)],
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        timeout=5 * PATIENCE,
        **options,
    )
    assert status in (None, result.returncode), (result.returncode, result.stdout, result.stderr)
    return result


def occ_json(line, *more, **options):
    return json.loads(occ(line, *more, "--json", **options).stdout)


def commands():
    """Those that occ --help lists."""
    listed = re.findall(r"^  ([a-z]+)  ", occ("--help").stdout, re.MULTILINE)
    assert {"fit", "status"} <= set(listed)
    return listed


def says(answer, part):
    return any(part in note for note in answer["notes"])


def symbols(*arguments):
    """The names that nm lists, without their versions."""
    # With a target, nm does not load the compilers' plugins, which take 50 ms.
    command = ["nm", "--target=elf64-little", "--format=just-symbols", *arguments]
    listing = subprocess.check_output(command, text=True)
    return {line.partition("@")[0] for line in listing.split() if not line.endswith(":")}


class Refusal(Exception):
    def __init__(self, code, message):
        super().__init__(code, message)
        self.code, self.message = code, message


class Wire:
    """One connection. Notifications collect in `notifications`."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE)
        self.socket.connect(str(path))
        self.unpacker = msgpack.Unpacker(max_buffer_size=0)
        self.notifications = []
        self.id = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, method, **arguments):
        self.id += 1
        self.socket.sendall(msgpack.packb([0, self.id, method, [arguments]]))
        return self.id

    def receive(self):
        """The next reply as [1, id, error, result], or None at the connection's end."""
        while True:
            for message in self.unpacker:
                if message[0] == 1:
                    return message
                self.notifications.append(message)
            try:
                data = self.socket.recv(1 << 20)
            except ConnectionResetError:  # the daemon closed with our request unread
                data = b""
            if not data:
                return None
            self.unpacker.feed(data)

    def result(self):
        _, _, error, result = self.receive()
        if error is not None:
            raise Refusal(*error)
        return result

    def call(self, method, **arguments):
        self.send(method, **arguments)
        return self.result()

    def refusal(self, method, **arguments):
        try:
            result = self.call(method, **arguments)
        except Refusal as refusal:
            return refusal
        raise AssertionError(f"{method} was answered with {result}")


class Daemon:
    """An occd on its own socket and database, over a standin.Node that has been written."""

    def __init__(self, directory, node, *flags, startup_probe=False, env=None, **options):
        directory.mkdir(parents=True, exist_ok=True)
        self.node, self.options = node, options
        self.socket, self.db, self.log_file = (directory / n for n in ("s", "occd.db", "log"))
        self.flags = ["--socket", self.socket, "--db", self.db, "--sysroot", node.sysroot, *flags]
        self.flags += [] if startup_probe else ["--no-startup-probe"]
        self.env = {**os.environ, **node.write(), **(env or {})}
        self.process = None

    def start(self):
        with self.log_file.open("a") as log:
            command = [OCCD, *map(str, self.flags)]
            self.process = subprocess.Popen(command, env=self.env, stderr=log, **self.options)
        eventually(self._listens)
        return self

    def _listens(self):
        assert self.process.poll() is None, self.log()
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.socket)) == 0

    def stop(self, how=signal.SIGTERM):
        """Ends it, if it runs. After SIGTERM it must exit cleanly."""
        process, self.process = self.process, None
        if process:
            # In this order: a late SIGCONT cancels the stop that LeakSanitizer waits for at exit.
            process.send_signal(signal.SIGCONT)
            process.send_signal(how)
            try:
                status = process.wait(PATIENCE)
            finally:
                process.kill()
            assert how != signal.SIGTERM or status == 0, self.log()

    def restart(self):
        self.stop()
        return self.start()

    def log(self):
        return self.log_file.read_text()

    def connect(self):
        return Wire(self.socket)

    def call(self, method, **arguments):
        with self.connect() as wire:
            return wire.call(method, **arguments)

    def refusal(self, method, **arguments):
        with self.connect() as wire:
            return wire.refusal(method, **arguments)

    def settle(self):
        """Waits until every vendor's first enumeration is confirmed, and returns the status."""

        def settled():
            status = self.call("status")
            pending = any(vendor["state"] == "pending" for vendor in status["vendors"])
            return not (pending or status.get("starting")) and status

        return eventually(settled)

    def occ(self, line, *more, **options):
        return occ(line, *more, "--socket", self.socket, **options)

    def occ_json(self, line, *more, **options):
        return occ_json(line, *more, "--socket", self.socket, **options)
