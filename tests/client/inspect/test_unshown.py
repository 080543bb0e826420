"""What a build does not show is a range, and hangs that are no matter of the grid."""

import json
import os
import shutil
import subprocess
import textwrap

import pytest
import recordings
from harness import OCC
from readers import FIXTURES, H100, WHEELS, ask, contents, inspect, occ, tool, written

SMS = 132
MI300X = "--device", "mi300x"


def fit(path, kernel, *arguments, status=0, device=H100):
    return ask("fit", *device, "--file", path, "--kernel", kernel, *arguments, status=status)


def fits(path, *arguments):
    command = OCC, "fit", "--file", path, *arguments
    status = subprocess.run(list(map(str, command)), cwd=FIXTURES, capture_output=True).returncode
    assert status in (0, 1, 2, 3)
    return status == 0


def test_dynamic_shared_memory_is_open_until_it_is_given():
    launch = "static_and_dynamic.cubin", "*", "--threads", 128, "--blocks"
    (row,) = inspect(launch[0])
    fit(*launch, SMS)
    answer = fit(*launch, 2 * SMS, status=3)
    assert answer["capacity"] == SMS
    # Two blocks share 228 KiB, and the driver keeps 1 KiB of each.
    room = 228 * 1024 // 2 - 1024 - row["static_smem"]
    assert any(f"up to {room} bytes; give --smem" in note for note in answer["notes"])
    fit(*launch, 2 * SMS, "--smem", room)
    fit(*launch, 2 * SMS, "--smem", room + 1, status=1)
    fit(*launch, 2 * SMS, "--as-shown")


def test_a_cubin_that_declares_none_needs_nothing_typed():
    fit("sm_90.cubin", "plain", "--threads", 128, "--blocks", 16 * SMS)


def test_an_open_figure_is_marked_and_drawn_as_read():
    (row,) = inspect("static_and_dynamic.cubin", *H100, "--threads", 128)
    assert row["open"] == ["smem"] and row["blocks_per_sm"] > 1
    text = occ("occupancy", *H100, "--file", "static_and_dynamic.cubin", "--threads", 128).stdout
    assert "allowed by the figures as read" in text
    assert f"capacity {SMS} to {row['blocks_per_sm'] * SMS} blocks" in text


def test_each_open_figure_of_a_log_is_settled_by_its_option():
    launch = "sm_90.log", "plain", "--threads", 128, "--blocks", 16 * SMS
    settled = {"--smem": 0, "--regs": 32, "--static-smem": 0, "--barriers": 1, "--cluster": 1}
    settled["--max-threads"] = 1024
    for left_out in None, *settled:
        typed = [word for pair in settled.items() if pair[0] != left_out for word in pair]
        fit(*launch, *typed, status=3 if left_out else 0)


def test_a_log_beside_a_binary_stays_as_open_as_it_is(tmp_path):
    shutil.copy(FIXTURES / "sm_90.cubin", tmp_path)
    shutil.copy(FIXTURES / "sm_90.log", tmp_path)
    fit(tmp_path, "plain", "--threads", 128, "--blocks", 16 * SMS, "--smem", 0, status=3)


@pytest.mark.parametrize(
    ("cubin", "status"), [("k.cubin", 0), ("k.sm_90.cubin", 0), ("other.cubin", 3)]
)
def test_the_ptx_beside_a_cubin_is_its_source(tmp_path, cubin, status):
    shutil.copy(FIXTURES / "sm_90.cubin", tmp_path / cubin)
    shutil.copy(FIXTURES / "kernels.ptx", tmp_path / "k.ptx")
    launch = tmp_path, "plain", "--threads", 128, "--blocks", SMS
    fit(*launch, status=status)
    fit(*launch, device=("--device", "b200"), status=3)


def assert_no_bolder(views, truth, device, threads, *unshown):
    """`unshown` is what the launch adds to the truth, and no view can know."""
    compared = 0
    for row in inspect(truth, *device):
        block = row.get("required_threads") or min(threads, row.get("max_threads") or threads)
        launch = *device, "--kernel", row["name"], "--threads", block, "--max-threads", block
        known = ask("occupancy", "--file", truth, *launch, "--as-shown", *unshown)["capacity"]
        too_many = known + row.get("cluster", 1)
        for view in views:
            assert not fits(view, *launch, "--blocks", too_many), (view, row["name"], too_many)
            compared += 1
    assert compared


@pytest.mark.parametrize("threads", [32, 256, 1024])
@pytest.mark.parametrize("device", ["a100", "h100-sxm", "b200"])
def test_no_text_says_fits_where_the_binary_does_not(device, threads):
    views = "ptxas.log", "cuobjdump.txt"
    assert_no_bolder(views, "libkernels.so", ("--device", device), threads)


@pytest.mark.parametrize("threads", [32, 256])
def test_no_text_from_before_the_link_says_fits_where_the_linked_file_does_not(threads):
    views = "prelink.log", "prelink_cuobjdump.txt", "nvlink.log", "linked_cuobjdump.txt", "caller.o"
    assert_no_bolder(views, "liblinked.so", H100, threads)


@pytest.mark.parametrize("unshown", [(), ("--smem", 40000)])
def test_no_amd_text_says_fits_where_the_code_object_does_not(unshown):
    assert_no_bolder(["gfx942.s", "gfx942.remarks"], "gfx942.hsaco", MI300X, 256, *unshown)


def test_no_triton_binary_says_fits_where_its_json_does_not(tmp_path):
    (binary,) = FIXTURES.glob("triton/*/tile_dot.cubin")
    metadata = json.loads(binary.with_suffix(".json").read_text())
    for folder in "whole", "alone":
        (tmp_path / folder).mkdir()
        shutil.copy(binary, tmp_path / folder)
    (tmp_path / "whole/tile_dot.json").write_text(json.dumps(metadata | {"shared": 200_000}))
    assert_no_bolder([tmp_path / "alone"], tmp_path / "whole", H100, 256)


def test_no_wrapped_or_cut_log_says_fits_where_the_binary_does_not(tmp_path):
    """With --smem and --cluster typed, only what the text lost can make it bold."""
    log = contents("static_and_stack.log")
    launch = *H100, "--threads", 32, "--smem", 0, "--cluster", 1, "--max-threads", 1024
    known = ask("occupancy", "--file", "static_and_stack.cubin", *launch)["capacity"]
    views = [log[:size] for size in range(len(log) + 1)]
    for width in range(20, 160):
        lines = (part for line in log.decode().splitlines() for part in textwrap.wrap(line, width))
        views.append("\n".join(lines).encode() + b"\n")
    for view in views:
        assert not fits(written(tmp_path / "view.log", view), *launch, "--blocks", known + 1), view


CLUSTERS = r"""
#define KERNEL extern "C" __global__ void
KERNEL __cluster_dims__(1, 1, 1) cluster_of_one(float *x) { x[threadIdx.x] = 1; }
KERNEL sized_at_launch() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;"); }
KERNEL needs_a_pair()
{
    __shared__ unsigned slot;
    asm volatile("tcgen05.alloc.cta_group::2.sync.aligned.shared::cta.b32 [%0], 32;"
                 :: "r"((unsigned)__cvta_generic_to_shared(&slot)));
    asm volatile("tcgen05.dealloc.cta_group::2.sync.aligned.b32 %0, 32;" :: "r"(slot));
}
KERNEL __launch_bounds__(384, 1) may_balance(float *x)
{
    if (threadIdx.x < 128)
        asm volatile("setmaxnreg.dec.sync.aligned.u32 152;");
    else
        asm volatile("setmaxnreg.inc.sync.aligned.u32 200;");
    x[threadIdx.x] = 1;
}
"""
NESTED = """
extern "C" __global__ void child(float *x) { *x = 1; }
__device__ __noinline__ void launch(float *x) { child<<<1, 1>>>(x); }
extern "C" __global__ void parent(float *x) { launch(x); }
"""
NVCC = f"{os.environ['CUDA_HOME']}/bin/nvcc"
B200 = {"device": ("--device", "b200")}


@pytest.fixture(scope="module")
def clusters(tmp_path_factory):
    source = written(tmp_path_factory.mktemp("clusters") / "k.cu", CLUSTERS.encode())
    tool(NVCC, "-cubin", "-arch=sm_100a", source, "-o", source.with_suffix(".cubin"))
    return source.with_suffix(".cubin")


def test_a_cluster_of_one_block_has_the_cap_of_clusters(clusters):
    launch = clusters, "cluster_of_one", "--threads", 128, "--blocks"
    fit(*launch, 8 * 148, **B200)
    assert fit(*launch, 16 * 148, "--cluster", 1, status=3, **B200)["capacity"] == 8 * 148


def test_a_clusters_barrier_leaves_the_size_open(clusters):
    launch = clusters, "sized_at_launch", "--threads", 128, "--smem", "200K", "--blocks", 144
    fit(*launch, status=3, **B200)
    fit(*launch, "--cluster", 2, **B200)


@pytest.mark.parametrize(("size", "status"), [(None, 3), (1, 1), (3, 1), (2, 0)])
def test_tensor_memory_of_two_blocks_needs_an_even_cluster(clusters, size, status):
    typed = ("--cluster", size) if size else ()
    fit(clusters, "needs_a_pair", "--threads", 128, "--blocks", 120, *typed, status=status, **B200)


def test_a_kernel_that_launches_others_cannot_be_cooperative(tmp_path):
    source, linked = written(tmp_path / "k.cu", NESTED.encode()), tmp_path / "linked.cubin"
    tool(NVCC, "-cubin", "-rdc=true", "-arch=sm_90", source, "-o", tmp_path / "k.cubin")
    tool(NVCC, "-dlink", "-cubin", "-arch=sm_90", tmp_path / "k.cubin", "-o", linked)
    launch = "--threads", 32, "--blocks", 1, "--launch"
    fit(linked, "parent", *launch, "cooperative", status=1)
    fit(linked, "parent", *launch[:-1])
    fit(linked, "child", *launch, "cooperative")


def test_setmaxnreg_that_only_some_warpgroups_can_meet_needs_a_run(clusters, tmp_path):
    # 152 + 152 + 200 is 3 * 168, but 152 + 200 + 200 is more.
    fit(clusters, "may_balance", "--threads", 384, "--blocks", 148, status=3, **B200)
    for regs, status in (168, 0), (160, 3):
        ran = recordings.Launch("may_balance", (148, 1, 1), (384, 1, 1), regs)
        trace = written(tmp_path / "trace.json", recordings.kineto([ran], recordings.B200))
        fit(clusters, "may_balance", "--file", trace, status=status, **B200)


def test_an_image_for_a_rare_mode_may_not_load(tmp_path):
    path = tmp_path / "k.hsaco"
    compile = "clang++-22 -x hip -nogpulib -nogpuinc --offload-device-only --no-gpu-bundle-output"
    source = written(tmp_path / "k.hip", b"__attribute__((global)) void k() {}")
    tool(*compile.split(), "-O2", "--offload-arch=gfx942:xnack+", source, "-o", path)
    launch = path, "k", "--threads", 64, "--blocks", 1
    fit(*launch, status=3, device=MI300X)
    fit(*launch, "--as-shown", device=MI300X)


def test_setmaxnreg_that_the_block_cannot_meet_never_fits():
    balanced = fit("setmaxnreg.cubin", "balanced", "--threads", 384, "--blocks", SMS)
    assert any("setmaxnreg 40, 232" in note for note in balanced["notes"])
    for grid in 1, SMS:
        launch = "--threads", 512, "--blocks", grid
        fit("setmaxnreg.cubin", "overdrawn", *launch, "--as-shown", status=3)
        fit("setmaxnreg.log", "overdrawn", *launch, status=3)


def test_a_text_without_a_target_does_not_rule_out_setmaxnreg(tmp_path):
    text = tool(WHEELS / "bin/cuobjdump", "-res-usage", "setmaxnreg.cubin")
    assert "sm_90" not in text
    path = written(tmp_path / "bare.txt", text.encode())
    answer = fit(path, "overdrawn", "--threads", 512, "--regs", 128, "--blocks", 1, status=3)
    assert any("may use setmaxnreg" in note for note in answer["notes"])


def test_a_sweep_keeps_setmaxnreg_to_its_warpgroups():
    """One warpgroup of 168 registers a thread has none to raise itself to 232."""
    launch = "--file", "setmaxnreg.cubin", "--kernel", "balanced", "--threads", 384, "--blocks", 1
    steps = ask("sweep", "--over", "threads", *H100, *launch)["curves"][0]["steps"]
    assert [step["to"] for step in steps if step["verdict"] == "fits"] == [288, 320, 352, 384]


def test_advice_never_starves_setmaxnreg():
    answer = fit("setmaxnreg.cubin", "balanced", "--threads", 384, "--blocks", 2 * SMS, status=1)
    assert not {"regs", "threads"} & set(answer.get("advice") or {})


def test_scratch_beyond_what_rocr_sets_aside_widens_the_range():
    """ROCr keeps 140 MiB: 16 bytes a lane fit in every wave slot, and 16 KiB in 140 waves."""
    launch = *MI300X, "--threads", 64, "--regs", 32, "--sgprs", 32
    free = ask("occupancy", *launch)
    assert ask("occupancy", *launch, "--scratch", 16)["capacity"] == free["capacity"]
    heavy = ask("occupancy", *launch, "--scratch", "16K")
    assert heavy["capacity"] <= 140 and heavy["capacity_max"] == free["capacity_max"]
    beside = "--blocks", 1, "--with", "threads=64,regs=32,blocks=1"
    ask("fit", *launch, *beside)
    ask("fit", *launch, *beside, "--scratch", "16K", status=3)


def test_the_scratch_of_a_build_reaches_the_model():
    (row,) = inspect("gfx942.hsaco", "--kernel", "*spilling*")
    # A CU has 32 slots, each for a wave of 64 lanes.
    taken = row["stack"] * 64 * 32 * 304
    other = 192 * 64 * 32 * 304
    assert other * 9 // 8 < 140 << 20 < taken + other
    beside = "--with", "threads=64,regs=32,scratch=192,blocks=1"
    launch = "--threads", 64, "--as-shown", "--blocks", 1, *beside
    fit("gfx942.hsaco", row["name"], *launch, device=MI300X, status=3)
    fit("gfx942.hsaco", row["name"], *launch, "--scratch", 0, device=MI300X)


def test_all_resident_holds_in_either_order():
    """Each of 100 small blocks may take an SM of its own, and a whole-SM kernel needs the rest."""
    small = "fit", *H100, "--threads", 32, "--regs", 32, "--with", "threads=1024,regs=64,blocks=32"
    ask(*small, "--blocks", 101)
    ask(*small, "--blocks", 100, "--all-resident")
    ask(*small, "--blocks", 101, "--all-resident", status=3)
