"""seeds.py DIRECTORY: writes the fuzzers' first inputs, a folder for each."""

import json
import sys
from pathlib import Path

from msgpack import packb

NVIDIA = {"threads": 256, "regs": 96, "smem": 4096, "static_smem": 16, "barriers": 2, "cluster": 2}
AMD = {"threads": 256, "vgprs": 64, "agprs": 8, "sgprs": 90, "wave": 64, "cu_mode": False}
SHARE = {"sms": 100, "sm_margin": 4, "with": [{"threads": 32, "regs": 32, "blocks": 80}] * 2}
MASKS = {"roc_cu_mask": "0xffff", "hsa_cu_mask": "0:0-15,32", "mps_percent": "50"}
QUERIES = [
    {**NVIDIA, "device": "h100-sxm", "blocks": 264, "launch": "cooperative", "carveout": 50},
    {**NVIDIA, **SHARE, "device": "GPU-0123", "grid_per_sm": 2, "mps_percent": 40},
    {**NVIDIA, "device": "sm_100", "sms": 8, "tensor_memory": True, "max_threads": 512},
    {**NVIDIA, "device": "1a:00.0", "blocks": 8, "environment": MASKS, "doubt": "why"},
    {**AMD, **SHARE, "device": "1", "blocks": 304, "environment": MASKS},
    {**NVIDIA, "device": "a/0", "blocks": 262},
    {**AMD, "agprs": 0, "device": "RX 7900 XTX", "blocks": 9, "required_threads": 256},
]
SMALL = {"threads": 32, "regs": 8, "blocks": 240}
CROWDED = {**SMALL, "all_resident": True, "with": [{**SMALL, "cluster_max": 2}] * 8}
CALLS = [
    *((method, CROWDED) for method in ("limiter", "sweep", "place")),
    ("batch", {"brief": True, "shapes": [CROWDED, *QUERIES]}),
    *((method, query) for method in ("fit", "limiter", "sweep") for query in QUERIES),
    *((method, {}) for method in ("hello", "status", "rescan", "pause", "resume")),
    *(("devices", {key: True}) for key in ("catalog", "history", "measurements", "inventory")),
    ("place", {**NVIDIA, "blocks": 262}),
    ("place", {"by_target": [{**NVIDIA, "device": "sm_90", "blocks": 8}]}),
    ("batch", {"device": "0", "shapes": QUERIES}),
    ("probe", {"kind": "capacity", "shapes": [{"threads": 64, "regs": 32}], "progress": True}),
    ("probe", {"kind": "capacity", "set": "short", "device": "1", "force": True}),
    ("probe", {"kind": "reduce", "n": 1000, "threads": 64, "max_blocks": 4, "iterations": 2}),
]

H100 = {
    **{"name": "H100", "vendor": "nvidia", "arch": "sm_90", "sms": 132, "memory": 1 << 36},
    **{"id": "GPU-01", "uuid": "GPU-01", "pci": "0000:1a:00.0", "index": 0, "ordinal": 0},
    **{"threads_per_sm": 2048, "threads_per_block": 1024, "blocks_per_sm": 32, "driver": "580"},
    **{"regs_per_sm": 65536, "regs_per_block": 65536, "smem_reserved": 1024, "origin": "live"},
    **{"smem_per_sm": 233472, "smem_per_block": 232448, "clusters": True, "cooperative": True},
}
MI300X = {**H100, "vendor": "amd", "arch": "gfx942", "xcds": 8, "partition": "CPX", "index": 1}
COUNT = {
    **{"threads": 256, "regs": 96, "smem": 0, "count": 132, "repeats": 3, "sms_reached": 130},
    **{"driver": 264, "cooperative_blocks": 132, "cooperative": "completed", "load": "idle"},
}
ANSWER = {
    **{"device": "h100-sxm", "arch": "sm_90", "origin": "catalog", "basis": "model"},
    **{"blocks_per_sm": 2, "warps_per_sm": 16, "occupancy": 0.25, "usable_sms": 132},
    **{"limits": {"threads": 8, "registers": 2}, "limiters": ["registers"], "waves": 1},
    **{"capacity": 264, "capacity_max": 264, "verdict": "fits", "notes": ["one", "two"]},
    **{"advice": {"regs": 80}, "headroom": {"smem": 9}, "tuning": {"best_threads": 128}},
}
STEP = {"from": 1, "to": 32, "blocks_per_sm": 8, "occupancy": 1.0, "limiters": ["threads"]}
PROGRESS = ("progress", {"done": 1, "total": 2, "stage": "counting"})


def notifications(*messages):
    return b"".join(packb([2, method, [body]]) for method, body in messages)


def requests():
    encoded = [packb([0, 7, method, [arguments]]) for method, arguments in CALLS]
    yield from (b"\0" + request for request in encoded)
    yield b"\3" + b"".join(encoded[-3:] + encoded[:2])


def worker_outputs():
    done = ("done", {"outcome": "ok", "message": "", "kernels": True, "notes": ["a note"]})
    speeds = {"p20": 1.0, "median": 2.0, "p80": 3.0}
    for messages in (
        [("device", H100)],
        [("device", MI300X), ("device", MI300X)],
        [("device", {**MI300X, "arch": "gfx1100", "uuid": ""}), ("device", H100)],
        [PROGRESS, ("measurement", COUNT), ("measurement", {**COUNT, "cluster": 2})],
        [("reduce", {"correct": True, "n": 8, "sum": 1.5})],
        [("pdl", {"n": 8, "plain": speeds, "pdl": speeds, "correct": True})],
    ):
        yield notifications(*messages, done)


def replies():
    results = [
        [ANSWER, {"error": "no", "code": 1}],
        {"answer": ANSWER, "curves": [{"over": "regs", "steps": [STEP, STEP]}]},
        [H100, {**MI300X, "measurements": [COUNT]}],
        [H100],
        ANSWER,
    ]
    for call, result in enumerate(results):
        yield bytes([call]) + notifications(PROGRESS) + packb([1, 1, None, result])
        yield bytes([call]) + packb([1, 1, [6, "a limit"], None])
        for environment, gpu in enumerate((H100, H100, MI300X, H100)):
            listed = packb([1, 1, None, [gpu, {**gpu, "id": "GPU-02", "ordinal": 1}]])
            second = packb([1, 2, None, result])
            yield bytes([call | 8 | environment << 4]) + listed + b"\xc1" + second


def exports():
    export = {"format": "occd-inventory", "version": 1, "node": "a", "time": 1, "expires": 2**40}
    one = json.dumps({**export, "devices": [{**H100, "measurements": [COUNT]}]})
    other = json.dumps({**export, "node": "é", "time": 2.0, "devices": [MI300X]}, indent=1)
    yield from (text.encode() for text in (one, f"[{one},{other}]", one[:200] + other + other))
    yield other.encode("utf-16")


SEEDS = {"request": requests(), "worker": worker_outputs(), "reply": replies(), "export": exports()}
for name, inputs in SEEDS.items():
    folder = Path(sys.argv[1], name)
    folder.mkdir(parents=True, exist_ok=True)
    for number, content in enumerate(inputs):
        (folder / str(number)).write_bytes(content)
