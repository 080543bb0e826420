"""A database that is damaged, foreign, shared, or on a disk that takes no writes."""

import random
import signal
import sqlite3
import subprocess
from contextlib import closing, suppress

import pytest
from harness import KERNEL, eventually, says
from machine import ONE_SHAPE, has_problem, libc, measurements, need_root, verdict
from standin import gpu

OTHER_SHAPE = {"kind": "capacity", "shapes": [{"threads": 1024, "regs": 32}]}


def sql(path, statement, *values):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement, values).fetchall()


def set_aside(daemon):
    return sorted(daemon.db.parent.glob("occd.db.damaged-*"))


@pytest.fixture
def stopped(serve):
    """A daemon that has stored two measurements, and is not running."""
    daemon = serve(gpu("h100"))
    assert daemon.call("probe", **ONE_SHAPE)["stored"]
    assert daemon.call("probe", **OTHER_SHAPE)["stored"]
    daemon.stop()
    return daemon


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"not a database\n" * 100,
        lambda data: data[: len(data) // 2],
        lambda data: data[:4096] + b"\xff" * (len(data) - 4096),
        lambda data: data.replace(b"CREATE TABLE devices", b"CREATE TABLE dev ces"),
    ],
    ids=["overwritten", "cut", "pages", "schema"],
)
def test_a_damaged_file_is_set_aside_each_time(stopped, damage):
    damaged = damage(stopped.db.read_bytes())
    for _ in range(2):
        stopped.db.write_bytes(damaged)
        assert verdict(stopped.start()) == "uncertain"
        assert "set aside" in stopped.call("status")["cache"]["message"]
        assert stopped.call("probe", **ONE_SHAPE)["stored"]
        stopped.stop()
    assert [path.read_bytes() for path in set_aside(stopped)] == [damaged] * 2
    assert "set aside" in stopped.log()
    assert measurements(stopped.start()) and len(set_aside(stopped)) == 2


@pytest.mark.parametrize(
    ("table", "key"),
    [
        ("measurements", "count"),
        ("measurements", "position"),
        ("measurements", "retired"),
        ("devices", "sms"),
    ],
)
def test_a_changed_value_is_caught_and_the_other_rows_are_kept(stopped, table, key):
    first = f"(SELECT min(position) FROM {table})"
    sql(stopped.db, f"UPDATE {table} SET {key} = {key} + 1 WHERE position = {first}")
    assert verdict(stopped.start(), 265) == "does_not_fit"
    assert "1 of its rows failed their checksum" in stopped.log() and set_aside(stopped)
    stopped.call("rescan")
    counts = [m["count"] for m in measurements(stopped.restart())]
    assert counts == [264] * (1 if table == "measurements" else 2)


def test_no_changed_byte_invents_a_figure(stopped):
    whole, known = stopped.db.read_bytes(), measurements(stopped.start())
    used = [position for position, byte in enumerate(whole) if byte]
    for position in random.Random(1).sample(used, 20):
        stopped.stop()
        stopped.db.write_bytes(
            whole[:position] + bytes([whole[position] ^ 4]) + whole[position + 1 :]
        )
        found = measurements(stopped.start())
        assert all(m in known for m in found) and verdict(stopped, 265) == "does_not_fit"
        assert found == known or stopped.call("status")["cache"].get("message"), position


def test_a_file_damaged_under_a_running_daemon_loses_nothing(stopped):
    stopped.start().call("rescan")
    stopped.db.write_bytes(b"junk" * 1000)
    assert stopped.call("pause")["paused"]
    assert [path.read_bytes() for path in set_aside(stopped)] == [b"junk" * 1000]
    assert len(measurements(stopped.restart())) == 2


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("PRAGMA user_version = 99", "newer occd"),
        ("ALTER TABLE measurements ADD voltage INTEGER", "newer occd"),
        ("PRAGMA application_id = 7", "another program"),
    ],
)
def test_a_newer_or_foreign_file_is_left_untouched(stopped, statement, words):
    sql(stopped.db, statement)
    before = stopped.db.read_bytes()
    assert verdict(stopped.start()) == "uncertain" and has_problem(stopped, words)
    result = stopped.call("probe", **ONE_SHAPE)
    assert not result["stored"] and says(result, words)
    answer = stopped.call("fit", **KERNEL, blocks=264)
    assert (answer["verdict"], answer["basis"]) == ("fits", "measured")
    assert "only until occd restarts" in stopped.refusal("pause").message
    stopped.stop()
    assert stopped.db.read_bytes() == before and set_aside(stopped) == []


def test_an_empty_database_is_given_the_schema(serve):
    daemon = serve(gpu("h100"), start=False)
    sql(daemon.db, "VACUUM")
    assert daemon.db.stat().st_size > 0 and sql(daemon.db, "PRAGMA user_version") == [(0,)]
    assert daemon.start().call("probe", **ONE_SHAPE)["stored"]
    assert sql(daemon.db, "PRAGMA user_version") == [(2,)] and set_aside(daemon) == []


def test_other_users_cannot_lock_the_files(stopped):
    for path in (stopped.db, *stopped.db.parent.glob("*.lock"), stopped.db.with_suffix(".db.sync")):
        assert path.stat().st_mode & 0o077 == 0


def test_a_second_service_on_one_database_answers_and_stores_nothing(serve, stopped):
    stopped.start().call("rescan")
    before = stopped.db.read_bytes()
    second = serve(gpu("h100"), flags=["--db", stopped.db])
    assert verdict(second) == "fits" and has_problem(second, "another occd is using")
    assert not second.call("probe", **ONE_SHAPE)["stored"]
    assert stopped.db.read_bytes() == before
    assert stopped.call("probe", **ONE_SHAPE)["stored"]


def test_queries_do_not_wait_for_a_write(stopped):
    stopped.start().call("rescan")
    with closing(sqlite3.connect(stopped.db)) as db, stopped.connect() as wire:
        db.execute("BEGIN EXCLUSIVE")
        wire.send("pause")
        assert wire.call("fit", **KERNEL, blocks=264)["verdict"] == "fits"
    stopped.stop()
    assert stopped.start().call("status")["paused"]


@pytest.fixture
def disk(tmp_path):
    """A file system of 256 KiB that only this process and its children see."""
    need_root()
    new_mount_namespace = 0x20000
    assert libc.unshare(new_mount_namespace) == 0
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256k", "disk", tmp_path], check=True)
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.parametrize("ending", ["keeps running", "stops"])
@pytest.mark.root
def test_a_full_disk(disk, serve, ending):
    daemon = serve(gpu("h100"), flags=["--db", disk / "occd.db"])
    assert daemon.call("probe", **ONE_SHAPE)["stored"]
    with suppress(OSError):
        (disk / "filler").write_bytes(bytes(1 << 20))
    assert len(measurements(daemon.restart())) == 1
    result = daemon.call("probe", **OTHER_SHAPE)
    assert result["passed"] and not result["stored"] and says(result, "disk is full")
    assert has_problem(daemon, "disk is full") and verdict(daemon) == "fits"
    (disk / "filler").unlink()
    if ending == "keeps running":
        eventually(lambda: daemon.call("status")["healthy"])
        daemon.stop(signal.SIGKILL)
    assert len(measurements(daemon.restart())) == 2


@pytest.mark.root
def test_a_read_only_disk(disk, serve):
    daemon = serve(gpu("h100", dead_sms=2), flags=["--db", disk / "occd.db"])
    assert daemon.call("probe", **ONE_SHAPE)["stored"]
    daemon.stop()
    subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    assert verdict(daemon.start(), 260) == "fits" and verdict(daemon, 261) != "fits"
    assert has_problem(daemon, "Read-only file system")
    assert not daemon.call("probe", **OTHER_SHAPE)["stored"]
