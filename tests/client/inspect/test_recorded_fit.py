"""A recorded launch as a query: alone, and joined to its build."""

import json
from dataclasses import replace

import pytest
import recordings as write
from readers import FIXTURES, ask, by_name, figures, inspect, occ, written
from recordings import A100, B200, H100, MI300X, MI350X, Gpu, Launch

FITS, DOES_NOT_FIT, REFUSED, UNCERTAIN = range(4)
ON_H100 = "--device", "h100-sxm"
# 96 registers leave room for two blocks of 256 threads.
PAIRS = Launch("allreduce", (216, 1, 1), regs=96)


@pytest.fixture
def saved(tmp_path):
    return lambda data, name="recording": written(tmp_path / name, data)


def fit(path, *options, status=FITS):
    return ask("fit", "--file", path, *options, status=status)


def room(path, *options):
    answer = ask("occupancy", "--file", path, *options)
    return answer["capacity"], answer["capacity_max"]


def complaint(path, *options):
    return occ("fit", "--file", path, *options, status=REFUSED).stderr


def built(path, name, device):
    """A launch of that kernel, as a profiler would report it."""
    (row,) = inspect(path, "--kernel", name, "--device", device)
    return Launch(row["demangled"], regs=max(row["regs"], 16), static=row["static_smem"])


@pytest.mark.parametrize(
    "writer", [write.kineto, write.nsys, write.ncu_text, write.ncu_details, write.ncu_raw]
)
def test_nothing_needs_typing(saved, writer):
    path = saved(writer([PAIRS, Launch("other")], A100))
    assert fit(path, "--kernel", "allred*")["capacity"] == 2 * 108
    fit(path, "--kernel", "allred*", "--sm-margin", 1, status=DOES_NOT_FIT)
    fit(path, "--kernel", "allred*", "--blocks", 217, status=DOES_NOT_FIT)
    # Launch bounds, which no recording shows, may rule out another block.
    other = path, "--kernel", "allred*", "--threads", 128, "--blocks", "1/sm"
    fit(*other, status=UNCERTAIN)
    assert fit(*other, "--max-threads", 256)["blocks"] == 108


@pytest.mark.parametrize("writer", [write.rocprof_json, write.rocpd])
def test_nothing_needs_typing_on_amd(saved, writer):
    # 128 of a SIMD's 512 registers leave room for four blocks of four waves, and the LDS for three.
    launch = Launch("k", (912, 1, 1), regs=128, static=4096, dynamic=16384)
    assert fit(saved(writer([launch], MI300X)))["capacity"] == 3 * 304


def test_the_gpu_is_the_catalogs_or_else_its_architecture_and_sms(saved):
    assert fit(saved(write.kineto([PAIRS], A100)))["device"] == "a100-80gb"
    for gpu in Gpu("NVIDIA X1", 8, 0, 50), replace(A100, sms=50), Gpu("0", 8, 0, 50):
        answer = fit(saved(write.kineto([PAIRS], gpu)), status=DOES_NOT_FIT)
        assert (answer["device"], answer["capacity"]) == ("sm_80", 100)
    either = Gpu("NVIDIA GeForce RTX 3080", 8, 6, 70)
    assert room(saved(write.kineto([PAIRS], either)), "--barriers", 1) == (140, 140)


def test_an_unknown_gpu_is_asked_for(saved):
    path = saved(write.kineto([PAIRS]))
    assert "does not say which GPU made it: give --device" in complaint(path)
    # The registers may be those of another architecture's code.
    fit(path, "--device", "a100", status=UNCERTAIN)
    fit(path, "--device", "a100", "--as-shown")
    mixed = saved(write.kineto([PAIRS, replace(PAIRS, device=1)], A100, H100))
    assert "different GPUs" in complaint(mixed)
    fit(mixed, "--device", "a100")
    nameless = Gpu("AMD Radeon Graphics", 11, 0, 6, "gfx1103")
    assert "not in the catalog" in complaint(saved(write.kineto([PAIRS], nameless)))


def test_of_several_launches_the_largest_counts(saved):
    launches = [replace(PAIRS, grid=(blocks, 1, 1)) for blocks in (8, 217, 216)]
    path = saved(write.kineto(launches, A100))
    assert (
        "3 different launches match: using the largest" in fit(path, status=DOES_NOT_FIT)["notes"]
    )
    answers = ask("fit", "--file", path, "--variants", status=DOES_NOT_FIT)
    assert [(row["blocks"], row["answer"]["verdict"]) for row in answers] == [
        (8, "fits"),
        (217, "does_not_fit"),
        (216, "fits"),
    ]


def test_launches_of_which_none_is_the_largest_are_listed(saved):
    narrow = replace(PAIRS, grid=(800, 1, 1), block=(64, 1, 1))
    path = saved(write.kineto([PAIRS, narrow, Launch("other")], A100))
    assert "3 different launches match: choose one with --kernel" in complaint(path)
    text = complaint(path, "--kernel", "allreduce")
    assert "--threads and --blocks" in text and "800 blocks, 64 threads" in text
    assert (
        fit(path, "--kernel", "allreduce", "--threads", 64, "--barriers", 1)["capacity"] == 10 * 108
    )
    assert "the nearest name is 'allreduce'" in complaint(path, "--kernel", "alreduce")


def test_a_launch_without_a_shape_needs_one(saved):
    path = saved(write.kineto([Launch("k", call="hipGraphLaunch")], MI300X))
    assert "--blocks is missing" in complaint(path)
    fit(path, "--threads", 64, "--blocks", 304)


def test_a_cooperative_launch_is_filled_in(saved):
    path = saved(write.nsys([replace(PAIRS, grid=(217, 1, 1), call="Cooperative")], A100))
    assert "refuse" in occ("fit", "--file", path, status=DOES_NOT_FIT).stdout


def test_a_recorded_launch_can_be_the_other_kernel(saved):
    path = saved(write.kineto([PAIRS, Launch("nccl", (8, 1, 1), (512, 1, 1), 128)], A100))
    capacity, _ = room(path, "--kernel", "allreduce", "--with", f"file={path},kernel=nccl")
    assert capacity == 2 * (108 - 8)


def test_a_green_context_and_a_carveout_count(saved):
    tables = write.nsys_tables([replace(PAIRS, dynamic=4096)], A100)
    kernel = tables["CUPTI_ACTIVITY_KIND_KERNEL"][0]
    kernel["greenContextId"] = 3
    assert room(saved(write.database(tables))) == (0, 216)
    tables["TARGET_INFO_CUDA_CONTEXT_INFO"] = [
        {"processId": write.PID, "contextId": 3, "isGreenContext": 1, "numMultiprocessors": 16}
    ]
    assert room(saved(write.database(tables))) == (32, 32)
    # The smallest carve-out that holds a block is 8 KiB, and a block takes 5.
    kernel["sharedMemoryRequestedPercentage"] = 0
    assert room(saved(write.database(tables)))[0] == 16


# What a format leaves out


def test_a_trace_shows_neither_clusters_nor_barriers(saved):
    launch = replace(PAIRS, grid=(264, 1, 1))
    fit(saved(write.nsys([launch], H100)))
    trace = saved(write.kineto([launch], H100))
    fit(trace, status=UNCERTAIN)
    fit(trace, "--cluster", 1)
    fit(trace, "--as-shown")
    # An SM has 64 barriers, and a block may take 16.
    assert room(saved(write.nsys([Launch("k", block=(128, 1, 1))], H100))) == (4 * 132, 16 * 132)


def test_a_recorded_cluster_is_used(saved):
    path = saved(write.nsys([replace(PAIRS, grid=(264, 1, 1), cluster=8)], H100))
    typed = "--device", "h100-sxm", "--threads", 256, "--regs", 96, "--cluster", 8
    assert room(path)[0] == ask("occupancy", *typed)["capacity"] < 264


def test_tensor_memory_is_open_on_blackwell(saved):
    path = saved(write.nsys([replace(PAIRS, grid=(148, 1, 1))], B200))
    assert room(path) == (148, 296)
    answer = fit(path, "--blocks", 149, status=UNCERTAIN)
    assert any("--tensor-memory-max 0" in note for note in answer["notes"])
    fit(path, "--blocks", 296, "--tensor-memory-max", 0)
    assert inspect(path, "--device", "b200")[0]["open"] == ["barriers", "tensor_memory"]


def test_a_rounded_size_is_a_range(saved):
    # Four blocks of 40 KiB fill the A100's 164 KiB, with the driver's 1 KiB each. That is "40.96".
    launch = Launch("k", (432, 1, 1), dynamic=40960)
    fit(saved(write.ncu_raw([launch], A100)))
    for writer in write.ncu_text, write.ncu_details:
        path = saved(writer([launch], A100))
        assert room(path) == room(path, "--as-shown") == (324, 432)
        fit(path, "--smem", 40960)
        fit(path, "--smem", 40956)


def test_a_point_before_an_exponent_groups_no_digits(saved):
    table = write.rocprof_csv([Launch("k", static=1024)]).replace(b",1024,", b",1.024E+03,")
    assert b"E+03" in table and inspect(saved(table))[0]["static_smem"] == 1024


def test_rocm_traces_and_tables_leave_figures_open(saved):
    launch = Launch("k", (304, 1, 1), (1024, 1, 1))
    assert room(saved(write.kineto([launch], MI300X))) == (304, 608)
    table = saved(write.rocprof_csv([launch]))
    assert room(table, "--device", "mi300x") == (304, 608)
    assert room(table, "--device", "mi300x", "--smem", 0, "--regs", 32) == (608, 608)


def test_a_count_that_may_be_halved_is_a_range(saved):
    assert room(saved(write.rocprof_json([Launch("k", regs=128)], MI350X))) == (512, 1024)


def test_another_architecture_may_need_other_registers(saved):
    path = saved(write.kineto([PAIRS], A100))
    assert room(path, "--device", "a40") == (84, 168)
    assert room(path, "--device", "a40", "--as-shown") == (168, 168)
    answer = fit(path, "--device", "mi300x", status=DOES_NOT_FIT)
    assert "cannot launch: no image that gfx942 can load: recorded on sm_80" in answer["notes"]


def test_more_dynamic_memory_comes_on_top_of_a_totals_static_part(saved):
    # With the driver's 1 KiB, an A100's 164 KiB hold three blocks of 49 KiB, but one of 89.
    path = saved(write.kineto([Launch("k", (324, 1, 1), static=40960)], A100))
    assert room(path, "--smem", 49152) == (108, 324)
    assert room(path, "--smem", 49152, "--static-smem", 0) == (324, 324)
    assert room(path, "--smem", 40960) == room(path) == (432, 432)


@pytest.mark.parametrize("order", [1, -1])
def test_a_launch_does_not_settle_what_another_leaves_open(saved, order):
    def both(one, other):
        first, second = [saved(one, "one"), saved(other, "other")][::order]
        return first, "--file", second

    launch = Launch("k", (132, 1, 1), (128, 1, 1))
    barriers = write.ncu_raw([launch], H100).replace(b"launch__sm_count", b"launch__barrier_count")
    barriers = barriers.replace(b'"132","NVIDIA', b'"1","NVIDIA')
    assert room(saved(barriers), *ON_H100) == (16 * 132, 16 * 132)
    files = both(barriers, write.nsys([launch], H100))
    assert room(*files, *ON_H100) == (4 * 132, 16 * 132)
    fit(*files, *ON_H100)

    # A block of four waves may have had all of a SIMD's registers.
    launch = Launch("k", (304, 1, 1))
    files = both(write.rocprof_json([launch], MI300X), write.kineto([launch], MI300X))
    assert room(*files, "--static-smem", 0) == (304, 8 * 304)
    assert room(*files, "--regs", 32) == (304, 8 * 304)
    assert room(*files, "--as-shown") == (8 * 304, 8 * 304)
    fit(*files)


def test_a_launch_on_an_unknown_gpu_is_not_passed_over(saved):
    larger = saved(write.kineto([replace(PAIRS, grid=(217, 1, 1))]), "larger")
    path = saved(write.kineto([PAIRS], A100))
    fit(path, "--file", larger, "--device", "a100", status=DOES_NOT_FIT)


def test_a_launch_without_a_shape_is_not_passed_over(saved):
    launch = Launch("k", (304, 1, 1))
    path = saved(write.kineto([launch, replace(launch, call="hipGraphLaunch")], MI300X))
    fit(path, status=UNCERTAIN)
    fit(path, "--threads", 256, status=UNCERTAIN)
    fit(path, "--threads", 256, "--blocks", "1/sm")
    fit(path, "--as-shown", "--regs", 32)


@pytest.mark.parametrize("order", [1, -1])
def test_figures_do_not_pass_to_the_launch_before(saved, order):
    text = write.ncu_text([PAIRS, Launch("other")][::order], A100).decode()
    title = [line for line in text.splitlines() if "Context" in line][1]
    assert "has two values of launch__" in complaint(saved(text.replace(title, "").encode()))


# With the build


def test_a_launch_takes_its_builds_figures(saved):
    launch = replace(built("libkernels.so", "shared_13312", "h100-sxm"), dynamic=100)
    path = saved(write.kineto([launch, Launch("elsewhere")], H100))
    for device, options in ("h100-sxm", ()), ("a100", ("--device", "a100")):
        result = occ("inspect", "--json", path, "libkernels.so", *options)
        joined, alone = json.loads(result.stdout)
        (kernel,) = inspect("libkernels.so", "--kernel", "shared_13312", "--device", device)
        keys = "name", "arch", "regs", "static_smem", "barriers"
        assert figures([joined], *keys) == figures([kernel], *keys)
        assert figures([joined], "joined", "smem", "blocks", "file") == [
            (True, 100, 264, str(path))
        ]
        assert "joined" not in alone and "1 of 2 distinct launches" in result.stderr


def test_names_are_joined_in_each_spelling(saved):
    launch = built("libkernels.so", "allreduce<72>", "h100-sxm")
    (kernel,) = inspect("libkernels.so", "--kernel", "allreduce<72>", "--device", "h100-sxm")
    for data in (
        write.kineto([launch], H100),
        write.kineto([replace(launch, name=kernel["name"])], H100),
        write.nsys([replace(launch, name="unused", mangled=kernel["name"])], H100),
        write.ncu_text([replace(launch, name="void train::allreduce<(int)72>(float *)")], H100),
        write.ncu_raw([replace(launch, name="void allreduce<72>(float *)")], H100),
    ):
        (row,) = inspect(saved(data), "libkernels.so")
        assert (row["name"], row["joined"]) == (kernel["name"], True)
    for data in (
        write.kineto([replace(launch, name="void other::allreduce<72>(float*)")], H100),
        write.ncu_raw([replace(launch, name="void allreduce<7>(float *)")], H100),
        write.ncu_raw([replace(launch, name="void allreduce<72>(int *)", regs=255)], H100),
    ):
        assert "joined" not in inspect(saved(data), "libkernels.so")[0]


def test_a_symbol_chooses_a_launch_that_was_recorded_by_its_other_name(saved):
    path = saved(write.kineto([built("libkernels.so", "allreduce<8>", "a100"), PAIRS], A100))
    fit(path, "--file", "libkernels.so", "--kernel", "_ZN5train*Li8E*")


def test_the_device_does_not_change_which_launches_match(saved):
    path = saved(write.kineto([built("libkernels.so", "allreduce<8>", "a100")]))
    line = path, "libkernels.so", "--kernel", "_ZN5train*"
    for device in (), ("--device", "a100"):
        rows = inspect(*line, *device)
        assert rows and not any("launches" in row for row in rows)
    # An audit lists all launches, and holds the pattern against the kernel that each one runs.
    summary = occ("audit", *line, "--device", "a100").stdout
    assert "1 distinct launch" in summary and "1 other kernel" in summary


def test_with_the_build_only_an_extended_call_may_set_a_cluster(saved):
    launch = replace(built("libkernels.so", "plain", "h100-sxm"), grid=(8 * 132, 1, 1))
    fit(saved(write.kineto([launch], H100)), "--file", "libkernels.so")
    for call in "cudaLaunchKernelExC", "cudaGraphLaunch", "-":
        path = saved(write.kineto([launch, replace(launch, call=call)], H100))
        fit(path, "--file", "libkernels.so", status=UNCERTAIN)
    smaller = replace(launch, grid=(7 * 132, 1, 1), call="-")
    fit(saved(write.kineto([launch, smaller], H100)), "--file", "libkernels.so", status=UNCERTAIN)


def test_a_heavier_recording_is_not_made_light_by_its_build(saved):
    launch = replace(built("libkernels.so", "plain", "a100"), regs=128)
    path = saved(write.kineto([launch], A100))
    assert room(path, "--file", "libkernels.so") == (2 * 108, 8 * 108)


@pytest.mark.parametrize("order", [1, -1])
def test_a_lighter_launch_does_not_hide_a_heavier_one(saved, order):
    light = replace(built("libkernels.so", "plain", "a100"), grid=(8 * 108, 1, 1))
    for heavy in replace(light, regs=128), replace(light, static=light.static + 40960):
        path = saved(write.nsys([light, heavy][::order], A100))
        fit(path, "--file", "libkernels.so", status=UNCERTAIN)


def test_a_joined_launch_does_not_speak_for_one_that_no_build_has(saved):
    (cubin,) = FIXTURES.glob("triton/*/tile_dot.cubin")
    joined = replace(built(cubin, "tile_dot", "h100-sxm"), grid=(660, 1, 1), dynamic=16384)
    # The build requires 256 threads, so this is another variant, whose barriers are not known.
    alone = replace(joined, block=(128, 1, 1))
    fit(saved(write.nsys([joined], H100)), "--file", cubin)
    fit(saved(write.nsys([alone], H100)), "--file", cubin, status=UNCERTAIN)
    both = saved(write.nsys([joined, alone], H100))
    assert "2 different launches match" in complaint(both, "--file", cubin)


def test_recorded_barriers_are_not_made_fewer_by_the_build(saved):
    launch = replace(built("libkernels.so", "plain", "h100-sxm"), block=(128, 1, 1))
    raw = write.ncu_raw([launch], H100).replace(b"launch__sm_count", b"launch__barrier_count")
    path = saved(raw.replace(b'"132","NVIDIA', b'"16","NVIDIA'))
    assert room(path, "--file", "libkernels.so", *ON_H100) == (4 * 132, 4 * 132)


@pytest.mark.parametrize("warps", [(2, 3), (3, 2)])
def test_one_variants_block_is_not_taken_for_a_launch_without_a_shape(saved, tmp_path, warps):
    (code,) = FIXTURES.glob("triton/*/tile_dot.hsaco")
    for number, count in enumerate(warps):
        folder = tmp_path / "cache" / str(number)
        folder.mkdir(parents=True)
        threads = bytes([64 * count])
        key = b".max_flat_workgroup_size\xcc"  # then one byte
        written(folder / code.name, code.read_bytes().replace(key + b"\x80", key + threads))
        metadata = json.loads(code.with_suffix(".json").read_text()) | {"num_warps": count}
        (folder / "tile_dot.json").write_text(json.dumps(metadata))
    path = saved(write.kineto([Launch("tile_dot", call="hipGraphLaunch")], MI300X))
    line = path, "--file", tmp_path / "cache", "--blocks", 304
    assert "--threads" in complaint(*line)
    fit(*line, "--threads", 192)


def test_a_build_that_the_device_cannot_load(saved):
    path = saved(write.kineto([built("sm_80.cubin", "plain", "a100")], A100))
    answer = fit(path, "--file", "sm_80.cubin", "--device", "h100-sxm", status=DOES_NOT_FIT)
    assert "cannot launch: no image that sm_90 can load: built for sm_80" in answer["notes"]


def test_a_recording_knows_the_registers_of_ptx(saved):
    path = saved(write.kineto([Launch("plain", (8, 1, 1))], B200))
    fit(path, "--file", "ptx.fatbin")


def test_a_rocm_trace_gets_its_registers_from_the_build(saved):
    name = next(name for name, row in by_name("gfx942.hsaco").items() if row["static_smem"])
    path = saved(write.kineto([Launch(name, block=(64, 1, 1), dynamic=512)], MI300X))
    typed = "--kernel", name, "--device", "mi300x", "--threads", 64, "--smem", 512
    assert room(path, "--file", "gfx942.hsaco") == room("gfx942.hsaco", *typed)


def test_a_kernel_that_was_not_recorded_comes_from_the_build(saved):
    path = saved(write.kineto([PAIRS], A100))
    typed = "--kernel", "plain", "--device", "a100", "--threads", 256
    assert room(path, "--file", "libkernels.so", *typed) == (8 * 108, 8 * 108)


def test_a_name_joins_in_the_words_of_nvidias_demangler(saved):
    """The name is what cu++filt 13.2 makes of the last symbol."""
    symbol = "_ZN1a12_GLOBAL__N_14eachIZ4hostIfEvRKT_EUliE{}_NS0_4PackIPKcLm3EEELb{}ELin1EEEvS3_T0_"
    symbols = symbol.format("", 1), symbol.format("0", 0), symbol.format("0", 1)
    name = (
        "void a::<unnamed>::each<void host<float>(const T1 &)::[lambda(int) (instance 2)], "
        "a::<unnamed>::Pack<const char *, (unsigned long)3>, (bool)1, (int)-1>(T1, T2)"
    )
    entry = (
        "ptxas info : Compiling entry function '{}' for 'sm_80'\nptxas info : Used 32 registers\n"
    )
    log = saved("".join(map(entry.format, symbols)).encode(), "log")
    assert inspect(saved(write.ncu_raw([Launch(name)], A100)), log)[0]["name"] == symbols[-1]


def test_the_carveout_that_a_launch_ran_with_counts(saved):
    # A block takes 25 KiB with the driver's one, so 32 KiB hold one and 64 KiB two.
    launch = Launch("k", (132, 1, 1), regs=16, dynamic=24576)
    tables = write.nsys_tables([launch], H100)
    (kernel,) = tables["CUPTI_ACTIVITY_KIND_KERNEL"]
    kernel["sharedMemoryExecuted"] = 32768
    assert room(saved(write.database(tables)), "--barriers", 1) == (132, 132)
    size = b"Shared Memory Configuration Size  Kbyte  65.54\n    # SMs"
    assert room(saved(write.ncu_text([launch], H100).replace(b"# SMs", size)), "--barriers", 1) == (
        264,
        264,
    )
    # The driver's own choice costs no block, and is made anew for another launch.
    kernel["dynamicSharedMemory"] = 0
    assert room(saved(write.database(tables)), "--barriers", 1, "--smem", 24576)[1] == 8 * 132


def test_a_graph_without_its_kernels_leaves_a_doubt(saved):
    tables = write.nsys_tables([PAIRS], A100) | {"CUPTI_ACTIVITY_KIND_GRAPH_TRACE": [{"start": 1}]}
    answer = fit(saved(write.database(tables)), status=UNCERTAIN)
    assert any("--cuda-graph-trace=node" in note for note in answer["notes"])
    fit(saved(write.database(tables)), "--as-shown")


def test_a_recorded_cluster_of_one_block_is_a_cluster(saved):
    launch = Launch("k", block=(128, 1, 1), cluster=1)
    assert room(saved(write.nsys([launch], H100)), "--barriers", 1)[0] == 8 * 132
