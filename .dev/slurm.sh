# shellcheck shell=bash
# Unpacks Debian's Slurm and munge in private roots. Installing them would add services.

# shellcheck source=.dev/suite.sh
. "$ROOT/.dev/suite.sh"

# unpack_slurm SUITE: makes $TOOLS/slurm-SUITE/root anew. The tests lay it over /usr.
unpack_slurm() {
    local program home=$TOOLS/slurm-$1
    open_suite "$1" "$home"
    echo "dev: unpacking the Slurm of Debian $1" >&2
    unpack_suite "$1" "$home" slurmctld slurmd slurm-client slurm-wlm-basic-plugins libslurm-dev munge
    # Slurm goes by its own name to tell which of its programs it is.
    for program in "$home"/root/usr/sbin/*-wlm; do mv "$program" "${program%-wlm}"; done
}

# need_slurm SUITE...: unpacks those that are missing, and sets OCCD_SLURM_ROOTS.
need_slurm() {
    local suite tree
    need_apt iproute2
    export OCCD_SLURM_ROOTS=
    for suite; do
        tree=$TOOLS/slurm-$suite/root
        [ -x "$tree/usr/sbin/slurmstepd" ] || unpack_slurm "$suite"
        OCCD_SLURM_ROOTS+=${OCCD_SLURM_ROOTS:+:}$tree
    done
}

# For pytest, beside test_slurm.py. Each file has its own cluster, and mostly waits for it.
# shellcheck disable=SC2034 # for the caller
OTHER_SLURM_TESTS=(-n 3 --dist loadfile "$ROOT"/tests/system/test_slurm_*.py)
