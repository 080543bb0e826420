"""The build of sources/job.cu, and traces of it as torch.profiler writes them."""

import json
import os
import re
from pathlib import Path

FIXTURES = Path(os.environ["OCCD_FIXTURE_DIR"])
JOB = FIXTURES / "libjob.so"

# From NVIDIA's data sheets. Each of these holds 2,048 threads an SM.
H100 = {"name": "NVIDIA H100 80GB HBM3", "computeMajor": 9, "computeMinor": 0, "numSms": 132}
H20 = {"name": "NVIDIA H20", "computeMajor": 9, "computeMinor": 0, "numSms": 78}


def registers(name):
    log = (FIXTURES / "job.log").read_text()
    found = re.search(rf"'{re.escape(name)}' for 'sm_90'.*?Used (\d+) registers", log, re.S)
    return int(found[1]) if found else 32


def launch(name, blocks, threads=1024, smem=0, start=None, stream=7, cooperative=False, device=0):
    return locals()


def events(number, name, blocks, threads, smem, start, stream, cooperative, device):
    start = 1000 * number if start is None else start
    call = "cudaLaunchCooperativeKernel" if cooperative else "cudaLaunchKernel"
    common = {"ph": "X", "pid": device, "tid": stream, "ts": start, "dur": 100}
    yield {**common, "cat": "cuda_runtime", "name": call, "args": {"correlation": number}}
    figures = {"registers per thread": registers(name), "shared memory": smem}
    shape = {"grid": [blocks, 1, 1], "block": [threads, 1, 1]}
    place = {"device": device, "stream": stream, "correlation": number}
    yield {**common, "cat": "kernel", "name": name, "args": figures | shape | place}


def trace(directory, *launches, gpus=(H100,)):
    path = directory / "trace.json"
    content = {
        "schemaVersion": 1,
        "deviceProperties": [{"id": index, **gpu} for index, gpu in enumerate(gpus)],
        "traceEvents": [
            event for number, one in enumerate(launches, 1) for event in events(number, **one)
        ],
    }
    path.write_text(json.dumps(content))
    return path
