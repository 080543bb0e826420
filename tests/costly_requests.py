"""The requests that take the daemon longest, and the inventories that make them so."""

import json

MOST_MEASUREMENTS = 1024
SMALL = {"threads": 32, "regs": 8}
# Small blocks have the most ways to share an SM.
CROWDED = {**SMALL, "blocks": 200, "with": [{**SMALL, "blocks": 256}] * 8}
OPEN = {"regs_max": 16, "smem_max": 9000, "static_smem_max": 900, "barriers_max": 4}
# Each of these kernels is tried in every cluster size that divides its grid, against every count.
SEARCHING = {
    **{**SMALL, **OPEN, "blocks": 120, "cluster_max": 16, "all_resident": True},
    "with": [{**SMALL, **OPEN, "blocks": 240, "cluster_max": 16}] * 8,
}


def h100(number, counts):
    """No two numbers give one kind of GPU. Every count fell short, so each bears on an answer."""
    count = {"threads": 32, "regs": 8, "repeats": 3, "load": "idle", "sms_reached": 132}
    return {
        **{"id": f"GPU-{number}", "name": f"H100 {number}", "vendor": "nvidia", "arch": "sm_90"},
        **{"sms": 132, "clusters": True, "cooperative": True},
        "measurements": [{**count, "smem": 4 * i, "count": 4000 - i} for i in range(counts)],
    }


def export(node, devices):
    dates = {"time": 1, "expires": 2**40}
    return json.dumps(
        {"format": "occd-inventory", "version": 1, "node": node, **dates, "devices": devices}
    )


def write_measured(directory, kinds):
    """The node `measured`, whose GPUs all differ and have the most counts that an export may."""
    directory.mkdir(exist_ok=True)
    devices = [h100(number, MOST_MEASUREMENTS) for number in range(kinds)]
    (directory / "measured.json").write_text(export("measured", devices))
    return directory


def write_large(directory, nodes):
    """Nodes of 8 GPUs, with a kind of its own for each node."""
    directory.mkdir(exist_ok=True)
    exports = (export(f"n{number}", [h100(number, 4)] * 8) for number in range(nodes))
    (directory / "large.json").write_text("\n".join(exports))
    return directory
