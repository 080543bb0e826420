"""The examples of the README, the manual and --help."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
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


# The first unindented block of each recipe, by its title. Each has a test of its own.
RECIPES = {
    title: block
    for page in PAGES
    for title, block in re.findall(
        r"^#+ Recipe: (.*?)\n.*?^```\w+\n(.*?)^```", page.read_text(), re.M | re.S
    )
}


def help_examples():
    return [occ(f"{name} --help").stdout.partition("Examples:")[2] for name in commands()]


def calls():
    """Each call of occ that needs no shell variable, after the command that feeds it, if any."""
    examples = [block for block in blocks("sh") if block not in RECIPES.values()]
    text = "\n".join([*examples, *help_examples()]).replace("\\\n", " ")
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
    output = bash("\n".join(script), directory, **env).stdout
    assert re.fullmatch(pattern, output), output


def bash(script, directory, **env):
    """The directory's own bin comes first, for programs that stand in for a user's."""
    path = f"{directory}/bin:{BUILD}/bin:{os.environ['CUDA_HOME']}/bin:{os.environ['PATH']}"
    return subprocess.run(
        ["bash", "-c", script],
        cwd=directory,
        env={**os.environ, **UTF8, **env, "PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


# The node that a sample is about, by a part of its text. The other samples need none.
NODES = {
    "found 7 GPUs": [gpu("t4") for _ in range(7)],
    "HEALTHY: 1 GPU": [gpu("h100")],
    "cannot probe": [gpu("t4", prohibited=index != 1) for index in range(3)],
}


@pytest.mark.parametrize(
    "block",
    blocks("console", [page for page in PAGES if page != TUTORIAL]),
    ids=lambda block: block.splitlines()[0],
)
def test_shown_output_is_real(serve, workplace, block):
    env = {}
    for part, cards in NODES.items():
        if part in block:
            daemon = serve(*cards)
            daemon.settle()
            env["OCCD_SOCKET"] = str(daemon.socket)
    if "--inventory" in block:
        (workplace / "inventory").mkdir()
        uniform, mixed = serve(*(gpu("h100") for _ in range(8))), serve(gpu("h20"), gpu("h100"))
        for number, daemon in enumerate([uniform] * 16 + [mixed], 1):
            name = f"gpu{number:02}"
            daemon.occ(f"export --node {name} --output", workplace / f"inventory/{name}.json")
    if "-- ./serve" in block:
        env |= Watched(workplace).env | {"STANDIN_HANG": "barrier"}
    replay(block, workplace, **env)


def test_no_sample_escapes_that_check():
    assert [page.name for page in PAGES if blocks("text", [page])] == ["internals.md"]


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
    (function,) = blocks("json", [SOURCE / "docs/occ.md"])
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
    write_script(directory / "serve", f"exec {WATCHED_JOB} {steps}")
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


def write_script(path, line):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)


def follow(title, directory, **env):
    """Runs a recipe in one shell. Gives each line's output and exit status."""
    lines = RECIPES[title].splitlines()
    output = bash("".join(f"{line}\necho status=$?\n" for line in lines), directory, **env).stdout
    steps = re.findall(r"(.*?)^status=(\d+)\n", output, re.M | re.S)
    return [text for text, _ in steps], [int(status) for _, status in steps]


# A grid barrier of two blocks for each of 120 SMs: an H100 has 132, and an H20 has 78.
BARRIER_JOB = f"exec {WATCHED_JOB} launch barrier 240 1024 sync"


def test_the_recipe_for_vllm(workplace, tmp_path):
    with zipfile.ZipFile(tmp_path / "vllm-1.whl", "w") as wheel:
        wheel.write(workplace / "build/normalize.o", "vllm/_C.abi3.so")
    write_script(tmp_path / "bin/vllm", BARRIER_JOB)
    said, statuses = follow("a vLLM or torch job", tmp_path, **Watched(tmp_path).env)
    assert statuses == [0, 0, 1, 1], said
    assert "1 with a limit" in said[0] and "saw 1 launch" in said[1]
    assert "capacity 224 blocks" in said[2] and "capacity 156 blocks" in said[3]


def test_the_recipe_for_triton(tmp_path):
    example = SOURCE / "docs/examples/triton_persistent_grid.py"
    write_script(tmp_path / "bin/python", f"exec {sys.executable} {example} h100-sxm")
    env = {"PYTHONPATH": str(SOURCE / "client/python"), "TRITON_HOME": str(tmp_path)}
    said, statuses = follow("Triton and torch.compile", tmp_path, **env)
    assert statuses == [0, 0, 0, 0], said
    assert "1 with no wait found" in said[2] and "tile_products" in said[3]


def test_the_recipe_for_cmake(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(RECIPES["a CMake project's CI"])
    source = (SOURCE / "docs/examples/normalize.cu").read_text()

    def failures_after(text, step=":"):
        (tmp_path / "normalize.cu").write_text(text)
        # The toolkit from pip has lib where nvcc expects lib64.
        script = f"cmake -B build && cmake --build build && {step} && ctest --test-dir build"
        output = bash(script, tmp_path, LIBRARY_PATH=f"{os.environ['CUDA_HOME']}/lib").stdout
        assert "out of 2" in output, output
        return re.findall(r"- (\w+) \(Failed\)", output)

    baseline = "occ inspect build/libtrain.a --json > kernels.json"
    assert baseline in (SOURCE / "docs/occ.md").read_text()
    assert failures_after(source.replace("(THREADS, 1)", "(THREADS, 2)"), baseline) == []
    assert failures_after(source) == ["no_lost_blocks"]


def test_the_recipe_for_slurm(serve, tmp_path):
    """The stand-in for sbatch asks what the plugin asks. tests/system has Slurm's own daemons."""
    (tmp_path / "inventory").mkdir()
    for node, card in ("large", "h100"), ("small", "h20"):
        serve(gpu(card)).occ(f"export --node {node} --output", tmp_path / f"inventory/{node}.json")
    write_script(tmp_path / "bin/python", BARRIER_JOB)
    write_script(tmp_path / "bin/srun", 'shift; exec "$@"')
    nodes = "printf '%s gpu:1 (null)\\n' large small"
    plan = 'occ slurm plan --inventory inventory "${2#--occd-fit=}"'
    write_script(tmp_path / "bin/sbatch", f"{nodes} | {plan}")
    env = Watched(tmp_path).env | {"INVENTORY": "inventory"}
    said, statuses = follow("a Slurm site", tmp_path, **env)
    assert statuses == [0, 0, 0], said
    assert re.search(r"^FITS.*large.*^DOES NOT FIT.*small", said[1], re.M | re.S)
    assert "large" in said[2] and "small" not in said[2], said[2]


def test_the_protocols_example(serve):
    (program,) = blocks("python", [SOURCE / "docs/protocol.md"])
    assert "assert" in program
    subprocess.run(
        [sys.executable, "-c", program.replace("/run/occd/occd.sock", str(serve().socket))],
        check=True,
    )


def test_the_librarys_example(serve, tmp_path):
    (body,) = blocks("c", [SOURCE / "docs/libraries.md"])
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


@pytest.mark.parametrize("page", [*PAGES, SOURCE / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.M) if anchor else [""]
        assert anchor in [
            re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
        ]
