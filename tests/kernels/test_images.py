"""The compiled kernels, read by the vendors' own tools."""

import contextlib
import functools
import hashlib
import os
import re
import subprocess
from pathlib import Path

import pytest
from amd_images import ARCHITECTURES, IMAGES, clang, code_object_version, metadata, modes, notes
from harness import BUILD, SOURCE

CUBINS = sorted(path.name for path in IMAGES.glob("*.cubin"))
CUOBJDUMP = Path(os.environ["OCCD_CUOBJDUMP"])
KERNEL_CACHE = Path(os.environ["OCCD_KERNEL_CACHE"])

MODES = [(arch, mode) for arch in ARCHITECTURES for mode in modes(arch)]
# The build compiles some targets from a source of their own, and copies their images for the rest.
COPIES = [(arch, mode) for arch, mode in MODES if not (IMAGES / f"{arch}{mode}.hip").exists()]


def vgpr_steps(arch):
    """The VGPRs that a wave can be given, for the default wave size: (step, most)."""
    if arch.startswith("gfx9"):
        return (4, 256) if arch in ("gfx906", "gfx908") else (8, 512)
    return 24 if arch in ("gfx1100", "gfx1101", "gfx1151", "gfx1200", "gfx1201") else 16, 256


@functools.cache
def output(*command):
    path = f"{CUOBJDUMP.parent}:{os.environ['PATH']}"  # for nvdisasm
    return subprocess.check_output(command, text=True, env={"PATH": path})


def listing(cubin, kernel):
    """The disassembler takes long to start, so one run has every kernel that a test reads."""
    text = output(CUOBJDUMP, "-sass", "-fun", "census_32,census_32_b16,reduce,add", IMAGES / cubin)
    (found,) = (part for part in text.split("Function : ") if part.startswith(f"{kernel}\n"))
    return found


def sass(cubin, kernel):
    pattern = r"^\s+/\*[0-9a-f]{4}\*/\s+(?:@!?U?P\d\s+)?([A-Z0-9_.]+)"
    return re.findall(pattern, listing(cubin, kernel), re.M)


def isa(arch, kernel):
    text = output(
        "llvm-objdump-22", "--disassemble-symbols=census_48,reduce", IMAGES / f"{arch}.hsaco"
    )
    return re.findall(r"^\t(.*?)\s*//", text.split(f"<{kernel}>:\n")[1].split("\n\n")[0], re.M)


def cached_clang(source, arch, mode, version):
    """The kernel cache keeps the result until the compiler, its command or a source changes."""
    compiler = os.environ["OCCD_AMD_CLANG"]
    inputs = [source, SOURCE / "tests/amd_images.py", *sorted(SOURCE.glob("kernels/*.[ch]*"))]
    key = repr([output(compiler, "--version"), version, *(path.read_bytes() for path in inputs)])
    path = KERNEL_CACHE / f"{hashlib.sha256(key.encode()).hexdigest()}-test-{arch}{mode}.hsaco"
    if path.exists():
        return path.read_bytes()
    image = clang(source, arch, mode, version, compiler)
    with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
        path.with_suffix(f".{os.getpid()}").write_bytes(image)
        path.with_suffix(f".{os.getpid()}").replace(path)
    return image


def count(instructions, pattern):
    return sum(bool(re.match(pattern, instruction)) for instruction in instructions)


def test_every_family_is_embedded():
    assert {"sm_75.cubin", "sm_80.cubin", "sm_90.cubin"} <= set(CUBINS)
    worker = (BUILD / "libexec/occd/occd-worker").read_bytes()
    images = [path for kind in ("cubin", "ptx", "hsaco") for path in IMAGES.glob(f"*.{kind}")]
    assert len(images) == len(CUBINS) + 2 + len(MODES)
    assert [path.name for path in images if path.read_bytes() + b"\0" not in worker] == []
    assert sum(path.stat().st_size for path in images) < 10 << 20


@pytest.mark.parametrize("cubin", CUBINS)
def test_each_nvidia_variant_has_exactly_its_registers(cubin):
    usage = output(CUOBJDUMP, "-res-usage", IMAGES / cubin)
    found = re.findall(r"Function census_(\d+):\s+REG:(\d+) STACK:\d+ SHARED:(\d+)", usage)
    assert sorted(int(name) for name, _, _ in found) == [*range(24, 256, 8), 255]
    assert all(name == regs and smem in ("0", "1024") for name, regs, smem in found)


@pytest.mark.parametrize("cubin", CUBINS)
def test_each_barrier_variant_names_its_highest_barrier(cubin):
    usage = output(CUOBJDUMP, "-res-usage", IMAGES / cubin)
    found = re.findall(r"Function census_32_b(\d+):\s+REG:32 ", usage)
    assert sorted(map(int, found)) == [2, 3, 4, 8, 16]
    assert re.findall(r"BAR\.SYNC\S* 0x(\w+)", listing(cubin, "census_32_b16")) == ["0", "f"]


@pytest.mark.parametrize("cubin", CUBINS)
def test_nvidia_instructions(cubin):
    census, reduce, add = (sass(cubin, kernel) for kernel in ("census_32", "reduce", "add"))
    assert count(census, r"BAR\.SYNC") == 1
    assert count(reduce, r"LDG\.E\.(\w+\.)?128") >= 4
    assert count(reduce, r"SHFL\.BFLY") > 0
    # A read-only load could miss what another block or the grid before has written.
    assert count(reduce + add, r"LDG.*\.CONSTANT") == 0
    assert (count(add, r"LDG\.E\.(\w+\.)?128"), count(add, r"STG\.E\.(\w+\.)?128")) == (2, 1)
    order = [
        name for name in (i.split(".")[0] for i in add) if name in ("ACQBULK", "LDG", "PREEXIT")
    ]
    if int(re.findall(r"\d+", cubin)[0]) >= 90:
        assert order[0] == "ACQBULK"  # griddepcontrol.wait
        assert "PREEXIT" in order  # griddepcontrol.launch_dependents
    else:
        assert order == ["LDG", "LDG"]


def test_the_ptx_for_later_gpus_has_both_pdl_instructions():
    ptx = (IMAGES / "compute_90.ptx").read_text()
    assert ptx.index("griddepcontrol.wait") < ptx.index("griddepcontrol.launch_dependents")


def test_the_amd_architectures_with_rules_are_those_with_kernels():
    assert {"gfx906", "gfx1201"} <= set(ARCHITECTURES)
    assert {path.stem for path in IMAGES.glob("*.hsaco")} == {arch + mode for arch, mode in MODES}


@pytest.mark.parametrize(("arch", "mode"), COPIES)
def test_a_copied_image_is_what_clang_writes_for_its_target(arch, mode):
    image = (IMAGES / f"{arch}{mode}.hsaco").read_bytes()
    sources = {path: path.with_suffix(".hsaco").read_bytes() for path in IMAGES.glob("*.hip")}
    # Behind the ELF header and the metadata lie the same bytes as in the original.
    tail = image[image.index(b"amdhsa.version") :]
    source = next(path for path, original in sources.items() if original.endswith(tail))
    assert cached_clang(source, arch, mode, code_object_version(image)) == image


@pytest.mark.parametrize(("arch", "mode"), MODES)
def test_each_amd_step_has_a_variant(arch, mode):
    step, most = vgpr_steps(arch)
    step //= 2 if "w64" in mode else 1
    census = [
        k
        for name, k in metadata(IMAGES / f"{arch}{mode}.hsaco").items()
        if name.startswith("census")
    ]
    wanted = {*range(max(step, 8), most, step), most}
    assert wanted <= {int(kernel["vgpr_count"]) for kernel in census}
    for kernel in census:
        assert kernel["group_segment_fixed_size"] == kernel["private_segment_fixed_size"] == "0"
        assert kernel["wavefront_size"] == ("64" if "w64" in mode or "gfx9" in arch else "32")
    if "gfx9" in arch:
        sgprs = sorted(int(k["sgpr_count"]) for k in census if k["vgpr_count"] == "32")
        assert sgprs[0] <= 32 and sgprs[1:3] == [80, 96] and sgprs[3] >= 106


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_amd_instructions(arch):
    census, reduce = isa(arch, "census_48"), isa(arch, "reduce")
    assert count(census, r"s_barrier(_wait|$)") == 1
    assert count(reduce, r"global_load_(dwordx4|b128)") >= 4
    assert count(reduce, "ds_bpermute") > 0
    assert count(reduce, "ds_gws") == 0  # the barrier that recent chips lack
    assert count(reduce, r"(buffer|global)_(wbinvl1|inv|gl\d_inv)") > 0
    if arch in ("gfx942", "gfx950"):
        assert count(reduce, "buffer_wbl2 sc1") == 2  # across XCDs
    assert output("llvm-nm-22", "--undefined-only", IMAGES / f"{arch}.hsaco") == ""


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_amd_kernels_need_no_service_of_the_runtime(arch):
    """A hostcall buffer needs PCIe atomics, and a target with features loads on fewer devices."""
    image = IMAGES / f"{arch}.hsaco"
    geometry = "block_count|group_size|remainder|global_offset|grid_dims"
    assert re.findall(rf"hidden_(?!{geometry})\w+", notes(image)) == []
    assert re.search(r"amdhsa\.target: +(\S+)", notes(image))[1] == f"amdgcn-amd-amdhsa--{arch}"
    assert metadata(image)["reduce"]["private_segment_fixed_size"] == "0"
