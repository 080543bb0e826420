"""job_submit.lua on made-up plans, in each Lua that Slurm is built with."""

import json
import subprocess

import pytest
from harness import SOURCE

# The part of slurmctld that the filter sees. Files and programs are out of its reach.
DRIVER = """
slurm = { SUCCESS = 0, ERROR = -1, NO_VAL = 4294967294, NO_VAL16 = 65534, JOB_SHARED_NONE = 0,
    reservations = { maint = { node_list = "m1" } },
    log_user = function(format, ...) print("message", format:format(...)) end }
local filter = assert(loadfile(%s))
io, os, dofile, loadfile, require = nil
local occd, job = filter(), %s
assert(slurm_job_submit == occd.submit and slurm_job_modify == occd.modify)
print("status", occd.submit(job, %s, 1000))
for key, value in pairs(job) do print(key, tostring(value)) end
"""
MIXED = "nodes=m[1-2] fits=h100:1 others=1 features=eth"
PLAN = f"occd1;nodes=a[08-10] fits=a100:4 others=0 features=ib,big;{MIXED}"
REFUSED = "2014"


def lua(value):
    if not isinstance(value, dict):
        return json.dumps(value)
    return "{" + ",".join(f"[ {lua(key)} ]={lua(item)}" for key, item in value.items()) + "}"


@pytest.fixture(params=["lua5.1", "lua5.4"])
def submit(request):
    def run(plan=PLAN, nodes="a[08-11],m[1-2]", max_share=1, srun=False, **job):
        job["spank_job_env"] = {1: f"OCCD_PLAN={plan}" if plan else "OTHER=1"}
        job["spank_job_env"][2] = "OCCD_SPARE_FIELDS=job,task" if srun else "OTHER=2"
        partitions = {"p": {"nodes": nodes, "flag_default": 1, "max_share": max_share}}
        path = str(SOURCE / "client/cluster/slurm/plugin/job_submit.lua")
        script = DRIVER % (lua(path), lua(job), lua(partitions))
        result = subprocess.run([request.param, "-"], input=script, capture_output=True, text=True)
        assert result.stderr == ""
        return dict(line.split("\t") for line in result.stdout.splitlines())

    return run


def test_a_job_without_a_plan_is_untouched(submit):
    assert set(submit(None, tres_per_job="gres:gpu:1")) == {
        *("status", "spank_job_env", "tres_per_job")
    }


def test_the_choice_with_more_gpus_is_taken(submit):
    job = submit(tres_per_job="gres:gpu:1")
    assert (job["tres_per_job"], job["exc_nodes"]) == ("gres:gpu:1", "a11,m1,m2")

    job = submit(f"occd1;nodes=a08 fits=a100:1 others=0;{MIXED}", tres_per_job="gres:gpu:1")
    assert (job["tres_per_job"], job["exc_nodes"]) == ("gres:gpu:h100:1", "a08,a09,a10,a11")


@pytest.mark.parametrize(
    ("asked", "pinned"),
    [
        ("gres:gpu", "gres:gpu:h100"),
        ("gres:nic:2,gres:gpu:1,gres:gpu_mem:4G", "gres:nic:2,gres:gpu:h100:1,gres:gpu_mem:4G"),
        ("gres/gpu:1", "gres/gpu:h100:1"),
        ("cpu=4,gres/gpu=1", "cpu=4,gres/gpu:h100=1"),
        ("gres/gpu:h100=1", "gres/gpu:h100=1"),
    ],
)
def test_a_type_is_added_in_each_spelling(submit, asked, pinned):
    assert submit(f"occd1;{MIXED}", tres_per_task=asked)["tres_per_task"] == pinned


@pytest.mark.parametrize(
    ("asked", "size", "expected"),
    [
        ("gpu:4", {}, {"tres_per_job": "gres/gpu:h100:4", "max_nodes": "1"}),
        ("gpu:4", {"min_nodes": 2, "max_nodes": 2}, {"tres_per_task": "gres/gpu:h100:4"}),
        (
            "gpu:4",
            {"min_nodes": 2, "max_nodes": 2, "ntasks_per_node": 2},
            {"tres_per_task": "gres/gpu:h100:2", "num_tasks": "4"},
        ),
        ("shard:2", {"tres_per_task": "cpu=2"}, {"tres_per_task": "cpu=2,gres/shard:h100:2"}),
    ],
)
def test_sruns_request_gets_its_type_in_a_field_that_asks_for_the_same(
    submit, asked, size, expected
):
    plan = "occd1;nodes=m[1-2] fits=h100:4 others=1 shard=1"
    job = submit(plan, srun=True, tres_per_node=f"gres/{asked}", **size)
    assert job["tres_per_node"] == "" and expected.items() <= job.items()


@pytest.mark.parametrize(
    "size",
    [
        {"num_tasks": 4},
        {"min_nodes": 1, "max_nodes": 2},
        {"min_nodes": 2, "max_nodes": 2, "num_tasks": 4},
        {"min_nodes": 2, "max_nodes": 2, "ntasks_per_node": 3},
    ],
)
def test_where_no_other_field_does_srun_is_told_the_type(submit, size):
    plan = "occd1;nodes=m[1-2] fits=h100:4 others=1"
    job = submit(plan, srun=True, tres_per_node="gres/gpu:4", **size)
    assert job["tres_per_node"] == "gres/gpu:h100:4" and "--gpus-per-node=h100:4" in job["message"]


@pytest.mark.parametrize(
    "wish",
    [
        {"features": "eth"},
        {"features": "(ib|eth)&(eth|slow)"},
        {"features": "ib&small|eth"},
        {"reservation": "maint"},
        {"exc_nodes": "a[08-10]"},
        {"req_nodes": "m2"},
    ],
)
def test_a_wish_that_only_a_mixed_node_meets(submit, wish):
    job = submit(tres_per_node="gres:gpu:1", **wish)
    assert (job["status"], job["tres_per_node"]) == ("0", "gres:gpu:h100:1")
    assert "message" not in job


@pytest.mark.parametrize(
    "wish",
    [
        {"tres_per_node": "gres:gpu:h20:1"},
        {"tres_per_node": "gres:gpu:h100:1,gres:gpu:h20:1"},
        {"tres_per_node": "gres:mps:h100:100"},
        {"tres_per_node": "gres:gpu:1", "shared": 0},
        {"tres_per_node": "gres:gpu:1", "max_share": 0},
        {"tres_per_node": "gres:gpu:1", "req_nodes": "m1,a08"},
        {"ntasks_per_tres": 1},
    ],
)
def test_a_job_that_could_get_the_other_card_is_refused(submit, wish):
    job = submit(f"occd1;{MIXED}", **wish)
    assert job["status"] == REFUSED and "it fits on m[1-2] (gpu:h100:1" in job["message"]


def test_lists_of_nodes_with_several_ranges(submit):
    plan = "occd1;nodes=r1n[09-10],r2n10 fits=:1 others=0"
    job = submit(plan, "r[1-2]n[09-10,12],x[1,3]-ib", tres_per_job="gres:gpu:any:1", exc_nodes="y")
    assert job["exc_nodes"] == "r1n12,r2n09,r2n12,x1-ib,x3-ib,y"


@pytest.mark.parametrize(
    "plan",
    [
        "occd2;",
        "occd1;nodes=a08",
        "occd1;nodes=a[1-999999999] fits=:1 others=0",
        "occd1;nodes=a[1-999999999]b[2-1] fits=:1 others=0",
        f"occd1;nodes={'a' * 600}[1-9] fits=:1 others=0",
    ],
)
def test_a_plan_that_cannot_be_read_refuses_the_job(submit, plan):
    job = submit(plan, tres_per_job="gres:gpu:1")
    assert job["status"] == "-1" and "cannot be placed" in job["message"]


def test_a_node_under_mps_takes_only_jobs_with_enough_of_a_share(submit):
    plan = "occd1;nodes=m1 fits=:2 others=0 mps=52 only=mps features="
    assert submit(plan, tres_per_node="gres:mps:h20:52")["status"] == "0"
    for job in "gres:mps:51", "gres:gpu:1", "gres:shard:1":
        assert submit(plan, tres_per_node=job)["status"] == REFUSED
    assert submit(plan, ntasks_per_tres=1)["status"] == REFUSED
