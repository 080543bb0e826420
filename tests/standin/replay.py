"""Plays the card of a report from `occ selftest --report` as a stand-in.

    node = replay(json.loads(report.read_text())["devices"][0])

Each shape that the card counted is held as it was counted. For the others, the stand-in has the
card's limits, its unreached SMs, and groups of SMs that give every count of clusters.
"""

import re
from dataclasses import replace

from . import PRESETS, Device, Node, gpu

_LIMITS = (
    "threads_per_sm",
    "threads_per_block",
    "regs_per_sm",
    "regs_per_block",
    "smem_per_sm",
    "smem_per_block",
    "smem_reserved",
    "blocks_per_sm",
    "name",
    "arch",
    "sms",
    "memory",
    "uuid",
    "pci",
    "cooperative",
    "xcds",
)
_LARGEST_GROUP = 32


def replay(entry, **members):
    """A node with the one device of this entry of the report. `members` are the device's."""
    found, counts = entry["device"], entry["capacity"]["measurements"]
    counts = [m for m in counts if "setup" not in m]
    nvidia = found["vendor"] == "nvidia"
    device = replace(_model_for(found), **{key: found[key] for key in _LIMITS if key in found})
    device = replace(device, **(_nvidia(found, counts) if nvidia else _amd(found)), **members)
    reached = [m["sms_reached"] for m in counts if "sms_reached" in m]
    device.dead_sms = device.sms - max(reached, default=device.sms)
    device.recorded = tuple(number for m in counts for number in _record(m, device))
    if nvidia and "partition" in found:
        device = replace(device, uuid=None, mig=True, instances=[device])

    module, major, minor = re.fullmatch(r"(?:(.*), )?\w+ (\d+)\.(.*)", found["driver"]).groups("")
    if nvidia:
        return Node(device, driver=module, cuda=int(major) * 1000 + int(minor) * 10)
    return Node(device, amdgpu=module, hip=f"{major}.{minor}")


def _model_for(found) -> Device:
    """On AMD the report has no limits of a CU, since HIP's are unreliable: they go by the chip."""
    if found["vendor"] == "nvidia":
        return gpu("h100")
    presets = [name for name, preset in PRESETS.items() if preset.arch == found["arch"]]
    return gpu(presets[0] if presets else "rx7900xtx")


def _amd(found):
    features = found["target"][len(found["arch"]) :]
    return {"features": features, "partition": found.get("partition", "")}


def _nvidia(found, counts):
    alone = [m for m in counts if "beside" not in m]
    clusters = [m for m in alone if "cluster" in m]
    reach = {m["cluster"]: m["driver"] for m in clusters if m["threads"] == 1024}
    layers = [m["driver"] // reach[2] for m in clusters if m["cluster"] == 2]
    # Before sm_90 only the count shows the pool of barriers.
    shows = "driver" if found["clusters"] else "count"
    pools = [m[shows] // found["sms"] * m["barriers"] for m in alone if m["barriers"] == 16]
    accepts_more = any(m.get("one_more") == "stalled" and m["count"] == m["driver"] for m in alone)
    return {
        "gpcs": _groups(found["sms"], reach, _LARGEST_GROUP) or (),
        "cluster_layers": max(layers, default=8),
        "barrier_pool": max(pools, default=0),
        "cooperative_excess": 16 * accepts_more,
    }


def _groups(sms, reach, largest):
    """Groups of whole pairs, largest first, in which clusters of each size cover `reach` SMs."""
    if not reach or any(not 0 <= n <= sms or (n and size > largest) for size, n in reach.items()):
        return None
    if sms == 0:
        return ()
    for group in range(min(largest, sms) // 2 * 2, 0, -2):
        left = {size: n - group // size * size for size, n in reach.items()}
        if (rest := _groups(sms - group, left, group)) is not None:
            return (group, *rest)
    return None


def _record(m, device):
    """As context.c reads it."""
    return (
        *(m["threads"], m["regs"], -(-m.get("sgprs", 0) // 16), m["smem"]),
        *(m.get("barriers", 0), m.get("cluster", int(m.get("clustered", 0))), m.get("beside", 0)),
        *(m["count"], m.get("sms_reached", device.sms)),
    )
