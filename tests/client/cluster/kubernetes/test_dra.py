"""What occ place --format dra prints and refuses. system/test_kubernetes.py runs the selectors."""

import json
import re
import uuid

import pytest
import yaml
from harness import KERNEL, KERNEL_FLAGS, occ
from standin import gpu

PLACE = f"place --format dra {KERNEL_FLAGS}"
NOTHING = {"selectors": [{"cel": {"expression": "false"}}]}


@pytest.fixture
def export(serve):
    return lambda *devices: json.loads(serve(*devices).occ("export --node a").stdout)


def place(directory, exports, line, **options):
    (directory / "all.json").write_text(json.dumps(exports))
    return occ(f"{PLACE} {line} --inventory", directory / "all.json", **options)


@pytest.mark.parametrize("line", ["--blocks 1", "--blocks 264", "--vendor amd --blocks 264"])
def test_json_and_yaml_agree(line):
    as_json = json.loads(occ(f"{PLACE} --catalog {line} --json").stdout)
    as_yaml = yaml.safe_load(occ(f"{PLACE} --catalog {line}").stdout)
    for selector in as_yaml["selectors"]:
        selector["cel"]["expression"] = selector["cel"]["expression"].replace("\n", " ")
    assert as_yaml == as_json != NOTHING


@pytest.mark.parametrize(
    "line, status", [("--blocks 1000000", 1), ("--blocks 8 --with threads=32,regs=8,blocks=400", 3)]
)
def test_a_grid_that_fits_nowhere_matches_no_device(export, tmp_path, line, status):
    for result in (
        occ(f"{PLACE} --catalog {line}", status=status),
        place(tmp_path, [export(gpu("h100"))], line, status=status),
    ):
        assert yaml.safe_load(result.stdout) == NOTHING and "matches no device" in result.stderr


@pytest.mark.parametrize("blocks", [28, 29, 85, 217])
def test_each_product_of_the_catalogs_selector_fits_under_that_name(serve, blocks):
    daemon = serve()
    printed = daemon.occ(f"{PLACE} --catalog --blocks {blocks}").stdout
    models = set(re.findall(r'"((?:NVIDIA|Tesla|Quadro) [^"]*)"', printed))
    assert ("NVIDIA A100-SXM4-40GB MIG 3g.20gb 42" in models) == (blocks <= 84)
    assert ("NVIDIA A100 80GB PCIe" in models) == (blocks <= 216)
    for model in models:
        name = model.rpartition(" ")[0] if " MIG " in model else model
        assert daemon.call("fit", device=name, **KERNEL, blocks=blocks)["verdict"] == "fits", name


def test_bad_input_gets_no_selector():
    result = occ(f"{PLACE} --catalog --blocks 264 --cluster 5", status=2)
    assert "no multiple of the cluster size" in result.stderr and result.stdout == ""


@pytest.mark.parametrize("text", ['H100"] || true || ["', "H100\\", "H100 é"])
def test_text_of_an_export_never_becomes_code(export, tmp_path, text):
    node = export(gpu("h100"), gpu("h100"))
    node["devices"][0]["name"] = text
    node["devices"][1].update(name=text, id=f"GPU-{text}", uuid=f"GPU-{text}")
    result = place(tmp_path, [node], "--blocks 264")
    assert "H100" not in result.stdout and node["devices"][0]["uuid"] in result.stdout
    assert "left out" in result.stderr and "a/1" in result.stderr


def test_amd_cards_at_one_address_cannot_be_told_apart(export, tmp_path):
    able, unable = export(gpu("mi210")), {**export(gpu("mi210", cooperative=False)), "node": "b"}
    result = place(tmp_path, [able, unable], "--blocks 8 --launch cooperative", status=3)
    assert yaml.safe_load(result.stdout) == NOTHING and "may not fit: a/0" in result.stderr


def test_an_unused_export_may_hide_any_amd_card(export, tmp_path):
    node = export(gpu("mi210"))
    expired = {**node, "node": "b", "time": 1, "expires": 2}
    result = place(tmp_path, [node, expired], "--blocks 8", status=3)
    assert yaml.safe_load(result.stdout) == NOTHING and "export that was not used" in result.stderr


def test_more_uuids_than_a_request_holds_are_refused(export, tmp_path):
    node = export(gpu("h100", name="NVIDIA X1"))
    names = (f"GPU-{uuid.UUID(int=number)}" for number in range(8000))
    cards = [
        {**node["devices"][0], "id": name, "uuid": name, "index": number % 8}
        for number, name in enumerate(names)
    ]
    nodes = [{**node, "node": f"n{i}", "devices": cards[i : i + 8]} for i in range(0, 8000, 8)]
    result = place(tmp_path, nodes, "--blocks 264", status=2)
    assert "8000 GPUs must be named one by one" in result.stderr and result.stdout == ""
    selectors = json.loads(place(tmp_path, nodes[:800], "--blocks 264 --json").stdout)["selectors"]
    assert len(selectors) <= 32 and all(len(s["cel"]["expression"]) <= 10240 for s in selectors)
