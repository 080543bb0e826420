# shellcheck shell=bash
# Makes the packages, and a small Debian for them.

# shellcheck source=.dev/hip.sh
. "$ROOT/.dev/hip.sh"
# shellcheck source=.dev/container.sh
. "$ROOT/.dev/container.sh"
need_hip
need_debian_root
"$ROOT/.dev/packaging/package.sh" "$(uname -m)" tarball deb >/dev/null
