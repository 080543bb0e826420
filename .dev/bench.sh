#!/usr/bin/env bash
# bench.sh [NAME]...: runs those benchmarks of tests/bench, or all.
set -euo pipefail
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=.dev/setup.sh
. "$ROOT/.dev/setup.sh"
# shellcheck source=.dev/hip.sh
. "$ROOT/.dev/hip.sh"

[ $# -gt 0 ] || set -- queries long_requests python_client placement inspect_libraries read_trace json_writers \
    real_inputs watched_job
need_apt_lists bench.apt
need_pip bench.pip
build_tests plain
export OCCD_BUILD_DIR=$ROOT/build/plain OCCD_SOURCE_DIR=$ROOT PYTHONPATH=$ROOT/tests
export PYTHONDONTWRITEBYTECODE=1
for name; do
    [ -e "$ROOT/tests/bench/$name.py" ] || die "there is no benchmark '$name'"
    [ "$name" != inspect_libraries ] || need_apt_lists bench-inspect.apt
    [ "$name" != watched_job ] || need_hip
    echo "== $name"
    python "$ROOT/tests/bench/$name.py"
done
