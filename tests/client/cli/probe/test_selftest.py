"""occ selftest settles what the rules assume, and its report replays the card."""

import json
import subprocess

import pytest
from harness import OCC, eventually, says
from machine import measurements
from standin import MIB, Node, gpu, mig
from standin.replay import replay

GROUPS = (18, 16, 12, 10, 2, 2)
SMALL = {"sms": sum(GROUPS), "gpcs": GROUPS, "free_memory": MIB}
WHOLE_SM = {"threads": 384, "regs": 168}
OTHERS = [{"threads": 384, "regs": 168, "blocks": 6}]


def selftest(daemon, status=0):
    (entry,) = daemon.occ_json("selftest", status=status)["devices"]
    assert daemon.node.violations() == []
    return entry


def counts(entry, key, **fixed):
    """The counts of the shapes with these figures, by one more."""
    return {
        m[key]: m["count"]
        for m in entry["capacity"]["measurements"]
        if key in m
        and all(m.get(name) == value for name, value in {"setup": None, **fixed}.items())
    }


def capacity(daemon, **query):
    return daemon.call("occupancy", **query)["capacity"]


def test_one_run_answers_each_open_question(serve):
    daemon = serve(gpu("h100", free_memory=MIB))
    entry = selftest(daemon)
    assert counts(entry, "barriers", threads=32, regs=32, smem=0) == {
        barriers: 132 * min(64 // barriers, 32) for barriers in (1, 2, 3, 4, 8, 16)
    }
    reach = [132, 117, 120, 110, 102, 105, 120, 81, 70, 77, 84, 91, 98, 105, 112]
    assert counts(entry, "cluster", threads=1024, beside=None) == dict(enumerate(reach, 2))
    assert counts(entry, "threads", cluster=2, beside=None) == {
        1024: 132,
        512: 2 * 132,
        256: 8 * 132,
        128: 8 * 132,
        64: 8 * 132,
    }
    # Six blocks in six groups spoil a pair each.
    assert counts(entry, "beside", cluster=2)[6] == 120
    assert counts(entry, "threads", clustered=True) == {1024: 2 * 132, 256: 8 * 132, 64: 8 * 132}
    # The least carve-out, of 8 KiB, holds one block of 6,000 bytes.
    for setup in ("function_carveout", "launch_carveout", "prefer_l1"):
        assert counts(entry, "carveout", setup=setup) == {0: 132}
    assert counts(entry, "sms", setup="green_context") == {8: 8, 24: 24, 72: 72}
    assert not [m for m in measurements(daemon) if "setup" in m]
    alone = [m for m in entry["capacity"]["measurements"] if not {"beside", "setup"} & set(m)]
    assert {(m["cooperative"], m["one_more"]) for m in alone} == {("completed", "refused")}
    assert all(m["cooperative_blocks"] == m["count"] for m in alone)
    assert daemon.call("devices")[0]["typical_cooperative"]
    assert capacity(daemon, **WHOLE_SM, cluster=7, launch="cooperative") == 105


@pytest.mark.parametrize("preset", ["t4", "a100", "rtx3060", "l4", "b300", "rtx5090"])
def test_a_card_that_behaves_as_reported_passes(serve, preset):
    entry = selftest(serve(gpu(preset, sms=4, free_memory=MIB)))
    assert says(entry["reduce_large"], f"not {1 << 28}")


def test_a_selftest_that_is_killed_leaves_a_report_of_what_it_did(serve, tmp_path):
    daemon = serve(Node(gpu("t4", sms=2)).fault("cuMemGetInfo_v2", "hang"))
    path = tmp_path / "report.json"
    with subprocess.Popen(
        [OCC, "selftest", "--report", path, "--socket", daemon.socket]
    ) as process:
        eventually(path.exists)
        process.kill()
    report = json.loads(path.read_text())
    (entry,) = report["devices"]
    assert not report["passed"] and entry["capacity"]["passed"] and "reduce" not in entry


def test_a_smaller_pool_of_barriers_lowers_the_kernels_that_use_several(serve):
    daemon = serve(gpu("h100", barrier_pool=32, **SMALL))
    selftest(daemon, status=1)
    assert capacity(daemon, threads=128, regs=32) == 16 * 60
    for barriers in range(2, 17):
        # Ten blocks of three barriers show only that there are 30.
        known = capacity(daemon, threads=128, regs=32, barriers=barriers)
        assert 30 // barriers * 60 <= known <= 32 // barriers * 60


def test_clusters_that_stack_less_are_counted_one_deep(serve):
    daemon = serve(gpu("h100", cluster_layers=2, **SMALL))
    query = {"threads": 384, "regs": 40, "cluster": 2}  # four an SM
    assert capacity(daemon, **query) == 4 * 60
    selftest(daemon, status=1)
    assert 60 <= capacity(daemon, **query) <= 2 * 60
    assert says(daemon.call("occupancy", **query), "stacked fewer")


def test_neighbours_that_cost_more_leave_no_cluster_promised_beside_them(serve):
    daemon = serve(gpu("h100", sms_per_neighbour=4, **SMALL))
    assert capacity(daemon, **WHOLE_SM, cluster=2, **{"with": OTHERS}) == 48
    selftest(daemon, status=1)
    assert capacity(daemon, **WHOLE_SM, cluster=2, **{"with": OTHERS}) == 0
    assert capacity(daemon, **WHOLE_SM, cluster=2) == 60


def test_kernels_that_never_overlap_give_no_count_beside_each_other(serve):
    entry = selftest(serve(gpu("h100", serial_streams=True, **SMALL)))
    assert counts(entry, "beside") == {}
    assert says(entry["capacity"], "did not run at the same time")


def test_a_driver_that_accepts_one_block_too_many_fails_and_nothing_hangs(serve):
    daemon = serve(gpu("t4", sms=4, cooperative_excess=1, free_memory=MIB))
    assert {m["one_more"] for m in selftest(daemon, status=1)["capacity"]["measurements"]} == {
        "stalled"
    }
    assert "refused one block too many in 0 of" in daemon.occ("selftest", status=1).stdout


def in_mig_mode():
    whole = mig("h100", ("2g.20gb", 32))
    whole.instances[0].gpcs, whole.instances[0].free_memory = (16, 16), MIB
    return whole


@pytest.mark.parametrize(
    "card",
    [
        gpu("b300", **SMALL),
        gpu("h100", dead_sms=3, lost_blocks_per_sm=1, barrier_pool=48, cluster_layers=4, **SMALL),
        in_mig_mode(),
        gpu("l4", sms=6, cooperative_excess=16, free_memory=MIB),
        gpu("mi300x", sms=16, lost_blocks_per_sm=1, free_memory=MIB),
        gpu("rx7900xtx", sms=4, dead_sms=1, free_memory=MIB),
    ],
    ids=["sound", "flawed", "mig", "lax", "cdna", "rdna"],
)
def test_the_report_replays_the_card(serve, card):
    def run(node):
        daemon = serve(node)
        entry = selftest(daemon, status=None)
        for measurement in entry["capacity"]["measurements"]:
            del measurement["time"]
        return entry, daemon

    real, _ = run(Node(card, driver="590.44.01", cuda=13010))
    replayed, daemon = run(replay(real, free_memory=MIB))
    assert replayed["device"] == real["device"]
    assert replayed["capacity"] == real["capacity"]
    if card.arch == "sm_103":
        # A shape that the report lacks goes by the groups, which follow from its other counts.
        shapes = [{"threads": 256, "regs": 128, "cluster": 16}]
        (found,) = daemon.call("probe", kind="capacity", shapes=shapes)["measurements"]
        assert found["count"] == 2 * 32
