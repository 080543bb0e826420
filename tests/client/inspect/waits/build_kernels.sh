#!/bin/bash
# build_kernels.sh PYTHON DIRECTORY: compiles this folder's kernels for every target.
# The build trees share the directory. It is made again only when a source or a compiler changes.
set -euo pipefail
python=$1 directory=$2 sources=$(dirname "$(realpath "$0")")
PATH=${CUDA_HOME:-/usr/local/cuda}/bin:$OCCD_NVIDIA_WHEELS/bin:$PATH
triton=$("$python" -c 'from importlib.util import find_spec; print(find_spec("triton").origin)')
backends=$(dirname "$triton")/backends

nvidia() {
    nvcc -ptx -arch=sm_75 "$sources/kernels.cu" -o kernels.ptx
    for sm in 75 80 89 90 100 110 120; do
        ptxas -arch "sm_$sm" kernels.ptx -o "sm_$sm.cubin"
    done
    nvcc -ptx -arch=sm_90 "$sources/newer.cu" -o newer.ptx
    nvcc -ptx -arch=sm_80 "$sources/cub.cu" -o cub.ptx
    for name in newer_90 newer_120 cub_80 cub_120; do
        ptxas -arch "sm_${name#*_}" "${name%_*}.ptx" -o $name.cubin
    done
    # CUDA 12 still knows Volta and Pascal, and writes the older ELF ABI.
    sed 's/^.version .*/.version 8.7/; s/^.target .*/.target sm_70/' kernels.ptx >old.ptx
    for sm in 70 90; do
        "$backends/nvidia/bin/ptxas" -arch "sm_$sm" old.ptx -o "cuda12_sm_$sm.cubin"
    done
    printf '.version 8.7\n.target sm_60\n.address_size 64\n.entry empty() { ret; }\n' >pascal.ptx
    "$backends/nvidia/bin/ptxas" -arch sm_60 pascal.ptx -o pascal.cubin
}

nvidia_linked() {
    nvcc -cubin -G -arch=sm_90 "$sources/newer.cu" -o debug.cubin
    ptxas -O0 -arch sm_90 newer.ptx -o unoptimised.cubin
    nvcc -cubin -arch=sm_90 "$sources/calls.cu" -o calls.cubin
    ptxas -c -arch sm_90 kernels.ptx -o relocatable.cubin
    nvlink -arch sm_90 relocatable.cubin -o rdc.cubin
    for name in caller callee; do
        nvcc -ptx -rdc=true -arch=sm_80 "$sources/$name.cu" -o $name.ptx
    done
    for sm in 80 90 120; do
        for name in caller callee; do
            ptxas -c -arch "sm_$sm" $name.ptx -o "${name}_$sm.cubin"
        done
        nvlink -arch "sm_$sm" "caller_$sm.cubin" "callee_$sm.cubin" -o "linked_$sm.cubin"
    done
}

# hip OUTPUT TARGET ISA [OPTION...]. The device library chooses its grid sync by the ISA's number.
hip() {
    local abi=600
    [[ $* != *version=4* ]] || abi=400
    printf '@__oclc_%s_version = linkonce_odr hidden addrspace(4) constant i32 %s\n' \
        ISA "$3" ABI $abi | llvm-as-22 -o controls.bc
    clang++-22 -x hip -nogpulib -nogpuinc -O2 -w --offload-device-only --no-gpu-bundle-output \
        -Xclang -mlink-builtin-bitcode -Xclang ockl.bc \
        -Xclang -mlink-builtin-bitcode -Xclang controls.bc \
        "$sources/kernels.hip" -o "$1" "--offload-arch=$2" "${@:4}"
}

amd() {
    llvm-extract-22 --recursive --rfunc='__ockl_(grid_sync|grid_is_valid|get_num_groups)' \
        "$backends/amd/lib/ockl.bc" -o ockl.bc
    for gfx in 803:8003 908:9008 90a:9010 942:9402 950:9402 1030:10300 1100:11000 1201:12001; do
        hip "gfx${gfx%:*}.hsaco" "gfx${gfx%:*}" "${gfx#*:}"
    done
    hip gfx90a_without_gws.hsaco gfx90a 9402
    hip gfx1100_with_gws.hsaco gfx1100 10300 -mwavefrontsize64
    hip gfx942_v4.hsaco gfx942 9402 -mcode-object-version=4
    hip debug.hsaco gfx942 9402 -O0
    llvm-strip-22 gfx942.hsaco -o stripped.hsaco
    TRITON_HOME=$PWD/triton TRITON_CACHE_DIR=$PWD/triton "$python" -B "$sources/triton_kernels.py"
}

# seed FILE BYTE. The fuzzer takes a byte that chooses the target, and then bare code.
seed() {
    local pattern='s/.*\] \.text\(\.grid[^ ]*\)\? *PROGBITS *[^ ]* \([^ ]*\) \([^ ]*\).*/\2 \3/p'
    mkdir -p seeds/code
    llvm-readelf-22 -SW "$1" | sed -n "$pattern" | while read -r offset size; do
        dd if="$1" iflag=skip_bytes,count_bytes status=none skip=$((16#$offset)) count=$((16#$size)) |
            split -b 2048 --filter="{ printf $2; cat; } >\$FILE" - "seeds/code/$1-$offset-"
    done
}

mkdir -p "$(dirname "$directory")"
exec 9>>"$directory.stamp"
flock 9
wanted=$(cat "$0" "$sources"/{*.cu,*.hip,forms.h,triton_kernels.py} <(nvcc -V; clang-22 --version) | sha256sum)
[[ ! -d $directory || $(<"$directory.stamp") != "$wanted" ]] || exit 0
: >"$directory.stamp"
rm -rf "$directory"
mkdir "$directory"
cd "$directory"
amd &
nvidia
nvidia_linked
wait $!
seed sm_75.cubin 0
seed sm_90.cubin 2
seed sm_120.cubin 3
seed gfx90a.hsaco 4
seed gfx942.hsaco 5
seed gfx1030.hsaco 6
seed gfx1100.hsaco 7
seed gfx1201.hsaco 8
mkdir seeds/linked
cp linked_90.cubin caller_90.cubin gfx942.hsaco gfx1100.hsaco seeds/linked
echo "$wanted" >&9
