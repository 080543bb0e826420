"""Builds as they are deployed: in wheels, in site-packages, in notebooks, and being replaced."""

import bz2
import gzip
import hashlib
import io
import json
import lzma
import os
import random
import shutil
import struct
import subprocess
import tarfile
import zipfile

import pytest
from harness import OCC, SANITIZED
from readers import (
    FIXTURES,
    H100,
    ask,
    contents,
    figures,
    host_object,
    inspect,
    occ,
    ptxas,
    refusal,
    tool,
    written,
    zstd,
)

KEYS = "name", "arch", "regs", "static_smem", "stack", "barriers"
QUOTE = "Look for `ptxas info    : Used 32 registers` in the output.\n"


def zipped(members, method=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def package(tmp_path):
    """Two libraries among what else a package holds."""
    sycl = host_object(tmp_path, b"\3\2\x23\7" * 50, "__CLANG_OFFLOAD_BUNDLE__sycl-spir64")
    return {
        "pkg/__init__.py": b"",
        "pkg/README.md": QUOTE.encode(),
        "pkg/TUNING.md": b"    ptxas info    : Used 64 registers, 360 bytes cmem[0]\n",
        "pkg/lib/libkernels.so": contents("libkernels.so"),
        "pkg/lib/libgr\u00f6\u00dfe.so": contents("libhip.so"),
        "pkg/lib/libxpu.so": sycl.read_bytes(),
        "pkg/model.pt": zipped({"data/0": bytes(100000)}, zipfile.ZIP_STORED),
        "pkg/noise": b"\0" + random.Random(1).randbytes(100000),
    }


def check_package(rows):
    assert (
        figures([row for row in rows if row["vendor"] == "nvidia"], *KEYS) == ptxas("ptxas.log")[0]
    )
    amd = [row for row in rows if row["vendor"] == "amd"]
    assert figures(amd, *KEYS[:5]) == figures(inspect("libhip.so"), *KEYS[:5])


@pytest.mark.parametrize(
    "method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]
)
def test_a_wheel_gives_the_kernels_of_its_libraries(tmp_path, method):
    wheel = written(tmp_path / "pkg.whl", zipped(package(tmp_path), method))
    rows = inspect(wheel)
    check_package(rows)
    libraries = "libkernels.so", "libgr\u00f6\u00dfe.so"
    assert {row["file"] for row in rows} == {f"{wheel}(pkg/lib/{name})" for name in libraries}
    check_package(inspect("-", stdin=wheel.read_bytes()))


class Pipe(io.BytesIO):
    """A zip file that is written to this has its sizes after each member."""

    def seek(self, *_):
        raise OSError


@pytest.mark.parametrize("size", [0, (256 << 10) - 1, 256 << 10, (256 << 10) + 1, 3 << 20])
@pytest.mark.parametrize("writer", ["plain", "zip64", "pipe", "long name"])
def test_a_deflated_member_gives_the_same_however_it_was_written(tmp_path, writer, size):
    data = Pipe() if writer == "pipe" else io.BytesIO()
    folder = "folder/" * (100 if writer == "long name" else 1)
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in "one.cubin", "two.cubin":
            with archive.open(folder + name, "w", force_zip64=writer == "zip64") as member:
                member.write(contents("sm_90.cubin").ljust(size, b"\0"))
    rows = inspect(written(tmp_path / "pkg.whl", data.getvalue()))
    assert [{**row, "file": ""} for row in rows] == 2 * [
        {**row, "file": ""} for row in inspect("sm_90.cubin")
    ]


@pytest.mark.parametrize("damaged", [None, 0, 11, 19])
def test_every_one_of_many_large_libraries_is_read_or_blamed(tmp_path, damaged):
    names = [f"lib{number}.so" for number in range(20)]
    data = bytearray(zipped(dict.fromkeys(names, contents("libhip.so") + bytes(1 << 20))))
    wheel = written(tmp_path / "pkg.whl", data)
    if damaged is None:
        files = [row["file"] for row in inspect(wheel)]
        assert files == [f"{wheel}({name})" for name in names for _ in inspect("libhip.so")]
    else:
        member = zipfile.ZipFile(wheel).getinfo(names[damaged])
        data[member.header_offset + member.compress_size] ^= 0x55
        assert f"member {member.filename}: truncated or corrupt" in refusal(written(wheel, data))


def test_a_question_takes_a_wheel(tmp_path):
    wheel = written(tmp_path / "pkg.whl", zipped(package(tmp_path)))
    question = *H100, "--kernel", "shared_49152", "--threads", 128, "--smem", 0
    assert ask("occupancy", "--file", wheel, *question)["blocks_per_sm"] == 4


def test_a_folder_passes_over_what_holds_no_gpu_code(tmp_path):
    site = tmp_path / "site-packages"
    site.mkdir()
    zipfile.ZipFile(io.BytesIO(zipped(package(tmp_path)))).extractall(site)
    for name in ("train.log", "corpus.jsonl"):
        os.truncate(written(site / name, b"words " * 1000), (1 << 30) + 1)
    os.truncate(written(site / "weights.bin", b"\0"), 5 << 30)
    # ASan reserves terabytes of addresses.
    limited = () if SANITIZED else ("prlimit", f"--as={2 << 30}")
    check_package(json.loads(tool(*limited, OCC, "inspect", "--json", site)))
    os.truncate(written(tmp_path / "build.log", contents("sm_90.log")), (1 << 30) + 1)
    assert "limit of 1 GiB" in refusal(tmp_path / "build.log")
    assert "cut short" in refusal(site / "pkg/README.md")
    assert "no GPU code" in refusal(site / "pkg/lib/libxpu.so")


def test_a_damaged_build_is_not_passed_over(tmp_path):
    cut = contents("sm_90.log").partition(b"49152")[0]
    assert "cut short" in refusal(written(tmp_path / "build.log", cut), "inspect", tmp_path)
    wheel = written(tmp_path / "a.whl", zipped({"lib.so": contents("libkernels.so")[:-100]}))
    assert refusal(wheel).startswith("member lib.so: truncated")


def nested_zip(depth):
    data = contents("sm_80.cubin")
    for _ in range(depth):
        data = zipped({"inner.zip": data})
    return data


def declaring(size, filler=0):
    """A zip file whose library claims that size, beside some bytes that do not compress."""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        with archive.open("lib.so", "w", force_zip64=True) as member:
            member.write(contents("libkernels.so") + bytes(1 << 20))
        archive.filelist[0].file_size = size
        archive.writestr("filler", bytes(filler), zipfile.ZIP_STORED)
    data = bytearray(data.getvalue())
    struct.pack_into("<I", data, 22, 0xFFFFFFFF)  # the size is in the extra field
    struct.pack_into("<Q", data, 30 + len("lib.so") + 4, size)
    return bytes(data)


def with_one_bit_flipped():
    data = bytearray(zipped({"lib.so": contents("libkernels.so")}, zipfile.ZIP_STORED))
    data[data.index(b"GCC: ")] ^= 1
    return bytes(data)


def with_other(field, change):
    """A deflated library whose header and directory both state another checksum or size."""
    data = bytearray(zipped({"lib.so": contents("libkernels.so") + bytes(1 << 20)}))
    for at in field, data.rindex(b"PK\1\2") + field + 2:
        struct.pack_into("<I", data, at, struct.unpack_from("<I", data, at)[0] + change)
    return bytes(data)


BAD_ZIPS = {
    "CRC is not as stated": lambda: with_other(14, 1),
    "size or CRC": lambda: with_other(22, -1),
    "its size or": lambda: with_other(22, 1),
    "no directory at its end": lambda: nested_zip(1)[:-30],
    "CRC": with_one_bit_flipped,
    "nested deeper than the limit of 8": lambda: nested_zip(9),
    "limit of 1032 times its size": lambda: declaring(1 << 40),
    "limit of 4 GiB": lambda: declaring((4 << 30) + 1, filler=5 << 20),
    "cannot be unpacked": lambda: declaring(1 << 21),
    "no GPU code": lambda: zipped({"README.md": QUOTE}),
    "corrupt zstd": lambda: zipped(
        {"a": contents("zstd.fatbin")[:90] + bytes(64) + contents("zstd.fatbin")[154:]}
    ),
}


@pytest.mark.parametrize("cause", BAD_ZIPS)
def test_a_bad_zip_file_gets_one_line(tmp_path, cause):
    result = occ("inspect", written(tmp_path / "bad.zip", BAD_ZIPS[cause]()), status=2)
    (line,) = result.stderr.splitlines()
    assert "bad.zip" in line and cause in line and result.stdout == ""


def test_zip_files_nest_up_to_the_limit(tmp_path):
    rows = inspect(written(tmp_path / "nested.zip", nested_zip(8)))
    assert figures(rows, *KEYS) == ptxas("sm_80.log")[0]


def tarred(members):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return data.getvalue()


def debian(members):
    parts = {"debian-binary": b"2.0\n", "data.tar.xz": lzma.compress(tarred(members), preset=0)}
    return b"!<arch>\n" + b"".join(
        f"{name:48}{len(data):<10}`\n".encode() + data + b"\n" * (len(data) % 2)
        for name, data in parts.items()
    )


def image(members):
    """As docker save writes one, with an empty layer and a deleted library."""
    layer = gzip.compress(tarred(members | {"usr/lib/.wh.old.cubin": b""}), 1)
    return tarred({"blobs/sha256/1": layer, "0/layer.tar": bytes(1024), "index.json": b"{}"})


PACKAGES = {
    "a.tar": tarred,
    "a.tgz": lambda members: gzip.compress(tarred(members), 1),
    "a.tar.bz2": lambda members: bz2.compress(tarred(members), 1),
    "a.conda": lambda members: zipped({"pkg-a.tar.zst": zstd(tarred(members))}, zipfile.ZIP_STORED),
    "a.deb": debian,
    "image.tar": image,
    "wheels.tar.gz": lambda members: gzip.compress(tarred({"a.whl": zipped(members)}), 1),
}


@pytest.mark.parametrize("name", PACKAGES)
def test_a_package_gives_the_kernels_of_its_libraries(tmp_path, name):
    data = PACKAGES[name](package(tmp_path))
    check_package(inspect(written(tmp_path / name, data)))
    assert "truncated" in refusal(written(tmp_path / name, data[: len(data) // 2]))


def test_a_tar_file_that_is_cut_between_its_members_is_refused(tmp_path):
    data = tarred({"a.log": contents("sm_80.log").ljust(8192), "b.log": contents("sm_90.log")})
    assert "no end mark" in refusal(written(tmp_path / "a.tar", data[: 512 + 8192]))


def test_a_compressed_file_may_not_unpack_without_bound(tmp_path):
    bomb = zstd(b" " * (1 << 20)) * 100
    assert "limit of 1032 times its size" in refusal(written(tmp_path / "a.zst", bomb))


@pytest.mark.parametrize("order", [1, -1])
def test_tritons_json_is_joined_in_an_archive(tmp_path, order):
    paths = sorted(FIXTURES.glob("triton/*/*"))[::order]
    cache = {str(path.relative_to(FIXTURES)): path.read_bytes() for path in paths}
    keys = *KEYS[:5], "smem", "required_threads"
    result = occ("inspect", "--json", written(tmp_path / "cache.zip", zipped(cache)))
    assert figures(json.loads(result.stdout), *keys) == figures(inspect("triton"), *keys)
    assert "intermediate" not in result.stderr
    cache = {name: data for name, data in cache.items() if not name.endswith(".hsaco")}
    assert "the .hsaco of this Triton kernel" in refusal(written(tmp_path / "a.zip", zipped(cache)))


def test_tritons_json_is_joined_to_a_fatbin_in_an_archive(tmp_path):
    metadata = {"num_warps": 1, "shared": 4096, "target": {"backend": "cuda", "warp_size": 32}}
    members = {"k.fatbin": contents("zstd.fatbin"), "k.json": json.dumps(metadata)}
    rows = inspect(written(tmp_path / "cache.zip", zipped(members)), "--kernel", "plain")
    assert {row["smem"] for row in rows} == {4096}


def test_the_caches_of_cupy_and_cute_dsl_give_their_kernels(tmp_path):
    cubin = contents("sm_90.cubin")
    # CuPy 14.3 writes this before a module that was compiled with name_expressions.
    templates = b"\x93CUPYNE\0\2\0\0\0" + 2 * b"\x0e\0\0\0_Z2tbILi1EEvPj" + cubin[:-1]
    cached = {
        "0123.cubin": hashlib.sha1(cubin[:-1]).hexdigest().encode() + cubin[:-1],
        "4567.cubin": hashlib.sha1(templates).hexdigest().encode() + templates,
        "cute_dsl_0123.mlir": b"ML\xefR\rMLIR22.0\0" + bytes(99) + cubin + b"\0CRC.",
    }
    for name, data in cached.items():
        assert figures(inspect(written(tmp_path / name, data)), *KEYS) == ptxas("sm_90.log")[0]


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("libnccl_device.ltoir", 0),
        ("libnvshmem_device_sm_90.ltoir", 0),
        ("libdevice.10.bc", 0),
        ("ocml.bc", 0),
        ("k.o", 3),
        ("k.ltoir", 3),
        ("k.bc", 3),
    ],
)
def test_lto_ir_leaves_an_audit_open_unless_it_is_a_library(tmp_path, name, status):
    source = written(tmp_path / "k.cu", b"__global__ void k() {}")
    (folder := tmp_path / "lib").mkdir()
    tool("nvcc", "-ltoir", "-arch=lto_90", "-dlto", "-o", folder / name, source)
    written(folder / "k.cubin", contents("sm_90.cubin"))
    result = occ("audit", "--device", "h20", folder, status=status)
    assert ("LTO-IR" in result.stdout) == (status == 3)


def test_a_link_to_a_folder_is_followed_once(tmp_path):
    for name in "job", "scratch":
        (tmp_path / name).mkdir()
    written(tmp_path / "scratch/k.cubin", contents("sm_90.cubin"))
    for link, target in (
        ("job/a", "scratch"),
        ("job/b", "scratch"),
        ("job/up", ""),
        ("scratch/back", "job"),
    ):
        (tmp_path / link).symlink_to(tmp_path / target)
    assert figures(inspect(tmp_path / "job"), *KEYS) == ptxas("sm_90.log")[0]


def test_a_library_without_gpu_code_among_others_is_passed_over():
    assert inspect("host_only.o", "sm_90.cubin") == inspect("sm_90.cubin")


def notebook(*texts):
    outputs = [{"output_type": "stream", "name": "stderr", "text": text} for text in texts]
    cells = [
        {"cell_type": "markdown", "source": [QUOTE, "\u201cquoted\u201d"]},
        {"outputs": outputs},
    ]
    return json.dumps({"cells": cells, "nbformat": 4}, indent=1, ensure_ascii=False).encode()


def test_a_notebook_gives_what_its_cells_printed(tmp_path):
    before, digits, after = contents("sm_90.log").decode().partition("49152 bytes")
    data = notebook((before + digits[:2]).splitlines(keepends=True), digits[2:] + after)
    assert figures(inspect(written(tmp_path / "a.ipynb", data)), *KEYS) == ptxas("sm_90.log")[0]
    assert "bad JSON in a notebook" in refusal(written(tmp_path / "cut.ipynb", data[:-9]))
    assert "cells' output: line" in refusal(written(tmp_path / "b.ipynb", notebook(before)))


LARGE = 1 << 16  # a file above this is read in parts
WINDOW = 256 << 10  # of data that is searched at a time


@pytest.mark.parametrize(
    "name",
    [
        "sm_90.cubin",
        "plain.fatbin",
        "zstd.fatbin",
        "kernels.o",
        "liblinked.so",
        "gfx942.hsaco",
        "plain.bundle",
        "v2.bundle",
        "v3.bundle",
        "hip_compressed.o",
        "hip_rdc.o",
        "hip_package.o",
        "libhip.so",
    ],
)
def test_a_file_that_is_read_in_parts_gives_the_same(tmp_path, name):
    padded = written(tmp_path / "a_member_with_a_long_name", contents(name) + bytes(LARGE))
    whole = occ("inspect", "--json", "-", stdin=contents(name))
    for style in ("gnu", "bsd"):
        tool("llvm-ar-22", "qcS", f"--format={style}", tmp_path / style, padded, padded)
    for path, copies in ((padded, 1), (tmp_path / "gnu", 2), (tmp_path / "bsd", 2)):
        result = occ("inspect", "--json", path)
        rows = [row | {"file": "standard input"} for row in json.loads(result.stdout)]
        assert rows == copies * json.loads(whole.stdout)
        assert ("no register counts" in result.stderr) == ("no register counts" in whole.stderr)


@pytest.mark.parametrize("offset", [-24, -7, -1, 0, 1])
def test_code_is_found_once_across_the_edge_of_a_search(tmp_path, offset):
    for name in ("plain.bundle", "zstd.fatbin", "sm_90.cubin"):
        path = host_object(tmp_path, bytes(WINDOW + offset) + 2 * contents(name))
        assert figures(inspect(path), *KEYS[:5]) == figures(2 * inspect(name), *KEYS[:5])


@pytest.mark.parametrize(
    "change",
    [
        lambda path: os.truncate(path, 0),
        lambda path: os.truncate(path, 5000),
        lambda path: os.replace(shutil.copy(path, f"{path}.new"), path),
        os.unlink,
    ],
    ids=["emptied", "truncated", "replaced", "removed"],
)
def test_a_file_that_changes_while_it_is_read_gets_one_line(tmp_path, change):
    """occ finds the library's images, then opens the pipe, and decodes them after that."""
    path, pipe = (
        written(tmp_path / "lib.so", contents("libkernels.so") + bytes(LARGE)),
        tmp_path / "pipe",
    )
    os.mkfifo(pipe)
    command = [OCC, "inspect", "--json", path, pipe]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        with pipe.open("wb") as writer:
            change(path)
            writer.write(contents("sm_80.log"))
        output, errors = process.communicate(timeout=60)
    assert process.returncode == 2
    assert errors == f"occ: {path}: it was truncated or changed while it was read\n"
    assert figures(json.loads(output), *KEYS) == ptxas("sm_80.log")[0]


def test_a_folder_may_hold_more_libraries_than_can_be_open(tmp_path):
    for number in range(60):
        written(tmp_path / f"{number}.so", contents("zstd.fatbin") + bytes(LARGE))
    rows = json.loads(tool("prlimit", "--nofile=30", OCC, "inspect", "--json", tmp_path))
    assert len(rows) == 60 * (len(ptxas("sm_80.log")[0]) + len(ptxas("sm_90.log")[0]))
