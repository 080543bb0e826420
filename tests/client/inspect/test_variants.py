"""Many kernels of one family: a verdict for each, and names that tell them apart."""

import json
import re
import shlex
import shutil

import pytest
from readers import FIXTURES, H100, ask, inspect, occ, written
from terminal import on_terminal

TILES = [16 * i for i in range(1, 21)]
FIT = "fit", *H100, "--variants"


@pytest.fixture
def family(tmp_path):
    """gemm<Aaa..., TILE, Bbb...>(), with 24 + TILE / 2 registers."""
    entry = "ptxas info : Compiling entry function '_Z4gemmI600{}Li{}E600{}Evv' for 'sm_90'\n"
    entry += "ptxas info : Used {} registers, used 1 barriers\n"
    text = "".join(entry.format("A" * 600, tile, "B" * 600, 24 + tile // 2) for tile in TILES)
    return written(tmp_path / "family.log", text.encode())


def shown(columns, *arguments):
    return on_terminal(shlex.join(map(str, arguments)), columns, NO_COLOR="1")


def test_each_instance_gets_its_verdict(family):
    rows = ask(*FIT, "--file", family, "--as-shown", "--threads", 256, "--blocks", 264, status=1)
    verdicts = {int(row["demangled"].split(", ")[1]): row["answer"]["verdict"] for row in rows}
    # Two blocks of 256 threads have 128 registers each.
    assert verdicts == {t: "fits" if 24 + t // 2 <= 128 else "does_not_fit" for t in TILES}


def test_the_status_is_the_worst_verdict(family):
    line = *FIT, "--file", family, "--threads", 256, "--blocks", 132
    assert occ(*line, "--as-shown").stdout.count(" fits ") == len(TILES)
    for file in "relocatable.cubin", "ptx.fatbin":
        doubted = "--file", file, "--kernel", "allreduce", *line[-4:]
        assert occ(*FIT, *doubted, status=3).stdout.count(" uncertain ") == 2
    occ(*line, "--as-shown", "--file", "lto.fatbin", status=3)


def test_each_configuration_of_a_cache_gets_its_verdict(tmp_path):
    (cubin,) = FIXTURES.glob("triton/*/tile_dot.cubin")
    metadata = json.loads(cubin.with_suffix(".json").read_text())
    for folder, shared in ("small", 16384), ("large", 200000):
        (tmp_path / folder).mkdir()
        shutil.copy(cubin, tmp_path / folder)
        (tmp_path / folder / "tile_dot.json").write_text(json.dumps({**metadata, "shared": shared}))
    table = occ(*FIT, "--file", tmp_path, "--blocks", "2/sm", status=1).stdout
    assert re.search(r" 16384 .* fits .*small/tile_dot", table)
    assert re.search(r" 200000 .* 132 +does not fit .*large/tile_dot", table)


def test_a_variant_that_the_options_rule_out_spares_the_others():
    launch = "--threads", 32, "--smem", 0, "--cluster", 2, "--blocks", 2
    rows = {row["name"]: row for row in ask(*FIT, "--file", "libkernels.so", *launch, status=1)}
    assert "cluster" in rows["cluster_4"]["error"]
    assert rows["plain"]["answer"]["verdict"] == "fits"


@pytest.mark.parametrize(
    ("more", "status", "cause"),
    [
        (("--threads", 32, "--regs", 32), 2, "needs --file"),
        (("--file", "sm_90.cubin", "--catalog"), 2, "not both"),
        (("--file", "sm_90.cubin", "--kernel", "absent"), 2, "no kernel matches"),
        (("--file", "sm_90.cubin", "--kernel", "plain"), 2, "threads"),
        (("--file", "sm_90.cubin", "--kernel", "@00000000"), 2, "no kernel has the handle"),
        (("--file", "-", "--kernel", "@00000000"), 2, "save the pipe"),
        (("--file", "sm_120.cubin"), 1, "built for sm_120"),
    ],
)
def test_refusals(more, status, cause):
    assert cause in occ(*FIT, "--blocks", 1, *more, status=status).stderr


def test_rows_show_what_differs_and_a_handle_chooses_each(family):
    rows = re.findall(r"(@\w{8}) gemm<\.\.(\d+)\.\.>$", occ("inspect", family).stdout, re.M)
    assert [int(tile) for _, tile in rows] == TILES
    for handle, tile in rows:
        assert [row["regs"] for row in inspect(family, "--kernel", handle)] == [24 + int(tile) // 2]
    chosen = "--file", family, "--kernel", rows[0][0], "--threads", 32
    assert ": 32 registers" in occ("occupancy", *H100, *chosen).stdout


def test_overloads_keep_their_parameters(tmp_path):
    entry = "ptxas info : Compiling entry function '_Z1f70{}{}' for 'sm_90'\n"
    entry += "ptxas info : Used 8 registers\n"
    log = written(tmp_path / "f.log", "".join(entry.format("A" * 70, t) for t in "if").encode())
    assert re.findall(r"A, (\w+)\)", occ("inspect", log).stdout) == ["int", "float"]


@pytest.mark.parametrize("columns", [80, 100, 160])
def test_tables_fit_the_terminal(family, columns):
    for line in (
        ("inspect", family, *H100),
        (*FIT, "--file", family, "--threads", 64, "--blocks", 1),
    ):
        text = shown(columns, *line)
        assert max(map(len, text.splitlines())) <= columns
        assert sorted(map(int, re.findall(r"gemm<\.\.(\d+)\.\.>", text))) == TILES
        assert "capacity" in text
    assert ("also shows: warps/SM" in shown(columns, "inspect", family, *H100)) == (columns < 160)
