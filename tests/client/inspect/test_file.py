"""--file and --kernel, in every command that takes them."""

import json
import shutil

import pytest
from harness import says
from readers import FIXTURES, H100, ask, inspect, occ, readelf
from standin import gpu


def fit(path, kernel, *arguments, status=0):
    return ask("fit", "--file", path, "--kernel", kernel, *arguments, status=status)


@pytest.mark.parametrize(
    "path", ["libkernels.so", "abi7_sm_90.cubin", "ptxas.log", "cuobjdump.txt"]
)
def test_fit_counts_the_reserve_once(path):
    """16 blocks of 13,312 + 1,024 bytes fit in 228 KiB. With the reserve twice it would be 15."""
    launch = *H100, "--as-shown", "--threads", 64, "--blocks"
    assert fit(path, "shared_13312", *launch, 16 * 132)["verdict"] == "fits"
    assert fit(path, "shared_13312", *launch, 16 * 132 + 1, status=1)["verdict"] == "does_not_fit"


def test_fit_honours_what_the_binary_says():
    def blocks(kernel, device="h100-sxm", threads=32, status=0):
        launch = "--device", device, "--threads", threads, "--blocks", 4
        return fit("libkernels.so", kernel, *launch, status=status)["blocks_per_sm"]

    assert blocks("plain") == 32
    assert blocks("barriers_6") == 64 // 6
    assert blocks("bounded_192", threads=256, status=1) == 0
    assert blocks("plain", "b200") == 32
    assert blocks("tensor", "b200") == 1
    fit("libkernels.so", "cluster_4", *H100, "--threads", 32, "--blocks", 132 * 32, status=3)


def test_typed_launch_bounds_do_not_loosen_the_binarys():
    launch = *H100, "--blocks", 1, "--threads"
    fit("libkernels.so", "bounded_192", *launch, 256, "--max-threads", 1024, status=1)
    fit("libkernels.so", "bounded_192", *launch, 192, "--max-threads", 128, status=1)
    fit("libkernels.so", "bounded_192", *launch, 192, "--max-threads", 1024)
    refused = occ("fit", "--file", "triton", *launch, 128, "--required-threads", 128, status=2)
    assert "--required-threads gives 128, but the kernel was built for 256" in refused.stderr


def test_fit_takes_the_launch_from_triton():
    (row,) = inspect("triton", *H100)
    typed = "--threads", 256, "--regs", row["regs"], "--smem", row["smem"]
    expected = ask("fit", *H100, *typed, "--blocks", 132)
    assert fit("triton", "tile_dot", *H100, "--blocks", 132)["limits"] == expected["limits"]
    fit("triton", "tile_dot", *H100, "--threads", 128, "--blocks", 1, status=1)


@pytest.mark.parametrize("flags", [(False, False), (False, True), (True, False)])
def test_of_triton_variants_a_cooperative_one_holds_in_any_order(tmp_path, flags):
    (binary,) = FIXTURES.glob("triton/*/tile_dot.cubin")
    metadata = json.loads(binary.with_suffix(".json").read_text())
    for folder, flag in zip("ab", flags):
        (tmp_path / folder).mkdir()
        shutil.copy(binary, tmp_path / folder)
        variant = json.dumps({**metadata, "launch_cooperative_grid": flag})
        (tmp_path / folder / "tile_dot.json").write_text(variant)
    arguments = "fit", *H100, "--blocks", 100000, "--file"
    launch = "cooperative" if any(flags) else "persistent"
    expected = occ(*arguments, binary, "--launch", launch, status=1).stdout
    assert occ(*arguments, tmp_path, status=1).stdout == expected


def test_fit_on_amd_goes_by_the_descriptor():
    assert readelf("gfx942.hsaco")["padded"]["regs"] < 10
    launch = "--device", "mi300x", "--threads", 256, "--blocks"
    assert fit("libhip.so", "padded", *launch, 304)["capacity_max"] == 2 * 304
    fit("libhip.so", "padded", *launch, 2 * 304 + 1, status=1)


def test_fit_without_final_code():
    launch = "--threads", 32, "--blocks", 1
    answer = fit("libkernels.so", "plain", "--device", "rtx-5090", *launch, status=1)
    assert says(answer, "sm_80, sm_90, sm_100a")
    assert says(fit("ptx.fatbin", "plain", *H100, *launch, status=3), "PTX")
    assert says(fit("caller.o", "caller", *H100, *launch, status=3), "before the device link")
    assert says(fit("lto.fatbin", "caller", *H100, *launch, status=3), "intermediate code")


def test_fit_lists_different_kernels_and_takes_the_heaviest_copy():
    launch = *H100, "--threads", 32, "--blocks", 1
    result = occ("fit", "--file", "libkernels.so", "--kernel", "allreduce*", *launch, status=2)
    assert "allreduce<8>" in result.stderr and "allreduce<72>" in result.stderr
    assert says(fit("libtwins.so", "twin", *launch), "heaviest")


def test_a_lighter_typed_figure_never_fits():
    options = *H100, "--threads", 1024, "--blocks", 264, "--regs", 32
    assert says(fit("libkernels.so", "spilling", *options, status=3), "what-if")


@pytest.mark.parametrize("command", ["occupancy", "limiter", "sweep"])
def test_the_other_commands_take_a_file(command):
    (row,) = inspect("libkernels.so", *H100, "--kernel", "shared_49152")
    launch = *H100, "--threads", 128
    answers = [
        ask(command, *launch, "--file", "libkernels.so", "--kernel", "shared_49152"),
        ask(command, *launch, "--regs", row["regs"], "--static-smem", 49152),
    ]
    limits = [answer.get("answer", answer)["limits"] for answer in answers]
    assert limits[0] == limits[1] and limits[0]["shared_memory"] == 4


@pytest.mark.parametrize(
    ("path", "kernel", "sizes"),
    [("libkernels.so", "bounded_192", range(1, 193)), ("triton", "tile_dot", [256])],
)
def test_a_sweep_fits_only_the_block_sizes_that_can_launch(path, kernel, sizes):
    options = "--file", path, "--kernel", kernel, "--over", "threads", "--blocks", 1
    (curve,) = ask("sweep", *H100, *options)["curves"]
    fitting = [step for step in curve["steps"] if step["verdict"] == "fits"]
    assert [size for step in fitting for size in range(step["from"], step["to"] + 1)] == [*sizes]


BOTH_VENDORS = "--file", FIXTURES / "libkernels.so", "--file", FIXTURES / "libhip.so"


def test_the_catalog_is_judged_gpu_by_gpu():
    launch = "--catalog", "--threads", 32, "--blocks", 200
    answers = {a["device"]: a for a in fit("libkernels.so", "tensor", *launch, status=1)}
    assert "mi300x" not in answers
    for device, image, blocks, verdict in [
        ("a100", "tensor for sm_80", 32, "fits"),
        ("l4", "tensor for sm_80", 24, "fits"),
        ("h100-sxm", "tensor for sm_90", 32, "fits"),
        ("b200", "tensor for sm_100a", 1, "uncertain"),
        ("b300", "no image", 0, "does_not_fit"),
        ("t4", "no image", 0, "does_not_fit"),
    ]:
        answer = answers[device]
        assert says(answer, image)
        assert (answer["blocks_per_sm"], answer["verdict"]) == (blocks, verdict)


def test_the_catalog_has_the_vendors_of_the_files():
    launch = "--catalog", "--kernel", "plain", "--threads", 64, "--blocks", 8
    verdicts = {a["device"]: a["verdict"] for a in ask("fit", *BOTH_VENDORS, *launch, status=1)}
    assert [verdicts[name] for name in ("h100-sxm", "mi210", "mi300x", "mi100")] == [
        *3 * ["fits"],
        "does_not_fit",
    ]


def test_every_local_gpu_gets_its_own_image(serve):
    daemon = serve(gpu("h100"), gpu("b200"))
    line = f"occupancy --all --file {FIXTURES}/libkernels.so --kernel tensor --threads 32"
    assert [answer["blocks_per_sm"] for answer in daemon.occ_json(line)] == [32, 1]


@pytest.fixture
def inventory(serve, tmp_path):
    path = tmp_path / "node.json"
    daemon = serve(*map(gpu, ("t4", "a100", "h100", "b200", "mi100", "mi300x")))
    daemon.occ("export --node n --output", path)
    return "--inventory", path


def placed(result):
    verdicts = "fits", "uncertain", "does_not_fit"
    return {gpu["arch"]: (verdict, gpu) for verdict in verdicts for gpu in result[verdict]}


def test_place_judges_each_gpu_by_its_own_image(inventory):
    launch = *inventory, "--threads", 32, "--blocks", 200
    result = placed(ask("place", *BOTH_VENDORS, "--kernel", "tensor", *launch))
    assert {arch: (verdict, gpu["capacity"]) for arch, (verdict, gpu) in result.items()} == {
        "sm_75": ("does_not_fit", 0),
        "sm_80": ("fits", 32 * 108),
        "sm_90": ("fits", 32 * 132),
        "sm_100": ("uncertain", 148),
        "gfx908": ("does_not_fit", 0),
        "gfx942": ("does_not_fit", 0),
    }
    assert "sm_80, sm_90, sm_100a" in result["sm_75"][1]["reason"]

    result = placed(ask("place", *BOTH_VENDORS, "--kernel", "lds_13000", "--smem", 0, *launch))
    assert [arch for arch, (verdict, _) in result.items() if verdict == "fits"] == ["gfx942"]
    assert result["gfx942"][1]["capacity"] == 4 * 304

    result = placed(ask("place", "--file", "ptx.fatbin", "--kernel", "plain", *launch, status=3))
    assert result["sm_90"][0] == "uncertain" and "PTX" in result["sm_90"][1]["reason"]


def test_place_says_which_copy_it_took(inventory):
    result = occ("place", *inventory, "--file", "libtwins.so", "--threads", 32, "--blocks", 1)
    assert result.stderr.count("heaviest") == 1


@pytest.mark.parametrize(
    ("preset", "kernel", "count"),
    [
        ("h100", "shared_49152", 4 * 132),
        ("a100", "shared_49152", 3 * 108),
        ("mi300x", "padded", 2 * 304),
    ],
)
def test_a_probe_takes_its_shape_from_a_file(serve, preset, kernel, count):
    """228 KiB hold four blocks of 49 KiB, and 164 KiB three. `padded` is kept to two waves."""
    daemon = serve(gpu(preset))
    shape = *BOTH_VENDORS, "--kernel", kernel, "--threads", 256, "--smem", 0
    result = daemon.occ("probe capacity --json", *shape)
    assert f"{kernel} for " in result.stderr
    (measurement,) = json.loads(result.stdout)["measurements"]
    assert measurement["count"] == count
    answer = daemon.occ_json("fit", *shape, "--blocks", count)
    assert (answer["verdict"], answer["basis"]) == ("fits", "measured")


@pytest.mark.parametrize(
    ("path", "kernel", "cause"),
    [
        ("sm_80.cubin", "plain", "no image"),
        ("ptx.fatbin", "plain", "PTX"),
        ("sm_90.cubin", "bounded_192", "192"),
        ("triton", "tile_dot", "256"),
    ],
)
def test_a_probe_refuses_what_could_not_be_launched(serve, path, kernel, cause):
    daemon = serve(gpu("h100"))
    line = f"probe capacity --kernel {kernel} --threads 224 --file"
    assert cause in daemon.occ(line, FIXTURES / path, status=2).stderr


def test_a_program_is_a_cluster_of_blocks(tmp_path):
    (binary,) = FIXTURES.glob("triton/*/tile_dot.cubin")
    metadata = json.loads(binary.with_suffix(".json").read_text())
    shutil.copy(binary, tmp_path)
    (tmp_path / "tile_dot.json").write_text(json.dumps(metadata | {"num_ctas": 2}))
    answer = ask("occupancy", *H100, "--file", tmp_path)
    assert any("2 blocks for each program" in note for note in answer["notes"])
    fit(tmp_path, "tile_dot", *H100, "--programs", answer["capacity"] // 2)
    table = occ("inspect", tmp_path, *H100).stdout
    assert "capacity  programs" in table and f"  {answer['capacity'] // 2}  " in table
    fit(tmp_path, "tile_dot", *H100, "--programs", answer["capacity_max"] // 2 + 1, status=1)

    typed = "fit", *H100, "--threads", 1024, "--regs", 64, "--cluster", 2, "--programs"
    ask(*typed, 66)
    ask(*typed, 67, status=1)
    open_size = "--file", "sm_90.log", "--kernel", "plain", "--threads", 32, "--programs", 1
    assert "give --cluster" in occ("fit", *H100, *open_size, status=2).stderr


@pytest.mark.parametrize("pattern", ["ring<int,2>", "ring<int,2>*", "ring<int, 2>"])
def test_a_name_may_be_typed_without_its_spaces(pattern):
    log = "".join(
        f"ptxas info    : Compiling entry function '_Z4ringIiLi{size}EEvv' for 'sm_90'\n"
        f"ptxas info    : Used {48 * size} registers, used 1 barriers\n"
        for size in (2, 4)
    )
    (row,) = inspect("-", "--kernel", pattern, stdin=log.encode())
    assert row["regs"] == 96


@pytest.mark.parametrize("typed", ["alreduce", "train::allreduse<8>*", "allreduce<9>", "REDUCE"])
def test_a_near_miss_is_named(typed):
    launch = "fit", *H100, "--file", "libkernels.so", "--threads", 32, "--blocks", 1, "--kernel"
    assert "the nearest name is 'allreduce'" in occ(*launch, typed, status=2).stderr
    assert "nearest" not in occ(*launch, "softmax", status=2).stderr
