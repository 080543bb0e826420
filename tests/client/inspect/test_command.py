"""The options and the output of occ inspect."""

import csv
import io
import os
import pty
import re
import subprocess
import time

import pytest
from harness import OCC
from readers import FIXTURES, H100, ask, by_name, figures, inspect, occ, ptxas, tool

ANSWER = "blocks_per_sm", "warps_per_sm", "occupancy", "limiters"


def log_of(kernels):
    entry = "ptxas info : Compiling entry function '{}' for 'sm_90'\n"
    entry += "ptxas info : Used {} registers, used 1 barriers\n"
    return "".join(entry.format(*kernel) for kernel in kernels.items()).encode()


def test_a_device_gives_each_kernel_the_answer_for_its_figures():
    kernels = by_name("libkernels.so", *H100, "--threads", 128)
    for name, arch, regs, smem, _, barriers in ptxas("ptxas.log")[0]:
        if arch == "sm_90" and name != "cluster_4":
            typed = "--regs", regs, "--static-smem", smem, "--barriers", barriers
            expected = ask("occupancy", *H100, "--threads", 128, *typed)
            assert figures([kernels[name]], *ANSWER) == figures([expected], *ANSWER)


def test_the_block_size_is_the_required_or_the_largest():
    assert by_name("libkernels.so", *H100)["bounded_192"]["threads"] == 192
    assert inspect("triton", *H100)[0]["threads"] == 256
    # Each quarter of the SM has 16,384 registers: 2 warps at 255, 3 at 168 and 8 at 64.
    kernels = by_name("-", *H100, stdin=log_of({"a": 255, "b": 168, "c": 64}))
    assert [row["threads"] for row in kernels.values()] == [256, 384, 1024]


def test_a_block_above_the_launch_bounds_gets_none():
    row = by_name("libkernels.so", *H100, "--threads", 256)["bounded_192"]
    assert row["blocks_per_sm"] == 0 and "192" in row["reason"]


def test_amd_needs_no_device():
    row = by_name("gfx942.hsaco")["lds_13000"]
    assert (row["threads"], row["blocks_per_sm"], row["limiters"]) == (256, 4, ["shared_memory"])
    assert "blocks_per_sm" not in inspect("sm_90.cubin")[0]


def test_a_device_that_loads_nothing_is_told_what_is_there():
    result = occ("inspect", "libkernels.so", "--device", "rtx-5090", status=1)
    assert "sm_80, sm_90, sm_100a" in result.stderr


def test_filters():
    assert len(inspect("libkernels.so", "--kernel", "allreduce*")) == 2 * 3
    assert len(inspect("libkernels.so", "--kernel", "_ZN5train*ILi8E*", "--arch", "sm_100")) == 1
    assert {row["arch"] for row in inspect("plain.fatbin", "--arch", "sm_90")} == {
        "sm_90",
        "sm_90a",
    }
    assert {row["target"] for row in inspect("hip.o", "--arch", "gfx90a:xnack-")} == {
        "gfx90a:xnack-"
    }
    assert "no kernel matches" in occ("inspect", "hip.o", "--kernel", "x", status=2).stderr
    assert "gfx942" in occ("inspect", "hip.o", "--arch", "gfx950", status=2).stderr


@pytest.mark.parametrize(
    ("order", "key", "descending"),
    [
        ("regs", "regs", True),
        ("smem", "static_smem", True),
        ("stack", "stack", True),
        ("spills", "spills", True),
        ("occupancy", "occupancy", False),
        ("name", "demangled", False),
    ],
)
def test_sort(order, key, descending):
    column = [
        row[key] for row in inspect("gfx942.hsaco", "--kernel", "[!_v]*[!>)]", "--sort", order)
    ]
    assert len(set(column)) > 1 and column == sorted(column, reverse=descending)


def test_the_table_shows_the_figures():
    assert re.search(r"sm_90 +\d+ +13312 .*shared_13312", occ("inspect", "sm_90.cubin").stdout)
    table = occ("inspect", "gfx942.hsaco").stdout
    assert re.search(r"gfx942 +132 +64 +92 .*accumulating", table)
    assert "train::allreduce<8>" in table and "_ZN" not in table


def test_csv_has_the_figures_of_json():
    files = "libkernels.so", "gfx942.hsaco"
    rows = list(csv.DictReader(io.StringIO(occ("inspect", "--csv", *files).stdout)))
    for key in ("name", "demangled", "arch", "regs", "static_smem", "blocks_per_sm"):
        assert [row[key] for row in rows] == [str(row.get(key, "")) for row in inspect(*files)]


def test_names_stay_text_in_a_spreadsheet():
    names = ["=1+1", "+a", "-a", "@a", "1e5", "dec2", "decode2", 'a,"b"']
    output = occ("inspect", "--csv", "-", stdin=log_of(dict.fromkeys(names, 8))).stdout
    cells = [row["name"] for row in csv.DictReader(io.StringIO(output))]
    assert cells == ["'=1+1", "'+a", "'-a", "'@a", "'1e5", "'dec2", "decode2", 'a,"b"']


@pytest.mark.parametrize("form", [(), ("--json",), ("--csv",)])
def test_control_characters_never_reach_the_terminal(tmp_path, form):
    path = tmp_path / "evil\033[2J"
    path.write_bytes((FIXTURES / "sm_90.cubin").read_bytes().replace(b"plain", b"\033[\xc2\x9b\a"))
    output = occ("inspect", path, "sm_80.cubin", *form).stdout
    assert "?[???" in output and not re.search("[\033\a\x9b]", output)


def test_a_large_library_starts_with_a_summary():
    log = log_of({f"kernel_{i}": 16 + i % 200 for i in range(40000)})
    summary = occ("inspect", "-", *H100, stdin=log).stdout
    assert "40,000 kernels" in summary.splitlines()[0] and len(summary.splitlines()) < 50
    assert occ("inspect", "-", "--all", stdin=log).stdout.count("kernel_") == 40000


def test_the_summary_counts_each_family():
    names = [f"_ZN5train4gemmILi{i}EEEvPf" for i in range(300)] + ["_Z4scanPf"]
    summary = occ("inspect", "-", stdin=log_of(dict.fromkeys(names, 8))).stdout
    assert re.search(r"families, of 2\n.*\ntrain::gemm +300 .*\nscan +1 ", summary)


def test_a_grid_sync_waits_for_the_grid():
    rows = inspect("job.o", "--waits")
    assert {row["family"] for row in rows if row["waits"] == "grid_sync"} == {"synced"}
    for row in rows:
        if row["waits"] != "polls":
            assert row.get("waits_for") == ("grid" if row["waits"] == "grid_sync" else None)


def test_more_shapes_than_one_batch_holds():
    entry = "ptxas info : Compiling entry function 'k{0}' for 'sm_90'\n"
    entry += "ptxas info : Used 8 registers, {0} bytes smem\n"
    log = "".join(map(entry.format, range(30000, 42000))).encode()
    for row in inspect("-", *H100, "--threads", 32, stdin=log):
        allocated = -(-(row["static_smem"] + 1024) // 128) * 128
        assert row["blocks_per_sm"] == 228 * 1024 // allocated


@pytest.mark.parametrize("path", ["sm_90.cubin", "abi7_sm_80.cubin", "ptxas.log", "gfx942.hsaco"])
def test_fail_on_spills(path):
    assert "spilling" in occ("inspect", path, "--fail-on-spills", status=1).stderr
    occ("inspect", path, "--fail-on-spills", "--kernel", "plain")


def test_a_check_that_the_input_cannot_answer_is_uncertain():
    occ("inspect", "cuobjdump.txt", "--fail-on-spills", status=3)
    occ("inspect", "caller.o", *H100, "--min-occupancy", "10%", status=3)


@pytest.mark.parametrize(("least", "status"), [("0.25", 0), ("25%", 0), ("26", 1), ("0.5", 1)])
def test_min_occupancy(least, status):
    """Four blocks with 48 KiB fill an SM's shared memory: 16 of its 64 warps."""
    options = "--kernel", "shared_49152", "--threads", 128, "--min-occupancy", least
    occ("inspect", "sm_90.cubin", *options, status=status)


def test_a_check_does_not_pass_over_intermediate_code():
    options = "--kernel", "plain", "--fail-on-spills"
    occ("inspect", "plain.fatbin", *options)
    assert "intermediate" in occ("inspect", "sm_90.cubin", "ptx.fatbin", *options, status=3).stderr
    occ("inspect", "prelink_cuobjdump.txt", "--fail-on-spills", status=3)


def test_a_device_with_only_ptx_is_uncertain():
    assert "PTX" in occ("inspect", "ptx.fatbin", *H100, status=3).stderr


def test_what_a_device_cannot_load_is_named():
    result = occ("inspect", "sm_80.cubin", "sm_90.cubin", *H100)
    assert "sm_80" not in result.stdout and "sm_80.cubin" in result.stderr


@pytest.mark.parametrize(
    ("path", "advice"), [("generic.hsaco", "--device"), ("bare_cuobjdump.txt", "--arch")]
)
def test_an_occupancy_that_cannot_be_told_has_a_reason(path, advice):
    (row,) = inspect(path, "--kernel", "plain", "--min-occupancy", "1%", status=3)
    assert "occupancy" not in row and advice in row["reason"]


def test_dynamic_shared_memory_counts():
    """Each block takes 100 KiB and the reserve, of 228 KiB."""
    (row,) = inspect("sm_90.cubin", "--kernel", "plain", "--threads", 32, "--smem", "100K")
    assert (row["blocks_per_sm"], row["limiters"]) == (2, ["shared_memory"])


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("", "needs a file"),
        ("hip.o --json --csv", "--csv"),
        ("hip.o --arch h100", "--arch"),
        ("hip.o --threads 0", "--threads"),
        ("hip.o --min-occupancy 150", "--min-occupancy"),
        ("hip.o --min-occupancy 0,5", "--min-occupancy"),
        ("hip.o --device h1000", "--sms N"),
    ],
)
def test_bad_usage(arguments, named):
    assert named in occ("inspect", *arguments.split(), status=2).stderr


@pytest.mark.parametrize("terminal", [True, False])
def test_a_slow_reading_shows_progress_on_a_terminal(terminal):
    ours, theirs = pty.openpty() if terminal else os.pipe()
    command = [OCC, "inspect", "--json", "-"]
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": theirs}
    with subprocess.Popen(command, env=os.environ | {"TERM": "xterm"}, **streams) as process:
        # More than a pipe holds, so the write returns only once occ is reading.
        process.stdin.write(64 * (FIXTURES / "sm_80.fatbin").read_bytes())
        process.stdin.flush()
        time.sleep(0.4)
    os.write(theirs, b".")
    assert process.returncode == 0
    assert (b"% reading kernels" in os.read(ours, 4096)) == terminal
    os.close(ours)
    os.close(theirs)


def test_occ_does_not_link_the_cxx_library():
    assert "libstdc++" not in tool("llvm-readelf-22", "--needed-libs", OCC)
