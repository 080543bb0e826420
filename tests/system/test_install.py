"""Each way of installing occd, used from outside the checkout after its prefix has been moved."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from amd_images import IMAGES
from harness import BUILD, SOURCE, Daemon
from realhip import RUNTIMES, Gpu, HipNode
from release import (
    EXAMPLE,
    EXAMPLE_OUTPUT,
    GLIBC,
    READER,
    bundle,
    first_example,
    needs,
    packages,
    run,
)
from standin import Node, gpu

MSGPACK_6 = Path(os.environ["OCCD_MSGPACK_6"])

PROJECT = f"""cmake_minimum_required(VERSION 3.20)
project(job C)
find_package(occd 0.1 REQUIRED)
add_executable(shared {EXAMPLE.name})
target_link_libraries(shared occd::client)
add_executable(static {EXAMPLE.name})
target_link_libraries(static occd::client_static)
add_executable(reader_shared {READER.name})
target_link_libraries(reader_shared occd::inspect)
add_executable(reader_static {READER.name})
target_link_libraries(reader_static occd::inspect_static)
"""


def from_packages(directory):
    for package in packages().values():
        run("dpkg-deb", "--extract", package, directory)
    return directory / "usr"


def from_bundle(directory):
    run("tar", "-C", directory, "-xf", bundle())
    (top,) = directory.iterdir()
    assert f"{top.name}.tar.gz" == bundle().name
    return top


def from_clone(directory):
    """Built against msgpack-c 6, whose module and library have new names."""
    source, build, prefix = (directory / name for name in ("source", "build", "prefix"))
    run("git", "clone", "--depth=1", f"file://{SOURCE}", source)
    run(
        *("cmake", "-S", source, "-B", build, "-DBUILD_TESTING=OFF"),
        *("-DCMAKE_BUILD_TYPE=None", "-DOCCD_WERROR=ON", f"-DCMAKE_PREFIX_PATH={MSGPACK_6}"),
        f"-DCMAKE_INSTALL_RPATH={MSGPACK_6}/lib",
        f"-DOCCD_KERNEL_CACHE={BUILD.parent}/kernel-cache",
    )
    sought = (build / "CMakeCache.txt").read_text()
    assert not re.search(r"^(PC_cmocka|_?Python3|OCCD_CUDA_INCLUDE)", sought, re.MULTILINE)
    run("cmake", "--build", build, "--parallel", str(os.cpu_count()))
    run("cmake", "--install", build, "--prefix", prefix)
    shutil.rmtree(source)
    shutil.rmtree(build)
    assert "libmsgpack-c.so.2" in needs(prefix / "bin/occd")
    assert (
        f'ExecStart="{prefix}/bin/occd"' in (prefix / "lib/systemd/system/occd.service").read_text()
    )
    return prefix


@pytest.fixture(scope="module", params=[from_packages, from_bundle, from_clone])
def prefix(request, tmp_path_factory):
    return request.param(tmp_path_factory.mktemp("first")).rename(
        tmp_path_factory.mktemp("moved") / "occd"
    )


def library_folder(prefix):
    return next(prefix.rglob("liboccd.so")).parent


def as_user_of(prefix, script, directory):
    """Runs commands with the prefix in the search paths, and a /run that holds no service."""
    libraries = library_folder(prefix)
    env = {
        **os.environ,
        "PATH": f"{prefix}/bin:/usr/bin:/bin",
        "PKG_CONFIG_PATH": f"{libraries}/pkgconfig",
        "LD_LIBRARY_PATH": f"{libraries}:{MSGPACK_6}/lib",
        "CMAKE_PREFIX_PATH": str(prefix),
    }
    script = f"mount -t tmpfs tmpfs /run; {script}"
    private = ("unshare", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child")
    return run(*private, "sh", "-ec", script, env=env, cwd=directory)


def test_the_promised_files_are_there(prefix):
    for name in ("bin/occ", "bin/occd", "libexec/occd/occd-worker", "include/occd.h"):
        assert (prefix / name).is_file()
    for pattern in (
        "man/man1/occ-fit.1*",
        "man/man8/occd.8*",
        "bash-completion/completions/occ",
        "zsh/*/_occ",
        "doc/occd/operations.md",
        "occd/kubernetes/Containerfile",
        "occd/kubernetes/chart/templates/daemonsets.yaml",
    ):
        assert list((prefix / "share").glob(pattern)), pattern


def test_the_installed_manuals_links_lead_to_files(prefix):
    pages = prefix / "share/doc/occd"
    text = "".join(page.read_text() for page in pages.glob("*.md"))
    links = set(re.findall(r"\]\(([\w./-]+\.\w+)[#)]", text))
    assert {"examples/example.c", "source/client/lib/occd.h"} <= set(links)
    assert [link for link in links if not (pages / link).is_file()] == []


def test_the_first_example_needs_no_service(prefix, tmp_path):
    assert "1 safe" in as_user_of(prefix, first_example(tmp_path), tmp_path)


def test_the_daemon_finds_its_worker(prefix, tmp_path):
    node = Node(gpu("h100"))
    variables = " ".join(f"{name}={value}" for name, value in node.write(tmp_path / "node").items())
    devices = json.loads(as_user_of(prefix, f"{variables} occ devices --json", tmp_path))
    assert [(device["sms"], device["origin"]) for device in devices] == [(132, "live")]


def check_programs(prefix, directory):
    daemon = "occd --db occd.db --no-startup-probe & until occ metrics; do kill -0 $!; done"
    for name in ("shared", "static"):
        assert EXAMPLE_OUTPUT in as_user_of(prefix, f"{daemon}; ./{name} h100-sxm", directory)
        assert ("liboccd.so.0" in needs(directory / name)) == (name == "shared")
    # An SM's 228 KiB hold four blocks of 48 KiB and the driver's 1 KiB.
    question = f"{BUILD.parent}/fixtures/libkernels.so shared_49152 h100-sxm"
    for name, path in ("reader_shared", "/nonexistent"), ("reader_static", "$PATH"):
        output = as_user_of(prefix, f"PATH={path} ./{name} {question}", directory)
        assert f"launch at most {4 * 132} blocks" in output
        assert ("liboccd-inspect.so.0" in needs(directory / name)) == (name == "reader_shared")
    # With a service it needs no occd of its own.
    served = f"{daemon}; PATH=/nonexistent ./reader_static {question}"
    assert f"launch at most {4 * 132} blocks" in as_user_of(prefix, served, directory)


def test_a_program_builds_through_pkg_config(prefix, tmp_path):
    script = f"""cc -o shared {EXAMPLE} $(pkg-config --cflags --libs occd)
        flags=$(pkg-config --static --cflags --libs occd | sed s/-loccd/-l:liboccd.a/)
        cc -o static {EXAMPLE} $flags
        cc -o reader_shared {READER} $(pkg-config --cflags --libs occd-inspect)
        flags=$(pkg-config --static --cflags --libs occd-inspect)
        cc -o reader_static {READER} $(echo $flags | sed -E 's/-l(occd[-a-z]*)/-l:lib\\1.a/g')"""
    as_user_of(prefix, script, tmp_path)
    check_programs(prefix, tmp_path)


def test_a_program_builds_through_find_package(prefix, tmp_path):
    shutil.copy(EXAMPLE, tmp_path)
    shutil.copy(READER, tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    as_user_of(prefix, "cmake -G Ninja . && ninja", tmp_path)
    check_programs(prefix, tmp_path)


def test_the_bundles_reader_takes_only_glibc_from_the_system(tmp_path):
    top = from_bundle(tmp_path)
    found = dict(re.findall(r"(\S+) => (\S+)", run("ldd", top / "lib/liboccd-inspect.so")))
    assert found.pop("liboccd.so.0").startswith(str(top))
    assert all(map(GLIBC.fullmatch, found))


def test_the_bundle_passes_its_selftest_in_a_root_that_holds_only_glibc(tmp_path):
    assert bundle().stat().st_size < 30 << 20
    node = Node(gpu("h100", sms=4), gpu("mi210", sms=4))
    root = tmp_path / "root"
    variables = node.write(root / "node")
    (tmp_path / "first").mkdir()
    top = from_bundle(tmp_path / "first").rename(root / "a folder")
    programs = [
        top / "bin/occ",
        top / "bin/occd",
        top / "libexec/occd/occd-worker",
        top / "lib/liboccd.so",
    ]
    assert all(GLIBC.fullmatch(name) for program in programs for name in needs(program))
    for library in set(re.findall(r"\s(/\S+) \(0x", run("ldd", *programs))):
        run("install", "-D", library, f"{root}{library}")
    (root / "sys").symlink_to("node/sysroot/sys")
    for folder in ("proc", "dev", "tmp"):
        (root / folder).mkdir()
    run("mknod", root / "dev/null", "c", "1", "3")

    env = {name: value.removeprefix(str(root)) for name, value in variables.items()}
    inside = ("unshare", "--net", "--pid", "--fork", f"--root={root}", "--mount-proc")
    report = run(*inside, "/a folder/bin/occ", "selftest", "--json", env=env)

    assert json.loads(report)["passed"]
    tested = json.loads(report)["devices"]
    assert [entry["device"]["arch"] for entry in tested] == ["sm_90", "gfx90a"]
    assert all(entry[probe]["passed"] for entry in tested for probe in ("capacity", "reduce"))
    assert node.violations() == []


def test_the_bundles_gpu_check_runs_to_its_end_without_a_network_a_compiler_or_python(tmp_path):
    node = Node(gpu("h100", sms=16))
    (tmp_path / "first").mkdir()
    top = from_bundle(tmp_path / "first").rename(tmp_path / "a folder")
    assert all(map(GLIBC.fullmatch, needs(top / "libexec/occd/check/occd-driver-check")))
    tools = tmp_path / "tools"
    tools.mkdir()
    for path in run("dpkg", "--listfiles", "coreutils", "dash", "grep", "sed").split():
        if Path(path).parent.name == "bin":
            (tools / Path(path).name).symlink_to(path)
    env = {**node.write(tmp_path / "node"), "PATH": str(tools)}

    command = shutil.which("unshare"), "--net", top / "bin/occd-gpu-check", tmp_path / "results"
    verdicts = dict(re.findall(r"^(\w+) +(passed|not run|FAILED) ", run(*command, env=env), re.M))

    ran = "devices", "selftest", "tutorial", "driver", "pdl", "system"
    # The stand-in has too little memory for 2^28 floats.
    left = "reduce", "torch_kernels", "torch_trace", "triton", "watched"
    assert verdicts == dict.fromkeys(ran, "passed") | dict.fromkeys(left, "not run")
    assert {"frameworks.py", "triton_barrier.py"} <= set(os.listdir(top / "libexec/occd/check"))
    assert node.violations() == []


@pytest.mark.parametrize("release", RUNTIMES)
def test_the_bundles_fit_agrees_with_the_real_hip_also_from_its_cache(
    tmp_path, short_dir, monkeypatch, release
):
    top = from_bundle(tmp_path)
    monkeypatch.setattr("harness.OCC", top / "bin/occ")
    monkeypatch.setattr("harness.OCCD", top / "bin/occd")
    node, image = HipNode(release, Gpu("gfx908", 120)), IMAGES / "gfx908.hsaco"
    node.write(short_dir / "node")
    daemon = Daemon(short_dir, node)
    ask = f"fit --file {image} --kernel census_128 --threads 256 --smem 0 --launch cooperative"

    def largest_grid():
        capacity = daemon.occ_json(f"{ask} --blocks 1")["capacity"]
        daemon.occ(f"{ask} --blocks {capacity}")
        daemon.occ(f"{ask} --blocks {capacity + 1}", status=1)
        return capacity, daemon.call("devices")[0]["origin"]

    try:
        daemon.start().settle()
        capacity, origin = largest_grid()
        grids = [("census_128", blocks, 256, 0) for blocks in (capacity, capacity + 1)]
        script = "from realhip.launcher import launch_all\nresult = launch_all(hip, *given)"
        statuses = node.run(script, given=["gfx908", {str(image): grids}])
        assert (origin, statuses) == ("live", {str(image): [0, 720]})
        daemon.stop()
        # The runtime opens this file as it starts, and now waits there.
        [trap] = node.sysroot.rglob("system_properties")
        trap.unlink()
        os.mkfifo(trap)
        daemon.start()
        assert largest_grid() == (capacity, "cached")
    finally:
        daemon.stop()
