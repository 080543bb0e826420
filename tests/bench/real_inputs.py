"""What users really bring: large wheels, their folders, traces, and thousands of namesakes.

The wheels are fetched with pip into the tools' cache and unpacked there, which takes 4 GB. Those
that lie in the folder OCCD_BENCH_WHEELS are taken from it. Arguments name the rows to run.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

from harness import BUILD, OCC, SOURCE, Daemon
from inspect_libraries import TOOLS, Contender, Run, run_once
from measure import cpu_seconds, interleave, ratio, report
from recordings import H100, Launch, kineto
from standin import Node, gpu

REPEATS = int(os.environ.get("OCCD_BENCH_REPEATS", "5"))
CACHE = TOOLS / "wheels"
VLLM = "vllm==0.36.0"
STACK = "torch==2.16.0", "triton==3.9.0", "nvidia_nccl_cu13==2.32.7"
VERDICTS = 0, 1, 3  # the statuses of a command that has judged its input
TRACED_KERNELS = 200
DISTINCT_LAUNCHES = 2000
ROUND_TRIPS = 20000
NAMESAKES = 1000

Command = Sequence[str | Path]


def wheel(requirement: str) -> Path:
    pattern = requirement.replace("==", "-") + "-*.whl"
    for folder in os.environ.get("OCCD_BENCH_WHEELS", CACHE), CACHE:
        for path in Path(folder).glob(pattern):
            return path
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    subprocess.run([*pip, f"--dest={CACHE}", requirement], check=True)
    return next(CACHE.glob(pattern))


def folder(requirement: str) -> Path:
    unpacked = CACHE / requirement
    if not unpacked.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            subprocess.run(["unzip", "-q", wheel(requirement), "-d", f"{scratch}/tree"], check=True)
            Path(scratch, "tree").rename(unpacked)
    return unpacked


class Bench:
    def __init__(self, directory: Path, daemon: Daemon) -> None:
        self.directory, self.daemon = directory, daemon

    def run(self, command: Command) -> Run:
        """The daemon's CPU time counts too."""
        before = cpu_seconds(self.daemon.process.pid)
        run = run_once(Contender(" ".join(map(str, command)), list(command), b""), VERDICTS)
        run.cpu += cpu_seconds(self.daemon.process.pid) - before
        return run

    def compare(
        self, name: str, ours: Command, peer: str, theirs: Command, most: float, scale: int = 1
    ) -> None:
        """`scale` multiplies the repeats of what is over in a moment."""
        runs = interleave(
            REPEATS * scale, ours=lambda: self.run(ours), theirs=lambda: self.run(theirs)
        )
        walls = [[run.wall for run in side] for side in runs.values()]
        cpus = [[run.cpu for run in side] for side in runs.values()]
        figures = (
            f"{median(walls[0]):.3f} s, {ratio(*walls):.2f} of {peer}; "
            f"CPU {median(cpus[0]):.3f} s, {ratio(*cpus):.2f}; {runs['ours'][0].peak_mib:.0f} MiB"
        )
        report(name, figures, f"at most {most}", ratio(*walls) <= most)

    def trace(self, name: str, launches: list[Launch]) -> Path:
        path = self.directory / f"{name}.json"
        path.write_bytes(kineto(launches, H100))
        return path

    def namesakes(self, count: int) -> tuple[Path, Path]:
        """A log of an autotuner's variants, no two alike, and a trace that launches each."""
        shapes = [(32 + number % 200, 16 * (number // 200)) for number in range(count)]
        log = self.directory / f"{count}.log"
        log.write_text(
            "".join(
                "ptxas info    : Compiling entry function 'tile' for 'sm_90'\n"
                f"ptxas info    : Used {regs} registers, used 1 barriers, {smem} bytes smem\n"
                for regs, smem in shapes
            )
        )
        launches = [Launch("tile", regs=regs, static=smem) for regs, smem in shapes]
        return log, self.trace(str(count), launches)


def audit_wheel(bench: Bench) -> None:
    audit: Command = [OCC, "audit", "--json", "--device", "h20", wheel(VLLM)]
    bench.compare("audit of a wheel", audit, "unzip -t", ["unzip", "-tq", wheel(VLLM)], 0.6)


def audit_folders(bench: Bench) -> None:
    folders = list(map(folder, STACK))
    audit: Command = [OCC, "audit", "--json", "--device", "h20", *folders]
    cat: Command = ["find", *folders, "-type", "f", "-exec", "cat", "{}", "+"]
    bench.compare("audit of folders", audit, "cat", cat, 2)


def audit_trace(bench: Bench) -> None:
    builds = [*map(folder, STACK), wheel(VLLM)]
    listing = subprocess.check_output([OCC, "inspect", "--json", "--device", "h100-sxm", *builds])
    kernels = json.loads(listing)
    launches = [
        Launch(
            kernel["demangled"],
            block=(kernel.get("required_threads", 128), 1, 1),
            regs=kernel["regs"],
            static=kernel["static_smem"],
        )
        for kernel in kernels[:: len(kernels) // TRACED_KERNELS]
    ]
    inputs: Command = [bench.trace("job", launches), *builds]
    bench.compare(
        "audit of a trace", [OCC, "audit", *inputs], "occ inspect", [OCC, "inspect", *inputs], 1.1
    )


def audit_catalog(bench: Bench) -> None:
    launches = [
        Launch(
            f"k{number}",
            grid=(1 + number % 264, 1, 1),
            regs=32 + number % 96,
            dynamic=16 * number,
            call="cudaLaunchCooperativeKernel",
        )
        for number in range(DISTINCT_LAUNCHES)
    ]
    audit: Command = [OCC, "audit", "--catalog", bench.trace("distinct", launches)]
    output = subprocess.run(audit, capture_output=True, text=True).stdout
    (gpus,) = re.findall(r"on (\d+) GPUs of the catalog", output)
    cpu = median(bench.run(audit).cpu for _ in range(REPEATS))
    # To ask for each launch and GPU by itself would take a round trip each.
    with bench.daemon.connect() as wire:
        start = time.perf_counter()
        for _ in range(ROUND_TRIPS):
            wire.call("fit", threads=256, regs=32, blocks=132)
        singly = (time.perf_counter() - start) / ROUND_TRIPS * DISTINCT_LAUNCHES * int(gpus)
    figures = f"CPU {cpu:.2f} s, {cpu / singly:.2f} of a round trip for each launch and GPU"
    report("audit --catalog", figures, "at most 0.1", cpu <= singly / 10)


def namesakes(bench: Bench) -> None:
    small, large = bench.namesakes(NAMESAKES), bench.namesakes(10 * NAMESAKES)
    shape = "--device", "h100-sxm", "--threads", "256", "--json"
    commands: dict[str, Callable[[Path, Path], Command]] = {
        "--baseline": lambda log, _: [OCC, "inspect", *shape, log, "--baseline", log],
        "--variants": lambda log, _: [
            OCC,
            "fit",
            *shape,
            "--blocks=132",
            "--variants",
            "--file",
            log,
        ],
        "the join": lambda log, trace: [OCC, "inspect", "--json", trace, log],
    }
    for name, command in commands.items():
        bench.compare(name, command(*large), "a tenth as many", command(*small), 12)


def first_answer(bench: Bench) -> None:
    """The package is compiled once, as an installed one is."""
    python: Command = [
        *("env", "-u", "PYTHONDONTWRITEBYTECODE", f"PYTHONPYCACHEPREFIX={bench.directory}"),
        *(f"PYTHONPATH={SOURCE}/client/python", f"LD_LIBRARY_PATH={BUILD}/lib"),
        *(sys.executable, "-c"),
    ]
    program = [*python, "import occd; occd.fit(threads=256, regs=32, blocks=132)"]
    subprocess.run(program, check=True)
    bench.compare("import occd, and a fit", program, "a bare start", [*python, "pass"], 4, scale=10)


ROWS = audit_wheel, audit_folders, audit_trace, audit_catalog, namesakes, first_answer


def main() -> None:
    rows = {row.__name__: row for row in ROWS}
    with tempfile.TemporaryDirectory() as name:
        directory, node = Path(name), Node(gpu("h100"))
        node.write(directory / "node")
        daemon = Daemon(directory, node).start()
        try:
            os.environ["OCCD_SOCKET"] = str(daemon.socket)
            for row in sys.argv[1:] or rows:
                rows[row](Bench(directory, daemon))
        finally:
            daemon.stop()


if __name__ == "__main__":
    main()
