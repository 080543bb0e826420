"""Output to a descriptor that the shell has opened, or has closed."""

import json
import os
import subprocess
from xml.etree import ElementTree

import pytest
from harness import OCC
from standin import gpu

SWEEP = "sweep --device a100 --threads 256 --regs 72"


def shell(line, directory, **env):
    return subprocess.run(
        ["bash", "-c", f"{OCC} {line}"],
        cwd=directory,
        env={**os.environ, **env},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize(
    ("line", "parse"),
    [
        ("export --output /dev/stdout >>f", json.loads),
        ("export --output /dev/stderr 2>>f", json.loads),
        ("export --output /dev/fd/7 7>>f", json.loads),
        ("export --output /proc/self/fd/1 >>f", json.loads),
        ("export --output link >>f", json.loads),
        (f"{SWEEP} --svg /dev/fd/7 7>>f", ElementTree.fromstring),
    ],
)
def test_a_descriptors_path_appends(tmp_path, line, parse):
    (tmp_path / "f").write_text("before\n")
    (tmp_path / "link").symlink_to(os.path.relpath("/dev/stdout", tmp_path))
    assert shell(line, tmp_path).returncode == 0
    first, rest = (tmp_path / "f").read_text().split("\n", 1)
    assert first == "before" and len(parse(rest)) > 0


def test_a_link_to_a_file_still_replaces_it(tmp_path):
    (tmp_path / "1").write_text("before\n")
    (tmp_path / "link").symlink_to("1")
    assert shell("export --node n --output link", tmp_path).returncode == 0
    assert json.loads((tmp_path / "1").read_text())["node"] == "n"


@pytest.mark.parametrize("private", [True, False])
@pytest.mark.parametrize(
    "line",
    [
        "export >&-",
        "export <&- >&-",
        "devices >&-",
        "export --output /proc/self/fd/1 >&-",
        "export --output /dev/fd/3 3>&-",
        "export --output /dev/fd/3 3</dev/null",
    ],
)
def test_a_descriptor_that_takes_no_output_is_an_error(serve, tmp_path, line, private):
    env = {} if private else {"OCCD_SOCKET": str(serve(gpu("h100")).socket)}
    result = shell(line, tmp_path, **env)
    assert result.returncode == 4 and "Bad file descriptor" in result.stderr
