"""occd.audit() finds what occ audit does."""

import dataclasses
import json
import os
import pickle
import shutil
from pathlib import Path

import occd
import pytest
import recordings
from harness import occ
from recordings import H100, Launch

WAITS = Path(f"{os.environ['OCCD_FIXTURE_DIR']}-waits/sm_90.cubin")
SYNC = {"kernel": "sync_always", "device": "h20", "threads": 1024}


def options_of(keywords):
    for key, value in keywords.items():
        for one in value if isinstance(value, list) else [value]:
            if isinstance(one, dict):
                one = ",".join(f"{name}={figure}" for name, figure in one.items())
            yield f"--{key.rstrip('_')}={1 if one is True else one}"


@pytest.mark.parametrize(
    ("keywords", "status"),
    [
        ({"device": "h20"}, 0),
        # Each of the H20's 78 SMs holds two blocks of 1,024 threads.
        ({**SYNC, "blocks": 156, "as_shown": True}, 0),
        ({**SYNC, "programs": 157}, 1),
        ({**SYNC, "blocks": 156, "sm_margin": 1}, 1),
        ({**SYNC, "blocks": 156, "with_": [{"threads": 1024, "regs": 32, "blocks": 1}]}, 1),
        ({**SYNC, "kernel": "poll_volatile", "blocks": 157}, 3),
        ({**SYNC, "kernel": "poll_volatile", "blocks": 157, "persistent": ["poll_v*"]}, 1),
        ({**SYNC, "kernel": "poll_volatile", "blocks": 157, "independent": "poll_*"}, 0),
        ({"kernel": "sync_always", "threads": 1024, "blocks": 200, "catalog": True}, 1),
    ],
)
def test_the_findings_and_the_status_are_occs(keywords, status):
    told = occ("audit --json", WAITS, *options_of(keywords), status=status)
    result = pickle.loads(pickle.dumps(occd.audit(WAITS, **keywords)))
    assert (result.status, bool(result)) == (status, status == 0)
    for finding, row in zip(result.findings, json.loads(told.stdout), strict=True):
        members = dataclasses.asdict(finding)
        # occ spells keys as options in these, and has them only for a finding that fails.
        for key in {"cause", "change", "notes"}:
            assert bool(members.pop(key)) >= bool(row.pop(key, None))
        assert {key: value for key, value in members.items() if value or key in row} == row


def test_a_recording_is_counted_and_judged_on_each_device():
    launches = [
        Launch("sync_always", (200, 1, 1), (1024, 1, 1)),
        Launch("none_plain", (9999, 1, 1)),
    ]
    inputs = recordings.kineto(launches, H100), WAITS
    assert occd.audit(*inputs).launches["safe"] == 1
    result = occd.audit(*inputs, devices=["h100-sxm", occd.device("h20")])
    worst = result.findings[0]
    assert (worst.finding, worst.device, worst.blocks, worst.launches) == (
        "too_large",
        "h20",
        200,
        1,
    )
    assert not result and result.launches["too_large"] == 1 and sum(result.launches.values()) == 2


def test_what_is_not_examined_never_passes(tmp_path):
    shutil.copy(WAITS, tmp_path)
    (tmp_path / "cut.cubin").write_bytes(WAITS.read_bytes()[:999])
    assert occd.audit(tmp_path, device="h20", exclude="cut.*")
    for inputs, keywords, words in [
        ([tmp_path], {}, "cut.cubin"),
        ([], {}, "empty list"),
        ([WAITS], {"persistent": "absent"}, "absent"),
        ([WAITS], {"device": None, "devices": []}, "empty list"),
        ([WAITS], {"catalog": True}, "catalog"),
        ([WAITS], {"device": None, "catalog": True, "vendor": "intel"}, "nvidia, amd"),
    ]:
        with pytest.raises(occd.InvalidQuery, match=words):
            occd.audit(*inputs, **{"device": "h20", **keywords})
    with pytest.raises(TypeError, match="sm_margin"):
        occd.audit(WAITS, sm_margn=1)
