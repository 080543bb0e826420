"""The decoders against nvdisasm and llvm-objdump, instruction by instruction."""

import re
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest
from disassembly import KERNELS, nvdisasm, objdump, side_by_side
from readers import FIXTURES, WHEELS, inspect, tool
from test_libraries import cuda_library, unbundled

SASS_FILES = {"R": 0, "UR": 256, "P": 512, "UP": 520}
GCN_FILES = {"s": 0, "v": 256, "a": 512}
VCC, EXEC = {106, 107}, {126, 127}


def sass_actions(text):
    name, *suffixes = re.sub(r"^@\S+ +", "", text).split()[0].split(".")
    if name in ("LD", "LDG"):
        shared = {"STRONG", "MMIO"} & {*suffixes} and {"GPU", "SYS"} & {*suffixes}
        return {"watches" if shared else "loads"}
    if name in ("ATOM", "ATOMG"):
        return {"updates", "watches"}
    if name == "CALL":
        return {"computes", "branches"}
    kinds = {"stores": "ST STG", "updates": "RED REDG", "branches": "BRA"}
    kinds["leaves"] = "BRX JMP JMX EXIT RET BPT"
    return {action for action, names in kinds.items() if name in names.split()} or {"computes"}


def sass_places(text):
    registers = re.findall(r"\b(U?[RP])(\d+)\b", re.sub(r"desc\[\w+\]|`.*", "", text))
    return [SASS_FILES[file] + int(number) for file, number in registers]


def sass_faults(theirs, ours):
    """nvdisasm names only the first register of a pair or a quad."""
    named = sass_places(theirs.text)
    used = {place for place in ours.reads | ours.writes if place < 528}
    if ours.action not in sass_actions(theirs.text):
        yield ours.action
    if ours.action == "branches":
        if ours.target != theirs.named_target:
            yield f"target {ours.target}"
        if ours.conditional != bool(re.search(r"\bU?P\d|\.DIV|\.CONV", theirs.text)):
            yield "condition"
    # It may leave out the descriptor of an access to memory, and has one name for all predicates.
    if re.search(r"\bPR\b|desc\[|\.64[]+]", theirs.text):
        used = {place for place in used if place < 256}
    if extra := used - {place + i for place in named for i in range(4 if place < 512 else 1)}:
        yield f"extra {extra}"
    if (
        ours.action == "computes"
        and min(ours.writes, default=528) < 528
        and "PR" not in theirs.text
    ):
        if missing := set(named) - used:
            yield f"missing {missing}"
        if sass_places(re.sub(r"^@\S+", "", theirs.text))[0] not in ours.writes:
            yield "destination"


def gcn_action(text, target):
    name, *words = text.replace(",", " ").split()
    if re.match(r"(global|flat|buffer|s|s_buffer)_load", name) and "_lds_" not in name:
        mark = "sc1" if target in ("gfx942", "gfx950") and name[0] != "s" else "glc"
        return "watches" if mark in words else "loads"
    kinds = {
        "stores": r"(global|flat|buffer|s|s_buffer)_store",
        "updates": r"(global|flat|buffer|s|s_buffer)_atomic",
        "branches": r"s_c?branch",
        "leaves": r"s_endpgm|s_setpc|s_trap",
    }
    return next((action for action, names in kinds.items() if re.match(names, name)), "computes")


def gcn_places(text):
    places = set()
    for file, one, first, last in re.findall(r"\b([sva])(?:(\d+)\b|\[(\d+):(\d+)\])", text):
        places |= {GCN_FILES[file] + i for i in range(int(one or first), int(one or last) + 1)}
    for name, pair in ("vcc", VCC), ("exec", EXEC):
        for half in re.findall(rf"\b{name}(_lo|_hi)?\b", text):
            places |= {min(pair) + (half == "_hi")} if half else pair
    return places


def gcn_faults(theirs, ours, target):
    name, _, operands = theirs.text.partition(" ")
    used = {place for place in ours.reads | ours.writes if place < 102 or 256 <= place < 768}
    used |= (ours.reads | ours.writes) & VCC
    named = gcn_places(operands) - EXEC
    if ours.action != gcn_action(theirs.text, target):
        yield ours.action
    if ours.action == "branches":
        if (ours.target, ours.conditional) != (theirs.named_target, name != "s_branch"):
            yield f"target {ours.target}"
        return
    if extra := used - named:
        yield f"extra {extra}"
    # Matrices and the data of stores are not followed. A spill has a place for its lane.
    if (
        re.search("mfma|smfmac|writelane|store|ds_write|setreg|set_gpr", name)
        or ours.reads == set()
        and "exec" in operands
    ):
        return
    result = gcn_places(operands.partition(",")[0])
    if not re.search("atomic|^ds_|scratch", name) and (missing := named - used):
        yield f"missing {missing}"
    returns = re.search("load|read|rtn|permute|swizzle|^v_|^s_(?!cmp|bitcmp|setpc)", name)
    if (
        returns or "atomic" in name and re.search("glc|sc0", operands)
    ) and not result <= ours.writes:
        yield "destination"


def check(target, instructions):
    faults, seen = {}, set()
    for theirs, ours in side_by_side(target, instructions):
        if theirs.code in seen:
            continue
        seen.add(theirs.code)
        found = gcn_faults(theirs, ours, target) if "gfx" in target else sass_faults(theirs, ours)
        for fault in found:
            name = re.sub(r"^@\S+ +", "", theirs.text).split()[0]
            faults[name, fault.split()[0]] = f"{theirs.text} ({theirs.code.hex()}): {fault}"
    assert len(seen) > 100 and not faults, "\n".join(faults.values())


@pytest.mark.parametrize("sm", [75, 80, 89, 90, 100, 110, 120])
def test_our_nvidia_kernels(sm):
    check(f"sm_{sm}", nvdisasm(KERNELS / f"sm_{sm}.cubin"))


@pytest.mark.parametrize("target", ["gfx908", "gfx90a", "gfx942", "gfx950"])
def test_our_amd_kernels(target):
    check(target, objdump(KERNELS / f"{target}.hsaco"))


def test_volta():
    """The disassembler of CUDA 13 no longer knows it."""
    triton = Path(find_spec("triton").origin).parent
    check(
        "sm_70", nvdisasm(KERNELS / "cuda12_sm_70.cubin", triton / "backends/nvidia/bin/nvdisasm")
    )


def test_matrices_and_spills():
    check("gfx942", objdump(FIXTURES / "gfx942.hsaco"))


@pytest.mark.parametrize("target", ["gfx908:xnack-", "gfx90a:xnack+"])
def test_rocrand(target, tmp_path):
    library = next(Path("/usr/lib").glob("*/librocrand.so.1"))
    tool("llvm-objcopy-22", "-O", "binary", "-j", ".hip_fatbin", library, tmp_path / "bundle")
    (tmp_path / "image").write_bytes(unbundled((tmp_path / "bundle").read_bytes())[target])
    check(target.partition(":")[0], objdump(tmp_path / "image"))


@pytest.mark.parametrize("target", ["sm_80", "sm_120"])
def test_cublas(target, tmp_path):
    """Its triangular solves wait in loops of a few instructions, which nvdisasm shows plainly."""
    library = cuda_library("cublas")
    command = [WHEELS / "bin/cuobjdump", "-arch", target, "-xelf", "all", library]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    holders = [path for path in sorted(tmp_path.iterdir()) if b"trsv_ln_exec" in path.read_bytes()]
    cubin = min(holders, key=lambda path: path.stat().st_size)
    instructions = nvdisasm(cubin)
    check(target, instructions)

    spinning = set()
    for index, last in enumerate(instructions):
        if "BRA" in last.text and -6 * 16 < last.named_target < 0:
            loop = instructions[index + last.named_target // 16 : index]
            if any(".STRONG.SYS" in instruction.text for instruction in loop):
                spinning.add(last.function)
    rows = inspect("--waits", cubin)
    assert spinning and {row["name"] for row in rows if row["waits"] == "polls"} == spinning
