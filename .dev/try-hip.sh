#!/usr/bin/env bash
# try-hip.sh [SUITE]: runs the tests of the real HIP on the newest one of a later Debian suite.
# CI leaves it out, since experimental and sid keep no old versions that could be pinned.
set -euo pipefail
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=.dev/setup.sh
. "$ROOT/.dev/setup.sh"
# shellcheck source=.dev/suite.sh
. "$ROOT/.dev/suite.sh"

suite=${1:-experimental}
home=$TOOLS/hip-$suite
open_suite "$suite" "$home"
prepare_system_tests

echo "dev: fetching HIP from Debian $suite" >&2
package=$(apt-cache "${SUITE_APT[@]}" pkgnames libamdhip64- | grep -E -- '-[0-9]+$' | sort -V | tail -n 1)
unpack_suite "$suite" "$home" "$package"
version=$(dpkg-deb --field "$home/archives/$package"_*.deb Version)
echo "dev: testing $package $version" >&2

libraries=/usr/lib/$(gcc -print-multiarch)
release=$(cut -d . -f 1,2 <<<"$version")
export OCCD_HIP_RUNTIMES=$release=$libraries/libamdhip64.so.${package##*-}
# shellcheck source=.dev/system/systemd.sh
. "$ROOT/.dev/system/systemd.sh"

# It needs that suite's glibc, so for the tests the suite's libraries lie over the machine's.
# shellcheck disable=SC2016 # the inner shell expands them
unshare --mount sh -ec 'mount -t overlay -o "lowerdir=$0$1:$1" overlay "$1"; shift; exec "$@"' \
    "$home/root" "$libraries" "${PYTEST[@]}" "$ROOT"/tests/system/test_{hip,systemd}.py \
    -k 'test_hip.py or installing or real_hip'
