"""occ status --check, and the commands that wait for an enumeration."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import OCC, eventually, occ
from machine import NVIDIA_VERSION, ONE_SHAPE, counters, frozen, put, undying, verdict, worker_in
from standin import Node, gpu, mig

PATIENT = ["--worker-timeout", 600]


def check(daemon, flags="--timeout 60", status=0):
    result = daemon.occ(f"status --check {flags}", status=status)
    [line] = result.stdout.splitlines()
    assert len(line.encode()) <= 80 and result.stderr == ""
    assert line.startswith("FAIL: " if status else "OK: ")
    return line


@pytest.fixture
def daemon(serve):
    daemon = serve(gpu("h100"), gpu("h100"), flags=PATIENT)
    daemon.settle()
    daemon.node.clear_calls()
    return daemon


def begin_enumeration(daemon):
    daemon.node.fault("cuInit", "hold").write()
    put(daemon.node, NVIDIA_VERSION, "580.65.06")
    worker_in(daemon.node, "cuInit")
    assert verdict(daemon) == "uncertain"


def test_a_sound_node_and_the_expected_count(daemon):
    assert check(daemon) == check(daemon, "--expect-gpus 2") == "OK: 2 GPUs"
    assert check(daemon, "--expect-gpus 1") == "OK: 2 GPUs"
    assert check(daemon, "--expect-gpus 3", 1) == "FAIL: found 2 GPUs, expected 3"
    shown = daemon.occ_json("status --expect-gpus 3", status=1)
    assert (shown["healthy"], shown["problems"]) == (False, ["found 2 GPUs, expected 3"])
    assert daemon.node.calls() == []


def test_instances_count_as_gpus(serve):
    assert check(serve(mig("h100", ("3g.40gb", 60), ("1g.10gb", 16)))) == "OK: 2 GPUs"


def test_a_node_without_gpus(serve):
    daemon = serve()
    assert check(daemon) == "OK: 0 GPUs"
    check(daemon, "--expect-gpus 1", 1)


def test_no_private_daemon_stands_in_for_the_service(daemon):
    daemon.stop()
    assert "no occd is listening" in check(daemon, status=1)
    assert daemon.node.calls() == []


def test_a_frozen_daemon_is_given_up_on(daemon):
    with frozen(daemon), ThreadPoolExecutor() as pool:
        plain = pool.submit(daemon.occ, "status", status=4)
        default = pool.submit(check, daemon, "", 1)
        assert check(daemon, "--timeout 0.2", 1) == "FAIL: occd did not answer within 0.2 s"
        assert default.result() == "FAIL: occd did not answer within 4 s"
        assert "within 4000 ms" in plain.result().stderr


def test_a_failed_driver_and_a_missing_gpu(daemon):
    daemon.node.devices[1].unlisted = True
    daemon.node.write()
    daemon.call("rescan")
    line = check(daemon, status=1)
    assert line.startswith(f"FAIL: 1 GPU missing, at {daemon.node.devices[1].pci}")
    assert line.endswith("...")
    daemon.node.fault("cuInit", "error", 803).write()
    daemon.call("rescan")
    assert check(daemon, status=1).startswith("FAIL: nvidia: cuInit")


def test_a_broken_library_fails_only_where_its_vendor_has_gpus(serve):
    daemon = serve(Node(gpu("h100")).fault("hipInit", "error"))
    assert check(daemon).startswith("OK: 1 GPU; amd: hipInit")
    daemon = serve(Node(gpu("h100"), gpu("mi210")).fault("hipInit", "error"))
    assert check(daemon, status=1).startswith("FAIL: amd: hipInit")


def test_a_stuck_probe(daemon):
    daemon.node.fault("cuInit", "hang").write()
    with daemon.connect() as wire:
        wire.send("probe", **ONE_SHAPE)
        with undying(worker_in(daemon.node, "cuInit")):
            wire.socket.close()
            eventually(lambda: not daemon.call("status")["healthy"])
            assert "stuck" in check(daemon, status=1)


def test_a_problem_that_leaves_the_answers_right_passes(serve, tmp_path):
    (tmp_path / "node.json").write_text("{")
    daemon = serve(gpu("h100"), flags=["--inventory", tmp_path])
    eventually(lambda: daemon.call("status")["inventory"].get("rejected"))
    assert check(daemon).startswith("OK: 1 GPU; 1 exports are damaged")


def test_a_pause_fails_only_once_the_node_has_changed(daemon):
    daemon.call("pause")
    assert check(daemon) == "OK: 2 GPUs; paused"
    put(daemon.node, NVIDIA_VERSION, "590.10")
    eventually(lambda: verdict(daemon) == "uncertain")
    assert "occ resume" in check(daemon, status=1)
    daemon.call("resume")
    assert check(daemon) == "OK: 2 GPUs"


def test_the_first_enumeration_is_waited_for_and_must_end(serve):
    daemon = serve(Node(gpu("h100")).fault("cuInit", "hold"), flags=PATIENT)
    assert "first enumeration" in check(daemon, "--timeout 1", 1)
    daemon.node.release()
    assert check(daemon) == "OK: 1 GPU"


def test_a_short_enumeration_is_no_failure(daemon):
    begin_enumeration(daemon)
    assert check(daemon, "--timeout 1 --expect-gpus 2") == "OK: 2 GPUs; enumerating again"
    assert daemon.occ("status").stdout.startswith("HEALTHY: 2 GPUs; enumerating again\n")


def test_a_node_that_never_settles_fails(serve):
    daemon = serve(gpu("h100"), flags=["--worker-timeout", 1.5])
    daemon.settle()
    daemon.node.fault("cuInit", "hang").write()
    versions = iter(range(10**6))

    def is_unhealthy():
        put(daemon.node, NVIDIA_VERSION, str(next(versions)))
        return not daemon.call("status")["healthy"]

    eventually(is_unhealthy)
    assert "changed" in check(daemon, status=1)


@pytest.mark.parametrize("line", ["export", "slurm check threads=256,regs=96,blocks=264"])
def test_the_export_and_slurms_check_wait_for_an_enumeration(daemon, line, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    begin_enumeration(daemon)
    before = counters(daemon)["requests"]
    command = [OCC, *line.split(), "--socket", daemon.socket]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        looks = iter(range(1, 10**6))
        eventually(
            lambda: counters(daemon)["requests"] - before - next(looks) > 4 or process.poll()
        )
        daemon.node.release()
        output = process.stdout.read()
    assert process.returncode == 0
    if line == "export":
        assert ["doubt" in device for device in json.loads(output)["devices"]] == [False] * 2
    else:
        assert output == "264\n"


@pytest.mark.parametrize(
    "flags", ["--json", "--timeout 0", "--timeout 2h", "--timeout 1.", "--expect-gpus -1"]
)
def test_bad_usage_is_no_verdict_on_the_node(flags):
    assert flags.split()[0] in occ(f"status --check {flags}", status=2).stderr
