"""The decoders against nvdisasm and llvm-objdump, instruction by instruction."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest
from disassembly import KERNELS, nvdisasm, objdump, side_by_side
from readers import FIXTURES, tool
from test_libraries import unbundled

SASS_FILES = {"R": 0, "UR": 256, "P": 512, "UP": 520}
GCN_FILES = {"s": 0, "v": 256, "a": 512}
VCC, EXEC = {106, 107}, {126, 127}


def named_by(text, patterns, otherwise):
    return next((key for key, pattern in patterns.items() if re.match(pattern, text)), otherwise)


SASS_ACTIONS = {
    "watches": r"LDG?\.\S*(STRONG|MMIO)\.(GPU|SYS)|LDGMC",
    "loads": r"LDG?\b",
    "stores": r"STG?\b",
    "updates": r"(ATOM|RED)G?\b",
    "sleeps": r"NANOSLEEP(?!\S*SYNCS)",
    "fences": r"CCTL(?!\S*\.(PF|C\.))",
    "branches": r"BRA\b",
    "jumps": r"BRXU?\b|JM[PX]",
    "calls": "CALL",
    "returns": "RET",
    "exits": "EXIT",
    "traps": "BPT",
}
SASS_ATOMICS = {
    "compare_swap": r"\S*\.CAS",
    "exchange": r"\S*\.EXCH",
    "wrap": r"\S*\.(INC|DEC)",
    "fetch_add": r"\S*\.(ADD|XOR)",
}


def sass_places(text):
    registers = re.findall(r"\b(U?[RP])(\d+)\b", re.sub(r"desc\[\w+\]|`.*", "", text))
    return [SASS_FILES[file] + int(number) for file, number in registers]


def sass_faults(theirs, ours):
    """nvdisasm names only the first register of a pair or a quad."""
    # A word of the stack has a place of its own.
    named = sass_places(
        re.sub(r"\[R1(\+\S+)?\]", "", theirs.text)
        if re.search("LDL|STL", theirs.text)
        else theirs.text
    )
    used = {place for place in ours.reads | ours.writes if place < 528}
    bare = re.sub(r"^@\S+ +", "", theirs.text)
    action = named_by(bare, SASS_ACTIONS, "computes")
    if ours.action != action and (action, ours.action) != ("calls", "branches"):
        yield ours.action
    if ours.operation == "unknown":
        return
    if ours.action == "branches":
        if ours.target != theirs.named_target:
            yield f"target {ours.target}"
        if ours.conditional != bool(re.search(r"\bU?P\d|\.DIV|\.CONV", theirs.text)):
            yield "condition"
    if action == "updates" and ours.operation != named_by(bare, SASS_ATOMICS, "fetch_set"):
        yield ours.operation
    if action in ("loads", "watches", "stores", "updates"):
        address = re.findall(r"\[([^]]*)\]", re.sub(r"desc\[\w+\]", "", bare))[0]
        if ours.offset != sum(int(number, 16) for number in re.findall(r"-?0x\w+", address)):
            yield f"offset {ours.offset}"
        if missing := set(sass_places(address)) - used:
            yield f"address {missing}"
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


GCN_ACTIONS = {
    "loads": r"(global|flat|buffer|s|s_buffer)_load(?!_lds)",
    "stores": r"(global|flat|buffer|s|s_buffer)_store",
    "updates": r"(global|flat|buffer|s|s_buffer)_atomic",
    "sleeps": "s_sleep",
    "fences": r"buffer_(inv.* sc1|invl2|wbinvl1|gl1_inv)|global_inv.*_(DEV|SYS)|s_(dcache|gl1)_inv",
    "branches": "s_c?branch",
    "calls": "s_swappc|s_call",
    "returns": "s_setpc",
    "exits": "s_endpgm",
    "traps": "s_trap",
}
GCN_ATOMICS = {
    "compare_swap": r"\w*cmpswap",
    "exchange": r"\w*swap",
    "wrap": r"\w*_(inc|dec)",
    "fetch_add": r"\w*_(add|sub|xor)",
}


def gcn_action(text, target):
    action = named_by(text, GCN_ACTIONS, "computes")
    coherent = "sc1" if target in ("gfx942", "gfx950") and text[0] != "s" else "glc|SCOPE_(DEV|SYS)"
    return "watches" if action == "loads" and re.search(coherent, text) else action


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
    used = {place for place in ours.reads | ours.writes if place < 106 or 256 <= place < 768}
    used -= set() if target.startswith("gfx1") else {102, 103, 104, 105}  # flat_scratch, xnack_mask
    used |= (ours.reads | ours.writes) & VCC
    named = gcn_places(operands) - EXEC
    if ours.action != gcn_action(theirs.text, target):
        yield ours.action
    if ours.action == "branches":
        if (ours.target, ours.conditional) != (theirs.named_target, name != "s_branch"):
            yield f"target {ours.target}"
        return
    if ours.operation == "unknown":
        return
    if ours.action == "updates" and ours.operation != named_by(name, GCN_ATOMICS, "fetch_set"):
        yield ours.operation
    offset = sum(map(int, re.findall(r"offset:(-?\d+)", operands)))
    if re.match("(global|flat)_(load|store|atomic)", name) and ours.offset != offset:
        yield f"offset {ours.offset}"
    # The upper half of a mask and the end of a buffer's descriptor decide nothing.
    named -= {107} - used
    if re.match("(s_)?buffer", name):
        named -= {
            int(last) - i for last in re.findall(r"s\[\d+:(\d+)\]", operands)[-1:] for i in (0, 1)
        } - used
    if extra := used - named - (VCC if "v_dual_cndmask" in theirs.text else set()):
        yield f"extra {extra}"
    # Matrices are not followed. A spill has a place for its lane, or for its word of the stack.
    if (
        re.search("mfma|wmma|writelane|setreg|set_gpr|scratch|s_swappc|s_wait", name)
        or ours.reads == set()
        and "exec" in operands
    ):
        return
    result = gcn_places(operands.partition(",")[0])
    if not re.search("atomic|^ds_|scratch", name) and (missing := named - used):
        yield f"missing {missing}"
    returns = re.search("load|read|rtn|permute|swizzle|^v_(?!cmpx)|^s_(?!cmp|bitcmp|setpc)", name)
    if (
        returns or "atomic" in name and re.search("glc|sc0|RETURN", operands)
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
    assert len(seen) > 40 and not faults, "\n".join(faults.values())


@pytest.mark.parametrize("sm", [75, 80, 90, 100, 120])
def test_our_nvidia_kernels(sm):
    check(f"sm_{sm}", nvdisasm(KERNELS / f"sm_{sm}.cubin"))


@pytest.mark.parametrize("target", ["gfx908", "gfx90a", "gfx950", "gfx1030", "gfx1100", "gfx1201"])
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


@pytest.mark.parametrize("target", ["gfx90a:xnack+", "gfx1030"])
def test_rocrand(target, tmp_path):
    library = next(Path("/usr/lib").glob("*/librocrand.so.1"))
    tool("llvm-objcopy-22", "-O", "binary", "-j", ".hip_fatbin", library, tmp_path / "bundle")
    (tmp_path / "image").write_bytes(unbundled((tmp_path / "bundle").read_bytes())[target])
    check(target.partition(":")[0], objdump(tmp_path / "image"))


@pytest.mark.parametrize("name", ["cub_80", "cub_120", "newer_90", "newer_120"])
def test_cub_and_clusters(name):
    check("sm_" + name.partition("_")[2], nvdisasm(KERNELS / f"{name}.cubin"))
