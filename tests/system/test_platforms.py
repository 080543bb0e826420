"""A release at work in a root whose only library is glibc 2.28. Another architecture than this
machine's runs under qemu-user."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, KERNEL_FLAGS, SOURCE
from release import ARCHITECTURES, HOST, QUESTION, READER, bundle, first_example, run, wheel
from standin import Node, gpu

TOOLS = Path(os.environ["OCCD_TOOLS"])
ELF_MACHINES = {"x86_64": r"\x3e\x00", "aarch64": r"\xb7\x00"}

# From Linux 6.7 on, a user namespace has its own table of interpreters, so the host's is untouched.
EMULATE = "mount -t binfmt_misc none mnt; printf %s ':qemu:M:18:{}::{}:F' >mnt/register"
ENTER = """mount -t proc proc proc; mount --rbind /dev dev; mount --bind {python} python
    exec /usr/sbin/chroot . "$@"
"""

# Drivers as (version, cuDriverGetVersion).
R535, R570, R580 = ("535.54.03", 12020), ("570.86.10", 12080), ("580.65.06", 13000)


class Root:
    """The tarball is in /occd, and Python 3.9 in /python."""

    def __init__(self, arch, path):
        self.arch, self.path = arch, path
        self.tests = SOURCE / f"build/release-{arch}-tests"
        for folder in ("dev", "lib64", "mnt", "occd", "proc", "python", "tmp"):
            (path / folder).mkdir()
        (path / "lib").symlink_to("lib64")
        (path / "sys").symlink_to("node/sysroot/sys")
        glibc = TOOLS / f"glibc-{arch}/{arch}-conda-linux-gnu/sysroot/lib64"
        for library in glibc.glob("*.so.*"):
            shutil.copy(library, path / "lib64")
        run("tar", "-C", path / "occd", "--strip-components=1", "-xf", bundle(arch))
        shutil.copy(BUILD.parent / "fixtures/libkernels.so", path)

    def run(self, *command, status=0, **variables):
        script = ENTER.format(python=shlex.quote(str(TOOLS / f"python-3.9-{self.arch}")))
        if self.arch != HOST:
            qemu = shutil.which(f"qemu-{self.arch}-static")
            script = f"{EMULATE.format(ELF_MACHINES[self.arch], qemu)}; {script}"
        private = "--map-root-user", "--mount", "--net", "--pid", "--fork", "--kill-child"
        result = subprocess.run(
            [shutil.which("unshare"), *private, "sh", "-ec", script, "sh", *command],
            env={"PATH": "/occd/bin:/usr/bin:/bin", "HOME": "/tmp", **variables},
            cwd=self.path,
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout

    def add(self, node):
        """Gives the variables that show the node to a program inside."""
        for old in "node", "tmp/.cache":
            shutil.rmtree(self.path / old, ignore_errors=True)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("OCCD_BUILD_DIR", str(self.tests))
            variables = node.write(self.path / "node")
        return {name: value.removeprefix(str(self.path)) for name, value in variables.items()}


@pytest.fixture(scope="module", params=ARCHITECTURES)
def root(request, tmp_path_factory):
    return Root(request.param, tmp_path_factory.mktemp("root"))


def small(name, **members):
    return gpu(name, **{"sms": 4, "gpcs": (), **members})


def test_the_root_has_glibc_2_28(root):
    assert "release version 2.28" in root.run("/lib64/libc.so.6")


def test_the_first_example(root):
    command = first_example(root.path)
    assert "1 safe" in root.run(*command.split())
    assert "1 too large" in root.run(*command.replace("h100-sxm", "h20").split(), status=1)


def test_a_question(root):
    assert "FITS: all 264 blocks" in root.run(*QUESTION.split())
    root.run(*QUESTION.replace("264", "265").split(), status=1)


def test_the_models_tests(root):
    sources = sorted((SOURCE / "tests/daemon/model").glob("test_*.c"))
    assert sources
    shutil.copytree(SOURCE / "tests/data", root.path / "source/tests/data")
    for source in sources:
        name = source.stem.replace("test_", "test_model_")
        shutil.copy(root.tests / "tests/bin" / name, root.path)
        assert "[       OK ]" in root.run(f"/{name}", OCCD_SOURCE_DIR="/source")


def test_the_readers_find_what_the_development_build_finds(root):
    """Every binary of the readers' tests: this reaches each decompressor that is linked in."""
    shutil.copytree(BUILD.parent / "fixtures", root.path / "fixtures", symlinks=True)
    question = "inspect", "fixtures", "--json"
    here = subprocess.run([BUILD / "bin/occ", *question], cwd=root.path, capture_output=True)
    assert len(json.loads(here.stdout)) > 100
    assert json.loads(root.run("occ", *question, status=here.returncode)) == json.loads(here.stdout)


@pytest.mark.parametrize("linking", ["shared", "static"])
def test_a_program_links_the_libraries(root, linking):
    folder = root.path / "occd/lib"
    flags = run(
        *("pkg-config", "--cflags", "--libs", f"--{linking}", "occd-inspect"),
        env={**os.environ, "PKG_CONFIG_PATH": str(folder / "pkgconfig")},
    ).split()
    if linking == "static":
        flags = [f"{folder}/lib{flag[2:]}.a" if "-loccd" in flag else flag for flag in flags]
    target = f"--target={root.arch}-linux-gnu", f"--sysroot={TOOLS}/sysroot-{root.arch}"
    run("clang-22", *target, "-static-libgcc", READER, *flags, "-o", root.path / "reader")

    question = "libkernels.so", "shared_49152", "h100-sxm"
    # An SM's 228 KiB hold four blocks of 48 KiB and the driver's 1 KiB.
    assert f"at most {4 * 132} blocks" in root.run(
        "/reader", *question, LD_LIBRARY_PATH="/occd/lib"
    )


@pytest.mark.parametrize(
    "driver, devices",
    [
        (R535, [small("v100"), small("t4"), small("a100"), small("l4"), small("h100")]),
        (R570, [small("b200"), small("rtx5090")]),
        (R580, [small("v100"), small("b300"), small("b200", arch="sm_110"), small("mi210")]),
    ],
    ids=["535", "570", "580"],
)
def test_the_probes_pass_on_each_driver(root, driver, devices):
    node = Node(devices, driver=driver[0], cuda=driver[1])
    report = json.loads(root.run("occ", "selftest", "--json", **root.add(node)))

    assert report["passed"]
    assert [entry["device"]["arch"] for entry in report["devices"]] == [d.arch for d in devices]
    for entry in report["devices"]:
        assert entry["capacity"]["passed"] and entry["reduce"]["passed"]
    assert node.violations() == []


def test_the_wheel_answers_reads_and_measures_on_python_3_9(root):
    platform = f"--platform=manylinux_2_28_{root.arch}", "--python-version=3.9", "--no-deps"
    run("pip", "install", "--no-index", *platform, f"--target={root.path}/site", wheel(root.arch))
    script = f"""
import occd, os, platform, subprocess, sys
print(platform.machine(), platform.libc_ver()[1], sys.version_info[1])
ours, theirs = os.pipe2(os.O_NONBLOCK)
print(occd.fit(device="h100-sxm", threads=256, regs=96, smem=48 * 1024, blocks=264).verdict)
os.close(theirs)
assert os.read(ours, 1) == b""  # the private daemon holds no pipe of ours
print(occd.kernels("libkernels.so", "shared_49152", "h100-sxm")[0].static_smem)
occ = "/site/occd/_native/bin/occ probe capacity {KERNEL_FLAGS}"
subprocess.run(occ.split(), check=True, stdout=sys.stderr)
print(occd.occupancy(threads=256, regs=96, smem=48 * 1024).basis)
"""
    node = Node(small("h100"), driver=R535[0], cuda=R535[1])
    variables = {**root.add(node), "PATH": "/usr/bin:/bin", "PYTHONPATH": "/site"}
    printed = root.run("/python/bin/python3", "-c", script, **variables)
    assert printed.split() == [root.arch, "2.28", "9", "fits", "49152", "measured"]
