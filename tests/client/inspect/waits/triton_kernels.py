"""Compiles Triton kernels for both vendors into the current directory, with no GPU."""

from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def poll_volatile(count):
    tl.atomic_add(count, 1)
    while tl.load(count, volatile=True) < tl.num_programs(0):
        pass


@triton.jit
def poll_add_zero(count):
    while tl.atomic_add(count, 0, sem="acquire") < tl.num_programs(0):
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


for kernel in poll_volatile, poll_add_zero, poll_swap_alike, none_mutex:
    source = triton.compiler.ASTSource(kernel, {kernel.arg_names[0]: "*i32"})
    for target, form in (
        (GPUTarget("cuda", 90, 32), "cubin"),
        (GPUTarget("hip", "gfx942", 64), "hsaco"),
    ):
        # The AMD backend ignores `volatile`, and moves the load out of the loop.
        if (kernel, form) == (poll_volatile, "hsaco"):
            continue
        binary = triton.compile(source, target=target).asm[form]
        Path(f"triton_{kernel.__name__}.{form}").write_bytes(binary)
