"""GPUs that the kernel driver lists and the runtime does not."""

import ctypes
import json
import sqlite3

import pytest
from harness import KERNEL, KERNEL_FLAGS, NO_GPU, eventually, occ_json
from standin import Node, gpu, mig, partitions

BY_PCI = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
FIT = f"fit {KERNEL_FLAGS} --blocks 1 --device"


def eight(absent=3, **state):
    state = state or {"unlisted": True}
    return Node(*(gpu("h100", **(state if n == absent else {})) for n in range(8)))


def meaning(daemon, name, **env):
    """The position of the GPU that answers among the scripted ones, or else the refusal."""
    result = daemon.occ(f"{FIT} {name} --json", env=env, status=None)
    if result.returncode:
        assert result.returncode in (2, 4), result.stdout
        return result.stderr
    return [gpu.uuid for gpu in daemon.node.devices].index(json.loads(result.stdout)["device"])


def make_files(node, *names):
    for name in names:
        (node.sysroot / name).parent.mkdir(parents=True, exist_ok=True)
        (node.sysroot / name).touch()


def enter_container(node):
    (node.sysroot / "proc/self/ns").mkdir(parents=True)
    (node.sysroot / "proc/self/ns/pid").symlink_to("pid:[4026532001]")


def test_one_of_eight_is_named_everywhere(serve):
    daemon = serve(eight())
    absent = daemon.node.devices[3]
    status = daemon.settle()
    [problem] = status["problems"]
    assert all(word in problem for word in (absent.pci, "H100", "missing", "dmesg"))
    assert (status["healthy"], status["vendors"][0]["devices"]) == (False, 7)
    assert [gpu["uuid"] for gpu in status["missing_gpus"]] == [absent.uuid]
    assert "NOT HEALTHY: 7 GPUs, and 1 missing" in daemon.occ("status", status=1).stdout
    assert absent.pci in daemon.occ("devices").stderr and absent.pci in daemon.log()
    assert "occd_missing_gpus 1\n" in daemon.occ("metrics").stdout
    daemon.occ("rescan", status=1)

    absent.unlisted = False
    daemon.node.write()
    assert daemon.occ_json("rescan")["healthy"]
    assert meaning(daemon, 3) == 3


@pytest.mark.parametrize("env", [{}, BY_PCI])
def test_the_others_keep_their_ordinals(serve, env):
    daemon = serve(eight())
    absent, others = daemon.node.devices[3], [0, 1, 2, 4, 5, 6, 7]
    assert [meaning(daemon, n, **env) for n in others] == others
    assert [(d["index"], d["ordinal"]) for d in daemon.call("devices")] == [(n, n) for n in others]
    for name in (3, absent.uuid, absent.pci):
        assert f"{absent.pci} (NVIDIA H100 80GB HBM3) is missing" in meaning(daemon, name, **env)
    assert "is missing" in meaning(daemon, 1, CUDA_VISIBLE_DEVICES="7,3", **env)
    assert meaning(daemon, 1, CUDA_VISIBLE_DEVICES="3,7", **env) == 7


def test_nothing_fits_on_it_over_the_wire(serve):
    daemon = serve(
        gpu("h100", unlisted=True), gpu("h100"), gpu("mi300x", unlisted=True), gpu("mi210")
    )
    for index, more in ("0", {}), ("0", {"sms": 132}), ("2", {}):
        refusal = daemon.refusal("fit", **KERNEL, blocks=1, device=index, **more)
        assert refusal.code == NO_GPU and "leaves it out" in refusal.message
        assert "leaves it out" in daemon.refusal("probe", kind="capacity", device=index).message
    assert daemon.refusal("devices", device="0").code == NO_GPU
    assert daemon.call("fit", **KERNEL, blocks=1, device="3")["arch"] == "gfx90a"


@pytest.mark.parametrize("other", ["t4", "mi210"])
def test_a_command_about_every_gpu_does_not_pass_without_one(serve, other):
    daemon = serve(gpu("t4", sms=2, free_memory=1 << 20), gpu(other, unlisted=True))
    daemon.occ(f"fit --all {KERNEL_FLAGS} --blocks 1", status=3)
    assert "INCOMPLETE" in daemon.occ("selftest", status=4).stdout


def test_an_ordinal_that_a_job_may_count_otherwise_is_ambiguous(serve):
    """A job whose runtime lacks the same GPU takes the next for each one after it."""
    daemon = serve(gpu("mi100"), gpu("mi300x", unlisted=True), gpu("mi210"), gpu("mi50"))
    assert [meaning(daemon, n) for n in (0, 3)] == [0, 3]
    assert "gfx942" in meaning(daemon, 1) and "too old" in meaning(daemon, 1)
    assert "ambiguous" in meaning(daemon, 2)
    assert "ambiguous" in meaning(daemon, 0, ROCR_VISIBLE_DEVICES="2")
    assert meaning(daemon, 0, ROCR_VISIBLE_DEVICES=daemon.node.devices[2].uuid) == 2
    ids = [gpu.uuid for gpu in daemon.node.devices]
    assert "ambiguous" in meaning(daemon, 1, ROCR_VISIBLE_DEVICES=f"{ids[1]},{ids[2]},{ids[0]}")


def test_in_cudas_default_order_a_missing_model_may_be_any_ordinal(serve):
    daemon = serve(gpu("h100"), gpu("b200", unlisted=True))
    assert "ambiguous" in meaning(daemon, 0)
    assert meaning(daemon, 0, **BY_PCI) == 0


@pytest.mark.parametrize("same", [{}, {"pci": "0000:c1:00.0"}])
def test_a_missing_partition(serve, same):
    parts = partitions("mi300x", "QPX", **same)
    parts[3].unlisted = True
    [missing] = serve(parts).settle()["missing_gpus"]
    assert (missing["ordinal"], missing["device_file"]) == (3, "/dev/dri/renderD131")


def test_a_whole_gpu_beside_mig_instances(serve):
    daemon = serve(mig("a100", ("3g.40gb", 42), ("2g.20gb", 28)), gpu("t4", unlisted=True))
    assert [gpu["name"] for gpu in daemon.settle()["missing_gpus"]] == ["Tesla T4"]


def test_a_probe_finds_a_gpu_after_a_missing_one(serve):
    daemon = serve(gpu("mi300x", unlisted=True), gpu("mi210", sms=8), gpu("mi100", sms=4))
    result = daemon.call(
        "probe", kind="capacity", device="1", shapes=[{"threads": 1024, "regs": 32}]
    )
    assert result["measurements"][0]["count"] == 2 * 8


def test_it_keeps_its_place_across_a_restart_from_the_cache(serve):
    daemon = serve(gpu("h100", unlisted=True), gpu("h100"))
    daemon.settle()
    daemon.call("pause")
    daemon.restart()
    assert "dmesg" in meaning(daemon, 0)
    assert [(d["index"], d["origin"]) for d in daemon.call("devices")] == [(1, "cached")]
    with sqlite3.connect(daemon.db) as db:
        assert db.execute("SELECT count(*) FROM devices").fetchone() == (2,)


def test_a_cache_with_a_missing_gpu_is_not_trusted(serve):
    daemon = serve(gpu("h100", unlisted=True), gpu("h100"), start=False)
    make_files(daemon.node, "proc/driver/nvidia/version")
    daemon.start().call("rescan")
    daemon.stop()
    daemon.node.devices[0].unlisted = False
    daemon.node.fault("cuInit", "slow", 300).write()
    assert meaning(daemon.start(), 0) == 0


def test_exports_do_not_renumber_or_hide_it(serve, tmp_path):
    daemon = serve(eight(absent=0))
    export = daemon.occ(f"export --node a --output {tmp_path}/a.json")
    assert "is missing" in export.stderr
    placed = occ_json(f"place {KERNEL_FLAGS} --blocks 264 --inventory {tmp_path}/a.json")
    assert [entry["index"] for entry in placed["fits"]] == [1, 2, 3, 4, 5, 6, 7]
    assert "state=unconfirmed" in daemon.occ("export --format nfd").stdout
    assert daemon.occ("export --format slurm", status=4).stdout == ""


def test_slurms_check_fails_only_the_task_that_has_it(serve):
    daemon, check = serve(eight()), "slurm check threads=256,regs=96,blocks=264"
    for devices in ("0", "4,5", "7"):
        result = daemon.occ(check, env={"CUDA_VISIBLE_DEVICES": devices, **BY_PCI})
        assert (result.stdout, result.stderr) == ("264\n", "")
    result = daemon.occ(check, env={"CUDA_VISIBLE_DEVICES": "2,3", **BY_PCI}, status=1)
    assert "is missing" in result.stderr


def test_without_the_library_the_message_says_how_to_name_it(serve):
    daemon, remedy = serve(Node(gpu("h100"), gpu("h100"), missing=("cuda",))), "LD_LIBRARY_PATH"
    [problem] = daemon.settle()["problems"]
    assert remedy in problem and all(gpu.pci in problem for gpu in daemon.node.devices)
    assert remedy in meaning(daemon, 0)
    assert remedy in daemon.occ("devices", status=4).stderr


def test_mig_does_not_excuse_a_missing_libcuda(serve):
    daemon = serve(Node(mig("a100", ("3g.40gb", 42)), missing=("cuda",)))
    assert "libcuda.so.1 is not installed" in daemon.settle()["problems"][0]


@pytest.mark.parametrize(("absent", "prefix"), [(0, "hip"), (1, "cuda")])
def test_a_vendor_without_devices_beside_the_other(serve, absent, prefix):
    node = Node(gpu("h100"), gpu("mi300x"))
    node.devices[absent].unlisted = True
    daemon = serve(node)
    [problem] = daemon.settle()["problems"]
    assert node.devices[absent].pci in problem
    assert "could not list" in meaning(daemon, 0)
    assert node.devices[absent].pci in daemon.occ("export").stderr
    assert meaning(daemon, f"{prefix}:0") == 1 - absent
    slurms = {"CUDA_VISIBLE_DEVICES": "0", "ROCR_VISIBLE_DEVICES": "0"}
    check = daemon.occ("slurm check threads=256,regs=96,blocks=1", env=slurms, status=1)
    assert "could not list" in check.stderr


@pytest.mark.root
def test_a_device_file_of_another_group_is_the_cause(serve):
    daemon = serve(gpu("h100", forbidden=True), gpu("h100"), start=False)
    make_files(daemon.node, "dev/nvidiactl", "dev/nvidia0", "dev/nvidia1")
    (daemon.node.sysroot / "dev/nvidia0").chmod(0)
    daemon.options["preexec_fn"] = drop_dac_override
    assert "may not open /dev/nvidia0" in daemon.start().settle()["problems"][0]


def drop_dac_override():
    capbset_drop, dac_override = 24, 1
    assert ctypes.CDLL(None).prctl(capbset_drop, dac_override) == 0


@pytest.mark.parametrize(
    "make",
    [
        lambda: eight(forbidden=True),
        lambda: eight(unlisted=True, excluded=True),
        lambda: Node(mig("a100")),
        lambda: Node(mig("a100"), gpu("t4"), mig("a100", ("3g.40gb", 42))),
        lambda: Node(mig("a100"), gpu("t4")).fault("nvmlDeviceGetMinorNumber", "error", 3),
        lambda: Node(gpu("h100"), gpu("mi210"), missing=("sysfs",)),
    ],
    ids=["cgroup", "excluded", "no instance", "mixed MIG", "no minor", "gVisor"],
)
def test_no_false_alarm(serve, make):
    assert serve(make()).settle()["problems"] == []


@pytest.mark.parametrize(
    ("preset", "files"),
    [("h100", ["dev/nvidiactl", "dev/nvidia1"]), ("mi210", ["dev/kfd", "dev/dri/renderD129"])],
)
def test_a_container_counts_only_the_gpus_that_it_was_given(serve, preset, files):
    daemon = serve(gpu(preset, unlisted=True), gpu(preset), start=False)
    make_files(daemon.node, *files)
    assert daemon.start().settle()["problems"] == []
    assert meaning(daemon, 0) == 1


def test_a_container_without_gpus_on_a_node_with_some(serve):
    node = Node(gpu("h100", unlisted=True), gpu("mi210", unlisted=True), missing=("cuda", "nvml"))
    daemon = serve(node, start=False)
    enter_container(node)
    assert daemon.start().settle()["problems"] == []


def test_a_gvisor_sandbox_with_gpus_needs_the_library(serve):
    daemon = serve(Node(gpu("h100"), missing=("sysfs", "cuda")), start=False)
    make_files(daemon.node, "proc/driver/nvidia/params")
    assert daemon.start().settle()["problems"] == []
    make_files(daemon.node, "dev/nvidiactl")
    [problem] = eventually(lambda: daemon.call("status")["problems"])
    assert "LD_LIBRARY_PATH" in problem
