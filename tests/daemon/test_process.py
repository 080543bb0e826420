"""The socket's ownership, stopping, and the log."""

import fcntl
import os
import re
import signal
import socket
import subprocess

import pytest
from harness import DENIED, OCCD, PATIENCE, Wire, eventually
from machine import ALICE, CATALOG_FIT, connect_as, verdict
from standin import Node, gpu


def launch(daemon, **options):
    """Starts the daemon's command without waiting for its socket."""
    return subprocess.Popen([OCCD, *daemon.flags], **{"env": daemon.env, **options})


def refused_start(daemon):
    process = launch(daemon, stderr=subprocess.PIPE, text=True)
    return process.communicate(timeout=PATIENCE)[1], process.returncode


def is_listening(daemon):
    with socket.socket(socket.AF_UNIX) as client:
        return client.connect_ex(str(daemon.socket)) == 0


def test_a_second_daemon_on_one_socket_leaves_the_first_alone(serve):
    daemon = serve(gpu("h100"))
    assert refused_start(daemon) == (f"occd: another occd is already serving {daemon.socket}\n", 1)
    assert verdict(daemon) == "fits"


def test_a_stale_socket_is_replaced_only_under_the_lock(serve):
    daemon = serve()
    daemon.settle()
    daemon.stop(signal.SIGKILL)
    stale = daemon.socket.stat()
    with open(f"{daemon.socket}.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert refused_start(daemon)[1] == 1
        assert daemon.socket.stat().st_ctime_ns == stale.st_ctime_ns
    rivals = [launch(daemon, stderr=subprocess.DEVNULL) for _ in range(6)]
    eventually(lambda: sum(rival.poll() is None for rival in rivals) <= 1)
    (daemon.process,) = [rival for rival in rivals if rival.poll() is None]
    eventually(lambda: is_listening(daemon))
    assert daemon.call("status")["pid"] == daemon.process.pid


def test_what_is_not_a_stale_socket_is_never_removed(serve):
    daemon = serve(start=False)
    daemon.socket.write_text("mine")
    assert "is not a socket" in refused_start(daemon)[0]
    assert daemon.socket.read_text() == "mine"
    daemon.socket.unlink()
    with socket.socket(socket.AF_UNIX) as other:
        other.bind(str(daemon.socket))
        other.listen()
        assert "another process is listening" in refused_start(daemon)[0]
        assert is_listening(daemon)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_it_cleanly_whatever_clients_are_doing(serve, how):
    daemon = serve(Node(gpu("h100")).fault("cuInit", "hang"), flags=["--worker-timeout", 600])
    with daemon.connect() as waiting, daemon.connect() as half, daemon.connect() as deaf:
        waiting.send("rescan")
        waiting.send("devices")
        half.socket.sendall(b"\x94\x00")
        deaf.send("batch", shapes=[CATALOG_FIT] * 5000)
        deaf.socket.recv(1)
        process = daemon.process
        daemon.stop(how)
    assert process.returncode == 0 and not daemon.socket.exists()
    assert "without waiting" not in daemon.log()


def test_closed_standard_streams_are_not_given_to_clients(serve):
    daemon = serve(gpu("h100"), preexec_fn=lambda: os.closerange(0, 3))
    assert verdict(daemon) == "fits"
    for fd in range(3):
        assert os.readlink(f"/proc/{daemon.process.pid}/fd/{fd}") == "/dev/null"


@pytest.mark.root
def test_the_journal_gets_one_line_an_event_with_its_priority(serve, short_dir):
    db = short_dir / "a\n<0>b\x1b[2J"
    db.mkdir()
    daemon = serve(Node(gpu("h100")).fault("cuInit", "crash"), flags=["--db", db], start=False)
    daemon.log_file.touch()
    log = daemon.log_file.stat()
    daemon.env["JOURNAL_STREAM"] = f"{log.st_dev}:{log.st_ino}"
    daemon.start().settle()
    with connect_as(daemon, ALICE) as wire:
        wire.refusal("pause")
        wire.refusal("x\n<0>forged")
        wire.refusal("fit", **{"\n<0>forged": 1})
    daemon.stop()
    lines = daemon.log().splitlines()
    assert all(re.fullmatch(r"<[3-6]>[ -~]+", line) for line in lines)
    for start in ("<6>occd ", f"<4>{short_dir}/a?<0>b?[2J", "<3>nvidia: ", "<5>denied pause"):
        assert any(line.startswith(start) for line in lines), start

    daemon.env["JOURNAL_STREAM"] = "1:1"
    daemon.start().stop()
    assert all(line.startswith("occd: ") for line in daemon.log().splitlines()[len(lines) :])


@pytest.mark.root
def test_clients_cannot_flood_the_log_or_hide_the_daemons_own_events(serve):
    daemon = serve()
    with connect_as(daemon, ALICE) as wire:
        for _ in range(500):
            wire.refusal("pause")
    daemon.call("pause")
    daemon.stop()
    written = daemon.log().count("denied pause")
    assert 20 <= written <= 60 and "occd: paused\n" in daemon.log()
    assert written + sum(map(int, re.findall(r"(\d+) lines were left out", daemon.log()))) == 500


def test_a_log_that_nobody_reads_does_not_stall_it(serve):
    daemon = serve(gpu("h100"), start=False)
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    daemon.process = launch(daemon, stderr=writer)
    os.close(writer)
    eventually(lambda: is_listening(daemon))
    assert daemon.call("rescan")["healthy"]
    os.close(reader)
    assert daemon.call("rescan")["healthy"]


def test_a_peer_with_the_daemons_own_pid_is_no_admin(short_dir):
    """Old gVisor tells that of every peer. Here the daemon's process connects before its exec."""
    path = str(short_dir / "s")
    with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as peer:
        listener.bind(path)
        listener.listen()

        def connect_and_pass():
            peer.connect(path)
            os.dup2(listener.fileno(), 3)
            os.set_inheritable(3, True)

        launcher = 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@"'
        flags = ["--db", short_dir / "db", "--no-startup-probe"]
        process = subprocess.Popen(
            ["sh", "-c", launcher, "sh", OCCD, *flags],
            env={**os.environ, **Node().write(short_dir / "node")},
            preexec_fn=connect_and_pass,
            close_fds=False,
        )
        try:
            with Wire(path) as wire:
                assert wire.call("hello")["admin"]
                wire.socket.close()
                wire.socket = peer
                peer.settimeout(PATIENCE)
                assert not wire.call("hello")["admin"]
                assert wire.refusal("pause").code == DENIED
        finally:
            process.terminate()
            process.wait()
