"""occ audit. Blocks of 1,024 threads fit an SM twice: 264 on an H100, and 156 on an H20."""

import json
import re
import shutil

import pytest
import recordings as write
from audited_job import FIXTURES, H20, JOB, launch, trace
from harness import occ, occ_json
from recordings import H100, Gpu
from standin import gpu


def audit(line, *inputs, status=0, **options):
    return occ_json(f"audit {line}", *inputs, status=status, **options)


def findings(rows):
    return {row["name"]: row["finding"] for row in rows}


def only(name, rows):
    (row,) = (row for row in rows if row["name"] == name)
    return row


def text(line, *inputs, status=0):
    return occ(f"audit {line}", *inputs, status=status).stdout


def test_a_build_gives_the_limit_of_each_kernel_that_waits():
    rows = audit("--device h20", JOB)
    assert findings(rows) == dict.fromkeys(["synced", "polling", "tiled", "dynamic"], "limit")
    for name, waits in ("synced", "grid_sync"), ("polling", "polls"):
        row = only(name, rows)
        assert (row["waits"], row["threads"], row["device"]) == (waits, 1024, "h20")
        assert (row["capacity"], row["capacity_max"]) == (156, 156)
        assert "blocks" not in row
    assert "5 kernels: 4 with a limit, 1 with no wait found." in text("--device h20", JOB)


def test_a_limit_covers_any_dynamic_shared_memory_until_it_is_given():
    def limit(line):
        row = only("dynamic", audit(f"--device h20 {line}", JOB))
        return row["capacity"], row["capacity_max"]

    assert limit("") == (78, 156)
    assert limit("--smem 1K") == limit("--as-shown") == (156, 156)


@pytest.mark.parametrize(
    ("kernel", "blocks", "options", "finding", "status"),
    [
        ("synced", 156, "", "safe", 0),
        ("synced", 157, "", "too_large", 1),
        ("polling", 156, "", "safe", 0),
        ("polling", 157, "", "suspect", 3),
        ("polling", 157, "--persistent 'poll*'", "too_large", 1),
        ("polling", 157, "--persistent 'poll*' --independent '*'", "too_large", 1),
        ("plain", 157, "--persistent plain", "too_large", 1),
        ("plain", 156, "--persistent plain", "safe", 0),
        ("dynamic", 100, "--persistent dynamic", "suspect", 3),
        ("synced", 156, "--sm-margin 1", "too_large", 1),
        ("synced", 156, "--sms 77", "too_large", 1),
        ("synced", 155, "--with threads=32,regs=32,blocks=1", "suspect", 3),
    ],
)
def test_a_typed_launch(kernel, blocks, options, finding, status):
    line = f"--device h20 --kernel {kernel} --threads 1024 --blocks {blocks} {options}"
    assert findings(audit(line, JOB, status=status)) == {kernel: finding}


@pytest.fixture
def run(tmp_path):
    """A job that fills the H100, and two launches that ran in waves."""
    launches = launch("synced", 264), launch("polling", 5000), launch("plain", 5000)
    return trace(tmp_path, *launches, launches[0])


def test_a_recording_is_judged_on_the_gpu_that_made_it(run):
    row = only("synced", rows := audit("", run, JOB))
    assert (row["finding"], row["device"], row["launches"]) == ("safe", "h100-sxm", 2)
    assert (row["threads"], row["blocks"], row["capacity"]) == (1024, 264, 264)
    assert findings(rows) == {"synced": "safe", "tiled": "limit", "dynamic": "limit"}
    tally = "3 distinct launches: 1 safe, 1 ran in waves, 1 with no wait found."
    assert f"{tally} 2 other kernels: 2 never ran." in (shown := text("", run, JOB))
    assert shown.startswith("Judged 3 of 3 distinct launches on NVIDIA H100 80GB HBM3")
    assert "tiled" not in shown and "tiled" in text("--long", run, JOB)
    assert audit("--file", JOB, run) == rows


@pytest.mark.parametrize("writer", [write.nsys, write.ncu_raw])
def test_nsights_recordings_are_audited_alike(tmp_path, writer):
    recording = tmp_path / "run"
    recording.write_bytes(writer([launch("synced", 264)], H100))
    assert only("synced", audit("", recording, JOB))["finding"] == "safe"
    row = only("synced", audit("--sm-margin 20", recording, JOB, status=1))
    assert (row["finding"], row["capacity_max"]) == ("too_large", 2 * 112)


def test_amd(tmp_path):
    """A CU holds 32 waves of 64 threads, so two of these blocks."""
    build = f"{FIXTURES}-waits/gfx942.hsaco"
    names = {row["name"] for row in occ_json("inspect", build)}
    waiting = {name for name in names if name.startswith(("sync_", "grid_", "poll_"))}
    assert findings(audit("--device mi300x", build)) == dict.fromkeys(waiting, "limit")
    name = min(name for name in waiting if name.startswith("poll_"))
    recording = tmp_path / "results.json"
    recorded = write.Launch(name, (608, 1, 1), (1024, 1, 1), regs=8, sgprs=16)
    recording.write_bytes(write.rocprof_json([recorded], write.MI300X))
    assert findings(audit(f"--kernel {name}", recording, build)) == {name: "safe"}
    (row,) = audit(f"--kernel {name} --device mi300a", recording, build, status=3)
    assert (row["finding"], row["capacity_max"]) == ("suspect", 2 * 228)


def test_a_margin_makes_it_too_large_and_the_changes_are_enough(run):
    rows = audit("--sm-margin 20", run, JOB, status=1)
    assert [row["finding"] for row in rows] == ["too_large", "limit", "limit"]
    assert (rows[0]["name"], rows[0]["capacity_max"]) == ("synced", 2 * 112)
    assert "launch at most 224 blocks" in rows[0]["change"]
    assert "leave no SM to others" in rows[0]["change"]
    first, second = text("--sm-margin 20", run, JOB, status=1).splitlines()[:2]
    assert first.endswith("(sm_90, 132 SMs, from the catalog), leaving 20 SMs to others.")
    assert second == "Recorded on the same model, where the job had 20 SMs more."


def test_the_largest_margin_that_helps_is_advised(tmp_path):
    (row,) = audit(
        "--sm-margin 20 --kernel synced", trace(tmp_path, launch("synced", 240)), JOB, status=1
    )
    assert "leave at most 12 SMs to others" in row["change"]


def test_the_change_may_be_to_the_kernel(tmp_path):
    """624 blocks need 8 on each of 78 SMs: 228 KiB / 8, less the driver's 1 KiB."""
    recording = trace(tmp_path, launch("tiled", 624, threads=128, smem=40000))
    (row,) = audit("--device h20 --kernel tiled", recording, JOB, status=3)
    assert row["capacity_max"] == 5 * 78
    assert "launch at most" not in row["change"] and "--independent 'tiled'" in row["change"]
    assert f"use at most {228 * 1024 // 8 - 1024} bytes of" in row["change"]


def test_on_another_model_the_finding_holds_if_the_grid_stays(run):
    shown = text("--device h20", run, JOB, status=1)
    heading, first, *_ = shown.split("\n\n")
    assert "where the job had 54 SMs more. Its grids are taken to stay" in heading
    assert first.startswith("TOO LARGE  synced\n")
    for part in (
        "264 blocks of 1024 threads",
        "156 blocks: 2 on each of 78 SMs",
        "the kernel has a grid sync, and 108 blocks cannot start",
        "launch at most 156 blocks",
    ):
        assert part in first


@pytest.mark.parametrize("kernel", ["polling", "synced", "closed_source"])
@pytest.mark.parametrize("options", ["", "--sm-margin 20", "--device h20"])
def test_a_launch_that_ran_in_waves_needs_no_residency(tmp_path, kernel, options):
    recording = trace(tmp_path, launch(kernel, 5000))
    assert "1 distinct launch: 1 ran in waves." in text(options, recording, JOB)
    (row, *_) = audit(f"{options} --persistent {kernel}", recording, JOB, status=1)
    assert any("yet it finished" in note for note in row["notes"])


def test_without_a_build_a_launch_that_loses_its_room_is_unexamined(run):
    result = occ("audit --json --device h20", run, status=3)
    (row,) = json.loads(result.stdout)
    assert (row["name"], row["finding"], "waits" in row) == ("synced", "unexamined", False)
    assert row["change"].startswith("add the library")
    assert "shows no waits" in result.stderr
    assert audit("", run) == audit("--device h20 --independent 'sync*'", run) == []
    assert text("--sm-margin 1", run, status=3).startswith("Judged 2 of 3 distinct launches")


def test_a_launch_that_finished_vouches_only_for_its_own_architecture(tmp_path):
    """With 255 registers a block of 256 threads fits an SM once, and with 32 eight times."""
    small_hopper, small_ampere = Gpu("", 9, 0, 40), Gpu("", 8, 0, 20)
    for home, status in (small_hopper, 0), (small_ampere, 3):
        recording = trace(tmp_path, launch("closed_source", 160, threads=256), gpus=[home])
        audit("--device h100-sxm --cluster 1", recording, status=status)


def test_only_the_notes_about_a_doubt_are_kept(tmp_path):
    recording = trace(tmp_path, launch("gemm", 72, threads=256, smem=200_000))
    (row,) = audit("--device h20 --persistent gemm", recording, status=3)
    assert [note.split(":")[0] for note in row["notes"]] == ["the cluster size is not known"]
    assert row["change"] == "give --cluster, which the input does not show"


def test_a_block_size_that_nobody_stated_is_a_range():
    build = f"{FIXTURES}-waits/sm_90.cubin"
    rows = occ_json("inspect", build)
    name = min(r["name"] for r in rows if r["name"].startswith("sync_") and "max_threads" not in r)
    line = f"--device h100-sxm --kernel {name} --smem 0"
    (row,) = audit(f"{line} --blocks 528", build, status=3)
    assert (row["finding"], row["capacity_max"]) == ("suspect", 32 * 132)
    assert "give --threads" in row["change"]
    audit(f"{line} --blocks 528 --threads 1024", build, status=1)
    audit(f"{line} --blocks {32 * 132 + 1}", build, status=1)


def test_a_kernel_that_hangs_at_any_grid_is_too_large(run):
    """Two warpgroups ask for 40 and 232 registers, and start with 128 each."""
    build = FIXTURES / "setmaxnreg.cubin"
    for inputs in ["--blocks=64", build], [build], [run, build]:
        row = only("overdrawn", audit("--device h100-sxm --threads 256", *inputs, status=1))
        assert (row["finding"], row["capacity_max"]) == ("too_large", 0)
        assert "hangs at any grid" in row["cause"]
    text("--independent '*' --threads 256", run, build, status=1)
    assert audit("--device h100-sxm --kernel balanced --blocks 64", build) == []


def test_setmaxnreg_that_may_hang_is_suspect_until_a_launch_has_finished(tmp_path):
    """Four warpgroups hang if two or more of them ask for 232 registers."""
    build, line = FIXTURES / "setmaxnreg.cubin", "--device h100-sxm --kernel overdrawn"
    (row,) = audit(f"{line} --blocks 64", build, status=3)
    assert (row["finding"], "may hang at any grid" in row["cause"]) == ("suspect", True)
    ran = write.Launch("overdrawn", (64, 1, 1), (512, 1, 1), regs=128)
    assert audit(line, trace(tmp_path, ran), build) == []


def test_a_grid_that_was_given_is_never_reported_as_a_limit():
    line = "--kernel synced --threads 1024 --blocks 2/sm --cluster 2"
    rows = audit(f"--catalog {line}", FIXTURES / "libjob.so", status=1)
    assert "limit" not in {row["finding"] for row in rows}
    small = audit("--catalog --kernel synced --blocks 1/sm --sms 100", JOB, status=1)
    assert {row["finding"] for row in small if row["device"] == "h20"} == {"too_large"}


def test_a_recorded_share_is_cut_to_a_smaller_gpu(tmp_path):
    path = tmp_path / "job.jsonl"
    waits = {"barrier": {"waits": "polls", "waits_for": "grid"}}
    lines = write.record([write.Launch("barrier", (8, 1, 1))], H100, kernels=waits).splitlines()
    rows = [json.loads(line) for line in lines]
    shared = [{**row, "sms": 100} if row.get("is") == "launch" else row for row in rows]
    path.write_text("".join(f"{json.dumps(row)}\n" for row in shared))
    assert findings(audit("--device h20", path)) == {"barrier": "safe"}


def test_a_handle_names_one_member_of_a_family(tmp_path):
    long = "void gemm<" + "tile, " * 40
    recording = trace(tmp_path, *(launch(f"{long}{n}>()", 264) for n in (1, 2)))
    line = "--device h20 --persistent 'gemm*'"
    handle = re.search(r"@\w+", text(line, recording, status=1))[0]
    assert len(audit(f"--device h20 --independent {handle}", recording, status=3)) == 1


def test_a_persistent_kernel_with_no_launch_to_judge_is_unexamined(run):
    for inputs in (run, JOB), ("--device=h20", JOB):
        row = only("tiled", audit("--persistent tiled", *inputs, status=3))
        assert (row["finding"], "no launch" in row["cause"]) == ("unexamined", True)


def test_a_launch_with_no_shape_is_unexamined(tmp_path):
    recording = tmp_path / "trace.json"
    recording.write_bytes(write.kineto([write.Launch("k", call="hipGraphLaunch")], write.MI300X))
    (row,) = audit("", recording, status=3)
    assert (row["finding"], row["capacity_max"]) == ("unexamined", None)
    assert "--blocks and --threads" in row["change"]
    assert audit("--independent k", recording) == []


def test_a_cooperative_launch_needs_no_build(tmp_path):
    recording = trace(tmp_path, launch("closed_source", 264, cooperative=True))
    assert findings(audit("--cluster 1", recording)) == {"closed_source": "safe"}
    # The trace leaves the cluster size open, but the driver has accepted the launch.
    assert "1 finished" in text("", recording)
    assert findings(audit("--device h20", recording, status=1)) == {"closed_source": "too_large"}


def test_unexamined_launches_are_named_by_family_with_one_step(tmp_path):
    names = [f"void gemm<{n}>()" for n in range(3)] + ["softmax"]
    recording = trace(tmp_path, *(launch(name, 264) for name in names))
    heading, entry, _ = text("--device h20", recording, JOB, status=3).split("\n\n")
    assert heading.startswith("Judged 0 of 4 distinct launches on NVIDIA H20")
    assert entry.splitlines()[:2] == ["UNEXAMINED 4 launches", "  families gemm (3), softmax"]
    assert entry.count("add the library") == 1


@pytest.mark.parametrize(
    ("other", "overlaps", "stream", "device", "is_rival"),
    [
        ("polling", True, 8, 0, True),
        ("polling", False, 8, 0, True),
        ("polling", False, 7, 0, False),
        ("polling", False, 8, 1, False),
        ("closed_source", True, 8, 0, True),
        ("closed_source", False, 8, 0, False),
        ("plain", True, 8, 0, False),
    ],
)
def test_rivals(tmp_path, other, overlaps, stream, device, is_rival):
    beside = launch(other, 10, 32, start=1050 if overlaps else 1200, stream=stream, device=device)
    recording = trace(tmp_path, launch("synced", 264, start=1000), beside, gpus=[H100, H100])
    row = only("synced", audit("", recording, JOB, status=3 * is_rival))
    assert (row["finding"], row.get("rivals"), row["capacity"], row["capacity_max"]) == (
        ("suspect", [other], 2 * 122, 264) if is_rival else ("safe", None, 264, 264)
    )
    assert row.get("overlaps") == ([other] if overlaps else None)
    shown = text(f"--independent {other}", recording, JOB)
    assert ("CUDA_MODULE_LOADING=EAGER" in shown) == overlaps


def test_a_rival_counts_though_it_is_not_asked_about_and_advice_allows_for_it(tmp_path):
    other = launch("polling", 10, threads=32, start=1050, stream=8)
    recording = trace(tmp_path, launch("synced", 240, start=1000), other)
    (row,) = audit("--kernel synced --sm-margin 20", recording, JOB, status=1)
    assert (row["capacity"], row["capacity_max"]) == (2 * 102, 2 * 112)
    assert row["change"] == "launch at most 204 blocks; or leave at most 2 SMs to others"
    (row,) = audit("--kernel synced --sm-margin 4", recording, JOB, status=3)
    assert row["change"].startswith("keep it from running beside 'polling'")


def test_a_launch_on_two_streams_is_its_own_rival(tmp_path):
    both = (launch("synced", 200, stream=stream) for stream in (7, 8))
    assert only("synced", audit("", trace(tmp_path, *both), JOB, status=3))["rivals"] == ["synced"]


@pytest.mark.parametrize("blocks", [118, 122, 131])
def test_no_grid_is_advised_from_a_guessed_cluster_size(tmp_path, blocks):
    recording = trace(tmp_path, launch("gemm", blocks, threads=256, smem=200_000))
    line = "--sm-margin 20 --persistent gemm"
    (row,) = audit(line, recording, status=1)
    assert row["change"] == (
        "leave no SM to others; "
        "or give --cluster, which the input does not show, to learn the safe grid"
    )
    (row,) = audit(f"{line} --cluster 1", recording, status=1)
    advised = re.search(r"launch at most (\d+) blocks", row["change"])[1]
    assert advised == "112"
    assert findings(audit(f"{line} --cluster 1 --blocks {advised}", recording)) == {"gemm": "safe"}


def test_a_recording_does_not_vouch_for_a_heavier_build(tmp_path):
    """It ran with 16 blocks an SM, and the build's 40,000 bytes leave 5."""
    recording = trace(tmp_path, launch("tiled", 2000, threads=128, smem=4000))
    (row,) = audit("--kernel tiled", recording, JOB, status=3)
    assert (row["finding"], row["capacity"], row["notes"]) == ("suspect", 5 * 132, [])


def test_many_neighbours_all_count(tmp_path):
    others = (launch(f"k{n}", 1, threads=32, start=1010, stream=10 + n) for n in range(20))
    recording = trace(tmp_path, launch("synced", 264, start=1000), *others)
    assert only("synced", audit("", recording, JOB, status=3))["capacity"] == 2 * (132 - 20)


def test_each_gpu_of_a_recording_judges_its_own_launches(tmp_path):
    launches = launch("synced", 264), launch("synced", 156, device=1)
    rows = audit("--kernel synced", trace(tmp_path, *launches, gpus=[H100, H20]), JOB)
    assert sorted((row["device"], row["blocks"], row["finding"]) for row in rows) == [
        ("h100-sxm", 264, "safe"),
        ("h20", 156, "safe"),
    ]


def test_a_gpu_that_the_catalog_lacks_has_its_recorded_sms(tmp_path):
    recording = trace(tmp_path, launch("synced", 90), gpus=[Gpu("", 9, 0, 50)])
    assert only("synced", audit("", recording, JOB))["capacity"] == 100
    assert only("synced", audit("--sm-margin 6", recording, JOB, status=1))["capacity"] == 88


def test_a_recording_of_an_unknown_gpu_excuses_no_polling_launch(tmp_path):
    recording = trace(tmp_path, launch("polling", 5000), gpus=[])
    shown = text("--device h100-sxm", recording, JOB, status=3)
    assert "SUSPECT    polling" in shown
    assert "does not say which GPU made it" in shown


def test_the_catalog(run):
    rows = audit("--catalog --kernel synced", run, JOB, status=1)
    by_gpu = {row["device"]: row for row in rows}
    for name, capacity in {"h100-sxm": 264, "h100-pcie": 228, "h20": 156}.items():
        assert by_gpu[name]["capacity"] == capacity
        assert by_gpu[name]["finding"] == ("safe" if capacity == 264 else "too_large")
    assert not any(row["arch"].startswith("gfx") for row in rows)
    assert text("--catalog", run, JOB, status=1).count("TOO LARGE") == 1


def test_an_inventory_and_this_machine(serve, run, tmp_path):
    daemon = serve(gpu("h100"), gpu("h100", sms=100, gpcs=()))
    (tmp_path / "inventory").mkdir()
    for node in "a", "b":
        daemon.occ(f"export --node {node} --output", tmp_path / f"inventory/{node}.json")
    expected = [(200, "too_large"), (264, "safe")]
    for line in f"--inventory {tmp_path}/inventory", f"--all --socket {daemon.socket}":
        rows = audit(f"{line} --kernel synced", run, JOB, status=1)
        assert [(row["capacity"], row["finding"]) for row in rows] == expected
    (tmp_path / "inventory/c.json").write_text("{")
    audit(f"--inventory {tmp_path}/inventory --kernel synced --blocks 1", run, JOB, status=3)
    (limit,) = re.findall(
        "limit .* synced", text(f"--inventory {tmp_path}/inventory", JOB, status=3)
    )
    assert " 200 " in limit
    assert "a/1 and 1 more" in text(f"--inventory {tmp_path}/inventory", run, JOB, status=1)


def test_the_text_is_short_and_the_worst_comes_first(tmp_path):
    polls = (launch("polling", 200 + n) for n in range(30))
    recording = trace(tmp_path, *polls, launch("synced", 264))
    shown = text("--device h20", recording, JOB, status=1)
    assert re.findall("^(TOO LARGE|SUSPECT) +(.*)", shown, re.M) == [
        ("TOO LARGE", "synced"),
        ("SUSPECT", "polling: 30 launches, such as polling"),
    ]
    assert "31 distinct launches: 1 too large, 30 suspect." in shown
    assert text("--device h20 --long", recording, JOB, status=1).count("SUSPECT") == 30


def test_code_that_cannot_be_read_is_not_called_free_of_waits():
    shown = text("--device h20", FIXTURES / "job.log")
    assert "5 kernels: 5 with unknown waits." in shown
    assert "--persistent names those that wait" in shown
    line = "--device h20 --as-shown --threads 1024 --blocks 157 --kernel plain"
    assert findings(audit(line, FIXTURES / "job.log", status=3)) == {"plain": "unexamined"}


def test_a_gpu_that_can_load_nothing_is_no_clean_audit(run):
    for inputs in [JOB], [JOB, f"{FIXTURES}-waits/cuda12_sm_70.cubin"]:
        row = only(str(JOB), audit("--device v100", *inputs, status=1))
        assert row["cause"].startswith("no image that sm_70 can load: built for sm_90")
    assert "no image" in only("synced", audit("--device v100", run, JOB, status=1))["cause"]
    assert "3 distinct launches: 3 too large" in text(
        "--catalog --vendor amd --persistent plain", run, JOB, status=1
    )
    assert "v100" not in {row["device"] for row in audit("--catalog", run, JOB, status=1)}


def test_a_gpu_that_compiles_the_ptx_has_the_waits_of_the_other_targets(run):
    row = only("synced", rows := audit("--device b200", JOB))
    assert (row["waits"], row["capacity"], row["capacity_max"]) == ("grid_sync", 0, 2 * 148)
    assert "plain" not in findings(rows)
    assert "only PTX can run there" in text("--device b200", JOB)
    assert only("synced", audit("--device b200", run, JOB, status=3))["finding"] == "suspect"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "needs a build, a recording"),
        ("libjob.so --device h20 --catalog", "only one of"),
        ("libjob.so --device sm_90", "give --sms"),
        ("libjob.so --device h20 --persistent synched", "'synched' matches no kernel"),
        ("libjob.so --device h20 --kernel synched", "no kernel matches"),
        ("libjob.so missing.so --device h20", "missing.so"),
        ("libjob.so cut.json", "cut.json"),
        ("libjob.so . --device h20", "cut.json"),
        ("--html trace.json libjob.so --device h20", "would replace 'trace.json'"),
        ("libjob.so trace.json", "does not say which GPU"),
        ("libjob.so --device h20 --sm-margin 78", "--sm-margin"),
        ("libjob.so --device h20 --html no/such/page.html", "no/such/page.html"),
        ("libjob.so --device h20 --html - --json", "not both"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, line, cause):
    shutil.copy(JOB, tmp_path)
    recording = trace(tmp_path, launch("synced", 1), gpus=[])
    (tmp_path / "cut.json").write_bytes(recording.read_bytes()[:-20])
    result = occ(f"audit {line}", status=None, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    (message,) = result.stderr.splitlines()
    assert cause in message


def test_an_input_without_code_for_the_gpu_is_a_finding_however_it_is_named(tmp_path):
    odd = shutil.copy(FIXTURES / "sm_80.cubin", tmp_path / "tab\tbed.cubin")
    metadata = next(FIXTURES.glob("triton/*/*.hsaco")).with_suffix(".json")
    for unloadable in odd, metadata:
        for inputs in (unloadable, JOB), (JOB, unloadable), (JOB, unloadable, JOB):
            rows = audit("--device h20", *inputs, status=1)
            assert [row["finding"] for row in rows].count("limit") == 4
            assert [row["finding"] for row in rows].count("too_large") == 1
