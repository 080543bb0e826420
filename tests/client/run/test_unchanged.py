"""A job runs under occ run as it would have without, whatever goes wrong."""

import os
import pty
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, OCC, eventually, occ
from watched import JOB, read_until

LIBRARY = BUILD / "libexec/occd/liboccd-run.so"
STEPS = (
    "launch plain 1 32 launch plain 1 4096 cooperative polls 2 32 stream 1 capture"
    " launch plain 3 32 end instantiate replay record await close-all fork say child exit"
    " launch plain 4 32 sync unload say done"
)
OUTPUT = "cuLaunchKernel: error 1\nchild\ndone\n"


def python(code):
    return [sys.executable, "-uc", code]


def watcher_of(process):
    def find():
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        return [int(c) for c in children if Path(f"/proc/{c}/comm").read_text() == "run-watcher\n"]

    return eventually(find)[0]


def test_the_library_needs_libc_alone():
    dynamic = subprocess.check_output(["readelf", "-d", LIBRARY], text=True)
    needed = {line.split("[")[1][:-1] for line in dynamic.splitlines() if "NEEDED" in line}
    assert needed <= {"libc.so.6", "libdl.so.2", "libpthread.so.0"}


def test_the_driver_gets_the_same_calls_in_the_same_order(job):
    def calls(options):
        job.node.clear_calls()
        assert job.run(STEPS, options).out == OUTPUT
        first = job.node.log()[0][0]
        questions = "cuDeviceGetName", "cuDeviceGetUuid_v2", "scripted_attribute"
        return [call for pid, call in job.node.log() if pid == first and call not in questions]

    assert calls("") == calls(None) and len(job.launches()) == 4


def test_a_job_on_nvidia_gets_no_thread_and_no_descriptor(job):
    def held(options):
        process = job.start(
            ["sh", "-c", f"echo $$; exec {JOB} launch plain 1 32 say up read"], options
        )
        pid = int(read_until(process.stdout, "up")[0])
        return [len(os.listdir(f"/proc/{pid}/{folder}")) for folder in ("fd", "task")]

    assert held("") == held(None)


@pytest.mark.parametrize("preload", ["libjemalloc.so.2", "libasan.so.8"])
def test_beside_an_allocator(job, preload):
    env = {"ASAN_OPTIONS": "detect_leaks=0"}
    job.run(["sh", "-c", f"LD_PRELOAD={preload}:$LD_PRELOAD {JOB} {STEPS}"], env=env)
    assert job.out == OUTPUT and len(job.err.splitlines()) == 1
    job.run(["sh", "-c", f"LD_PRELOAD=$LD_PRELOAD:{preload} {JOB} {STEPS}"], env=env)
    assert job.out == OUTPUT and len(job.err.splitlines()) == 1 and len(job.launches()) == 8


def test_a_program_that_is_linked_with_asan(job):
    job.run([f"{JOB}_asan", *STEPS.split()], env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert job.out == OUTPUT and len(job.launches()) == 4


def test_rtld_next_still_starts_from_its_caller(job):
    env = {"LD_PRELOAD": str(BUILD / "tests/client/run/libnext_user.so")}
    assert job.run("say one launch plain 1 32 say two", env=env).out == "next: one\nnext: two\n"


def test_a_program_without_the_driver_does_not_find_its_names(job):
    code = (
        "import ctypes; print([hasattr(ctypes.CDLL(None), n) for n in ('cuLaunchKernel', 'puts')])"
    )
    assert job.run(python(code)).out == "[False, True]\n"


def test_a_child_that_clears_its_environment_runs_and_fails_the_check(job):
    kept = [f"{name}={job.env[name]}" for name in ("LD_LIBRARY_PATH", "OCCD_STANDIN")]
    script = f"{JOB} launch plain 1 32; env -i {' '.join(kept)} {JOB} read {STEPS}; true"
    process = job.start(["sh", "-c", script], "--check")
    read_until(process.stderr, "a process uses a GPU unwatched")
    assert process.communicate("\n")[0] == OUTPUT and process.returncode == 3


def test_a_process_that_outlives_the_command_is_left_running(job):
    script = f"exec 3<&0; {JOB} launch plain 1 32 say up read {STEPS} <&3 & read line <gate"
    os.mkfifo(job.directory / "gate")
    process = job.start(["sh", "-c", script], "--check")
    process.stdout.readline()
    (job.directory / "gate").write_text("\n")
    assert process.wait() == 3 and job.lost() == {"outlived": 1}
    assert process.communicate("\n")[0] == OUTPUT


@pytest.mark.parametrize("victim", ["occ", "watcher"])
def test_occ_run_is_killed(job, victim):
    process = job.start(["sh", "-c", f"{JOB} launch plain 9 32 say up read {STEPS}; {JOB} {STEPS}"])
    process.stdout.readline()
    os.kill(process.pid if victim == "occ" else watcher_of(process), signal.SIGKILL)
    assert "runs on unwatched" in read_until(process.stderr, "unwatched")[-1]
    assert process.communicate("\n")[0] == 2 * OUTPUT
    assert process.returncode == (-9 if victim == "occ" else 0)


def test_a_frozen_watcher_holds_up_no_launch(job):
    process = job.start(["sh", "-c", f"read go; {JOB} {STEPS}"])
    watcher = watcher_of(process)
    os.kill(watcher, signal.SIGSTOP)
    print(file=process.stdin, flush=True)
    assert "".join(read_until(process.stdout, "done")) == OUTPUT
    os.kill(watcher, signal.SIGCONT)
    assert process.wait() == 0 and len(job.launches()) == 4


def test_a_frozen_daemon_holds_up_no_launch(job, serve):
    daemon = serve()
    daemon.process.send_signal(signal.SIGSTOP)
    process = job.start(f"launch barrier 265 1024 {STEPS}", f"--check --socket {daemon.socket}")
    assert "".join(read_until(process.stdout, "done")) == OUTPUT
    daemon.process.send_signal(signal.SIGCONT)
    assert process.wait() == 1


def test_without_a_daemon_the_job_is_still_recorded(job):
    job.run(STEPS, "--socket none")
    assert job.out == OUTPUT and job.err.count("not judged") == 1 and len(job.launches()) == 4
    job.run(STEPS, "--check --socket none", status=4)


def test_a_full_disk(job):
    def limit(size):
        return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    # Only occ has this limit, which fails its writes as a full disk does.
    command = ["sh", "-c", f"ulimit -Sf unlimited; {JOB} {STEPS}"]
    job.run(command, "--check", preexec_fn=limit(520), status=4)
    assert job.out == OUTPUT and job.err.count("is incomplete") == 1 and "saw 4" in job.err
    assert occ("audit", job.record, status=None).returncode in (2, 3)
    # The job's own limit leaves no room for notes.
    job.run(STEPS, "--check", preexec_fn=limit(1 << 20), status=3)
    assert job.out == OUTPUT and "unwatched" in job.err


@pytest.mark.parametrize("folder", ["with a space", "lacking"])
def test_an_installation_anywhere(job, folder):
    prefix = job.directory / folder
    shutil.copytree(BUILD / "bin", prefix / "bin")
    if folder != "lacking":
        shutil.copytree(BUILD / "libexec", prefix / "libexec")
    assert job.run(STEPS, occ=prefix / "bin/occ").out == OUTPUT
    assert ("the job runs unwatched" if folder == "lacking" else "saw 4") in job.err
    assert len(job.err.splitlines()) == 1


@pytest.mark.parametrize(
    ("script", "status"),
    [("exit 7", 7), ("kill -SEGV $$", -signal.SIGSEGV), ("kill -KILL $$", -9), ("exec none", 127)],
)
def test_the_exit_status_is_the_commands(job, script, status):
    job.run(["sh", "-c", script], "--check", status=status)


def test_bad_usage_runs_nothing(job):
    for line in (
        "run",
        "run --",
        "run echo ran",
        "run echo -- ran",
        "run --stuck-after 0 -- echo ran",
    ):
        assert occ(line, status=2).stdout == ""
    assert "cannot run none" in job.run(["none"], status=127).err
    assert job.run(["echo", "--help", "--", "--check"]).out == "--help -- --check\n"


def test_signal_settings_are_inherited(job):
    def settle():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR2})

    command = ["grep", "-E", "Sig(Blk|Ign)", "/proc/self/status"]
    assert job.run(command, preexec_fn=settle).out == job.run(command, None, preexec_fn=settle).out


COUNTS_SIGNALS = """
import signal
wanted = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGRTMIN}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("up")
while (number := signal.sigwait(wanted)) != signal.SIGRTMIN:
    print(number.name)
"""


def test_each_signal_arrives_once(job):
    process = job.start(python(COUNTS_SIGNALS))
    process.stdout.readline()
    watcher_of(process)
    for send, number in [(os.killpg, "SIGTERM"), (os.kill, "SIGTERM"), (os.killpg, "SIGUSR1")]:
        send(process.pid, getattr(signal, number))
        assert process.stdout.readline() == number + "\n"
        status = Path(f"/proc/{process.pid}/status")
        eventually(lambda: "ShdPnd:\t0000000000000000" in status.read_text())  # noqa: B023
    process.send_signal(signal.SIGRTMIN)
    assert process.communicate()[0] == "" and process.returncode == 0


def test_the_terminal_is_the_commands(job):
    pid, terminal = pty.fork()
    if pid == 0:
        os.execv(OCC, [OCC, "run", "--", *python(f"print(input().upper())\n{COUNTS_SIGNALS}")])
    with open(terminal, "r+b", buffering=0) as file:
        file.write(b"typed\n")
        seen = b""
        for awaited, key in ((b"up", b"\x03"), (b"SIGINT", b"")):
            while awaited not in seen:
                seen += file.read(100)
            file.write(key)
        os.kill(pid, signal.SIGRTMIN)
        while b"saw no launch" not in seen:
            seen += file.read(100)
        assert b"TYPED" in seen and seen.count(b"SIGINT") == 1 and os.waitpid(pid, 0)[1] == 0


def test_a_shell_sees_the_job_stop_and_go_on(job):
    process = job.start("say up read say on", start_new_session=False, process_group=0)
    process.stdout.readline()
    os.killpg(process.pid, signal.SIGTSTP)
    assert os.WSTOPSIG(os.waitpid(process.pid, os.WUNTRACED)[1]) == signal.SIGTSTP
    os.killpg(process.pid, signal.SIGCONT)
    assert process.communicate("\n")[0] == "on\n"


def test_a_reader_sees_the_command_close_its_output(job):
    process = job.start(["sh", "-c", "echo last; exec >&-; read line"])
    assert process.stdout.read() == "last\n" and process.poll() is None
