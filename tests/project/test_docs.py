"""The examples of the README, the manual and --help."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from audited_job import JOB, launch, trace
from harness import BUILD, KERNEL, KERNEL_FLAGS, SOURCE, commands, eventually, occ
from recordings import H100, Launch, record
from standin import MIB, gpu
from watched import JOB as WATCHED_JOB
from watched import Watched

PAGES = [SOURCE / "README.md", *sorted((SOURCE / "docs").glob("*.md"))]
TUTORIAL = SOURCE / "docs/tutorial.md"
UTF8 = {"LC_ALL": "C.UTF-8"}


def blocks(language, pages=PAGES):
    return [
        block
        for page in pages
        for block in re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)
    ]


def help_examples():
    return [occ(f"{name} --help").stdout.partition("Examples:")[2] for name in commands()]


def calls():
    """Each call of occ that needs no shell variable, after the command that feeds it, if any."""
    text = "\n".join([*blocks("sh"), *help_examples()]).replace("\\\n", " ")
    lines = re.split(r"\n|&&|;", re.sub(r" #.*", "", text))
    pattern = r"\s*(?:sudo |srun \S+ )?((?:[^|]*\| )?occ [^|<>$]*?)\s*"
    return sorted({found[1] for line in lines if (found := re.fullmatch(pattern, line))})


def replay(block, directory, **env):
    """Runs the commands of a console block in one shell, and holds its output against the rest."""
    script, pattern, continued = [], "", False
    for line in block.splitlines():
        if continued or line.startswith(("$ ", "> ")):
            script.append(re.sub(r"^[$>] ", "", line).replace("./dev run ", "occ "))
        else:
            pattern += "(.*\n)*" if line == "..." else re.escape(line) + "\n"
        pattern = re.sub(r"process\\ \d+", r"process \\d+", pattern)
        continued = bool(script) and line.endswith("\\")
    path = f"{BUILD}/bin:{os.environ['CUDA_HOME']}/bin:{os.environ['PATH']}"
    result = subprocess.run(
        ["bash", "-c", "\n".join(script)],
        cwd=directory,
        env={**os.environ, **UTF8, **env, "PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert re.fullmatch(pattern, result.stdout), result.stdout


# The nodes that a page's samples are about. The other pages need none.
NODES = {
    "health.md": [gpu("t4") for _ in range(7)],
    "operations.md": [gpu("h100")],
    "probes.md": [gpu("t4", prohibited=index != 1) for index in range(3)],
}


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks("console", [page]) and page != TUTORIAL],
    ids=lambda page: page.name,
)
def test_shown_output_is_real(serve, workplace, page):
    env = {}
    if page.name in NODES:
        daemon = serve(*NODES[page.name])
        daemon.settle()
        env["OCCD_SOCKET"] = str(daemon.socket)
    if page.name == "inventory.md":
        (workplace / "inventory").mkdir()
        uniform, mixed = serve(*(gpu("h100") for _ in range(8))), serve(gpu("h20"), gpu("h100"))
        for number, daemon in enumerate([uniform] * 16 + [mixed], 1):
            name = f"gpu{number:02}"
            daemon.occ(f"export --node {name} --output", workplace / f"inventory/{name}.json")
    if "-- ./serve" in page.read_text():
        env |= Watched(workplace).env | {"STANDIN_HANG": "barrier"}
    for block in blocks("console", [page]):
        replay(block, workplace, **env)


def test_no_sample_escapes_that_check():
    assert [page.name for page in PAGES if blocks("text", [page])] == ["architecture.md"]


def test_the_tutorial(tmp_path):
    example = SOURCE / "docs/examples/normalize.cu"
    (quoted,) = blocks("cuda", [TUTORIAL])
    assert quoted in example.read_text()
    (tmp_path / "docs").symlink_to(SOURCE / "docs")
    start, copying = blocks("sh", [TUTORIAL])[0].splitlines()
    assert start == "./dev shell"
    directory = Path(shell(f"{copying} && pwd", tmp_path).strip())
    *steps, guard = blocks("console", [TUTORIAL])
    for block in *steps, guard:
        replay(block, directory)

    shutil.copy(example, directory)
    shell("nvcc -c -arch=sm_90 normalize.cu", directory)
    replay(guard.removesuffix("all fit\n"), directory)
    assert "too large" in (directory / "h100-sxm.html").read_text()


def test_the_readmes_first_command_and_picture_are_real(workplace):
    command = blocks("sh")[0].splitlines()[0].removeprefix("./dev run ")
    assert "1 safe" in occ(command, cwd=workplace).stdout
    picture = occ(f"sweep --device h100-sxm {KERNEL_FLAGS} --blocks 264 --over regs --svg -").stdout
    assert picture == (SOURCE / "docs/sweep.svg").read_text()


def shell(line, directory):
    path = f"{os.environ['PATH']}:{os.environ['CUDA_HOME']}/bin"
    env = {**os.environ, "PATH": path}
    return subprocess.check_output(line, shell=True, cwd=directory, env=env, text=True)


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    """A directory with the files that the examples name."""
    directory = tmp_path_factory.mktemp("examples")
    (directory / "build/resources").mkdir(parents=True)
    for name in ("train.cu", "k.cu"):
        (directory / name).write_text("__global__ void allreduce(float *x) { *x += 1; }\n")
    shell("nvcc -c -arch=sm_90 -Xcompiler -fPIC -o build/train.o train.cu", directory)
    others = (f"__global__ void {name}() {{}}\n" for name in ("gemm", "ncclDevKernel_Generic"))
    (directory / "others.cu").write_text("".join(others))
    shell("nvcc -c -arch=sm_90 -Xcompiler -fPIC others.cu", directory)
    shell("cc -shared -o libtrain.so build/train.o others.o", directory)
    shutil.copy(directory / "libtrain.so", directory / "libnccl.so")
    baseline = occ("inspect --json --threads 256 libtrain.so", cwd=directory).stdout
    (directory / "baseline.json").write_text(baseline)
    (function,) = blocks("json", [SOURCE / "docs/resources.md"])
    (directory / "build/resources/allreduce.json").write_text(function)
    fixtures = Path(os.environ["OCCD_FIXTURE_DIR"])
    shutil.copy(fixtures / "dispatcher_gfx942.s", directory / "dispatcher.s")
    shell(
        f"nvcc -c -arch=sm_90 -o build/normalize.o {SOURCE}/docs/examples/normalize.cu", directory
    )
    shutil.copy(JOB, directory)
    trace(directory, launch("synced", 264), launch("plain", 9000)).rename(directory / "job.json")
    trace(directory, launch("allreduce(float*)", 132))
    (directory / "job").mkdir()
    (directory / "job/node.jsonl").write_bytes(record([Launch("gemm")], H100))
    steps = "green 16 launch barrier 132 1024 sync"
    (directory / "serve").write_text(f"#!/bin/sh\nexec {WATCHED_JOB} {steps}\n")
    (directory / "serve").chmod(0o755)
    shell("gzip --keep trace.json", directory)
    return directory


@pytest.mark.parametrize("line", calls())
def test_an_example_is_accepted(serve, workplace, tmp_path, line):
    feeder, _, call = line.rpartition("| ")
    inventory = tmp_path / "shared/inventory"
    inventory.mkdir(parents=True)
    # A small GPU keeps the probes quick.
    sms = 4 if re.match("occ (probe|selftest)", call) else 132
    cards = [
        gpu("h100", free_memory=4 * MIB, sms=sms, gpcs=()) for _ in range(1 + ("device 1" in call))
    ]
    daemon = serve(*cards, flags=["--inventory", inventory])
    if re.match("occ (place|slurm)", call):
        daemon.occ("export --node gpu17 --output", inventory / "gpu17.json")
        eventually(lambda: daemon.call("place", **KERNEL, blocks=1)["fits"])

    # A path of the system becomes one in our directory.
    words = [f"{tmp_path}{word}" if word[0] == "/" else word for word in shlex.split(call)[1:]]
    if words[0] == "run":
        words[words.index("--") + 1 :] = "echo", "ran"
    if "--output" in words:
        Path(words[words.index("--output") + 1]).parent.mkdir(parents=True, exist_ok=True)
    fed = "gpu17 gpu:h100:1 (null)\n" if feeder.startswith("sinfo") else shell(feeder, workplace)
    env = {"OCCD_SOCKET": str(daemon.socket), "CUDA_VISIBLE_DEVICES": "0,1"}
    result = occ("", *words, status=None, cwd=workplace, env=env, input=fed)
    assert result.returncode in (0, 1, 3) and "not used" not in result.stderr, result.stderr
    # Only a verdict or a check may be negative, and that is printed.
    assert result.returncode == 0 or result.stdout, result.stderr


def test_the_protocols_example(serve):
    (program,) = blocks("python", [SOURCE / "docs/protocol.md"])
    assert "assert" in program
    subprocess.run(
        [sys.executable, "-c", program.replace("/run/occd/occd.sock", str(serve().socket))],
        check=True,
    )


def test_the_librarys_example(serve, tmp_path):
    (body,) = blocks("c", [SOURCE / "docs/library.md"])
    program = f"#include <occd.h>\n#include <stdio.h>\nint main(void) {{ {body} }}"
    command = [
        "gcc",
        "-Wall",
        "-Werror",
        "-I",
        SOURCE / "client/lib",
        "-o",
        tmp_path / "a",
        "-xc",
        "-",
    ]
    subprocess.run(
        [*command, "-xnone", BUILD / "lib/liboccd.a"], input=program, text=True, check=True
    )
    output = subprocess.check_output(
        [tmp_path / "a"], env={"OCCD_SOCKET": str(serve(gpu("h100")).socket)}
    )
    assert output == b"launch at most 264 blocks\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.M) if anchor else [""]
        assert anchor in [
            re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
        ]
