"""Compiles Triton kernels for both vendors into the current directory, with no GPU."""

from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def grid_volatile(count):
    tl.atomic_add(count, 1)
    while tl.load(count, volatile=True) < tl.num_programs(0):
        pass


@triton.jit
def grid_add_zero(count):
    tl.atomic_add(count, 1)
    while tl.atomic_add(count, 0, sem="acquire") < tl.num_programs(0):
        pass


@triton.jit
def grid_sign_flip(count):
    """As Inductor's cooperative reductions."""
    tl.debug_barrier()
    last = tl.num_programs(0).to(tl.uint32) - 1
    addend = tl.where(tl.program_id(0) == 0, 0x80000000 - last, 1).to(tl.int32)
    old = tl.atomic_add(count, addend, sem="release")
    while (old ^ tl.atomic_add(count, 0, sem="acquire")) >= 0:
        pass


@triton.jit
def poll_swap_alike(flag):
    while tl.atomic_cas(flag, 1, 1) != 1:
        pass


@triton.jit
def none_mutex(lock):
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.atomic_xchg(lock, 0)


def build(kernel, backend, arch, **options):
    source = triton.compiler.ASTSource(kernel, {kernel.arg_names[0]: "*i32"})
    target = GPUTarget(backend, arch, 64 if arch == "gfx942" else 32)
    form = "cubin" if backend == "cuda" else "hsaco"
    name = "_".join([kernel.__name__, str(arch), *options])
    binary = triton.compile(source, target=target, options=options).asm[form]
    Path(f"triton_{name}.{form}").write_bytes(binary)


for kernel in grid_add_zero, grid_sign_flip, poll_swap_alike, none_mutex:
    build(kernel, "cuda", 90)
    build(kernel, "hip", "gfx942")
# The AMD backend ignores `volatile`, and moves the load out of the loop.
build(grid_volatile, "cuda", 90)
build(grid_add_zero, "hip", "gfx1100")
for arch in 90, 100:
    build(grid_add_zero, "cuda", arch, num_ctas=2)
