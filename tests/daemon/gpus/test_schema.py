"""The database as an admin sees it in the sqlite3 shell."""

import json
import re
import subprocess

from harness import KERNEL, SOURCE
from machine import ONE_SHAPE, measurements
from standin import gpu

PAGE = (SOURCE / "docs/operations.md").read_text()
WORKED_OUT = {
    "origin",
    "missing_gpus",
    "probe_state",
    "probed_at",
    "typical",
    "typical_cooperative",
}


def shell(daemon, statement):
    command = ["sqlite3", "-readonly", "-json", "-cmd", ".timeout 5000", daemon.db, statement]
    return json.loads(subprocess.check_output(command) or "[]")


def assert_row_holds(row, message):
    assert {key: row[key] for key in message} == message


def test_the_documented_queries(serve):
    daemon = serve(gpu("h100", lost_blocks_per_sm=1), gpu("t4"))
    for _ in range(2):
        assert daemon.call("probe", **ONE_SHAPE)["stored"]
    by_gpu, disagreements = (shell(daemon, q) for q in re.findall(r"```sql\n(.*?)```", PAGE, re.S))
    assert [(row["arch"], row["sms"], row["counts"]) for row in by_gpu] == [
        ("sm_90", 132, 1),
        ("sm_75", 40, 0),
    ]
    (row,) = disagreements
    assert_row_holds(row, {**KERNEL, "count": 132, "model": 264, "load": "idle"})


def test_every_key_has_its_column_and_outlives_a_restart(serve):
    daemon = serve(gpu("h100", unlisted=True), gpu("h100", sms=16), gpu("mi210"))
    counts = daemon.call("probe", kind="capacity", device="1", set="selftest")["measurements"]
    counts = [count for count in counts if "setup" not in count]  # those are not stored
    assert {"one_more", "beside"} <= {key for count in counts for key in count}
    devices = daemon.call("pause")["devices"]
    assert devices[0]["missing_before"] == 1
    history = measurements(daemon.restart())
    assert [{**m, "retired": None} for m in history] == [{**m, "retired": None} for m in counts]

    for row, count in zip(shell(daemon, "SELECT * FROM measurements"), history, strict=True):
        assert_row_holds(row, count)
    missing, *rows = shell(daemon, "SELECT * FROM devices")
    assert missing["missing"] == 1 and missing["doubt"]
    for row, before, after in zip(rows, devices, daemon.call("status")["devices"], strict=True):
        assert_row_holds(row, {key: before[key] for key in before.keys() - WORKED_OUT})
        assert_row_holds(after, {**before, "origin": "cached"})


def test_a_file_from_before_a_key_gains_its_column(serve):
    daemon = serve(gpu("h100"))
    counts = daemon.call("probe", **ONE_SHAPE)["measurements"]
    daemon.stop()
    drop = "ALTER TABLE measurements DROP beside; ALTER TABLE measurements DROP forced"
    subprocess.run(["sqlite3", daemon.db, drop], check=True)
    shapes = [{**KERNEL, "cluster": 2, "beside": 6}]
    counts += daemon.start().call("probe", kind="capacity", shapes=shapes)["measurements"]
    assert measurements(daemon.restart()) == counts and "damaged" not in daemon.log()
    assert shell(daemon, "SELECT beside, forced FROM measurements") == [
        {"beside": None, "forced": 0},
        {"beside": 6, "forced": 0},
    ]


def test_only_rows_that_change_are_written(serve):
    daemon = serve(gpu("h100"))
    daemon.call("probe", kind="capacity", shapes=[KERNEL, {"threads": 1024, "regs": 32}])
    triggers = "CREATE TABLE writes (name);" + "".join(
        f"CREATE TRIGGER {table}_{event} AFTER {event} ON {table} "
        f"BEGIN INSERT INTO writes VALUES ('{table}'); END;"
        for table in ("measurements", "devices", "settings")
        for event in ("INSERT", "UPDATE", "DELETE")
    )
    subprocess.run(["sqlite3", daemon.db, triggers], check=True)
    assert daemon.call("rescan") and daemon.call("probe", **ONE_SHAPE)["stored"]
    # The new count, and the one that it retires.
    assert shell(daemon, "SELECT name FROM writes") == [{"name": "measurements"}] * 2
