"""The labels, the affinities, the DRA selectors and the Helm chart, on a real control plane."""

import copy
import json
import os
import shlex
import shutil
import signal
import subprocess
import uuid
from pathlib import Path

import pytest
import resource_slices as slices
import yaml
from control_plane import KUBECONFIG, confined, control_plane, create, get, request
from harness import BUILD, KERNEL, KERNEL_FLAGS, SOURCE, Wire, eventually, occ
from kubernetes_fleet import PREFIX, flags, layout, make_unique, probe, read_features, running_fleet
from standin import Node, gpu, mig

CHART = SOURCE / "client/cluster/kubernetes/chart"
HOSTNAME = "kubernetes.io/hostname"
NFD, CLIENT = "feature.node.kubernetes.io/", "nvidia.com/gpu.deploy.client"
DRA = "/apis/resource.k8s.io/v1"

OPERATED = {"nvidia.com/gpu.present": "true"}
# Nodes that have no occd yet: their labels, and the DaemonSet that belongs there.
NEW_NODES = {
    "nfd-nvidia": ({NFD + "pci-0302_10de.present": "true"}, "nvidia"),
    "old-operator": (OPERATED, "nvidia"),
    "operator": ({**OPERATED, CLIENT: "true"}, "nvidia"),
    "paused": ({**OPERATED, CLIENT: "paused-for-mig-change"}, None),
    "nfd-amd": ({NFD + "pci-1200_1002.present": "true"}, "amd"),
    "amd-operator": ({NFD + "amd-gpu": "true"}, "amd"),
    "amd-display": ({**OPERATED, NFD + "pci-0300_1002.present": "true"}, "nvidia"),
}


def nodes():
    nameless, wide = mig("a100", ("3g.40gb", 42)), mig("h100", ("1g.20gb", 16))
    nameless.instances[0].name, nameless.instances[0].instance = nameless.name, ("3g.40gb", 42)
    nameless.instances[0].cooperative = False
    wide.instances[0].instance = ("1g.20gb", 26)
    instances = mig("h100", ("3g.40gb", 60), ("2g.20gb", 32), ("1g.10gb", 16))
    short = mig("h100", ("3g.40gb", 60))
    short.instances[0].lost_blocks_per_sm = 1
    mi308x = {"name": "AMD Instinct MI308X", "xcds": 4}
    return {
        **layout(),
        "mixed": ([gpu("h20"), instances, gpu("h100"), gpu("l4")], None),
        "mig-falls-short": ([short], probe),
        "mig-nameless": ([nameless], None),
        "mig-wide": ([wide], None),
        "h800": ([gpu("h100", name="NVIDIA H800", sms=n, gpcs=()) for n in (114, 132)], None),
        "mi308x": ([gpu("mi300x", sms=n, **mi308x) for n in (64, 80)], None),
        "mi300x-unable": ([gpu("mi300x", cooperative=False), gpu("mi300x")], None),
        "radeon": ([gpu("rx7900xtx")], None),
    }


# Their GPUs are as the catalog has them under their names.
CATALOGUED = {"h100", "h20", "a100", "two-sizes", "five-kinds", "mig", "mixed", "mig-wide"}
CATALOGUED |= {"mi300x", "mi300x-cpx", "xnack-off", "radeon"}
RANGES = {"h800", "mi308x"}


def add_node(name, labels, **spec):
    room = {"cpu": "8", "memory": "8Gi", "pods": "999"}
    metadata = {"name": name, "labels": {HOSTNAME: name, **labels}}
    status = {"capacity": room, "allocatable": room}
    create("/api/v1/nodes", {"metadata": metadata, "spec": spec, "status": status})


def publish(node, entries):
    for vendor, driver in slices.DRIVERS.items():
        if own := [entry for its_vendor, entry in entries if its_vendor == vendor]:
            create(f"{DRA}/resourceslices", slices.resource_slice(node, driver, own))


def add_unexported_nodes():
    """Devices that drivers offer to make, and others that no selector may trip over."""
    node = Node(gpu("h100"), gpu("mi300x"))
    make_unique(node, 999)
    h100, mi300x = node.devices
    offers = {"3g": ("3g.40gb", 60), "1g": ("1g.10gb", 16), "shrunk": ("3g.40gb", 46)}
    modes = {"spx": 1, "dpx": 2, "cpx": 8}
    add_node("on-demand", {})
    publish(
        "on-demand",
        [("nvidia", slices.nvidia_mig(name, h100, *offer)) for name, offer in offers.items()]
        + [("amd", slices.amd_auto_partition(m, mi300x, m, count)) for m, count in modes.items()],
    )
    odd = [{"name": "bare"}, slices.entry("vfio", {"type": "vfio", "productName": h100.name}, {})]
    odd += [slices.entry(kind, {"type": kind}, {}) for kind in ("gpu", "mig", "amdgpu")]
    add_node("odd", {})
    publish("odd", [(vendor, entry) for vendor in slices.DRIVERS for entry in odd])
    other = slices.resource_slice("odd", "compute-domain.nvidia.com", [{"name": "channel-0"}])
    create(f"{DRA}/resourceslices", other)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """The scheduler knows every node and device before the first test's pods."""
    with running_fleet(nodes) as running, control_plane(tmp_path_factory.mktemp("kubernetes")):
        watch = {"name": "watch", "labels": {"resource.kubernetes.io/admin-access": "true"}}
        create("/api/v1/namespaces", {"metadata": watch})
        for each in slices.CLASSES:
            create(f"{DRA}/deviceclasses", each)
        for name, daemon in running.daemons.items():
            add_node(name, running.labels[name])
            publish(name, [(d.vendor, entry) for d, entry in slices.published(daemon.node)])
        for name, (labels, vendor) in NEW_NODES.items():
            taint = {"key": f"{vendor or 'nvidia'}.com/gpu", "effect": "NoSchedule"}
            add_node(name, labels, taints=[taint])
        add_node("unlabelled", {})
        add_unexported_nodes()
        eventually(lambda: admitted([], ["odd"]))
        yield running


def schedule(specs, namespace="default"):
    """Creates a pod of each spec. Returns the node of each, or None where the scheduler gave up."""
    pods = f"/api/v1/namespaces/{namespace}/pods"
    batch = os.urandom(4).hex()
    for number, spec in enumerate(specs):
        metadata = {"name": f"p{batch}-{number:03}", "labels": {"batch": batch}}
        containers = [{"name": "c", "image": "none"}]
        create(pods, {"metadata": metadata, "spec": {"containers": containers, **spec}})

    def is_decided(pod):
        reasons = [condition.get("reason") for condition in pod["status"].get("conditions", [])]
        # A selector that fails on some device would keep a pod from all the others.
        assert "CEL" not in str(pod["status"]), pod["status"]
        return "nodeName" in pod["spec"] or "Unschedulable" in reasons

    def decided():
        found = get(f"{pods}?labelSelector=batch={batch}")["items"]
        return all(map(is_decided, found)) and found

    return [pod["spec"].get("nodeName") for pod in eventually(decided)]


def affinity(fleet, source, line, status=0):
    return yaml.safe_load(fleet.place(source, f"{KERNEL_FLAGS} {line}", status=status).stdout)


@pytest.mark.parametrize("source", ["inventory", "catalog"])
def test_a_pod_lands_where_it_fits(fleet, source):
    spec = {"affinity": affinity(fleet, source, "--blocks 264 --launch cooperative")}
    query = {**KERNEL, "blocks": 264, "launch": "cooperative"}
    assert all(node and fleet.fits(node, query) for node in schedule([spec] * 8))


@pytest.mark.parametrize("blocks", [28, 156, 264])
def test_each_node_takes_a_pod_only_if_it_fits(fleet, blocks):
    required = affinity(fleet, "inventory", f"--blocks {blocks}")
    names = [*fleet.daemons, "unlabelled"]
    nodes = schedule([{"affinity": required, "nodeSelector": {HOSTNAME: n}} for n in names])
    fitting = [name for name in fleet.daemons if fleet.fits(name, {**KERNEL, "blocks": blocks})]
    assert "h100" in fitting and [node for node in nodes if node] == fitting


@pytest.mark.parametrize("source", ["inventory", "catalog"])
def test_a_pod_that_fits_nowhere_stays_pending(fleet, source):
    nowhere = affinity(fleet, source, "--blocks 100000", status=1)
    pending, placed = schedule([{"affinity": nowhere}, {}])
    assert pending is None and placed


def test_a_pod_for_a_gpu_that_only_the_catalog_has_stays_pending(fleet):
    assert schedule([{"affinity": affinity(fleet, "catalog", "--blocks 304")}]) == [None]


def claim(namespace, *requests):
    """What a pod needs to use a new claim."""
    name = f"c{uuid.uuid4()}"
    body = {"metadata": {"name": name}, "spec": {"devices": {"requests": requests}}}
    create(f"{DRA}/namespaces/{namespace}/resourceclaims", body)
    return {"resourceClaims": [{"name": "gpu", "resourceClaimName": name}]}


def allocation(namespace, spec):
    name = spec["resourceClaims"][0]["resourceClaimName"]
    status = get(f"{DRA}/namespaces/{namespace}/resourceclaims/{name}")["status"]
    return {(each["pool"], each["device"]) for each in status["allocation"]["devices"]["results"]}


def admitted(selectors, names):
    """Each (node, device) that the scheduler lets pass. With admin access, none is used up."""
    every = {"deviceClassName": "any", "allocationMode": "All", "adminAccess": True}
    asked = {"name": "gpu", "exactly": {**every, "selectors": selectors}}
    specs = [{**claim("watch", asked), "nodeSelector": {HOSTNAME: name}} for name in names]
    placed = [spec for spec, node in zip(specs, schedule(specs, "watch"), strict=True) if node]
    found = set().union(*(allocation("watch", spec) for spec in placed))
    # The scheduler would try the pending ones again whenever a claim changes.
    assert request("DELETE", "/api/v1/namespaces/watch/pods?gracePeriodSeconds=0")[0] == 200
    return found


def selectors(fleet, source, line, *more, status=0):
    result = fleet.place(source, line, *more, form="dra", status=status)
    return yaml.safe_load(result.stdout)["selectors"]


def fitting(fleet, query, names):
    found = set()
    for name in names:
        ids = {(d["uuid"], d["pci"]): d["id"] for d in fleet.daemons[name].call("devices")}
        for device, entry in slices.published(fleet.daemons[name].node):
            if fleet.fits_device(name, ids[device.uuid, device.pci], query):
                found.add((name, entry["name"]))
    return found


CATALOG_QUERIES = [
    *({**KERNEL, "blocks": blocks} for blocks in (1, 33, 72, 264)),
    {**KERNEL, "blocks": 120, "sms": 120},
    {**KERNEL, "grid_per_sm": 2},
]
DRA_QUERIES = [
    *({**KERNEL, "blocks": blocks} for blocks in (33, 120, 264, 266)),
    {**KERNEL, "blocks": 38, "launch": "cooperative"},
    {**KERNEL, "blocks": 256, "cluster": 4},
    {**KERNEL, "blocks": 120, "sms": 120},
]


@pytest.mark.parametrize("query", DRA_QUERIES, ids=flags)
def test_an_inventorys_selector_admits_just_the_devices_where_it_fits(fleet, query):
    expected = fitting(fleet, query, fleet.daemons)
    found = admitted(selectors(fleet, "inventory", flags(query)), [*fleet.daemons, "odd"])
    # An instance whose name hides its profile can be admitted only as the like of another.
    assert set() != expected - {("mig-nameless", "gpu-0-mig-0")} <= found <= expected


@pytest.mark.parametrize("vendor", slices.DRIVERS)
@pytest.mark.parametrize("query", CATALOG_QUERIES, ids=flags)
def test_the_catalogs_selector_admits_the_models_where_it_fits(fleet, vendor, query):
    names = {n for n in CATALOGUED | RANGES if fleet.daemons[n].node.devices[0].vendor == vendor}
    chosen = selectors(fleet, "catalog", f"--vendor {vendor} {flags(query)}")
    found = admitted(chosen, [*names, "odd"])
    assert set() != fitting(fleet, query, names - RANGES) <= found <= fitting(fleet, query, names)


@pytest.mark.parametrize(
    "vendor, blocks, offers",
    [
        ("nvidia", 32, "1g 3g"),
        ("nvidia", 33, "3g"),
        ("amd", 38, "cpx dpx spx"),
        ("amd", 153, "spx"),
    ],
)
def test_devices_that_a_driver_makes_on_demand(fleet, vendor, blocks, offers):
    chosen = selectors(fleet, "catalog", f"--vendor {vendor} {KERNEL_FLAGS} --blocks {blocks}")
    assert admitted(chosen, ["on-demand"]) == {("on-demand", name) for name in offers.split()}


def test_a_selector_for_nowhere_admits_nothing(fleet):
    nowhere = selectors(fleet, "inventory", f"{KERNEL_FLAGS} --blocks 100000", status=1)
    assert admitted(nowhere, ["h100", "mi300x"]) == set()


def test_an_image_for_one_mode_goes_to_no_gpu_since_no_mode_is_published(fleet, tmp_path):
    subprocess.run(
        ["clang-22", "-x", "hip", "-", "-nogpulib", "-nogpuinc", "--offload-device-only", "-O2"]
        + ["--no-gpu-bundle-output", "--offload-arch=gfx90a:xnack+", "-o", tmp_path / "k.hsaco"],
        input=b"__attribute__((global)) void step() {}",
        check=True,
    )
    line = ("--threads 256 --blocks 38 --file", tmp_path / "k.hsaco")
    names = ["xnack-on", "xnack-off", "mi300x", "h100"]
    for source in "inventory", "catalog":
        assert admitted(selectors(fleet, source, *line, status=3), names) == set()


def test_an_expired_export_admits_none_of_its_gpus_also_among_thousands(fleet, tmp_path):
    export = json.loads((fleet.inventory / "h100.json").read_text())
    expired = json.loads((fleet.inventory / "falls-short.json").read_text())
    exports = [export, {**expired, "time": 1, "expires": 2}]
    for number in range(3000):
        name = f"GPU-{uuid.uuid5(uuid.NAMESPACE_DNS, str(number))}"
        card = {**export["devices"][0], "id": name, "uuid": name}
        exports.append({**export, "node": f"n{number}", "devices": [card]})
    (tmp_path / "all.json").write_text(json.dumps(exports))
    result = occ(f"place --format dra {KERNEL_FLAGS} --blocks 264 --inventory", tmp_path)
    chosen = yaml.safe_load(result.stdout)["selectors"]
    names = ["h100", "falls-short", "h100-probed", "five-kinds", "mixed"]
    assert len(chosen) > 10 and admitted(chosen, names) == {("h100", "gpu-0"), ("h100", "gpu-1")}


def test_the_manuals_claim_hands_out_a_mixed_nodes_fitting_devices(fleet):
    manual = (SOURCE / "docs/clusters.md").read_text()
    template = yaml.safe_load(manual.split("```yaml\n")[1].split("```")[0])
    (asked,) = template["spec"]["spec"]["devices"]["requests"]
    for choice in asked["firstAvailable"]:
        choice["selectors"] = selectors(fleet, "inventory", f"{KERNEL_FLAGS} --blocks 120")
    create(f"{DRA}/namespaces/default/resourceclaimtemplates", template)
    specs = [{**claim("default", asked), "nodeSelector": {HOSTNAME: "mixed"}} for _ in range(4)]
    assert [schedule([spec])[0] for spec in specs] == ["mixed"] * 3 + [None]
    # The instance of 60 SMs, then the H20 and the H100. The L4 and two instances are too small.
    given = [device for spec in specs[:3] for _, device in allocation("default", spec)]
    assert given[0] == "gpu-1-mig-0" and sorted(given[1:]) == ["gpu-0", "gpu-2"]


def helm(line, home, status=0):
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "KUBECONFIG": str(home / "kubeconfig")}
    (home / "kubeconfig").write_text(json.dumps(KUBECONFIG))
    result = subprocess.run(["helm", *shlex.split(line)], env=env, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr * bool(status)


def rendered(home, values):
    (daemonset,) = yaml.safe_load_all(helm(f"template occd {CHART} {values}", home))
    return daemonset


BOTH = "--set nvidia.image=occd,amd.image=occd-rocm"


def test_the_chart_is_clean_and_refuses_bad_values(tmp_path):
    assert "WARNING" not in helm(f"lint --strict {CHART} {BOTH}", tmp_path)
    assert "0 chart(s) failed" in helm(f"lint {CHART}", tmp_path)
    assert "set nvidia.image, amd.image or both" in helm(f"template {CHART}", tmp_path, 1)
    assert "runtimeClass" in helm(f"template {CHART} {BOTH},nvidia.runtimeClass=x", tmp_path, 1)
    version = occ("--version").stdout.split()[1]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


def test_the_chart_installs_and_each_vendors_pod_goes_to_its_nodes(fleet, tmp_path):
    helm(f"install occd {CHART} --namespace occd --create-namespace {BOTH}", tmp_path)
    installed = get("/apis/apps/v1/namespaces/occd/daemonsets")["items"]
    pods = {each["metadata"]["name"]: each["spec"]["template"]["spec"] for each in installed}
    names = [*NEW_NODES, "unlabelled"]

    def nodes_of(pod):
        specs = [{**pod, "nodeSelector": {HOSTNAME: name}} for name in names]
        return [node for node in schedule(specs, "occd") if node]

    def meant_for(vendor):
        return [name for name, (_, own) in NEW_NODES.items() if own == vendor]

    assert nodes_of(pods["occd-amd"]) == meant_for("amd")  # before there is any runtime class
    runtime = {"metadata": {"name": "nvidia"}, "handler": "nvidia"}
    create("/apis/node.k8s.io/v1/runtimeclasses", runtime)
    assert pods["occd-nvidia"]["runtimeClassName"] == "nvidia"
    assert nodes_of(pods["occd-nvidia"]) == meant_for("nvidia")


def test_every_value_reaches_a_daemonset_that_the_server_accepts(fleet, tmp_path):
    toleration = {"key": "team", "operator": "Exists"}
    values = {
        "nvidia": {"image": "r.example/occd:1", "nri": True, "nodeSelector": {CLIENT: "true"}},
        "imagePullSecrets": [{"name": "pull"}],
        "priorityClassName": "system-node-critical",
        "tolerations": [toleration],
        "args": ["--socket", "/run/occd/a: #b"],
        "featuresDirectory": "/opt/a, b",
    }
    (tmp_path / "values").write_text(json.dumps(values))
    daemonset = rendered(tmp_path, f"--values {tmp_path / 'values'}")
    path = "/apis/apps/v1/namespaces/default/daemonsets"
    misspelt = copy.deepcopy(daemonset)
    misspelt["spec"]["template"]["spec"]["hostPid"] = True
    assert request("POST", f"{path}?fieldValidation=Strict", misspelt)[0] == 400
    create(path, daemonset)

    metadata, pod = (daemonset["spec"]["template"][part] for part in ("metadata", "spec"))
    device = metadata["annotations"]["nvidia.cdi.k8s.io/container." + pod["containers"][0]["name"]]
    assert device == "management.nvidia.com/gpu=all" and "runtimeClassName" not in pod
    assert pod["nodeSelector"] == {CLIENT: "true"} and toleration in pod["tolerations"]
    assert all(pod[key] == values[key] for key in ("imagePullSecrets", "priorityClassName"))
    assert pod["containers"][0]["args"] == values["args"]
    assert "/opt/a, b" in [volume["hostPath"]["path"] for volume in pod["volumes"]]


def run_container(container, volumes, variables):
    """Its command and variables as they stand, with its volumes in an empty /run and /var/lib."""
    script = ["set -e", "mount -t tmpfs none /run", "mount -t tmpfs none /var/lib"]
    for mount in container["volumeMounts"]:
        source, target = volumes / mount["name"], mount["mountPath"]
        if target == "/dev":
            continue
        source.mkdir(exist_ok=True)
        assert target.startswith(("/run/", "/var/lib/"))
        script += [f"mkdir -p {target}", f"mount --bind {source} {target}"]
    script.append(f"exec {shlex.join(container['command'] + container.get('args', []))}")
    own = {each["name"]: each["value"] for each in container.get("env", []) if "value" in each}
    env = {"PATH": f"{BUILD}/bin:{os.environ['PATH']}", **variables, **own}
    return confined(["sh", "-c", "\n".join(script)], volumes / f"{container['name']}.log", env=env)


def first_process(container):
    return int(Path(f"/proc/{container.pid}/task/{container.pid}/children").read_text())


def containers(home, vendor):
    return rendered(home, f"--set {vendor}.image=occd")["spec"]["template"]["spec"]["containers"]


@pytest.mark.parametrize(
    "vendor, card, kind, capacity",
    [("nvidia", "h20", "sm_90-78", 156), ("amd", "mi210", "gfx90a-104", 104)],
)
def test_the_pods_commands_keep_a_feature_file(short_dir, vendor, card, kind, capacity):
    daemon, labeller = containers(short_dir, vendor)
    node = Node(gpu(card, busy=True))
    file = short_dir / "features/occd"
    file.parent.mkdir()
    file.write_text(f"{PREFIX}kind-1=sm_90-132\n")
    with run_container(labeller, short_dir, {}) as loop:
        eventually(lambda: not file.exists())
        with run_container(daemon, short_dir, node.write(short_dir / "node")):
            eventually(file.exists)
            labels, _ = read_features(file.read_text())
            assert labels[PREFIX + "kind-1"] == kind
            with Wire(short_dir / "socket/occd.sock") as pod:
                assert pod.call("fit", device="0", **KERNEL, blocks=157)["capacity"] == capacity

        # As a container's first process, a shell ignores the signals that it does not trap.
        os.kill(first_process(loop), signal.SIGTERM)
        eventually(lambda: loop.poll() is not None)
    assert list(file.parent.iterdir()) == []


def test_nvidias_container_follows_the_hosts_mig_instances_and_driver(short_dir):
    daemon, _ = containers(short_dir, "nvidia")
    node = Node(mig("a100", ("7g.80gb", 98)))
    driver = short_dir / "proc/driver/nvidia"
    instances = driver / "capabilities/gpu0/mig"
    (instances / "gi0/ci0").mkdir(parents=True)
    (driver / "version").write_text("580.65.06")
    socket = short_dir / "socket/occd.sock"

    with run_container(daemon, short_dir, node.write(short_dir / "node")) as running:

        def is_alive():
            inside = ["nsenter", "--mount", f"--target={first_process(running)}"]
            return subprocess.call(inside + daemon["livenessProbe"]["exec"]["command"]) == 0

        def sizes():
            with Wire(socket) as pod:
                return [device["sms"] for device in pod.call("devices")]

        eventually(socket.exists)
        assert sizes() == [98] and is_alive()
        for change in (driver / "version", short_dir / "validations/toolkit-ready"):
            change.write_text("590.44.01")
            assert not is_alive()
            (driver / "version").write_text("580.65.06")
        change.unlink()
        assert is_alive()

        node.devices = [mig("a100", ("3g.40gb", 42))]
        node.write()
        shutil.move(instances / "gi0", instances / "gi2")
        assert not is_alive()
        eventually(lambda: sizes() == [42])
