#!/usr/bin/env bash
# release-check.sh [NAME...]: runs the checks that are too slow for CI. Each .dev/release/NAME.sh
# installs what it needs, and runs its tests with PYTEST.
set -euo pipefail
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=.dev/setup.sh
. "$ROOT/.dev/setup.sh"

[ $# -gt 0 ] || mapfile -t all < <(basename -s .sh "$ROOT"/.dev/release/*.sh)
names=("$@" "${all[@]}")
for name in "${names[@]}"; do
    [ -e "$ROOT/.dev/release/$name.sh" ] || die "there is no release check '$name'"
done

prepare_system_tests
for name in "${names[@]}"; do
    echo "dev: checking $name" >&2
    (
        # shellcheck source=/dev/null
        . "$ROOT/.dev/release/$name.sh"
    )
done
