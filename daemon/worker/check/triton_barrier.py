"""The Triton kernel of occd-gpu-check. Triton needs its names to be a module's globals."""

import triton  # type: ignore[import-untyped]
import triton.language as tl  # type: ignore[import-untyped]


@triton.jit  # type: ignore[untyped-decorator]
def bounded_barrier(arrived, seen, POLLS: tl.constexpr):  # type: ignore[no-untyped-def]
    """A grid barrier that gives up. Each program stores how many it saw arrive."""
    count = tl.atomic_add(arrived, 1) + 1
    polls = 0
    while (count < tl.num_programs(0)) & (polls < POLLS):
        count = tl.atomic_add(arrived, 0)
        polls += 1
    tl.store(seen + tl.program_id(0), count)
