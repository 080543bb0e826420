"""Machine code as the vendors' tools print it, beside what the decoders make of the same bytes."""

from __future__ import annotations

import os
import re
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

KERNELS = Path(os.environ["OCCD_FIXTURE_DIR"] + "-waits")
DECODE = Path(os.environ["OCCD_BUILD_DIR"]) / "tests/bin/decode"
NVDISASM = Path(os.environ["OCCD_NVIDIA_WHEELS"]) / "bin/nvdisasm"


@dataclass
class Instruction:
    function: str
    text: str
    code: bytes
    named_target: int | None = None  # in bytes from this instruction


@dataclass
class Decoded:
    size: int
    action: str
    operation: str
    conditional: bool
    target: int  # in bytes from this instruction
    writes: set[int]
    reads: set[int]
    offset: int  # of its address


def nvdisasm(cubin: Path, program: Path = NVDISASM) -> list[Instruction]:
    listing = subprocess.check_output([program, "-c", "-hex", "-ndf", cubin], text=True)
    pattern = r"^([.$\w]+):$|/\*(\w{4,})\*/ +(.*?) *; +/\* 0x(\w{16}) \*/\s+/\* 0x(\w{16}) \*/"
    instructions: list[Instruction] = []
    labels, function = {}, ""
    for label, _, text, low, high in re.findall(pattern, listing, re.M):
        if label:
            labels[label] = len(instructions)
            function = label.removeprefix(".text.") if label.startswith(".text.") else function
        else:
            instructions.append(
                Instruction(function, text, struct.pack("<2Q", int(low, 16), int(high, 16)))
            )
    for index, instruction in enumerate(instructions):
        if (label := re.search(r"`\((.*)\)", instruction.text)) and label[1] in labels:
            instruction.named_target = 16 * (labels[label[1]] - index)
    return instructions


def objdump(code_object: Path) -> list[Instruction]:
    listing = subprocess.check_output(["llvm-objdump-22", "-dz", code_object], text=True)
    pattern = r"^(\w+) <(.*)>:$|^\t(.*?) *// (\w+):((?: \w{8})+)(?: <.*?(?:\+0x(\w+))?>)?"
    instructions, function, start = [], "", 0
    for address, name, text, at, words, target in re.findall(pattern, listing, re.M):
        if name:
            function, start = name, int(address, 16)
            continue
        code = b"".join(struct.pack("<I", int(word, 16)) for word in words.split())
        distance = start + int(target or "0", 16) - int(at, 16)
        instructions.append(
            Instruction(function, text, code, distance if "branch" in text else None)
        )
    return instructions


def decode(target: str, code: bytes) -> list[Decoded]:
    rows = []
    for line in subprocess.check_output([DECODE, target], input=code).decode().splitlines():
        at, size, action, operation, conditional, goal, *places, offset = line.split("\t")
        writes, reads = ({*map(int, numbers.split())} for numbers in places)
        jump = conditional == "1", int(goal) - int(at)
        rows.append(Decoded(int(size), action, operation, *jump, writes, reads, int(offset)))
    return rows


def side_by_side(target: str, instructions: list[Instruction]) -> list[tuple[Instruction, Decoded]]:
    """The decoder makes two instructions of a pair of RDNA's, which are joined again here."""
    rows = iter(decode(target, b"".join(instruction.code for instruction in instructions)))
    pairs = []
    for instruction, row in zip(instructions, rows):
        if "::" in instruction.text:
            second = next(rows)
            row.size += second.size
            row.writes |= second.writes
            row.reads |= second.reads
        assert row.size == len(instruction.code), instruction
        pairs.append((instruction, row))
    assert len(pairs) == len(instructions)
    return pairs
