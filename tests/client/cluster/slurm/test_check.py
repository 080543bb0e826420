"""occ slurm check, with the variables that Slurm gives a task.

At 96 registers an SM holds two blocks of 256 threads: 156 on an H20, and 264 on an H100.
"""

import pytest
from harness import occ
from standin import gpu, mig

BY_PCI = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


def check(daemon, blocks, status=0, **env):
    result = daemon.occ(f"slurm check threads=256,regs=96,blocks={blocks}", status=status, env=env)
    return result.stdout + result.stderr


@pytest.fixture
def mixed(serve):
    return serve(gpu("h20"), gpu("h100"))


@pytest.mark.parametrize(("devices", "capacity"), [("0", 156), ("1", 264), ("1,0", 156)])
def test_the_least_capacity_of_the_tasks_gpus(mixed, devices, capacity):
    assert check(mixed, capacity, CUDA_VISIBLE_DEVICES=devices, **BY_PCI) == f"{capacity}\n"
    assert "DOES NOT FIT" in check(mixed, capacity + 1, 1, CUDA_VISIBLE_DEVICES=devices, **BY_PCI)


@pytest.mark.parametrize(
    "env",
    [
        {"CUDA_VISIBLE_DEVICES": "1", "CUDA_DEVICE_ORDER": "FASTEST_FIRST"},
        {"CUDA_VISIBLE_DEVICES": "1", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": "100", **BY_PCI},
        {"SLURM_GPUS_ON_NODE": "1"},
    ],
)
def test_a_gpu_that_cannot_be_told_may_be_the_smallest(mixed, env):
    assert check(mixed, 156, **env) == "156\n"
    assert "must fit on each" in check(mixed, 157, 1, **env)


def test_a_mig_instance_by_its_uuid(serve):
    daemon = serve(mig("a100", ("1g.10gb", 14), ("3g.40gb", 42)))
    assert check(daemon, 1, CUDA_VISIBLE_DEVICES=daemon.node.devices[0].instances[1].uuid) == "84\n"


def test_a_gpu_under_mps_needs_a_share(serve):
    assert "under MPS" in check(serve(gpu("h20", mps=True)), 1, 3, CUDA_VISIBLE_DEVICES="0")


@pytest.mark.parametrize("mps", [False, True])
def test_the_share_counts_and_uncertain_is_not_a_fit(serve, mps):
    daemon = serve(gpu("h20", mps=mps))
    assert check(daemon, 76, CUDA_MPS_ACTIVE_THREAD_PERCENTAGE="50") == "76\n"
    assert "UNCERTAIN" in check(daemon, 77, 3, CUDA_MPS_ACTIVE_THREAD_PERCENTAGE="50")


def test_variables_that_hide_every_gpu_are_a_failure(serve):
    # HIP applies the second to what the first has left.
    daemon = serve(gpu("mi210"), gpu("mi210"))
    assert "name none" in check(daemon, 1, 1, ROCR_VISIBLE_DEVICES="1", CUDA_VISIBLE_DEVICES="1")


def test_a_task_without_gpus_needs_no_daemon_and_one_with_them_does(tmp_path, monkeypatch):
    monkeypatch.delenv("SLURM_GPUS_ON_NODE", raising=False)
    line = f"slurm check threads=32,regs=32,blocks=1 --socket {tmp_path}/s"
    assert occ(line).stdout == ""
    assert occ(line, status=4, env={"CUDA_VISIBLE_DEVICES": "0"}).stdout == ""
