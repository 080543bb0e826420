"""C, Python and occ give the same answer, or the same error, to the same question."""

import json
import re
import subprocess

import occd
import pytest
import recordings
from harness import BUILD, occ
from standin import gpu

LOG = """\
ptxas info    : Compiling entry function 'scan' for 'sm_90'
ptxas info    : Used 96 registers, used 1 barriers
ptxas info    : Compiling entry function 'send' for 'sm_90'
ptxas info    : Used 32 registers, used 1 barriers, 4096 bytes smem
"""
TYPED = {"threads": 256, "regs": 96, "blocks": 200}
H100 = {"device": "h100-sxm", **TYPED}
SCAN = {**H100, "regs": None, "file": "build.log", "kernel": "scan", "as_shown": True}
SEND = {"file": "build.log", "kernel": "send", "threads": 32, "blocks": 16, "as_shown": True}
VERDICTS = {"1": "fits", "2": "uncertain", "3": "does_not_fit"}
# By enum occd_error: Python's exception, and occ's status.
ERRORS = {"1": (occd.InvalidQuery, 2), "3": (occd.UnknownDevice, 2)}

# Each has its verdict, or words of its error. The node has an H100 and an H20.
QUESTIONS = [
    (H100, "fits"),
    ({**H100, "sm_margin": 40}, "does_not_fit"),
    (TYPED, "uncertain"),
    ({**TYPED, "device": "1"}, "does_not_fit"),
    ({**H100, "blocks": None, "programs": 133, "cluster": 2}, "does_not_fit"),
    (SCAN, "fits"),
    ({**SCAN, "device": None}, "uncertain"),
    ({**SCAN, "as_shown": None}, "uncertain"),
    ({**SCAN, "regs": 32}, "uncertain"),
    ({**SCAN, "device": "a100"}, "does_not_fit"),
    ({**SCAN, "with": SEND}, "fits"),
    ({**SCAN, "with": {**SEND, "regs": 16}}, "uncertain"),
    ({**TYPED, "device": "a100", "with": SEND}, "does_not_fit"),
    ({"file": "trace.json"}, "fits"),
    ({"file": "trace.json", "programs": 217}, "does_not_fit"),
    ({"file": "trace.json", "device": "a30"}, "does_not_fit"),
    ({"file": "untold.json"}, "give device"),
    ({**H100, "device": "h900"}, "h900"),
    ({**H100, "device": "2"}, "there is no device 2"),
    ({**H100, "sm_margin": 70000}, "sm_margin must be from"),
    ({**H100, "wave": 64}, "wave"),
    ({**H100, "blocks": None, "programs": 0}, "programs must be at least 1"),
    ({**SCAN, "as_shown": None, "blocks": None, "programs": 1}, "give cluster"),
    ({**SCAN, "kernel": "s*"}, "kernel"),
    ({**SCAN, "kernel": "absent"}, "absent"),
    ({**SCAN, "file": "absent"}, "No such file"),
    ({**SCAN, "with": {**SEND, "kernel": "absent"}}, "with: "),
    ({**H100, "with": {"threads": 32, "regs": 32}}, "with: blocks is missing"),
]


def pairs(keywords):
    given = {key: value for key, value in keywords.items() if value is not None and key != "with"}
    return [f"{key}={1 if value is True else value}" for key, value in given.items()]


def by_c(keywords):
    other = ["with", *pairs(keywords["with"])] if "with" in keywords else []
    command = [BUILD / "tests/bin/ask_in_c", *pairs(keywords), *other]
    first, *lines = subprocess.check_output(command, text=True).splitlines()
    return first.split(), lines


def as_keys(text):
    """occ names a key by its option."""
    return re.sub(r"--([a-z-]+)", lambda option: option[1].replace("-", "_"), text)


def test_the_front_ends_agree(serve, tmp_path, monkeypatch):
    monkeypatch.setenv("OCCD_SOCKET", str(serve(gpu("h100"), gpu("h20")).socket))
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    monkeypatch.chdir(tmp_path)
    launch = recordings.Launch("allreduce", (216, 1, 1), regs=96)
    (tmp_path / "build.log").write_text(LOG)
    (tmp_path / "trace.json").write_bytes(recordings.kineto([launch], recordings.A100))
    (tmp_path / "untold.json").write_bytes(recordings.kineto([launch]))

    for keywords, expected in QUESTIONS:
        first, lines = by_c(keywords)
        others = [keywords["with"]] if "with" in keywords else []
        options = [f"--{pair}" for pair in pairs(keywords)]
        options += [f"--with={','.join(pairs(other))}" for other in others]
        told = occ("fit --json", *options, status=None)
        query = {**keywords, "with": others or None}
        if first[0] == "error":
            kind, status = ERRORS[first[1]]
            with pytest.raises(kind) as raised:
                occd.fit(**query)
            (refusal,) = occd.fit_many([query], strict=False)
            assert expected in lines[0] and told.returncode == status, keywords
            assert str(raised.value) == str(refusal.error), keywords
            assert as_keys(told.stderr) == as_keys(f"occ: {raised.value}\n"), keywords
            assert str(raised.value).splitlines()[0] == lines[0], keywords
            continue
        in_c = [VERDICTS[first[0]], int(first[1]), int(first[2]), first[3], lines]
        assert in_c[0] == expected, keywords
        for answer in (
            json.loads(told.stdout),
            *map(vars, (occd.fit(**query), *occd.fit_many([query]))),
        ):
            figures = [answer[key] for key in ("verdict", "capacity", "capacity_max", "device")]
            assert [*figures, list(map(as_keys, answer["notes"]))] == [
                *in_c[:4],
                list(map(as_keys, lines)),
            ], keywords
