"""occ inspect --baseline"""

import json
import os
import subprocess

import pytest
from readers import H100, contents, host_object, inspect, occ, written


def log_of(path, arch="sm_90", **kernels):
    entry = "[1/2] ptxas info : Compiling entry function '{}' for '" + arch + "'\n"
    entry += "[1/2] ptxas info : Used {} registers, used 1 barriers\n"
    return written(path, "".join(entry.format(*item) for item in kernels.items()).encode())


def saved(path, rows, encoding="utf-8"):
    return written(path, json.dumps(rows).encode(encoding))


def gate(new, old, *more, **options):
    return occ("inspect", new, "--as-shown", "--baseline", old, *more, **options).stderr


def rows_of(path, *rows):
    """A baseline in JSON, of (name, registers, other keys)."""
    common = {"target": "sm_90", "static_smem": 0, "barriers": 1}
    return saved(
        path, [{"name": name, "regs": regs, **common, **more} for name, regs, more in rows]
    )


def nvcc(folder, source, *flags):
    folder.mkdir()
    (folder / "k.cu").write_text(source)
    command = [f"{os.environ['CUDA_HOME']}/bin/nvcc", "-cubin", "-arch=sm_90", *flags, "k.cu"]
    subprocess.run(command, cwd=folder, check=True)
    return folder / "k.cubin"


@pytest.mark.parametrize("form", ["build", "json", "rated json", "utf-16", "pipe"])
def test_a_lost_block_is_named_with_its_cause(tmp_path, form):
    old = log_of(tmp_path / "old.log", grew=64, slack=50, shrank=128)
    new = log_of(tmp_path / "new.log", grew=72, slack=64, shrank=64, added=255)
    stdin = b""
    if form == "pipe":
        old, stdin = "-", old.read_bytes()
    elif form != "build":
        rows = inspect(old, *(H100 if form == "rated json" else ()))
        old = saved(tmp_path / "old.json", rows, form if form == "utf-16" else "utf-8")
    # 65,536 registers hold 4 blocks of 256 threads at 56 or 64, and 3 at 72.
    assert gate(new, old, "--threads", 256, status=1, stdin=stdin).splitlines() == [
        "occ: grew (sm_90): blocks per SM fell from 4 to 3 with 256 threads, "
        "limited by registers: registers 64 to 72",
        "occ: --baseline lacks 1 of 4 kernels, which are not compared",
        "occ: --baseline fails for 1 of 3 kernels",
    ]


def test_a_smaller_largest_block_hides_no_loss(tmp_path):
    old, new = log_of(tmp_path / "old.log", k=64), log_of(tmp_path / "new.log", k=128)
    assert "from 1 to 0 with 1024 threads" in gate(new, old, status=1)


def test_every_loss_is_named(tmp_path):
    names = [f"k{i}" for i in range(30)]
    old = log_of(tmp_path / "old.log", **dict.fromkeys(names, 32))
    new = log_of(tmp_path / "new.log", **dict.fromkeys(names, 40))
    assert gate(new, old, status=1).count("fell from 2 to 1") == 30


@pytest.mark.parametrize("build", ["libkernels.so", "gfx942.hsaco", "gfx1100.hsaco", "triton"])
def test_a_build_passes_against_itself(tmp_path, build):
    assert "baseline" not in gate(build, build)
    old = saved(tmp_path / "old.json", inspect(build))
    assert "baseline" not in gate(build, old) + occ("inspect", build, "--baseline", old).stderr


def test_a_device_compares_the_images_that_it_loads(tmp_path):
    old = saved(tmp_path / "old.json", inspect(log_of(tmp_path / "old.log", "sm_80", k=32)))
    new = log_of(tmp_path / "new.log", "sm_86", k=64)
    assert "k (sm_80): it no longer has an image that sm_80 loads" in gate(new, old, status=1)
    assert "from 6 to 4" in gate(new, old, "--device", "rtx-3090", "--threads", 256, status=1)


SOURCE = """
#define BODY { __shared__ float s[N]; s[threadIdx.x] = *x; __syncthreads(); *x = s[1]; }
namespace { __global__ void hidden(float *x) BODY }
template <class F> __global__ void run(F, float *x) BODY
static void launch(float *x) { run<<<1, 1>>>([] __device__() {}, x); }
void go(float *x) { hidden<<<1, 1>>>(x); launch(x); }
extern "C" __global__ void CLUSTERS grouped(float *x) { *x = 1; }
"""


def test_real_builds_in_two_folders(tmp_path):
    old = nvcc(tmp_path / "old", SOURCE, "--extended-lambda", "-DN=256", "-DCLUSTERS=")
    flags = "--extended-lambda", "-DN=12000", "-DCLUSTERS=__cluster_dims__(8)"
    new = nvcc(tmp_path / "new", SOURCE, *flags)
    rows = inspect(old)
    assert {row["name"] for row in rows} & {row["name"] for row in inspect(new)} == {"grouped"}
    for baseline in old, saved(tmp_path / "old.json", rows):
        # 228 KiB hold four blocks of 48,000 bytes and the driver's 1,024.
        text = gate(new, baseline, *H100, "--threads", 256, status=1)
        assert text.count("fell from 8 to 4") == 2 and "fails for 3 of 3" in text
        # An H100's 132 SMs hold 1,056 such blocks, and no cluster of 8 reaches all the SMs.
        assert "grouped (sm_90): the capacity fell from 1056 to" in text
        text = gate(new, baseline, "--kernel", "grouped", "--threads", 256, status=3)
        assert "cluster size 0 to 8" in text and "give --device" in text


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            "__nv_static_31__0a92db42_4_s_cu_3a79cabb_26196__Z4statPf",
            "__nv_static_30__00e4a9a4_4_s_cu_6685e4cc_2665__Z4statPf",
        ),
        ("_ZL4statPf.intern.b5093e85ae4f0733", "_ZL4statPf.intern.47f2cfe23822388f"),
        ("_ZN3cub17CUB_200800_SM_9004scanEPf", "_ZN3cub21CUB_300000_SM_800_9004scanEPf"),
        ("_ZN6thrust16_V_300200_SM_9004sortEPf", "_ZN6thrust20_V_300200_SM_800_9004sortEPf"),
        ("_Z4gemmPf", "_Z4gemmPfi"),
    ],
)
def test_a_symbol_that_changes_is_still_the_same_kernel(tmp_path, old, new):
    old = rows_of(tmp_path / "old.json", (old, 64, {}))
    assert "from 1 to 0" in gate(log_of(tmp_path / "new.log", **{new: 72}), old, status=1)
    assert gate(log_of(tmp_path / "new.log", **{new: 64}), old) == ""


def test_a_kernel_that_may_have_been_renamed(tmp_path):
    old = log_of(tmp_path / "old.log", kept=32, before=32)
    text = gate(log_of(tmp_path / "new.log", kept=32, after=64), old, status=3)
    assert "after (sm_90): if it is before renamed, blocks per SM fell from 2 to 1" in text
    assert gate(log_of(tmp_path / "new.log", kept=32, after=24), old) == ""
    assert "lacks 1 kernel of" in gate(log_of(tmp_path / "new.log", kept=32), old)


def test_a_kernel_that_is_gone_may_be_in_damaged_code(tmp_path):
    (tmp_path / "new").mkdir()
    log_of(tmp_path / "new/k.log", kept=32)
    cubin = contents("sm_90.cubin")
    host_object(tmp_path, cubin[: len(cubin) // 2] + bytes(64) + cubin).rename(tmp_path / "new/x.o")
    old = saved(
        tmp_path / "old.json",
        inspect(tmp_path / "new") + [{"name": "gone", "regs": 8, "target": "sm_90"}],
    )
    assert "a part that cannot be read" in gate(tmp_path / "new", old, status=3)


def test_a_copy_does_not_pass_as_its_heavier_twin(tmp_path):
    for side, registers in ("old", (32, 64)), ("new", (64, 32)), ("both", (64, 64)):
        (tmp_path / side).mkdir()
        for name, count in zip("ab", registers, strict=True):
            log_of(tmp_path / side / f"{name}.log", k=count)
    for side in "new", "both":
        assert "fails for 1 of 2" in gate(tmp_path / side, tmp_path / "old", status=1)
    assert "fails for 1 of 2" in gate(tmp_path / "old", tmp_path / "old/a.log", status=1)


def test_what_is_excluded_is_left_out_of_both_builds(tmp_path):
    for side in "old", "new":
        (tmp_path / side).mkdir()
        log_of(tmp_path / side / "k.log", k=32)
        written(tmp_path / side / "cut.cubin", contents("sm_90.cubin")[:200])
    assert "cut.cubin" in gate(tmp_path / "new", tmp_path / "old", status=2)
    assert "--baseline" not in gate(tmp_path / "new", tmp_path / "old", "--exclude", "cut.*")


def test_thousands_of_copies_of_one_name(tmp_path):
    rows = [("k", 32, {"static_smem": size}) for size in range(20000)]
    entry = "ptxas info : Compiling entry function 'k' for 'sm_90'\n"
    entry += "ptxas info : Used {} registers, used 1 barriers, {} bytes smem\n"
    text = "".join(entry.format(64 if size == 77 else 32, size) for size in range(20000))
    new = written(tmp_path / "new.log", text.encode())
    assert "fails for 1 of 20000" in gate(new, rows_of(tmp_path / "old.json", *rows), status=1)


@pytest.mark.parametrize("device", [(), H100])
def test_a_dropped_image_is_a_loss(tmp_path, device):
    old = rows_of(tmp_path / "old.json", ("k", 32, {}), ("other", 32, {}))
    (tmp_path / "new").mkdir()
    log_of(tmp_path / "new/k.log", "sm_80", k=32)
    log_of(tmp_path / "new/other.log", other=32)
    assert "no longer has an image that sm_90" in gate(tmp_path / "new", old, *device, status=1)


@pytest.mark.parametrize("device", [(), ("--device", "rtx-3090")])
def test_the_image_that_takes_a_dropped_ones_place_is_compared(tmp_path, device):
    rows = ("k", 64, {"target": "sm_80"}), ("k", 32, {"target": "sm_86"})
    old, new = rows_of(tmp_path / "old.json", *rows), log_of(tmp_path / "new.log", "sm_80", k=64)
    assert "from 6 to 4" in gate(new, old, "--threads", 256, *device, status=1)


def test_a_suffix_on_the_target_hides_no_loss(tmp_path):
    old, new = log_of(tmp_path / "old.log", k=32), log_of(tmp_path / "new.log", "sm_90a", k=64)
    assert "from 2 to 1" in gate(new, old, status=1)


def test_without_a_block_size_each_is_tried(tmp_path):
    old, new = log_of(tmp_path / "old.log", k=40), log_of(tmp_path / "new.log", k=64)
    # Both hold one block of 1,024 threads. The registers hold 48 and 32 warps.
    assert "not given, and blocks per SM fell from 2 to 1 with 768" in gate(new, old, status=3)
    assert gate(new, old, "--threads", 1024) == ""


def test_launch_bounds_hide_no_loss(tmp_path):
    source = """extern "C" __global__ void __launch_bounds__(128) k(float *x)
        { __shared__ float s[12000]; s[threadIdx.x] = *x; __syncthreads(); *x = s[1]; }"""
    new = nvcc(tmp_path / "new", source)
    unbounded = rows_of(tmp_path / "unbounded.json", ("k", 16, {}))
    bounded = rows_of(tmp_path / "bounded.json", ("k", 16, {"max_threads": 128}))
    assert "from 16 to 4 with 128" in gate(new, unbounded, status=1)
    assert "from 16 to 4 with 128" in gate(new, bounded, "--threads", 256, status=1)


def test_a_figure_that_is_no_longer_shown(tmp_path):
    source = 'extern "C" __global__ void k(float *x) {{ {} s[threadIdx.x] = *x; *x = s[1]; }}'
    old = nvcc(tmp_path / "old", source.format("__shared__ float s[32];"))
    new = nvcc(tmp_path / "new", source.format("extern __shared__ float s[];"))
    for baseline in old, saved(tmp_path / "old.json", inspect(old)):
        assert "give --smem" in occ("inspect", new, "--baseline", baseline, status=3).stderr
        occ("inspect", new, "--baseline", baseline, "--smem", 128)


def test_static_shared_memory_that_grows_beside_unknown_dynamic(tmp_path):
    old = rows_of(tmp_path / "old.json", ("k", 32, {}))
    text = log_of(tmp_path / "new.log", k=32).read_text()
    new = written(
        tmp_path / "new.log", text.replace("barriers", "barriers, 16384 bytes smem").encode()
    )
    line = "inspect", new, "--baseline", old, "--threads", 256
    assert "give --smem" in occ(*line, status=3).stderr
    assert "from 2 to 1" in occ(*line, "--smem", "100K", status=1).stderr
    occ(*line, "--smem", 0)


def test_fewer_registers_may_starve_a_setmaxnreg(tmp_path):
    rows = inspect("setmaxnreg.cubin", *H100, "--as-shown")
    assert gate("setmaxnreg.cubin", saved(tmp_path / "same.json", rows), *H100, status=0) == ""
    old = saved(tmp_path / "old.json", [{**row, "regs": row["regs"] + 1} for row in rows])
    assert "give --device" in gate("setmaxnreg.cubin", old, status=3)


def test_in_cu_mode_a_block_count_is_of_half_a_wgp(tmp_path):
    (row,) = inspect("gfx1100.hsaco", "--kernel", "plain", "--threads", 256)
    old = saved(tmp_path / "old.json", [{**row, "cu_mode": True, "blocks_per_sm": 5}])
    # A WGP holds 64 waves of 32 lanes, which are 8 such blocks.
    assert "fell from 10 to 8" in gate("gfx1100.hsaco", old, "--kernel", "plain", status=1)


def test_more_dynamic_shared_memory_than_recorded_is_a_loss(tmp_path):
    log = log_of(tmp_path / "k.log", k=32)
    old = saved(tmp_path / "old.json", inspect(log, "--threads", 128, "--smem", "48K"))
    assert "from 4 to 2" in gate(log, old, "--smem", "100K", status=1)


def test_figures_in_doubt_do_not_pass():
    assert "is uncertain" in gate("relocatable.cubin", "relocatable.cubin", status=3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[{"name": "plain", "regs": 8', "bad JSON"),
        ('[{"name": "plain"}]', 'entry 1: it needs "name" and "regs"'),
        ('[{"name": "plain", "regs": 8}, 7]', "entry 2"),
        ('[{"name": "plain", "regs": "8"}]', "whole number"),
        ('[{"name": "plain", "regs": 8, "threads": 0}]', "from 1 to 1024"),
        ('[{"name": "plain", "regs": 8, "target": "x86"}]', "sm_90 or gfx942"),
        ("[]", "none of these kernels"),
        ('{"verdict": "fits"}', "old.json"),
        ("", "old.json"),
        (None, "No such file"),
    ],
)
def test_a_bad_baseline_is_refused(tmp_path, text, cause):
    path = tmp_path / "old.json"
    if text is not None:
        path.write_text(text)
    message = gate("sm_90.cubin", path, status=2)
    assert "--baseline" in message and cause in message
