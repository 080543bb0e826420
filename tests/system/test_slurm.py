"""--occd-fit on Debian's Slurm, with real daemons over stand-in drivers.

An SM of these NVIDIA cards has 65,536 registers, and so holds two blocks of 256 threads with 96
each. That makes 156 blocks on an H20 (78 SMs), 216 on an A100 (108) and 264 on an H100 (132).
"""

import json
import os

import pytest
from harness import SOURCE, eventually
from recordings import H100, Launch, record
from slurm_cluster import REPORT, ROOTS, USER, fit, reports, running, suite_of
from standin import Node, gpu

# Four blocks an SM on sm_80, and two on sm_90.
BUILD_LOG = "".join(
    f"ptxas info    : Compiling entry function '{name}' for '{arch}'\n"
    f"ptxas info    : Used {regs} registers, used 1 barriers, 368 bytes cmem[0]\n"
    for name, arch, regs in [
        ("ring", "sm_80", 64),
        ("ring", "sm_90", 128),
        ("other", "sm_80", 200),
        ("other", "sm_90", 200),
    ]
)


@pytest.fixture(scope="module", params=ROOTS, ids=suite_of)
def started(request):
    # On n3 the device files are not in PCI order.
    mixed = Node(gpu("h20", device_minor=1), gpu("h100", device_minor=0))
    nodes = {
        "n1": (Node(gpu("h20"), gpu("h20")), "ib,old", "mps:200"),
        "n2": (Node(gpu("a100"), gpu("a100")), "ib,nvme", "shard:8"),
        "n3": (mixed, "eth,nvme", "shard:8"),
        "n4": (Node(gpu("mi100"), gpu("mi210")), "eth", ""),
    }
    partitions = ["main Nodes=n[1-3] Default=YES", "small Nodes=n1", "amd Nodes=n4"]
    with running(nodes, partitions, root=request.param) as cluster:
        yield cluster


@pytest.fixture
def cluster(started):
    yield started
    started.tidy()


def write_log(cluster, name="build.log", owner=USER):
    path = cluster.home / name
    path.write_text(BUILD_LOG)
    path.chmod(0o600)
    os.chown(path, owner, owner)
    return path


def test_a_batch_job_gets_the_one_card_that_holds_its_grid(cluster):
    state, output = cluster.outcome(cluster.submit(f"--gpus=1 {fit(264)}", REPORT))
    assert (state, output) == ("COMPLETED", "RAN n3 1 264\n")


@pytest.mark.parametrize(
    "gpus",
    [
        "--gpus=1",
        "--gres=gpu",
        "--gres=gpu:1",
        "--gpus-per-node=1",
        "--gpus-per-node 1 -N1 -c2",
        "--gpus-per-task=1 -n1",
        "--gpus-per-socket=1 --sockets-per-node=1",
        "--gpus=1 --cpus-per-gpu=2",
        "--gpus=1 --ntasks-per-gpu=1",
        "--gpus=h100_80gb_hbm3:1",
    ],
)
def test_each_way_to_ask_for_a_gpu(cluster, gpus):
    assert cluster.srun(f"{gpus} {fit(264)}") == ["n3 1 264"]


@pytest.mark.parametrize("shards", ["--gres=shard:1", "--gres shard:2 -c2"])
def test_srun_with_shards_that_have_no_type_in_slurm_conf(cluster, shards):
    output = cluster.run(f"srun {shards} {fit(264)} sh -c", REPORT, status=None)
    if cluster.release() <= (24, 11):
        assert reports(output) == ["n3 1 264"]
    else:
        assert (
            "Invalid generic resource" in output and "occ export --format slurm --shards" in output
        )


def test_shards_of_a_command_or_of_another_component_are_not_the_steps(cluster):
    command = f"sh -c '{REPORT}'"
    assert reports(cluster.run(f"srun --gpus=1 {fit(264)} {command} --gres=shard:1")) == [
        "n3 1 264"
    ]
    first = f"--gres=shard:1 -w n2 {fit(1)} {command}"
    assert cluster.srun(f"{first} : --gpus=1 {fit(264)}") == ["n2 0 216", "n3 1 264"]


def test_shards_without_a_type_in_slurm_conf_reach_every_step(cluster):
    show = f"sh -c '{REPORT}; printenv SLURM_STEP_GRES; true'"
    job = cluster.submit(f"--gres=shard:2 {fit(264)}", f"srun {show}; srun --gres=shard:1 {show}")
    assert cluster.outcome(job) == ("COMPLETED", "RAN n3 1 264\n" * 2)
    assert reports(cluster.run(f"salloc --gres=shard:1 {fit(264)} srun {show}")) == ["n3 1 264"]


def test_a_job_that_could_use_several_types_gets_whichever_is_free(cluster):
    jobs = [cluster.submit(f"--gpus=1 {fit(156)}", f"{REPORT}; sleep 600") for _ in range(6)]
    files = [cluster.home / f"slurm-{job}.out" for job in jobs]
    eventually(lambda: all(file.exists() and file.read_text() for file in files))
    assert reports("".join(file.read_text() for file in files)) == [
        *("n1 0 156", "n1 1 156", "n2 0 216", "n2 1 216", "n3 0 156", "n3 1 264")
    ]


def test_a_job_waits_rather_than_take_a_card_that_is_too_small(cluster):
    first = cluster.submit("--gpus=h100_80gb_hbm3:1", "sleep 600")
    eventually(lambda: cluster.job(first)["JobState"] == "RUNNING")
    second = cluster.submit(f"--gpus=1 {fit(264)}", REPORT)
    eventually(lambda: cluster.job(second)["Reason"] == "Resources")
    cluster.run(f"scancel {first}")
    assert cluster.outcome(second) == ("COMPLETED", "RAN n3 1 264\n")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", "n2 0 216"),
        ("-C ib", "n2 0 216"),
        ("-C eth", "n3 1 264"),
        ("-C 'old|eth'", "n3 1 264"),
        ("-C '(old|eth)&nvme'", "n3 1 264"),
        ("-C '[old|eth]'", "n3 1 264"),
        ("-w n3", "n3 1 264"),
        ("-x n2", "n3 1 264"),
        ("-p small,main", "n2 0 216"),
        ("--exclusive", "n2 0,1 216"),
    ],
)
def test_the_users_own_wishes_hold(cluster, options, expected):
    state, output = cluster.outcome(cluster.submit(f"--gpus=1 {options} {fit(200)}", REPORT))
    assert (state, reports(output)) == ("COMPLETED", [expected])


def test_other_requests_stay_as_they_were_written(cluster):
    job = cluster.job(
        cluster.submit(f"-H --gres=gpu:2 -C '(ib|eth)&nvme' -x n3 {fit(200)}", "true")
    )
    assert job["TresPerNode"] in ("gres:gpu:2", "gres/gpu:2") and job["Features"] == "(ib|eth)&nvme"
    assert job["ExcNodeList"] == "n[1,3-4]"


def test_a_reservation_of_the_mixed_node(cluster):
    reservation = f"ReservationName=r Nodes=n3 StartTime=now Duration=9 Users={USER}"
    cluster.run(f"scontrol create {reservation}", user=0)
    try:
        assert cluster.srun(f"--reservation=r --gpus=1 {fit(200)}") == ["n3 1 264"]
    finally:
        eventually(lambda: not cluster.run("squeue -h"))
        cluster.run("scontrol delete ReservationName=r", user=0)


def test_a_sites_own_filter_calls_ours_as_the_manual_shows(cluster):
    manual = (SOURCE / "docs/clusters.md").read_text().split("```lua")[1].split("```")[0]
    own = manual.replace("/usr", f"{cluster.top}/occd")
    path = cluster.top / "job_submit.lua"
    shipped = path.read_text()
    path.write_text(own.replace("-- the site's own rules", "job.comment = 'site'"))
    try:
        cluster.run("scontrol reconfigure", user=0)
        job = cluster.submit(f"--gpus=1 {fit(264)}", REPORT)
        assert cluster.outcome(job) == ("COMPLETED", "RAN n3 1 264\n")
        assert cluster.job(job)["Comment"] == "site"
    finally:
        path.write_text(shipped)
        cluster.run("scontrol reconfigure", user=0)


def test_whole_nodes_are_found_where_slurm_keeps_its_nodes_private(cluster):
    path = cluster.top / "slurm.conf"
    public = path.read_text()
    path.write_text(public + "PrivateData=nodes\n")
    try:
        cluster.run("scontrol reconfigure", user=0)
        assert cluster.srun(f"--gpus=a100-sxm4-80gb:1 {fit(200)}") == ["n2 0 216"]
        assert "cannot be asked" in cluster.refusal(f"--gpus=1 {fit(264)}")
    finally:
        path.write_text(public)
        cluster.run("scontrol reconfigure", user=0)


def test_a_job_on_several_nodes_is_checked_on_each(cluster):
    assert cluster.srun(f"-N3 --gpus-per-node=2 {fit(156)}") == [
        *("n1 0,1 156", "n2 0,1 216", "n3 0,1 156")
    ]


def test_each_task_learns_of_its_own_gpu(cluster):
    assert cluster.srun(f"-w n3 -n2 --gpus-per-task=1 {fit(100)}") == ["n3 0 156", "n3 1 264"]


def test_an_amd_node_with_mixed_cards(cluster):
    # 1,024 threads at 128 registers fill a CU of the MI210 (104), and do not fit the MI100's.
    option = "--occd-fit=threads=1024,regs=128,sgprs=32,blocks=104"
    show = "echo $ROCR_VISIBLE_DEVICES ${CUDA_VISIBLE_DEVICES:--} $OCCD_MAX_GRID"
    assert cluster.run(f"srun -p amd --gpus=1 {option} sh -c", show) == "1 - 104\n"


def test_a_grid_that_fits_nowhere_is_refused_with_the_reason(cluster):
    output = cluster.refusal(f"--gpus=1 {fit(265)}")
    for part in ("NVIDIA H100", "at most 264 blocks", "NVIDIA A100", "at most 216 blocks"):
        assert part in output


def test_uncertain_is_not_a_fit(cluster):
    # Half of 78 SMs is 38 or 40, as MPS rounds.
    option = "--occd-fit=threads=256,regs=96,blocks=78,sms=78,mps-percent=50"
    output = cluster.run(f"srun -w n1 --gpus=1 {option} true", status=1)
    assert "too few hold its grid" in output
    step = cluster.run(f"salloc -w n1 --gres=mps:50 srun {fit(78)} sh -c", REPORT, status=1)
    assert "UNCERTAIN" in step and not reports(step)


@pytest.mark.parametrize(
    "options",
    [
        "--gpus=h20:1",
        "--gpus=2",
        "--gpus=1 -p small",
        "--gpus=1 -w n2",
        "--gpus=1 -x n3",
        "--gpus=1 -C ib",
        "--gpus=1 --exclusive",
    ],
)
def test_wishes_that_leave_no_gpu_are_refused_with_where_it_fits(cluster, options):
    assert "it fits on n3 (gpu:h100_80gb_hbm3:1" in cluster.refusal(f"{options} {fit(264)}")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (fit(1), "needs a GPU"),
        (f"--gpus=1 -p nowhere {fit(1)}", "invalid partition"),
        ("--gpus=1 --occd-fit=threads=256,regs=96", "blocks is missing"),
        ("--gpus=1 --occd-fit=thraeds=256", "did you mean threads?"),
        ("--gpus=1 --occd-fit=file=nothing,threads=32,blocks=1", "No such file"),
    ],
)
def test_bad_input_is_refused(cluster, options, reason):
    assert reason in cluster.refusal(options)


def test_each_architecture_is_judged_by_its_own_image(cluster):
    write_log(cluster)
    script = cluster.home / "job.sh"
    script.write_text(
        "#!/bin/sh\n#SBATCH --gpus=1 "
        "--occd-fit=file=build.log,kernel=ring,threads=256,blocks=400,as-shown\n"
        f"{REPORT}; cd /; srun sh -c '{REPORT}'\n"
    )
    job = cluster.run("sbatch --parsable job.sh").strip()
    assert cluster.outcome(job) == ("COMPLETED", "RAN n2 0 432\n" * 2)


def test_a_file_is_read_with_the_users_rights_alone(cluster):
    option = "--occd-fit=file=private.log,kernel=ring,as-shown,threads=256,blocks=1"
    path = write_log(cluster, "private.log", owner=0)
    assert "Permission denied" in cluster.refusal(f"--gpus=1 {option}")

    os.chown(path, USER, USER)
    job = cluster.submit(f"-H --gpus=1 {option}", REPORT)
    os.chown(path, 0, 0)
    cluster.run(f"scontrol release {job}")
    state, output = cluster.outcome(job)
    assert state == "FAILED" and "Permission denied" in output and not reports(output)


def test_a_job_is_placed_by_its_record(cluster):
    launch = Launch("synced", (264, 1, 1), (1024, 1, 1))
    path = cluster.home / "job.jsonl"
    path.write_bytes(record([launch], H100, kernels={"synced": {"waits": "grid_sync"}}))
    said = cluster.run("sbatch --parsable --gpus=1 --occd-fit=job=job.jsonl --wrap", REPORT)
    assert "a record from that model settles" in said
    assert cluster.outcome(said.split()[-1]) == ("COMPLETED", "RAN n3 1 -\n")
    assert "'synced' is too large" in cluster.refusal(
        "--gpus=1 --occd-fit=job=job.jsonl,sm-margin=1"
    )


def test_an_mps_share(cluster):
    assert cluster.srun(f"--gres=mps:50 {fit(76)}") == ["n1 - 76"]
    # 40 whole SMs of 78 take 52%.
    assert "at least mps:52" in cluster.refusal(f"--gres=mps:51 {fit(80)}")
    assert cluster.srun(f"--gres=mps:52 {fit(80)}") == ["n1 - 80"]


def test_a_card_that_differs_from_the_inventory_fails_the_job_and_not_the_node(cluster):
    daemon = cluster.daemons["n3"]
    daemon.node.devices[1].sms = 114
    daemon.node.write()
    try:
        daemon.occ("rescan")
        state, output = cluster.outcome(cluster.submit(f"--gpus=1 {fit(264)}", REPORT))
    finally:
        daemon.node.devices[1].sms = 132
        daemon.node.write()
        daemon.occ("rescan")
    assert state == "FAILED" and not reports(output)
    assert "does not fit on n3" in output and "228" in output


def test_a_node_without_a_good_export_gets_no_such_job(cluster):
    export = json.loads((cluster.inventory / "n3.json").read_text())
    (cluster.inventory / "n3.json").write_text(json.dumps({**export, "time": 1, "expires": 2}))
    (cluster.inventory / "n1.json").unlink()
    assert "n3 expired" in cluster.refusal(f"--gpus=1 {fit(264)}")
    job = cluster.submit(f"-H --gpus=1 {fit(1)}", "true")
    assert cluster.job(job)["ExcNodeList"] == "n[1,3]"


def test_an_absent_daemon_is_the_sites_choice(cluster):
    cluster.daemons["n3"].stop()
    output = cluster.run(f"srun --gpus=1 {fit(264)} sh -c", REPORT, status=1)
    assert "cannot be checked on n3" in output and not reports(output)

    cluster.set_plugin("absent=warn")
    output = cluster.run(f"srun --gpus=1 {fit(264)} sh -c", REPORT, env={"OCCD_MAX_GRID": "999"})
    assert "cannot be checked on n3" in output and reports(output) == ["n3 1 -"]


def test_an_absent_inventory_is_the_sites_choice(cluster):
    cluster.set_plugin("inventory=/nonexistent")
    assert "cannot be checked on this cluster" in cluster.refusal(f"--gpus=1 {fit(1)}")

    cluster.set_plugin("inventory=/nonexistent absent=warn")
    assert cluster.srun(f"-w n2 --gpus=1 {fit(216)}") == ["n2 0 216"]
    assert cluster.srun(f"-w n2 --gpus=1 {fit(217)}", status=1) == []


@pytest.mark.parametrize(
    ("setting", "reason"), [("occ=/nonexistent", "No such file"), ("absent=wran", "'absent=wran'")]
)
def test_other_jobs_are_untouched_even_by_a_broken_setup(cluster, setting, reason):
    cluster.set_plugin(setting)
    assert reason in cluster.refusal(f"--gpus=1 {fit(1)}")
    assert reason in cluster.run(f"salloc --gpus=1 srun {fit(1)} true", status=1)

    job = cluster.submit("--gpus=1", "env")
    state, output = cluster.outcome(job)
    assert state == "COMPLETED" and "OCCD" not in output and "CUDA_DEVICE_ORDER" not in output
    assert cluster.job(job)["ExcNodeList"] == "(null)"


def test_steps_inherit_the_grid_and_may_change_it(cluster):
    steps = ["", "--export=NONE", "--gres=none", "--occd-fit=none", f"{fit(265)}"]
    script = "; ".join(f"srun {step} /bin/sh -c '{REPORT}' 2>/dev/null" for step in steps)
    _, output = cluster.outcome(cluster.submit(f"--gres=gpu:1 {fit(264)}", script))
    assert output.splitlines() == ["RAN n3 1 264"] * 2 + ["RAN n3 - -", "RAN n3 1 -"]


def test_salloc(cluster):
    output = cluster.run(f"salloc --gpus=1 {fit(264)} srun sh -c", REPORT)
    assert reports(output) == ["n3 1 264"]


@pytest.mark.parametrize("export", ["--export=NONE", "--export=HOME", "--export-file=/dev/null"])
def test_the_check_does_not_depend_on_exported_variables(cluster, export):
    _, output = cluster.outcome(cluster.submit(f"--gpus=1 {export} {fit(264)}", REPORT))
    assert reports(output) == ["n3 1 264"]


def test_a_job_submitted_by_a_job_does_not_inherit_the_grid(cluster):
    script = f"sbatch --parsable -w n1 --gpus=1 --wrap '{REPORT}'"
    _, output = cluster.outcome(cluster.submit(f"--gpus=1 {fit(264)}", script))
    assert cluster.outcome(output.strip()) == ("COMPLETED", "RAN n1 0 -\n")


def test_each_component_of_a_heterogeneous_job_has_its_own_grid(cluster):
    step = f"srun --het-group=0,1 sh -c '{REPORT}'"
    job = cluster.submit(f"--gpus=1 {fit(264)} : --gpus=1 -w n1", step)
    assert reports(cluster.outcome(job)[1]) == ["n1 0 -", "n3 1 264"]

    first = f"--gpus=1 -w n1 sh -c '{REPORT}'"
    assert cluster.srun(f"{first} : --gpus=1 {fit(264)}") == ["n1 0 -", "n3 1 264"]


def test_a_gpu_that_the_task_may_not_open_is_not_counted(cluster):
    """Under ConstrainDevices, Slurm's ordinal 0 is the first GPU that the task can open."""
    check = f"{cluster.top}/occd/bin/occ slurm check threads=256,regs=96,blocks=1"
    env = {"CUDA_VISIBLE_DEVICES": "0", "OCCD_SOCKET": str(cluster.daemons["n3"].socket)}
    with cluster.closed("/dev/nvidia1"):
        assert cluster.run(check, env=env) == "264\n"


def test_a_pending_job_stays_placed_when_it_is_changed(cluster):
    job = cluster.submit(f"-H --gres=gpu:1 {fit(264)}", REPORT)
    cluster.run(f"scontrol update job {job} ExcNodeList= TimeLimit=5")
    assert sorted(cluster.job(job)["ExcNodeList"].split(",")) == ["n1", "n2", "n4"]
    assert "not available" in cluster.run(f"scontrol update job {job} Gres=gpu:h20:1", status=1)
    cluster.run("scontrol reconfigure", user=0)
    cluster.run(f"scontrol release {job}")
    assert cluster.outcome(job) == ("COMPLETED", "RAN n3 1 264\n")
