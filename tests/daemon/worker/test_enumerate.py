"""The shipped worker lists devices: through the stand-ins, and through the real libraries."""

import os
import signal
import subprocess
from pathlib import Path

import msgpack
import pytest
from jobs import WORKER, Job, devices, run
from standin import GIB, gpu, mig, partitions

EQUAL_UUID = "GPU-0123456789abcdef"


def test_an_nvidia_gpu_has_its_live_properties(make_node):
    node = make_node(gpu("h100", device_minor=5, uuid="GPU-0a1b2c3d-0001-4ff2-8003-deadbeef00ff"))
    assert devices(node, "nvidia") == [
        {
            "name": "NVIDIA H100 80GB HBM3",
            "vendor": "nvidia",
            "arch": "sm_90",
            "sms": 132,
            "uuid": "GPU-0a1b2c3d-0001-4ff2-8003-deadbeef00ff",
            "pci": "0000:1a:00.0",
            "ordinal": 0,
            "driver": "580.65.06, CUDA 13.0",
            "memory": 80 * GIB,
            "device_file": "/dev/nvidia5",
            "cooperative": True,
            "clusters": True,
            "pdl": True,
            "threads_per_sm": 2048,
            "threads_per_block": 1024,
            "regs_per_sm": 65536,
            "regs_per_block": 65536,
            "smem_per_sm": 233472,
            "smem_per_block": 232448,
            "smem_reserved": 1024,
            "blocks_per_sm": 32,
        }
    ]
    assert not [call for call in node.calls() if "Ctx" in call]


@pytest.mark.parametrize("hip", ["5.2.21153", "6.3.42134", "7.0.51831"])
def test_an_amd_gpu_has_only_the_figures_that_can_be_trusted(make_node, hip):
    node = make_node(gpu("mi300x", uuid=EQUAL_UUID), hip=hip)
    assert devices(node, "amd") == [
        {
            "name": "AMD Instinct MI300X",
            "vendor": "amd",
            "arch": "gfx942",
            "target": "gfx942:sramecc+:xnack-",
            "sms": 304,
            "xcds": 8,
            "uuid": EQUAL_UUID,
            "pci": "0000:1a:00.0",
            "ordinal": 0,
            "driver": f"6.14.14, HIP {hip}",
            "memory": 192 * GIB,
            "device_file": "/dev/dri/renderD128",
            "cooperative": True,
            "clusters": False,
            "pdl": False,
            "threads_per_block": 1024,
        }
    ]
    assert "hipSetDevice" not in node.calls()


def test_inherited_variables_hide_nothing(make_node):
    node = make_node([gpu("a100") for _ in range(8)], gpu("mi210"), gpu("rx7900xtx"))
    names = [f"{runtime}_VISIBLE_DEVICES" for runtime in ("CUDA", "HIP", "ROCR")]
    hiding = dict.fromkeys([*names, "GPU_DEVICE_ORDINAL", "ROC_GLOBAL_CU_MASK"], "1")
    found = devices(node, "nvidia", **hiding) + devices(node, "amd", **hiding)
    assert [(d["uuid"], d["sms"]) for d in found] == [(d.uuid, d.sms) for d in node.devices]
    assert [d["ordinal"] for d in found] == [*range(8), 0, 1]


def under_mps(node):
    return [device.get("mps", False) for device in devices(node, "nvidia")]


@pytest.mark.parametrize("other", [gpu("t4"), mig("a100", ("3g.40gb", 42))], ids=["whole", "mig"])
def test_mps_shows_by_its_clients_or_its_daemon_and_is_left_alone(make_node, other):
    node = make_node(gpu("t4", mps=True), other)
    assert under_mps(node) == [True, False]
    with node.start_mps() as control:
        assert under_mps(node) == [True, True]
        control.setblocking(False)
        with pytest.raises(BlockingIOError):
            control.accept()


@pytest.mark.parametrize("kind", ["file", "pipe", "dead socket", "link"])
def test_a_control_file_without_a_daemon_is_no_mps(make_node, tmp_path, kind):
    node = make_node(gpu("t4"))
    path = node.directory / "mps/control"
    with node.start_mps() as control:
        if kind == "dead socket":
            control.close()
        else:
            live = path.rename(tmp_path / "other")
            {
                "file": path.touch,
                "pipe": lambda: os.mkfifo(path),
                "link": lambda: path.symlink_to(live),
            }[kind]()
        assert under_mps(node) == [False]


def test_a_mig_slot_that_nvml_calls_invalid_is_skipped(make_node):
    node = make_node(mig("a100", ("3g.40gb", 42), ("2g.20gb", 28)))
    node.fault("nvmlDeviceGetMigDeviceHandleByIndex", "error", 2, nth=3)
    assert [device["sms"] for device in devices(node, "nvidia")] == [42, 28]


def test_mig_instances_and_the_whole_gpus_beside_them_are_found(make_node):
    small = [("1g.10gb", 14)] * 7
    node = make_node(gpu("t4"), mig("a100", ("3g.40gb", 42), ("2g.20gb", 28)), mig("a100", *small))
    found = devices(node, "nvidia")
    expected = [node.devices[0], *node.devices[1].instances, *node.devices[2].instances]
    assert [(d["uuid"], d["pci"], d["sms"]) for d in found] == [
        (d.uuid, d.pci, d.sms) for d in expected
    ]
    assert [d.get("partition") for d in found[:4]] == [None, "3g.40gb", "2g.20gb", "1g.10gb"]
    assert [d.get("ordinal") for d in found] == [None, 0] + [None] * 8
    assert len({pid for pid, call in node.log() if call == "cuDeviceGetName"}) == 10


def test_a_unit_that_may_not_be_opened_is_left_out(make_node):
    node = make_node(gpu("t4", forbidden=True), mig("a100", ("3g.40gb", 42), ("2g.20gb", 28)))
    node.devices[1].instances[0].forbidden = True
    answer = run(node, {"vendor": "nvidia"})
    assert [d["sms"] for d in answer.all("device")] == [28]
    assert node.devices[1].instances[0].uuid in answer.done["notes"][0]


def test_mig_mode_without_instances_is_no_device(make_node):
    done = run(make_node(mig("a100")), {"vendor": "nvidia"}).done
    assert (done["outcome"], done["notes"]) == (
        "no_device",
        ["GPU 0 is in MIG mode and has no instance"],
    )


def test_a_child_that_crashes_fails_the_enumeration(make_node):
    node = make_node(mig("a100", ("3g.40gb", 42))).fault("cuDeviceGetName", "crash")
    done = run(node, {"vendor": "nvidia"}).done
    assert done["outcome"] == "failed"
    assert node.devices[0].instances[0].uuid in done["message"]


def test_without_nvml_cuda_alone_answers(make_node):
    node = make_node(mig("a100", ("3g.40gb", 42), ("2g.20gb", 28)), missing=("nvml",))
    answer = run(node, {"vendor": "nvidia"})
    (device,) = answer.all("device")
    assert device["uuid"] == node.devices[0].instances[0].uuid
    assert device["driver"] == "580.65.06, CUDA 13.0"
    assert "NVML" in answer.done["notes"][0]


def test_a_driver_that_knows_no_clusters_still_lists(make_node):
    (device,) = devices(make_node(gpu("v100"), cuda=11040, driver="470.82"), "nvidia")
    assert (device["clusters"], device["driver"]) == (False, "470.82, CUDA 11.4")


@pytest.mark.parametrize("same", [{}, {"pci": "0000:c1:00.0"}])
def test_partitions_with_equal_uuids_stay_apart(make_node, same):
    node = make_node(gpu("mi210"), partitions("mi300x", "QPX", uuid=EQUAL_UUID, **same))
    found = devices(node, "amd")[1:]
    assert [(d["ordinal"], d["uuid"], d["partition"], d["sms"], d["xcds"]) for d in found] == [
        (ordinal, EQUAL_UUID, "QPX", 76, 2) for ordinal in (1, 2, 3, 4)
    ]
    assert [d["device_file"] for d in found] == [f"/dev/dri/renderD{n}" for n in range(129, 133)]


@pytest.mark.parametrize("missing", [(), ("sysfs",)])
@pytest.mark.parametrize("counts_cus", [False, True])
def test_rdna_is_counted_in_wgps(make_node, missing, counts_cus):
    node = make_node(gpu("strixhalo", counts_cus=counts_cus), missing=missing)
    (device,) = devices(node, "amd")
    assert device["sms"] == 20
    assert "uuid" not in device


@pytest.mark.parametrize("missing", [(), ("sysfs",)])
def test_gfx1250_has_whole_cus(make_node, missing):
    (device,) = devices(make_node(gpu("mi355x", arch="gfx1250"), missing=missing), "amd")
    assert device["sms"] == 256


def test_a_name_is_made_safe(make_node):
    node = make_node(gpu("t4", name=b"T\xff\x1b[2J4"), gpu("mi210", name=""))
    assert devices(node, "nvidia")[0]["name"] == "T??[2J4"
    assert devices(node, "amd")[0]["name"] == "gfx90a"


@pytest.mark.parametrize("hip", ["5.2.21153", "7.0.51831"])
@pytest.mark.parametrize("vendor", ["nvidia", "amd"])
def test_no_device_is_an_ordinary_outcome(make_node, vendor, hip):
    assert run(make_node(hip=hip), {"vendor": vendor}).done["outcome"] == "no_device"


@pytest.mark.parametrize(("vendor", "preset"), [("nvidia", "h100"), ("amd", "mi300x")])
def test_an_error_in_any_call_is_reported_with_its_name(make_node, vendor, preset):
    node = make_node(gpu(preset))
    devices(node, vendor)
    calls = {call for call in node.calls() if not call.startswith("nvml")}
    assert len(calls) >= 9
    for call in calls:
        node.faults.clear()
        done = run(node.fault(call, "error", 999), {"vendor": vendor}).done
        assert done["outcome"] == "failed"
        assert done["message"].startswith(f"{call}: ") and done["message"].endswith("(999)")
        assert "unknown" in done["message"].lower()


def test_a_crash_sends_no_done(make_node):
    answer = run(make_node(gpu("t4")).fault("cuInit", "crash"), {"vendor": "nvidia"})
    assert (answer.messages, answer.status) == ([], -signal.SIGSEGV)


def test_a_damaged_library_is_a_failure_not_an_absence(tmp_path):
    (tmp_path / "libcuda.so.1").write_bytes(b"\x7fELF")
    done = Job({"vendor": "nvidia"}, {"LD_LIBRARY_PATH": str(tmp_path)}).finish().done
    assert done["outcome"] == "failed"
    assert str(tmp_path) in done["message"]


def test_the_toolkits_stub_is_no_library(make_node, tmp_path):
    """Without a whole toolkit there is no stub, and the stand-in gives its error instead."""
    env = make_node().fault("cuInit", "error", 34).write()
    if "OCCD_CUDA_STUB" in os.environ:
        (tmp_path / "libcuda.so.1").symlink_to(os.environ["OCCD_CUDA_STUB"])
        env = {"LD_LIBRARY_PATH": str(tmp_path)}
    done = Job({"vendor": "nvidia"}, env).finish().done
    assert done["outcome"] == "no_library"
    assert "stub" in done["message"]


def test_the_real_hip_runtime_answers():
    done = Job({"vendor": "amd"}, {}).finish().done
    assert done["outcome"] in (("ok", "no_device") if Path("/dev/kfd").exists() else ("no_device",))


@pytest.mark.parametrize(
    ("job", "complaint"),
    [
        ({"vendor": "amd", "version": 1}, "restart occd"),
        ({"vendor": "intel"}, "vendor"),
        (b"", "cannot read the job"),
        (b"\xdd\xff\xff\xff\xff", "too large"),
        (msgpack.packb([0, 1, "job", [{}]]), "not a notification"),
    ],
)
def test_a_bad_job_is_refused(job, complaint):
    done = Job(job, {}).finish().done
    assert done["outcome"] == "failed"
    assert complaint in done["message"]


def test_an_orphan_leaves_at_once(make_node):
    node = make_node(gpu("t4"))
    answer = run(node, {"vendor": "nvidia", "parent": os.getpid() + 1})
    assert (answer.messages, answer.status, node.calls()) == ([], 1, [])


def test_run_by_hand_it_says_what_it_is():
    by_hand = subprocess.run([WORKER], capture_output=True, text=True)
    assert by_hand.returncode == 2
    assert "occd starts this program" in by_hand.stderr
    assert subprocess.check_output([WORKER, "--version"], text=True).startswith("occd-worker 0.")
