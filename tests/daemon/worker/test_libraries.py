"""Where the worker finds the vendors' libraries, in a root that holds nothing else."""

import re
import shutil
import subprocess

import jobs
import pytest
from standin import Node, gpu

pytestmark = pytest.mark.root  # they change their root folder

PIP_ROCM = "lib/python3.12/site-packages/_rocm_sdk_core/lib"


@pytest.fixture
def root(tmp_path, monkeypatch):
    root = tmp_path / "root"
    needed = re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", jobs.WORKER], text=True))
    for path in needed:
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path[1:])
    shutil.copy(jobs.WORKER, root)
    launcher = tmp_path / "launcher"
    launcher.write_text(f"#!/bin/sh\nexec {shutil.which('chroot')} {root} /occd-worker\n")
    launcher.chmod(0o755)
    monkeypatch.setattr(jobs, "WORKER", launcher)
    return root


def list_gpus(root, node, folder, **env):
    """With the node's libraries in that folder alone, or for None nowhere."""
    node.write(root / "node")
    if folder:
        shutil.copytree(root / "node/lib", root / folder, dirs_exist_ok=True)
    job = {"vendor": node.devices[0].vendor, "sysroot": "/node/sysroot"}
    return jobs.Job(job, {"OCCD_STANDIN": "/node/script", **env}).finish()


@pytest.mark.parametrize(
    ("preset", "folder", "env"),
    [
        ("h100", "usr/local/nvidia/lib64", {}),
        ("h100", "usr/lib/wsl/lib", {}),
        ("h100", ".singularity.d/libs", {}),
        ("h100", "run/opengl-driver/lib", {}),
        ("mi210", "opt/rocm/lib", {}),
        ("mi210", "opt/rocm-7.0.2/lib", {}),
        ("mi210", "site/rocm/lib64", {"ROCM_PATH": "/site/rocm"}),
        ("mi210", f"opt/venv/{PIP_ROCM}", {}),
        ("mi210", f"home/env/{PIP_ROCM}", {"PATH": "/usr/bin::/home/env/bin"}),
    ],
)
def test_a_library_is_found(root, preset, folder, env):
    (root / "home/env/bin").mkdir(parents=True)
    node = Node(gpu(preset))
    assert [d["uuid"] for d in list_gpus(root, node, folder, **env).all("device")] == [
        node.devices[0].uuid
    ]
    assert preset != "h100" or "nvmlInit_v2" in node.calls()


def test_the_working_directory_is_not_searched(root):
    (root / "env/bin").mkdir(parents=True)
    answer = list_gpus(root, Node(gpu("mi210")), f"env/{PIP_ROCM}", PATH="env/bin", ROCM_PATH="")
    assert "is not installed" in answer.done["message"]


@pytest.mark.parametrize(
    ("good", "bad", "env"),
    [
        ("named/lib", "loaders", {"ROCM_PATH": "/named", "LD_LIBRARY_PATH": "/loaders"}),
        ("opt/rocm-10.0/lib", "opt/rocm-6.4/lib", {}),
    ],
)
def test_the_order_of_installations(root, good, bad, env):
    """The other's library has none of HIP's calls, and would fail the job."""
    (root / bad).mkdir(parents=True)
    shutil.copy(jobs.BUILD / "tests/standin/lib/libnvidia-ml.so.1", root / bad / "libamdhip64.so.7")
    assert list_gpus(root, Node(gpu("mi210")), good, **env).done["outcome"] == "ok"


@pytest.mark.parametrize(
    ("preset", "remedy"), [("h100", "LD_LIBRARY_PATH"), ("mi210", "ROCM_PATH")]
)
def test_without_one_the_message_says_how_to_name_it(root, preset, remedy):
    node = Node(gpu(preset))
    done = list_gpus(root, node, None).done
    assert done["outcome"] == "failed"
    assert remedy in done["message"] and node.devices[0].pci in done["message"]


def test_a_processors_own_graphics_need_no_rocm(root):
    done = list_gpus(root, Node(gpu("rx6900xt", arch="gfx1036", sms=1)), None).done
    assert (done["outcome"], "ROCM_PATH" in done["message"]) == ("no_library", True)
