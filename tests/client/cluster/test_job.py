"""occ place --job and --occd-fit=job=. An SM holds two blocks of 1,024 threads."""

import json
import re
import subprocess

import pytest
import yaml
from harness import occ
from kubernetes_fleet import PREFIX, admits, running_fleet
from recordings import H100, MI300X, Gpu, Launch, record
from standin import gpu

H20 = Gpu("NVIDIA H20", 9, 0, 78)
SYNCED = {"synced": {"waits": "grid_sync"}, "polls": {"waits": "polls"}}
OTHER_GRIDS = "A library may choose others there, which a record from that model settles"


@pytest.fixture(scope="module")
def fleet():
    cards = {name: [gpu(name)] for name in ("h100", "h20", "a100", "mi300x")}
    cards |= {"mixed": [gpu("h20"), gpu("h100")], "no-gpu": []}
    cards |= {"h200": [gpu("h100", name="NVIDIA H200")]}
    with running_fleet(lambda: {name: (each, None) for name, each in cards.items()}) as running:
        yield running


def job(folder, blocks, on=H100, name="synced", **more):
    folder.mkdir(exist_ok=True)
    launches = [Launch(name, (blocks, 1, 1), (1024, 1, 1)), Launch("plain", (99999, 1, 1))]
    (folder / f"{on.name}.jsonl").write_bytes(record(launches, on, kernels=SYNCED, **more))
    return folder


def verdicts(fleet, *arguments, status=0):
    result = fleet.place("inventory", "--json --job", *arguments, form="list", status=status)
    placed = json.loads(result.stdout)
    del placed["rejected"]
    return {f"{gpu['node']}/{gpu['index']}": key for key in placed for gpu in placed[key]}


def fitting(fleet, *arguments):
    return {name for name, verdict in verdicts(fleet, *arguments).items() if verdict == "fits"}


@pytest.mark.parametrize(("name", "blocks"), [("synced", 156), ("synced", 264), ("polls", 200)])
def test_each_gpu_gets_the_verdict_of_an_audit_on_it(fleet, tmp_path, name, blocks):
    found = verdicts(fleet, job(tmp_path, blocks, name=name))
    assert found.pop("mi300x/0") == "does_not_fit" and len(found) == 6
    for device, verdict in found.items():
        node, index = device.split("/")
        line = f"audit {tmp_path} --device {fleet.ids[node][int(index)]}"
        status = fleet.daemons[node].occ(line, status=None).returncode
        assert verdict == {0: "fits", 1: "does_not_fit", 3: "uncertain"}[status], device
    assert found["h100/0"] == "fits" and (found["h20/0"] == "fits") == (blocks == 156)


def test_the_list_names_the_launch_and_what_is_assumed(fleet, tmp_path):
    result = fleet.place("inventory", "--job", job(tmp_path, 264), form="list")
    assert "'synced' is too large: of its 264 blocks, at most 156 can be resident" in result.stdout
    assert "recorded on another vendor's GPUs" in result.stdout
    assert result.stderr.count(OTHER_GRIDS) == 1


def test_a_record_from_a_model_settles_its_grids(fleet, tmp_path):
    assert "h20/0" not in fitting(fleet, job(tmp_path, 264))
    found = fitting(fleet, job(tmp_path, 156, on=H20))
    # The A100 has no record of its own, so both count there.
    assert {"h20/0", "mixed/0", "h100/0"} <= found and "a100/0" not in found
    # An H200 has the H100's SMs, but a library may tell them apart.
    found = fitting(fleet, job(tmp_path, 300, on=Gpu("NVIDIA B200", 10, 0, 148), finished=False))
    assert "h100/0" in found and "h200/0" not in found


def test_a_job_with_no_wait_still_needs_its_vendors_gpu(fleet, tmp_path):
    assert fitting(fleet, job(tmp_path, 9999, on=MI300X, name="other")) == {"mi300x/0"}


def test_the_audits_options_apply(fleet, tmp_path):
    job(tmp_path, 264)
    assert "fits" not in verdicts(fleet, tmp_path, "--sm-margin", 1, status=1).values()
    assert "h20/0" in fitting(fleet, tmp_path, "--independent", "synced")
    assert "fits" not in verdicts(fleet, tmp_path, "--persistent", "plain", status=1).values()


def test_a_handle_may_stand_for_a_glob(fleet, tmp_path):
    job(tmp_path, 264, name="void gemm<" + "tile, " * 200 + "1>()")
    handle = re.search(r"@\w+", occ("inspect", tmp_path).stdout)[0]
    assert "h20/0" in fitting(fleet, tmp_path)
    assert verdicts(fleet, tmp_path, "--persistent", handle)["h20/0"] == "does_not_fit"
    refused = fleet.place("inventory", "--job", tmp_path, "--independent=@0", status=2)
    assert "no kernel has the handle" in refused.stderr


def test_a_record_that_lost_launches_fits_nowhere(fleet, tmp_path):
    assert "fits" not in verdicts(fleet, job(tmp_path, 8, lost=1), status=3).values()


@pytest.mark.parametrize("source", ["inventory", "catalog"])
def test_an_affinity_and_a_selector(fleet, tmp_path, source):
    affinity = fleet.place(source, "--job", job(tmp_path, 264)).stdout
    assert {name for name in fleet.labels if admits(affinity, fleet.labels[name])} == {
        "h100",
        "h200",
    }
    selector = fleet.place(source, "--job", tmp_path, form="dra").stdout
    assert '"NVIDIA H100 80GB HBM3"' in selector and '"NVIDIA H20"' not in selector
    nowhere = fleet.place(source, "--job", tmp_path, "--persistent=plain", form="dra", status=1)
    assert yaml.safe_load(nowhere.stdout) == {"selectors": [{"cel": {"expression": "false"}}]}


def test_the_catalog_of_the_jobs_vendor(fleet, tmp_path):
    affinity = fleet.place("catalog", "--job", job(tmp_path, 304, on=MI300X)).stdout
    assert {name for name in fleet.labels if admits(affinity, fleet.labels[name])} == {"mi300x"}


def test_a_build_for_one_mode_keeps_the_job_to_that_mode(fleet, tmp_path):
    command = "clang-22 -x hip - -nogpulib -nogpuinc --offload-device-only --no-gpu-bundle-output"
    subprocess.run(
        [*command.split(), "-O2", "--offload-arch=gfx942:xnack+", "-o", tmp_path / "k.hsaco"],
        input=b"__attribute__((global)) void step() {}",
        check=True,
    )
    line = "--job", job(tmp_path / "job", 8, on=MI300X), "--job", tmp_path / "k.hsaco"
    affinity, labels = fleet.place("catalog", *line).stdout, fleet.labels["mi300x"]
    assert not admits(affinity, labels)
    assert admits(affinity, {**labels, PREFIX + "mode": "sramecc-on.xnack-on"})


def test_slurm_plans_and_checks_a_job(fleet, tmp_path):
    job(tmp_path / "my job", 264)
    option = "job=my job,independent=a b", "--directory", tmp_path
    sinfo = "mixed gpu:h20:1,gpu:h100:1\nh20 gpu:1\nmi300x gpu:1\n"
    plan = occ("slurm plan --inventory", fleet.inventory, *option, input=sinfo)
    assert plan.stdout == "occd1;nodes=mixed fits=h100:1 others=1 features=\n"

    def check(device, status):
        env = {"CUDA_VISIBLE_DEVICES": device, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
        return fleet.daemons["mixed"].occ("slurm check", *option, env=env, status=status).stdout

    assert check("1", 0) == "" and "NVIDIA H20" in check("1,0", 1)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--job {}/k.log", "--job has no launch"),
        ("--job {}/missing", "No such file"),
        ("--persistent k --threads 32 --regs 32 --blocks 1", "need --job"),
    ],
)
def test_bad_input_gets_no_affinity(fleet, tmp_path, line, cause):
    log = "ptxas info : Compiling entry function 'k' for 'sm_90'\nptxas info : Used 8 registers\n"
    (tmp_path / "k.log").write_text(log)
    result = fleet.place("inventory", line.format(tmp_path), status=2)
    assert cause in result.stderr and result.stdout == ""
