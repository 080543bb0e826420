"""kernels(), file= and kernel=, against occ and against the same figures typed."""

import copy
import dataclasses
import gc
import os
import pickle
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import occd
import pytest
from harness import occ

FIXTURES = Path(os.environ["OCCD_FIXTURE_DIR"])
LIBRARY = FIXTURES / "libkernels.so"
H100 = {"device": "h100-sxm"}
LOG = b"""\
ptxas info    : Compiling entry function 'scan' for 'sm_90'
ptxas info    : Used 96 registers, used 1 barriers
ptxas info    : Compiling entry function 'send' for 'sm_90'
ptxas info    : Used 32 registers, used 1 barriers, 4096 bytes smem
"""
SCAN = {**H100, "file": LOG, "kernel": "scan", "threads": 256, "as_shown": True}


@pytest.fixture
def daemon(serve, monkeypatch):
    daemon = serve()
    monkeypatch.setenv("OCCD_SOCKET", str(daemon.socket))
    return daemon


@pytest.mark.parametrize("name", ["libkernels.so", "libhip.so", "ptxas.log", "triton"])
def test_a_listing_has_occs_rows(daemon, name):
    device = "mi300x" if name == "libhip.so" else "h100-sxm"
    rows = daemon.occ_json("inspect", FIXTURES / name, "--device", device)
    kernels = occd.kernels(FIXTURES / name, device=device)
    assert len(kernels) == len(rows) > 0
    for kernel, row in zip(kernels, rows):
        members = dataclasses.asdict(kernel)
        del members["_saved"]
        assert bool(members.pop("reason")) == bool(row.pop("reason", None))  # occ spells keys
        assert {key: value for key, value in members.items() if value} == {
            key: value for key, value in row.items() if value
        }


def test_a_listing_for_a_device_has_what_it_would_load(daemon):
    assert len({kernel.arch for kernel in occd.kernels(LIBRARY)}) > 1
    kernels = occd.kernels(LIBRARY, device="a100")
    assert {kernel.arch for kernel in kernels} == {"sm_80"}
    assert all(kernel.capacity_max >= kernel.capacity for kernel in kernels)
    nothing = occd.kernels(LIBRARY, device="mi300x")
    assert nothing == [] and "no image that gfx942 can load" in nothing.notes[-1]


def test_a_kernel_is_the_same_from_a_path_bytes_a_wheel_and_a_pickle(daemon, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.whl", "w") as wheel:
        wheel.write(LIBRARY, "a/lib.so")
    for kernel in occd.kernels(LIBRARY, **H100)[:4]:
        threads = kernel.threads
        line = f"occupancy --device h100-sxm --threads {threads} --smem 0 --file"
        expected = daemon.occ_json(line, LIBRARY, "--kernel", kernel.name)
        files = LIBRARY, str(LIBRARY), [LIBRARY], LIBRARY.read_bytes(), tmp_path / "a.whl"
        sources = [{"file": file, "kernel": kernel.name} for file in files]
        for source in [*sources, {"kernel": pickle.loads(pickle.dumps(kernel))}]:
            answer = occd.occupancy(**H100, **source, threads=threads, smem=0)
            for key in ("capacity", "capacity_max", "limits"):
                assert getattr(answer, key) == expected[key]


def test_every_question_takes_a_file():
    typed = {**H100, "threads": 256, "regs": 96, "barriers": 1}
    assert occd.occupancy(**SCAN).capacity == 2 * 132
    assert occd.fit(**SCAN, blocks=264) and not occd.fit(**SCAN, blocks=265)
    assert occd.limiter(**SCAN).advice == occd.limiter(**typed).advice == {"regs": 80}
    assert occd.sweep("smem", **SCAN) == occd.sweep("smem", **typed)
    candidates = [{}, {"kernel": "send"}, {"kernel": "absent"}, {"device": "h900"}]
    scan, send, *refused = occd.fit_many(candidates, strict=False, **SCAN, blocks=8 * 132)
    assert (scan.verdict, send.verdict) == ("does_not_fit", "fits")
    assert [type(one.error) for one in refused] == [occd.InvalidQuery, occd.UnknownDevice]


def test_what_a_build_leaves_in_doubt_reaches_the_answer():
    what_if = {**SCAN, "regs": 32, "blocks": 1}
    for answer in (occd.fit(**what_if), *occd.fit_many([what_if] * 2)):
        assert answer.verdict == "uncertain" and "as built needs 96" in " ".join(answer.notes)
    assert occd.fit(**{**SCAN, "device": "a100"}, blocks=1).verdict == "does_not_fit"
    assert "more than the 96" in " ".join(occd.occupancy(**SCAN, regs=128).notes)


def test_what_a_build_does_not_show_is_a_range():
    unvouched = {**SCAN, "as_shown": None}
    assert occd.fit(**unvouched, blocks=264).verdict == "uncertain"
    assert occd.occupancy(**unvouched).capacity_programs is None


def test_another_kernel_comes_from_its_build():
    (send,) = occd.kernels(LOG, "send")
    launch = occd.Kernel(threads=1024, blocks=16)
    typed = {**launch, "regs": 32, "static_smem": 4096, "barriers": 1}
    expected = occd.occupancy(**SCAN, with_=[typed]).capacity
    assert 0 < expected < 264
    for source in ({"file": LOG, "kernel": "send"}, {"kernel": send}):
        other = {**launch, **source, "as_shown": True}
        assert occd.occupancy(**SCAN, with_=[other]).capacity == expected
        assert not occd.fit(**SCAN, with_=[{**other, "regs": 16}], blocks=1)


def test_several_matches_are_named():
    with pytest.raises(occd.InvalidQuery, match="(?s)scan.*send") as raised:
        occd.occupancy(**{**SCAN, "kernel": "s*"})
    assert len(pickle.loads(pickle.dumps(raised.value)).candidates) == 2


def test_an_unreadable_file_is_never_passed_over_in_silence(tmp_path):
    (tmp_path / "cut.cubin").write_bytes((FIXTURES / "sm_90.cubin").read_bytes()[:999])
    files = [LOG, tmp_path / "cut.cubin"]
    with pytest.raises(occd.InvalidQuery, match="cut.cubin"):
        occd.kernels(files)
    with pytest.raises(occd.InvalidQuery, match="cut.cubin"):
        occd.occupancy(**{**SCAN, "file": files})
    listing = occd.kernels(files, strict=False)
    assert [kernel.name for kernel in listing] == ["scan", "send"] and len(listing.failures) == 1


def test_a_damaged_file_in_a_folder_can_be_excluded(tmp_path):
    (tmp_path / "cut.cubin").write_bytes((FIXTURES / "sm_90.cubin").read_bytes()[:999])
    (tmp_path / "build.log").write_bytes(LOG)
    line = f"occupancy --device h100-sxm --file {tmp_path} --kernel scan --threads 256 --as-shown"
    assert "cut.cubin" in occ(line, status=2).stderr
    assert "264 blocks" in occ(f"{line} --exclude absent --exclude 'cut.*'").stdout
    assert occd.occupancy(**{**SCAN, "file": tmp_path}, exclude=["absent", "cut.*"]).capacity == 264
    assert len(occd.kernels(tmp_path, exclude="cut.*")) == 2


def test_dimensions_and_programs():
    kernel = {**H100, "regs": 32}
    assert occd.fit(**kernel, threads=(32, 4, 2), blocks=(132, 4, 2))
    assert not occd.fit(**kernel, threads=(32, 4, 2), blocks=(132, 3, 3))
    assert occd.fit(**kernel, threads=(1, 1, 128), blocks=1).verdict == "does_not_fit"
    clustered = {**kernel, "threads": 1024, "cluster": (2, 1, 1)}
    answer = occd.occupancy(**clustered)
    assert answer.capacity == 2 * answer.capacity_programs > 0
    assert occd.fit(**clustered, programs=(answer.capacity_programs,))
    assert not occd.fit(**clustered, programs=answer.capacity_programs + 1)


@pytest.mark.parametrize(
    ("change", "kind", "text"),
    [
        ({"file": 3}, TypeError, "file must be a path"),
        ({"file": "a\0b"}, occd.InvalidQuery, "file must be a path"),
        ({"file": []}, occd.InvalidQuery, "empty list"),
        ({"file": "-"}, occd.InvalidQuery, "No such file"),
        ({"file": None}, occd.InvalidQuery, "file is missing"),
        ({"kernel": {"regs": 32}}, TypeError, "kernel must be a pattern"),
        ({"kernel": "scan\0x"}, occd.InvalidQuery, "printable"),
        ({"as_shown": "no"}, TypeError, "True or False"),
        ({"threads": ()}, occd.InvalidQuery, "1 to 3 dimensions"),
        ({"threads": (-16, -16)}, occd.InvalidQuery, "negative"),
        ({"threads": (16, 16.0)}, TypeError, "integer"),
        ({"threads": (1, 1, 128), "threads_z": 1}, occd.InvalidQuery, "third"),
        ({"blocks": (1 << 32, 1 << 32)}, occd.InvalidQuery, "too large"),
        ({"blocks": 1, "programs": 1}, occd.InvalidQuery, "give one of"),
        ({"programs": 0}, occd.InvalidQuery, "at least 1"),
        ({"programs": 8, "cluster_max": 8}, occd.InvalidQuery, "give cluster"),
        ({"with_": [{"file": "absent"}]}, occd.InvalidQuery, "^with: absent"),
    ],
)
def test_bad_input(change, kind, text):
    with pytest.raises(kind, match=text):
        occd.occupancy(**{**SCAN, **change})


def test_threads_share_a_kernel():
    (scan,) = occd.kernels(LOG, "scan")
    queries = [SCAN, {**SCAN, "file": None, "kernel": scan}] * 20
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda query: occd.occupancy(**query).capacity, queries)) == {264}


def test_a_long_listing_saves_its_kernels_when_they_are_used(monkeypatch):
    at_once = occd.kernels(LIBRARY, **H100)
    monkeypatch.setattr(occd._builds, "MOST_SAVED_AT_ONCE", 0)
    later = occd.kernels(LIBRARY.read_bytes(), **H100)[0]
    gc.collect()
    expected = occd.occupancy(**H100, kernel=at_once[0], threads=later.threads).limits
    for kernel in later, pickle.loads(pickle.dumps(later)), copy.deepcopy(later):
        assert kernel == later and hash(kernel) == hash(later)
        assert occd.occupancy(**H100, kernel=kernel, threads=later.threads).limits == expected


def test_the_gate_agrees_with_occ(tmp_path):
    baseline = tmp_path / "before.json"
    (tmp_path / "before.log").write_bytes(LOG)
    baseline.write_text(occ("inspect --json", tmp_path / "before.log").stdout)
    for regs, status, gate in (96, 0, "passed"), (160, 1, "failed"):
        (tmp_path / "after.log").write_bytes(LOG.replace(b"d 96", b"d %d" % regs))
        line = f"inspect {tmp_path}/after.log --baseline {baseline} --device h100-sxm --threads 256"
        told = occ(line, status=status)
        result = occd.compare(tmp_path / "after.log", baseline, **H100, threads=256)
        assert (result.gate, bool(result), result.compared) == (gate, not status, 2)
        assert all(one.reason in told.stdout + told.stderr for one in result.findings)
    (finding,) = result.findings
    assert (finding.name, finding.baseline_blocks_per_sm, finding.blocks_per_sm) == ("scan", 2, 1)
    with pytest.raises(occd.InvalidQuery, match="absent"):
        occd.compare(LOG, tmp_path / "absent")


def test_waits_come_on_request_and_stay_with_a_kernel(daemon):
    file = f"{FIXTURES}-waits/sm_90.cubin"
    assert {kernel.waits for kernel in occd.kernels(file)} == {None}
    found = {kernel.name: kernel for kernel in occd.kernels(file, waits=True)}
    names = "sync_always", "poll_volatile", "none_plain"
    assert [found[name].waits for name in names] == ["grid_sync", "polls", "none_found"]
    assert (found["sync_always"].waits_for, found["none_plain"].waits_for) == ("grid", None)
    assert [kernel.waits for kernel in occd.kernels(LOG, waits=True)] == [None, None]

    kernel = pickle.loads(pickle.dumps(found["sync_always"]))
    answer = occd.fit(**H100, kernel=kernel, threads=64, blocks=8)
    assert kernel.waits == "grid_sync" and any("grid sync" in note for note in answer.notes)
