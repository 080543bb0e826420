"""occd-gpu-check on the stand-in. The steps of torch get their inputs ready made."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from audited_job import JOB, launch, trace
from harness import BUILD, OCC, eventually, occ_json
from machine import is_alive
from recordings import H100, Launch, kineto, record
from standin import MIB, Node, gpu

CHECK = BUILD / "bin/occd-gpu-check"
PARTS = BUILD / "libexec/occd/check"
SMALL = {"sms": 4, "free_memory": MIB}
IN_PYTHON = ("torch_kernels", "torch_trace", "triton", "watched")


def check(node, tmp_path, *options, status, **env):
    """Gives the verdict and the detail of each step."""
    env = {**os.environ, "PYTHON": "absent", **node.write(tmp_path / "node"), **env}
    command = [CHECK, *options, "the results"]
    result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert result.returncode == status, result
    assert (tmp_path / "the results/summary.txt").read_text() == result.stdout
    assert node.violations() == []
    lines = re.findall(r"^(\w+) +(passed|not run|FAILED) +\d+ s  (.*)", result.stdout, re.M)
    return {name: (verdict, detail) for name, verdict, detail in lines}


def having(verdict, steps):
    return {name for name, (found, _) in steps.items() if found == verdict}


def test_a_sound_card_passes_without_python(tmp_path):
    steps = check(Node(gpu("h100", **SMALL)), tmp_path, status=0)
    assert having("passed", steps) == {"devices", "selftest", "tutorial", "driver", "pdl", "system"}
    assert having("not run", steps) == {"reduce", *IN_PYTHON}
    assert steps["tutorial"][1] == "4 of 4 blocks were resident together, and then 4 of 5"
    assert json.loads((tmp_path / "the results/selftest.json").read_text())["passed"]
    assert (tmp_path / "the results/pdl.svg").exists()


def test_an_amd_card_gets_the_steps_that_are_not_nvidias(tmp_path):
    steps = check(Node(gpu("mi210", **SMALL)), tmp_path, status=0, PYTHON=sys.executable)
    assert having("passed", steps) == {"devices", "selftest", "system"}
    assert "has no torch" in steps["torch_trace"][1]


def test_the_tutorials_grid_that_is_not_resident_fails_and_the_rest_go_on(tmp_path):
    """A count on a busy GPU does not lower the capacity, so occ goes on promising the dead SM."""
    steps = check(Node(gpu("a100", dead_sms=1, busy=True, **SMALL)), tmp_path, "--force", status=1)
    assert having("FAILED", steps) == {"selftest", "tutorial"} and steps["driver"][0] == "passed"
    assert steps["tutorial"][1].startswith("3 of 4 blocks")


def test_a_step_that_hangs_is_ended_and_all_end_within_eight_minutes(tmp_path):
    """The timeout on its PATH notes each deadline, and gives the tutorial a driver that hangs."""
    node = Node(gpu("t4", **SMALL))
    hanging = Node(*node.devices).fault("cuLaunchKernel", "hang").write(tmp_path / "hanging")
    (tmp_path / "timeout").write_text(f"""#!/bin/sh
        echo "$3" >>{tmp_path}/deadlines
        limit=$3 && shift 3
        [ "$4" != tutorial ] || limit=3 OCCD_STANDIN={hanging["OCCD_STANDIN"]}
        exec {shutil.which("timeout")} -s KILL $limit "$@"
    """)
    (tmp_path / "timeout").chmod(0o755)
    steps = check(node, tmp_path, status=1, PATH=f"{tmp_path}:{os.environ['PATH']}")
    assert having("FAILED", steps) == {"tutorial"} and "did not end" in steps["tutorial"][1]
    assert steps["driver"][0] == "passed" and len(steps) == 11
    assert sum(map(int, (tmp_path / "deadlines").read_text().split())) < 8 * 60 - 10
    pids = {line.split()[0] for line in (tmp_path / "hanging/calls.log").read_text().splitlines()}
    eventually(lambda: pids and not any(map(is_alive, pids)))


@pytest.mark.parametrize("cards", [[], [gpu("t4", busy=True)]], ids=["none", "busy"])
def test_without_a_free_gpu_it_exits_4_and_launches_nothing(tmp_path, cards):
    node = Node(*cards)
    check(node, tmp_path, status=4)
    assert not [call for call in node.calls() if "Ctx" in call]


@pytest.mark.parametrize("arguments", [[], ["a", "b"], ["--forse", "a"], ["."]])
def test_bad_usage_and_a_folder_that_has_files_are_refused(tmp_path, arguments):
    (tmp_path / "summary.txt").write_text("mine")
    result = subprocess.run([CHECK, *arguments], cwd=tmp_path, capture_output=True)
    assert (result.returncode, bool(result.stderr)) == (2, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(("ratio", "status"), [(0.8999, 1), (0.9, 0), (1.04, 0), (9e-05, 1)])
def test_the_sum_is_held_against_nine_tenths_of_a_copy(tmp_path, serve, ratio, status):
    """The stand-in's clock cannot be slow, so a script plays occ."""
    result = json.dumps({"reduce": {"n": 1 << 28, "copy_gbps": 3000.0, "copy_ratio": ratio}})
    (tmp_path / "occ").write_text(f"#!/bin/sh\necho '{result}'\n")
    (tmp_path / "occ").chmod(0o755)
    command = [shutil.copy(CHECK, tmp_path), "--step", "reduce"]
    env = {**os.environ, "OCCD_SOCKET": str(serve().socket)}
    assert subprocess.run(command, cwd=tmp_path, env=env).returncode == status


def test_the_bounded_kernel_has_the_tutorials_capacity():
    """docs/tutorial.md has these figures."""
    cubin = PARTS / "normalize-sm_90.cubin"
    for device, capacity in ("h100-sxm", 132), ("h20", 78):
        answer = occ_json(f"occupancy --file {cubin} --threads 1024 --device {device}")
        assert (answer["capacity"], answer["limiters"]) == (capacity, ["registers"])


def in_python(daemon, directory, code, **env):
    """Runs code that has the module of the steps as `steps`."""
    command = [sys.executable, "-c", f"import frameworks as steps\n{code}", "step", OCC]
    env = {**daemon.env, "OCCD_SOCKET": str(daemon.socket), **env}
    env["PYTHONPATH"] = f"{PARTS}:{directory}"
    return subprocess.run(command, cwd=directory, env=env, stdout=subprocess.PIPE, text=True)


@pytest.fixture(scope="module")
def torch_library(tmp_path_factory):
    """A library of two fatbins: the probes' kernels and the tutorial's."""
    folder = tmp_path_factory.mktemp("library")
    nvcc = Path(os.environ["OCCD_NVCC"])
    lines = ['.section .nv_fatbin, "a"']
    for name, path in (
        ("probes", BUILD / "kernels/sm_{}.cubin"),
        ("tutorial", PARTS / "normalize-sm_{}.cubin"),
    ):
        images = [f"--image3=kind=elf,sm={sm},file={str(path).format(sm)}" for sm in (80, 90)]
        fatbin = folder / f"{name}.fatbin"
        subprocess.run(
            [nvcc.with_name("fatbinary"), f"--create={fatbin}", "--compress=false", *images],
            check=True,
        )
        lines += [".balign 4096", f'.incbin "{fatbin}"']
    command = [
        "cc",
        "-shared",
        "-nostdlib",
        "-x",
        "assembler",
        "-",
        "-o",
        folder / "libtorch_cuda.so",
    ]
    subprocess.run(command, input="\n".join(lines) + "\n", text=True, check=True)
    return folder


@pytest.mark.parametrize(
    ("preset", "flaw"), [("h100", {}), ("a100", {}), ("h100", {"barrier_pool": 32})]
)
def test_torchs_kernels_are_held_against_the_driver(serve, tmp_path, torch_library, preset, flaw):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/__init__.py").write_text("raise ImportError")
    (tmp_path / "torch/lib").symlink_to(torch_library)
    result = in_python(serve(gpu(preset, **flaw)), tmp_path, "steps.torch_kernels()")
    found = json.loads((tmp_path / "torch_kernels.json").read_text())
    # 30 steps of registers, 5 of barriers, hold, reduce, add and normalize.
    assert (result.returncode, found["fatbins"], found["kernels"]) == (bool(flaw), 2, 39)
    assert found["launches"] == 3 * 39
    assert {row["occ"]["name"] for row in found["differences"]} == {
        f"census_32_b{barriers}" for barriers in (2, 3, 4, 8, 16) if flaw
    }


@pytest.mark.parametrize(
    ("launches", "status", "words"),
    [
        ([launch("synced", 264, cooperative=True), *[launch("gemm", 9000)] * 2], 0, "3 of 3"),
        ([launch("synced", 265, cooperative=True)], 1, "exits 1"),
        ([], 77, "CUPTI"),
    ],
)
def test_a_trace_that_finished_must_pass_the_audit(serve, tmp_path, launches, status, words):
    code = (
        f"steps.end_step(*steps.audit_trace(steps.Path('{trace(tmp_path, *launches)}'), '{JOB}'))"
    )
    result = in_python(serve(), tmp_path, code)
    assert (result.returncode, words in result.stdout) == (status, True), result


@pytest.mark.parametrize("preset", ["a100", "h100", "rtx5090", "mi300x"])
def test_tritons_barrier_is_found_and_judged(serve, tmp_path, preset):
    """The launch is played by hand: blocks of four warps fill the slots of an SM for warps."""
    card = gpu(preset, sms=4)
    amd = card.vendor == "amd"
    target = ("hip", card.arch, 64) if amd else ("cuda", int(card.arch[3:]), 32)
    held = 4 * (8 if amd else card.threads_per_sm // 128)
    code = f"""
import os, triton, triton_barrier
from triton.backends.compiler import GPUTarget
types = dict(arrived="*i32", seen="*i32", POLLS="constexpr")
source = triton.compiler.ASTSource(triton_barrier.bounded_barrier, types, dict(POLLS=steps.POLLS))
triton.compile(source, target=GPUTarget(*{target}), options=dict(num_warps=4))
for held in {held}, {held - 1}:
    print(*steps.audit_barrier(os.environ["TRITON_CACHE_DIR"], lambda grid: grid <= held))
"""
    result = in_python(serve(card), tmp_path, code, TRITON_CACHE_DIR=str(tmp_path / "cache"))
    assert result.stdout.splitlines() == [
        f"0 {held} programs were resident together and {held + 1} were not, as the audit says",
        f"1 {held} programs were not all resident",
    ]


@pytest.mark.parametrize(
    ("flaw", "traced", "fault"),
    [
        ({}, 1, "[]"),
        ({}, 2, "the record lacks some"),
        ({"lost": 1}, 1, "launches are lost (limit)"),
        ({"finished": False}, 1, "not known to have finished"),
    ],
)
def test_a_watched_jobs_record_is_held_against_its_trace(serve, tmp_path, flaw, traced, fault):
    (tmp_path / "record").mkdir()
    (tmp_path / "record/job.jsonl").write_bytes(record([Launch("gemm")], H100, **flaw))
    (tmp_path / "trace.json").write_bytes(kineto([Launch("gemm")] * traced, H100))
    code = "print(*steps.compare_record(steps.Path('record'), steps.Path('trace.json')))"
    output = in_python(serve(), tmp_path, code).stdout
    assert fault in output and "1 launches of 1 kernels (1 read)" in output
