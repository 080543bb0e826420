"""occ place --format k8s, against what each node's own daemon answers."""

import json
import shutil
import subprocess

import pytest
import yaml
from harness import KERNEL, KERNEL_FLAGS, occ
from kubernetes_fleet import admits, flags, labels_of, probe, running_fleet
from standin import gpu

SOURCES = ["inventory", "catalog"]
LIGHT = {"threads": 128, "regs": 32}
# The catalog answers for the NVIDIA nodes whose GPUs it lists, and that hold no surprise.
CATALOGUED = {"h100", "h100-probed", "h20", "a100", "two-sizes", "two-archs", "mig"}


@pytest.fixture(scope="module")
def fleet():
    with running_fleet() as running:
        yield running


def admitted(fleet, result):
    return {name for name, labels in fleet.labels.items() if admits(result.stdout, labels)}


QUERIES = [
    *({**KERNEL, "blocks": n} for n in (1, 29, 117, 156, 157, 217, 264, 265, 267, 305)),
    {**KERNEL, "blocks": 264, "launch": "cooperative"},
    {**KERNEL, "blocks": 100, "launch": "cooperative"},
    *({**KERNEL, "blocks": n, "cluster": 4} for n in (8, 216, 220, 256)),
    {**KERNEL, "blocks": 176, "cluster": 4, "sm_margin": 20},
    {**KERNEL, "blocks": 132, "mps_percent": 50},
    {**KERNEL, "blocks": 200, "sms": 100},
    {**KERNEL, "blocks": 200, "with": [{**LIGHT, "blocks": 32}]},
    {**KERNEL, "grid_per_sm": 2},
    {**LIGHT, "grid_per_sm": 16},
    {**LIGHT, "smem": 200 * 1024, "blocks": 78},
    {**LIGHT, "sgprs": 32, "blocks": 600},
    {**LIGHT, "sgprs": 32, "blocks": 1600, "launch": "cooperative"},
]


@pytest.mark.parametrize("query", QUERIES, ids=flags)
def test_a_node_is_admitted_only_if_the_grid_fits_all_its_gpus(fleet, query):
    fitting = {name for name in fleet.daemons if fleet.fits(name, query)}
    result = fleet.place("inventory", flags(query), status=None)
    assert admitted(fleet, result) == fitting
    assert (result.returncode == 0) == bool(fitting)

    found = admitted(fleet, fleet.place("catalog", flags(query), status=None))
    # Only a node's profile shows that it has counted more clusters than the rules assure.
    by_count = {"h100-probed"} if "cluster" in query and "h100" not in fitting else set()
    assert fitting & CATALOGUED - by_count <= found <= fitting


def test_the_designs_example(fleet):
    plain = {"h100", "h100-probed", "no-cooperative"}
    line = f"{KERNEL_FLAGS} --blocks 264"
    assert admitted(fleet, fleet.place("catalog", line)) == plain
    result = fleet.place("inventory", line)
    assert admitted(fleet, result) == plain | {"uncatalogued", "stalls", "mi300x", "two-vendors"}
    assert "only some fit: falls-short and 3 more" in result.stderr


@pytest.mark.parametrize("source", SOURCES)
def test_json_and_yaml_agree(fleet, source):
    for blocks, status in ((1, 0), (10**6, 1)):
        line = f"{KERNEL_FLAGS} --blocks {blocks}"
        as_json = json.loads(fleet.place(source, line, "--json", status=status).stdout)
        assert yaml.safe_load(fleet.place(source, line, status=status).stdout) == as_json


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    "more, status", [("--blocks 1000000", 1), ("--blocks 8 --with threads=32,regs=8,blocks=400", 3)]
)
def test_a_grid_that_fits_nowhere_matches_no_node(fleet, source, more, status):
    result = fleet.place(source, f"{KERNEL_FLAGS} {more}", status=status)
    assert admitted(fleet, result) == set() and not admits(result.stdout, {})
    assert "matches no node" in result.stderr


def test_an_inventory_without_a_whole_node_matches_none(fleet, tmp_path):
    line = f"place --format k8s {KERNEL_FLAGS} --blocks 264 --inventory"
    assert admitted(fleet, occ(line, tmp_path, status=1)) == set()
    shutil.copy(fleet.inventory / "two-sizes.json", tmp_path)
    expired = {**json.loads((fleet.inventory / "h100.json").read_text()), "time": 1, "expires": 2}
    (tmp_path / "h100.json").write_text(json.dumps(expired))
    result = occ(line, tmp_path, status=1)
    assert admitted(fleet, result) == set()
    assert "expired" in result.stderr and "only some fit: two-sizes\n" in result.stderr


def test_an_affinity_follows_the_node_and_not_its_old_export(fleet, serve):
    affinity = fleet.place("inventory", f"{KERNEL_FLAGS} --blocks 264").stdout
    daemon = serve(gpu("h100", name="NVIDIA H200"))
    probe(daemon)
    assert admits(affinity, labels_of(daemon))
    daemon.node.devices[0].dead_sms = 1
    daemon.node.write()
    probe(daemon)
    assert not admits(affinity, labels_of(daemon))


@pytest.mark.parametrize("source", SOURCES)
def test_a_node_under_mps_needs_the_pods_share(fleet, serve, source):
    line = f"{KERNEL_FLAGS} --blocks 100"
    plain, shared = (fleet.place(source, line, *more).stdout for more in ([], ["--mps-percent=50"]))
    by_device_plugin = {**fleet.labels["h100"], "nvidia.com/mps.capable": "true"}
    assert not admits(plain, by_device_plugin) and admits(shared, by_device_plugin)
    assert admits(plain, {**by_device_plugin, "nvidia.com/mps.capable": "false"})
    assert not admits(plain, labels_of(serve(gpu("h100", mps=True))))


def test_a_services_inventory(fleet, serve):
    line = f"{KERNEL_FLAGS} --blocks 264"
    daemon = serve(flags=["--inventory", fleet.inventory])
    assert daemon.occ(f"place --format k8s {line}").stdout == fleet.place("inventory", line).stdout


@pytest.mark.parametrize("source", SOURCES)
def test_each_architecture_is_judged_by_its_own_image(fleet, source, tmp_path):
    (tmp_path / "log").write_text(
        "".join(
            f"ptxas info    : Compiling entry function 'step' for '{arch}'\n"
            f"ptxas info    : Used {regs} registers, used 1 barriers\n"
            for arch, regs in (("sm_80", 64), ("sm_90", 128))
        )
    )
    # Four blocks on each of an A100's 108 SMs, and two on each of an H100's 132.
    result = fleet.place(source, "--threads 256 --blocks 432 --as-shown --file", tmp_path / "log")
    assert admitted(fleet, result) == {"a100"}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    "target, nodes",
    [
        ("gfx90a", {"xnack-on", "xnack-off"}),
        ("gfx90a:xnack+", {"xnack-on"}),
        ("gfx942:xnack-", {"mi300x", "mi300x-cpx"}),
    ],
)
def test_an_image_for_one_mode_goes_to_gpus_in_that_mode(fleet, source, target, nodes, tmp_path):
    subprocess.run(
        ["clang-22", "-x", "hip", "-", "-nogpulib", "-nogpuinc", "--offload-device-only", "-O2"]
        + ["--no-gpu-bundle-output", f"--offload-arch={target}", "-o", tmp_path / "k.hsaco"],
        input=b"__attribute__((global)) void step() {}",
        check=True,
    )
    result = fleet.place(source, "--threads 256 --blocks 38 --file", tmp_path / "k.hsaco")
    assert admitted(fleet, result) == nodes


def test_a_count_of_sms_does_not_stand_for_the_smaller_cards_of_a_range(fleet, serve):
    small = labels_of(serve(gpu("mi300x", name="AMD Instinct MI308X", sms=64, xcds=4)))
    line = f"--vendor amd {KERNEL_FLAGS} --blocks 64"
    assert admits(fleet.place("catalog", line).stdout, small)
    assert not admits(fleet.place("catalog", f"{line} --sms 80").stdout, small)


def test_the_catalog_of_another_vendor(fleet):
    result = fleet.place("catalog", f"--vendor amd {KERNEL_FLAGS} --blocks 105")
    assert admitted(fleet, result) == {"mi300x"}


@pytest.mark.parametrize(
    "line, cause",
    [
        ("--catalog", "--catalog needs --format k8s"),
        ("--format k8s --vendor amd", "--vendor needs --catalog"),
        ("--format k8s", "no inventory"),
        ("--format k8s --catalog --cluster 5", "no multiple of the cluster size"),
        ("--format yaml", "k8s"),
    ],
)
def test_bad_input_gets_no_affinity(fleet, line, cause):
    result = fleet.daemons["no-gpu"].occ(f"place {KERNEL_FLAGS} --blocks 264 {line}", status=2)
    assert cause in result.stderr and result.stdout == ""
