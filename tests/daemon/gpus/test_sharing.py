"""Private daemons on one database."""

import fcntl
import json
import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from harness import KERNEL, PATIENCE, SOURCE, eventually, says
from machine import NVIDIA_VERSION, ONE_SHAPE, Private, measurements, put, verdict
from standin import Node, gpu


@pytest.fixture
def db(tmp_path):
    return tmp_path / "occd.db"


@pytest.fixture
def private(db):
    daemons = []

    def start(node):
        daemons.append(Private(db, node))
        return daemons[-1]

    yield start
    for daemon in daemons:
        daemon.close()


@pytest.fixture
def node_of(tmp_path_factory):
    def make(*devices):
        node = Node(*devices)
        node.write(tmp_path_factory.mktemp("node"))
        put(node, NVIDIA_VERSION, "580")
        return node

    return make


def sql(db, statement):
    with closing(sqlite3.connect(db, timeout=PATIENCE)) as connection, connection:
        return connection.execute(statement).fetchall()


def lose_blocks(node, count):
    node.devices[0].lost_blocks_per_sm = count
    node.write()


def test_each_answer_follows_the_last_probe_of_any_daemon(private, node_of):
    node = node_of(gpu("h100"))
    daemons = [private(node), private(node)]
    (device,) = daemons[0].call("devices")
    for turn in range(8):
        lost, prober, asker = turn % 2, daemons[turn // 2 % 2], daemons[1 - turn // 2 % 2]
        lose_blocks(node, lost)
        assert prober.call("probe", **ONE_SHAPE)["stored"]
        name = device["id"] if turn < 4 else "0"
        assert asker.call("fit", **KERNEL, blocks=1, device=name)["capacity"] == 264 - 132 * lost
    for daemon in (*daemons, private(node)):
        assert [(m["count"], "retired" in m) for m in measurements(daemon)] == [
            (264 - 132 * (turn % 2), turn < 7) for turn in range(8)
        ]


def test_daemons_that_record_at_once_retire_and_trim_as_one(private, node_of, db):
    node = node_of(gpu("t4", sms=1))
    daemons = [private(node) for _ in range(3)]
    shapes = [{"threads": 1024, "regs": 32, "smem": 4 * n} for n in range(1, 101)]

    def probe(daemon):
        return [daemon.call("probe", kind="capacity", shapes=shapes)["stored"] for _ in range(4)]

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(probe, daemons)) == [[True] * 4] * 3
    assert sql(db, "SELECT retired, count(*) FROM measurements GROUP BY 1") == [(0, 100), (1, 1024)]
    newest = sql(db, "SELECT max(position) FROM measurements GROUP BY smem ORDER BY 1")
    assert sql(db, "SELECT position FROM measurements WHERE NOT retired ORDER BY 1") == newest
    assert measurements(daemons[0]) == measurements(daemons[1]) == measurements(private(node))


def test_a_count_that_is_stored_late_does_not_outrank_a_newer_one(private, node_of, db):
    node = node_of(gpu("h100"))
    late, prompt = private(node), private(node)
    assert late.call("rescan") and prompt.call("rescan")
    with closing(sqlite3.connect(db)) as admin:
        admin.execute("BEGIN IMMEDIATE")
        assert not late.call("probe", **ONE_SHAPE)["stored"]
    lose_blocks(node, 1)
    assert prompt.call("probe", **ONE_SHAPE)["stored"]
    assert verdict(late) != "fits" and verdict(prompt) != "fits"
    rows = sql(db, "SELECT count, retired FROM measurements ORDER BY position")
    assert rows == [(264, 1), (132, 0)]


def test_a_query_does_not_wait_for_a_lock_when_nothing_is_new(private, node_of, db):
    daemon = private(node_of(gpu("h100")))
    assert daemon.call("probe", **ONE_SHAPE)["stored"]
    with closing(sqlite3.connect(db)) as admin:
        admin.execute("BEGIN EXCLUSIVE")
        assert verdict(daemon) == "fits" and daemon.call("status")["cache"]["writable"]


def test_counts_behind_a_lock_are_read_once_it_is_gone(private, node_of, db):
    node = node_of(gpu("h100", lost_blocks_per_sm=1))
    notebook = private(node)
    assert notebook.call("rescan") and private(node).call("probe", **ONE_SHAPE)["stored"]
    with open(f"{db}.sync") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        assert "another occd is using" in notebook.call("status")["cache"]["message"]
        assert verdict(notebook, 132) == "uncertain"
    eventually(lambda: verdict(notebook, 132) == "fits")
    assert verdict(notebook) == "uncertain"


def test_a_service_follows_a_private_daemon_on_its_file(serve):
    service = serve(gpu("h100", lost_blocks_per_sm=1))
    assert verdict(service) == "fits"
    with closing(Private(service.db, service.node)) as notebook:
        assert notebook.call("probe", **ONE_SHAPE)["stored"]
    eventually(lambda: verdict(service) == "uncertain")


def test_daemons_that_see_different_gpus_keep_their_own(private, node_of):
    nodes = {"sm_90": node_of(gpu("h100")), "sm_75": node_of(gpu("t4"))}
    for node in nodes.values():
        private(node).call("rescan")
    for arch, node in nodes.items():
        assert [(d["arch"], d["origin"]) for d in private(node).call("devices")] == [
            (arch, "cached")
        ]
    broken = private(node_of(gpu("a100")).fault("cuInit", "error", 803))
    assert "no GPU could be found" in broken.refusal("fit", **KERNEL, blocks=1).message


def test_devices_are_not_trusted_once_one_of_their_rows_is_gone(private, node_of, db):
    node = node_of(gpu("t4"), gpu("h100"))
    private(node).call("rescan")
    sql(db, "DELETE FROM devices WHERE arch = 'sm_75'")
    assert [d["arch"] for d in private(node).call("devices")] == ["sm_75", "sm_90"]


def test_the_devices_of_32_driver_states_are_kept(private, node_of, db):
    node = node_of(gpu("t4"))
    daemon = private(node)
    for version in range(34):
        put(node, NVIDIA_VERSION, str(version))
        daemon.call("rescan")
    assert sql(db, "SELECT count(*), count(DISTINCT owner) FROM devices") == [(32, 32)]


def test_a_pause_is_not_undone_by_another_daemons_write(private, node_of):
    node = node_of(gpu("h100"))
    notebook = private(node)
    assert verdict(notebook) == "fits"
    assert private(node).call("pause")["paused"]
    assert notebook.call("probe", **ONE_SHAPE)["stored"]
    assert private(node).call("status")["paused"]


@pytest.mark.parametrize("loss", [lambda db: db.write_bytes(b"junk" * 1000), os.unlink])
def test_an_open_daemon_puts_back_what_a_new_file_lacks(private, node_of, db, loss):
    node = node_of(gpu("h100", lost_blocks_per_sm=1))
    notebook = private(node)
    assert notebook.call("probe", **ONE_SHAPE)["stored"]
    loss(db)
    other = private(node)
    assert other.call("probe", kind="capacity", shapes=[{"threads": 1024, "regs": 32}])["stored"]
    for daemon in notebook, other:
        assert [m["threads"] for m in measurements(daemon)] == [256, 1024]


def test_a_migration_waits_for_a_daemon_of_0_1_0(private, node_of, db):
    release = SOURCE / "tests/compat/0.1.0"
    history = [m for device in json.loads((release / "history.json").read_text()) for m in device]
    shutil.copy(release / "occd.db", db)
    node = node_of(gpu("h100", lost_blocks_per_sm=1), gpu("mi210"))
    with open(f"{db}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        daemon = private(node)
        assert measurements(daemon) == history
        result = daemon.call("probe", **ONE_SHAPE)
        assert not result["stored"] and says(result, "another occd is using")
        assert db.read_bytes() == (release / "occd.db").read_bytes()
    eventually(lambda: daemon.call("status")["cache"]["writable"])
    assert sql(db, "SELECT count(*) FROM measurements") == [(len(history) + 1,)]
    # One that starts later takes the lock too, but leaves this schema alone.
    with open(f"{db}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert daemon.call("probe", **ONE_SHAPE)["stored"]
