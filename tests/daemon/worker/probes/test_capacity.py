"""The census, run from the real kernel source on devices that keep only so many blocks resident.

Expected counts are worked out by hand from the vendors' figures, or are published measurements.
"""

import pytest
from jobs import census, probe, probe_job, run
from standin import KIB, PRESETS, gpu, mig


def shape(threads, regs, smem=0, **rest):
    return {"threads": threads, "regs": regs, "smem": smem, **rest}


def test_a_measurement_tells_what_the_variant_really_has(make_node):
    node = make_node(gpu("h100"), all_threads=True)
    assert census(node, shape(256, 90, 40 * KIB, static_smem=8 * KIB)) == [
        {
            "count": 264,
            "threads": 256,
            "regs": 96,
            "smem": 48 * KIB,
            "static_smem": 0,
            "barriers": 1,
            "repeats": 3,
            "sms_reached": 132,
            "driver": 264,
            "cooperative_blocks": 264,
            "cooperative": "completed",
            "load": "idle",
            "agrees": False,
        }
    ]


@pytest.mark.parametrize(
    ("preset", "wanted", "per_sm"),
    [
        ("h100", shape(32, 16), 32),  # block slots
        ("h100", shape(1024, 32), 2),  # warps
        ("h100", shape(256, 84), 2),  # 84 registers cost 88
        ("h100", shape(128, 255), 2),
        ("h100", shape(1, 1, 227 * KIB), 1),  # with opt-in
        ("h100", shape(128, 32, 4 * KIB, carveout=0, setup="function_carveout"), 1),
        ("h100", shape(64, 32, clustered=True), 8),
        ("rtx5090", shape(256, 24, cluster=2), 2),
        ("a100", shape(256, 32, 32 * KIB), 4),  # the reserved KiB
        ("t4", shape(32, 32), 16),
        ("l4", shape(128, 32, 50 * KIB), 1),
        ("b200", shape(512, 64), 2),
        ("rtx5090", shape(32, 24), 24),
        ("mi50", shape(256, 84), 3),
        ("mi100", shape(256, 24), 8),
        ("mi210", shape(256, 257), 1),
        ("mi300x", shape(256, 72), 7),
        ("mi300x", shape(256, 32, sgprs=80), 8),
        ("rx7900xtx", shape(128, 96), 16),
        ("strixhalo", shape(256, 120, wave=64), 6),
        ("rx9070xt", shape(128, 240, cu_mode=True), 6),
    ],
)
def test_the_count_is_what_is_resident(make_node, preset, wanted, per_sm):
    (found,) = census(make_node(gpu(preset)), wanted)
    sms = PRESETS[preset].sms
    assert (found["count"], found["driver"]) == (per_sm * sms, per_sm * sms)
    assert (found["sms_reached"], found["cooperative"]) == (sms, "completed")
    assert found["regs"] >= wanted["regs"]


@pytest.mark.parametrize(
    ("preset", "wanted", "per_sm", "claimed", "accepted"),
    [
        ("mi300x", shape(64, 32, sgprs=92), 28, 32, 28),  # the trap handler's SGPRs
        ("mi300x", shape(256, 32, sgprs=106), 6, 7, 6),
        ("mi355x", shape(256, 32, 32 * KIB), 4, 5, 4),  # the LDS granule
        ("rx7900xtx", shape(64, 24, 32 * KIB), 4, 2, 2),  # a WGP has twice a block's LDS
        ("rx6900xt", shape(128, 80), 12, 6, 12),  # HIP answers for one CU, and launches on both
        ("rx7900xtx", shape(128, 120), 12, 11, 11),  # HIP rounds 120 VGPRs to 136
    ],
)
def test_the_count_does_not_follow_hips_formula(
    make_node, preset, wanted, per_sm, claimed, accepted
):
    (found,) = census(make_node(gpu(preset)), wanted)
    sms = PRESETS[preset].sms
    assert (found["count"], found["driver"]) == (per_sm * sms, claimed * sms)
    assert found["cooperative_blocks"] == accepted * sms
    assert found.get("one_more") == ("refused" if accepted < per_sm else None)
    assert (found["cooperative"], found["repeats"]) == ("completed", 6)


def test_an_amd_variant_reports_its_descriptor(make_node):
    node = make_node(gpu("mi300x"), gpu("rx7900xtx"))
    (cdna,) = census(node, shape(64, 65, sgprs=81))
    (rdna,) = census(node, shape(64, 25, sgprs=81, wave=64, cu_mode=True), index=1)
    assert (cdna["regs"], cdna["sgprs"], cdna["wave"]) == (72, 96, 64)
    assert (rdna["regs"], rdna["wave"], rdna["cu_mode"], "sgprs" in rdna) == (36, 64, True, False)


@pytest.mark.parametrize(("preset", "sms"), [("h20", 78), ("mi210", 104)])
def test_a_device_that_holds_less_than_its_driver_claims(make_node, preset, sms):
    (found,) = census(make_node(gpu(preset, lost_blocks_per_sm=1, dead_sms=6)), shape(256, 32))
    assert (found["count"], found["driver"]) == (7 * (sms - 6), 8 * sms)
    assert (found["sms_reached"], found["repeats"]) == (sms - 6, 6)
    assert (found["cooperative_blocks"], found["cooperative"]) == (found["count"], "completed")


def test_a_cooperative_launch_that_is_not_resident_ends_and_says_so(make_node):
    (found,) = census(make_node(gpu("mi210", dead_sms_cooperative=8)), shape(256, 32))
    assert (found["count"], found["cooperative"]) == (8 * 104, "stalled")


def test_a_refused_cooperative_launch_keeps_the_count(make_node):
    node = make_node(gpu("t4")).fault("cuLaunchCooperativeKernel", "error", 720)
    answer = probe(node, "capacity", shapes=[shape(1024, 32)])
    (found,) = answer.all("measurement")
    assert (found["count"], found["cooperative"]) == (40, "refused")
    assert "720" in answer.done["notes"][0]


def test_the_count_needs_neither_occupancy_nor_cooperative_launch_from_hip(make_node):
    node = make_node(gpu("mi210"), hip="5.2.21153").fault("hipModuleOccupancy*", "error")
    (found,) = census(node, shape(64, 32))
    assert found["count"] == 32 * 104
    assert not {"driver", "cooperative"} & set(found)


def test_clusters_leave_sms_unused(make_node):
    sizes = [2, 4, 8, 16]
    found = census(make_node(gpu("h100")), *[shape(128, 32, 200 * KIB, cluster=n) for n in sizes])
    assert [(m["cluster"], m["count"], m["driver"]) for m in found] == [
        (2, 132, 132),
        (4, 120, 120),
        (8, 120, 120),
        (16, 112, 112),
    ]


def test_a_variant_has_the_next_count_of_barriers(make_node):
    found = census(make_node(gpu("b300")), *[shape(128, 32, barriers=n) for n in (1, 4, 5)])
    assert [(m["barriers"], m["count"]) for m in found] == [(1, 2368), (4, 2368), (8, 1184)]


@pytest.mark.parametrize(
    ("preset", "threads", "counted", "claimed"), [("a100", 288, 4, 7), ("rtx3060", 32, 2, 16)]
)
def test_barriers_bind_before_sm_90_though_the_driver_accepts_more(
    make_node, preset, threads, counted, claimed
):
    (found,) = census(
        make_node(gpu(preset, sms=4)), shape(threads, 32, barriers=16), set="selftest"
    )
    assert (found["count"], found["driver"]) == (4 * counted, 4 * claimed)
    assert (found["cooperative"], found["one_more"]) == ("completed", "stalled")


def test_one_connection_in_the_environment_does_not_cost_the_shapes_beside_a_kernel(make_node):
    node = make_node(gpu("h100", sms=8, gpcs=(8,)))
    job = probe_job(node, {"kind": "capacity", "shapes": [shape(1024, 64, cluster=2, beside=1)]})
    (found,) = run(node, job, CUDA_DEVICE_MAX_CONNECTIONS="1").all("measurement")
    assert (found["beside"], found["count"]) == (1, 6)


def test_a_second_kernel_that_leaves_no_room_for_a_cluster_gives_way(make_node):
    node = make_node(gpu("h100", sms=8, gpcs=(8,)))
    answer = probe(node, "capacity", shapes=[shape(1024, 64, cluster=n, beside=1) for n in (8, 4)])
    assert [(m["cluster"], m["count"]) for m in answer.all("measurement")] == [(4, 4)]
    assert "did not run at the same time" in answer.done["notes"][0]


@pytest.mark.parametrize("setup", ["function_carveout", "launch_carveout", "prefer_l1"])
def test_one_shapes_attributes_do_not_reach_the_next(make_node, setup):
    small = shape(128, 32, 4 * KIB)
    shapes = {**small, "carveout": 0, "setup": setup}, small, shape(128, 32, 99 * KIB)
    assert [m["count"] // 4 for m in census(make_node(gpu("h100", sms=4)), *shapes)] == [1, 16, 2]


def test_a_green_context_is_counted_at_the_size_that_the_driver_gives_it(make_node):
    pairs = shape(1024, 64, cluster=2)
    green, whole = census(
        make_node(gpu("h100")), {**pairs, "setup": "green_context", "sms": 20}, pairs
    )
    assert (green["sms"], green["count"], whole["count"]) == (24, 24, 132)


@pytest.mark.parametrize(
    "call", ["cuDeviceGetDevResource", "cuDevSm*", "cuGreenCtxCreate", "cuGreenCtxStream*"]
)
def test_a_driver_without_green_contexts_skips_them(make_node, call):
    node = make_node(gpu("h100", sms=16)).fault(call, "error", 801)
    answer = probe(
        node, "capacity", shapes=[shape(1024, 64, setup="green_context", sms=8), shape(1024, 64)]
    )
    assert (answer.done["outcome"], [m["count"] for m in answer.all("measurement")]) == ("ok", [16])
    assert "no such green context" in answer.done["notes"][0]


@pytest.mark.parametrize(
    ("preset", "wanted", "reason"),
    [
        ("h100", shape(288, 224), "too large for its registers"),
        ("h100", shape(32, 256), "that many registers"),
        ("h100", shape(2048, 32), "that many threads"),
        ("h100", shape(32, 32, 228 * KIB), "shared memory"),
        ("h100", shape(32, 40, barriers=2), "only 32 registers"),
        ("a100", shape(32, 32, cluster=2), "no clusters"),
        ("mi300x", shape(64, 32, beside=2), "no second kernel"),
        ("mi300x", shape(1024, 136), "too large for its registers"),
        ("mi300x", shape(64, 513), "that many registers"),
        ("mi300x", shape(64, 32, sgprs=113), "that many registers"),
        ("mi300x", shape(64, 32, 64 * KIB + 1), "LDS"),
        ("mi300x", shape(64, 32, wave=32), "waves of that size"),
        ("mi300x", shape(64, 32, cluster=2), "no clusters"),
    ],
)
def test_a_shape_that_cannot_launch_is_skipped_with_the_reason(make_node, preset, wanted, reason):
    answer = probe(make_node(gpu(preset)), "capacity", shapes=[wanted, shape(1024, 32)])
    assert [m["threads"] for m in answer.all("measurement")] == [1024]
    (note,) = answer.done["notes"]
    assert reason in note


@pytest.mark.parametrize("preset", [name for name in PRESETS if name != "v100"])
def test_every_shape_launches_lawfully_or_is_skipped(make_node, preset):
    """The stand-in refuses any launch that the hardware could not start."""
    shapes = [shape(t, r) for t in (33, 320, 448, 704, 1024) for r in range(8, 513, 12)]
    if PRESETS[preset].arch.startswith("gfx1"):
        shapes = [{**s, "wave": 32 << i % 2, "cu_mode": i % 4 > 1} for i, s in enumerate(shapes)]
    answer = probe(make_node(gpu(preset, sms=2)), "capacity", shapes=shapes)
    found = answer.all("measurement")
    assert len(found) >= 50
    assert PRESETS[preset].arch.startswith("gfx1") or all(m["count"] == m["driver"] for m in found)
    assert answer.done["notes"][-1].startswith(f"skipped {len(shapes) - len(found) - 8} more")
    assert answer.all("progress")[-1]["done"] == len(shapes)


@pytest.mark.parametrize("preset", ["h100", "mi300x"])
def test_hundreds_of_shapes_report_progress_while_they_are_counted(make_node, preset):
    """Progress renews the daemon's deadline, so it must not wait for the end."""
    node = make_node(gpu(preset, sms=2)).fault("*LaunchKernel", "slow", 150, nth=450)
    answer = probe(node, "capacity", shapes=[shape(64 + 2 * i, 32, 100 * i) for i in range(300)])
    assert [m["repeats"] >= 3 for m in answer.all("measurement")] == [True] * 300
    assert any(1 < p["done"] < 300 for p in answer.all("progress"))


def test_the_right_device_is_probed(make_node):
    node = make_node(gpu("t4"), mig("a100", ("3g.40gb", 42), ("2g.20gb", 28)))
    counts = [census(node, shape(1024, 64), index=i)[0]["count"] for i in range(3)]
    assert counts == [40, 42, 28]


def test_a_later_architecture_runs_the_ptx(make_node):
    (found,) = census(make_node(gpu("b200", arch="sm_130")), shape(256, 96))
    assert (found["count"], found["regs"]) == (2 * 148, 96)


def test_machine_code_that_the_driver_rejects_gives_way_to_ptx(make_node):
    node = make_node(gpu("a100", arch="sm_87")).fault("cuModuleLoadData", "error", 209, nth=1)
    assert census(node, shape(1024, 64))[0]["count"] == 108
