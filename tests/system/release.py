"""What ./dev package has made."""

import os
import platform
import re
import subprocess

from harness import KERNEL_FLAGS, SOURCE

DIST = SOURCE / "build/dist"
VERSION = re.search(r"project\(occd VERSION (\S+)", (SOURCE / "CMakeLists.txt").read_text())[1]
HOST = platform.machine()
# Each architecture of a release, with Debian's name for it.
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
GLIBC = re.compile(r"ld-linux.*|lib(c|m|dl|rt|pthread)\.so\.\d+")

EXAMPLE = SOURCE / "docs/examples/example.c"
READER = SOURCE / "docs/examples/grid_of_build.c"

# 132 SMs hold two such blocks each.
QUESTION = f"occ fit --device h100-sxm {KERNEL_FLAGS} --blocks 264"
EXAMPLE_OUTPUT = "h100-sxm: launch at most 264 blocks"


def first_example(directory):
    """The README's first command, with occ for ./dev run. Compiles its input under `directory`."""
    command = re.search(r"^\./dev run (.*)", (SOURCE / "README.md").read_text(), re.M)[1]
    (directory / "build").mkdir(exist_ok=True)
    nvcc, source = f"{os.environ['CUDA_HOME']}/bin/nvcc", SOURCE / "docs/examples/normalize.cu"
    run(nvcc, "-c", "-arch=sm_90", "-o", directory / "build/normalize.o", source)
    return f"occ {command}"


def packages(arch=HOST):
    names = "occd", "liboccd0", "liboccd-inspect0", "liboccd-dev"
    return {name: DIST / f"{name}_{VERSION}_{ARCHITECTURES[arch]}.deb" for name in names}


def rpms(arch=HOST):
    names = "occd", "occd-libs", "occd-devel"
    return {name: DIST / f"{name}-{VERSION}-1.{arch}.rpm" for name in names}


def bundle(arch=HOST):
    return DIST / f"occd-{VERSION}-linux-{arch}.tar.gz"


def wheel(arch=HOST):
    (found,) = DIST.glob(f"occd-{VERSION}-*-manylinux_2_28_{arch}.whl")
    return found


def needs(program):
    return re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "--dynamic", program))


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, (command, result.stdout, result.stderr)
    return result.stdout
