"""occ run records each launch of a job as the driver was asked for it."""

import shutil

import pytest
from harness import occ
from watched import JOB, KERNELS


def test_a_launch_has_its_kernels_figures_and_its_gpu(job):
    job.run("smem 512 launch barrier 264 1024 launch barrier 264 1024 sync", "--check")
    (launch,) = job.launches()
    assert (launch["grid"], launch["block"], launch["smem"]) == ([264, 1, 1], [1024, 1, 1], 512)
    assert (launch["times"], launch["finished"]) == (2, True)
    kernel, gpu = launch["kernel"], launch["gpu"]
    assert (kernel["waits"], kernel["waits_for"], kernel["max_threads"]) == ("polls", "grid", 1024)
    assert (gpu["arch"], gpu["sms"], gpu["ordinal"]) == ("sm_90", 132, 0)
    assert job.out == "" and job.err == "occ: saw 2 launches, and judged 1 distinct: no finding\n"
    occ("audit", job.record)
    assert "barrier" in occ("audit --sm-margin 20", job.record, status=1).stdout


@pytest.mark.parametrize(
    ("steps", "key", "values"),
    [
        ("cooperative plain 4 32", "cooperative", [None, True]),
        ("cluster 2 launch plain 4 32", "cluster", [None, 2]),
        ("cluster 1 launch plain 4 32", "cluster", [None, 1]),
        (
            "prefer plain 25 launch plain 4 32 carveout 75 launch plain 4 32",
            "carveout",
            [None, 25, 75],
        ),
        (
            "context-cache launch plain 4 32 function-cache plain launch plain 4 32",
            "carveout",
            [None, 0, 50],
        ),
        ("green 16 launch plain 4 32", "sms", [None, 16]),
        ("stream 1 launch plain 4 32 stream 0 per-thread launch plain 4 32", "stream", [1, 2, 3]),
        # The green context's stream gets the handle of the one that was destroyed.
        ("stream 1 launch plain 4 32 destroy green 8 launch plain 4 32", "sms", [None, None, 8]),
    ],
)
def test_what_changes_a_launch_makes_a_new_one(job, steps, key, values):
    job.run("launch plain 4 32 " + steps)
    assert job.out == "" and [value for (value,) in job.launches(key)] == values


def test_each_gpu_has_its_own_line(job):
    job.run("launch plain 4 32 device 1 launch plain 4 32")
    assert [(gpu["arch"], gpu["sms"]) for (gpu,) in job.launches("gpu")] == [
        ("sm_90", 132),
        ("sm_80", 108),
    ]


@pytest.mark.parametrize("steps", ["load k.cubin", "load-file k.cubin", "private polls"])
@pytest.mark.parametrize("cuda", [13000, 12020])
def test_the_code_is_found_however_it_was_loaded(job, steps, cuda):
    shutil.copy(KERNELS.with_suffix(".cubin"), job.directory / "k.cubin")
    job.node.cuda = cuda
    job.node.write()
    ((kernel,),) = job.run(steps + " launch polls 4 32").launches("kernel")
    nameless = cuda < 12030 and "private" in steps
    assert kernel.get("waits") == (None if nameless else "polls")


def test_a_handle_that_is_given_out_again_is_another_kernel(job):
    cubin = KERNELS.with_suffix(".cubin")
    job.run(f"launch plain 4 32 unload load {cubin} launch polls 4 32")
    assert job.launches("name", "times") == [("plain", 1), ("polls", 1)]


def test_ptx_has_the_drivers_figures_and_passes_only_where_it_fits(job):
    ptx = KERNELS.with_suffix(".ptx")
    ((kernel,),) = job.run(f"load {ptx} launch barrier 132 256", "--check").launches("kernel")
    assert kernel["regs"] > 0 and "waits" not in kernel
    job.run(f"load {ptx} launch barrier 9000 1024", "--check", status=3)
    assert "UNEXAMINED barrier" in job.err
    job.run(f"load {ptx} launch barrier 9000 1024", "--check --persistent bar*", status=1)


def test_a_program_that_was_replaced_is_not_read_for_the_code_that_runs(job):
    shutil.copy(JOB, job.directory / "copy")
    process = job.start(["./copy", "say", "loaded", "read", "launch", "polls", "4", "32"])
    assert process.stdout.readline() == "loaded\n"
    (job.directory / "copy").unlink()
    shutil.copy(JOB, job.directory / "copy")
    process.communicate("\n")
    assert "waits" not in job.launches()[0]["kernel"]


def test_a_refused_launch_is_none(job):
    job.run("launch barrier 9000 2048 launch plain 1 32 sync", "--check")
    assert job.out == "cuLaunchKernel: error 1\n" and job.launches("name") == [("plain",)]


def test_a_cooperative_grid_that_the_driver_refuses_never_finishes(job):
    job.node.fault("cuLaunchCooperativeKernel", "error", 720).write()
    job.run("cooperative plain 265 1024 sync", "--check", status=1)
    assert job.launches("finished") == [(False,)] and "TOO LARGE  plain" in job.err


@pytest.mark.parametrize(
    ("steps", "finished"),
    [
        ("", False),
        ("sync", True),
        ("sync launch plain 4 32", False),
        ("stream 2 sync download", False),
        ("sync-all", True),
        ("version 12080 sync-all", True),
        ("device 1 sync-all", False),
        ("record await", True),
        ("record poll", True),
        ("record launch plain 4 32 await", False),
        ("record stream 2 follow sync", True),
        ("record stream 0 follow download", True),
    ],
)
def test_a_launch_has_finished_only_if_a_wait_of_the_host_covers_it(job, steps, finished):
    assert job.run("stream 1 launch plain 4 32 " + steps).launches("finished") == [(finished,)]


def test_a_wait_that_fails_covers_nothing(job):
    job.node.fault("cuStreamSynchronize", "error", 719).write()
    assert job.run("launch plain 4 32 sync").launches("finished") == [(False,)]


CAPTURED = "stream 1 capture launch plain 1 32 launch polls 2 32 end "
OTHER = " capture launch plain 7 32 launch polls 8 32 end "


@pytest.mark.parametrize(
    ("steps", "launches"),
    [
        ("instantiate", []),
        ("instantiate replay replay replay", [(1, 3), (2, 3)]),
        ("nest instantiate replay", [(1, 1), (2, 1)]),
        ("instantiate replay set-kernel 1 polls 5 32 replay", [(1, 2), (2, 1), (5, 1)]),
        ("instantiate set-node 0 plain 6 32 replay", [(6, 1), (2, 1)]),
        ("instantiate disable 0 replay", [(2, 1)]),
        (f"instantiate disable 0 {OTHER} update replay", [(8, 1)]),
        (f"instantiate {OTHER} update set-kernel 0 plain 9 32 replay", [(9, 1), (8, 1)]),
        (f"nest instantiate {OTHER} set-child 0 replay", [(7, 1), (8, 1)]),
    ],
)
def test_a_graph_counts_as_its_kernels(job, steps, launches):
    job.run(CAPTURED + steps)
    assert job.out == "" and job.launches("blocks", "times") == launches and not job.lost()


def test_a_graphs_kernel_keeps_its_attributes_and_its_context(job):
    job.run(
        "green 16 capture cluster 2 carveout 25 launch plain 4 32 end instantiate stream 0 replay"
    )
    assert job.out == "" and job.launches("cluster", "carveout", "sms") == [(2, 25, 16)]


def test_a_nodes_carveout_of_0_counts_only_where_it_was_asked_for(job):
    launches = "launch plain 1 32 launch plain 2 32 carveout 0 launch plain 3 32"
    job.run(f"stream 1 capture {launches} end no-carveout instantiate replay")
    assert job.launches("carveout") == [(0,), (None,), (0,)]


def test_only_a_graphs_parallel_branches_are_rivals(job):
    full = "launch barrier 264 1024 "
    job.run(f"stream 1 capture {full * 2} end instantiate replay sync", "--check")
    fork = f"record {full} stream 2 follow {full} record stream 1 follow"
    job.run(f"stream 1 capture {fork} {full} end instantiate replay sync", "--check", status=3)
    assert "SUSPECT    barrier" in job.err


@pytest.mark.parametrize(
    ("steps", "why"),
    [
        (CAPTURED + "conditional instantiate replay", "graph"),
        ("version 99000 find cuLaunchKernelEx", "call"),
        ("fork launch plain 2 32 exit", "process"),
    ],
)
def test_what_cannot_be_seen_fails_the_check_and_the_audit(job, steps, why):
    job.run(steps + " launch plain 1 32 sync", "--check", status=3)
    assert job.lost() == {why: 1} and job.err.count("launches are lost") == 1
    occ("audit", job.record, status=3)


def test_ever_new_grids_reach_a_bound_and_count_as_lost(job):
    job.run("grids plain 70000 32", "--check", status=3)
    assert job.lost() == {"limit": 70000 - 65536} and "saw 65536 launches" in job.err


def test_threads_lose_no_launch(job):
    job.run("threads plain 4 32")
    assert sorted(job.launches("stream", "times", "finished")) == [
        (stream, 1000, True) for stream in range(1, 9)
    ]


def test_children_and_new_programs_are_watched(job):
    job.run(
        [
            "sh",
            "-c",
            f"{JOB} launch plain 1 32 exec {JOB} launch plain 2 32; {JOB} launch plain 3 32",
        ]
    )
    assert job.launches("blocks") == [(1,), (2,), (3,)] and not job.lost()


def test_runs_share_a_folder_and_one_without_launches_leaves_nothing(job):
    job.run("launch plain 1 32").run("launch plain 2 32").run("", "--check", status=3)
    assert job.err == "occ: saw no launch\n" and len(list(job.record.iterdir())) == 2
    occ("audit", job.record)


def test_the_record_holds_no_code_and_no_environment(job):
    job.run(f"load {KERNELS}.cubin launch plain 1 32", env={"SECRET": "hunter2"})
    (path,) = job.record.iterdir()
    assert path.stat().st_size < 1000 and "hunter2" not in path.read_text()
