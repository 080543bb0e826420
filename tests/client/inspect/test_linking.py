"""What liboccd-inspect brings into a job, where it finds occd, and the example program."""

import os
import re
import shutil
import subprocess

import pytest
from harness import BUILD, SOURCE, symbols
from readers import FIXTURES
from standin import gpu

SHARED, STATIC = BUILD / "lib/liboccd-inspect.so", BUILD / "lib/liboccd-inspect.a"
HEADER = SOURCE / "client/inspect/occd_inspect.h"
PROGRAMS = BUILD / "tests/bin"
# An SM's 228 KiB hold four blocks of 48 KiB and the driver's 1 KiB.
QUESTION = FIXTURES / "libkernels.so", "shared_49152"


def test_both_libraries_export_just_what_the_header_declares():
    declared = set(re.findall(r"^\w.*?\b(occd_\w+)\(", HEADER.read_text(), re.M))
    assert symbols("-D", "--defined-only", SHARED) == declared | {
        "OCCD_INSPECT_0.2",
        "OCCD_INSPECT_0.3",
        "OCCD_INSPECT_0.4",
    }
    assert symbols("-g", "--defined-only", STATIC) == declared


def test_our_code_cannot_print_exit_or_install_a_handler():
    forbidden = r"_?_?[eE]xit|abort|std(out|err)|(__)?v?[fd]?printf(_chk)?|f?puts|perror|syslog"
    forbidden += r"|signal|sigaction|pthread_atfork|atexit|v?fork|exec.*|dlopen|setenv|setlocale"
    imported = symbols("--undefined-only", BUILD / "client/inspect/liboccd_inspect.a")
    assert "posix_spawnp" in imported
    assert not [name for name in imported if re.fullmatch(forbidden, name)]


@pytest.mark.parametrize("language", ["-xc -std=c99", "-xc++ -std=c++11"])
def test_the_header_stands_alone(language):
    program = f'#include "{HEADER}"\n' + "".join(
        f"struct occd_{name} {name} = OCCD_{name.upper()}_INIT;\n"
        for name in ("daemon_options", "search", "source")
    )
    flags = f"{language} -Wall -Wextra -pedantic -Werror -fsyntax-only -".split()
    result = subprocess.run(
        ["gcc", "-I", SOURCE / "client/lib", *flags], input=program, text=True, capture_output=True
    )
    assert (result.returncode, result.stderr) == (0, "")


def run(program, *device, cwd=None, **env):
    env = {"XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", ""), "PATH": "/nonexistent", **env}
    command = [program, *QUESTION, *device]
    result = subprocess.run(command, env=env, cwd=cwd, text=True, capture_output=True)
    return (result.stdout + result.stderr).splitlines()[0]


@pytest.mark.parametrize("program", ["grid_of_build_shared", "grid_of_build_static"])
def test_the_example_asks_the_service_about_the_callers_gpu(serve, program):
    daemon = serve(gpu("h20"))
    assert run(PROGRAMS / program, OCCD_SOCKET=daemon.socket) == f"launch at most {4 * 78} blocks"


def test_the_daemon_is_found_beside_a_moved_library(tmp_path):
    for folder in "lib", "bin":
        (tmp_path / folder).mkdir()
    for name in "lib/liboccd-inspect.so.0", "lib/liboccd.so.0":
        shutil.copy(BUILD / name, tmp_path / name)
    program = PROGRAMS / "grid_of_build_shared"
    assert "occd cannot be started" in run(program, "h100-sxm", cwd=tmp_path, LD_LIBRARY_PATH="lib")
    (tmp_path / "bin/occd").symlink_to(BUILD / "bin/occd")
    assert f"{4 * 132} blocks" in run(program, "h100-sxm", cwd=tmp_path, LD_LIBRARY_PATH="lib")


def test_a_static_program_finds_it_on_the_path_or_beside_itself(tmp_path):
    program = shutil.copy(PROGRAMS / "grid_of_build_static", tmp_path)
    assert "occd cannot be started" in run(program, "h100-sxm")
    (tmp_path / "occd").mkdir()  # such as a checkout
    assert f"{4 * 132} blocks" in run(program, "h100-sxm", PATH=BUILD / "bin")
    (tmp_path / "occd").rmdir()
    (tmp_path / "occd").symlink_to(BUILD / "bin/occd")
    assert f"{4 * 132} blocks" in run(program, "h100-sxm")
