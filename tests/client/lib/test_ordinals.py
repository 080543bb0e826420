"""Which GPU the caller's ordinal means, and how much of it is the caller's."""

import json
import os
import socket
import subprocess
import threading

import msgpack
import pytest
from harness import KERNEL, KERNEL_FLAGS, OCC, occ, says
from machine import need_root, put
from standin import Node, gpu, mig

BY_PCI = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
ASK = f"occupancy {KERNEL_FLAGS}"


def position(daemon, name, **env):
    """Of the GPU that answers, among the node's as they were scripted."""
    answer = daemon.occ_json(f"{ASK} --device {name}", env=env)
    return [device.uuid for device in daemon.node.devices].index(answer["device"])


def refusal(daemon, name, status=2, flags="", **env):
    return daemon.occ(f"{ASK} --device {name} {flags}", env=env, status=status).stderr


def test_cuda_visible_devices_filters_and_reorders(serve):
    daemon = serve(*(gpu("h100") for _ in range(4)))
    uuid = daemon.node.devices[2].uuid
    assert position(daemon, 1) == 1
    assert [position(daemon, n, CUDA_VISIBLE_DEVICES="3, 1") for n in (0, 1)] == [3, 1]
    assert position(daemon, 1, CUDA_VISIBLE_DEVICES=f"0,{uuid[:13]}") == 2
    assert position(daemon, uuid, CUDA_VISIBLE_DEVICES="0") == 2
    # The runtime drops all from an invalid entry on.
    assert "CUDA_VISIBLE_DEVICES=0,9,1 shows 1" in refusal(daemon, 1, CUDA_VISIBLE_DEVICES="0,9,1")
    assert position(daemon, 0, CUDA_VISIBLE_DEVICES=f"GPU-{uuid[4:].upper()}") == 2
    # A GPU that is named twice, in any way, hides them all.
    for hidden in (
        "",
        "-1",
        "NoDevFiles",
        "0,0",
        "0,1,0",
        f"{uuid},{uuid}",
        f"2,{uuid}",
        uuid.lower(),
    ):
        assert "shows 0" in refusal(daemon, 0, status=4, CUDA_VISIBLE_DEVICES=hidden)


def test_mixed_cards_need_a_known_order(serve):
    daemon = serve(gpu("h100", pci="0000:c1:00.0"), gpu("h20", pci="0000:05:00.0"))
    for env in ({}, {"CUDA_VISIBLE_DEVICES": "1"}):
        message = refusal(daemon, 0, **env)
        assert "ambiguous" in message and "H20" in message and "PCI_BUS_ID" in message
    assert [position(daemon, n, **BY_PCI) for n in (0, 1)] == [1, 0]
    assert position(daemon, 0, CUDA_VISIBLE_DEVICES=daemon.node.devices[0].uuid) == 0


@pytest.mark.parametrize("order", [{}, BY_PCI])
def test_without_a_device_only_what_every_visible_gpu_holds_fits(serve, order):
    daemon = serve(gpu("h100"), gpu("h20"), gpu("h100"))
    h100, h20, twin = (device.uuid for device in daemon.node.devices)

    def fit(blocks, status, **env):
        line = f"fit {KERNEL_FLAGS} --blocks {blocks}"
        return daemon.occ_json(line, status=status, env={**order, **env})

    # Two blocks on each of 78 SMs, and of 132.
    for blocks, status in (156, 0), (157, 3), (264, 3), (265, 1):
        answer = fit(blocks, status)
        assert (answer["capacity"], answer["capacity_max"], answer["device"]) == (156, 264, h20)
        assert says(answer, "give --device")
    assert fit(264, 0, CUDA_VISIBLE_DEVICES=f"{twin},{h100}")["notes"] == []
    assert "H20" in daemon.occ(ASK, env=order).stdout
    assert "give --device" in daemon.occ(f"sweep {KERNEL_FLAGS}", env=order, status=2).stderr


def test_a_visible_gpu_without_the_feature_holds_nothing(serve):
    daemon = serve(gpu("h100"), gpu("a100"))
    answer = daemon.occ_json(f"fit {KERNEL_FLAGS} --blocks 2 --cluster 2", env=BY_PCI, status=3)
    assert answer["capacity"] == 0 and says(answer, "sm_80 has no thread-block clusters")
    assert "--wave" in daemon.occ(f"{ASK} --wave 64", env=BY_PCI, status=2).stderr


def test_a_mask_makes_equal_visible_gpus_differ(serve):
    answer = serve(gpu("mi210"), gpu("mi210")).occ_json(ASK, env={"HSA_CU_MASK": "1:0-15"})
    assert answer["usable_sms"] == 16


def test_without_a_device_a_build_covers_the_image_of_every_visible_gpu(serve, tmp_path):
    daemon, log = serve(gpu("h100"), gpu("a100")), tmp_path / "ptxas.log"
    entry = "ptxas info    : Compiling entry function 'scan' for 'sm_{}'\n"
    entry += "ptxas info    : Used {} registers, used 1 barriers\n"
    line = f"occupancy --file {log} --threads 256 --as-shown"
    # The A100's 108 SMs each hold one block of its image, and would hold eight of the H100's.
    log.write_text(entry.format(90, 32) + entry.format(80, 255))
    assert daemon.occ_json(line, env=BY_PCI)["capacity"] == 108
    assert daemon.occ_json(f"{line} --device 0", env=BY_PCI)["capacity"] == 8 * 132
    for arch in (80, 90):
        log.write_text(entry.format(arch, 32))
        assert daemon.occ_json(f"{line} --blocks 1", env=BY_PCI)["verdict"] == "uncertain"


def test_equal_cards_differ_once_measurements_do(serve):
    daemon = serve(gpu("h100"), gpu("h100", gpcs=(16,) * 6 + (18, 18)))
    for device in "01":
        daemon.call("probe", kind="capacity", device=device, set="short")
    assert position(daemon, 1) == 1
    assert "ambiguous" in refusal(daemon, 1, flags="--cluster 8")

    daemon.node.devices[0].lost_blocks_per_sm = 1
    daemon.node.write()
    daemon.call("probe", kind="capacity", shapes=[KERNEL])
    assert "ambiguous" in refusal(daemon, 1)


def test_under_mps_an_ordinal_counts_the_servers_gpus(serve):
    daemon = serve(gpu("h100"), gpu("h20", mps=True))
    assert "ambiguous" in refusal(daemon, 0, **BY_PCI)
    assert position(daemon, 0, CUDA_VISIBLE_DEVICES=daemon.node.devices[1].uuid) == 1


def test_mig_instances_are_named_by_uuid(serve):
    daemon = serve(mig("a100", ("3g.40gb", 42), ("1g.10gb", 14)))
    small = daemon.node.devices[0].instances[1].uuid
    assert "ambiguous" in refusal(daemon, 0, **BY_PCI)
    assert daemon.occ_json(ASK, env={"CUDA_VISIBLE_DEVICES": small})["usable_sms"] == 14


def test_a_pod_has_the_instances_that_its_runtime_names(serve):
    daemon = serve(mig("a100", ("3g.40gb", 42), ("1g.10gb", 14), ("1g.10gb", 14)), gpu("h100"))
    large, small, twin = (instance.uuid for instance in daemon.node.devices[0].instances)

    def sms(given, name=0):
        env = {"NVIDIA_VISIBLE_DEVICES": given}
        return daemon.occ_json(f"{ASK} --device {name}", env=env)["usable_sms"]

    assert [sms(large), sms(small), sms(f"nvidia.com/gpu={small}")] == [42, 14, 14]
    assert sms(f"{twin},{small}", 1) == 14
    assert sms(daemon.node.devices[1].uuid) == 132
    assert "NVIDIA_VISIBLE_DEVICES=MIG-" in refusal(daemon, 1, NVIDIA_VISIBLE_DEVICES=small)
    for unclear in (f"{small},{large}", f"{small},0:0", "0:1", "all", "void", "", "MIG-gone"):
        assert "ambiguous" in refusal(daemon, 0, NVIDIA_VISIBLE_DEVICES=unclear)


def with_device_files(daemon, files, line, **env):
    """Runs occ where /dev has only these files."""
    need_root()
    pod = f'mount -t tmpfs none /dev && cd /dev && mkdir dri && touch {files} && exec "$@"'
    return subprocess.run(
        [
            "unshare",
            "--mount",
            "sh",
            "-c",
            pod,
            "sh",
            OCC,
            *line.split(),
            "--socket",
            daemon.socket,
        ],
        env={**os.environ, **env},
        capture_output=True,
        text=True,
    )


@pytest.mark.root
@pytest.mark.parametrize(("files", "status"), [("nvidia0", 0), ("nvidia0 nvidia1", 2)])
def test_a_pod_that_may_open_more_than_it_was_given_is_not_confined(serve, files, status):
    daemon = serve(mig("a100", ("3g.40gb", 42), ("1g.10gb", 14)), gpu("h100"))
    given = daemon.node.devices[0].instances[1].uuid
    result = with_device_files(daemon, files, f"{ASK} --device 0", NVIDIA_VISIBLE_DEVICES=given)
    assert result.returncode == status
    assert "ambiguous" in result.stderr if status else "1g.10gb" in result.stdout


@pytest.mark.root
@pytest.mark.parametrize(
    ("preset", "control", "withheld", "listed", "variable"),
    [
        ("h100", "nvidiactl", "nvidia0", "nvidia1", "CUDA_VISIBLE_DEVICES"),
        ("mi210", "kfd", "dri/renderD128", "dri/renderD129", "ROCR_VISIBLE_DEVICES"),
    ],
)
def test_a_gpu_that_is_withheld_from_the_service_alone(
    serve, preset, control, withheld, listed, variable
):
    daemon = serve(gpu(preset, unlisted=True), gpu(preset), start=False)
    for name in (control, listed):
        put(daemon.node, f"dev/{name}")
    daemon.start()
    uuid, both = daemon.node.devices[1].uuid, f"{withheld} {listed}"

    def fit(files, device, **env):
        line = f"fit {KERNEL_FLAGS} --blocks 1 --json {device}"
        return json.loads(with_device_files(daemon, files, line, **env).stdout)

    for device in ("--device 0", ""):
        for files in (both, withheld):
            answer = fit(files, device)
            assert answer["verdict"] == "uncertain" and says(answer, f"/dev/{withheld}")
        assert fit(listed, device)["verdict"] == "fits"
        assert fit(both, device, **{variable: uuid})["verdict"] == "fits"
    assert fit(both, f"--device {uuid}")["verdict"] == "fits"
    check = "slurm check threads=256,regs=96,blocks=1"
    assert with_device_files(daemon, both, check, **{variable: "0"}).returncode == 3


@pytest.mark.root
def test_an_amd_gpu_does_not_answer_for_nvidia_gpus_that_are_all_withheld(serve):
    daemon, line = serve(gpu("mi210")), f"fit {KERNEL_FLAGS} --blocks 1"
    assert with_device_files(daemon, "dri/renderD128", line).returncode == 0
    assert with_device_files(daemon, "dri/renderD128 nvidiactl", line).returncode == 3


@pytest.mark.parametrize(
    ("error", "lacking"),
    [
        ([1, "unknown key 'smem_max'"], "--smem-max"),
        ([1, "with: unknown key 'scratch'"], "--scratch"),
        ([2, "unknown method 'devices'"], "the method 'devices'"),
    ],
)
def test_an_older_daemon_is_named_as_the_cause(short_dir, error, lacking):
    """The errors are worded as by release 0.1.0."""

    def refuse(listener):
        client, _ = listener.accept()
        with client, client.makefile("rb", buffering=0) as stream:
            for request in msgpack.Unpacker(stream):
                client.sendall(msgpack.packb([1, request[1], error, None]))

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(short_dir / "old"))
        listener.listen()
        threading.Thread(target=refuse, args=[listener], daemon=True).start()
        message = occ(f"{ASK} --device t4 --socket", short_dir / "old", status=4).stderr
    assert f"older than this client, and does not know {lacking}: upgrade" in message


def test_hip_counts_within_what_rocr_shows(serve):
    daemon = serve(gpu("mi300x", pci="0000:c1:00.0"), gpu("mi210"), gpu("mi100"), gpu("mi355x"))
    assert position(daemon, 0) == 0
    assert position(daemon, 0, ROCR_VISIBLE_DEVICES="3,2", HIP_VISIBLE_DEVICES="1") == 2
    assert position(daemon, 0, CUDA_VISIBLE_DEVICES="1") == 1
    assert position(daemon, 0, CUDA_VISIBLE_DEVICES="1", HIP_VISIBLE_DEVICES="2") == 2
    assert position(daemon, 0, ROCR_VISIBLE_DEVICES=daemon.node.devices[3].uuid) == 3
    assert position(daemon, "cuda:1") == 1


def test_both_vendors_on_one_node(serve):
    daemon = serve(gpu("mi300x"), gpu("h100"))
    assert "cuda:0 or hip:0" in refusal(daemon, 0)
    assert [position(daemon, name) for name in ("hip:0", "cuda:0", 1)] == [0, 1, 1]
    assert position(daemon, 0, CUDA_VISIBLE_DEVICES="0") == 1
    assert position(daemon, 0, ROCR_VISIBLE_DEVICES="0") == 0


def test_a_gpu_that_could_not_be_listed_is_not_taken_for_the_other_vendors(serve):
    daemon = serve(Node(gpu("h100"), gpu("strixhalo", uuid=None)).fault("cuInit", "error", 803))
    for name, env in ("0", {}), ("cuda:0", {}), ("0", {"CUDA_VISIBLE_DEVICES": "0"}):
        assert "could not list" in refusal(daemon, name, status=4, **env)
    assert position(daemon, "hip:0") == position(daemon, 0, HIP_VISIBLE_DEVICES="0") == 1


def test_the_mps_share_applies_to_local_gpus_only(serve):
    daemon = serve(gpu("t4"))
    env = {"CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": "10"}
    answer = daemon.occ_json(ASK, env=env)
    assert answer["usable_sms"] == 4 and says(answer, "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE")
    assert daemon.occ_json(f"{ASK} --all", env=env)[0]["usable_sms"] == 4
    assert daemon.occ_json(f"{ASK} --device t4", env=env)["usable_sms"] == 40
    assert "'lots'" in refusal(daemon, 0, CUDA_MPS_ACTIVE_THREAD_PERCENTAGE="lots")


def test_an_mps_daemon_that_only_the_caller_knows_is_a_doubt(serve, short_dir):
    daemon, env = serve(gpu("h100")), {"CUDA_MPS_PIPE_DIRECTORY": str(short_dir)}
    fit = f"fit {KERNEL_FLAGS} --blocks 264"
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as control:
        control.bind(str(short_dir / "control"))
        control.listen()
        assert says(daemon.occ_json(fit, env=env, status=3), "under MPS")
        daemon.occ(f"{fit} --mps-percent 100", env=env)
        daemon.occ(f"{fit} --device h100-sxm", env=env)
    daemon.occ(fit, env=env)


@pytest.mark.parametrize("partition", ["GPU-1/Dx4A", "x" * 5000])
def test_an_mps_partition_of_unknown_size_is_a_doubt(serve, partition):
    daemon, env = serve(gpu("h100")), {"CUDA_MPS_SM_PARTITION": partition}
    fit = f"fit {KERNEL_FLAGS} --blocks 264"
    assert says(daemon.occ_json(fit, env=env, status=3), "CUDA_MPS_SM_PARTITION")
    daemon.occ(f"{fit} --device h100-sxm", env=env)
    daemon.occ("slurm check threads=256,regs=96,blocks=264", env=env, status=3)


@pytest.mark.parametrize(
    ("env", "sms"),
    [
        ({"ROC_GLOBAL_CU_MASK": "0xff0f"}, [12, 12]),
        ({"HSA_CU_MASK": "1:0-15,32-47"}, [104, 32]),
        ({"HSA_CU_MASK": "0:0xff;1-3:0-3"}, [8, 4]),
        ({"HSA_CU_MASK": "0:0-7", "ROCR_VISIBLE_DEVICES": "1,0"}, [104, 8]),
    ],
)
def test_cu_masks(serve, env, sms):
    daemon = serve(gpu("mi210"), gpu("mi210"))
    answers = [
        daemon.occ_json(f"{ASK} --device {device.pci}", env=env) for device in daemon.node.devices
    ]
    assert [answer["usable_sms"] for answer in answers] == sms
    assert says(answers[1], "_CU_MASK")


def test_a_mask_counts_cus_when_wgp_mode_is_off(serve):
    daemon, mask = serve(gpu("rx7900xtx")), {"ROC_GLOBAL_CU_MASK": "0x" + "f" * 12}
    assert daemon.occ_json(ASK, env=mask)["usable_sms"] == 48
    assert daemon.occ_json(ASK, env={**mask, "GPU_ENABLE_WGP_MODE": "0"})["usable_sms"] == 24


def test_rocms_corrected_count_binds_whatever_a_probe_found(serve):
    daemon, shape = serve(gpu("mi210")), "--threads 1024 --regs 128 --sgprs 32"
    daemon.occ(f"probe capacity {shape}")
    line = f"occupancy {shape} --launch cooperative"
    assert daemon.occ_json(line)["capacity"] == 104
    assert daemon.occ_json(line, env={"HSA_COOP_CU_COUNT": "1"})["capacity"] == 96


def test_a_mask_across_xcds_widens_the_range(serve):
    daemon = serve(gpu("mi300x"))
    answer = daemon.occ_json(ASK, env={"HSA_CU_MASK": "0:0-299"})
    # All four masked CUs may lie on one of the eight dies.
    assert (answer["capacity"], answer["capacity_max"]) == (8 * 34, 300)
    assert "HSA_CU_MASK" in refusal(daemon, 0, HSA_CU_MASK="0xff")
