"""occ export --format slurm. tests/system/test_slurm.py runs a cluster on these lines."""

import pytest
from standin import gpu, mig, partitions


def lines(daemon, *more):
    output = daemon.occ("export --format slurm --node n", *more).stdout
    return [line.removeprefix("NodeName=n ") for line in output.splitlines()]


def test_cards_of_a_type_are_counted_together(serve):
    assert lines(serve(gpu("a100"), gpu("rtx5090"), gpu("a100"))) == [
        "# slurm.conf",
        "Gres=gpu:a100-sxm4-80gb:2,gpu:rtx_5090:1",
        "# gres.conf",
        "Name=gpu Type=a100-sxm4-80gb File=/dev/nvidia0 Flags=nvidia_gpu_env",
        "Name=gpu Type=rtx_5090 File=/dev/nvidia1 Flags=nvidia_gpu_env",
        "Name=gpu Type=a100-sxm4-80gb File=/dev/nvidia2 Flags=nvidia_gpu_env",
    ]


def test_files_out_of_pci_order_get_links(serve):
    assert lines(serve(gpu("t4", device_minor=10), gpu("t4", device_minor=9)))[3:] == [
        "Name=gpu Type=t4 File=/dev/nvidia10 Flags=nvidia_gpu_env Links=-1,0",
        "Name=gpu Type=t4 File=/dev/nvidia9 Flags=nvidia_gpu_env Links=0,-1",
    ]


def test_amd_cards_are_counted_as_rocm_does(serve):
    daemon = serve(gpu("mi210", pci="0000:c1:00.0"), gpu("strixhalo", pci="0000:03:00.0"))
    assert lines(daemon)[3:] == [
        "Name=gpu Type=mi210 File=/dev/dri/renderD128 Flags=amd_gpu_env",
        "Name=gpu Type=radeon_8060s File=/dev/dri/renderD129 Flags=amd_gpu_env",
    ]


def test_one_name_with_two_sizes_makes_two_types(serve):
    daemon = serve(gpu("mi300x"), partitions("mi300x", "DPX"))
    assert lines(daemon)[1] == "Gres=gpu:mi300x_304sm:1,gpu:mi300x_152sm:2"


def test_mig_is_left_to_slurms_detection(serve):
    daemon = serve(mig("a100", ("3g.40gb", 42), ("1g.10gb", 14), ("1g.10gb", 14)))
    _, gres, _, detection = lines(daemon)
    assert sorted(gres.removeprefix("Gres=").split(",")) == ["gpu:1g.10gb:2", "gpu:3g.40gb:1"]
    assert detection == "AutoDetect=nvml"


@pytest.mark.parametrize(
    ("other", "other_type"),
    [
        (gpu("a100"), "a100-sxm4-80gb"),
        (mig("h100", ("3g.40gb", 60)), "nvidia_h100_80gb_hbm3_3g.40gb"),
    ],
)
def test_beside_other_gpus_an_instance_has_slurms_full_name(serve, other, other_type):
    gres = lines(serve(mig("a100", ("3g.40gb", 42)), other))[1].removeprefix("Gres=")
    assert set(gres.split(",")) == {"gpu:nvidia_a100_3g.40gb:1", f"gpu:{other_type}:1"}


def test_shards_have_their_gpus_types(serve):
    daemon = serve(gpu("t4"), gpu("l4"), gpu("t4"))
    text = lines(daemon, "--shards=4")
    assert text[1] == "Gres=gpu:t4:2,gpu:l4:1,shard:t4:8,shard:l4:4"
    assert text[-1] == "Name=shard Type=t4 File=/dev/nvidia2 Count=4"
    assert "is for --format slurm" in daemon.occ("export --shards 4", status=2).stderr


@pytest.mark.parametrize(
    "name",
    ["a#b", "a,b", "DEFAULT", "default", "All", "a[1-2]", "a=b", 'a"b', "a\\", "a\tb", "a\nb"],
)
def test_a_name_that_slurm_would_read_as_something_else_is_refused(serve, tmp_path, name):
    file = tmp_path / "nodes.conf"
    file.write_text("kept")
    result = serve(gpu("t4")).occ("export --format slurm -o", file, "--node", name, status=2)
    assert "--node" in result.stderr and file.read_text() == "kept"


def test_two_vendors_get_no_flags_since_slurm_wants_the_same_for_all(serve):
    text = "\n".join(lines(serve(gpu("l4"), gpu("mi210"))))
    assert "Flags" not in text and "ConstrainDevices=yes" in text


def test_a_node_without_gpus_gets_no_lines(serve):
    result = serve().occ("export --format slurm", status=4)
    assert result.stdout == "" and "no GPU" in result.stderr
