"""An audit never passes what it did not examine. The job is the tutorial's."""

import bz2
import gzip
import itertools
import json
import lzma
import os
import random
import shutil
import subprocess
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
import recordings as write
from audited_job import FIXTURES, JOB, launch, trace
from harness import SOURCE, occ

HANG = "--device h20 --blocks 132"
NAME = "normalize(float*)"
BUILDS = {
    "release.cubin": "-cubin -arch=sm_90 -Xptxas -v 2>ptxas.log",
    "debug.cubin": "-cubin -arch=sm_90 -G",
    "ptx.fatbin": "-fatbin -gencode arch=compute_90,code=compute_90",
    "older.fatbin": "-fatbin -arch=sm_80",
    "other_gpu.cubin": "-cubin -arch=sm_80",
    "lto.fatbin": "-fatbin -rdc=true -gencode arch=compute_90,code=lto_90",
}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A folder with each view of the job."""
    folder = tmp_path_factory.mktemp("job")
    nvcc = f"{os.environ['CUDA_HOME']}/bin/nvcc {SOURCE}/docs/examples/normalize.cu"
    lines = [f"{nvcc} -o {name} {options}" for name, options in BUILDS.items()]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda line: subprocess.run(line, shell=True, cwd=folder, check=True), lines))
    ran = write.Launch(NAME, (132, 1, 1), (1024, 1, 1), regs=38, mangled="_Z9normalizePf")
    (folder / "trace.json").write_bytes(write.kineto([ran], write.H100))
    (folder / "nsys.sqlite").write_bytes(write.nsys([ran], write.H100))
    return folder


def audit(line, *inputs):
    """The exit status, and each doubtful finding with the file that it is about."""
    result = occ(f"audit --json {line}", *inputs, status=None)
    rows = json.loads(result.stdout or "[]")
    return result.returncode, {
        (row["finding"], row["name"], row["file"]) for row in rows if "cause" in row
    }


@pytest.mark.parametrize(
    ("names", "line", "finding"),
    [
        ("release.cubin", HANG, "too_large"),
        ("release.cubin trace.json", "--device h20", "too_large"),
        ("other_gpu.cubin", HANG, "too_large"),
        ("older.fatbin", HANG, "suspect"),
        ("ptx.fatbin", HANG, "unexamined"),
        ("ptx.fatbin trace.json", "--device h20", "unexamined"),
        ("lto.fatbin", HANG, "unexamined"),
        ("ptxas.log", HANG, "unexamined"),
        ("ptxas.log", f"{HANG} --as-shown --threads 1024", "unexamined"),
        ("debug.cubin", HANG, None),
        ("trace.json", "--device h20", "unexamined"),
        ("trace.json", "--sm-margin 1", "unexamined"),
        ("nsys.sqlite", "--device h20", "unexamined"),
    ],
)
def test_no_lesser_view_passes(job, names, line, finding):
    status, findings = audit(line, *(job / name for name in names.split()))
    assert status in (1, 3)
    assert finding is None or {found[0] for found in findings} == {finding}


def pack_in_tar(source, target):
    with tarfile.open(target, "w:xz") as archive:
        archive.add(source, source.name)


def pack_in_zip(source, target):
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(source, source.name)


def compress_with(module):
    return lambda source, target: target.write_bytes(module.compress(source.read_bytes()))


PACKERS = [pack_in_tar, pack_in_zip, *map(compress_with, (gzip, bz2, lzma))]


@pytest.mark.parametrize("name", ["release.cubin", "trace.json", "nsys.sqlite"])
def test_no_packed_or_cut_file_passes_among_harmless_ones(job, tmp_path, name):
    harmless = shutil.copy(FIXTURES / "static_and_stack.cubin", tmp_path)
    line = HANG if name.endswith("cubin") else "--device h20"
    assert audit(line, harmless)[0] == 0
    seeded, packed = random.Random(name), tmp_path / name
    for pack in [shutil.copy, *PACKERS]:
        pack(job / name, packed)
        assert audit(line, tmp_path)[0] in (1, 3), pack
        whole = packed.read_bytes()
        for size in seeded.sample(range(32, len(whole)), 6):
            packed.write_bytes(whole[:size])
            assert audit(line, tmp_path)[0] != 0, (pack, size)


def test_a_readable_file_never_hides_a_finding_about_another(job, tmp_path):
    """The added files have other kernels, since one about the same kernel may settle a doubt."""
    subjects = [job / name for name in (*BUILDS, "ptxas.log", "trace.json")]
    subjects.append(FIXTURES / "setmaxnreg.cubin")
    others = [JOB, trace(tmp_path, launch("plain", 8))]
    others += [
        FIXTURES / name for name in ("sm_90.cubin", "sm_80.log", "ptx.fatbin", "gfx942.hsaco")
    ]
    for subject, line in itertools.product(subjects, [HANG, "--device h20"]):
        status, findings = audit(line, subject)
        for other in others:
            together, found = audit(line, other, subject)
            assert findings <= found, (subject, other, line)
            assert together == status or together == 1 or status == 0, (subject, other, line)


def test_a_namesake_neither_hides_a_finding_nor_makes_one(tmp_path):
    def build(name, attribute, body=""):
        source = tmp_path / "k.cu"
        head = "#include <cooperative_groups.h>\n" if body else ""
        source.write_text(f'{head}extern "C" __global__ void {attribute} {name}() {{ {body} }}')
        output = tmp_path / f"{len(list(tmp_path.iterdir()))}.cubin"
        nvcc = f"{os.environ['CUDA_HOME']}/bin/nvcc"
        subprocess.run([nvcc, "-cubin", "-arch=sm_90", source, "-o", output], check=True)
        return output

    # The copy in clusters cannot stand for the other, but both have the grid sync.
    clustered = build("synced", "__cluster_dims__(2)", "cooperative_groups::this_grid().sync();")
    recording = trace(tmp_path, write.Launch("synced", (264, 1, 1), (1024, 1, 1), regs=255))
    assert audit("--device h20 --regs 32", recording, JOB, clustered)[0] == 1

    recording = trace(tmp_path, launch("synced", 264))
    assert audit("", recording, JOB, build("synced", "__launch_bounds__(128)"))[0] == 0

    recording = trace(tmp_path, write.Launch("overdrawn", (8, 1, 1), (1024, 1, 1), regs=4))
    inputs = recording, build("overdrawn", ""), FIXTURES / "setmaxnreg.cubin"
    assert audit("--threads 256", *inputs)[0] == 1
