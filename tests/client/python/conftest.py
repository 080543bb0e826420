"""Imports the package from the sources, on the build tree's liboccd and occd."""

import os
import subprocess
import sys
import textwrap

import pytest
from harness import BUILD, PATIENCE, SOURCE

PACKAGE = SOURCE / "client/python"
sys.path.insert(0, str(PACKAGE))
os.environ["PATH"] = f"{BUILD / 'bin'}{os.pathsep}{os.environ['PATH']}"


@pytest.fixture(autouse=True)
def new_connection():
    """Each test gets a private daemon of its own, with its own variables."""
    import occd

    yield
    occd._shared.close()


@pytest.fixture
def python():
    """python(code, *arguments, env=...) runs it in a new interpreter, which must not warn."""

    def run(code, *arguments, env=None, before=()):
        variables = {**os.environ, "PYTHONPATH": str(PACKAGE), **(env or {})}
        result = subprocess.run(
            [*before, sys.executable, "-X", "dev", "-W", "ignore::DeprecationWarning"]
            + ["-c", "import occd\n" + textwrap.dedent(code), *map(str, arguments)],
            env=variables,
            capture_output=True,
            text=True,
            timeout=5 * PATIENCE,
        )
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    return run
