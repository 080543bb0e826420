"""What each release stored and promised still holds."""

import json
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import msgpack
import pytest
from harness import KERNEL, KERNEL_FLAGS, occ_json
from record import abi_expressions, evaluate, exported_symbols, release_node

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/abi.json"))
# Of these only the type is promised: words for people, clocks, and counters.
FREE = {
    "notes",
    "problems",
    "message",
    "error",
    "reason",
    "version",
    "path",
    "pid",
    "uptime",
    "time",
    "probed_at",
    "connections",
    "counters",
    "reduce",
    "stored",
}
# Names that 0.1.0 took for one card, and that are now a range up to its count.
WIDENED = ("h800", "jetson-agx-orin", "mi308x", "h100-mig")


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture
def inventory(release, tmp_path):
    """The release's export, as if it had not expired."""
    export = json.loads((release / "inventory.json").read_text())
    (tmp_path / "inventory.json").write_text(
        json.dumps({**export, "expires": int(time.time()) + 3600})
    )
    return tmp_path / "inventory.json"


@pytest.fixture
def daemon(serve, release, inventory):
    daemon = serve(release_node(), flags=["--inventory", inventory], start=False)
    shutil.copy(release / "occd.db", daemon.db)
    daemon.start().settle()
    return daemon


def assert_keeps(new, old, where, free=False):
    """`new` may have keys that `old` lacks, and more methods."""
    assert type(new) is type(old), where
    if isinstance(old, dict):
        for key in old:
            assert_keeps(new[key], old[key], f"{where}.{key}", free or key in FREE)
    elif where.endswith(".methods"):
        assert set(new) >= set(old)
    elif isinstance(old, list) and not free:
        for index, (ours, theirs) in enumerate(zip(new, old, strict=True)):
            assert_keeps(ours, theirs, f"{where}[{index}]")
    else:
        assert free or new == old, where


def test_the_database_opens_whole(release, daemon):
    history = json.loads((release / "history.json").read_text())
    for _ in range(2):
        assert_keeps(
            [device["measurements"] for device in daemon.call("devices", history=True)],
            history,
            "history",
        )
        assert daemon.call("fit", **KERNEL, blocks=264)["capacity"] == 132
        assert not list(daemon.db.parent.glob("*damaged*"))
        daemon.restart()


def test_each_count_keeps_its_place_in_time(release, daemon):
    with closing(sqlite3.connect(daemon.db)) as db:
        rows = db.execute("SELECT position, time FROM measurements").fetchall()
    assert rows and all(position // 10**6 == seconds for position, seconds in rows)


def test_a_pause_is_migrated_with_its_devices(serve):
    release = RELEASES[0]
    daemon = serve(release_node(), start=False)
    shutil.copy(release / "occd.db", daemon.db)
    body = msgpack.packb({"paused": True})
    fnv = 0xCBF29CE484222325
    for byte in b"node\0" + body:
        fnv = (fnv ^ byte) * 0x100000001B3 % 2**64
    with closing(sqlite3.connect(daemon.db)) as db, db:
        db.execute("UPDATE settings SET body = ?, checksum = ?", (body, fnv >> 1))
    for _ in range(2):
        assert [device["sms"] for device in daemon.restart().call("devices")] == [132, 104]
        assert daemon.call("status")["paused"] and daemon.node.calls() == []


def test_the_inventory_opens_whole(inventory):
    result = occ_json(f"place {KERNEL_FLAGS} --blocks 1 --inventory", inventory)
    assert [(entry["arch"], entry["capacity"]) for entry in result["fits"]] == [
        ("sm_90", 132),
        ("gfx90a", 104),
    ]


@pytest.mark.parametrize(
    "job", sorted(Path(__file__).parent.glob("*/job.jsonl")), ids=lambda path: path.parent.name
)
def test_the_record_of_a_job_opens_whole(job):
    def findings(line, status):
        rows = occ_json(f"audit {line}", job, status=status)
        return sorted((row["blocks"], row["capacity_max"], row["finding"]) for row in rows)

    # The two are on different streams, and so are rivals.
    assert findings("", 3) == [(32, 32, "suspect"), (264, 264, "suspect")]
    assert findings("--device h20", 1) == [(32, 32, "suspect"), (264, 156, "too_large")]


def test_the_conversation_goes_as_it_did(release, daemon):
    with (release / "conversation.msgpack").open("rb") as file, daemon.connect() as wire:
        messages = list(msgpack.Unpacker(file))
        assert messages
        for request, (_, number, error, result) in zip(messages[::2], messages[1::2]):
            wire.socket.sendall(msgpack.packb(request))
            reply = wire.receive()
            if request[3][0].get("device") == "h100":
                # 0.1.0 refused a name of several cards. One block fits on any of them.
                assert reply[3]["verdict"] == "fits"
                continue
            if request[3][0].get("tensor_memory") and release.name == "0.1.0":
                # It ruled out a second block on an SM, which a B200 has been seen to hold.
                result["capacity_max"] *= 2
            assert reply[1] == number and (reply[2] and reply[2][0]) == (error and error[0]), (
                request
            )
            assert_keeps(reply[3], result, request[2])


def test_every_name_of_the_catalog_is_still_taken(release, serve):
    lines = (release.parent / f"catalog-{release.name}.tsv").read_text().splitlines()[1:]
    with serve().connect() as wire:
        listed = {device["id"] for device in wire.call("devices", catalog=True)}
        for old_id, arch, sms, names in (line.split("\t") for line in lines):
            assert old_id in listed
            for name in (old_id, *names.split("|")):
                (device,) = wire.call("devices", device=name)
                assert device["arch"] == arch, name
                assert device["sms"] <= int(sms) == device.get("sms_max", device["sms"]), name
                if release.name == "0.1.0":
                    assert "sms_max" not in device or old_id.startswith(WIDENED), name


def test_symbols_layouts_and_constants_stay(release, tmp_path):
    abi = json.loads((release / "abi.json").read_text())
    assert set(exported_symbols()) >= set(abi["symbols"])
    assert evaluate(list(abi["values"]), tmp_path) == abi["values"]


def test_the_next_record_covers_both_libraries(tmp_path):
    values = evaluate(abi_expressions(), tmp_path)
    assert values["offsetof(struct occd_search, progress)"] == 32 and values["OCCD_AS_SHOWN"] == 1
    typed = {name.split("&")[1].split(",")[0] for name in values if name.startswith("_Generic")}
    assert typed == {name.partition("@")[0] for name in exported_symbols()} >= {"occd_fill"}
