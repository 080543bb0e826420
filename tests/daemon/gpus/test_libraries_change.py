"""ldconfig runs for any package, and only the vendors' libraries are a change."""

import os
import shutil
import subprocess
import time

import pytest
from harness import eventually
from machine import counters, put, verdict
from standin import gpu


def ldconfig(node, form, folders="/a /b"):
    put(node, "etc/ld.so.conf", folders.replace(" ", "\n") + "\n")
    subprocess.run(["/sbin/ldconfig", "-c", form, "-r", node.sysroot], check=True)


def install(node, folder, name, version=""):
    """A library with that soname."""
    (node.sysroot / folder).mkdir(exist_ok=True)
    command = ["cc", "-shared", "-nostdlib", f"-Wl,-soname,{name}", "-xc", os.devnull, "-o"]
    subprocess.run([*command, node.sysroot / folder / (name + version)], check=True)


def await_enumeration(daemon, change):
    before = counters(daemon)["enumerations"]
    change()
    eventually(lambda: counters(daemon)["enumerations"] > before and verdict(daemon) == "fits")


@pytest.mark.parametrize("form", ["new", "compat"])
def test_only_a_gpu_library_is_a_change(serve, form):
    daemon = serve(gpu("h100"), start=False)
    node = daemon.node
    for folder in "ab":
        install(node, folder, "libcuda.so.1", ".580")
    ldconfig(node, form)
    daemon.start().settle()

    node.clear_calls()
    for name in ("libaaa.so.1", "libcudart.so.13", "libzzz.so.1"):
        install(node, "a", name)
    ldconfig(node, form)
    time.sleep(2.5)
    assert node.calls() == [] and "changed" not in daemon.log()

    await_enumeration(daemon, lambda: ldconfig(node, form, "/b /a"))
    install(node, "b", "libcuda.so.1", ".590")
    await_enumeration(daemon, lambda: ldconfig(node, form, "/b /a"))
    install(node, "b", "libamdhip64.so.7")
    await_enumeration(daemon, lambda: ldconfig(node, form, "/b /a"))
    shutil.rmtree(node.sysroot / "b")
    await_enumeration(daemon, lambda: ldconfig(node, form))


def test_a_cache_that_is_damaged_counts_as_a_change(serve):
    daemon = serve(gpu("h100"), start=False)
    install(daemon.node, "a", "libcuda.so.1")
    ldconfig(daemon.node, "new")
    daemon.start().settle()
    cache = daemon.node.sysroot / "etc/ld.so.cache"
    whole = cache.read_bytes()
    for damaged in (whole[:52] + b"\xff" * 8 + whole[60:], whole[:60], whole[:30], b""):
        # The daemon must not see the file empty, which is the last of these states.
        staged = daemon.node.directory / "staged"
        staged.write_bytes(damaged)
        await_enumeration(daemon, lambda staged=staged: staged.replace(cache))
