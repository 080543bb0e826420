"""What occ finds in kernels whose names say what they do."""

import csv
import io
import re
import zipfile

import pytest
from disassembly import KERNELS, nvdisasm
from readers import H100, ask, by_name, inspect, occ

KINDS = {
    ("grid_sync", "grid"): "sync",
    ("polls", "grid"): "grid",
    ("polls", None): "poll",
    ("none_found", None): "none",
    (None, None): "unknown",
}
NVIDIA = [f"sm_{sm}.cubin" for sm in (75, 80, 89, 90, 100, 110, 120)]
NVIDIA += [f"cuda12_sm_{sm}.cubin" for sm in (70, 90)]
CDNA = ["908", "90a", "942", "950", "90a_without_gws"]
AMD = [f"gfx{name}.hsaco" for name in [*CDNA, "1030", "1100", "1100_with_gws", "1201"]]
SM_90 = KERNELS / "sm_90.cubin"


def waits(path, *options):
    """What is found in each kernel, in the words that the kernels' names start with."""
    rows = by_name("--waits", KERNELS / path, *options)
    return {name: KINDS[row.get("waits"), row.get("waits_for")] for name, row in rows.items()}


def as_named(found):
    return {name: name.partition("_")[0] for name in found}


@pytest.mark.parametrize("file", [*NVIDIA, *AMD, "rdc.cubin", "relocatable.cubin"])
def test_each_kernel_is_what_its_name_says(file):
    found = waits(file)
    assert len(found) > 70 and found == as_named(found)


@pytest.mark.parametrize("sm", [90, 120])
def test_multimem_and_clusters(sm):
    found = waits(f"newer_{sm}.cubin")
    assert len(found) == 3 and found == as_named(found)


@pytest.mark.parametrize("sm", [80, 120])
def test_cub_looks_back_in_its_scan_and_its_selection(sm):
    found = waits(f"cub_{sm}.cubin")
    looks_back = [name for name in found if re.search("Device(Scan|SelectSweep)Kernel", name)]
    assert len(looks_back) == 2 and len(found) > 5
    assert found == dict.fromkeys(found, "none") | dict.fromkeys(looks_back, "poll")


def test_a_code_object_of_version_4_does_not_show_the_size_of_its_grid():
    found = waits("gfx942_v4.hsaco")
    barriers = [name for name in found if name.startswith("grid") and "132" not in name]
    assert found == as_named(found) | dict.fromkeys(barriers, "poll")


@pytest.mark.parametrize("sm", [80, 90, 120])
def test_calls_into_another_module_are_unknown_until_the_link(sm):
    linked = waits(f"linked_{sm}.cubin")
    assert len(linked) == 4 and linked == as_named(linked)
    assert waits(f"caller_{sm}.cubin") == dict.fromkeys(linked, "unknown")


def test_triton():
    files = list(KERNELS.glob("triton_*"))
    assert len(files) == 12
    for file in files:
        found = waits(file)
        assert found == as_named(found), file


@pytest.mark.parametrize(
    "file", ["debug.cubin", "unoptimised.cubin", "debug.hsaco", "pascal.cubin", "gfx803.hsaco"]
)
def test_code_that_cannot_be_read_is_unknown(file):
    assert set(waits(file).values()) == {"unknown"}


@pytest.mark.parametrize("file", ["sm_90.log", "gfx942.s", "gfx942.remarks", "cuobjdump.txt"])
def test_text_has_no_code_to_read(file):
    assert {row.get("waits") for row in inspect("--waits", file)} == {None}


@pytest.mark.parametrize("file", ["handwritten.rel", "named_arguments.rel"])
def test_an_amd_object_is_read_before_its_link(file):
    assert {row["waits"] for row in inspect("--waits", file)} == {"none_found"}


def patched(tmp_path, kernel, opcode, replacement):
    """What is found once the kernel's first instruction of that name is replaced."""
    code = [one for one in nvdisasm(KERNELS / "newer_90.cubin") if one.function == kernel]
    text = b"".join(one.code for one in code)
    old = next(one.code for one in code if opcode in one.text)
    cubin = tmp_path / "patched.cubin"
    cubin.write_bytes(
        (KERNELS / "newer_90.cubin")
        .read_bytes()
        .replace(text, text.replace(old, replacement(old), 1))
    )
    return waits(cubin)[kernel]


@pytest.mark.parametrize("opcode", ["LDGMC", "ISETP.GE"])
def test_an_unknown_instruction_on_the_way_to_the_end_of_a_loop_is_unknown(tmp_path, opcode):
    """No GPU has the opcode 0x1ff."""
    assert patched(tmp_path, "grid_multimem", opcode, lambda old: old) == "grid"
    unknown = patched(
        tmp_path, "grid_multimem", opcode, lambda old: bytes([0xFF, old[1] | 1]) + old[2:]
    )
    assert unknown == "unknown"


def test_a_search_that_runs_out_of_steps_is_unknown():
    assert waits("calls.cubin") == {"unknown_behind_a_million_calls": "unknown"}


def test_a_callee_without_a_symbol_is_unknown():
    found = waits("stripped.hsaco")
    changed = {name: kind for name, kind in found.items() if kind != as_named(found)[name]}
    assert "poll_in_a_callee" in changed and set(changed.values()) == {"unknown"}


@pytest.mark.parametrize("file", ["rdc.cubin", "gfx942.hsaco"])
def test_a_pattern_does_not_hide_a_callee(file):
    found = waits(file, "--kernel", "*_in_a_callee")
    assert len(found) == 3 and found == as_named(found)


def test_the_key_is_there_only_on_request(tmp_path):
    """A wheel's members are unpacked once, so their code is read whether asked for or not."""
    wheel = tmp_path / "kernels.whl"
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(SM_90, "kernels.cubin")
    for path in SM_90, wheel:
        assert not any("waits" in row for row in inspect(path))
        assert "waits" not in occ("inspect", "--csv", path).stdout.splitlines()[0]
        assert waits(path) == waits(SM_90)


def test_csv_and_the_table():
    rows = csv.DictReader(io.StringIO(occ("inspect", "--waits", "--csv", SM_90).stdout))
    assert {row["name"]: row["waits"] for row in rows} == {
        row["name"]: row["waits"] for row in inspect("--waits", SM_90)
    }
    lines = occ("inspect", "--sort", "waits", KERNELS / "gfx942.hsaco").stdout.splitlines()
    column = lines[0].index("waits")
    shown = [line[column:].split()[0] for line in lines[1:] if line.startswith("gfx942")]
    assert list(dict.fromkeys(shown)) == ["grid_sync", "polls", "?", "none_found"]


@pytest.mark.parametrize(
    ("file", "device"), [(SM_90, H100), (KERNELS / "gfx942.hsaco", ("--device", "mi300x"))]
)
@pytest.mark.parametrize(
    ("kernel", "words"),
    [("sync_always", ["grid sync"]), ("poll_volatile", ["polls"]), ("none_plain", [])],
)
def test_fit_names_a_wait(file, device, kernel, words):
    answer = ask("fit", *device, "--file", file, "--kernel", kernel, "--threads", 64, "--blocks", 8)
    notes = " ".join(answer.get("notes", []))
    assert answer["verdict"] == "fits"
    assert [word for word in ("grid sync", "polls") if word in notes] == words
