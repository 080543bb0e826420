"""occ run names a launch that cannot be resident, and one that is stuck."""

import os
import signal
import time

import pytest
from harness import occ
from watched import JOB, read_until

TOO_LARGE = "launch plain 8 256 launch barrier 265 1024"
HANGS = {"STANDIN_HANG": "barrier"}
SOON = "--stuck-after 0.5"


def test_a_finding_comes_while_the_job_runs_and_only_once(job):
    process = job.start(f"{TOO_LARGE} read {TOO_LARGE}", "--check", env={"RANK": "3"})
    lines = read_until(process.stderr, "change")
    assert "TOO LARGE  barrier, in process" in lines[0] and "(rank 3)" in lines[0]
    assert "264" in "".join(lines)
    process.stdin.close()
    assert process.stderr.read() == "occ: saw 4 launches, and judged 2 distinct: 1 too large\n"
    assert process.wait() == 1
    process.stdin = None


def test_the_users_word_counts(job):
    job.run(TOO_LARGE, "--check --independent other --independent barrier")
    job.run("launch plain 265 1024", "--check --persistent plain", status=1)


def test_what_the_service_has_counted_on_this_gpu_counts(job, serve):
    card = job.node.devices[0]
    card.sms, card.gpcs, card.dead_sms = 4, (), 1
    job.node.write()
    daemon = serve(card)
    daemon.settle()
    check = f"--check --socket {daemon.socket}"
    job.run("launch barrier 8 1024", check)
    daemon.occ("probe capacity --threads 1024 --regs 32", status=None)
    job.run("launch barrier 8 1024", check, status=3)
    assert "launch at most 6 blocks" in job.err and "only for this node's GPU" in job.err


def test_a_kernel_that_polls_and_runs_in_waves_is_no_finding(job):
    assert "no finding" in job.run("launch polls 9000 1024 sync", "--check").err


@pytest.mark.parametrize(
    "steps",
    [
        f"{TOO_LARGE} sync",
        f"{TOO_LARGE} record poll",
        f"stream 1 capture {TOO_LARGE} end instantiate replay sync-all",
        "green 16 launch plain 8 256 launch barrier 33 1024 sync",
    ],
)
def test_a_hang_is_named_with_its_cause_and_check_ends_it(job, steps):
    job.run(steps, f"--check {SOON}", env=HANGS, status=1)
    (line,) = (line for line in job.err.splitlines() if "stuck:" in line)
    assert "(GPU 0): the host has waited 0.5 s for one of barrier (" in line
    assert "plain (8 blocks of 256 threads); the cause is room: the capacity for barrier" in line
    assert dict(job.launches("name", "finished"))["barrier"] is False
    occ("audit", job.record, status=1)


def test_a_launch_call_that_blocks_is_a_wait_too(job):
    job.node.fault("cuLaunchKernel", "hold").write()
    job.run("launch barrier 265 1024", f"--check {SOON}", status=1)
    assert "for barrier (265 blocks of 1024 threads); the cause is room" in job.err


@pytest.mark.parametrize("launch", ["plain 9000 1024", "polls 16 512", "barrier 264 1024"])
def test_a_long_kernel_or_a_wait_for_a_peer_gets_one_calm_line(job, launch):
    env = {"STANDIN_HANG": launch.split()[0], "STANDIN_HANG_FOR": "1.2"}
    job.run(f"launch {launch} sync", f"--check {SOON}", env=env)
    stuck, last = job.err.splitlines()
    assert stuck.endswith("threads); room is not the known cause") and "one of" not in stuck
    assert last.endswith("no finding")


def test_a_host_that_does_not_wait_is_not_stuck(job):
    process = job.start("launch plain 1 32 say launched read", SOON)
    process.stdout.readline()
    time.sleep(1)
    assert "stuck" not in process.communicate("\n")[1]


def test_eight_ranks_print_one_finding_and_one_line(job):
    ranks = f"for r in 0 1 2 3 4 5 6 7; do RANK=$r {JOB} {TOO_LARGE} sync & done; wait"
    job.run(["sh", "-c", ranks], f"--check {SOON}", env=HANGS, status=1)
    assert job.err.count("TOO LARGE  barrier") == 1 and job.err.count("stuck:") == 1
    assert all(f"(rank {rank}, GPU 0)" in job.err for rank in range(8))


def test_without_check_a_hang_is_left_alone_and_sigkill_leaves_a_record(job):
    process = job.start(f"{TOO_LARGE} sync", SOON, env=HANGS)
    read_until(process.stderr, "the cause is room")
    time.sleep(0.2)
    assert process.poll() is None
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    assert job.launches("name", "finished") == [("plain", None), ("barrier", None)]
    assert "barrier" in occ("audit", job.record, status=1).stdout
    assert "breaks off" in str(occ("audit --independent barrier", job.record, status=3))
