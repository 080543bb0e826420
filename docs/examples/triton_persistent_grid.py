"""Sizes a persistent grid from a compiled Triton kernel. It needs no GPU.

python triton_persistent_grid.py h100-sxm mi300x
"""

import sys
from typing import Any

import occd
import triton  # type: ignore[import-untyped]
import triton.language as tl  # type: ignore[import-untyped]
from triton.backends.compiler import GPUTarget  # type: ignore[import-untyped]


@triton.jit  # type: ignore[untyped-decorator]
def tile_products(left, right, result, tiles, SIDE: tl.constexpr):  # type: ignore[no-untyped-def]
    """Each program takes every num_programs-th tile."""
    cells = tl.arange(0, SIDE)[:, None] * SIDE + tl.arange(0, SIDE)[None, :]
    for tile in range(tl.program_id(0), tiles, tl.num_programs(0)):
        at = tile * SIDE * SIDE + cells
        tl.store(result + at, tl.dot(tl.load(left + at), tl.load(right + at)))


def compile_for(device: occd.Device) -> Any:
    if device.vendor == "nvidia":
        target = GPUTarget("cuda", int(device.arch.removeprefix("sm_")), 32)
    else:
        target = GPUTarget("hip", device.arch, 64 if device.arch.startswith("gfx9") else 32)
    types = dict(left="*fp16", right="*fp16", result="*fp32", tiles="i32", SIDE="constexpr")
    source = triton.compiler.ASTSource(tile_products, types, {"SIDE": 64})
    return triton.compile(source, target=target, options={"num_warps": 4})


if __name__ == "__main__":
    for name in sys.argv[1:] or ["0"]:
        kernel = occd.from_triton(compile_for(occd.device(name)))
        grid = occd.occupancy(kernel=kernel, device=name).capacity_programs
        print(f"{name}: grid=({grid},)")
