#!/bin/sh
# Slurm's HealthCheckProgram: drains a GPU node while occ status --check fails, and returns it
# afterwards. Arguments go to that check.

# slurmd sets SLURMD_NODENAME and nothing else.
PATH=${PATH:+$PATH:}/usr/local/bin:/usr/bin:/bin
occ=$(dirname "$(readlink -f "$0")")/@OCCD_BIN_FROM_LIBEXEC@/occ
node=${SLURMD_NODENAME:?is not set: slurmd runs this program}

# slurmd allows 60 s, and runs this at its own start, when the first enumeration may be under way.
line=$("$occ" status --check --timeout 30 "$@")
status=$?
# A mistyped argument would drain every node.
[ $status -le 1 ] || exit $status
printf '%s\n' "$line"

record=$(scontrol show node "$node") || exit 4
field() {
    printf '%s\n' "$record" | sed -n "s/^ *$1=//p" | head -n 1
}

# The program runs on every node, and one without GPUs needs no occd.
case ,$(field Gres) in
*,gpu | *,gpu[:,]*) ;;
*) status=0 ;;
esac

# Slurm appends who gave a reason, and when. Anyone else's reason stays, and so does their drain.
reason=$(field Reason)
wanted="occd: ${line#FAIL: }"
case $status,$reason in
"1,$wanted ["*) ;;
1, | "1,occd: "*) scontrol update nodename="$node" state=drain reason="$wanted" || exit 4 ;;
"0,occd: "*) scontrol update nodename="$node" state=undrain || exit 4 ;;
esac
exit $status
