"""What occ fit, occupancy and limiter say."""

import csv

import pytest
from harness import KERNEL_FLAGS, SOURCE, occ, occ_json, says
from standin import gpu
from terminal import on_terminal

H100 = f"--device h100-sxm {KERNEL_FLAGS}"
STATUS = {"fits": 0, "does_not_fit": 1, "uncertain": 3}
FIELD = list(
    csv.DictReader((SOURCE / "tests/data/field.tsv").read_text().splitlines()[1:], delimiter="\t")
)
PICTURE = """\
NVIDIA H100 80GB HBM3 (sm_90, 132 SMs, from the catalog)

  blocks per SM allowed by
  registers      ██                 2  limiter
  shared memory  ████               4
  threads        ████████           8
  block slots    ████████████████  32

  occupancy 25% (16 of 64 warps), capacity 264 blocks
  FITS: all 264 blocks are resident together
"""


@pytest.mark.parametrize("row", FIELD, ids=lambda row: row["source"])
def test_a_failure_from_the_field(row):
    answer = occ_json("fit " + row["arguments"], status=STATUS[row["verdict"]])
    assert (answer["verdict"], answer[row["key"]]) == (row["verdict"], int(row["value"]))
    if row["verdict"] == "uncertain":
        assert says(answer, "launch order" if "--with" in row["arguments"] else "GPC")


@pytest.mark.parametrize(
    ("arguments", "low", "high", "note"),
    [
        # cuda_occupancy.h 13.5 has 32 barriers an SM, and the driver 64.
        ("b300 --threads 128 --regs 32 --barriers 4", 8 * 148, 16 * 148, "named barriers"),
        ("a100 --threads 288 --regs 40 --barriers 16", 432, 432, "accepts a cooperative launch"),
        ("rtx-3060 --threads 32 --regs 24 --barriers 16", 28, 56, "named barriers"),
        # The driver stacks 2 blocks of clusters on sm_120, and 8 on sm_90.
        ("rtx-5090 --threads 256 --regs 16 --cluster 2", 340, 1020, "only 2 an SM"),
        ("h100-sxm --threads 128 --regs 32 --clustered", 1056, 2112, "only 8 an SM"),
        ("h100-sxm --threads 128 --regs 32 --cluster-max 8 --blocks 2111", 1056, 2112, "of 1"),
        # Pairs reach every SM of a green context.
        ("h100-sxm --threads 1024 --regs 64 --sms 8 --cluster 2", 8, 8, None),
        ("h100-sxm --threads 1024 --regs 64 --sms 8 --sm-margin 2 --cluster 2", 4, 6, "GPC"),
        ("Tesla-T4-SHARED --threads 1024 --regs 64", 0, 40, "MPS"),
        ("Tesla-T4-SHARED --threads 1024 --regs 64 --mps-percent 100", 40, 40, None),
        ("h100-sxm --threads 384 --regs 168 --setmaxnreg-regs 184", 0, 132, "may hang"),
        ("h100-sxm --threads 384 --regs 168 --setmaxnreg-regs-min 176", 0, 0, "hangs at any"),
        # The worst placement on the measured groups holds 96.
        (
            "h100-sxm --threads 384 --regs 168 --smem 200K --cluster 4 "
            "--with threads=384,regs=168,blocks=6",
            96,
            124,
            "launch order",
        ),
        ("h100-sxm --threads 384 --regs 168 --cluster 8", 80, 128, "hold 120 blocks"),
        ("h100-sxm --threads 384 --regs 168 --cluster 4 --sms 64", 0, 64, "green context"),
        # 70 CUs may be a share of the card with 80, on four dies.
        ("mi308x --threads 1024 --regs 128 --sgprs 48 --sms 70", 68, 70, "XCDs"),
        # The driver counts on one block an SM, and 512 columns are 16 allocations.
        ("b200 --threads 64 --regs 32 --tensor-memory", 148, 16 * 148, "allocation permit"),
        ("b200 --threads 64 --regs 32 --tensor-memory --launch cooperative", 148, 148, None),
        ("b200 --threads 64 --regs 16 --cluster 1", 32 * 148, 32 * 148, "only 8 blocks an SM"),
        # sm_107: 1,024 threads an SM, and 228 KiB, or 328 when oversized.
        ("rubin --threads 128 --regs 32", 8 * 212, 8 * 212, None),
        ("rubin --threads 128 --regs 32 --smem 100K", 2 * 212, 3 * 212, "oversized"),
        ("rubin --threads 128 --regs 32 --smem 100K --carveout 100", 2 * 212, 2 * 212, None),
        ("rubin --threads 128 --regs 32 --smem 300K", 0, 212, "oversized"),
        ("rubin --threads 128 --regs 32 --smem 328K", 0, 0, "334848"),
        ("rubin --threads 1024 --regs 32 --cluster 4", 0, 212, "GPC"),
    ],
)
def test_what_is_not_known_of_a_device_is_a_range(arguments, low, high, note):
    answer = occ_json(f"occupancy --device {arguments}")
    assert (answer["capacity"], answer["capacity_max"]) == (low, high)
    assert says(answer, note) if note else low == high


def test_the_catalog_has_the_limits_that_a_driver_reports():
    catalog = {device["id"]: device for device in occ_json("devices --catalog")}
    keys = "threads_per_block threads_per_sm blocks_per_sm regs_per_sm smem_per_sm smem_per_block"
    assert [catalog["rubin"][key] for key in keys.split()] == [
        1024,
        1024,
        16,
        65536,
        233472,
        232448,
    ]
    assert [catalog["a100"][key] for key in keys.split()] == [1024, 2048, 32, 65536, 167936, 166912]


def test_sm_120_has_no_tensor_memory():
    line = "fit --device rtx-5090 --threads 128 --regs 32 --tensor-memory --blocks 10"
    assert "sm_120 has no tensor memory" in occ(line, status=2).stderr


def test_mps_variables_lower_only_what_is_known_to_fit(serve):
    daemon = serve(gpu("a100"))

    def capacities(environment, **more):
        answer = daemon.call("occupancy", threads=1024, regs=64, environment=environment, **more)
        return answer["capacity"], answer["capacity_max"]

    assert capacities({"mps_percent": "50"}) == (54, 108)
    assert capacities({"mps_percent": "50"}, mps_percent=50) == (54, 54)
    assert capacities({"mps_sm_partition": "GPU-0/AAAA"}) == (0, 108)
    assert capacities({"mps_sm_partition": "GPU-0/AAAA"}, sms=16) == (16, 16)


def test_the_picture_suits_the_locale():
    assert occ(f"fit {H100} --blocks 264", env={"LC_ALL": "C.UTF-8"}).stdout == PICTURE
    assert occ(f"fit {H100} --blocks 264").stdout == PICTURE.replace("█", "#")


def test_colour_is_for_terminals():
    assert "\033[1;32m  FITS" in on_terminal(f"fit {H100} --blocks 264")
    assert "\033" not in on_terminal(f"fit {H100} --blocks 264", NO_COLOR="1")
    assert "\033" not in on_terminal(f"fit {H100} --blocks 264 --json")


@pytest.mark.parametrize(
    ("launch", "consequence"),
    [("persistent", "deadlocks"), ("cooperative", "launch is refused"), ("independent", "3 waves")],
)
def test_a_grid_that_is_too_large(launch, consequence):
    text = occ(f"fit {H100} --blocks 600 --launch {launch}", status=1).stdout
    assert consequence in text and "the largest grid that fits is 264 blocks" in text


@pytest.mark.parametrize(
    ("kernel", "is_checked"),
    [
        (H100, True),
        (f"{H100} --carveout 25", False),
        (f"{H100} --sm-margin 20", False),
        ("--device a100 --threads 288 --regs 40 --barriers 16", False),
        ("--device rtx-3060 --threads 32 --regs 24 --barriers 16", False),
    ],
)
def test_a_cooperative_launch_is_called_refused_only_where_the_driver_knows(kernel, is_checked):
    text = occ(f"fit {kernel} --blocks 540 --launch cooperative", status=1).stdout
    assert "launch is refused" in text and ("accepted and may hang" not in text) == is_checked


def test_a_capacity_in_clusters_is_also_given_in_tritons_programs():
    line = f"fit {KERNEL_FLAGS} --cluster 2 --programs 133"
    text = occ(f"{line} --device h100-sxm", status=1).stdout
    assert "capacity is 132 programs" in text and "264 blocks, or in Triton 132 programs" in text
    rows = occ(f"{line} --catalog", status=1).stdout.splitlines()
    (row,) = (row for row in rows if row.startswith("h100-sxm "))
    assert "capacity  programs" in rows[0] and row.split()[6:8] == ["264", "132"]


@pytest.mark.parametrize(
    ("kernel", "why"),
    [
        ("--threads 2048 --regs 32", "more than the 1024"),
        ("--threads 1024 --regs 128", "too many registers"),
        ("--threads 32 --regs 32 --smem 228K", "more than the 232448"),
    ],
)
def test_a_kernel_that_cannot_launch_says_why(kernel, why):
    assert why in occ(f"fit --device h100-sxm {kernel} --blocks 1", status=1).stdout


def test_spills_are_noted_from_168_registers():
    answers = [
        occ_json(f"occupancy --device a100 --threads 128 --regs {regs}") for regs in (167, 168)
    ]
    assert [says(answer, "spills") for answer in answers] == [False, True]


def test_advice_names_the_setting_and_the_headroom():
    text = occ(f"limiter {H100}").stdout
    assert "__launch_bounds__(256, 3)" in text and "-maxrregcount=80" in text
    assert "32 more registers" in text
    assert (
        "amdgpu_waves_per_eu(5)"
        in occ("limiter --device mi300x --threads 256 --regs 128 --sgprs 48").stdout
    )


def test_tied_limiters_are_advised_together():
    answer = occ_json("limiter --device h100-sxm --threads 256 --regs 64 --smem 48K")
    assert answer["limiters"] == ["registers", "shared_memory"]
    assert answer["advice"] == {"regs": 48, "smem": 45568}


@pytest.mark.parametrize(
    "launch",
    [
        "--blocks 600",
        "--blocks 400 --cluster 8",
        "--blocks 264 --with threads=640,regs=96,blocks=60",
    ],
)
def test_advice_for_a_failed_fit_makes_it_fit(launch):
    advice = occ_json(f"fit {H100} {launch}", status=1)["advice"]
    changes = " ".join(f"--{key} {most}" for key, most in advice.items())
    assert occ_json(f"fit {H100} {launch} {changes}")["verdict"] == "fits"


def test_headroom_costs_nothing_at_either_end_of_a_range():
    line = "--device mi300x --threads 256 --regs"
    before = occ_json(f"limiter {line} 32")
    after = occ_json(f"occupancy {line}", 32 + before["headroom"]["regs"])
    assert before["capacity"] == after["capacity"] < before["capacity_max"] == after["capacity_max"]


def test_a_low_carve_out_is_pointed_out():
    assert [
        says(occ_json(f"limiter {H100} --carveout {percent}"), "carve-out") for percent in (10, 100)
    ] == [True, False]


def test_a_bare_architecture_has_its_dies():
    line = "occupancy --threads 1024 --regs 128 --sgprs 48 --sm-margin 20 --device"
    for name, cus, capacity in ("mi300x", 304, 8 * 35), ("mi300a", 228, 6 * 34):
        assert (
            occ_json(f"{line} gfx942 --sms {cus}")["capacity"]
            == capacity
            == occ_json(f"{line} {name}")["capacity"]
        )


def test_every_catalog_gpu_has_rules():
    answers = occ_json("fit --catalog --threads 32 --regs 32 --blocks 1")
    assert {answer["verdict"] for answer in answers} == {"fits"}


@pytest.mark.parametrize(
    "spelling",
    [
        "--gpu=H100-SXM --threads 16x16 --regs=96 --lds 48KiB --grid 264",
        "--device 'NVIDIA H100 80GB HBM3' --threads 8x8x4 --regs 96 --smem 49152 --blocks 2/sm",
        "--device 'h100 sxm' --threads 256 --regs 96 --static_smem 16K --smem 32k --blocks 132x2",
    ],
)
def test_other_spellings_mean_the_same(spelling):
    assert occ("fit " + spelling).stdout == PICTURE.replace("█", "#")


def test_a_block_deeper_than_cuda_allows_cannot_launch():
    # deviceQuery gives a block's largest dimensions as (1024, 1024, 64).
    line = "fit --regs 32 --sgprs 32 --blocks 1 --device mi300x --threads"
    assert occ_json(line, "1x1x65")["verdict"] == "fits"
    line = "fit --regs 32 --blocks 1 --device a100 --threads"
    assert says(occ_json(line, "1x1x65", status=1), "third dimension")
    for threads in "2x1x64", "1x128", "1x1x65 --threads 65":
        assert occ_json(f"{line} {threads}")["verdict"] == "fits"


def test_an_architecture_needs_sms_for_a_grid():
    assert occ_json(f"occupancy --device sm_90 {KERNEL_FLAGS}")["blocks_per_sm"] == 2
    assert "--sms" in occ(f"fit --device sm_90 {KERNEL_FLAGS} --blocks 1", status=2).stderr
    assert occ_json(f"fit --device sm_90 {KERNEL_FLAGS} --blocks 20 --sms 10")["capacity"] == 20


def test_shares_combine():
    answer = occ_json(f"fit {H100} --sms 100 --sm-margin 20 --blocks 2/sm")
    assert (answer["usable_sms"], answer["blocks"], answer["capacity"]) == (80, 160, 160)


def test_the_catalog_shows_where_a_kernel_would_hang():
    line = "fit --catalog --threads 960 --regs 64 --blocks 96"
    answers = {answer["device"]: answer for answer in occ_json(line, status=1)}
    assert [answers[name]["verdict"] for name in ("h100-sxm", "h20")] == ["fits", "does_not_fit"]
    assert all(answer["arch"].startswith("sm_") for answer in answers.values())
    (row,) = (row for row in occ(line, status=1).stdout.splitlines() if row.startswith("h20 "))
    assert row.split()[1:4] == ["sm_90", "78", "1"] and "does not fit" in row


def test_a_name_of_several_cards_shows_its_range():
    line = "fit --threads 384 --regs 168 --blocks 132"
    assert "(sm_90, 114 to 132 SMs, " in occ(f"{line} --device h800", status=3).stdout
    assert occ("devices --device h800").stdout.split()[-1] == "114-132"
    rows = occ(f"{line} --catalog", status=1).stdout.splitlines()
    (row,) = (row for row in rows if row.startswith("h800 "))
    assert row.split()[2] == "114-132" and "uncertain" in row
    assert sum("covers GPUs" in row for row in rows) == 1
    verdicts = [answer["verdict"] for answer in occ_json(f"{line} --catalog", status=1)]
    assert rows[-1].startswith(
        f"Of {len(verdicts)} GPUs, the grid fits on {verdicts.count('fits')},"
    )


def test_gpus_with_too_few_sms_share_one_note():
    output = occ("fit --catalog --threads 32 --regs 32 --blocks 1 --sms 100", status=1).stdout
    assert output.count("fewer SMs than --sms") == 1 and "has only" not in output


def test_a_name_with_a_slash_is_no_node_of_the_inventory(serve, tmp_path):
    daemon = serve(flags=["--inventory", tmp_path])
    (device,) = daemon.call("devices", device="AMD Instinct MI250X / MI250")
    assert (device["sms"], device["sms_max"]) == (104, 110)


def test_the_catalog_follows_the_kernels_vendor():
    for flags in ("--sgprs 32", "--vendor amd", "--device mi210"):
        answers = occ_json(f"fit --catalog --threads 256 --regs 64 --blocks 1/sm {flags}")
        assert {answer["arch"][:3] for answer in answers} == {"gfx"}
        assert {answer["device"]: answer["blocks"] for answer in answers}["mi300x"] == 304


def test_a_catalog_gpu_without_the_feature_is_marked():
    answers = occ_json("fit --catalog --threads 256 --regs 64 --blocks 2 --cluster 2", status=1)
    by_name = {answer["device"]: answer for answer in answers}
    assert "clusters" in by_name["a100"]["error"] and by_name["h20"]["verdict"] == "fits"


def test_all_gives_the_worst_verdict_of_the_node(serve):
    daemon = serve(gpu("h100"), gpu("h20"))
    answers = daemon.occ_json(f"fit --all {KERNEL_FLAGS} --blocks 200", status=1)
    assert [answer["capacity"] for answer in answers] == [264, 156]
    assert "H20" in daemon.occ(f"fit --all {KERNEL_FLAGS} --blocks 156").stdout
