"""What probes measure, and what that does to answers."""

import sqlite3

import pytest
from harness import BUSY, INVALID, KERNEL, NO_GPU, UNSUPPORTED, eventually, says
from machine import measurements
from standin import MIB, Node, gpu

CLUSTERS = {"threads": 384, "regs": 168, "cluster": 8}


def count(daemon, shape=KERNEL, **more):
    (measurement,) = daemon.call("probe", kind="capacity", shapes=[shape], **more)["measurements"]
    return measurement


def fit(daemon, blocks, shape=KERNEL):
    answer = daemon.call("fit", **shape, blocks=blocks)
    return answer["verdict"], answer["capacity"], answer["basis"]


def test_a_count_makes_the_answer_measured(serve):
    daemon = serve(gpu("h100"))
    assert fit(daemon, 264) == ("fits", 264, "model")
    measurement = count(daemon)
    assert [measurement[key] for key in ("model", "driver", "count", "cooperative")] == [
        264,
        264,
        264,
        "completed",
    ]
    assert fit(daemon, 264) == ("fits", 264, "measured")
    assert fit(daemon.restart(), 264) == ("fits", 264, "measured")


@pytest.mark.parametrize(
    ("flaw", "held"), [({"lost_blocks_per_sm": 1}, 132), ({"dead_sms": 4}, 256)]
)
def test_a_gpu_that_holds_less_than_it_claims_stops_fitting(serve, flaw, held):
    daemon = serve(gpu("h100", **flaw))
    assert fit(daemon, 264)[0] == "fits"
    assert count(daemon)["count"] == held
    for _ in range(2):
        assert fit(daemon, 264) == ("uncertain", held, "measured")
        assert fit(daemon, held)[0] == "fits"
        assert fit(daemon, 264, {**KERNEL, "regs": 128})[0] == "uncertain"
        status = daemon.call("status")
        assert not status["healthy"] and status["disagreements"][0]["measurement"]["count"] == held
        daemon.restart()


def test_a_shortfall_reaches_shapes_that_hold_fewer_than_it_counted(serve):
    daemon = serve(gpu("h100", lost_blocks_per_sm=1))
    assert count(daemon, {"threads": 256, "regs": 64})["count"] == 3 * 132
    for regs, claimed in (80, 3), (96, 2):
        assert fit(daemon, claimed * 132, {"threads": 256, "regs": regs})[:2] == (
            "uncertain",
            (claimed - 1) * 132,
        )
    # The stand-in's SMs hold at least one block.
    heaviest = {"threads": 256, "regs": 200}
    assert fit(daemon, 132, heaviest)[0] == "uncertain"
    count(daemon, heaviest)
    assert fit(daemon, 132, heaviest)[0] == "fits"


def test_a_new_driver_retires_counts_and_keeps_them_as_history(serve):
    daemon = serve(gpu("h100"))
    count(daemon)
    daemon.node.driver = "590.44.01"
    daemon.node.write()
    daemon.call("rescan")
    assert fit(daemon, 264) == ("fits", 264, "model")
    (old,) = daemon.restart().call("devices", history=True)[0]["measurements"]
    assert old["retired"] and old["count"] == 264 and "580.65.06" in old["driver_version"]
    assert "retired" in daemon.occ("probe history").stdout


def test_history_is_bounded(serve):
    daemon = serve(gpu("t4", sms=2))
    for _ in range(3):
        daemon.call("probe", kind="capacity", shapes=[{"threads": 1024, "regs": 32}] * 512)
    # One in force, and at most 1,024 that are not.
    assert len(daemon.call("devices", history=True)[0]["measurements"]) == 1025
    assert sqlite3.connect(daemon.db).execute("SELECT count(*) FROM measurements").fetchone() == (
        1025,
    )


def test_clusters_are_settled_by_this_very_gpu(serve):
    reach = 120
    daemon = serve(gpu("h100"))
    assert fit(daemon, reach, CLUSTERS)[0] == "uncertain"
    daemon.call("probe", kind="capacity")
    assert fit(daemon, reach, CLUSTERS) == ("fits", reach, "measured")
    assert fit(daemon, reach + 8, CLUSTERS)[0] != "fits"


def test_a_count_settles_an_architecture_without_rules(serve):
    daemon = serve(gpu("h100", arch="sm_91"))
    assert fit(daemon, 264)[:2] == ("uncertain", 0)
    count(daemon)
    assert fit(daemon, 264) == ("fits", 264, "measured")
    assert fit(daemon, 264, {**KERNEL, "regs": 128})[0] == "uncertain"


@pytest.mark.parametrize(("state", "capacity"), [("busy", 264), ("mps", 264), ("exclusive", 132)])
def test_a_gpu_in_use_needs_force_and_only_an_idle_ones_count_lowers_capacity(
    serve, state, capacity
):
    daemon = serve(gpu("h100", lost_blocks_per_sm=1, **{state: True}))
    refusal = daemon.refusal("probe", kind="capacity", shapes=[KERNEL])
    assert refusal.code == BUSY and "force" in refusal.message
    assert not any("Ctx" in call for call in daemon.node.calls())
    assert count(daemon, force=True)["count"] == 132
    assert fit(daemon, 264, {**KERNEL, "mps_percent": 100})[1] == capacity


def test_a_count_beside_a_job_does_not_replace_a_low_one_under_an_unknown_load(serve):
    daemon = serve(gpu("h100", lost_blocks_per_sm=1, used_memory=200 * MIB))
    assert count(daemon)["load"] == "unknown" and fit(daemon, 264)[:2] == ("uncertain", 132)

    # A job that shows only by its memory is first seen when the kernels have run.
    daemon.node.fault("cuMemAlloc_v2", "hold").write()
    daemon.node.clear_calls()
    with daemon.connect() as wire:
        wire.send("probe", kind="capacity", shapes=[KERNEL])
        eventually(lambda: "cuMemAlloc_v2" in daemon.node.calls())
        daemon.node.devices[0].used_memory = 1024 * MIB
        daemon.node.write()
        daemon.node.release()
        assert [m["load"] for m in wire.result()["measurements"]] == ["busy"]
    assert fit(daemon, 264)[:2] == fit(daemon.restart(), 264)[:2] == ("uncertain", 132)


def test_a_low_count_under_an_unknown_load_replaces_an_older_one_of_its_shape(serve):
    daemon = serve(gpu("h100", load_unknown=True))
    for lost, expected in (0, ("fits", 264)), (1, ("uncertain", 132)), (0, ("fits", 264)):
        daemon.node.devices[0].lost_blocks_per_sm = lost
        daemon.node.write()
        assert count(daemon)["load"] == "unknown"
        assert fit(daemon, 264)[:2] == fit(daemon.restart(), 264)[:2] == expected


def test_only_gpus_known_to_be_idle_are_probed_at_start_up(serve):
    node = Node(gpu("a100"), gpu("a100", busy=True), gpu("mi210", load_unknown=True))
    daemon = serve(node, startup_probe=True)

    def ended():
        counters = daemon.call("status")["counters"]
        return counters["probes_passed"] + counters["probes_refused"] == 3

    eventually(ended)
    assert [d["probe_state"] for d in daemon.call("devices")] == [
        "agrees",
        "unmeasured",
        "unmeasured",
    ]

    del node.devices[1:]
    daemon.stop()
    node.write()
    status = daemon.start().settle()
    assert status["probes_running"] + status["counters"]["probes_passed"] == 0


def test_the_flag_turns_the_start_up_probe_off(serve):
    status = serve(gpu("a100"), startup_probe=False).settle()
    assert status["probes_running"] + status["counters"]["probes_passed"] == 0


def test_probes_of_one_gpu_take_turns_while_queries_go_on(serve):
    daemon = serve(Node(gpu("t4"), gpu("t4")).fault("cuModuleLoad*", "hold"))
    daemon.settle()
    with daemon.connect() as wire:
        probes = {
            wire.send("probe", kind="capacity", device=device, shapes=[KERNEL], progress=True)
            for device in "001"
        }
        status = wire.call("status")
        assert (status["probes_running"], status["probes_queued"]) == (2, 1)
        assert wire.call("fit", **KERNEL, blocks=40)["verdict"] == "fits"
        daemon.node.release()
        assert all(wire.result()["passed"] for _ in probes)
        assert {(kind, report["id"]) for _, kind, (report,) in wire.notifications} == {
            ("progress", n) for n in probes
        }


def test_progress_goes_only_to_those_who_ask(serve):
    with serve(gpu("t4")).connect() as wire:
        assert wire.call("probe", kind="capacity")["passed"]
        assert wire.notifications == []


def test_a_wrong_sum_fails(serve):
    daemon = serve(gpu("t4"), gpu("t4", corrupts=True))
    results = [
        daemon.call("probe", kind="reduce", device=device, n=70001, iterations=2) for device in "01"
    ]
    assert [result["passed"] for result in results] == [True, False]


@pytest.mark.parametrize(
    ("arguments", "code", "part"),
    [
        ({"kind": "pdl"}, UNSUPPORTED, "not supported on this device"),
        ({"kind": "reduce", "threads": 96}, INVALID, "power of two"),
        ({"kind": "capacity", "n": 8}, INVALID, "`n` is not for"),
        (
            {"kind": "capacity", "shapes": [{"threads": 1024, "regs": 255}]},
            INVALID,
            "cannot launch",
        ),
        ({"kind": "capacity", "device": "h100-sxm"}, NO_GPU, "description"),
    ],
)
def test_what_cannot_be_probed_is_refused_before_a_context_exists(serve, arguments, code, part):
    daemon = serve(gpu("a100"))
    refusal = daemon.refusal("probe", **arguments)
    assert refusal.code == code and part in refusal.message
    assert not any("Ctx" in call for call in daemon.node.calls())


def test_hips_higher_figure_is_shown_and_not_believed(serve):
    daemon = serve(gpu("mi300x"))
    shape = {"threads": 64, "regs": 32, "sgprs": 92}
    measurement = count(daemon, shape)
    assert (measurement["driver"], measurement["count"]) == (32 * 304, 28 * 304)
    assert fit(daemon, 32 * 304, shape)[0] == "does_not_fit"
    assert not says(daemon.call("fit", **shape, blocks=1), "SGPR")


@pytest.mark.parametrize(("preset", "hip"), [("rx6900xt", "7.0.51831"), ("rx9070xt", "6.3.42134")])
def test_hips_lower_figure_is_no_ceiling(serve, preset, hip):
    daemon = serve(Node(gpu(preset, sms=4), hip=hip))
    shape = {"threads": 256, "regs": 64}
    measurement = count(daemon, shape)
    assert (measurement["driver"], measurement["cooperative_blocks"]) == (16, 32)
    assert daemon.call("devices")[0]["typical_cooperative"]
    # A job may bring another HIP, and those that know the older chip accept only half.
    known = 32 if preset == "rx9070xt" else 16
    assert fit(daemon, known, {**shape, "launch": "cooperative"}) == ("fits", known, "measured")


THREE = [{"threads": 1024, "regs": regs} for regs in (24, 40, 64)]
SECOND_SHAPE = 4  # its first launch, after three counts of the first


@pytest.mark.parametrize(
    ("action", "words", "load"),
    [
        ("error", "CUDA_ERROR_UNKNOWN", "idle"),
        ("poison", "719", "idle"),
        ("crash", "signal 11", "unknown"),
        ("hang", "timed out", "unknown"),
    ],
)
def test_a_shape_that_fails_is_named_and_costs_no_other_count(serve, action, words, load):
    node = Node(gpu("t4", sms=4)).fault("cuLaunchKernel", action, nth=SECOND_SHAPE)
    daemon = serve(node, flags=["--worker-timeout", 2])
    result = daemon.call("probe", kind="capacity", shapes=THREE)
    assert not result["passed"] and result["stored"]
    (note,) = [note for note in result["notes"] if note.startswith("failed at")]
    assert "1024 threads, 40 registers" in note and words in note
    kept = [(m["regs"], m["count"], m["load"]) for m in measurements(daemon.restart())]
    assert kept == [(24, 4, load), (64, 4, "idle")]


def test_a_driver_that_crashes_at_every_shape_is_given_up(serve):
    daemon = serve(Node(gpu("t4", sms=4)).fault("cuLaunchKernel", "crash"))
    assert "signal 11" in daemon.refusal("probe", kind="capacity", set="selftest").message
    assert daemon.node.calls().count("cuLaunchKernel") == 3


def test_a_probe_that_gives_way_keeps_only_where_the_driver_allows_less(serve):
    node = Node(gpu("h100", sms=4, cluster_layers=2)).fault("cuModuleGetFunction", "hang", nth=3)
    daemon = serve(node)
    stacked = {"threads": 256, "regs": 32, "cluster": 2}
    assert fit(daemon, 32, stacked)[0] == "fits"
    with daemon.connect() as wire:
        wire.send("probe", kind="capacity", shapes=[THREE[0], stacked, THREE[1]])
        eventually(lambda: node.calls().count("cuModuleGetFunction") == 3)
        node.devices[0].busy = True
        node.write()
        assert wire.receive()[2][0] == BUSY
    assert [(m["driver"], m["load"]) for m in measurements(daemon)] == [(8, "busy")]
    assert fit(daemon, 32, stacked)[0] != "fits"


def test_a_cluster_for_which_the_driver_has_no_room_stops_fitting(serve):
    daemon = serve(gpu("h100", gpcs=(12,) * 11))
    largest = {**CLUSTERS, "cluster": 16}
    assert fit(daemon, 16, largest)[0] == "fits"
    assert [count(daemon, largest)[key] for key in ("count", "driver", "agrees")] == [0, 0, False]
    assert fit(daemon.restart(), 16, largest)[0] != "fits"


@pytest.mark.parametrize(
    ("card", "shape", "before", "held"),
    [
        (gpu("h100", sms=4, cluster_layers=2), {"threads": 256, "regs": 32, "cluster": 2}, 32, 8),
        (gpu("a100", sms=4, barrier_pool=32), {"threads": 288, "regs": 32, "barriers": 16}, 16, 8),
    ],
    ids=["stacked", "barriers"],
)
def test_the_standard_set_finds_a_card_that_holds_fewer_of_these(serve, card, shape, before, held):
    daemon = serve(card)
    assert fit(daemon, before, shape)[0] == "fits"
    assert not daemon.call("probe", kind="capacity")["passed"]
    assert 0 < fit(daemon, before, shape)[1] <= held


@pytest.mark.parametrize(("preset", "blocks"), [("rtx3060", 2 * 4), ("b300", 4 * 4)])
def test_the_standard_set_settles_the_pool_of_barriers(serve, preset, blocks):
    daemon = serve(gpu(preset, sms=4))
    shape = {"threads": 32, "regs": 24, "barriers": 16}
    assert fit(daemon, blocks, shape)[0] == "uncertain"
    assert daemon.call("probe", kind="capacity")["passed"]
    assert fit(daemon, blocks, shape)[:2] == ("fits", blocks)


def test_answers_follow_an_mps_daemon_that_starts_and_ends(serve):
    daemon = serve(gpu("h100"))
    assert fit(daemon, 264)[0] == "fits"
    with daemon.node.start_mps():
        eventually(lambda: daemon.call("devices")[0].get("mps"))
        assert fit(daemon, 264)[0] == "uncertain"
        assert fit(daemon, 264, {**KERNEL, "mps_percent": 100})[0] == "fits"
    eventually(lambda: fit(daemon, 264)[0] == "fits")


def test_a_probe_that_meets_a_client_of_mps_tells_the_answers(serve):
    daemon = serve(gpu("h100"))
    assert fit(daemon, 264)[0] == "fits"
    daemon.node.devices[0].mps = True
    daemon.node.write()
    assert "under MPS" in daemon.refusal("probe", kind="capacity").message
    assert fit(daemon, 264)[0] == "uncertain"


def test_the_first_cuda_process_of_a_boot_does_not_cancel_its_own_probe(serve):
    """The launch outlasts the daemon's next look at the driver's files."""
    node = Node(gpu("t4", sms=4), makes_uvm=True).fault("cuLaunchKernel", "slow", 1500, nth=1)
    daemon = serve(node, start=False)
    (node.sysroot / "dev").mkdir()
    for name in ("nvidiactl", "nvidia0"):
        (node.sysroot / "dev" / name).touch()
    assert count(daemon.start())["agrees"]
    assert (node.sysroot / "dev/nvidia-uvm").exists()
