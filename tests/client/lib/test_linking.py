"""What liboccd brings into a job, and the example program."""

import re
import subprocess

import pytest
from harness import BUILD, SOURCE, symbols
from standin import gpu

SHARED, STATIC = BUILD / "lib/liboccd.so", BUILD / "lib/liboccd.a"
HEADER = SOURCE / "client/lib/occd.h"


def test_it_needs_libc_alone():
    dynamic = subprocess.check_output(["readelf", "-d", SHARED], text=True)
    assert re.findall(r"NEEDED.*\[(.*)\]", dynamic) == ["libc.so.6"]


def test_both_libraries_export_just_what_the_header_declares():
    declared = set(re.findall(r"^\w.*?\b(occd_\w+)\(", HEADER.read_text(), re.M))
    assert symbols("-D", "--defined-only", SHARED) == declared | {
        "OCCD_0.1",
        "OCCD_0.2",
        "OCCD_0.3",
    }
    assert symbols("-g", "--defined-only", STATIC) == declared


def test_it_cannot_print_exit_or_take_over_the_process():
    forbidden = r"_?exit|abort|std(out|err)|printf|puts|perror|syslog"
    forbidden += r"|sig.*|pthread_.*|v?fork|exec.*|posix_spawn.*|dlopen|setenv"
    imported = symbols("-D", "--undefined-only", SHARED)
    assert "connect" in imported and not [
        name for name in imported if re.fullmatch(forbidden, name)
    ]


@pytest.mark.parametrize("language", ["-xc -std=c99", "-xc++ -std=c++11"])
def test_the_header_stands_alone(language):
    program = '#include "occd.h"\nstruct occd_query query = OCCD_QUERY_INIT;\n'
    flags = f"{language} -Wall -Wextra -pedantic -Werror -fsyntax-only -".split()
    result = subprocess.run(
        ["gcc", "-I", HEADER.parent, *flags], input=program, text=True, capture_output=True
    )
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("program", ["example_shared", "example_static"])
def test_the_example_asks_about_the_callers_gpu(serve, program):
    daemon = serve(gpu("h100"), gpu("h20"))
    h20 = daemon.node.devices[1].uuid
    env = {"OCCD_SOCKET": str(daemon.socket), "CUDA_VISIBLE_DEVICES": h20}
    output = subprocess.check_output([BUILD / "tests/bin" / program], env=env, text=True)
    assert output == f"{h20}: launch at most 156 blocks\n"
