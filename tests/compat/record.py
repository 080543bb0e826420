"""Records what this release promises, in a new folder: record.py VERSION

Run it with OCCD_BUILD_DIR, OCCD_SOURCE_DIR and PYTHONPATH as the tests have them.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import msgpack
from harness import BUILD, KERNEL, SOURCE, Daemon
from standin import Node, gpu
from watched import Watched

HEADERS = SOURCE / "client/lib/occd.h", SOURCE / "client/inspect/occd_inspect.h"
LIBRARIES = BUILD / "lib/liboccd.so", BUILD / "lib/liboccd-inspect.so"
H100 = {"device": "h100-sxm", **KERNEL}
REQUESTS = [
    ("hello", {}),
    ("devices", {"measurements": True}),
    ("devices", {"device": "mi300x"}),
    (
        "occupancy",
        {"device": "gfx90a", "threads": 256, "vgprs": 65, "agprs": 64, "sgprs": 48, "wave": 64},
    ),
    ("occupancy", {"device": "rx-7900-xtx", **KERNEL, "cu_mode": True}),
    ("limiter", {**H100, "static_smem": 16, "barriers": 2, "carveout": 100, "max_threads": 512}),
    ("fit", {**H100, "blocks": 264}),
    ("fit", {**H100, "blocks": 265, "launch": "cooperative"}),
    ("fit", {**H100, "grid_per_sm": 2, "sms": 100, "sm_margin": 20, "mps_percent": 50}),
    ("fit", {**H100, "blocks": 264, "with": [{"threads": 32, "regs": 32, "blocks": 8}]}),
    (
        "fit",
        {
            **KERNEL,
            "device": "b200",
            "blocks": 8,
            "cluster": 2,
            "tensor_memory": True,
            "required_threads": 256,
        },
    ),
    ("fit", {**KERNEL, "blocks": 264, "environment": {"mps_percent": "100"}}),
    ("fit", {**H100, "blocks": 1, "doubt": "PTX"}),
    ("fit", {**H100, "blocks": 1, "cannot_load": "no image"}),
    ("fit", {**H100, "blocks": 0}),
    ("fit", {**H100, "blocks": 1, "device": "h100"}),
    ("fit", {**H100, "blocks": 264, "brief": True}),
    ("fit", {**H100, "blocks": 264, "regs_max": 128, "smem_max": 200_000, "barriers_max": 16}),
    ("fit", {**H100, "blocks": 120, "static_smem_max": 1024, "cluster_max": 8}),
    ("fit", {**H100, "blocks": 200, "device": "b200", "tensor_memory_max": 1}),
    (
        "fit",
        {**H100, "blocks": 200, "all_resident": True, "with": [{**KERNEL, "blocks": 8}]},
    ),
    ("fit", {**H100, "threads": 64, "smem": 0, "blocks": 1056, "clustered": True}),
    ("fit", {**H100, "blocks": 1, "setmaxnreg_regs": 128, "setmaxnreg_regs_min": 104}),
    ("batch", {"device": "a100", "brief": True, "shapes": [{**KERNEL, "blocks": 216}]}),
    ("batch", {"device": "a100", "shapes": [KERNEL, {"threads": 0}]}),
    ("sweep", {**H100, "over": "regs"}),
    ("place", {**KERNEL, "blocks": 264}),
    ("place", {"by_target": [{**KERNEL, "blocks": 100, "device": "sm_90"}]}),
    (
        "probe",
        {
            "kind": "capacity",
            "device": "1",
            "shapes": [{"threads": 256, "regs": 96}],
            "force": False,
        },
    ),
    (
        "probe",
        {
            "kind": "reduce",
            "device": "1",
            "n": 4096,
            "threads": 64,
            "max_blocks": 4,
            "iterations": 1,
        },
    ),
    *[(method, {}) for method in ("rescan", "pause", "resume", "status", "reserve")],
]


def release_node():
    """The same in every release. Its H100 holds a block fewer than it claims."""
    return Node(gpu("h100", lost_blocks_per_sm=1), gpu("mi210"))


def exported_symbols():
    listing = subprocess.check_output(
        ["nm", "-D", "--defined-only", "--format=just-symbols", *LIBRARIES], text=True
    )
    return [name.replace("@@", "@") for name in listing.split() if "@" in name]


def evaluate(expressions, directory):
    """The values of C expressions under the public headers."""
    lines = "".join(f'printf("%lld\\n", (long long)({expression}));' for expression in expressions)
    program = f'#include "{HEADERS[1]}"\n#include <stdio.h>\nint main(void) {{ {lines} }}'
    subprocess.run(
        ["gcc", "-I", HEADERS[0].parent, "-xc", "-", "-o", directory / "abi"],
        input=program,
        text=True,
        check=True,
    )
    return dict(zip(expressions, map(int, subprocess.check_output([directory / "abi"]).split())))


def abi_expressions():
    """Each constant, each member's offset and size, and whether each function has today's type."""
    text = re.sub(r"/\*.*?\*/", "", "".join(map(Path.read_text, HEADERS)), flags=re.S)
    expressions = [*re.findall(r"(OCCD_\w+) = \d", text), "OCCD_UNSET", "OCCD_RESOURCE_SLOTS"]
    for tag, body in re.findall(r"^(struct \w+) \{(.*?)\};", text, re.M | re.S):
        # Of a pointer to a function, only its name counts.
        for member in re.findall(r"(\w+)(?:\[\w+\])?[,;]", re.sub(r"\)\(.*?\)", "", body)):
            expressions += [f"offsetof({tag}, {member})", f"sizeof((({tag} *)0)->{member})"]
    for result, name, parameters in re.findall(
        r"^(\w[\w *]*?)(occd_\w+)(\(.*?\));", text, re.M | re.S
    ):
        expressions.append(f"_Generic(&{name}, {result}(*){' '.join(parameters.split())}: 1)")
    return expressions


def catalog(daemon, version):
    rows = [f"# The catalog of release {version}: id, architecture, most SMs, and its other names."]
    for entry in daemon.call("devices", catalog=True):
        sms = entry.get("sms_max", entry["sms"])
        (named,) = daemon.call("devices", device=entry["name"])
        name = entry["name"] if named["id"] == entry["id"] else entry["id"]
        rows.append(f"{entry['id']}\t{entry['arch']}\t{sms}\t{name}")
    return "\n".join(rows) + "\n"


def record_a_job(folder, directory):
    """Two barriers that each fill their share: a whole H100, and a green context of 16 SMs."""
    job = Watched(directory)
    job.run("launch barrier 264 1024 sync green 16 launch barrier 32 1024 sync")
    (path,) = job.record.iterdir()
    header, rest = path.read_text().split("\n", 1)
    (folder / "job.jsonl").write_text(
        json.dumps({**json.loads(header), "host": "n1"}) + "\n" + rest
    )


def record(folder, directory):
    record_a_job(folder, directory / "job")
    node = release_node()
    node.write(directory / "node")
    daemon = Daemon(directory, node).start()
    for device in "0", "0", "1":
        daemon.call("probe", kind="capacity", device=device, set="short")
    daemon.occ("export --node n1 --ttl 3650d --output", folder / "inventory.json")
    history = daemon.call("devices", history=True)
    (folder.parent / f"catalog-{folder.name}.tsv").write_text(catalog(daemon, folder.name))
    daemon.stop()
    shutil.copy(daemon.db, folder / "occd.db")
    (folder / "history.json").write_text(
        json.dumps([device["measurements"] for device in history]) + "\n"
    )

    daemon.flags += ["--inventory", folder / "inventory.json"]
    daemon.start().settle()
    with daemon.connect() as wire, (folder / "conversation.msgpack").open("wb") as file:
        for method, arguments in REQUESTS:
            request = [0, wire.send(method, **arguments), method, [arguments]]
            reply = wire.receive()
            # The recording machine's own paths are no promise.
            for part in (
                ("cache", "inventory") if method in ("rescan", "pause", "resume", "status") else ()
            ):
                reply[3][part]["path"] = part
            file.write(msgpack.packb(request) + msgpack.packb(reply))
    daemon.stop()
    abi = {"symbols": exported_symbols(), "values": evaluate(abi_expressions(), directory)}
    (folder / "abi.json").write_text(json.dumps(abi, indent=1) + "\n")


if __name__ == "__main__":
    release = Path(__file__).absolute().parent / sys.argv[1]
    release.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        record(release, Path(scratch))
