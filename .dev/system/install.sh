# shellcheck shell=bash
# Makes the packages, and fetches the real HIP and msgpack-c 6, which Debian 12 lacks.

# shellcheck source=.dev/hip.sh
. "$ROOT/.dev/hip.sh"
need_hip
need_apt git
need_conda msgpack-c-6 libmsgpack-c=6.1.0
export OCCD_MSGPACK_6=$TOOLS/msgpack-c-6
"$ROOT/.dev/packaging/package.sh" "$(uname -m)" tarball deb >/dev/null
