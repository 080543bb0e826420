"""The record of occ run is read as a recording that needs no build."""

import gzip
import json

import pytest
from harness import occ, occ_json
from recordings import B200, H100, MI300X, Launch, record

BARRIER = Launch("barrier", grid=(132, 2, 1), block=(1024, 1, 1))
WAITS = {"barrier": {"waits": "polls", "waits_for": "grid"}}


@pytest.fixture
def saved(tmp_path):
    def save(contents, name="job.jsonl"):
        (tmp_path / name).write_bytes(contents)
        return tmp_path / name

    return save


def capacities(path, *more):
    answer = occ_json("fit --file", path, *more, status=None)
    return answer["capacity"], answer.get("capacity_max", answer["capacity"])


@pytest.mark.parametrize(
    ("gpu", "launch", "kernel", "capacity"),
    [
        (H100, BARRIER, {}, 2 * 132),  # 2,048 threads an SM
        (H100, Launch("k", regs=128), {}, 2 * 132),  # 65,536 registers
        (H100, Launch("k", static=40000, dynamic=40000), {}, 2 * 132),  # 228 KiB
        (B200, BARRIER, {}, 2 * 148),
        (MI300X, Launch("k", regs=128), {}, 4 * 304),  # 512 VGPRs for each lane of four SIMDs
        (MI300X, Launch("k", static=20000, dynamic=10000), {}, 2 * 304),  # 64 KiB
    ],
)
def test_a_launch_leaves_nothing_open(saved, gpu, launch, kernel, capacity):
    path = saved(record([launch], gpu, kernels={launch.name: kernel}))
    assert capacities(path) == (capacity, capacity)


def test_what_the_code_showed_counts(saved):
    def verdict(gpu, finished=False, **keys):
        launch = Launch("k", grid=(296, 1, 1), block=(128, 1, 1))
        path = saved(record([launch], gpu, kernels={"k": keys}, finished=finished))
        return occ("fit --file", path, status=None).returncode

    assert verdict(B200) == 0
    assert verdict(B200, tensor_memory=True) != 0
    assert verdict(B200, waits=None) == 3  # The code was not read, so it may use tensor memory.
    assert verdict(H100) == 0
    assert verdict(H100, setmaxnreg=[240]) != 0


def test_the_figures_of_one_architecture_are_open_on_another(saved):
    low, high = capacities(saved(record([BARRIER], H100)), "--device", "a100")
    assert low < high == 2 * 108


def test_the_listing_has_the_waits_and_the_count(saved):
    text = record([BARRIER], H100, kernels=WAITS).replace(b'"times": 1', b'"times": 5000000000')
    (row,) = occ_json("inspect --waits", saved(text))
    assert (row["waits"], row["waits_for"], row["launches"]) == ("polls", "grid", 5_000_000_000)


def resaved(text, **style):
    return "".join(json.dumps(json.loads(line), **style) + "\n" for line in text.splitlines())


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: text.decode().encode("utf-16"),
        lambda text: text.rstrip(),
        lambda text: text + text,
        lambda text: resaved(text, indent=2, sort_keys=True).encode(),
        gzip.compress,
    ],
)
def test_a_record_as_people_save_it(saved, change):
    path = saved(change(record([BARRIER], H100)))
    assert capacities(path) == (264, 264)
    assert "hides" not in occ("inspect", path).stderr


def test_a_record_that_is_cut_anywhere_is_read_and_known_to_be_cut(saved):
    text = record([BARRIER, Launch("second")], H100, kernels=WAITS)
    first_whole = text.index(b'{"is": "outcome"')
    for size in range(first_whole, len(text) - 1, 23):
        result = occ("inspect", saved(text[:size]))
        assert "barrier" in result.stdout and "this record breaks off" in result.stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"occd_record": 1', '"occd_record": 2', "upgrade occd"),
        ('"kernel": 1', '"kernel": 9', 'line 4: damaged: "kernel"'),
        ('"regs": 32', '"regs": "32"', 'line 3: "regs"'),
        ('"finished": true', '"finished": "no"', '"finished"'),
        ("[132, 2, 1]", "[132, 0, 1]", "no valid grid"),
        ('"is": "outcome"', '"is": "other"', '"is"'),
        ('"is": "launch",', '"is": "launch"', "line 4: damaged: bad JSON"),
    ],
)
def test_damage_is_refused_also_in_a_folder(saved, old, new, message):
    saved(record([BARRIER], H100), "whole.jsonl")
    path = saved(record([BARRIER], H100).replace(old.encode(), new.encode()))
    assert message in occ("inspect", path.parent, status=2).stderr


@pytest.mark.parametrize(
    "contents", [b"", b'{"occd_rec', b"# a remark\n" + record([BARRIER], H100)]
)
def test_a_file_with_a_records_name_is_never_passed_over(saved, contents):
    saved(record([BARRIER], H100), "one.occd.jsonl")
    path = saved(contents, "other.occd.jsonl")
    assert "other.occd.jsonl" in occ("audit", path.parent, status=2).stderr
