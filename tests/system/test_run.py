"""occ run with real parts: HIP over the fake KFD, and NVIDIA's packages on the stand-in."""

import subprocess
import sys
from collections import Counter
from math import prod

import pytest
from harness import occ
from realhip import RUNTIMES, Gpu, HipNode
from watched import DRIVER, KERNELS, Watched, build_hip_job

SOON = "--check --stuck-after 0.5"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build_hip_job(tmp_path_factory.mktemp("hip"), RUNTIMES["6.3"])


@pytest.fixture
def amd(tmp_path):
    watched = Watched(tmp_path, HipNode("6.3", Gpu("gfx942", 304, 8), Gpu("gfx1100", 96)))
    yield watched
    watched.close()


@pytest.fixture
def nvidia(tmp_path):
    watched = Watched(tmp_path)
    yield watched
    watched.close()


def assert_has_every_dispatch(amd):
    """The fake KFD's log is what reached the queues."""
    recorded = Counter()
    for launch in amd.launches():
        lds = launch["smem"] + launch["kernel"]["static_smem"]
        recorded[f"{launch['blocks']} {prod(launch['block'])} {lds}"] += launch["times"]
    # ROCr copies code to the GPU by a kernel of its own, on a queue of its own.
    copies = "1216 64 0", "192 64 0"
    log = (amd.directory / "log").read_text().splitlines()
    assert recorded == Counter(line for line in log if line not in copies)
    assert all(launch["finished"] for launch in amd.launches()) and not amd.lost()


def test_every_kind_of_dispatch_is_in_the_record(amd, program):
    for name, body in (("one", "*x = 1;"), ("two", "while (!*x) {}")):
        source = f'extern "C" __attribute__((global)) void loaded(volatile int *x) {{ {body} }}'
        flags = "-x hip --offload-device-only --no-gpu-bundle-output --offload-arch=gfx942 -O2"
        flags += " -nogpulib -nogpuinc -mcode-object-version=5"
        command = ["clang++-22", *flags.split(), "-", "-o", amd.directory / name]
        subprocess.run(command, input=source, text=True, check=True)
    amd.run([program, "every-way", "one", "two"], "--check", env={"FAKE_KFD_LOG": "log"})
    assert_has_every_dispatch(amd)
    launches = {launch["blocks"]: launch for launch in amd.launches()}
    assert (launches[10]["grid"], launches[10]["block"]) == ([5, 2, 1], [64, 2, 1])
    assert (launches[11]["smem"], launches[11]["kernel"]["static_smem"]) == (4096, 2048)
    assert [blocks for blocks in launches if launches[blocks].get("cooperative")] == [12]
    assert [(blocks, sms) for blocks, sms in amd.launches("blocks", "sms") if sms] == [(13, 64)]
    assert launches[14]["times"] == launches[15]["times"] == 3
    waits = [kernel["waits"] for name, kernel in amd.launches("name", "kernel") if name == "loaded"]
    assert waits == ["none_found", "polls"]
    second = launches[17]
    assert (second["gpu"]["sms"], second["gpu"]["ordinal"], second["kernel"]["wave"]) == (48, 1, 32)


def test_threads_that_share_queues_lose_no_dispatch(amd, program):
    amd.run([program, "threads"], env={"FAKE_KFD_LOG": "log"})
    assert_has_every_dispatch(amd)
    assert "saw 24000 launches" in amd.err


# A CU holds two blocks of 1,024 threads.
@pytest.mark.parametrize(
    ("arguments", "env"),
    [
        ("barrier 609 0", {}),
        ("graph 304 128", {}),
        ("barrier 304 0", {"HSA_CU_MASK": "1:0-9;0:0-63,128-191"}),
        ("barrier 304 0", {"HSA_CU_MASK": "0:0x" + 32 * "f"}),
        ("barrier 304 0", {"ROC_GLOBAL_CU_MASK": "0x" + 32 * "f"}),
    ],
)
def test_a_held_dispatch_is_the_hang(amd, program, arguments, env):
    blocks = arguments.split()[1]
    amd.run([program, *arguments.split()], SOON, env={"FAKE_KFD_HOLD": blocks, **env}, status=1)
    held = f"(GPU 0): barrier ({blocks} blocks of 1024 threads) has not ended after 0.5 s"
    assert f"{held}; the cause is room" in amd.err and amd.err.count("TOO LARGE  barrier") == 1
    share = None if blocks == "609" else 128
    assert amd.launches("name", "finished", "sms") == [
        ("plain", True, share),
        ("barrier", False, share),
        ("tiled", False, share),
    ]
    occ("audit", amd.record, status=1)


def test_a_long_dispatch_gets_one_calm_line_whatever_waits_behind_it(amd, program):
    env = {"FAKE_KFD_HOLD": "8", "FAKE_KFD_HOLD_FOR": "1.5"}
    amd.run([program, "barrier", "609", "0"], "--stuck-after 0.5", env=env)
    (line,) = (line for line in amd.err.splitlines() if "stuck" in line)
    assert line.endswith("threads) has not ended after 0.5 s; room is not the known cause")
    assert "plain (8 blocks" in line


# Triton asks torch only which device and stream are current.
TRITON = """
import ctypes, sys, types
import triton, triton.language as tl
from triton.backends.nvidia.driver import CudaDriver

ctypes.CDLL("libcuda.so.1").cuInit(0)
torch = sys.modules["torch"] = types.ModuleType("torch")
torch.cuda = types.SimpleNamespace(
    get_device_capability=lambda device: (9, 0), current_device=lambda: 0, set_device=None,
    current_stream=lambda device: types.SimpleNamespace(cuda_stream=0))
triton.runtime.driver.set_active(CudaDriver())

class Counter:
    dtype = "int32"
    def data_ptr(self): return 0

@triton.jit
def meet(arrived):
    tl.atomic_add(arrived, 1)
    while tl.atomic_add(arrived, 0) < tl.num_programs(0):
        pass

for programs in (132, 132, 5000):
    kernel = meet[(programs,)](Counter(), num_warps=8)
print(kernel.n_regs, kernel.metadata.shared)
"""


def test_triton(nvidia):
    (nvidia.directory / "job.py").write_text(TRITON)
    env = {"TRITON_LIBCUDA_PATH": str(DRIVER), "TRITON_CACHE_DIR": "cache"}
    nvidia.run([sys.executable, "job.py"], "--check", env=env, status=1)
    assert "TOO LARGE  meet" in nvidia.err, nvidia.err
    regs, smem = map(int, nvidia.out.split())
    assert nvidia.launches("name", "blocks", "block", "smem", "times") == [
        ("meet", 132, [256, 1, 1], smem, 2),
        ("meet", 5000, [256, 1, 1], smem, 1),
    ]
    assert nvidia.launches()[0]["kernel"]["regs"] == regs


BINDINGS = """
import sys
from cuda.bindings import driver as cu

def done(result):
    assert result[0] == 0, result
    return result[-1]

done(cu.cuInit(0))
done(cu.cuCtxSetCurrent(done(cu.cuDevicePrimaryCtxRetain(0))))
module = done(cu.cuModuleLoadData(open(sys.argv[1], "rb").read()))
barrier = done(cu.cuModuleGetFunction(module, b"barrier"))
done(cu.cuLaunchCooperativeKernel(barrier, 2, 3, 4, 32, 2, 1, 16, 0, None))
done(cu.cuCtxSynchronize())
stream = done(cu.cuStreamCreate(0))
done(cu.cuStreamBeginCapture(stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL))
done(cu.cuLaunchKernel(barrier, 265, 1, 1, 1024, 1, 1, 0, stream, None, 0))
done(cu.cuGraphLaunch(done(cu.cuGraphInstantiate(done(cu.cuStreamEndCapture(stream)), 0)), stream))
"""


def test_cuda_bindings(nvidia):
    nvidia.run([sys.executable, "-c", BINDINGS, f"{KERNELS}.cubin"], "--check", status=1)
    assert nvidia.launches("grid", "block", "smem", "cooperative", "finished") == [
        ([2, 3, 4], [32, 2, 1], 16, True, True),
        ([265, 1, 1], [1024, 1, 1], 0, None, False),
    ]


CORE = """
import sys
from cuda.core import Device, LaunchConfig, ObjectCode, launch

device = Device(0)
device.set_current()
stream = device.create_stream()
kernel = ObjectCode.from_cubin(open(sys.argv[1], "rb").read()).get_kernel("polls")
launch(stream, LaunchConfig(grid=6, cluster=2, block=128, shmem_size=64), kernel, 0)
stream.sync()
"""


def test_cuda_core(nvidia):
    nvidia.run([sys.executable, "-c", CORE, f"{KERNELS}.cubin"], "--check")
    # Its grid counts clusters.
    assert nvidia.launches("blocks", "cluster", "smem", "finished") == [(12, 2, 64, True)]
    assert nvidia.launches()[0]["kernel"]["waits"] == "polls"
