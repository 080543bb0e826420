"""What cannot be read changes the verdict or the exit status, wherever it lies."""

import bz2
import gzip
import lzma
import random
import re
import subprocess
import zipfile
from dataclasses import replace

import pytest
import recordings as write
from harness import OCC
from readers import contents, occ, refusal, written, zstd
from recordings import A100, MI300X, Launch

FITS, DOES_NOT_FIT, REFUSED = range(3)
COMPRESSIONS = {
    ".gz": lambda data: gzip.compress(data, mtime=0),
    ".zst": zstd,
    ".xz": lzma.compress,
    ".bz2": bz2.compress,
}
WRITERS = {
    "kineto.json": lambda launches: write.kineto(launches, A100),
    "nsys.sqlite": lambda launches: write.nsys(launches, A100),
    "nsys.csv": lambda launches: write.nsys_csv(launches, A100),
    "ncu.txt": lambda launches: write.ncu_text(launches, A100),
    "ncu.csv": lambda launches: write.ncu_details(launches, A100),
    "rocm.json": lambda launches: write.kineto(launches, MI300X),
    "rocprof.json": lambda launches: write.rocprof_json(launches, MI300X),
    "rocprof.db": lambda launches: write.rocpd(launches, MI300X),
    "rocprof.csv": write.rocprof_csv,
}
SMALL = Launch("QQ", (8, 1, 1))
LARGE = replace(SMALL, grid=(9000, 1, 1))
TRIALS = 12  # of each kind of damage


def status(path, name="kineto"):
    device = "mi300x" if name.startswith("roc") else "a100"
    command = OCC, "fit", "--file", path, "--kernel", "QQ", "--device", device, "--regs", "32"
    return subprocess.run(command, capture_output=True).returncode


def damaged(data, chance, is_text):
    """Without a digit or a letter of its name, a text is the sound recording of another launch."""
    kept = rb"[0-9Q]|(?<=gf)x" if is_text else rb"(?!)"
    kept = {match.start() for match in re.finditer(kept, data)}
    spare = [at for at in range(len(data)) if at not in kept]
    for end in 0, 1, *chance.sample(range(len(data)), TRIALS):
        yield f"cut to {end}", data[:end]
    for at in 0, *chance.sample(spare, TRIALS):
        yield f"without byte {at}", data[:at] + data[at + 1 :]


@pytest.mark.parametrize("name", WRITERS)
def test_no_damage_to_one_recording_of_a_folder_gives_fits(tmp_path, name):
    chance, suffix = random.Random(name), name[name.index(".") :]
    written(tmp_path / f"rank0{suffix}", WRITERS[name]([SMALL]))
    assert status(tmp_path, name) == FITS
    whole = WRITERS[name]([LARGE])
    forms = {"": whole} | {end: compress(whole) for end, compress in COMPRESSIONS.items()}
    spoiled = "", chance.choice(list(COMPRESSIONS))
    for end, data in forms.items():
        path = written(tmp_path / f"rank1{suffix}{end}", data)
        assert status(tmp_path, name) == DOES_NOT_FIT, end
        is_text = not end and not data.startswith(b"SQLite")
        for what, left in damaged(data, chance, is_text) if end in spoiled else ():
            written(path, left)
            assert status(tmp_path, name) in (1, 2, 3), (path.name, what)
        path.unlink()


TRACE = write.kineto([LARGE], A100)
TABLE = write.rocprof_csv([LARGE] * 9)
UNREADABLE = {
    "cut.json": (TRACE[:-3], "truncated"),
    "early.json": (TRACE[:12], "truncated"),
    "empty.json": (b"", "it is empty"),
    "cpu_only.json": (write.kineto([], A100), "shows no kernel"),
    "pointer.json.gz": (
        b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n",
        "git lfs pull",
    ),
    "cut.csv": (TABLE[:-20], "truncated"),
    "hole.csv": (TABLE + bytes(4096) + TABLE, "run of NUL bytes"),
    "run.nsys-rep": (b"NVIDIA Tegra Profiler Report 2026@1\0", "nsys export"),
    "host.xplane.pb": (b"\n\x12/device:GPU:0", "JAX"),
    "error_page.whl": (b"<html>404</html>", "not what its name says"),
    "rank7.txt": (b"==PROF== Connected to process 1\n", "named like the recordings"),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_what_may_hold_launches_and_cannot_be_read_is_a_failure(tmp_path, name):
    data, cause = UNREADABLE[name]
    (folder := tmp_path / "job").mkdir()
    written(folder / "rank0.txt", write.ncu_text([SMALL], A100))
    written(folder / "k.cubin", contents("sm_80.cubin"))
    assert cause in refusal(
        written(folder / name, data), "occupancy", "--file", folder, "--device", "a100"
    )
    with zipfile.ZipFile(tmp_path / "job.zip", "w") as archive:
        for path in sorted(folder.iterdir()):
            archive.write(path, path.name)
    result = occ("inspect", tmp_path / "job.zip", status=REFUSED)
    assert name in result.stderr and cause in result.stderr


def test_a_report_counts_as_read_beside_its_own_export(tmp_path):
    for rank in "01":
        written(tmp_path / f"run{rank}.nsys-rep", UNREADABLE["run.nsys-rep"][0])
        assert status(tmp_path) == REFUSED
        written(tmp_path / f"run{rank}.sqlite", write.nsys([SMALL], A100))
        assert status(tmp_path) == FITS
