"""occ export --format nfd"""

import time

import pytest
from harness import KERNEL
from kubernetes_fleet import PREFIX, break_driver, labels_of, probe, read_features
from machine import put
from standin import Node, gpu, mig, partitions


def short(daemon):
    return {key.removeprefix(PREFIX): value for key, value in labels_of(daemon).items()}


def test_a_plain_node(serve, tmp_path):
    daemon, start = serve(gpu("h100"), gpu("h100")), int(time.time())
    daemon.occ("export --format nfd --ttl 15m --output", tmp_path / "occd", env={"TZ": "JST-9"})
    labels, expiry = read_features((tmp_path / "occd").read_text())
    assert start + 900 <= expiry.timestamp() <= time.time() + 900
    assert len(labels.pop(PREFIX + "profile")) == 16
    assert {key.removeprefix(PREFIX): value for key, value in labels.items()} == {
        "state": "confirmed",
        "vendor": "nvidia",
        "arch": "sm_90",
        "min-sms": "132",
        "cooperative": "true",
        "clusters": "true",
        "pdl": "true",
        "probe": "unmeasured",
        "kind-1": "sm_90-132",
        "kind-2": "none",
        "kind-3": "none",
        "kind-4": "none",
        "typical-cooperative": "true",
    }


@pytest.mark.parametrize(
    "devices, expected",
    [
        ([gpu("h20"), gpu("h100")], {"arch": "sm_90", "min-sms": "78", "kind-2": "sm_90-132"}),
        (
            [gpu("h100"), gpu("a100", cooperative=False), gpu("h100")],
            {"arch": "mixed", "pdl": "false", "cooperative": "false", "kind-3": "none"},
        ),
        ([gpu("h100"), gpu("mi300x")], {"vendor": "mixed", "kind-2": "gfx942-304-8"}),
        ([gpu("a100"), mig("a100", ("1g.10gb", 14))], {"min-sms": "14"}),
        (partitions("mi300x", "CPX"), {"kind-1": "gfx942-38", "mode": "sramecc-on.xnack-off"}),
        ([gpu("mi210"), gpu("mi210", features=":sramecc+:xnack+")], {"mode": "mixed"}),
        ([gpu("mi300x", arch="gfx 9/9+")], {"arch": "gfx-9-9", "kind-1": None}),
    ],
)
def test_a_label_holds_for_every_gpu(serve, devices, expected):
    labels = short(serve(*devices))
    assert {name: labels.get(name) for name in expected} == expected


def test_the_probe_state_is_the_worst_gpus(serve):
    daemon = serve(gpu("h100"), gpu("h100"))
    probe(daemon)
    assert short(daemon)["probe"] == "unmeasured"
    daemon.call("probe", kind="capacity", shapes=[KERNEL], device="1")
    assert (short(daemon)["probe"], short(daemon)["kind-1"]) == ("agrees", "sm_90-132")
    daemon.node.devices[0].lost_blocks_per_sm = 1
    daemon.node.write()
    probe(daemon)
    assert short(daemon)["probe"] == "disagrees" and "kind-1" not in short(daemon)


def test_the_profile_is_of_what_changes_an_answer(serve):
    def profile(*devices, **members):
        return short(serve(Node(*devices, **members)))["profile"]

    both = profile(gpu("h100"), gpu("h20"))
    assert both == profile(gpu("h20"), gpu("h100"), gpu("h20"), driver="575.57.08")
    assert both != profile(gpu("h100"), gpu("h20", blocks_per_sm=16))


def test_a_node_in_doubt_has_only_its_state(serve):
    daemon = serve(gpu("h100"))
    break_driver(daemon)
    assert short(daemon) == {"state": "unconfirmed"}
    assert short(serve()) == {"state": "no-gpu"}


def test_a_failed_driver_may_hide_gpus_beside_those_that_are_known(serve):
    daemon = serve(Node(gpu("t4"), gpu("mi300x")).fault("cuInit", "error"))
    assert [device["sms"] for device in daemon.call("devices")] == [304]
    assert short(daemon) == {"state": "unconfirmed"}


def test_a_gpu_that_is_withheld_from_occd_may_be_the_pods(serve):
    daemon = serve(gpu("t4", unlisted=True), gpu("h100"), start=False)
    for name in "nvidiactl", "nvidia1":
        put(daemon.node, f"dev/{name}")
    daemon.start()
    assert short(daemon) == {"state": "unconfirmed"}
    assert "withheld" in daemon.occ("export --format slurm", status=4).stderr
