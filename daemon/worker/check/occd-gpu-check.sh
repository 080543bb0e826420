#!/bin/sh
# Holds occd against a real GPU, and keeps all that it finds in one folder. The machine may have no
# network, compiler or Python, so this needs only sh, coreutils, grep and sed.
# shellcheck disable=SC2317 # the steps are called by name
set -u

NOT_RUN=77 # a step's exit status, as in Automake
NO_GPU=4

usage() {
    cat <<'END'
Usage: occd-gpu-check [--force] DIR
Check occd's answers against GPU 0, and write the results to DIR, which must be new or empty.
It takes under 8 minutes, and launches nothing that can hang.
Exits 0 if every step that could run passed, 1 if one failed, and 4 with no GPU that is free.

  --force   run on a GPU that is busy, exclusive or under MPS

CUDA_VISIBLE_DEVICES or HIP_VISIBLE_DEVICES chooses another GPU.
PYTHON names the Python that has torch and Triton (default python3).
END
}

self=$(readlink -f "$0")
bin=${self%/*}
parts=$bin/../libexec/occd/check
occ=$bin/occ

# Each step_NAME runs in a process of its own, in the folder of results. The last line that it
# prints goes into the summary.

end_step() {
    echo "$2"
    exit "$1"
}

# value KEY: the first value of that key in the JSON on standard input.
value() {
    grep -o "\"$1\": *\"\{0,1\}[^\",}]*" | sed -n '1s/^[^:]*: *"\{0,1\}//p'
}

need_nvidia() {
    [ "$(value vendor <device.json)" = nvidia ] || end_step "$NOT_RUN" "it is for NVIDIA GPUs"
}

await_daemon() {
    until [ -S "$OCCD_SOCKET" ]; do sleep 0.1; done
    while "$occ" status --json | grep -qE '"pending"|"enumerating": true'; do sleep 0.2; done
}

step_devices() {
    "$occ" status --json >status.json
    "$occ" devices --device 0 --json >device.json || exit "$NO_GPU"
    echo "$(value name <device.json), $(value arch <device.json), $(value sms <device.json) SMs"
}

step_selftest() {
    "$occ" selftest --device 0 --report selftest.json ${OCCD_CHECK_FORCE:+--force}
}

# The driver has every call of the worker, and occ means the same GPU by ordinal 0 as it does.
step_driver() {
    need_nvidia
    uuid=$(value uuid <device.json) faults=0
    "$parts/occd-driver-check" calls || faults=1
    CUDA_VISIBLE_DEVICES='' "$parts/occd-driver-check" first-gpu 2>&1 | grep 'finds no device' ||
        faults=$((faults + 1))
    for list in "$uuid" "$uuid,$uuid" 0,0 "$(echo "$uuid" | tr GPUMI gpumi)" 0,-1,0; do
        drivers=$(CUDA_VISIBLE_DEVICES=$list "$parts/occd-driver-check" first-gpu) || drivers=error
        ours=$(CUDA_VISIBLE_DEVICES=$list "$occ" devices --device cuda:0 --json | value uuid)
        ours=$(echo "${ours#*-}" | tr -d -)
        echo "CUDA_VISIBLE_DEVICES='$list': CUDA has '$drivers', and occ '$ours'"
        [ "$drivers" = "$ours" ] || faults=$((faults + 1))
    done
    [ "$faults" = 0 ] || end_step 1 "the driver differs from occd's beliefs on $faults points"
    echo "the driver has every call, and reads CUDA_VISIBLE_DEVICES as occ does"
}

step_tutorial() {
    need_nvidia
    arch=$(value arch <device.json)
    cubin=$parts/normalize-$arch.cubin
    [ -e "$cubin" ] || cubin=$parts/normalize-${arch%?}0.cubin
    [ -e "$cubin" ] || end_step "$NOT_RUN" "this build has no machine code for $arch"
    "$occ" occupancy --file "$cubin" --threads 1024 --smem 0 --device 0 --json >tutorial.json ||
        exit 1
    fits=$(value capacity <tutorial.json) too_many=$(($(value capacity_max <tutorial.json) + 1))
    [ "$fits" -gt 0 ] || end_step "$NOT_RUN" "occ promises no grid on this GPU: see tutorial.json"
    first=$("$parts/occd-driver-check" normalize "$cubin" "$fits") || exit 1
    second=$("$parts/occd-driver-check" normalize "$cubin" "$too_many") || exit 1
    echo "$first of $fits blocks were resident together, and then $second of $too_many"
    [ "$first" = "$fits" ] && [ "$second" -lt "$too_many" ]
}

# probe NAME [OPTION]...: writes NAME.json.
probe() {
    "$occ" probe "$@" --device 0 --json ${OCCD_CHECK_FORCE:+--force} >"$1.json" 2>"$1.error"
    status=$? error=$(cat "$1.error")
    rm "$1.error"
    case $status:$error in
    0:*) ;;
    *"not supported on this device"*) end_step "$NOT_RUN" "$error" ;;
    *) end_step 1 "${error:-the result is wrong: see $1.json}" ;;
    esac
}

step_reduce() {
    probe reduce --n 2^28
    [ "$(value n <reduce.json)" = $((1 << 28)) ] ||
        end_step "$NOT_RUN" "2^28 floats need 4 GiB of free memory"
    ratio=$(value copy_ratio <reduce.json)
    echo "the sum has $(echo "$ratio" | cut -c1-5) of a copy's bandwidth, and the target is 0.9"
    echo "$ratio" | grep -qE '^(0\.9|[1-9])[0-9.]*$'
}

step_pdl() {
    probe pdl --iterations 20 --svg pdl.svg
    echo "every result is exact"
}

in_python() {
    : "${PYTHON:=python3}"
    command -v "$PYTHON" || end_step "$NOT_RUN" "there is no $PYTHON"
    exec "$PYTHON" -B -u "$parts/frameworks.py" "$1" "$occ"
}

step_torch_kernels() {
    need_nvidia
    in_python torch_kernels
}

step_torch_trace() { in_python torch_trace; }

step_triton() { in_python triton; }

step_watched() { in_python watched; }

step_system() {
    "$occ" --version
    uname -srm
    grep -hs . /etc/os-release /proc/driver/nvidia/version /sys/module/amdgpu/version
    env | grep -E '^(CUDA|HIP|ROCR|ROCM|HSA)_'
    ! command -v nvidia-smi || nvidia-smi -q
    echo "see system.log"
}

if [ "${1:-}" = --step ]; then
    [ "$2" = system ] || await_daemon
    "step_$2"
    exit
fi

# The rest runs the steps.

export OCCD_CHECK_FORCE=
folder=
for word; do
    case $word in
    -h | --help) usage && exit ;;
    --force) OCCD_CHECK_FORCE=1 ;;
    -* | '') usage >&2 && exit 2 ;;
    *) [ -z "$folder" ] || { usage >&2 && exit 2; } && folder=$word ;;
    esac
done
[ -n "$folder" ] || { usage >&2 && exit 2; }
case ${PYTHON:-} in /*) ;; */*) PYTHON=$PWD/$PYTHON ;; esac
mkdir -p "$folder" && CDPATH='' cd -P "$folder" || exit 2
if [ -n "$(ls -A)" ]; then
    echo "occd-gpu-check: $folder is not empty: give a new folder" >&2
    exit 2
fi
: >summary.txt || exit 2

# A daemon of this release answers, whatever service the machine has. A socket's path must be short.
scratch=$(mktemp -d /tmp/occd-check.XXXXXX || mktemp -d) || exit 2
export OCCD_SOCKET="$scratch/socket"
daemon='' running='' result=0

clean_up() {
    [ -z "$running" ] || kill -s KILL -- "-$running" 2>/dev/null
    [ -z "$daemon" ] || kill "$daemon" 2>/dev/null
    wait
    rm -rf "$scratch"
}
trap clean_up EXIT
trap 'exit 130' HUP INT TERM

say() {
    printf '%s\n' "$1" | tee -a summary.txt
}

# run NAME SECONDS: sets `status`. timeout kills the step's whole process group, itself included,
# so it does not wait for a process that is stuck in the driver.
run() {
    if [ -z "$daemon" ] || ! kill -0 "$daemon" 2>/dev/null; then
        rm -f "$OCCD_SOCKET"
        "$bin/occd" --socket "$OCCD_SOCKET" --db "$PWD/occd.db" --no-startup-probe \
            --worker-timeout 40 >>occd.log 2>&1 &
        daemon=$!
    fi
    began=$(date +%s)
    timeout -s KILL "$2" sh "$self" --step "$1" >"$1.log" 2>&1 </dev/null &
    running=$!
    wait $running 2>/dev/null
    status=$? running='' detail=$(tail -n 1 "$1.log")
    case $status in
    0) verdict=passed ;;
    "$NOT_RUN") verdict='not run' ;;
    124 | 137) verdict=FAILED detail="it did not end within $2 s" result=1 ;;
    *) verdict=FAILED result=1 ;;
    esac
    say "$(printf '%-13s  %-7s  %3d s  %s' "$1" "$verdict" $(($(date +%s) - began)) "$detail")"
}

finish() {
    run system 10
    say "$2"
    exit "$1"
}

# The deadlines add up to 465 s.
run devices 45
[ $status != $NO_GPU ] || finish $NO_GPU "NO GPU: see devices.log and status.json"
[ $status = 0 ] || finish 1 "FAILED: the driver does not list the GPUs; see occd.log"
run selftest 120
if [ $status = $NO_GPU ] && grep -q 'left alone' selftest.log; then
    finish $NO_GPU "NO FREE GPU: see selftest.log; --force runs the check all the same"
fi
run tutorial 20
run driver 30
run reduce 20
run pdl 25
run torch_kernels 65
run torch_trace 40
run triton 40
run watched 50
[ $result = 0 ] || finish 1 "FAILED: attach $folder to a bug"
finish 0 "PASSED: the results are in $folder"
