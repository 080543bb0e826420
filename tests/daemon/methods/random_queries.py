"""Random queries that use every key, and an inventory of GPUs with counts good and bad."""

import random

from costly_requests import export

CATALOG = {
    "nvidia": ["h100-sxm", "h100", "a100", "b200", "rubin", "t4", "rtx-4090", "p100", "sm_90"],
    "amd": ["mi300x", "mi210", "rx-7900-xtx", "rx-9070-xt", "gfx1030"],
}
MEASURED = [("nvidia", "sm_90", 132), ("nvidia", "sm_80", 108), ("nvidia", "sm_990", 64)]
MEASURED += [("amd", "gfx90a", 104), ("amd", "gfx1100", 48)]
COPIES = 6


def some(draw, odds, **choices):
    """Each key once in `odds` times, with one of its values."""
    return {key: draw.choice(values) for key, values in choices.items() if not draw.randrange(odds)}


def kernel(draw, vendor):
    figures = {
        "threads": draw.choice([32, 64, 96, 128, 256, 384, 512, 1024, draw.randrange(1, 1100)]),
        "regs": draw.randrange(1, 260 >> draw.randrange(4)),
        "smem": draw.randrange(120000 >> draw.randrange(12)) * draw.randrange(2),
    }
    figures |= some(draw, 6, static_smem=range(9000))
    if vendor == "amd":
        return figures | some(draw, 3, sgprs=range(1, 112), wave=[64], cu_mode=[True])
    return figures | some(draw, 6, barriers=range(17), carveout=range(101))


def build(draw, vendor):
    open_figures = some(draw, 8, regs_max=range(1, 256), smem_max=range(240000))
    open_figures |= some(draw, 12, static_smem_max=range(50000))
    if vendor == "amd":
        return open_figures | some(draw, 8, scratch=range(9000))
    open_figures |= some(draw, 8, barriers_max=range(17), cluster_max=range(1, 17))
    return open_figures | some(draw, 30, setmaxnreg_regs=range(1, 256), tensor_memory=[True])


def measurement(draw, vendor, arch, sms):
    count = max(sms * draw.choice([1, 2, 4, 8, 16, 32]) - draw.choice([0, 0, 0, 4, sms // 2]), 1)
    return {
        **kernel(draw, vendor),
        **{"count": count, "repeats": 3, "load": "idle", "sms_reached": sms},
        **some(draw, 2, cooperative=["completed"], cooperative_blocks=[count, count // 2]),
        **some(draw, 8, sms_reached=[sms - 2], load=["busy"], driver=[count, sms]),
        **(some(draw, 4, cluster=[2, 4, 8]) if arch == "sm_90" else {}),
    }


def write_inventory(path, seed=1):
    """Node `n` has COPIES of each of MEASURED in turn, with different counts."""
    draw = random.Random(seed)
    devices = [
        {"name": arch, "vendor": vendor, "arch": arch, "sms": sms, "id": f"{arch}-{copy}"}
        | {"cooperative": True, "clusters": arch == "sm_90"}
        | {"measurements": [measurement(draw, vendor, arch, sms) for _ in range(1 + 3 * copy)]}
        for copy in range(COPIES)
        for vendor, arch, sms in MEASURED
    ]
    path.write_text(export("n", devices))
    return path


def query(draw):
    """Most are valid."""
    index = draw.randrange(COPIES * len(MEASURED))
    vendor = MEASURED[index % len(MEASURED)][0]
    asked = {"device": draw.choice([f"n/{index}", draw.choice(CATALOG[vendor])])}
    asked |= kernel(draw, vendor) | build(draw, vendor)
    asked |= draw.choice([{"blocks": 8 * draw.randrange(1, 120)}] * 4 + [{"grid_per_sm": 2}, {}])
    asked |= some(draw, 4, launch=["cooperative", "cooperative", "independent"])
    asked |= some(draw, 10, sms=range(1, 48), sm_margin=range(12))
    asked |= some(draw, 30, max_threads=range(1, 1025), doubt=["why"], cannot_load=["why"])
    if vendor == "nvidia":
        asked |= some(draw, 10, cluster=[1, 2, 4, 8], mps_percent=range(1, 101))
    if not draw.randrange(2):
        asked["with"] = [
            kernel(draw, vendor)
            | build(draw, vendor)
            | {"threads": 32 << draw.randrange(4), "smem": draw.randrange(3) * 9000}
            | {"blocks": draw.randrange(1, 600 >> draw.randrange(8))}
            for _ in range(draw.choice([1, 1, 2, 3, 8]))
        ]
        asked |= some(draw, 3, all_resident=[True])
    return asked
