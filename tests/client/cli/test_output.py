"""Output to a file that exists, and to a descriptor that the shell has opened or closed."""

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


def test_only_output_of_the_same_kind_is_replaced(serve, tmp_path):
    env = {"OCCD_SOCKET": str(serve(gpu("h100")).socket)}
    log = "ptxas info : Compiling entry function 'k' for 'sm_90'\nptxas info : Used 8 registers\n"
    (tmp_path / "k.log").write_text(log)
    lines = [
        f"{SWEEP} --svg",
        "audit k.log --device h20 --html",
        "metrics --output",
        "export --output",
        "export --format nfd --output",
        "export --format slurm --output",
    ]
    for number, line in enumerate(lines):
        for _ in "new", "again":
            assert "replace" not in shell(f"{line} {number}", tmp_path, **env).stderr
    (tmp_path / "out.html.d").mkdir()
    (tmp_path / "out.html.d/trace.json").write_text('{"traceEvents": []}')
    (tmp_path / "lib.svg").write_bytes(b"\0\0\0\1")
    before = {path: path.read_bytes() for path in tmp_path.glob("[0-9kl]*") if path.is_file()}
    for number, line in enumerate(lines):
        for name in (number + 1) % len(lines), "k.log", "lib.svg", "out.html.d/trace.json":
            result = shell(f"{line} {name}", tmp_path, **env)
            assert result.returncode == 2 and f"would replace '{name}'" in result.stderr
    assert len(before) >= len(lines) + 2
    assert before == {path: path.read_bytes() for path in before}


def test_a_link_to_a_file_still_replaces_it(tmp_path):
    (tmp_path / "1").touch()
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
