"""Settings and fixtures that every pytest file shares."""

import os
import re
import tempfile
from pathlib import Path

import pytest
from harness import Daemon
from standin import Node

CALLERS_VARIABLES = (
    r"OCCD_SOCKET|\w+_VISIBLE_DEVICES|CUDA_DEVICE_ORDER|CUDA_MPS_\w+|\w+_CU_(MASK|COUNT)"
    "|GPU_ENABLE_WGP_MODE"
)


def pytest_configure(config):
    config.addinivalue_line("markers", "root: it plays other users, mounts or makes namespaces")


def pytest_collection_modifyitems(items):
    """Tests that need root run only under ./dev test root, and under the sanitizers as root."""
    if os.environ.get("OCCD_ROOT_TESTS") != "1":
        items[:] = [item for item in items if not item.get_closest_marker("root")]


def pytest_sessionfinish(session):
    """A file may have only tests that need root."""
    if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
        session.exitstatus = pytest.ExitCode.OK


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """No test here needs a GPU, so a skip means a missing tool: that is a failure."""
    report = yield
    if report.skipped:
        report.outcome = "failed"
    return report


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch, tmp_path):
    """Keeps the developer's GPU settings, locale and cache out of the tests."""
    for name in list(os.environ):
        if re.fullmatch(CALLERS_VARIABLES, name):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("LC_ALL", "C")


@pytest.fixture
def short_dir():
    """A directory that any user may enter, with a path short enough for a socket."""
    with tempfile.TemporaryDirectory(prefix="occd-") as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.fixture
def serve(short_dir):
    """serve(*devices or one Node, flags=(), start=True, ...) gives a harness.Daemon.

    At the end each must stop cleanly, and no stand-in may have seen a breach of its contract.
    """
    daemons = []

    def make(*devices, flags=(), start=True, **options):
        node = devices[0] if devices and isinstance(devices[0], Node) else Node(*devices)
        directory = short_dir / str(len(daemons))
        node.write(directory / "node")
        daemons.append(Daemon(directory, node, *flags, **options))
        return daemons[-1].start() if start else daemons[-1]

    yield make
    try:
        for daemon in daemons:
            daemon.stop()
            assert daemon.node.violations() == []
    finally:
        for daemon in daemons:
            if daemon.process:
                daemon.process.kill()
