"""Installs the Python package as users do, into clean virtual environments."""

import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from harness import SOURCE
from standin import Node, gpu

QUESTIONS = """
import importlib.metadata, json, occd, subprocess, sys
assert occd.__file__.startswith(sys.prefix)
assert occd.__version__ == importlib.metadata.version("occd")
assert not importlib.metadata.requires("occd")
kernel = dict(threads=256, regs=96, smem=48 * 1024)
print(occd.fit(device="h100-sxm", blocks=264, **kernel).verdict)
print(occd.fit(blocks=264, **kernel).verdict, occd.devices()[0].origin)

log = b'''
ptxas info    : Compiling entry function 'scan' for 'sm_90'
ptxas info    : Used 96 registers, used 1 barriers
'''
print(occd.kernels(log)[0].regs)
occ = [sys.prefix + "/bin/occ", "occupancy", "--threads=256", "--regs=96", "--json"]
print(json.loads(subprocess.check_output(occ))["capacity"])
"""


def run(*command, **options):
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    options["env"] = {**clean, **options.get("env", {})}
    result = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def new_environment(directory):
    """One that is empty even of pip. Returns its interpreter."""
    run(sys.executable, "-m", "venv", "--without-pip", directory)
    return directory / "bin/python"


def pip(*arguments, python=sys.executable):
    run(sys.executable, "-m", "pip", "--python", python, *arguments)


def check_answers(python, directory):
    """With an empty /run and no PATH, only the package's own programs can answer."""
    variables = Node(gpu("h20")).write(directory / "node")
    script = 'mount -t tmpfs none /run && PATH=/nowhere exec "$@"'
    command = ["unshare", "--mount", "sh", "-c", script, "-", python, "-c", QUESTIONS]
    printed = run(*command, env=variables, cwd=directory).split()
    assert printed == ["fits", "does_not_fit", "live", "96", str(2 * 78)]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a commit, so that changes not yet committed are tested too."""
    copy = tmp_path_factory.mktemp("repository")
    shutil.copytree(SOURCE, copy, ignore=shutil.ignore_patterns(".*", "build"), dirs_exist_ok=True)
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
        run(*git, *arguments)
    return copy


def test_a_wheel(repository, tmp_path):
    pip("wheel", "--wheel-dir", tmp_path, repository / "client/python")
    [wheel] = tmp_path.glob("occd-*-cp39-abi3-linux_*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert "occd/py.typed" in names
    assert "occd/_native/licences/libelf-dev" in names
    names = [name for name in names if "/licences/" not in name]
    binaries = sorted(name for name in names if "_native" in name and not name.endswith("/"))
    carried = [name for name in binaries if "/lib/occd/occd-lib" in name]
    parts = ["bin/occ", "bin/occd", "lib/liboccd-inspect.so.0", "lib/liboccd.so.0"]
    parts += ["lib/occd/occd_python.abi3.so", "libexec/occd/occd-worker"]
    parts += ["libexec/occd/liboccd-run.so"]
    assert binaries == sorted([*carried, *(f"occd/_native/{part}" for part in parts)])

    python = new_environment(tmp_path / "a clean venv")
    pip("install", "--no-index", wheel, python=python)
    check_answers(python, tmp_path)

    [site] = python.parent.parent.glob("lib/python*/site-packages")
    dynamic = run("readelf", "--dynamic", *(site / name for name in binaries))
    own = {name.rpartition("/")[2] for name in binaries}
    needed = set(re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic)) - own
    needed = {re.match(r"\w+", name)[0] for name in needed}
    assert {"libc"} <= needed <= {"libc", "libm", "libdl", "libpthread", "librt", "ld"}


def test_a_git_url(repository, tmp_path):
    python = new_environment(tmp_path / "venv")
    pip("install", f"git+file://{repository}#subdirectory=client/python", python=python)
    check_answers(python, tmp_path)
