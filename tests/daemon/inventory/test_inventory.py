"""occ export, inventories, and occ place."""

import json
import signal
import time
from pathlib import Path

import pytest
from costly_requests import MOST_MEASUREMENTS, export, h100
from harness import KERNEL, KERNEL_FLAGS, eventually, occ, occ_json
from standin import gpu

NODES = {"n1": ["h20", "h20"], "n2": ["a100"], "n3": ["h20", "h100"], "n4": ["mi300x"]}
YEAR = 365 * 24 * 3600


@pytest.fixture(scope="module")
def exported():
    """Each node's export, which its daemon writes once for all tests."""
    return {}


@pytest.fixture
def inventory(serve, tmp_path, exported):
    (tmp_path / "inventory").mkdir()
    for name, presets in NODES.items():
        if name not in exported:
            exported[name] = serve(*map(gpu, presets)).occ(f"export --node {name}").stdout
        (tmp_path / f"inventory/{name}.json").write_text(exported[name])
    return tmp_path / "inventory"


def place(path, blocks, status=0):
    return occ_json(f"place {KERNEL_FLAGS} --blocks {blocks} --inventory", path, status=status)


def where(result, verdict="fits"):
    return [(entry["node"], entry["index"]) for entry in result[verdict]]


def edit(path, **changes):
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def test_each_gpu_is_judged(inventory):
    # Capacities: 156 on an H20, 216 on an A100, 264 on an H100, and by its LDS 304 on an MI300X.
    result = place(inventory, 217)
    assert where(result) == [("n3", 1), ("n4", 0)]
    assert where(result, "does_not_fit") == [("n1", 0), ("n1", 1), ("n2", 0), ("n3", 0)]
    assert (
        result["fits"][0]["device"]
        == json.loads((inventory / "n3.json").read_text())["devices"][1]["id"]
    )
    assert where(place(inventory, 305, status=1)) == []
    assert where(place(inventory / "n2.json", 216)) == [("n2", 0)]


def test_the_rest_is_grouped_by_reason(inventory):
    for number in range(5, 13):
        (inventory / f"n{number}.json").write_text((inventory / "n1.json").read_text())
        edit(inventory / f"n{number}.json", node=f"n{number}")
    text = occ(f"place {KERNEL_FLAGS} --blocks 217 --inventory", inventory).stdout
    assert text.count("holds at most 156 blocks") == 1
    assert "19 GPUs on 10 nodes" in text and "n[5-12]  GPUs 0,1" in text and "n3  GPU 0" in text


def test_a_shortfall_travels_with_the_export(serve, tmp_path):
    daemon = serve(gpu("h100", lost_blocks_per_sm=1))
    daemon.call("probe", kind="capacity", shapes=[KERNEL])
    (tmp_path / "n.json").write_text(daemon.occ("export --node n").stdout)
    assert where(place(tmp_path / "n.json", 264, status=3), "uncertain") == [("n", 0)]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.write_text(path.read_text()[:200]), "not valid JSON"),
        (lambda path: path.write_text(""), "empty"),
        (lambda path: path.write_text('{"a": 1}'), "not written by occ export"),
        (lambda path: path.write_text(path.read_text().replace('"sms": 132', '"sms": 0')), "sms"),
        (lambda path: path.write_text(path.read_text(), "utf-16-le"), "UTF-16 with a BOM"),
        (lambda path: path.write_bytes(path.read_text().encode("utf-16")[:-1]), "cut short"),
        (lambda path: edit(path, version=2), "newer"),
        (lambda path: edit(path, expires=int(time.time()) - 5), "expired"),
        (lambda path: edit(path, time=int(time.time()) + YEAR), "n3 is dated"),
        (lambda path: edit(path, devices=[h100(0, MOST_MEASUREMENTS + 1)]), "measurements"),
        (lambda path: edit(path, devices=[{**h100(0, 0), "probe_state": "disagrees"}]), "lacks"),
        (lambda path: edit(path, more=json.loads("[" * 16 + "]" * 16)), "deeper than 16"),
        (
            lambda path: path.write_text(path.read_text().replace('"pci"', '"sms": 1, "pci"')),
            "twice",
        ),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"H20", b"H\xff")), "UTF8"),
    ],
)
def test_a_bad_export_is_named_and_hides_no_other(inventory, damage, cause):
    damage(inventory / "n3.json")
    result = occ(f"place {KERNEL_FLAGS} --blocks 217 --json --inventory", inventory)
    assert where(json.loads(result.stdout)) == [("n4", 0)]
    (line,) = result.stderr.splitlines()
    assert "n3.json" in line and cause in line
    assert where(place(inventory, 305, status=1 if cause == "expired" else 3)) == []


@pytest.mark.parametrize(
    "save",
    [
        lambda texts: "".join(texts).encode(),
        lambda texts: f"[{','.join(texts)}]".encode(),
        lambda texts: (
            "".join(texts).replace("H20", "\\u004820").replace(": 132,", ": 132.0,").encode()
        ),
        lambda texts: "".join(text.replace("\n", "\r\n") for text in texts).encode("utf-8-sig"),
        lambda texts: b"".join(text.encode("utf-8-sig") for text in texts),
        lambda texts: b"".join(text.replace("\n", "\r\n").encode("utf-16") for text in texts),
    ],
    ids=["joined", "array", "respelt", "windows", "joined with BOMs", "powershell"],
)
def test_one_file_may_hold_many_nodes(inventory, tmp_path, save):
    (tmp_path / "all.json").write_bytes(save([path.read_text() for path in inventory.iterdir()]))
    assert place(tmp_path / "all.json", 217) == place(inventory, 217)


def test_an_export_from_the_future_does_not_beat_the_current_one(inventory):
    ahead = inventory / "ahead.json"
    ahead.write_text((inventory / "n3.json").read_text())
    edit(ahead, node="n2", time=int(time.time()) + YEAR, expires=int(time.time()) + 2 * YEAR)
    result = place(inventory, 217)
    assert where(result) == [("n3", 1), ("n4", 0)] and ("n2", 0) in where(result, "does_not_fit")
    assert [entry["file"] for entry in result["rejected"]] == [str(ahead)]
    edit(ahead, time=int(time.time()) + 200)  # clocks may differ by that much
    assert ("n2", 1) in where(place(inventory, 217))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text[:-20],
        lambda text: text[: text.index('"time"') + 10],
        lambda text: text.replace('"version": 1', '"version": 2'),
        lambda text: text.replace('"time": 5', f'"time": {int(time.time()) + YEAR}'),
    ],
    ids=["cut", "cut in its time", "newer version", "dated ahead"],
)
def test_nothing_fits_by_an_older_export_than_one_that_is_rejected(tmp_path, spoil):
    (tmp_path / "old.json").write_text(export("n", [h100(0, 0)]))
    newer = export("n", [h100(0, 1)]).replace('"time": 1', '"time": 5')
    (tmp_path / "new.json").write_text(spoil(newer))
    (entry,) = place(tmp_path, 1, status=3)["uncertain"]
    assert (entry["node"], entry["device"]) == ("n", "GPU-0") and "rejected" in entry["reason"]
    for format in "k8s", "dra":
        occ(f"place {KERNEL_FLAGS} --blocks 999 --format {format} --inventory", tmp_path, status=3)


def test_older_exports_cast_no_doubt(tmp_path):
    small, large = (export("n", [{**h100(0, 0), "sms": sms}]) for sms in (66, 132))
    # Of two from the same second, the one that was appended is the newer.
    (tmp_path / "log.json").write_text(f"{large}\n{small}")
    assert ["lost" in entry for entry in place(tmp_path, 264, status=1)["rejected"]] == [False]
    (tmp_path / "cut.json").write_text(large.replace('"time": 1', '"time": 0')[:-20])
    assert where(place(tmp_path, 132)) == [("n", 0)]


def test_an_export_counts_once_its_time_has_come(serve, inventory):
    edit(inventory / "n3.json", time=int(time.time()) + 302)
    daemon = serve(flags=["--inventory", inventory])
    eventually(lambda: ("n3", 1) in where(daemon.call("place", **KERNEL, blocks=217)))


@pytest.mark.parametrize(
    "join",
    [
        "".join,
        "\n".join,
        lambda texts: f"[{','.join(texts)}]",
    ],
    ids=["joined", "lines", "array"],
)
@pytest.mark.parametrize("style", [{"indent": 2}, {"sort_keys": True}], ids=["occ", "sorted"])
def test_an_export_that_is_cut_anywhere_costs_no_other(tmp_path, join, style):
    def text_of(node):
        return json.dumps(json.loads(export(node, [h100(0, 1)])), **style)

    whole = text_of("cut")
    for length in range(1, len(whole)):
        texts = text_of(f"a{length}"), whole[:length], text_of(f"b{length}"), text_of(f"c{length}")
        (tmp_path / f"{length}.json").write_text(join(texts))
    result = place(tmp_path, 1)
    expected = {f"{name}{length}" for name in "abc" for length in range(1, len(whole))}
    assert {node for node, _ in where(result)} == expected
    assert {entry["file"] for entry in result["rejected"]} == set(map(str, tmp_path.iterdir()))


def test_damage_is_named_by_its_lines(tmp_path):
    good = export("a", [h100(0, 0)])
    (tmp_path / "a.json").write_text(f'{good}\n\n{{"format":\n"x"\n;\n{{"node": "cut\n')
    (tmp_path / "b.json").write_text(f"[{export('b', [h100(0, 0)])},")
    (tmp_path / "c.json").write_text("{}" * 5000)
    result = place(tmp_path, 1)
    assert where(result) == [("a", 0), ("b", 0)]
    first, second, array, *many = (entry["reason"] for entry in result["rejected"])
    assert "at line 5, in the export from line 3" in first and "from line 6" in second
    assert "array is cut short" in array
    assert len(many) == 1001 and "more of this file's exports are damaged" in many


def bytes_read(daemon):
    return int(Path(f"/proc/{daemon.process.pid}/io").read_text().split()[1])


def test_only_changed_files_are_read_again(serve, tmp_path):
    """With so many files that a look passes over most of them."""
    folder = tmp_path / "many"
    folder.mkdir()

    def write(name, node, sms):
        (folder / name).write_text(export(node, [{**h100(0, 0), "sms": sms}]) + " " * 2000)

    def await_fitting(*nodes):
        expected = [(node, 0) for node in nodes]
        eventually(lambda: where(daemon.call("place", **KERNEL, blocks=264)) == expected)

    for number in range(2100):
        write(f"n{number}", f"n{number}", 132 if number < 2 else 78)
    daemon = serve(flags=["--inventory", folder])
    await_fitting("n0", "n1")
    before = bytes_read(daemon)
    write(".new", "n2", 132)
    (folder / ".new").rename(folder / "n2")
    write("added", "n10a", 132)
    (folder / "n0").unlink()
    await_fitting("n1", "n2", "n10a")
    write("n1", "n1", 114)
    daemon.process.send_signal(signal.SIGHUP)
    await_fitting("n2", "n10a")
    for number in range(100, 200):
        write(f"n{number}", f"n{number}", 66)
    eventually(lambda: daemon.call("status")["inventory"]["kinds"] == 4)
    assert bytes_read(daemon) - before < 2100 * 2000 / 4


def test_a_daemon_follows_its_inventory_away_and_back(serve, inventory):
    def nodes():
        return daemon.call("status")["inventory"].get("nodes")

    (inventory / "link.json").symlink_to(inventory.parent / "target.json")
    daemon = serve(flags=["--inventory", inventory])
    eventually(lambda: nodes() == 4)
    inventory.rename(inventory.parent / "away")
    eventually(lambda: not nodes())
    assert "No such file" in daemon.refusal("place", **KERNEL, blocks=1).message
    (inventory.parent / "away").rename(inventory)
    eventually(lambda: nodes() == 4)
    (inventory.parent / "target.json").write_text(export("n5", []))
    eventually(lambda: nodes() == 5)


def test_a_daemon_reloads_and_evaluates_each_kind_once(serve, inventory):
    daemon = serve(flags=["--inventory", inventory])
    assert len(daemon.call("place", **KERNEL, blocks=1)["fits"]) == 6
    assert daemon.call("status")["counters"]["place_evaluations"] == 4
    assert daemon.call("fit", device="n3/1", **KERNEL, blocks=264)["origin"] == "inventory"
    (inventory / "n3.json").unlink()
    eventually(lambda: where(daemon.occ_json(f"place {KERNEL_FLAGS} --blocks 217")) == [("n4", 0)])


def test_an_export_replaces_its_file_in_one_step(serve, tmp_path):
    path = tmp_path / "out" / "node.json"
    path.parent.mkdir()
    path.write_text(old := '{"format": "occd-inventory", "cut')
    with path.open() as reader:
        serve(gpu("t4")).occ("export --ttl 15m --output", path)
        assert reader.read() == old
    export = json.loads(path.read_text())
    assert (export["format"], export["version"], export["expires"] - export["time"]) == (
        "occd-inventory",
        1,
        900,
    )
    assert list(path.parent.iterdir()) == [path]


def test_bad_input_gets_no_placement(inventory):
    assert (
        "No such file"
        in occ(f"place {KERNEL_FLAGS} --blocks 1 --inventory", inventory / "x", status=2).stderr
    )
    assert (
        occ(f"place {KERNEL_FLAGS} --blocks 1 --sms 999 --inventory", inventory, status=2).stdout
        == ""
    )
