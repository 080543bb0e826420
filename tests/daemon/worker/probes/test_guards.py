"""A probe stays out of a job's way, frees what it takes, and sends no figure of a failed call."""

import os
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest
from jobs import census, probe, probe_job, run, start
from standin import GIB, MIB, gpu, mig, partitions

SHAPE = {"threads": 1024, "regs": 32}
REQUESTS = {
    "capacity": {"kind": "capacity", "shapes": [SHAPE]},
    "cluster": {"kind": "capacity", "shapes": [{**SHAPE, "cluster": 2}]},
    "reduce": {"kind": "reduce", "n": 5000, "threads": 64, "iterations": 2},
    "pdl": {"kind": "pdl", "iterations": 1},
}
CAPACITY = REQUESTS["capacity"]
ENTERING = {"cuDevicePrimaryCtxRetain", "hipSetDevice"}
FREEING = ("Destroy", "Free", "Unload", "Release")


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("preset", "state", "reason", "load"),
    [
        ("t4", {"busy": True}, "another process", "busy"),
        ("t4", {"graphics": True}, "another process", "busy"),
        ("t4", {"used_memory": 500 * MIB}, "memory is in use", "busy"),
        ("t4", {"mps": True}, "MPS", "busy"),
        ("t4", {"exclusive": True}, "exclusive mode", "idle"),
        ("mi210", {"busy": True}, "another process", "busy"),
        ("rx7900xtx", {"graphics": True}, "another process", "busy"),
    ],
)
def test_a_gpu_in_use_is_probed_only_by_force(make_node, preset, state, reason, load):
    node = make_node(gpu(preset, **state))
    done = probe(node, **CAPACITY).done
    assert (done["outcome"], reason in done["message"]) == ("busy", True)
    assert not ENTERING & set(node.calls())
    assert census(node, SHAPE, force=True)[0]["load"] == load


def test_an_mps_control_daemon_without_clients_counts_too(make_node):
    node = make_node(gpu("t4"))
    with node.start_mps():
        done = probe(node, **CAPACITY).done
    assert (done["outcome"], done["message"], done["mps"]) == ("busy", "it is under MPS", True)
    assert probe(node, **CAPACITY).done["outcome"] == "ok"


def test_force_cannot_enter_a_gpu_that_is_held(make_node):
    held = probe(make_node(gpu("t4", exclusive=True, busy=True)), **CAPACITY, force=True).done
    prohibited = probe(make_node(gpu("t4", prohibited=True)), **CAPACITY, force=True).done
    assert (held["outcome"], prohibited["outcome"]) == ("busy", "unsupported")


@pytest.mark.parametrize(
    ("device", "missing"),
    [
        (gpu("t4", load_unknown=True), ()),
        (gpu("t4", used_memory=200 * MIB), ()),
        (gpu("t4"), ("nvml",)),
        (gpu("mi210", load_unknown=True), ()),
        (gpu("mi210"), ("sysfs",)),
    ],
)
def test_an_unknown_load_is_never_called_idle(make_node, device, missing):
    node = make_node(device, missing=missing)
    assert run(node, probe_job(node, CAPACITY, only_if_idle=True)).done["outcome"] == "busy"
    assert census(node, SHAPE)[0]["load"] == "unknown"


GB10 = {"name": "NVIDIA GB10", "used_memory": -1}
GH200 = {"name": "NVIDIA GH200 480GB", "used_memory": 20 * GIB}  # of page cache


def contain(node):
    (node.sysroot / "proc/self/ns").mkdir(parents=True)
    (node.sysroot / "proc/self/ns/pid").symlink_to("pid:[4026532001]")


def load_of(node, contained):
    if contained:
        contain(node)
    return census(node, SHAPE, force=True)[0]["load"]


@pytest.mark.parametrize(
    ("state", "contained", "load"),
    [
        (GB10, False, "idle"),
        (GH200, False, "idle"),
        ({**GB10, "busy": True}, False, "busy"),
        ({**GH200, "busy": True}, False, "busy"),
        ({**GH200, "load_unknown": True}, False, "unknown"),
        # A container is not told of other containers' processes.
        (GB10, True, "unknown"),
        (GH200, True, "busy"),
    ],
)
def test_where_memory_tells_nothing_the_hosts_processes_do(make_node, state, contained, load):
    assert load_of(make_node(gpu("h100", sms=4, gpcs=(), **state)), contained) == load


@pytest.mark.parametrize(
    ("profile", "sms", "used", "load"),
    [
        ("1g.10gb", 14, 36, "idle"),
        ("3g.40gb", 42, 107, "idle"),
        ("7g.80gb", 98, 250, "idle"),
        ("1g.10gb", 14, 36 + 70, "unknown"),
        ("7g.80gb", 98, 2 + 400, "unknown"),
        ("7g.80gb", 98, 250 + 400, "busy"),
    ],
)
def test_an_idle_instance_shows_memory_by_its_size(make_node, profile, sms, used, load):
    node = make_node(mig("a100", (profile, sms)))
    node.devices[0].instances[0].used_memory = used * MIB
    assert load_of(node, contained=True) == load


@pytest.mark.parametrize("vendor", ["nvidia", "amd"])
def test_a_busy_neighbour_does_not_count(make_node, vendor):
    if vendor == "amd":
        node = make_node(partitions("mi300x", "DPX", pci="0000:c1:00.0"))
        node.devices[0].busy = True
    else:
        node = make_node(mig("a100", ("3g.40gb", 42), ("2g.20gb", 28)))
        node.devices[0].instances[0].busy = True
    assert probe(node, **CAPACITY).done["outcome"] == "busy"
    assert census(node, SHAPE, index=1)[0]["load"] == "idle"


@pytest.mark.parametrize(("preset", "call"), [("t4", "cuMemAlloc_v2"), ("mi210", "hipMalloc")])
def test_a_job_that_starts_meanwhile_marks_a_forced_count(make_node, preset, call):
    node = make_node(gpu(preset)).fault(call, "hold")
    job = start(node, probe_job(node, {**CAPACITY, "force": True}))
    wait_for(lambda: call in node.calls())
    node.devices[0].busy = True
    node.write()
    node.release()
    assert job.finish().done["load"] == "busy"


def test_a_job_that_comes_and_goes_marks_a_forced_count_too(make_node):
    node = make_node(gpu("t4")).fault("cuMemAlloc_v2", "hold")
    job = start(node, probe_job(node, {**CAPACITY, "force": True}))
    wait_for(lambda: "cuMemAlloc_v2" in node.calls())
    for node.devices[0].busy in (True, False):
        node.write()
        node.clear_calls()
        wait_for(lambda: node.calls().count("nvmlDeviceGetComputeRunningProcesses_v3") > 1)
    node.release()
    assert job.finish().done["load"] == "busy"


@pytest.mark.parametrize(
    ("preset", "call", "name", "arrival"),
    [
        ("t4", "cuDevicePrimaryCtxRetain", "capacity", "busy"),
        ("t4", "cuLaunchKernel", "capacity", "graphics"),
        ("t4", "cuMemAlloc_v2", "reduce", "mps"),
        ("h100", "cuMemAlloc_v2", "pdl", "busy"),
        ("mi210", "hipMalloc", "capacity", "busy"),
    ],
)
def test_a_probe_gives_way_to_a_job_even_from_inside_the_driver(
    make_node, preset, call, name, arrival
):
    node = make_node(gpu(preset)).fault(call, "hang")
    job = start(node, probe_job(node, REQUESTS[name]))
    wait_for(lambda: call in node.calls())
    setattr(node.devices[0], arrival, True)
    node.write()
    answer = job.finish()
    assert (answer.done["outcome"], answer.done["message"]) == ("busy", "a job has started on it")
    assert {method for method, _ in answer.messages} == {"progress", "done"}


@pytest.mark.parametrize(("processes", "outcome"), [(1, "ok"), (2, "busy")])
def test_in_a_container_a_probe_does_not_give_way_to_itself(make_node, processes, outcome):
    node = make_node(gpu("t4")).fault("cuMemAlloc_v2", "hold")
    contain(node)
    job = start(node, probe_job(node, CAPACITY))
    wait_for(lambda: "cuMemAlloc_v2" in node.calls())
    node.devices[0].busy = processes
    node.write()
    node.clear_calls()
    look = "nvmlDeviceGetComputeRunningProcesses_v3"
    wait_for(lambda: node.calls().count(look) > 2 or job.process.poll() is not None)
    node.release()
    assert job.finish().done["outcome"] == outcome


@pytest.mark.parametrize(("queues", "load"), [(0, "unknown"), (1, "idle"), (2, "busy")])
def test_in_a_container_one_queue_is_the_probes_own(make_node, queues, load):
    node = make_node(gpu("mi210")).fault("hipMalloc", "hold")
    contain(node)
    job = start(node, probe_job(node, {**CAPACITY, "force": queues > 1}))
    wait_for(lambda: "hipMalloc" in node.calls())
    kfd = node.sysroot / "sys/class/kfd/kfd"
    for pid in range(1, queues + 1):
        (kfd / f"proc/{pid}/queues/0").mkdir(parents=True)
        (kfd / f"proc/{pid}/queues/0/gpuid").write_text(
            (kfd / "topology/nodes/1/gpu_id").read_text()
        )
    node.release()
    assert job.finish().done["load"] == load


@pytest.mark.parametrize("preset", ["t4", "mi210"])
@pytest.mark.parametrize("change", ["sms", "driver", "pci"])
def test_a_device_that_has_changed_is_refused(make_node, preset, change):
    node = make_node(gpu(preset))
    job = probe_job(node, CAPACITY)
    if change == "driver":
        node.driver, node.hip = "590.44", "7.1.25424"
    else:
        setattr(node.devices[0], change, {"sms": 20, "pci": "0000:ff:00.0"}[change])
    done = run(node, job).done
    assert (done["outcome"], "occ rescan" in done["message"]) == ("failed", True)
    assert not ENTERING & set(node.calls())


@pytest.mark.parametrize("preset", ["t4", "mi210"])
def test_a_device_that_has_gone_is_no_device(make_node, preset):
    node = make_node(gpu(preset), gpu(preset))
    job = probe_job(node, CAPACITY, index=1)
    node.devices.pop()
    assert run(node, job).done["outcome"] == "no_device"


def test_a_driver_that_is_too_old_names_both_versions(make_node):
    done = probe(make_node(gpu("a100"), cuda=11040, driver="470.82"), **CAPACITY).done
    assert done["outcome"] == "unsupported"
    assert "(470.82, CUDA 11.4) is too old for kernels built with CUDA 1" in done["message"]


@pytest.mark.parametrize(("preset", "arch"), [("t4", "sm_52"), ("mi300x", "gfx1250")])
def test_an_architecture_without_kernels_is_unsupported(make_node, preset, arch):
    done = probe(make_node(gpu(preset, arch=arch)), **CAPACITY).done
    assert (done["outcome"], arch in done["message"], done["kernels"]) == (
        "unsupported",
        True,
        True,
    )


@pytest.mark.parametrize(
    "request_", [{"kind": "capacity"}, {"kind": "pdl"}, {"kind": "reduce", "iterations": 1}]
)
def test_an_incomplete_request_is_refused(make_node, request_):
    done = probe(make_node(gpu("h100")), **request_).done
    assert (done["outcome"], "needs" in done["message"]) == ("failed", True)


def assert_nothing_leaks(calls, failed=None):
    count = Counter(calls)
    count[failed] -= 1
    for make, free in [
        ("cuDevicePrimaryCtxRetain", "cuDevicePrimaryCtxRelease_v2"),
        ("hipModuleLoadData", "hipModuleUnload"),
        ("hipStreamCreateWithFlags", "hipStreamDestroy"),
        ("hipEventCreateWithFlags", "hipEventDestroy"),
        ("hipMalloc", "hipFree"),
    ]:
        assert count[make] == count[free]


@pytest.mark.parametrize(
    ("preset", "name"),
    [*[("h100", name) for name in REQUESTS], ("mi300x", "capacity"), ("mi300x", "reduce")],
)
def test_an_error_in_any_call_fails_the_probe_and_leaks_nothing(make_node, preset, name):
    """The stand-in libcuda itself reports what is left when the context is released."""
    node = make_node(gpu(preset, sms=2, free_memory=MIB // 8))
    job = probe_job(node, REQUESTS[name])
    assert run(node, job).done["outcome"] == "ok"
    assert_nothing_leaks(node.calls())
    optional = ("nvml", "Capture", "Instantiate", *FREEING)
    if name == "capacity":
        optional += ("Cooperative", "hipModuleOccupancy")
    if name == "pdl":
        optional += ("cuLaunchKernel",)  # in a capture, this only drops the graph
    calls = {call for call in node.calls() if not any(word in call for word in optional)}
    assert len(calls) > 15
    for call in calls:
        node.faults.clear()
        node.clear_calls()
        answer = run(node.fault(call, "error", 999, nth=1), job)
        assert answer.done["outcome"] == "failed"
        assert answer.done["message"].startswith(f"{call}: ")
        assert {method for method, _ in answer.messages} <= {"progress", "done"}
        assert_nothing_leaks(node.calls(), failed=call)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except OSError:
        return False


def test_a_worker_and_its_children_die_with_their_parent(make_node):
    node = make_node(mig("a100", ("3g.40gb", 42), ("2g.20gb", 28))).fault("cuInit", "hang")
    script = "import os, jobs; jobs.Job({'vendor': 'nvidia'}, os.environ).finish()"
    parent = subprocess.Popen(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[1],
        env={**os.environ, **node.write()},
    )
    try:
        wait_for(lambda: node.calls().count("cuInit") == 2)
        pids = {pid for pid, _ in node.log()}
        assert len(pids) == 3
        assert {os.getpgid(pid) for pid in pids} == {os.getpgid(parent.pid)}
    finally:
        parent.send_signal(signal.SIGKILL)
        parent.wait()
    wait_for(lambda: not any(map(is_running, pids)))


def test_a_closed_socket_ends_the_probe(make_node):
    node = make_node(gpu("t4")).fault("cuInit", "hold")
    job = start(node, probe_job(node, CAPACITY))
    job.socket.close()
    node.release()
    assert job.process.wait(120) == 1
    assert not ENTERING & set(node.calls())
