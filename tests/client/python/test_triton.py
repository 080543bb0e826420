"""from_triton() and the pruner, on real Triton. Only the GPU that it asks for is a stand-in."""

from types import SimpleNamespace

import occd
import pytest
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

HOPPER = GPUTarget("cuda", 90, 32)
TENSOR = SimpleNamespace(dtype=tl.float32, data_ptr=lambda: 4096)


@triton.jit
def fill(cells, count, BLOCK: tl.constexpr, PER_SM: tl.constexpr = 1):
    tl.static_assert(BLOCK > 1)
    for start in range(tl.program_id(0) * BLOCK, count, tl.num_programs(0) * BLOCK):
        tl.store(cells + start + tl.arange(0, BLOCK), 1.0)


@pytest.fixture(autouse=True)
def hopper(monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_HOME", str(tmp_path))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    driver = SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: HOPPER,
    )
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)


def compiled(target=HOPPER, **options):
    types = {"cells": "*fp32", "count": "i32", "BLOCK": "constexpr", "PER_SM": "constexpr"}
    source = triton.compiler.ASTSource(fill, types, {"BLOCK": 2048, "PER_SM": 1})
    return triton.compile(source, target=target, options=options)


def tuner(configs, function=fill, **share):
    prune = occd.triton_pruner(function, **share)
    return triton.autotune(configs, ["count"], {"early_config_prune": prune})(function)


def warps_kept(tuned, grid):
    return [kernel.metadata.num_warps for kernel in tuned.warmup(TENSOR, 1 << 20, grid=grid)]


def test_two_lines_size_a_grid():
    kernel = occd.from_triton(compiled(num_warps=32))
    assert (kernel.name, kernel.arch, kernel.threads, kernel.smem) == ("fill", "sm_90a", 1024, 0)
    assert occd.occupancy(kernel=kernel, device="h100-sxm", sm_margin=20).capacity == 2 * 112
    assert occd.fit(kernel=kernel, device="a100", programs=1).verdict == "does_not_fit"


def test_amd_has_wider_waves():
    kernel = occd.from_triton(compiled(GPUTarget("hip", "gfx942", 64), num_warps=4))
    assert (kernel.vendor, kernel.threads, kernel.wave) == ("amd", 256, 64)
    assert occd.fit(kernel=kernel, device="mi300x", programs=304)


def test_a_program_is_num_ctas_blocks():
    kernel = occd.from_triton(compiled(num_warps=32, num_ctas=2, launch_cooperative_grid=True))
    assert kernel.cluster == 2 and kernel.cooperative
    assert occd.fit(kernel=kernel, device="h100-sxm", programs=64)
    # Each of 132 SMs holds two blocks of 32 warps.
    assert occd.occupancy(kernel=kernel, device="h100-sxm").capacity_programs == 132
    assert occd.fit(kernel=kernel, device="h100-sxm", programs=133).verdict == "does_not_fit"


@pytest.mark.parametrize("value", [fill, None, b"\x7fELF"], ids=["jit", "none", "bytes"])
def test_only_a_compiled_kernel_will_do(value):
    with pytest.raises(TypeError, match="triton.compile"):
        occd.from_triton(value)


def test_a_first_answer_imports_no_framework_and_little_else(python):
    code = """
        import sys
        assert occd.fit(device="t4", threads=(8, 8), regs=32, blocks=1)
        print({*sys.argv[1:]} & {*sys.modules})
    """
    heavy = "triton torch ctypes subprocess threading typing occd._builds"
    assert python(code, *heavy.split()) == "set()\n"


# An SM holds 64 warps, and the kernel needs too little of anything else to matter.
CONFIGS = [triton.Config({"BLOCK": 1024}, num_warps=warps) for warps in (8, 16, 32)]


def test_the_autotuner_keeps_what_fits():
    assert warps_kept(tuner(CONFIGS, device="h100-sxm"), (2 * 132,)) == [8, 16, 32]
    assert warps_kept(tuner(CONFIGS, device=lambda: "h100-sxm"), (132, 4)) == [8, 16]
    assert warps_kept(tuner(CONFIGS, device="h100-sxm", sm_margin=20), (132, 4)) == [8]
    with pytest.raises(occd.NoConfiguration, match="(?s)num_warps: 8.*room for 1056 programs"):
        warps_kept(tuner(CONFIGS, device="h100-sxm"), (1057,))


def test_an_empty_grid_keeps_every_configuration():
    for grid in (0,), (4096, 0), lambda meta: (0, 1, 1):
        assert warps_kept(tuner(CONFIGS, device="h100-sxm"), grid) == [8, 16, 32]


def test_a_grid_function_sees_defaults_and_heuristics():
    def grid(meta):
        return (132 * meta["PER_SM"] * (meta["count"] // meta["BLOCK"] // 512),)

    assert warps_kept(tuner(CONFIGS, device="h100-sxm"), grid) == [8, 16, 32]
    guided = triton.heuristics({"PER_SM": lambda arguments: 2})(fill)
    assert warps_kept(tuner(CONFIGS, guided, device="h100-sxm"), grid) == [8, 16]


def test_a_launch_runs_hooks_and_drops_what_does_not_compile():
    seen = []
    hooked = triton.Config({"BLOCK": 1024}, pre_hook=lambda arguments: seen.append(arguments))
    tuned = tuner([triton.Config({"BLOCK": 1}), hooked], device="h100-sxm")
    tuned.nargs = {"cells": TENSOR}  # as its run() sets them, before it needs a GPU
    assert tuned.prune_configs({"count": 4096, "grid": (132,), "warmup": False}) == [hooked]
    assert [(arguments["cells"], arguments["BLOCK"]) for arguments in seen] == [(TENSOR, 1024)]


def test_the_pruner_refuses_an_autotuner():
    with pytest.raises(TypeError, match="that the autotuner wraps"):
        occd.triton_pruner(tuner(CONFIGS))
