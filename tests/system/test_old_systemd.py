"""The units against systemd 239, by the "Added in version" of a later systemd's manual."""

import gzip
import os
import re
from pathlib import Path

import pytest
from release import bundle, run

MANUAL = Path(os.environ["OCCD_SYSTEMD_MANUAL"])
OLDEST = 239

# An older systemd skips these with a warning. All but the last only narrow the sandbox, and that
# one asks for what an older systemd does anyway.
DISPENSABLE = {
    *("ProtectClock", "ProtectHostname", "ProtectKernelLogs", "ProtectProc", "RestrictSUIDSGID"),
    "OOMPolicy",
}


@pytest.fixture(scope="module")
def added():
    """The version that brought each directive. The manual gives none for the earliest."""
    versions = {}
    for page in ("exec", "kill", "resource-control", "service", "socket", "timer", "unit"):
        text = gzip.decompress((MANUAL / f"systemd.{page}.5.gz").read_bytes()).decode()
        for names, body in re.findall(
            r"^\.PP\n(\\fI\w+=.*)\n\.RS 4\n((?s:.*?))(?=^\.RE\n\.[PS])", text, re.M
        ):
            version = re.search(r"Added in version (\d+)\\&\.\n$", body)
            for name in re.findall(r"\\fI(\w+)=", names):
                versions[name] = int(version[1]) if version else 0
    assert (versions["ExecCondition"], versions["ProtectProc"]) == (243, 247)
    # The manual dates every condition by its own rearrangement. RHEL 8's parser has this one.
    return {**versions, "ConditionPathIsDirectory": 0}


@pytest.fixture(scope="module")
def settings():
    units = run("tar", "--to-stdout", "--wildcards", "-xf", bundle(), "*/systemd/system/*")
    return re.findall(r"^(\w+)=(.*)", units.replace("\\\n", ""), re.M)


def test_the_units_depend_on_no_later_directive(added, settings):
    assert {name for name, _ in settings if added[name] > OLDEST} == DISPENSABLE


def test_the_units_use_no_specifier(settings):
    """One that systemd does not know fails the whole unit, and the manual dates none."""
    assert [value for _, value in settings if "%" in value.replace("%%", "")] == []
