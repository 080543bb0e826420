"""occ place on 1,000 and 10,000 nodes of 8 GPUs: from files, loaded, and after a change."""

import contextlib
import json
import tempfile
import time
from pathlib import Path
from statistics import median

from harness import KERNEL, KERNEL_FLAGS, OCC, Daemon, eventually
from measure import cpu_seconds, interleave, memory_of, ratio, report, run_process
from standin import Node, gpu

SIZES = 1000, 10000
MODELS = "h100", "h20", "a100", "mi300x"
PLACE = "place", *KERNEL_FLAGS.split(), "--blocks", "200"
NOISE = 1.1


def start(directory, *devices, flags=(), **options):
    node = Node(*devices)
    node.write(directory / "node")
    return Daemon(directory, node, *flags, **options).start()


def export_of(directory, model):
    """With the measurements of the start-up probe, as a real node's has."""
    daemon = start(directory, *(gpu(model) for _ in range(8)), startup_probe=True)
    try:
        eventually(lambda: daemon.call("status")["counters"]["probes_passed"] == 8)
        return daemon.occ("export --node NODE").stdout
    finally:
        daemon.stop()


def write_inventory(path, exports, size):
    path.mkdir()
    for number in range(size):
        text = exports[number % len(exports)].replace("NODE", f"n{number}")
        (path / f"n{number}.json").write_text(text.replace("GPU-", f"GPU-{number}"))


def report_growth(name, results, unit):
    small, large = (results[str(size)] for size in SIZES)
    growth = ratio(large, small)
    figures = f"{median(small):.3g} to {median(large):.3g} {unit}, {growth:.1f} times"
    report(name, figures, "10 times, within noise", growth <= 10 * NOISE)


def load_with_python(path):
    began = time.perf_counter()
    for file in path.iterdir():
        with file.open() as text:
            json.load(text)
    return time.perf_counter() - began


def from_files(directory):
    def place(size):
        return lambda: run_process(OCC, *PLACE, "--inventory", directory / str(size))[0]

    largest = str(SIZES[-1])
    times = interleave(
        3,
        **{str(size): place(size) for size in SIZES},
        python=lambda: load_with_python(directory / largest),
    )
    report_growth("occ place, from files", times, "s")
    figure = ratio(times[largest], times["python"])
    figures = f"{figure:.2f} of json.load's {median(times['python']):.2f} s"
    report("the same on 10,000", figures, "at most 1", figure <= 1)


def after_a_change(daemon, inventory, full_load):
    """All of the daemon's CPU time from one load to the next, with one export replaced between."""

    def replace_one():
        loads, before = daemon.log().count("inventory: "), cpu_seconds(daemon.process.pid)
        (inventory / ".new").write_text((inventory / "n7.json").read_text())
        (inventory / ".new").rename(inventory / "n7.json")
        eventually(lambda: daemon.log().count("inventory: ") > loads)
        return cpu_seconds(daemon.process.pid) - before

    seconds = median(interleave(7, change=replace_one)["change"])
    share = seconds / full_load
    figures = f"{seconds * 1e3:.1f} ms of CPU, {share:.2%} of a full load's {full_load:.2f} s"
    report("one export replaced", figures, "at most 1%", share <= 0.01)


def evaluations(daemon):
    before = daemon.call("status")["counters"]["place_evaluations"]
    daemon.call("place", **KERNEL, blocks=200)
    count = daemon.call("status")["counters"]["place_evaluations"] - before
    target = f"one for each of {len(MODELS)} kinds"
    report("evaluations", f"{count} for {8 * SIZES[-1]} GPUs", target, count == len(MODELS))


def loaded(directory, stack):
    daemons = {}
    for size in map(str, SIZES):
        daemon = start(directory / f"d{size}", flags=["--inventory", directory / size])
        stack.callback(daemon.stop)
        daemon.call("devices", inventory=True)
        daemons[size], full_load = daemon, cpu_seconds(daemon.process.pid)

    def place(daemon):
        return lambda: run_process(OCC, *PLACE, "--socket", daemon.socket)[0] * 1e3

    report_growth(
        "occ place, loaded", interleave(9, **{n: place(d) for n, d in daemons.items()}), "ms"
    )
    after_a_change(daemon, directory / size, full_load)
    peaks = {n: [memory_of(d.process.pid, "VmHWM")] for n, d in daemons.items()}
    report_growth("the daemon's peak", peaks, "MiB")
    evaluations(daemon)


def main():
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        directory = Path(name)
        exports = [export_of(directory / model, model) for model in MODELS]
        print(f"exports of {median(map(len, exports)) / 1024:.0f} KiB")
        for size in SIZES:
            write_inventory(directory / str(size), exports, size)
        from_files(directory)
        loaded(directory, stack)


if __name__ == "__main__":
    main()
