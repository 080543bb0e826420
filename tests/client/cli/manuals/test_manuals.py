"""The manual pages as man shows them, and completion as typed into a real bash and zsh."""

import os
import pty
import re
import select
import subprocess
import termios
from functools import cache
from pathlib import Path

import pytest
from harness import BUILD, OCCD, PATIENCE, SOURCE, commands, occ

# How each shell starts, what sets it up, and the key that lists its choices.
START = {
    "bash": (
        "bash --norc --noprofile -i",
        "bind 'set completion-query-items 0'; source {share}/bash-completion/completions/occ",
        "\x1b?",
    ),
    "zsh": (
        "zsh -f -i",
        "bindkey -e; LISTMAX=999; zstyle ':completion:*' verbose no; "
        "fpath=({share}/zsh/site-functions $fpath); autoload compinit; compinit -uD",
        "\x04",
    ),
}
# A launcher of the compiler that takes an object from the build under test, if that has it.
REUSE_OBJECTS = f"""#!/bin/sh
for word; do [ "$last" = -o ] && object=$word; last=$word; done
[ -f "{BUILD}/$object" ] && exec cp "{BUILD}/$object" "$object"
exec "$@"
"""


def install(build, prefix):
    """Installs this part of a build alone, and gives its share folder."""
    part = build / "client/cli/manuals"
    subprocess.run(["cmake", "--install", part, "--prefix", prefix], check=True)
    return prefix / "share"


@pytest.fixture(scope="module")
def share(tmp_path_factory):
    return install(BUILD, tmp_path_factory.mktemp("prefix"))


@cache
def helps():
    """The help of each command line."""
    daemon = subprocess.run([OCCD, "--help"], capture_output=True, text=True, check=True).stdout
    texts = {f"occ {name}": occ(f"{name} --help").stdout for name in commands()}
    return {"occd": daemon, "occ": occ("--help").stdout, **texts}


def test_each_page_holds_every_word_of_its_help_in_order(share):
    for command, text in helps().items():
        man = ["man", "--warnings=w", "-M", share / "man", command.replace(" ", "-")]
        page = subprocess.run(man, capture_output=True, text=True, check=True)
        assert page.stderr == ""
        words = iter(page.stdout.lower().replace(":", "").split())
        for word in text.lower().replace(":", "").split()[1:]:
            assert word in words, (command, word)
        examples = text.partition("Examples:")[2].strip().splitlines()
        assert set(map(str.strip, examples)) <= set(map(str.strip, page.stdout.splitlines()))


def test_a_cross_build_installs_the_same_files(share, tmp_path):
    """Its compiler's programs name a loader that is not here, so that none of them runs."""
    compiler = tmp_path / "cross-cc"
    compiler.write_text('#!/bin/sh\nexec cc "$@" -Wl,--dynamic-linker=/absent/ld.so\n')
    launcher = tmp_path / "reuse"
    launcher.write_text(REUSE_OBJECTS)
    for script in compiler, launcher:
        script.chmod(0o755)
    options = "-DCMAKE_SYSTEM_NAME=Linux -DBUILD_TESTING=OFF"
    options += " -DOCCD_NVIDIA_KERNELS=OFF -DOCCD_AMD_KERNELS=OFF"
    build, env = tmp_path / "build", {**os.environ, "CC": str(compiler)}
    env["CMAKE_C_COMPILER_LAUNCHER"] = str(launcher)
    subprocess.run(["cmake", "-GNinja", "-B", build, *options.split(), SOURCE], env=env, check=True)
    subprocess.run(["cmake", "--build", build, "--target", "manuals"], env=env, check=True)

    def contents(top):
        """A page's .TH line has the month of its build."""
        files = filter(Path.is_file, top.rglob("*"))
        return {path.relative_to(top): re.sub(r"\n\.TH .*", "", path.read_text()) for path in files}

    crossed = contents(install(build, tmp_path / "prefix"))
    assert Path("man/man1/occ-fit.1") in crossed and crossed == contents(share)


class Shell:
    def __init__(self, name, share, directory, socket):
        self.terminal, inner = pty.openpty()
        termios.tcsetwinsize(inner, (500, 200))
        self.list_key = START[name][2]
        path = f"{BUILD}/bin:{os.environ['PATH']}"
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *START[name][0].split()],
            stdin=inner,
            stdout=inner,
            stderr=inner,
            cwd=directory,
            env={"PATH": path, "TERM": "xterm", "HOME": str(directory), "OCCD_SOCKET": str(socket)},
        )
        os.close(inner)
        self._read_until(r"[#$%] ")
        self._type(START[name][1].format(share=share) + "; echo '<<'ready'>>'\n")

    def _read_until(self, pattern):
        seen = ""
        while not (found := re.search(pattern, seen, re.DOTALL)):
            assert select.select([self.terminal], [], [], PATIENCE)[0], seen
            seen += os.read(self.terminal, 65536).decode(errors="replace")
        return found

    def _type(self, keys):
        os.write(self.terminal, keys.encode())
        # Only at the next prompt does the line editor get the keys again.
        return self._read_until(r"<<([^'\n]*)>>\r\n.*[#$%] ")[1].strip()

    def choices(self, line):
        """The words that the shell lists for the line's end."""
        os.write(self.terminal, f"{line}{self.list_key}\x15echo '<<'listed'>>'\n".encode())
        shown = self._read_until(r"\n(.*)<<listed>>\r\n.*[#$%] ")[1]
        return set(re.findall(r"[\w-]+", re.sub(r"\x1b\[[?\d;]*\w", " ", shown)))

    def complete(self, line):
        """The line after a press of Tab. It is echoed, not run."""
        return self._type(f"{line}\t\x05 '>>'\x01echo '<<' \n")


@pytest.fixture(params=START)
def shell(request, share, tmp_path, serve):
    (tmp_path / "kernels.cubin").touch()
    shell = Shell(request.param, share, tmp_path, serve().socket)
    yield shell
    shell.process.kill()
    shell.process.wait()
    os.close(shell.terminal)


def test_every_command_and_option_completes(shell):
    assert shell.choices("occ ") >= set(commands())
    assert shell.complete("occ limi") == "occ limiter"
    for command, text in helps().items():
        options = re.findall(r"(?:^  |^  -\w, |\(also )(--[a-z][a-z-]*)", text, re.MULTILINE)
        offered = {word for word in shell.choices(f"{command} --") if re.match(r"--\w", word)}
        assert "--help" in options and offered == set(options), command
        assert shell.complete(f"{command} --hel") == f"{command} --help"


def test_values_complete(shell):
    for typed, rest in (
        ("occ fit --device h100-s", "xm"),
        ("occ fit --gpu=mi21", "0"),
        ("occ fit --threads 256 --launch coo", "perative"),
        ("occ fit --wave 6", "4"),
        ("occ fit --vendor a", "md"),
        ("occ fit --file kern", "els.cubin"),
        ("occ fit --threads kern", ""),
        ("occ inspect --json kern", "els.cubin"),
        ("occ resources kern", "els.cubin"),
        ("occ --json probe --force cap", "acity"),
        ("occ place --format k", "8s"),
        ("occ sweep --over th", "reads"),
        ("occ status --thr", ""),
        ("occ slurm --directory . ch", "eck"),
        ("occ export --format n", "fd"),
        ("occ inspect --sort occ", "upancy"),
        ("occd --db kern", "els.cubin"),
        ("occd --admin-group nogro", "up"),
    ):
        assert shell.complete(typed) == typed + rest
