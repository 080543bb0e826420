"""The devices that the stand-ins can play, with the vendors' published figures."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


@dataclass
class Device:
    """One GPU, MIG instance or partition. Any member may be set, also to nonsense."""

    vendor: str
    name: str | bytes
    arch: str  # sm_90, gfx942; any other is played too
    sms: int  # WGPs from gfx10 on
    memory: int
    smem_per_sm: int
    smem_per_block: int  # with opt-in
    uuid: str | None = None  # None: made from the position; "" on AMD: the device has none
    pci: str | None = None  # None: made from the position
    device_minor: int | None = None  # of /dev/nvidiaN or renderDN; None: from the position
    threads_per_block: int = 1024
    cooperative: bool = True
    unlisted: bool = False  # the kernel driver lists it, and the vendor's libraries do not

    # Who else is there.
    busy: bool = False  # another process computes on it
    graphics: bool = False  # another process draws on it
    load_unknown: bool = False  # nothing tells who uses it
    free_memory: int = 32 * MIB  # small, so that the probes choose sizes that run quickly

    # Where the hardware differs from what its driver says.
    lost_blocks_per_sm: int = 0  # each SM holds this many blocks fewer, but at least one
    dead_sms: int = 0  # no block reaches this many SMs
    dead_sms_cooperative: int = 0  # the same, in cooperative launches only
    recorded: tuple[int, ...] = ()  # counts that win over all else; see replay.py
    corrupts: bool = False  # the first float of each large upload arrives wrong

    # NVIDIA
    threads_per_sm: int = 2048
    blocks_per_sm: int = 32
    regs_per_sm: int = 65536
    regs_per_block: int = 65536
    smem_reserved: int = KIB
    smem_without_opt_in: int = 48 * KIB
    gpcs: tuple[int, ...] = ()  # SMs in each group that a cluster stays within; by default one
    cluster_layers: int = 8  # the most blocks an SM in a cluster launch
    # The barriers of an SM, or 0 for cuda_occupancy.h's. The driver heeds them only from sm_90 on.
    barrier_pool: int = 0
    sms_per_neighbour: int = 1  # that another kernel's block keeps from us
    serial_streams: bool = False  # kernels never overlap
    cooperative_excess: int = 0  # blocks that a cooperative launch may have beyond its occupancy
    exclusive: bool = False
    prohibited: bool = False
    mps: bool = False  # a client of MPS runs on it
    used_memory: int = MIB  # as NVML shows it, beside the driver's reserve; -1: it shows none
    forbidden: bool = False  # the process may not open it
    excluded: bool = False  # by the kernel module's NVreg_ExcludedGpus
    mig: bool = False  # in MIG mode: only `instances` are usable
    instances: list[Device] = field(default_factory=list)

    # AMD
    features: str = ""  # what follows the architecture in the target
    xcds: int = 1
    partition: str = ""
    counts_cus: bool = False  # HIP reports CUs where it should report WGPs


def _nvidia(name: str, arch: str, sms: int, gib: int, smem_kib: int, **rest) -> Device:
    smem = smem_kib * KIB
    per_block = smem - rest.get("smem_reserved", KIB)
    return Device("nvidia", name, arch, sms, gib * GIB, smem, per_block, **rest)


def _amd(name: str, arch: str, sms: int, gib: int, lds_kib: int = 64, **rest) -> Device:
    rdna = len(arch) > len("gfx942")
    pool, features = (128, "") if rdna else (lds_kib, ":sramecc+:xnack-")
    return Device(
        "amd", name, arch, sms, gib * GIB, pool * KIB, lds_kib * KIB, features=features, **rest
    )


_TURING = {"threads_per_sm": 1024, "blocks_per_sm": 16, "smem_reserved": 0, "barrier_pool": 32}
_AMPERE = {"threads_per_sm": 1536, "blocks_per_sm": 16}
_ADA = {"threads_per_sm": 1536, "blocks_per_sm": 24}

# Measured groups of SMs, from SemiAnalysisAI/InferenceX, ubenchX/gpc_query. The others are made up.
H100_GROUPS = (18, 18, 16, 16, 16, 16, 16, 8, 2, 2, 2, 2)
B200_GROUPS = (20, 20, 20, 18, 18, 18, 18, 10, 2, 2, 2)
GB200_GROUPS = (20, 20, 20, 20, 20, 18, 18, 12, 2, 2)

PRESETS = {
    "v100": _nvidia("Tesla V100-PCIE-16GB", "sm_70", 80, 16, 96, smem_reserved=0, barrier_pool=64),
    "t4": _nvidia("Tesla T4", "sm_75", 40, 15, 64, **_TURING),
    "a100": _nvidia("NVIDIA A100-SXM4-80GB", "sm_80", 108, 80, 164, barrier_pool=64),
    "rtx3060": _nvidia("NVIDIA GeForce RTX 3060", "sm_86", 28, 12, 100, barrier_pool=32, **_AMPERE),
    "l4": _nvidia("NVIDIA L4", "sm_89", 58, 22, 100, barrier_pool=24, **_ADA),
    "h100": _nvidia("NVIDIA H100 80GB HBM3", "sm_90", 132, 80, 228, gpcs=H100_GROUPS),
    "h20": _nvidia("NVIDIA H20", "sm_90", 78, 96, 228, gpcs=(10, 10, 10, 10, 10, 10, 10, 8)),
    "b200": _nvidia("NVIDIA B200", "sm_100", 148, 180, 228, gpcs=B200_GROUPS),
    "gb200": _nvidia("NVIDIA GB200", "sm_100", 152, 185, 228, gpcs=GB200_GROUPS),
    "b300": _nvidia(
        "NVIDIA B300 SXM6 AC", "sm_103", 148, 268, 228, gpcs=B200_GROUPS, barrier_pool=64
    ),
    "rtx5090": _nvidia("NVIDIA GeForce RTX 5090", "sm_120", 170, 32, 100, cluster_layers=2, **_ADA),
    "mi50": _amd("AMD Instinct MI50", "gfx906", 60, 16),
    "mi100": _amd("AMD Instinct MI100", "gfx908", 120, 32),
    "mi210": _amd("AMD Instinct MI210", "gfx90a", 104, 64),
    "mi300x": _amd("AMD Instinct MI300X", "gfx942", 304, 192, xcds=8, partition="SPX"),
    "mi355x": _amd("AMD Instinct MI355X", "gfx950", 256, 288, 160, xcds=8, partition="SPX"),
    "rx6900xt": _amd("AMD Radeon RX 6900 XT", "gfx1030", 40, 16),
    "rx7900xtx": _amd("AMD Radeon RX 7900 XTX", "gfx1100", 48, 24),
    "strixhalo": _amd("AMD Radeon 8060S", "gfx1151", 20, 32, uuid=""),
    "rx9070xt": _amd("AMD Radeon RX 9070 XT", "gfx1201", 32, 16),
}


def gpu(preset: str, **overrides) -> Device:
    """A copy of a preset, with any members of Device changed."""
    return replace(PRESETS[preset], **{"instances": [], **overrides})


def mig(preset: str, *instances: tuple[str, int]) -> Device:
    """A GPU in MIG mode. Each instance is (profile, SMs), such as ("3g.40gb", 42)."""
    name = PRESETS[preset].name
    parts = [
        gpu(preset, name=f"{name!s} MIG {profile}", sms=sms, gpcs=(), memory=_size(profile))
        for profile, sms in instances
    ]
    return gpu(preset, mig=True, instances=parts)


def _size(profile: str) -> int:
    return int(profile.split(".")[-1].split("gb")[0]) * GIB


def partitions(preset: str, mode: str, slot: str = "0000:c1:00", **overrides) -> list[Device]:
    """An AMD GPU in DPX, QPX or CPX mode. Give uuid= or pci= to make those equal in all."""
    whole = PRESETS[preset]
    count = {"DPX": 2, "QPX": 4, "CPX": whole.xcds}[mode]
    share = {key: getattr(whole, key) // count for key in ("sms", "xcds", "memory")}
    return [
        gpu(preset, **{**share, "partition": mode, "pci": f"{slot}.{i}", **overrides})
        for i in range(count)
    ]
