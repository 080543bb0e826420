"""The package's answers, against the same questions asked on the wire."""

import dataclasses
import json
import os
import pickle
import re
import sys
from types import SimpleNamespace

import occd
import pytest
from harness import KERNEL, SOURCE
from standin import gpu, mig

H100 = {"device": "h100-sxm", **KERNEL}
# Launch order decides between 168 and 264 blocks.
UNCERTAIN = {**H100, "blocks": 200, "with_": [{"threads": 32, "regs": 32, "blocks": 48}]}


@pytest.fixture
def daemon(serve, monkeypatch):
    daemon = serve(gpu("h100"), gpu("h20"))
    monkeypatch.setenv("OCCD_SOCKET", str(daemon.socket))
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    return daemon


def given(members):
    return {key: value for key, value in members.items() if value not in (None, {}, "")}


def as_on_the_wire(result):
    members = dataclasses.asdict(result)
    members.pop("capacity_programs", None)  # which the package derives
    return given(json.loads(json.dumps(members)))


def test_the_designs_example():
    answer = occd.fit(**H100, blocks=264)
    assert answer and answer.verdict is occd.Verdict.FITS
    assert answer.verdict == "fits" == str(answer.verdict) == f"{answer.verdict}"
    assert (answer.blocks_per_sm, answer.capacity, answer.occupancy) == (2, 264, 0.25)
    assert answer.limiters == ["registers"]
    with pytest.raises(dataclasses.FrozenInstanceError):
        answer.capacity = 1000


@pytest.mark.parametrize(
    "query",
    [
        {**H100, "blocks": 265},
        {**H100, "grid_per_sm": 2, "sm_margin": 20, "static_smem": 4096, "launch": "cooperative"},
        {**H100, "blocks": 120, "cluster": 4, "barriers": 16, "carveout": 50},
        {**H100, "blocks": 100, "sms": 100, "mps_percent": 33, "launch": "independent"},
        {**H100, "blocks": 1, "max_threads": 128},
        {**H100, "blocks": 1, "required_threads": 128},
        {**H100, "blocks": 200, "with": [{"threads": 32, "regs": 32, "blocks": n} for n in (8, 9)]},
        {**KERNEL, "device": "b200", "blocks": 149, "tensor_memory": True},
        dict(device="mi300x", threads=256, vgprs=96, agprs=32, sgprs=100, blocks=2000),
        dict(device="rx-7900-xtx", threads=128, regs=100, wave=64, cu_mode=True, blocks=9),
    ],
)
def test_every_keyword_and_member_is_the_wires(daemon, query):
    for method in ("fit", "occupancy", "limiter"):
        assert as_on_the_wire(getattr(occd, method)(**query)) == given(daemon.call(method, **query))
    assert as_on_the_wire(occd.fit_many([query])[0]) == given(daemon.call("fit", **query))


def test_only_what_fits_is_true():
    uncertain, failed = occd.fit(**UNCERTAIN), occd.fit(**H100, blocks=265)
    assert (uncertain.verdict, failed.verdict) == ("uncertain", "does_not_fit")
    results = [uncertain, failed, occd.occupancy(**UNCERTAIN), occd.limiter(**UNCERTAIN)]
    results += [*occd.fit_many([UNCERTAIN]), occd.occupancy(**H100)]
    results += pickle.loads(pickle.dumps(results))
    assert not any(results) and not any(result.verdict for result in results)


def test_a_bare_architecture_has_no_capacity():
    answer = occd.occupancy(device="sm_90", **KERNEL, blocks=None)
    assert (answer.blocks_per_sm, answer.capacity, answer.verdict) == (2, None, None)


def test_sweep():
    steps = occd.sweep("regs", **H100, blocks=264)
    assert [step.last + 1 for step in steps[:-1]] == [step.first for step in steps[1:]]
    # 65,536 registers over two blocks of 256 threads.
    assert max(step.last for step in steps if step) == 128


def test_devices(serve):
    daemon = serve(gpu("h100"), mig("a100", ("3g.40gb", 42)), gpu("mi300x"))
    with occd.Client(daemon.socket) as client:
        for catalog in (False, True):
            devices = [as_on_the_wire(device) for device in client.devices(catalog=catalog)]
            members = {field.name for field in dataclasses.fields(occd.Device)}
            wire = daemon.call("devices", catalog=catalog)
            assert devices == [{key: d[key] for key in members & set(d)} for d in wire]
        assert [device.sms for device in client.devices()] == [132, 42, 304]
        assert client.fit(device=client.devices()[1], **KERNEL, blocks=84).capacity == 84


def test_a_device_is_counted_as_the_caller_sees_it(daemon, monkeypatch):
    assert [occd.device(name).sms for name in (0, 1, "1", "cuda:1")] == [132, 78, 78, 78]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert occd.occupancy(**KERNEL).capacity == 156
    os.putenv("CUDA_VISIBLE_DEVICES", "0")  # as a C library would, behind os.environ
    monkeypatch.setenv("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", "50")
    assert occd.occupancy(**KERNEL).capacity == 132
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(occd.NoGPU):
        occd.device()
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.delenv("CUDA_DEVICE_ORDER")
    with pytest.raises(occd.AmbiguousDevice):
        occd.device()


def test_without_a_device_only_what_every_gpu_holds_fits(daemon):
    grids = [{"blocks": blocks} for blocks in (156, 157, 265)]
    for answers in occd.fit_many(grids, **KERNEL), [occd.fit(**KERNEL, **one) for one in grids]:
        assert [answer.verdict for answer in answers] == ["fits", "uncertain", "does_not_fit"]
    mixed = [{"device": 0}, {}, {"device": "t4"}, {"cu_mode": True}, {"device": 1}]
    results = occd.fit_many(mixed, strict=False, **KERNEL, blocks=1)
    assert [getattr(one, "capacity", None) for one in results] == [264, 156, 40, None, 156]


def test_a_torch_device_is_counted_as_torch_counts(daemon, monkeypatch):
    """torch is too large to install for this, so these are the members that it documents."""
    device = dataclasses.make_dataclass("device", ["type", "index"])
    cuda = SimpleNamespace(is_initialized=lambda: False)
    torch = SimpleNamespace(device=device, cuda=cuda, version=SimpleNamespace(hip=None))
    monkeypatch.setitem(sys.modules, "torch", torch)
    assert [occd.device(device("cuda", index)).sms for index in (0, 1, None)] == [132, 78, 132]
    cuda.is_initialized, cuda.current_device = lambda: True, lambda: 1
    assert occd.occupancy(**KERNEL, device=device("cuda", None)).capacity == 156
    with pytest.raises(occd.InvalidQuery, match="must be a GPU"):
        occd.occupancy(**KERNEL, device=device("cpu", None))


def test_every_variable_that_the_library_reads_is_passed_on():
    sources = "".join(path.read_text() for path in (SOURCE / "client/lib").glob("*.c"))
    read = set(re.findall(r'"([A-Z]+(?:_[A-Z]+)+)"', sources)) - {"OCCD_SOCKET", "PCI_BUS_ID"}
    extension = (SOURCE / "client/python/extension/connection.c").read_text()
    prefixes = re.findall(r'"(\w+)"', re.search(r"prefixes\[\] = (.*?);", extension, re.S)[1])
    assert len(read) > 10 and all(name.startswith(tuple(prefixes)) for name in read)


@pytest.mark.parametrize(
    "change, error, words",
    [
        ({"blocks": 2**64 + 1}, occd.InvalidQuery, "blocks is too large"),
        ({"smem": 2**63}, occd.InvalidQuery, "smem is too large"),
        ({"smem": -(2**63)}, occd.InvalidQuery, "smem must not be negative"),
        ({"smem": 2**32}, occd.InvalidQuery, "smem"),
        ({"regs": 96.9}, TypeError, "regs must be an integer, not float"),
        ({"smem": "48K"}, TypeError, "smem must be an integer, not str"),
        ({"blocks": True}, TypeError, "blocks must be an integer, not bool"),
        ({"tensor_memory": "no"}, TypeError, "tensor_memory must be True or False"),
        ({"launch": "coop"}, occd.InvalidQuery, "one of persistent, cooperative, independent"),
        ({"device": "h200\0-mig"}, occd.InvalidQuery, "printable"),
        ({"device": "h200" + " " * 200 + "x"}, occd.InvalidQuery, "device must have"),
        ({"device": -1}, occd.InvalidQuery, "device must not be negative"),
        ({"device": 0.0}, TypeError, "device must be an ordinal"),
        ({"device": "h100-smx"}, occd.UnknownDevice, "h100-pcie"),
        ({"smemm": None}, TypeError, "unknown keyword 'smemm'; did you mean 'smem'"),
        ({"size": 8}, TypeError, "unknown keyword 'size'"),
        ({"with_": KERNEL}, TypeError, "with must be a list"),
        ({"with_": [3]}, TypeError, "must be a dict"),
        ({"with_": [{**KERNEL, "grid_per_sm": 1}]}, TypeError, "not for a kernel in with"),
        ({"with_": [{**KERNEL, "blocks": 2**64}]}, occd.InvalidQuery, "too large"),
        ({"with_": [KERNEL], "with": [KERNEL]}, TypeError, "not both"),
        ({"with_": [{**KERNEL, "blocks": 1}] * 9}, occd.LimitExceeded, "the limit is 8"),
        ({"blocks": None}, occd.InvalidQuery, "blocks is missing"),
        ({"regs": None}, occd.InvalidQuery, "regs is missing"),
    ],
)
def test_bad_input_is_refused(change, error, words):
    with pytest.raises(error, match=words) as caught:
        occd.fit(**{**H100, "blocks": 264, **change})
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    with pytest.raises(error, match=words):
        occd.fit_many([change], **H100, blocks=264)


def test_any_kind_of_integer_is_taken():
    class Int64:  # as NumPy's
        def __index__(self):
            return 265

    assert occd.fit(**H100, blocks=Int64()).verdict == "does_not_fit"


@pytest.mark.parametrize(
    "arguments", [{"socket": ""}, {"socket": "a\0b"}, {"timeout": 0}, {"timeout": 2**32 / 1000}]
)
def test_a_client_refuses_what_would_be_cut(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        occd.Client(**arguments)


def test_many_candidates_take_one_round_trip(daemon):
    before = daemon.call("status")["counters"]["requests"]
    answers = occd.fit_many(({"blocks": n} for n in range(1, 10001)), **H100, blocks=1)
    assert [bool(answer) for answer in answers] == [True] * 264 + [False] * 9736
    assert daemon.call("status")["counters"]["requests"] == before + 2
    assert len(occd.fit_many([{}] * 10001, **H100, blocks=1)) == 10001
    assert occd.fit_many([]) == []


def test_each_candidate_keeps_its_own_strings_and_kernels(python):
    """Python's development mode overwrites memory that has been freed."""
    code = """
        others = lambda n: [dict(threads=32, regs=32, blocks=n)]
        candidates = (dict(device="h2" + "0" * (1 + n % 2), with_=others(n)) for n in range(1, 61))
        answers = occd.fit_many(candidates, threads=256, regs=96, blocks=1)
        print(*(answer.capacity for answer in answers))
    """
    assert python(code).split() == [str(2 * ((78, 132)[n % 2] - n)) for n in range(1, 61)]


def test_a_bad_candidate_is_named_or_set_aside():
    candidates = [{}, {"device": "a100", "cluster": 2}, {"smem": -1}, {"regs": 200}]
    with pytest.raises(
        occd.InvalidQuery, match="candidate 1: cluster: sm_80 has no thread-block clusters"
    ):
        occd.fit_many(candidates, **H100, blocks=264)
    results = occd.fit_many(candidates, strict=False, **H100, blocks=264)
    assert [type(result) for result in results] == [occd.Answer, *[occd.Refusal] * 2, occd.Answer]
    assert [bool(result) for result in results] == [True, False, False, False]
    assert "smem" in str(results[2].error) and results[3].capacity == 132
