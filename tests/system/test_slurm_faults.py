"""Faults of a node and of the set-up, on Debian's Slurm. None may cost the queue its jobs."""

import signal
import time
from collections import Counter
from contextlib import contextmanager

import pytest
from harness import SOURCE, eventually
from slurm_cluster import REPORT, SLOW_ROOTS, THOROUGH, fit, running, suite_of
from standin import Node, gpu

# It acts on request, so that the other tests see what happens without it.
HEALTH = """#!/bin/sh
top=$(dirname "$0")
[ -e "$top/check-health" ] || exit 0
export SLURM_CONF=$top/slurm.conf
exec "$top/occd/libexec/occd/slurm-health-check" --socket "$top/$SLURMD_NODENAME/s"
"""


@pytest.fixture(scope="module", params=SLOW_ROOTS, ids=suite_of)
def started(request):
    # Slurm fills n1 first. Only n2 could stand in for it: n3 has fewer GPUs.
    nodes = {
        "n1": (Node(gpu("h100"), gpu("h100")), "a", ""),
        "n2": (Node(*(gpu("h100") for _ in range(4))), "b", ""),
        "n3": (Node(gpu("h100")), "c", ""),
    }
    partitions = ["main Nodes=n[1-2] Default=YES", "unlike Nodes=n1,n3"]
    settings = "NodeName=DEFAULT Weight=2\nHealthCheckProgram={top}/health\nHealthCheckInterval=2\n"
    first = {"n1": "gpu:h100_80gb_hbm3:2 Weight=1"}
    options = {"settings": settings, "programs": {"health": HEALTH}, "gres": first}
    with running(nodes, partitions, root=request.param, **options) as cluster:
        yield cluster


@pytest.fixture
def cluster(started):
    yield started
    started.tidy()


@contextmanager
def changed(cluster, node, **members):
    """The node's GPUs change, and its export does not."""
    daemon = cluster.daemons[node]
    card = daemon.node.devices[0]
    before = {name: getattr(card, name) for name in members}

    def become(state):
        vars(card).update(state)
        daemon.node.write()
        daemon.occ("rescan", status=None)

    become(members)
    try:
        yield
    finally:
        become(before)


def built_with(cluster, registers):
    """Writes a build's log, and returns the option that reads it."""
    (cluster.home / "log").write_text(
        "ptxas info    : Compiling entry function 'ring' for 'sm_90'\n"
        f"ptxas info    : Used {registers} registers, used 1 barriers\n"
    )
    return "--occd-fit=file=log,threads=256,blocks=264,as-shown"


def requeued(cluster, job):
    """Waits for that, and returns the job's record and what it was told."""
    eventually(lambda: cluster.job(job)["Restarts"] != "0")
    output = cluster.home / f"slurm-{job}.out"
    eventually(lambda: "the job is requeued" in output.read_text())
    return cluster.job(job), output.read_text()


def test_an_array_loses_no_task_to_a_daemon_that_is_down(cluster):
    cluster.daemons["n1"].stop()
    script = "echo $SLURM_ARRAY_TASK_ID $SLURMD_NODENAME $OCCD_MAX_GRID >>array"
    job = cluster.submit(f"--array=1-20 --gpus=1 {fit(264)}", script)
    eventually(lambda: not cluster.run("squeue -h"))

    ran = (cluster.home / "array").read_text().splitlines()
    assert sorted(ran) == sorted(f"{task} n2 264" for task in range(1, 21))
    words = Counter(cluster.run(f"scontrol show job {job}").split())
    assert words["JobState=COMPLETED"] == 20 == words["Restarts=0"] + words["Restarts=1"]
    assert words["Restarts=1"] > 0


def test_the_last_task_of_an_array_is_requeued_alone(cluster):
    """It has the number of the whole array."""
    job = cluster.submit(f"-H --array=1-2 --gpus=1 {fit(264)}", "sleep 600")
    cluster.run(f"scontrol release {job}_1")
    eventually(lambda: (cluster.home / f"slurm-{job}_1.out").exists())
    eventually(lambda: "sleep 600" in cluster.run("ps -eo args"))
    cluster.daemons["n1"].stop()
    cluster.run(f"scontrol release {job}_2")
    eventually(lambda: cluster.job(f"{job}_2")["Restarts"] == "1")
    assert cluster.job(f"{job}_2")["JobId"] == job
    assert [cluster.job(f"{job}_1")[key] for key in ("JobState", "Restarts")] == ["RUNNING", "0"]


@pytest.mark.parametrize("wish", ["-w n1", "-C a", "-p unlike", "-x n2"])
def test_a_job_that_no_other_node_is_known_to_suit_keeps_its_node(cluster, wish):
    cluster.daemons["n1"].stop()
    record, output = requeued(cluster, cluster.submit(f"{wish} --gpus=1 {fit(264)}", REPORT))
    assert "requeued from n1" in output and "1" not in record["ExcNodeList"]


def test_a_requeued_job_runs_once_its_node_is_well(cluster):
    cluster.daemons["n1"].stop()
    job = cluster.submit(f"-w n1 --gpus=1 {fit(264)}", REPORT)
    requeued(cluster, job)
    cluster.daemons["n1"].start()
    assert cluster.outcome(job) == ("COMPLETED", "RAN n1 0 264\n")


def test_a_fault_of_a_jobs_second_node(cluster):
    cluster.daemons["n2"].stop()
    step = f"srun sh -c '{REPORT}'"
    job = cluster.submit(f"-N2 --ntasks-per-node=2 --gpus-per-node=1 {fit(264)}", step)
    _, output = requeued(cluster, job)
    assert "requeued from n2" in output and "cannot be requeued" not in output


def test_a_heterogeneous_job_is_requeued_whole(cluster):
    cluster.daemons["n2"].stop()
    job = cluster.submit("-w n1 : -w n2 --gpus=1", f"srun --het-group=1 {fit(264)} true")
    assert "requeued from n2" in requeued(cluster, job)[1]


def test_a_missing_gpu(cluster):
    with changed(cluster, "n1", unlisted=True):
        job = cluster.submit(f"--gres=gpu:h100_80gb_hbm3:2 {fit(264)}", REPORT)
        _, output = requeued(cluster, job)
    assert "missing" in output and "kept off n1" in output


def test_a_gpu_that_is_smaller_than_its_export_says(cluster):
    with changed(cluster, "n1", sms=114):
        job = cluster.submit(f"--gpus=1 {fit(264)}", REPORT)
        _, output = requeued(cluster, job)
        assert "does not fit on n1" in output and "kept off n1" in output
        assert cluster.outcome(job) == ("COMPLETED", "RAN n2 0 264\n")


def test_a_build_that_has_outgrown_every_node_fails_in_the_end(cluster):
    job = cluster.submit(f"-H --gpus=1 {built_with(cluster, 96)}", REPORT)
    built_with(cluster, 200)
    cluster.run(f"scontrol release {job}")
    state, output = cluster.outcome(job)
    assert (state, cluster.job(job)["Restarts"]) == ("FAILED", "1") and "fit on n2" in output


# occ waits 25 s for a frozen one.
@pytest.mark.parametrize("how", [signal.SIGKILL, *[signal.SIGSTOP] * THOROUGH], ids=str)
def test_a_daemon_that_has_crashed_or_is_frozen(cluster, how):
    cluster.daemons["n1"].process.send_signal(how)
    try:
        _, output = requeued(cluster, cluster.submit(f"--gres=gpu:1 {fit(264)}", REPORT))
    finally:
        cluster.daemons["n1"].stop(signal.SIGKILL)
    assert "cannot be checked on n1" in output and "kept off n1" in output


def test_a_node_without_occ(cluster):
    job = cluster.submit(f"-H --gpus=1 {fit(264)}", REPORT)
    cluster.set_plugin("occ=/nonexistent")
    cluster.run(f"scontrol release {job}")
    assert "No such file" in requeued(cluster, job)[1]


def test_a_task_waits_for_a_daemon_that_restarts(cluster):
    cluster.set_plugin("wait=60")
    cluster.daemons["n1"].stop()
    job = cluster.submit(f"--gpus=1 {fit(264)}", REPORT)
    eventually((cluster.home / f"slurm-{job}.out").exists)
    time.sleep(0.5)
    cluster.daemons["n1"].start()
    assert cluster.outcome(job) == ("COMPLETED", "RAN n1 0 264\n")
    assert cluster.job(job)["Restarts"] == "0"


@pytest.mark.parametrize(
    ("setting", "options", "script", "reason"),
    [
        ("", f"--no-requeue {fit(264)}", REPORT, "cannot be requeued"),
        ("requeue=0", fit(264), REPORT, "cannot be checked on n1"),
        ("requeue=1", "", f"sleep 2; srun {fit(264)} true", "has run for more than 1 s"),
    ],
)
def test_jobs_that_are_not_to_run_again(cluster, setting, options, script, reason):
    cluster.set_plugin(setting)
    cluster.daemons["n1"].stop()
    job = cluster.submit(f"--gpus=1 {options}", script)
    state, output = cluster.outcome(job)
    assert (state, cluster.job(job)["Restarts"]) == ("FAILED", "0") and reason in output


@pytest.mark.parametrize("script", [f"srun {fit(265)} true", "sed -i s/96/200/ log; srun true"])
def test_a_jobs_own_mistake_is_no_fault_of_the_node(cluster, script):
    job = cluster.submit(f"--gpus=1 {built_with(cluster, 96)}", script)
    state, output = cluster.outcome(job)
    assert (state, cluster.job(job)["Restarts"]) == ("FAILED", "0") and "does not fit" in output


def test_the_health_check_drains_the_node_and_returns_it(cluster):
    def reasons():
        return cluster.run("sinfo -hR -o '%N %E'")

    (cluster.top / "check-health").touch()
    try:
        cluster.daemons["n1"].stop()
        assert eventually(reasons).startswith("n1 occd: ")
        assert cluster.srun(f"--gpus=1 {fit(264)}") == ["n2 0 264"]
        cluster.daemons["n1"].start()
        eventually(lambda: not reasons())
    finally:
        (cluster.top / "check-health").unlink()


def test_a_plugin_of_another_release_and_the_command_that_mends_it(cluster):
    other = cluster.top / "slurm-21.08"
    (other / "include").mkdir(parents=True)
    cluster.run(f"cp -r /usr/include/slurm {other}/include", user=0)
    with (other / "include/slurm/slurm_version.h").open("a") as header:
        header.write("#undef SLURM_VERSION_NUMBER\n#define SLURM_VERSION_NUMBER 0x150800\n")
    plugin = cluster.top / "other.so"
    assert "Slurm 21.08" in cluster.build_plugin("--slurm", other, "--output", plugin)

    cluster.set_plugin(plugin=plugin, need="required")
    assert "Incompatible" in cluster.refusal("--gpus=1")

    cluster.set_plugin()
    waiting = cluster.submit(f"-H --gpus=1 {fit(264)}", REPORT)
    cluster.set_plugin(plugin=plugin)
    cluster.run(f"scontrol release {waiting}")
    assert cluster.outcome(waiting)[1].endswith("RAN n1 0 -\n")
    assert cluster.srun("--gpus=1") == ["n1 0 -"]
    assert "unrecognized option" in cluster.run(f"srun --gpus=1 {fit(264)} true", status=255)

    assert "Slurm {}.{:02}".format(*cluster.release()) in cluster.build_plugin(f"--output={plugin}")
    cluster.set_plugin(plugin=plugin, need="required")
    assert cluster.srun(f"--gpus=1 {fit(264)}") == ["n1 0 264"]
    assert "at most 264" in cluster.refusal(f"--gpus=1 {fit(265)}")


def test_a_build_that_fails_keeps_the_plugin(cluster):
    before = cluster.plugin.read_bytes()
    assert "spank.h is missing" in cluster.build_plugin("--slurm=/nonexistent", status=1)
    assert "no C compiler" in cluster.build_plugin(status=1, env={"CC": "nonexistent"})
    cluster.build_plugin(status=1, env={"CFLAGS": "--nonexistent"})
    assert [file.name for file in cluster.plugin.parent.glob("spank*")] == [cluster.plugin.name]
    assert cluster.plugin.read_bytes() == before


def test_a_plugin_that_enters_a_container_must_come_second(cluster):
    mock, path = cluster.top / "container.so", cluster.top / "plugstack.conf"
    source = cluster.top / "container.c"
    source.write_text((SOURCE / "tests/system/slurm_container.c").read_text())
    cluster.run(f"cc -D_GNU_SOURCE -shared -fPIC -o {mock} {source}", user=0)
    (cluster.top / "image").mkdir()
    ours, theirs = path.read_text(), f"required {mock} {cluster.top}/image\n"

    path.write_text(ours + theirs)
    show = f"[ -e {cluster.top} ] || {REPORT}"
    assert cluster.run(f"srun --gpus=1 {fit(264)} /usr/bin/sh -c", show) == "RAN n1 0 264\n"

    path.write_text(theirs + ours)
    job = cluster.submit(f"--gpus=1 {fit(264)}", "srun true")
    state, output = cluster.outcome(job)
    assert state == "FAILED" and "occd must come before Pyxis" in output
