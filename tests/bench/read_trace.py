"""Reads traces of 1 GB with occ inspect, and with Python's json.load, which needs up to 6 GB."""

import json
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path
from statistics import median

from harness import OCC
from inspect_libraries import JSON_ROW, Contender, run_once
from measure import ratio, report
from recordings import H100, Launch, kineto_trace

SIZE = 10**9
REPEATS = 3
DISTINCT = 2000
TEMPLATED = (
    "void at::native::vectorized_elementwise_kernel<4, at::native::Functor{0}<c10::BFloat16>, "
    "std::array<char*, 3ul> >(int, at::native::Functor{0}<c10::BFloat16>, std::array<char*, 3ul>)"
)
# A kernel's name, and the events of the CPU for each launch. The second has the most to keep.
TRACES = {"a training step": (TEMPLATED, 8), "only launches": ("k{0}", 0)}


def write_trace(path: Path, name: str, operators: int) -> int:
    """Returns its launches. They overlap in four streams."""
    trace = kineto_trace([Launch("@name", grid=("@grid", 1, 1), stream="@stream")], H100)
    kernel, operator, call = trace.pop("traceEvents")
    for event in kernel, operator, call:
        event["ts"] = "@ts"
    kernel["args"]["correlation"] = call["args"]["correlation"] = "@id"
    template = json.dumps([*[operator] * operators, call, kernel])[1:-1] + ",\n"
    for key in "name", "grid", "stream", "ts", "id":
        template = template.replace(f'"@{key}"', f"%({key})s")
    names = [json.dumps(name.format(i // 4)) for i in range(DISTINCT)]
    with path.open("w") as file:
        size = file.write(json.dumps(trace)[:-1] + ', "traceEvents": [\n')
        for i in count():
            if size >= SIZE:
                file.write("{}]}\n")
                return i
            shape = {"name": names[i % DISTINCT], "grid": 1 + i % 4, "stream": i % 4}
            size += file.write(
                template % {**shape, "ts": f"{1.4e12 + 2.125 * i:.3f}", "id": 3 * i + 1}
            )
    raise AssertionError


def main() -> None:
    for label, kind in TRACES.items():
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "trace.json")
            launches = write_trace(path, *kind)
            ours = Contender("occ", [OCC, "inspect", "--json", path], JSON_ROW)
            program = "import json, os, sys; kept = json.load(open(sys.argv[1])); os._exit(0)"
            theirs = Contender("json.load", [sys.executable, "-c", program, path], b"")
            rows = json.loads(subprocess.check_output(ours.command))
            assert len(rows) == DISTINCT and sum(row["launches"] for row in rows) == launches
            occ, python = zip(*((run_once(ours), run_once(theirs)) for _ in range(REPEATS)))
        share = ratio([run.cpu for run in occ], [run.cpu for run in python])
        peak = max(run.peak_mib for run in occ)
        times = [f"{median(run.cpu for run in runs):.1f} s" for runs in (occ, python)]
        figures = f"{launches:,} launches: {times[0]} of CPU, {share:.2f} of json.load's {times[1]}"
        report(label, figures, "at most 1", share <= 1)
        figures = f"{peak:.0f} MiB, and json.load {python[0].peak_mib:,.0f} MiB"
        report(label, figures, "under 64 MiB", peak < 64)


if __name__ == "__main__":
    main()
