"""The steps of occd-gpu-check that use the machine's own torch and Triton, from Python 3.8 on.

    frameworks.py STEP OCC

It runs in the folder of results. Its last line goes into the summary, and it exits as a step does.
"""

from __future__ import annotations

import contextlib
import ctypes
import importlib.util
import json
import mmap
import os
import random
import shutil
import struct
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

NOT_RUN = 77

# Threads and dynamic shared memory, so that block slots, registers and shared memory each bind.
LAUNCHES = ((32, 0), (224, 0), (128, 18500))
SMEM_WITHOUT_OPT_IN = 48 << 10
FATBINS_AT_ONCE = 16
COMPARING_SECONDS = 45
FATBIN_MAGIC = 0xBA55ED50
MAX_THREADS, STATIC_SMEM, REGS = 0, 1, 4  # of CUfunction_attribute

POLLS = 200_000  # a few tenths of a second


def end_step(status: int, line: str) -> NoReturn:
    """The frameworks' exit handlers may print more, or crash."""
    print(line, flush=True)
    os._exit(status)


def occ(*arguments: object) -> tuple[int, Any]:
    """Gives the exit status and the JSON, which is None if there is none."""
    command = [sys.argv[2], *map(str, arguments), "--json"]
    result = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    return result.returncode, json.loads(result.stdout or b"null")


def save(name: str, value: object) -> None:
    Path(name).write_text(json.dumps(value, indent=1) + "\n")


def torch_library() -> Path:
    """Finds torch's kernels without importing it."""
    spec = importlib.util.find_spec("torch")
    if not spec or not spec.origin:
        end_step(NOT_RUN, f"{sys.executable} has no torch")
    folder = Path(spec.origin).parent / "lib"
    for name in ("libtorch_cuda.so", "libtorch_hip.so"):
        if (folder / name).exists():
            return folder / name
    end_step(NOT_RUN, "torch was built without GPU kernels")


def torch_with_gpu() -> Any:
    torch_library()
    torch = importlib.import_module("torch")
    print("torch", torch.__version__, "on Python", sys.version)
    if not torch.cuda.is_available():
        end_step(NOT_RUN, f"torch {torch.__version__} cannot use this GPU or its driver")
    return torch


def fatbins(library: mmap.mmap) -> Iterator[slice]:
    """Where each fatbin of a 64-bit ELF library lies. There is one for each source file."""
    (table,) = struct.unpack_from("<Q", library, 0x28)
    entry_size, count, names_index = struct.unpack_from("<3H", library, 0x3A)
    sections = [
        struct.unpack_from("<I20xQQ", library, table + i * entry_size) for i in range(count)
    ]
    for name, start, size in sections:
        at = sections[names_index][1] + name
        if library[at : library.find(b"\0", at)] != b".nv_fatbin":
            continue
        at = start
        while at + 16 <= start + size:
            magic, _, header_size, body_size = struct.unpack_from("<IHHQ", library, at)
            length = header_size + body_size if magic == FATBIN_MAGIC else 0
            if length:
                yield slice(at, at + length)
            at += length or 8  # the padding between two


class Driver:
    """libcuda, with a context on GPU 0. A call that fails raises RuntimeError."""

    def __init__(self) -> None:
        os.environ["CUDA_DISABLE_PTX_JIT"] = "1"  # compiling one fatbin can take minutes
        self.library = ctypes.CDLL("libcuda.so.1")
        self.call("cuInit", 0)
        device = self.number("cuDeviceGet", 0)
        self.call("cuCtxSetCurrent", self.handle("cuDevicePrimaryCtxRetain", device))

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.library, name)(*arguments):
            raise RuntimeError(f"{name} gave error {status}")

    def number(self, name: str, *arguments: object) -> int:
        self.call(name, ctypes.byref(number := ctypes.c_int()), *arguments)
        return number.value

    def handle(self, name: str, *arguments: object) -> ctypes.c_void_p:
        self.call(name, ctypes.byref(handle := ctypes.c_void_p()), *arguments)
        return handle


def drivers_figures(driver: Driver, module: ctypes.c_void_p, row: dict[str, Any]) -> dict[str, int]:
    """The driver's values for the keys of a row of `occ inspect`."""
    function = driver.handle("cuModuleGetFunction", module, row["name"].encode())
    max_threads, static_smem, regs = (
        driver.number("cuFuncGetAttribute", attribute, function)
        for attribute in (MAX_THREADS, STATIC_SMEM, REGS)
    )
    figures = {"regs": regs, "static_smem": static_smem}
    threads, smem = row["launch"]
    # The plain occupancy call knows nothing of launch bounds or clusters.
    is_plain = not (row.get("reason") or row.get("cluster") or row.get("clustered"))
    if is_plain and threads <= max_threads and smem + static_smem <= SMEM_WITHOUT_OPT_IN:
        call = "cuOccupancyMaxActiveBlocksPerMultiprocessor"
        figures["blocks_per_sm"] = driver.number(call, function, threads, ctypes.c_size_t(smem))
    return figures


def is_lower_on_purpose(row: dict[str, Any], figures: dict[str, int]) -> bool:
    """The driver's call ignores barriers before sm_90, and the model's pool may be a range."""
    lower = row.get("blocks_per_sm", 0) < figures.get("blocks_per_sm", 0)
    return lower and "barriers" in row.get("limiters", ())


def compare_fatbin(
    driver: Driver, image: bytes, rows: list[dict[str, Any]], tally: Counter[str]
) -> Iterator[dict[str, Any]]:
    """Yields each row that differs from the driver."""
    try:
        module = driver.handle("cuModuleLoadData", image)
    except RuntimeError as error:  # as for code that needs symbols of another library
        tally[f"fatbins for which {error}"] += 1
        return
    for row in rows:
        try:
            figures = drivers_figures(driver, module, row)
        except RuntimeError as error:
            yield {"occ": row, "driver": str(error)}
            continue
        tally["launches"] += "blocks_per_sm" in figures
        differing = {key for key in figures if row.get(key, 0) != figures[key]}
        if differing - ({"blocks_per_sm"} if is_lower_on_purpose(row, figures) else set()):
            yield {"occ": row, "driver": figures}
    tally["kernels"] += len({row["name"] for row in rows})
    driver.call("cuModuleUnload", module)


def inspect_fatbins(images: list[bytes], tally: Counter[str]) -> list[list[dict[str, Any]]]:
    """For each fatbin, occ's row for each kernel that GPU 0 would load and each of the LAUNCHES."""
    rows: list[list[dict[str, Any]]] = [[] for _ in images]
    with tempfile.TemporaryDirectory() as folder:
        for index, image in enumerate(images):
            Path(folder, f"{index}.fatbin").write_bytes(image)
        for threads, smem in LAUNCHES:
            launch = ("--threads", threads, "--smem", smem, "--as-shown")
            status, found = occ("inspect", folder, "--device", 0, *launch)
            tally["failures of occ"] += status != 0
            for row in found or ():
                rows[int(Path(row["file"]).stem)].append({**row, "launch": (threads, smem)})
    return rows


def torch_kernels() -> NoReturn:
    """Holds the readers and the model against the driver, on as many fatbins as time allows."""
    deadline = time.monotonic() + COMPARING_SECONDS
    with torch_library().open("rb") as file:
        library = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    driver, places = Driver(), list(fatbins(library))
    random.Random(1).shuffle(places)
    tally: Counter[str] = Counter()
    differences: list[dict[str, Any]] = []
    for first in range(0, len(places), FATBINS_AT_ONCE):
        images = [library[place] for place in places[first : first + FATBINS_AT_ONCE]]
        for image, rows in zip(images, inspect_fatbins(images, tally)):
            if time.monotonic() < deadline:
                tally["fatbins"] += 1
                differences += compare_fatbin(driver, image, rows, tally) if rows else ()
        found = {"library": file.name, **tally, "differing": len(differences)}
        save("torch_kernels.json", {**found, "differences": differences[:500]})
        if time.monotonic() > deadline:
            break
    if not tally["kernels"] and not differences:
        end_step(NOT_RUN, f"torch has no machine code that this GPU loads: {dict(tally)}")
    end_step(
        int(bool(differences or tally["failures of occ"])),
        f"{len(differences)} differences from the driver in {tally['launches']} launches of "
        f"{tally['kernels']} kernels, from {tally['fatbins']} of {len(places)} fatbins"
        + ("; occ inspect failed on some" if tally["failures of occ"] else ""),
    )


def train_a_little(torch: Any, device: str) -> None:
    """Runs cuBLAS, torch's own kernels, and CUB's scan and sort, whose blocks wait for others."""
    inputs = torch.randn(512, 1024, device=device)
    weights = torch.randn(1024, 1024, device=device, requires_grad=True)
    hidden = torch.nn.functional.layer_norm(inputs @ weights, (1024,))
    hidden.softmax(-1).square().sum().backward()
    weights.grad.flatten().sort().values.cumsum(0).max().item()


def audit_trace(trace: Path, library: Path) -> tuple[int, str]:
    """Every launch has finished on this very GPU, so none can be too large for it."""
    events = json.loads(trace.read_text(errors="replace"))["traceEvents"]
    recorded = sum(str(event.get("cat")).lower() == "kernel" for event in events)
    if not recorded:
        return NOT_RUN, "the profiler recorded no kernel: it may lack CUPTI, or the right to use it"
    _, launches = occ("inspect", trace)
    read = sum(row["launches"] for row in launches or ())
    status, findings = occ("audit", trace, library)
    save("torch_audit.json", findings)
    line = f"occ read {read} of {recorded} launches, and its audit exits {status}"
    # cuBLAS is not among the builds, so some launches may be unexamined.
    return int(read != recorded or status not in (0, 3)), line


def torch_trace() -> NoReturn:
    torch, trace = torch_with_gpu(), Path("torch_trace.json")
    kinds = torch.profiler.ProfilerActivity
    train_a_little(torch, "cuda")
    with torch.profiler.profile(activities=[kinds.CPU, kinds.CUDA]) as profile:
        train_a_little(torch, "cuda")
    profile.export_chrome_trace(str(trace))
    end_step(*audit_trace(trace, torch_library()))


def audit_barrier(cache: Path, launch: Any) -> tuple[int, str]:
    """`launch` runs a grid of the kernel in `cache`, and tells whether all of it was resident."""
    audit: tuple[object, ...] = ("audit", cache, "--device", 0)
    _, findings = occ(*audit)
    save("triton_audit.json", findings)
    problems = [] if findings and findings[0].get("waits") == "polls" else ["its wait is missed"]
    audit += ("--persistent", "bounded_barrier")
    status, findings = occ(*audit)
    if not findings:
        return 1, f"occ audit finds no kernel in Triton's cache, and exits {status}"
    fits, too_many = findings[0]["capacity"], findings[0]["capacity_max"] + 1
    if not fits:
        return NOT_RUN, "occ promises no grid on this GPU: see triton_audit.json"
    for grid, should_fit in (fits, True), (too_many, False):
        status, _ = occ(*audit, "--blocks", grid)
        if status != (0 if should_fit else 1):
            problems.append(f"the audit of {grid} programs exits {status}")
        if launch(grid) != should_fit:
            problems.append(f"{grid} programs were {'not ' * should_fit}all resident")
    line = f"{fits} programs were resident together and {too_many} were not, as the audit says"
    return int(bool(problems)), "; ".join(problems) or line


def triton() -> NoReturn:
    if not importlib.util.find_spec("triton"):
        end_step(NOT_RUN, f"{sys.executable} has no Triton")
    # Debian's Python has a scheme of its own, whose folder lacks the headers.
    headers = Path(sysconfig.get_paths("posix_prefix")["include"])
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    if not compiler or not (headers / "Python.h").exists():
        end_step(NOT_RUN, "Triton needs a C compiler and Python.h for its launcher")
    cache = Path("triton_cache").absolute()
    os.environ["TRITON_CACHE_DIR"] = str(cache)
    torch = torch_with_gpu()
    kernel = importlib.import_module("triton_barrier").bounded_barrier
    print("Triton", sys.modules["triton"].__version__)

    def launch(grid: int) -> bool:
        arrived, seen = (torch.zeros(n, dtype=torch.int32, device="cuda") for n in (1, grid))
        kernel[(grid,)](arrived, seen, POLLS=POLLS, num_warps=4)
        return bool(seen.min().item() == grid)

    launch(1)  # compiles it into the cache
    end_step(*audit_barrier(cache, launch))


def work() -> None:
    """The job of `watched`. It prints its result. A third argument names a trace to write."""
    torch = torch_with_gpu()
    kinds = torch.profiler.ProfilerActivity
    profile = torch.profiler.profile(activities=[kinds.CUDA]) if sys.argv[3:] else None
    with profile or contextlib.nullcontext():
        train_a_little(torch, "cuda")
        numbers, graph = torch.arange(1 << 20, device="cuda"), torch.cuda.CUDAGraph()
        numbers.mul_(3).remainder_(1000)
        with torch.cuda.graph(graph):
            numbers.mul_(3).remainder_(1000)
        for _ in range(3):
            graph.replay()
        result = numbers.sort().values.cumsum(0).sum().item()
        torch.cuda.synchronize()
    if profile:
        profile.export_chrome_trace(sys.argv[3])
    print(result)


def compare_record(record: Path, trace: Path | None) -> tuple[list[str], str]:
    """Gives the faults of a finished job's record, and a summary. The trace is of the same run."""
    lines = [
        json.loads(line) for path in record.glob("*") for line in path.read_text().splitlines()
    ]
    of_kind = {
        kind: [line for line in lines if line.get("is") == kind]
        for kind in ("kernel", "launch", "outcome", "lost")
    }
    faults = [f"launches are lost ({line['why']})" for line in of_kind["lost"]]
    if not all(line["finished"] for line in of_kind["outcome"]):
        faults.append("some launches are not known to have finished")
    if (status := occ("audit", record)[0]) != 0:
        faults.append(f"the audit of {record.name} exits {status}")
    times = {line["launch"]: line["times"] for line in of_kind["outcome"]}
    seen: Counter[str] = Counter()
    for line in of_kind["launch"]:
        seen[str(line["block"])] += times.get(line["id"], 0)
    events = json.loads(trace.read_text(errors="replace"))["traceEvents"] if trace else []
    kernels = [event["args"] for event in events if str(event.get("cat")).lower() == "kernel"]
    # A trace on ROCm may lack the shapes.
    missed = Counter(str(kernel["block"]) for kernel in kernels if "block" in kernel) - seen
    if missed or len(kernels) > sum(times.values()):
        faults.append(f"the profiler saw {len(kernels)} launches, and the record lacks some")
    read = sum("waits" in line for line in of_kind["kernel"])
    if 2 * read < len(of_kind["kernel"]):
        faults.append("the code of most kernels was not read")
    return (
        faults,
        f"{sum(times.values())} launches of {len(of_kind['kernel'])} kernels ({read} read)",
    )


def watched() -> NoReturn:
    """Runs one job alone, under occ run, and under both occ run and torch.profiler."""
    torch_library()
    job = [sys.executable, "-B", __file__, "work", sys.argv[2]]
    alone = subprocess.run(job, stdout=subprocess.PIPE, text=True, check=False)
    if alone.returncode:
        end_step(NOT_RUN, "the job fails without occ run too")
    faults, summaries = [], []
    for record, trace in (Path("record"), None), (Path("record_profiled"), Path("watched.json")):
        command = [sys.argv[2], "run", "--record", record, "--", *job, *([trace] if trace else [])]
        result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
        if (result.returncode, result.stdout) != (0, alone.stdout):
            end_step(1, f"for {record.name} the job exits {result.returncode}, or prints otherwise")
        found, summary = compare_record(record, trace)
        faults += found
        summaries.append(summary)
    line = (
        f"the job is unchanged; occ run saw {summaries[0]}, and beside the profiler {summaries[1]}"
    )
    end_step(int(bool(faults)), "; ".join(faults) or line)


if __name__ == "__main__":
    steps = torch_kernels, torch_trace, triton, watched, work
    {step.__name__: step for step in steps}[sys.argv[1]]()
