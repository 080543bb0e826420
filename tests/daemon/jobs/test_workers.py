"""Drivers that misbehave, and workers that die or will not."""

import os
import signal
from itertools import zip_longest

import pytest
from harness import (
    BUSY,
    FAILED,
    KERNEL,
    KERNEL_FLAGS,
    LIMIT,
    SANITIZED,
    Refusal,
    eventually,
    occ,
    says,
)
from machine import (
    ONE_SHAPE,
    assert_small,
    counters,
    descriptors,
    has_problem,
    is_alive,
    measurements,
    undying,
    verdict,
    worker_in,
)
from standin import Node, gpu, mig

PATIENT = ["--worker-timeout", 600]
SYMPTOMS = {"crash": "signal 11", "exit": "no result", "garbage": "garbled", "hang": "timed out"}
ACTIONS = ["crash", "garbage", "hang"]


def calls_by_vendor(node):
    """Pairs of an NVIDIA and an AMD call, until each call so far has been in one."""
    calls = list(dict.fromkeys(node.calls()))
    amd = [call for call in calls if call.startswith("hip")]
    pairs = list(zip_longest([call for call in calls if call not in amd], amd))
    assert len(pairs) > 5
    return pairs[::8] if SANITIZED else pairs


def misbehave(node, calls, action):
    node.faults.clear()
    for call in filter(None, calls):
        node.fault(call, action)
    node.write()


def both_vendors(serve, action):
    """A daemon, and the calls of one enumeration and then of one probe on each GPU."""
    daemon = serve(gpu("h100"), gpu("mi300x"), flags=PATIENT)
    daemon.call("rescan")
    enumeration = calls_by_vendor(daemon.node)
    daemon.node.clear_calls()
    for device in "01":
        daemon.call("probe", kind="capacity", shapes=[{"threads": 1024, "regs": 64}], device=device)
    if action == "hang":
        daemon.flags += ["--worker-timeout", 0.5 if SANITIZED else 0.15]
    probe = calls_by_vendor(daemon.node)
    daemon.restart()
    eventually(lambda: daemon.call("rescan")["healthy"])
    return daemon, enumeration, probe


def assert_nothing_is_left(daemon, before):
    eventually(lambda: not any(map(is_alive, {pid for pid, _ in daemon.node.log()})))
    eventually(lambda: descriptors(daemon) <= before)
    assert_small(daemon)


@pytest.mark.parametrize("action", ACTIONS)
def test_a_fault_in_any_call_of_an_enumeration(serve, action):
    daemon, pairs, _ = both_vendors(serve, action)
    before = descriptors(daemon)
    for pair in pairs:
        misbehave(daemon.node, pair, action)
        vendors = daemon.call("rescan")["vendors"]
        for device, (call, vendor) in enumerate(zip(pair, vendors, strict=True)):
            if call:
                assert vendor["state"] == "failed" and SYMPTOMS[action] in vendor["message"], call
                assert verdict(daemon, 1, device=str(device)) == "uncertain"
    misbehave(daemon.node, (), action)
    eventually(lambda: daemon.call("rescan")["healthy"])
    assert_nothing_is_left(daemon, before)


@pytest.mark.parametrize("action", ACTIONS)
def test_a_fault_in_any_call_of_a_probe_stores_no_figure_but_one_taken_before(serve, action):
    daemon, _, pairs = both_vendors(serve, action)
    before, known = descriptors(daemon), measurements(daemon)
    shapes = [{"threads": 1024, "regs": 64}]
    with daemon.connect() as wire:
        for pair in pairs:
            misbehave(daemon.node, pair, action)
            devices = [str(device) for device, call in enumerate(pair) if call]
            for device in devices:
                wire.send("probe", kind="capacity", shapes=shapes, device=device)
            for _ in devices:
                _, _, error, result = wire.receive()
                if result:  # the fault came as the worker gave the GPU back
                    assert not result["passed"] and says(result, SYMPTOMS[action]), pair
                    assert [(m["agrees"], m["load"]) for m in result["measurements"]] == [
                        (True, "unknown")
                    ]
                else:
                    assert error[0] == FAILED and SYMPTOMS[action] in error[1], pair
    assert verdict(daemon) == "fits"
    assert_nothing_is_left(daemon, before)
    misbehave(daemon.node, (), action)
    assert [m for m in measurements(daemon.restart()) if not m.get("retired")] == known


def test_a_driver_that_floods_its_output_reaches_no_log(serve):
    daemon = serve(Node(gpu("h100")).fault("*", "flood", 4))
    assert daemon.call("probe", **ONE_SHAPE)["passed"]
    assert len(daemon.log()) < 2000
    assert_small(daemon)


@pytest.mark.parametrize("preset", ["h100", "mi300x"])
@pytest.mark.parametrize("nonsense", [{"sms": 0}, {"sms": -1}, {"threads_per_block": 0}], ids=str)
def test_nonsense_is_a_failure_and_never_a_device(serve, preset, nonsense):
    daemon = serve(gpu(preset, **nonsense))
    assert not daemon.settle()["healthy"]
    assert "no GPU could be found" in daemon.refusal("fit", **KERNEL, blocks=1).message


def test_a_name_that_is_not_utf8(serve):
    daemon = serve(gpu("h100", name=b"H\xff\xfe\x1b[2J100"))
    assert daemon.call("rescan")["devices"][0]["name"] == "H???[2J100"
    assert verdict(daemon.restart()) == "fits"


def test_a_failed_enumeration_is_tried_again_unasked(serve):
    daemon = serve(Node(gpu("h100")).fault("cuInit", "exit", 3))
    eventually(lambda: has_problem(daemon, "status 3"))
    misbehave(daemon.node, (), "exit")
    eventually(lambda: daemon.call("status")["healthy"])


@pytest.fixture
def held(serve):
    """Two H100s, whose probes stop at their context's creation until release()."""
    daemon = serve(gpu("h100"), gpu("h100"), flags=PATIENT)
    daemon.call("rescan")
    daemon.node.fault("cuModuleLoad*", "hold").write()
    return daemon


def held_worker(daemon):
    return eventually(lambda: [p for p, call in daemon.node.log() if "cuModuleLoad" in call])[-1]


def test_a_worker_that_is_killed(held):
    with held.connect() as wire:
        wire.send("probe", **ONE_SHAPE)
        os.kill(held_worker(held), signal.SIGKILL)
        with pytest.raises(Refusal, match="signal 9"):
            wire.result()
    assert measurements(held) == []
    held.node.release()
    assert held.call("probe", **ONE_SHAPE)["passed"]


def test_closing_the_connection_cancels_its_probes_and_no_others(held):
    with held.connect() as other:
        with held.connect() as wire:
            for _ in range(3):
                wire.send("probe", **ONE_SHAPE)
            worker = held_worker(held)
            other.send("probe", **ONE_SHAPE)
            eventually(lambda: held.call("status")["probes_queued"] == 3)
        eventually(lambda: not is_alive(worker))
        held.node.release()
        assert other.result()["passed"]
    assert len(measurements(held)) == 1


def test_the_queue_is_bounded_for_each_gpu(held):
    with held.connect() as wire:
        for _ in range(17):
            last = wire.send("probe", **ONE_SHAPE)
        assert wire.receive()[1:3] == [
            last,
            [LIMIT, "the limit of 16 probes queued for one GPU is reached"],
        ]
        wire.send("probe", **ONE_SHAPE, device="1")
        status = wire.call("status")
        assert (status["probes_running"], status["probes_queued"]) == (2, 15)
        assert verdict(held) == "fits"
        held.call("pause")
        assert all(wire.receive()[2][0] == BUSY for _ in range(17))
    assert not any(is_alive(pid) for pid, _ in held.node.log())


def test_a_worker_that_will_not_die_blocks_only_its_gpu(held):
    with held.connect() as wire:
        wire.send("probe", **ONE_SHAPE)
        worker = held_worker(held)
        with undying(worker):
            wire.socket.close()
            assert "stuck in the driver" in held.refusal("probe", **ONE_SHAPE).message
            assert has_problem(held, "stuck in the driver")
            held.node.release()
            assert held.call("probe", **ONE_SHAPE, device="1")["passed"]
            assert held.call("rescan")["devices"] and verdict(held) == "fits"
            assert "paused, but" in held.refusal("pause").message
    assert eventually(lambda: held.call("resume")["healthy"])
    assert held.call("probe", **ONE_SHAPE)["passed"]


def test_an_enumeration_that_will_not_die_is_not_repeated_or_waited_for(serve):
    daemon = serve(Node(gpu("h100")).fault("cuInit", "hang"), flags=PATIENT)
    with undying(worker_in(daemon.node, "cuInit")):
        with daemon.connect() as wire:
            wire.send("pause")
            wire.send("resume")
            replies = {number: result for _, number, _, result in (wire.receive(), wire.receive())}
        assert "still stuck" in replies[2]["vendors"][0]["message"]
        assert daemon.node.calls().count("cuInit") == 1
        daemon.stop()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize("call", ["cuInit", "cuModuleLoad*"])
def test_the_daemons_end_leaves_no_worker_behind(serve, how, call):
    node = Node(mig("a100", ("3g.40gb", 42), ("2g.20gb", 28))).fault(call, "hang")
    daemon = serve(node, flags=PATIENT)
    with daemon.connect() as wire:
        wire.send("probe", **ONE_SHAPE, force=True)
        eventually(lambda: any(name.startswith(call.strip("*")) for name in node.calls()))
        daemon.stop(how)
        assert wire.receive() is None
    eventually(lambda: not any(is_alive(pid) for pid, _ in node.log()))


def test_a_forced_count_does_not_lift_a_measured_shortfall(serve):
    daemon = serve(gpu("h100", dead_sms=12))
    assert daemon.call("probe", **ONE_SHAPE)["measurements"][0]["count"] == 240
    daemon.node.devices[0].dead_sms, daemon.node.devices[0].busy = 11, True
    daemon.node.write()
    assert daemon.call("probe", **ONE_SHAPE, force=True)["measurements"][0]["count"] == 242
    assert verdict(daemon, 243) != "fits"
    assert counters(daemon)["probes_failed"] == 2


def test_a_private_daemon_waits_for_a_cold_driver(tmp_path):
    """The delay is longer than a service gives a driver, and than occ waits for a service."""
    env = Node(gpu("h100")).fault("cuInit", "slow", 26000).write(tmp_path / "node")
    result = occ(f"fit {KERNEL_FLAGS} --blocks 264", env=env)
    assert result.stderr == "occ: waiting up to 120 s for the GPU's driver to start\n"


@pytest.mark.parametrize("command", ["selftest", "devices"])
def test_a_variable_sets_how_long_a_private_daemon_waits(tmp_path, command):
    env = Node(gpu("h100")).fault("cuInit", "hang").write(tmp_path / "node")
    message = occ(command, env={**env, "OCCD_WORKER_TIMEOUT": "1s"}, status=4).stderr
    assert "no answer in 1 s" in message and "OCCD_WORKER_TIMEOUT" in message
    for bad in ("soon", "0", "2h"):
        result = occ(command, env={**env, "OCCD_WORKER_TIMEOUT": bad}, status=2)
        assert "OCCD_WORKER_TIMEOUT" in result.stderr
