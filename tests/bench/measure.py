"""What the benchmarks share: interleaved repeats, and a table of results."""

import os
import time
from pathlib import Path
from statistics import median

REPEATS = int(os.environ.get("OCCD_BENCH_REPEATS", "61"))


def interleave(repeats=REPEATS, **measures):
    """Runs the measures in turn, once to warm up and then `repeats` times. Gives lists by name."""
    results = {name: [] for name in measures}
    for _ in range(repeats + 1):
        for name, measure in measures.items():
            results[name].append(measure())
    return {name: values[1:] for name, values in results.items()}


def ratio(ours, theirs):
    """Paired by repeat, so that a change of the machine's pace cancels."""
    return median(a / b for a, b in zip(ours, theirs))


def report(name, figures, target, met):
    print(f"{'met   ' if met else 'MISSED'}  {name:<22}  {figures}  [{target}]", flush=True)


def run_process(*command, env=os.environ):
    """Seconds and peak resident bytes of one run, with its output thrown away."""
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    arguments, env = list(map(str, command)), dict(env)
    began = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(arguments[0], arguments, env, file_actions=quiet), 0)
    seconds = time.perf_counter() - began
    assert status == 0, command
    return seconds, usage.ru_maxrss * 1024


def memory_of(pid, key="VmRSS"):
    """In MiB."""
    lines = dict(
        line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
    )
    return int(lines[key].split()[0]) / 1024


def cpu_seconds(pid):
    """Of all its threads, to the nanosecond."""
    tasks = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in tasks) / 1e9
