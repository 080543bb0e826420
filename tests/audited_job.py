"""The build of sources/job.cu, and traces of it as torch.profiler writes them."""

import os
import re
from pathlib import Path

from recordings import H100, Gpu, Launch, kineto

FIXTURES = Path(os.environ["OCCD_FIXTURE_DIR"])
JOB = FIXTURES / "libjob.so"

# From NVIDIA's data sheet. Like the H100, it holds 2,048 threads an SM.
H20 = Gpu("NVIDIA H20", 9, 0, 78)


def registers(name):
    log = (FIXTURES / "job.log").read_text()
    found = re.search(rf"'{re.escape(name)}' for 'sm_90'.*?Used (\d+) registers", log, re.S)
    return int(found[1]) if found else 32


def launch(name, blocks, threads=1024, smem=0, cooperative=False, **more):
    call = "cudaLaunchCooperativeKernel" if cooperative else ""
    shape = (blocks, 1, 1), (threads, 1, 1)
    return Launch(name, *shape, regs=registers(name), dynamic=smem, call=call, duration=100, **more)


def trace(directory, *launches, gpus=(H100,)):
    path = directory / "trace.json"
    path.write_bytes(kineto(launches, *gpus))
    return path
