"""The probes that nobody asks for, and what occ says of a GPU that cannot be probed."""

import time

import pytest
from harness import eventually
from machine import ONE_SHAPE, counters, is_alive, measurements, put, worker_in
from standin import Node, gpu, mig, partitions

LOOK = "nvmlInit_v2"
FIRST_WAIT = 5


def states(daemon):
    return [device["probe_state"] for device in daemon.call("devices")]


def obstacles(daemon):
    return [device.get("cannot_probe") for device in daemon.call("devices")]


def set_busy(node, device, busy):
    device.busy = busy
    node.write()


@pytest.mark.parametrize(("preset", "runtime"), [("t4", "cuInit"), ("mi210", "hipInit")])
def test_a_gpu_that_was_busy_is_measured_when_it_is_idle(serve, preset, runtime):
    daemon = serve(gpu(preset, sms=4, busy=True), startup_probe=True)
    eventually(lambda: counters(daemon)["probes_refused"])
    # Only the enumeration has started the runtime.
    assert daemon.node.calls().count(runtime) == 1
    assert (states(daemon), obstacles(daemon)) == (["unmeasured"], [None])
    set_busy(daemon.node, daemon.node.devices[0], False)
    eventually(lambda: states(daemon) == ["agrees"])
    assert {m["load"] for m in measurements(daemon)} == {"idle"}


def test_a_gpu_that_stays_busy_is_logged_and_counted_once(serve):
    daemon = serve(gpu("t4", busy=True), startup_probe=True)
    eventually(lambda: daemon.node.calls().count(LOOK) == 3)
    eventually(lambda: not daemon.call("status")["probes_running"])
    assert counters(daemon)["probes_refused"] == daemon.log().count("left alone") == 1


def test_a_partition_is_measured_beside_a_busy_one(serve):
    halves = partitions("mi300x", "CPX")[:2]
    halves[0].busy = True
    daemon = serve(halves, startup_probe=True)
    eventually(lambda: states(daemon) == ["unmeasured", "agrees"])


def test_a_new_mig_instance_is_measured(serve):
    daemon = serve(mig("a100", ("1g.10gb", 14)), startup_probe=True)
    eventually(lambda: states(daemon) == ["agrees"])
    daemon.node.devices = [mig("a100", ("1g.10gb", 14), ("2g.20gb", 28))]
    daemon.node.write()
    put(daemon.node, "proc/driver/nvidia/capabilities/gpu0/mig/gi2/ci0/access")
    eventually(lambda: states(daemon) == ["agrees"] * 2)
    assert counters(daemon)["probes_passed"] == 2


def test_a_probe_that_gave_way_is_made_up_for(serve):
    node = Node(gpu("t4", sms=4)).fault("cuLaunchKernel", "hold")
    daemon = serve(node, startup_probe=True)
    worker = worker_in(node, "cuLaunchKernel")
    set_busy(node, node.devices[0], True)
    eventually(lambda: not is_alive(worker) and counters(daemon)["probes_refused"])
    assert measurements(daemon) == [] and "a job has started on it" in daemon.log()
    node.release()
    set_busy(node, node.devices[0], False)
    eventually(lambda: states(daemon) == ["agrees"])


def test_none_starts_during_a_pause(serve):
    daemon = serve(gpu("t4", sms=4, busy=True), startup_probe=True)
    eventually(lambda: counters(daemon)["probes_refused"])
    daemon.call("pause")
    set_busy(daemon.node, daemon.node.devices[0], False)
    daemon.node.clear_calls()
    time.sleep(FIRST_WAIT + 2)
    assert daemon.node.calls() == []
    daemon.call("resume")
    eventually(lambda: states(daemon) == ["agrees"])


def test_a_probe_that_failed_is_named_and_waits_for_a_rescan(serve):
    daemon = serve(Node(gpu("t4", sms=4)).fault("cuLaunchKernel", "crash"), startup_probe=True)
    assert "died of signal" in eventually(lambda: obstacles(daemon)[0])
    daemon.node.faults.clear()
    daemon.node.write()
    daemon.node.clear_calls()
    time.sleep(FIRST_WAIT + 2)
    assert daemon.node.calls() == []
    daemon.call("rescan")
    eventually(lambda: (states(daemon), obstacles(daemon)) == (["agrees"], [None]))


@pytest.mark.parametrize(
    ("state", "cause"),
    [({"exclusive": True}, "exclusive mode"), ({"load_unknown": True}, "nothing tells")],
)
def test_what_keeps_an_idle_gpu_from_being_measured_is_named(serve, state, cause):
    daemon = serve(gpu("t4", sms=4, **state), startup_probe=True)
    assert cause in eventually(lambda: obstacles(daemon)[0])
    daemon.call("probe", **ONE_SHAPE, force=True)
    assert obstacles(daemon) == [None]


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        (Node(gpu("a100"), cuda=11040, driver="470.82"), "the driver (470.82, CUDA 11.4) is too"),
        (Node(mig("a100", ("1g.10gb", 14)), cuda=11040), "the driver ("),
        (Node(gpu("t4", arch="sm_52")), "this build holds no kernels for sm_52"),
        (Node(gpu("mi300x", arch="gfx1250")), "this build holds no kernels for gfx1250"),
        (Node(gpu("t4", prohibited=True)), "its compute mode prohibits all kernels"),
    ],
)
def test_the_enumeration_tells_that_a_node_cannot_probe(serve, node, cause):
    daemon = serve(node, startup_probe=True)
    status = daemon.settle()
    assert status["probes_running"] + status["counters"]["probes_refused"] == 0
    assert f"HEALTHY: 1 GPU cannot probe: {cause}" in " ".join(daemon.occ("status").stdout.split())
    assert daemon.occ("status --check").stdout.startswith(f"OK: 1 GPU; cannot probe: {cause}")
    assert cause in daemon.refusal("probe", kind="capacity").message


def test_the_status_and_the_metrics_name_the_gpus_that_cannot(serve):
    daemon = serve(gpu("t4", prohibited=True), gpu("t4"), gpu("t4", prohibited=True))
    daemon.settle()
    assert daemon.occ("status").stdout.splitlines()[1:3] == [
        "  cannot probe: devices 0, 2: its compute mode prohibits all kernels",
        "",
    ]
    lines = daemon.occ("metrics").stdout.splitlines()
    assert [line[-1] for line in lines if line.startswith("occd_device_can_probe")] == list("010")
