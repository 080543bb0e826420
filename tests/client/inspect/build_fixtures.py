"""build_fixtures.py DIRECTORY: compiles the sources into every format that occ reads.

The build trees share the directory. It is made again only when a source or a compiler changes.
"""

import fcntl
import hashlib
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCES = Path(__file__).resolve().parent / "sources"
HIP = "-x hip -nogpulib -nogpuinc -O2"

# Each recipe is a shell script that needs nothing from the others.
RECIPES = [
    """
    nvcc -c -Xcompiler -fPIC -Xptxas -v $S/kernels.cu -o kernels.o 2>ptxas.log \
        -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90 \
        -gencode arch=compute_100a,code=sm_100a
    cc -shared kernels.o -o libkernels.so
    echo 'int main(void) { return 0; }' | cc -c -x c - -o host_only.o
    cc host_only.o kernels.o -Wl,--unresolved-symbols=ignore-all -o program
    cp kernels.o a_member_with_a_long_name.o
    ar rcs libkernels.a host_only.o a_member_with_a_long_name.o
    llvm-ar-22 rcs --format=bsd libkernels_bsd.a host_only.o a_member_with_a_long_name.o
    cuobjdump -res-usage libkernels.so >cuobjdump.txt
    """,
    """
    nvcc -dc -arch=sm_90 -Xcompiler -fPIC -Xptxas -v $S/caller.cu -o caller.o 2>prelink.log
    nvcc -dc -arch=sm_90 -Xcompiler -fPIC $S/callee.cu -o callee.o
    cp prelink.log nvlink.log
    nvcc -dlink -arch=sm_90 -Xcompiler -fPIC --cudadevrt none --resource-usage \
        caller.o callee.o -o dlink.o 2>>nvlink.log
    cc -shared caller.o callee.o dlink.o -o liblinked.so
    ar rcs liblinked.a caller.o callee.o dlink.o
    cuobjdump -res-usage liblinked.so >linked_cuobjdump.txt
    cuobjdump -res-usage caller.o >prelink_cuobjdump.txt
    both="-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90"
    nvcc -cubin -arch=sm_90 -Xptxas -v $S/static_and_stack.cu 2>static_and_stack.log
    nvcc -cubin -arch=sm_90 -DDYNAMIC $S/static_and_stack.cu -o static_and_dynamic.cubin
    sed 's/, used . barriers//' static_and_stack.log >old_static_and_stack.log
    nvcc -dc $both -Xcompiler -fPIC -Xptxas -v $S/caller.cu -o caller_2.o 2>two_links.log
    nvcc -dc $both -Xcompiler -fPIC $S/callee.cu -o callee_2.o
    nvcc -dlink $both -Xcompiler -fPIC --cudadevrt none --resource-usage \
        caller_2.o callee_2.o -o dlink_2.o 2>>two_links.log
    cc -shared caller_2.o callee_2.o dlink_2.o -o libtwo_links.so
    nvcc -fatbin -rdc=true -gencode arch=compute_90,code=lto_90 $S/caller.cu -o lto.fatbin
    """,
    """
    nvcc -c -arch=sm_90 -Xcompiler -fPIC -Xptxas -v $S/job.cu -o job.o 2>job.log
    nvcc -c -arch=sm_90 -Xcompiler -fPIC -Xptxas -v -DDYNAMIC $S/job.cu -o job_2.o 2>>job.log
    cc -shared job.o job_2.o -o libjob.so
    """,
    """
    nvcc -ptx -arch=sm_80 $S/kernels.cu -o kernels.ptx
    for sm in 80 86 90 90a 100f 120; do
        ptxas -v -arch sm_$sm kernels.ptx -o sm_$sm.cubin 2>sm_$sm.log
    done
    ptxas -v -c -arch sm_90 kernels.ptx -o relocatable.cubin 2>relocatable.log
    sed 's/^.version .*/.version 8.7/' kernels.ptx >old.ptx
    for sm in 80 90 90a; do
        $OLD_PTXAS -v -arch sm_$sm old.ptx -o abi7_sm_$sm.cubin 2>abi7_sm_$sm.log
    done
    cubins() { for sm; do echo --image3=kind=elf,sm=$sm,file=sm_$sm.cubin; done; }
    ptx=--image3=kind=ptx,sm=80,file=kernels.ptx
    fatbinary --create=plain.fatbin --compress=false $(cubins 80 86 90 90a 100f) $ptx
    fatbinary --create=lz4.fatbin --compress-all --compress-mode=speed $(cubins 80 90) $ptx
    fatbinary --create=zstd.fatbin --compress-all --compress-mode=size $(cubins 80 90) $ptx
    fatbinary --create=ptx.fatbin $ptx
    fatbinary --create=sm_80.fatbin $(cubins 80)
    cuobjdump -res-usage sm_90.cubin >bare_cuobjdump.txt
    """,
    """
    nvcc -c -arch=sm_90 -Xcompiler -fPIC -DBYTES=8192 -DBARRIERS=1 -DADDRESS=one \
        $S/twin.cu -o twin_1.o
    nvcc -c -arch=sm_90 -Xcompiler -fPIC -DBYTES=1024 -DBARRIERS=4 -DADDRESS=two \
        $S/twin.cu -o twin_2.o
    cc -shared twin_1.o twin_2.o -o libtwins.so
    nvcc -cubin -arch=sm_90a -Xptxas -v $S/setmaxnreg.cu -o setmaxnreg.cubin 2>setmaxnreg.log
    """,
    f"""
    hip() {{ clang++-22 {HIP} "$@"; }}
    bare() {{ hip --offload-device-only --no-gpu-bundle-output "$@"; }}
    for gfx in gfx908 gfx942 gfx1100; do
        bare --offload-arch=$gfx $S/kernels.hip -o $gfx.hsaco
        bare --offload-arch=$gfx -S $S/kernels.hip -o $gfx.s \
            -Rpass-analysis=kernel-resource-usage 2>$gfx.remarks
        bare --offload-arch=$gfx -S $S/dispatcher.hip -o dispatcher_$gfx.s \
            -Rpass-analysis=kernel-resource-usage 2>dispatcher_$gfx.remarks
    done
    bare --offload-arch=gfx942 -S $S/kernels.hip -o /dev/null -fno-diagnostics-show-option \
        -Rpass-analysis=kernel-resource-usage 2>&1 | grep -v '^+' >untagged.remarks
    cp $S/handwritten.s .
    clang-22 -target amdgcn-amd-amdhsa -mcpu=gfx942 -c handwritten.s -o handwritten.rel
    for version in 4 5; do
        bare --offload-arch=gfx942 -mcode-object-version=$version $S/kernels.hip -o v$version.hsaco
    done
    bare --offload-arch=gfx1100 -mcumode -mwavefrontsize64 $S/kernels.hip -o cu_mode.hsaco
    bare --offload-arch=gfx9-4-generic $S/kernels.hip -o generic.hsaco
    llvm-strip-22 gfx942.hsaco -o stripped.hsaco

    clang-22 -target amdgcn-amd-amdhsa -mcpu=gfx942 -nogpulib -O2 -cl-kernel-arg-info -S \
        $S/named_arguments.cl -o named_arguments.s
    for name in gfx942 named_arguments; do
        llvm-mc-22 -triple amdgcn-amd-amdhsa -mcpu=gfx942 -filetype=obj $name.s -o $name.rel
    done
    ld.lld-22 -shared gfx942.rel named_arguments.rel -o two_notes.hsaco

    targets="--offload-arch=gfx90a:xnack+ --offload-arch=gfx90a:xnack- --offload-arch=gfx942"
    hip $targets -fPIC -c $S/kernels.hip -o hip.o
    hip $targets --offload-device-only $S/kernels.hip -o plain.bundle
    hip $targets --offload-device-only --offload-compress $S/kernels.hip -o v3.bundle
    COMPRESSED_BUNDLE_FORMAT_VERSION=2 \
        hip $targets --offload-device-only --offload-compress $S/kernels.hip -o v2.bundle
    hip --offload-arch=gfx1100 --offload-compress -fPIC -c $S/kernels.hip -Dplain=p -Dpadded=q \
        -Dlds_13000=l -Daccumulating=a -Dspilling=s -Dtrain=t -o hip_compressed.o
    cc -shared hip_compressed.o hip.o -o libhip.so
    hip --offload-arch=gfx942 -fgpu-rdc --no-offload-new-driver -c $S/kernels.hip -o hip_rdc.o
    hip --offload-arch=gfx942 -fgpu-rdc --offload-new-driver -c $S/kernels.hip -o hip_package.o

    old() {{ clang++-14 {HIP} --cuda-device-only --offload-arch=gfx908 -S "$@"; }}
    old $S/dispatcher.hip -o clang14.s
    old -mcode-object-version=3 $S/kernels.hip -o v3.s
    clang-14 -target amdgcn-amd-amdhsa -mcpu=gfx908 -mcode-object-version=3 -c v3.s -o v3.rel
    ld.lld-22 -shared v3.rel -o v3.hsaco
    """,
    """
    TRITON_HOME=$PWD/triton_home TRITON_CACHE_DIR=$PWD/triton $PYTHON $S/triton_kernels.py
    """,
]

# The fuzzers start from these.
SEEDS = {
    "nvidia": "abi7_sm_90.cubin sm_100f.cubin lz4.fatbin zstd.fatbin lto.fatbin caller.o dlink.o"
    " liblinked.a setmaxnreg.cubin triton/*/*.cubin",
    "amd": "gfx942.hsaco cu_mode.hsaco v3.hsaco named_arguments.rel plain.bundle v2.bundle"
    " v3.bundle hip_compressed.o hip_rdc.o hip_package.o",
    "log": "sm_90.log two_links.log *_cuobjdump.txt dispatcher_gfx942.remarks untagged.remarks"
    " handwritten.s triton/*/*.ptx",
    "resources": "dispatcher_*.s named_arguments.s clang14.s triton/*/tile_dot.json",
}
UNREAD_ASSEMBLY = (
    rb"^(\s*;|\t[a-z]|\t\t.amdhsa_(exc|flo|use?r|sys)| {6,}[-.]|\t.set .*(recursion|barrier)).*\n"
)
FUNCTION_SEED = """{"function_name": "f", "mangled_name": "_Z1fv", "arch": "gfx942",
"vgpr_count": 132, "agpr_count": 32, "sgpr_count": 67, "group_segment_fixed_size": 64,
"private_segment_fixed_size": 16, "sgpr_spill_count": 1, "vgpr_spill_count": 2}"""


def tool_environment() -> dict[str, str]:
    triton = importlib.util.find_spec("triton")
    if not triton or not triton.origin:
        sys.exit("the tests need Triton: run ./dev test")
    homes = [
        os.environ.get("CUDA_HOME", "/usr/local/cuda"),
        os.environ.get("OCCD_NVIDIA_WHEELS", ""),
    ]
    return os.environ | {
        "PATH": os.pathsep.join([*(f"{home}/bin" for home in homes if home), os.environ["PATH"]]),
        "S": str(SOURCES),
        "PYTHON": sys.executable,
        "PYTHONDONTWRITEBYTECODE": "1",
        "OLD_PTXAS": str(Path(triton.origin).parent / "backends/nvidia/bin/ptxas"),
    }


def fingerprint(environment: dict[str, str]) -> str:
    digest = hashlib.sha256()
    for path in [Path(__file__), *sorted(SOURCES.glob("*.*"))]:
        digest.update(path.read_bytes())
    for compiler in ("nvcc", "clang-22"):
        digest.update(subprocess.check_output([compiler, "--version"], env=environment))
    return digest.hexdigest()


def run_recipe(recipe: str, directory: Path, environment: dict[str, str]) -> None:
    script = recipe.replace("$S/", '"$S"/')
    result = subprocess.run(
        ["bash", "-exc", script], cwd=directory, env=environment, capture_output=True, text=True
    )
    if result.returncode:
        sys.exit(f"a fixture failed to build in {directory}:\n{result.stderr[-3000:]}")


def gather_seeds(directory: Path) -> None:
    for family, patterns in SEEDS.items():
        seeds = directory / "seeds" / family
        seeds.mkdir(parents=True)
        paths = [path for pattern in patterns.split() for path in sorted(directory.glob(pattern))]
        for number, path in enumerate(paths):
            content = path.read_bytes()
            if path.suffix == ".s":
                content = re.sub(UNREAD_ASSEMBLY, b"", content, flags=re.M)
            (seeds / f"{number}-{path.name}").write_bytes(content)
    (directory / "seeds/resources/function.json").write_text(FUNCTION_SEED)


def make_container_seeds(directory: Path) -> None:
    seeds = directory / "seeds"
    (seeds / "zip").mkdir()
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA):
        with zipfile.ZipFile(seeds / f"zip/{method}.zip", "w", method) as archive:
            for name in ("nvlink.log", "static_and_stack.cubin"):
                archive.write(directory / name, name)
    with zipfile.ZipFile(seeds / "zip/nested.zip", "w") as archive:
        archive.write(seeds / f"zip/{zipfile.ZIP_DEFLATED}.zip", "inner.whl")
    log = (directory / "nvlink.log").read_text()
    cells = [{"outputs": [{"text": log}, {"text": log.splitlines(keepends=True)}]}]
    (seeds / "notebook").mkdir()
    (seeds / "notebook/log.ipynb").write_text(json.dumps({"cells": cells}))


def main() -> None:
    directory = Path(sys.argv[1])
    environment = tool_environment()
    directory.parent.mkdir(parents=True, exist_ok=True)
    with directory.with_suffix(".stamp").open("a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        wanted = fingerprint(environment)
        if stamp.read() == wanted and directory.is_dir():
            return
        stamp.truncate(0)
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(lambda recipe: run_recipe(recipe, directory, environment), RECIPES))
        gather_seeds(directory)
        make_container_seeds(directory)
        stamp.write(wanted)


if __name__ == "__main__":
    main()
