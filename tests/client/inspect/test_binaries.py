"""Each binary format gives the figures that its compiler or its vendor's tool reports."""

import json
import shutil
import struct
import zlib

import pytest
from readers import (
    FIXTURES,
    by_name,
    check_amd_rows,
    contents,
    cuobjdump,
    figures,
    host_object,
    inspect,
    occ,
    ptxas,
    readelf,
    refusal,
    tool,
    written,
)

NVIDIA_KEYS = "name", "arch", "regs", "static_smem", "stack", "barriers"
AMD_KEYS = "name", "target", "regs", "sgprs", "static_smem", "stack", "spills", "max_threads"


def patched(data, offset, layout, *values):
    data = bytearray(data)
    struct.pack_into(layout, data, offset, *values)
    return bytes(data)


def zstd_frame(data):
    """A frame of raw blocks, which states its size."""
    frame = b"\x28\xb5\x2f\xfd\xa0" + struct.pack("<I", len(data))
    for at in range(0, len(data), 1 << 16):
        block = data[at : at + (1 << 16)]
        last = at + len(block) == len(data)
        frame += (len(block) << 3 | last).to_bytes(3, "little") + block
    return frame


@pytest.mark.parametrize(
    "stem", ["sm_80", "sm_90", "sm_90a", "sm_120", "abi7_sm_80", "abi7_sm_90", "abi7_sm_90a"]
)
def test_a_cubin_agrees_with_its_ptxas_log(stem):
    assert contents(f"{stem}.cubin")[8] == (7 if "abi7" in stem else 8)
    rows = inspect(f"{stem}.cubin")
    expected, spilling = ptxas(f"{stem}.log")
    assert figures(rows, *NVIDIA_KEYS) == expected
    assert spilling and {(row["name"], row["arch"]) for row in rows if row["spills"]} == spilling


@pytest.mark.parametrize(
    ("name", "targets"),
    [("plain", "80 86 90 90a 100f"), ("lz4", "80 90"), ("zstd", "80 90")],
)
def test_a_fatbin_gives_each_of_its_cubins(name, targets):
    flags = struct.unpack_from("<Q", contents(f"{name}.fatbin"), 16 + 40)[0]
    assert flags & 0xA000 == {"plain": 0, "lz4": 0x2000, "zstd": 0x8000}[name]
    result = occ("inspect", "--json", f"{name}.fatbin")
    expected = sorted(row for sm in targets.split() for row in ptxas(f"sm_{sm}.log")[0])
    assert figures(json.loads(result.stdout), *NVIDIA_KEYS) == expected
    assert "PTX" in result.stderr


@pytest.mark.parametrize(
    "name", ["kernels.o", "libkernels.so", "program", "libkernels.a", "libkernels_bsd.a"]
)
def test_a_host_file_gives_the_kernels_compiled_into_it(name):
    rows = inspect(name)
    assert figures(rows, *NVIDIA_KEYS) == ptxas("ptxas.log")[0]
    member = "(a_member_with_a_long_name.o)" if name.endswith(".a") else ""
    assert {row["file"] for row in rows} == {name + member}


def test_the_launch_attributes_are_those_of_the_source():
    kernels = by_name("libkernels.so", "--arch", "sm_100a")
    assert kernels["bounded_192"]["max_threads"] == 192
    assert kernels["cluster_4"]["cluster"] == 4
    assert [name for name, row in kernels.items() if row.get("tensor_memory")] == ["tensor"]
    mangled = "_ZN5train9allreduceILi8EEEvPf"
    assert kernels[mangled]["demangled"] == tool("llvm-cxxfilt-22", mangled).strip()


@pytest.mark.parametrize("name", ["liblinked.so", "liblinked.a"])
def test_only_the_linked_copy_is_listed(name):
    rows = inspect(name)
    assert figures(rows, *NVIDIA_KEYS[:5]) == cuobjdump("liblinked.so")
    assert "provisional" not in rows[0]


def test_figures_from_before_the_link_are_marked():
    (row,) = inspect("caller.o")
    assert figures([row], *NVIDIA_KEYS) == ptxas("prelink.log")[0]
    assert row["provisional"]
    assert "before the device link" in occ("inspect", "caller.o").stdout


def test_a_stack_is_shown_before_the_link_too():
    expected = ptxas("relocatable.log")[0]
    assert any(row[4] for row in expected)
    assert figures(inspect("relocatable.cubin"), *NVIDIA_KEYS) == expected


@pytest.mark.parametrize(
    "name", ["zstd.fatbin", "sm_90a.cubin", "gfx942.hsaco", "plain.bundle", "v3.bundle"]
)
def test_code_among_a_programs_data_is_found(tmp_path, name):
    path = host_object(tmp_path, b"odd" + contents(name) + b"x" + contents(name) + b"CCOB")
    assert figures(inspect(path), *AMD_KEYS[:3]) == figures(2 * inspect(name), *AMD_KEYS[:3])


def test_a_cubin_in_a_bare_zstd_frame_is_found(tmp_path):
    path = host_object(tmp_path, zstd_frame(b"other" * 99) + zstd_frame(contents("sm_90a.cubin")))
    assert figures(inspect(path, "--arch", "sm_90a"), *NVIDIA_KEYS) == ptxas("sm_90a.log")[0]


def test_a_library_without_section_headers_is_searched_whole(tmp_path):
    tool("llvm-objcopy-22", "--strip-sections", "libkernels.so", tmp_path / "bare.so")
    assert figures(inspect(tmp_path / "bare.so"), *NVIDIA_KEYS) == ptxas("ptxas.log")[0]


def test_data_that_only_looks_like_code_is_reported(tmp_path):
    path = host_object(tmp_path, contents("sm_80.cubin") + contents("zstd.fatbin")[:200])
    result = occ("inspect", "--json", path)
    assert len(json.loads(result.stdout)) == len(ptxas("sm_80.log")[0])
    assert "unreadable" in result.stderr


@pytest.mark.parametrize(
    ("name", "version", "target"),
    [
        ("v3.hsaco", 3, "gfx908"),
        ("v4.hsaco", 4, "gfx942"),
        ("v5.hsaco", 5, "gfx942"),
        ("gfx942.hsaco", 6, "gfx942"),
        ("gfx942.rel", 6, "gfx942"),
        ("gfx908.hsaco", 6, "gfx908"),
        ("gfx1100.hsaco", 6, "gfx1100"),
        ("cu_mode.hsaco", 6, "gfx1100"),
        ("generic.hsaco", 6, "gfx9-4-generic"),
        ("stripped.hsaco", 6, "gfx942"),
        ("two_notes.hsaco", 6, "gfx942"),
    ],
)
def test_a_code_object_agrees_with_llvm(name, version, target):
    assert contents(name)[8] + 2 == version
    rows = inspect(name)
    check_amd_rows(rows, name)
    assert {row["target"] for row in rows} == {target}


def test_the_descriptor_wins_over_lighter_metadata():
    assert readelf("gfx942.hsaco")["padded"]["regs"] < 10
    row = by_name("gfx942.hsaco")["padded"]
    assert (row["regs"], row["blocks_per_sm"]) == (176, 2)


@pytest.mark.parametrize("name", ["plain.bundle", "v2.bundle", "v3.bundle", "hip.o", "libhip.so"])
def test_a_bundle_gives_each_of_its_objects(name):
    rows = inspect(name)
    assert {"gfx90a:xnack+", "gfx90a:xnack-", "gfx942"} <= {row["target"] for row in rows}
    check_amd_rows([row for row in rows if row["arch"] == "gfx942"], "gfx942.hsaco")
    assert len(rows) == 6 * (4 if name == "libhip.so" else 3)


@pytest.mark.parametrize("method", [0, 1], ids=["zlib", "zstd"])
@pytest.mark.parametrize("version", [1, 2])
def test_older_compressed_bundles(tmp_path, version, method):
    raw = contents("plain.bundle")
    packed = zstd_frame(raw) if method else zlib.compress(raw)
    total = struct.pack("<I", 24 + len(packed)) if version == 2 else b""
    bundle = b"CCOB" + struct.pack("<HH", version, method) + total
    bundle += struct.pack("<IQ", len(raw), 0) + packed
    path = host_object(tmp_path, bundle + bytes(100) + bundle, ".hip_fatbin")
    assert figures(inspect(path), *AMD_KEYS) == figures(2 * inspect("plain.bundle"), *AMD_KEYS)


@pytest.mark.parametrize("name", ["ptx.fatbin", "kernels.ptx", "lto.fatbin", "hip_rdc.o"])
def test_intermediate_code_has_no_figures(name):
    result = occ("inspect", "--json", name)
    assert json.loads(result.stdout) == []
    assert "no register counts" in result.stderr
    occ("inspect", name, "--fail-on-spills", status=3)


def triton_files(suffix):
    return [path.with_suffix(".json") for path in FIXTURES.glob(f"triton/*/*{suffix}")]


def test_a_triton_cache_joins_json_and_binary():
    rows = {row["vendor"]: row for row in inspect("triton")}
    for vendor, suffix, threads in (("nvidia", ".cubin", 8 * 32), ("amd", ".hsaco", 2 * 64)):
        (path,) = triton_files(suffix)
        row = rows[vendor]
        assert row["required_threads"] == threads
        assert row["smem"] == json.loads(path.read_text())["shared"] > 0
        assert row["static_smem"] == 0
        assert row.get("cooperative", False) == (vendor == "nvidia")
        for named in (path, path.with_suffix(suffix), path.parent):
            assert figures(inspect(named), "regs", "smem") == [(row["regs"], row["smem"])]
    assert len(inspect("triton")) == 2


def test_damaged_triton_files_are_refused(tmp_path):
    (original,) = triton_files(".cubin")
    path = shutil.copytree(original.parent, tmp_path / "variant") / original.name
    binary, text = path.with_suffix(".cubin"), original.read_text()
    for rest in (text[:200], text[:3], "", "\0" * 99):
        path.write_text(rest)
        cause = "NUL bytes" if "\0" in rest else "bad JSON"
        assert cause in refusal(path, "inspect", binary)
        assert cause in refusal(path, "inspect", path.parent)
    path.write_text(text.replace('"num_warps": 8', '"num_warps": 4'))
    assert "do not belong together" in refusal(binary, "inspect", path.parent)
    binary.unlink()
    assert "No such file" in refusal(binary, "inspect", path.parent)


def test_directories_and_several_files(tmp_path):
    (tmp_path / "tree/deep").mkdir(parents=True)
    shutil.copy(FIXTURES / "sm_80.cubin", tmp_path / "tree/deep/no_suffix")
    (tmp_path / "tree/again").symlink_to("deep/no_suffix")
    (tmp_path / "tree/outside").symlink_to(FIXTURES / "sm_86.cubin")
    (tmp_path / "tree/deep/loop").symlink_to(tmp_path)
    (tmp_path / "tree/README").write_text("nothing\n")
    result = occ("inspect", "--json", tmp_path / "tree", "sm_90.cubin")
    expected = sorted(row for sm in (80, 86, 90) for row in ptxas(f"sm_{sm}.log")[0])
    assert figures(json.loads(result.stdout), *NVIDIA_KEYS) == expected


def test_a_binary_on_standard_input():
    rows = inspect("-", stdin=contents("libkernels.so"))
    assert figures(rows, *NVIDIA_KEYS) == ptxas("ptxas.log")[0]


def nested_archive(depth):
    data = contents("sm_80.cubin")
    for _ in range(depth):
        data = b"!<arch>\n" + b"%-48s%-10d`\n" % (b"inner/", len(data)) + data
    return data


def zeroed(data, start):
    return data[:start] + bytes(64) + data[start + 64 :]


BAD_FILES = {
    "empty": lambda: b"",
    "unknown format": lambda: bytes(range(256)),
    "no kernel's resources": lambda: b"make: Nothing to be done.\n",
    "no GPU code": lambda: contents("host_only.o"),
    "corrupt gzip data": lambda: b"\x1f\x8b" + bytes(20),
    "thin archive": lambda: b"!<thin>\n",
    "truncated": lambda: contents("sm_90.cubin")[:-100],
    "corrupt zstd": lambda: zeroed(contents("zstd.fatbin"), 90),
    "corrupt LZ4": lambda: patched(contents("lz4.fatbin"), 16 + 56, "<Q", 99999),
    "limit of 1 GiB": lambda: patched(contents("zstd.fatbin"), 16 + 56, "<Q", (1 << 30) + 1),
    "over the limit": lambda: patched(contents("v3.bundle"), 16, "<Q", 1 << 40),
    "no fatbin or bundle starts": lambda: contents("zstd.fatbin") + b"junk",
    "version 2": lambda: patched(contents("gfx942.hsaco"), 8, "B", 0),
    "unknown cubin": lambda: patched(contents("sm_90.cubin"), 8, "B", 9),
    "no valid .vgpr_count": lambda: contents("v4.hsaco").replace(b".vgpr_count", b".vgpr_cou_t"),
    "has no descriptor": lambda: contents("v4.hsaco").replace(b"plain.kd\0", b"plain.xx\0"),
    "nested deeper than the limit of 8": lambda: nested_archive(9),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_gets_one_line(tmp_path, cause):
    path = written(tmp_path / "bad", BAD_FILES[cause]())
    assert cause in refusal(path)


def test_archives_nest_up_to_the_limit(tmp_path):
    rows = inspect(written(tmp_path / "nested.a", nested_archive(4)))
    assert figures(rows, *NVIDIA_KEYS) == ptxas("sm_80.log")[0]


def test_code_kept_outside_the_library_is_named(tmp_path):
    assert "kpack" in refusal(host_object(tmp_path, b"HIPK" + bytes(20), ".hipFatBinSegment"))


def test_a_bad_file_does_not_hide_the_others():
    result = occ("inspect", "--json", "missing", "sm_80.cubin", "lost", status=2)
    assert figures(json.loads(result.stdout), *NVIDIA_KEYS) == ptxas("sm_80.log")[0]
    assert len(result.stderr.splitlines()) == 2


def test_only_the_image_for_the_device_is_decoded(tmp_path):
    path = written(tmp_path / "damaged", zeroed(contents("zstd.fatbin"), 90))
    assert figures(inspect(path, "--device", "h100-sxm"), *NVIDIA_KEYS) == ptxas("sm_90.log")[0]
    assert "corrupt" in refusal(path, "inspect", path, "--device", "a100")
