#!/bin/sh
# mig-parted-hook pause|resume: keeps occd off the GPUs while nvidia-mig-parted changes them.

# mig-parted passes on none of its own environment.
PATH=${PATH:+$PATH:}/usr/local/bin:/usr/bin:/bin
occ=$(dirname "$(readlink -f "$0")")/@OCCD_BIN_FROM_LIBEXEC@/occ
export OCCD_SOCKET="${OCCD_SOCKET:-/run/occd/occd.sock}"
# While this folder exists, the pause is ours to end.
marker=$OCCD_SOCKET.mig-parted

pause() {
    # At boot occd.service waits for mig-parted, and so would a question to its socket.
    if systemctl -q is-active occd.socket 2>/dev/null && ! systemctl -q is-active occd.service; then
        return 0
    fi
    # A daemon that does not run holds no GPU.
    metrics=$("$occ" metrics) || return 0
    if printf '%s\n' "$metrics" | grep -qx 'occd_paused 0'; then
        mkdir -p "$marker" || return 1
    fi
    "$occ" pause
}

# The new partitioning stands whatever occd makes of it, so this never fails.
resume() {
    [ -d "$marker" ] || return 0
    "$occ" resume
    # 1 is a failed enumeration, after a pause that has ended.
    [ $? -gt 1 ] || rmdir "$marker"
    return 0
}

case $#,$1 in
1,pause) pause ;;
1,resume) resume ;;
*)
    echo "Usage: mig-parted-hook pause|resume" >&2
    exit 2
    ;;
esac
