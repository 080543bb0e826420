"""MIG and shards on Debian's Slurm. Slurm's own code matches the types to the GPUs, whose names
come from its file for tests, since its NVML plugin needs a real driver.

An SM holds two blocks of the grid: 264 on an H100, 120 on its 3g.40gb, 84 on an A100's.
"""

import pytest
from slurm_cluster import REPORT, SLOW_ROOTS, fit, reports, running, suite_of
from standin import Node, gpu, mig


def whole_and_mig(model, large, small):
    return Node(gpu(model), mig(model, ("1g.10gb", small), ("3g.40gb", large), ("1g.10gb", small)))


@pytest.fixture(scope="module", params=SLOW_ROOTS, ids=suite_of)
def started(request):
    nodes = {
        "exported": (whole_and_mig("h100", 60, 16), "mig", "--shards=2"),
        "own": (whole_and_mig("a100", 42, 14), "mig", ""),
        "only": (Node(mig("a100", ("1g.10gb", 14), ("3g.40gb", 42))), "mig", ""),
        "listed": (Node(mig("a100", ("1g.10gb", 14), ("3g.40gb", 42))), "mig", "--shards=2"),
        "mixed1": (Node(gpu("h20"), gpu("h100")), "mixed", "--shards=4"),
        "mixed2": (Node(gpu("h20"), gpu("h100")), "mixed", "--shards=4"),
    }
    # As in the example of Slurm's manual.
    gres = {"own": "gpu:a100:1,gpu:a100_3g.40gb:1,gpu:a100_1g.10gb:2"}
    shards = "".join(f"NodeName=listed Name=shard File=/dev/nvidia{i} Count=2\n" for i in (0, 1))
    options = {"gres": gres, "gres_lines": shards, "root": request.param}
    with running(nodes, ["main Nodes=ALL Default=YES"], **options) as cluster:
        yield cluster


@pytest.fixture
def cluster(started):
    yield started
    started.tidy()


def capacities(cluster, options, blocks):
    """Of a batch script, and of its step."""
    job = cluster.submit(f"{options} {fit(blocks)}", f"{REPORT}; srun sh -c '{REPORT}'")
    state, output = cluster.outcome(job)
    assert state == "COMPLETED", output
    return [int(line.split()[-1]) for line in reports(output)]


@pytest.mark.parametrize(
    ("options", "blocks", "capacity"),
    [
        ("-w exported --gpus=nvidia_h100_80gb_hbm3_3g.40gb:1", 120, 120),
        ("-w exported --gres=shard:1", 32, 32),
        ("-w own --gpus=a100_3g.40gb:1", 84, 84),
        ("-w only --gres=gpu:1", 29, 84),
        ("-w listed --gres=shard:1", 29, 84),
        ("-w mixed1 --gres=shard:2", 264, 264),
    ],
)
def test_a_job_gets_the_instance_or_the_shard_that_holds_it(cluster, options, blocks, capacity):
    assert capacities(cluster, options, blocks) == [capacity] * 2


@pytest.mark.parametrize(
    ("options", "capacity"),
    [("-w exported --gpus=1", 264), ("-w exported --gres=shard:1", 264), ("-w own --gpus=1", 216)],
)
def test_a_job_gets_the_whole_card_beside_mig(cluster, options, capacity):
    with cluster.closed("/dev/nvidia1"):
        assert capacities(cluster, options, 121) == [capacity] * 2


def test_without_constrained_devices_a_number_may_mean_an_instance(cluster):
    output = cluster.run(f"srun -w own --gpus=1 {fit(121)} true", status=1)
    assert "must fit on each that it can open" in output


def test_an_instance_that_is_too_small_is_refused(cluster):
    assert "own (gpu:a100:1" in cluster.refusal(f"--gpus=a100_3g.40gb:1 {fit(85)}")


@pytest.mark.parametrize(
    ("options", "tasks"),
    [("--gres=shard:1 -n4", 4), ("--gres=shard:1", 2), ("--gpus-per-node=h100_80gb_hbm3:1", 2)],
)
def test_srun_on_several_mixed_nodes(cluster, options, tasks):
    lines = cluster.srun(f"-N2 -C mixed {options} {fit(264)}")
    assert set(lines) == {"mixed1 1 264", "mixed2 1 264"} and len(lines) == tasks


def test_gpus_per_node_runs_or_is_told_the_type(cluster):
    line = f"srun -N2 -C mixed --gpus-per-node=1 {fit(264)} sh -c"
    output = cluster.run(line, REPORT, status=None)
    if cluster.release() <= (24, 11):
        assert reports(output) == ["mixed1 1 264", "mixed2 1 264"]
    else:
        assert "--gpus-per-node=h100_80gb_hbm3:1" in output
