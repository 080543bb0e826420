"""SIGKILL in the middle of the database's writes."""

import fcntl
import itertools
import json
import random
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing, suppress

from harness import BUILD, OCCD, PATIENCE, SOURCE, eventually
from machine import measurements, verdict
from standin import Node, gpu

KILLS = 200
KILLER = str(BUILD / "tests/daemon/kill_at_write.so")


def wait_for_locks(daemon):
    """A worker holds them between its fork and its exec."""
    for path in (f"{daemon.socket}.lock", f"{daemon.db}.lock", f"{daemon.db}.sync"):
        with suppress(FileNotFoundError), open(path) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)


def run_until_killed(daemon, acknowledged, shapes):
    def connected():
        with suppress(ConnectionError, FileNotFoundError):
            return [daemon.connect()]
        return daemon.process.poll() is not None and [None]

    with daemon.log_file.open("a") as log:
        daemon.process = subprocess.Popen([OCCD, *daemon.flags], env=daemon.env, stderr=log)
    if wire := eventually(connected)[0]:
        with wire, suppress(ConnectionError):
            while wire.send("probe", kind="capacity", shapes=[next(shapes)]) and (
                reply := wire.receive()
            ):
                assert reply[2] is None and reply[3]["stored"], reply
                acknowledged += reply[3]["measurements"]
    assert daemon.process.wait(PATIENCE) == -signal.SIGKILL
    wait_for_locks(daemon)


def test_every_acknowledged_measurement_outlives_200_kills(serve):
    daemon = serve(Node(gpu("t4", sms=2), missing=("hip",)), start=False)
    plain_env, chance = daemon.env, random.Random(1)
    shapes = ({"threads": 1024, "regs": 32, "smem": 4 * n} for n in range(1, 5000))
    acknowledged, torn = [], 0
    for _ in range(KILLS):
        daemon.env = {
            **plain_env,
            "LD_PRELOAD": KILLER,
            "SPARED_COMMITS": str(chance.randint(0, 3)),
            # A page takes three writes to the journal and one to the file. Two or more change.
            "FATAL_WRITE": str(chance.randint(1, 20)),
        }
        run_until_killed(daemon, acknowledged, shapes)
        torn += daemon.db.with_name("occd.db-journal").exists()

    daemon.env = plain_env
    kept = measurements(daemon.start())
    assert len(acknowledged) > KILLS / 4 and torn > KILLS / 2
    assert [m for m in acknowledged if m not in kept] == []
    assert daemon.call("rescan")["healthy"] and "damaged" not in daemon.log()
    with closing(sqlite3.connect(daemon.db)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    print(f"{len(acknowledged)} acknowledged; {torn} kills left a journal")


def test_a_migration_outlives_a_kill_at_each_of_its_writes(serve):
    release = SOURCE / "tests/compat/0.1.0"
    history = [m for device in json.loads((release / "history.json").read_text()) for m in device]
    daemon = serve(Node(gpu("h100", lost_blocks_per_sm=1), gpu("mi210")), start=False)
    for fatal_write in itertools.count(1):
        shutil.copy(release / "occd.db", daemon.db)
        killed = subprocess.run(
            [OCCD, *daemon.flags],
            env={**daemon.env, "LD_PRELOAD": KILLER, "FATAL_WRITE": str(fatal_write)},
            stderr=subprocess.DEVNULL,
            timeout=PATIENCE,
        )
        assert killed.returncode == -signal.SIGKILL
        committed = not daemon.db.with_name("occd.db-journal").exists()
        assert measurements(daemon.start()) == history, fatal_write
        daemon.stop()
        with closing(sqlite3.connect(daemon.db)) as db:
            assert db.execute("PRAGMA user_version").fetchall() == [(2,)]
        if committed:
            break
    assert fatal_write > 20 and "damaged" not in daemon.log()
    print(f"{fatal_write} kills")


def test_damage_is_not_forgotten_by_a_kill_at_any_write_of_its_repair(serve):
    daemon = serve(Node(gpu("h100"), missing=("hip",)), start=False)
    for fatal_write in itertools.count(1):
        daemon.db.write_bytes(b"junk" * 1000)
        env = {**daemon.env, "LD_PRELOAD": KILLER, "FATAL_WRITE": str(fatal_write)}
        killed = subprocess.run(
            [OCCD, *daemon.flags], env=env, stderr=subprocess.DEVNULL, timeout=PATIENCE
        )
        assert killed.returncode == -signal.SIGKILL
        committed = not daemon.db.with_name("occd.db.new-journal").exists()
        assert verdict(daemon.start()) == "uncertain", fatal_write
        daemon.stop()
        if committed:
            break
    assert fatal_write > 5
