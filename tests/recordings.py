"""Writes launches as each profiler does. As a program, it writes the fuzzers' seeds to a folder."""

import csv
import gzip
import io
import json
import lzma
import sqlite3
import sys
import tarfile
from contextlib import closing
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path


@dataclass(frozen=True)
class Gpu:
    name: str
    major: int
    minor: int
    sms: int
    gfx: str = ""


A100 = Gpu("NVIDIA A100-SXM4-80GB", 8, 0, 108)
H100 = Gpu("NVIDIA H100 80GB HBM3", 9, 0, 132)
B200 = Gpu("NVIDIA B200", 10, 0, 148)
MI300X = Gpu("AMD Instinct MI300X", 9, 4, 304, "gfx942")
MI350X = Gpu("AMD Instinct MI350X", 9, 5, 256, "gfx950")


@dataclass(frozen=True)
class Launch:
    name: str
    grid: tuple = (264, 1, 1)  # in blocks
    block: tuple = (256, 1, 1)
    regs: int = 32
    static: int = 0
    dynamic: int = 0
    agprs: int = 0
    sgprs: int = 32
    cluster: int = 0
    call: str = ""  # by default the runtime's plain one; "-" if the trace has lost it
    device: int = 0
    stream: int = 7
    start: int | None = None  # nanoseconds; by default after the launch before
    duration: int = 5000
    mangled: str = ""

    @property
    def work_items(self):
        return [blocks * threads for blocks, threads in zip(self.grid, self.block)]

    @property
    def cooperative(self):
        return "Cooperative" in self.call


def timed(launches):
    """Each launch with its number from 1, its start and its end."""
    for number, launch in enumerate(launches, 1):
        start = 1_700_000_000_000 + (10_000 * number if launch.start is None else launch.start)
        yield number, launch, start, start + launch.duration


def kineto_events(launches, rocm=False):
    for number, launch, start, end in timed(launches):
        span = {"ph": "X", "pid": 1, "tid": 1, "ts": start / 1000, "dur": (end - start) / 1000}
        call = launch.call or ("hipLaunchKernel" if rocm else "cudaLaunchKernel")
        grid = launch.work_items if "ExtModule" in call else launch.grid
        shape = {"grid": grid, "block": launch.block}
        called = {"External id": number, "correlation": number}
        args = {**called, "device": launch.device, "stream": launch.stream}
        if not rocm:
            args |= {"registers per thread": launch.regs, "blocks per SM": 2.0, **shape}
            args["shared memory"] = launch.static + launch.dynamic
        elif "Graph" not in call:
            args |= shape
            called |= {"kernel": launch.name, **shape, "shared memory": launch.dynamic}
        yield {**span, "cat": "kernel", "name": launch.name, "args": args}
        yield {**span, "cat": "cpu_op", "name": "aten::add", "args": {"Input Dims": [[8], []]}}
        if call != "-":
            yield {**span, "cat": "cuda_runtime", "name": call, "args": called}


def kineto_trace(launches, *gpus):
    properties = [
        {
            **{"id": number, "name": gpu.name, "computeMajor": gpu.major},
            **{"computeMinor": gpu.minor, "warpSize": 64 if gpu.gfx else 32, "numSms": gpu.sms},
        }
        for number, gpu in enumerate(gpus)
    ]
    events = list(kineto_events(launches, rocm=any(gpu.gfx for gpu in gpus)))
    return {"schemaVersion": 1, "deviceProperties": properties, "traceEvents": events}


def kineto(launches, *gpus):
    return json.dumps(kineto_trace(launches, *gpus), indent=1).encode()


def database(tables, script=""):
    """Each table is a list of rows, as dicts."""
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("PRAGMA page_size = 512")
        for name, rows in tables.items():
            if not rows:
                continue
            columns = ", ".join(f'"{column}"' for column in rows[0])
            connection.execute(f'CREATE TABLE "{name}" ({columns})')
            marks = ", ".join("?" * len(rows[0]))
            values = [tuple(row.values()) for row in rows]
            connection.executemany(f'INSERT INTO "{name}" VALUES ({marks})', values)
        connection.executescript(script)
        return connection.serialize()


def axes(prefix, values, letters="XYZ"):
    return {prefix + letter: value for letter, value in zip(letters, values)}


PID = 4242


def nsys_tables(launches, *gpus):
    """The process sees the GPUs in reverse, as under CUDA_VISIBLE_DEVICES."""
    strings = {}
    kernels = [
        {
            **{"start": start, "end": end, "deviceId": launch.device, "greenContextId": 0},
            **{"streamId": launch.stream, "globalPid": (1 << 48) + (PID << 24)},
            "demangledName": strings.setdefault(launch.name, len(strings)),
            "mangledName": strings.setdefault(launch.mangled or launch.name, len(strings)),
            **{"launchType": 2 if launch.cooperative else 1, "registersPerThread": launch.regs},
            **axes("grid", launch.grid),
            **axes("block", launch.block),
            **{"staticSharedMemory": launch.static, "dynamicSharedMemory": launch.dynamic},
            **axes("cluster", (launch.cluster, 1, 1) if launch.cluster else (0, 0, 0)),
            "sharedMemoryRequestedPercentage": None,
        }
        for _, launch, start, end in timed(launches)
    ]
    kinds = "UNKNOWN", "REGULAR", "COOPERATIVE_SINGLE_DEVICE", "COOPERATIVE_MULTI_DEVICE"
    return {
        "StringIds": [{"id": number, "value": text} for text, number in strings.items()],
        "CUPTI_ACTIVITY_KIND_KERNEL": kernels,
        "ENUM_CUDA_KERNEL_LAUNCH_TYPE": [
            {"id": number, "name": f"CUDA_KERNEL_LAUNCH_TYPE_{kind}"}
            for number, kind in enumerate(kinds)
        ],
        "TARGET_INFO_GPU": [
            {"id": number, "name": gpu.name, "smCount": gpu.sms}
            | {"computeMajor": gpu.major, "computeMinor": gpu.minor}
            for number, gpu in enumerate(reversed(gpus))
        ],
        "TARGET_INFO_CUDA_DEVICE": [
            {"gpuId": len(gpus) - 1 - number, "cudaId": number, "pid": PID}
            for number in range(len(gpus))
        ],
    }


def nsys(launches, *gpus):
    return database(nsys_tables(launches, *gpus))


def nsys_csv(launches, gpu):
    """The report cuda_gpu_trace of nsys stats."""
    header = "Start (ns),Duration (ns),CorrId,GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Reg/Trd,StcSMem (B)"
    header += ",DymSMem (B),Bytes (B),Device,Ctx,GreenCtx,Strm,Name"
    rows = [
        header.split(","),
        [1, 2, 0, *[""] * 9, 64, f"{gpu.name} (0)", 1, "", 7, "[CUDA memset]"],
    ]
    for number, launch, start, end in timed(launches):
        figures = *launch.grid, *launch.block, launch.regs, launch.static, launch.dynamic
        place = f"{gpu.name} ({launch.device})", 1, "", launch.stream
        rows += [[start, end - start, number, *figures, "", *place, launch.name]]
    return table(rows, quoting=csv.QUOTE_MINIMAL)


def table(rows, **dialect):
    text = io.StringIO()
    dialect = {"quoting": csv.QUOTE_ALL, "lineterminator": "\n", **dialect}
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue().encode()


def ncu_metrics(launch, gpu, digits):
    """The name, label, unit and value of each."""

    def size(count):
        return (
            ("Kbyte/block", f"{count / 1000:.{digits}f}") if count > 999 else ("byte/block", count)
        )

    smem = "launch__shared_mem_per_block_"
    return [
        ("launch__block_size", "Block Size", "", prod(launch.block)),
        *[("launch__cluster_size", "Cluster Size", "", launch.cluster)] * (gpu.major >= 9),
        ("launch__func_cache_config", "Function Cache Configuration", "", "CachePreferNone"),
        ("launch__grid_size", "Grid Size", "", f"{prod(launch.grid):,}"),
        ("launch__registers_per_thread", "Registers Per Thread", "register/thread", launch.regs),
        (smem + "driver", "Driver Shared Memory Per Block", *size(1024)),
        (smem + "dynamic", "Dynamic Shared Memory Per Block", *size(launch.dynamic)),
        (smem + "static", "Static Shared Memory Per Block", *size(launch.static)),
        ("launch__sm_count", "# SMs", "SM", gpu.sms),
    ]


def ncu_text(launches, gpu):
    rule = f"    {'-' * 32} {'-' * 15} {'-' * 15}"
    lines = ["==PROF== Connected to process 4242 (/bin/train)", "[4242] train@127.0.0.1"]
    for launch in launches:
        place = f"Context 1, Stream 7, Device 0, CC {gpu.major}.{gpu.minor}"
        lines += [f"  {launch.name} {launch.grid}x{launch.block}, {place}"]
        lines += ["    Section: Launch Statistics", rule]
        lines += [f"    {'Metric Name':32} {'Metric Unit':>15} {'Metric Value':>15}", rule]
        for _, label, unit, value in ncu_metrics(launch, gpu, 2):
            lines += [f"    {label:32} {unit:>15} {value:>15}"]
        lines += [rule, "", "    OPT   Est. Speedup: 50%", ""]
    return "\n".join(lines).encode()


NCU_COLUMNS = "ID,Process ID,Process Name,Kernel Name,Stream,Block Size,Grid Size,Device,CC"


def ncu_identity(number, launch, gpu):
    capability = f"{gpu.major}.{gpu.minor}"
    return [number, PID, "train", launch.name, 7, launch.block, launch.grid, 0, capability]


def ncu_details(launches, gpu, **dialect):
    header = f"{NCU_COLUMNS},Section Name,Metric Name,Metric Unit,Metric Value,Rule Name"
    rows = [
        [*ncu_identity(number, launch, gpu), "Launch Statistics", *metric[1:]]
        for number, launch in enumerate(launches)
        for metric in ncu_metrics(launch, gpu, 2)
    ]
    output = b'==PROF== Connected to process 4242\nstep 1, loss "0.3\n'
    return output + table([header.split(","), *rows], **dialect)


def ncu_raw(launches, gpu, **dialect):
    """A column has one unit for all of its rows."""
    names = [metric[0] for metric in ncu_metrics(launches[0], gpu, 6)]
    sizes = {name: name.rpartition("_")[2] for name in names if "shared_mem" in name}
    header = [*NCU_COLUMNS.split(","), *names, "device__attribute_display_name"]
    rows = [header, ["Kbyte/block" if name in sizes else "" for name in header]]
    for number, launch in enumerate(launches):
        values = [
            f"{getattr(launch, sizes[name], 1024) / 1000:.6f}" if name in sizes else value
            for name, _, _, value in ncu_metrics(launch, gpu, 6)
        ]
        rows += [[*ncu_identity(number, launch, gpu), *values, gpu.name]]
    return table(rows, **dialect)


def rocprof_symbols(launches):
    """The first launch of each name, by the kernel's id."""
    first = {launch.name: launch for launch in reversed(launches)}
    return {
        launch.name: {
            **{"kernel_id": number, "kernel_name": f"{launch.mangled or launch.name}.kd"},
            **{"group_segment_size": launch.static, "sgpr_count": launch.sgprs},
            **{"arch_vgpr_count": launch.regs - launch.agprs, "accum_vgpr_count": launch.agprs},
        }
        for number, launch in enumerate(first.values(), 1)
    }


def rocprof_agents(gpus):
    cpu = {"name": "AMD EPYC 9654", "product_name": "AMD EPYC 9654", "cu_count": 0}
    return [
        cpu,
        *({"name": gpu.gfx, "product_name": gpu.name, "cu_count": gpu.sms} for gpu in gpus),
    ]


def rocprof_json(launches, *gpus):
    symbols = rocprof_symbols(launches)
    dispatches = [
        {
            **{"start_timestamp": start, "end_timestamp": end},
            "dispatch_info": {
                "agent_id": {"handle": 1 + launch.device},
                "queue_id": {"handle": launch.stream},
                "kernel_id": symbols[launch.name]["kernel_id"],
                "private_segment_size": 0,
                "group_segment_size": launch.static + launch.dynamic,
                "workgroup_size": axes("", launch.block, "xyz"),
                "grid_size": axes("", launch.work_items, "xyz"),
            },
        }
        for _, launch, start, end in timed(launches)
    ]
    process = {
        "agents": [
            {"id": {"handle": number}, "hive_id": 2**64 - 1, **agent}
            for number, agent in enumerate(rocprof_agents(gpus))
        ],
        "kernel_symbols": list(symbols.values()),
        "buffer_records": {"kernel_dispatch": dispatches, "hip_api": []},
    }
    return json.dumps({"rocprofiler-sdk-tool": [process]}).encode()


def rocpd_tables(launches, *gpus, guid="0000_1111"):
    symbols = rocprof_symbols(launches)
    tables = {
        "rocpd_info_agent": [
            {"id": number, "name": agent["name"], "product_name": agent["product_name"]}
            | {"extdata": json.dumps(agent)}
            for number, agent in enumerate(rocprof_agents(gpus))
        ],
        "rocpd_info_kernel_symbol": [
            {"id": symbol["kernel_id"], **symbol} for symbol in symbols.values()
        ],
        "rocpd_kernel_dispatch": [
            {
                **{"agent_id": 1 + launch.device, "kernel_id": symbols[launch.name]["kernel_id"]},
                **{"queue_id": launch.stream, "stream_id": 0, "start": start, "end": end},
                **{"private_segment_size": 0, "group_segment_size": launch.static + launch.dynamic},
                **axes("workgroup_size_", launch.block, "xyz"),
                **axes("grid_size_", launch.work_items, "xyz"),
            }
            for _, launch, start, end in timed(launches)
        ],
    }
    return {
        f"{name}_{guid}": [{"guid": guid, **row} for row in rows] for name, rows in tables.items()
    }


def rocpd(launches, *gpus):
    tables = rocpd_tables(launches, *gpus)
    views = (f"CREATE VIEW {name[:-10]} AS SELECT * FROM {name};" for name in tables)
    return database(tables, "".join(views))


def rocpd_4(launches, *gpus):
    """Schema 4 keeps where and when a dispatch ran in tables of their own."""
    tables = rocpd_tables(launches, *gpus, guid="u")
    tracks, times = tables["rocpd_track_u"], tables["rocpd_timestamp_u"] = [], []

    def row_of(table, **values):
        table.append({"guid": "u", "id": len(table) + 1, **values})
        return len(table)

    for row in tables["rocpd_kernel_dispatch_u"]:
        place = {key: row.pop(key) for key in ("agent_id", "queue_id", "stream_id")}
        row["track_id"] = row_of(tracks, **place)
        for edge in "start", "end":
            row[f"{edge}_id"] = row_of(times, value=row.pop(edge))
    return database(tables)


def rocprof_v1(launches):
    header = (
        "Index,KernelName,gpu-id,queue-id,grd,wgr,lds,scr,arch_vgpr,accum_vgpr,sgpr,wave_size,obj"
    )
    rows = [
        [
            *(number, f"{launch.name} [clone .kd]", 2, launch.stream),
            *(prod(launch.work_items), prod(launch.block), launch.static, 0),
            *(launch.regs - launch.agprs, launch.agprs, launch.sgprs, 64, "0x7f00"),
        ]
        for number, launch in enumerate(launches)
    ]
    return table([header.split(","), *rows], quoting=csv.QUOTE_MINIMAL)


def rocprof_csv(launches, **dialect):
    rows = [
        {
            **{"Kind": "KERNEL_DISPATCH", "Agent_Id": f"Agent {1 + launch.device}"},
            **{"Queue_Id": launch.stream, "Dispatch_Id": number, "Kernel_Name": launch.name},
            **{"Start_Timestamp": start, "End_Timestamp": end},
            **{"LDS_Block_Size": -(-launch.static // 512) * 512, "Scratch_Size": 0},
            **{"VGPR_Count": launch.regs - launch.agprs, "Accum_VGPR_Count": launch.agprs},
            "SGPR_Count": launch.sgprs,
            **axes("Workgroup_Size_", launch.block),
            **axes("Grid_Size_", launch.work_items),
        }
        for number, launch, start, end in timed(launches)
    ]
    dialect = {"quoting": csv.QUOTE_NONNUMERIC, **dialect}
    return table([rows[0], *(row.values() for row in rows)], **dialect)


def rocprof_agent_info(*gpus):
    rows = [
        (number, agent["cu_count"], agent["name"], agent["product_name"])
        for number, agent in enumerate(rocprof_agents(gpus))
    ]
    return table([("Node_Id", "Cu_Count", "Name", "Product_Name"), *rows])


def record(launches, *gpus, kernels=None, finished=True, lost=0, ended=True):
    """As occ run writes it. `kernels` has more keys by name: {"synced": {"waits": "grid_sync"}}.

    A kernel's waits are otherwise "none_found". `finished` is a flag, or the names that did finish.
    """
    lines = [{"occd_record": 1}]
    for number, gpu in enumerate(gpus, 1):
        arch = gpu.gfx or f"sm_{gpu.major}{gpu.minor}"
        lines.append({"is": "gpu", "id": number, "name": gpu.name, "arch": arch, "sms": gpu.sms})
    for number, launch in enumerate(launches, 1):
        name = launch.mangled or launch.name
        own = {"sgprs": launch.sgprs, "wave": 64} if gpus[launch.device].gfx else {"barriers": 1}
        figures = {"regs": launch.regs, "static_smem": launch.static, "waits": "none_found", **own}
        figures |= (kernels or {}).get(name, {})
        shape = {"grid": launch.grid, "block": launch.block, "smem": launch.dynamic}
        shape |= {"cluster": launch.cluster} if launch.cluster else {}
        shape |= {"cooperative": launch.cooperative, "stream": launch.stream}
        done = finished if isinstance(finished, bool) else name in finished
        lines += [
            {"is": "kernel", "id": number, "name": name, **figures},
            {"is": "launch", "id": number, "kernel": number, "gpu": launch.device + 1, **shape},
            {"is": "outcome", "launch": number, "times": 1, "finished": done},
        ]
    lines += [{"is": "lost", "count": lost, "why": "limit"}] if lost else []
    lines += [{"is": "end"}] if ended else []
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


def write_seeds(directory):
    first = Launch("void train::allreduce<8>(float*)", static=4096, dynamic=1024, start=0)
    second = replace(first, name="plain", cluster=2, stream=8, agprs=8, start=100)
    both = [first, replace(second, call="cudaLaunchCooperativeKernel")]
    on_rocm = [first, replace(second, call="hipExtModuleLaunchKernel")]
    seeds = {
        "kineto": [
            kineto(both, H100),
            gzip.compress(kineto(on_rocm, MI300X), mtime=0),
        ],
        "record": [
            record(both, H100, kernels={"plain": {"setmaxnreg": [24, 240], "waits": "polls"}}),
            record(both, MI300X, finished=False, lost=2, ended=False),
        ],
        "nsys": [nsys(both, H100), nsys_csv(both, H100)],
        "ncu": [write(both, H100) for write in (ncu_text, ncu_details, ncu_raw)],
        "rocprof": [rocprof_json(both, MI350X), rocprof_csv(both), rocprof_v1(both)],
        "rocpd": [rocpd(both, MI300X), rocpd_4(both, MI300X)],
    }
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        triton = b'{"num_warps": 4, "shared": 0, "target": {"backend": "cuda", "warp_size": 32}}'
        for name, contents in ("rank0.csv", rocprof_csv(both)), ("k.json", triton):
            entry = tarfile.TarInfo(name)
            entry.size = len(contents)
            archive.addfile(entry, io.BytesIO(contents))
    tar = packed.getvalue()[:4096]
    seeds["archive"] = [tar, gzip.compress(tar, mtime=0), lzma.compress(tar, preset=0)]
    for reader, files in seeds.items():
        (directory / reader).mkdir(parents=True, exist_ok=True)
        for number, contents in enumerate(files):
            (directory / reader / str(number)).write_bytes(contents)


if __name__ == "__main__":
    write_seeds(Path(sys.argv[1]))
