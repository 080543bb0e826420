"""Recorded launches through the package."""

import ctypes
import pickle
import random
from dataclasses import replace

import occd
import pytest
import recordings as write
from harness import BUILD
from recordings import A100, H100, MI300X, Gpu, Launch

# 96 registers leave room for two blocks of 256 threads.
PAIRS = Launch("allreduce", (216, 1, 1), regs=96)


@pytest.fixture
def client():
    with occd.Client() as client:
        yield client


def test_a_launch_is_listed_and_asked_about(client):
    trace = write.kineto([PAIRS, PAIRS], A100)
    (launch,) = client.kernels(trace)
    assert (launch.threads, launch.blocks, launch.launches) == (256, 216, 2)
    assert (launch.gpu, launch.sms, launch.joined, launch.blocks_per_sm) == (
        A100.name,
        108,
        False,
        2,
    )
    for source in {"file": trace}, {"kernel": pickle.loads(pickle.dumps(launch))}:
        answer = client.fit(**source)
        assert answer and answer.device == "a100-80gb"
        assert not client.fit(**source, sm_margin=1)
        assert client.fit(**source, device="a30").capacity == 2 * 56
        assert list(map(bool, client.fit_many([{}, {"blocks": 217}], **source))) == [True, False]


def test_a_gpu_that_is_unlisted_or_untold(client):
    assert client.fit(file=write.kineto([PAIRS], Gpu("X1", 8, 0, 50))).capacity == 100
    trace = write.kineto([PAIRS])
    for source in {"file": trace}, {"kernel": client.kernels(trace)[0]}:
        with pytest.raises(occd.InvalidQuery, match="give device") as error:
            client.fit(**source)
        assert error.value.key == "device"


def test_rows_chooses_between_launches_and_kernels(client):
    log = b"ptxas info    : Compiling entry function 'allreduce' for 'sm_80'\n"
    log += b"ptxas info    : Used 96 registers, used 3 barriers\n"
    files = [write.kineto([PAIRS], A100), log]
    (launch,) = client.kernels(files)
    assert (launch.joined, launch.barriers, launch.blocks) == (True, 3, 216)
    (kernel,) = client.kernels(files, rows="kernels")
    assert (kernel.launches, kernel.barriers) == (None, 3)
    assert client.kernels(log, rows="launches") == []
    with pytest.raises(occd.InvalidQuery, match="rows"):
        client.kernels(log, rows="all")


@pytest.mark.parametrize(
    ("writer", "gpu"),
    [(write.kineto, H100), (write.nsys, H100), (write.rocprof_json, MI300X), (write.rocpd, MI300X)],
)
def test_overlaps_are_those_of_comparing_every_pair(client, writer, gpu):
    draw = random.Random(1)
    launches = [
        Launch(f"k{draw.randrange(40)}", device=draw.randrange(2), stream=draw.randrange(3))
        for _ in range(300)
    ]
    launches = [replace(launch, start=1000 * draw.randrange(1500)) for launch in launches]
    expected = {
        (one.name, other.name)
        for one in launches
        for other in launches
        if one.device == other.device and one.stream != other.stream
        if abs(one.start - other.start) < one.duration
    }
    listed = client.kernels(writer(launches, gpu, gpu))
    assert {(one.name, listed[i].name) for one in listed for i in one.overlaps} == expected
    assert any(one == other for one, other in expected) and len(expected) < 800


def test_overlaps_are_found_across_a_long_recording(client):
    launches = [Launch("early", stream=1, start=0, duration=10**6)]
    launches += [Launch("between", start=2 * 10**6 + 10**4 * i) for i in range(40000)]
    launches += [Launch("late", start=500)]
    listed = client.kernels(write.nsys(launches, H100))
    assert [(one.name, one.overlaps) for one in listed] == [
        ("early", (1,)),
        ("late", (0,)),
        ("between", ()),
    ]


def test_the_library_reports_its_progress_through_a_trace(tmp_path):
    library = ctypes.CDLL(BUILD / "lib/liboccd-inspect.so")
    library.occd_build_open.restype = ctypes.c_void_p
    path = tmp_path / "trace.json"
    path.write_bytes(write.kineto([PAIRS] * 2000, H100))
    reports = []
    callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)
    progress = callback(lambda _, *report: reports.append(report))
    build = ctypes.c_void_p(library.occd_build_open(None))
    library.occd_build_set_progress(build, progress, None)
    assert library.occd_build_add_path(build, bytes(path), None) == 0
    library.occd_build_close(build)
    assert len(reports) > 2 and reports == sorted(reports)
    assert reports[-1] == (path.stat().st_size,) * 2


def test_a_launch_without_a_shape_is_not_passed_over(client):
    launch = Launch("k", (304, 1, 1))
    assert client.fit(file=write.kineto([launch], MI300X)).verdict == "fits"
    trace = write.kineto([launch, replace(launch, call="hipGraphLaunch")], MI300X)
    assert client.fit(file=trace).verdict == "uncertain"
