"""A shortfall that was counted never turns into `fits` again but by a new count.

The GPU of these tests holds one block of KERNEL on each of its 8 SMs, where the model gives two.
"""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from harness import KERNEL, KERNEL_FLAGS, eventually, occ, says
from machine import ONE_SHAPE, Private, has_problem, measurements, verdict
from standin import gpu, mig

HELD, MODELLED = 8, 16
RECOUNT = {"kind": "capacity", "set": "short"}
WHOLE_SM = {"threads": 1024, "regs": 64}


@pytest.fixture
def daemon(serve):
    daemon = serve(gpu("a100", sms=8, lost_blocks_per_sm=1))
    assert daemon.call("probe", **ONE_SHAPE)["measurements"][0]["count"] == HELD
    return daemon


def assert_uncertain_everywhere(daemon):
    assert verdict(daemon, MODELLED) == "uncertain" and not daemon.call("status")["healthy"]
    export = daemon.db.with_name("n.json")
    daemon.occ("export --node n --output", export)
    placed = occ(f"place {KERNEL_FLAGS} --blocks {MODELLED} --json --inventory", export, status=3)
    assert len(json.loads(placed.stdout)["uncertain"]) == 1
    assert "typical=true" not in daemon.occ("export --format nfd").stdout


def heal(daemon):
    daemon.node.devices[0].lost_blocks_per_sm = 0
    daemon.node.write()


def upgrade(daemon, version):
    daemon.node.driver = version
    daemon.node.write()
    daemon.call("rescan")


def overwrite(db):
    db.write_bytes(b"junk" * 1000)


def change_the_count(db):
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.execute(f"UPDATE measurements SET count = {MODELLED}")


def test_a_locked_database(daemon):
    daemon.stop()
    with closing(sqlite3.connect(daemon.db)) as admin:
        admin.execute("BEGIN EXCLUSIVE")
        assert says(daemon.start().call("fit", **KERNEL, blocks=1), "cannot be read")
        assert_uncertain_everywhere(daemon)
    eventually(lambda: verdict(daemon, HELD) == "fits")
    assert verdict(daemon, MODELLED) == "uncertain"


@pytest.mark.parametrize("damage", [overwrite, change_the_count, lambda db: db.write_bytes(b"")])
def test_a_damaged_database(daemon, damage):
    daemon.stop()
    damage(daemon.db)
    for _ in range(2):
        assert_uncertain_everywhere(daemon.restart())
        assert "cache was damaged" in daemon.occ("status --check", status=1).stdout

    # A count of one block an SM cannot show the shortfall, so it vouches for no more than itself.
    daemon.call("probe", kind="capacity", shapes=[WHOLE_SM])
    assert daemon.call("fit", **WHOLE_SM, blocks=HELD)["verdict"] == "fits"
    assert_uncertain_everywhere(daemon)

    heal(daemon)
    daemon.call("probe", **RECOUNT)
    assert verdict(daemon.restart(), MODELLED, sms=8) == "fits" and daemon.settle()["healthy"]
    upgrade(daemon, "590.10")
    assert verdict(daemon, MODELLED) == "fits"


def test_a_running_service_notices_damage(daemon):
    overwrite(daemon.db.with_name("junk"))
    daemon.db.with_name("junk").replace(daemon.db)
    eventually(lambda: has_problem(daemon, "cache was damaged"))
    assert [m["count"] for m in measurements(daemon.restart())] == [HELD]


@pytest.mark.parametrize("make", [Path.touch, Path.mkdir])
def test_a_path_that_never_held_a_count_casts_no_doubt(serve, make):
    daemon = serve(gpu("a100", sms=8), start=False)
    make(daemon.db)
    assert verdict(daemon.start(), MODELLED) == "fits"


def test_after_damage_a_service_counts_an_idle_gpu_by_itself(serve):
    daemon = serve(gpu("a100", sms=8), startup_probe=True, start=False)
    overwrite(daemon.db)
    daemon.start()
    eventually(lambda: verdict(daemon, MODELLED) == "fits" and daemon.call("status")["healthy"])
    assert len(measurements(daemon)) >= 4


@pytest.mark.parametrize("lost_blocks", [0, 1])
@pytest.mark.parametrize("load_unknown", [False, True])
def test_a_private_daemon_while_the_service_is_down(serve, lost_blocks, load_unknown):
    card = gpu("a100", sms=8, lost_blocks_per_sm=lost_blocks, load_unknown=load_unknown)
    daemon = serve(card, start=False)
    daemon.flags += ["--db", daemon.node.sysroot / "var/lib/occd/occd.db"]
    assert daemon.start().call("probe", **ONE_SHAPE)["stored"]
    daemon.stop()
    heal(daemon)
    with closing(Private(None, daemon.node)) as private:
        assert verdict(private, MODELLED) == ("uncertain" if lost_blocks else "fits")
        private.call("probe", **RECOUNT)
    with closing(Private(None, daemon.node)) as private:
        assert verdict(private, MODELLED) == "fits"


def test_a_new_driver(daemon):
    first = daemon.node.driver
    upgrade(daemon, "590.10")
    assert_uncertain_everywhere(daemon.restart())
    assert verdict(daemon, HELD) == "fits"
    assert daemon.call("devices")[0]["probe_state"] == "unmeasured"
    daemon.call("probe", kind="capacity", shapes=[WHOLE_SM])
    assert_uncertain_everywhere(daemon)

    heal(daemon)
    daemon.call("probe", **ONE_SHAPE)
    assert verdict(daemon, MODELLED) == "fits" and daemon.call("status")["healthy"]
    upgrade(daemon, "600.10")
    assert verdict(daemon, MODELLED) == "fits"
    # The shortfall may have been the first driver's doing.
    upgrade(daemon, first)
    assert_uncertain_everywhere(daemon)


def test_a_lower_count_under_an_unknown_load(serve):
    daemon = serve(gpu("a100", sms=8, lost_blocks_per_sm=1))
    shape = {"threads": 512, "regs": 32}
    for lost, load_unknown, capacity in (1, False, 24), (2, True, 16):
        card = daemon.node.devices[0]
        card.lost_blocks_per_sm, card.load_unknown = lost, load_unknown
        daemon.node.write()
        daemon.call("probe", kind="capacity", shapes=[shape])
        assert daemon.restart().call("fit", **shape, blocks=1)["capacity"] == capacity


@pytest.mark.parametrize("load_unknown", [False, True])
def test_a_new_partitioning(serve, load_unknown):
    daemon = serve(gpu("a100", sms=8, lost_blocks_per_sm=1, load_unknown=load_unknown))
    daemon.call("probe", **ONE_SHAPE)
    daemon.node.devices = [mig("a100", ("1g.5gb", 4), ("1g.5gb", 4))]
    daemon.node.write()
    daemon.call("rescan")
    assert has_problem(daemon, "partitioned anew")
    daemon.call("probe", **RECOUNT, device="1")
    assert [verdict(daemon, 8, device=index) for index in "01"] == ["uncertain", "fits"]


def test_no_bound_of_the_history_drops_a_shortfall(daemon):
    # These fall short too, but say nothing about KERNEL's smaller blocks.
    shapes = [{"threads": 1024, "regs": 32, "smem": 4 * n} for n in range(1, 513)]
    for version in "590.10", "600.10", "610.10":
        assert not daemon.call("probe", kind="capacity", shapes=shapes)["passed"]
        upgrade(daemon, version)
    assert daemon.restart().call("fit", **KERNEL, blocks=1)["capacity"] == HELD
