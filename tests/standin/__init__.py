"""Scripted stand-ins for libcuda, NVML and the HIP runtime.

    node = Node(gpu("h100"), gpu("mi300x", busy=True), mig("a100", ("3g.40gb", 42)))
    node.fault("cuDeviceGetName", "hang")
    env = node.write(tmp_path / "node")     # add this to the environment of occd
    ...                                     # and make node.sysroot its sysroot
    node.devices[0].sms = 120
    node.write()                            # the next worker sees the change
    assert node.violations() == []

devices.py has the presets and every member of a device. The libraries come from the build tree
named by OCCD_BUILD_DIR, need libc alone, and are copied, so the directory can move into a chroot.
"""

from __future__ import annotations

import hashlib
import os
import re
import socket
import uuid
from dataclasses import dataclass, fields
from pathlib import Path

from .devices import GIB, KIB, MIB, PRESETS, Device, gpu, mig, partitions

__all__ = ["GIB", "KIB", "MIB", "PRESETS", "Device", "Node", "gpu", "mig", "partitions"]

_ACTIONS = {
    "error": 999,
    "poison": 719,
    "crash": 0,
    "exit": 0,
    "hang": 0,
    "hold": 0,
    "slow": 1000,
    "flood": 16,
    "garbage": 1,
}
_DRIVER_FOLDERS = (
    "sys/class/kfd",
    "sys/bus/pci",
    "sys/module/amdgpu",
    "sys/module/nvidia",
    "proc/driver/nvidia/gpus",
)


@dataclass(init=False)
class Node:
    """A machine. Its members may be changed and written again, also under a running daemon."""

    devices: list[Device]  # in the runtimes' order
    driver: str = "580.65.06"
    cuda: int = 13000  # as cuDriverGetVersion gives it
    hip: str = "7.0.51831"  # the first number chooses libamdhip64.so.5, .6 or .7
    amdgpu: str = "6.14.14"  # "" for the module that comes with Linux
    missing: tuple[str, ...] = ()  # of "cuda", "nvml", "hip", "sysfs"
    # Launches between two timing events only repeat earlier work. By default they are checked and
    # take their time on the device's clock, but do not run.
    run_timed: bool = False
    # The first thread of a block does all the work of a census, so by default only two run.
    all_threads: bool = False
    makes_uvm: bool = False  # as on a fresh boot, the first cuInit makes /dev/nvidia-uvm

    def __init__(self, *devices: Device | list[Device], **members) -> None:
        self.devices = [d for x in devices for d in (x if isinstance(x, list) else [x])]
        self.faults: list[str] = []
        for name, value in members.items():
            getattr(Node, name)  # refuses a misspelt name
            setattr(self, name, value)

    def fault(self, call: str, action: str, value: int | None = None, nth: int = 0) -> Node:
        """Makes a call misbehave: each time, or only the nth time in each process.

        `call` is an exact symbol (cuMemAlloc_v2) or a shell pattern (cuLaunch*). Actions:
          error    return the error number `value`    crash  die of SIGSEGV
          exit     exit with status `value`           hang   never return, and ignore SIGTERM
          hold     wait until release()               slow   take `value` milliseconds
          flood    write `value` MiB to stdout and stderr
          poison   return `value` from this and every later CUDA call, as after a kernel's fault
          garbage  write `value` MiB that are not msgpack to descriptor 3
        node.faults.clear() removes them all.
        """
        default = _ACTIONS[action]
        self.faults.append(f"{call} {action} {default if value is None else value} {nth}")
        return self

    def write(self, directory: Path | str | None = None) -> dict[str, str]:
        """Writes the node, by default where it was last written. Returns the variables to set.

        Devices get their uuid and pci here. A vendor without devices reports none.
        """
        if directory is not None:
            self.directory = Path(directory).absolute()
        self.sysroot = self.directory / "sysroot"
        self.sysroot.mkdir(parents=True, exist_ok=True)
        for log in ("calls.log", "violations.log"):
            (self.directory / log).touch()
            (self.directory / log).chmod(0o666)
        self._name_devices()
        self._copy_libraries()
        self._write_sysfs()
        _replace(self.directory / "script", self._script())
        return {
            "OCCD_STANDIN": str(self.directory / "script"),
            "LD_LIBRARY_PATH": str(self.directory / "lib"),
            "CUDA_MPS_PIPE_DIRECTORY": str(self.directory / "mps"),
        }

    def release(self) -> None:
        """Lets every call that is held go on, now and from now on."""
        (self.directory / "released").touch()

    def start_mps(self) -> socket.socket:
        """Listens as MPS's control daemon does, until the socket is closed."""
        (self.directory / "mps").mkdir(exist_ok=True)
        control = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        control.bind(str(self.directory / "mps/control"))
        control.listen()
        return control

    def log(self) -> list[tuple[int, str]]:
        """(pid, symbol) for each call so far."""
        text = (self.directory / "calls.log").read_text()
        lines = text[: text.rfind("\n") + 1].splitlines()
        return [(int(pid), call) for pid, call in map(str.split, lines)]

    def calls(self) -> list[str]:
        return [call for _, call in self.log()]

    def clear_calls(self) -> None:
        (self.directory / "calls.log").write_text("")

    def violations(self) -> list[str]:
        """Each breach of a call's documented contract, leak or deadlock so far."""
        return (self.directory / "violations.log").read_text().splitlines()

    def _name_devices(self) -> None:
        for position, device in enumerate(self.devices):
            if device.pci is None:
                device.pci = f"0000:{0x1A + 8 * position:02x}:00.0"
            if device.device_minor is None:
                device.device_minor = position + (128 if device.vendor == "amd" else 0)
            if device.uuid is None:
                device.uuid = "GPU-" + _identity(device.vendor, f"{position}")
            for number, instance in enumerate(device.instances):
                instance.pci = device.pci
                instance.uuid = instance.uuid or "MIG-" + _identity(
                    "nvidia", f"{position}/{number}"
                )

    def _copy_libraries(self) -> None:
        built = Path(os.environ["OCCD_BUILD_DIR"]) / "tests/standin/lib"
        names = {
            "cuda": "libcuda.so.1",
            "nvml": "libnvidia-ml.so.1",
            "hip": f"libamdhip64.so.{self.hip.split('.')[0]}",
        }
        wanted = {name for key, name in names.items() if key not in self.missing}
        lib = self.directory / "lib"
        lib.mkdir(exist_ok=True)
        present = {path.name for path in lib.iterdir()}
        for name in wanted - present:
            _replace(lib / name, (built / name).read_bytes())
        for name in present - wanted:
            (lib / name).unlink()

    def _script(self) -> bytes:
        major, minor, patch = map(int, self.hip.split("."))
        lines = [
            (key, getattr(self, key))
            for key in ("driver", "cuda", "run_timed", "all_threads", "makes_uvm")
        ]
        lines.append(("hip", major * 10**7 + minor * 10**5 + patch))
        lines += [("fault", fault) for fault in self.faults]
        for device in self.devices:
            for part in [] if device.unlisted else [device, *device.instances]:
                lines += [("device", part.vendor), *_device_lines(part).items()]
        return b"".join(key.encode() + b" " + _value(value) + b"\n" for key, value in lines)

    def _write_sysfs(self) -> None:
        amd = [device for device in self.devices if device.vendor == "amd"]
        files = {f"sys/{name}": text for name, text in _kfd_files(amd).items() if amd}
        if amd and self.amdgpu:
            files["sys/module/amdgpu/version"] = self.amdgpu
        for device in self.devices:
            if device.vendor == "nvidia":
                files["sys/module/nvidia/version"] = self.driver
                files[f"proc/driver/nvidia/gpus/{device.pci}/information"] = (
                    f"Model: \t\t {device.name!s}\nGPU UUID: \t {device.uuid}\n"
                    f"Bus Location: \t {device.pci}\nDevice Minor: \t {device.device_minor}\n"
                    f"GPU Excluded:\t {'Yes' if device.excluded else 'No'}"
                )
        _update_tree(self.sysroot, {} if "sysfs" in self.missing else files)


def _update_tree(root: Path, files: dict[str, object]) -> None:
    """Makes the drivers' folders hold just these files. One that stays is never absent."""
    wanted = {root / name: f"{text}\n".encode() for name, text in files.items()}
    kept = {*wanted, *(parent for path in wanted for parent in path.parents)}
    for path, content in wanted.items():
        if not path.exists() or path.read_bytes() != content:
            _replace(path, content)
    for folder in (root / name for name in _DRIVER_FOLDERS if (root / name).exists()):
        for path in sorted({folder, *folder.rglob("*")} - kept, reverse=True):
            (path.rmdir if path.is_dir() else path.unlink)()


def _identity(vendor: str, seed: str) -> str:
    digest = hashlib.sha256(seed.encode()).digest()
    return str(uuid.UUID(bytes=digest[:16])) if vendor == "nvidia" else digest[:8].hex()


def _replace(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(path.name + ".new")
    temporary.write_bytes(content)
    temporary.replace(path)


def _value(value: object) -> bytes:
    if isinstance(value, tuple):
        value = " ".join(map(str, value))
    if isinstance(value, bool):
        value = int(value)
    return value if isinstance(value, bytes) else str(value).encode()


def _device_lines(device: Device) -> dict[str, object]:
    lines = {f.name: getattr(device, f.name) for f in fields(device) if f.name != "instances"}
    if device.vendor == "amd":
        return {**lines, "target": device.arch + device.features}
    major, minor = divmod(int(device.arch[len("sm_") :]), 10)
    mode = 2 if device.prohibited else 3 if device.exclusive else 0
    return {**lines, "major": major, "minor": minor, "clusters": major >= 9, "compute_mode": mode}


def _gfx_version(arch: str) -> tuple[int, int, int]:
    """Zeros for nonsense."""
    match = re.fullmatch(r"gfx(\d+)([0-9a-f])([0-9a-f])", arch)
    return (int(match[1]), int(match[2], 16), int(match[3], 16)) if match else (0, 0, 0)


def _kfd_files(devices: list[Device]) -> dict[str, object]:
    """The amdgpu driver's files, by their path under /sys. Node 0 is the CPU."""
    nodes = "class/kfd/kfd/topology/nodes"
    files: dict[str, object] = {f"{nodes}/0/properties": "simd_count 0", f"{nodes}/0/gpu_id": 0}
    for number, device in enumerate(devices, 1):
        slot, function = str(device.pci).split(".")
        domain, bus, unit = (int(part, 16) for part in slot.split(":"))
        major, minor, step = _gfx_version(device.arch)
        paired = major >= 10 and (major, minor) != (12, 5)
        files[f"{nodes}/{number}/gpu_id"] = 5000 + number
        files[f"{nodes}/{number}/properties"] = (
            f"cpu_cores_count 0\nsimd_count {4 * device.sms}\n"
            f"simd_per_cu {2 if paired else 4}\n"
            f"gfx_target_version {major * 10000 + minor * 100 + step}\n"
            f"unique_id {int(str(device.uuid)[len('GPU-') :] or '0', 16)}\n"
            f"location_id {bus << 8 | unit << 3 | int(function)}\n"
            f"domain {domain}\ndrm_render_minor {device.device_minor}\nnum_xcc {device.xcds}"
        )
        files[f"bus/pci/devices/{slot}.0/gpu_busy_percent"] = 90 if device.graphics else 0
        if device.partition:
            files[f"bus/pci/devices/{slot}.0/current_compute_partition"] = device.partition
        if not any(other.load_unknown for other in devices):
            process = f"class/kfd/kfd/proc/{5000000 + number}"
            files[f"{process}/pasid"] = 32768 + number
            if device.busy:
                files[f"{process}/queues/0/gpuid"] = 5000 + number
    return files
