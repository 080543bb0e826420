"""What occ run costs a job: on AMD's own HIP over the fake KFD, and on a job that uses no GPU."""

import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from harness import OCC
from measure import REPEATS, interleave, report
from realhip import RUNTIMES, Gpu, HipNode
from watched import Watched, build_hip_job


def launches(directory: Path) -> None:
    program = build_hip_job(directory, RUNTIMES["6.3"])
    job = Watched(directory, HipNode("6.3", Gpu("gfx942", 304, 8)))

    def timed(options: str | None) -> list[int]:
        return list(map(int, job.run([program, "time"], options).out.split()))

    runs = interleave(REPEATS // 4, plain=lambda: timed(None), watched=lambda: timed(""))
    more = median(watched[0] - plain[0] for plain, watched in zip(*runs.values()))
    events = median(timed - plain for plain, timed in runs["plain"])
    plain = median(plain for plain, _ in runs["plain"])
    report("a launch", f"{plain:.0f} ns of CPU, and {more:.0f} ns more", "300 ns", more <= 300)
    report("two timed events", f"{events:.0f} ns more", "4 times as much", 4 * more < events)


def no_gpu() -> None:
    def seconds(*before: str | Path) -> float:
        began = time.perf_counter()
        subprocess.run([*before, "/bin/true"], stderr=subprocess.DEVNULL, check=True)
        return time.perf_counter() - began

    runs = interleave(plain=seconds, watched=lambda: seconds(OCC, "run", "--"))
    more = 1000 * median(watched - plain for plain, watched in zip(*runs.values()))
    report("a job with no GPU", f"{more:.1f} ms more", "50 ms", more <= 50)


with tempfile.TemporaryDirectory() as folder:
    launches(Path(folder))
no_gpu()
