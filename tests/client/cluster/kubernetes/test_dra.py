"""What occ place --format dra prints and refuses. system/test_kubernetes.py runs the selectors."""

import json
import re
import subprocess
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


# From libdrm 2.4.129's amdgpu.ids and pci.ids. Neither has the MI350P, or the W6600X, which is
# taken to share the id of the W6600.
PCI_IDS = """
    66a1 mi50 mi60 mi60-mi50 pro-vii; 66af radeon-vii; 738c mi100; 740f mi210; 7408 mi250x;
    740c mi250 mi250x-mi250; 74a0 mi300a; 74a1 mi300x; 74a2 mi308x; 74a5 mi325x; 75a8 mi350p;
    75a0 mi350x; 75a3 mi355x; 73bf rx-6800 rx-6800-xt rx-6900-xt; 73a5 rx-6950-xt; 73a3 pro-w6800;
    73ab pro-w6800x; 73a2 pro-w6900x; 73a1 pro-v620; 73e3 pro-w6600 pro-w6600x; 73e1 pro-w6600m;
    73df rx-6700 rx-6700-xt rx-6750-xt rx-6750-gre-12gb rx-6700m rx-6800m rx-6850m-xt;
    73ff rx-6600 rx-6600-xt rx-6600m rx-6600s; 7422 pro-w6400; 7423 pro-w6300 pro-w6300m;
    73ef rx-6650-xt rx-6650m rx-6650m-xt rx-6700s rx-6800s; 745e pro-w7800; 7448 pro-w7900;
    743f rx-6400 rx-6500-xt rx-6450m rx-6500m rx-6550m rx-6550s; 7470 pro-w7700; 7460 pro-v710;
    744c rx-7900-gre rx-7900-xt rx-7900-xtx rx-7900m; 747e rx-7700 rx-7700-xt rx-7800-xt rx-7800m;
    7480 rx-7600 rx-7600-xt rx-7650-gre rx-7600m-xt rx-7600s rx-7700s pro-w7600; 7483 rx-7600m;
    7499 rx-7400; 7489 pro-w7500; 7590 rx-9060 rx-9060-xt; 7550 rx-9070-gre rx-9070 rx-9070-xt;
    7551 ai-pro-r9700; 163f steam-deck; 1681 radeon-660m radeon-680m; 1114 radeon-860m;
    15bf radeon-740m radeon-760m radeon-780m; 150e radeon-880m radeon-890m;
    1586 strix-halo-8040s strix-halo-8050s strix-halo-8060s
"""


def test_each_amd_gpu_of_the_catalog_is_known_by_its_pci_id():
    ids = {name: f"0x{ids[0]}" for ids in map(str.split, PCI_IDS.split(";")) for name in ids[1:]}
    printed = occ(f"{PLACE} --catalog --vendor amd --blocks 1").stdout
    chips = re.findall(r'deviceID in (\[.*\]) \? "(\w+)"', printed)
    archs = {number: arch for numbers, arch in chips for number in json.loads(numbers)}
    rows = [r for r in json.loads(occ("devices --catalog --json").stdout) if r["vendor"] == "amd"]
    assert len(rows) > 100
    for row in rows:
        assert archs.get(ids[re.sub("-[dtqc]px$", "", row["id"])]) == row["arch"], row["id"]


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


def test_an_amd_model_is_admitted_only_where_the_catalog_agrees(export, tmp_path):
    # Cards of the model that have no export may be in the other state of xnack.
    command = "clang-22 -x hip - -nogpulib -nogpuinc --offload-device-only --no-gpu-bundle-output"
    subprocess.run(
        [*command.split(), "-O2", "--offload-arch=gfx90a:xnack+", "-o", tmp_path / ".k"],
        input=b"__attribute__((global)) void step() {}",
        check=True,
    )
    node = export(gpu("mi210", features=":sramecc+:xnack+"))
    result = place(tmp_path, [node], f"--blocks 8 --file {tmp_path}/.k", status=3)
    assert yaml.safe_load(result.stdout) == NOTHING and "may not fit: a/0" in result.stderr
    # The catalog has one entry for 64 to 80 CUs, and the driver publishes the count.
    node = export(gpu("mi300x", name="AMD Instinct MI308X", sms=80, xcds=4))
    assert '"gfx942 spx 80"' in place(tmp_path, [node], "--blocks 80").stdout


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
