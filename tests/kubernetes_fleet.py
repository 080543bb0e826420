"""A cluster of awkward nodes, each a real occd on stand-in drivers, and their labels."""

import functools
import re
import tempfile
import uuid
from contextlib import ExitStack, contextmanager
from datetime import datetime, timezone
from pathlib import Path

import yaml
from harness import KERNEL, Daemon, Refusal, occ
from standin import KIB, Node, gpu, mig, partitions

PREFIX = "feature.node.kubernetes.io/occd."
WORD = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"
PROBES = [KERNEL, {"threads": 256, "regs": 32, "smem": 200 * KIB, "cluster": 4}]


def read_features(text):
    """The labels and the expiry of a feature file, which must have valid names and values."""
    directive, *lines = text.splitlines()
    expiry = datetime.strptime(directive, "# +expiry-time=%Y-%m-%dT%H:%M:%SZ")
    for line in lines:
        assert re.fullmatch(rf"feature\.node\.kubernetes\.io/{WORD}=({WORD})?", line, re.A)
    return dict(line.split("=") for line in lines), expiry.replace(tzinfo=timezone.utc)


def labels_of(daemon):
    return read_features(daemon.occ("export --format nfd").stdout)[0]


parse = functools.cache(yaml.safe_load)


def admits(affinity, labels):
    def meets(key, operator, values=()):
        if operator in ("In", "NotIn"):
            return (labels.get(key) in values) == (operator == "In")
        return (key in labels) == {"Exists": True, "DoesNotExist": False}[operator]

    required = parse(affinity)["nodeAffinity"]
    terms = required["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    assert terms and all(term["matchExpressions"] for term in terms)
    return any(all(meets(**each) for each in term["matchExpressions"]) for term in terms)


def flags(query):
    def flag(key, value):
        if key == "grid_per_sm":
            return f"--blocks {value}/sm"
        if key == "with":
            return "--with " + ",".join(f"{k}={v}" for k, v in value[0].items())
        return f"--{key.replace('_', '-')} {value}"

    return " ".join(flag(key, value) for key, value in query.items())


def break_driver(daemon):
    daemon.settle()
    daemon.node.fault("cuInit", "error").write()
    daemon.call("rescan")


def probe(daemon):
    daemon.call("probe", kind="capacity", shapes=PROBES)


def layout():
    """By name: the devices, then what happens before the export."""
    return {
        "h100": ([gpu("h100"), gpu("h100")], None),
        "h100-probed": ([gpu("h100")], probe),
        "h20": ([gpu("h20")], None),
        "a100": ([gpu("a100")], None),
        "two-sizes": ([gpu("h100"), gpu("h20")], None),
        "two-archs": ([gpu("l4"), gpu("h100")], None),
        "two-vendors": ([gpu("h100"), gpu("mi300x")], None),
        "five-kinds": ([*map(gpu, ["h100", "b200", "a100", "rtx5090", "t4"])], None),
        "mig": ([mig("a100", ("3g.40gb", 42), ("1g.10gb", 14))], None),
        "uncatalogued": ([gpu("h100", sms=133, gpcs=())], None),
        "no-rules": ([gpu("h100", arch="sm_130")], None),
        "less-smem": ([gpu("h100", smem_per_sm=64 * KIB, smem_per_block=63 * KIB)], None),
        "no-cooperative": ([gpu("h100", cooperative=False)], None),
        "stalls": ([gpu("h100", dead_sms_cooperative=2)], probe),
        "falls-short": ([gpu("h100", lost_blocks_per_sm=1), gpu("h100")], probe),
        "unconfirmed": ([gpu("h100")], break_driver),
        "mi300x": ([gpu("mi300x")], None),
        "mi300x-cpx": (partitions("mi300x", "CPX"), None),
        "xnack-off": ([gpu("mi210")], None),
        "xnack-on": ([gpu("mi210", features=":sramecc+:xnack+")], None),
        "no-gpu": ([], None),
    }


class Fleet:
    def __init__(self, daemons, inventory):
        self.daemons, self.inventory = daemons, inventory
        self.labels = {name: labels_of(daemon) for name, daemon in daemons.items()}
        self.ids = {name: [d["id"] for d in daemons[name].call("devices")] for name in daemons}

    def fits_device(self, name, device, query):
        """Whether the node's own daemon says so."""
        try:
            return self.daemons[name].call("fit", device=device, **query)["verdict"] == "fits"
        except Refusal:
            return False

    def fits(self, name, query):
        return {self.fits_device(name, device, query) for device in self.ids[name]} == {True}

    def place(self, source, line, *more, form="k8s", **options):
        """Runs occ place on the "inventory" or the "catalog"."""
        line = f"place --format {form} {line}"
        if source == "inventory":
            return occ(line, *more, "--inventory", self.inventory, **options)
        return self.daemons["no-gpu"].occ(line, *more, "--catalog", **options)


def make_unique(node, number):
    """Gives its devices UUIDs and, where the layout leaves that open, addresses of their own."""
    for position, device in enumerate(node.devices):
        device.pci = device.pci or f"{number:04x}:{0x1A + 8 * position:02x}:00.0"
        for part, each in enumerate([device, *device.instances] * (device.vendor == "nvidia")):
            own = uuid.uuid5(uuid.NAMESPACE_OID, f"{number}.{position}.{part}")
            each.uuid = f"{'MIG' if part else 'GPU'}-{own}"


@contextmanager
def running_fleet(nodes=layout):
    with tempfile.TemporaryDirectory(prefix="occd-") as top, ExitStack() as stack:
        daemons, inventory = {}, Path(top, "inventory")
        inventory.mkdir()
        for number, (name, (devices, event)) in enumerate(nodes().items()):
            node = Node(*devices)
            make_unique(node, number)
            node.write(Path(top, name, "node"))
            daemon = daemons[name] = Daemon(Path(top, name), node)
            stack.callback(daemon.stop)
            daemon.start()
            if event:
                event(daemon)
            daemon.occ(f"export --node {name} --output", inventory / f"{name}.json")
        yield Fleet(daemons, inventory)
